"""Random streams that depend on a seed and a purpose, and on nothing else.

Arms that share a seed share these streams: that is the pairing. Stored deal keys are replayed
through the functions here, so their output must never change.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream(seed: int, *purpose: str | int) -> np.random.SeedSequence:
    """Return the seed sequence for one purpose, such as ``stream(seed, "weights", seat)``."""
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose)
    return np.random.SeedSequence(seed, spawn_key=key)


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return a random generator seeded with ``stream(seed, *purpose)``."""
    return np.random.Generator(np.random.PCG64(stream(seed, *purpose)))


def streams_digest() -> str:
    """Return a checksum of sample draws, which reveals a NumPy release that draws differently."""
    rng = generator(0, "streams")
    drawn: list[NDArray] = [
        rng.random(4),
        rng.integers(0, 1000, 4),
        rng.integers(0, 256, 4, dtype=np.uint8),
    ]
    drawn += [rng.permuted(np.arange(8)), rng.standard_normal(4), rng.dirichlet(np.ones(4))]
    return f"{zlib.crc32(np.concatenate(drawn).round(9).astype('<f8').tobytes()):08x}"


def derive(keys: Keys, counter: int | NDArray[np.integer]) -> Keys:
    """Output number `counter` of the SplitMix64 generator (Steele et al. 2014) at each key."""
    with np.errstate(over="ignore"):
        z = keys + (np.asarray(counter).astype(np.uint64) + np.uint64(1)) * _GOLDEN
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return z ^ (z >> np.uint64(31))


def uniform(keys: Keys) -> NDArray[np.float64]:
    """Map each 64-bit key to a float in [0, 1)."""
    return (keys >> np.uint64(11)) * 2.0**-53


def deal_keys(seed: int, *purpose: str | int, count: int, first: int = 0) -> Keys:
    """Return `count` deals' keys, starting at deal `first`. Each depends only on its index."""
    base = stream(seed, "deals", *purpose).generate_state(1, np.uint64).astype(np.uint64)
    return derive(base, np.arange(first, first + count, dtype=np.uint64))
