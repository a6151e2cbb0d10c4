"""From one number a run to findings: the one path of `analyze`, `explore` and `compare`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._errors import InputError, choices
from evalkit._findings.records import ArmSummary, Finding, Metric
from evalkit._stats.aggregates import batch_iqm, batch_mean
from evalkit._stats.checks import ENOUGH_SEEDS, LARGEST_VALUE, one_of, probability
from evalkit._stats.claims import Claim, Correction, objection, smallest_p
from evalkit._stats.contrast import Contrast, contrast, resample_seeds
from evalkit._stats.curves import OWN_CHOICE, summarise_runs
from evalkit._stats.resampling import Strata
from evalkit._stats.verdicts import Verdict, judge, weigh
from evalkit._text import Message, message

_RUN = ["arm", "seed", "task"]


class DifferentGrids(InputError):
    """Runs that were measured at different steps."""


@dataclass(frozen=True)
class Question:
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


def score_runs(curves: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """One number a run: columns arm, seed, task, metric and value.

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
            chosen_on = _on_one_grid(guides).reindex_like(table).to_numpy()
            if np.isnan(chosen_on).any():
                raise InputError(
                    f'{metric.name}: "{guide}" chooses the checkpoint, so it must be measured at '
                    f'every checkpoint where "{metric.measure}" is.'
                )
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
    questions: Sequence[Question],
    scores: pd.DataFrame,
    *,
    alpha: float,
    correction: Correction,
    family_size: int | None = None,
    seed: int = 0,
) -> list[Finding]:
    """Test the questions as one family, whose members that are not given count as p = 1."""
    probability(alpha, "alpha")
    one_of(correction, Correction, "correction")
    selected = [_select(question, scores) for question in questions]
    arms = [_arms(question, rows) for question, rows in zip(questions, selected, strict=True)]
    contrasts = [
        contrast(question.claim, ours, theirs, alpha=alpha, seed=seed)
        for question, (ours, theirs) in zip(questions, arms, strict=True)
    ]
    outcomes = [weigh(q.claim, c.tails) for q, c in zip(questions, contrasts, strict=True)]
    size = max(family_size or 0, len(questions))
    verdicts = judge(outcomes, alpha=alpha, correction=correction, family_size=size)
    findings = []
    for question, rows, (ours, theirs), found, outcome, (p_adjusted, verdict) in zip(
        questions, selected, arms, contrasts, outcomes, verdicts, strict=True
    ):
        claim, tasks = question.claim, sorted(rows["task"].unique())
        notes = _notes_on_data(question, rows, alpha) + _notes_on_result(
            claim, found, verdict, rejected=(outcome.p <= alpha, p_adjusted <= alpha)
        )
        findings.append(
            Finding(
                id=question.id,
                status="exploratory",
                metric=question.metric,
                treatment=question.treatment,
                control=question.control,
                n=len(ours),
                estimate=found.treatment - found.control,
                interval=(found.interval.low, found.interval.high),
                p=outcome.p,
                p_adjusted=p_adjusted,
                verdict=verdict,
                direction=claim.direction,
                test=claim.test,
                alpha=alpha,
                interval_method=found.interval_method,
                bootstrap_interval=(found.percentile.low, found.percentile.high),
                treatment_estimate=found.treatment,
                control_estimate=found.control,
                n_control=len(theirs) if isinstance(theirs, np.ndarray) else 0,
                paired=claim.paired,
                one_sided=claim.one_sided,
                unit=question.unit,
                value=question.value,
                smallest_effect=claim.smallest_effect,
                effect_size=found.effect_size,
                aggregate=claim.aggregate,
                tasks=() if tasks == [""] else tuple(tasks),
                notes=tuple(notes),
            )
        )
    return findings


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
    _check_values(rows, [*_RUN, "step"])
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
    return _pivot(rows, _RUN, "step")


