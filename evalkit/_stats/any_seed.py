"""The sign-flip test with a look after every seed (after AdaStop; Mathieu et al. 2024).

Every way to sign the differences is a path of running sums, and under the null the observed path is
like any other. At seed n of N the living paths with the largest absolute sums are removed, so that
at most a share alpha (n / N)² has gone in all. The test rejects when the observed path goes.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats.checks import Floats
from evalkit._stats.inference import ROUNDING, Tails, invert
from evalkit._stats.results import Bounds

#: A path and its mirror image go together, so one of each is kept: all up to 15 seeds.
PATHS = 1 << 14
MOST_SEEDS = 200


@lru_cache(maxsize=4)
def sign_paths(planned: int, most: int = PATHS) -> NDArray[np.int8]:
    """Seeds × paths, the observed one first: all that start with +1, or `most` drawn ones."""
    if 2 ** (planned - 1) <= most:
        bits = (2 * np.arange(2 ** (planned - 1)) >> np.arange(planned)[:, None]) & 1
    else:
        bits = generator(0, "any-seed").integers(0, 2, (planned, most))
        bits[:, 0] = 0
    return (1 - 2 * bits).astype(np.int8)


def first_look(planned: int, alpha: float) -> int:
    """The first seed at which even a one-sided test can reject."""
    looks = (n for n in range(2, planned) if 0.5**n <= alpha * (n / planned) ** 2)
    return next(looks, planned)


def removals(
    differences: NDArray[np.floating], signs: NDArray[np.int8], alpha: float, magnitude: float = 0.0
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For studies × seeds: the seed at which each observed path goes, with the sign of its sum (0
    if it stays), and how many paths had gone by the end."""
    planned, paths = signs.shape
    rounding = max(ROUNDING, 8 * float(np.finfo(differences.dtype).eps))
    tolerance = rounding * np.abs(differences).sum(axis=1) + 4 * planned * math.ulp(magnitude)
    sums = np.zeros((len(differences), paths), differences.dtype)
    gone, (stopped, removed) = np.zeros(sums.shape, bool), np.zeros((2, len(sums)), np.intp)
    for n, step in enumerate(differences.T, start=1):
        sums += step[:, None] * signs[n - 1]
        allowed = min(math.floor(paths * alpha * (n / planned) ** 2 * (1 + ROUNDING)), paths - 1)
        if allowed:
            # With the paths that have gone ranked first, the highest that stays has a known rank.
            sizes = np.where(gone, np.inf, np.abs(sums))
            stays = np.partition(sizes, paths - 1 - allowed, axis=1)[:, paths - 1 - allowed]
            gone |= sizes > (stays + tolerance)[:, None]
            now = gone[:, 0] & (stopped == 0)
            stopped[now] = n * np.sign(sums[now, 0])
    removed += gone.sum(axis=1)
    return stopped, removed


@dataclass(frozen=True)
class AnySeed:
    """The test of the differences so far, in the order that they were run, of `planned` seeds.

    A p is the least alpha at which the study would have stopped by now. A side counts only while
    the mean is still on it, so that a verdict never points away from its estimate.
    """

    differences: Floats
    planned: int
    magnitude: float = 0.0
    _known: dict[float, Tails] = field(default_factory=dict, compare=False)

    def tails(self, null: float) -> Tails:
        if null not in self._known:
            p = self._least_alpha(null) / 2 if self._side(null, 1.0) or self._side(null, 0.1) else 1
            is_above = self.differences.mean() > null
            self._known[null] = Tails(1.0, p) if is_above else Tails(p, 1.0)
        return self._known[null]

    def interval(self, alpha: float) -> Bounds:
        def rejects(null: float) -> bool:
            if null in self._known:
                return self._known[null].two_sided <= alpha * (1 + ROUNDING)
            return self._side(null, alpha)

        centre, spread = float(self.differences.mean()), float(np.ptp(self.differences))
        return invert(rejects, centre, spread, first=list(self._known))

    def _side(self, null: float, alpha: float) -> bool:
        """Whether the observed path has gone, on the side of `null` that the mean is on."""
        shifted = self.differences - null
        stopped, _ = removals(shifted[None], sign_paths(self.planned), alpha, self.magnitude)
        return bool(stopped[0] * shifted.mean() > 0)

    def _least_alpha(self, null: float) -> float:
        """Bisect for the least alpha that rejects. Rejection is a step function of alpha."""
        low, high = (0.1, 1.0) if not self._side(null, 0.1) else (0.5 / PATHS, 0.1)
        while high > low * (1 + 1e-4):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self._side(null, middle) else (middle, high)
        return high
