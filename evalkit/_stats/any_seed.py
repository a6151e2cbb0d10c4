"""The sign-flip test with a look after every seed (after AdaStop; Mathieu et al. 2024).

Every way to sign the differences is a path of running sums, and under the null the observed path is
like any other. At seed n of N the living paths with the largest absolute sums are removed, so that
at most a share alpha (n / N)² has gone in all. The test rejects when the observed path goes.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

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


class _Paths:
    """The running sums of every path of signs, for several studies, and which paths have gone."""

    def __init__(self, studies: int, signs: NDArray[np.int8], alpha: float, dtype: Any) -> None:
        self.signs, self.alpha, self.seeds = signs, alpha, 0
        self.sums = np.zeros((studies, signs.shape[1]), dtype)
        self.gone = np.zeros(self.sums.shape, bool)
        #: The seed at which each study's observed path went, with the sign of its sum, or else 0.
        self.stopped = np.zeros(studies, np.intp)

    def add(self, differences: NDArray[np.floating], tolerance: NDArray[np.floating]) -> None:
        """Take each study's next seed. Sums within `tolerance` of each other are tied."""
        (planned, paths), self.seeds = self.signs.shape, self.seeds + 1
        self.sums += differences[:, None] * self.signs[self.seeds - 1]
        spent = self.alpha * (self.seeds / planned) ** 2
        if allowed := min(math.floor(paths * spent * (1 + ROUNDING)), paths - 1):
            # With the paths that have gone ranked first, the highest that stays has a known rank.
            sizes = np.where(self.gone, np.inf, np.abs(self.sums))
            stays = np.partition(sizes, paths - 1 - allowed, axis=1)[:, paths - 1 - allowed]
            self.gone |= sizes > (stays + tolerance)[:, None]
            now = self.gone[:, 0] & (self.stopped == 0)
            self.stopped[now] = self.seeds * np.sign(self.sums[now, 0])


def removals(
    differences: NDArray[np.floating], signs: NDArray[np.int8], alpha: float, magnitude: float = 0.0
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For studies × seeds: the seed at which each observed path goes, with the sign of its sum (0
    if it stays), and how many paths had gone by the end."""
    rounding = max(ROUNDING, 8 * float(np.finfo(differences.dtype).eps))
    tolerance = rounding * np.abs(differences).sum(axis=1) + 4 * len(signs) * math.ulp(magnitude)
    paths = _Paths(len(differences), signs, alpha, differences.dtype)
    for step in differences.T:
        paths.add(step, tolerance)
    return paths.stopped, paths.gone.sum(axis=1)


@lru_cache(maxsize=256)
def _followed(start: bytes, planned: int, alpha: float) -> tuple[list[float], _Paths]:
    """Return the paths of the study that starts so, as far as they have been followed."""
    return [], _Paths(1, sign_paths(planned), alpha, np.float64)


def may_have_stopped(differences: Floats, planned: int, alpha: float) -> bool:
    """Whether the observed path may have gone, at a cost that does not grow with the seeds.

    It goes on from where the last look at the same study ended.
    """
    seen, paths = _followed(differences[:3].tobytes(), planned, alpha)
    if differences[: len(seen)].tolist() != seen:
        return True
    for difference in differences[len(seen) :]:
        seen.append(float(difference))
        paths.add(np.array([difference]), np.array([ROUNDING * np.abs(seen).sum()]))
    return bool(paths.stopped[0])


@dataclass(frozen=True)
class AnySeed:
    """The test of the differences so far, in the order that they were run, of `planned` seeds.

    A p is the least alpha at which the study would have stopped by now. A side counts only while
    the mean is still on it, so that a verdict never points away from its estimate. The
    interval holds the differences that would not have stopped the study.
    """

    differences: Floats
    planned: int
    magnitude: float = 0.0
    #: If only a p of at most this matters, a larger one may be given as 1, which is much quicker.
    at_most: float | None = None
    _known: dict[float, Tails] = field(default_factory=dict, compare=False)

    def tails(self, null: float) -> Tails:
        if self.at_most and not may_have_stopped(
            self.differences - null, self.planned, self.at_most
        ):
            return Tails(1.0, 1.0)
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


def range_share(seeds: int, planned: int) -> float:
    """Return the share of alpha at which the range bound must reject too: all that is spent."""
    return (seeds / planned) ** 2


def bounded_share(seeds: int, planned: int) -> float:
    """Return the bounded test's share of alpha at one look. Half is kept for the last."""
    return (2 * seeds - 1) / planned**2 / 2 + (0.5 if seeds >= planned else 0.0)
