"""The range bound: the runs that were seen, and one more at the unfavourable end of their range.

To n values add a copy of the lowest, and weigh all n + 1 by a flat Dirichlet draw. A quantile of
the weighted statistic is the lower confidence bound, and the upper one mirrors it. With known
limits in place of the observed range, this is Gaffke's bound. Its level is measured, not proved:
see docs/calibration.md.

Scores are runs × tasks, with NaN for a run that a task lacks.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from evalkit._random import generator
from evalkit._stats import aggregates
from evalkit._stats.bounded import Gaffke, Melded, beta_approximation
from evalkit._stats.checks import Floats
from evalkit._stats.claims import AGENTS_FOR_IQM, HoldsFor
from evalkit._stats.inference import ROUNDING, TestResult
from evalkit._stats.student import Student, satterthwaite

Limits = tuple[float, float] | None

#: Up to this many runs, the exact distribution of a weighted mean is used for many columns at once.
_EXACT_RUNS = 60
#: With more agents than this, an IQM or a probability is taken to be linear in the weights.
_LINEAR_AGENTS = 128


def unseen_share(n: int, alpha: float) -> float:
    """Return the largest share of runs that could be worse than all of `n`, at level `alpha`."""
    return 1 - alpha ** (1 / n)


def chance_at_most(values: Floats, floor: Floats | float, null: Floats | float) -> Floats:
    """Return, for each column, the chance that its weighted mean with `floor` is at most `null`.

    That is the range bound's one-sided p for "the mean is above `null`".
    """
    n, floor = len(values), np.broadcast_to(floor, values.shape[1:])
    if n > _EXACT_RUNS:
        ceiling = np.maximum(values.max(axis=0), np.nextafter(floor, np.inf))
        shapes = beta_approximation(values.mean(axis=0), n * values.var(axis=0), n, floor, ceiling)
        return scipy.special.betainc(*shapes, np.clip((null - floor) / (ceiling - floor), 0, 1))
    # The weighted mean has a B-spline for its density. De Boor's recursion integrates it.
    knots = np.vstack([floor, np.sort(values, axis=0)]) - null
    chances = (knots <= 0).astype(np.float64)
    for order in range(1, n + 1):
        low, high = knots[:-order], knots[order:]
        share = np.clip(high / np.maximum(high - low, 1e-300), 0, 1)
        chances = chances[:-1] + share * (chances[1:] - chances[:-1])
    return chances[0]


def mean_ends(values: Floats, alpha: float, limits: Limits = None) -> Floats:
    """Return the range bound's two ends for each column's mean, within any known `limits`."""
    if values.shape[1] == 1:
        return np.array(of_one_mean(values[:, 0], limits).interval(alpha))[:, None]
    from scipy.optimize.elementwise import find_root

    both = np.hstack([values, -values])
    floors = np.repeat([limits[0], -limits[1]], values.shape[1]) if limits else both.min(axis=0)
    both = np.maximum(both, floors)
    spreads = both.max(axis=0) - floors
    varies = spreads > ROUNDING * np.abs(floors)
    shares = (both[:, varies] - floors[varies]) / spreads[varies]

    def excess(null: Floats, column: np.ndarray) -> Floats:
        # On the normal scale the chance is nearly linear in the null, so few steps are needed.
        chance = chance_at_most(shares[:, column], 0.0, null).clip(1e-30, 1 - 1e-15)
        return scipy.special.ndtri(chance) - scipy.special.ndtri(alpha / 2)

    ends = floors.astype(np.float64)
    if varies.any():
        columns, tolerances = np.arange(shares.shape[1]), {"xatol": 1e-8}
        found = find_root(excess, (-1e-9, 1.0), args=(columns,), tolerances=tolerances)
        ends[varies] += spreads[varies] * found.x.clip(0, 1)
    return ends.reshape(2, -1) * [[1], [-1]] + 0.0


def of_one_mean(values: Floats, limits: Limits = None) -> Gaffke:
    ends = limits or (float(values.min()), float(values.max()))
    return Gaffke(np.clip(values, *ends), ends)


class Term(NamedTuple):
    """An independent sample, and the weight of its mean in a sum."""

    values: Floats
    weight: float


def terms(scores: Floats, sign: int = 1) -> list[Term]:
    """Write the mean over tasks as a sum, with a term for each set of tasks that share seeds."""
    present = ~np.isnan(scores)
    if present.all():
        return [Term(scores.mean(axis=1), sign)]
    patterns, kinds = np.unique(present, axis=1, return_inverse=True)
    columns = (kinds.ravel() == kind for kind in range(patterns.shape[1]))
    return [
        Term(scores[seeds][:, tasks].mean(axis=1), sign * float(tasks.mean()))
        for seeds, tasks in zip(patterns.T, columns, strict=True)
    ]


def of_means(parts: Sequence[Term], limits: Limits, seed: int) -> TestResult:
    """Return the range bound of a weighted sum of means.

    Several samples are unlikely all to have missed a bad run, so each gets half an extra run at the
    end of its observed range. At known limits each gets a whole one.
    """
    if len(parts) == 1:
        return of_one_mean(parts[0].values, limits)
    draws, ends = _draws(sum(len(part.values) for part in parts)), np.zeros((2, 1))
    for at, (values, weight) in enumerate(parts):
        low, high = limits or (values.min(), values.max())
        weights = _dirichlet(len(values), 1.0 if limits else 0.5, draws, seed, at)
        means = low + (np.clip(values, low, high) - low) @ weights[:-1]
        both = weight * np.stack([means, means + (high - low) * weights[-1]])
        ends = ends + (both if weight > 0 else both[::-1])
    return Melded(*ends)


def difference_draws(first: Floats, second: Floats, draws: int) -> Floats:
    """Return the two-arm range bound of many simulated studies × seeds, as 2 × studies × draws."""
    ends = []
    for at, arm in enumerate((first, -second)):
        weights = _dirichlet(arm.shape[1], 0.5, draws, 0, at).astype(np.float32)
        extremes = np.stack([arm.min(axis=1), arm.max(axis=1)]).astype(np.float32)
        ends.append(arm.astype(np.float32) @ weights[:-1] + extremes[..., None] * weights[-1])
    return ends[0] + ends[1]


def welch(parts: Sequence[Term], magnitude: float) -> Student:
    """Return Welch's test of a weighted sum of means."""
    estimate = sum(weight * float(values.mean()) for values, weight in parts)
    sizes = np.array([len(values) for values, _ in parts])
    if sizes.min() < 2:
        return Student(estimate, math.inf, 0)
    variances = np.array([weight**2 * values.var(ddof=1) for values, weight in parts]) / sizes
    tolerance = ROUNDING * abs(estimate) + 4 * math.ulp(magnitude)
    df = float(satterthwaite(variances, sizes))
    return Student(estimate, math.sqrt(variances.sum()), df, tolerance)


