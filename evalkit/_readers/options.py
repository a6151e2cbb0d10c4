"""The options for reading results, which `load`, `compare`, `benchmark` and `power` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from evalkit._errors import InputError, choices
from evalkit._readers.formats import GridRule

DecimalMark = Literal["point", "comma"]
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read results. `evalkit.load` documents each option."""

    measure: str | None = None
    every: int | None = None
    rule: GridRule = "mean"
    columns: Mapping[str, str] | None = None
    pattern: str | Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    ignore: str | Sequence[str] | None = None
    format: str | None = None
    sheet: str | None = None
    decimal: DecimalMark | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *_MARKS):
            valid = choices(self.decimal, _MARKS, "decimal marks")
            raise InputError(f'There is no decimal mark "{self.decimal}". {valid}')
        if self.rule != "mean" and self.rule not in ("exact", "last"):
            valid = choices(self.rule, ("exact", "last", "mean"), "rules")
            raise InputError(f'There is no rule "{self.rule}". {valid}')

    @property
    def given(self) -> dict[str, str]:
        """The column that the user gave each role."""
        return dict(self.columns or {})

    @property
    def patterns(self) -> list[str]:
        return _several(self.pattern)

    @property
    def ignored(self) -> list[str]:
        return _several(self.ignore)

    @property
    def mark(self) -> str | None:
        return _MARKS.get(self.decimal or "")

    def flags(self) -> list[str]:
        """These options, as they are typed on the command line."""
        words = []
        for option in fields(Reading):
            value = getattr(self, option.name)
            if option.name == "columns":
                words += [
                    w for role, name in self.given.items() for w in (f"--{role}-column", name)
                ]
            elif value != option.default:
                items = [f"{k}={v}" for k, v in value.items()] if option.name == "where" else value
                words += [w for item in _several(items) for w in (f"--{option.name}", item)]
        return words


@dataclass(frozen=True, kw_only=True)
class Wanted(Reading):
    """The user's options, and what the command needs of the results."""

    #: Empty for all of them.
    arms: Sequence[str] = ()
    #: `measure`, and any other that is needed to choose a checkpoint. Empty for the score.
    measures: Sequence[str] = ()
    #: Whether the user has shown, by a summary or a grid, that the runs are curves.
    curves: bool = False


def _several(value: Any) -> list[str]:
    if value is None:
        return []
    return [*map(str, value)] if isinstance(value, list | tuple) else [str(value)]
