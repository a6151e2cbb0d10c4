"""People play on a page that each test serves on 127.0.0.1."""

import json
import re
import signal
import socket
import time
import urllib.error
import urllib.request

import numpy as np
import pandas as pd
import pytest

import evalkit

CODES = {}


@pytest.fixture(autouse=True)
def forget_codes():
    CODES.clear()


def post(url, headers=(), **request):
    """As a page does that remembers the code of each pseudonym."""
    name = request["pseudonym"].lower()
    request.setdefault("code", CODES.get(name, ""))
    headers = {"Content-Type": "application/json", **dict(headers)}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(
            urllib.request.Request(url + "play", json.dumps(request).encode(), headers)
        ) as reply:
            shown = json.load(reply)
    except urllib.error.HTTPError as error:
        return json.load(error)
    CODES[name] = shown["code"]
    return shown


def carry_on(url, name, requests=10_000):
    """Always the first legal move."""
    shown = post(url, pseudonym=name, join=True)
    while shown["status"] != "done" and (requests := requests - 1):
        action = shown["moves"][0]["action"] if shown["moves"] else None
        shown = post(url, pseudonym=name, stamp=shown["stamp"], action=action)
    return shown


def logged(folder):
    [file] = folder.glob("*.csv")
    return pd.read_csv(file).drop(columns="seconds")


@pytest.mark.parametrize("game", ["four-in-a-row", "othello6", "circle-cat"])
def test_a_game_in_chromium(game, browser, tmp_path):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright")
    with evalkit.play(game, opponent="search(depth=2)", games=2, workspace=tmp_path) as playing:
        page, trouble = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.clock.install()
        page.on("pageerror", trouble.append)
        page.goto(playing.url)
        page.get_by_label("Pseudonym").fill("../x")
        page.get_by_role("button", name="Start").click()
        page.get_by_text("A pseudonym has up to 32").wait_for()
        page.get_by_label("Pseudonym").fill("Heron-7")
        page.keyboard.press("Enter")
        page.get_by_text("Your move.").wait_for()
        assert axe.Axe().run(page).violations_count == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.set_viewport_size({"width": 1366, "height": 650})
        assert page.evaluate("document.documentElement.scrollHeight") <= 650
        page.evaluate("() => { window.setTimeout = (then) => then() }")
        clicked = []
        ready = page.locator(".open, #controls button").or_(page.get_by_text("Thank you")).first
        while "Thank you" not in (ready.wait_for() or page.locator("#status").inner_text()):
            clicked.append(ready.get_attribute("data-cell") or ready.inner_text().lower())
            if clicked[-1] == "pass":
                assert "you must pass" in page.locator("#status").inner_text()
            if game == "othello6":
                own, other = (page.locator(f".seat-{seat}").count() for seat in (0, 1))
                assert page.inner_text("#count") == f"Discs: you {own}, your opponent {other}"
            ready.click()
        ending = page.locator("#status").inner_text()
        page.close()
    log = logged(tmp_path / "moves")
    moves = [
        cell[0] if game == "four-in-a-row" else cell for cell in clicked if cell != "next game"
    ]
    assert log.query("mover == 'player'")["move"].tolist() == moves and not trouble
    players = evalkit.moves(tmp_path / "moves", depth=1).trajectories.players
    assert set(zip(players["player"], players["games"], strict=True)) == {("heron-7", 2)}
    assert players.query("measure == 'trajectory_win_rate'")["all"].item() == 0
    assert ending.startswith("You lost.")


@pytest.mark.parametrize("seat", ["first", "alternate"])
def test_a_stopped_participant_goes_on_as_if_never_stopped(tmp_path, seat):
    def serve(folder, **options):
        return evalkit.play("othello6", games=3, seat=seat, out=tmp_path / folder, **options)

    with serve("whole") as playing:
        carry_on(playing.url, "kim")
    for requests in (5, 14, 1, 10_000, 10_000):
        with serve("parts") as playing:
            shown = carry_on(playing.url, "KIM", requests)
    assert shown["status"] == "done"
    pd.testing.assert_frame_equal(logged(tmp_path / "parts"), logged(tmp_path / "whole"))
    with serve("parts", seed=1) as playing:
        assert "set up differently" in post(playing.url, pseudonym="kim", join=True)["error"]
    [file] = (tmp_path / "parts").glob("*.csv")
    file.write_text(edited := re.sub(r",player,\w+,", ",player,a1,", file.read_text(), count=1))
    with serve("parts") as playing:
        assert (
            ".csv:2: the games do not go" in post(playing.url, pseudonym="kim", join=True)["error"]
        )
    assert file.read_text() == edited


