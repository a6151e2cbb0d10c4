"""Trainers' and trackers' logs as one table, with each run's settings as columns."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.discovery import Found
from evalkit._readers.formats import Log
from evalkit._readers.layouts import Layout
from evalkit._readers.measures import choose_measures
from evalkit._readers.nested import flat
from evalkit._readers.options import Restarts
from evalkit._readers.restarts import one_part, what_happened
from evalkit._readers.roles import called, leaf, matching
from evalkit._readers.runs import on_axis, read_logs
from evalkit._readers.stacking import layout_of
from evalkit._readers.tables import RawTable
from evalkit._readers.vocabulary import EXPERIENCE, ITEM_ROLES


def from_logs(found: Sequence[Found]) -> Layout:
    """Read logs that have one format and the same options."""
    format, wanted = found[0].format, found[0].wanted
    assert format is not None
    axes = wanted.given.get("step", [])
    asked = (*wanted.before_renaming(wanted.measures), *wanted.given.get("value", ()), *axes)
    if format.items:
        asked += tuple(name for role in ITEM_ROLES for name in wanted.given.get(role, ()))
    # The logs of other arms are not opened if the paths show all of ours.
    ours = [one for one in found if matching(wanted.sought, one.parts.values())]
    held = matching(wanted.sought, {text for one in ours for text in one.parts.values()})
    logs = [
        (one, log)
        for one in (ours if ours and len(held) >= len(wanted.arms) else found)
        for log in wanted.once((*one.files, asked), partial(_read, one, asked))
    ]
    if not any(len(log.rows) for _, log in logs):
        raise InputError(f"{found[0].files[0]}: no numbers were logged.")
    samples = pd.concat([log.rows.groupby("measure").tail(1) for _, log in logs])
    values = {str(name): [*own] for name, own in samples.groupby("measure")["value"]}
    measures = choose_measures(values, wanted, str(found[0].source), default=format.default_measure)
    axis = next(
        (name for name in reversed(axes) if matching([name], [*values, *map(leaf, values)])), None
    )
    counters = [name for name in values if re.fullmatch(EXPERIENCE, leaf(name)) and name != "step"]
    sources = [
        f"{one.files[0]} (run {log.name})" if log.name else str(one.files[0]) for one, log in logs
    ]
    layout = layout_of(
        [one for one, _ in logs],
        [
            _items(log, source, measures)
            if format.items
            else _table(log, source, measures, axis, [] if axis else counters, wanted.restarts)
            for (_, log), source in zip(logs, sources, strict=True)
        ],
        [one.settings | flat(log.settings) for one, log in logs],
    )
    first = logs[0][1]
    are_episodes = any(set(measures) <= set(log.episodes) for _, log in logs)
    if format.items:
        for role in layout.table.columns.keys() & ITEM_ROLES:
            layout.give(role, role, "format")
    else:
        layout.give("game" if are_episodes else "step", axis or "step", "format")
    layout.give("measure", "measure", "format")
    layout.give("value", "value", "format")
    layout.measures, layout.other_measures = measures, [m for m in values if m not in measures]
    layout.unit, layout.used = first.unit, layout.used | {*values, *asked[: -len(axes) or None]}
    layout.arms = [text for one in found for text in one.parts.values() if not text.isdigit()]
    return layout


def _read(found: Found, measures: Sequence[str]) -> list[Log]:
    """Return the logs in these files. A run whose folder has none logged nothing."""
    assert found.format is not None
    if not found.files[0].exists():
        return [Log(pd.DataFrame({"step": np.zeros(0, np.int64), "measure": [], "value": []}))]
    return read_logs(found.files, found.format, measures)


def _items(log: Log, source: str, measures: Collection[str]) -> RawTable:
    rows = log.rows[log.rows["measure"].isin(list(measures))].drop(columns="step")
    if rows.empty:
        raise InputError(
            f"{source}: no item has a score for {quoted(measures)}. Leave this log out."
        )
    columns = {name: cells.to_numpy() for name, cells in rows.items()}
    return RawTable(source, {}, np.zeros(len(rows), np.int64)).adding(columns)


def _table(
    log: Log,
    source: str,
    measures: Collection[str],
    axis: str | None,
    counters: Sequence[str],
    restarts: Restarts | None,
) -> RawTable:
    """Return the `measures`, with a blank for one that the run never logged.

    `axis` is a measure to count the steps by. Each of `counters` becomes a column.
    """
    logged = log.rows
    broken = logged.loc[logged["part"] > 0, "measure"].unique()
    for name in called([*measures, *filter(None, [axis]), *counters], broken):
        curve = logged[logged["measure"] == name]
        if restarts in (None, "runs") and name not in counters:
            raise what_happened(f'{source}, "{name}"', curve)
        whole = one_part(curve, restarts or "replace").sort_values("step", kind="stable")
        logged = pd.concat([logged[logged["measure"] != name], whole])
    rows = on_axis(logged, axis, list(measures), source) if axis and len(logged) else logged
    rows = rows[rows["measure"].isin(list(measures))]
    absent = [measure for measure in measures if not (rows["measure"] == measure).any()]
    steps = np.append(rows["step"], np.zeros(len(absent), np.int64))
    blank = np.arange(len(steps)) >= len(rows)
    columns = {
        axis or "step": steps,
        "measure": np.array([*rows["measure"], *absent], dtype=object),
        "value": np.ma.MaskedArray(np.append(rows["value"], [np.nan] * len(absent)), blank),
    }
    for name in counters:
        own = logged[logged["measure"] == name]
        columns[name] = np.append(0.0, own["value"])[np.searchsorted(own["step"], steps, "right")]
    return RawTable(source, {}, np.zeros(len(steps), np.int64)).adding(columns)
