"""Files with the same columns, stacked so that their roles are settled once for all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evalkit._readers.cells import blank_like
from evalkit._readers.contents import table_in
from evalkit._readers.discovery import Found
from evalkit._readers.layouts import LOG, Layout
from evalkit._readers.names import PATH, stated_roles
from evalkit._readers.roles import folded, leaf, matching
from evalkit._readers.tables import NoRows, RawTable, stacked
from evalkit._readers.vocabulary import KEYS, named_for


def from_files(found: Sequence[Found]) -> list[Layout]:
    """Read tables, and return a layout for each set of columns."""
    alike = defaultdict(list)
    for one, table in zip(found, _tables(found), strict=True):
        wanted = one.wanted
        kinds = frozenset((name, type(c), c.dtype == object) for name, c in table.columns.items())
        shape = (kinds, table.separator, one.pattern, id(one.format), repr(wanted))
        alike[shape].append((one, table, one.settings))
    return [layout_of(*zip(*members, strict=True)) for members in alike.values()]


def _tables(found: Sequence[Found]) -> list[RawTable]:
    """Return each file's table. A run that lacks what its arm's other seeds logged has blanks."""
    tables: dict[int, RawTable] = {}
    seeds_of = defaultdict(list)
    for at, one in enumerate(found):
        file, wanted = one.files[0], one.wanted
        is_one_run = f"seed in {PATH}" in one.parts or f"run in {PATH}" in one.parts
        if is_one_run or one.format:
            rest = {
                c: text for c, text in one.parts.items() if not c.startswith(("seed", "number"))
            }
            seeds_of[one.source, file.name if one.format else "", *rest.items()].append(at)
        key = (file, is_one_run, wanted.sheet, wanted.decimal, repr((wanted.header, wanted.given)))
        try:
            if file.exists():
                tables[at] = wanted.once(
                    key, partial(table_in, file, wanted, is_one_run=is_one_run)
                )
        except NoRows:
            if not (is_one_run or one.format):
                raise
    for seeds in seeds_of.values():
        if not (whole := [tables[at] for at in seeds if at in tables]):
            raise NoRows(f"{found[seeds[0]].files[0]}: there are no rows of data.")
        columns = {name: cells for table in whole for name, cells in table.columns.items()}
        keys = [name for role in KEYS for name in named_for(role, columns)]
        for at in seeds:
            if at not in tables:
                first = whole[0].take(np.arange(1))
                first = first.without(first.columns.keys() - {*named_for("step", keys)})
                tables[at] = replace(
                    first, source=str(found[at].files[0]), lines=np.zeros(1, np.int64)
                )
            lacking = [name for name in columns if name not in (*tables[at].columns, *keys)]
            count = len(tables[at].lines)
            tables[at] = tables[at].adding(
                {name: blank_like(columns[name], count) for name in lacking}
            )
    return [tables[at] for at in range(len(found))]


def layout_of(
    found: Sequence[Found], tables: Sequence[RawTable], settings: Sequence[Mapping[str, Any]]
) -> Layout:
    """Stack tables, with a column for each part of their paths and each setting that may matter."""
    first, wanted = found[0], found[0].wanted
    configs = pd.DataFrame(list(settings), dtype=object).fillna("").astype(str)
    named = {folded(name) for name in wanted.mentioned}
    telling = [
        str(key)
        for key, cells in configs.items()
        if cells.nunique() > 1
        or named & {folded(str(key)), leaf(str(key))}
        or matching(wanted.sought, cells[:1])
        or any(named_for(role, [str(key)]) for role in ("arm", "seed", "task"))
    ]
    parts = pd.DataFrame([one.parts for one in found], dtype=object).fillna("")
    labels = {name: list(cells) for name, cells in (*parts.items(), *configs[telling].items())}
    if first.format:
        labels[LOG] = [table.source for table in tables]
    labels = {name: cells for name, cells in labels.items() if name not in tables[0].columns}
    layout = Layout(
        table=replace(stacked(tables, labels), decimal=wanted.mark),
        wanted=wanted,
        sources=list(dict.fromkeys(str(one.source) for one in found)),
        name=first.name,
        name_parts=set(parts) & set(labels),
        settings=set(labels) - set(parts),
        is_irregular=bool(first.format and first.format.irregular),
        used={pattern for one in found for pattern in one.fits},
    )
    for role, column in stated_roles(parts, PATH).items() if first.pattern else ():
        layout.give(role, column, "given")
    return layout
