import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower, TTestPower

from evalkit._errors import InputError
from evalkit._stats.claims import Claim
from evalkit._stats.permutation import splits
from evalkit._stats.power import Spread, detectable_effect, games_needed, power_of, seeds_needed
from evalkit._stats.sequential import thresholds
from evalkit._stats.sign_flip import sign_flips
from evalkit._stats.student import student
from evalkit._stats.verdicts import p_values

PAIRED_T = Claim(direction="different", test="paired-t")


@pytest.mark.parametrize("n", [4, 10, 200])
def test_t_power_equals_statsmodels(n):
    effect = detectable_effect(PAIRED_T, n, 0.05)
    assert TTestPower().power(effect, n, 0.05) == pytest.approx(0.8, abs=0.005)


def test_seeds_needed_equal_statsmodels():
    assert seeds_needed(PAIRED_T, 0.05, 0.5, Spread(1.0)) == 34
    welch = Claim(direction="different", test="welch-t")
    needed = seeds_needed(welch, 0.05, 0.5, Spread(math.sqrt(2)))
    assert needed == pytest.approx(TTestIndPower().solve_power(0.5, alpha=0.05, power=0.8), abs=1.5)


@pytest.mark.parametrize(
    ("claim", "n", "effect"),
    [
        (Claim(direction="different", test="sign-flip"), 6, 1.5),
        (Claim(direction="lower", one_sided=True, test="sign-flip"), 8, -0.8),
        (Claim(direction="equivalent", smallest_effect=1.0, test="sign-flip"), 10, 0.1),
        (
            Claim(direction="non-inferior", smallest_effect=1.0, better="lower", test="sign-flip"),
            9,
            0.1,
        ),
        (Claim(direction="higher", test="permutation"), 5, 1.2),
        (Claim(direction="higher", test="welch-t"), 3, 2.0),
    ],
)
def test_power_is_how_often_the_real_test_supports(claim, n, effect):
    supported = []
    for x, y in np.random.default_rng(0).normal(0, math.sqrt(0.5), (2_000, 2, n)):
        unpaired = splits if claim.test == "permutation" else student
        evidence = sign_flips(x + effect - y) if claim.paired else unpaired(x + effect, y)
        outcome = p_values(claim, evidence.tails)
        supported.append(outcome.p <= 0.05 and outcome.if_rejected == "supported")
    assert power_of(claim, n, 0.05, effect, Spread(1.0)) == pytest.approx(
        np.mean(supported), abs=0.03
    )


def test_five_pairs_detect_nothing():
    assert detectable_effect(Claim(direction="different"), 5, 0.05) == math.inf


def test_an_uncertain_spread_averages_power_over_its_values():
    sds = np.sqrt(5 / stats.chi2.ppf((np.arange(200) + 0.5) / 200, 5))
    expected = np.mean(stats.nct.sf(stats.t.ppf(0.975, 11), 11, math.sqrt(12) / sds))
    assert power_of(PAIRED_T, 12, 0.05, 1.0, Spread(1.0, 5)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("rate", "baseline"), [(0.7, 0.5), (0.1, 0.3), (0.99, 0.5)])
def test_games_needed_by_brute_force(rate, baseline):
    def power(n):
        wins, side = np.arange(n + 1), stats.binom(n, baseline)
        p = side.sf(wins - 1) if rate > baseline else side.cdf(wins)
        return stats.binom.pmf(wins, n, rate)[p <= 0.025].sum()

    assert games_needed(rate, baseline, 0.05) == max(n for n in range(1, 120) if power(n) < 0.8) + 1


@pytest.mark.parametrize(
    ("spending", "published"),
    [  # Five even looks at a two-sided 0.05 (Reboussin, DeMets, Kim and Lan 2000).
        ("obrien-fleming", [4.877, 3.357, 2.680, 2.290, 2.031]),
        ("pocock", [2.438, 2.427, 2.410, 2.397, 2.386]),
    ],
)
def test_many_seeds_give_the_published_boundaries(spending, published):
    levels = thresholds(range(10**5, 5 * 10**5 + 1, 10**5), 0.05, spending)
    assert stats.norm.isf(np.array(levels) / 2) == pytest.approx(published, abs=0.001)


@pytest.mark.parametrize("spending", ["obrien-fleming", "pocock"])
@pytest.mark.parametrize(("looks", "family"), [([3, 5, 8], 1), ([6, 8, 10, 12], 1), ([8, 16], 4)])
def test_looks_keep_the_false_positive_rate(spending, looks, family):
    studies = np.random.default_rng(0).normal(size=(200_000, looks[-1]))
    levels = thresholds(looks, 0.05, spending, family_size=family)
    wrong = np.zeros(len(studies), dtype=bool)
    for n, level in zip(looks, levels, strict=True):
        t = studies[:, :n].mean(axis=1) / stats.sem(studies[:, :n], axis=1)
        wrong |= np.abs(t) >= stats.t.isf(level / family / 2, n - 1)
    assert 0.044 < family * wrong.mean() < 0.05 + 0.0012 * math.sqrt(family)


def test_one_look_is_the_plain_test_and_looks_must_rise():
    assert thresholds([10], 0.05, "pocock") == [0.05]
    with pytest.raises(InputError, match="rise"):
        thresholds([10, 10], 0.05, "pocock")
