"""From the parts that were read to runs: numbered, with no value twice and no score lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError, quoted
from evalkit._readers import ambiguity
from evalkit._readers.ambiguity import key_of
from evalkit._readers.curves import mean_by
from evalkit._readers.layouts import Part, joined
from evalkit._readers.options import Wanted
from evalkit._readers.results import RUN, Runs, place_of
from evalkit._readers.roles import as_spelt
from evalkit._readers.summary import what_was_read
from evalkit._readers.vocabulary import POSITION, ROLES
from evalkit._text import Message, message

_POINT = [*RUN, "measure", "step"]
_LABELS = ("arm", "task", "measure")


def gather(read: Sequence[Part], wanted: Wanted, source: str, *, episodic: bool = False) -> Runs:
    """`episodic` says that the parts are logs of episodes."""
    _refuse_unused_options(read, wanted, source)
    parts = [part for part in read if part.rows]
    present = sorted({arm for part in read for arm in part.arms})
    if wanted.where and not parts:
        chosen = " and ".join(f"{key}={value}" for key, value in wanted.where.items())
        offered = {
            key: sorted({value for part in read for value in part.offered.get(key, ())})[:40]
            for key in wanted.where
        }
        values = " ".join(f'"{key}" has {quoted(found)}.' for key, found in offered.items())
        raise InputError(f"{source}: no run of these arms has {chosen}. {values}")
    arms = {as_spelt(arm, present, "arm", source): arm for arm in wanted.arms}
    unit = _one_unit(parts)
    notes = list({note.code: note for part in reversed(parts) for note in part.notes}.values())
    rows, identity = _numbered(parts, arms, wanted, notes)
    if absent := [arm for arm in wanted.arms if arm not in rows["arm"].cat.categories]:
        raise InputError(f'{source}: the arm "{absent[0]}" has no values.')

    ambiguity.about_names(rows, parts, wanted, identity)
    ambiguity.about_runs(rows, parts, wanted, identity)
    ambiguity.about_the_axis(rows, parts, wanted)
    rows = _in_order(rows, parts)
    rows["file"] = pd.Categorical([part.table.source for part in parts])[rows["part"].to_numpy()]
    lines = np.concatenate([part.table.lines for part in parts], dtype=np.int32)
    rows["line"] = lines.take(ambiguity.table_rows(rows, parts))
    rows = _without_unlogged(rows, parts, identity, notes)
    ambiguity.about_repeats(rows, parts)
    if absent := [arm for arm in wanted.arms if not (rows["arm"] == arm).any()]:
        raise InputError(f'{source}: the arm "{absent[0]}" has no values.')

    games = next((part.roles["game"] for part in parts if "game" in part.roles), None)
    if axis := ambiguity.episode_axis(rows, parts, wanted):
        if axis != POSITION and ambiguity.has_no_trend(rows):
            rows, games, unit = rows.assign(step=0), axis, None
            notes.append(message("reading.episodes_averaged", column=axis))
        else:
            notes.append(message("reading.episodes_as_steps", column=axis))
    if games:
        rows = _averaged(rows)
        notes.append(message("reading.games_averaged", column=games))
    starts = np.flatnonzero(np.diff(key_of(rows, [*RUN, "measure"]), prepend=-1))
    first = what_was_read(rows, starts, parts, identity, unit)
    irregular = episodic or (unit is not None and _is_irregular(rows, starts))
    rows = rows.drop(columns=["game", "part", "row"])
    for label in _LABELS:
        rows[label] = pd.Index([*rows[label].cat.categories]).take(rows[label].cat.codes.to_numpy())
    return Runs(
        rows=rows.reset_index(drop=True),
        step_unit=unit,
        pairable=identity != "position",
        real_seeds=identity in ("seed", "number"),
        irregular=irregular,
        notes=(first, *notes),
    )


def _refuse_unused_options(parts: Sequence[Part], wanted: Wanted, source: str) -> None:
    obeyed = {name for part in parts for name in part.obeyed}
    columns = list(dict.fromkeys(column for part in parts for column in part.table.columns))
    for name in [*(wanted.where or {}), *(n for n in wanted.ignored if n != POSITION)]:
        if name not in obeyed:
            as_spelt(name, [c for c in columns if c != name], "column", source)


def _one_unit(parts: Sequence[Part]) -> str | None:
    units = {part.unit: part.table.source for part in reversed(parts)}
    if None in units and len(units) > 1:
        raise InputError(
            f"{units.pop(None)} has no steps and {units.popitem()[1]} has. Give curves in both, "
            "or final scores in both."
        )
    if len(units) > 1:
        (one, here), (other, there) = list(units.items())[:2]
        raise InputError(
            f"{here} counts {one} and {there} counts {other}. "
            "Curves on different axes cannot be compared: log both arms the same way."
        )
    return next(iter(units), None)


def _numbered(
    parts: Sequence[Part], arms: dict[str, str], wanted: Wanted, notes: list[Message]
) -> tuple[pd.DataFrame, str]:
    """All the parts' rows with a number for each run, and what those numbers are."""
    kinds = {part.identity for part in parts}
    identity = (
        "number" if kinds == {"seed", "number"} else kinds.pop() if len(kinds) == 1 else "mixed"
    )
    pieces = []
    for number, part in enumerate(parts):
        piece = part.rows | {"part": np.full(len(part.rows["row"]), number, np.int32)}
        if identity == "mixed":
            piece["seed"] = pd.factorize(np.asarray(piece["seed"]), sort=True)[0]
        pieces.append(piece)
        part.rows = {}
    rows = pd.DataFrame(joined(pieces), copy=False)
    if arms:
        rows["arm"] = rows["arm"].cat.set_categories(list(arms)).cat.rename_categories(arms)
        rows = rows[rows["arm"].notna()] if rows["arm"].hasnans else rows
    if not wanted.measures and len(measures := rows["measure"].cat.categories) > 1:
        rows["measure"] = _one_measure(rows, [*measures], parts)
    for label in _LABELS:
        used = rows[label].cat.categories[pd.unique(rows[label].cat.codes.to_numpy())]
        if sorted(used) != [*rows[label].cat.categories]:
            rows[label] = rows[label].cat.set_categories(sorted(used))

    if identity == "name":
        rows["seed"] = rows["seed"].cat.set_categories(sorted(rows["seed"].cat.categories))
        rows["seed"] = rows["seed"].cat.codes.astype(np.int64) + 1
        if not rows.drop_duplicates(RUN).duplicated("seed").any():  # Each run has an id of its own.
            rows["seed"] = rows.groupby(["arm", "task"], observed=True)["seed"].rank("dense")
            return rows.astype({"seed": np.int64}), "position"
        column = next((part.roles["seed"] for part in parts if "seed" in part.roles), "{run}")
        notes.append(message("reading.seeds_numbered", column=column))
    elif identity in ("position", "mixed"):
        ambiguity.about_lists(rows, parts, wanted)
        rows["seed"] = _counted_on(rows)
        return rows, "position"
    return rows, identity


