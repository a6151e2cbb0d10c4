"""Tests that are taken more than once: after every seed, in two stages, and after every deal."""

import numpy as np
import pytest
from scipy import stats

from evalkit._stats import betting
from evalkit._stats.any_seed import AnySeed, removals, sign_paths
from evalkit._stats.combination import CombinationTest, combined_z, critical_z
from evalkit._stats.sign_flip import sign_flips
from evalkit._stats.student import student

DIGITS = np.array([3.0, 1, 4, -1, 5, 9, 2, 6, 5, 3])


def test_the_worked_example_stops_at_its_eighth_seed():
    stopped, removed = removals(np.array([DIGITS, -DIGITS]), sign_paths(10), 0.05)
    assert (stopped.tolist(), (2 * removed).tolist()) == ([8, -8], [46, 46])
    assert (
        AnySeed(DIGITS[:8], 10).tails(0).two_sided <= 0.05 < AnySeed(DIGITS[:7], 10).tails(0)[1] * 2
    )


@pytest.mark.parametrize("sizes", [DIGITS[:9], np.ones(9), np.array([0, 0, 1, 5, 1, 1, 0, 1, 1.0])])
def test_over_all_signs_at_most_alpha_of_studies_stop(sizes):
    signs = sign_paths(9)
    stopped, removed = removals(signs.T * sizes, signs, 0.1)
    assert 0 < np.count_nonzero(stopped) == removed[0] <= 0.1 * 256


def test_forty_planned_seeds_use_about_fifteen():
    studies = np.random.default_rng(0).normal(1, 1, (150, 40))
    stopped = removals(studies, sign_paths(40, 2_048), 0.05)[0]
    assert stopped.min() > 0 and 13.5 < stopped.mean() < 16.5


def test_the_any_seed_interval_inverts_its_test():
    low, high = AnySeed(DIGITS, 12).interval(0.05)
    nulls = np.array([low - 1e-4, low, high, high + 1e-4])
    assert np.sign(removals(DIGITS - nulls[:, None], sign_paths(12), 0.05)[0]).tolist() == [
        1,
        0,
        0,
        -1,
    ]


def test_the_combinations_known_values():
    assert critical_z(0.05, 0.8) == pytest.approx(2.378598, abs=1e-6)
    assert critical_z(0.05, 0.5) == pytest.approx(2.125119, abs=1e-6)
    assert combined_z(116 / 1024, 10 / 256) == pytest.approx(2.100766, abs=1e-6)


def test_two_stages_err_at_alpha():
    first, second = np.random.default_rng(0).normal(size=(2, 1_000_000))
    early = np.abs(first) >= stats.norm.isf(0.02)
    late = np.abs(first + second) / np.sqrt(2) >= critical_z(0.05, 0.8)
    assert np.mean(early | late) == pytest.approx(0.05, abs=0.0006)


@pytest.mark.parametrize("test", [sign_flips, student])
def test_the_combined_p_reaches_alpha_at_the_intervals_ends(test):
    first, second = np.random.default_rng(1).normal(0.5, 1, (2, 9))
    both = CombinationTest(
        test(first).tails, test(second).tails, 0.8, np.mean([first, second]), 1.0
    )
    low, high = both.interval(0.05)
    nulls = low - 1e-4, low + 1e-4, high - 1e-4, high + 1e-4
    assert [both.tails(null).two_sided > 0.05 for null in nulls] == [False, True, True, False]


def test_a_first_stage_does_not_outvote_the_estimate():
    first, second = sign_flips(np.ones(8)), sign_flips(np.full(4, -9.0))
    assert CombinationTest(first.tails, second.tails, 0.8, -28 / 12, 10.0).tails(0.0) == (1, 1)


def test_the_capital_of_known_bets():
    leads = np.repeat([-0.5, -0.25, 0, 0.25, 0.5], [10, 40, 100, 60, 20])
    capital = [np.exp(betting.gains(leads, 0.5, *bet).sum()) for bet in ((0, 1), (0.05, -1))]
    assert capital == pytest.approx([27.433825, 0.394445], abs=1e-6)
