"""A table's cells, which stay as written until a column is asked for."""

import re
import statistics
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._readers.cells import (
    Cells,
    Grid,
    Row,
    TextCells,
    blanks,
    cells_of,
    clean,
    coded_texts,
    concatenated,
    refuse_too_many,
    repeated,
    without_unused,
)
from evalkit._readers.delimited import SAMPLE_ROWS
from evalkit._readers.numerals import is_number, marks_shown, plain
from evalkit._readers.roles import as_spelt, called, folded, matching

_TRUTHS = {"true": "1", "false": "0"}
MEAN_AND_SPREAD = re.compile(
    r"\$?([-−+]?[\d.,e+-]+)%?\s*\$?(?:±|\+/?-|\\pm|\()\$?\s*±?\s*([\d.][\d.,e+-]*)%?\s*[)$]*"
)


@dataclass(frozen=True)
class RawTable:
    source: str
    #: Each column's cells, masked where they are blank.
    columns: dict[str, Cells]
    #: Each row's line in the file, or its number from 1; 0 where it has neither.
    lines: NDArray[np.int64]
    separator: str = ""
    #: "." or ",", if the user has said which.
    decimal: str | None = None

    #: Whether it was a DataFrame, which has only NaN for an empty cell.
    from_pandas: bool = False
    #: What `coded` has found, with the cells that it is of.
    codings: dict[str, tuple[Any, pd.Categorical]] = field(default_factory=dict, repr=False)
    #: The place where a few last rows begin, if the only empty row in their file is above them.
    footers: tuple[str, ...] = ()
    #: Each row's file, where several were stacked.
    origins: pd.Categorical | None = None

    @property
    def files(self) -> pd.Categorical:
        if self.origins is not None:
            return self.origins
        names = pd.Index([self.source], dtype=object)
        return pd.Categorical.from_codes(np.zeros(len(self.lines), np.int8), names)

    def where(self, row: int | np.integer) -> str:
        file = self.source if self.origins is None else self.origins[row]
        return f"{file}:{self.lines[row]}" if self.lines[row] else file

    def take(self, rows: NDArray[Any]) -> "RawTable":
        """The rows that a mask or a list of positions picks."""
        if rows.dtype == bool and rows.all():
            return self
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        codings = {
            name: (columns[name], without_unused(texts[rows]))
            for name, (cells, texts) in self.codings.items()
            if cells is self.columns.get(name)
        }
        origins = None if self.origins is None else without_unused(self.origins[rows])
        lines = self.lines[rows]
        return replace(self, columns=columns, lines=lines, codings=codings, origins=origins)

    def adding(self, columns: Mapping[str, Any]) -> "RawTable":
        added = {
            name: cells if isinstance(cells, TextCells) else np.ma.asarray(cells)
            for name, cells in columns.items()
        }
        return replace(self, columns=self.columns | added)

    def with_constants(self, values: Mapping[str, Any]) -> "RawTable":
        return self.adding({k: repeated([str(v)], len(self.lines)) for k, v in values.items()})

    def without(self, names: Collection[str]) -> "RawTable":
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in names})

    def matching(self, names: Iterable[str]) -> list[str]:
        """The columns that go by any of these names."""
        return matching(names, self.columns)

    def called(self, names: str | Iterable[str] | None) -> list[str]:
        """The column that each of these names means, if there is one."""
        return called([names] if isinstance(names, str) else names or (), self.columns)

    def column(self, name: str) -> str:
        """The column with this name, in whatever case the file has it."""
        return as_spelt(name, self.columns, "column", self.source)

    def blank(self, column: str) -> NDArray[np.bool_]:
        return blanks(self.columns[column])

    def sample(self, column: str) -> list[Any]:
        """The first cells that are not blank."""
        cells = self.columns[column]
        first = cells[: 10 * SAMPLE_ROWS].compressed()
        return (first if len(first) else cells.compressed())[:SAMPLE_ROWS].tolist()

    def has_numbers(self, column: str) -> bool:
        return any(map(is_number, self.sample(column)))

    def has_spreads(self, column: str) -> bool:
        """Whether the column has cells such as "10.0 ± 1.0"."""
        return any(MEAN_AND_SPREAD.fullmatch(str(cell)) for cell in self.sample(column)[:20])

    def has_scores(self, column: str) -> bool:
        return self.has_numbers(column) or self.has_truths(column) or self.has_spreads(column)

    def varies(self, column: str) -> bool:
        """Whether the column has more than one value."""
        return len({*map(str, self.sample(column))}) > 1 or len(self.coded(column).categories) > 1

    def may_have_words(self, column: str) -> bool:
        """False if the column is known to hold only numbers. It is quicker than reading them."""
        cells = self.columns[column]
        return cells.has_words if isinstance(cells, TextCells) else cells.dtype == object

    def has_truths(self, column: str) -> bool:
        """Whether the column holds True and False, which `numbers` reads as 1 and 0."""
        cells = self.sample(column)
        return bool(cells) and all(str(cell).lower() in _TRUTHS for cell in cells)

    def coded(self, column: str) -> pd.Categorical:
        """The cells as text, with each distinct one stored once; "" where blank."""
        cells = self.columns[column]
        if isinstance(cells, TextCells):
            return cells.coded
        if self.codings.get(column, [None])[0] is not cells:
            try:
                codes, distinct = pd.factorize(cells.data, use_na_sentinel=False)
            except TypeError:  # Lists and objects cannot be hashed.
                codes, distinct = pd.factorize(np.array([*map(str, cells.data)], dtype=object))
            codes[self.blank(column)] = len(distinct)
            self.codings[column] = cells, without_unused(coded_texts(codes, [*distinct, ""]))
        return self.codings[column][1]

    def texts(self, column: str) -> NDArray[np.object_]:
        """The cells as text; "" where blank."""
        return np.asarray(self.coded(column), dtype=object)

    def names(self, column: str) -> pd.Categorical:
        """The cells as names. A blank, or two spellings of what looks like one name, is refused."""
        texts, seen = self.coded(column), dict[str, str]()
        for text in texts.categories:
            twin = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
            if not text or twin != text:
                problem = f'has "{text}", and also "{twin}". Spell them alike or tell them apart.'
                raise InputError(
                    f'{self.where(np.argmax(texts == text))}: the column "{column}" '
                    + (problem if text else "is blank. Fill it in, or remove the row.")
                )
        return texts

    def labels(self, column: str) -> NDArray[np.object_]:
        """`names`, as an array."""
        return np.asarray(self.names(column), dtype=object)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The cells as floats; NaN where blank."""
        cells = self.columns[column]
        if not isinstance(cells, TextCells) and cells.dtype.kind in "biuf":
            return np.ma.filled(cells.astype(np.float64, copy=False), np.nan)
        parsed = None
        if isinstance(cells, TextCells) and self.mark(column) == ".":
            parsed = cells.parsed(pa.float64())
        if parsed is not None and len(parsed) == len(cells):
            return parsed
        values = np.full(len(self.lines), np.nan)
        values[~self.blank(column)] = np.asarray(
            self._plain(column) if parsed is None else parsed, np.float64
        )
        return values

    def steps(self, column: str) -> NDArray[Any]:
        """The cells as finite numbers, which are integers unless some are fractions."""
        try:
            return self.integers(column)
        except InputError:
            if (wrong := ~(np.abs(values := self.numbers(column)) < 2.0**53)).any():
                raise self._unreadable(column, int(wrong.argmax()), "a step") from None
            return values

    def integers(self, column: str) -> NDArray[np.int64]:
        """The cells as whole numbers. A blank is refused."""
        cells = self.columns[column]
        if not self.blank(column).any():
            exact = cells.parsed(pa.int64()) if isinstance(cells, TextCells) else cells.data
            if exact is not None and exact.dtype == np.int64:
                return exact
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
        if not self._has_comma(column) and "." in marks_shown(
            cell for cell in self.sample(column) if isinstance(cell, str)
        ):
            return "."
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
        """Return the column's distinct cells that are text."""
        if (cells := self.columns[column]).dtype != object:
            return []
        if isinstance(cells, TextCells):
            return [cell for cell in cells.strings.unique().to_pylist() if cell]
        return list(dict.fromkeys(cell for cell in cells.compressed() if isinstance(cell, str)))

    @cached_property
    def _has_commas(self) -> bool:
        return any(self._has_comma(column) for column in self.columns)

    def _has_comma(self, column: str) -> bool:
        cells = self.columns[column]
        return (
            cells.has(",")
            if isinstance(cells, TextCells)
            else "," in "".join(self._written(column))
        )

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
        read = cache(lambda text, mark: _TRUTHS.get(text.lower()) or plain(text, mark))
        for i, cell in enumerate(cells):
            cells[i] = read(str(cell), mark if isinstance(cell, str) else ".")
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


