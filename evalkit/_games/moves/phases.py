"""Summarising a measure over a player's series of games, by phase or in bins."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Phase = Literal["all", "early", "mid", "final", "gain", "drift"]

#: The default number of games in the early and the final phase. The mid phase has two more.
WINDOW = 3
BIN = 5

_CHANGES = {"gain": ("final", "early"), "drift": ("final", "mid")}


def fewest_games(window: int) -> int:
    """Return the fewest games for which the three phases do not overlap."""
    return 3 * window + 2


@dataclass(frozen=True)
class GameSums:
    """For each game, the sum of a measure and the number of occasions on which it applied."""

    sums: NDArray[np.float64]
    counts: NDArray[np.float64]

    def over(self, first: int, games: int) -> float:
        """Return the mean over all occasions in `games` games from `first`, or NaN if none."""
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
        """Return the mean in each complete bin of games, keyed by the number of its last game."""
        return {end: self.over(end - BIN, BIN) for end in range(BIN, len(self.sums) + 1, BIN)}
