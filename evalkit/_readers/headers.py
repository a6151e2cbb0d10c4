"""Wide tables made long, and columns of names split into their parts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.cells import refuse_too_many, repeated
from evalkit._readers.layouts import Layout
from evalkit._readers.names import by_pattern, labelled_seed, split_names, stated_roles, with_halves
from evalkit._readers.nested import has_lists, is_level
from evalkit._readers.options import several
from evalkit._readers.roles import leaf
from evalkit._readers.vocabulary import HEADER, KEYS, is_index, is_seed, named_for
from evalkit._text import message

_BOUNDS = ("__MIN", "__MAX")
_RUN_NAMES = ("name", "run_name", "runname", "display_name", "run", "run_id")


def lengthen(layout: Layout) -> None:
    """Make the table long if its column names are arms or runs, or the user gave them a role."""
    table, wanted = layout.table, layout.wanted
    if any(" - " in column and column.upper().endswith("__MIN") for column in table.columns):
        return _chart(layout)
    if "value" in layout.roles or table.called(wanted.given.get("value")):
        return None
    own = score_columns(layout)
    patterns = [pattern for pattern in several(wanted.pattern) if pattern not in layout.used]
    fitting = [c for c in own if any(by_pattern(one, c, HEADER) for one in patterns)]
    runs = [c for c in layout.free if labelled_seed(c) is not None and not named_for("seed", [c])]
    numbered = [column for column in own if column.isdigit()]
    if columns := table.matching(wanted.sought):
        layout.arms = own
        columns = [column for column in columns if column not in layout.name_parts]
    elif not (columns := fitting):
        columns = next((found for found in (runs, numbered) if len(found) > 1), [])
    if not columns and HEADER in wanted.mentioned and HEADER not in table.columns:
        columns = own
    if columns:
        # What follows a run's number, as in "rew:seed_0_0112/test.csv", is its own file's name.
        trim = re.compile(r"(?i)(?<=.)((?:seed|run|trial)[ _#=-]?\d+)[_-]\d.*")
        melt(layout, {c: trim.sub(r"\1", c) if columns is runs else c for c in columns})
    return None


def score_columns(layout: Layout) -> list[str]:
    """Return the table's own columns that could hold scores, and whose names claim no role."""
    table = layout.table
    labels = {*layout.name_parts, *layout.settings, *table.called(layout.wanted.mentioned)}
    labels -= {*table.called(layout.wanted.given.get("value"))}
    return [
        column
        for column in layout.free
        if not (column in labels or is_index(column) or is_level(column))
        and not any(named_for(role, [column]) for role in KEYS)
        and (table.has_scores(column) or has_lists(table, column))
    ]


def melt(
    layout: Layout, names: Mapping[str, str], logged: Mapping[str, np.ndarray] | None = None
) -> None:
    """Stack columns into "value", with their `names` in `HEADER`. `logged` has rows to keep."""
    table = layout.table
    rows = [(logged or {}).get(column, np.arange(len(table.lines))) for column in names]
    rest = table.without(names)
    if any(table.mark(column) == "," for column in names):  # The others may not show it.
        rest = replace(rest, decimal=",")
    refuse_too_many(sum(map(len, rows)) * (len(rest.columns) + 1), table.source)
    is_text = any(table.has_spreads(column) or has_lists(table, column) for column in names)
    values = [
        np.ma.MaskedArray(table.columns[c].data if is_text else table.numbers(c), table.blank(c))[
            kept
        ]
        for c, kept in zip(names, rows, strict=True)
    ]
    added = {
        HEADER: repeated([*names.values()], [*map(len, rows)]),
        "value": np.ma.concatenate(values),
    }
    layout.table, layout.is_wide = rest.take(np.concatenate(rows)).adding(added), True
    layout.name_parts.add(HEADER)
    layout.give("value", "value", "only")


