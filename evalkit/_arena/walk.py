"""`play_match` compiled, for two tables in a game with a tree. It gives the very same rows."""

from functools import cache

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._agents.table import TablePolicy
from evalkit._arena.log import Match, encode_actions
from evalkit._arena.play import CHOICE_COUNTER, NO_MOVE, settle
from evalkit._games.game import NOBODY, State
from evalkit._games.tree import TreeGame
from evalkit._random import Keys

_LANES = 512


def walk_match(
    match: Match, game: TreeGame, a: TablePolicy, b: TablePolicy
) -> tuple[pa.Table, State]:
    """The match's log rows, and the node at which each game ended."""
    tree = game.tree
    keys, seat_a = match.seating()
    # Seat of a × information sets × actions but the last, as in `TablePolicy.act`.
    cumulative = np.where(tree.owner[:, None] == [[[0]], [[1]]], a.table, b.table).cumsum(axis=2)
    thresholds = cumulative[..., :-1] / cumulative[..., -1:]
    final, ending = _walk(keys, game.start(keys[::2]), tree.infoset, tree.children, thresholds)
    histories, payoffs, outcome = _endings(game)
    rows = match.rows(
        deal_key=keys,
        seat_a=seat_a,
        actions=pa.DictionaryArray.from_arrays(
            histories.indices.to_numpy().take(final), histories.dictionary, safe=False
        ),
        payoff_a=payoffs[0].take(ending),
        payoff_b=payoffs[1].take(ending),
        outcome=outcome.take(ending),
    )
    return rows, final


@cache
def _endings(game: TreeGame) -> tuple[pa.DictionaryArray, NDArray[np.float64], NDArray[np.int8]]:
    """The actions that lead to each node; the payoffs and outcome by 2 × node + seat of a."""
    children = game.tree.children
    paths: list[list[int]] = [[] for _ in children]
    for node, action in np.argwhere(children >= 0).tolist():
        paths[children[node, action]] = [*paths[node], action]
    longest = max(map(len, paths))
    actions = np.array([path + [NO_MOVE] * (longest - len(path)) for path in paths])
    nodes, seat_a = np.divmod(np.arange(2 * len(paths)), 2)
    payoffs, outcome = settle(game, nodes, seat_a.astype(np.int8), np.full(len(nodes), NOBODY))
    return encode_actions(game, actions).dictionary_encode(), payoffs.T.copy(), outcome


@numba.njit(inline="always")
def _derive(key: np.uint64, counter: int) -> np.uint64:
    """`evalkit._random.derive` for one key."""
    z = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def _walk(
    keys: Keys,
    roots: State,
    infoset: NDArray[np.intp],
    children: NDArray[np.intp],
    thresholds: NDArray[np.float64],
) -> tuple[State, NDArray[np.intp]]:
    final, ending = np.empty(len(keys), np.intp), np.empty(len(keys), np.intp)
    luck, live = np.empty(_LANES, np.uint64), np.empty(_LANES, np.intp)
    # Many games advance together, so that the processor never waits to learn where one ends.
    for first in range(0, len(keys), _LANES):
        count = min(_LANES, len(keys) - first)
        for lane in range(count):
            final[first + lane] = roots[(first + lane) >> 1]
            luck[lane] = _derive(keys[first + lane], CHOICE_COUNTER + (lane & 1))
            live[lane] = lane
        move = 0
        while count:
            left = 0
            for lane in live[:count]:
                node = final[first + lane]
                draw = np.int64(_derive(luck[lane], move) >> np.uint64(11)) * 2.0**-53
                action = 0
                for below in range(thresholds.shape[2]):
                    action += draw >= thresholds[lane & 1, infoset[node], below]
                node = final[first + lane] = children[node, action]
                live[left] = lane
                left += infoset[node] >= 0
            count, move = left, move + 1
    for row in range(len(keys)):
        ending[row] = 2 * final[row] + (row & 1)
    return final, ending
