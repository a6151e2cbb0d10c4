"""The kinds of number that trainers' settings hold, with their limits."""

from typing import Annotated

from pydantic import Field

from evalkit import Settings

Count = Annotated[int, Field(ge=1, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0)]
#: BatchNorm needs a batch of at least two.
BatchSize = Annotated[int, Field(ge=2, le=10**6)]
Capacity = Annotated[int, Field(ge=2, le=10**8)]
Layers = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(min_length=1, max_length=8)]


def require_at_least(settings: Settings, *pairs: tuple[str, str]) -> None:
    """Refuse settings in which the first of a pair of names is below the second."""
    for name, floor in pairs:
        if getattr(settings, name) < getattr(settings, floor):
            raise ValueError(
                f"{name} ({getattr(settings, name)}) must be at least {floor} "
                f"({getattr(settings, floor)})"
            )
