"""From one number a run to findings: the one path of `analyze`, `explore` and `compare`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._analysis import notes
from evalkit._analysis.contrasts import LinearContrast, weighted
from evalkit._analysis.records import ArmSummary, Finding, Metric, Obstacle
from evalkit._errors import InputError, choices
from evalkit._stats.aggregates import batch_iqm, batch_mean
from evalkit._stats.checks import LARGEST_VALUE, one_of, probability
from evalkit._stats.claims import (
    Claim,
    Correction,
    max_t_objection,
    objection,
    seeds_to_reach,
    smallest_p,
)
from evalkit._stats.contrast import Sample, contrast, resample_seeds
from evalkit._stats.curves import OWN_CHOICE, summarise_runs
from evalkit._stats.inference import Tails, TestResult
from evalkit._stats.max_t import judge_jointly
from evalkit._stats.resampling import Strata
from evalkit._stats.results import Bounds
from evalkit._stats.verdicts import WITHHELD, Verdict, adjust, judge, weigh
from evalkit._stats.weights import weights_objection
from evalkit._text import Message, message

_RUN = ["arm", "seed", "task"]


class DifferentGrids(InputError):
    """Runs that were measured at different steps."""


@dataclass(frozen=True)
class Comparison:
    """A claim about one metric: `treatment` against the arm `control`, or against `value`."""

    id: str
    metric: str
    treatment: str
    control: str | None
    value: float | None
    claim: Claim
    #: Empty for all of them.
    tasks: tuple[str, ...] = ()
    unit: Literal["seed", "deal"] = "seed"
    #: Whether the tasks' scores are on one scale, by reference scores or by their nature.
    normalised: bool = False
    #: If there is one, `treatment` and `control` are the names of its sides.
    contrast: LinearContrast | None = None

    @property
    def sides(self) -> list[dict[str, float]]:
        """The treatment's arms with their weights, and the control's."""
        if self.contrast:
            return self.contrast.sides
        return [{self.treatment: 1.0}, {} if self.control is None else {self.control: 1.0}]


@dataclass(frozen=True)
class Stages:
    """A test that depends on the order in which the seeds were run."""

    #: Of its interval.
    name: str
    seeds: Sequence[int]
    #: From a sample and each of its rows' place in `seeds`.
    evidence: Callable[[Sample, np.ndarray], TestResult]


def score_runs(curves: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """One number a run: columns arm, seed, task, metric and value.

    The value is NaN where the run diverged: a value that the summary uses is NaN or infinite.
    "steps-to" adds the column `censored`, true where the run never got there; `answer` notes it.
    """
    settings = {key: metric.summary_settings.get(key) for key in ("k", "step", "threshold")}
    guide = metric.summary_settings.get("chosen_on") if metric.summary == "best" else None
    if guide == metric.measure:
        raise InputError(f"{metric.name}: {OWN_CHOICE}")
    parts = []
    for task, rows in _having(curves, "measure", metric.measure).groupby("task", observed=True):
        table, chosen_on = _on_one_grid(rows), None
        if guide is not None:
            guides = _having(curves[curves["task"] == task], "measure", guide)
            chooser = _on_one_grid(guides)
            chosen_on = chooser.reindex_like(table).to_numpy()
            if len(table.columns.difference(chooser.columns)) or len(chooser) < len(table):
                raise InputError(
                    f'{metric.name}: "{guide}" chooses the checkpoint, so it must be measured at '
                    f'every checkpoint where "{metric.measure}" is.'
                )
        if metric.summary == "auc":  # No run has a score before the first episode ends.
            table = table.iloc[:, table.notna().any().argmax() :]
        steps = table.columns.to_numpy(np.float64)
        try:
            values = summarise_runs(
                steps,
                table.to_numpy(np.float64),
                metric.summary,
                better=metric.better,
                chosen_on=chosen_on,
                **settings,
            )
        except InputError as error:
            raise InputError(f"{metric.name}: {error}") from None
        part = table.index.to_frame(index=False).assign(metric=metric.name, value=values)
        parts.append(
            part.assign(censored=values > steps[-1]) if metric.summary == "steps-to" else part
        )
    return pd.concat(parts).sort_values(_RUN, ignore_index=True)


def normalise(scores: pd.DataFrame, references: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """The rows with each task's `low` score mapped to 0 and its `high` score to 1."""
    if not references:
        return scores
    for task in scores["task"].unique():
        if task not in references:
            raise InputError(
                f'The task "{task}" has no reference scores, so its scale would not match the '
                "others'. Give every task a low and a high score."
            )
        low, high = references[task]
        if not (math.isfinite(high - low) and high != low):
            raise InputError(
                f'The reference scores of the task "{task}" are {low} and {high}. '
                "Give two different, finite numbers."
            )
    lows, highs = (
        scores["task"].map({task: pair[end] for task, pair in references.items()}).astype(float)
        for end in (0, 1)
    )
    return scores.assign(value=(scores["value"] - lows) / (highs - lows))


