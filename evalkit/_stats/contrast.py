"""Two arms' scores and a claim, turned into an estimate, its intervals and its test."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.inference import Context, Tails, TestResult, effect_size
from evalkit._stats.rearrangement import PermutationTest
from evalkit._stats.resampling import Bootstrap, Scale, Statistic, Strata, bootstrap
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, student

#: With more seeds or deals than this, the bootstrap draws this many and rescales.
_MOST_RUNS = 2_000


@dataclass(frozen=True)
class Sample:
    """Seeds × tasks (NaN for a missing run), and another such matrix or a value to compare with.

    For a paired test, the two matrices have the same seeds in the same rows. Anything that is one
    number a seed can stand as `treatment` against the value 0.
    """

    claim: Claim
    treatment: Floats
    control: Floats | float
    #: Of the resampling.
    seed: int = 0

    @property
    def value(self) -> float | None:
        return None if isinstance(self.control, np.ndarray) else self.control

    @property
    def arms(self) -> tuple[Floats, Floats]:
        """The two matrices. A probability of improvement is one of being better, not higher."""
        if not isinstance(self.control, np.ndarray):
            return self.treatment, np.where(np.isnan(self.treatment), np.nan, self.control)
        sign = -1 if self.claim.turns_scores else 1
        return sign * self.treatment, sign * self.control

    @property
    def estimate(self) -> float:
        return float(np.subtract(*sides(self.claim.aggregate, *self.arms)))

    @property
    def by_seed(self) -> list[Floats]:
        """The differences if paired, and otherwise each arm's scores."""
        ours, theirs = self.arms
        return [by_seed(arm) for arm in ([ours - theirs] if self.claim.paired else [ours, theirs])]

    @property
    def context(self) -> Context:
        claim, bounds = self.claim, self.claim.bounds
        return Context(
            seed=self.seed,
            magnitude=float(max(np.nanmax(np.abs(arm)) for arm in self.arms)),
            bounds=claim.difference_bounds(self.value) if bounds and claim.paired else bounds,
            version=claim.version(claim.test),
        )

    def rows(self, chosen: np.ndarray) -> "Sample":
        """Some of the seeds, where the arms have the same ones."""
        control = self.control[chosen] if isinstance(self.control, np.ndarray) else self.control
        return Sample(self.claim, self.treatment[chosen], control, self.seed)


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


def contrast(sample: Sample, *, alpha: float) -> Contrast:
    """All that one look at a fixed number of seeds gives."""
    claim, (treatment, other), context = sample.claim, sample.arms, sample.context
    ours, theirs = map(float, sides(claim.aggregate, treatment, other))
    samples, resampled = sample.by_seed, _resample(claim, treatment, other, alpha, sample.seed)
    offset = 0.5 if claim.aggregate == "probability-of-improvement" else 0.0
    intervals = {"percentile": Bounds(*(resampled.percentile - offset).tolist())}

    if claim.aggregate != "mean":
        default = resampled.method
        intervals[default] = Bounds(*(resampled.default - offset).tolist())
        tails = _tails_of_aggregate(sample, resampled, alpha)
    else:
        default, intervals["t"] = (
            "t",
            student(*samples, magnitude=context.magnitude).interval(alpha),
        )
        complete = not (np.isnan(treatment).any() or np.isnan(other).any())
        if claim.method.randomised and not complete and sample.value is None:
            tails = _rearrangements(sample).tails
        else:
            test: TestResult = claim.method.evidence(*samples, context=context)
            tails, name = test.tails, claim.method.interval_name or claim.test
            if claim.interval == "default" and np.isfinite(ends := test.interval(alpha)).all():
                default, intervals[name] = name, ends

    method = default if claim.interval == "default" else claim.interval
    return Contrast(
        treatment=ours,
        control=theirs if sample.value is None else sample.value,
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


def _rearrangements(sample: Sample) -> PermutationTest:
    claim = sample.claim
    return PermutationTest(
        *sample.arms,
        claim.aggregate,
        claim.paired,
        sample.seed,
        studentise=claim.version(claim.test) > 1,
        break_ties=claim.version(claim.aggregate) > 1,
    )


def _tails_of_aggregate(
    sample: Sample, resampled: Bootstrap, alpha: float
) -> Callable[[float], Tails]:
    shuffled = _rearrangements(sample)
    if sample.claim.aggregate in ("iqm", "median"):
        return shuffled.tails
    # Shifting the scores does not shift a gap or a probability by as much. So a margin is tested
    # on the estimate's own scale, with the error that the default interval has on that side.
    estimate, reach = sample.estimate, np.abs(resampled.default - resampled.estimate)
    df = float(resampled.df)
    critical = Student(0.0, 1.0, df).interval(alpha).high

    def tails(null: float) -> Tails:
        if null == 0:
            return shuffled.tails(0.0)
        error = float(reach[int(null > estimate)]) / critical
        found = Student(estimate, error, df).tails(null)
        return Tails(*(max(p, 1 / shuffled.count) for p in found))

    return tails
