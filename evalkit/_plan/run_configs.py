"""Merging ``[train]``, a task and an arm into a run config."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from evalkit._errors import choices
from evalkit._plan.errors import PlanErrors
from evalkit._plan.placeholders import fill, uses, values_for
from evalkit._plan.schema import (
    MOST_CHECKPOINTS,
    MOST_STEPS,
    TRACKED,
    Arm,
    Data,
    OwnTrainer,
    RunConfig,
    Task,
)
from evalkit._plan.sections import PlanSection
from evalkit._plan.source import Place, walk
from evalkit._readers.formats import LOG_FORMATS

#: Settings, and the table that they were written in. Later layers override earlier ones.
Layer = tuple[Place, dict[str, Any]]

_TRAINER_KEYS = ("algorithm", "command", "function")


class RunConfigResolver:
    """Resolves the run configs of one plan. `section` is called only for a built-in algorithm."""

    def __init__(
        self, errors: PlanErrors, section: Callable[[], PlanSection], train: dict[str, Any]
    ) -> None:
        self._errors, self._section, self._train = errors, section, train
        #: Keys of [train] that some arm's trainer lacks, each with that trainer's valid keys.
        self._left: dict[str, list[str]] = {}
        #: Keys of [train] that at least one arm uses.
        self._taken: set[str] = set()
        self._checkpoints = 0

    def resolve(self, arm: str, overrides: list[Layer], task: Layer) -> RunConfig | None:
        """Return the run config of `arm` on one task, or None if it has errors.

        `overrides` are the arm's own settings, then its factors' levels, then a trial's settings.
        """
        layers = [(("train",), self._train), task, *_on_task(overrides, task[0][-1])]
        chooser = next(
            (layer for layer in reversed(layers) if layer[1].keys() & _TRAINER_KEYS), None
        )
        if chooser is None:
            self._errors.add(
                ("train",) if self._train else overrides[0][0],
                'Nothing says how to train. Give [train] an "algorithm", a "command" or a '
                '"function", or give the arm a fixed "player".',
            )
            for key in self._train.keys() - OwnTrainer.model_fields.keys():
                if (guess := choices(key, _TRAINER_KEYS, "keys")).startswith("Did"):
                    self._errors.add(("train", key), f'Unknown key "{key}". {guess}')
            return None
        way, *others = [way for way in _TRAINER_KEYS if way in chooser[1]]
        if others:
            self._errors.add(chooser[0], f'Give "{way}" or "{others[0]}", not both.')
            return None
        if way != "algorithm":
            return self._own(way, layers, arm, task[0][-1])
        name = str(chooser[1]["algorithm"])
        return self._section().algorithm(
            name,
            (*chooser[0], "algorithm"),
            parse=partial(
                self._parse, layers=layers, inherits=self._train.get("algorithm") == name
            ),
            fits=partial(self._fits_limits, layers=layers),
        )

    def finish(self) -> None:
        """Report the keys of ``[train]`` that no arm used. Call it after the last `resolve`."""
        for key in self._left.keys() - self._taken:
            self._errors.add(
                ("train", key),
                f'No arm has the setting "{key}". {choices(key, self._left[key], "keys")}',
            )

    def _own(self, way: str, layers: list[Layer], arm: str, task: str) -> RunConfig | None:
        other = "function" if way == "command" else "command"
        layers = [(place, {k: v for k, v in keys.items() if k != other}) for place, keys in layers]
        for place, keys in layers:
            if keys.pop("data", None) is not None:
                self._errors.add((*place, "data"), '"data" is for all runs: move it to [train].')
        own = self._parse(OwnTrainer, layers, inherits="algorithm" not in self._train)
        if own is None:
            return None
        grid = self._grid(own, layers)
        if own.player and "game" not in self._errors.source.data:
            text = 'A loader in "player" needs a game, such as game = "openspiel:kuhn_poker".'
            self._errors.add(_find(layers, ("player",)), text)
        if own.player and own.steps is None:
            text = 'The loader in "player" reads the checkpoints that the plan fixes. Give "steps".'
            self._errors.add(_find(layers, ("player",)), text)
        elif own.player and grid is None and isinstance(own.steps, int):
            grid = [own.steps]
        rule = own.output.grid or LOG_FORMATS[own.output.format].grid
        if grid is None and rule != "exact":
            self._errors.add(
                _find(layers, ("output",)),
                "These logs are read onto steps fixed in the plan. Give steps = [...], or "
                '"steps" and "checkpoint_every".',
            )
        own = own.model_copy(update={"output": own.output.model_copy(update={"grid": rule})})
        files = check_patterns(own.files, _find(layers, ("files",)), self._errors)
        if "files" not in own.model_fields_set:
            files = [TRACKED]
        if mismatch := _seeds_error(own):
            self._errors.add(_find(layers, ("command",)), mismatch)
            return None
        known = values_for(own, arm, [0], task, "out")
        for argument in own.command or ():
            try:
                fill(argument, known)
            except KeyError as missing:
                self._errors.add(
                    _find(layers, ("command",)),
                    f'The arm "{arm}" has no value for {{{missing.args[0]}}}. '
                    + choices(missing.args[0], known, "placeholders")
                    + " For braces as they are, double them.",
                )
        return RunConfig(own=own, grid=grid, step_unit=own.step_unit or "steps", files=files)

    def _grid(self, own: OwnTrainer, layers: list[Layer]) -> list[int] | None:
        """Return the steps of the user's trainer's checkpoints, if the plan fixes them."""
        steps, every = own.steps, own.checkpoint_every
        if every and not isinstance(steps, int):
            place = _find(layers, ("checkpoint_every",))
            self._errors.add(place, '"checkpoint_every" needs "steps", the length of a run.')
        if isinstance(steps, list):
            if steps != sorted(set(steps)):
                self._errors.add(_find(layers, ("steps",)), "The steps must rise, with no repeats.")
            return steps if self._fits_limits(len(steps), layers) else None
        if steps is not None and every and self._fits_limits(steps // every, layers):
            return [*range(every, steps, every), steps]
        return None

    def _fits_limits(self, checkpoints: int, layers: list[Layer]) -> bool:
        """Count a run's checkpoints towards the plan's limits, and return whether they fit."""
        if checkpoints > MOST_CHECKPOINTS:
            self._errors.add(
                _find(layers, ("checkpoint_every",)),
                f"That is {checkpoints:,} checkpoints a run, and the limit is "
                f'{MOST_CHECKPOINTS:,}. Raise "checkpoint_every".',
            )
        elif (total := self._checkpoints + checkpoints) > MOST_STEPS:
            text = f"All arms and tasks together may have {MOST_STEPS:,} checkpoints."
            self._errors.add(_find(layers, ("checkpoint_every",)), f"{text} Take fewer.")
            self._errors.raise_any()
        else:
            self._checkpoints = total
        return checkpoints <= MOST_CHECKPOINTS

    def _parse(self, model: Any, layers: list[Layer], inherits: bool) -> Any:
        """Merge the layers, and validate the result as `model`.

        An arm that `inherits` gets every key of ``[train]``. One that names a different trainer
        gets only the keys that `model` has.
        """
        known = model.model_fields
        shared = {key: value for key, value in self._train.items() if inherits or key in known}
        self._taken |= {*shared, *_TRAINER_KEYS}
        self._left |= {key: list(known) for key in self._train if key not in shared}
        merged = {key: value for key, value in layers[0][1].items() if key in shared}
        for _, keys in layers[1:]:
            merged = merge(merged, keys)
        merged.pop("algorithm", None)
        siblings = ["algorithm", "tune", "like", *Arm.model_fields, *Task.model_fields]
        return self._errors.parse(model, merged, lambda keys: _find(layers, keys), siblings)


def _seeds_error(own: OwnTrainer) -> str | None:
    """Say what is wrong if the command and ``seeds_per_process`` disagree."""
    if not own.seeds_per_process and uses(own, "seeds"):
        return "{seeds} needs the most seeds that one process gets, such as seeds_per_process = 8."
    if own.seeds_per_process and own.command and (uses(own, "seed") or not uses(own, "seeds")):
        return (
            'With "seeds_per_process", the command takes {seeds}, which are joined by commas, '
            "and not {seed}."
        )
    return None


def data_patterns(train: Any, errors: PlanErrors) -> list[str] | None:
    """Return the ``data`` of ``[train]``, or None if there is none."""
    if not (isinstance(train, dict) and "data" in train):
        return None
    table = errors.parse(Data, {"data": train["data"]}, ("train",))
    patterns = check_patterns(table.data if table else [], ("train", "data"), errors)
    return sorted({PurePosixPath(pattern).as_posix() for pattern in patterns}) or None


def check_patterns(patterns: list[str], place: Place, errors: PlanErrors) -> list[str]:
    """Add an error for each pattern that leaves the workspace, and return `patterns`.

    `verify` reads pinned files on other people's machines, so a plan must not reach outside.
    """
    for pattern in patterns:
        if not is_inside(pattern):
            errors.add(
                place,
                f'"{pattern}" is not a path inside the workspace. Write it from the workspace '
                'down, with "/" and without "..".',
            )
    return patterns


def is_inside(pattern: str) -> bool:
    parts = PurePosixPath(pattern).parts
    misplaced = any(part == ".." or ("**" in part and part != "**") for part in parts)
    return bool(parts) and not (misplaced or "\\" in pattern or PureWindowsPath(pattern).anchor)


def _on_task(layers: list[Layer], task: str) -> Iterator[Layer]:
    """Drop the entries of ``[[overrides]]`` that are for other tasks than `task`."""
    for place, keys in layers:
        if place[0] != "overrides":
            yield place, keys
        elif keys.get("task", task) == task:
            yield place, {key: value for key, value in keys.items() if key not in ("arm", "task")}


def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in override.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def _find(layers: list[Layer], keys: Place) -> Place:
    """Return where a setting was last written, or its place in ``[train]`` if it never was."""
    for place, table in reversed(layers):
        if keys in dict(walk(table)):
            return place + keys
    return layers[0][0] + keys
