"""What the arms of the user's own trainer differ in, which tells one question from another."""

import re
from collections.abc import Sequence
from typing import Any

from evalkit._plan.placeholders import placeholders
from evalkit._plan.schema import OwnTrainer, Plan
from evalkit._plan.source import walk

_NUMBER = re.compile(r"\d+\.?\d*(e[-+]?\d+)?")


def contrasted_settings(plan: Plan, arms: Sequence[str]) -> list[Any]:
    """Return a JSON value for each thing that differs among the arms' calls of their trainer.

    A parameter of numbers is given by its name, and one of text by its name and its values. The
    arms' own names count if the trainer is told them, or if nothing else differs.
    """
    found: list[Any] = []
    for task in plan.task_names:
        trainers = [own for arm in arms if (own := plan.recipes[arm][task].own)]
        settings = [_settings(own) for own in trainers]
        for name in sorted({name for one in settings for name in one}):
            values = [one.get(name) for one in settings]
            if any(value != values[0] for value in values):
                texts = {_NUMBER.sub("", value) for value in values if isinstance(value, str)}
                found.append([name, sorted(texts)])
        words = [set(own.command or [str(own.function)]) for own in trainers]
        if differing := set().union(*words) - set.intersection(*words or [set()]):
            found.append(["command", sorted({_NUMBER.sub("", word) for word in differing})])
        if any("arm" in placeholders(word) for command in words for word in command):
            found.append(["arms", sorted(arms)])
    return found or [["arms", sorted(arms)]]


def _settings(own: OwnTrainer) -> dict[str, Any]:
    leaves = ((place, v) for place, v in walk({"params": own.params}) if not isinstance(v, dict))
    return {".".join(place): value for place, value in leaves} | {"steps": own.length}
