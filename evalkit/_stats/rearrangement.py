"""Randomisation tests of any aggregate, in which whole seeds change arms."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats.aggregates import sides
from evalkit._stats.checks import Floats
from evalkit._stats.evidence import REARRANGEMENTS, ROUNDING, Tails

_BATCH_VALUES = 1 << 16


@dataclass(frozen=True)
class Rearrangements:
    """The test of `aggregate` between two arms of seeds × tasks, with NaN for a missing run.

    A seed takes all its tasks with it, as they need not be independent. Paired, it trades places
    with its partner; unpaired, with any seed that was run on the same tasks.
    """

    treatment: Floats
    control: Floats
    aggregate: str
    paired: bool
    seed: int = 0

    @property
    def count(self) -> int:
        """How many arrangements are compared, the observed one among them."""
        n, count = len(self.treatment), 1
        for rows in self._exchangeable():
            count *= math.comb(len(rows), int((rows < n).sum()))
            if count > REARRANGEMENTS:
                return REARRANGEMENTS + 1
        return count

    def tails(self, null: float) -> Tails:
        """Test that the treatment's scores, lowered by `null`, are exchangeable with the others."""
        pooled, n = np.vstack([self.treatment - null, self.control]), len(self.treatment)

        def statistic(scores: Floats) -> Floats:
            return np.subtract(*sides(self.aggregate, scores[..., :n, :], scores[..., n:, :]))

        observed = statistic(pooled)
        is_rank = self.aggregate == "probability-of-improvement"
        tolerance = ROUNDING * (1.0 if is_rank else np.nanmax(np.abs(pooled)))
        values = np.concatenate([statistic(pooled[order]) for order in self._orders(pooled.size)])
        return Tails(
            float(np.mean(values <= observed + tolerance)),
            float(np.mean(values >= observed - tolerance)),
        )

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
        if self.count <= REARRANGEMENTS:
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
        for done in range(0, REARRANGEMENTS, batch):
            orders = np.tile(observed, (min(batch, REARRANGEMENTS - done), 1))
            if self.paired:
                swaps = n * rng.integers(0, 2, (len(orders), n))
                orders += np.hstack([swaps, -swaps])
            else:
                for rows in sets:
                    orders[:, rows] = rng.permuted(orders[:, rows], axis=1)
            yield orders


def _splits(rows: NDArray[np.intp], first: int) -> NDArray[np.intp]:
    """Every way to put `first` of the rows ahead of the rest."""
    everyone = set(rows.tolist())
    return np.array(
        [
            [*chosen, *sorted(everyone.difference(chosen))]
            for chosen in itertools.combinations(rows.tolist(), first)
        ]
    )
