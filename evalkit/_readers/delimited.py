"""Text files as rows of cells, whatever their encoding, line ends and separator."""

import gzip
import re
import zlib
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from evalkit._errors import InputError
from evalkit._readers.cells import Cells, Grid, TextCells, blanks, refuse_too_many
from evalkit._readers.encodings import decoded

#: In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200
#: For text that becomes Python objects, which take some ten times its size in memory.
MOST_BYTES = 200_000_000
#: For delimited text. Arrow addresses a block with 31 bits.
MOST_TABLE_BYTES = 2_000_000_000


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def suffix_of(path: Path) -> str:
    """The extension in lower case, under any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file, unzipped if need be."""
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            return b"".join(islice(iter(lambda: file.read(1 << 16), b""), (count >> 16) + 1))[
                :count
            ]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the file is damaged or cut short. Copy it again.") from None


def read_text(path: Path, limit: int = MOST_BYTES) -> str:
    """The file's text, with "\\n" for every line end, and Markdown's code fences blanked."""
    if path.stat().st_size > limit or len(raw := first_bytes(path, limit + 1)) > limit:
        raise _too_large(path, limit)
    # Files that were joined end to end keep their byte-order marks.
    text = decoded(raw, str(path)).replace("\ufeff", "")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: there is a NUL byte. Save the file as UTF-8 text.")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"(?m)^```\w*$", "", text) if "`" in text else text


def _too_large(path: Path, limit: int) -> InputError:
    return InputError(f"{path}: the limit is {limit // 10**6:,} MB. Save it as Parquet.")


def parse_delimited(text: str, path: Path) -> tuple[Grid, str]:
    """Split text into rows of stripped cells. Return those that are not empty, and the separator.

    Raises `InputError` if a quotation mark is not closed.
    """
    if stated := re.match(r'"?sep=([\t !#-~])"?\n', text):
        separator, text = stated[1], text[stated.end() - 1 :]
        usual = {separator: _usual_width(text, separator)}
    else:
        usual = {one: _usual_width(text, one) for one in _SEPARATORS}
        if not usual[separator := max(usual, key=lambda one: usual[one][1])][1]:
            separator, usual = " ", {" ": _usual_width(text, " ")}
    # The last record is then an empty one, unless an open quotation mark swallows it.
    content = _encoded(text, separator) + b"\n\n"
    if len(content) > MOST_TABLE_BYTES:
        raise _too_large(path, MOST_TABLE_BYTES)
    columns, widths = _records(content, separator, usual[separator][0], path)
    lines = np.arange(1, len(widths) + 1)
    for column in columns:
        if TextCells(column).has("\n"):
            lines[1:] += np.cumsum(pc.count_substring(column, "\n").to_numpy())[:-1]
    if any(column[-1].as_py() for column in columns):
        raise InputError(
            f"{path}:{lines[-1]}: a quotation mark is not closed. Check the quotation marks."
        )
    cells: list[Cells] = []
    while columns:  # One at a time, so that only one column is ever held twice.
        cells.append(TextCells(columns.pop(0)).stripped())
    filled = np.flatnonzero(~np.logical_and.reduce([blanks(column) for column in cells]))
    is_unbroken = len(filled) and filled[-1] - filled[0] < len(filled)
    # A slice copies nothing.
    rows = slice(filled[0], filled[-1] + 1) if is_unbroken else filled
    return Grid(cells, widths, lines)[rows], separator


def _encoded(text: str, separator: str) -> bytes:
    """Return the text as UTF-8, without the spaces that start a cell.

    Arrow would take a quotation mark after a space as text, and each space as a separator.
    """
    if separator == " " or ('"' in text and re.search(f'[\n{re.escape(separator)}] +"|^ +"', text)):
        start = rf'(?m)(?:^|(?<={re.escape(separator)}))(?: +|(?="))("[^"]*(?:""[^"]*)*")?'
        text = re.sub(start, r"\1", text)
    return text.encode()


def _usual_width(text: str, separator: str) -> tuple[int, int]:
    """Return the commonest number of cells, above one, in the first rows, and how many have it."""
    head = "\n".join([*filter(str.strip, text[:1_000_000].split("\n", 10_000))][:SAMPLE_ROWS])
    if separator not in head:
        return 1, 0
    _, others = _parse(_encoded(head + "\n", separator), separator, 1)
    widths = Counter(row.actual_columns for row in others if row.text.strip(separator + " "))
    return max(widths.items(), key=lambda item: item[1], default=(1, 0))


def _records(
    content: bytes, separator: str, usual: int, path: Path
) -> tuple[list[pa.Array], np.ndarray]:
    """Return every record's cells by column, padded to the widest, and each record's width."""
    refuse_too_many((content.count(b"\n") - 3) * usual, path)
    table, others = _parse(content, separator, usual)
    widths = np.full(len(table) + len(others), usual)
    if others:
        # Arrow reads records of one width at a time, so each other width gets a pass of its own.
        by_width = defaultdict(list)
        for row in others:
            by_width[row.actual_columns].append(row)
            widths[row.number - 1] = row.actual_columns
        refuse_too_many(len(widths) * max(by_width), path)
        tables, positions = [table], [np.flatnonzero(widths == usual)]
        for width, rows in by_width.items():
            group = "".join(f"{row.text}\n" for row in rows)
            tables.append(_parse(group.encode(), separator, width)[0])
            positions.append(np.flatnonzero(widths == width))
        table = pa.concat_tables(tables, promote_options="default")
        table = table.take(np.argsort(np.concatenate(positions), kind="stable"))
    columns = (column.fill_null("") if column.null_count else column for column in table.columns)
    return [
        one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in columns
    ], widths


def _parse(content: bytes, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Return the records with `width` cells as a table of text, and the other records unparsed."""
    names = [str(position) for position in range(width)]
    others: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    # Arrow's own copy: its reading thread must not hold a Python object as the interpreter exits.
    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    table = csv.read_csv(
        pa.BufferReader(buffer),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, others