def agents(scores: Floats, one_agent: bool) -> int:
    """Count the separately trained agents: one a run, or one a seed if it played every task."""
    return len(scores) if one_agent else int((~np.isnan(scores)).sum())


def effective_agents(scores: Floats, one_agent: bool) -> int:
    """Count the agents as if every task had as few runs as the one with the fewest.

    Tasks weigh equally, so an unseen run on that task would weigh the most.
    """
    fewest = int((~np.isnan(scores)).sum(axis=0).min())
    return fewest if one_agent else fewest * scores.shape[1]


def iqm_holds_for(arms: Sequence[Floats], one_agent: bool, alpha: float) -> HoldsFor:
    """Return "all-runs" if, at this level, too few agents can be unseen to move an IQM far."""
    fewest = min(effective_agents(arm, one_agent) for arm in arms)
    over_a_quarter = len(arms) * scipy.special.betainc(fewest, 1 / len(arms), 0.75)
    is_bounded = fewest >= AGENTS_FOR_IQM and over_a_quarter <= alpha / 2
    return "all-runs" if is_bounded else "observed-range"


def of_iqms(
    arms: Sequence[Floats],
    *,
    paired: bool,
    one_agent: bool,
    alpha: float,
    seed: int,
    draws: int = 0,
) -> Melded:
    """Return the range bound of one arm's IQM, or of the difference of two arms' IQMs.

    A share of all weight, as large as one more agent's, moves to the unfavourable end. That end is
    infinite if the bound can hold for all runs at the level `alpha`.
    """
    is_open = iqm_holds_for(arms, one_agent, alpha) == "all-runs"
    counts = [effective_agents(arm, one_agent) for arm in arms]
    is_linear, rng = min(counts) > _LINEAR_AGENTS, generator(seed, "range-bound", "iqm")
    draws = draws or (9_999 if is_linear else _draws(max(arm.size for arm in arms)))
    ends, influences = np.zeros((2, draws)), []
    for at, (arm, count) in enumerate(zip(arms, counts, strict=True)):
        scores = -arm if at else arm
        if len(arms) == 1:  # Even quantiles of Beta(1, count), so that chance opens no interval.
            unseen = 1 - ((np.arange(draws) + 0.5) / draws) ** (1 / count)
        else:
            unseen = rng.beta(0.5, count, draws)
        if is_linear:
            low, high = _quartiles(scores)
            influences.append(2 * np.clip(scores, low, high))
            shifts = 2 * np.array([low, high]) - aggregates.batch_mean(influences[-1])
            ends += aggregates.batch_iqm(scores) + np.outer(shifts, unseen)
        else:
            weights = _task_weights(arm, draws, seed, 0 if paired else at).reshape(draws, -1)
            ends[0] += _weighted_iqms(scores.ravel(), weights, unseen, is_open)
            ends[1] -= _weighted_iqms(-scores.ravel(), weights, unseen, is_open)
    if is_linear:
        ends += _deviation(influences, paired) * rng.standard_normal(draws)
    return Melded(*ends)


