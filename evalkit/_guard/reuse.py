"""Which runs an amendment leaves as they are, although their entries in the lock change."""

from typing import Any

from evalkit._guard.events import Ended
from evalkit._guard.lock import Lock
from evalkit._guard.study import Study
from evalkit._plan.difference import differences
from evalkit._plan.placeholders import uses
from evalkit._plan.schema import Plan, RunConfig

Cell = tuple[str, str]

#: The keys of a trainer that say how its output is read, and not how it trains.
_READING = {"output", "checkpoint_every", "step_unit", "steps"}
#: The keys of a metric that name a place in that output.
_PLACES = {"measure", "chosen_on", "step"}


def unread_runs(study: Study) -> list[str]:
    """Return the current plan's runs whose last attempt left output that could not be read."""
    ends = (study.attempts[j.key][-1].ended for j in study.lock.jobs if j.key in study.attempts)
    return [end.run for end in ends if end and end.unread and not study.outcome(end.run)]


def same_training(study: Study, new: Lock) -> list[Cell]:
    """Return the arms and tasks whose runs `new` only reads in another way, to no one's gain.

    They have no result yet, or only their ``output.tolerance`` differs, which changes no number.
    """
    old = study.lock
    if (old.files, old.data) != (new.files, new.data) or old.run_series != new.run_series:
        return []
    has_results = {(job.arm, job.task) for job in old.jobs if study.counted(job.key)}
    changed = [
        cell for cell in {*old.cells} & {*new.cells} if old.run_id(*cell) != new.run_id(*cell)
    ]
    return [
        cell
        for cell in changed
        if _searched(old, cell, not has_results) == _searched(new, cell, not has_results)
        if _training(old, cell, cell in has_results) == _training(new, cell, cell in has_results)
        if old.run_content(*cell)["versions"] == new.run_content(*cell)["versions"]
    ]


def _searched(lock: Lock, cell: Cell, is_unread: bool) -> Any:
    """Return how a tuned arm's winner is chosen. With `is_unread`, omit the metric's column."""
    plan = lock.design
    if not (plan.tuning and plan.trials(cell[0])):
        return None
    metric = plan.metrics[plan.tuning.metric].model_dump(exclude=_PLACES if is_unread else set())
    return plan.tuning, metric, lock.tuning_seeds


def _training(lock: Lock, cell: Cell, has_results: bool) -> list[Any]:
    """Return what is run for an arm on a task. With `has_results`, add how it is read."""

    def training(config: RunConfig) -> Any:
        if config.own is None:
            return config
        if has_results:
            return config.model_dump(exclude={"own": {"output": {"tolerance"}}})
        is_told = config.own.function or uses(config.own, "steps")
        return config.own.model_dump(exclude=_READING), config.length if is_told else None

    (arm, task), plan = cell, lock.design
    by_task = [trial.recipes for trial in plan.trials(arm)] or [plan.recipes[arm]]
    return [training(configs[task]) for configs in by_task]


def only_rereads(study: Study, new: Lock) -> bool:
    """Whether `new` does no more than make unread output readable, before there is any result.

    A metric may name another column only while the output on record could not have shown which
    column favours a claim, which takes two arms on more than one seed.
    """
    old, unread = study.lock, unread_runs(study)
    if not unread or study.has_results(len(study.history)):
        return False
    places = differences(old.plan, new.plan)
    of_metrics = [place for place in places if place[0] == "metrics"]
    is_reading = all(
        place[-1] in _PLACES if place[0] == "metrics" else _is_reading(place) for place in places
    )
    seen: dict[int, set[str]] = {}
    for end in study.events(Ended):
        if end.unread and (start := study.attempts[end.run][0].started).seed in old.all_seeds:
            seen.setdefault(start.seed, set()).add(start.arm)
    could_compare = sum(len(arms) >= min(len(old.design.arms), 2) for arms in seen.values()) > 1
    is_same = old.cells == new.cells and all(old.run_id(*c) == new.run_id(*c) for c in new.cells)
    return bool(places) and is_reading and is_same and not (of_metrics and could_compare)


def _is_reading(place: tuple[str, ...]) -> bool:
    key = place[1:2] if place[0] == "train" else place[2:3] if place[0] in ("arms", "tasks") else ()
    return bool(_READING.intersection(key))


def on_registered_tasks(study: Study, plan: Plan) -> Plan:
    """Return an amended plan in which the registered hypotheses leave out any task that it adds."""
    registered = study.frozen.design
    is_late = study.has_results(len(study.history))
    if not (is_late and registered.tasks and plan.tasks.keys() > registered.tasks.keys()):
        return plan
    limited = {
        name: hypothesis.model_copy(update={"tasks": list(registered.tasks)})
        for name, hypothesis in plan.hypotheses.items()
        if name in registered.hypotheses and not hypothesis.tasks
        if not registered.hypotheses[name].tasks
    }
    return plan.model_copy(update={"hypotheses": plan.hypotheses | limited})


def tuned_alike(study: Study, new: Lock) -> list[Cell]:
    """Return the tuned arms and tasks whose choice stands, as `new` only gives them more tasks."""
    old = study.lock
    then, now = old.design.tasks, new.design.tasks
    if len(now) <= len(then) or any(now.get(name) != task for name, task in then.items()):
        return []
    shared = ("series", "players", "files", "versions", "data")
    return [
        cell
        for cell in {*old.cells} & {*new.cells}
        if old.chosen(*cell) is not None
        if _searched(old, cell, False) == _searched(new, cell, False)
        if _training(old, cell, True) == _training(new, cell, True)
        if all(old.run_content(*cell).get(key) == new.run_content(*cell).get(key) for key in shared)
    ]