def stacked(tables: Sequence[RawTable], labels: Mapping[str, Sequence[str]]) -> RawTable:
    """Join tables with the same columns end to end. `labels` adds columns with a text for each."""
    table, sizes = tables[0], [len(one.lines) for one in tables]
    if len(tables) > 1:
        refuse_too_many(sum(sizes) * len(table.columns), table.source)
        table = replace(
            table,
            columns={c: concatenated([one.columns[c] for one in tables]) for c in table.columns},
            lines=np.concatenate([one.lines for one in tables]),
            origins=repeated([one.source for one in tables], sizes).coded,
            codings={},
            footers=tuple(place for one in tables for place in one.footers),
        )
    return table.adding({name: repeated(texts, sizes) for name, texts in labels.items()})


def from_frame(frame: pd.DataFrame, source: str) -> RawTable:
    """A DataFrame's columns, and its index if that has a name. NaN in a float column is a value."""
    frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
    columns = []
    for _, series in frame.items():
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            columns.append(np.ma.MaskedArray(series.to_numpy(copy=True)))
        else:
            columns.append(cells_of(series.astype(object).where(series.notna(), None).tolist()))
    table = from_columns(list(frame.columns), columns, np.arange(1, len(frame) + 1), source)
    return replace(table, from_pandas=True)


