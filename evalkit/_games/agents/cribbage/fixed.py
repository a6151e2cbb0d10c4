"""The cribbage players ``greedy`` and ``expert``. Both are deterministic and ignore the score.

Ties go to the first throw, and in pegging to the highest card.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.cribbage.look_ahead import look_ahead_totals
from evalkit._games.agents.policy import BuiltInPlayer, View
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.game import Pegging, values_of_throws
from evalkit._games.rules.game import State


class GreedyCribbage(BuiltInPlayer):
    """Makes the throw with the highest exact value, and plays the card that pegs most at once."""

    version, stateless = 1, True

    def play_values(self, known: State) -> NDArray[np.int64]:
        return rules.play_points(known)

    def act(self, view: View) -> NDArray[np.int64]:
        known, actions = view.known, np.empty(len(view), np.int64)
        throws = known[:, rules.PHASE] == rules.THROWING
        first_play = 0 if isinstance(view.game, Pegging) else rules.PLAY
        actions[throws] = values_of_throws(known[throws]).argmax(axis=1)
        actions[~throws] = first_play + rules.best_play(self.play_values(known[~throws]))
        return actions

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return np.eye(view.game.n_actions)[self.act(view)]


class Expert(GreedyCribbage):
    """Throws as `GreedyCribbage` does, and looks three cards ahead in pegging."""

    def play_values(self, known: State) -> NDArray[np.int64]:
        return look_ahead_totals(known)
