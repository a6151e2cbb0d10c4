"""A few of the calibration's hardest cells. docs/calibration.md has all of them."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def benchmarks_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


def test_the_truth_for_the_observed_range_clips_what_the_finding_does():
    from benchmarks.calibration import truth

    population = np.array([[0.0, 10], [2, 20], [4, 30], [10, 80]])
    seen = population[1:3]
    assert truth.of_arm("mean", population, seen, "all-runs") == 19.5
    assert truth.of_arm("mean", population, seen, "observed-range") == (11 + 11 + 17 + 17) / 4
    assert truth.of_arm("median", population, seen, "observed-range") == (3 + 25) / 2
    one_missing = np.array([[2, 20], [4, np.nan]])
    assert truth.of_arm("mean", population, one_missing, "observed-range") == (3 + 20) / 2


def test_a_stopped_run_goes_on_from_its_cache(tmp_path):
    from benchmarks.calibration.simulation import Cells

    def coin(shape, runs):
        return lambda rng, seed: {"errs": rng.random() < 0.06}

    first = Cells(file := tmp_path / "cells").rates("coin", coin, "fair", 3, (10, 80))
    with file.open("a") as cut_off:
        cut_off.write('\n["coin; fair; 5", [8')
    assert Cells(file).known == {"coin; fair; 3": first}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "shape", "runs", "plain"),
    [
        ("margin", {"direction": "equivalent"}, "5% collapse", 10, "sign-flip"),
        ("difference", {"aggregate": "iqm"}, "30% collapse", 20, "permutation"),
        (
            "difference",
            {"aggregate": "probability-of-improvement", "spread": 1 / 3, "control_runs": 10},
            "normal",
            3,
            "permutation",
        ),
    ],
)
def test_the_default_meets_its_targets_where_the_plain_test_fails(
    name, options, shape, runs, plain
):
    from benchmarks.calibration import fixed
    from benchmarks.calibration.simulation import TARGETS, simulate

    experiment = partial(getattr(fixed, name), shape, runs, **options)
    default = "robust" if plain == "sign-flip" else "robust-unpaired"
    assert simulate(experiment(test=plain), name, 200, 200).means["errs"] > 0.1
    for rate, found in simulate(experiment(test=default), name, 400, 1_600).means.items():
        assert found <= TARGETS[rate]


@pytest.mark.slow
@pytest.mark.parametrize(("test", "target"), [("robust", 0.95), ("robust-unpaired", 0.8)])
def test_twenty_seeds_find_one_standard_deviation(test, target):
    from benchmarks.calibration.fixed import verdict
    from benchmarks.calibration.simulation import simulate

    study = verdict("normal", 20, test=test, effect=1.0)
    assert simulate(study, "power", 3_000, 3_000).means["finds"] >= target


@pytest.mark.slow
def test_the_iqm_bound_allows_for_a_collapse_unseen_on_the_task_with_fewest_runs():
    from benchmarks.calibration import fixed, populations, truth
    from evalkit._stats.range_bound import of_iqms

    treatment, rng = populations.arm("10% collapse", 5), np.random.default_rng(0)
    arms, misses = (treatment, populations.steady(treatment, 0.1, "iqm")), []
    for _ in range(600):
        seen = [fixed.with_gaps(arm) for arm in fixed.draw(rng, arms, (20, 20), paired=True)]
        bound = of_iqms(seen, paired=True, one_agent=False, alpha=0.05, seed=0, draws=999)
        misses.append(truth.misses(bound.interval(0.05), 0.0))
    assert np.mean(misses) <= 0.06
