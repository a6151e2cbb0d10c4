"""A compiled version of `play_match` for two tabular policies. It gives identical rows."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.arena.log.format import Match, encode_actions
from evalkit._games.arena.play.played import CHOICE_COUNTER, NO_MOVE, final_results
from evalkit._games.compiled import compiled
from evalkit._games.compiled_random import derive_key
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.tree import TreeGame
from evalkit._random import Keys

_LANES = 512
_OVER = 0xFFFFFFFF


def can_walk(game: TreeGame) -> bool:
    """Whether `walk_match` supports the game: its tree is small, and only the deal is random."""
    return not game.tree.has_chance and len(game.tree.seat) <= 100_000


def walk_match(
    match: Match, game: TreeGame, a: TablePolicy, b: TablePolicy, aivat: Floats | None
) -> pa.Table:
    """The match's log rows. `aivat` is from `aivat_values`."""
    tree = game.tree
    keys, seat_a = match.seating()
    # As in `TablePolicy.act`, but on the 53 bits of a draw before they become a fraction.
    cumulative = np.where(tree.owner[:, None] == [[[0]], [[1]]], a.table, b.table).cumsum(axis=2)
    thresholds = np.ceil(cumulative / cumulative[..., -1:] * 2.0**53).astype(np.uint64)
    places = _places(game)
    roots = game.start(keys[::2]).astype(np.uint32)
    # A tuple's length is known to the compiler, which then chooses an action without a loop.
    actions = tuple(range(game.n_actions)) if game.n_actions <= 16 else np.arange(game.n_actions)
    thresholds = thresholds.reshape(-1, game.n_actions)
    end = _walk(keys, roots, places.decision, places.after, thresholds, actions)
    return match.rows(
        deal_key=keys,
        seat_a=seat_a,
        actions=pa.DictionaryArray.from_arrays(
            _take(places.history, end), places.histories, safe=False
        ),
        payoff_a=_take(places.payoffs[0], end),
        payoff_b=_take(places.payoffs[1], end),
        outcome=_take(places.outcome, end),
        aivat_a=None if aivat is None else _take(aivat.T.ravel(), end),
    )


class _Places(NamedTuple):
    """Lookup tables indexed by *place*, which is 2 × node + the seat of player a."""

    #: The row of the thresholds to use: seat of a × `n_infosets` + information set. It is `_OVER`
    #: at the end of a game.
    decision: NDArray[np.uint32]
    #: The place that each action leads to, as places × actions.
    after: NDArray[np.uint32]
    #: Which of `histories` leads there.
    history: NDArray[np.int32]
    histories: pa.Array
    payoffs: Floats
    outcome: NDArray[np.int8]


@cache
def _places(game: TreeGame) -> _Places:
    tree = game.tree
    paths: list[list[int]] = [[] for _ in tree.children]
    for parent, action in np.argwhere(tree.children >= 0).tolist():
        paths[tree.children[parent, action]] = [*paths[parent], action]
    longest = max(map(len, paths))
    actions = np.array([path + [NO_MOVE] * (longest - len(path)) for path in paths])
    histories = encode_actions(game, actions).dictionary_encode()
    node, seat_a = np.divmod(np.arange(2 * len(paths)), 2)
    payoffs, outcome = final_results(game, node, seat_a.astype(np.int8), np.full(len(node), NOBODY))
    decision = seat_a * tree.n_infosets + tree.infoset[node]
    return _Places(
        decision=np.where(tree.infoset[node] < 0, _OVER, decision).astype(np.uint32),
        after=(2 * tree.children[node] + seat_a[:, None]).astype(np.uint32),
        history=histories.indices.to_numpy()[node],
        histories=histories.dictionary,
        payoffs=payoffs.T.copy(),
        outcome=outcome,
    )


@compiled
def _walk(
    keys: Keys,
    roots: NDArray[np.uint32],
    decision: NDArray[np.uint32],
    after: NDArray[np.uint32],
    thresholds: NDArray[np.uint64],
    actions: Any,
) -> NDArray[np.uint32]:
    """Play the games, and return the place at which each ends.

    Indices are unsigned, which spares numba a check for negative ones.
    """
    end = np.empty(len(keys), np.uint32)
    streams, draws = np.empty(_LANES, np.uint64), np.empty(_LANES, np.uint64)
    rows, places = np.empty(_LANES, np.uint32), np.empty(_LANES, np.uint32)
    # Many games advance together, so that the processor never waits to learn where one ends.
    for first in range(0, len(keys), _LANES):
        own_keys, own_roots = keys[first : first + _LANES], roots[first // 2 :]
        left = np.uint64(0)
        for lane in range(len(own_keys)):
            end[first + lane] = place = 2 * own_roots[lane >> 1] + (lane & 1)
            streams[left] = derive_key(own_keys[lane], CHOICE_COUNTER + (lane & 1))
            places[left], rows[left] = place, first + lane
            left += np.uint64(decision[place] != _OVER)  # the deal alone may end a game
        count, move = int(left), 0
        while count:
            for lane in range(count):
                draws[lane] = derive_key(streams[lane], move) >> np.uint64(11)
            left = np.uint64(0)
            for lane in range(count):
                place, row, draw = places[lane], rows[lane], draws[lane]
                action, at = np.uint64(0), decision[place]
                for below in range(len(actions) - 1):
                    action += np.uint64(draw >= thresholds[at, below])
                end[row] = place = after[place, action]
                places[left], rows[left], streams[left] = place, row, streams[lane]
                left += np.uint64(decision[place] != _OVER)
            count, move = int(left), move + 1
    return end


@compiled
def _take(values: NDArray[Any], indices: NDArray[np.uint32]) -> NDArray[Any]:
    """Return `values.take(indices)`, without NumPy's copy of the indices and its bounds checks."""
    taken = np.empty(len(indices), values.dtype)
    for at in range(len(indices)):
        taken[at] = values[indices[at]]
    return taken
