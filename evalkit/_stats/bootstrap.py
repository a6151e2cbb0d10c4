"""Stratified bootstrap intervals: of aggregates, performance profiles and learning curves."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError
from evalkit._stats import aggregates, one_arm, range_bound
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
from evalkit._stats.claims import HoldsFor
from evalkit._stats.counted import Counted, Counts
from evalkit._stats.inference import hull
from evalkit._stats.resampling import Method, Scale, Statistic, Strata, bootstrap
from evalkit._stats.results import Band, Estimate
from evalkit._stats.student import WhereDefined
from evalkit._text import message

_BATCHED: dict[Callable[..., Any], Callable[..., Floats]] = {
    aggregates.iqm: aggregates.batch_iqm,
    aggregates.task_mean: aggregates.batch_mean,
    aggregates.task_median: aggregates.batch_median,
    aggregates.optimality_gap: aggregates.batch_gap,
}
#: Draws of the range bound at each step of a curve.
CURVE_DRAWS = 999


def stratified_bootstrap(
    scores: Scores,
    statistic: Callable[..., float] = aggregates.iqm,
    *,
    control: Scores | None = None,
    paired: bool = False,
    shared_seeds: bool = False,
    one_agent: bool = False,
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
    one_agent
        Whether a row is one trained agent, scored on every task. Otherwise each run is an agent.
    method
        ``"percentile"`` is rliable's interval, which is too narrow with few runs. ``"expanded"``
        widens it for that. ``"default"`` also allows for a run like the worst one seen, except for
        a statistic of your own. The result's `holds_for` says what the interval is about.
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
    holds_for: HoldsFor = "all-runs" if proportion else "observed-range"
    if method == "default" and _aggregate(statistic):
        arms = [score_matrix(scores)] if control is None else [first, second]
        how: dict[str, Any] = {"alpha": 1 - confidence_level, "seed": seed, "paired": paired}
        (low, high), holds_for = _robust(statistic, arms, (low, high), one_agent=one_agent, **how)
        name = "robust"
    if low == high and holds_for != "all-runs":
        _warn_of_no_width(strata, confidence_level)
    return Estimate(
        estimate=float(estimate),
        low=float(low),
        high=float(high),
        confidence_level=confidence_level,
        method=name,
        holds_for=holds_for,
    )


def performance_profile(
    scores: Scores,
    thresholds: ArrayLike,
    *,
    average_runs: bool = False,
    shared_seeds: bool = False,
    one_agent: bool = False,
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
    one_agent
        Whether a row is one trained agent, scored on every task. Otherwise each run is an agent.
    method
        ``"percentile"`` is rliable's interval, which is too narrow with few runs. ``"expanded"``
        widens it for that. ``"default"`` also allows for a run like the worst one seen, except for
        a statistic of your own. The result's `holds_for` says what the interval is about.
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
    strata = Strata.of(matrix := score_matrix(scores), whole_rows=shared_seeds)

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
    if method == "default" and not average_runs and strata.fewest > 1:
        runs = (~np.isnan(matrix)).sum(axis=0)
        shares = (matrix[..., None] > bars).sum(axis=0) / runs[:, None]
        count = range_bound.effective_agents(matrix, one_agent)
        ends = range_bound.share_ends(shares, runs, count, 1 - confidence_level)
        low, high, name = np.minimum(low, ends[0]), np.maximum(high, ends[1]), "robust"
    if method != "percentile":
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
        holds_for="observed-range" if average_runs else "all-runs",
    )


def sample_efficiency_curve(
    steps: ArrayLike,
    scores: ArrayLike,
    statistic: Callable[..., float] = aggregates.iqm,
    *,
    shared_seeds: bool = False,
    one_agent: bool = False,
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
    one_agent
        Whether a row is one trained agent, scored on every task. Otherwise each run is an agent.
    method
        ``"percentile"`` is rliable's interval, which is too narrow with few runs. ``"expanded"``
        widens it for that. ``"default"`` also allows for a run like the worst one seen, except for
        a statistic of your own. The result's `holds_for` says what the interval is about.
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
    points, holds_for = [], "observed-range"
    for step in range(len(x)):
        strata = Strata.of(matrix := score_matrix(curves[..., step]), whole_rows=shared_seeds)
        batched = _batched(statistic, curves[..., step])
        *point, name = _interval(
            strata, batched, method, confidence_level, n_resamples, seed, _scale(statistic)
        )
        if method == "default" and _aggregate(statistic):
            how: dict[str, Any] = {
                "alpha": 1 - confidence_level,
                "seed": seed,
                "one_agent": one_agent,
            }
            point[1:], holds_for = _robust(statistic, [matrix], point[1:], **how, draws=CURVE_DRAWS)
            name = "robust"
        points.append(point)
    warn_if_few(strata.fewest)
    estimate, low, high = np.array(points).T
    if low[-1] == high[-1] and holds_for != "all-runs":
        _warn_of_no_width(strata, confidence_level)
    return Band(
        x=x,
        estimate=estimate,
        low=low,
        high=high,
        confidence_level=confidence_level,
        method=name,
        holds_for=holds_for,
    )


def _aggregate(statistic: Callable[..., float]) -> Callable[..., float] | None:
    """Return which of our aggregates a statistic is, or None for one of the caller's own."""
    function = getattr(statistic, "func", statistic)
    is_ours = function in _BATCHED or function is aggregates.probability_of_improvement
    return function if is_ours else None


