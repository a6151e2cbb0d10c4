"""Sets of cards or cells as bit masks, in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from evalkit._games.compiled import compiled
from evalkit._games.compiled_random import derive_key


def _population(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


#: How many bits a mask has set. For compiled code only.
count: Any = intrinsic(_population)


@compiled
def lowest(mask: int) -> int:
    """Return the index of the lowest set bit of a mask that is not empty."""
    return count((mask & -mask) - 1)


@compiled
def pick(mask: int, key: int, counter: int) -> int:
    """Choose one set bit of `mask` uniformly at random, and return it as a mask."""
    for _ in range(np.int64(derive_key(key, counter) >> np.uint64(20)) * count(mask) >> 44):
        mask &= mask - 1
    return mask & -mask
