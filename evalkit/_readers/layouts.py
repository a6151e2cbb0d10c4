"""One table of results, long (a row a value) or wide (a column an arm), as rows of values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError, quoted
from evalkit._readers.charts import by_run
from evalkit._readers.column_roles import ColumnRoles, layout_of, name_it
from evalkit._readers.names import Name
from evalkit._readers.nested import with_objects_spread
from evalkit._readers.numerals import is_number, plain
from evalkit._readers.options import Wanted
from evalkit._readers.roles import folded, leaf, matching
from evalkit._readers.tables import RawTable
from evalkit._readers.vocabulary import POSITION, is_index, is_seed, measures_to_read, step_unit
from evalkit._text import Message, message

_SUMMARY_ROW = re.compile(
    r"((grand|overall)_)?(mean|average|avg|median|total|totals|sum|std|stdev|std\.?_?dev|sd|se|sem"
    r"|min|max|count|iqm|overall|平均值?|均值|合计|总计|标准差):?"
)
_AVERAGES = ("mean", "average", "avg", "overall", "total")

#: What tells runs apart: seeds, numbers that may be seeds, names, or nothing but their order.
Identity = Literal["seed", "number", "name", "position"]


@dataclass(kw_only=True)
class Part:
    """What one table, or one run's log, holds of the wanted arms."""

    table: RawTable
    name: Name
    #: The column that has each role. A role that the name gave has none.
    roles: dict[str, str] = field(default_factory=dict)
    #: Arrays of one length: arm, task, measure, seed, step, game, value, blank and row.
    rows: dict[str, Any] = field(default_factory=dict)
    identity: Identity = "position"
    #: Every arm that it holds, wanted or not.
    arms: list[str] = field(default_factory=list)
    #: The columns with no role, and the measures that were not read.
    unused: list[str] = field(default_factory=list)
    other_measures: list[str] = field(default_factory=list)
    unit: str | None = None
    is_wide: bool = False
    #: Whether only steps that start again tell its runs apart.
    has_restarts: bool = False
    #: The names of `Reading.where` and `Reading.ignore` that it had.
    obeyed: set[str] = field(default_factory=set)
    #: The values that it had under each name of `Reading.where`.
    offered: dict[str, list[str]] = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)


def from_table(
    table: RawTable, wanted: Wanted, name: Name, known: Mapping[str, str] | None = None
) -> Part:
    """`known` has the roles that the kind of file settles."""
    table = with_objects_spread(table)
    part = Part(table=table, name=name, obeyed={n for n in wanted.ignored if table.matching([n])})
    table = _chosen_rows(table, wanted, part)
    if not len(table.lines):
        return part
    table, settled, part.notes = by_run(table, wanted, name)
    layout = layout_of(table, wanted, name, dict(known or {}) | settled)
    table, roles, values, part.is_wide = layout
    table = _without_summary_rows(table, roles, wanted.arms, part.notes)
    if "arm" in roles:
        arms = table.names(roles["arm"])
        part.arms = list(arms.categories)
        table = table.take(
            arms.isin(matching(wanted.arms, part.arms) if wanted.arms else part.arms)
        )
    else:
        numeric = [c for c in table.columns if table.has_numbers(c) and c not in roles.values()]
        part.arms = [*{*values, *numeric}] if part.is_wide else [name.arm or ""]
        if not part.is_wide and wanted.arms and not matching(wanted.arms, part.arms):
            return part
    if not len(table.lines):
        return part
    measures: dict[str, str] = {}
    if "measure" in roles:
        table, measures = _chosen_measures(table, roles["measure"], wanted, part)
    if "step" in roles and table.blank(roles["step"]).any():
        empty = np.all(
            [table.blank(column) for column in (roles["step"], *values.values())], axis=0
        )
        table = table.take(~empty) if not empty.all() else table
    part.table, part.roles = (
        table,
        roles | ({} if part.is_wide else {"value": next(iter(values.values()))}),
    )
    used = {*roles.values(), *values.values()}
    part.unused = [c for c in table.columns if c not in used and not is_index(c)]
    part.unit = step_unit(roles["step"]) if "step" in roles else None
    _fill(part, layout._replace(table=table), wanted, measures)
    return part


def _fill(part: Part, layout: ColumnRoles, wanted: Wanted, measures: Mapping[str, str]) -> None:
    table, roles, values, is_wide = layout
    count, name = len(table.lines), part.name

    def labels(role: str, otherwise: str) -> pd.Categorical:
        return table.names(roles[role]) if role in roles else _constant(otherwise, count)

    keys: dict[str, Any] = {
        "arm": labels("arm", name.arm or ""),
        "task": labels("task", name.task or ""),
        "measure": labels("measure", next(iter(wanted.measures), "score")),
        "step": table.integers(roles["step"]) if "step" in roles else np.zeros(count, np.int64),
        "game": labels("game", ""),
        "row": np.arange(count, dtype=np.int32),
    }
    keys["measure"] = keys["measure"].rename_categories(lambda old: measures.get(old, old))
    keys["seed"], part.identity = _seeds(table, roles, name, keys)
    is_ordered = part.identity == "position" and "step" in roles and "seed" not in roles
    part.has_restarts = is_ordered and bool(keys["seed"].any())
    pieces = []
    for label, column in values.items():
        piece = keys | {"value": table.numbers(column), "blank": table.blank(column)}
        if is_wide or "measure" not in roles:
            label = label if is_wide else name.measure or label
            piece["arm" if is_wide else "measure"] = _constant(label, count)
        pieces.append(piece)
    part.rows = joined(pieces)


