"""A study's tuning for its report, and what it means for each comparison."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalkit._analysis.tuning import ArmTuning, Dimension, Selection, TuningRecord
from evalkit._guard.audit import Audit
from evalkit._guard.lock import Lock
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.study import Study
from evalkit._guard.tuning import is_higher_better, trial_scores
from evalkit._plan.schema import Range
from evalkit._plan.spaces import describe
from evalkit._store.sealed import Record
from evalkit._text import Message, message, phrases


def tuning_record(audited: Audit) -> TuningRecord | None:
    """Return what the tuning tried and chose, or None if the study has chosen nothing."""
    study = audited.passed(DATA_INTACT)
    lock, plan, earlier = study.lock, study.plan, replaced_trials(study)
    if plan.tuning is None or plan.searches is None or lock.unchosen:
        return None
    arms = {}
    for arm, search in plan.searches.items():
        selections, lost = [], 0
        for tasks in (tasks for name, tasks in plan.tuned_groups if name == arm):
            trials = trial_scores(study, lock, audited.tables, arm, tasks)
            lost += sum(trial.lost for trial in trials)
            selections.append(
                Selection(
                    task=tasks[0] if plan.tuning.per_task else "",
                    settings=[trial.settings for trial in search.trials],
                    scores=[math.nan if trial.lost else trial.mean for trial in trials],
                    by_seed=[trial.by_seed for trial in trials],
                    chosen=lock.chosen(arm, tasks[0]) or 0,
                )
            )
        ends = (study.counted(run) for run in study.attempts if study.is_trial(run))
        arms[arm] = ArmTuning(
            space={name: _dimension(values) for name, values in search.space.items()},
            trials=len(search.trials),
            runs=sum(job.arm == arm for job in lock.trials),
            seconds=sum(
                e.seconds for e in ends if e and study.attempts[e.run][0].started.arm == arm
            ),
            lost=lost,
            earlier_runs=earlier[arm],
            selections=selections,
        )
    shares_setting = len(plan.tasks) > 1 and not plan.tuning.per_task
    return TuningRecord(
        seeds=lock.tuning_seeds,
        metric=plan.tuning.metric,
        higher_is_better=is_higher_better(plan),
        is_minmax=shares_setting and plan.metrics[plan.tuning.metric].references == "minmax",
        arms=arms,
        untuned=[arm for arm in _trained(lock, list(plan.arms)) if arm not in arms],
    )


def _dimension(values: Range | list[Any]) -> Dimension:
    if isinstance(values, list):
        return Dimension(values=values, is_range=False, log=False, words=describe(values))
    ends = [values.low, values.high]
    return Dimension(values=ends, is_range=True, log=values.log, words=describe(values))


def _trained(lock: Lock, arms: list[str]) -> list[str]:
    return [arm for arm in arms if not any(r.player for r in lock.design.recipes[arm].values())]


def replaced_trials(study: Study) -> Counter[str]:
    """By arm, the tuning runs that have a result and that the present plan no longer has."""
    present = {job.key for job in study.lock.trials}
    return Counter(
        attempts[0].started.arm
        for run, attempts in study.attempts.items()
        if study.is_trial(run) and run not in present and study.counted(run)
    )


def recipes_as_run(lock: Lock) -> Record:
    """The resolved plan's recipes, each tuned arm's with its chosen settings."""
    recipes = {arm: dict(by_task) for arm, by_task in lock.resolved["recipes"].items()}
    for arm, task in lock.cells:
        if (trial := lock.chosen(arm, task)) is not None:
            recipes[arm][task] = lock.resolved["searches"][arm]["trials"][trial]["recipes"][task]
    return recipes


def fairness_notes(audited: Audit, arms: list[str]) -> Iterator[Message]:
    """For a finding on these arms: that none was tuned, or that their budgets were unequal."""
    study = audited.passed(DATA_INTACT)
    if not (arms := _trained(study.lock, arms)):
        return
    runs = Counter(job.arm for job in study.lock.trials) + replaced_trials(study)
    if not any(study.plan.trials(arm) for arm in arms):
        yield _untuned(audited, study, arms)
    if len({runs[arm] for arm in arms}) > 1:
        budgets = (message("design.runs_of", n=f"{runs[arm]:,}", arm=arm) for arm in arms)
        yield message("design.unequal_budgets", budgets=phrases.listed(budgets))


def _untuned(audited: Audit, study: Study, arms: list[str]) -> Message:
    if (earlier := audited.others.get(study.plan.follows or "")) and not earlier.lock.unchosen:
        theirs, ours = recipes_as_run(earlier.lock), study.lock.resolved["recipes"]
        tuned = [_settings(theirs[arm]) for arm in earlier.plan.searches or ()]
        if carried := [arm for arm in arms if _settings(ours[arm]) in tuned]:
            names = phrases.listed(message("report.quoted_arm", arm=arm) for arm in carried)
            return message("design.untuned_here", arms=names, study=earlier.name)
    return message("design.untuned")


def _settings(recipes: Record) -> Record:
    return {
        task: recipe["own"]["params"] if recipe["own"] else recipe["settings"]
        for task, recipe in recipes.items()
    }
