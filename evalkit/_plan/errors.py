"""Collecting every error in a plan, each with its line number."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalkit._errors import EvalkitError, InputError, choices
from evalkit._plan.source import Place, Source

M = TypeVar("M", bound=BaseModel)

_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "string": "text in quotes",
    "bool": "true or false",
    "list": "a list in [ ]",
    "dict": "a table",
    "model": "a table",
}


class PlanErrors:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._found: list[tuple[int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, place: Place, text: str) -> None:
        self._found.append((self.source.line(place), text))

    def lines(self) -> list[str]:
        ordered = sorted(dict.fromkeys(self._found), key=lambda found: found[0])
        return [f"{self.source.name}:{line}: {text}" for line, text in ordered]

    def raise_any(self, error: type[EvalkitError] = InputError) -> None:
        if self:
            raise error("\n".join(self.lines()))

    def names(self, place: Place, name: Any, valid: Iterable[str], what: str) -> bool:
        """Return whether `name` is among `valid`. If not, add an error that calls it a `what`."""
        if not isinstance(name, str) or name in valid:
            return True
        who = place[1] if len(place) > 2 else "The plan"
        self.add(place, f'{who} names the {what} "{name}". {choices(name, valid, what + "s")}')
        return False

    def parse(
        self,
        model: type[M],
        data: Any,
        place: Place | Callable[[Place], Place],
        siblings: Iterable[str] = (),
    ) -> M | None:
        """Validate `data` as a `model`. If that fails, add the errors and return None.

        `place` is the table that `data` came from or, if it was merged from several, a function
        that finds where a key was written. `siblings` are other keys that the table may hold, which
        are suggested when a key is unknown.
        """
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            by_key: dict[Place, list[ErrorDetails]] = {}
            for error in failure.errors():
                by_key.setdefault(_keys(error, data), []).append(error)
        for keys, errors in by_key.items():
            # A union fails once for each alternative; the deepest error is the most specific.
            if any(other[: len(keys)] == keys != other for other in by_key):
                continue
            where = place(keys) if callable(place) else place + keys
            valid = [*_fields(model, keys[:-1]), *(siblings if len(keys) == 1 else ())]
            self.add(where, _explain(errors, where, valid))
        return None


def _keys(error: ErrorDetails, data: Any) -> Place:
    """Return the keys that lead to an error, without list positions or union members."""
    keys = []
    for part in error["loc"]:
        if isinstance(data, dict) and part in data:
            keys.append(str(part))
            data = data[part]
    return (*keys, str(error["loc"][-1])) if error["type"] == "missing" else tuple(keys)


def _fields(model: Any, keys: Place) -> list[str]:
    """Return the valid keys of the table that `keys` lead to inside `model`."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return [name for part in get_args(model) for name in _fields(part, keys)]
    if not keys:
        return list(model.model_fields)
    inner = model.model_fields.get(keys[0])
    return _fields(inner.annotation, keys[1:]) if inner else []


def _explain(errors: list[ErrorDetails], where: Place, valid: list[str]) -> str:
    """Turn pydantic's errors for one key into a sentence for the plan's author."""
    wrong_types = [error for error in errors if error["type"].endswith("_type")]
    error = next((error for error in errors if error not in wrong_types), errors[0])
    name, given = ".".join(where), json.dumps(error["input"], ensure_ascii=False, default=str)[:60]
    table = f"[{'.'.join(where[:-1])}]" if len(where) > 1 else "The plan"
    match error["type"]:
        case "extra_forbidden":
            return f'{table} has the unknown key "{where[-1]}". {choices(where[-1], valid, "keys")}'
        case "missing":
            return f'{table} needs the key "{where[-1]}".'
        case "literal_error":
            expected = error["ctx"]["expected"]
            if options := re.findall(r"'([^']*)'", expected):
                return f"{name} cannot be {given}. {choices(error['input'], options, 'choices')}"
            return f"{name} is {given}. This version of evalkit takes {expected}."
        case "value_error":
            return f"{name}: {error['ctx']['error']}"
        case "string_pattern_mismatch" if where[-1] == "function":
            return f'{name} is {given}. It must be like "module:function".'
    if error in wrong_types:
        kinds = (
            _TYPES.get(error["type"].removesuffix("_type"), "another type") for error in errors
        )
        return f"{name} is {given}. It must be {' or '.join(dict.fromkeys(kinds))}."
    return f"{name} is {given}. {error['msg'].replace('Input should', 'It must')}."
