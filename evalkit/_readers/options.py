"""The options for reading results, which `load`, `compare`, `benchmark` and `power` share."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args

from evalkit._errors import InputError, choices
from evalkit._readers.vocabulary import ROLES, SAME_STEP

T = TypeVar("T")
DecimalMark = Literal["point", "comma"]
Rule = Literal["exact", "last", "mean", "linear"]
ShortRuns = Literal["drop", "fail", "cut"]
Restarts = Literal["replace", "continue", "first", "runs", "sort"]
Averages = Literal["drop", "keep"]
Spellings = Literal["join", "keep"]
Names = str | Sequence[str] | None
_CHOICES = {
    "rule": Rule,
    "decimal": DecimalMark,
    "short_runs": ShortRuns,
    "restarts": Restarts,
    "averages": Averages,
    "spellings": Spellings,
}
#: The options that are typed as NAME=VALUE, and those that gather names.
PAIRS = ("where", "rename", "step_scale", "constant")
_LISTS = ("pattern", "exclude", "ignore", "scaled", "raw", "setting")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read results. `evalkit.load` documents each option."""

    measure: str | None = None
    columns: Mapping[str, Names] | None = None
    pattern: Names = None
    exclude: Names = None
    where: Mapping[str, Any] | None = None
    ignore: Names = None
    setting: Names = None
    header: Names = None
    constant: Mapping[str, Any] | None = None
    rename: Mapping[str, str] | None = None
    step_scale: Mapping[str, float] | None = None
    scaled: Names = None
    raw: Names = None
    format: str | None = None
    sheet: str | None = None
    decimal: DecimalMark | None = None
    restarts: Restarts | None = None
    averages: Averages | None = None
    spellings: Spellings | None = None
    every: float | None = None
    rule: Rule | None = None
    short_runs: ShortRuns | None = None

    def __post_init__(self) -> None:
        for name, literal in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(literal)):
                valid = choices(value, get_args(literal), "choices")
                raise InputError(f'{name} cannot be "{value}". {valid}')
        for name in ("columns", *PAIRS):
            if not isinstance(getattr(self, name) or {}, Mapping):
                raise InputError(f"{name} must give a value for each name, as a dict does.")
        for role in sorted(self.given.keys() - ROLES.keys()):
            raise InputError(f'No column has the role "{role}". {choices(role, ROLES, "roles")}')
        numbers = {f'The step scale of "{k}"': v for k, v in (self.step_scale or {}).items()}
        for name, number in (numbers | {"every": 1 if self.every is None else self.every}).items():
            if isinstance(number, str | bool | list | dict) or not 0 < number < math.inf:
                raise InputError(f"{name} is {number!r}. It must be a number above 0.")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Reading":
        """Return the reading that a call's keyword arguments give."""
        return cls(**{o.name: arguments[o.name] for o in fields(cls) if o.name in arguments})

    @property
    def given(self) -> dict[str, list[str]]:
        """The columns that the user named for each role. A table uses the last that it has."""
        return {role: several(names) for role, names in (self.columns or {}).items()}

    @property
    def constant_roles(self) -> dict[str, Any]:
        """The one value that the user stated for a role, for tables that have no such column."""
        stated = (self.constant or {}).items()
        return {k: v for k, v in stated if k in ROLES and (k, v) != ("step", SAME_STEP)}

    @property
    def mentioned(self) -> list[str]:
        """Every column that an option names."""
        given = [name for names in self.given.values() for name in names]
        return [*given, *(self.where or ()), *several(self.ignore), *several(self.setting)]

    @property
    def mark(self) -> str | None:
        return {"point": ".", "comma": ","}.get(self.decimal or "")

    def chosen(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        options = fields(Reading)
        return {o.name: value for o in options if (value := getattr(self, o.name)) != o.default}


@dataclass(frozen=True, kw_only=True)
class Wanted(Reading):
    """One input's options, and what the command needs of the results."""

    #: Empty for all of them.
    arms: Sequence[str] = ()
    #: The measures that are needed besides `measure`.
    also: Sequence[str] = ()
    #: Whether the user has shown, by a summary or a grid, that the runs are curves.
    curves: bool = False
    #: Names that are known to be tasks', as those of reference scores are.
    tasks: Sequence[str] = ()
    #: The files that were parsed, so that trying another reading does not parse them again.
    parsed: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def measures(self) -> list[str]:
        return [name for name in (self.measure, *self.also) if name]

    def before_renaming(self, names: Sequence[str]) -> list[str]:
        """Return these names, and the names that `rename` turns into them."""
        return [*names, *(old for old, new in (self.rename or {}).items() if new in names)]

    @property
    def sought(self) -> list[str]:
        """The arms, under every name that the files may have for them."""
        return self.before_renaming(self.arms)

    def once(self, key: Hashable, parse: Callable[[], T]) -> T:
        if key not in self.parsed:
            self.parsed[key] = parse()
        return self.parsed[key]


def several(value: Any) -> list[str]:
    if value is None:
        return []
    return [*map(str, value)] if isinstance(value, list | tuple) else [str(value)]


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine keyword arguments as if their flags were typed one after another."""
    options: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        earlier = options.get(name)
        if earlier and name in _LISTS:
            value = [*several(earlier), *several(value)]
        elif earlier and name == "columns":
            both = {r: [*several(earlier[r]), *several(value[r])] for r in value if r in earlier}
            value = {**earlier, **value, **both}
        elif earlier and name in PAIRS:
            value = {**earlier, **value}
        options[name] = value
    return options


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """Return keyword arguments as they are typed on the command line."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "columns":
            pairs = [(f"--{role}-column", one) for role in value for one in several(value[role])]
        elif name in PAIRS:
            pairs = [(flag, f"{key}={one}") for key in value for one in several(value[key])]
        else:
            items = several(value)
            pairs = [(flag, one) for one in ([",".join(items)] if name == "header" else items)]
        words += [flag] if value is True else [word for pair in pairs for word in pair]
    return words
