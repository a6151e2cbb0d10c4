"""`evalkit._random.derive` for compiled code. It stands apart because numba is slow to import."""

from typing import Any

import numpy as np

from evalkit._games.compiled import compiled


@compiled(inline="always")
def derive_key(key: Any, counter: int) -> Any:
    """A new random key from a key and a counter, in Python or in a `compiled` function.

    It is output number `counter` of the SplitMix64 generator (Steele et al. 2014), and will never
    change. A game takes its chance from low counters on its deal key.

    Parameters
    ----------
    key
        A 64-bit key, such as one of `Run.deals` or `View.keys`.
    counter
        Which of the key's numbers to give, from 0.

    Returns
    -------
    int
        64 random bits.

    Examples
    --------
    >>> hex(evalkit.derive_key(0, 0))
    '0xe220a8397b1dcdaf'
    """
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
