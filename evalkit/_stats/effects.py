"""The estimate, intervals and test of a difference between two arms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalkit._stats import range_bound
from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.inference import Context, Hull, Tails, TestResult, effect_size, hull
from evalkit._stats.rearrangement import PermutationTest
from evalkit._stats.resampling import Bootstrap, Scale, Strata, sized_bootstrap
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, WhereDefined, student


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

    @property
    def agents(self) -> int:
        """The separately trained agents of the smaller arm."""
        return min(range_bound.agents(arm, self.claim.agents_per_seed == 1) for arm in self.arms)

    def reduced(self) -> "Sample":
        """Return the sample to test. To a robust test, a gap is a mean of shortfalls."""
        if not (self.claim.method.robust and self.claim.aggregate == "optimality-gap"):
            return self
        ends = self.claim.bounds
        bounds = ends and (max(1 - ends[1], 0.0), max(1 - ends[0], 0.0))
        claim = replace(self.claim, aggregate="mean", better="lower", bounds=bounds)
        first, second = (np.maximum(1 - arm, 0.0) for arm in self.arms)
        return Sample(claim, first, second, self.seed)

    def rows(self, chosen: np.ndarray) -> "Sample":
        """Return the sample of some seeds. The arms must have the same seeds."""
        control = self.control[chosen] if isinstance(self.control, np.ndarray) else self.control
        return Sample(self.claim, self.treatment[chosen], control, self.seed)


class Tests(NamedTuple):
    """A claim's test, and the one that holds for all runs if the claim is robust and has one."""

    main: TestResult
    all_runs: TestResult | None


@dataclass(frozen=True)
class _FromBootstrap:
    """A t test whose error on each side is the one that the default bootstrap interval has."""

    resampled: Bootstrap
    estimate: float
    alpha: float

    def tails(self, null: float) -> Tails:
        return self.on_side(null).tails(null)

    def on_side(self, null: float) -> Student:
        reach, df = np.abs(self.resampled.default - self.resampled.estimate), self.resampled.df
        critical = Student(0.0, 1.0, float(df)).interval(self.alpha).high
        return Student(self.estimate, float(reach[int(null > self.estimate)]) / critical, float(df))


@dataclass(frozen=True, eq=False)
class Effect:
    """The analysis of a sample of fixed size. Each part is computed when it is first used."""

    sample: Sample
    alpha: float
    #: How many claims share alpha.
    sharing: int = 1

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
        claim = self.sample.claim
        if claim.interval == "percentile":
            return self.percentile, "percentile"
        ends, method = self._plain_interval
        if self.guard is None or claim.interval != "default":
            return ends, method
        return hull(ends, self.guard.interval(self.alpha)), "robust"

    def tails(self, null: float) -> Tails:
        """Return the one-sided p-values of the claim's test, at any null."""
        parts = [self.plain_tails(null)]
        if self.guard is not None:
            parts.append(self.guard.tails(null))
            if self.sample.claim.aggregate != "mean":  # So that a verdict needs the interval too.
                parts.append(WhereDefined(self._from_bootstrap.on_side(null)).tails(null))
        return Tails(*np.max(parts, axis=0).tolist())

    def plain_tails(self, null: float) -> Tails:
        """Return the p-values of the claim's test without the range bound."""
        if self._test_of_means is not None:
            return self._test_of_means.tails(null)
        if null == 0 or self.sample.claim.aggregate in ("mean", "iqm", "median"):
            return self._permutations.tails(null)
        # Shifting the scores does not shift a gap or a probability by as much, so no permutation
        # tests a margin. It is read from the interval instead.
        found = self._from_bootstrap.tails(null)
        return Tails(*(max(p, 1 / self._permutations.count) for p in found))

    @cached_property
    def guard(self) -> TestResult | None:
        """What a robust test adds to its randomisation test: the range bound, and Welch's test."""
        sample, claim = self.sample, self.sample.claim
        if not claim.method.robust:
            return None
        paired, one_agent, seed = claim.paired, claim.agents_per_seed == 1, sample.seed
        if claim.aggregate == "iqm":
            return range_bound.of_iqms(
                sample.arms,
                paired=paired,
                one_agent=one_agent,
                alpha=self.alpha / self.sharing,
                seed=seed,
            )
        if claim.aggregate == "median":
            return range_bound.of_medians(*sample.arms, paired=paired, seed=seed)
        if self._is_probability:
            return range_bound.of_improvement(
                *sample.arms, paired=paired, one_agent=one_agent, seed=seed
            )
        bound = range_bound.of_means(self._terms, None, seed)
        if len(self._terms) == 1:
            return bound
        return Hull([bound, WhereDefined(range_bound.welch(self._terms, sample.context.magnitude))])

    @property
    def resists_rare_runs(self) -> bool:
        """Whether the test itself holds for all runs, and not only for the observed range."""
        claim = self.sample.claim
        if claim.method.robust and claim.aggregate == "iqm":
            level, one_agent = self.alpha / self.sharing, claim.agents_per_seed == 1
            return range_bound.iqm_holds_for(self.sample.arms, one_agent, level) == "all-runs"
        return claim.method.needs_bounds or self._is_probability

    @cached_property
    def bounded(self) -> TestResult | None:
        """For a robust test of a mean with known bounds, the test that holds for all runs."""
        claim, bounds = self.sample.claim, self.sample.context.bounds
        if not (claim.method.robust and claim.aggregate == "mean" and bounds):
            return None
        return range_bound.of_means(self._terms, bounds, self.sample.seed)

    def all_runs_tails(self, null: float) -> Tails:
        """Return the p-values that hold for all runs, which are 1 if no test does."""
        if self.resists_rare_runs:
            return self.tails(null)
        return self.bounded.tails(null) if self.bounded else Tails(1.0, 1.0)

    @property
    def _plain_interval(self) -> tuple[Bounds, str]:
        sample, claim = self.sample, self.sample.claim
        if claim.aggregate != "mean":
            return self._centred(self._bootstrap.default), self._bootstrap.method
        if claim.interval == "default" and self._test_of_means is not None:
            ends = self._test_of_means.interval(self.alpha)
            if np.isfinite(ends).all():
                return ends, claim.method.interval_name or claim.test
        t = student(*sample.by_seed, magnitude=sample.context.magnitude)
        if claim.method.robust:  # With no spread t is undefined, and the range bound says all.
            return WhereDefined(t).interval(self.alpha), "t"
        return t.interval(self.alpha), "t"

    @cached_property
    def _terms(self) -> list[range_bound.Term]:
        ours, theirs = self.sample.arms
        if self.sample.claim.paired:
            return range_bound.terms(ours - theirs)
        return [*range_bound.terms(ours), *range_bound.terms(theirs, -1)]

    @property
    def _from_bootstrap(self) -> _FromBootstrap:
        return _FromBootstrap(self._bootstrap, self.sample.estimate, self.alpha)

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
