"""Turning a call's arguments into the settings that a plan would hold."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from evalkit._errors import InputError

S = TypeVar("S", bound=BaseModel)


def from_arguments(model: type[S], **arguments: Any) -> S:
    """Return the settings, or raise `InputError` for the first argument that is not valid."""
    try:
        return model(**arguments)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{first['loc'][0]} cannot be {first['input']!r}: {reason}.") from None
