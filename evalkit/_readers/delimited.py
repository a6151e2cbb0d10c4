"""Text files as rows of cells, whatever their encoding, line ends and separator."""

import csv
import io
import re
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


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every line end, and Markdown's code fences blanked."""
    text = decoded(path.read_bytes(), str(path))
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