def _one_measure(rows: pd.DataFrame, measures: list[str], parts: Sequence[Part]) -> pd.Categorical:
    """Files from different people call the score "reward" or "return"."""
    if not all(ROLES.candidates("value", [name.removeprefix("episode_")]) for name in measures):
        here, there = (parts[rows.loc[rows["measure"] == m, "part"].iloc[0]] for m in measures[:2])
        raise InputError(
            f'{here.table.source} has "{measures[0]}" and {there.table.source} has '
            f'"{measures[1]}". Name the one to compare with --measure, or give it the same name '
            "in both."
        )
    return pd.Categorical.from_codes(
        np.zeros(len(rows), np.int8), pd.Index(measures[:1], dtype=object)
    )


def _counted_on(rows: pd.DataFrame) -> NDArray[np.int64]:
    """Each file, and each list, numbers its runs from 0. Here they follow one another."""
    groups = rows.groupby(["arm", "task", "measure", "part"], observed=True)
    block = groups.ngroup().to_numpy()
    sizes = groups["seed"].max() + 1
    before = sizes.groupby(level=[0, 1, 2], observed=True).cumsum() - sizes
    return rows["seed"].to_numpy() + before.to_numpy()[block]


def _in_order(rows: pd.DataFrame, parts: Sequence[Part]) -> pd.DataFrame:
    ambiguity.about_steps_going_back(rows, parts)
    key = key_of(rows, [*_POINT, "game"])
    if (key[1:] >= key[:-1]).all():
        return rows.assign(key=key)
    order = np.argsort(key, kind="stable")
    rows["key"] = key
    columns = {name: rows.pop(name).values for name in [*rows]}
    for name, cells in columns.items():
        codes = getattr(cells, "codes", cells)
        if name in ("value", "row", "key") or codes.min() < codes.max():
            columns[name] = cells[order]
    return pd.DataFrame(columns, copy=False)


def _without_unlogged(
    rows: pd.DataFrame, parts: Sequence[Part], identity: str, notes: list[Message]
) -> pd.DataFrame:
    """Without the empty cells that no run was meant to fill. The others stay, as NaN."""
    blank = rows["blank"].to_numpy()
    # In memory, pandas has only NaN for a cell that was not logged.
    histories = [
        part.table.from_pandas and part.unit is not None and bool(part.unused) for part in parts
    ]
    if any(histories):
        blank = blank | (np.array(histories)[rows["part"]] & rows["value"].isna().to_numpy())
    if not blank.any():
        return rows
    filled = pd.Series(~blank, index=rows.index)

    def among(keys: list[str], of: Any = filled) -> Any:
        return of.groupby(key_of(rows, keys))

    has_value = among([*RUN, "measure"]).transform("any")
    if parts[0].unit is not None:
        curves = among([*RUN, "measure"])
        gaps = among([*RUN, "measure"], filled & ~curves.shift(fill_value=True)).transform("sum")
        nobody = ~among(["task", "measure", "step"]).transform("any")
        unlogged = has_value & (nobody | (gaps > 2) | among(_POINT).transform("any"))
        unlogged |= ~has_value & (curves.cumcount(ascending=False) > 0)
    elif identity == "position":
        # The shorter columns of a wide table.
        later = (
            filled[::-1].groupby(key_of(rows, ["arm", "task", "measure", "part"])[::-1]).cummax()
        )
        unlogged = ~later[::-1] & np.array([part.is_wide for part in parts])[rows["part"]]
    elif all(part.is_wide for part in parts):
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
