import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalkit._errors import InputError
from evalkit._stats import sign_flip
from evalkit._stats.aggregates import iqm
from evalkit._stats.claims import Claim, smallest_p
from evalkit._stats.effects import Effect, Sample
from evalkit._stats.permutation import permutation_test
from evalkit._stats.rearrangement import PermutationTest
from evalkit._stats.sign_flip import sign_flip_test, sign_flips
from evalkit._stats.student import t_test
from evalkit._stats.verdicts import p_values

pytestmark = pytest.mark.filterwarnings("ignore:Too few seeds")
tenths = st.lists(st.integers(-6, 6), min_size=1, max_size=9)


@pytest.mark.slow
@given(tenths, st.sampled_from([1e-12, 0.1, 1e9 / 3]), st.booleans())
def test_sign_flip_equals_exact_fractions_with_ties_and_zeros(whole, unit, by_halves):
    sums = [np.dot(signs, whole) for signs in itertools.product([1, -1], repeat=len(whole))]
    less = Fraction(sum(int(s <= sum(whole)) for s in sums), len(sums))
    greater = Fraction(sum(int(s >= sum(whole)) for s in sums), len(sums))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sign_flip, "_LISTED_PAIRS", 0 if by_halves else 20)
        assert sign_flips(np.array(whole) * unit).tails(0.0) == (less, greater)


def test_ties_that_floats_would_break():
    assert sign_flip_test([0.1, 0.2, -0.3, 0.4]).pvalue == 0.625
    assert sign_flip_test([0.1, 0.2, -0.3, 0.4, -0.4], alternative="greater").pvalue == 0.5625
    assert sign_flip_test([0, 0, 0]).pvalue == 1


def test_ties_survive_subtracting_large_scores():
    control = np.array([[1e6 + 0.7], [3e6 + 0.1], [2e6 + 0.3], [5e6 + 0.9]])
    treatment = control + np.array([[0.1], [0.2], [-0.3], [0.4]])
    found = Effect(
        Sample(Claim(direction="different", test="sign-flip"), treatment, control), alpha=0.05
    )
    assert found.tails(0.0).two_sided == 0.625


def test_forty_pairs_are_exact():
    result = sign_flip_test([0.1] * 27 + [-0.1] * 13)
    assert result.pvalue == pytest.approx(stats.binomtest(27, 40).pvalue, rel=1e-12)
    assert sign_flip_test(np.arange(1, 41)).pvalue == 2 / 2**40


def test_drawn_signs_are_seeded_never_zero_and_near_the_exact_p():
    assert sign_flip_test(np.arange(1, 51), n_resamples=999).pvalue >= 0.001
    differences = [1] * 38 + [-1] * 22
    first, again, other = (sign_flip_test(differences, seed=s).pvalue for s in (1, 1, 2))
    assert first == again != other
    assert first == pytest.approx(stats.binomtest(38, 60).pvalue, abs=0.004)


@pytest.mark.parametrize("n", [6, 11, 23, 45])
def test_the_interval_ends_where_the_test_starts_to_reject(n):
    differences = np.random.default_rng(n).lognormal(size=n)
    low, high = sign_flip_test(differences).confidence_interval(0.95)
    for inside, outside in ((low + 1e-5, low - 1e-5), (high - 1e-5, high + 1e-5)):
        assert sign_flip_test(differences - inside).pvalue > 0.05
        assert sign_flip_test(differences - outside).pvalue <= 0.05


@pytest.mark.parametrize("zeros", [[0] * 18, [0] * 17 + [-1]])
def test_an_interval_that_ends_on_a_tie_holds_it(zeros):
    result = sign_flip_test([*zeros, 1, 1, 1, 1, 1])
    assert result.pvalue > 0.05
    assert result.confidence_interval().low <= 0


def test_five_pairs_give_no_bound():
    assert sign_flip_test([1, 2, 3, 4, 5]).confidence_interval() == (-math.inf, math.inf)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_permutation_and_t_equal_scipy(alternative):
    x, y = np.random.default_rng(0).normal([[0.8], [0]], [[1], [2]], (2, 7))
    exact = stats.permutation_test(
        (x, y[:5]), lambda a, b: a.mean() - b.mean(), alternative=alternative, n_resamples=np.inf
    )
    plain = {"alternative": alternative, "studentise": False}
    assert permutation_test(x, y[:5], **plain).pvalue == pytest.approx(exact.pvalue)
    drawn = permutation_test(x, y[:5], **plain, n_resamples=50_000)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=0.012)
    paired = t_test(x, y, paired=True, alternative=alternative)
    assert paired.pvalue == pytest.approx(stats.ttest_rel(x, y, alternative=alternative).pvalue)
    welch = t_test(x, y[:5], paired=False, alternative=alternative)
    peer = stats.ttest_ind(x, y[:5], equal_var=False, alternative=alternative)
    assert welch.pvalue == pytest.approx(peer.pvalue)
    ends = stats.ttest_ind(x, y[:5], equal_var=False).confidence_interval(0.9)
    assert welch.confidence_interval(0.9) == pytest.approx(tuple(ends))


def test_the_permutation_interval_inverts_its_test():
    x, y = np.random.default_rng(1).normal(size=(2, 6))
    low, high = permutation_test(x, y).confidence_interval()
    p = [permutation_test(x - null, y).pvalue for null in (low - 1e-9, low, high, high + 1e-9)]
    assert [value > 0.05 for value in p] == [False, True, True, False]


