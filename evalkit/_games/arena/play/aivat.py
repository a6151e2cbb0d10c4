"""AIVAT (Burch et al. 2018): a game's payoff with luck taken out, and the same expectation.

Picture an onlooker who sees the actions, any cards that the game calls public, and all that is
known to a player whose policy is unknown. The onlooker keeps an estimate of the game's value. Each
time chance or a known policy moves, the surprise in that estimate has mean zero, and is taken off
the payoff. The payoff itself is averaged over the cards that the onlooker has not seen.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._games.rules.tree import PubliclyObserved, Tree, TreeGame


def aivat_values(game: TreeGame, a: Floats | None, b: Floats | None) -> Floats:
    """Return AIVAT's estimate of a's payoff for a game ending at each node, as seat of a × nodes.

    `a` and `b` are the players' tables; one may be None, for unknown. The game is constant-sum.
    """
    # Any estimate of value leaves AIVAT unbiased. This one is self-play of the known policies'
    # mean, and not their true match, which would only repeat the exact value.
    tree, mean = game.tree, np.mean([table for table in (a, b) if table is not None], axis=0)
    value, likelihood = tree.payoffs[:, 0].copy(), _likelihoods(tree, (mean, mean))
    for born in reversed(tree.generations):
        np.add.at(value, tree.above[born], likelihood[born] * value[born])
    second = (tree.constant_sum or 0) - _for_seat_0(game, (b, a), value)
    return np.stack([_for_seat_0(game, (a, b), value), second])


def _for_seat_0(game: TreeGame, tables: Sequence[Floats | None], value: Floats) -> Floats:
    """Return AIVAT's estimate of seat 0's payoff for a game that ends at each node."""
    tree = game.tree
    weight, unknown = tree.deals.copy(), tuple(seat for seat in (0, 1) if tables[seat] is None)
    for seat, table in enumerate(tables):
        if table is not None:
            weight *= sequence_form(tree).reach(table)[tree.sequences[:, seat]]
    sight = _public_states(game, unknown)
    seen = _mean_within(sight, weight, value)

    # By node: what the onlooker expected just before it was reached.
    born = slice(tree.generations[0].start, None)
    above, expected = tree.above[born], np.zeros(len(value))
    ahead: Any = np.bincount(above, (_likelihoods(tree, tables) * value)[born], len(value))
    expected[born] = _mean_within(sight, weight, ahead)[above]
    if len(free := np.flatnonzero(np.isin(tree.seat[above], unknown)) + born.start):
        choices = sight[tree.above[free]] * game.n_actions + tree.label[free]
        alike = np.unique(choices, return_inverse=True)[1]
        expected[free] = _mean_within(alike, weight[tree.above[free]], value[free])

    luck = seen - value[tree.roots].mean()
    for born in tree.generations:
        luck[born] = luck[tree.above[born]] + seen[born] - expected[born]
    return seen - luck


def _mean_within(groups: NDArray[np.intp], weight: Floats, values: Floats) -> Floats:
    total, summed = (
        np.bincount(groups, weight)[groups],
        np.bincount(groups, weight * values)[groups],
    )
    return np.divide(summed, total, out=values.copy(), where=total > 0)


def _likelihoods(tree: Tree, tables: Sequence[Floats | None]) -> Floats:
    """Return the probability of the step into each node, or 1 where the policy is unknown."""
    likelihood = tree.probability.copy()
    for seat, table in enumerate(tables):
        if table is not None:
            nodes = tree.chosen[tree.seat[tree.above[tree.chosen]] == seat]
            likelihood[nodes] = table[tree.infoset[tree.above[nodes]], tree.label[nodes]]
    return likelihood


@cache
def _public_states(game: TreeGame, unknown: tuple[int, ...]) -> NDArray[np.intp]:
    """Number the nodes so that those which the onlooker cannot tell apart share a number."""
    tree = game.tree
    if isinstance(game, PubliclyObserved):
        numbers: dict[object, int] = {}
        sights = (game.public_state(position, unknown) for position in tree.positions)
        return np.array([numbers.setdefault(sight, len(numbers)) for sight in sights])
    # New at each node: the action just taken, whose turn it is, and what an unknown seat knows.
    action = np.zeros(len(tree.seat), np.intp)
    action[tree.chosen] = tree.label[tree.chosen]
    shown = np.where(np.isin(tree.seat, unknown), tree.infoset + 4, tree.seat + 2)
    news = np.unique(action * (tree.n_infosets + 4) + shown, return_inverse=True)[1]
    sight, count = np.zeros(len(news), np.intp), 0
    for born in (slice(tree.generations[0].start), *tree.generations):
        before = np.where(tree.above[born] < 0, 0, sight[tree.above[born]])
        found, number = np.unique(before * len(news) + news[born], return_inverse=True)
        sight[born], count = count + number, count + len(found)
    return sight
