"""The measures of any game with move values and a baseline."""

from typing import Any

import numpy as np

from evalkit._games.moves.decisions import Decisions, Floats
from evalkit._games.moves.measure import MoveMeasure, TrajectoryMeasure
from evalkit._games.moves.phases import GameSums
from evalkit._games.rules.game import Game


class GreedyValueDifference(MoveMeasure):
    """The value of the move played, less the value of the baseline's move."""

    def units(self, game: Any) -> str:
        return f"{game.value_units} a move"

    def by_move(self, decisions: Decisions) -> Floats:
        return decisions.value - decisions.baseline


class GreedyTrapAvoidance(MoveMeasure):
    """The share of traps that the player avoided.

    A trap is a decision where the baseline's move falls short of the best by at least the margin.
    It is avoided if the move played makes up at least half of that shortfall.
    """

    is_share = True
    limits = (0.0, 1.0)

    def units(self, game: Game) -> str:
        return "share of traps"

    def by_move(self, decisions: Decisions) -> Floats:
        return np.where(decisions.is_trap, decisions.avoided, np.nan)


class TrajectoryWinRate(TrajectoryMeasure):
    """The share of the same games that were won, to stand beside the move-level measures."""

    is_share = True
    limits = (0.0, 1.0)

    def units(self, game: Game) -> str:
        return "share of games"

    def tally(self, decisions: Decisions) -> GameSums:
        won = (decisions.games.outcome == 1).astype(np.float64)
        return GameSums(won, np.ones(len(won)))
