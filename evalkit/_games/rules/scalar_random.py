"""The draws of `evalkit._random` for one key, as Python's own numbers, which is much quicker."""

_MASK = (1 << 64) - 1


def derive_one(key: int, counter: int) -> int:
    """Return output number `counter` of the SplitMix64 generator at `key`."""
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) & _MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _MASK
    return z ^ (z >> 31)


def uniform_one(key: int) -> float:
    """Map a 64-bit key to a float in [0, 1)."""
    return (key >> 11) * 2.0**-53
