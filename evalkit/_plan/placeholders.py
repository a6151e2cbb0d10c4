"""Filling in a command's placeholders, such as ``{seed}``."""

import json
import re
from collections.abc import Mapping
from typing import Any

from evalkit._plan.schema import OwnTrainer
from evalkit._plan.source import walk

_NAME = r"[A-Za-z_][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def values_for(own: OwnTrainer, arm: str, seed: int, task: str, out: str) -> dict[str, Any]:
    """Return the value of every placeholder that is defined for one run."""
    optional = {"task": task or None, "steps": own.length}
    return {
        "arm": arm,
        "seed": seed,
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


def command_for(own: OwnTrainer, arm: str, seed: int, task: str, out: str) -> list[str]:
    """Return one run's command line. It is empty if the trainer is a function."""
    values = values_for(own, arm, seed, task, out)
    return [fill(argument, values) for argument in own.command or ()]
