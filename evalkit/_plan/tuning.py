"""Turning ``[tuning]`` and the ``tune`` tables into trials, and checking that they are fair."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from evalkit._errors import quoted
from evalkit._plan.errors import PlanErrors
from evalkit._plan.run_configs import Layer, RunConfigResolver
from evalkit._plan.schema import MOST_RUN_CONFIGS, MOST_RUNS, Plan, RunConfig, Search, Trial, Tuning
from evalkit._plan.source import Place, walk
from evalkit._plan.spaces import nested, read_space, size, trials_of


class Searches:
    """Resolves the searches of one plan."""

    def __init__(
        self, errors: PlanErrors, resolver: RunConfigResolver, tuning: Tuning | None, shared: Any
    ) -> None:
        """`shared` is the table ``[train.tune]``, which applies to every arm."""
        self._errors, self._resolver, self._tuning = errors, resolver, tuning
        self._shared = read_space(shared, ("train", "tune"), errors)
        self._count = 0
        self.found: dict[str, Search] = {}
        #: Whether any arm has a search, even an invalid one.
        self.is_wanted = False

    def resolve(
        self, arm: str, layers: list[Layer], tune: Layer, tasks: dict[str, Layer]
    ) -> dict[str, RunConfig | None]:
        """Return the arm's run config on each task. A tuned arm gets its first trial's."""
        errors, unresolved = self._errors, dict[str, RunConfig | None].fromkeys(tasks)
        own, own_places = read_space(tune[1], tune[0], errors)
        fixed = [{".".join(place) for place, _ in walk(keys)} for _, keys in layers]
        crossed = (keys for keys, (at, _) in zip(fixed, layers, strict=True) if at[0] == "factors")
        for name in own.keys() & set().union(*crossed):
            errors.add(own_places[name], f'"{name}" is set by a factor, so it cannot be tuned.')
        shared = {k: v for k, v in self._shared[0].items() if not any(k in keys for keys in fixed)}
        space, places = shared | own, self._shared[1] | own_places
        if not space:
            if tune[1]:
                return unresolved
            return {task: self._resolver.resolve(arm, layers, one) for task, one in tasks.items()}
        self.is_wanted, first = True, places[next(iter(space))]
        if self._tuning is None:
            if "tuning" not in errors.source.data:
                errors.add(first, 'A search needs a table [tuning], with "seeds" and "metric".')
            return unresolved
        grid = math.prod(map(size, space.values()))
        if (count := min(self._tuning.trials or math.inf, grid)) == math.inf:
            name = next(name for name, values in space.items() if size(values) == math.inf)
            text = f'{name} is a range, so there is no grid. Give [tuning] a number of "trials".'
            errors.add(places[name], text)
            return unresolved
        self._count += int(count) * len(tasks)
        if self._count > MOST_RUN_CONFIGS or self._count * self._tuning.seeds > MOST_RUNS:
            errors.add(
                first,
                f"All arms and tasks together may have {MOST_RUN_CONFIGS:,} trials and "
                f'{MOST_RUNS:,} tuning runs. Give [tuning] fewer "trials" or "seeds".',
            )
            errors.raise_any()
        trials: list[Trial] = []
        for settings in trials_of(space, self._tuning.trials):
            tried = [
                (places[name][: -len(name.split("."))] or places[name], nested({name: value}))
                for name, value in settings.items()
            ]
            configs = {}
            for task, layer in tasks.items():
                if (config := self._resolver.resolve(arm, [*layers, *tried], layer)) is None:
                    return unresolved
                configs[task] = config
            trials.append(Trial(settings=settings, recipes=configs))
        if any(_shared_parts(trial) != _shared_parts(trials[0]) for trial in trials):
            errors.add(
                first,
                f'The trials of "{arm}" differ in their trainer, length, checkpoints or files. A '
                "search can vary any other setting. To compare those, use [factors] or more arms.",
            )
        self.found[arm] = Search(space=space, trials=trials)
        return dict(trials[0].recipes)


def _shared_parts(trial: Trial) -> list[Any]:
    """Return a trial's trainer, length, checkpoints and files, which all of an arm's trials must
    share.
    """
    return [
        (config.length, config.model_dump(exclude={"settings": True, "own": {"params"}}))
        for config in trial.recipes.values()
    ]


def tuning_errors(plan: Plan) -> Iterator[tuple[Place, str]]:
    if plan.tuning is None or not (metric := plan.metrics.get(plan.tuning.metric)):
        return
    name = plan.tuning.metric
    if metric.resolved(plan.references).score_better is None:
        yield ("metrics", name), f'{name} chooses the settings: add better = "higher" or "lower".'
    if metric.chosen_on == metric.measure and not plan.series[metric.measure].built_in:
        yield (
            ("metrics", name),
            "The best checkpoint cannot be chosen on the column that scores it.",
        )
    for arm in plan.searches or ():
        for grid in (config.grid for config in plan.recipes[arm].values() if config.grid):
            if len(grid) < (metric.k or 1) or metric.step not in (None, *grid):
                yield ("tuning", "metric"), f'"{arm}" lacks the checkpoints that {name} needs.'


def tuning_cautions(plan: Plan, earlier: Mapping[str, int]) -> Iterator[tuple[Place, str]]:
    """Yield warnings on the tuning. `earlier` has the arms' tuning runs in earlier studies."""
    if plan.tuning is None:
        return
    budgets = {
        arm: len(plan.trials(arm)) * plan.tuning.seeds * len(plan.task_names) + earlier.get(arm, 0)
        for arm, configs in plan.recipes.items()
        if not any(config.player for config in configs.values())
    }
    if len(set(budgets.values())) > 1:
        by_runs = {
            runs: [arm for arm in budgets if budgets[arm] == runs] for runs in budgets.values()
        }
        shown = "; ".join(f"{runs:,} runs for {quoted(arms)}" for runs, arms in by_runs.items())
        yield (
            ("tuning",),
            f"The tuning budgets are unequal: {shown}. More trials alone can make an arm look "
            "better, and the report will say so.",
        )
