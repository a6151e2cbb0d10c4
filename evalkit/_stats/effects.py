"""The estimate, intervals and test of a difference between two arms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.inference import Context, Tails, TestResult, effect_size
from evalkit._stats.rearrangement import PermutationTest
from evalkit._stats.resampling import Bootstrap, Scale, Strata, sized_bootstrap
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, student


@dataclass(frozen=True)
class Sample:
    """Seeds × tasks (NaN for a missing run), and another such matrix or a value to compare with.

    For a paired test, the two matrices have the same seeds in the same rows. Anything that is one
    number a seed can stand as `treatment` against the value 0.
    """

    claim: Claim
    treatment: Floats
    control: Floats | float
    #: The seed of the resampling.
    seed: int = 0

    @property
    def value(self) -> float | None:
        return None if isinstance(self.control, np.ndarray) else self.control

    @property
    def arms(self) -> tuple[Floats, Floats]:
        """The two matrices. A probability of improvement is one of being better, not higher."""
        if not isinstance(self.control, np.ndarray):
            return self.treatment, np.where(np.isnan(self.treatment), np.nan, self.control)
        sign = -1 if self.claim.negates_scores else 1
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
        )

    def rows(self, chosen: np.ndarray) -> "Sample":
        """Return the sample of some seeds. The arms must have the same seeds."""
        control = self.control[chosen] if isinstance(self.control, np.ndarray) else self.control
        return Sample(self.claim, self.treatment[chosen], control, self.seed)


@dataclass(frozen=True, eq=False)
class Effect:
    """The analysis of a sample of fixed size. Each part is computed when it is first used."""

    sample: Sample
    alpha: float

    @cached_property
    def sides(self) -> tuple[float, float]:
        """The treatment's aggregate, and the control's or the value."""
        ours, theirs = map(float, sides(self.sample.claim.aggregate, *self.sample.arms))
        return ours, theirs if self.sample.value is None else self.sample.value

    @property
    def effect_size(self) -> float | None:
        return effect_size(*self.sample.by_seed)

    @property
    def percentile(self) -> Bounds:
        """The plain percentile bootstrap interval."""
        return self._centred(self._bootstrap.percentile)

    @cached_property
    def interval(self) -> tuple[Bounds, str]:
        """The interval that the claim asks for, and the name of its method."""
        sample, claim = self.sample, self.sample.claim
        if claim.interval == "percentile":
            return self.percentile, "percentile"
        if claim.aggregate != "mean":
            return self._centred(self._bootstrap.default), self._bootstrap.method
        if claim.interval == "default" and self._test_of_means is not None:
            ends = self._test_of_means.interval(self.alpha)
            if np.isfinite(ends).all():
                return ends, claim.method.interval_name or claim.test
        t = student(*sample.by_seed, magnitude=sample.context.magnitude)
        return t.interval(self.alpha), "t"

    def tails(self, null: float) -> Tails:
        """Return the one-sided p-values of the claim's test, at any null."""
        if self._test_of_means is not None:
            return self._test_of_means.tails(null)
        if null == 0 or self.sample.claim.aggregate in ("mean", "iqm", "median"):
            return self._permutations.tails(null)
        # Shifting the scores does not shift a gap or a probability by as much. So a margin is
        # tested on the estimate's own scale, with the default interval's error on that side.
        estimate, resampled = self.sample.estimate, self._bootstrap
        reach, df = np.abs(resampled.default - resampled.estimate), float(resampled.df)
        critical = Student(0.0, 1.0, df).interval(self.alpha).high
        found = Student(estimate, float(reach[int(null > estimate)]) / critical, df).tails(null)
        return Tails(*(max(p, 1 / self._permutations.count) for p in found))

    @cached_property
    def _test_of_means(self) -> TestResult | None:
        """None for other aggregates, and where missing runs call for permuting whole seeds."""
        sample, claim = self.sample, self.sample.claim
        has_gaps = sample.value is None and any(np.isnan(arm).any() for arm in sample.arms)
        if claim.aggregate != "mean" or (claim.method.randomised and has_gaps):
            return None
        return claim.method.run(*sample.by_seed, context=sample.context)

    @cached_property
    def _permutations(self) -> PermutationTest:
        sample, claim = self.sample, self.sample.claim
        return PermutationTest(*sample.arms, claim.aggregate, claim.paired, sample.seed)

    @property
    def _is_probability(self) -> bool:
        return self.sample.claim.aggregate == "probability-of-improvement"

    def _centred(self, ends: Floats) -> Bounds:
        """A probability of improvement is estimated as its distance from one half."""
        return Bounds(*(ends - (0.5 if self._is_probability else 0.0)).tolist())

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        claim, (treatment, control) = self.sample.claim, self.sample.arms
        arms = [np.hstack([treatment, control])] if claim.paired else [treatment, control]
        tasks = treatment.shape[1]

        def statistic(both: Floats) -> Floats:
            ours, theirs = sides(claim.aggregate, both[..., :tasks], both[..., tasks:])
            return ours if self._is_probability else ours - theirs

        scale: Scale = "proportion" if self._is_probability else "unbounded"
        strata = Strata.of(*arms, whole_rows=True)
        return sized_bootstrap(
            strata, statistic, alpha=self.alpha, seed=self.sample.seed, scale=scale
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
