"""Any one file of results as a table: rows, nested JSON, arrays, or one value a line."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from evalkit._readers.arrays import read_array, read_arrays
from evalkit._readers.cells import Grid
from evalkit._readers.delimited import first_bytes, parse_delimited, read_text, suffix_of
from evalkit._readers.files import open_table, sniff
from evalkit._readers.names import Name
from evalkit._readers.nested import from_nested
from evalkit._readers.options import Wanted
from evalkit._readers.records import is_one_document, parse_json
from evalkit._readers.tables import NoHeader, RawTable, from_grid
from evalkit._readers.vocabulary import ROLES


def table_in(path: Path, wanted: Wanted, name: Name) -> RawTable:
    kind, suffix = sniff(path), suffix_of(path)
    if kind == "npy" or suffix == ".npz":
        arrays = read_array(path) if kind == "npy" else read_arrays(path)
        return from_nested(arrays, str(path), wanted, name)
    may_be_json = suffix == ".json" or re.match(rb"\s*(\{|\[\s*[\[{\d-])", first_bytes(path, 64))
    text = re.sub(r"(?m)^[ \t]*//.*", "", read_text(path)) if kind == "text" and may_be_json else ""
    if is_one_document(text):
        table = from_nested(parse_json(text, path), str(path), wanted, name)
        return replace(table, decimal=wanted.mark)
    try:
        table = open_table(path, expect=[*ROLES.known, *wanted.given.values()], sheet=wanted.sheet)
    except NoHeader:
        if kind != "text" or (values := _one_value_a_line(path, wanted)) is None:
            raise
        return from_nested(values, str(path), wanted, name)
    return replace(table, decimal=wanted.mark)


def _one_value_a_line(path: Path, wanted: Wanted) -> np.ndarray | None:
    """The numbers, if no line has two. pandas writes a NaN here as two quotation marks."""
    text = read_text(path)
    grid, _ = parse_delimited("sep=\t\n" + text.replace('""\n', "nan\n"), path)
    rows = [(line - 1, cells) for line, cells in grid.rows() if not cells[0].startswith("#")]
    if any(len(cells) > 1 or " " in cells[0] for _, cells in rows):
        return None
    if "," in text and not wanted.mark:  # Two columns, or a decimal comma.
        return None
    table = from_grid(Grid.of([(0, ["score"]), *rows]), str(path), ["score"])
    return replace(table, decimal=wanted.mark).numbers("score")
