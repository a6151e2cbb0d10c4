"""Which columns of a table of results hold the arm, the seed, the task, the step and the score."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.names import Name, by_pattern, guess, labelled_seed
from evalkit._readers.nested import depth_of, has_lists, with_lists_spread
from evalkit._readers.numerals import is_number
from evalkit._readers.options import Wanted
from evalkit._readers.roles import leaf, matching
from evalkit._readers.tables import RawTable
from evalkit._readers.vocabulary import POSITION, ROLES, is_index, is_seed, likely_scores

_NAME_COLUMNS = ("name", "run_name", "runname", "display_name", "run", "run_id")
#: Joins a role to the column of names that it was read from.
IN = " in "


class NoArm(InputError):
    """A table that holds none of the arms, and whose name gives none."""


class ColumnRoles(NamedTuple):
    table: RawTable
    roles: dict[str, str]
    #: The column of each measure; in a wide table, of each arm.
    values: dict[str, str]
    is_wide: bool


def layout_of(table: RawTable, wanted: Wanted, name: Name, known: Mapping[str, str]) -> ColumnRoles:
    """`known` has the roles that the kind of file settles, unless the user says otherwise."""
    given = dict(known) | wanted.given
    for role in ("arm", "task", "seed", "measure") if name.stated else ():
        if name.is_one_run if role == "seed" else getattr(name, role) is not None:
            if wanted.given.get(role):
                raise InputError(f"--pattern and --{role}-column both give the {role}. Keep one.")
            given[role] = ""
    by_position = {
        role: column
        for role, column in given.items()
        if column.startswith(POSITION) and not table.matching([column])
    }
    given |= dict.fromkeys(by_position, "")
    table = table.without(table.matching(wanted.ignored))
    is_wide = "arm" not in given and bool(table.matching(wanted.arms))
    if is_wide and given.get("value"):
        raise InputError(f"{table.source} has a column for each arm. Leave out --value-column.")
    if "arm" not in given and not is_wide and (holding := _holding_arms(table, wanted)):
        given["arm"] = holding
    table, given = _with_names_read(table, wanted, name, given, is_wide)

    taken = table.matching([*wanted.arms, *wanted.measures])
    given = ({"arm": "", "value": ""} if is_wide else {}) | given
    roles = ROLES.assign(table.columns, {"value": ""} | given, table.source, taken=taken)
    if "measure" in roles and "measure" not in given and table.matching(wanted.measures):
        given["measure"] = ""
    # Where no column names the measures, a measure that is asked for is a column of its own.
    if not wanted.measures or ("measure" in roles and given.get("measure") != ""):
        roles = ROLES.assign(table.columns, given, table.source, taken=taken)
    elif given.get("measure") == "":
        roles.pop("measure", None)
    _settle_doubts(table, roles, given, wanted, name)

    rest = [c for c in table.columns if c not in roles.values() and not is_index(c)]
    numeric = [c for c in rest if table.has_numbers(c) or has_lists(table, c)]
    if "arm" not in roles and not is_wide and name.arm is None:
        words = [c for c in rest if c not in numeric and len(table.coded(c).categories) > 1]
        if wanted.arms:
            raise NoArm(
                f"{table.source}: no column is named {quoted(wanted.arms, 'or')}, and none holds "
                f"those arms. {name_it('arm', table)}"
            )
        is_wide = "value" not in roles and len(numeric) > 1 and not table.matching(wanted.measures)
        if not is_wide and len(words) != 1:
            raise NoArm(f"{table.source}: which column has the arms? {name_it('arm', table)}")
        roles |= {} if is_wide else {"arm": words[0]}
    if is_wide:
        values = {column: column for column in table.matching(wanted.arms) or numeric}
    else:
        values = _value_columns(table, roles, wanted, numeric or [*filter(table.has_truths, rest)])
    if any(has_lists(table, column) for column in values.values()):
        table = _with_axes(table, roles, [*values.values()], by_position, name)
    elif by_position:
        keys = [table.coded(column).codes for role, column in roles.items() if role != "value"]
        rows = pd.Series(0, range(len(table.lines)))
        table = table.adding({POSITION: rows.groupby([rows, *keys]).cumcount().to_numpy()})
        roles |= {role: table.column(column) for role, column in by_position.items()}
    return ColumnRoles(table, roles, values, is_wide)


def name_it(role: str, table: RawTable) -> str:
    return f"Name it with --{role}-column. The columns are {quoted(list(table.columns)[:40])}."


def _holding_arms(table: RawTable, wanted: Wanted) -> str | None:
    """The column that holds the most of the arms that are asked for."""
    counts = {}
    for column in table.columns if wanted.arms else ():
        if has_lists(table, column):
            cells = {str(item) for cell in table.sample(column) for item in np.ravel(cell)}
        elif any(map(is_number, wanted.arms)) or not table.has_numbers(column):
            cells = set(table.coded(column).categories)
        else:
            continue
        counts[column] = 0 if is_seed(column) else len(matching(wanted.arms, cells))
    best = [column for column, count in counts.items() if 0 < count == max(counts.values())]
    if len(best) > 1 and any(map(is_number, wanted.arms)) and not ROLES.candidates("arm", best):
        return None
    return next(iter(ROLES.candidates("arm", best) or best), None)


def _with_names_read(
    table: RawTable, wanted: Wanted, name: Name, given: dict[str, str], is_wide: bool
) -> tuple[RawTable, dict[str, str]]:
    """With columns for what the runs' names say, if no other column says it."""
    if is_wide:
        return table, given
    words = [c for c in table.columns if not table.has_numbers(c) and not has_lists(table, c)]
    titled = [c for c in words if leaf(c) in _NAME_COLUMNS and c not in wanted.given.values()]
    arm = [] if "arm" in given else ROLES.candidates("arm", table.columns)
    has_arm = "arm" in given or name.arm is not None or (bool(arm) and not wanted.arms)
    has_seed = "seed" in given or name.seed is not None or any(map(is_seed, table.columns))
    for column in [*titled, *(c for c in words if c not in titled)] if wanted.patterns else ():
        texts = table.coded(column).categories
        for pattern in wanted.patterns:
            if any(names := [by_pattern(pattern, text) for text in texts]):
                return _named(table, column, names, given, wanted.given)
    for column in [*titled, *(c for c in arm if c in words)]:
        names = [*guess([*table.coded(column).categories], wanted.arms)]
        found = [one for one in names if one and one.arm]
        if wanted.arms:
            found = [one for one in found if matching(wanted.arms, [one.arm or ""])]
        seeded = all(labelled_seed(text) is not None for text in table.coded(column).categories)
        if (found and not has_arm) or (seeded and not has_seed):
            settled = {"arm": has_arm, "seed": has_seed or (has_arm and not seeded)}
            settled["task"] = has_arm or bool(ROLES.candidates("task", table.columns))
            return _named(
                table, column, names, given, given | {r: "" for r in settled if settled[r]}
            )
    return table, given


