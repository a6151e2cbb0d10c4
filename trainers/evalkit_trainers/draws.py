"""The random draws of training. They are compiled, so that kernels and Python draw alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit import Run, TreeGame, derive_key
from evalkit_trainers.compiling import outer

Keys = NDArray[np.uint64]

#: The counter, on an episode's key, of the first chance event after the deal.
CHANCE = 1 << 32


def episodes(game: TreeGame, run: Run, first: int, count: int) -> tuple[Keys, NDArray[np.intp]]:
    """Return the random key and the starting node of each of `count` episodes."""
    keys = run.deals("train", count=count, first=first)
    # Chance events and the trainer's own draws both use low counters, so they need separate keys.
    deals = run.deals("cards", count=count, first=first) if game.tree.has_chance else keys
    return keys, np.ascontiguousarray(game.nodes(game.start(deals)))


@outer
def uniform(key: Any, counter: int) -> float:
    return np.int64(derive_key(key, counter) >> np.uint64(11)) * 2.0**-53


@outer
def sample_chance(chance: Any, node: int, key: Any) -> int:
    """Sample chance outcomes from `node` until a seat is to act or the game ends.

    Return the node reached. `chance` is `Tree.chance`.
    """
    while chance.width[node] > 0:
        last = chance.first[node] + chance.width[node] - 1
        draw = uniform(key, CHANCE + chance.turn[node])
        node = chance.first[node]
        while node < last and chance.cumulative[node] <= draw:
            node += 1
    return node


@outer
def choose(weights: NDArray[np.float64], legal: NDArray[np.bool_], draw: float) -> int:
    """A legal action, in proportion to `weights`, from a draw in [0, 1)."""
    left = 0.0
    for action in range(len(legal)):
        if legal[action]:
            left += weights[action]
    left *= draw
    chosen = 0
    for action in range(len(legal)):
        if legal[action]:
            chosen = action
            left -= weights[action]
            if left < 0:
                break
    return chosen


@outer
def sample(key: Any, update: int, size: int, taken: NDArray[np.uint8], picks: Any) -> None:
    """Fill `picks` with distinct random numbers below `size`, by Floyd's algorithm.

    `taken` is scratch space of at least `size` zeros, and is zero again on return.
    """
    key = derive_key(key, update)
    first = size - len(picks)
    for i in range(len(picks)):
        high = derive_key(key, i) >> np.uint64(32)
        picks[i] = (high * np.uint64(first + i + 1)) >> np.uint64(32)
    for i in range(len(picks)):
        if taken[picks[i]]:
            picks[i] = first + i
        taken[picks[i]] = 1
    for i in range(len(picks)):
        taken[picks[i]] = 0


@outer
def add_to_reservoir(
    reservoir: NDArray[np.unsignedinteger], offered: int, decision: int, draw: float
) -> None:
    """Reservoir sampling (Vitter 1985): every decision so far is equally likely to be kept."""
    place = offered if offered < len(reservoir) else int(draw * (offered + 1))
    if place < len(reservoir):
        reservoir[place] = decision
