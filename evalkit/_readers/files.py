"""A file as a table, whichever program saved it."""

import re
import warnings
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from evalkit._errors import InputError, choices, quoted
from evalkit._readers import delimited
from evalkit._readers.cells import Grid, Row, cells_of, refuse_too_many
from evalkit._readers.delimited import (
    SAMPLE_ROWS,
    first_bytes,
    parse_delimited,
    read_utf8,
    suffix_of,
)
from evalkit._readers.numerals import is_number
from evalkit._readers.records import json_records
from evalkit._readers.roles import folded
from evalkit._readers.tables import NoRows, RawTable, from_columns, from_grid, from_records

_STARTS = {b"PAR1": "parquet", b"PK\x03": "zip", b"\x93NUMPY": "npy", b"SQLite format": "sqlite"}


def open_table(path: Path, *, expect: Collection[str] = (), sheet: str | None = None) -> RawTable:
    """The table in a file. `expect` has column names that mark the header, below any title."""
    kind = sniff(path)
    if kind == "parquet":
        table = _parquet(path)
    elif kind == "zip":
        table = _workbook(path, expect, sheet)
    else:
        table = _text_table(path, expect)
    if not len(table.lines):
        raise NoRows(f"{path}: there are no rows of data.")
    return table


def _text_table(path: Path, expect: Collection[str]) -> RawTable:
    start = first_bytes(path, 4096).replace(b"\0", b"").decode("ascii", "ignore")
    limit = delimited.MOST_BYTES if is_json(start, path) else delimited.MOST_TABLE_BYTES
    if is_json((text := read_utf8(path, limit))[:4096].decode(errors="ignore"), path):
        return from_records(json_records(text.decode(), path), str(path))
    grid, separator = parse_delimited(text, path)
    return replace(from_grid(grid, str(path), expect), separator=separator)


def is_json(text: str, path: Path) -> bool:
    return bool(re.match(r"\s*(\{|\[\s*[{\n])", text)) or suffix_of(path) in (".jsonl", ".ndjson")


def sniff(path: Path) -> str:
    """The kind of file by its first bytes: parquet, zip, npy, sqlite or text, gzipped or not."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith((b"\xd0\xcf\x11\xe0", b"\x80")):
        raise InputError(
            f"{path}: old Excel files and pickles are not read. "
            "Save the table as CSV, JSON Lines, Parquet or xlsx."
        )
    kind = next((kind for mark, kind in _STARTS.items() if start.startswith(mark)), "text")
    if kind == "zip":
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        except zipfile.BadZipFile:
            raise InputError(f"{path}: the file is damaged or cut short. Save it again.") from None
        if size > (most := delimited.MOST_BYTES):
            raise InputError(f"{path}: the limit is {most // 10**6} MB. Save it as Parquet.")
    return kind


def _parquet(path: Path) -> RawTable:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            refuse_too_many(file.metadata.num_rows * file.metadata.num_columns, path)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path}: the Parquet file is damaged ({error}). Write it again."
        ) from None
    columns = [
        np.ma.MaskedArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
        if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
        else cells_of(column.to_pylist())
        for column in table.columns
    ]
    return from_columns(table.column_names, columns, np.arange(1, len(table) + 1), str(path))


def _workbook(path: Path, expect: Collection[str], sheet: str | None) -> RawTable:
    sheets = _sheets(path)
    if sheet is not None and sheet not in sheets:
        raise InputError(f'{path}: there is no sheet "{sheet}". {choices(sheet, sheets, "sheets")}')
    wanted = {folded(name) for name in expect}

    def promise(name: str) -> tuple[bool, ...]:
        cells = [cell for _, row in sheets[name][:SAMPLE_ROWS] for cell in row.values()]
        known = any(folded(str(cell)) in wanted for cell in cells)
        return any(map(is_number, cells)), known, bool(cells)

    best = max(map(promise, sheets))
    names = [sheet] if sheet else [name for name in sheets if promise(name) == best]
    if len(names) > 1 and best[0]:
        raise InputError(
            f"{path}: the sheets {quoted(names)} all hold tables. "
            "Keep one, or name it with compare --sheet."
        )
    return from_grid(Grid.of(_rectangle(sheets[names[0]], path)), str(path), expect)


#: A row's number, and its filled cells by column.
_Sparse = tuple[int, dict[int, object]]


def _sheets(path: Path) -> dict[str, list[_Sparse]]:
    import openpyxl

    sheets: dict[str, list[_Sparse]] = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for page in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # Some programs record the wrong ones.
                sheets[page.title] = rows = []
                for number, row in enumerate(page.iter_rows(values_only=True), start=1):
                    filled = {
                        at: cell.strip() if isinstance(cell, str) else cell
                        for at, cell in enumerate(row)
                        if cell is not None and str(cell).strip()
                    }
                    if filled:
                        rows.append((number, filled))
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(f"{path}: this is not a readable xlsx workbook ({error}).") from None
    return sheets or {"": []}


def _rectangle(rows: list[_Sparse], path: Path) -> list[Row]:
    """The columns that hold anything, but for a lone cell to the right of an empty column."""
    used, counts = np.unique([at for _, cells in rows for at in cells], return_counts=True)
    stray = (counts == 1) & (np.diff(used, prepend=used[:1]) > 1) & (np.cumsum(counts > 1) > 0)
    columns = used[~stray].tolist()
    refuse_too_many(len(rows) * len(columns), path)
    full = ((number, [cells.get(at, "") for at in columns]) for number, cells in rows)
    return [(number, cells) for number, cells in full if cells.count("") < len(cells)]