def _named(
    table: RawTable,
    column: str,
    names: list[Name | None],
    given: dict[str, str],
    settled: Mapping[str, str],
) -> tuple[RawTable, dict[str, str]]:
    """The rows whose name was understood, with a column for each thing that the names say."""
    says_arm = "arm" not in settled and any(one and one.arm for one in names)
    known = np.array([bool(one and (one.arm or not says_arm)) for one in names])
    codes = table.coded(column).codes
    table, codes, added = table.take(known[codes]), codes[known[codes]], {}
    given = {role: theirs for role, theirs in given.items() if theirs != column}
    for field in ("arm", "task", "measure", "run", "seed", "rest"):
        role = "seed" if field == "run" else field
        cells = np.array([getattr(one, field, None) for one in names], dtype=object)[codes]
        blank = np.array([cell in (None, "") for cell in cells], dtype=bool)
        if role not in settled and not blank.all():
            added[f"{field}{IN}{column}"] = np.ma.MaskedArray(cells, blank)
            given |= {} if field == "rest" else {role: f"{field}{IN}{column}"}
    has_seed = "seed" in given or "seed" in settled or ROLES.candidates("seed", table.columns)
    if not has_seed and leaf(column) in _NAME_COLUMNS:  # The names still tell the runs apart.
        return table.adding(added), given | {"seed": column}
    return table.without([column]).adding(added), given


