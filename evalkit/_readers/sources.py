"""Whatever a user gives as results: files, folders, a DataFrame or a dict of arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.assemble import gather
from evalkit._readers.column_roles import IN, NoArm
from evalkit._readers.contents import table_in
from evalkit._readers.discovery import Found, find
from evalkit._readers.layouts import Part, from_table
from evalkit._readers.logged import from_logs
from evalkit._readers.names import Name
from evalkit._readers.nested import from_nested
from evalkit._readers.options import Reading, Wanted
from evalkit._readers.results import Runs
from evalkit._readers.roles import matching
from evalkit._readers.tables import RawTable, from_frame
from evalkit._readers.vocabulary import ROLES
from evalkit._text import message

_Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = _Path | Sequence[_Path] | pd.DataFrame | Mapping[str, Any]


def read_results(
    source: Source,
    reading: Reading,
    *,
    arms: Sequence[str] = (),
    also: Sequence[str] = (),
    curves: bool = False,
) -> Runs:
    """The runs of `arms`, or of all arms, at the steps that were logged.

    `also` has measures besides the reading's own. `curves` says that the user asked for something
    that only a curve has.
    """
    measures = [name for name in (reading.measure, *also) if name]
    wanted = Wanted(**vars(reading), arms=arms, measures=measures, curves=curves)
    paths: list[Any] = [*source] if isinstance(source, list | tuple) else [source]
    if isinstance(source, Mapping | pd.DataFrame):
        if wanted.format or wanted.sheet:
            raise InputError("format and sheet are for folders and workbooks. Leave them out.")
        table = (
            from_frame(source, "DataFrame")
            if isinstance(source, pd.DataFrame)
            else from_nested(source, "the arrays", wanted, Name())
        )
        parts = [from_table(replace(table, decimal=wanted.mark), wanted, Name())]
        _refuse_unused_patterns(wanted, parts, table.source)
        return gather(parts, wanted, table.source)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("Give the results as paths, a DataFrame, or a dict of arrays by arm.")
    typed = tuple(os.fspath(path) for path in paths)
    return replace(_from_paths([*map(Path, typed)], wanted, ", ".join(typed)), paths=typed)


def _from_paths(paths: Sequence[Path], wanted: Wanted, source: str) -> Runs:
    found, inner, notes = find(paths, wanted)
    wanted = replace(wanted, pattern=inner)
    if wanted.sheet and not any(
        f.suffix.lower() in (".xlsx", ".xlsm") for x in found for f in x.files
    ):
        raise InputError(f"{source}: --sheet is for a workbook, and this is none. Leave it out.")
    parts: list[Part] = []
    armless: list[tuple[Path, NoArm]] = []
    logs = [one for one in found if one.format and one.format.read]
    for format in dict.fromkeys(one.format for one in logs):
        parts += from_logs([one for one in logs if one.format is format], wanted)
    for one in (one for one in found if not (one.format and one.format.read)):
        try:
            parts.append(_from_file(one, wanted))
        except NoArm as error:
            armless.append((one.files[0], error))
    held = {arm for part in parts for arm in part.arms}
    absent = [arm for arm in wanted.arms if not matching([arm], held)]
    if armless and (absent or not held):
        if len(found) == 1:
            raise armless[0][1]
        lacking = f'the arm "{absent[0]}"' if absent else "an arm"
        raise InputError(
            f"{source}: no file holds {lacking}, or is named by it. {armless[0][1]} If the paths "
            'have the arms, say where, as in --pattern "{arm}_seed{seed}" (* stands for anything, '
            "and {task} for the task)."
        )
    if armless:
        notes.append(message("reading.no_arm", count=len(armless), file=str(armless[0][0])))
    _refuse_unused_patterns(wanted, parts, source)
    episodic = any(one.format and one.format.irregular for one in found)
    runs = gather(parts, wanted, source, episodic=episodic)
    return replace(runs, notes=(*runs.notes, *notes))


def _from_file(found: Found, wanted: Wanted) -> Part:
    name, known = found.name, {}
    is_wanted = name.arm is not None and (not wanted.arms or matching(wanted.arms, [name.arm]))
    if name.stated and name.arm is not None and not is_wanted:
        return Part(table=from_frame(pd.DataFrame(), ""), name=name, arms=[name.arm])
    table = table_in(found.files[0], wanted, name)
    if found.format and is_wanted and name.seed is not None:
        known = _roles_in_a_log(table, name)
    try:
        part = from_table(table, wanted, name, known)
        if (
            name.stated
            or not name.is_one_run
            or name.labelled
            or not (part.is_wide or "arm" in part.roles)
        ):
            return part
    except InputError:
        if found.format and name.arm is not None and not is_wanted:
            return Part(table=table, name=name, arms=[name.arm])  # Another arm's log.
        if found.format or wanted.arms or name.labelled or name.seed is None:
            raise
    # The table has its own arms, so the number in batch_1.csv is no seed.
    return from_table(table, wanted, Name(rest=f"{name.arm or name.rest}_{name.seed}"), known)


def _roles_in_a_log(table: RawTable, name: Name) -> dict[str, str]:
    """The roles that no column has, as the path says which run this is."""

    def varying(role: str) -> list[str]:
        found = ROLES.candidates(role, table.columns)
        return [column for column in found if len(table.coded(column).categories) > 1]

    absent = {
        "arm": True,
        "game": True,
        # A folder's bare number may be a job's, so a column of one seed overrules it.
        "seed": varying("seed") or "seed" in name.outline.lower(),
        "task": all(map(table.has_numbers, varying("task"))),
    }
    return {role: "" for role in absent if absent[role]}


def _refuse_unused_patterns(wanted: Wanted, parts: Sequence[Part], source: str) -> None:
    if wanted.patterns and not any(IN in c for part in parts for c in part.roles.values()):
        raise InputError(
            f'{source}: the pattern "{wanted.patterns[0]}" fits no path, column or name of a run. '
            "It must fit the whole of one, with * for the parts that do not matter."
        )
