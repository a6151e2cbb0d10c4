import json
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from pandera.errors import SchemaError

from evalkit import Agent, EvalkitError, InputError, arena, game_log_schema, recompute

AGENT = """
import os, time
import numpy as np

class Sampler:
    def eval_step(self, state):
        with open("calls", "ab") as file:
            file.write(b".")
        while os.path.exists("stall") and os.path.getsize("calls") > 2000:
            time.sleep(0.01)
        print("chatter")
        return np.random.choice(list(state["legal_actions"])), {}
"""
PLAY = ["arena", "--game", "leduc", "--agent", "mine:Sampler", "--agent", "random", "--json"]


def test_the_log_opens_in_pandas_and_duckdb_and_fits_its_schema(played):
    path, found = played
    rows = game_log_schema().validate(pd.read_parquet(path))
    assert (rows.groupby(["a", "b", "deal"]).seat_a.agg(tuple) == (0, 1)).all()
    assert (rows.groupby("deal").deal_key.nunique() == 1).all()
    for wrong in (
        rows.assign(seat_a=rows.seat_a + 1),
        pd.concat([rows, rows[:1]], ignore_index=True),
    ):
        with pytest.raises(SchemaError):
            game_log_schema().validate(wrong)
    query = "select a, b, avg(payoff_a), max(deal) from read_parquet(?) group by all"
    means = pytest.importorskip("duckdb").execute(query, [str(path)]).fetchall()
    assert sorted(means) == sorted((p.a, p.b, pytest.approx(p.payoff), 999) for p in found.pairings)


@pytest.mark.slow
def test_a_killed_round_robin_goes_on_and_jobs_change_no_byte(tmp_path, command):
    (tmp_path / "mine.py").write_text(AGENT)
    calls, arguments = tmp_path / "calls", [*PLAY, "--games", "2500"]
    whole = command(*arguments, "--out", "whole.parquet", "--jobs", "2").communicate()[0]
    needed = calls.stat().st_size
    calls.write_text("")

    (tmp_path / "stall").touch()
    with command(*arguments, "--out", "cut.parquet", "--jobs", "1") as process:
        while calls.stat().st_size <= 2000 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "cut.parquet").exists()
    (tmp_path / "stall").unlink()
    calls.write_text("")
    resumed = command(*arguments, "--out", "cut.parquet", "--jobs", "1").communicate()[0]

    assert calls.stat().st_size < needed - 1000
    assert json.loads(resumed) == json.loads(whole)
    assert (tmp_path / "cut.parquet").read_bytes() == (tmp_path / "whole.parquet").read_bytes()
    assert not list(tmp_path.glob(".cut*"))


WEIGHTED = """
import glob, os

def act(observation, legal):
    if os.path.exists("stop") and glob.glob(".cut*/*/*.arrow"):
        raise KeyboardInterrupt
    return int(legal.nonzero()[0][int(open("weights").read())])
"""


def test_games_of_other_weights_are_not_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weighted.py").write_text(WEIGHTED)
    Path("weights").write_text("0")
    Path("stop").touch()
    players = ["weighted:act(stateless=true)", "random"]
    with pytest.raises(KeyboardInterrupt):
        arena("leduc", players, games=200, out="cut.parquet", jobs=1)
    assert list(Path(".cut.parquet.unfinished").rglob("*.arrow"))
    Path("stop").unlink()
    Path("weights").write_text("-1")
    for name in ("cut.parquet", "whole.parquet"):
        arena("leduc", players, games=200, out=name, jobs=1)
    assert Path("cut.parquet").read_bytes() == Path("whole.parquet").read_bytes()


RARE = """
import functools, glob, os
import numpy as np
import evalkit

class Weights:
    def __init__(self):
        self.path = "weights"

    @functools.cached_property
    def end(self):
        return int(open(self.path).read())

    def __call__(self, observation, legal):
        if os.path.exists("stop") and glob.glob(".cut*/*/1-*.arrow"):
            raise KeyboardInterrupt
        self.end
        return legal.argmax()

def eager():
    agent = Weights()
    agent.end = int(np.fromfile("weights", sep=" ")[0])
    return agent

class Learner(evalkit.Policy):
    learns = True

    def __init__(self):
        self.agent = eager()

    def act(self, view):
        return np.array([self.agent(None, legal) for legal in view.legal])
"""