def of_medians(first: Floats, second: Floats, *, paired: bool, seed: int) -> Melded:
    """Return the range bound of the difference of two medians of the tasks' means."""
    draws = _draws(max(first.size, second.size))
    rng, ends = generator(seed, "range-bound", "median"), np.zeros((2, draws))
    for at, scores in enumerate((first, -second)):
        weights = _task_weights(scores, draws, seed, 0 if paired else at)
        means = scores.shape[1] * np.einsum("drt,rt->dt", weights, np.nan_to_num(scores))
        unseen = rng.beta(0.5, (~np.isnan(scores)).sum(axis=0), means.shape)
        for side, end in enumerate((np.nanmin(scores, axis=0), np.nanmax(scores, axis=0))):
            ends[side] += np.median(means + unseen * (end - means), axis=1)
    return Melded(*ends)


def of_improvement(
    first: Floats, second: Floats, *, paired: bool, one_agent: bool, seed: int
) -> Melded:
    """Return the range bound of the probability of improvement, less one half.

    One more agent in the smaller arm loses to every rival, or beats every one.
    """
    count = min(effective_agents(arm, one_agent) for arm in (first, second))
    rng, tasks = generator(seed, "range-bound", "improvement"), first.shape[1]
    if max(first.size, second.size) > _LINEAR_AGENTS * (1 if count > _LINEAR_AGENTS else 16):
        deviation = _deviation([_placements(first, second), -_placements(second, first)], paired)
        chances = aggregates.batch_improvement(first, second)
        chances = np.clip(chances + deviation * rng.standard_normal(9_999), 0, 1)
    else:
        draws = _draws(max(first.size, second.size))
        wins = np.nan_to_num(np.sign(first.T[:, :, None] - second.T[:, None, :]) + 1) / 2
        ours = _task_weights(first, draws, seed, 0).transpose(2, 0, 1)
        theirs = _task_weights(second, draws, seed, 0 if paired else 1).transpose(2, 0, 1)
        chances = tasks * ((ours @ wins) * theirs).sum(axis=(0, 2))
    kept = 1 - rng.beta(1, count, len(chances))
    return Melded(kept * chances - 0.5, 0.5 - kept * (1 - chances))


