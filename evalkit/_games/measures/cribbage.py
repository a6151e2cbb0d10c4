"""Measures of a cribbage player's points and throws, computed by replaying logged games."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._errors import quoted
from evalkit._games.arena.log.match import replay_rows
from evalkit._games.measures.matches import MatchMeasure
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.game import (
    Cribbage,
    Pegging,
    Throwing,
    dealers,
    values_of_throws,
)
from evalkit._games.rules.game import Game, State

Numbers = NDArray[Any]


class CribbageMeasure(MatchMeasure):
    """A ratio of total points to total occasions, so that a long game counts for more."""

    games: ClassVar[tuple[str, ...]] = (Cribbage.name, Throwing.name)

    def objection(self, game: Game, settings: Any) -> str | None:
        if game.name in self.games:
            return None
        return (
            f"This is a measure of {quoted(self.games)}. "
            f'In "{game.name}", use "win_rate" or "payoff".'
        )

    @abstractmethod
    def totals(self, rows: pa.Table, game: Game) -> tuple[Numbers, Numbers]:
        """For each row, the points and the number of occasions."""

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        """Return the linearised ratio for each game.

        The values' mean is the ratio itself, and their variance is the delta method's.
        """
        points, occasions = self.totals(rows, game)
        if not occasions.any():
            return np.full(len(rows), np.nan)
        ratio = points.sum() / occasions.sum()
        return ratio + (points - ratio * occasions) / occasions.mean()


class PhasePoints(CribbageMeasure):
    """The mean points that the player scores in one phase of a hand.

    A phase that the game ended before is left out. One that the game ended during counts.
    """

    better = "higher"
    column: ClassVar[int]

    def units(self, game: Game) -> str:
        return "points a hand"

    @abstractmethod
    def occasions(self, final: State, deals_last: NDArray[np.bool_]) -> Numbers:
        """How often the player reached the phase, given whether it dealt the last hand."""

    def totals(self, rows: pa.Table, game: Game) -> tuple[Numbers, Numbers]:
        final, seat = replay_rows(game, rows).final, rows["seat_a"].to_numpy()
        points = final[np.arange(len(rows)), self.column + seat]
        return points, self.occasions(final, seat == dealers(final))


class PeggingPoints(PhasePoints):
    """The player's own points in pegging, without his heels."""

    limits = (0.0, 121.0)

    games = (Cribbage.name, Throwing.name, Pegging.name)
    column = rules.PEGGED

    def occasions(self, final: State, deals_last: NDArray[np.bool_]) -> Numbers:
        return final[:, rules.DEAL] + (final[:, rules.PHASE] >= rules.PEGGING)


class HandPoints(PhasePoints):
    """The player's four cards in the show."""

    limits = (0.0, 29.0)

    column = rules.SHOWN

    def occasions(self, final: State, deals_last: NDArray[np.bool_]) -> Numbers:
        turn = np.where(deals_last, rules.DEALER_SHOW, rules.FIRST_SHOW)
        return final[:, rules.DEAL] + (final[:, rules.PHASE] >= turn)


class CribPoints(PhasePoints):
    """The player's own crib, over the hands that it dealt."""

    limits = (0.0, 29.0)

    column = rules.CRIBBED

    def units(self, game: Game) -> str:
        return "points a crib"

    def occasions(self, final: State, deals_last: NDArray[np.bool_]) -> Numbers:
        earlier = (final[:, rules.DEAL] + ~deals_last) // 2
        return earlier + (deals_last & (final[:, rules.PHASE] == rules.CRIB_SHOW))


class ThrowLoss(CribbageMeasure):
    """The mean expected points lost by a throw, compared with the best throw."""

    better = "lower"
    #: The upper limit is the best possible hand plus the best possible crib.
    limits = (0.0, 58.0)

    def units(self, game: Game) -> str:
        return "points a throw"

    def totals(self, rows: pa.Table, game: Game) -> tuple[Numbers, Numbers]:
        seat, (lost, throws) = rows["seat_a"].to_numpy(), np.zeros((2, len(rows)))

        def watch(_: int, slots: NDArray[np.intp], state: State, actions: Numbers) -> None:
            own = (state[:, rules.PHASE] == rules.THROWING) & (state[:, rules.SEAT] == seat[slots])
            values = values_of_throws(state[own])
            lost[slots[own]] += values.max(axis=1) - values[np.arange(len(values)), actions[own]]
            throws[slots[own]] += 1

        replay_rows(game, rows, watch)
        return lost, throws
