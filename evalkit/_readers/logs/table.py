"""A run's log as a table: a column of steps, and a column for each measure."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.curves import STEP_NAMES, long_rows, step_unit
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.roles import Roles
from evalkit._readers.tables import open_table

_AXIS = Roles({"step": STEP_NAMES}, required=("step",), ranked=("step",))


def _table(files: Sequence[Path]) -> Log:
    table = open_table(files[0], expect=STEP_NAMES)
    steps = table.integers(axis := _AXIS.assign(table.columns, {}, table.source)["step"])
    if (steps < 0).any():
        raise InputError(f"{table.where(steps.argmin())}: a step cannot be negative.")
    measures = [name for name in table.columns if name != axis and table.has_numbers(name)]
    if not measures:
        raise InputError(f'{files[0]}: there is no column of numbers besides "{axis}".')
    rows = long_rows(steps, {name: table.numbers(name) for name in measures})
    rows = rows[~np.concatenate([table.blank(name) for name in measures])].drop_duplicates()
    if len(again := rows[rows.duplicated(["step", "measure"])]):
        raise InputError(
            f'{table.where(again.index[0] % len(steps))}: "{again["measure"].iloc[0]}" has another '
            f"value at step {again['step'].iloc[0]}. Write each step once, and a file for each run."
        )
    return Log(rows, step_unit(axis))


TABLE = LogFormat(
    patterns=("metrics.csv", "metrics.tsv", "metrics.jsonl", "metrics.parquet"),
    read=_table,
    grid="exact",
)
RLCARD = LogFormat(patterns=("performance.csv",), read=_table)
