"""The bootstrap of the IQM without sorting, for the usual case of few runs and none missing.

A resample is known by how often it draws each run. So the scores are sorted once, and thousands of
resamples walk up them together, each adding the draws that fall in its middle half.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit._stats.checks import Floats

#: A resample's counts are packed four bits a run into one 64-bit number.
MOST_RUNS = 15


def draw_counts(runs: int, groups: int, count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """How often each run is drawn in `runs` draws: groups × runs × resamples."""
    counts = np.empty((groups, runs + runs % 2, count), dtype=np.uint8)
    tables = [_packed_counts(runs, min(4, runs - done)) for done in range(0, runs, 4)]
    for group in counts:  # One at a time, which keeps the work in the processor's cache.
        packed = np.zeros(count, dtype="<u8")
        for table in tables:
            packed += table.take(rng.integers(0, len(table), count), mode="clip")
        octets = packed.view(np.uint8).reshape(count, 8).T[: len(group) // 2].copy()
        group[0::2], group[1::2] = octets & 15, octets >> 4
    return counts[:, :runs]


def counted_iqms(scores: Floats, groups: NDArray[np.intp], counts: NDArray[np.uint8]) -> Floats:
    """The IQM of each resample of runs × tasks. `groups` says whose counts each task takes."""
    whole = np.min_scalar_type(scores.size).type
    low, high = whole(scores.size // 4), whole(scores.size - scores.size // 4)
    drawn = np.zeros(counts.shape[-1], dtype=whole)
    before, total = np.full_like(drawn, low), np.zeros(len(drawn))
    runs, tasks = np.unravel_index(np.argsort(scores, axis=None), scores.shape)
    for run, task in zip(runs.tolist(), tasks.tolist(), strict=True):
        drawn += counts[groups[task], run]
        if drawn.max() > low:
            after = drawn.clip(low, high)
            total += (after - before).astype(np.float64) * scores[run, task]
            before = after
            if after.min() == high:
                break
    return total / (high - low)


@cache
def _packed_counts(runs: int, draws: int) -> NDArray[np.uint64]:
    """The packed counts of every sequence of `draws` draws."""
    sequences = np.indices([runs] * draws, dtype=np.uint64).reshape(draws, -1)
    return (np.uint64(16) ** sequences).sum(axis=0)