def test_effect_sizes_are_cohens():
    assert sign_flip_test([1, 2, 3]).effect_size == pytest.approx(2)
    assert permutation_test([2, 4, 6], [1, 3, 5]).effect_size == pytest.approx(0.5)
    assert sign_flip_test([0.1] * 7).effect_size is None


def test_t_without_spread_is_no_stronger_than_the_sign_test():
    assert t_test([1.3, 2.3, 3.3], [1, 2, 3], paired=True).pvalue == 0.25
    assert t_test([1, 2, 3], [1, 2, 3], paired=True).pvalue == 1


def test_whole_seeds_change_arms():
    x, y = np.random.default_rng(2).normal(size=(2, 6, 3))
    values = [
        iqm(np.where(swap, y, x)) - iqm(np.where(swap, x, y))
        for swap in np.array(list(itertools.product([False, True], repeat=6)))[:, :, None]
    ]
    expected = np.mean(np.array(values) >= values[0] - 1e-12)
    assert PermutationTest(x, y, "iqm", paired=True).tails(0.0).greater == expected


@pytest.mark.parametrize(("n", "paired"), [(5, False), (9, False), (16, True)])
def test_rearranging_a_mean_agrees_with_the_exact_tests(n, paired):
    x, y = np.random.default_rng(n).normal([[0.5], [0]], size=(2, n))
    exact = sign_flip_test(x - y - 0.2) if paired else permutation_test(x - 0.2, y)
    found = PermutationTest(x[:, None], y[:, None], "mean", paired).tails(0.2).two_sided
    assert found == pytest.approx(exact.pvalue, abs=0.025 if n > 5 else 1e-12)


@pytest.mark.parametrize("test", ["sign-flip", "permutation"])
@pytest.mark.parametrize("aggregate", ["mean", "iqm"])
@pytest.mark.parametrize("n", [3, 6, 14, 41])
def test_the_smallest_p_is_what_overwhelming_data_give(test, aggregate, n):
    claim = Claim(direction="different", test=test, aggregate=aggregate)
    control = np.random.default_rng(n).normal(size=(n, 4))
    p = p_values(claim, Effect(Sample(claim, control + 100, control), alpha=0.05).tails).p
    # A drawn rearrangement can repeat the observed one.
    assert smallest_p(claim, n) <= p * (1 + 1e-12)
    if aggregate == "mean" or n != 14:
        assert p == pytest.approx(smallest_p(claim, n))


@pytest.mark.parametrize(
    ("differences", "options", "words"),
    [
        ([1, math.nan], {}, r"differences\[1\] is nan"),
        ([], {}, "empty"),
        ([[1, 2]], {}, "shape"),
        (["a"], {}, "numbers"),
        ([1, 2], {"alternative": "larger"}, "two-sided"),
        ([1, 2], {"n_resamples": 0}, "whole number"),
    ],
)
def test_bad_input_is_named(differences, options, words):
    with pytest.raises(InputError, match=words):
        sign_flip_test(differences, **options)


@pytest.mark.parametrize("alternative", ["less", "greater"])
@pytest.mark.parametrize(
    ("n", "m", "shape"), [(4, 9, "normal"), (9, 4, "normal"), (5, 8, "poisson")]
)
def test_unequal_samples_are_studentised_and_no_bolder_than_welch(n, m, shape, alternative):
    def welch(a, b, axis=-1):
        return stats.ttest_ind(a, b, axis=axis, equal_var=False, alternative=alternative)

    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, y = 1.0 + getattr(rng, shape)(size=n), 1.0 * getattr(rng, shape)(size=m)
        exact = stats.permutation_test(
            (x, y),
            lambda a, b, axis: (
                (a.mean(axis) - b.mean(axis))
                / np.sqrt(a.var(axis, ddof=1) / n + b.var(axis, ddof=1) / m)
            ),
            alternative=alternative,
            n_resamples=np.inf,
        )
        expected = pytest.approx(max(exact.pvalue, welch(x, y).pvalue))
        assert permutation_test(x, y, alternative=alternative).pvalue == expected
        tails = PermutationTest(x[:, None], y[:, None], "mean", paired=False).tails(0.0)
        assert getattr(tails, alternative) == expected


def test_the_studentised_interval_inverts_its_test():
    x, y = np.random.default_rng(1).normal(1e6, [[3], [1]], size=(2, 9))
    low, high = permutation_test(x[:5], y).confidence_interval()
    nulls = low - 1e-4, low, high, high + 1e-4
    assert [permutation_test(x[:5] - null, y).pvalue > 0.05 for null in nulls] == [0, 1, 1, 0]
    assert permutation_test([1] * 3, [0] * 9).pvalue == pytest.approx(2 / math.comb(12, 3))


def test_a_few_noisy_runs_against_many_steady_ones():
    studies = np.random.default_rng(0).normal(0, [3] * 5 + [1] * 20, (800, 25))
    tests = [permutation_test(s[:5], s[5:], n_resamples=199, seed=i) for i, s in enumerate(studies)]
    assert np.mean([test.pvalue <= 0.05 for test in tests]) < 0.07


def test_an_iqm_that_a_few_seeds_cannot_move():
    ones, zeros = np.ones((10, 1)), np.zeros((10, 1))
    assert PermutationTest(ones, zeros, "iqm", paired=True).tails(0.0).two_sided == 2 / 1024
    # Equal IQMs are no evidence about IQMs, although the means differ on ten seeds.
    some = np.repeat([[0.0], [1.0]], [10, 30], axis=0)
    assert PermutationTest(np.ones((40, 1)), some, "iqm", paired=True).tails(0.0) == (1, 1)