def joined(pieces: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each key's arrays, end to end."""
    if len(pieces) == 1:
        # Arrow lends its memory read-only.
        own = {
            k: np.require(v, None, "W") for k, v in pieces[0].items() if isinstance(v, np.ndarray)
        }
        return dict(pieces[0]) | own
    return {
        key: (
            pd.api.types.union_categoricals if isinstance(first, pd.Categorical) else np.concatenate
        )([piece[key] for piece in pieces])
        for key, first in pieces[0].items()
    }


def _constant(label: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([label], dtype=object))


def _chosen_rows(table: RawTable, wanted: Wanted, part: Part) -> RawTable:
    """The rows that `where` keeps. 0.001 is 1e-3 too, and 0,001 where the file writes it so."""
    kept = np.ones(len(table.lines), bool)
    for key, value in (wanted.where or {}).items():
        if not (table.matching([key]) or any(leaf(c) == folded(key) for c in table.columns)):
            continue
        cells = table.coded(column := table.column(key))
        mark = table.mark(column) if table.has_numbers(column) else "."
        number = plain(str(value), ".") or plain(str(value), ",")
        same = [
            cell
            for cell in cells.categories
            if folded(cell) == folded(str(value))
            or (number and float(plain(cell, mark) or "nan") == float(number))
        ]
        kept &= cells.isin(same)
        part.obeyed.add(key)
        part.offered[key] = [*cells.categories[:40]]
    return table.take(kept)


def _chosen_measures(
    table: RawTable, column: str, wanted: Wanted, part: Part
) -> tuple[RawTable, dict[str, str]]:
    """The rows of the wanted measures, and the name that each was asked for by."""
    cells = table.names(column)
    present = sorted(cells.categories)
    names = measures_to_read(wanted.measures, present, table.source)
    part.other_measures = [name for name in present if name not in names]
    return table.take(cells.isin(list(names))), names


def _seeds(
    table: RawTable, roles: Mapping[str, str], name: Name, keys: Mapping[str, Any]
) -> tuple[Any, Identity]:
    count, column = len(table.lines), roles.get("seed")
    if column is None and name.seed is not None:
        return np.full(count, name.seed), "seed"
    if column is None and name.run is not None:
        return _constant(name.run, count), "name"
    if column is None:
        return _by_order(table, roles, keys), "position"
    if column.startswith(POSITION):
        return table.integers(column), "position"
    # A hash such as 12e45678 may look like a number.
    if table.has_numbers(column) and (
        is_seed(column) or np.mean([*map(is_number, table.sample(column))]) > 0.5
    ):
        return table.integers(column), "seed" if is_seed(column) else "number"
    names = table.names(column)
    matches = [re.fullmatch(r"(?i)(?:seed|s)[ _=-]?(\d{1,18})", name) for name in names.categories]
    if all(matches):
        return np.array([int(match[1]) for match in matches if match])[names.codes], "seed"
    return names, "name"


def _by_order(table: RawTable, roles: Mapping[str, str], keys: Mapping[str, Any]) -> NDArray[Any]:
    """Runs numbered from 0: a row each, or with steps, a new one wherever the steps start again."""
    frame = pd.DataFrame({key: keys[key].codes for key in ("arm", "task", "measure")})
    groups = frame.groupby(list(frame.columns)).ngroup()
    if "step" not in roles and "game" not in roles:
        return groups.groupby(groups).cumcount().to_numpy()
    steps = pd.Series(keys["step"]).groupby(groups)
    again, low, high = steps.diff() <= 0, steps.transform("min"), steps.transform("max")
    numbers = again.groupby(groups).cumsum()
    # A step that goes only part of the way back is a resumed run, or rows in another order.
    late = again & (keys["step"] > low + (high - low) / 5)
    ends = pd.Series(keys["step"]).groupby([groups, numbers]).transform("max")
    if "game" in roles or late.any() or ((ends == low) & (high > low)).any():
        raise InputError(
            f"{table.source}: no column tells the runs apart. {name_it('seed', table)}"
        )
    return numbers.to_numpy()


def _without_summary_rows(
    table: RawTable, roles: Mapping[str, str], arms: Sequence[str], notes: list[Message]
) -> RawTable:
    """Spreadsheets often have rows for the mean or the total. They are not runs."""
    labels = {
        next(iter(table.columns)),
        *(roles[r] for r in ("seed", "arm", "task", "step") if r in roles),
    }
    is_summary, words = np.zeros(len(table.lines), dtype=bool), []
    for column in sorted(c for c in labels - {roles.get("measure")} if table.may_have_words(c)):
        texts = table.coded(column)
        found = {t for t in texts.categories if _SUMMARY_ROW.fullmatch(folded(t))}
        if column == roles.get("arm"):
            found -= {text for text in found if folded(text) in map(folded, arms)}
        elif column not in (roles.get("seed"), roles.get("step")):
            # A task or a setting may well be called "max", but then it has more rows than one.
            averages = _AVERAGES if column == roles.get("task") else ()
            found = {t for t in found if (texts == t).sum() == 1 or folded(t) in averages}
        if found:
            is_summary |= texts.isin(found)
            words += sorted(found)
    if is_summary.all():
        raise InputError(f"{table.source}: every row is a summary. Give one row for each run.")
    if is_summary.any():
        place = table.where(is_summary.argmax())
        notes.append(message("reading.summary_rows", words=quoted(words), place=place))
    return table.take(~is_summary)
