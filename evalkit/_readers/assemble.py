"""From layouts with roles to runs: numbered, with no value twice and no score lost."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._readers import ambiguity
from evalkit._readers.curves import mean_by
from evalkit._readers.layouts import Identity, Layout
from evalkit._readers.numerals import is_number, plain
from evalkit._readers.options import Wanted, several
from evalkit._readers.published import published_means
from evalkit._readers.results import NO_STEP, RUN, Runs, key_of, place_of
from evalkit._readers.roles import called, leaf, matching
from evalkit._readers.summary import choices_made, what_was_read
from evalkit._readers.vocabulary import ITEM_ROLES, KEYS, is_position, is_seed, step_unit
from evalkit._text import Message, message

_POINT = [*RUN, "measure", "step"]
_LABELS = ("arm", "task", "measure")


def gather(layouts: Sequence[Layout], wanted: Wanted, notes: Sequence[Message] = ()) -> Runs:
    """Join the layouts' rows into runs, and ask about whatever their roles leave unexplained."""
    has_items = "item" in layouts[0].roles
    for layout in (one for one in layouts if ("item" in one.roles) != has_items):
        raise InputError(
            f"{layout.table.source} and {layouts[0].table.source}: only one has a row for each "
            "item. Give every source with its items, and name their column with --item-column."
        )
    is_sweep = any(layout.wanted.setting for layout in layouts)
    pieces = [_rows(layout, number, is_sweep) for number, layout in enumerate(layouts)]
    notes = [*(note for layout in layouts for note in layout.notes), *notes]
    kinds = {layout.identity for layout in layouts}
    identity: Identity = "number" if kinds == {"seed", "number"} else "position"
    if len(kinds) == 1:
        identity = kinds.pop()
    elif identity == "position":
        for piece in pieces:
            piece["seed"] = pd.factorize(np.asarray(piece["seed"]), sort=True)[0]
    rows = pd.DataFrame(_joined(pieces), copy=False)
    del pieces
    rows["measure"] = ambiguity.one_measure(rows, layouts, wanted)
    rows["task"] = ambiguity.one_spelling(rows, wanted)
    for label in _LABELS:
        if [*rows[label].cat.categories] != (names := sorted(rows[label].cat.categories)):
            rows[label] = rows[label].cat.set_categories(names)
    rows, identity = _numbered(rows, layouts, identity, notes)
    units = {layout.unit for layout in layouts} - {None}
    if units and not all(layout.unit for layout in layouts):
        rows["step"] = rows["step"].where(
            _of_layout(rows, [bool(x.unit) for x in layouts]), NO_STEP
        )

    ambiguity.about_name_parts(rows, layouts)
    rows = _without_unlogged(_in_order(rows), layouts, identity, notes)
    if (settled := ambiguity.without_restarts(rows, layouts)) is not None:
        rows = _in_order(settled.reset_index(drop=True))
    ambiguity.about_repeats(rows, layouts)
    starts = np.flatnonzero(np.diff(key_of(rows, [*RUN, "measure"]), prepend=-1))
    ambiguity.about_settings(rows, layouts)
    ambiguity.about_labels(rows, starts, layouts)
    ambiguity.about_runs(rows, layouts, identity)
    ambiguity.about_the_axis(rows, starts, layouts)
    settings = {name: own for layout in layouts for name, own in layout.swept.items()}
    present = {settings[name][0] if settings else name for name in rows["arm"].unique()}
    if absent := [arm for arm in wanted.arms if arm not in present]:
        raise InputError(f'{layouts[0].table.source}: the arm "{absent[0]}" has no values.')
    if games := next((x.roles["game"] for x in layouts if "game" in x.roles), None):
        rows = _averaged(rows)
        starts = np.flatnonzero(np.diff(key_of(rows, [*RUN, "measure"]), prepend=-1))
        notes.append(message("reading.games_averaged", column=games))

    unit = min(filter(None, units), default=None)
    first = what_was_read(rows, starts, layouts, identity, unit)
    is_irregular = any(x.is_irregular for x in layouts) or (
        bool(unit) and not has_items and _is_irregular(rows, starts)
    )
    rows = rows.drop(columns=["game", "layout", "row", *(() if has_items else ITEM_ROLES)])
    for label in _LABELS:
        rows[label] = pd.Index([*rows[label].cat.categories]).take(rows[label].cat.codes.to_numpy())
    return Runs(
        rows=rows.reset_index(drop=True),
        step_unit=unit,
        pairable=identity != "position",
        real_seeds=identity in ("seed", "number") and all("seed" in x.roles for x in layouts),
        settings=settings,
        irregular=is_irregular and unit is not None,
        notes=(first, *notes),
        choices=tuple(map(choices_made, layouts)),
    )


