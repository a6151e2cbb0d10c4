"""Columns of cells, and the grid that holds a file's rows before its header is known."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit._errors import InputError

MOST_CELLS = 100_000_000

#: A line number, and the cells that start on that line.
Row = tuple[int, list]


class TextCells:
    """A column of text as a file wrote it, held by Arrow.

    It has the few members of a masked array that readers use, with empty cells masked. Python
    strings are made only on request, because ten million of them take seconds and gigabytes.
    """

    dtype = np.dtype(object)

    def __init__(self, strings: pa.Array) -> None:
        self.strings = strings

    def __len__(self) -> int:
        return len(self.strings)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "TextCells":
        if isinstance(rows, slice):
            return TextCells(self.strings[rows])
        pick = self.strings.filter if rows.dtype == bool else self.strings.take
        return TextCells(pick(pa.array(rows)))

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self._offsets[1:] == self._offsets[:-1]

    @property
    def data(self) -> NDArray[np.object_]:
        return self.strings.to_numpy(zero_copy_only=False)

    def count(self) -> int:
        return len(self) - int(self.mask.sum())

    def compressed(self) -> NDArray[np.object_]:
        return self[~self.mask].data

    def tolist(self) -> list[str | None]:
        return [cell or None for cell in self.strings.to_pylist()]

    @cached_property
    def coded(self) -> pd.Categorical:
        encoded = self.strings.dictionary_encode()
        return coded_texts(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())

    @property
    def _offsets(self) -> NDArray[np.int32]:
        """Where each cell starts among the array's bytes, and where the last one ends."""
        offsets = np.frombuffer(self.strings.buffers()[1], np.int32)
        return offsets[self.strings.offset :][: len(self) + 1]

    @property
    def _bytes(self) -> NDArray[np.uint8]:
        """All the cells' UTF-8, end to end. Searching it is much quicker than cell by cell."""
        start, end = self._offsets[[0, -1]]
        return np.frombuffer(self.strings.buffers()[2], np.uint8)[start:end]

    def has(self, character: str) -> bool:
        """Whether any cell holds this ASCII character."""
        cells, size = self._bytes, 1 << 18  # A piece at a time, which stays in the cache.
        return any(ord(character) in cells[at : at + size] for at in range(0, len(cells), size))

    def stripped(self) -> "TextCells":
        # As signed bytes, all that could be white space is at most a space: non-ASCII is negative.
        if self._bytes.view(np.int8).min(initial=127) > ord(" "):
            return self
        return TextCells(pc.utf8_trim_whitespace(self.strings))

    @cached_property
    def has_words(self) -> bool:
        """Whether any cell has a letter, other than the "e" of a number's exponent."""
        if self._bytes.max(initial=0) <= ord("9"):
            return False
        parts = (self._bytes[:4096], self._bytes)  # The first cells usually tell.
        return any((part[part > ord("9")] | 0x20 != ord("e")).any() for part in parts)

    def parsed(self, kind: pa.DataType) -> NDArray[Any] | None:
        """Return the filled cells as numbers of this type, or None if any is not plainly one."""
        # Arrow would also take "0x1F" and "nan(1)", which Python does not.
        if self.has_words and any(map(self.has, "xX(")):
            return None
        filled = self[~self.mask] if self.mask.any() else self
        try:
            return filled.strings.cast(kind).to_numpy(zero_copy_only=False, writable=True)
        except pa.ArrowInvalid:
            return None


#: One column's cells, masked where they are blank.
Cells = np.ma.MaskedArray | TextCells


def cells_of(values: list) -> np.ma.MaskedArray:
    """Return Python values as a column, with text stripped, and None or empty text masked."""
    cells = np.fromiter(
        (value.strip() if isinstance(value, str) else value for value in values),
        object,
        len(values),
    )
    return np.ma.MaskedArray(cells, [c is None or (isinstance(c, str) and not c) for c in cells])


def blanks(cells: Cells) -> NDArray[np.bool_]:
    return cells.mask if isinstance(cells, TextCells) else np.ma.getmaskarray(cells)


def concatenated(parts: Sequence[Any]) -> Cells:
    """Join columns of one kind end to end."""
    if isinstance(parts[0], TextCells):
        return TextCells(pa.concat_arrays([part.strings for part in parts]))
    return np.ma.concatenate(parts)


def repeated(texts: Sequence[str], counts: Sequence[int] | int) -> TextCells:
    """Return a column with each text as often as `counts` says."""
    return TextCells(pa.array(texts, pa.string()))[np.repeat(np.arange(len(texts)), counts)]


def blank_like(cells: Cells, count: int) -> Cells:
    """Return a column of blanks that can be joined to `cells`."""
    if isinstance(cells, TextCells):
        return repeated([""], count)
    return np.ma.MaskedArray(np.zeros(count, cells.dtype), True)


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def coded_texts(codes: NDArray[Any], cells: Sequence[Any]) -> pd.Categorical:
    """Return the text of `cells[code]` for each code, with equal texts in one category."""
    merged, names = pd.factorize(np.array([clean(str(cell)) for cell in cells], dtype=object))
    small = merged.astype(np.min_scalar_type(-len(names) - 1))
    return pd.Categorical.from_codes(small[codes], pd.Index(names, dtype=object))


def without_unused(texts: pd.Categorical) -> pd.Categorical:
    """Drop the categories that no cell has, more quickly than pandas' own method does."""
    used = np.sort(pd.unique(texts.codes))
    is_whole = len(used) == len(texts.categories)
    return texts if is_whole else texts.set_categories(texts.categories[used])


def refuse_too_many(cells: int, source: object) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"{source}: the limit is {MOST_CELLS:,} cells. Keep fewer.")


@dataclass(frozen=True)
class Grid:
    """A file's rows that are not empty, stored by column. Short rows are padded with blanks."""

    columns: list[Cells]
    #: How many cells each row had before padding.
    widths: NDArray[np.integer]
    #: The line on which each row starts.
    lines: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Grid":
        widths = np.array([len(cells) for _, cells in rows], np.int64)
        columns: list[Cells] = [
            cells_of([cells[at] if at < len(cells) else "" for _, cells in rows])
            for at in range(widths.max(initial=0))
        ]
        return cls(columns, widths, np.array([line for line, _ in rows], np.int64))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Grid":
        return Grid([cells[rows] for cells in self.columns], self.widths[rows], self.lines[rows])

    def rows(self) -> list[Row]:
        """Return the rows as Python lists, without their padding."""
        rows = zip(*(cells.data.tolist() for cells in self.columns), strict=True)
        places = zip(self.lines.tolist(), self.widths, rows, strict=True)
        return [(line, list(cells[:width])) for line, width, cells in places]
