"""How many seeds a claim needs, by simulating its test on normal scores.

A test of a mean rejects a null exactly when its one-sided confidence bound passes that null, and
the bound moves with the true effect and scales with the spread. So one simulation of the bound, on
noise alone, gives the power at every effect, margin and spread.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy

from evalkit._random import generator
from evalkit._stats import range_bound
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim, smallest_p
from evalkit._stats.student import satterthwaite
from evalkit._stats.verdicts import simulated_verdicts

_STUDIES = 8_000
#: Beyond this many seeds a randomisation test has the t test's power, to within a hundredth.
_RANDOMISED_SEEDS = 20
#: Beyond this many seeds the range bound's reach is approximated.
_RANGED_SEEDS = 60
MOST_SEEDS = 100_000


@dataclass(frozen=True)
class Spread:
    """The standard deviation of treatment minus control on one seed."""

    sd: float
    #: If a pilot estimated it, its degrees of freedom. Each simulated study then draws its own.
    df: float = math.inf


def power_of(claim: Claim, n: int, alpha: float, effect: float, spread: Spread) -> float:
    """The chance of the verdict "supported" with `n` seeds an arm, if the truth is `effect`."""

    def rejections(null: float, sides: int) -> tuple[np.ndarray, np.ndarray]:
        low, high = _bounds(claim.test, n, alpha / sides, spread)
        return high + effect < null, low + effect > null

    all_runs = rejections if claim.aggregate in ("iqm", "probability-of-improvement") else None
    return float(np.mean(simulated_verdicts(claim, rejections, all_runs) == "supported"))


def detectable_effect(
    claim: Claim, n: int, alpha: float, power: float = 0.8, *, spread: Spread | None = None
) -> float:
    """The least effect that `n` seeds an arm detect with this power; infinite if none.

    It is in standard deviations of the paired difference, or in the units of `spread`. For
    "equivalent" and "non-inferior" it is the narrowest margin that equal arms would pass.
    Other aggregates are taken to be as precise as the mean.
    """
    low, high = _bounds(claim.test, n, alpha / claim.tails, spread or Spread(1.0))
    if not np.isfinite(low).all():
        return math.inf
    needed = np.maximum(-low, high) if claim.direction == "equivalent" else -low
    if spread and claim.smallest_effect and not (claim.needs_margin or claim.method.robust):
        # A study that could show the effect to be negligible needs one that is too large for that.
        margin, (low, high) = claim.smallest_effect, _bounds(claim.test, n, alpha, spread)
        needed = np.where(needed + low > -margin, np.maximum(needed, margin - high), needed)
    return max(0.0, float(np.quantile(needed, power)))


def seeds_needed(
    claim: Claim, alpha: float, effect: float, spread: Spread, power: float = 0.8
) -> int | None:
    """The fewest seeds an arm that reach `power`; None if 100,000 do not."""

    def is_enough(n: int) -> bool:
        return power_of(claim, n, alpha, effect, spread) >= power

    if claim.needs_margin or claim.method.robust or abs(effect) >= (claim.smallest_effect or 0):
        return least(is_enough, 2, MOST_SEEDS)
    # More seeds show such an effect to be negligible, so power rises and then falls.
    counts = np.unique(np.geomspace(2, MOST_SEEDS, 60).astype(int)).tolist()
    peak = next(filter(is_enough, counts), None)
    return peak and least(is_enough, peak, peak)


def games_needed(win_rate: float, baseline: float, alpha: float, power: float = 0.8) -> int:
    """Independent games for the two-sided exact binomial test to tell `win_rate` from `baseline`.

    Power rises with the games in a saw-tooth; this is the first count after its last dip.
    """
    from scipy.stats import binom

    if win_rate < baseline:
        win_rate, baseline = 1 - win_rate, 1 - baseline
    null, true = (math.sqrt(p * (1 - p)) for p in (baseline, win_rate))
    gap = win_rate - baseline
    rough = (
        max(0.0, -scipy.special.ndtri(alpha / 2) * null + scipy.special.ndtri(power) * true) / gap
    ) ** 2
    reach = 10 / gap + 0.01 * min(rough, 1e6) + 20
    games = np.arange(max(1, int(rough - reach)), int(rough + reach))
    short = binom.sf(binom.isf(alpha / 2, games, baseline), games, win_rate) < power
    return int(games[short].max(initial=games[0] - 1)) + 1


@lru_cache(maxsize=32)
def _bounds(test: str, n: int, tail: float, spread: Spread) -> tuple[Floats, Floats]:
    """Return the one-sided confidence bounds, at level `tail`, of studies with no true effect."""
    claim = Claim(direction="higher", test=test, one_sided=True)
    if smallest_p(claim, n) > tail:
        return np.full(_STUDIES, -np.inf), np.full(_STUDIES, np.inf)
    rng = generator(0, "power")
    df = n - 1 if claim.paired else 2 * n - 2
    # Normal scores split into three independent parts: mean, spread, and a direction that only a
    # randomisation test depends on. Even quantiles of the first two keep simulation error small.
    evenly = (np.arange(_STUDIES) + 0.5) / _STUDIES
    mean = scipy.special.ndtri(evenly) / math.sqrt(n)
    error = chi(df, np.arange(1, _STUDIES + 1) * (math.sqrt(5) - 1) / 2 % 1) / math.sqrt(n)
    scale = np.full(_STUDIES, spread.sd)
    if math.isfinite(spread.df):
        scale = scale / chi(spread.df, np.arange(1, _STUDIES + 1) * math.sqrt(2) % 1)
    below = above = -scipy.special.stdtrit(df, tail)
    if claim.method.randomised and (n <= _RANDOMISED_SEEDS or claim.method.robust):
        reach = _reach(claim.paired, n, tail, claim.method.robust)
        below, above = (np.resize(ends, _STUDIES) for ends in reach)
    elif not (claim.paired or claim.method.randomised):  # Welch's degrees of freedom vary.
        share = rng.beta((n - 1) / 2, (n - 1) / 2, _STUDIES)
        below = above = -scipy.special.stdtrit((n - 1) / (share**2 + (1 - share) ** 2), tail)
    return scale * (mean - below * error), scale * (mean + above * error)


def chi(df: float, quantiles: np.ndarray) -> Floats:
    """Return quantiles of the ratio of a normal sample's standard deviation to the true one."""
    return np.sqrt(2 * scipy.special.gammaincinv(df / 2, quantiles) / df)


