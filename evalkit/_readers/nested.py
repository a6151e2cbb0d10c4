"""Nested JSON, dicts of arrays and cells that hold objects or lists, as flat tables."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.cells import refuse_too_many
from evalkit._readers.names import labelled_seed
from evalkit._readers.options import Wanted
from evalkit._readers.roles import matching
from evalkit._readers.tables import RawTable, from_records
from evalkit._readers.vocabulary import POSITION, is_known, named_for

Record = dict[str, Any]
_LIST = list | tuple | np.ndarray | pd.Series | range
_MOST_LEVELS = 20


def from_nested(content: Any, source: str, wanted: Wanted, *, is_one_run: bool = False) -> RawTable:
    """A row for each record or list at any depth, with a column for each level of keys above it."""
    if runs := _marl_eval(content, source):
        return from_records([(0, run) for run in runs], source)
    rows = list(_records(_from_pandas(content), (), wanted, is_one_run, source))
    records = [{f"level {at}": key for at, key in enumerate(keys, 1)} | own for keys, own in rows]
    if not records:
        raise InputError(f"{source}: there are no rows of data.")
    numbered = enumerate(records, start=1) if _is_records(content) else ((0, r) for r in records)
    return from_records(list(numbered), source)


def is_level(column: str) -> bool:
    """Whether a column holds the keys of one level of nesting."""
    return bool(re.fullmatch(r"level \d+", column))


def _marl_eval(content: Any, source: str) -> list[Record]:
    """marl-eval's environment > task > algorithm > run > step_K, with episodes averaged."""
    runs: list[tuple[tuple[str, ...], Any]] = [((), content)]
    for _ in range(4):
        if not all(isinstance(node, Mapping) for _, node in runs):
            return []
        runs = [((*keys, key), child) for keys, node in runs for key, child in node.items()]
    steps = [
        (keys, step)
        for keys, run in runs
        if isinstance(run, Mapping)
        for key, step in run.items()
        if re.fullmatch(r"(?i)step_\d+", str(key))
        and isinstance(step, Mapping)
        and "step_count" in step
    ]
    several = len({keys[0] for keys, _ in steps}) > 1
    return [
        {"task": f"{suite}/{task}" if several else task, "algorithm": arm, "run": run}
        | {
            key: _array(value, f'{source}: "{key}" of {run}').mean() if is_list(value) else value
            for key, value in step.items()
            if not is_list(value) or len(value)
        }
        for (suite, task, arm, run), step in steps
    ]


def _from_pandas(content: Any) -> Any:
    """The records of what `DataFrame.to_json` writes by default, or as "split" or "table"."""
    if not isinstance(content, Mapping) or not content:
        return content
    if {"schema", "data"} == content.keys():
        return content["data"]
    if {"columns", "data"} <= content.keys() and all(map(is_list, content["data"])):
        return [dict(zip(content["columns"], row, strict=False)) for row in content["data"]]
    columns = list(content.values())
    if all(
        isinstance(column, Mapping) and column.keys() == columns[0].keys() for column in columns
    ):
        is_flat = not any(map(_holds_more, (cell for c in columns for cell in c.values())))
        if is_flat and any(is_known(str(key)) for key in content):
            return [{key: column[row] for key, column in content.items()} for row in columns[0]]
    return content


def _records(
    node: Any, keys: tuple[str, ...], wanted: Wanted, one_run: bool, source: str
) -> Iterator[tuple[tuple[str, ...], Record]]:
    if len(keys) > _MOST_LEVELS:
        raise InputError(f"{source}: the limit is {_MOST_LEVELS} levels of nesting.")
    if isinstance(node, pd.DataFrame):
        node = dict(node.items())
    if isinstance(node, Mapping):
        node = {str(key): child for key, child in node.items()}
        if not _is_record(node, wanted, one_run):
            for key, child in node.items():
                is_run = one_run or labelled_seed(key) is not None
                yield from _records(child, (*keys, key), wanted, is_run, source)
            return
        yield from _records_in(node, keys)
    elif _is_records(node):
        for item in node:
            yield from _records_in(item, keys)
    elif not isinstance(node, str):
        yield keys, {"score": node}


def _records_in(record: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[Any, Record]]:
    """The record; or if it holds a list of records, such as a history, each of those with it."""
    inner = [
        key
        for key, child in record.items()
        if _is_records(child) and any(is_known(str(field)) for field in child[0])
    ]
    own = {key: child for key, child in record.items() if key not in inner}
    for item in record[inner[0]] if len(inner) == 1 else [{}]:
        yield keys, own | item


def _is_record(node: Record, wanted: Wanted, one_run: bool) -> bool:
    """Whether an object's keys name columns. Otherwise they name arms, tasks, runs or steps."""
    named = matching([*wanted.measures, *wanted.mentioned], node)
    known = [k for k in node if (k in named or is_known(k)) and not isinstance(node[k], Mapping)]
    if arms := matching(wanted.sought, node):
        shapes = {np.shape(node[k]) if _is_flat(node[k]) else k for k in [*arms, *known]}
        return bool(set(known) - set(arms)) and len(shapes) == 1
    if sum(map(_is_records, node.values())) == 1 and not all(map(_holds_more, node.values())):
        return True  # Settings beside a history.
    is_step = [bool(re.fullmatch(r"(?i)(step[_ =]?)?\d+", key)) for key in node]
    return bool(known) or (one_run and not any(is_step) and all(map(_is_flat, node.values())))


