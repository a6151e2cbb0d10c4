"""People play on a page that each test serves on 127.0.0.1."""

import json
import re
import signal
import urllib.error
import urllib.request

import pandas as pd
import pytest

import evalkit


def post(url, headers=(), **request):
    headers = {"Content-Type": "application/json", **dict(headers)}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(
            urllib.request.Request(url + "play", json.dumps(request).encode(), headers)
        ) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        return json.load(error)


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
        page.evaluate("() => { window.setTimeout = (then) => then() }")
        clicked = []
        ready = page.locator("#table button:enabled").or_(page.get_by_text("Thank you")).first
        while "Thank you" not in (ready.wait_for() or page.locator("#status").inner_text()):
            clicked.append(ready.get_attribute("data-cell") or ready.inner_text())
            ready.click()
        ending = page.locator("#status").inner_text()
        page.close()
    log = logged(tmp_path / "moves")
    moves = [
        cell[0] if game == "four-in-a-row" else cell for cell in clicked if cell != "Next game"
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
    with serve("parts", opponent="greedy") as playing:
        assert "used for other games" in post(playing.url, pseudonym="kim", join=True)["error"]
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