def from_grid(grid: Grid, source: str, expect: Collection[str] = ()) -> RawTable:
    """Find the header among a file's rows, and return the table below it.

    Where files were joined, a header comes again, perhaps with fewer columns or in another order.
    """
    if not len(grid):
        raise NoRows(f"{source}: the file is empty.")
    first_rows = grid[:SAMPLE_ROWS].rows()
    top = find_header(first_rows, expect)
    line, names = first_rows[top]
    if _is_data(names, [cells for _, cells in first_rows[top + 1 :]]):
        raise NoHeader(f"{source}:{line}")
    names, body = names[: _width(names)], grid[top + 1 :]
    repeats = _repeated_headers(body, names)
    # Each header, with the rows from it to the next.
    starts = [0, *(row + 1 for row in repeats)]
    spans = map(slice, starts, [*repeats, len(body)])
    sections = list(zip([names, *repeats.values()], spans, strict=True))
    titles = [row - 1 for row in repeats if row and body.widths[row - 1] == 1 < len(names)]
    if titles:
        raise InputError(
            f"{source}:{body.lines[titles[0]]}: the file holds several tables, each under a title. "
            "Join them into one, with the titles in a column, or save each as a file of its own."
        )
    parts = [_in_order(body[rows], header, names, source) for header, rows in sections]
    columns = [concatenated(one) for one in zip(*parts, strict=True)] if repeats else parts[0]
    lines = np.delete(body.lines, list(repeats)) if repeats else body.lines
    table = from_columns(names, columns, lines, source)
    if repeats or not len(lines) or lines[-1] - lines[0] < len(lines):
        return table
    gaps = np.flatnonzero(np.diff(body.lines) > 1) + 1
    if len(gaps) == 1 and len(body) - gaps[0] <= min(3, gaps[0] / 2):
        return replace(table, footers=(f"{source}:{body.lines[gaps[0]]}",))
    return table


def _repeated_headers(body: Grid, names: list) -> dict[int, list]:
    """Return the rows that repeat the header, by position, each spelt as the first header is."""
    known = {str(name).lower(): name for name in names if not is_number(name)}
    first = body.columns[0]
    texts = (
        first.strings
        if isinstance(first, TextCells)
        else pa.array(map(str, first.data), pa.string())
    )
    lowered = pc.utf8_lower(pa.array(map(str, known.values()), pa.string()))
    is_candidate = pc.is_in(pc.utf8_lower(texts), lowered).to_numpy(zero_copy_only=False)
    candidates = np.flatnonzero(is_candidate)
    rows = zip(candidates.tolist(), body[candidates].rows(), strict=True)
    return {at: header for at, (_, cells) in rows if (header := _header(cells, names, known))}


