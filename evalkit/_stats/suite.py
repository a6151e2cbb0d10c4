"""What is reported of arms on a suite of tasks, after Agarwal et al. (2021).

An arm is runs × tasks, with NaN for a run that a task lacks. With `sign` −1, lower is better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit._stats import aggregates, counted, one_arm
from evalkit._stats.bootstrap import CURVE_DRAWS
from evalkit._stats.checks import Floats
from evalkit._stats.claims import HoldsFor
from evalkit._stats.counted import Counted, Counts
from evalkit._stats.inference import hull
from evalkit._stats.range_bound import Limits, iqm_holds_for
from evalkit._stats.resampling import Bootstrap, Method, Strata, bootstrap, sized_bootstrap
from evalkit._stats.results import Bounds

#: Resamples for profiles, curves and probabilities, as in rliable's examples.
RESAMPLES = 2_000


@dataclass(frozen=True, kw_only=True)
class Resampling:
    """How the intervals of one result are made."""

    #: Whether a row is drawn whole, with its runs on all tasks. Otherwise each task is drawn alone.
    whole_rows: bool = True
    method: Method = "default"
    alpha: float = 0.05
    seed: int = 0
    #: Whether each seed is one trained agent, scored on every task. Otherwise each run is one.
    one_agent: bool = False

    def strata(self, *arms: Floats) -> Strata:
        return Strata.of(*arms, whole_rows=self.whole_rows)

    def interval(self, found: Bootstrap) -> tuple[Floats, str]:
        """Return the estimate and the interval's ends along a first axis, and the method's name."""
        estimate, low, high, name = found.by(self.method)
        return np.stack([estimate, low, high]), name


class Aggregate(NamedTuple):
    estimate: float
    low: float
    high: float
    method: str
    holds_for: HoldsFor = "observed-range"


def centres(
    arm: Floats, how: Resampling, names: Sequence[str], limits: Limits = None
) -> dict[str, Aggregate]:
    """Return an arm's "median", "iqm" or "mean". `limits` are those of a seed's mean score.

    They share their resamples, so an interval does not depend on which others are asked for.
    """
    if how.method != "default":
        return _resampled_centres(arm, how, names)
    resampled = [name for name in names if name != "mean"]
    found = _resampled_centres(arm, how, resampled) if resampled else {}
    if "median" in found:
        ends = hull(found["median"][1:3], one_arm.of_median(arm, how.alpha))
        found["median"] = Aggregate(found["median"].estimate, *ends, "robust")
    if "iqm" in found:
        bound = one_arm.of_iqm(arm, how.alpha, how.seed, one_agent=how.one_agent)
        scope = iqm_holds_for([arm], how.one_agent, how.alpha)
        found["iqm"] = Aggregate(
            found["iqm"].estimate, *hull(found["iqm"][1:3], bound), "robust", scope
        )
    if "mean" in names:
        found["mean"] = _of_mean(arm, one_arm.of_mean(arm, how.alpha, how.seed, limits), limits)
    return found


def _of_mean(values: Floats, ends: Bounds, limits: Limits) -> Aggregate:
    mean = float(aggregates.batch_mean(values))
    if limits:
        return Aggregate(mean, *ends, "bounded", "all-runs")
    return Aggregate(mean, *ends, "robust")


def _resampled_centres(arm: Floats, how: Resampling, names: Sequence[str]) -> dict[str, Aggregate]:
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
    return {
        name: Aggregate._make([*row, method, "observed-range"])
        for name, row in zip(names, numbers.T.tolist(), strict=True)
    }


def optimality_gap(
    arm: Floats, how: Resampling, limits: Limits = None, *, gamma: float, sign: int
) -> Aggregate:
    """Return an arm's mean shortfall from `gamma`."""
    shortfalls = np.maximum(sign * (gamma - arm), 0.0)
    if how.method == "default":
        ends = limits and (0.0, max(0.0, *(sign * (gamma - end) for end in limits)))
        return _of_mean(shortfalls, one_arm.of_gap(shortfalls, how.alpha, how.seed, ends), ends)
    resampled = sized_bootstrap(
        how.strata(shortfalls),
        aggregates.batch_mean,
        alpha=how.alpha,
        seed=how.seed,
        scale="positive",
    )
    numbers, method = how.interval(resampled)
    return Aggregate._make([*numbers.tolist(), method, "observed-range"])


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
    band, method = how.interval(
        bootstrap(strata, statistic, alpha=how.alpha, resamples=RESAMPLES, seed=how.seed)
    )
    if how.method != "default":
        return band, method
    for step, scores in enumerate(np.moveaxis(curves, -1, 0)):
        bound = one_arm.of_iqm(
            scores, how.alpha, how.seed, one_agent=how.one_agent, draws=CURVE_DRAWS
        )
        band[1:, step] = hull(band[1:, step].tolist(), bound)
    return band, "robust"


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
