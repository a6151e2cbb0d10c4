"""The choice of settings, as it follows from the trials' rows and from nothing else."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import pyarrow as pa

from evalkit._analysis.scores import RUN, build_scores
from evalkit._errors import InputError
from evalkit._guard.events import Choice, Chosen
from evalkit._guard.lock import Job, Lock
from evalkit._guard.problems import Problem
from evalkit._guard.study import Study
from evalkit._plan.schema import Plan
from evalkit._store.rows import ARROW_SCHEMA


@dataclass(frozen=True)
class TrialScore:
    #: By run: the score, or NaN for a run that diverged or kept crashing.
    runs: dict[Job, float]

    @property
    def lost(self) -> int:
        return sum(map(math.isnan, self.runs.values()))

    @property
    def by_seed(self) -> list[float]:
        seeds = sorted({job.seed for job in self.runs})
        return [fmean(x for job, x in self.runs.items() if job.seed == seed) for seed in seeds]

    @property
    def mean(self) -> float:
        """The mean of the finished runs, rounded so that every machine finds the same ties."""
        finished = [value for value in self.runs.values() if not math.isnan(value)]
        return float(f"{fmean(finished):.12g}") if finished else math.nan


def is_higher_better(plan: Plan) -> bool:
    assert plan.tuning is not None
    return plan.metric(plan.tuning.metric).score_better == "higher"


def trial_scores(
    study: Study, lock: Lock, tables: Mapping[str, pa.Table], arm: str, tasks: list[str]
) -> list[TrialScore]:
    """Score each of an arm's trials on these tasks. A run that ended after the choice is lost."""
    plan, search = lock.design, lock.run_id(arm, tasks[0])
    assert plan.tuning is not None
    made = (e.index for e in study.events(Chosen) if search in {c.search for c in e.choices})
    until = next(made, math.inf)
    jobs = [job for job in lock.trials if job.arm == arm and job.task in tasks]
    ends = {job: study.counted(job.key) for job in jobs}
    finished = [
        j for j, end in ends.items() if end and end.outcome == "finished" and end.index < until
    ]
    metric = plan.metric(plan.tuning.metric)
    if metric.scale == "minmax" and len(tasks) == 1:  # One task needs no common scale.
        metric = replace(metric, scale=None)
    # Each trial stands as an arm, and may have checkpoints of its own.
    curves = pa.concat_tables([ARROW_SCHEMA.empty_table(), *(tables[j.key] for j in finished)])
    trials = np.repeat(
        [str(j.setting) for j in finished], [len(tables[j.key]) for j in finished] or 0
    )
    table = build_scores(
        curves.to_pandas().assign(arm=trials), metric, same_steps="run", nan_is_missing=True
    )
    scores = table.rows.set_index(RUN)["value"].to_dict()
    by_trial: dict[int | None, dict[Job, float]] = defaultdict(dict)
    for job in jobs:
        by_trial[job.setting][job] = scores.get((str(job.setting), job.seed, job.task), math.nan)
    return [TrialScore(runs) for runs in by_trial.values()]


def best(plan: Plan, trials: list[TrialScore]) -> int:
    """The trial with the fewest lost runs, then the best mean, then the lowest number."""
    sign = -1 if is_higher_better(plan) else 1
    ranks = [(one.lost, 0.0 if math.isnan(one.mean) else sign * one.mean) for one in trials]
    return ranks.index(min(ranks))


def derive(
    study: Study, lock: Lock, tables: Mapping[str, pa.Table], cells: list[tuple[str, str]]
) -> list[Choice]:
    """Return the winning trial for each of these pairs of an arm and a task."""
    plan, choices = lock.design, {}
    for arm, tasks in plan.tuned_groups:
        # Tasks that an amendment added after the choice are tuned among themselves.
        if tasks := [task for task in tasks if (arm, task) in cells]:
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