def _in_order(section: Grid, header: list, names: list, source: str) -> list[Cells]:
    """Check the rows under one `header`, and return their columns in the order of `names`."""
    width = _width(header)
    is_wrong = section.widths < width
    for cells in section.columns[width:]:
        is_wrong |= ~blanks(cells)
    if is_wrong.any():
        row = is_wrong.argmax()
        raise InputError(
            f"{source}:{section.lines[row]}: the row has {section.widths[row]} cells and the "
            f"header has {width}. Look for a line cut short, two lines run together, or a decimal "
            "comma without quotes."
        )
    if header[:width] == names:
        return section.columns[:width]
    is_text = isinstance(section.columns[0], TextCells)
    empty = TextCells(pa.repeat("", len(section))) if is_text else cells_of([""] * len(section))
    return [section.columns[header.index(n)] if n in header[:width] else empty for n in names]


class NoRows(InputError):
    """A table with no data, such as the log of a run that ended before it wrote any."""


class NoHeader(InputError):
    """A table whose first row is data."""

    def __init__(self, place: str) -> None:
        super().__init__(f"{place}: there is no header. Add a line that names the columns.")
        self.place = place


def _is_data(first: list, below: list[list]) -> bool:
    """Whether a first row is like those below it. pandas heads an array's columns 0, 1, 2."""
    filled = [str(cell) for cell in first if cell != ""]
    if filled == [*map(str, range(len(filled)))] and len(first) > 2:
        return False
    words = [(at, cell) for at, cell in enumerate(first) if cell != "" and not is_number(cell)]
    is_repeated = all(any(row[at : at + 1] == [cell] for row in below) for at, cell in words)
    return not words or (is_repeated and len(words) < len(filled) and first not in below)


def _width(header: list) -> int:
    return max(i for i, name in enumerate(header) if name != "") + 1


def _header(cells: list, names: list, known: Mapping[str, Any]) -> list | None:
    """The row as the first header spells it, if it is a header too."""
    spelt = [known.get(str(cell).lower(), cell) for cell in cells]
    filled = set(spelt) - {""}
    is_header = spelt[: len(names)] == names or (len(filled) > 1 and filled <= {*known.values()})
    return spelt if is_header else None


def from_records(records: Sequence[tuple[int, Mapping[str, Any]]], source: str) -> RawTable:
    """A row for each record, which comes with its line."""
    names = list(dict.fromkeys(name for _, record in records for name in record))
    refuse_too_many(len(names) * len(records), source)
    columns = [cells_of([record.get(name) for _, record in records]) for name in names]
    return from_columns(names, columns, np.array([line for line, _ in records], np.int64), source)


def find_header(rows: list[Row], expect: Collection[str]) -> int:
    """The first row that is as full as most are; one with an expected name, if there is any."""
    rows, expected = rows[:SAMPLE_ROWS], {folded(name) for name in expect}
    filled = [sum(cell != "" for cell in cells) for _, cells in rows]
    usual = statistics.median_high(filled)
    # A DataFrame's index is saved under a blank name.
    unnamed = [cells[0] == "" or (cells[-1] == "" and len(cells) > 2) for _, cells in rows]
    full = [i for i, count in enumerate(filled) if count + unnamed[i] >= usual]
    known = [
        i
        for i, (_, cells) in enumerate(rows)
        if filled[i] >= min(2, usual) and expected & {folded(str(cell)) for cell in cells}
    ]
    return next(iter([i for i in known if i in full[:3]] or known[:1] or full))


def from_columns(names: list, columns: list, lines: NDArray[np.int64], source: str) -> RawTable:
    named: dict[str, Cells] = {}
    for position, (given, cells) in enumerate(zip(names, columns, strict=True), start=1):
        if (name := clean(str(given))) in named:
            raise InputError(f'{source}: two columns are named "{name}". Rename or remove one.')
        if name or cells.count():
            named[name or f"column {position}"] = cells
    return RawTable(source, named, lines)