def answer(
    questions: Sequence[Comparison],
    scores: pd.DataFrame,
    *,
    alpha: float,
    correction: Correction,
    family_size: int | None = None,
    seed: int = 0,
    stages: Stages | None = None,
) -> list[Finding]:
    """Test the questions as one family, whose members that are not given count as p = 1."""
    probability(alpha, "alpha")
    one_of(correction, Correction, "correction")
    tested = [_Tested(question, scores, alpha, seed, stages) for question in questions]
    size = max(family_size or 0, len(questions))
    if correction == "max-t":
        return _jointly(tested, alpha, size, seed)
    verdicts = judge(
        [WITHHELD if one.withheld else one.outcome for one in tested],
        alpha=alpha,
        correction=correction,
        family_size=size,
        version=min((question.claim.version("verdicts") for question in questions), default=1),
    )
    floors = adjust([one.smallest_p for one in tested], correction, size)
    return [
        one.finding(p_adjusted, verdict, floor)
        for one, (p_adjusted, verdict), floor in zip(tested, verdicts, floors, strict=True)
    ]


def _jointly(tested: Sequence["_Tested"], alpha: float, size: int, seed: int) -> list[Finding]:
    for one in tested:
        if problem := max_t_objection(one.question.claim):
            raise InputError(f"{one.question.id}: {problem}")
        if len(one.sample.by_seed[0]) != len(one.seeds):
            raise InputError(f'{one.question.id}: "max-t" needs two seeds or more on every task.')
    if not tested:
        return []
    columns = pd.concat([pd.Series(one.sample.by_seed[0], one.seeds) for one in tested], axis=1)
    joint = judge_jointly(
        [one.question.claim for one in tested],
        [WITHHELD if one.withheld else one.outcome for one in tested],
        columns.sort_index().to_numpy(np.float64),
        alpha=alpha,
        absent=size - len(tested),
        seed=seed,
    )
    return [
        one.finding(found.p_adjusted, found.verdict, one.smallest_p, found.interval)
        for one, found in zip(tested, joint, strict=True)
    ]


