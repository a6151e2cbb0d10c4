"""A table of results while its roles are being settled."""

from dataclasses import dataclass, field
from typing import Any, Literal

from evalkit._readers.options import Wanted, several
from evalkit._readers.tables import RawTable
from evalkit._text import Message

#: Why a column has its role.
Reason = Literal["given", "format", "arms", "name", "only"]
#: What tells runs apart: seeds, numbers that may be seeds, names, or nothing but their order.
Identity = Literal["seed", "number", "name", "position"]
#: The column that tells logs apart where nothing else does.
LOG = "log"


@dataclass(kw_only=True, eq=False)
class Layout:
    """Rows with the same columns and options, and what is known of them so far."""

    table: RawTable
    wanted: Wanted
    #: The sources that it came from, as they were typed.
    sources: list[str]
    #: What its one arm is called, if no column has the arms.
    name: str = "results"
    roles: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, Reason] = field(default_factory=dict)
    #: The columns that came from paths, keys and headers, and those from runs' settings.
    name_parts: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)
    #: Whether its scores had a column each, and whether they are episodes at steps of their own.
    is_wide: bool = False
    is_irregular: bool = False
    #: What its steps count, if it has any.
    unit: str | None = None
    identity: Identity = "position"
    #: Each measure that is read, as the table spells it and as the result does.
    measures: dict[str, str] = field(default_factory=dict)
    other_measures: list[str] = field(default_factory=list)
    #: Every arm that it holds, wanted or not.
    arms: list[str] = field(default_factory=list)
    #: The patterns that fitted, and every column that it has had.
    used: set[str] = field(default_factory=set)
    #: For each name of `where`: the values that it had, and those asked for that it had.
    offered: dict[str, list[str]] = field(default_factory=dict)
    obeyed: set[tuple[str, str]] = field(default_factory=set)
    notes: list[Message] = field(default_factory=list)
    #: In a sweep, each setting is read as an arm. By its name: its true arm, and its values.
    swept: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)

    def give(self, role: str, column: str, reason: Reason) -> None:
        """Give a column a role, in place of any that it had."""
        self.roles = {r: c for r, c in self.roles.items() if c != column} | {role: column}
        self.reasons[role] = reason

    @property
    def free(self) -> list[str]:
        """The columns that have no role, and that no option has dealt with."""
        taken = {*self.roles.values(), *(() if "measure" in self.roles else self.measures)}
        ignored = self.table.called([*several(self.wanted.ignore), *several(self.wanted.setting)])
        return [c for c in self.table.columns if c not in taken and c not in ignored]
