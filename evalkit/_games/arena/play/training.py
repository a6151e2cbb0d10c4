"""The arena's loop as a trainer uses it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError
from evalkit._games.agents.policy import Policy
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.game import Game, State
from evalkit._games.rules.registry import as_game


def play_games(
    game: str | Game,
    players: Sequence[Policy],
    deals: ArrayLike,
    seats: ArrayLike,
    *,
    watch: Callable[[NDArray[np.intp], State, NDArray[np.int64]], None] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Play a batch of games in memory, for a trainer.

    In the arena an illegal move or a crash loses one game. Here it would be learned from, so it
    raises `InputError`.

    Parameters
    ----------
    game
        The game, or its name.
    players
        The learner and its opponent.
    deals
        One key for each game, such as `Run.deals` gives.
    seats
        The learner's seat in each game.
    watch
        Called before each step with the numbers of the games that are still on, their state, and
        the actions about to be taken.

    Returns
    -------
    payoffs : ndarray of float64
        Games × players.
    outcomes : ndarray of int8
        By game: 1 where the learner won, 0 for a draw and −1 for a loss.

    Examples
    --------
    >>> players = [evalkit.load_player("leduc", name) for name in ("always-raise", "always-call")]
    >>> payoffs, outcomes = evalkit.play_games("leduc", players, deals=[5, 5], seats=[0, 1])
    >>> payoffs[:, 0], outcomes
    (array([ 4., -4.]), array([ 1, -1], dtype=int8))
    """
    keys, seat_a = np.asarray(deals, np.uint64), np.asarray(seats)
    if len(players) != 2 or not all(isinstance(player, Policy) for player in players):
        raise InputError("players must be two policies, such as evalkit.load_player returns.")
    if keys.ndim != 1 or seat_a.shape != keys.shape or not np.isin(seat_a, (0, 1)).all():
        raise InputError("deals must be a list of keys, and seats a 0 or a 1 for each of them.")
    watcher = None if watch is None else lambda _, *move: watch(*move)
    played = play(as_game(game), players, keys, seat_a.astype(np.int8), FaultRule(), watcher)
    for faults in played.faults.values():
        who = "The learner or its teacher" if faults[0].player == "a" else "An opponent"
        raise InputError(f'{who} made a fault ("{faults[0].kind}") in training.')
    return played.payoffs, played.outcome
