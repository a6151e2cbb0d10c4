"""A table of each task's reference scores."""

from pathlib import Path

import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.files import open_table
from evalkit._readers.roles import Roles
from evalkit._readers.vocabulary import ROLES

_REFERENCES = Roles(
    {
        "task": (*ROLES.names["task"], "game"),
        "low": ("low", "random"),
        "high": ("high", "human", "expert"),
    },
    required=("task", "low", "high"),
    ranked=("task", "low", "high"),
)


def read_references(path: Path) -> dict[str, tuple[float, float]]:
    """Each task's reference scores, from a table with the columns task, low and high."""
    table = open_table(path, expect=["task", "low", "high"])
    columns = _REFERENCES.assign(table.columns, {}, table.source)
    tasks = table.labels(columns["task"])
    if (repeated := pd.Index(tasks).duplicated()).any():
        raise InputError(f"{table.where(repeated.argmax())}: this task comes twice. Keep one row.")
    lows, highs = table.numbers(columns["low"]), table.numbers(columns["high"])
    return dict(zip(tasks, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
