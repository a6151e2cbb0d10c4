"""The test of a mean that assumes only that scores lie within known bounds.

It is Gaffke's bound (Learned-Miller and Thomas 2019). To the n values add the lowest possible one,
and weigh all n + 1 by a flat Dirichlet draw: a quantile of that mean is the lower confidence bound.
On scores of 0 and 1 it is Clopper and Pearson's. Its validity is shown by simulation, not proved.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from evalkit._random import generator
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.inference import (
    ROUNDING,
    Context,
    Tails,
    Test,
    TestResult,
    random_draws,
    tail_count,
)
from evalkit._stats.results import Bounds

#: With more values than this, the saddlepoint approximation replaces the exact recursion.
_EXACT_VALUES = 400
_BATCH_VALUES = 1 << 17


def chance_not_above_zero(values: Floats) -> float:
    """The chance that the Dirichlet-weighted mean of `values` is at most zero."""
    above, rest = values[values > 0], values[values <= 0]
    if not len(above) or not rest.any():
        return float(not len(above))
    if len(values) > _EXACT_VALUES:
        return _saddlepoint(values / np.abs(values).max())
    # A weighted mean of two earlier entries at each step, so no digits cancel.
    highs, chances = above.tolist(), [0.0] * len(above)
    for low in rest.tolist():
        chance = 1.0
        for k, high in enumerate(highs):
            chance = chances[k] = (high * chances[k] - low * chance) / (high - low)
    return chances[-1]


def _saddlepoint(values: Floats) -> float:
    """Barndorff-Nielsen's r* for a sum of `values` times independent exponentials."""
    from scipy.optimize import brentq

    ends = (1 - 1e-12) / np.array([values.min(), values.max()])
    point = brentq(lambda s: (values / (1 - s * values)).sum(), *ends, xtol=1e-14)
    root = math.copysign(math.sqrt(max(2 * np.log1p(-point * values).sum(), 0)), point)
    if abs(root) < 1e-3:
        return float(scipy.special.ndtr(root))
    wald = point * math.sqrt(((values / (1 - point * values)) ** 2).sum())
    return float(scipy.special.ndtr(root + math.log(wald / root) / root))


@dataclass(frozen=True)
class Gaffke:
    """Gaffke's test of one sample's mean, given the lowest and highest possible value."""

    values: Floats
    bounds: tuple[float, float]

    def tails(self, null: float) -> Tails:
        low, high = self.bounds
        less = chance_not_above_zero(null - np.append(self.values, high))
        greater = chance_not_above_zero(np.append(self.values, low) - null)
        return Tails(max(less, math.ulp(0)), max(greater, math.ulp(0)))

    def interval(self, alpha: float) -> Bounds:
        low, high = self.bounds
        return Bounds(
            _quantile(np.append(self.values, low), alpha / 2),
            0.0 - _quantile(-np.append(self.values, high), alpha / 2),
        )


def _quantile(values: Floats, share: float) -> float:
    from scipy.optimize import brentq

    least, spread = float(values.min()), float(np.ptp(values))
    if spread <= ROUNDING * abs(least):
        return least
    return brentq(
        lambda mean: chance_not_above_zero(values - mean) - share,
        least,
        values.max(),
        xtol=1e-12 * spread,
    )


