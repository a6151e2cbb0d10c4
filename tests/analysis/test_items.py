"""Evaluations with a row for each item, against brute force, published values and simulation."""

import itertools
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit

REAL = Path(__file__).parents[3] / "shared/real"
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long(**arms):
    """Each arm is seeds × items × repeats."""
    rows = [(arm, *at, value) for arm, own in arms.items() for at, value in np.ndenumerate(own)]
    return pd.DataFrame(rows, columns=["arm", "seed", "item", "repeat", "score"])


def successes(chance, *shape):
    return 1.0 * (RNG.random(shape) < chance)


def compared(rows, **options):
    return evalkit.compare(rows, control="old", treatment="new", **options)


@pytest.mark.parametrize(("repeats", "passes"), [("pass@2", any), ("pass^2", all), ("pass^5", all)])
def test_pass_rates_are_means_over_all_subsets_of_repeats(repeats, passes):
    scores = successes(0.6, 1, 30, 5)
    subsets = (s for item in scores[0] for s in itertools.combinations(item, int(repeats[-1])))
    found = evalkit.benchmark(long(a=scores), repeats=repeats).leaderboard
    assert found["mean"][0] == pytest.approx(np.mean([*map(passes, subsets)]))


def test_one_model_an_arm_is_paired_on_items_and_the_finding_says_so():
    old = successes(np.linspace(0, 1, 200)[:, None], 1, 200, 3)
    new = np.maximum(old, successes(0.15, 1, 200, 3))
    findings = compared(long(old=old, new=new).drop(columns="seed").sample(frac=1, random_state=0))
    found, by_item = findings["H1"], (new - old)[0].mean(axis=1)
    assert (found.estimate, found.standard_error) == pytest.approx(
        (by_item.mean(), stats.sem(by_item))
    )
    assert (found.verdict, found.items, found.n, found.over) == (
        "supported",
        200,
        1,
        "similar-items",
    )
    assert "about those models" in " ".join(str(findings).split())


def test_items_of_one_cluster_count_once_and_tasks_weigh_equally():
    rows = long(old=successes(0.5, 1, 60, 1), new=successes(0.5, 1, 60, 1))
    rows["source"] = np.sqrt(rows["item"]).astype(int)
    by_source = rows.pivot_table("score", "source", "arm").eval("new - old")
    found = compared(rows, columns={"cluster": "source"})["H1"]
    assert (found.estimate, found.standard_error) == pytest.approx(
        (by_source.mean(), by_source.sem())
    )
    rows = rows.assign(task=np.where(rows.pop("source") < 3, "few", "many"))
    by_task = rows.pivot_table("score", "task", "arm").eval("new - old")
    assert compared(rows)["H1"].estimate == pytest.approx(by_task.mean())


def test_a_lucky_seed_is_not_outvoted_by_many_items():
    old, new = (
        successes(np.reshape(p, (3, 1, 1)), 3, 2000, 1) for p in ([0.5] * 3, [0.48, 0.5, 0.7])
    )
    found = compared(long(old=old, new=new))["H1"]
    by_seed = stats.ttest_1samp((new - old).mean(axis=(1, 2)), 0).confidence_interval()
    assert found.verdict == "inconclusive" and found.interval[0] <= by_seed.low + 1e-9
    beside_a_model = compared(long(old=old[:1], new=new))["H1"]
    assert (beside_a_model.n, beside_a_model.n_control, beside_a_model.verdict) == (
        3,
        1,
        "inconclusive",
    )


@pytest.mark.parametrize(
    "lose", [lambda rows: rows.drop(25), lambda rows: rows.replace({"score": {2: np.nan}})]
)
def test_an_item_that_is_missing_or_errored_is_never_dropped_unasked(lose):
    rows = long(old=np.ones((1, 20, 1)), new=np.ones((1, 20, 1)))
    rows.loc[25, "score"] = 2
    with pytest.raises(
        evalkit.InputError, match=r'(?s)"new" lacks a score for the item "5".*worst'
    ):
        compared(lose(rows))
    assert compared(lose(rows), worst=0)["H1"].estimate == pytest.approx(-1 / 20)
    dropped = compared(lose(rows), drop_unpaired=True)["H1"]
    assert (dropped.estimate, dropped.items) == (0, 19)


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        (lambda r: r.assign(item=r["item"] + 50 * (r["arm"] == "new")), {}, "cannot be paired"),
        (lambda r: r, {"repeats": "pass@3"}, "needs 3 repeats"),
        (lambda r: r.assign(score=r["score"] / 2), {"repeats": "pass@2"}, "must be 0 or 1"),
        (lambda r: r, {"repeats": "best"}, "pass@2"),
        (lambda r: r, {"test": "sign-flip"}, "has its own test"),
        (lambda r: r.assign(cluster=r["repeat"]), {}, "in two clusters"),
    ],
)
def test_what_cannot_be_meant(edit, options, words):
    with pytest.raises(evalkit.InputError, match=words):
        compared(edit(long(old=successes(0.5, 1, 9, 2), new=successes(0.5, 1, 9, 2))), **options)


