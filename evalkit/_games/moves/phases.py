"""A measure over a player's games in order: its phases and its bins."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Phase = Literal["all", "early", "mid", "final", "gain", "drift"]

#: Games in Early and in Final. Mid has two more.
WINDOW = 3
BIN = 5

_CHANGES = {"gain": ("final", "early"), "drift": ("final", "mid")}


def fewest_games(window: int) -> int:
    """With these the three phases do not overlap."""
    return 3 * window + 2


@dataclass(frozen=True)
class GameSums:
    """By game: the sum of a measure, and the number of occasions for it."""

    sums: NDArray[np.float64]
    counts: NDArray[np.float64]

    def over(self, first: int, games: int) -> float:
        """The mean over all occasions in some games. With none it is missing, not zero."""
        count = self.counts[first : first + games].sum()
        return float(self.sums[first : first + games].sum() / count) if count else np.nan

    def phase(self, phase: str, window: int) -> float:
        games = len(self.sums)
        if phase in _CHANGES:
            later, earlier = _CHANGES[phase]
            return self.phase(later, window) - self.phase(earlier, window)
        spans = {
            "all": (0, games),
            "early": (0, window),
            "mid": ((games - window - 2) // 2, window + 2),
            "final": (games - window, window),
        }
        return self.over(*spans[phase])

    def bins(self) -> dict[int, float]:
        """Each whole bin, by the number of its last game."""
        return {end: self.over(end - BIN, BIN) for end in range(BIN, len(self.sums) + 1, BIN)}
