"""Trainers' and trackers' logs as tables, with each run's settings as columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.column_roles import NoArm
from evalkit._readers.discovery import Found
from evalkit._readers.formats import Log
from evalkit._readers.layouts import Part, from_table
from evalkit._readers.nested import flat
from evalkit._readers.options import Wanted
from evalkit._readers.roles import folded, leaf, matching
from evalkit._readers.runs import on_axis, read_logs
from evalkit._readers.tables import RawTable, from_frame
from evalkit._readers.vocabulary import ROLES, measures_to_read
from evalkit._text import message

_OWN = {"step": "step", "measure": "measure", "value": "value", "game": ""}


def from_logs(found: Sequence[Found], wanted: Wanted) -> list[Part]:
    """A part for each run of logs that are all in one format."""
    format, given = found[0].format, wanted.given
    assert format is not None
    for role in {"game", "measure"} & given.keys():
        raise InputError(
            f"{found[0].files[0]}: these logs have no columns. Leave out --{role}-column."
        )
    asked = [*wanted.measures] or [*filter(None, [given.get("value")])]
    parts, logs = [], []
    for files, name, _ in found:
        is_other = name.arm is not None and wanted.arms and not matching(wanted.arms, [name.arm])
        if format.one_run and is_other:
            parts.append(
                Part(table=from_frame(pd.DataFrame(), ""), name=name, arms=[name.arm or ""])
            )
        else:
            needed = [*asked, *filter(None, [given.get("step")])]
            logs += [(str(files[0]), name, log) for log in read_logs(files, format, needed)]
    if not logs:
        return parts
    present = sorted({measure for *_, log in logs for measure in log.rows["measure"].unique()})
    measures = measures_to_read(asked, present, logs[0][0], format.default_measure)
    settings = pd.DataFrame([flat(log.settings) for *_, log in logs], dtype=object)
    named = {folded(n) for n in (*given.values(), *(wanted.where or ()), *wanted.ignored)}
    telling = [
        key
        for key, cells in settings.items()
        if cells.astype(str).nunique() > 1
        or named & {folded(key), leaf(key)}
        or matching(wanted.arms, [str(cells.iloc[0])])
        or any(ROLES.candidates(role, [key]) for role in ("arm", "seed", "task"))
    ]
    inner = replace(
        wanted,
        measures=[*measures.values()],
        columns={role: column for role, column in given.items() if role not in _OWN},
    )
    armless = []
    for (file, name, log), own in zip(logs, settings[telling].to_numpy(), strict=True):
        source = f"{file} (run {log.name})" if log.name else file
        table = _table(log, source, measures, given.get("step"))
        count = len(table.lines)
        table = table.adding(
            {
                key: np.ma.MaskedArray(np.full(count, str(cell), object))
                for key, cell in zip(telling, own, strict=True)
                if key not in table.columns and cell is not None and cell == cell
            }
        )
        try:
            part = from_table(table, inner, replace(name, run=log.name or name.run), _OWN)
        except NoArm:
            armless.append(source)
            continue
        part.unit, part.other_measures = log.unit, [m for m in present if m not in measures]
        part.roles |= {"step": given["step"]} if "step" in given else {}
        part.obeyed |= named & {*telling}
        if back := [step for measure, step in log.restarts.items() if measure in measures]:
            part.notes.append(message("reading.steps_go_back", file=source, step=back[0]))
        parts.append(part)
    if armless and not any(part.rows for part in parts):
        how = (
            f"Name the setting with --arm-column: there are {quoted(telling[:40])}. "
            if telling
            else ""
        )
        raise InputError(
            f"{armless[0]}: neither the path nor a setting shows the arm. {how}If the path has it, "
            'say where, as in --pattern "{arm}_seed{seed}" (* stands for anything, and {task} for '
            "the task)."
        )
    return parts


def _table(log: Log, source: str, measures: dict[str, str], axis: str | None) -> RawTable:
    """The wanted measures. A run that never logged one has a blank for it."""
    rows = log.rows
    if axis and len(rows):
        rows = on_axis(rows, axis, list(measures), source)
    rows = rows[rows["measure"].isin(list(measures))]
    absent = [measure for measure in measures if not (rows["measure"] == measure).any()]
    names = np.array([measures[name] for name in (*rows["measure"], *absent)], dtype=object)
    blank = np.arange(len(names)) >= len(rows)
    columns = {
        "step": np.append(rows["step"], [0] * len(absent)).astype(np.int64),
        "measure": names,
        "value": np.ma.MaskedArray(np.append(rows["value"], [np.nan] * len(absent)), blank),
    }
    return RawTable(source, {}, np.zeros(len(names), np.int64)).adding(columns)
