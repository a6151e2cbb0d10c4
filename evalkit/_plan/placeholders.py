"""Filling in a command's placeholders, such as ``{seed}``."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from evalkit._plan.schema import OwnTrainer
from evalkit._plan.source import walk

_NAME = r"[A-Za-z_][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def values_for(
    own: OwnTrainer, arm: str, seeds: Sequence[int], task: str, out: str
) -> dict[str, Any]:
    """Return the value of every placeholder that is defined for one process."""
    optional = {"task": task or None, "steps": own.length}
    return {
        "arm": arm,
        **({"seeds": ",".join(map(str, seeds))} if own.seeds_per_process else {"seed": seeds[0]}),
        "out": out,
        **{name: value for name, value in optional.items() if value is not None},
        **{".".join(place): value for place, value in walk({"params": own.params})},
    }


def fill(argument: str, values: Mapping[str, Any]) -> str:
    """Replace the placeholders in one argument. ``{{name}}`` stands for a literal ``{name}``."""

    def replace(match: re.Match[str]) -> str:
        value = match[1] or values[match[2]]
        return value if isinstance(value, str) else json.dumps(value)

    return _PLACEHOLDER.sub(replace, argument)


def placeholders(argument: str) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(argument) if match[2]]


def uses(own: OwnTrainer, name: str) -> bool:
    """Whether the trainer's command has the placeholder `name`."""
    return any(name in placeholders(argument) for argument in own.command or ())


def command_for(own: OwnTrainer, arm: str, seeds: Sequence[int], task: str, out: str) -> list[str]:
    """Return one process's command line. It is empty if the trainer is a function."""
    values = values_for(own, arm, seeds, task, out)
    return [fill(argument, values) for argument in own.command or ()]