def _rows(layout: Layout, number: int, is_sweep: bool) -> dict[str, Any]:
    """Return a layout's values as arrays of one length: the keys, the value, and where it is."""
    roles, wanted = layout.roles, layout.wanted
    columns = [roles["value"]] if "value" in roles else [*layout.measures]
    if "step" in roles and layout.table.blank(roles["step"]).any():
        empty = np.all([layout.table.blank(c) for c in (roles["step"], *columns)], axis=0)
        layout.table = layout.table if empty.all() else layout.table.take(~empty)
    spreads = published_means(layout, columns)
    table, count = layout.table, len(layout.table.lines)
    ambiguity.drop_run_lengths(layout)

    def labels(role: str, otherwise: str, names: Mapping[str, str]) -> pd.Categorical:
        if role not in roles:
            return _constant(names.get(otherwise, otherwise), count)
        if is_position(roles[role]):
            numbers = table.integers(roles[role])
            width = len(str(numbers.max()))
            cells = pd.Categorical.from_codes(
                numbers, pd.Index([f"{n:0{width}}" for n in range(numbers.max() + 1)], dtype=object)
            )
        else:
            cells = table.names(roles[role])
        codes, new = pd.factorize(np.array([names.get(n, n) for n in cells.categories], object))
        return pd.Categorical.from_codes(
            codes.astype(cells.codes.dtype)[cells.codes], pd.Index(new, dtype=object)
        )

    renamed = dict(wanted.rename or {})
    spelt = {own: arm for arm in wanted.arms for own in matching([arm], layout.arms)}
    keys: dict[str, Any] = {
        "arm": labels("arm", layout.name, spelt | renamed),
        "task": labels("task", "", renamed),
        "measure": labels("measure", "", layout.measures),
        "game": labels("game", "", {}),
        "item": labels("item", "", {}),
        "repeat": labels("repeat", "", {}),
        "step": _steps(layout),
        "layout": np.full(count, number, np.int16),
        "row": np.arange(count, dtype=np.int32),
        "file": table.files,
        "line": table.lines.astype(np.int32),
    }
    layout.used |= {
        name for r in ("arm", "task") if r in roles for name in table.coded(roles[r]).categories
    } | {layout.name}
    keys["cluster"] = labels("cluster", "", {}) if "cluster" in roles else keys["item"]
    if is_sweep:
        keys["arm"] = _by_setting(layout, keys["arm"])
    keys["seed"], layout.identity = _seeds(layout, keys)
    pieces = []
    for column in columns:
        piece = keys | spreads | {"value": table.numbers(column), "blank": table.blank(column)}
        if "measure" not in roles:
            piece["measure"] = _constant(layout.measures[column], count)
        pieces.append(piece)
    return _joined(pieces)


def _by_setting(layout: Layout, arms: pd.Categorical) -> pd.Categorical:
    """Return a name for each row's arm and setting together, and note what each name stands for."""
    table = layout.table
    columns = {name: table.coded(name) for name in table.called(several(layout.wanted.setting))}
    marks = [table.mark(name) if table.has_numbers(name) else "." for name in columns]
    cells = pd.DataFrame(dict(enumerate([arms, *columns.values()])))
    _, first, codes = np.unique(key_of(cells, [*cells]), return_index=True, return_inverse=True)
    names = []
    for arm, *texts in cells.iloc[first].itertuples(index=False):
        values = zip(columns, map(_setting, texts, marks), strict=True)
        setting = {leaf(name): value for name, value in values if value != ""}
        names.append(f"{arm} [{', '.join(f'{k}={v}' for k, v in setting.items())}]")
        layout.swept[names[-1]] = arm, setting
    merged, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(distinct, dtype=object))


def _setting(text: str, mark: str) -> Any:
    """Return a setting's value as a number if it is one, so that 0.001 is 1e-3 too."""
    if not (number := plain(text, mark)) or not np.isfinite(value := float(number)):
        return text
    return int(value) if value.is_integer() else value


