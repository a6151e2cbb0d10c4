"""The default tests and intervals, against worked values and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit._stats import one_arm, range_bound

D = np.array([3.0, 1, 4, -1, 5, 9, 2, 6, 5, 3])
NOISE = stats.norm.ppf((np.arange(10) + 0.5) / 10)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paired(**arms):
    return pd.DataFrame(arms).reset_index(names="seed")


def compared(source, **options):
    return evalkit.compare(source, control="old", treatment="new", **options)


def test_a_paired_difference_gives_the_worked_values():
    findings = compared(paired(old=NOISE, new=NOISE + D))
    found = findings["H1"]
    assert found.interval == pytest.approx((1.671380, 5.904127), abs=1e-6)
    assert (found.test, found.p, found.sign_flip_p) == ("robust", 6 / 1024, 6 / 1024)
    assert findings.to_dict()["findings"][0]["holds_for"] == "observed-range"
    assert "up to 26% of seeds could do worse" in " ".join(str(findings).split())


def test_the_range_bound_is_a_quantile_of_dirichlet_weighted_means():
    weights = np.random.default_rng(0).dirichlet(np.ones(11), 400_000)
    low = np.quantile(weights @ [*D, D.min()], 0.025)
    high = np.quantile(weights @ [*D, D.max()], 0.975)
    columns = np.column_stack([D, 2 * D])
    assert range_bound.mean_ends(columns, 0.05) == pytest.approx(
        np.outer([low, high], [1, 2]), abs=0.03
    )


def test_an_unpaired_difference_spans_welch_and_the_range_bound():
    old = [0, 2, 1, -2, 3, 1, 0, 2]
    low, high = compared({"old": old, "new": D})["H1"].interval
    assert low <= stats.ttest_ind(D, old, equal_var=False).confidence_interval().low + 1e-9
    assert (low, high) == pytest.approx((0.60, 5.21), abs=0.06)


def test_a_bounded_mean_and_an_iqm_give_the_worked_values():
    successes = np.array([[1.0]] * 9 + [[0.0]])
    by_scipy = stats.binomtest(9, 10).proportion_ci()
    assert one_arm.of_mean(successes, 0.05, 0, (0, 1)) == pytest.approx(tuple(by_scipy))
    tasks = np.arange(1.0, 21).reshape(4, 5).T
    assert one_arm.of_iqm(tasks, 0.05, 0, one_agent=False) == pytest.approx((8.34, 12.66), abs=0.03)


@pytest.mark.parametrize(("n", "verdict"), [(28, "inconclusive"), (29, "supported")])
def test_equal_arms_are_equivalent_once_a_rare_failure_is_ruled_out(n, verdict):
    scores = paired(old=np.linspace(0.4, 0.6, n), new=np.linspace(0.4, 0.6, n))
    claim = {"direction": "equivalent", "smallest_effect": 0.1}
    found = compared(scores, bounds=(0, 1), **claim)["H1"]
    assert (found.p, found.verdict) == (pytest.approx(0.9**n), verdict)
    assert (found.holds_for == "all-runs") == (verdict == "supported")
    unbounded = compared(scores, **claim)["H1"]
    assert (unbounded.verdict, unbounded.obstacle) == ("inconclusive", "rare-runs")


def test_a_large_difference_within_bounds_holds_for_all_runs():
    scores = paired(old=0.1 + NOISE / 100, new=0.9 - NOISE / 100)
    assert compared(scores)["H1"].holds_for == "observed-range"
    assert compared(scores, bounds=(0, 1))["H1"].holds_for == "all-runs"


def test_runs_that_are_copies_get_no_verdict_unless_they_are_at_a_bound():
    copies = paired(old=[0.0] * 10, new=[1.0] * 10)
    found = compared(copies)["H1"]
    assert (found.verdict, found.obstacle) == ("inconclusive", "no-variation")
    assert compared(copies, bounds=(0, 1))["H1"].verdict == "supported"


def test_a_worse_treatment_is_printed_as_lower():
    findings = compared(paired(old=NOISE + D, new=NOISE))
    assert findings["H1"].verdict == "supported"
    assert "lower (observed range)" in str(findings) and "supported" not in str(findings)


def test_one_file_has_one_minmax_scale():
    rows = pd.DataFrame(
        (arm, seed, task, centre + noise)
        for arm, centres in {"old": (0, 3), "new": (2, 0), "far": (100, 1)}.items()
        for task, centre in zip("xy", centres, strict=True)
        for seed, noise in enumerate(NOISE / 10)
    ).set_axis(["arm", "seed", "task", "score"], axis=1)
    width = rows.groupby("task")["score"].agg(np.ptp)
    for treatments in (["new"], ["new", "far"]):
        found = evalkit.compare(rows, control="old", treatment=treatments, references="minmax")
        assert found["H1"].estimate == pytest.approx((2 / width["x"] - 3 / width["y"]) / 2)


def test_raw_scores_are_pooled_unasked_only_if_no_scale_could_change_the_answer():
    old = np.outer(10 + NOISE / 10, [1, 1, 1, 1, 1000])
    assert compared({"old": old, "new": old * 2})["H1"].verdict == "supported"
    for call in (compared, evalkit.benchmark):
        with pytest.raises(evalkit.InputError, match="references='none'"):
            call({"old": old, "new": old * [0.5, 0.5, 0.5, 0.5, 1.2]})


def test_with_too_few_seeds_to_tell_only_the_best_mean_is_bold():
    table = evalkit.benchmark(paired(old=[1, 2, 3], new=[91, 92, 93])).to_markdown()
    assert table.count("**") == 2


def test_power_takes_the_options_that_compare_takes():
    rows = paired(old=NOISE, new=NOISE + D).melt("seed", var_name="arm").assign(task="x")
    asked = {"control": "old", "treatment": "new", "seeds": 10}
    raw = evalkit.power(rows, effect=2, **asked)
    scaled = evalkit.power(rows, effect=1, references={"x": (0, 2)}, **asked)
    assert scaled.seeds_needed == raw.seeds_needed


def test_a_benchmark_counts_copies_as_one_run():
    found = evalkit.benchmark(paired(a=[1.0] * 10, b=[2.0] * 10))
    assert found.ranks[["low", "high"]].to_numpy().tolist() == [[1, 2], [1, 2]]
    assert found.by_task["best"].all() and (found.improvement["low"] < 0.5).all()
    assert "copies" in str(found)


def test_minmax_invents_no_collapse_and_measures_a_cost_from_its_best():
    costs = paired(a=500 + NOISE, b=505 + NOISE)
    found = evalkit.benchmark(costs, references="minmax", better="lower")
    assert found.reliability["collapsed"].tolist() == [0, 0]
    by_name = found.aggregates.pivot_table("estimate", "arm", "aggregate")
    assert by_name["optimality-gap"].tolist() == pytest.approx(by_name["mean"].tolist())
