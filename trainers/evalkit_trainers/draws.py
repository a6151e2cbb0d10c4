"""The random choices of training, compiled, so that kernels and plain Python make the same."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit import derive_key
from evalkit_trainers.compiling import outer

Keys = NDArray[np.uint64]


@outer
def uniform(key: Any, counter: int) -> float:
    return np.int64(derive_key(key, counter) >> np.uint64(11)) * 2.0**-53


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
    """Fill `picks` with different numbers below `size`, by Floyd's algorithm.

    `taken` is `size` zeros or more, and is left so.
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
    reservoir: NDArray[np.uint16], offered: int, decision: int, draw: float
) -> None:
    """Reservoir sampling (Vitter 1985): every decision so far is equally likely to be kept."""
    place = offered if offered < len(reservoir) else int(draw * (offered + 1))
    if place < len(reservoir):
        reservoir[place] = decision
