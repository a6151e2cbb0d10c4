"""A table from a file or a DataFrame. Cells stay as written until a column is asked for."""

import json
import statistics
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError, choices, quoted
from evalkit._readers.delimited import SAMPLE_ROWS, Row, read_text, split_rows
from evalkit._readers.numerals import is_number, marks_shown, plain
from evalkit._readers.roles import as_spelt, folded, matching

#: Text and workbooks are read cell by cell, and take some ten times their size in memory.
MOST_BYTES = 200_000_000
MOST_CELLS = 100_000_000


@dataclass(frozen=True)
class RawTable:
    source: str
    #: Each column's cells, masked where they are blank.
    columns: dict[str, np.ma.MaskedArray]
    #: Each row's line in the file, or its number from 1.
    lines: NDArray[np.int64]
    separator: str = ""
    #: "." or ",", if the user has said which.
    decimal: str | None = None

    def where(self, row: int | np.integer) -> str:
        return f"{self.source}:{self.lines[row]}"

    def take(self, rows: NDArray[np.bool_]) -> "RawTable":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def matching(self, names: Iterable[str]) -> list[str]:
        """The columns that go by any of these names."""
        return matching(names, self.columns)

    def column(self, name: str) -> str:
        """The column with this name, in whatever case the file has it."""
        return as_spelt(name, self.columns, "column", self.source)

    def blank(self, column: str) -> NDArray[np.bool_]:
        return np.ma.getmaskarray(self.columns[column])

    def has_numbers(self, column: str) -> bool:
        return any(map(is_number, self.columns[column].compressed()[:SAMPLE_ROWS].tolist()))

    def texts(self, column: str) -> NDArray[np.object_]:
        """The cells as text; "" where blank."""
        cells = pd.Series(self.columns[column].data, dtype=object).where(~self.blank(column), "")
        codes, distinct = pd.factorize(cells.map(str))
        return np.array([_clean(text) for text in distinct], dtype=object)[codes]

    def labels(self, column: str) -> NDArray[np.object_]:
        """The cells as names. A blank, or two spellings of what looks like one name, is refused."""
        texts, seen = self.texts(column), dict[str, str]()
        for text in pd.unique(texts):
            twin = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
            if not text or twin != text:
                problem = f'has "{text}", and also "{twin}". Spell them alike or tell them apart.'
                raise InputError(
                    f'{self.where(np.argmax(texts == text))}: the column "{column}" '
                    + (problem if text else "is blank. Fill it in, or remove the row.")
                )
        return texts

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The cells as floats; NaN where blank."""
        values = np.full(len(self.lines), np.nan)
        values[~self.blank(column)] = np.array(self._plain(column), dtype=np.float64)
        return values

    def integers(self, column: str) -> NDArray[np.int64]:
        """The cells as whole numbers. A blank is refused."""
        values = self.numbers(column)
        wrong = ~(np.abs(values) < 2.0**63) | (values != np.floor(values))
        if wrong.any():
            raise self._unreadable(column, int(wrong.argmax()), "a whole number")
        if np.abs(values).max(initial=0) < 2**53:
            return values.astype(np.int64)
        return np.array([int(Decimal(str(cell))) for cell in self._plain(column)], dtype=np.int64)

    def mark(self, column: str) -> str:
        """The column's decimal mark: as stated, as its cells show, or as the other columns' do."""
        if self.decimal or not self._has_commas:
            return self.decimal or "."
        cells = self._written(column)
        if len(own := marks_shown(cells)) > 1:
            raise InputError(
                f'{self.source}: the column "{column}" has both a decimal point ({own["."]}) and a '
                f"decimal comma ({own[',']}). Use one of them throughout."
            )
        if len(shown := own or self._marks) == 1:
            return next(iter(shown))
        unclear = next((c for c in cells if plain(c, ".") != plain(c, ",")), None)
        if unclear is None or ("," not in "".join(cells) and not shown):
            return "."
        if self.separator == ";" and not shown:
            return ","  # Spreadsheets separate by semicolons where the comma is the decimal mark.
        raise InputError(
            f"{self.where(np.argmax(self.texts(column) == unclear))}: {unclear} could be "
            f"{plain(unclear, ',')} or {plain(unclear, '.')}, depending on the decimal mark. "
            "Write numbers as 1234.5, or give compare --decimal comma or --decimal point."
        )

    def _written(self, column: str) -> list[str]:
        cells = self.columns[column].compressed()
        return [cell for cell in cells if isinstance(cell, str)] if cells.dtype == object else []

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(self._written(column)) for column in self.columns)

    @cached_property
    def _marks(self) -> dict[str, str]:
        return marks_shown(cell for column in self.columns for cell in self._written(column))

    def _plain(self, column: str) -> Any:
        """The cells that are not blank, each a number or text that `float` reads."""
        cells = self.columns[column].compressed()
        if cells.dtype.kind in "biuf":
            return cells
        mark, cells = self.mark(column), cells.astype(object)
        if mark == "." and "_" not in "".join(self._written(column)):
            try:
                cells.astype(np.float64)
                return cells
            except (ValueError, TypeError, OverflowError):
                pass
        for i, cell in enumerate(cells):
            cells[i] = plain(cell, mark) if isinstance(cell, str) else plain(str(cell), ".")
            if cells[i] is None:
                raise self._unreadable(column, np.flatnonzero(~self.blank(column))[i], "a number")
        return cells

    def _unreadable(self, column: str, row: int, wanted: str) -> InputError:
        text = self.texts(column)[row]
        found = f'has "{text[:60]}"' if text else "is blank"
        return InputError(
            f'{self.where(row)}: the column "{column}" {found}, where {wanted} belongs. '
            "Correct the cell, or remove the row if it is not data."
        )


def open_table(path: Path, *, expect: Collection[str] = (), sheet: str | None = None) -> RawTable:
    """The table in a file. `expect` has column names that mark the header, below any title."""
    kind = sniff(path)
    if kind == "parquet":
        table = _parquet(path)
    elif kind == "zip":
        table = _workbook(path, expect, sheet)
    elif (text := read_text(path)).lstrip().startswith(
        ("{", "[{", "[\n")
    ) or path.suffix.lower() in (".jsonl", ".ndjson"):
        table = _records(text, path)
    else:
        rows, separator = split_rows(text, path)
        table = replace(from_rows(rows, str(path), expect), separator=separator)
    if not len(table.lines):
        raise InputError(f"{path}: there are no rows of data.")
    return table


def sniff(path: Path) -> str:
    """ "parquet", "zip" or "text", by the file's first bytes. Refuses what cannot be read."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return "parquet"
    if start == b"\xd0\xcf\x11\xe0" or start[:1] == b"\x80" or start[:2] == b"\x1f\x8b":
        raise InputError(
            f"{path}: old Excel files, pickles and gzip files are not read. "
            "Save the table as CSV, JSON Lines, Parquet or xlsx."
        )
    size, is_zip = path.stat().st_size, start.startswith(b"PK\x03")
    if is_zip:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        except zipfile.BadZipFile:
            raise InputError(f"{path}: the file is damaged or cut short. Save it again.") from None
    if size > MOST_BYTES:
        raise InputError(f"{path}: the limit is {MOST_BYTES // 10**6} MB. Save it as Parquet.")
    return "zip" if is_zip else "text"