@dataclass(frozen=True)
class Melded:
    """A test from random draws of a lower and an upper confidence bound.

    For two independent samples, those are one's lower bound less the other's upper bound, and the
    reverse (Fay, Proschan and Brittain 2015).
    """

    lower: Floats
    upper: Floats

    @classmethod
    def of(
        cls, first: Floats, second: Floats, bounds: tuple[float, float], seed: int, draws: int = 0
    ) -> "Melded":
        rng, draws = generator(seed, "melded"), draws or random_draws(len(first) + len(second))

        def means(values: Floats) -> Floats:
            table = np.column_stack([np.append(values, end) for end in bounds])
            batch = max(1, _BATCH_VALUES // len(table))
            sizes = (min(batch, draws - done) for done in range(0, draws, batch))
            return np.vstack([rng.dirichlet(np.ones(len(table)), size) @ table for size in sizes])

        lower, upper = (means(first) - means(second)[:, ::-1]).T
        return cls(lower, upper)

    def tails(self, null: float) -> Tails:
        counts = np.count_nonzero(self.upper >= null), np.count_nonzero(self.lower <= null)
        return Tails(*((int(count) + 1) / (len(self.lower) + 1) for count in counts))

    def interval(self, alpha: float) -> Bounds:
        rank = tail_count(len(self.lower) + 1, alpha) - 1
        if rank < 0:
            return Bounds(-math.inf, math.inf)
        low, high = np.partition(self.lower, rank)[rank], -np.partition(-self.upper, rank)[rank]
        return Bounds(float(low), float(high))


def rough_moments(mean: Floats, squares: Floats, n: int, end: float) -> tuple[Floats, Floats]:
    """The mean and the variance of the weighted mean of `n` values and the bound `end`."""
    centre = (n * mean + end) / (n + 1)
    return centre, (squares + (mean - end) ** 2 * n / (n + 1)) / ((n + 1) * (n + 2))


def beta_approximation(
    mean: Floats, squares: Floats, n: int, low: Any, high: Any
) -> tuple[Floats, Floats]:
    """Match a beta distribution to the lower bound's `rough_moments`, scaled to 0 and 1."""
    share = np.clip((mean - low) / (high - low), 1e-12, 1)
    centre, variance = rough_moments(share, squares / (high - low) ** 2, n, 0.0)
    size = np.maximum(centre * (1 - centre) / variance - 1, 1e-12)
    return centre * size, (1 - centre) * size


def rough_p(mean: Floats, squares: Floats, n: int, low: float, high: float, null: float) -> Floats:
    """The p for "above `null`" from the mean and the sum of squared deviations alone.

    It is exact where every value is at a bound.
    """
    return scipy.special.betainc(
        *beta_approximation(mean, squares, n, low, high), np.clip((null - low) / (high - low), 0, 1)
    )


def rough_interval(
    mean: float, squares: float, n: int, low: float, high: float, alpha: float
) -> Bounds:
    """Return the confidence interval that inverts `rough_p`."""
    below, above = (
        float(
            scipy.special.betaincinv(
                *beta_approximation(np.asarray(centre), np.asarray(squares), n, *ends), alpha / 2
            )
        )
        for centre, ends in ((mean, (low, high)), (-mean, (-high, -low)))
    )
    return Bounds(low + below * (high - low), high - above * (high - low))


class _Bounded(Test):
    needs_bounds = follows_pairing = True
    unpaired_form = "bounded-unpaired"

    def __init__(self, *, paired: bool) -> None:
        self.paired = paired

    def run(self, *samples: Floats, context: Context) -> TestResult:
        assert context.bounds is not None
        within = [np.clip(sample, *context.bounds) for sample in samples]
        if self.paired:
            return Gaffke(within[0], context.bounds)
        return Melded.of(within[0], within[1], context.bounds, context.seed)

    def smallest_p(self, claim: Claim, n: int, m: int, value: float | None) -> float:
        """The best case is equal arms for equivalence, and otherwise arms at opposite bounds."""
        low, high = claim.difference_bounds(value)
        margin = claim.smallest_effect or 0.0
        if claim.direction == "equivalent":
            reach = max(-low, high) if self.paired else high / 2
            return max(0.0, 1 - margin / reach) ** n
        slack = margin if claim.direction == "non-inferior" else 0.0
        room = {1: -low, -1: high, 0: min(-low, high)}[claim.side]
        least = (max(0.0, room - slack) / (high - low)) ** n
        return min(
            1.0, claim.tails * (least if self.paired else min(least, 1 / math.comb(n + m, n)))
        )


BOUNDED, BOUNDED_UNPAIRED = _Bounded(paired=True), _Bounded(paired=False)
