"""Published result files, and small inputs in their shapes. They lie beside the checkout."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalkit

SHARED = Path(__file__).resolve().parents[3] / "shared"
REAL = SHARED / "real"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not REAL.is_dir(), reason="../shared is absent")]


@pytest.mark.parametrize(
    ("case", "arguments", "flags", "answer"),
    [
        ("at-step-with-ragged-ends", "results.csv --summary at --step 4000", "", 7.34),
        ("cleanrl-save-model", "runs", "--value-column eval/episodic_return", -4.97),
        ("epochs-are-repeats", "samples.csv --seed-column sample_id", "--game-column epoch", 0.21),
        ("frames-against-steps", "runs --rename published=base", "--step-scale step=4", 0.67),
        ("headerless-curves", "logs", "--header step,value", 3.89),
        ("lightning-csv-versions", "logs --measure val_return", "", 2.05),
        ("ray-float32-nan", "results --worst 0", "", 0.01),
        ("sacred-pymarl-info", "sacred", "", 2.05),
        ("task-spelt-two-ways", "results.csv --references none", "--spellings join", -11.46),
        ("training-score-preferred", "lightning", "--value-column val_return", 3.09),
        ("wall-time-averaged-in", "runs", "", 3.54),
    ],
)
def test_cases(case, arguments, flags, answer, monkeypatch, command, readings):
    monkeypatch.chdir(SHARED / "cases/reading" / case)
    line = f"compare {arguments} --control base --treatment ours"
    document = readings(line)[1][flags] if flags else command(line)
    assert document["findings"][0]["estimate"] == pytest.approx(answer, abs=0.0051)


def tables(folder):
    return [pd.read_csv(file) for file in sorted((REAL / folder).rglob("*.csv"))]


def dreamers_scores():
    files = (REAL / "dreamerv3").iterdir()
    return [run["ys"] for file in files for run in json.loads(gzip.decompress(file.read_bytes()))]


def mavas_returns():
    for file in (REAL / "marl-eval").rglob("*.json"):
        run = json.loads(file.read_text())
        for _ in range(4):
            (run,) = run.values()
        yield [step["mean_episode_return"] for key, step in run.items() if key.startswith("step")]


@pytest.mark.parametrize(
    ("folder", "runs", "values"),
    [
        ("adastop", 80, lambda: [table.iloc[:, 1:] for table in tables("adastop")]),
        ("dopamine", 5, lambda: [pd.read_json(REAL / "dopamine/hopper.json")["Value"]]),
        ("dreamerv3", 260, dreamers_scores),
        ("drqv2", 8, lambda: [table["episode_reward"] for table in tables("drqv2")]),
        ("marl-eval", 4, mavas_returns),
        ("td3", 10, lambda: map(np.load, (REAL / "td3").iterdir())),
        ("tdmpc2", 12, lambda: [table["reward"] for table in tables("tdmpc2")]),
        ("tianshou", 20, lambda: [table.iloc[:, 3:] for table in tables("tianshou")]),
    ],
)
def test_every_published_value_is_read_once(folder, runs, values):
    try:
        loaded = evalkit.load(REAL / folder)
    except evalkit.InputError as asked:  # The first reading that is offered is the right one.
        loaded = evalkit.load(REAL / folder, **asked.details["readings"][0]["options"])
    assert len(loaded.filter(["arm", "seed", "run", "task"]).drop_duplicates()) == runs
    expected = np.sort(np.concatenate([np.ravel(part) for part in values()]))
    np.testing.assert_allclose(np.sort(loaded["value"]), expected)


def test_published_arms_are_compared():
    found = evalkit.compare(REAL / "tianshou", control="sac", treatment="td3")["H1"]
    sac, td3 = (table["rew"].iloc[-1] for table in tables("tianshou"))
    assert (found.n, found.estimate) == (10, pytest.approx(td3 - sac, rel=1e-4))
    assert evalkit.compare(REAL / "adastop", control="PPO", treatment="SAC")["H1"].n == 10
    options = {"short_runs": "cut", "references": "atari"}
    found = evalkit.compare(
        REAL / "dreamerv3", control="ppo_fixhp", treatment="dreamerv3", **options
    )
    assert found["H1"].n == 5


def test_simbas_tasks_are_joined(readings):
    _, results = readings(
        f"compare {REAL / 'simba'} --control bro --treatment sac_simba --references none"
    )
    [finding] = results["--spellings join"]["findings"]
    assert (len(finding["tasks"]), finding["estimate"]) == (7, pytest.approx(12.7, abs=0.05))