def _settle_doubts(
    table: RawTable, roles: dict[str, str], given: Mapping[str, str], wanted: Wanted, name: Name
) -> None:
    """Take back the roles that a column has by its name alone, where its cells speak against it."""

    def varies(role: str) -> bool:
        return len(table.coded(roles[role]).categories) > 1

    def by_name(role: str) -> bool:
        return role in roles and role not in given

    if by_name("arm") and matching(wanted.arms, [name.arm or ""]):
        del roles["arm"]  # It holds none of the arms, and the file's name does.
    if (
        by_name("seed")
        and name.seed is not None
        and not is_seed(roles["seed"])
        and not varies("seed")
    ):
        del roles["seed"]
    if by_name("task") and name.task is not None and not varies("task"):
        del roles["task"]
    # Pong and Breakout are tasks, as the 1st and 2nd game are not.
    has_tasks = "task" in wanted.given or "task" in roles
    if by_name("game") and not has_tasks and not table.has_numbers(roles["game"]):
        roles["task"] = roles.pop("game")
    if by_name("step") and not has_lists(table, roles["step"]):
        is_usual = bool(matching(ROLES.names["step"], [roles["step"]]))
        keys = [roles[role] for role in ("arm", "seed", "task", "measure") if role in roles]
        if not is_usual and (
            not table.has_numbers(roles["step"]) or _one_row_a_run(table, keys, roles)
        ):
            del roles["step"]  # How long each run was, as in a table of final scores.


def _one_row_a_run(table: RawTable, keys: list[str], roles: Mapping[str, str]) -> bool:
    if "seed" not in roles:
        steps = table.numbers(roles["step"])
        count, is_rising = (
            len(np.unique(steps)),
            (np.diff(steps) > 0).sum() >= 0.7 * (len(steps) - 1),
        )
        return len(steps) > 1 and (count == 1 or (count > 0.8 * len(steps) and not is_rising))
    codes = np.stack([table.coded(key).codes[:10_000] for key in keys])
    return np.unique(codes, axis=1).shape[1] == len(table.lines) > 1


def _value_columns(
    table: RawTable, roles: dict[str, str], wanted: Wanted, numeric: list[str]
) -> dict[str, str]:
    """Each measure of a long table, and its column."""
    if "value" in roles:
        named = wanted.measures[0] if wanted.measures and "measure" not in roles else roles["value"]
        return {named: roles["value"]}
    if wanted.measures and "measure" not in roles:
        return {name: table.column(name) for name in wanted.measures}
    if len(scores := likely_scores(numeric)) != 1:
        raise InputError(f"{table.source}: which column has the scores? {name_it('value', table)}")
    return {scores[0]: scores[0]}


def _with_axes(
    table: RawTable, roles: dict[str, str], values: list[str], given: dict[str, str], name: Name
) -> RawTable:
    """The lists as rows. One run's list is steps × games, and an arm's is runs × tasks × steps."""
    listed = {r for r, column in roles.items() if column not in values and has_lists(table, column)}
    known = roles.keys() - listed | ({"task"} if name.task is not None else set())
    one_run = "seed" in known or name.is_one_run
    depth = depth_of(table, values[0])
    order = [
        r for r in (("step", "game") if one_run else ("seed", "task", "step")) if r not in known
    ]
    if len(order) > depth and "step" in listed and "task" not in listed:
        order = [role for role in order if role != "task"]
    if "step" in known and not one_run and not given:
        raise InputError(
            f'{table.source}: each step has a list of "{values[0]}". If its items are runs, give '
            "--seed-column position. If they are one run's episodes, the runs need seeds."
        )
    table, axes = with_lists_spread(table, values, [roles.get(role) for role in order])
    roles |= {role: table.column(column) for role, column in given.items()}
    free = [axis for axis in axes if axis not in roles.values()]
    order = [role for role in order if role not in given]
    if depth > 1 or not listed:
        if len(free) > len(order):
            raise InputError(
                f'{table.source}: "{values[0]}" has too many axes. Give runs × tasks × steps for '
                "an arm, or steps × games for a run."
            )
        roles |= {role: axis for role, axis in zip(order, free, strict=False) if role not in listed}
    if re.fullmatch(rf"{POSITION}( \d)?", roles.get("task", "")):
        numbers = table.integers(roles["task"])
        labels = [f"{n:0{len(str(numbers.max()))}}" for n in range(numbers.max() + 1)]
        table = table.adding({roles["task"]: np.array(labels, dtype=object)[numbers]})
    return table.without([axis for axis in axes if axis not in roles.values()])