class _Tested:
    """One question, up to the correction for the others."""

    def __init__(
        self,
        question: Comparison,
        scores: pd.DataFrame,
        alpha: float,
        seed: int,
        stages: Stages | None,
    ) -> None:
        self.question, self.alpha, self.stages = question, alpha, stages
        self.rows, claim = _select(question, scores), question.claim
        ours, theirs = _arms(question, self.rows)
        self.sample = sample = Sample(claim, ours.to_numpy(np.float64), theirs, seed)
        self.seeds = ours.index
        self.sizes = len(ours), len(theirs) if isinstance(theirs, np.ndarray) else 0
        self.smallest_p = smallest_p(claim, *self.sizes, question.value)
        self.found = contrast(sample, alpha=alpha)
        self.staged = stages and stages.evidence(
            sample, pd.Index(stages.seeds).get_indexer(ours.index)
        )
        self.censored = notes.flagged(self.rows, "censored")
        self.outcome = weigh(claim, self._tails)
        self.flattery = notes.flattering_worst(claim, self.rows)
        self.withheld: Obstacle | None = None
        if self.flattery and claim.version("verdicts") > 1:
            self.withheld = "worst"
        elif claim.method.needs_bounds and len(notes.flagged(self.rows, "outside")):
            self.withheld = "bounds"

    def _tails(self, null: float) -> Tails:
        """A run that never arrived may be any amount slower. So nothing shows that its arm is at
        most so slow, although the arms can still be shown to differ."""
        question, tails = self.question, (self.staged or self.found).tails(null)
        if (null == 0 and question.control) or question.claim.version("steps-to") == 1:
            return tails
        sides = question.sides[:: -1 if question.claim.turns_scores else 1]
        late = set(self.censored["arm"])
        return Tails(*(1.0 if late & set(s) else p for s, p in zip(sides, tails, strict=True)))

    def finding(
        self, p_adjusted: float, verdict: Verdict, floor: float, simultaneous: Bounds | None = None
    ) -> Finding:
        """`floor` is the least adjusted p that these seeds could have given."""
        question, found, claim = self.question, self.found, self.question.claim
        interval, method = found.interval, found.interval_method
        if simultaneous:
            interval, method = simultaneous, "max-t"
        elif self.stages and self.staged:
            # At the level that the correction tested it at, so that it agrees with the verdict.
            share = 1.0 if self.withheld else self.outcome.p / p_adjusted
            interval, method = self.staged.interval(self.alpha * share), self.stages.name
        obstacle = self._obstacle(floor) if verdict == "inconclusive" else None
        tasks = sorted(self.rows["task"].unique())
        finding = Finding(
            id=question.id,
            status="exploratory",
            metric=question.metric,
            treatment=question.treatment,
            control=question.control,
            n=self.sizes[0],
            estimate=found.treatment - found.control,
            interval=(interval.low, interval.high),
            p=self.outcome.p,
            p_adjusted=p_adjusted,
            verdict=verdict,
            direction=claim.direction,
            test=claim.test,
            alpha=self.alpha,
            interval_method=method,
            bootstrap_interval=(found.percentile.low, found.percentile.high),
            treatment_estimate=found.treatment,
            control_estimate=found.control,
            n_control=self.sizes[1],
            paired=claim.paired,
            one_sided=claim.one_sided,
            unit=question.unit,
            value=question.value,
            smallest_effect=claim.smallest_effect,
            effect_size=found.effect_size,
            aggregate=claim.aggregate,
            tasks=() if tasks == [""] else tuple(tasks),
            better=claim.good,
            bounds=claim.bounds,
            obstacle=obstacle,
            contrast=question.contrast,
        )
        is_constant = found.effect_size is None and len(self.censored) < len(self.rows)
        said = [
            *([self.flattery] if self.withheld == "worst" and self.flattery else []),
            *([message("stats.censored_margin")] if obstacle == "censored" else []),
            *(self._too_few(floor) if obstacle == "too-few-seeds" else []),
            *notes.on_data(claim, self.rows, normalised=question.normalised),
            *notes.on_result(claim, finding, is_constant=is_constant),
        ]
        return replace(finding, notes=tuple(said))

    def _obstacle(self, floor: float) -> Obstacle | None:
        claim = self.question.claim
        needs_margin = (
            claim.direction in ("equivalent", "non-inferior") or not self.question.control
        )
        is_blind = len(self.censored) == len(self.rows) or (needs_margin and self.outcome.p == 1)
        if self.withheld:
            return self.withheld
        if len(self.censored) and is_blind and claim.version("steps-to") > 1:
            return "censored"
        return "too-few-seeds" if floor > self.alpha else None

    def _too_few(self, floor: float) -> list[Message]:
        claim, (n, m) = self.question.claim, self.sizes
        seeds = seeds_to_reach(claim, self.alpha * self.smallest_p / floor, self.question.value)
        code = "stats.cannot_reject" + ("_corrected" if floor > self.smallest_p else "")
        size = f"{n} + {m}" if m and not claim.paired else n
        said = [message(code, n=size, p=f"{floor:.3g}", alpha=f"{self.alpha:.3g}")]
        if claim.method.randomised and claim.aggregate == "mean" and min(n, m or n) > 1:
            test = "paired-t" if claim.paired else "welch-t"
            return [*said, message("stats.can_decide_or_t", seeds=seeds, test=test)]
        return [*said, message("stats.can_decide", seeds=seeds)] if seeds else said


def summarise_arms(scores: pd.DataFrame, *, alpha: float, seed: int = 0) -> tuple[ArmSummary, ...]:
    """Each arm's mean and IQM on each metric, by metric and then arm in alphabetical order."""
    summaries = []
    for (metric, arm), rows in scores.groupby(["metric", "arm"], observed=True):
        matrix = seeds_by_tasks(rows).to_numpy(np.float64)
        result = resample_seeds(
            Strata.of(matrix, whole_rows=True), batch_iqm, alpha=alpha, seed=seed
        )
        low, high = result.default.tolist()
        summaries.append(
            ArmSummary(
                metric=metric,
                arm=arm,
                n=len(matrix),
                mean=float(batch_mean(matrix)),
                iqm=float(result.estimate),
                interval=(low, high),
            )
        )
    return tuple(summaries)


def seeds_by_tasks(rows: pd.DataFrame) -> pd.DataFrame:
    """One arm's scores on one metric, both axes sorted, with NaN for a run that is missing."""
    _check_values(rows, _RUN)
    return _pivot(rows, ["seed"], "task")


def describe_run(run: Mapping[str, Any] | pd.Series) -> str:
    """A run's name for a message."""
    task = f' on the task "{run["task"]}"' if run["task"] else ""
    return f'seed {run["seed"]} of "{run["arm"]}"{task}'


