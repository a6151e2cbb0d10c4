import functools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalkit._errors import InputError
from evalkit._stats import resampling
from evalkit._stats.aggregates import (
    iqm,
    optimality_gap,
    probability_of_improvement,
    task_mean,
    task_median,
)
from evalkit._stats.bootstrap import (
    performance_profile,
    sample_efficiency_curve,
    stratified_bootstrap,
)
from evalkit._stats.counted import draw_counts, iqms

i, j = np.indices((7, 5))
X = np.round(0.6 + 0.15 * j + 0.5 * np.sin(1 + 3 * i + 7 * j * j + i * j), 2)
Y = np.round(0.5 + 0.15 * j + 0.4 * np.cos(2 + 5 * i + j * j + i * j), 2)[:6]

#: What rliable 1.2.0 gives for X: the estimate, and the percentile interval of 20,000 resamples.
RLIABLE = {
    iqm: (0.9821052631578946, 0.8495, 1.1100),
    task_mean: (0.9688571428571429, 0.8677, 1.0691),
    task_median: (0.897142857142857, 0.7371, 1.1343),
    optimality_gap: (0.17971428571428572, 0.1129, 0.2494),
}


@pytest.mark.parametrize("statistic", RLIABLE)
def test_aggregates_equal_rliable(statistic):
    estimate, *ends = RLIABLE[statistic]
    found = stratified_bootstrap(X, statistic, method="percentile")
    assert statistic(X) == found.estimate == pytest.approx(estimate, abs=1e-12)
    assert [found.low, found.high] == pytest.approx(ends, abs=0.006)


def test_probability_of_improvement_equals_rliable():
    found = stratified_bootstrap(X, probability_of_improvement, control=Y, method="percentile")
    assert found.estimate == pytest.approx(0.6738095238095239, abs=1e-12)
    assert [found.low, found.high] == pytest.approx([0.538, 0.798], abs=0.012)


@pytest.mark.parametrize("runs", [9, 150])
def test_probability_of_improvement_is_mann_whitney(runs):
    x, y = np.random.default_rng(0).integers(0, 5, (2, runs))
    first, second = {"a": x, "b": y[3:]}, {"b": x[2:], "a": y}
    shares = [
        stats.mannwhitneyu(first[t], second[t]).statistic / len(first[t]) / len(second[t])
        for t in "ab"
    ]
    assert probability_of_improvement(first, second) == pytest.approx(np.mean(shares))


def test_profiles_equal_rliable():
    bars = [1.25, 0.5, 0.75, 1.0]
    runs = performance_profile(X, bars, method="percentile")
    assert runs.estimate == pytest.approx(np.array([8, 29, 25, 18]) / 35, abs=1e-12)
    assert runs.low == pytest.approx(np.array([4, 25, 21, 13]) / 35, abs=1.01 / 35)
    assert performance_profile(X, bars, average_runs=True).estimate == pytest.approx(
        [0.2, 1, 0.8, 0.4]
    )


@pytest.mark.parametrize(("ours", "scipys"), [("default", "exact"), ("expanded", "wilson")])
def test_a_profile_of_one_task_has_a_binomial_interval(ours, scipys):
    band = performance_profile(np.arange(10), [-1, 6.5], method=ours)
    for wins, low, high in zip((10, 3), band.low, band.high, strict=True):
        assert (low, high) == pytest.approx(stats.binomtest(wins, 10).proportion_ci(method=scipys))


@given(st.integers(1, 15), st.integers(1, 20), st.booleans())
def test_counting_gives_the_trimmed_mean_of_each_resample(runs, tasks, shared):
    rng = np.random.default_rng(runs * tasks)
    scores, groups = rng.integers(0, 9, (runs, tasks)) / 7, np.arange(tasks) * (not shared)
    counts = draw_counts(runs, groups.max() + 1, 4, rng)
    assert (counts.sum(axis=1) == runs).all()
    expected = [
        stats.trim_mean(np.repeat(scores.T.ravel(), counts[groups, :, draw].ravel()), 0.25)
        for draw in range(4)
    ]
    assert iqms(scores, groups, counts) == pytest.approx(expected)


def test_counts_are_multinomial():
    counts = draw_counts(7, 2, 40_000, np.random.default_rng(0)).reshape(14, -1)
    assert counts.mean(axis=1) == pytest.approx(1, abs=0.02)
    assert np.cov(counts) == pytest.approx(np.kron(np.eye(2), np.eye(7) - 1 / 7), abs=0.03)


def test_each_task_has_the_same_weight_whatever_its_runs():
    unequal = {"a": [1.0, 2.0, 5.0, 9.0], "b": [3.0, 4.0, 7.0, 20.0] * 3}
    equal = np.column_stack([unequal["a"], unequal["b"][:4]])
    for statistic in RLIABLE:
        assert statistic(unequal) == pytest.approx(statistic(equal))


def test_unequal_runs_are_resampled_within_their_task():
    rng = np.random.default_rng(3)
    scores = {"a": rng.normal(size=40), "b": rng.normal(50, 3, 90)}
    found = stratified_bootstrap(scores, task_mean, method="percentile", n_resamples=10_000)
    error = np.sqrt(sum(runs.var() / len(runs) for runs in scores.values())) / 2
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.04)


