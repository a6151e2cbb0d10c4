"""Which of a table's columns has which role, by what the user says and by the columns' names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from evalkit._errors import InputError, choices, quoted


@lru_cache(maxsize=1 << 16)
def folded(name: str) -> str:
    """A name without what people vary freely: case, width, spaces, hyphens and a full stop."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")


def matching(names: Iterable[str], present: Iterable[str]) -> list[str]:
    """Those of `present` that go by any of these names."""
    wanted = {folded(name) for name in names}
    return [name for name in present if folded(name) in wanted]


@lru_cache(maxsize=1 << 16)
def leaf(name: str) -> str:
    """A name without the group that a tracker files it under: "seed" for "params.seed"."""
    return folded(re.sub(r"(?i)^(.*[./](?=.)|(param|config)_)", "", name))


def called(names: Iterable[str], present: Collection[str]) -> list[str]:
    """Return the one of `present` that each name means, with or without a tracker's prefix."""
    found = []
    for name in names:
        own = [name] if name in present else matching([name], present)
        own = own or [other for other in present if leaf(other) == folded(name)]
        found += own if len(own) == 1 else []
    return found


def as_spelt(name: str, present: Collection[str], what: str, source: str) -> str:
    """`name` as the data spell it. `what` says what it names, such as a column or an arm."""
    found = [name] if name in present else matching([name], present)
    if what in ("column", "measure"):
        found = called([name], present)
    if len(found) != 1:
        valid = choices(name, list(present)[:40], f"{what}s")
        raise InputError(f'{source}: there is no {what} "{name}". {valid}')
    return found[0]


@dataclass(frozen=True)
class Roles:
    """The roles that the columns of one kind of table can have."""

    #: What people call each role's column. Two columns for one role are ambiguous.
    names: Mapping[str, Sequence[str]]
    #: Expressions for the last part of a name, tried in turn for a role that `names` leaves open.
    otherwise: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The flag that names the column of ``{role}``. Without one, the column must be renamed.
    flag: str = ""
    required: Sequence[str] = ()
    #: Roles whose names are in order of preference, so that two of them are not ambiguous.
    ranked: Collection[str] = ()
    #: Whether a column with the role's own name settles it, as "seed" does beside "run".
    own_name_wins: bool = False
    #: What the required columns hold, for the message when one is missing.
    needs: str = ""

    @property
    def known(self) -> list[str]:
        return [name for names in self.names.values() for name in names]

    def candidates(self, role: str, present: Collection[str]) -> list[str]:
        """The columns with the best claim to a role."""
        names = self.names[role]
        found = matching(names, present)
        for name in names if role in self.ranked else [role] * self.own_name_wins:
            if preferred := matching([name], found):
                return [name] if name in preferred else preferred
        for expression in self.otherwise.get(role, ()):
            found = found or [name for name in present if re.fullmatch(expression, leaf(name))]
        return found[:1] if role in self.ranked and not matching(names, found) else found

    def assign(
        self,
        present: Collection[str],
        given: Mapping[str, str],
        source: str,
        *,
        taken: Iterable[str] = (),
    ) -> dict[str, str]:
        """Each role's column. A role that is given as "" has none; `taken` columns have no role."""
        for role in sorted(given.keys() - self.names.keys()):
            raise InputError(
                f'No column has the role "{role}". {choices(role, self.names, "roles")}'
            )
        columns = {
            r: as_spelt(name, present, "column", source) for r, name in given.items() if name
        }
        used = {*columns.values(), *taken}
        free = [column for column in present if column not in used]
        for role in (role for role in self.names if role not in given):
            found = self.candidates(role, [c for c in free if c not in columns.values()])
            if len(found) > 1:
                raise InputError(
                    f"{source}: {quoted(found, 'or')} could be the {role}. "
                    + (
                        f"Name one with {self.flag.format(role=role)}."
                        if self.flag
                        else "Keep one."
                    )
                )
            if found:
                columns[role] = found[0]
        if missing := [role for role in self.required if role not in columns]:
            how = f"Say which is which, like {self.flag}." if self.flag else 'Name one "{role}".'
            fix = f"{how.format(role=missing[0])} {self.needs}"
            raise InputError(
                f"{source} has no column for {quoted(missing)}; it has "
                f"{quoted(list(present)[:40])}. {fix.strip()}"
            )
        return columns
