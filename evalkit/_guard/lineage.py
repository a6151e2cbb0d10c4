"""The tuning that an arm's settings had in the studies that its plan follows."""

from collections import Counter
from collections.abc import Iterator

from evalkit._analysis.records import EarlierSearch
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._plan.schema import Plan, RunConfig
from evalkit._plan.source import walk


def replaced_trials(study: Study) -> Counter[str]:
    """By arm, the tuning runs that have a result and that the present plan no longer has."""
    present = {job.key for job in study.lock.trials}
    return Counter(
        attempts[0].started.arm
        for run, attempts in study.attempts.items()
        if study.is_trial(run) and run not in present and study.counted(run)
    )


def earlier_searches(plan: Plan, studies: Studies) -> dict[str, EarlierSearch]:
    """Return, for each arm that the plan does not tune, the search that chose its settings."""
    found: dict[str, EarlierSearch] = {}
    for earlier in _followed(plan, studies):
        runs = Counter(job.arm for job in earlier.lock.trials) + replaced_trials(earlier)
        for tuned in () if earlier.lock.unchosen else earlier.plan.searches or ():
            search = EarlierSearch(earlier.name, len(earlier.plan.trials(tuned)), runs[tuned])
            # An arm that is gone may have been renamed.
            heirs = (
                [tuned]
                if tuned in plan.arms
                else [a for a in plan.arms if a not in earlier.plan.arms]
            )
            for arm in heirs:
                if not plan.trials(arm) and _has_choice(plan, arm, earlier, tuned):
                    found.setdefault(arm, search)
    return found


def earlier_budgets(plan: Plan, studies: Studies) -> dict[str, int]:
    """Return the number of tuning runs that each arm had in the studies that the plan follows."""
    return {arm: search.runs for arm, search in earlier_searches(plan, studies).items()}


def _followed(plan: Plan, studies: Studies) -> Iterator[Study]:
    """Yield the study that the plan follows, the one that that follows, and so on."""
    left = dict(studies.whole)
    while study := left.pop(plan.follows or "", None):
        yield study
        plan = study.plan


def _has_choice(plan: Plan, arm: str, earlier: Study, tuned: str) -> bool:
    """Whether `arm` runs the settings that were chosen for `tuned`, on the tasks that they share.

    Under the same name, only the tuned settings must agree. Under another, all must.
    """
    tasks = [task for task in plan.task_names if task in earlier.plan.task_names]
    pairs = [(task, task) for task in tasks] or [(plan.task_names[0], earlier.plan.task_names[0])]
    for ours, theirs in pairs:
        trial = earlier.plan.trials(tuned)[earlier.lock.chosen(tuned, theirs) or 0]
        now, then = _settings(plan.recipes[arm][ours]), _settings(trial.recipes[theirs])
        names = [*trial.settings, "algorithm"] if arm == tuned else now.keys() | then.keys()
        if any(now.get(name) != then.get(name) for name in names):
            return False
    return True


def _settings(config: RunConfig) -> dict[str, object]:
    table = config.own.model_dump() if config.own else config.settings
    return {".".join(place): value for place, value in walk(table)} | {
        "algorithm": config.algorithm
    }
