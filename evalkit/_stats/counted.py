"""The bootstrap without gathering or sorting, for the usual case of few runs and none missing.

A resample is known by how often it draws each run, and many statistics can be read from that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit._stats.checks import Floats

#: A resample's counts are packed four bits a run into one 64-bit number.
MOST_RUNS = 15

#: How often each run is drawn: groups × runs × resamples.
Counts = NDArray[np.uint8]


@dataclass(frozen=True)
class Counted:
    """A statistic with a second, faster form that takes `Counts` in place of resamples."""

    of_resamples: Callable[[Floats], Floats]
    #: From runs × columns, the group whose counts each column takes, and the counts.
    of_counts: Callable[[Floats, NDArray[np.intp], Counts], Floats]

    def __call__(self, resamples: Floats) -> Floats:
        return self.of_resamples(resamples)


def draw_counts(runs: int, groups: int, count: int, rng: np.random.Generator) -> Counts:
    """Draw `count` resamples of `runs` runs in each group, and return how often each is drawn."""
    counts = np.empty((groups, runs + runs % 2, count), dtype=np.uint8)
    tables = [_packed_counts(runs, min(4, runs - done)) for done in range(0, runs, 4)]
    for group in counts:  # One at a time, which keeps the work in the processor's cache.
        packed = np.zeros(count, dtype="<u8")
        for table in tables:
            packed += table.take(rng.integers(0, len(table), count), mode="clip")
        octets = packed.view(np.uint8).reshape(count, 8).T[: len(group) // 2].copy()
        group[0::2], group[1::2] = octets & 15, octets >> 4
    return counts[:, :runs]


def iqms(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
    """The IQM of each resample of runs × tasks, or of steps × runs × tasks at every step.

    The scores are sorted once, and all resamples walk up them together, each adding the draws that
    fall in its middle half.
    """
    *steps, runs, tasks = scores.shape
    flat, size = scores.reshape(-1, runs * tasks), runs * tasks
    whole = np.min_scalar_type(size).type
    low, high = whole(size // 4), whole(size - size // 4)
    order = np.argsort(flat, axis=-1)
    drawn = np.zeros((len(flat), counts.shape[-1]), dtype=whole)
    before, total = np.full_like(drawn, low), np.zeros(drawn.shape)
    ordered = np.take_along_axis(flat, order, axis=-1).T[..., None]
    for group, run, score in zip(groups[order.T % tasks], order.T // tasks, ordered, strict=True):
        drawn += counts[group, run] if steps else counts[group[0], run[0]]
        if drawn.max() > low:
            after = drawn.clip(low, high)
            total += (after - before).astype(np.float64) * score
            before = after
            if after.min() == high:
                break
    return (total / (high - low)).T.reshape(-1, *steps)


def task_means(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
    """Each task's mean in each resample: resamples × tasks, for each of a stack of matrices."""
    means = np.empty((scores.shape[-1], len(scores), counts.shape[-1]))
    for task, group in enumerate(groups):
        np.matmul(scores[..., task] / scores.shape[-2], counts[group].astype(float), means[task])
    return means.transpose(1, 2, 0)


@cache
def _packed_counts(runs: int, draws: int) -> NDArray[np.uint64]:
    """The packed counts of every sequence of `draws` draws."""
    sequences = np.indices([runs] * draws, dtype=np.uint64).reshape(draws, -1)
    return (np.uint64(16) ** sequences).sum(axis=0)
