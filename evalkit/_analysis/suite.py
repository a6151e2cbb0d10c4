"""All arms side by side on one metric: the numbers behind a benchmark's figures and tables."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit._analysis.contrasts import same_runs
from evalkit._analysis.records import ArmSummary
from evalkit._analysis.result import Scored
from evalkit._analysis.scores import ScoreTable
from evalkit._stats import aggregates, range_bound, suite
from evalkit._stats.bootstrap import performance_profile, stratified_bootstrap
from evalkit._stats.checks import Floats
from evalkit._stats.claims import TESTS, HoldsFor, resolve_test
from evalkit._stats.one_arm import mean_interval
from evalkit._stats.ranks import Pairs, all_pairs
from evalkit._stats.resampling import resample_count
from evalkit._stats.results import Band
from evalkit._stats.suite import Resampling

AGGREGATES = ("median", "iqm", "mean", "optimality-gap")
#: A profile is taken at so many scores, and a curve of the IQM at so many steps, at the most.
THRESHOLDS, CHECKPOINTS = 120, 100
_INTERVAL = ["estimate", "low", "high"]


@dataclass(frozen=True)
class Curves:
    """One arm's runs on one task, at the steps that all of them have."""

    seeds: Sequence[int]
    steps: Floats
    #: Seeds × steps.
    values: Floats

    def at_most(self, steps: int) -> "Curves":
        """Return the curves at up to this many evenly spaced checkpoints."""
        kept = thinned(len(self.steps), steps)
        return Curves(self.seeds, self.steps[kept], self.values[:, kept])

    def mean(self, alpha: float) -> Floats:
        """Return the mean curve and the ends of its pointwise band, stacked."""
        return mean_interval(self.values, alpha)


class _Matrix(NamedTuple):
    """One arm's seeds × tasks, as arrays."""

    seeds: np.ndarray
    tasks: list[str]
    values: Floats

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "_Matrix":
        return cls(frame.index.to_numpy(), frame.columns.tolist(), frame.to_numpy(np.float64))

    def matches(self, other: "_Matrix") -> bool:
        """Whether the two have the same seeds on every task."""
        gaps = np.isnan(self.values), np.isnan(other.values)
        return np.array_equal(self.seeds, other.seeds) and np.array_equal(*gaps)


