"""Move-level measures that are specific to the board games."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from evalkit._games.moves.decisions import TIE, Decisions, Floats
from evalkit._games.moves.measure import MoveMeasure
from evalkit._games.rules.boards import circle_cat, four_in_a_row, othello
from evalkit._games.rules.boards.board import positions
from evalkit._games.rules.boards.search import NO_SCORE, PROVEN, Position
from evalkit._games.rules.game import Game, Valued


class BoardMeasure(MoveMeasure):
    games: ClassVar[tuple[type[Game], ...]]
    unit: ClassVar[str] = "share of the range"
    is_share = True
    limits: ClassVar[tuple[float, float] | None] = (0.0, 1.0)

    def applies(self, game: Valued) -> bool:
        return isinstance(game, self.games)

    def units(self, game: Game) -> str:
        return self.unit


def _place_in_range(table: Floats, decisions: Decisions, least: float) -> Floats:
    """Scale the played move's entry in `table` from 0 for the worst move to 1 for the best.

    The result is NaN where the best and the worst differ by less than `least`.
    """
    low, high = np.nanmin(table, axis=1), np.nanmax(table, axis=1)
    own = table[np.arange(len(table)), decisions.played]
    counted = high - low >= least - TIE
    return np.divide(own - low, high - low, out=np.full(len(table), np.nan), where=counted)


class CriticalPositionQuality(BoardMeasure):
    """The played move's value, scaled from 0 (worst) to 1 (best), in critical positions.

    A position is critical if its moves' values span at least twice the margin.
    """

    games = (four_in_a_row.FourInARow, othello.Othello)

    def by_move(self, decisions: Decisions) -> Floats:
        return _place_in_range(decisions.values, decisions, 2 * decisions.margin)


class ErrorAvoidanceRate(BoardMeasure):
    """The share of avoidable errors that were avoided.

    An error is to miss a win in one move, or to allow the opponent one.
    """

    games = (four_in_a_row.FourInARow,)
    unit = "share of occasions"

    def by_move(self, decisions: Decisions) -> Floats:
        board: Any = decisions.game
        scores = board.scores(decisions.state, 2)
        soon = np.where(scores == NO_SCORE, np.nan, np.sign(scores) * (np.abs(scores) > PROVEN))
        return np.floor(_place_in_range(soon, decisions, 1))


class _PositionCount(BoardMeasure):
    """A count in the position after the played move, scaled from 0 to 1 over the legal moves."""

    @abstractmethod
    def count(self, reached: Position) -> int:
        """Return the count in a position, for the seat that has just moved."""

    def by_move(self, decisions: Decisions) -> Floats:
        board: Any = decisions.game
        table = np.full(decisions.values.shape, np.nan)
        for row, position in enumerate(positions(decisions.state)):
            for action in board.moves(position):
                table[row, action] = self.count(board.rules.after(position, action))
        return _place_in_range(table, decisions, 1)


class OpenConnectionIndex(_PositionCount):
    """How well a move builds open lines, scaled from 0 to 1 over the legal moves.

    It counts the lines of four with two or more of the player's discs and none of the opponent's,
    less the same count for the opponent.
    """

    games = (four_in_a_row.FourInARow,)

    def count(self, reached: Position) -> int:
        other, own = reached[:2]
        return four_in_a_row.open_lines(own, other)[1] - four_in_a_row.open_lines(other, own)[1]


class MobilityControlIndex(_PositionCount):
    """How well a move keeps mobility, scaled from 0 to 1 over the legal moves.

    It counts the moves that the player would have, less those that the opponent has.
    """

    games = (othello.Othello,)

    def count(self, reached: Position) -> int:
        return -othello.mobility(reached)


class _WallEffect(BoardMeasure):
    games = (circle_cat.CircleCat,)
    #: The index of this measure in the result of `circle_cat.wall_effects`.
    effect: ClassVar[int]

    def by_move(self, decisions: Decisions) -> Floats:
        effects = map(
            circle_cat.wall_effects, positions(decisions.state), decisions.played.tolist()
        )
        return np.array([each[self.effect] for each in effects], np.float64)


class EscapePathDelay(_WallEffect):
    """The steps that a wall adds to the cat's shortest way out."""

    effect, unit = 0, "steps a wall"
    is_share = False
    limits = None


class EscapePathCut(_WallEffect):
    """The share of the cat's shortest ways out that a wall closes."""

    effect, unit = 1, "share of paths"


class ContainmentAreaReduction(_WallEffect):
    """The share of the cells within the cat's reach that a wall takes from it."""

    effect, unit = 2, "share of the area"
