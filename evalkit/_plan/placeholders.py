"""The ``{seed}`` and the like in a command."""

import json
import re
from collections.abc import Mapping
from typing import Any

from evalkit._plan.schema import OwnTrainer
from evalkit._plan.source import walk

_NAME = r"[A-Za-z_][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def values_for(own: OwnTrainer, arm: str, seed: int, task: str, out: str) -> dict[str, Any]:
    optional = {"task": task or None, "steps": own.length}
    return {
        "arm": arm,
        "seed": seed,
        "out": out,
        **{name: value for name, value in optional.items() if value is not None},
        **{".".join(place): value for place, value in walk({"params": own.params})},
    }


def fill(argument: str, values: Mapping[str, Any]) -> str:
    """One argument with its placeholders replaced. ``{{name}}`` stands for a plain ``{name}``."""

    def replace(match: re.Match[str]) -> str:
        value = match[1] or values[match[2]]
        return value if isinstance(value, str) else json.dumps(value)

    return _PLACEHOLDER.sub(replace, argument)


def placeholders(argument: str) -> list[str]:
    return [match[2] for match in _PLACEHOLDER.finditer(argument) if match[2]]


def command_for(own: OwnTrainer, arm: str, seed: int, task: str, out: str) -> list[str]:
    """Empty where the trainer is a function."""
    values = values_for(own, arm, seed, task, out)
    return [fill(argument, values) for argument in own.command or ()]