def test_failed_tries_that_were_not_logged_do_not_flatter_an_arm():
    scores = np.tile([1.0, 0, 0, 0], (1, 40, 1))
    rows = long(old=scores, new=scores).query("arm == 'old' or item < 10 or score == 1")
    with pytest.raises(evalkit.InputError, match="30 of the 40 items"):
        compared(rows)
    assert compared(rows, worst=0)["H1"].estimate == 0
    assert compared(long(old=scores, new=np.tile(scores, 2)))["H1"].estimate == 0


def test_a_written_plan_keeps_the_clusters_and_the_worst_score():
    rows = long(old=successes(0.3, 1, 60, 1), new=successes(0.7, 1, 60, 1))
    rows = rows.assign(passage=rows["item"] // 5)
    compared(rows, columns={"cluster": "passage"}, worst=0, plan="again")
    plan = tomllib.loads(Path("prereg/again.toml").read_text())
    assert plan["train"]["output"]["columns"]["cluster"] == "passage"
    assert (plan["metrics"]["score"]["worst"], plan["seeds"]["count"]) == (0, 1)


def test_the_leaderboard_ranks_only_as_far_as_the_items_tell():
    hard = RNG.random((1, 400, 1))
    found = evalkit.benchmark(
        long(a=1.0 * (hard < 0.7), b=1.0 * (hard < 0.69), c=1.0 * (hard < 0.55))
    )
    assert found.ranks[["low", "high"]].to_numpy().tolist() == [[1, 2], [1, 2], [3, 3]]
    exact = stats.binomtest(int((hard < 0.7).sum()), 400).proportion_ci()
    assert found.to_dict()["leaderboard"][0]["interval"] == pytest.approx(tuple(exact), abs=0.003)
    with pytest.raises(evalkit.InputError, match="leaderboard"):
        _ = found.aggregates


def test_power_counts_the_items_that_two_models_need():
    rows = long(old=successes(0.5, 1, 1500, 2), new=successes(0.5, 1, 1500, 2))
    [sizing] = evalkit.power(rows, control="old", treatment="new", effect=0.02).hypotheses
    by_formula = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) ** 2 * 0.25 / 0.02**2
    assert sizing.items_needed == pytest.approx(by_formula, rel=0.15)
    assert sizing.seeds_needed is None and (sizing.repeats_needed or 99) > 2


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the published files")
def test_tau_bench_gives_the_published_values():
    def board(repeats):
        asked = {"columns": {"item": "task_id"}, "repeats": repeats}
        return evalkit.benchmark(REAL / "tau-bench", **asked).leaderboard.iloc[0]

    assert board("mean")["standard_error"] == pytest.approx(0.0522, abs=1e-4)
    means = [board(name)["mean"] for name in ("pass^1", "pass^2", "pass^4", "pass@2", "pass@4")]
    assert means == pytest.approx([0.42, 0.2733, 0.2, 0.5667, 0.72], abs=1e-4)


EVALUATION = """\
import pathlib, random, sys

arm, seed, out = sys.argv[1:]
luck = random.Random(arm + seed)
rows = [(i, r, int(luck.random() < {"old": 0.3, "new": 0.8}[arm])) for i in range(60) for r in "ab"]
lines = ["item,repeat,correct", *(f"{i},{r},{c}" for i, r, c in rows)]
if arm == "new":
    lines[1] = "0,a,nan"
(pathlib.Path(out) / "metrics.csv").write_text("\\n".join(lines))
"""
PLAN = f"""\
title = "Does the new model solve more?"
seeds.count = 1
train.command = [{sys.executable!r}, "-S", "evaluate.py", "{{arm}}", "{{seed}}", "{{out}}"]
arms = {{ old = {{}}, new = {{}} }}
metrics.solved = {{ measure = "correct", repeats = "pass^2", worst = 0 }}
hypotheses.H1 = {{ metric = "solved", treatment = "new", control = "old", direction = "higher" }}
"""


def test_a_plan_registers_an_evaluation_and_keeps_its_items(lab):
    (lab.root / "evaluate.py").write_text(EVALUATION)
    assert "cannot reach" not in str(lab.check(lab.write(plan=PLAN)))
    assert "no {seed}" not in str(lab.check(lab.write('"{seed}"', '"0"', plan=PLAN)))
    lab.register(lab.write(plan=PLAN))
    assert lab.run("toy").ok
    found = lab.analyze("toy")["H1"]
    assert (found.status, found.verdict, found.items) == ("confirmatory", "supported", 60)
    again = compared("study:toy", workspace=lab.root, repeats="pass^2", worst=0)["H1"]
    assert (again.estimate, *again.interval) == pytest.approx((found.estimate, *found.interval))
    next(lab.root.glob("results/toy/raw/*/items.parquet")).write_bytes(b"")
    assert not lab.verify("toy").ok


@pytest.mark.slow
def test_reports_of_items_tasks_and_sweeps_are_drawn():
    rows = long(old=successes(0.4, 8, 12, 6), new=successes(0.6, 8, 12, 6))
    swept = rows.rename(columns={"item": "lr", "repeat": "task"})
    results = {
        "leaderboard-score": evalkit.benchmark(rows),
        "effects-exploratory": compared(rows),
        "sensitivity": evalkit.benchmark(swept.query("seed == 0"), setting="lr", references="none"),
        "tasks-H1": compared(swept, setting="lr", references="none"),
    }
    for name, found in results.items():
        evalkit.report(found, out=name, figures=True, language="en")
        assert list(Path(name).rglob(f"{name}.svg"))
