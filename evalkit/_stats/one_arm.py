"""The default interval of one arm's aggregate. Scores are runs × tasks, with NaN for a gap."""

import numpy as np
import scipy

from evalkit._stats import range_bound
from evalkit._stats.checks import Floats
from evalkit._stats.effects import by_seed
from evalkit._stats.inference import hull
from evalkit._stats.range_bound import Limits
from evalkit._stats.results import Bounds
from evalkit._stats.student import WhereDefined, student


def mean_interval(runs: Floats, alpha: float, limits: Limits = None) -> Floats:
    """Return each column's mean and the ends of its interval, stacked. NaN is a missing run.

    With `limits` it is the bounded interval, which holds for all runs. Without, it spans the t
    interval and the range bound, and holds for the observed range.
    """
    found, counts = np.empty((3, runs.shape[1])), (~np.isnan(runs)).sum(axis=0)
    for n in np.unique(counts).tolist():
        values = np.sort(runs[:, counts == n], axis=0)[:n]
        mean, ends = values.mean(axis=0), range_bound.mean_ends(values, alpha, limits)
        if limits is None:
            error = values.std(axis=0, ddof=1) / n**0.5 if n > 1 else np.inf
            half = -scipy.special.stdtrit(max(n - 1, 1), alpha / 2) * error
            ends = np.stack([np.minimum(ends[0], mean - half), np.maximum(ends[1], mean + half)])
        found[:, counts == n] = mean, *ends
    return found


def of_mean(scores: Floats, alpha: float, seed: int, limits: Limits = None) -> Bounds:
    """Return the interval of the mean over tasks, with each seed as one observation."""
    parts = range_bound.terms(scores)
    bound = range_bound.of_means(parts, limits, seed).interval(alpha)
    if limits:
        return bound
    # The first allows for tasks that have few runs, and the second for those that share seeds.
    tests = range_bound.welch(parts, 0.0), student(by_seed(scores))
    return hull(bound, *(WhereDefined(test).interval(alpha) for test in tests))


def of_gap(shortfalls: Floats, alpha: float, seed: int, limits: Limits = None) -> Bounds:
    """Return the interval of the mean shortfall. `limits` are those of a shortfall."""
    low, high = of_mean(shortfalls, alpha, seed, limits)
    return Bounds(max(low, 0.0), high)


def of_median(scores: Floats, alpha: float) -> Bounds:
    """Return the medians of the tasks' lower ends and of their upper ends."""
    return Bounds(*np.median(mean_interval(scores, alpha)[1:], axis=1).tolist())


def of_iqm(scores: Floats, alpha: float, seed: int, *, one_agent: bool, draws: int = 0) -> Bounds:
    """Return the IQM's range bound."""
    bound = range_bound.of_iqms(
        [scores], paired=False, one_agent=one_agent, alpha=alpha, seed=seed, draws=draws
    )
    return bound.interval(alpha)