def _steps(layout: Layout) -> NDArray[Any]:
    """Return the steps, times their scale. They are integers unless some are fractions."""
    table, column = layout.table, layout.roles.get("step")
    if column is None:
        layout.unit = None
        return np.zeros(len(table.lines), np.int64)
    layout.unit = layout.unit or step_unit(column)
    steps, scales = table.steps(column), layout.wanted.step_scale or {}
    for name in (name for name in scales if called([name], [column])):
        steps, layout.unit = np.round(steps * scales[name], 6), "steps"
    for file in table.files.categories:
        for name in scales.keys() & {file, Path(file).name}:
            steps = np.where(table.files == file, np.round(steps * scales[name], 6), steps)
    return steps.astype(np.int64) if steps.dtype.kind == "f" and not (steps % 1).any() else steps


def _joined(pieces: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return each key's arrays, end to end. A piece that lacks a key has NaN for it."""
    if len(pieces) == 1:
        return dict(pieces[0])
    joined = {}
    for key in dict.fromkeys(key for piece in pieces for key in piece):
        parts = [p[key] if key in p else np.full(len(p["row"]), np.nan) for p in pieces]
        is_coded = isinstance(parts[0], pd.Categorical)
        joined[key] = pd.api.types.union_categoricals(parts) if is_coded else np.concatenate(parts)
    return joined


def _constant(label: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([label], dtype=object))


def _of_layout(rows: pd.DataFrame, flags: Sequence[bool]) -> NDArray[np.bool_]:
    return np.array(flags)[rows["layout"]]


def _seeds(layout: Layout, keys: Mapping[str, Any]) -> tuple[Any, Identity]:
    table, column = layout.table, layout.roles.get("seed")
    if column is None and "item" in layout.roles:  # One model, until a column says otherwise.
        return np.zeros(len(table.lines), np.int64), "number"
    if column is None:
        return _by_order(layout, keys), "position"
    if is_position(column):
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


def _by_order(layout: Layout, keys: Mapping[str, Any]) -> NDArray[Any]:
    """Number each file's runs from 0: a row each, or a new one wherever the steps start again."""
    labels = ["file", *_LABELS, *(["game"] if "step" in layout.roles else [])]
    groups = pd.Series(key_of(pd.DataFrame({key: keys[key] for key in labels}), labels))
    if "game" in layout.roles and "step" not in layout.roles:
        return groups.groupby([groups, keys["game"].codes]).cumcount().to_numpy()
    if "step" not in layout.roles:
        return groups.groupby(groups).cumcount().to_numpy()
    steps = pd.Series(keys["step"]).groupby(groups)
    again, low, high = steps.diff() <= 0, steps.transform("min"), steps.transform("max")
    numbers = again.groupby(groups).cumsum()
    # A step that goes only part of the way back is a resumed run, or rows in another order.
    late = again & (keys["step"] > low + (high - low) / 5)
    ends = pd.Series(keys["step"]).groupby([groups, numbers]).transform("max")
    # Where an arm has several files, each of them may be one run.
    has_files = groups.nunique() > len(np.unique(key_of(pd.DataFrame(keys), labels[1:])))
    is_open = layout.wanted.restarts != "runs" and (has_files or layout.wanted.restarts)
    if is_open or late.any() or ((ends == low) & (high > low)).any():
        return np.zeros(len(groups), np.int64)  # `ambiguity` asks what tells them apart.
    return numbers.to_numpy()


def _numbered(
    rows: pd.DataFrame, layouts: Sequence[Layout], identity: Identity, notes: list[Message]
) -> tuple[pd.DataFrame, Identity]:
    """Give each run a number, and say what those numbers are."""
    if identity == "name":
        rows["seed"] = rows["seed"].cat.set_categories(sorted(rows["seed"].cat.categories))
        rows["seed"] = rows["seed"].cat.codes.astype(np.int64) + 1
        if not rows.drop_duplicates(RUN).duplicated("seed").any():  # Each run has an id of its own.
            rows["seed"] = rows.groupby(["arm", "task"], observed=True)["seed"].rank("dense")
            return rows.astype({"seed": np.int64}), "position"
        notes.append(message("reading.seeds_numbered", column=layouts[0].roles["seed"]))
    elif identity == "position":
        # Each file numbers its runs from 0, and here they follow one another.
        is_counted = _of_layout(rows, [layout.identity == "position" for layout in layouts])
        block = np.where(is_counted, rows["file"].cat.codes, -1)
        runs = pd.Series(
            key_of(rows[["layout", "seed"]].assign(block=block), ["layout", "block", "seed"])
        )
        rows["seed"] = runs.groupby(key_of(rows, _LABELS)).rank("dense").astype(np.int64) - 1
    return rows, identity


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by their keys, and add the `key` that they are sorted by."""
    key = key_of(rows, KEYS)
    rows["key"] = key
    # The result must not share memory with Arrow, which lends it read-only, or with a caller.
    shown = ("seed", "step", "value")
    if (key[1:] >= key[:-1]).all():
        return rows.assign(**{name: rows[name].to_numpy(copy=True) for name in shown})
    order = np.argsort(key, kind="stable")
    columns = {name: rows.pop(name).values for name in [*rows]}
    for name, cells in columns.items():
        codes = getattr(cells, "codes", cells)
        if name in (*shown, "row", "key") or not codes.min() == codes.max():  # noqa: SIM201
            columns[name] = cells[order]
    return pd.DataFrame(columns, copy=False)


def _without_unlogged(
    rows: pd.DataFrame, layouts: Sequence[Layout], identity: str, notes: list[Message]
) -> pd.DataFrame:
    """Without the empty cells that no run was meant to fill. The others stay, as NaN."""
    blank = rows["blank"].to_numpy()
    # In memory, pandas has only NaN for a cell that was not logged.
    histories = [x.table.from_pandas and x.unit is not None and bool(x.free) for x in layouts]
    if any(histories):
        blank = blank | (_of_layout(rows, histories) & rows["value"].isna().to_numpy())
    if not blank.any() or "item" in layouts[0].roles:
        return rows
    filled = pd.Series(~blank, index=rows.index)

    def among(keys: list[str], of: Any = filled) -> Any:
        return of.groupby(key_of(rows, keys))

    has_value = among([*RUN, "measure"]).transform("any")
    if layouts[0].unit is not None:
        curves = among([*RUN, "measure"])
        gaps = among([*RUN, "measure"], filled & ~curves.shift(fill_value=True)).transform("sum")
        nobody = ~among(["task", "measure", "step"]).transform("any")
        unlogged = has_value & (nobody | (gaps > 2) | among(_POINT).transform("any"))
        unlogged |= ~has_value & (curves.cumcount(ascending=False) > 0)
    elif identity != "position" and all(layout.is_wide for layout in layouts):
        # Arms that share no seed, side by side.
        unlogged = pd.Series(among(["seed", "task"]).transform("sum").max() < 2, index=rows.index)
        unlogged &= among(["seed", "task"]).transform("any")
    else:
        unlogged = ~filled & among([*_POINT, "game"]).transform("any")
    dropped = blank & unlogged.to_numpy()
    if dropped.any():
        place = place_of(rows.iloc[dropped.argmax()])
        notes.append(message("reading.blanks", count=int(dropped.sum()), place=place))
    return rows.assign(blank=blank)[~dropped]


def _averaged(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each run's games. It is that of a game with no score, if there is one."""
    first = rows.iloc[np.argsort(rows["value"].notna().to_numpy(), kind="stable")]
    return mean_by(rows, _POINT).merge(first.drop_duplicates(_POINT).drop(columns="value"))


def _is_irregular(rows: pd.DataFrame, starts: NDArray[np.intp]) -> bool:
    """Whether each run has steps of its own, as logs of episodes do, and all go about as far."""
    ends = rows.iloc[np.append(starts[1:], len(rows)) - 1]
    if rows["step"].nunique() < 1.5 * len(rows) / len(ends):
        return False
    point = key_of(rows, ["arm", "task", "measure", "step"])
    groups = ends.groupby(["arm", "task", "measure"], observed=True).ngroups
    # With shared steps, there are as many points as the arms' runs have on average.
    if len(pd.unique(point)) < 1.5 * len(rows) / len(ends) * groups or len(rows) < 5 * len(ends):
        return False
    spans = ends[np.isfinite(ends["value"])].groupby("task", observed=True)["step"]
    return bool((spans.min() >= 0.75 * spans.max()).all())
