"""The true value of what a result claims, which depends on what it says that it holds for."""

from collections.abc import Sequence

import numpy as np

from evalkit._stats import aggregates

#: A result this close to the truth is right: the rest is rounding and the search for a root.
SLACK = 1e-6


def misses(interval: Sequence, truth: float | np.ndarray) -> bool:
    """Whether the interval, or any of several, leaves out its truth."""
    return not np.all((interval[0] - SLACK <= truth) & (truth <= interval[1] + SLACK))


def of_arm(aggregate: str, population: np.ndarray, seen: np.ndarray, holds_for: str) -> float:
    """Return the aggregate of a population of seeds × tasks, of which `seen` were run.

    For the observed range, what is clipped is each seed's average for a mean, each run for an IQM,
    and each task's runs for a median over tasks.
    """
    if holds_for == "all-runs":
        return float(aggregates.OF_ONE_ARM[aggregate](population))
    if aggregate == "mean":
        return _clipped_mean(population, seen)
    axis = 0 if aggregate == "median" else None
    clipped = population.clip(np.nanmin(seen, axis), np.nanmax(seen, axis))
    return float(aggregates.OF_ONE_ARM[aggregate](clipped))


def of_difference(
    aggregate: str,
    populations: Sequence[np.ndarray],
    seen: Sequence[np.ndarray],
    holds_for: str,
    *,
    paired: bool,
) -> float:
    """Return the treatment's aggregate less the control's. Paired means clip their differences."""
    if paired and aggregate == "mean":
        return of_arm("mean", np.subtract(*populations), np.subtract(*seen), holds_for)
    ours, theirs = (
        of_arm(aggregate, *arm, holds_for) for arm in zip(populations, seen, strict=True)
    )
    return ours - theirs


def _clipped_mean(population: np.ndarray, seen: np.ndarray) -> float:
    """Where tasks have unequal runs, a seed's average is over the tasks that have as many."""
    runs, total = (~np.isnan(seen)).sum(axis=0), 0.0
    for count in set(runs.tolist()):
        tasks = runs == count
        averages = seen[:count, tasks].mean(axis=1)
        clipped = (population @ (tasks / tasks.sum())).clip(averages.min(), averages.max())
        total += tasks.mean() * clipped.mean()
    return total
