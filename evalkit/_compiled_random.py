"""`evalkit._random` for compiled code. It stands apart because numba is slow to import."""

from typing import Any

import numpy as np

from evalkit._compiled import compiled


@compiled(inline="always")
def derive(key: Any, counter: int) -> Any:
    """`evalkit._random.derive`, for one key."""
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