def test_shared_seeds_and_pairs_are_resampled_whole():
    def width(scores, **options):
        found = stratified_bootstrap(scores, task_mean, method="percentile", **options)
        return found.high - found.low

    column = np.random.default_rng(4).normal(size=(12, 1))
    copies = np.tile(column, 4)
    assert width(copies, shared_seeds=True) == pytest.approx(width(column), rel=0.02)
    assert width(copies) == pytest.approx(width(column) / 2, rel=0.03)
    for shared in (False, True):
        paired = width(X + column[:7], control=X, paired=True, shared_seeds=shared)
        assert paired == pytest.approx(width(np.tile(column[:7], 5), shared_seeds=shared), rel=0.03)


def test_the_default_interval_of_a_mean_is_close_to_students():
    runs = stats.norm.ppf((np.arange(8) + 0.5) / 8)
    found = stratified_bootstrap(runs, task_mean)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(runs, 0).confidence_interval(), rel=0.03
    )


@pytest.mark.slow
def test_five_runs_are_covered_where_the_percentile_interval_falls_short():
    studies = np.random.default_rng(5).normal(size=(600, 5))
    covered = {
        method: np.mean(
            [
                (found := stratified_bootstrap(runs, method=method, n_resamples=500)).low
                < 0
                < found.high
                for runs in studies
            ]
        )
        for method in ("default", "percentile")
    }
    assert covered["percentile"] < 0.92 < covered["default"] < 0.985


def test_any_function_is_a_statistic():
    own = stratified_bootstrap(X, lambda scores: scores.mean(), n_resamples=500)
    built_in = stratified_bootstrap(X, task_mean, n_resamples=500, method="expanded")
    assert (own.low, own.high) == pytest.approx((built_in.low, built_in.high))
    gap = stratified_bootstrap(X, functools.partial(optimality_gap, gamma=2.0))
    assert gap.low < gap.estimate == pytest.approx(2 - X.mean())


def test_a_curve_is_the_interval_at_each_checkpoint():
    band = sample_efficiency_curve([10, 30], np.stack([X, 2 * X], axis=-1))
    point = stratified_bootstrap(X, n_resamples=2_000)
    assert band.low == pytest.approx([point.low, 2 * point.low])
    assert band.to_frame()["x"].tolist() == [10, 30]


def test_same_seed_same_interval_and_global_state_untouched():
    before = np.random.get_state()[1:3]
    first, again, other = (
        stratified_bootstrap(X, task_mean, seed=s, method="expanded") for s in (1, 1, 2)
    )
    assert first == again != other
    np.testing.assert_equal(np.random.get_state()[1:3], before)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_resamples(monkeypatch):
    monkeypatch.setattr(resampling, "_HELD_VALUES", 20_000)
    peaks = []
    for count in (40_000, 800_000):
        tracemalloc.start()
        found = stratified_bootstrap(X, n_resamples=count, method="percentile")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (found.low, found.high) == pytest.approx(RLIABLE[iqm][1:], abs=0.006)
    assert peaks[1] < 1.2 * peaks[0]


def test_too_few_seeds_warn_and_give_no_narrow_interval():
    with pytest.warns(UserWarning, match="Too few seeds"):
        three, one = stratified_bootstrap([1.0, 2.0, 3.0]), stratified_bootstrap([[1.0, 2.0]])
    assert three.low < 0 and three.high > 4
    assert (one.low, one.high) == (-np.inf, np.inf)
    with pytest.warns(UserWarning, match="no width"):
        stratified_bootstrap(np.ones(8))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scores": np.where(X > 1.5, np.nan, X)}, "worst score"),
        ({"scores": X, "control": X[:, :3]}, "5 tasks"),
        ({"scores": X, "control": Y, "paired": True}, "not pairs"),
        ({"scores": X, "statistic": "iqm"}, "function"),
        ({"scores": X, "confidence_level": 95}, "below 1"),
        ({"scores": X, "method": "bca"}, "percentile"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(InputError, match=words):
        stratified_bootstrap(**options)


def test_a_profiles_band_never_rises():
    for seed in range(20):
        scores = np.arange(5) + np.random.default_rng(seed).normal(0, 0.2, (5, 5))
        band = performance_profile(
            scores, np.linspace(5, -1, 40), shared_seeds=True, n_resamples=200
        )
        assert (np.diff([band.low, band.high]) >= 0).all()
        assert (band.low <= band.estimate).all() and (band.estimate <= band.high).all()


def test_at_a_ceiling_the_default_allows_for_more_failures():
    scores = np.array([500.0] * 24 + [20.0] * 2)
    with pytest.warns(UserWarning, match="no width"):
        stratified_bootstrap(scores, n_resamples=500, method="expanded")
    # Two failures in 16 leave room for over a quarter, which would move the IQM.
    assert stratified_bootstrap(scores[10:], n_resamples=500).low < 500
    assert sample_efficiency_curve([1], scores[10:, None]).low < 500
