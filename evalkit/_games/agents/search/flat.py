"""Flat Monte Carlo: each action is worth the sum of its rollouts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.search.playouts import Playouts
from evalkit._games.rules.game import State
from evalkit._random import Keys, derive

#: A determinisation: given what a player knows and a key for each game, it samples full states.
Determiniser = Callable[[State, Keys], State]


def flat_search(
    playouts: Playouts,
    determinise: Determiniser,
    known: State,
    keys: Keys,
    starts: NDArray[np.float64],
) -> NDArray[np.intp]:
    """The best action of each decision. Ties go to the lowest."""
    game, settings = playouts.game, playouts.settings
    totals, count = starts.copy(), settings.rollouts
    for row, total in enumerate(totals):
        copies = known[row : row + 1].repeat(count, axis=0)
        worlds = None
        for action in np.flatnonzero(np.isfinite(total)).tolist():
            if worlds is None or not settings.paired:
                draws = derive(derive(keys[row : row + 1], action), np.arange(count))
                worlds, playout_keys = determinise(copies, derive(draws, 0)), derive(draws, 1)
            leads = playouts.leads(game.step(worlds, np.full(count, action)), playout_keys)
            total[action] += leads.sum() * (1 - 2 * int(game.to_move(worlds[:1])[0]))
    return totals.argmax(axis=1)