@lru_cache(maxsize=128)
def _reach(paired: bool, n: int, tail: float, robust: bool) -> tuple[Floats, Floats]:
    """Return how many standard errors a test's bounds lie below and above the estimate."""
    t = -scipy.special.stdtrit(n - 1 if paired else 2 * n - 2, tail)
    if n > _RANGED_SEEDS:  # The range bound is t's, moved by one extra run at the expected extreme.
        reach = np.array([t - scipy.special.ndtri(0.6 / n) / math.sqrt(n if paired else 2 * n)])
        return reach, reach
    if n <= _RANDOMISED_SEEDS:
        residuals, ends = _randomised_reach(paired, n, tail)
    else:
        residuals = generator(0, "power", "residuals").standard_normal((400, 1 if paired else 2, n))
        residuals -= residuals.mean(axis=2, keepdims=True)
        ends = np.full((2, len(residuals)), t)
    if not robust:
        return ends[0], ends[1]
    variances = residuals.var(axis=2, ddof=1) / n
    if paired:
        bound = range_bound.mean_ends(residuals[:, 0].T, 2 * tail)
    else:
        draws = range_bound.difference_draws(residuals[:, 0], residuals[:, 1], math.ceil(25 / tail))
        bound = np.stack([np.quantile(draws[0], tail, 1), np.quantile(draws[1], 1 - tail, 1)])
        df = satterthwaite(variances, np.array([n, n]))
        ends = np.maximum(ends, -scipy.special.stdtrit(df, tail))
    below, above = np.maximum(ends, np.abs(bound) / np.sqrt(variances.sum(axis=1)))
    return below, above


def _randomised_reach(paired: bool, n: int, tail: float) -> tuple[Floats, Floats]:
    """Return some studies' residuals, and the reach of the randomisation test's bounds in each."""
    rng, total = generator(0, "power", "residuals"), 2**n if paired else math.comb(2 * n, n)
    listed = min(total, max(4_096, min(200_000, math.ceil(100 / tail))))
    studies, arms = max(100, min(2_000, 4_000_000 // listed)), 1 if paired else 2
    residuals = rng.standard_normal((studies, arms, n))
    residuals -= residuals.mean(axis=2, keepdims=True)
    errors = np.sqrt(residuals.var(axis=2, ddof=1).sum(axis=1) / n)
    moved = moves(paired, n, None if listed == total else listed, rng)
    crossings = residuals.reshape(studies, -1) @ (moved / moved[:, :n].sum(axis=1)[:, None]).T
    share = (math.floor(tail * total * (1 + 1e-13)) - 0.5) / (total - 1)
    rank = max(0, math.floor(share * len(moved)))
    ends = np.partition(crossings, [rank, -1 - rank], axis=1)
    return residuals, np.stack([-ends[:, rank], ends[:, -1 - rank]]) / errors


def moves(paired: bool, n: int, draws: int | None, rng: np.random.Generator) -> Floats:
    """Return all permutations but the observed one, or `draws` random ones, one to a row.

    An entry is 1 for a run that leaves the treatment arm, and −1 for one that joins it.
    """
    width, stays = (n, np.zeros(n)) if paired else (2 * n, np.repeat([0.0, 1.0], n))
    if draws is None:
        bits = (np.arange(2**width)[:, None] >> np.arange(width)) & 1
        bits = bits if paired else bits[bits.sum(axis=1) == n]
    elif paired:
        bits = rng.integers(0, 2, (draws, n))
    else:
        bits = rng.permuted(np.tile(stays, (draws, 1)), axis=1)
    return (bits - stays)[bits[:, :n].any(axis=1)]


def least(is_enough: Callable[[int], bool], guess: int, most: int) -> int | None:
    """Find the least number from 2 to `most` that `is_enough`, a monotone condition."""
    low = high = min(guess, most)
    step = 1 + high // 10
    while not is_enough(high):
        if high >= most:
            return None
        low, high, step = high + 1, min(most, high + step), 2 * step
    if high <= guess and low == high:
        while (low := max(1, high - step)) > 1 and is_enough(low):
            high, step = low, 2 * step
        low += 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle + 1, high)
    return high


def sized_as(claim: Claim, correction: str) -> Claim:
    """Max-T is sized as a t test on an equal share of alpha, which is a little less powerful."""
    return replace(claim, test="paired-t") if correction == "max-t" else claim
