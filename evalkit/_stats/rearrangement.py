"""Randomisation tests of any aggregate, in which whole seeds change arms."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.inference import REARRANGEMENTS, ROUNDING, Tails
from evalkit._stats.student import Student, satterthwaite

_BATCH_VALUES = 1 << 16


@dataclass(frozen=True)
class PermutationTest:
    """The test of `aggregate` between two arms of seeds × tasks, with NaN for a missing run.

    A seed takes all its tasks with it, as they need not be independent. Paired, it trades places
    with its partner; unpaired, with any seed that was run on the same tasks.

    Arms with unequal numbers of seeds are compared by the difference over its standard error.
    Swapping a seed's two scores often leaves an IQM or a median unchanged, so many permutations
    tie. We break those ties by the difference in means, as otherwise p could not get small.
    """

    treatment: Floats
    control: Floats
    aggregate: str
    paired: bool
    seed: int = 0
    #: With more rearrangements than this, this many are drawn.
    draws: int = REARRANGEMENTS

    @property
    def count(self) -> int:
        """How many arrangements are compared, the observed one among them."""
        n, count = len(self.treatment), 1
        for rows in self._exchangeable():
            count *= math.comb(len(rows), int((rows < n).sum()))
            if count > self.draws:
                return self.draws + 1
        return count

    def tails(self, null: float) -> Tails:
        """Test that the treatment's scores, lowered by `null`, are exchangeable with the others."""
        pooled, n = np.vstack([self.treatment - null, self.control]), len(self.treatment)
        is_rank = self.aggregate == "probability-of-improvement"
        tolerance = ROUNDING * (1.0 if is_rank else float(np.nanmax(np.abs(pooled))))
        studentised = 1 < min(n, len(self.control)) < len(pooled) / 2
        breaks_ties = self.aggregate in ("iqm", "median")

        def statistics(scores: Floats) -> Floats:
            """Return the statistic, its tolerance for ties, and the tie-breaking difference."""
            arms = scores[..., :n, :], scores[..., n:, :]
            gap = np.subtract(*sides(self.aggregate, *arms))
            error, means = np.ones_like(gap), np.zeros_like(gap)
            if studentised:
                error = np.sqrt(_variances(self.aggregate, *arms)[0].sum(axis=-1))
                error = np.maximum(error, 1e6 * tolerance or 1.0)
            if breaks_ties:  # Equal aggregates stay no evidence, however the means differ.
                means = (batch_mean(arms[0]) - batch_mean(arms[1])) * (np.abs(gap) > tolerance)
            return np.array([gap / error, tolerance / error, means])

        observed, slack, mean = statistics(pooled)
        values, _, means = np.hstack([statistics(pooled[o]) for o in self._orders(pooled.size)])
        slack *= 1 + studentised * abs(observed)
        ahead = np.where(np.abs(values - observed) <= slack, 0.0, np.sign(values - observed))
        ahead += (ahead == 0) * np.sign(means - mean) * (np.abs(means - mean) > tolerance)
        tails = Tails(float(np.mean(ahead <= 0)), float(np.mean(ahead >= 0)))
        if not studentised:
            return tails
        variances, sizes = _variances(self.aggregate, pooled[:n], pooled[n:])
        gap = float(np.subtract(*sides(self.aggregate, pooled[:n], pooled[n:])))
        df = float(satterthwaite(variances, sizes))
        return Student(gap, math.sqrt(variances.sum()), df, tolerance).guard(tails, 0.0)

    def _exchangeable(self) -> list[NDArray[np.intp]]:
        """The sets of rows, of the two arms stacked, that may trade places."""
        n = len(self.treatment)
        if self.paired:
            return list(np.arange(2 * n).reshape(2, n).T)
        missing = np.isnan(np.vstack([self.treatment, self.control]))
        kinds = np.unique(missing, axis=0, return_inverse=True)[1].ravel()
        return [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]

    def _orders(self, values: int) -> Iterator[NDArray[np.intp]]:
        n, sets = len(self.treatment), self._exchangeable()
        observed, batch = np.arange(n + len(self.control)), max(1, _BATCH_VALUES // values)
        if self.count <= self.draws:
            choices = [_splits(rows, int((rows < n).sum())) for rows in sets]
            picks = np.indices([len(c) for c in choices if len(c) > 1] or [1]).reshape(
                -1, self.count
            )
            orders = np.tile(observed, (self.count, 1))
            movable = [(rows, c) for rows, c in zip(sets, choices, strict=True) if len(c) > 1]
            for (rows, choice), pick in zip(movable, picks, strict=False):
                orders[:, rows] = choice[pick]
            yield from np.array_split(orders, math.ceil(self.count / batch))
            return
        yield observed[None]
        rng = generator(self.seed, "rearrangement")
        for done in range(0, self.draws, batch):
            orders = np.tile(observed, (min(batch, self.draws - done), 1))
            if self.paired:
                swaps = n * rng.integers(0, 2, (len(orders), n))
                orders += np.hstack([swaps, -swaps])
            else:
                for rows in sets:
                    orders[:, rows] = rng.permuted(orders[:, rows], axis=1)
            yield orders


def _variances(aggregate: str, ours: Floats, theirs: Floats) -> tuple[Floats, np.ndarray]:
    """The variance that each arm gives the estimate (the last axis), and the seeds behind it.

    For an IQM that is Yuen's, and for a probability Brunner and Munzel's, from each seed's mean.
    """
    variances, sizes = [], []
    for arm, other in ((ours, theirs), (theirs, ours)):
        seeds, kept, values = arm.shape[-2], 1.0, arm
        if aggregate == "iqm":
            ordered = np.sort(arm.reshape(*arm.shape[:-2], 1, -1), axis=-1)
            runs = int((~np.isnan(ordered)).sum(axis=-1).min())
            cut, kept = runs // 4, 1 - 2 * (runs // 4) / runs
            values = np.clip(arm, ordered[..., cut, None], ordered[..., runs - 1 - cut, None])
        elif aggregate == "optimality-gap":
            values = np.minimum(arm, 1.0)
        elif aggregate == "probability-of-improvement":
            rivals = np.moveaxis(other, -2, 0)[..., None, :]
            lead = sum(np.nan_to_num(np.sign(arm - rival)) for rival in rivals)
            values = 0 * arm + lead / (2 * (~np.isnan(other)).sum(axis=-2, keepdims=True))
        shares = np.nan_to_num(values - task_means(values)[..., None, :])
        shares = (shares * seeds / (~np.isnan(arm)).sum(axis=-2, keepdims=True)).mean(axis=-1)
        sizes.append(size := max(seeds * kept, 2.0))
        variances.append((shares**2).sum(axis=-1) / (size * (size - 1)))
    return np.stack(variances, axis=-1), np.array(sizes)


def _splits(rows: NDArray[np.intp], first: int) -> NDArray[np.intp]:
    """Every way to put `first` of the rows ahead of the rest."""
    everyone = set(rows.tolist())
    return np.array(
        [
            [*chosen, *sorted(everyone.difference(chosen))]
            for chosen in itertools.combinations(rows.tolist(), first)
        ]
    )
