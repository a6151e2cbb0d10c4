"""What is reported of arms on a suite of tasks, after Agarwal et al. (2021).

An arm is runs × tasks, with NaN for a run that a task lacks. With `sign` −1, lower is better.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats import aggregates, counted
from evalkit._stats.checks import Floats
from evalkit._stats.counted import Counted, Counts
from evalkit._stats.resampling import Method, Scale, Statistic, Strata, bootstrap
from evalkit._stats.student import student
from evalkit._stats.verdicts import adjust

AGGREGATES = ("median", "iqm", "mean", "optimality-gap")


@dataclass(frozen=True, kw_only=True)
class Resampling:
    """How intervals are made. The numbers of resamples are those of rliable's examples."""

    #: A row is one seed on all tasks, and is drawn whole.
    shared_seeds: bool = True
    method: Method = "default"
    alpha: float = 0.05
    seed: int = 0
    of_aggregates: int = 50_000
    of_others: int = 2_000

    def strata(self, *arms: Floats) -> Strata:
        return Strata.of(*arms, whole_rows=self.shared_seeds)

    def interval(
        self, strata: Strata, statistic: Statistic, count: int, scale: Scale = "unbounded"
    ) -> tuple[Floats, str]:
        """The estimate, the low end and the high end along a first axis, and the method's name."""
        estimate, low, high, name = bootstrap(
            strata, statistic, alpha=self.alpha, resamples=count, seed=self.seed, scale=scale
        ).by(self.method)
        return np.stack([estimate, low, high]), name


def four_aggregates(
    arm: Floats, how: Resampling, *, gamma: float, sign: int
) -> dict[str, tuple[Floats, str]]:
    """Each of `AGGREGATES`, as `Resampling.interval` gives it."""

    def centres(batch: Floats) -> Floats:
        parts = aggregates.batch_median, aggregates.batch_iqm, aggregates.batch_mean
        return np.stack([part(batch) for part in parts], axis=-1)

    def counted_centres(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
        [means] = counted.task_means(scores[None], groups, counts)
        ordered, tasks = np.sort(means.copy(), axis=-1), means.shape[-1]
        medians = (ordered[:, (tasks - 1) // 2] + ordered[:, tasks // 2]) / 2
        return np.stack([medians, counted.iqms(scores, groups, counts), means.mean(axis=-1)], -1)

    def counted_mean(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
        return counted.task_means(scores[None], groups, counts)[0].mean(axis=-1)

    three, name = how.interval(
        how.strata(arm), Counted(centres, counted_centres), how.of_aggregates
    )
    shortfalls = how.strata(np.maximum(sign * (gamma - arm), 0.0))
    gap = how.interval(
        shortfalls, Counted(aggregates.batch_mean, counted_mean), how.of_aggregates, "positive"
    )
    return dict(zip(AGGREGATES, [*((row, name) for row in three.T), gap], strict=True))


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
    return how.interval(strata, statistic, how.of_others)


def rank_shares(arms: Sequence[Floats], how: Resampling, *, sign: int) -> Floats:
    """Arms × ranks: how often each arm's mean has each rank, over tasks and resamples.

    Arms that tie share their ranks equally.
    """
    rng = generator(how.seed, "ranks")
    statistic = Counted(
        aggregates.task_means, lambda scores, *drawn: counted.task_means(scores[None], *drawn)[0]
    )
    means = sign * np.stack(
        [how.strata(arm).replicate(statistic, how.of_others, rng) for arm in arms]
    )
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


def not_shown_worse(samples: Sequence[Floats], *, alpha: float, sign: int) -> list[bool]:
    """For each arm's runs on one task, whether Welch's test leaves it level with the best mean.

    The best was chosen by these same runs, so Holm's method corrects for every pair of arms.
    """
    pairs = list(itertools.combinations(range(len(samples)), 2))
    pvalues = [_unpaired_p(samples[a], samples[b]) for a, b in pairs]
    apart = {
        pair
        for pair, p in zip(pairs, adjust(pvalues, "holm", len(pairs)), strict=True)
        if p <= alpha
    }
    best = int(np.argmax([sign * sample.mean() for sample in samples]))
    return [(min(arm, best), max(arm, best)) not in apart for arm in range(len(samples))]


def _unpaired_p(first: Floats, second: Floats) -> float:
    if np.ptp(first) == np.ptp(second) == 0 and first[0] != second[0]:
        # With no spread there is no t, but the permutation test is exact.
        return min(1.0, 2 / math.comb(len(first) + len(second), len(first)))
    return student(first, second).tails(0.0).two_sided
