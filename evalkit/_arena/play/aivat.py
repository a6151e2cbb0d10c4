"""AIVAT (Burch et al. 2018): a game's payoff with luck taken out, and the same expectation.

Picture an onlooker who sees the public cards, the actions, and the private card of any player
whose policy is unknown. The onlooker keeps an estimate of the game's value. Each time chance or a
known policy moves, the surprise in that estimate has mean zero, and is taken off the payoff. The
payoff itself is averaged over the private cards that the onlooker has not seen.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit._games.sequence_form import Floats, sequence_form
from evalkit._games.tree import PubliclyObserved


def aivat_values(game: PubliclyObserved, a: Floats | None, b: Floats | None) -> Floats:
    """Seat of a × nodes: the estimate of a's payoff for a game that ends at the node.

    `a` and `b` are the players' tables; one may be None, for unknown.
    """
    # Any estimate of value leaves AIVAT unbiased. This one is self-play of the known policies'
    # mean, and not their true match, which would only repeat the exact value.
    value = _self_play(game, np.mean([table for table in (a, b) if table is not None], axis=0))
    return np.stack([_for_seat_0(game, (a, b), value), -_for_seat_0(game, (b, a), value)])


def _for_seat_0(game: PubliclyObserved, tables: Sequence[Floats | None], value: Floats) -> Floats:
    tree = game.tree
    weight = tree.deals.astype(np.float64)
    for seat, table in enumerate(tables):
        if table is not None:
            weight *= sequence_form(tree).reach(table)[tree.sequences[:, seat]]
    sight = _sight(game, tuple(seat for seat in (0, 1) if tables[seat] is None))
    total = np.bincount(sight, weight)[sight]

    def onlooker(by_node: Floats) -> Floats:
        """The mean over the nodes that look alike."""
        summed = np.bincount(sight, weight * by_node)[sight]
        return np.divide(summed, total, out=by_node.copy(), where=total > 0)

    expected = np.stack([onlooker(after) for after in value[tree.children].T], axis=1)
    for seat, table in enumerate(tables):
        if table is not None:
            mean = onlooker((table[tree.infoset] * value[tree.children]).sum(axis=1))
            expected[tree.seat == seat] = mean[tree.seat == seat, None]

    seen = onlooker(value)
    luck = seen - value[tree.roots].mean()
    for parents, actions, children in _generations(game):
        luck[children] = luck[parents] + seen[children] - expected[parents, actions]
    return seen - luck


def _self_play(game: PubliclyObserved, table: Floats) -> Floats:
    """By node: seat 0's expected payoff if both seats play `table` from there."""
    tree = game.tree
    value = tree.payoffs[:, 0].copy()
    for parents, actions, children in reversed(_generations(game)):
        np.add.at(value, parents, table[tree.infoset[parents], actions] * value[children])
    return value


@cache
def _generations(game: PubliclyObserved) -> Sequence[tuple[NDArray[np.intp], ...]]:
    """The tree's edges as (parents, actions, children), by depth."""
    children = game.tree.children
    generations, nodes = [], np.unique(game.tree.roots)
    while (legal := children[nodes] >= 0).any():
        rows, actions = np.nonzero(legal)
        generations.append((nodes[rows], actions, children[nodes[rows], actions]))
        nodes = generations[-1][2]
    return generations


@cache
def _sight(game: PubliclyObserved, unknown: tuple[int, ...]) -> NDArray[np.intp]:
    """By node: a number that is the same where the onlooker sees the same."""
    numbers: dict[object, int] = {}
    sights = (game.public_state(position, unknown) for position in game.tree.positions)
    return np.array([numbers.setdefault(sight, len(numbers)) for sight in sights])
