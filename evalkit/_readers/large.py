"""Large delimited files, parsed by Arrow once their first lines have shown how."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.delimited import first_bytes, is_gzip, split_rows
from evalkit._readers.tables import (
    RawTable,
    coded_texts,
    find_header,
    from_columns,
    from_rows,
    refuse_too_many,
)

#: Smaller files are read cell by cell, which forgives more.
LARGE_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
#: What a column is read as when a later cell is not what the first ones were.
_WIDER = {"int64": "float64", "float64": "text"}


def large_table(path: Path, expect: Collection[str]) -> RawTable | None:
    """The table, or None if the file is small or is not plain UTF-8 with a row on each line."""
    if path.stat().st_size * (8 if is_gzip(path) else 1) < LARGE_BYTES:
        return None
    import pyarrow as pa

    try:
        head = first_bytes(path, _HEAD_BYTES).rpartition(b"\n")[0].decode("utf-8-sig")
        if re.match(r"\s*[\[{`]", head):
            return None
        rows, separator = split_rows(head.replace("\r\n", "\n"), path)
        sample = from_rows(rows, str(path), expect)
    except (UnicodeDecodeError, InputError):
        return None
    line, names = rows[find_header(rows, expect)]
    body = [cells for at, cells in rows if at > line]
    if separator == " " or f'{separator} "' in head or {*map(len, body)} != {len(names)}:
        return None
    has_commas = any("," in cell for cells in body for cell in cells)
    kinds = ["text" if has_commas else _kind(cells) for cells in zip(*body, strict=True)]
    while True:
        try:
            columns = _parsed(path, separator, line, kinds)
            break
        except pa.ArrowInvalid as error:
            wrong = re.match(r"In CSV column #(\d+)", str(error))
            if not wrong or kinds[int(wrong[1])] == "text":
                return None
            kinds[int(wrong[1])] = _WIDER[kinds[int(wrong[1])]]
        except OSError:
            return None
    if not columns or not sample.columns:
        return None
    empty, header = np.ones((2, len(columns[0])), bool)
    arrays = [column if isinstance(column, np.ndarray) else _cells(column) for column in columns]
    for name, column, cells in zip(names, columns, arrays, strict=True):
        empty &= np.ma.getmaskarray(cells)
        header &= isinstance(column, pd.Categorical) and column == name
    table = from_columns(names, arrays, np.arange(len(empty)) + line + 1, str(path))
    texts = {id(cells): column for cells, column in zip(arrays, columns, strict=True)}
    for name, cells in table.columns.items():
        if cells.dtype == object:
            table.codings[name] = cells, texts[id(cells)]
    return replace(table, separator=separator).take(~(empty | header))


def _cells(texts: pd.Categorical) -> np.ma.MaskedArray:
    return np.ma.MaskedArray(texts.categories.to_numpy()[texts.codes], texts == "")


def _kind(cells: tuple[str, ...]) -> str:
    """Numbers only where nothing is lost by it: "007" and "1e-3" may be names."""
    distinct = set(cells) - {""}
    if distinct and all(re.fullmatch(r"0|-?[1-9]\d{0,14}", cell) for cell in distinct):
        return "int64"
    try:
        plain = [cell in (repr(float(cell)), f"{float(cell):.0f}") for cell in distinct]
    except ValueError:
        return "text"
    is_long = any(re.fullmatch(r"-?\d{16,}", cell) for cell in distinct)
    return "float64" if (all(plain) or len(distinct) > 20) and not is_long else "text"


def _parsed(path: Path, separator: str, skip: int, kinds: list[str]) -> list[Any]:
    """A masked array for each column of numbers, and a Categorical for each of text."""
    import pyarrow as pa
    from pyarrow import csv

    names = [str(at) for at in range(len(kinds))]
    text = pa.dictionary(pa.int32(), pa.string())
    types = {n: text if kind == "text" else kind for n, kind in zip(names, kinds, strict=True)}
    chunks: list[list[Any]] = [[] for _ in names]
    cells = 0
    with pa.input_stream(str(path), compression="gzip" if is_gzip(path) else None) as stream:
        for batch in csv.open_csv(
            stream,
            csv.ReadOptions(skip_rows=skip, column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=types, null_values=[""]),
        ):
            refuse_too_many(cells := cells + batch.num_rows * batch.num_columns, path)
            for chunk, column in zip(chunks, batch.columns, strict=True):
                chunk.append(column)
    columns: list[Any] = []
    while chunks and chunks[0]:
        column = pa.chunked_array(chunks.pop(0))
        if column.type == text:
            column = column.combine_chunks()
            words = [word.strip("\ufeff") for word in column.dictionary.to_pylist()]
            if any("\n" in word for word in words):
                return []  # Rows and lines would no longer agree.
            columns.append(coded_texts(column.indices.to_numpy(), words))
        elif column.null_count:
            columns.append(np.ma.MaskedArray(column.fill_null(0).to_numpy(), column.is_null()))
        else:
            columns.append(np.ma.MaskedArray(column.to_numpy()))
    return columns
