"""Finished games, and what they pay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.arena.play.faults import Fault
from evalkit._games.rules.game import NOBODY, Game, State

#: The value that pads a game's row of actions after its last move.
NO_MOVE = -1

#: Called before each step with the move's number, which games are still on, their states, and
#: the actions about to be taken.
StepCallback = Callable[[int, NDArray[np.intp], State, NDArray[np.int64]], None]

#: Calls a function of one player's, with these arguments, on that player's global generators.
Caller = Callable[..., Any]

# Games derive their chance events from low counters on the deal key. Players' random draws start
# here, so that the two never collide.
CHOICE_COUNTER = 1 << 40


@dataclass(frozen=True)
class PlayedGames:
    """A batch of finished games between the players a and b."""

    #: Games × moves, padded with `NO_MOVE`.
    actions: NDArray[np.int32]
    #: Games × (a, b).
    payoffs: NDArray[np.float64]
    #: 1 where a won, 0 for a draw, −1 where b won.
    outcome: NDArray[np.int8]
    #: The last state of each game. A game that was `forfeited` is still unfinished by the rules.
    final: State
    forfeited: NDArray[np.bool_]
    #: The mean seconds per move, as games × (a, b). It is NaN unless the player is `Policy.slow`.
    seconds: NDArray[np.float64]
    #: The faults of each game that had any, by the game's index.
    faults: dict[int, list[Fault]]


def final_results(
    game: Game, final: State, seat_a: NDArray[np.int8], offender: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Return both players' payoffs and a's outcome, for games that were finished or forfeited.

    `offender` is the player who forfeited each game (0 for a, 1 for b), or `NOBODY`.
    """
    by_seat, winner = np.empty((0, 2)), np.empty(0, np.int8)
    if (ended := offender == NOBODY).any():
        by_seat, winner = game.payoffs(state := final[ended]), game.winner(state)
    return by_player(game, by_seat, winner, seat_a, offender)


def by_player(
    game: Game,
    by_seat: NDArray[np.float64],
    winner: NDArray[np.integer],
    seat_a: NDArray[np.int8],
    offender: NDArray[np.int64],
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Return `final_results`, given the payoffs and winners of the games that nobody forfeited."""
    ended, (lowest, highest) = offender == NOBODY, game.payoff_range
    if not (ended.all() or np.isfinite(game.payoff_range).all()):
        raise InputError(
            f"A player forfeited, but {game.name} does not say how much a game can lose. Give "
            '--on-fault random, or set the environment\'s metadata["payoff_range"].'
        )
    if game.cooperative:
        payoffs, outcome = np.full((len(ended), 2), float(lowest)), np.zeros(len(ended), np.int8)
    else:
        payoffs = np.where(offender[:, None] == [0, 1], lowest, highest).astype(np.float64)
        outcome = np.where(offender == 0, -1, 1).astype(np.int8)
    seat = seat_a[ended]
    payoffs[ended] = np.where(seat[:, None] == 0, by_seat, by_seat[:, ::-1])
    outcome[ended] = np.where(winner == NOBODY, 0, np.where(winner == seat, 1, -1))
    return payoffs, outcome
