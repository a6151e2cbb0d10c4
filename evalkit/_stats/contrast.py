"""Two arms' scores and a claim, turned into an estimate, its intervals and its test."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.evidence import Evidence, Tails, effect_size
from evalkit._stats.rearrangement import Rearrangements
from evalkit._stats.resampling import Bootstrap, Scale, Statistic, Strata, bootstrap
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, student

#: With more seeds or deals than this, the bootstrap draws this many and rescales.
_MOST_RUNS = 2_000


@dataclass(frozen=True, kw_only=True)
class Contrast:
    treatment: float
    control: float
    interval: Bounds
    interval_method: str
    percentile: Bounds
    effect_size: float | None
    #: The claim's test, at any null.
    tails: Callable[[float], Tails]


def contrast(
    claim: Claim, treatment: Floats, control: Floats | float, *, alpha: float, seed: int = 0
) -> Contrast:
    """Compare seeds × tasks (NaN for a missing run) with another such matrix, or with a value.

    For a paired test, the two matrices have the same seeds in the same rows.
    """
    other = (
        control
        if isinstance(control, np.ndarray)
        else np.where(np.isnan(treatment), np.nan, control)
    )
    ours, theirs = map(float, sides(claim.aggregate, treatment, other))
    samples = [
        by_seed(arm) for arm in ([treatment - other] if claim.paired else [treatment, other])
    ]
    magnitude = float(max(np.nanmax(np.abs(arm)) for arm in (treatment, other)))
    resampled = _resample(claim, treatment, other, alpha, seed)
    offset = 0.5 if claim.aggregate == "probability-of-improvement" else 0.0
    intervals = {"percentile": Bounds(*(resampled.percentile - offset).tolist())}

    if claim.aggregate != "mean":
        default = resampled.method
        intervals[default] = Bounds(*(resampled.default - offset).tolist())
        tails = _tails_of_aggregate(claim, treatment, other, resampled, alpha, seed)
    else:
        test: Evidence = student(*samples, magnitude=magnitude)
        default, intervals["t"], tails = "t", test.interval(alpha), test.tails
        complete = not (np.isnan(treatment).any() or np.isnan(other).any())
        if claim.method.randomised:
            if complete or not isinstance(control, np.ndarray):
                test = claim.method.evidence(*samples, seed=seed, magnitude=magnitude)
                tails = test.tails
                if claim.interval == "default" and math.isfinite(
                    (ends := test.interval(alpha)).low
                ):
                    default, intervals[claim.test] = claim.test, ends
            else:
                tails = Rearrangements(treatment, other, "mean", claim.paired, seed).tails

    method = default if claim.interval == "default" else claim.interval
    return Contrast(
        treatment=ours,
        control=theirs if isinstance(control, np.ndarray) else control,
        interval=intervals[method],
        interval_method=method,
        percentile=intervals["percentile"],
        effect_size=effect_size(*samples),
        tails=tails,
    )


def resample_seeds(
    strata: Strata, statistic: Statistic, *, alpha: float, seed: int, scale: Scale = "unbounded"
) -> Bootstrap:
    """The bootstrap as findings use it: 50,000 resamples, or down to 2,000 of large data."""
    values = min(len(strata.values), _MOST_RUNS) * strata.values.shape[1]
    return bootstrap(
        strata,
        statistic,
        alpha=alpha,
        resamples=min(50_000, max(2_000, 10_000_000 // values)),
        seed=seed,
        scale=scale,
        most_runs=_MOST_RUNS,
    )


def by_seed(scores: Floats) -> Floats:
    """One value a seed, whose mean is the mean over tasks and whose spread gives its error.

    With no run missing, that is each seed's own mean over the tasks.
    """
    if not np.isnan(scores).any():
        return scores.mean(axis=1)
    runs, seeds = (~np.isnan(scores)).sum(axis=0), len(scores)
    if runs.min() < 2:
        return batch_mean(scores)[None]
    scale = np.sqrt(seeds * (seeds - 1) / (runs * (runs - 1)))
    return batch_mean(scores) + np.nan_to_num((scores - task_means(scores)) * scale).mean(axis=1)


def _resample(
    claim: Claim, treatment: Floats, control: Floats, alpha: float, seed: int
) -> Bootstrap:
    arms = [np.hstack([treatment, control])] if claim.paired else [treatment, control]
    tasks, proportion = treatment.shape[1], claim.aggregate == "probability-of-improvement"

    def statistic(both: Floats) -> Floats:
        ours, theirs = sides(claim.aggregate, both[..., :tasks], both[..., tasks:])
        return ours if proportion else ours - theirs

    strata = Strata.of(*arms, whole_rows=True)
    scale: Scale = "proportion" if proportion else "unbounded"
    return resample_seeds(strata, statistic, alpha=alpha, seed=seed, scale=scale)


def _tails_of_aggregate(
    claim: Claim, treatment: Floats, control: Floats, resampled: Bootstrap, alpha: float, seed: int
) -> Callable[[float], Tails]:
    shuffled = Rearrangements(treatment, control, claim.aggregate, claim.paired, seed)
    if claim.aggregate in ("iqm", "median"):
        return shuffled.tails
    # Shifting the scores does not shift a gap or a probability by as much. So a margin is tested
    # on the estimate's own scale, with the error that the default interval has on that side.
    estimate = float(np.subtract(*sides(claim.aggregate, treatment, control)))
    reach = np.abs(resampled.default - resampled.estimate)
    df = float(resampled.df)
    critical = Student(0.0, 1.0, df).interval(alpha).high

    def tails(null: float) -> Tails:
        if null == 0:
            return shuffled.tails(0.0)
        error = float(reach[int(null > estimate)]) / critical
        found = Student(estimate, error, df).tails(null)
        return Tails(*(max(p, 1 / shuffled.count) for p in found))

    return tails
