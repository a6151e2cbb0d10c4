"""Text files as rows of cells, whatever their encoding, line ends and separator."""

import gzip
import re
import zlib
from collections import Counter, defaultdict
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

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
_PIECE = 1 << 18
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
    if not is_gzip(path):
        with path.open("rb") as file:
            return file.read(min(count, path.stat().st_size))
    try:
        with gzip.open(path) as file:
            return b"".join(islice(iter(lambda: file.read(1 << 16), b""), (count >> 16) + 1))[
                :count
            ]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path}: the file is damaged or cut short. Copy it again.") from None


def read_utf8(path: Path, limit: int = MOST_BYTES) -> bytes:
    """The file's text, with "\\n" for every line end, and Markdown's code fences blanked."""
    if path.stat().st_size > limit or len(text := first_bytes(path, limit + 1)) > limit:
        raise _too_large(path, limit)
    if not text.isascii():
        # Files that were joined end to end keep their byte-order marks.
        text = decoded(text, str(path)).replace("\ufeff", "").encode()
    if b"\0" in text:
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise InputError(f"{path}:{line}: there is a NUL byte. Save the file as UTF-8 text.")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return re.sub(rb"(?m)^```\w*$", b"", text) if b"`" in text else text


def read_text(path: Path) -> str:
    return read_utf8(path).decode()


def _too_large(path: Path, limit: int) -> InputError:
    return InputError(f"{path}: the limit is {limit // 10**6:,} MB. Save it as Parquet.")


def parse_delimited(text: bytes, path: Path) -> tuple[Grid, str]:
    """Split UTF-8 into rows of stripped cells. Return those that are not empty, and the separator.

    Raises `InputError` if a quotation mark is not closed.
    """
    if stated := re.match(rb'"?sep=([\t !#-~])"?\n', text):
        separator, text = stated[1].decode(), text[stated.end() - 1 :]
        usual = {separator: _usual_width(text, separator)}
    else:
        usual = {one: _usual_width(text, one) for one in _SEPARATORS}
        if not usual[separator := max(usual, key=lambda one: usual[one][1])][1]:
            separator, usual = " ", {" ": _usual_width(text, " ")}
    # The last record is then an empty one, unless an open quotation mark swallows it.
    content = _content(_unspaced(text, separator), b"\n\n")
    if content.buffer.size > MOST_TABLE_BYTES:
        raise _too_large(path, MOST_TABLE_BYTES)
    columns, widths = _records(content, separator, usual[separator][0], path)
    has_quotes, lines, cells = content.has_quotes, np.arange(1, len(widths) + 1), list[Cells]()
    del content
    is_open = any(column[-1].as_py() for column in columns)
    while columns:  # One at a time, so that each can take the memory of the one before.
        column = TextCells(_in_one_piece(columns.pop(0)))
        if has_quotes and column.has("\n"):
            lines[1:] += np.cumsum(pc.count_substring(column.strings, "\n").to_numpy())[:-1]
        cells.append(column.stripped())
    if is_open:
        raise InputError(
            f"{path}:{lines[-1]}: a quotation mark is not closed. Check the quotation marks."
        )
    filled = ~reduce(np.logical_and, map(blanks, cells))
    span = slice(filled.argmax(), len(filled) - filled[::-1].argmax())
    rows = span if filled[span].all() else filled  # A slice copies nothing.
    return Grid(cells, widths, lines)[rows], separator


class _Content(NamedTuple):
    #: Arrow's own copy: its reading thread must not hold a Python object as the interpreter exits.
    buffer: pa.Buffer
    lines: int
    has_quotes: bool
    #: How many bytes to parse at a time. No record may be longer.
    block: int


def _unspaced(text: bytes, separator: str) -> bytes:
    """Return the text without the spaces that start a cell.

    Arrow would take a quotation mark after a space as text, and each space as a separator.
    """
    mark = re.escape(separator).encode()
    if separator == " " or (b'"' in text and re.search(b'[\n%s] +"|^ +"' % mark, text)):
        return re.sub(rb'(?m)(?:^|(?<=%s))(?: +|(?="))("[^"]*(?:""[^"]*)*")?' % mark, rb"\1", text)
    return text


def _content(text: bytes, end: bytes = b"") -> _Content:
    writer = pa.FixedSizeBufferWriter(buffer := pa.allocate_buffer(len(text) + len(end)))
    writer.write(text)
    writer.write(end)
    codes, has_quotes = np.frombuffer(text, np.uint8), b'"' in text
    pieces = (codes[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    counts = [int(np.count_nonzero(piece == ord("\n"))) for piece in pieces]
    # Small blocks are quicker, and give the same records if each is within two pieces.
    are_short = all(counts[:-1]) and not has_quotes
    return _Content(buffer, sum(counts), has_quotes, 8 * _PIECE if are_short else buffer.size + 1)


def _usual_width(text: bytes, separator: str) -> tuple[int, int]:
    """Return the commonest number of cells, above one, in the first rows, and how many have it."""
    start = text[:1_000_000].decode(errors="ignore")
    head = "\n".join([*filter(str.strip, start.split("\n", 10_000))][:SAMPLE_ROWS])
    if separator not in head:
        return 1, 0
    _, others = _parse(_content(_unspaced(head.encode(), separator), b"\n"), separator, 1)
    widths = Counter(row.actual_columns for row in others if row.text.strip(separator + " "))
    return max(widths.items(), key=lambda item: item[1], default=(1, 0))


def _records(
    content: _Content, separator: str, usual: int, path: Path
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Return every record's cells by column, padded to the widest, and each record's width."""
    refuse_too_many((content.lines - 1) * usual, path)
    table, others = _parse(content, separator, usual)
    widths = np.full(len(table) + len(others), usual, np.int32)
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
            tables.append(_parse(_content(group.encode()), separator, width)[0])
            positions.append(np.flatnonzero(widths == width))
        table = pa.concat_tables(tables, promote_options="default")
        table = table.take(np.argsort(np.concatenate(positions), kind="stable"))
    return table.columns, widths


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    column = column.fill_null("") if column.null_count else column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _parse(content: _Content, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Return the records with `width` cells as a table of text, and the other records unparsed."""
    names = [str(position) for position in range(width)]
    others: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(content.buffer),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=content.block),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=content.has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, others