def _robust(
    statistic: Callable[..., float],
    arms: list[Floats],
    resampled: Any,
    *,
    alpha: float,
    seed: int,
    one_agent: bool,
    paired: bool = False,
    draws: int = 0,
) -> tuple[Any, HoldsFor]:
    """Return an aggregate's default interval, given the bootstrap's, and what it holds for."""
    aggregate = _aggregate(statistic)
    how: dict[str, Any] = {"paired": paired, "seed": seed}
    if aggregate is aggregates.iqm:
        bound = range_bound.of_iqms(arms, one_agent=one_agent, alpha=alpha, draws=draws, **how)
        return hull(resampled, bound.interval(alpha)), range_bound.iqm_holds_for(
            arms, one_agent, alpha
        )
    if aggregate is aggregates.probability_of_improvement:
        low, high = range_bound.of_improvement(*arms, one_agent=one_agent, **how).interval(alpha)
        return hull(resampled, (low + 0.5, high + 0.5)), "all-runs"
    if aggregate is aggregates.task_median:
        ends = (
            one_arm.of_median(arms[0], alpha)
            if len(arms) == 1
            else range_bound.of_medians(*arms, **how).interval(alpha)
        )
        return hull(resampled, ends), "observed-range"
    if is_gap := aggregate is aggregates.optimality_gap:
        gamma = getattr(statistic, "keywords", {}).get("gamma", 1.0)
        arms = [np.maximum(gamma - arm, 0.0) for arm in arms]
    if len(arms) == 1:
        return (one_arm.of_gap if is_gap else one_arm.of_mean)(
            arms[0], alpha, seed
        ), "observed-range"
    if paired:
        return one_arm.of_mean(arms[0] - arms[1], alpha, seed), "observed-range"
    parts = [*range_bound.terms(arms[0]), *range_bound.terms(arms[1], -1)]
    tests = range_bound.of_means(parts, None, seed), WhereDefined(range_bound.welch(parts, 0.0))
    return hull(resampled, *(test.interval(alpha) for test in tests)), "observed-range"


def _warn_of_no_width(strata: Strata, confidence_level: float) -> None:
    share = f"{range_bound.unseen_share(strata.fewest, 1 - confidence_level):.0%}"
    warnings.warn(str(message("stats.no_width", n=strata.fewest, share=share)), stacklevel=3)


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
