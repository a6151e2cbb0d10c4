"""`benchmark`'s numbers, against SciPy, brute force and rliable's on published scores."""

import itertools
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit._readers.atari import SCORES, atari_references
from evalkit._stats import suite

RNG = np.random.default_rng(3)
ARMS = {name: RNG.normal(shift, 0.4, (6, 4)) for name, shift in [("a", 0), ("b", 0.2), ("c", 1.2)]}


@pytest.fixture(scope="module")
def found():
    return evalkit.benchmark(ARMS, references="none")


def long(arms):
    """Each arm is seeds × tasks × steps."""
    rows = [
        (arm, seed, f"t{task}", 10 * step + 10, value)
        for arm, curves in arms.items()
        for (seed, task, step), value in np.ndenumerate(curves)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "score"])


def test_point_estimates_are_rliables_definitions(found):
    table = found.aggregates.set_index(["arm", "aggregate"])["estimate"]
    for arm, x in ARMS.items():
        means = x.mean(axis=0)
        four = (
            np.median(means),
            stats.trim_mean(x, 0.25, None),
            means.mean(),
            1 - x.clip(max=1).mean(),
        )
        assert table[arm].tolist() == pytest.approx(four)
    for arm, other, estimate in found.improvement[["arm", "other", "estimate"]].to_numpy():
        wins = stats.mannwhitneyu(ARMS[arm], ARMS[other]).statistic
        assert estimate == pytest.approx(wins.mean() / 36)
    for arm, x, estimate in found.profiles[["arm", "x", "estimate"]].to_numpy():
        assert estimate == pytest.approx((ARMS[arm] > x).mean())


@pytest.mark.parametrize("resample", ["runs", "seeds"])
def test_percentile_intervals_are_those_of_a_plain_bootstrap(resample):
    x, rng = ARMS["c"], np.random.default_rng(0)
    picks = rng.integers(0, 6, (20_000, 6, 4 if resample == "runs" else 1))
    drawn = x[picks, np.arange(4)]
    means, iqms = drawn.mean(axis=1), stats.trim_mean(drawn.reshape(-1, 24), 0.25, axis=1)
    four = [np.median(means, axis=1), iqms, means.mean(axis=1), 1 - drawn.clip(max=1).mean((1, 2))]
    ours = evalkit.benchmark({"c": x}, resample=resample, interval="percentile").aggregates
    expected = np.quantile(four, [0.025, 0.975], axis=1).T
    assert ours[["low", "high"]].to_numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("missing", [False, True])
def test_the_whole_curve_at_once_is_the_curve_step_by_step(missing):
    curves = np.random.default_rng(1).normal(size=(5, 3, 4))
    curves[0, 1] = np.nan if missing else 0
    (estimate, low, high), _ = suite.iqm_curve(curves, suite.Resampling(whole_rows=False))
    with pytest.warns() if missing else np.errstate():
        band = evalkit.sample_efficiency_curve(range(4), np.ma.masked_invalid(curves))
    assert estimate == pytest.approx(band.estimate)
    assert [*low, *high] == pytest.approx([*band.low, *band.high], abs=0.1 if missing else 1e-9)


def test_rank_intervals_give_the_worked_values():
    d = np.array([3.0, 1, 4, -1, 5, 9, 2, 6, 5, 3])
    arms = {"a": d + 10, "b": d[::-1] + 9.5, "c": np.roll(d, 3) - 10}
    ranks = evalkit.benchmark(pd.DataFrame(arms).reset_index(names="seed")).ranks
    assert ranks.to_numpy().tolist() == [[1, 1, 2], [2, 1, 2], [3, 3, 3]]


def test_five_runs_settle_no_rank():
    ranks = evalkit.benchmark(
        pd.DataFrame({"seed": range(5), "a": range(5), "b": range(90, 95)})
    ).ranks
    assert ranks[["low", "high"]].to_numpy().tolist() == [[1, 2], [1, 2]]


def test_reliability_counts_a_collapse_and_not_noise_at_the_floor():
    arms = {"a": [10, 12, *range(483, 501)], "floor": np.arange(20.0)}
    first, floor = evalkit.benchmark(arms).reliability.itertuples()
    assert (first.spread, first.worst_tenth) == (stats.iqr(arms["a"]), 11)
    assert (first.collapsed, floor.collapsed) == (0.1, 0)
    assert evalkit.benchmark(arms, collapse=11).reliability["collapsed"].tolist() == [0.05, 0.55]
    assert evalkit.benchmark({"a": [-150, -160, -230, -1500]}).reliability["collapsed"][0] == 0.25


