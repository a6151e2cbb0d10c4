"""Stratified bootstrap intervals: of aggregates, performance profiles and learning curves."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError
from evalkit._stats import aggregates
from evalkit._stats.checks import (
    Floats,
    Scores,
    finite,
    one_of,
    probability,
    score_matrix,
    warn_if_few,
    whole,
)
from evalkit._stats.counted import Counted, Counts
from evalkit._stats.resampling import Method, Scale, Statistic, Strata, bootstrap
from evalkit._stats.results import Band, Estimate
from evalkit._text import message

_BATCHED: dict[Callable[..., Any], Callable[..., Floats]] = {
    aggregates.iqm: aggregates.batch_iqm,
    aggregates.task_mean: aggregates.batch_mean,
    aggregates.task_median: aggregates.batch_median,
    aggregates.optimality_gap: aggregates.batch_gap,
}


def stratified_bootstrap(
    scores: Scores,
    statistic: Callable[..., float] = aggregates.iqm,
    *,
    control: Scores | None = None,
    paired: bool = False,
    shared_seeds: bool = False,
    method: Method = "default",
    confidence_level: float = 0.95,
    n_resamples: int = 50_000,
    seed: int = 0,
) -> Estimate:
    """A statistic of runs × tasks with its interval, by resampling the runs within each task.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.
    statistic
        Any function from scores to a number, such as `iqm`.
    control
        A second arm's scores. The result is then the statistic of `scores` minus that of `control`,
        or their `probability_of_improvement`.
    paired
        Whether a row is the same seed in both arms.
    shared_seeds
        Whether a row is one seed on all tasks. Rows are then resampled whole.
    method
        ``"default"`` widens the percentile interval for few runs. ``"percentile"`` is rliable's
        interval, which is too narrow then.
    confidence_level
        The share of studies in which the interval should hold the truth.
    n_resamples
        How many resamples to draw.
    seed
        Of the resampling. The same seed gives the same interval.

    Returns
    -------
    Estimate
        With `estimate`, `low`, `high`, `confidence_level` and `method`.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> evalkit.stratified_bootstrap([[1, 4], [2, 5], [3, 6], [2, 4], [1, 6]]).estimate
    3.3333333333333335
    """
    proportion = statistic is aggregates.probability_of_improvement
    if control is None:
        if proportion or paired:
            raise InputError("That compares two arms. Give the other one as control=.")
        strata = Strata.of(score_matrix(scores), whole_rows=shared_seeds)
        batched, scale = _batched(statistic, scores), _scale(statistic)
    else:
        first, second = aggregates.same_tasks(scores, control)
        strata, tasks = _two_arms(first, second, paired, shared_seeds), first.shape[1]
        of_arm, scale = _batched(statistic, scores), "proportion" if proportion else "unbounded"

        def batched(both: Floats) -> Floats:
            ours, theirs = both[..., : len(first), :tasks], both[..., : len(second), tasks:]
            if proportion:
                return aggregates.batch_improvement(ours, theirs)
            return of_arm(ours) - of_arm(theirs)

    warn_if_few(strata.fewest)
    estimate, low, high, name = _interval(
        strata, batched, method, confidence_level, n_resamples, seed, scale
    )
    if np.ndim(estimate):
        raise InputError("statistic must return one number. Call this once for each of several.")
    if low == high:
        _warn_of_no_width(strata)
    return Estimate(
        estimate=float(estimate),
        low=float(low),
        high=float(high),
        confidence_level=confidence_level,
        method=name,
    )


def performance_profile(
    scores: Scores,
    thresholds: ArrayLike,
    *,
    average_runs: bool = False,
    shared_seeds: bool = False,
    method: Method = "default",
    confidence_level: float = 0.95,
    n_resamples: int = 2_000,
    seed: int = 0,
) -> Band:
    """The share of runs that score above each threshold, with an interval at each.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.
    thresholds
        The scores at which the profile is taken.
    average_runs
        Give the share of tasks whose mean is above, in place of the share of runs.
    shared_seeds
        Whether a row is one seed on all tasks. Rows are then resampled whole.
    method
        ``"default"`` widens the percentile interval for few runs. ``"percentile"`` is rliable's
        interval, which is too narrow then.
    confidence_level
        The share of studies in which the interval should hold the truth.
    n_resamples
        How many resamples to draw.
    seed
        Of the resampling. The same seed gives the same interval.

    Returns
    -------
    Band
        With the arrays `x`, `estimate`, `low` and `high`, and `to_frame()`.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> evalkit.performance_profile([0.1, 0.4, 0.6, 0.7, 0.9], [0.0, 0.5]).estimate
    array([1. , 0.6])
    """
    bars = finite(thresholds, "thresholds")
    strata = Strata.of(score_matrix(scores), whole_rows=shared_seeds)

    def profile(batch: Floats) -> Floats:
        if average_runs:
            batch = aggregates.task_means(batch)[..., None, :]
        present = ~np.isnan(batch)
        weights = present / present.sum(axis=-2, keepdims=True) / batch.shape[-1]
        passed = (
            np.searchsorted(np.sort(bars), batch)
            + (len(bars) + 1) * np.arange(len(batch))[:, None, None]
        )
        mass = np.bincount(passed.ravel(), weights.ravel(), len(batch) * (len(bars) + 1))
        above = mass.reshape(len(batch), -1)[:, ::-1].cumsum(axis=1)[:, ::-1]
        return (above[:, 1:] / above[:, :1])[:, np.argsort(np.argsort(bars))]

    def counted_profile(scores: Floats, groups: NDArray[np.intp], counts: Counts) -> Floats:
        # Whole numbers, which single precision holds exactly.
        passed = (scores.T.reshape(-1, 1) > bars).astype(np.float32)
        drawn = counts[groups].reshape(scores.size, -1).astype(np.float32)
        return (drawn.T @ passed).astype(np.float64) / scores.size

    warn_if_few(strata.fewest)
    statistic = profile if average_runs else Counted(profile, counted_profile)
    estimate, low, high, name = _interval(
        strata, statistic, method, confidence_level, n_resamples, seed, "proportion"
    )
    if method == "default":
        # A profile cannot rise, so an upper end holds at all higher thresholds too, and a lower
        # end at all lower ones. That trims the spikes at points whose resamples hardly vary.
        order = np.argsort(bars)
        high[order] = np.minimum.accumulate(high[order])
        low[order] = np.maximum.accumulate(low[order][::-1])[::-1]
    return Band(
        x=bars,
        estimate=estimate,
        low=low,
        high=high,
        confidence_level=confidence_level,
        method=name,
    )


def sample_efficiency_curve(
    steps: ArrayLike,
    scores: ArrayLike,
    statistic: Callable[..., float] = aggregates.iqm,
    *,
    shared_seeds: bool = False,
    method: Method = "default",
    confidence_level: float = 0.95,
    n_resamples: int = 2_000,
    seed: int = 0,
) -> Band:
    """A statistic at each checkpoint, with an interval at each.

    Each interval holds on its own. `simultaneous_band` gives one that holds for the whole curve.

    Parameters
    ----------
    steps
        The checkpoints.
    scores
        Runs × tasks × steps, or runs × steps. Mask the runs that a task lacks.
    statistic
        Any function from one checkpoint's scores to a number.
    shared_seeds
        Whether a row is one seed on all tasks. Rows are then resampled whole.
    method
        ``"default"`` widens the percentile interval for few runs. ``"percentile"`` is rliable's
        interval, which is too narrow then.
    confidence_level
        The share of studies in which the interval should hold the truth.
    n_resamples
        How many resamples to draw.
    seed
        Of the resampling. The same seed gives the same interval.

    Returns
    -------
    Band
        With the arrays `x`, `estimate`, `low` and `high`, and `to_frame()`.

    Examples
    --------
    >>> evalkit.sample_efficiency_curve([10, 20], [[1, 2], [2, 3], [3, 4], [4, 5], [5, 6]]).estimate
    array([3., 4.])
    """
    x = finite(steps, "steps")
    curves: np.ma.MaskedArray = np.ma.asarray(scores)
    if curves.ndim not in (2, 3) or curves.shape[-1] != len(x):
        raise InputError(
            f"scores has the shape {curves.shape}. It must be runs × tasks × {len(x)} steps."
        )
    points = []
    for step in range(len(x)):
        strata = Strata.of(score_matrix(curves[..., step]), whole_rows=shared_seeds)
        batched = _batched(statistic, curves[..., step])
        *point, name = _interval(
            strata, batched, method, confidence_level, n_resamples, seed, _scale(statistic)
        )
        points.append(point)
    warn_if_few(strata.fewest)
    estimate, low, high = np.array(points).T
    if low[-1] == high[-1]:
        _warn_of_no_width(strata)
    return Band(
        x=x, estimate=estimate, low=low, high=high, confidence_level=confidence_level, method=name
    )


def _warn_of_no_width(strata: Strata) -> None:
    varies = (np.nanmax(strata.values, axis=0) > np.nanmin(strata.values, axis=0)).any()
    warnings.warn(str(message("stats.no_width" if varies else "stats.no_spread")), stacklevel=3)


def _two_arms(first: Floats, second: Floats, paired: bool, shared_seeds: bool) -> Strata:
    if not paired:
        return Strata.of(first, second, whole_rows=shared_seeds)
    if first.shape != second.shape or (np.isnan(first) != np.isnan(second)).any():
        raise InputError("The arms have different runs, so they are not pairs. Set paired=False.")
    if shared_seeds:
        return Strata.of(np.hstack([first, second]), whole_rows=True)
    ours, theirs = (Strata.of(arm, whole_rows=False) for arm in (first, second))
    return Strata(np.hstack([ours.values, theirs.values]), np.tile(ours.groups, 2), ours.sizes)


def _scale(statistic: Callable[..., float]) -> Scale:
    is_gap = getattr(statistic, "func", statistic) is aggregates.optimality_gap
    return "positive" if is_gap else "unbounded"


def _batched(statistic: Callable[..., float], like: Scores) -> Statistic:
    """The statistic over a batch. One of the caller's own is given each resample in turn."""
    if not callable(statistic):
        raise InputError(f"statistic is {statistic!r}. Give a function, such as evalkit.iqm.")
    if statistic in _BATCHED:
        return _BATCHED[statistic]
    if isinstance(statistic, functools.partial) and statistic.func in _BATCHED:
        return functools.partial(_BATCHED[statistic.func], **statistic.keywords)
    one_axis = np.ndim(like) == 1  # type: ignore[arg-type]

    def one_by_one(batch: Floats) -> Floats:
        samples = np.ma.masked_invalid(batch) if np.isnan(batch).any() else batch
        values = [statistic(sample[:, 0] if one_axis else sample) for sample in samples]
        if not np.isfinite(values).all():
            raise InputError("statistic gave NaN or infinity on the scores or on a resample.")
        return np.array(values, dtype=np.float64)

    return one_by_one


def _interval(
    strata: Strata,
    statistic: Statistic,
    method: Method,
    confidence_level: float,
    n_resamples: int,
    seed: int,
    scale: Scale,
) -> tuple[Floats, Floats, Floats, str]:
    one_of(method, Method, "method")
    result = bootstrap(
        strata,
        statistic,
        alpha=1 - probability(confidence_level, "confidence_level"),
        resamples=whole(n_resamples, "n_resamples", 2),
        seed=whole(seed, "seed", 0),
        scale=scale,
    )
    return result.by(method)