@pytest.mark.parametrize("name", ["Weights", "eager", "Learner"])
@pytest.mark.parametrize("weights", ["0", "10"])
def test_other_weights_are_noticed_even_if_they_repeat_the_saved_games(name, weights, caplog):
    Path("rare.py").write_text(RARE)
    Path("weights").write_text("0")
    Path("stop").touch()
    players = [f"rare:{name}", "random", "greedy", "search(depth=1)"]
    with pytest.raises(KeyboardInterrupt):
        arena("four-in-a-row", players, games=2, out="cut.parquet", jobs=1)
    Path("stop").unlink()
    if weights != "0":
        Path("weights").write_text(weights)
    arena("four-in-a-row", players, games=2, out="cut.parquet", jobs=1)
    assert ("played again" in caplog.text) == (weights != "0") != ("Resuming" in caplog.text)


@pytest.mark.slow
def test_a_player_that_ends_its_process_stops_the_round_robin(tmp_path):
    home = os.getpid()

    def fatal(observation, legal):
        return legal.argmax() if os.getpid() == home else os._exit(1)

    with pytest.raises(EvalkitError, match="worker process died at about deal 0 of fatal"):
        arena(
            "leduc",
            [Agent(fatal, stateless=True), "random"],
            games=1000,
            jobs=2,
            out=tmp_path / "g",
            move_seconds=9,
        )
    assert not (tmp_path / "g").exists()


@pytest.mark.slow
def test_dask_workers_need_no_policy_file(tmp_path):
    distributed = pytest.importorskip("distributed")
    weights = Path(__file__).parents[1] / "released/format-1/results/built-in/weights"
    shutil.copy(min(weights.glob("*/*.safetensors")), tmp_path / "p.safetensors")
    options = {"games": 140_000, "workspace": tmp_path}
    local = arena("leduc", ["p.safetensors", "random"], out=tmp_path / "local.parquet", **options)
    with distributed.LocalCluster(
        n_workers=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        out, address = tmp_path / "dask.parquet", cluster.scheduler_address
        remote = arena("leduc", ["p.safetensors", "random"], out=out, scheduler=address, **options)
    assert remote == local
    assert out.read_bytes() == (tmp_path / "local.parquet").read_bytes()
    assert str(tmp_path).encode() not in out.read_bytes()
    assert recompute(out).ok


def test_another_player_changes_no_other_pairing(played):
    alone = arena("leduc", ["cfr", "always-raise"], games=2000, seed=7)["cfr", "always-raise"]
    assert alone.interval == played[1]["cfr", "always-raise"].interval


def test_another_file_is_not_replaced_unasked(tmp_path):
    out = tmp_path / "games.parquet"
    for _ in range(2):
        arena("leduc", ["random", "random"], games=10, out=out)
    before = out.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        arena("leduc", ["random", "random"], games=10, seed=1, out=out)
    assert out.read_bytes() == before
    arena("leduc", ["random", "random"], games=10, seed=1, out=out, overwrite=True)
    assert set(pd.read_parquet(out).b) == {"random (2)"}
    assert [path.name for path in tmp_path.iterdir()] == ["games.parquet"]


def test_the_commands(lab):
    arguments = "--game leduc --agent random --agent z=cfr(iterations=2) --games 20 --out g.parquet"
    result = lab.cli("arena", *arguments.split(), "--json")
    (pairing,) = json.loads(result.stdout)["pairings"]
    assert (pairing["a"], pairing["b"], pairing["games"]) == ("random", "z", 20)
    assert pairing["interval"][0] < pairing["payoff"] < pairing["interval"][1]
    rows = pd.read_parquet(lab.root / "g.parquet")
    assert pairing["win_rate"] == pytest.approx((rows.outcome == 1).mean())

    shown = lab.cli("replay", "g.parquet", "--row", 3, "--json")
    game = json.loads(shown.stdout)
    assert [move["action"] for move in game["moves"]] == rows.actions[3].split()
    assert (game["players"], game["payoffs"][1]) == (["z", "random"], rows.payoff_a[3])
    assert lab.cli("replay", "g.parquet", "--row", 20).exit_code == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"games": 101}, "use 102"),
        ({"games": 0}, "games"),
        ({"seed": -1}, "seed"),
        ({"alpha": 1.5}, "alpha"),
        ({"jobs": 0}, "jobs"),
        ({"on_fault": "drop"}, "'forfeit' or 'random'"),
        ({"move_seconds": 0}, "move_seconds"),
        ({"agents": ["cfr"]}, "2 to 200 players"),
        ({"agents": "cfr"}, "must be a list"),
        ({"game": "ledoc"}, 'Did you mean "leduc"'),
    ],
)
def test_bad_input_is_refused_before_any_file_is_made(options, words, tmp_path):
    with pytest.raises(InputError, match=words):
        arena(**{"game": "leduc", "agents": ["cfr", "random"]} | options, out=tmp_path / "g")
    assert not list(tmp_path.iterdir())
