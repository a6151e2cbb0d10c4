"""A study's tuning for its report, and what it means for each comparison."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalkit._analysis.tuning import ArmTuning, Dimension, Selection, TuningRecord
from evalkit._guard.audit import Audit
from evalkit._guard.events import Chosen
from evalkit._guard.lineage import earlier_searches, replaced_trials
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
    arms, inherited = {}, earlier_searches(plan, audited.studies)
    for arm, search in plan.searches.items():
        selections, lost = [], 0
        for tasks, label, chosen in _choices(study, arm):
            trials = trial_scores(study, lock, audited.tables, arm, tasks)
            lost += sum(trial.lost for trial in trials)
            selections.append(
                Selection(
                    task=label,
                    settings=[trial.settings for trial in search.trials],
                    scores=[math.nan if trial.lost else trial.mean for trial in trials],
                    by_seed=[trial.by_seed for trial in trials],
                    chosen=chosen,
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
        untuned=[arm for arm in _trained(lock, list(plan.arms)) if arm not in {*arms, *inherited}],
        inherited=inherited,
    )


def _choices(study: Study, arm: str) -> Iterator[tuple[list[str], str, int]]:
    """Yield the tasks, their label and the winning trial of each choice that was made for `arm`.

    Tasks that share a setting have one choice, unless an amendment added some after it was made.
    """
    lock, plan = study.lock, study.plan
    when = {one.search: entry.index for entry in study.events(Chosen) for one in entry.choices}
    groups: dict[tuple[int, int], list[str]] = {}
    for number, (name, tasks) in enumerate(plan.tuned_groups):
        for task in tasks if name == arm else ():
            groups.setdefault((number, when[lock.run_id(arm, task)]), []).append(task)
    is_labelled = len(groups) > 1 or bool(plan.tuning and plan.tuning.per_task)
    for tasks in groups.values():
        yield tasks, ", ".join(tasks) if is_labelled else "", lock.chosen(arm, tasks[0]) or 0


def _dimension(values: Range | list[Any]) -> Dimension:
    if isinstance(values, list):
        return Dimension(values=values, is_range=False, log=False, words=describe(values))
    ends = [values.low, values.high]
    return Dimension(values=ends, is_range=True, log=values.log, words=describe(values))


def _trained(lock: Lock, arms: list[str]) -> list[str]:
    return [arm for arm in arms if not any(r.player for r in lock.design.recipes[arm].values())]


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
    earlier = earlier_searches(study.plan, audited.studies)
    runs = Counter(job.arm for job in study.lock.trials) + replaced_trials(study)
    runs += Counter({arm: search.runs for arm, search in earlier.items()})
    by_study: dict[str, list[Message]] = {}
    for arm in filter(earlier.__contains__, arms):
        by_study.setdefault(earlier[arm].study, []).append(message("report.quoted_arm", arm=arm))
    for name, carried in by_study.items():
        yield message("design.tuned_earlier", arms=phrases.listed(carried), study=name)
    if not any(runs[arm] for arm in arms):
        yield message("design.untuned")
    if len({runs[arm] for arm in arms}) > 1:
        budgets = (message("design.runs_of", n=f"{runs[arm]:,}", arm=arm) for arm in arms)
        yield message("design.unequal_budgets", budgets=phrases.listed(budgets))
