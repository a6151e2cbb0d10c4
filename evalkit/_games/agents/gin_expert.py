"""The fixed Gin Rummy expert of Kelidari, Haghi and Salmani (arXiv:2607.06854).

1. It picks up the discard only if keeping it strictly lowers its least deadwood, or if it cannot
   draw.
2. It goes gin if it can. Otherwise it knocks as soon as it may, with the lowest deadwood.
3. Otherwise it discards to the lowest deadwood, with ties going to the card of most points.
4. Remaining ties go to the lowest card: spades, hearts, diamonds, clubs, each from ace to king.

It ignores its opponent, and the melds that it might yet make.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import BuiltInPlayer, View
from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import lowest
from evalkit._games.rules.game import State
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.melds import best_discard, deadwood


class GinExpert(BuiltInPlayer):
    """A deterministic player that greedily lowers its deadwood, and goes out as soon as it may."""

    version, stateless = 1, True

    def act(self, view: View) -> NDArray[np.int64]:
        return _actions(view.known)

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return np.eye(rules.N_ACTIONS)[self.act(view)]


@compiled
def expert_action(row: rules.Row) -> int:
    """The expert's action in one game, whole or concealed."""
    hand = row[rules.HAND + row[rules.SEAT]]
    plain, knocks = rules.moves(row)
    if knocks:
        choice, least = 0, rules.KNOCK_LIMIT + 1
        while knocks:
            card = lowest(knocks)
            knocks &= knocks - 1
            left = deadwood(hand ^ 1 << card)
            if left < least:
                choice, least = card, left
        return rules.KNOCK + choice
    discards = plain >> rules.DISCARD
    if discards:
        return rules.DISCARD + best_discard(hand, discards)[0]
    if not plain & 1 << rules.PICK_UP:
        return lowest(plain)
    if plain & 1 << rules.DRAW and best_discard(hand | row[rules.TOP], hand)[1] >= deadwood(hand):
        return rules.DRAW
    return rules.PICK_UP


@compiled
def _actions(state: State) -> NDArray[np.int64]:
    actions = np.empty(len(state), np.int64)
    for game in range(len(state)):
        actions[game] = expert_action(state[game])
    return actions
