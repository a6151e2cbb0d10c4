"""Stored results: one Parquet file of long rows for each run."""

import json
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._store.files import digest, replacing
from evalkit._store.sealed import Damaged, Record
from evalkit._store.upgrade import FORMATS

if TYPE_CHECKING:
    from pandera.pandas import DataFrameSchema

#: A step, a measure and its value. None stands for a value that is not finite.
Row = tuple[int, str, float | None]

ARROW_SCHEMA = pa.schema(
    [
        ("arm", pa.string()),
        ("seed", pa.int64()),
        ("task", pa.string()),
        ("attempt", pa.int64()),
        ("step", pa.int64()),
        ("measure", pa.string()),
        ("value", pa.float64()),
    ]
)


#: No two rows may agree in all of these columns.
_KEY = ["arm", "seed", "task", "step", "measure"]
_LEAST = {"seed": 0, "attempt": 1, "step": 0}
_VALID_LAYOUTS: set[int] = set()


def validated(tables: Sequence[pa.Table]) -> pd.DataFrame:
    """Join stored tables into one frame, and raise `Damaged` if a row breaks the schema.

    This repeats `_schema`'s rules in plain pandas, so that reading a study never imports pandera.
    """
    frame = pa.concat_tables([ARROW_SCHEMA.empty_table(), *tables]).to_pandas()
    wrong = {f"has no {name}": frame[name].isna() for name in (*_KEY, "attempt")}
    wrong |= {
        f"has its {name} below {least}": frame[name] < least for name, least in _LEAST.items()
    }
    wrong["repeats another's arm, seed, task, step and measure"] = frame.duplicated(_KEY)
    for what, rows in wrong.items():
        if rows.any():
            row = frame[rows].to_dict("records")[0]
            raise Damaged(f"The results break their schema: the row {row} {what}.")
    return frame


@cache
def _schema() -> "DataFrameSchema":
    """Return pandera's schema of the long rows. Arrow has already enforced the columns' types."""
    from pandera.pandas import Check, Column, DataFrameSchema

    columns = {
        name: Column(
            checks=Check.ge(_LEAST[name]) if name in _LEAST else None, nullable=name == "value"
        )
        for name in ARROW_SCHEMA.names
    }
    return DataFrameSchema(columns, unique=_KEY)


def write_rows(path: Path, rows: Sequence[Row], labels: Record, origin: Record) -> None:
    """Validate and write a run's rows.

    `labels` has the run's arm, seed, task and attempt. `origin` names its study and run, and is
    stored in the file's metadata.
    """
    from pandera.errors import SchemaError

    columns = {name: [label] * len(rows) for name, label in labels.items()}
    for position, name in enumerate(("step", "measure", "value")):
        columns[name] = [row[position] for row in rows]
    table = pa.table(columns, schema=ARROW_SCHEMA)
    # pandera is slow, and what it checks is the same for most runs: no value, and the seed's sign.
    checked = (column for name, column in columns.items() if name not in ("seed", "value"))
    if (layout := hash(repr((*checked, labels["seed"] >= 0)))) not in _VALID_LAYOUTS:
        try:
            _schema().validate(table.to_pandas(use_threads=False), inplace=True)
        except SchemaError as error:
            raise Damaged(f"The rows for {path.name} break their schema: {error}") from error
        _VALID_LAYOUTS.add(layout)
    metadata = {"evalkit": json.dumps({"format": FORMATS["rows"], **origin})}
    with replacing(path) as scratch:
        pq.write_table(table.replace_schema_metadata(metadata), scratch, compression="zstd")


def read_rows(path: Path) -> tuple[pa.Table, Record]:
    """Return a run's rows, and the origin that `write_rows` stored with them."""
    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows > 10_000_000:
                raise ValueError("over 10 million rows")
            table = file.read(use_threads=False)
        origin = dict(json.loads((table.schema.metadata or {}).get(b"evalkit", "{}")))
        table = table.select(ARROW_SCHEMA.names).replace_schema_metadata()
        return table if table.schema == ARROW_SCHEMA else table.cast(ARROW_SCHEMA), origin
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise Damaged(f"is no longer a table of results ({error})") from error


def own_rows(table: pa.Table) -> list[Row]:
    """Return the table's steps, measures and values, without the labels of the run."""
    columns = (table[name].to_pylist() for name in ("step", "measure", "value"))
    return list(zip(*columns, strict=True))


def values_digest(rows: Iterable[Sequence], measures: Container[str] | None = None) -> str:
    """Return a digest of the rows' numbers, in any order, optionally only for these `measures`."""
    rows = rows if measures is None else (row for row in rows if row[1] in measures)
    return digest(sorted(f"{step} {measure} {value!r}" for step, measure, value in rows))