@dataclass(frozen=True, eq=False)
class SuiteStatistics:
    """All arms' statistics on one metric. Each is computed when it is first asked for."""

    scored: Scored
    metric: str
    #: The score that the optimality gap is measured from.
    gamma: float = 1.0
    #: A run that scores worse than this has collapsed. By default, see `suite.collapsed`.
    collapse: float | None = None
    #: The test between two arms on a task. By default, that of `compare`.
    test: str | None = None
    #: Whether the user asked for this ranking, and so knows what `gamma` and "better" default to.
    is_benchmark: bool = False

    def __post_init__(self) -> None:
        if self.table.metric.scale == "minmax" and (self.sign, self.gamma) == (-1, 1):
            object.__setattr__(self, "gamma", 0.0)  # There, 1 is the worst score and 0 the best.

    @property
    def table(self) -> ScoreTable:
        return self.scored.tables[self.metric]

    @property
    def how(self) -> Resampling:
        return self.scored.resampling

    @property
    def sign(self) -> int:
        return -1 if self.table.metric.assumed_better == "lower" else 1

    @property
    def can_rank(self) -> bool:
        """Whether any arm may be called better than another."""
        return self.is_benchmark or self.table.metric.has_direction

    @cached_property
    def runs(self) -> dict[str, pd.DataFrame]:
        """Each arm's seeds × tasks, with NaN for a run that is missing."""
        present = set(self.table.rows["arm"])
        return {arm: self.table.matrix(arm) for arm in self.scored.arms if arm in present}

    @cached_property
    def summaries(self) -> list[ArmSummary]:
        """Each arm's mean and IQM on all its tasks, in alphabetical order."""
        found = []
        for arm in [] if self.table.items else sorted(self.runs):
            matrix = self.runs[arm].to_numpy(np.float64)
            iqm = suite.centres(matrix, self.how, ["iqm"])["iqm"]
            mean = float(aggregates.batch_mean(matrix))
            found.append(
                ArmSummary(
                    metric=self.metric,
                    arm=arm,
                    n=len(matrix),
                    mean=mean,
                    iqm=iqm.estimate,
                    interval=(iqm.low, iqm.high),
                    interval_method=iqm.method,
                    holds_for=iqm.holds_for,
                )
            )
        return found

    @property
    def arms(self) -> list[str]:
        return list(self.runs)

    @cached_property
    def all_tasks(self) -> list[str]:
        return sorted({task for runs in self.runs.values() for task in runs})

    @cached_property
    def tasks(self) -> list[str]:
        """The tasks that every arm has. Whatever is aggregated rests on these alone."""
        return [task for task in self.all_tasks if all(task in r for r in self.runs.values())]

    @cached_property
    def matrices(self) -> dict[str, Floats]:
        """Each arm's seeds × shared tasks. Runs that are copies count as one."""
        runs = {arm: self._shared(arm) for arm in self.runs}
        if self.has_copies:
            runs = {arm: own.max().to_frame().T for arm, own in runs.items()}
        return {arm: own.to_numpy(np.float64) for arm, own in runs.items()}

    @cached_property
    def has_copies(self) -> bool:
        return self.how.method == "default" and self.table.is_unexplained_constant()

    @cached_property
    def run_counts(self) -> tuple[int, int]:
        """The fewest and the most runs that an arm has on a task."""
        counts = np.concatenate([(~np.isnan(m)).sum(axis=0) for m in self.matrices.values()])
        return int(counts.min()), int(counts.max())

    @property
    def aggregate_names(self) -> Sequence[str]:
        """Steps to a threshold, and a cost on its own scale, have no optimum to fall short of."""
        metric = self.table.metric
        has_optimum = self.is_benchmark or (self.can_rank and (self.sign > 0 or metric.scale))
        return AGGREGATES if has_optimum and not metric.counts_steps else AGGREGATES[:3]

    def _limits(self, tasks: Sequence[str]) -> tuple[float, float] | None:
        """Return the known limits of a seed's mean over these tasks, if there are any."""
        metric = self.table.metric
        is_known = (
            metric.bounds and metric.scale != "minmax" and not self.table.rows["outside"].any()
        )
        return metric.mean_limits(tasks) if is_known else None

    @property
    def means_hold_for(self) -> HoldsFor:
        return "all-runs" if self._limits(self.all_tasks) else "observed-range"

    @cached_property
    def aggregates(self) -> pd.DataFrame:
        rows, limits = [], self._limits(self.tasks)
        for arm, matrix in self.matrices.items():
            found = suite.centres(matrix, self.how, AGGREGATES[:3], limits)
            found["optimality-gap"] = suite.optimality_gap(
                matrix, self.how, limits, gamma=self.gamma, sign=self.sign
            )
            rows += [(arm, name, *found[name]) for name in self.aggregate_names]
        return pd.DataFrame(rows, columns=["arm", "aggregate", *_INTERVAL, "method", "holds_for"])

    @property
    def agents(self) -> int:
        """The fewest separately trained agents that an arm has."""
        return min(range_bound.agents(m, self.how.one_agent) for m in self.matrices.values())

    @property
    def shares_seeds(self) -> bool:
        """Whether any seed was run in two arms."""
        return bool(self.table.rows.groupby("seed")["arm"].nunique().max() > 1)

    @property
    def aggregate_resamples(self) -> int:
        """The fewest resamples that an arm's aggregates get."""
        return min(resample_count(self.how.strata(matrix)) for matrix in self.matrices.values())

    @property
    def resamples(self) -> int:
        """How many resamples profiles, curves and probabilities get."""
        return suite.RESAMPLES

    def ranked(self, aggregate: str = "iqm") -> list[str]:
        """The arms, best first."""
        if not self.tasks:
            return self.arms
        rows = self.aggregates[self.aggregates["aggregate"] == aggregate]
        sign = -1 if aggregate == "optimality-gap" else self.sign
        return rows["arm"].iloc[np.argsort(-sign * rows["estimate"], kind="stable")].tolist()

    @cached_property
    def improvement(self) -> pd.DataFrame:
        """The chance that a run of `arm` is better than one of `other`, for each ordered pair."""
        rows = []
        for arm, other in itertools.combinations(self.arms, 2):
            ours, theirs = self._shared(arm), self._shared(other)
            with warnings.catch_warnings(action="ignore"):  # The notes say if runs are few.
                found = stratified_bootstrap(
                    np.ma.masked_invalid(self.sign * self.matrices[arm]),
                    aggregates.probability_of_improvement,
                    control=np.ma.masked_invalid(self.sign * self.matrices[other]),
                    paired=self.how.whole_rows
                    and self.table.named_seeds
                    and same_runs(ours, theirs),
                    **self._options,
                )
            low, high = np.clip([found.low, found.high], 0, 1)
            rows.append((arm, other, found.estimate, low, high, found.method))
            rows.append((other, arm, 1 - found.estimate, 1 - high, 1 - low, found.method))
        return pd.DataFrame(rows, columns=["arm", "other", *_INTERVAL, "method"])

    @cached_property
    def profiles(self) -> dict[str, Band]:
        """Each arm's performance profile.

        It is taken at every score if they are few. Otherwise half of the thresholds are evenly
        spaced in rank, and half in score.
        """
        pooled = np.concatenate([matrix.ravel() for matrix in self.matrices.values()])
        values = np.unique(pooled[~np.isnan(pooled)])
        room = 0.05 * (np.ptp(values) or abs(values[0]) or 1.0)
        if len(values) > THRESHOLDS:
            low, high = np.quantile(values, [0.02, 0.98])
            even = np.linspace(low, high, THRESHOLDS // 2)
            values = np.union1d(values[thinned(len(values), THRESHOLDS // 2)], even)
        thresholds = [values[0] - room, *values, values[-1] + room]
        with warnings.catch_warnings(action="ignore"):  # The notes say if runs are few.
            return {
                arm: performance_profile(np.ma.masked_invalid(matrix), thresholds, **self._options)
                for arm, matrix in self.matrices.items()
            }

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Each arm's rank by its mean, and the best and worst rank that it could truly have."""
        means = pd.Series({arm: aggregates.batch_mean(m) for arm, m in self.matrices.items()})
        rank = (-self.sign * means.astype(float)).rank(method="min").astype(int).rename_axis("arm")
        ends = self._all_pairs([_Matrix.of(self._shared(arm)) for arm in self.arms]).rank_intervals(
            self.sign
        )
        return pd.DataFrame({"rank": rank, "low": ends[:, 0], "high": ends[:, 1]})

    @property
    def rank_test(self) -> str:
        return self._test_among([_Matrix.of(self._shared(arm)) for arm in self.arms])

    @cached_property
    def reliability(self) -> pd.DataFrame:
        metric, zero = self.table.metric, np.zeros(len(self.tasks))
        if metric.scale == "minmax":  # "Half the score" is measured from the logged zero.
            zero = np.array([metric.scaled(0.0, task) for task in self.tasks])
        largest = np.nanmax(np.abs(np.vstack(list(self.matrices.values())) - zero), axis=0)
        rows = []
        for arm, matrix in self.matrices.items():
            if self.collapse is None:
                fell = suite.collapsed(matrix - zero, largest, sign=self.sign)
            else:
                fell = self.sign * matrix < self.sign * self.collapse
            fell = fell | self._diverged(arm)
            share = float(aggregates.batch_mean(np.where(np.isnan(matrix), np.nan, fell)))
            worst = suite.worst_tenth(matrix, sign=self.sign)
            runs = int((~np.isnan(matrix)).sum())
            rows.append((arm, suite.spread(matrix), worst, share, int(fell.sum()), runs))
        names = ["arm", "spread", "worst_tenth", "collapsed", "collapsed_runs", "runs"]
        return pd.DataFrame(rows, columns=names)

    def _diverged(self, arm: str) -> np.ndarray:
        """Return which of the runs in the arm's matrix diverged."""
        rows, shared = self.table.rows, self._shared(arm)
        flags = replace(self.table, rows=rows.assign(value=rows["diverged"].astype(float)))
        found = flags.matrix(arm).reindex_like(shared).to_numpy() == 1
        return found.any(axis=0, keepdims=True) if self.has_copies else found

    @cached_property
    def by_task(self) -> pd.DataFrame:
        """Each arm's mean on each task with its interval, and whether it is among the best."""
        parts = []
        for arm, runs in self.runs.items():
            by_limits: dict[tuple[float, float] | None, list[str]] = {}
            for task in runs:
                by_limits.setdefault(self._limits([task]), []).append(task)
            for limits, tasks in by_limits.items():
                numbers = mean_interval(runs[tasks].to_numpy(), self.how.alpha, limits)
                columns = dict(zip(("mean", "low", "high"), numbers, strict=True))
                counts = runs[tasks].count().to_numpy()
                parts.append(pd.DataFrame({"task": tasks, "arm": arm, "n": counts, **columns}))
        table = pd.concat(parts).sort_values("task", kind="stable", ignore_index=True)
        best = np.ones(len(table), bool)
        for task, at in table.groupby("task").indices.items():
            pairs = self._pairs_by_task[task]
            leader = np.argmax(self.sign * table["mean"].to_numpy()[at])
            best[at] = ~(pairs.above[leader] | pairs.above[:, leader])
        return table.assign(best=best)

    @cached_property
    def undecidable_tasks(self) -> list[str]:
        """The tasks on which no scores could have separated two arms."""
        pairs = self._pairs_by_task.items()
        return [task for task, one in pairs if len(one.above) > 1 and not one.could_separate]

    @cached_property
    def task_tests(self) -> list[str]:
        """The names of the tests that decide which arms are among the best on each task."""
        return sorted({self._test_among(runs) for runs in self._runs_by_task.values()})

    @cached_property
    def _runs_by_task(self) -> dict[str, list[_Matrix]]:
        found: dict[str, list[_Matrix]] = {task: [] for task in self.all_tasks}
        for runs in map(_Matrix.of, self.runs.values()):
            for at, task in enumerate(runs.tasks):
                present = ~np.isnan(runs.values[:, at])
                found[task].append(
                    _Matrix(runs.seeds[present], [task], runs.values[present, at, None])
                )
        return found

    @cached_property
    def _pairs_by_task(self) -> dict[str, Pairs]:
        """The best arm is chosen by these same runs, so every pair of arms is corrected for."""
        return {task: self._all_pairs(runs) for task, runs in self._runs_by_task.items()}

    def _test_among(self, arms: Sequence[_Matrix]) -> str:
        first, *others = arms
        same_seeds = all(first.matches(other) for other in others)
        name = resolve_test(self.test, shared_seeds=same_seeds and self.table.named_seeds)
        return TESTS[name].unpaired_form if TESTS[name].paired and not same_seeds else name

    def _all_pairs(self, arms: Sequence[_Matrix]) -> Pairs:
        if self.has_copies or self.table.worst_exceeds_finished():  # As in `compare`.
            return Pairs(np.zeros((len(arms), len(arms)), bool), could_separate=True)
        values, test = [arm.values for arm in arms], self._test_among(arms)
        return all_pairs(values, test, alpha=self.how.alpha, seed=self.how.seed)

    @property
    def unscaled(self) -> pd.DataFrame | None:
        """`by_task` in the units that were logged, if the scores are scaled."""
        table, references = self.by_task, self.scored.metrics[self.metric].references
        if not (references and not self.table.metric.counts_steps):
            return None
        zero, one = np.array([references[task] for task in table["task"]]).T
        mean, *ends = (zero + table[key] * (one - zero) for key in ("mean", "low", "high"))
        return table.assign(mean=mean, low=np.minimum(*ends), high=np.maximum(*ends))

    @cached_property
    def curves(self) -> dict[str, dict[str, Curves]]:
        """The learning curves by arm, then by task. Empty if no run was measured twice."""
        rows = self.scored.curves
        if rows.empty:
            return {}
        wanted = (rows["measure"] == self.scored.metrics[self.metric].measure).to_numpy()
        seeds, steps, values = (rows[key].to_numpy() for key in ("seed", "step", "value"))
        wanted = wanted & np.isfinite(values)
        found: dict[str, dict[str, Curves]] = {arm: {} for arm in self.arms}
        for (arm, task), at in rows.groupby(["arm", "task"], observed=True).indices.items():
            if arm in found and len(at := at[wanted[at]]):
                own, row = np.unique(seeds[at], return_inverse=True)
                grid, column = np.unique(steps[at], return_inverse=True)
                table = np.full((len(own), len(grid)), np.nan)
                table[row, column] = values[at]
                if (whole := ~np.isnan(table).any(axis=0)).any():
                    found[arm][task] = Curves(own.tolist(), grid[whole], table[:, whole])
        longest = max((len(c.steps) for each in found.values() for c in each.values()), default=0)
        return found if longest > 1 else {}

    @cached_property
    def sample_efficiency(self) -> dict[str, Band]:
        """Each arm's IQM by step. Where a task has no checkpoint, its latest one counts."""
        bands = {}
        for arm, curves in self._whole_curves():
            steps = np.unique(np.concatenate([curve.steps for curve in curves]))
            steps = steps[steps >= max(curve.steps[0] for curve in curves)]
            most = min(CHECKPOINTS, max(len(curve.steps) for curve in curves))
            steps = steps[thinned(len(steps), most)]
            seeds = sorted({seed for curve in curves for seed in curve.seeds})
            cube = np.full((len(seeds), len(curves), len(steps)), np.nan)
            for task, curve in enumerate(curves):
                latest = np.searchsorted(curve.steps, steps, side="right") - 1
                cube[np.searchsorted(seeds, curve.seeds), task] = curve.values[:, latest]
            (estimate, low, high), method = suite.iqm_curve(cube, self.how)
            bands[arm] = Band(
                x=steps,
                estimate=estimate,
                low=low,
                high=high,
                confidence_level=1 - self.how.alpha,
                method=method,
                holds_for=range_bound.iqm_holds_for(
                    [cube[..., 0]], self.how.one_agent, self.how.alpha
                )
                if self.how.method == "default"
                else "observed-range",
            )
        return bands

    @property
    def has_one_grid(self) -> bool:
        """Whether each arm has the same checkpoints on all tasks."""
        return all(
            np.array_equal(curve.steps, curves[0].steps)
            for _, curves in self._whole_curves()
            for curve in curves
        )

    def _whole_curves(self) -> Iterator[tuple[str, list[Curves]]]:
        for arm, by_task in self.curves.items():
            if self.tasks and by_task.keys() >= set(self.tasks):
                yield arm, [by_task[task] for task in self.tasks]

    def _shared(self, arm: str) -> pd.DataFrame:
        return self.runs[arm][self.tasks].dropna(how="all")

    @property
    def _options(self) -> dict:
        return {
            "shared_seeds": self.how.whole_rows,
            "one_agent": self.how.one_agent,
            "method": self.how.method,
            "confidence_level": 1 - self.how.alpha,
            "n_resamples": self.resamples,
            "seed": self.how.seed,
        }


def thinned(count: int, most: int) -> np.ndarray:
    """At most so many evenly spaced positions, the first and the last among them."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).round().astype(int))
