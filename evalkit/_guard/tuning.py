"""The choice of settings, as it follows from the trials' rows and from nothing else."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pyarrow as pa

from evalkit._errors import InputError
from evalkit._guard.events import Choice, Chosen
from evalkit._guard.lock import Job, Lock
from evalkit._guard.problems import Problem
from evalkit._guard.study import Study
from evalkit._plan.schema import Plan
from evalkit._stats.curves import summarise_runs
from evalkit._store.rows import own_rows


@dataclass(frozen=True)
class TrialScore:
    #: By run: the score, or NaN for a run that diverged or kept crashing.
    runs: dict[Job, float]

    @property
    def lost(self) -> int:
        return sum(map(math.isnan, self.runs.values()))

    @property
    def mean(self) -> float:
        """Of the runs that finished, to 12 digits, so that every machine finds the same ties."""
        finished = [value for value in self.runs.values() if not math.isnan(value)]
        return float(f"{fmean(finished):.12g}") if finished else math.nan


def is_higher_better(plan: Plan) -> bool:
    assert plan.tuning is not None
    return plan.metrics[plan.tuning.metric].scale(plan.references).of_score == "higher"


def trial_scores(
    study: Study, lock: Lock, tables: Mapping[str, pa.Table], arm: str, tasks: list[str]
) -> list[TrialScore]:
    """Each of an arm's trials on these tasks. A run that ended after the choice is lost."""
    plan, search = lock.design, lock.run_id(arm, tasks[0])
    assert plan.tuning is not None
    made = (e.index for e in study.events(Chosen) if search in {c.search for c in e.choices})
    until, scores = next(made, math.inf), {}
    for job in (job for job in lock.trials if job.arm == arm and job.task in tasks):
        end = study.counted(job.key)
        counts = end is not None and end.outcome == "finished" and end.index < until
        scores[job] = _score(plan, job.task, tables[job.key]) if counts else math.nan
    for task in tasks if plan.metrics[plan.tuning.metric].references and len(tasks) > 1 else ():
        own = {job: x for job, x in scores.items() if job.task == task and not math.isnan(x)}
        low, high = min(own.values(), default=0.0), max(own.values(), default=0.0)
        scores |= {job: (x - low) / (high - low or 1) for job, x in own.items()}
    by_trial: dict[int | None, dict[Job, float]] = defaultdict(dict)
    for job, score in scores.items():
        by_trial[job.setting][job] = score
    return [TrialScore(runs) for runs in by_trial.values()]


def _score(plan: Plan, task: str, table: pa.Table) -> float:
    assert plan.tuning is not None
    metric, rows = plan.metrics[plan.tuning.metric], own_rows(table)
    low, high = plan.references.get(task, (0.0, 1.0))
    steps = sorted(s for s, measure, _ in rows if measure == metric.measure)
    values = {(step, measure): value for step, measure, value in rows}
    curve, guide = (
        (np.array([[values.get((step, name or "")) for step in steps]], float) - low) / (high - low)
        for name in (metric.measure, metric.chosen_on)
    )
    if not np.isfinite(curve).any():
        return math.nan
    first = int(np.isfinite(curve[0]).argmax()) if metric.summary == "auc" else 0
    score = summarise_runs(
        np.array(steps[first:], float),
        curve[:, first:],
        metric.summary,
        better=metric.scale(plan.references).of_curve,
        chosen_on=guide if metric.chosen_on else None,
        **metric.model_dump(include={"k", "step", "threshold"}),
    )[0]
    return float(score) if math.isfinite(score) else math.nan


def best(plan: Plan, trials: list[TrialScore]) -> int:
    """The trial with the fewest lost runs, then the best mean, then the lowest number."""
    sign = -1 if is_higher_better(plan) else 1
    ranks = [(one.lost, 0.0 if math.isnan(one.mean) else sign * one.mean) for one in trials]
    return ranks.index(min(ranks))


def derive(
    study: Study, lock: Lock, tables: Mapping[str, pa.Table], cells: list[tuple[str, str]]
) -> list[Choice]:
    """The choice for each of these arms and tasks."""
    plan, choices = lock.design, {}
    for arm, tasks in plan.tuned_groups:
        if any((arm, task) in cells for task in tasks):
            trial = best(plan, trial_scores(study, lock, tables, arm, tasks))
            settings = plan.trials(arm)[trial].settings
            for task in tasks:
                choices[arm, task] = Choice(
                    arm=arm,
                    task=task,
                    search=lock.run_id(arm, task),
                    trial=trial,
                    settings=settings,
                )
    return [choices[cell] for cell in cells]


def choice_problems(study: Study, tables: Mapping[str, pa.Table]) -> Iterator[Problem]:
    for entry in study.events(Chosen):
        lock = study.locks[entry.amendments]
        if any(study.counted(job.key) and job.key not in tables for job in lock.trials):
            continue  # The audit of the results names the file.
        try:
            derived = derive(study, lock, tables, [(one.arm, one.task) for one in entry.choices])
        except InputError as error:
            yield Problem("choice-differs", f"The trials cannot be scored: {error}")
            continue
        for logged, due in zip(entry.choices, derived, strict=True):
            if logged != due:
                yield Problem(
                    "choice-differs",
                    f'The ledger chose {logged.settings} for "{logged.arm}", and the trials\' rows '
                    f"give {due.settings}.",
                )