def share_ends(shares: Floats, runs: np.ndarray, count: int, alpha: float) -> Floats:
    """Return the range bound of a share of runs, from tasks × thresholds of the tasks' shares.

    `runs` are each task's, and `count` the agents. The bound is the beta distribution with the
    moments of the weighted share, so on one task it is Clopper and Pearson's.
    """
    variance = (shares * (1 - shares) / (runs[:, None] + 1)).sum(axis=0) / len(shares) ** 2
    both = np.stack([shares.mean(axis=0), 1 - shares.mean(axis=0)]).clip(0, 1)
    mean = np.maximum(both, 1e-12) * count / (count + 1)
    spread = (variance + np.maximum(both, 1e-12) ** 2) * count / (count + 2) - mean**2
    size = np.maximum(mean * (1 - mean) / spread - 1, 1e-12)
    lows = scipy.special.betaincinv(mean * size, (1 - mean) * size, alpha / 2)
    low, high = np.minimum(lows, both)
    return np.stack([low, 1 - high])


def _draws(runs: int) -> int:
    return min(99_999, max(1_999, 2_000_000 // runs))


@lru_cache(maxsize=8)
def _dirichlet(n: int, extra: float, draws: int, seed: int, arm: int) -> Floats:
    """Return (n + 1) × draws of weights. The last row is that of `extra` unseen runs."""
    rng = generator(seed, "range-bound", "mean", arm)
    weights = np.vstack([rng.standard_exponential((n, draws)), rng.gamma(extra, size=draws)])
    return weights / weights.sum(axis=0)


def _task_weights(scores: Floats, draws: int, seed: int, arm: int) -> Floats:
    """Return draws × runs × tasks of weights: a flat Dirichlet in each task, and tasks equal."""
    present = ~np.isnan(scores)
    return _cached_task_weights(present.tobytes(), present.shape, draws, seed, arm)


@lru_cache(maxsize=2)
def _cached_task_weights(
    present: bytes, shape: tuple[int, int], draws: int, seed: int, arm: int
) -> Floats:
    weights = generator(seed, "range-bound", "tasks", arm).standard_exponential((draws, *shape))
    weights *= np.frombuffer(present, bool).reshape(shape)
    return weights / (weights.sum(axis=1, keepdims=True) * shape[1])


def _weighted_iqms(scores: Floats, weights: Floats, unseen: Floats, is_open: bool) -> Floats:
    """Return each draw's IQM, after the share `unseen` of its weight has moved to the floor."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    values, moved = scores[order], unseen[:, None]
    below = moved + (1 - moved) * weights[:, order[:-1]].cumsum(axis=1)
    # Each gap between neighbouring scores counts with the part of the middle half that is above it.
    iqms = values[0] + 2 * (0.75 - below.clip(0.25, 0.75)) @ np.diff(values)
    return np.where(is_open & (unseen > 0.25), -np.inf, iqms)


def _quartiles(scores: Floats) -> tuple[float, float]:
    present = ~np.isnan(scores)
    values, weights = scores[present], (present / present.sum(axis=0))[present]
    low, high = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    return float(low), float(high)


def _placements(scores: Floats, rivals: Floats) -> Floats:
    """Return the share of its task's rivals that each run beats. A tie counts as half."""
    shares = np.empty(scores.shape)
    for task, (own, other) in enumerate(zip(scores.T, rivals.T, strict=True)):
        other = np.sort(other[~np.isnan(other)])
        beaten = np.searchsorted(other, own, "left") + np.searchsorted(other, own, "right")
        shares[:, task] = beaten / (2 * len(other))
    return np.where(np.isnan(scores), np.nan, shares)


def _deviation(influences: Sequence[Floats], paired: bool) -> float:
    """Return the standard deviation, over Dirichlet weights, of a sum of arms' means over tasks."""
    variance = 0.0
    for values in [np.sum(influences, axis=0)] if paired else influences:
        runs = (~np.isnan(values)).sum(axis=0)
        squares = aggregates.task_means((values - aggregates.task_means(values)) ** 2)
        variance += float((squares / (runs + 1)).sum()) / values.shape[1] ** 2
    return math.sqrt(variance)
