"""Text files as rows of cells, whatever their encoding, line ends and separator."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evalkit._errors import InputError
from evalkit._readers.encodings import decoded

#: A line number, and the cells that start on that line.
Row = tuple[int, list]

#: In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200
#: What is read cell by cell takes some ten times its size in memory.
MOST_BYTES = 200_000_000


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


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every line end, and Markdown's code fences blanked."""
    if (
        path.stat().st_size > MOST_BYTES
        or len(raw := first_bytes(path, MOST_BYTES + 1)) > MOST_BYTES
    ):
        raise InputError(
            f"{path}: the limit is {MOST_BYTES // 10**6} MB. Save it as Parquet, or as CSV in "
            "UTF-8 with the same number of cells in every row."
        )
    # Files that were joined end to end keep their byte-order marks.
    text = decoded(raw, str(path)).replace("\ufeff", "")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: there is a NUL byte. Save the file as UTF-8 text.")
    return re.sub(r"(?m)^```\w*$", "", text.replace("\r\n", "\n").replace("\r", "\n"))


def split_rows(text: str, path: Path) -> tuple[list[Row], str]:
    """The rows that hold anything, and the separator."""
    if stated := re.match(r'"?sep=(.)"?\n', text):
        separator, text = stated[1], text[stated.end() - 1 :]
    else:
        separator = _guess_separator(text[:1_000_000], path)
    return list(_rows(text, separator, path, strict=True)), separator


def _guess_separator(text: str, path: Path) -> str:
    def agreeing_rows(separator: str) -> int:
        rows = islice(_rows(text, separator, path, strict=False), SAMPLE_ROWS)
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreeing_rows)
    return best if agreeing_rows(best) else " "


def _rows(text: str, separator: str, path: Path, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # An unclosed quotation mark swallows the lines after it, to the end of the file.
            if (
                strict
                and reader.line_num > line
                and row[-1].endswith("\n")
                and text.endswith(row[-1])
            ):
                raise csv.Error("a quotation mark is not closed")
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}:{line}: {error}. Check the quotation marks.") from None
