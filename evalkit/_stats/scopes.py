"""A difference on tasks like these, where the tasks count as a random sample as the seeds do.

The items of an evaluation are treated in the same way, with each cluster of items as a task.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit._random import generator
from evalkit._stats import range_bound
from evalkit._stats.aggregates import batch_mean, sides, task_means
from evalkit._stats.checks import Floats
from evalkit._stats.effects import Effect, Sample, by_seed
from evalkit._stats.inference import ROUNDING, Hull, Tails, TestResult, effect_size, hull
from evalkit._stats.resampling import Strata, sized_bootstrap
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, WhereDefined, satterthwaite


@dataclass(frozen=True, eq=False)
class Crossed:
    """Seeds crossed with tasks: independent matrices of seeds × tasks, whose means are added."""

    parts: Sequence[Floats]

    @classmethod
    def of(cls, sample: Sample) -> "Crossed":
        ours, theirs = sample.arms
        return cls([ours - theirs] if sample.claim.paired else [ours, -theirs])

    @cached_property
    def effects(self) -> Floats:
        """The difference on each task."""
        return np.sum([task_means(part) for part in self.parts], axis=0)

    @cached_property
    def seed_errors(self) -> list[tuple[int, float, float]]:
        """For each part with several seeds: their number, the variance of its mean on these tasks,
        and how much of that is luck that a seed carries to all its tasks.
        """
        found, tasks = [], len(self.effects)
        for part in self.parts:
            if len(means := by_seed(part)) > 1:
                total = means.var(ddof=1) / len(means)
                runs = (~np.isnan(part)).sum(axis=0)
                if_independent = (np.nanvar(part, axis=0, ddof=1) / runs).sum() / tasks**2
                shared = (total - if_independent) * tasks / max(tasks - 1, 1)
                found.append((len(means), float(total), float(shared)))
        return found

    @cached_property
    def student(self) -> Student:
        """The t test that allows for the choice of tasks and of seeds at once."""
        tasks, estimate = len(self.effects), float(self.effects.mean())
        if tasks < 2:
            return Student(estimate, math.inf, 0)
        between = float(self.effects.var(ddof=1)) / tasks
        variance = between + sum(max(shared, 0) for _, _, shared in self.seed_errors)
        squares = between**2 / (tasks - 1) + sum(b**2 / (n - 1) for n, b, _ in self.seed_errors)
        df = max(variance**2 / squares, 1) if squares else tasks - 1
        return Student(estimate, math.sqrt(variance), df, self._tolerance)

    def test(self, limits: range_bound.Limits = None) -> TestResult:
        """Join that test with the seeds' own t test and the range bound of the tasks' effects."""
        parts = [WhereDefined(self.student), range_bound.of_one_mean(self.effects, limits)]
        if self.seed_errors:
            sizes, variances, _ = np.transpose(self.seed_errors)
            df, error = float(satterthwaite(variances, sizes)), math.sqrt(variances.sum())
            parts.append(WhereDefined(Student(self.student.estimate, error, df, self._tolerance)))
        return Hull(parts)  # type: ignore[arg-type]

    @property
    def _tolerance(self) -> float:
        return ROUNDING * max(float(np.nanmax(np.abs(part))) for part in self.parts)


class SimilarTasks(Effect):
    """The analysis of a mean difference over the population that the tasks or items came from."""

    @cached_property
    def crossed(self) -> Crossed:
        return Crossed.of(self.sample)

    @property
    def effect_size(self) -> float | None:
        return effect_size(self.crossed.effects)

    @cached_property
    def percentile(self) -> Bounds:
        strata = Strata.of(self.crossed.effects[:, None], whole_rows=True)
        found = sized_bootstrap(strata, batch_mean, alpha=self.alpha, seed=self.sample.seed)
        return Bounds(*found.percentile.tolist())

    @cached_property
    def interval(self) -> tuple[Bounds, str]:
        ends = self.guard.interval(self.alpha)
        return Bounds(*np.clip(ends, *self._limits).tolist()) if self._limits else ends, "crossed"

    def tails(self, null: float) -> Tails:
        return self.guard.tails(null)

    @cached_property
    def guard(self) -> TestResult:
        is_items = self.sample.claim.over == "similar-items"
        return self.crossed.test(self._limits if is_items else None)

    @property
    def resists_rare_runs(self) -> bool:
        """Fixed models have no run that could be missed, and known limits allow for rare items."""
        is_fixed = all(len(arm) == 1 for arm in self.sample.arms)
        return self.sample.claim.over == "similar-items" and is_fixed and bool(self._limits)

    @cached_property
    def bounded(self) -> TestResult | None:
        bounds = self.sample.context.bounds
        if bounds is None or self.resists_rare_runs:
            return None
        of_seeds = range_bound.of_means(self._terms, bounds, self.sample.seed)
        is_one_run = all(len(arm) == 1 for arm in self.sample.arms)
        return Hull([self.crossed.test(self._limits), *([] if is_one_run else [of_seeds])])

    @property
    def _limits(self) -> range_bound.Limits:
        claim = self.sample.claim
        return claim.difference_bounds(self.sample.value) if claim.bounds else None


def effect_of(sample: Sample, alpha: float, sharing: int = 1) -> Effect:
    """Return the analysis that the claim's scope calls for."""
    return (Effect if sample.claim.over == "these-tasks" else SimilarTasks)(sample, alpha, sharing)


def task_effects(sample: Sample) -> Floats:
    """Return the difference in the claim's aggregate on each task alone."""
    return np.subtract(*sides(sample.claim.aggregate, *(arm.T[..., None] for arm in sample.arms)))


def on_similar_tasks(sample: Sample, alpha: float, these: Bounds) -> Bounds:
    """Return the interval for tasks like these. `these` is the one for the tasks themselves.

    An aggregate other than the mean is resampled by task, as it has no analysis of variance.
    """
    if sample.claim.aggregate == "mean":
        return Crossed.of(sample).test().interval(alpha)
    tasks = sample.treatment.shape[1]
    draws = min(2_000, max(100, 2_000_000 // sample.treatment.size))
    picks = generator(sample.seed, "tasks").integers(tasks, size=(draws, tasks))
    arms = (arm[:, picks].transpose(1, 0, 2) for arm in sample.arms)
    spread = float(np.subtract(*sides(sample.claim.aggregate, *arms)).std())
    by_t = Student(sample.estimate, spread * math.sqrt(tasks / (tasks - 1)), tasks - 1)
    return hull(these, WhereDefined(by_t).interval(alpha))


def on_a_new_task(effects: Floats, alpha: float) -> tuple[Bounds, float]:
    """Return two of the tasks' effects, and the chance that a new task's lies between them."""
    rank, ordered = max(1, math.floor(alpha * (len(effects) + 1) / 2)), np.sort(effects).tolist()
    return Bounds(ordered[rank - 1], ordered[-rank]), 1 - 2 * rank / (len(effects) + 1)