def from_frame(frame: pd.DataFrame, source: str) -> RawTable:
    """A DataFrame's columns, and its index if that has a name. NaN in a float column is a value."""
    frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
    columns = []
    for _, series in frame.items():
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            columns.append(np.ma.MaskedArray(series.to_numpy()))
        else:
            columns.append(_cells(series.astype(object).where(series.notna(), None).tolist()))
    return _named(list(frame.columns), columns, np.arange(1, len(frame) + 1), source)


def from_rows(rows: list[Row], source: str, expect: Collection[str] = ()) -> RawTable:
    """The table among a file's rows: its header, and all below it."""
    if not rows:
        raise InputError(f"{source}: the file is empty.")
    top = _find_header(rows[:SAMPLE_ROWS], {folded(name) for name in expect})
    (line, names), body = rows[top], rows[top + 1 :]
    if all(is_number(name) for name in names if name != ""):
        raise InputError(f"{source}:{line}: there is no header. Add a line that names the columns.")
    named = max(i for i, name in enumerate(names) if name != "") + 1
    for line, cells in body:
        if len(cells) < named or any(cell != "" for cell in cells[named:]):
            raise InputError(
                f"{source}:{line}: the row has {len(cells)} cells and the header has {named}. Look "
                "for a line cut short, two lines run together, or a decimal comma without quotes."
            )
    columns = [_cells([cells[i] for _, cells in body]) for i in range(named)]
    return _named(names[:named], columns, np.array([line for line, _ in body]), source)