def _pivot(rows: pd.DataFrame, index: list[str], columns: str) -> pd.DataFrame:
    # As categories, names would be sorted in the order in which they happened to be stored.
    names = {key: str for key in ("arm", "task") if key in [*index, columns]}
    table = rows.astype(names).pivot(index=index, columns=columns, values="value")
    return table.sort_index().sort_index(axis=1)


def _having(rows: pd.DataFrame, column: str, name: str) -> pd.DataFrame:
    chosen = rows[rows[column] == name]
    if chosen.empty:
        valid = choices(name, sorted(rows[column].unique()), f"{column}s")
        raise InputError(f'There are no results for the {column} "{name}". {valid}')
    return chosen


def _check_values(rows: pd.DataFrame, key: list[str]) -> None:
    def where(row: pd.Series) -> str:
        return describe_run(row) + (f" at step {row['step']}" if "step" in key else "")

    if len(repeats := rows[rows.duplicated(key)]):
        raise InputError(f"There are two values for {where(repeats.iloc[0])}. Keep one.")
    if len(unusable := rows[~(rows["value"].abs() <= LARGEST_VALUE)]):
        raise InputError(
            f"The value of {where(unusable.iloc[0])} is {unusable['value'].iloc[0]}. If the run "
            "diverged, give it a worst score: leaving it out would flatter its arm."
        )


def _on_one_grid(rows: pd.DataFrame) -> pd.DataFrame:
    """Runs × steps of one task. Runs that were measured at different steps are refused."""
    _check_values(rows.assign(value=0.0), [*_RUN, "step"])
    rows = rows.assign(value=rows["value"].where(rows["value"].abs() <= LARGEST_VALUE))
    everyone = rows
    if rows["value"].isna().any():
        # A run that ends with NaN has diverged, and may have stopped there.
        last = rows.sort_values("step").drop_duplicates(_RUN, keep="last")
        rows = rows.merge(last.loc[last["value"].notna(), _RUN])
    runs = rows.drop_duplicates(_RUN)
    counts = rows["step"].value_counts().sort_index()
    if len(partial := counts[counts < len(runs)]):
        step = partial.index[-1]
        having = rows[rows["step"] == step]
        lacking = pd.concat([runs, having]).drop_duplicates(_RUN, keep=False)
        raise DifferentGrids(
            f"The runs have different checkpoints: {describe_run(having.iloc[0])} has step {step} "
            f"and {describe_run(lacking.iloc[0])} does not. Put them on one grid of steps."
        )
    table = _pivot(everyone, _RUN, "step")
    return table[counts.index] if len(counts) else table


def _select(question: Comparison, scores: pd.DataFrame) -> pd.DataFrame:
    if (question.control is None) == (question.value is None):
        raise InputError(f"{question.id} needs a control arm or a value, and not both.")
    if question.control == question.treatment:
        raise InputError(f'{question.id} compares "{question.control}" with itself.')
    rows = _having(scores, "metric", question.metric)
    weights = question.contrast.weights if question.contrast else None
    if weights is not None and (problem := weights_objection(weights, question.claim.aggregate)):
        raise InputError(f"{question.id}: {problem}")
    names = [arm for side in question.sides for arm in side]
    rows = pd.concat([_having(rows, "arm", arm) for arm in names])
    if question.tasks:
        rows = pd.concat([_having(rows, "task", task) for task in set(question.tasks)])
    tasks = rows["task"].nunique()
    if problem := objection(question.claim, against_value=question.control is None, tasks=tasks):
        raise InputError(f"{question.id}: {problem}")
    return rows.reset_index(drop=True)


def _arms(question: Comparison, rows: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """The treatment's seeds × tasks, and the control's or the value."""
    tables = {arm: seeds_by_tasks(rows[rows["arm"] == arm]) for s in question.sides for arm in s}
    if question.control is None:
        return tables[question.treatment], question.value
    for table in tables.values():
        if odd := sorted(set(rows["task"]) - set(table.columns)):
            some = "one of the two arms was" if len(tables) == 2 else "some of the arms were"
            raise InputError(f'{question.id}: only {some} run on the task "{odd[0]}".')
    partners = rows.groupby(["seed", "task"], observed=True)["arm"].transform("size")
    if question.claim.paired and len(alone := rows[partners < len(tables)]):
        raise InputError(
            f"{question.id}: {describe_run(alone.sort_values(_RUN).iloc[0])} has no partner in the "
            'other arm. Add that run, or use an unpaired test: "permutation" or "welch-t".'
        )
    ours, theirs = (weighted(side, tables) for side in question.sides)
    return ours, theirs.to_numpy(np.float64)