def test_only_the_pages_own_legal_moves_are_logged(tmp_path):
    with evalkit.play("four-in-a-row", out=tmp_path) as playing:
        url = playing.url
        move = {"pseudonym": "kim", "stamp": post(url, pseudonym="kim", join=True)["stamp"]}
        assert "not legal" in post(url, **move, action=7)["error"]
        assert "not legal" in post(url, **move, action=True)["error"]
        for header in [("Host", "elsewhere.invalid"), ("Content-Type", "text/plain")]:
            assert "127.0.0.1 only" in post(url, [header], **move, action=0)["error"]
        assert post(url, **move, action=3) == post(url, **move, action=4)  # a double click
        assert logged(tmp_path)["mover"].tolist() == ["player", "opponent"]
        with pytest.raises(evalkit.InputError, match="Cannot serve on port"):
            evalkit.play("othello6", out=tmp_path, port=int(url.strip("/").rpartition(":")[2]))


def test_a_pseudonym_belongs_to_whoever_has_its_code(tmp_path):
    for game in ("four-in-a-row", "othello6"):  # After a restart and in another game too.
        with evalkit.play(game, opponent="greedy", out=tmp_path) as playing:
            carry_on(playing.url, "Alex", 2)
            for code in ("", "x"):
                refused = post(playing.url, pseudonym="alex", code=code, join=True)
                assert refused["needs_code"] and "pieces" not in refused


def test_a_restart_keeps_the_port_and_the_next_click(tmp_path):
    with evalkit.play("four-in-a-row", opponent="search(depth=2)", out=tmp_path) as playing:
        shown = carry_on(url := playing.url, "kim", 1)
        while shown["game"] == 1:
            action = shown["moves"][0]["action"] if shown["moves"] else None
            shown = post(url, pseudonym="kim", stamp=shown["stamp"], action=action)
    for turn in (1, 3):
        with evalkit.play("four-in-a-row", opponent="search(depth=2)", out=tmp_path) as playing:
            assert playing.url == url
            shown = post(url, pseudonym="kim", stamp=shown["stamp"], action=6, seconds=1.5)
        last = pd.read_csv(tmp_path / "four-in-a-row-kim.csv").iloc[-2]
        assert last[["game", "turn", "move", "seconds"]].tolist() == [2, turn, "g", 1.5]


def test_one_folder_holds_several_games_opponents_and_any_pseudonym(tmp_path, caplog):
    for game, opponent in [
        ("othello6", "greedy"),
        ("othello6", "random"),
        ("four-in-a-row", "greedy"),
    ]:
        with evalkit.play(game, opponent=opponent, games=1, out=tmp_path) as playing:
            for name in ("opponent", "greedy"):
                carry_on(playing.url, name)
    assert 'has games against "greedy". Against "random"' in caplog.text
    with pytest.raises(evalkit.InputError, match=r"(?s)--game four-in-a-row\n.*--game othello6"):
        evalkit.moves(tmp_path)
    players = evalkit.moves(tmp_path, game="othello6", depth=1).trajectories.players
    assert set(zip(players["player"], players["opponent"], strict=True)) == {
        (name, opponent) for name in ("opponent", "greedy") for opponent in ("greedy", "random")
    }


@pytest.fixture
def joined(browser, tmp_path):
    """Four in a Row in Chromium, at the first move, with a clock that only the test moves."""
    with evalkit.play("four-in-a-row", opponent="greedy", out=tmp_path) as playing:
        page = browser.new_page()
        page.clock.install(time=0)
        page.clock.pause_at(1)
        page.goto(playing.url)
        page.get_by_label("Pseudonym").fill("kim")
        page.keyboard.press("Enter")
        page.get_by_text("Your move.").wait_for()
        yield page, playing
        page.close()


def wait_for_reply(page):
    while "Your move." not in page.inner_text("#status"):
        page.clock.run_for(400)


def own_moves(folder):
    return pd.read_csv(folder / "four-in-a-row-kim.csv").query("mover == 'player'")