def _chart(layout: Layout) -> None:
    """Read a Weights & Biases chart: the x column, then RUN - KEY with its __MIN and __MAX."""
    table = layout.table
    lines = [
        c for c in table.columns if " - " in c and not c.upper().endswith((*_BOUNDS, " - _STEP"))
    ]
    if not lines:
        raise InputError(f"{table.source}: the export holds no run's values.")
    runs, keys = zip(*(column.rsplit(" - ", 1) for column in lines), strict=True)
    axis, is_bucketed = next(iter(table.columns)), False
    for column, run, parts in zip(lines, runs, split_names(runs, HEADER, ()), strict=True):
        values = table.numbers(column)
        is_run = (
            f"seed in {HEADER}" in parts or f"number in {HEADER}" in parts or layout.wanted.pattern
        )
        for bound in table.matching(column + suffix for suffix in _BOUNDS):
            if (differs := np.abs(table.numbers(bound) - values) > 1e-9 * np.abs(values)).any():
                # A group's line is titled "setting: value". A run's is bucketed along x.
                if ": " in run or not is_run:
                    raise InputError(
                        f'{table.where(differs.argmax())}: "{column}" differs from "{bound}" and '
                        "names no single run, so it is a mean over a group, not per-seed data. "
                        "Turn off grouping in the chart, and export it again. If it is one run, "
                        'say where its name has the seed, as in --pattern "{arm}_{seed}".'
                    )
                is_bucketed = True
    if is_bucketed:  # A bucket's x is the mean of its steps.
        table = table.adding({axis: np.round(table.numbers(axis))})
        layout.notes.append(message("reading.bucketed"))
    layout.table = table.without([c for c in table.columns if " - " in c and c not in lines])
    filled = {column: np.flatnonzero(~table.blank(column)) for column in lines}
    logged = {column: rows if len(rows) else np.arange(1) for column, rows in filled.items()}
    melt(layout, dict(zip(lines, runs, strict=True)), logged)
    layout.table = layout.table.adding({"measure": repeated(keys, [*map(len, logged.values())])})
    for role, column in {"step": axis, "measure": "measure", "value": "value"}.items():
        layout.give(role, column, "format")


def split_name_columns(layout: Layout) -> None:
    """Split headers, keys and runs' names, by a pattern or by what they say of themselves."""
    wanted = layout.wanted
    layout.name_parts |= set(filter(is_level, layout.table.columns))
    words = [c for c in layout.free if c in layout.name_parts or not layout.table.has_numbers(c)]
    words = [c for c in words if not has_lists(layout.table, c) and not c.endswith(" name")]
    titled = [c for c in words if c == HEADER or is_level(c) or leaf(c) in _RUN_NAMES]
    for pattern in (one for one in several(wanted.pattern) if one not in layout.used):
        for column in dict.fromkeys([*titled, *words]):
            names = layout.table.coded(column).categories
            if any(found := [by_pattern(pattern, name, column) or {} for name in names]):
                if left := [name for name, parts in zip(names, found, strict=True) if not parts]:
                    layout.notes.append(
                        message("reading.names_left", count=len(left), name=left[0])
                    )
                layout.table = layout.table.take(~layout.table.coded(column).isin(left))
                names = layout.table.coded(column).categories
                _replace(
                    layout, column, [by_pattern(pattern, name, column) or {} for name in names]
                )
                for role, own in stated_roles(layout.table.columns, column).items():
                    layout.give(role, own, "given")
                layout.used.add(pattern)
                return
    has_seed = any(map(is_seed, layout.table.columns))
    for column in dict.fromkeys([*titled, *(() if has_seed else named_for("arm", words))]):
        names = [*layout.table.coded(column).categories]
        if column in titled or all(labelled_seed(name) is not None for name in names):
            # A key such as "ppo_tuned" is an arm's whole name, unless a run's number follows it.
            is_run = column not in layout.name_parts or any(
                re.search(r"\d", name) for name in names
            )
            found = split_names(names, column, wanted.sought if is_run else ())
            says = {key for parts in found for key in parts} - {column}
            if column not in layout.name_parts and has_seed:
                says &= {f"arm in {column}"}
            is_whole = all(parts.keys() - {column} for parts in found) or f"arm in {column}" in says
            is_kept = layout.table.called(wanted.mentioned).count(column) and not says - {
                f"number in {column}"
            }
            if says and is_whole and not is_kept and not {*names} & {*wanted.sought}:
                _replace(layout, column, with_halves(found, column))


def _replace(layout: Layout, column: str, found: Sequence[Mapping[str, str]]) -> None:
    """Replace a column by the parts that each of its distinct names has."""
    coded = layout.table.coded(column)
    keys = dict.fromkeys(key for parts in found for key in parts)
    cells = {key: [parts.get(key, "") for parts in found] for key in keys}
    if (
        not any(key.startswith(("seed in", "number in", "run in")) for key in keys)
        and leaf(column) in _RUN_NAMES
    ):
        cells[f"run in {column}"] = [*coded.categories]
    added = {key: repeated(own, 1)[coded.codes] for key, own in cells.items()}
    layout.table = layout.table.without([column]).adding(added)
    layout.name_parts |= {key for key in added if len({*cells[key]}) > 1}
    layout.settings |= {key for key in added if len({*cells[key]}) == 1}