def test_bold_follows_the_test_and_holm_over_all_pairs():
    found = evalkit.benchmark(ARMS, test="welch-t", references="none")
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    pairs = list(itertools.combinations(ARMS, 2))
    for task, (_, rows) in enumerate(found.by_task.groupby("task", sort=False)):
        runs = {arm: x[:, task] for arm, x in ARMS.items()}
        p = [stats.ttest_ind(runs[a], runs[b], equal_var=False).pvalue for a, b in pairs]
        apart = set(
            map(frozenset, itertools.compress(pairs, multitest.multipletests(p, 0.05, "holm")[0]))
        )
        best = max(runs, key=lambda arm: runs[arm].mean())
        assert rows["best"].tolist() == [{arm, best} not in apart for arm in ARMS]
        interval = stats.ttest_1samp(runs["a"], 0).confidence_interval()
        assert (
            rows["low"].iloc[0]
            <= interval.low + 1e-9
            < interval.high
            <= rows["high"].iloc[0] + 1e-9
        )
    level = found.by_task["best"].sum()
    assert 4 < level < 12
    assert found.to_markdown().partition("\n")[2].count("†") == level - 4
    assert found.to_latex().count(r"\textbf") == found.to_markdown().count("**") / 2 == 4


def test_equal_arms_are_seldom_told_apart():
    arms = dict(zip("abcd", np.random.default_rng(0).normal(size=(4, 6, 300)), strict=True))
    level = evalkit.benchmark(arms, references="none").by_task.groupby("task")["best"].all()
    assert 0 < 1 - level.mean() <= 0.06


def test_lower_is_better_mirrors_everything(found):
    costs = evalkit.benchmark(
        {arm: -x for arm, x in ARMS.items()}, better="lower", gamma=-1, references="none"
    )
    assert costs.by_task["best"].equals(found.by_task["best"])
    assert costs.improvement["estimate"].tolist() == pytest.approx(found.improvement["estimate"])
    assert costs.ranks.to_numpy() == pytest.approx(found.ranks.to_numpy())
    assert costs.reliability["collapsed"].equals(found.reliability["collapsed"])
    mirrored = found.aggregates["estimate"] * np.tile([-1, -1, -1, 1], 3)
    assert costs.aggregates["estimate"].tolist() == pytest.approx(mirrored)
    assert "“c” has the lowest IQM" in str(costs)


def test_a_task_that_an_arm_lacks_keeps_its_row_and_is_named():
    rows = long({arm: x[..., None].repeat(2, axis=2) for arm, x in ARMS.items()})
    found = evalkit.benchmark(rows.query("not (arm == 'a' and task == 't3')"), references="none")
    means = found.aggregates.query("aggregate == 'mean'")["estimate"]
    assert means.tolist() == pytest.approx([x[:, :3].mean() for x in ARMS.values()])
    assert "| t3 | – |" in found.to_markdown()
    assert any("(t3)" in str(note) for note in found.notes)
    with pytest.raises(evalkit.InputError, match="No task has runs of every arm"):
        evalkit.benchmark(rows.query("(arm == 'a') == (task == 't3')"))


def test_a_worst_value_that_flatters_is_pointed_out():
    rows = pd.DataFrame({"arm": "a", "seed": [1, 2, 3], "score": [-250, -240, np.nan]})
    said = ["flatters" in str(evalkit.benchmark(rows, worst=worst)) for worst in (0, -900)]
    assert said == [True, False]


def test_tasks_with_other_checkpoints_end_at_the_final_iqm():
    rows = long({"a": np.random.default_rng(2).normal(size=(5, 2, 4))})
    rows.loc[rows["task"] == "t1", "step"] += 3
    found = evalkit.benchmark(rows)
    last = found.sample_efficiency.iloc[-1]
    assert (last["x"], last["estimate"]) == (43, pytest.approx(found.aggregates["estimate"][1]))


def test_the_command_needs_no_control_and_can_be_repeated(lab):
    long({arm: x[..., None] for arm, x in ARMS.items()}).to_csv(
        file := lab.root / "r.csv", index=False
    )
    flags = "--arm", "c", "--arm", "a", "--label", "c=$x$", "--gamma", "2.0"
    document = json.loads(lab.cli("benchmark", file, *flags, "--json").stdout)
    assert (document["status"], document["arms"]) == ("exploratory", ["c", "a"])
    assert document["aggregates"][0].keys() >= {"arm", "aggregate", "estimate", "interval"}
    again = evalkit.benchmark(file, arms=["c", "a"], labels={"c": "$x$"}, gamma=2.0)
    assert shlex.join(again.command[3:]) == shlex.join(flags)
    assert again.to_dict() == document
    assert lab.cli("benchmark", file, "--label", "d=x").exit_code == 2


def test_atari_games_are_known_by_any_usual_name():
    names = ["atari_ms_pacman", "ALE/MsPacman-v5", "MsPacmanNoFrameskip-v4", "Ms. Pac-Man"]
    assert set(atari_references(names).values()) == {(307.3, 6951.6)}
    assert atari_references(SCORES) == SCORES and len(SCORES) == 57
    with pytest.raises(evalkit.InputError, match='Did you mean "pong"'):
        atari_references(["Pongg"])


@pytest.mark.slow
def test_dreamerv3s_published_scores_give_rliables_estimates(reference):
    """The expected values are rliable 1.2.0's, from the same final scores."""
    found = evalkit.benchmark(
        reference.parent / "real/dreamerv3", references="atari", short_runs="cut"
    )
    expected = [0.44677038, 0.44978382, 1.17688553, 0.51749911]
    assert found.aggregates["estimate"][:4].tolist() == pytest.approx(expected)
    assert found.improvement["estimate"][0] == pytest.approx(0.9715384615384615)