def test_only_a_chosen_move_is_played_by_mouse_or_by_keys(joined, tmp_path):
    page, _ = joined
    page.click("[data-cell=b6]")
    assert "thinking" in page.inner_text("#status")
    wait_for_reply(page)
    page.keyboard.press("Space")
    for key in ("ArrowUp", "ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.dataset.cell") == "c2"
    page.keyboard.press("Space")
    wait_for_reply(page)
    assert own_moves(tmp_path)["move"].tolist() == ["b", "c"]


def test_seconds_are_those_with_the_position_in_view_across_a_reload(joined, tmp_path):
    page, playing = joined
    page.clock.run_for(2_000)
    page.goto("about:blank")
    page.clock.run_for(60_000)
    page.goto(playing.url)
    page.get_by_text("Your move.").wait_for()
    page.clock.run_for(1_000)
    page.click("[data-cell=a1]")
    wait_for_reply(page)
    page.click("[data-cell=a1]")
    wait_for_reply(page)
    assert own_moves(tmp_path)["seconds"].tolist() == pytest.approx([3, 0], abs=0.1)


def test_an_open_page_outlasts_a_restart_and_speaks_chinese(joined, tmp_path):
    page, playing = joined
    playing.close()
    page.click("[data-cell=e3]")
    page.get_by_text("keeps trying").wait_for()
    with evalkit.play("four-in-a-row", opponent="greedy", out=tmp_path):
        wait_for_reply(page)
    assert own_moves(tmp_path)["move"].tolist() == ["e"]
    page.get_by_role("button", name="中文").click()
    assert page.title() == "四子棋"
    assert set(re.findall("[A-Za-z]+", page.inner_text("main"))) == {"English", "kim"}


class Drawing:
    """An opponent whose random stream no restart can repeat."""

    def __call__(self, observation, legal):
        return np.random.default_rng().choice(np.flatnonzero(legal))


class Seeded:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, observation, legal):
        return self.rng.choice(np.flatnonzero(legal))


def test_a_series_resumes_from_the_logged_moves_of_any_opponent(tmp_path):
    before = ""
    for requests in (5, 9, 10_000):
        with evalkit.play("othello6", opponent=Drawing(), games=2, out=tmp_path) as playing:
            shown = carry_on(playing.url, "kim", requests)
        now = (tmp_path / "othello6-kim.csv").read_text()
        assert now.startswith(before)
        before = now
    assert shown["status"] == "done"


def test_two_people_at_once_do_not_change_each_others_games(tmp_path):
    with evalkit.play("othello6", opponent=Seeded(), games=1, out=tmp_path / "alone") as playing:
        carry_on(playing.url, "kim")
    with evalkit.play("othello6", opponent=Seeded(), games=1, out=tmp_path / "both") as playing:
        for name, requests in [("kim", 3), ("lee", 4), ("kim", 10_000)]:
            carry_on(playing.url, name, requests)
    alone, both = (tmp_path / folder / "othello6-kim.csv" for folder in ("alone", "both"))
    assert alone.read_text() == both.read_text()


@pytest.mark.parametrize(("kind", "limit"), [("crash", None), ("timeout", 0.02)])
def test_an_opponents_fault_is_marked_and_reported(tmp_path, caplog, kind, limit):
    def broken(observation, legal):
        time.sleep(0.2 if limit else 0)
        raise RuntimeError

    options = {"opponent": broken, "games": 1, "move_seconds": limit, "out": tmp_path}
    for requests in (3, 10_000):
        with evalkit.play("four-in-a-row", **options) as playing:
            carry_on(playing.url, "kim", requests)
    faults = logged(tmp_path).fillna({"fault": ""}).groupby("mover")["fault"].agg(set)
    assert faults.to_dict() == {"opponent": {kind}, "player": {""}}
    assert f'game 1: the opponent made a fault ("{kind}") at move 2' in caplog.text
    assert "A random move was made" in " ".join(str(evalkit.moves(tmp_path, depth=1)).split())


def test_a_failing_model_server_is_shown_to_the_experimenter_alone(tmp_path, caplog):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}/v1"
        opponent = f"model=language-model(url='{url}', model=m, retries=0)"
        with evalkit.play("four-in-a-row", opponent=opponent, out=tmp_path) as playing:
            stamp = post(playing.url, pseudonym="kim", join=True)["stamp"]
            shown = post(playing.url, pseudonym="kim", stamp=stamp, action=0)
            while url not in caplog.text:
                time.sleep(0.01)
    assert "cannot play just now" in shown["error"] and "127.0.0.1" not in json.dumps(shown)
    assert logged(tmp_path)["mover"].tolist() == ["player"]