def _select(question: Question, scores: pd.DataFrame) -> pd.DataFrame:
    if (question.control is None) == (question.value is None):
        raise InputError(f"{question.id} needs a control arm or a value, and not both.")
    if question.control == question.treatment:
        raise InputError(f'{question.id} compares "{question.control}" with itself.')
    rows = _having(scores, "metric", question.metric)
    names = [arm for arm in (question.treatment, question.control) if arm is not None]
    rows = pd.concat([_having(rows, "arm", arm) for arm in names])
    if question.tasks:
        rows = pd.concat([_having(rows, "task", task) for task in set(question.tasks)])
    tasks = rows["task"].nunique()
    if problem := objection(question.claim, against_value=question.control is None, tasks=tasks):
        raise InputError(f"{question.id}: {problem}")
    return rows


def _arms(question: Question, rows: pd.DataFrame) -> tuple[np.ndarray, Any]:
    """The treatment's seeds × tasks, and the control's or the value."""
    ours = seeds_by_tasks(rows[rows["arm"] == question.treatment])
    if question.control is None:
        return ours.to_numpy(np.float64), question.value
    theirs = seeds_by_tasks(rows[rows["arm"] == question.control])
    if len(odd := ours.columns.symmetric_difference(theirs.columns)):
        raise InputError(f'{question.id}: only one of the two arms was run on the task "{odd[0]}".')
    if question.claim.paired and len(alone := rows.drop_duplicates(["seed", "task"], keep=False)):
        raise InputError(
            f"{question.id}: {describe_run(alone.sort_values(_RUN).iloc[0])} has no partner in the "
            'other arm. Add that run, or use an unpaired test: "permutation" or "welch-t".'
        )
    return ours.to_numpy(np.float64), theirs.to_numpy(np.float64)


def _notes_on_data(question: Question, rows: pd.DataFrame, alpha: float) -> list[Message]:
    notes = []
    runs = rows.groupby(["arm", "task"], observed=True).size()
    if (fewest := int(runs.min())) < ENOUGH_SEEDS:
        notes.append(message("stats.few_seeds", n=fewest, enough=ENOUGH_SEEDS))
    n = int(rows.groupby("arm", observed=True)["seed"].nunique().max())
    if (least := smallest_p(question.claim, n)) > alpha:
        notes.append(message("stats.cannot_reject", n=n, p=f"{least:.3g}", alpha=f"{alpha:.3g}"))
    if runs.groupby("arm", observed=True).nunique().max() > 1:
        notes.append(message("stats.unequal_runs", fewest=fewest, most=int(runs.max())))
    if "censored" in rows and len(never := rows[rows["censored"].isin([True])]):
        notes.append(message("stats.never_reached", count=len(never), runs=len(rows)))
    return notes


def _notes_on_result(
    claim: Claim, found: Contrast, verdict: Verdict, *, rejected: tuple[bool, bool]
) -> list[Message]:
    """`rejected` says whether the claim's own p is within alpha, before and after correction."""
    low, high = found.interval
    margin = claim.smallest_effect or 0.0
    bound = -claim.side * margin if claim.direction == "non-inferior" else 0.0
    within = verdict == ("supported" if claim.direction == "equivalent" else "negligible")
    straddles = claim.direction != "equivalent" and rejected[1] and low < bound < high
    randomised = claim.method.randomised
    applies = {
        "t_interval": randomised and claim.interval == "default" and found.interval_method == "t",
        "percentile": found.interval_method == "percentile",
        "no_spread": found.effect_size is None and math.isfinite(low),
        "lost_to_correction": rejected == (True, False),
        "real_but_small": verdict == "negligible" and rejected[1],
        "within_by_tests": within and (low < -margin or high > margin),
        "one_sided": straddles and claim.one_sided,
        "test_decides": straddles and not claim.one_sided,
        "gap": claim.aggregate == "optimality-gap",
    }
    notes = [message(f"stats.{name}") for name, holds in applies.items() if holds]
    if claim.aggregate == "probability-of-improvement":
        notes.append(message("stats.improvement", probability=f"{found.treatment:.3f}"))
    return notes
