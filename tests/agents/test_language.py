"""The language-model player, against a stand-in server that each test starts on 127.0.0.1."""

import email.utils
import json
import re
import socket
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import evalkit
from evalkit._errors import EvalkitError, InputError
from evalkit._games.agents.language import endpoint
from evalkit._games.agents.language.player import read_action
from evalkit._games.agents.policy import ILLEGAL
from evalkit._games.agents.simple import random_actions
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.registry import get_game
from evalkit._random import deal_keys

KEY = "sk-test-4f9c1d7e2b"


def completion(text, finish_reason="stop"):
    choice = {"message": {"content": text}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice]})


def offered(request):
    return re.search(r"Legal actions: (.*)\.\n", request["messages"][-1]["content"])[1].split(", ")


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=request))
        script = self.server.script
        status, headers, body = script.pop(0) if script else self.server.answer(request)
        self.send_response(status)
        for name, value in {"Content-Length": len(body.encode()), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """Answers from its `script` while that lasts, and then with `answer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.seen, server.script = [], []
        server.answer = lambda request: completion(offered(request)[0])
        server.handle_error = lambda *arguments: None  # A client that timed out has gone.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=taken.append)
    monkeypatch.setattr(endpoint, "time", clock)
    monkeypatch.setattr(endpoint, "_seedless", set())
    monkeypatch.setenv("MODEL_KEY", KEY)
    return taken


def model(url, **settings):
    given = {"url": url, "model": "stand-in", **settings}
    return f"language-model({', '.join(f'{name}={value!r}' for name, value in given.items())})"


def match(player, game="leduc", games=4, opponent="always-call", **options):
    agents = {"model": player, "other": opponent}
    return evalkit.arena(game, agents, games=games, jobs=1, **options)["model", "other"]


@pytest.mark.parametrize("text", ["<think>With a king I should", None, "Let me see.\ncall"])
def test_a_reply_that_was_cut_off_is_neither_an_illegal_move_nor_cached(server, tmp_path, text):
    server.answer = lambda request: completion(text, "length")
    with pytest.raises(InputError, match=r"ran out of tokens.*Raise max_tokens, now 256"):
        match(model(server.url, cache=str(tmp_path)))
    assert match(model(server.url, cache=str(tmp_path), cut_off="illegal")).faults[0].illegal == 4
    assert not list(tmp_path.iterdir())


def test_a_name_that_uses_the_last_token_is_a_move(server):
    server.answer = lambda request: completion(offered(request)[0], "length")
    assert match(model(server.url, max_tokens=1)).faults[0].total == 0


@pytest.mark.parametrize("reason", ["abort", "content_filter"])
def test_a_reply_that_the_server_gave_up_is_tried_again_and_then_stops_the_run(server, reason):
    server.script = [completion("", reason)]
    assert match(model(server.url)).faults[0].total == 0
    server.answer = lambda request: completion("fo", reason)
    with pytest.raises(EvalkitError, match=f'finish_reason "{reason}".*not counted'):
        match(model(server.url))


def test_an_old_cache_entry_is_trusted_only_if_it_names_a_move(server, tmp_path):
    expected = match(player := model(server.url, cache=str(tmp_path))).payoff
    asked = len(server.seen)
    for number, file in enumerate(tmp_path.iterdir()):
        entry = {k: v for k, v in json.loads(file.read_text()).items() if k != "cut"}
        file.write_text(json.dumps(entry if number else entry | {"reply": "<think>Well"}))
    assert match(player).payoff == expected and len(server.seen) == asked + 1


def test_a_reasoning_model_gets_only_what_it_accepts(server):
    def answer(request):
        if {"max_tokens", "temperature"} & request.keys():
            return 400, {}, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."
        is_move = "Legal actions" in request["messages"][-1]["content"]
        return completion(offered(request)[0] if is_move else "A note.")

    server.answer = answer
    with pytest.raises(EvalkitError, match='takes max_completion_tokens=N and temperature="def'):
        match(model(server.url))
    settings = {"temperature": "default", "max_completion_tokens": 900, "reasoning_effort": "low"}
    assert match(model(server.url, memory="cel", **settings)).faults[0].total == 0
    sent = {(s.body["max_completion_tokens"], s.body["reasoning_effort"]) for s in server.seen[1:]}
    assert sent == {(900, "low")}


def test_it_plays_what_the_model_says(server):
    server.answer = lambda r: completion("raise" if "raise" in offered(r) else "call")
    pairing = match(model(server.url, instructions="Be bold."), games=16)
    assert pairing.payoff == match("always-raise", games=16).payoff
    assert pairing.faults[0].total == 0 and pairing.seconds[0] > 0
    first = server.seen[0]
    assert (first.path, first.body["model"]) == ("/v1/chat/completions", "stand-in")
    assert "Authorization" not in first.headers
    assert re.search(r"(?s)six cards.*Be bold\.$", first.body["messages"][0]["content"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "words"),
    [
        ("gin-rummy", "Your hand: "),
        ("rlcard:limit-holdem", "public_cards: "),
        ("openspiel:kuhn_poker", "0 is Pass, 1 is Bet"),
        ("openspiel:tic_tac_toe", "...\n..."),
        ("pettingzoo:tictactoe_v3", "array of shape [3, 3, 2]"),
    ],
)
def test_any_game(server, game, words):
    assert match(model(server.url), game, 2, "random").faults[0].total == 0
    assert any(words in seen.body["messages"][1]["content"] for seen in server.seen)
    assert all(len(offered(seen.body)) > 1 for seen in server.seen)


@pytest.mark.parametrize("name", ["leduc", "gin-rummy"])
def test_the_words_hold_no_hidden_card(name):
    game, keys = get_game(name), deal_keys(0, count=30)
    state = game.start(keys)
    for move in range(8):
        state = state[game.to_move(state) != NOBODY]
        keys = deal_keys(move, "other", count=len(state))
        other = game.redeal(game.conceal(state), keys)
        for row in np.arange(len(state))[:, None]:
            assert game.in_words(state[row]) == game.in_words(other[row])
        state = game.step(state, random_actions(game.legal(state), keys))


def test_the_words_of_a_leduc_position():
    game = get_game("leduc")
    node = game.tree.example[game.tree.names.index("K:rc/Q:r")]
    assert game.in_words(np.array([node])) == (
        "Round 2. Your card: K. Board card: Q.\nChips bet: you 4, opponent 8.\nMoves so far: "
        "opponent raise (round 1), you call (round 1), opponent raise (round 2)."
    )


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (" Fold.\n", 2),
        ("**discard  7h**", 7),
        ("I could call, but no.\n**Action:** `fold`", 2),
        ('```json\n{\n  "action": "call"\n}\n```', 0),
        ("<think>\nfold\n</think>\n- call", 0),
        ("<think>\nfold", ILLEGAL),
        ("I will not fold", ILLEGAL),
        ("call, fold", ILLEGAL),
        ("raise", ILLEGAL),
        ("-1", ILLEGAL),
        ("", ILLEGAL),
    ],
)
def test_reading_a_reply(reply, action):
    assert read_action(reply, {"call": 0, "1": 1, "fold": 2, "discard 7H": 7}) == action


def test_every_illegal_reply_is_counted(server):
    server.script = [completion("Let me see."), completion(None), completion("all in")]
    faults = match(model(server.url), on_fault="random").faults[0]
    assert (faults.illegal, faults.total) == (3, 3)


def test_constrained_replies_and_seeds(server):
    def answer(request):
        schema = request["response_format"]["json_schema"]["schema"]
        assert schema["properties"]["action"]["enum"] == offered(request)
        return completion(json.dumps({"action": offered(request)[0]}))

    server.answer = answer
    for _ in range(2):
        assert match(model(server.url, constrain=True, temperature=1)).faults[0].total == 0
    first, second = np.split(np.array([seen.body["seed"] for seen in server.seen]), 2)
    assert first.tolist() == second.tolist() and len(set(first)) == len(first)


def test_passing_trouble_is_tried_again(server, pauses):
    cut_short = 200, {"Content-Length": 99}, '{"choi'
    server.script = [(503, {}, "loading"), cut_short, (429, {"Retry-After": "7"}, "")]
    assert match(model(server.url, retries=3)).faults[0].total == 0
    assert [pause for pause in pauses if pause] == [0.5, 1, 7]


@pytest.mark.parametrize("limit", [None, 0.02])
def test_a_server_that_hangs_stops_the_run_and_forfeits_nothing(server, limit):
    server.answer = lambda request: time.sleep(0.6) or completion("fold")
    with pytest.raises(EvalkitError, match=r"did not answer within 0\.1 seconds.*not counted"):
        match(model(server.url, timeout=0.1, retries=1), games=2, move_seconds=limit)


def test_only_a_reply_that_comes_late_is_a_time_out(server):
    server.answer = lambda request: time.sleep(0.1) or completion("fold")
    assert match(model(server.url), games=2, move_seconds=0.02).faults[0].timeout == 2


def test_an_overloaded_server_is_waited_for_as_long_as_it_asks(server, pauses):
    date = email.utils.formatdate(time.time() + 30, usegmt=True)
    server.script = [(529, {"Retry-After": wait}, "") for wait in ("2.5", date, "soon")]
    assert match(model(server.url, retries=3)).faults[0].total == 0
    assert [pause for pause in pauses if pause] == [2.5, pytest.approx(29, abs=5), 2]


def test_a_reply_may_be_a_list_of_parts(server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "call"}]}
    server.answer = lambda request: completion([thought, {"type": "text", "text": "fold"}])
    pairing = match(model(server.url))
    assert (pairing.payoff, pairing.faults[0].total) == (-0.75, 0)


@pytest.mark.parametrize(("temperature", "refused"), [(0, 0), (1, 1)])
def test_a_server_that_refuses_a_seed_is_sent_none(server, temperature, refused):
    server.answer = lambda r: (422, {}, "Extra inputs") if "seed" in r else completion("fold")
    assert match(model(server.url, temperature=temperature), games=40).payoff == -0.75
    assert sum("seed" in seen.body for seen in server.seen) == refused


@pytest.mark.parametrize(
    ("answer", "tries", "words"),
    [
        ((500, {}, f"bad \x1b[31mBearer {KEY}"), 3, "HTTP 500: bad [31mBearer [key]"),
        ((404, {}, "no such model"), 1, "no such model"),
        ((401, {}, f"wrong key {KEY[:12]}..."), 1, "refused the key in MODEL_KEY"),
        ((302, {"Location": "/elsewhere"}, ""), 1, "not followed"),
        ((200, {}, f"<html>{KEY}"), 1, "chat completion"),
        (completion("x" * 2**20), 1, "1 MiB"),
    ],
    ids=["500", "404", "401", "302", "html", "huge"],
)
def test_a_broken_server_stops_the_match_and_the_key_is_not_shown(server, answer, tries, words):
    server.answer = lambda request: answer
    with pytest.raises(EvalkitError, match=re.escape(words)) as caught:
        match(model(server.url, key_variable="MODEL_KEY"))
    assert len(server.seen) == tries
    assert KEY[:12] not in "".join(traceback.format_exception(caught.value))


def test_a_server_that_is_down():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(EvalkitError, match="cannot be reached"):
            match(model(f"http://127.0.0.1:{held.getsockname()[1]}/v1"))


def test_the_cache(server, tmp_path):
    player = model(server.url, cache=str(tmp_path))
    payoff, asked = match(player).payoff, len(server.seen)
    files = sorted(tmp_path.iterdir())
    assert (match(player).payoff, len(server.seen), len(files)) == (payoff, asked, asked)
    files[0].write_text('{"form')
    assert (match(player).payoff, len(server.seen)) == (payoff, asked + 1)
    match(model(server.url, cache=str(tmp_path), model="another"))
    assert len(server.seen) == 2 * asked + 1
    files[0].write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer evalkit"):
        match(player)
    with pytest.raises(InputError, match="Cannot keep replies"):
        match(model(server.url, cache=str(files[0])))


PLAN = """\
title = "Does the model win chips from random play?"
game = "leduc"
seeds.count = 1
agents.model.player = "language-model"
agents.model.settings = { model = "stand-in", SETTINGS }
arms.model.player = "model"
metrics.payoff = { measure = "payoff", opponent = "random", games = 20, on_fault = "random" }
hypotheses.H1 = { metric = "payoff", treatment = "model", value = 0, unit = "deal" }
"""


def everything_in(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        yield path.read_bytes().decode(errors="replace")
        if path.suffix == ".parquet":
            yield pd.read_parquet(path).to_csv() + str(pq.read_metadata(path).metadata)


@pytest.mark.slow
def test_the_key_reaches_the_server_and_nothing_else(server, lab):
    cache = (lab.root / "cache").as_posix()
    settings = f'url = "{server.url}", key_variable = "MODEL_KEY", cache = "{cache}"'
    lab.register(lab.write("SETTINGS", settings, plan=PLAN))
    server.script = [(401, {}, KEY), (500, {}, KEY), completion(f"Your key is {KEY}")]
    run = lab.start("run", "toy", "--jobs", 1)
    printed = "".join(run.communicate())
    assert "refused the key" in "".join(everything_in(lab.root / "results/toy/logs"))
    player = "model=" + model(server.url, key_variable="MODEL_KEY", cache=cache)
    arena = ["--game", "leduc", "--agent", player, "--agent", "random", "--games", 8, "--jobs", 1]
    for command in (
        ["run", "toy", "--jobs", 1],
        ["analyze", "toy"],
        ["arena", *arena, "--out", "g.parquet"],
    ):
        result = lab.cli(*command)
        assert result.exit_code == 0, result.output
        printed += result.output
    assert {seen.headers["Authorization"] for seen in server.seen} == {f"Bearer {KEY}"}
    written = "".join(everything_in(lab.root))
    assert "MODEL_KEY" in written and '"reply"' in written
    assert KEY not in written + printed


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('url = "http://me:SECRET@HOST/v1"', "may not hold a user, a password"),
        ('url = "me:SECRET@HOST"', "may not hold a user, a password"),
        ('url = "http://HOST/v1?key=SECRET"', "or a query"),
        ('url = "SECRET"', "url must be like"),
        ('url = ["http://me:SECRET@HOST/v1"]', "valid string"),
        ('url = "http://HOST/v1", key_variable = "SECRET"', "never the key itself"),
        ('url = "http://HOST/v1", api_key = "SECRET"', "key_variable"),
        ("retries = 1", "needs the settings url"),
    ],
)
def test_a_secret_among_the_settings_is_refused_and_not_repeated(server, lab, settings, words):
    settings = settings.replace("SECRET", KEY).replace("HOST", f"127.0.0.1:{server.server_port}")
    lab.write("SETTINGS", settings, plan=PLAN)
    player = f"language-model(model=m, {settings})"
    arena = ["--game", "leduc", "--agent", player, "--agent", "random", "--out", "g.parquet"]
    for result in (lab.cli("register", "toy"), lab.cli("arena", *arena, "--json")):
        assert result.exit_code == 2 and words in result.output and KEY not in result.output
    (lab.root / "prereg" / "toy.toml").unlink()
    assert KEY not in "".join(everything_in(lab.root)) and not server.seen


@pytest.mark.parametrize("value", ["", f"{KEY}\nmore"])
def test_a_missing_or_broken_key(server, monkeypatch, value):
    monkeypatch.setenv("MODEL_KEY", value)
    with pytest.raises(InputError, match="MODEL_KEY must hold the key") as caught:
        match(model(server.url, key_variable="MODEL_KEY"))
    assert KEY not in str(caught.value) and not server.seen


def test_a_password_in_settings_that_cannot_be_read_is_not_repeated(server):
    address = server.url.replace("//", f"//me:{KEY}@")
    with pytest.raises(InputError, match="Cannot read the settings") as caught:
        match(f"language-model(url={address})")
    assert KEY not in str(caught.value)