def test_a_restart_with_another_seat_keeps_the_participants_own(tmp_path, caplog):
    for seat, requests in [("alternate", 3), ("first", 10_000)]:
        with evalkit.play(
            "four-in-a-row", opponent="greedy", games=3, seat=seat, out=tmp_path
        ) as playing:
            carry_on(playing.url, "kim", requests)
    assert logged(tmp_path).query("turn == 1")["mover"].tolist() == ["player", "opponent", "player"]
    assert "began with --seat alternate" in caplog.text


@pytest.mark.parametrize("name", ["राम", "İpek", "தமிழ்", "小明"])
def test_a_pseudonym_in_any_script_stays_with_the_tab_that_claimed_it(tmp_path, name):
    with evalkit.play("four-in-a-row", opponent="greedy", out=tmp_path) as playing:
        first = post(playing.url, pseudonym=name, tab="one", join=True)
        assert post(playing.url, pseudonym=first["pseudonym"], code="", tab="one") == first
        assert post(playing.url, pseudonym=name, code="", tab="two", join=True)["needs_code"]


def test_a_double_click_on_start_plays_no_move(browser, tmp_path):
    with evalkit.play("four-in-a-row", opponent="greedy", out=tmp_path) as playing:
        page = browser.new_page()
        page.goto(playing.url)
        page.get_by_label("Pseudonym").fill("kim")
        page.get_by_role("button", name="Start").click()
        page.get_by_text("Your move.").wait_for()
        page.locator("[data-cell=a1]").dispatch_event("click", {"detail": 2})
        assert "Your move." in page.inner_text("#status")
        page.close()
    assert not list(tmp_path.glob("*.csv"))


def test_an_open_page_gives_way_when_its_port_serves_another_game(joined, tmp_path):
    page, playing = joined
    playing.close()
    page.click("[data-cell=e3]")
    page.get_by_text("may not be saved yet").wait_for()
    port = int(playing.url.strip("/").rpartition(":")[2])
    with evalkit.play("circle-cat", opponent="greedy", out=tmp_path, port=port):
        page.clock.run_for(1_000)
        page.get_by_role("heading", name="Circle the Cat").wait_for()
        page.get_by_role("button", name="Start").click()
        page.get_by_text("Your move.").wait_for()
    assert not list(tmp_path.glob("*.csv"))


def address(process):
    return next(found[0] for line in process.stderr if (found := re.search(r"http://\S+/", line)))


@pytest.mark.slow
def test_the_command_serves_until_it_is_interrupted(lab):
    # A shell ignores SIGINT in its background jobs, and children inherit that.
    listen = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with lab.start("play", "circle-cat", "--opponent", "greedy", "--json", **listen) as process:
        try:
            carry_on(address(process), "kim", 3)
        finally:
            process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["logs"] == ["moves/circle-cat-kim.csv"]
    assert process.returncode == 0


PLAN = """\
title = "Do people improve?"
game = "four-in-a-row"
seeds.count = 2
arms.people.player = "person"
metrics.gain = { measure = "gvd", opponent = "search", games = 11, phase = "gain", depth = 2 }
metrics.wins = { measure = "trajectory_win_rate", opponent = "search", games = 11 }
hypotheses.H1 = { metric = "gain", treatment = "people", value = 0, test = "paired-t" }
"""


@pytest.mark.slow
def test_people_take_part_in_a_registered_study(lab):
    lab.register(lab.write(plan=PLAN))
    with lab.start("run", "toy", "--jobs", 1) as process:
        try:
            carry_on(url := address(process), "ana", 9)
            assert "another participant" in post(url, pseudonym="ben", join=True)["error"]
        finally:
            process.terminate()
    with lab.start("run", "toy", "--jobs", 1) as process:
        try:
            url = address(process)
            assert carry_on(url, "ana", 1)["game"] > 1
            carry_on(url, "ana")
            url = address(process)
            assert "other games" in post(url, pseudonym="ana", join=True)["error"]
            carry_on(url, "ben")
            assert process.wait(60) == 0
        finally:
            process.kill()
    logs = evalkit.moves(lab.root / "moves", depth=2)
    assert lab.analyze("toy")["H1"].estimate == pytest.approx(logs["H1"].estimate)