def _find_header(rows: list[Row], expect: set[str]) -> int:
    """The first row that is as full as most are; one with an expected name, if there is any."""
    filled = [sum(cell != "" for cell in cells) for _, cells in rows]
    usual = statistics.median_high(filled)
    # A DataFrame's index is saved under a blank name.
    full = [i for i, (_, cells) in enumerate(rows) if filled[i] + (cells[0] == "") >= usual]
    known = [
        i
        for i, (_, cells) in enumerate(rows)
        if filled[i] >= min(2, usual) and expect & {folded(str(cell)) for cell in cells}
    ]
    return next(iter([i for i in known if i in full[:3]] or known[:1] or full))


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _cells(values: list) -> np.ma.MaskedArray:
    cells = np.fromiter(
        (value.strip() if isinstance(value, str) else value for value in values),
        object,
        len(values),
    )
    return np.ma.MaskedArray(cells, [c is None or (isinstance(c, str) and not c) for c in cells])


def _named(names: list, columns: list, lines: NDArray[np.int64], source: str) -> RawTable:
    named: dict[str, np.ma.MaskedArray] = {}
    for position, (given, cells) in enumerate(zip(names, columns, strict=True), start=1):
        if (name := _clean(str(given))) in named:
            raise InputError(f'{source}: two columns are named "{name}". Rename or remove one.')
        if name or cells.count():
            named[name or f"column {position}"] = cells
    return RawTable(source, named, lines)


def _parquet(path: Path) -> RawTable:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows * file.metadata.num_columns > MOST_CELLS:
                raise InputError(f"{path}: the limit is {MOST_CELLS:,} cells. Keep fewer.")
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path}: the Parquet file is damaged ({error}). Write it again."
        ) from None
    columns = [
        np.ma.MaskedArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
        if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
        else _cells(column.to_pylist())
        for column in table.columns
    ]
    return _named(table.column_names, columns, np.arange(1, len(table) + 1), str(path))


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path}:{first_line}: an object has the same key twice. Keep one.")
        return record

    try:
        return json.loads(text, object_pairs_hook=once)
    except (json.JSONDecodeError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "nested too deeply")
        raise InputError(
            f"{path}:{line}: this is not JSON ({reason}). Look for a stray comma or a cut line."
        ) from None


def _records(text: str, path: Path) -> RawTable:
    if text.lstrip().startswith("["):
        records = list(enumerate(parse_json(text, path), start=1))
    else:
        records = [
            (number, parse_json(line.strip().removesuffix(","), path, number))
            for number, line in enumerate(text.split("\n"), start=1)
            if line.strip() and not line.lstrip().startswith(("//", "#"))
        ]
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}:{line}: each record must be an object, such as {{"step": 1}}.'
            )
    names = list(dict.fromkeys(name for _, record in records for name in record))
    if len(names) * len(records) > MOST_CELLS:
        raise InputError(f"{path}: the limit is {MOST_CELLS:,} cells. Keep fewer keys.")
    columns = [_cells([record.get(name) for _, record in records]) for name in names]
    return _named(names, columns, np.array([line for line, _ in records]), str(path))


def _workbook(path: Path, expect: Collection[str], sheet: str | None) -> RawTable:
    sheets = _sheets(path)
    if sheet is not None and sheet not in sheets:
        raise InputError(f'{path}: there is no sheet "{sheet}". {choices(sheet, sheets, "sheets")}')
    wanted = {folded(name) for name in expect}

    def promise(name: str) -> tuple[bool, ...]:
        cells = [cell for _, row in sheets[name][:SAMPLE_ROWS] for cell in row]
        known = any(folded(str(cell)) in wanted for cell in cells)
        return any(map(is_number, cells)), known, bool(cells)

    best = max(map(promise, sheets))
    names = [sheet] if sheet else [name for name in sheets if promise(name) == best]
    if len(names) > 1 and best[0]:
        raise InputError(
            f"{path}: the sheets {quoted(names)} all hold tables. "
            "Keep one, or name it with compare --sheet."
        )
    return from_rows(sheets[names[0]], str(path), expect)


def _sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    sheets = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for page in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # Some programs record the wrong ones.
                rows = [
                    (
                        number,
                        ["" if c is None else c.strip() if isinstance(c, str) else c for c in row],
                    )
                    for number, row in enumerate(page.iter_rows(values_only=True), start=1)
                    if any(cell is not None and str(cell).strip() for cell in row)
                ]
                width = max((len(cells) for _, cells in rows), default=0)
                sheets[page.title] = [(n, cells + [""] * (width - len(cells))) for n, cells in rows]
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(f"{path}: this is not a readable xlsx workbook ({error}).") from None
    return sheets or {"": []}
