"""Published result files, and small inputs in their shapes. They lie beside the checkout."""

import gzip
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import evalkit
from evalkit._cli.main import main

SHARED = Path(__file__).resolve().parents[3] / "shared"
REAL = SHARED / "real"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not REAL.is_dir(), reason="../shared is absent")]


def case_folder(name):
    if not (folder := SHARED / "cases" / name).is_dir():
        pytest.skip(f"../shared/cases/{name} is absent")
    return folder


@pytest.mark.parametrize(
    ("case", "arguments", "answer"),
    [
        ("batches-of-runs", "batch1.csv batch2.csv", 3.733),
        ("batches-of-runs", "joined.csv", 3.733),
        ("column-per-seed", "bench", 2.5),
        ("csv-per-arm", "old.csv new.csv", 3.05),
        ("csv-per-arm-and-task", "results --pattern {arm}/{task}.csv", 3.875),
        ("curve-points-as-runs", "results.json --value-column rew", "checkpoints, not runs"),
        ("curves-without-seed-column", "game.json", 3.8),
        ("datasets-as-runs", "scores.csv", "--seed-column dataset_name"),
        ("datasets-as-runs", "scores.csv --seed-column dataset_name", 0.02813),
        ("eval-episodes-as-steps", "episodes.csv", 2.772),
        ("grid-drops-the-end", "curves.csv --every 100", 10.14),
        ("json-gz-xs-ys", "scores", 5.35),
        ("json-gz-xs-ys", "both.json --step-column xs --value-column ys", 5.35),
        ("json-per-arm", "data", 1.492),
        ("marl-eval-json", "merged.json --measure return", 2.06),
        ("marl-eval-json", "runs --measure return", 2.06),
        ("mean-plus-minus", "table.csv", "per-seed scores"),
        ("monitor-is-success", "runs --measure is_success --every 200", 0.4),
        ("npy-per-run", "curves --pattern {arm}_{task}_{seed}.npy", 4.617),
        ("progress-files", "data --pattern {arm}/*_s{seed}/progress.txt", 4.483),
        ("progress-files", "renamed --measure AverageEpRet", 4.483),
        ("step-column-ignored", "runs --step-column interactions", "different checkpoints"),
        (
            "step-column-ignored",
            "runs --step-column interactions --every 4000 --rule exact",
            -0.3833,
        ),
        ("tensorboard-step-reset", "one-file", 8.7),
        ("tensorboard-step-reset", "two-files", 8.7),
        ("text-per-arm", "data", 3.733),
    ],
)
def test_cases(case, arguments, answer, monkeypatch, tmp_path):
    monkeypatch.chdir(case_folder(case))
    line = f"compare {arguments} --control old --treatment new --json --workspace"
    document = json.loads(CliRunner().invoke(main, [*shlex.split(line), str(tmp_path)]).stdout)
    if isinstance(answer, str):
        assert answer in document["error"]
    else:
        assert document["findings"][0]["estimate"] == pytest.approx(answer, rel=5e-4)
        assert document["findings"][0]["n"] == (8 if case == "datasets-as-runs" else 6)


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
    loaded = evalkit.load(REAL / folder, pattern="{arm}/{task}.csv" if folder == "tdmpc2" else None)
    assert len(loaded.filter(["arm", "seed", "run", "task"]).drop_duplicates()) == runs
    expected = np.sort(np.concatenate([np.ravel(part) for part in values()]))
    np.testing.assert_allclose(np.sort(loaded["value"]), expected)


def test_published_arms_are_compared():
    found = evalkit.compare(REAL / "tianshou", control="sac", treatment="td3")["H1"]
    sac, td3 = (table["rew"].iloc[-1] for table in tables("tianshou"))
    assert (found.n, found.estimate) == (10, pytest.approx(td3 - sac, rel=1e-4))
    assert evalkit.compare(REAL / "adastop", control="PPO", treatment="SAC")["H1"].n == 10
    assert (
        evalkit.compare(REAL / "dreamerv3", control="ppo_fixhp", treatment="dreamerv3")["H1"].n == 5
    )


def test_the_pgn_match():
    (pairing,) = evalkit.recompute(case_folder("pgn-match") / "match.pgn").to_dict()["pairings"]
    assert pairing["p"] == pytest.approx(0.343, abs=5e-4)