def is_list(cell: Any) -> bool:
    return isinstance(cell, _LIST) and getattr(cell, "ndim", 1) > 0


def _holds_more(cell: Any) -> bool:
    return is_list(cell) or isinstance(cell, Mapping | pd.DataFrame)


def _is_flat(cell: Any) -> bool:
    """A single value, or a list of them."""
    return not any(map(_holds_more, cell[:20])) if is_list(cell) else not _holds_more(cell)


def _is_records(node: Any) -> bool:
    return isinstance(node, list) and bool(node) and all(isinstance(i, Mapping) for i in node)


def with_objects_spread(table: RawTable, joint: str = ".") -> RawTable:
    """A column for each key of the cells that hold objects: "config" gives "config.seed"."""
    for column in list(table.columns):
        if table.columns[column].dtype != object:
            continue
        if any(isinstance(_parsed(cell), Mapping) for cell in table.sample(column)[:3]):
            cells = map(_parsed, table.columns[column].tolist())
            records = [(0, flat({column: cell}, joint)) for cell in cells]
            spread = from_records(records, table.source).without([column, *table.columns])
            table = table.without([column]).adding(spread.columns)
    return table


def flat(record: Mapping[str, Any], joint: str = ".") -> Record:
    """Nested keys, joined into one."""
    found: Record = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            found |= {f"{key}{joint}{k}": v for k, v in flat(value, joint).items()}
        else:
            found[str(key)] = value
    return found


def _parsed(cell: Any) -> Any:
    """A list or an object that a CSV holds as text, in JSON or as Python prints it."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("{}", "[]"):
        return cell
    for parse in (
        json.loads,
        lambda text: ast.literal_eval(re.sub(r"(?<=[ \[])(-?inf|nan)(?=[,}\]])", r"'\1'", text)),
    ):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def has_lists(table: RawTable, column: str) -> bool:
    is_text = table.columns[column].dtype == object
    return is_text and any(is_list(_parsed(cell)) for cell in table.sample(column)[:20])


def depth_of(table: RawTable, column: str) -> int:
    """How many axes the column's lists have."""
    return max(_array(_parsed(c), f'{table.source}: "{column}"').ndim for c in table.sample(column))


def _array(cell: Any, place: str) -> np.ma.MaskedArray:
    try:
        if isinstance(cell, list) and all(map(is_list, cell)) and len({*map(len, cell)}) > 1:
            padded = np.ma.masked_all((len(cell), max(map(len, cell))))
            for row, items in zip(padded, cell, strict=True):
                row[: len(items)] = np.asarray(items, float)
            return padded
        return np.ma.asarray(np.nan if cell is None else cell, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"{place} must be numbers, in lists of one depth: runs × tasks, or curves."
        ) from None


def with_lists_spread(
    table: RawTable, values: Sequence[str], keys: Sequence[str]
) -> tuple[RawTable, list[str]]:
    """A row for each item of the lists in the columns `values`, and the columns that number them.

    A flat list that is as long as one axis is spread along it. If it is among `keys`, it
    labels that axis, which then gets no column of numbers.
    """
    arrays = {
        column: [
            _array(_parsed(cell), f'{table.where(row)}: "{column}"')
            for row, cell in enumerate(table.columns[column].tolist())
        ]
        for column in values
    }
    first = arrays[values[0]]
    depth = max(array.ndim for array in first)
    for row, alike in enumerate(zip(*arrays.values(), strict=True)):
        if len({a.shape for a in alike}) > 1 or not alike[0].size or 0 < alike[0].ndim < depth:
            raise InputError(
                f'{table.where(row)}: the list "{values[0]}" is empty, or has another shape than '
                "the other lists of scores. Give each run a value, or NaN."
            )
    shapes = [array.shape or (1,) * depth for array in first]
    sizes = [array.size for array in first]
    refuse_too_many(sum(sizes) * len(values), table.source)
    positions = np.concatenate([np.indices(shape).reshape(depth, -1) for shape in shapes], axis=1)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    names = [POSITION, *(f"{POSITION} {axis + 2}" for axis in range(depth - 1))]
    spread: Record = dict(zip(names, positions, strict=True))
    labelled: list[str] = []
    for column in values:
        spread[column] = np.concatenate([array.data.ravel() for array in arrays[column]])
    for column in (c for c in table.columns if c not in values and has_lists(table, c)):
        cells = [_parsed(cell) for cell in table.columns[column].tolist()]
        lengths = np.array([len(c) if is_list(c) and _is_flat(c) else -1 for c in cells])
        fits = np.array(shapes) == lengths[:, None]
        along = [axis for axis in np.flatnonzero(fits.all(axis=0)) if names[axis] in spread]
        if along and (depth == 1 or column in keys):
            axis = along[0] if column in named_for("seed", keys) else along[-1]
            items = np.fromiter((item for cell in cells for item in cell), object)
            at = np.cumsum([0, *lengths])[rows] + positions[axis]
            spread[column] = np.ma.MaskedArray(items, pd.isna(items))[at]
            labelled += [names[axis]] if column in keys else []
        elif column in keys:
            raise InputError(
                f'{table.where(fits.any(axis=1).argmin())}: the lists "{column}" and '
                f'"{values[0]}" differ in length. Give one item for each value.'
            )
    masked = np.concatenate([np.ma.getmaskarray(array).ravel() for array in first])
    longer = table.without(list(spread)).take(rows)
    axes = [name for name in names if name not in labelled]
    return longer.adding(spread).without(labelled).take(~masked), axes
