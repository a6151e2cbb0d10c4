"""Any one file of results as a table: rows, nested JSON, arrays, or one value a line."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.arrays import read_array, read_arrays
from evalkit._readers.cells import Grid
from evalkit._readers.delimited import first_bytes, parse_delimited, read_text, suffix_of
from evalkit._readers.files import open_table, sniff
from evalkit._readers.nested import from_nested
from evalkit._readers.numerals import is_number, plain
from evalkit._readers.options import Wanted, several
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.records import is_one_document, parse_json
from evalkit._readers.tables import NoHeader, RawTable, from_columns, from_grid
from evalkit._readers.vocabulary import STEP_NAMES

#: Names that mark the header, below any title.
_USUAL = (
    *STEP_NAMES,
    "arm",
    "algorithm",
    "method",
    "agent",
    "seed",
    "task",
    "env",
    "metric",
    "value",
    "score",
    "return",
    "reward",
)
#: The headers that are offered for a file with none, by its width. TorchRL writes the first of
#: two columns, and d3rlpy the first of three.
_HEADERS = {
    2: ["step,value", "seed,value"],
    3: ["epoch,step,value", "seed,step,value", "time,step,value", "arm,seed,value"],
}
#: The header of a file whose cells are all scores.
ARRAY = "array"


def table_in(path: Path, wanted: Wanted, *, is_one_run: bool = False) -> RawTable:
    kind, suffix = sniff(path), suffix_of(path)
    header = [name.strip() for names in several(wanted.header) for name in names.split(",")]
    if kind == "npy" or suffix == ".npz":
        content: Any = read_array(path) if kind == "npy" else read_arrays(path)
    else:
        may_be_json = suffix == ".json" or re.match(
            rb"\s*(\{|\[\s*[\[{\d-])", first_bytes(path, 64)
        )
        text = (
            re.sub(r"(?m)^[ \t]*//.*", "", read_text(path))
            if kind == "text" and may_be_json
            else ""
        )
        if not is_one_document(text):
            return _rows(path, wanted, header, is_one_run)
        content = parse_json(text, path)
    if _is_tensorboard_download(content):
        header = ["wall_time", "step", "value"]
    if header not in ([], [ARRAY]) and _width(content) == len(header):
        columns = [np.ma.asarray(np.array(cells, float)) for cells in zip(*content, strict=True)]
        return from_columns(header, columns, np.arange(1, len(content) + 1), str(path))
    return from_nested(content, str(path), wanted, is_one_run=is_one_run)


def _width(content: Any) -> int:
    """Return how many numbers each row of a bare array has, or 0 if it is no such array."""
    rows = content.tolist() if isinstance(content, np.ndarray) and content.ndim == 2 else content
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        return 0
    is_numeric = all(cell is None or is_number(cell) for row in rows for cell in row)
    return len(rows[0]) if is_numeric and len({*map(len, rows)}) == 1 else 0


def _is_tensorboard_download(content: Any) -> bool:
    """Whether each row is a time in seconds since 1970, a step and a value."""
    return _width(content) == 3 and all(1e9 < float(row[0] or 0) < 1e10 for row in content)


def _rows(path: Path, wanted: Wanted, header: list[str], is_one_run: bool) -> RawTable:
    """Read a file of rows. If it has no header, `header` names its columns."""
    try:
        table = open_table(path, expect=[*_USUAL, *wanted.mentioned], sheet=wanted.sheet)
        if len(header) == len(table.columns) and is_number(next(iter(table.columns))):
            raise NoHeader(str(path))  # Its first row has a faulty cell.
        return table
    except NoHeader as error:
        if sniff(path) != "text":
            raise
        place = error.place
    # pandas writes a lone NaN as two quotation marks.
    text = re.sub(r"(?m)^#.*", "", read_text(path).replace('""\n', "nan\n"))
    is_single = not re.search(r"[\t;|]|\S +\S" + ("" if wanted.mark == "," else "|,"), text)
    grid, separator = parse_delimited(("sep=\t\n" + text if is_single else text).encode(), path)
    width = max(at + 1 for at, cells in enumerate(grid.columns) if cells.count())
    rows = [(line - is_single, cells[:width]) for line, cells in grid.rows()]
    if width > 1 and not header:
        firsts = [
            float(cells[0]) if plain(cells[0], ".") == cells[0] else np.nan for _, cells in rows
        ]
        is_rising = bool((np.diff(firsts) > 0).all())
        offered = [one for one in _HEADERS.get(width, ()) if not (is_one_run and "seed" in one)]
        answers = [Answer(f"the columns are {names}", {"header": names}) for names in offered]
        if not (answers and is_rising):
            answers.append(Answer("every cell is a score", {"header": ARRAY}))
        raise Question(
            f"{place}: there is no header, and the first row is {examples_of(rows[0][1], 5)}. What "
            "are the columns? Any names may be given.",
            answers,
        )
    is_array = width == 1 or header == [ARRAY]
    if not is_array and len(header) != width:
        raise InputError(f"{place}: the row has {width} cells, and --header names {len(header)}.")
    names = [f"score {at + 1}" for at in range(width)] if is_array else header
    table = from_grid(Grid.of([(0, names), *rows]), str(path), names)
    table = replace(table, separator=separator, decimal=wanted.mark)
    if not is_array:
        return table
    values = np.stack([table.numbers(name) for name in names], axis=1)
    return from_nested(
        values if width > 1 else values[:, 0], str(path), wanted, is_one_run=is_one_run
    )
