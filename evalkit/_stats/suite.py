"""What is reported of arms on a suite of tasks, after Agarwal et al. (2021).

An arm is runs × tasks, with NaN for a run that a task lacks. With `sign` −1, lower is better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats import aggregates, counted
from evalkit._stats.checks import Floats
from evalkit._stats.counted import Counted, Counts
from evalkit._stats.resampling import Bootstrap, Method, Strata, bootstrap, sized_bootstrap

#: Resamples for profiles, curves, ranks and probabilities, as in rliable's examples.
RESAMPLES = 2_000


@dataclass(frozen=True, kw_only=True)
class Resampling:
    """How the intervals of one result are made."""

    #: Whether a row is drawn whole, with its runs on all tasks. Otherwise each task is drawn alone.
    whole_rows: bool = True
    method: Method = "default"
    alpha: float = 0.05
    seed: int = 0

    def strata(self, *arms: Floats) -> Strata:
        return Strata.of(*arms, whole_rows=self.whole_rows)

    def interval(self, found: Bootstrap) -> tuple[Floats, str]:
        """Return the estimate and the interval's ends along a first axis, and the method's name."""
        estimate, low, high, name = found.by(self.method)
        return np.stack([estimate, low, high]), name


def centres(arm: Floats, how: Resampling, names: Sequence[str]) -> dict[str, tuple[Floats, str]]:
    """Return an arm's "median", "iqm" or "mean", as `Resampling.interval` gives them.

    They share their resamples, so an interval does not depend on which others are asked for.
    """

    def of_resamples(batch: Floats) -> Floats:
        return np.stack([aggregates.OF_ONE_ARM[name](batch) for name in names], axis=-1)

    def of_counts(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
        found = {"iqm": counted.iqms(scores, groups, counts)} if "iqm" in names else {}
        if found.keys() != set(names):
            [means] = counted.task_means(scores[None], groups, counts)
            ordered, tasks = np.sort(means.copy(), axis=-1), means.shape[-1]
            found["median"] = (ordered[:, (tasks - 1) // 2] + ordered[:, tasks // 2]) / 2
            found["mean"] = means.mean(axis=-1)
        return np.stack([found[name] for name in names], axis=-1)

    statistic = Counted(of_resamples, of_counts)
    numbers, method = how.interval(
        sized_bootstrap(how.strata(arm), statistic, alpha=how.alpha, seed=how.seed)
    )
    return {name: (row, method) for name, row in zip(names, numbers.T, strict=True)}


def optimality_gap(arm: Floats, how: Resampling, *, gamma: float, sign: int) -> tuple[Floats, str]:
    """Return an arm's mean shortfall from `gamma`, as `Resampling.interval` gives it."""

    def of_counts(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
        return counted.task_means(scores[None], groups, counts)[0].mean(axis=-1)

    shortfalls = how.strata(np.maximum(sign * (gamma - arm), 0.0))
    statistic = Counted(aggregates.batch_mean, of_counts)
    return how.interval(
        sized_bootstrap(shortfalls, statistic, alpha=how.alpha, seed=how.seed, scale="positive")
    )


def mean_interval(runs: Floats, alpha: float) -> Floats:
    """Return the mean along the first axis and the ends of its t interval, stacked."""
    mean, n = runs.mean(axis=0), len(runs)
    half = (
        -scipy.special.stdtrit(n - 1, alpha / 2) * runs.std(axis=0, ddof=1) / n**0.5
        if n > 1
        else np.inf
    )
    return np.stack([mean, mean - half, mean + half])


def iqm_curve(curves: Floats, how: Resampling) -> tuple[Floats, str]:
    """The IQM of runs × tasks × steps at each step. A run has every step, or none."""
    runs, tasks, steps = curves.shape
    places = np.arange(runs * tasks, dtype=float).reshape(runs, tasks)
    one = how.strata(np.where(np.isnan(curves[..., 0]), np.nan, places))
    values = curves.reshape(-1, steps)[np.nan_to_num(one.values).astype(np.intp)]
    values[np.isnan(one.values)] = np.nan
    strata = Strata(values.reshape(len(values), -1), one.groups.repeat(steps), one.sizes)

    def by_step(scores: Floats) -> Floats:
        return np.moveaxis(scores.reshape(*scores.shape[:-1], tasks, steps), -1, -3)

    statistic = Counted(
        lambda batch: aggregates.batch_iqm(by_step(batch)),
        lambda scores, _, counts: counted.iqms(by_step(scores), one.groups, counts),
    )
    return how.interval(
        bootstrap(strata, statistic, alpha=how.alpha, resamples=RESAMPLES, seed=how.seed)
    )


def rank_shares(arms: Sequence[Floats], how: Resampling, *, sign: int) -> Floats:
    """Arms × ranks: how often each arm's mean has each rank, over tasks and resamples.

    Arms that tie share their ranks equally.
    """
    rng = generator(how.seed, "ranks")
    statistic = Counted(
        aggregates.task_means, lambda scores, *drawn: counted.task_means(scores[None], *drawn)[0]
    )
    means = sign * np.stack([how.strata(arm).replicate(statistic, RESAMPLES, rng) for arm in arms])
    # Equal means can differ in their last bits, as they are summed in different orders.
    slack = 1e-12 * np.abs(means).max(axis=(0, 1))
    shares, size = np.zeros((len(arms), len(arms))), len(arms) + 1
    for row, own in zip(shares, means, strict=True):
        first = (means > own + slack).sum(axis=0).ravel()
        after = (means >= own - slack).sum(axis=0).ravel()
        part = 1 / (after - first) / len(first)
        row[:] = (np.bincount(first, part, size) - np.bincount(after, part, size)).cumsum()[:-1]
    return shares.clip(0, 1)


def spread(arm: Floats) -> float:
    """The interquartile range of a task's runs, averaged over tasks (Chan et al. 2020)."""
    low, high = np.nanquantile(arm, [0.25, 0.75], axis=0)
    return float((high - low).mean())


def worst_tenth(arm: Floats, *, sign: int) -> float:
    """The mean of the worst tenth of a task's runs, averaged over tasks.

    A run that straddles the cut counts in part, so of ten runs or fewer it is the worst one.
    """
    ordered = np.sort(sign * arm, axis=0)
    tenth = (~np.isnan(arm)).sum(axis=0) / 10
    weights = np.clip(tenth - np.arange(len(arm))[:, None], 0, 1) / tenth
    return sign * float((weights * np.nan_to_num(ordered)).sum(axis=0).mean())


def collapsed(arm: Floats, largest: Floats, *, sign: int) -> NDArray[np.bool_]:
    """The runs with under half the score of their task's upper quartile, or over twice its cost.

    Where nothing was learnt, nothing can collapse: a run must also fall short by a tenth of
    `largest`, the size of each task's largest score in any arm.
    """
    good = np.nanquantile(sign * arm, 0.75, axis=0)
    size = np.maximum(np.abs(good), np.abs(arm))
    return good - sign * arm > np.maximum(size / 2, largest / 10)
