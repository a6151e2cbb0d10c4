"""The chance of the verdict "supported", by running a design's tests on simulated studies."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats import any_seed, power, range_bound
from evalkit._stats.bounded import rough_moments, rough_p
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim, smallest_p
from evalkit._stats.combination import critical_z
from evalkit._stats.inference import ROUNDING
from evalkit._stats.population import Population
from evalkit._stats.sequential import Spending, thresholds
from evalkit._stats.verdicts import Rejections, simulated_verdicts

MOST_SEEDS = 10_000
#: Beyond this many seeds the t test stands in for a randomisation test.
_RANDOMISED_SEEDS = 200
_BATCH_VALUES = 1 << 16

#: Whether each study shows the truth to be below a null, and above it: side × look × study.
Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Design:
    """When a study looks at its results."""

    #: The numbers of seeds at which it looks before the end.
    looks: Literal["every"] | tuple[int, ...] = ()
    spending: Spending = "obrien-fleming"
    #: The share of alpha for the planned seeds. Below 1, the rest is kept for an extension.
    first_share: float = 1.0
    #: The seeds that an undecided study is extended by.
    added: int = 0


@dataclass(frozen=True)
class Simulation:
    claim: Claim
    alpha: float
    population: Population
    design: Design
    #: The most studies that are simulated for one estimate of power.
    studies: int = 3_000

    def power(self, n: int, effect: float) -> tuple[float, float]:
        """The chance of "supported" with `n` seeds an arm planned, and the mean seeds used."""
        if self._is_normal(n):
            level = self.alpha * self.design.first_share
            return power.power_of(self.claim, n, level, effect, self.population.spread), n
        looks, rejections = self._looks(n, effect)
        all_runs = None
        if self._uses_bounded_test:
            bounded = replace(
                self.claim, test="bounded" if self.claim.paired else "bounded-unpaired"
            )
            all_runs = replace(self, claim=bounded)._looks(n, effect)[1]
        elif self.claim.can_show_margin:
            all_runs = rejections
        verdicts = simulated_verdicts(self.claim, rejections, all_runs)
        supported, decided = verdicts == "supported", verdicts != "inconclusive"
        last = np.where(decided.any(axis=0), decided.argmax(axis=0), len(looks) - 1)
        return float(supported[last, np.arange(len(last))].mean()), float(np.mean(looks[last]))

    @property
    def most_seeds(self) -> int:
        if self.design.looks == "every":
            return any_seed.MOST_SEEDS
        return power.MOST_SEEDS if self._is_normal(power.MOST_SEEDS) else MOST_SEEDS

    def seeds_needed(self, effect: float, wanted: float) -> int | None:
        """The fewest seeds an arm that reach the power `wanted`; None if `most_seeds` do not."""
        level, spread = self.alpha * self.design.first_share, self.population.spread
        normal = power.seeds_needed(self._stand_in, level, effect, spread, wanted)
        if normal is None or self._is_normal(normal):
            return normal
        return power.least(lambda n: self.power(n, effect)[0] >= wanted, normal, self.most_seeds)

    def detectable(self, n: int, wanted: float) -> float:
        """The least effect with the power `wanted`, or the narrowest margin; else infinite."""
        claim, level = self.claim, self.alpha * self.design.first_share
        size = power.detectable_effect(
            self._stand_in, n, level, wanted, spread=self.population.spread
        )
        if self._is_normal(n) or not 0 < size < math.inf:
            return size

        rough = replace(self, studies=self.studies // 3)

        def power_at(size: float) -> float:
            if claim.needs_margin:
                return replace(rough, claim=replace(claim, smallest_effect=size)).power(n, 0.0)[0]
            return rough.power(n, size * (claim.side or 1))[0]

        most = min(self.population.largest_effect * 0.999, 1e4 * size)
        low, high = (0.0, 0.0), (min(size, most), power_at(min(size, most)))
        while high[1] < wanted:
            if high[0] >= most:
                return math.inf
            low, high = high, (size := min(1.25 * high[0], most), power_at(size))
        step = 0.11 if claim.method.randomised else 0.01  # Those cost more, and rise more smoothly.
        while high[0] - low[0] > step * high[0] and high[0] > 1e-3 * size:
            middle = (low[0] + high[0]) / 2 if low[0] else 0.9 * high[0]
            tried = middle, power_at(middle)
            low, high = (low, tried) if tried[1] >= wanted else (tried, high)
        return float(np.interp(wanted, [low[1], high[1]], [low[0], high[0]]))

    @property
    def _stand_in(self) -> Claim:
        """The claim with a test that normal theory covers. Its figures start the search."""
        test = "paired-t" if self.claim.paired else "welch-t"
        is_bounded = self.claim.method.needs_bounds or self._uses_bounded_test
        return replace(self.claim, test=test) if is_bounded else self.claim

    @property
    def _uses_bounded_test(self) -> bool:
        """Whether a robust claim's margin is tested within known bounds."""
        claim = self.claim
        is_mean = claim.aggregate in ("mean", "optimality-gap")
        return bool(claim.method.robust and is_mean and claim.smallest_effect and claim.bounds)

    def _is_normal(self, n: int) -> bool:
        """Whether normal scores and one look describe the study, which is quicker to work out."""
        is_bounded = self.claim.method.needs_bounds or self._uses_bounded_test
        is_plain = not (self.design.looks or self.design.added or is_bounded)
        return is_plain and (not self.population.arms or n > 10 * _RANDOMISED_SEEDS)

    def _looks(self, n: int, effect: float) -> tuple[NDArray[np.intp], Rejections]:
        design, alpha = self.design, self.alpha
        studies = min(self.studies // (3 if design.looks == "every" else 1), max(400, 10**6 // n))
        ours, theirs = self.population.draw(effect, studies, n + design.added)

        def tails(seeds: slice, null: float) -> Floats:
            return self._tails(ours[:, seeds], theirs[:, seeds], null)

        if design.looks == "every" and self.claim.method.needs_bounds:
            looks = np.arange(1, n + 1)

            def rejections(null: float, sides: int) -> Flags:
                shares = np.array([any_seed.bounded_share(look, n) for look in range(1, n + 1)])
                found = np.stack([tails(slice(look), null) for look in looks], axis=1)
                return found <= alpha * shares[:, None] / sides

        elif design.looks == "every":
            looks = np.arange(1, n + 1)
            signs = any_seed.sign_paths(n, 1_024 if alpha > 0.02 else 4_096)

            def rejections(null: float, sides: int) -> Flags:
                shifted = (ours - theirs - null).astype(np.float32)
                stopped = any_seed.removals(shifted, signs, 2 * alpha / sides)[0]
                gone = np.abs(stopped) <= looks[:, None]
                found = np.array([gone & (stopped < 0), gone & (stopped > 0)])
                for look in range(1, n + 1) if self.claim.method.robust else ():
                    # Only the studies that have stopped, and have not yet passed the range bound.
                    waiting = found[:, look - 1].any(axis=0) & ~found[:, look - 2].any(axis=0)
                    level = alpha / sides * any_seed.range_share(look, n)
                    found[:, look - 1, waiting] &= (
                        _ranged([(ours - theirs)[waiting, :look] - null]) <= level
                    )
                return found

        elif design.added:
            looks = np.array([n, n + design.added])

            def rejections(null: float, sides: int) -> Flags:
                first, second = tails(slice(n), null), tails(slice(n, None), null)
                early = first <= alpha * design.first_share / sides * (1 + ROUNDING)
                z = -(
                    scipy.special.ndtri(np.clip(first, 1e-300, 1))
                    + scipy.special.ndtri(np.clip(second, 1e-300, 1))
                )
                late = z / math.sqrt(2) >= critical_z(2 * alpha / sides, design.first_share)
                late |= early
                if self.claim.method.robust:
                    late &= _ranged(self._samples(ours, theirs, null)) <= alpha / sides
                return np.stack([early, late], axis=1)

        else:
            looks = np.array([*(look for look in design.looks if look < n), n])
            levels = thresholds(looks.tolist(), alpha * design.first_share, design.spending)

            def rejections(null: float, sides: int) -> Flags:
                found = np.stack([tails(slice(look), null) for look in looks], axis=1)
                return found <= np.array(levels)[:, None] / sides * (1 + ROUNDING)

        return looks, rejections

    def _samples(self, ours: Floats, theirs: Floats, null: float) -> list[Floats]:
        return [ours - theirs - null] if self.claim.paired else [ours - null, theirs]

    def _tails(self, ours: Floats, theirs: Floats, null: float) -> Floats:
        """Return each study's p for "below `null`", and for "above"."""
        claim, n = self.claim, ours.shape[1]
        if not claim.method.randomised:
            return self._by_moments(ours, theirs, null)
        samples = self._samples(ours, theirs, null)
        is_counted = n <= _RANDOMISED_SEEDS
        parts = [_counted(np.hstack(samples), claim, n, self.alpha)] if is_counted else []
        if not is_counted or (claim.method.robust and not claim.paired):
            parts.append(self._by_moments(ours, theirs, null))
        if claim.method.robust:
            parts.append(_ranged(samples))
        return np.max(parts, axis=0)

    def _by_moments(self, ours: Floats, theirs: Floats, null: float) -> Floats:
        """Return the p-values of the bounded test or else of t, from each study's first moments."""
        claim, n = self.claim, ours.shape[1]
        samples = self._samples(ours, theirs, 0.0)
        means, squares = np.mean(samples, axis=2), n * np.var(samples, axis=2)
        if claim.method.needs_bounds and claim.paired:
            low, high = claim.difference_bounds(self.population.value)
            less = rough_p(-means[0], squares[0], n, -high, -low, -null)
            return np.array([less, rough_p(means[0], squares[0], n, low, high, null)])
        if claim.bounds and claim.method.needs_bounds:
            lower, upper = (rough_moments(means, squares, n, end) for end in claim.bounds)
            gaps = null - (upper[0][0] - lower[0][1]), (lower[0][0] - upper[0][1]) - null
            variances = upper[1][0] + lower[1][1], lower[1][0] + upper[1][1]
            return scipy.special.ndtr(-np.array(gaps) / np.sqrt(np.maximum(variances, 1e-300)))
        if n < 2:
            return np.ones((2, len(ours)))
        squares += 1e-100
        t = (means[0] - means[1:].sum(axis=0) - null) / np.sqrt(squares.sum(axis=0) / n / (n - 1))
        df = (n - 1) / ((squares / squares.sum(axis=0)) ** 2).sum(axis=0)
        floor = np.where(np.abs(t) > 1e10, 0.5**n, 0.0)  # With no spread, the sign test.
        return np.maximum(scipy.special.stdtr(df, [t, -t]), floor)


def _ranged(samples: list[Floats]) -> Floats:
    """Return the range bound's two p-values at zero, for studies × seeds of one or two samples."""
    if len(samples) == 1:
        sides = -samples[0].T.astype(np.float64), samples[0].T.astype(np.float64)
        return np.array([range_bound.chance_at_most(x, x.min(axis=0), 0.0) for x in sides])
    centre = samples[1].mean()  # The draws are in single precision.
    lower, upper = range_bound.difference_draws(samples[0] - centre, samples[1] - centre, 999)
    return np.array([(upper >= 0).mean(axis=1), (lower <= 0).mean(axis=1)])


def _counted(values: Floats, claim: Claim, n: int, alpha: float) -> Floats:
    """The two p-values of the randomisation test of each row."""
    total, most = 1 / smallest_p(claim, n) * claim.tails, min(8_192, max(1_024, round(50 / alpha)))
    draws = None if total <= most else most - 1
    moves = power.moves(claim.paired, n, draws, generator(0, "power", "moves")).astype(np.float32)
    values = values - (0 if claim.paired else values.mean(axis=1, keepdims=True))
    size = np.abs(values).sum(axis=1, keepdims=True)
    shares, counts = (values / np.where(size > 0, size, 1)).astype(np.float32), []
    for batch in np.array_split(shares, 1 + len(shares) * len(moves) // _BATCH_VALUES):
        lost = batch @ moves.T  # What the treatment's total loses in each rearrangement.
        sides = np.packbits([lost >= -1e-6, lost <= 1e-6], axis=-1)
        counts.append(np.bitwise_count(sides).sum(axis=-1))
    return (np.hstack(counts) + 1) / (len(moves) + 1)
