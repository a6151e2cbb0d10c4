"""One run's log as a table of any shape: steps, and a column or a name for each measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.assemble import gather
from evalkit._readers.column_roles import assign_roles
from evalkit._readers.contents import table_in
from evalkit._readers.formats import Log
from evalkit._readers.layouts import Layout
from evalkit._readers.nested import depth_of, has_lists, is_level, with_objects_spread
from evalkit._readers.options import Wanted
from evalkit._readers.restarts import overlaps, parts_of
from evalkit._readers.roles import Roles
from evalkit._readers.tables import RawTable
from evalkit._readers.vocabulary import (
    EXPERIENCE,
    ITERATIONS,
    POSITION,
    STEP_NAMES,
    named_for,
    step_unit,
)

_AXIS = Roles(
    {"step": STEP_NAMES},
    otherwise={"step": [EXPERIENCE, ITERATIONS]},
    required=("step",),
    ranked=("step",),
)


def read_table(
    file: Path,
    measures: Sequence[str],
    columns: Mapping[str, str],
    seed: int | None = None,
    may_repeat: bool = False,
) -> Log:
    """Every column of numbers; or in a table of any other shape, the `measures`.

    A plan defines the file as one run's curve, so nothing is asked: a list is steps × games.
    With a `seed`, the file holds several runs, and only that seed's rows are read.
    """
    wanted = Wanted(
        measure=next(iter(measures), None),
        also=measures[1:],
        columns=columns,
        curves=True,
    )
    table = table_in(file, wanted, is_one_run=True)
    if seed is not None:
        table = _rows_of_seed(table, seed)
    lists = [column for column in table.columns if has_lists(table, column)]
    if present := table.matching(measures):
        is_plain = not set(present) & set(lists)
    else:
        spread = with_objects_spread(table).columns.keys() != table.columns.keys()
        is_plain = not measures or not (lists or spread or named_for("measure", table.columns))
    # Keys that are numbers, as in {"100": {"gain": 0.5}}, are the steps.
    levels = [c for c in table.columns if is_level(c) and table.has_numbers(c)]
    if levels and not named_for("step", table.columns):
        table = table.adding({"step": table.columns[levels[0]]}).without(levels[:1])
    if is_plain and columns.keys() <= {"step"}:
        return _by_column(table, measures, columns, may_repeat)
    if lists and not named_for("step", table.columns):
        axes = {"step": POSITION, "game": f"{POSITION} 2"}
        given = dict([*axes.items()][: depth_of(table, (present or lists)[0])]) | dict(columns)
        wanted = replace(wanted, columns=given)
    run = {"arm": "run", "task": "task", "seed": 0}
    layout = Layout(table=table.with_constants(run), wanted=wanted, sources=[], settings={*run})
    for role in run:
        layout.give(role, role, "format")
    if not assign_roles(layout):
        raise InputError(f"{file}: no numbers were logged.")
    runs = gather([layout], wanted)
    if runs.step_unit is None:
        _AXIS.assign(table.columns, {}, table.source)
    rows = pd.DataFrame(runs.rows.loc[~runs.rows["blank"], ["step", "measure", "value"]])
    rows = rows.astype({"measure": str}).sort_values(["measure", "step"], ignore_index=True)
    return Log(rows, runs.step_unit or "steps")


def _rows_of_seed(table: RawTable, seed: int) -> RawTable:
    if not (named := table.matching(["seed"])):
        raise InputError(
            f'{table.source}: there is no column "seed", so the seeds of one process cannot be '
            "told apart. Add one, or write each seed's log to {out}/SEED/."
        )
    if not (is_ours := table.integers(named[0]) == seed).any():
        raise InputError(
            f"{table.source}: no row has the seed {seed}. Write the seeds as they were given, as "
            "whole numbers, and not their positions."
        )
    return table.take(is_ours).without(named)


def _by_column(
    table: RawTable, asked: Sequence[str], columns: Mapping[str, str], may_repeat: bool
) -> Log:
    steps = table.integers(axis := _AXIS.assign(table.columns, columns, table.source)["step"])
    if (steps < 0).any():
        raise InputError(f"{table.where(steps.argmin())}: a step cannot be negative.")
    truths = [name for name in table.matching(asked) if table.has_truths(name)]
    measures = [n for n in table.columns if n != axis and (table.has_numbers(n) or n in truths)]
    if not measures:
        raise InputError(f'{table.source}: there is no column of numbers besides "{axis}".')
    logged = {name: np.flatnonzero(~table.blank(name)) for name in sorted(measures)}
    lines = np.concatenate([*logged.values()])
    parts = {
        "step": np.asarray(steps)[lines],
        "measure": np.repeat(np.array([*logged], object), [*map(len, logged.values())]),
        "value": np.concatenate([table.numbers(name)[at] for name, at in logged.items()]),
    }
    rows = pd.DataFrame(parts, copy=False)
    if (np.diff(steps) > 0).all():  # No step can be there twice.
        return Log(rows, step_unit(axis))
    rows = rows.assign(part=0) if may_repeat else rows.drop_duplicates().assign(part=0)
    for _, curve in rows.groupby("measure"):
        if overlaps(curve := curve.assign(part=parts_of(curve["step"].tolist()))):
            rows.loc[curve.index, "part"] = curve["part"]
    keys = ["step", "measure", "part"]
    rows = rows.drop_duplicates(keys, keep="last") if may_repeat else rows
    if len(again := rows[rows.duplicated(keys)]):
        raise InputError(
            f'{table.where(lines[again.index[0]])}: "{again["measure"].iloc[0]}" has another '
            f"value at step {again['step'].iloc[0]}. Write each step once, and a file for each run."
        )
    return Log(rows, step_unit(axis))
