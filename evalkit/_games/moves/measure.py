"""Measures of games that are played one after another, and of the moves in them."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from evalkit._games.arena.log.format import Match
from evalkit._games.arena.log.match import play_match
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.played import CHOICE_COUNTER
from evalkit._games.arena.play.twins import apart_from
from evalkit._games.measures.matches import PlayedMeasure
from evalkit._games.measures.measure import MEASURES, Occasion
from evalkit._games.moves.decisions import Decisions, Floats, MoveCriteria, evaluate_moves
from evalkit._games.moves.histories import Games
from evalkit._games.moves.phases import WINDOW, GameSums, Phase, fewest_games
from evalkit._games.rules.game import Game, Valued
from evalkit._random import derive

Seating = Literal["first", "second", "alternate"]
SEATS: dict[str, tuple[int, ...]] = {"first": (0,), "second": (1,), "alternate": (0, 1)}


class TrajectorySettings(FaultRule):
    opponent: str
    games: int = Field(default=128, ge=1, le=10_000)
    seat: Seating = "first"
    phase: Phase = "all"
    window: int = Field(default=WINDOW, ge=1)
    baseline: str = "greedy"
    #: If these two are left out, the game's defaults apply.
    depth: int | None = None
    margin: float | None = None

    def criteria(self, game: Valued) -> MoveCriteria:
        return MoveCriteria.of(game, self.baseline, self.depth, self.margin)


def validate_seat(game: Valued, seat: str) -> str | None:
    if set(SEATS[seat]) <= set(game.measured_seats):
        return None
    only = "second" if game.measured_seats[0] else "first"
    return f'In "{game.name}" only one seat is measured. Use the seat "{only}".'


class TrajectoryMeasure(PlayedMeasure):
    """A measure of a series of games against one opponent, between which the player may learn."""

    version = 1
    settings = TrajectorySettings
    source = "trajectory"
    reducing = ("phase", "window", "baseline", "depth", "margin")
    may_be_missing = True
    better: ClassVar[Literal["higher", "lower"] | None] = "higher"

    def applies(self, game: Valued) -> bool:
        """Whether the measure is defined for a game.

        Parameters
        ----------
        game
            The game.

        Returns
        -------
        bool
            By default, true.
        """
        return True

    @abstractmethod
    def tally(self, decisions: Decisions) -> GameSums: ...

    def bounds(self, game: Game, settings: TrajectorySettings) -> tuple[float, float] | None:
        if self.limits is None or settings.phase not in ("gain", "drift"):
            return self.limits
        return self.limits[0] - self.limits[1], self.limits[1] - self.limits[0]

    def objection(self, game: Game, settings: TrajectorySettings) -> str | None:
        if not isinstance(game, Valued):
            return f'"{game.name}" has no move values. Use "win_rate" or "payoff".'
        if not self.applies(game):
            names = ", ".join(measures_of(game))
            return f'This is not a measure of "{game.name}", whose move-level measures are {names}.'
        if settings.phase != "all" and settings.games < (least := fewest_games(settings.window)):
            return f"With a window of {settings.window}, phases need at least {least} games."
        if settings.phase != "all" and settings.seat == "alternate" and settings.window % 2:
            return "With alternate seats, use an even window, so that all phases have both alike."
        return validate_seat(game, settings.seat) or settings.criteria(game).validate(game)

    def collect(self, occasion: Occasion, settings: TrajectorySettings) -> pa.Table:
        match = Match(
            study=occasion.study,
            game=occasion.game.name,
            seed=occasion.seed,
            purpose=occasion.purpose,
            a=occasion.arm,
            b=settings.opponent,
            first=0,
            deals=settings.games,
            seats=SEATS[settings.seat],
        )
        from evalkit._games.moves.person.player import Person  # It loads the compiler.

        player, opponent = occasion.policy, occasion.player(settings.opponent)
        if not isinstance(player, Person):
            opponent = apart_from(player, opponent, occasion.game, settings.opponent, settings)
            return play_match(match, occasion.game, (player, opponent), settings)[0]
        keys, seats = match.seating()
        first_key = derive(derive(keys[:1], CHOICE_COUNTER + int(seats[0])), int(seats[0]))
        with player.against(opponent, int(first_key[0]), settings.move_seconds) as logged:
            # Only the opponent's moves are timed, which `logged` does itself.
            rule = FaultRule(on_fault=settings.on_fault)
            return play_match(match, occasion.game, (player, logged), rule)[0]

    def reduce(self, rows: pa.Table, game: Any, settings: TrajectorySettings) -> float:
        decisions = evaluate_moves(game, Games.of_rows(game, rows), settings.criteria(game))
        return self.tally(decisions).phase(settings.phase, settings.window)


class MoveMeasure(TrajectoryMeasure):
    """The mean of one number a decision, over a series of games against one opponent.

    A subclass defines `units` and `by_move`, and `applies` if it suits only some games.

    Attributes
    ----------
    settings : type
        Has ``opponent``, ``games``, ``seat``, ``phase``, ``window``, ``baseline``, ``depth`` and
        ``margin``, and the arena's rule for faults.

    Examples
    --------
    >>> from functools import partial
    >>> class Regret(evalkit.MoveMeasure):
    ...     def units(self, game):
    ...         return game.value_units
    ...     def by_move(self, decisions):
    ...         return decisions.best - decisions.value
    >>> game, measure = evalkit.get_game("leduc"), Regret()
    >>> player = partial(evalkit.load_player, game)
    >>> occasion = evalkit.Occasion(game, player("random"), 7, "score", 0, "a", "", player)
    >>> settings = Regret.settings(opponent="random", games=20)
    >>> measure.reduce(measure.collect(occasion, settings), game, settings) > 0
    True
    """

    @abstractmethod
    def by_move(self, decisions: Decisions) -> Floats:
        """The number for each decision.

        Parameters
        ----------
        decisions
            All of the player's, with the value of every move.

        Returns
        -------
        ndarray of float64
            NaN for a decision that the measure does not apply to.
        """

    def tally(self, decisions: Decisions) -> GameSums:
        """`by_move`, summed over each game. It is evalkit's to call, not yours to define."""
        return sum_moves(decisions, self.by_move(decisions))


def sum_moves(decisions: Decisions, values: Floats) -> GameSums:
    """Sum the values from a `MoveMeasure.by_move` over each game, skipping NaN."""
    counted, games = ~np.isnan(values), len(decisions.games)
    rows = decisions.row[counted]
    sums, counts = np.bincount(rows, values[counted], games), np.bincount(rows, minlength=games)
    return GameSums(sums.astype(np.float64), counts.astype(np.float64))


def measures_of(game: Valued) -> dict[str, TrajectoryMeasure]:
    """Return every trajectory measure that applies to a game, including those of plug-ins."""
    found = {name: MEASURES[name]() for name in MEASURES.names()}
    return {
        name: measure
        for name, measure in found.items()
        if isinstance(measure, TrajectoryMeasure) and measure.applies(game)
    }
