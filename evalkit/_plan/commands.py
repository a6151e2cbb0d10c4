"""Mistakes that let the user's own trainer run, but not do what the plan seems to say."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit._plan.errors import PlanErrors
from evalkit._plan.placeholders import command_for, placeholders
from evalkit._plan.schema import OwnTrainer, Plan
from evalkit._plan.source import Place, Source, walk

_NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(e[-+]?\d+)?(?![\w.])")


def command_errors(plan: Plan, source: Source, root: Path, before: Plan | None) -> PlanErrors:
    """Return the mistakes that are errors. An amendment that keeps the training of `before` has
    none.
    """
    errors = PlanErrors(source)
    if before is None or (before.recipes, before.searches) != (plan.recipes, plan.searches):
        for place, text, is_error in command_mistakes(plan, source, root):
            if is_error:
                errors.add(place, text)
    return errors


def command_mistakes(plan: Plan, source: Source, root: Path) -> Iterator[tuple[Place, str, bool]]:
    """Yield each mistake's place and text, and whether it is an error rather than a warning."""
    by_cell = plan.own_trainers
    functions = {own.function for own in by_cell.values()}
    takes = {name: _function_parameters(name, root) for name in functions if name}
    written = list(_parameters(source))
    for place, name, value in written:
        cells = (c for c in by_cell if place[0] == "train" or place[1] == c[place[0] == "tasks"])
        trainers = [by_cell[cell] for cell in cells]
        if trainers and not any(_is_used(name, own, takes) for own in trainers):
            yield place, _unused(".".join(place), name, trainers[0]), place[0] != "train"
        elif trainers and isinstance(value, list):
            is_odd = any(other == name and not isinstance(v, list) for _, other, v in written)
            elsewhere = ", and elsewhere one value" if is_odd else ""
            text = (
                f"{'.'.join(place)} is a list{elsewhere}. The trainer "
                "gets the whole list in each run. To try each value, use [factors] or [tuning]."
            )
            if is_odd or any(own.command for own in trainers):
                yield place, f"{text} If it does take a list, write it in quotes.", is_odd
    for place, name, arms in _varied(plan):
        trainers = [own for (arm, _), own in by_cell.items() if arm in arms]
        is_parameter = name.startswith("params.")
        if is_parameter and trainers and not any(_is_used(name, one, takes) for one in trainers):
            yield place, _unused(name, name, trainers[0]), True
    for own in by_cell.values():
        taken = takes[own.function] if own.function else None
        wanted, other = ("seeds", "seed") if own.seeds_per_process else ("seed", "seeds")
        if taken is not None and wanted not in taken and (own.seeds_per_process or other in taken):
            how = "With" if own.seeds_per_process else "Without"
            text = f'{how} "seeds_per_process", {own.function} must take the argument "{wanted}".'
            yield ("train", "function"), text, True
    yield from _identical_arms(plan, takes)


def _function_parameters(name: str, root: Path) -> set[str] | None:
    """Return the argument names of ``module:function``, or None if it may accept any name."""
    module, _, function = name.partition(":")
    stem = root.joinpath(*module.split("."))
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            for node in ast.parse(path.read_bytes()).body:
                if isinstance(node, ast.FunctionDef) and node.name == function:
                    names = {one.arg for one in (*node.args.args, *node.args.kwonlyargs)}
                    return None if node.args.kwarg or node.decorator_list else names
    return None


def _unused(written: str, name: str, own: OwnTrainer) -> str:
    fix = (
        f"Add {{{name}}} to the command"
        if own.command
        else 'Give the function an argument "params"'
    )
    return f"{written} never reaches the trainer. {fix}, or remove it."


def _varied(plan: Plan) -> Iterator[tuple[Place, str, list[str]]]:
    """Yield the place, the name and the arms of each setting that is tuned or is a factor."""
    for arm, search in (plan.searches or {}).items():
        yield from ((("arms", arm, "tune"), name, [arm]) for name in search.space)
    for name, factor in plan.crossing.factors.items() if plan.crossing else ():
        tables = [level for level in factor.levels.values() if isinstance(level, dict)]
        inner = (".".join(keys) for t in tables for keys, v in walk(t) if not isinstance(v, dict))
        for setting in [factor.setting] if factor.setting else inner:
            yield ("factors", name), setting, list(plan.arms)


def _parameters(source: Source) -> Iterator[tuple[Place, str, Any]]:
    """Yield the place, the placeholder name and the value of each entry in a ``params`` table."""
    for place, value in walk(source.data):
        at = 1 if place[0] == "train" else 2
        is_parameter = place[0] in ("train", "arms", "tasks") and place[at:-1][:1] == ("params",)
        if is_parameter and not isinstance(value, dict):
            yield place, ".".join(place[at:]), value


def _is_used(name: str, own: OwnTrainer, takes: dict[str, set[str] | None]) -> bool:
    """Whether the parameter `name` reaches the trainer. `takes` has functions' argument names."""
    if own.function:
        return (taken := takes[own.function]) is None or "params" in taken
    used = (one for argument in own.command or () for one in placeholders(argument))
    return any(f"{name}.".startswith(f"{one}.") for one in used)


def _identical_arms(
    plan: Plan, takes: dict[str, set[str] | None]
) -> Iterator[tuple[Place, str, bool]]:
    """Find arms that call the trainer in the same way. It is an error if they are compared."""

    def call(arm: str, task: str, own: OwnTrainer) -> str:
        words: Any = command_for(own, arm, [0], task, "out")
        if own.function:
            given, taken = {"arm": arm, "params": own.params}, takes[own.function]
            words = own.function, {k: v for k, v in given.items() if taken is None or k in taken}
        text = repr((words, own.length, own.output))
        return _NUMBER.sub(lambda number: repr(float(number[0])), text)

    by_cell = plan.own_trainers
    arms = [arm for arm in plan.arms if all((arm, task) in by_cell for task in plan.task_names)]
    tried = {arm: [t.recipes for t in plan.trials(arm)] or [plan.recipes[arm]] for arm in arms}
    calls = {
        arm: tuple(
            call(arm, task, config.own)
            for by_task in tried[arm]
            for task, config in by_task.items()
            if config.own
        )
        for arm in arms
    }
    compared = {frozenset(h.arms) for h in plan.hypotheses.values()}
    alike: dict[tuple[str, ...], list[str]] = {}
    for arm, line in calls.items():
        twins = alike.setdefault(line, [])
        if twins:
            twin = next((other for other in twins if frozenset((arm, other)) in compared), twins[0])
            yield (
                ("arms", arm),
                f'The arms "{twin}" and "{arm}" run the same command line, so they cannot differ. '
                "Pass the trainer {arm}, or a parameter that differs between them.",
                frozenset((arm, twin)) in compared,
            )
        twins.append(arm)
