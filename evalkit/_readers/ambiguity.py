"""Refusing to guess: a column or a name that could change what a run is gets asked about."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError, quoted
from evalkit._readers.layouts import Part
from evalkit._readers.names import NOT_A_RUN, is_stamp, labelled_seed, pattern_for, without_numbers
from evalkit._readers.numerals import is_number
from evalkit._readers.options import Wanted
from evalkit._readers.results import RUN, describe_run
from evalkit._readers.roles import leaf
from evalkit._readers.vocabulary import EXPERIENCE, POSITION

_GROUP = ["arm", "task"]
#: In standard errors. Independent runs pass it about once in 30,000 times.
_TOO_ALIKE = 4


def key_of(rows: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.int64]:
    """A number for each row, which sorts as those columns do."""
    key, size = np.zeros(len(rows), np.int64), 1
    for column in columns:
        cells = rows[column]
        if cells.dtype == "category" and len(cells.cat.categories) == 1:
            continue
        codes = (cells.cat.codes if cells.dtype == "category" else cells).to_numpy()
        low = int(codes.min(initial=0))
        if (count := int(codes.max(initial=0)) - low + 1) > 2**31:
            codes, low, count = pd.factorize(codes, sort=True)[0], 0, len(rows)
        if size * count >= 2**63:
            key, size = pd.factorize(key, sort=True)[0], len(rows)
        key *= count
        key += codes
        if low:
            key -= low
        size *= count
    return key


def table_rows(rows: pd.DataFrame, parts: Sequence[Part]) -> NDArray[np.int32]:
    """Where each row came from, counting through the parts' tables one after another."""
    starts = np.cumsum([0, *(len(part.table.lines) for part in parts)], dtype=np.int32)
    return rows["row"].to_numpy() + (starts.take(rows["part"]) if len(parts) > 1 else 0)


def about_names(rows: pd.DataFrame, parts: Sequence[Part], wanted: Wanted, identity: str) -> None:
    """Files of one arm whose names differ in a way that nothing explains."""
    if len({part.name.rest for part in parts}) == 1:
        return
    files = rows.drop_duplicates([*_GROUP, "part"])
    files = files.assign(rest=[parts[at].name.rest for at in files["part"]])
    is_unique = not files.drop_duplicates("part").duplicated("rest").any()
    for _, group in files.groupby(_GROUP, observed=True):
        rests, own = [*group["rest"].unique()], [parts[at] for at in group["part"]]
        is_batches = len({*map(without_numbers, rests)}) == 1 and not any(
            map(NOT_A_RUN.search, rests)
        )
        if identity != "position":
            names_the_arm = any("arm" not in part.roles and not part.is_wide for part in own)
            is_clear = not group.duplicated("seed").any() and (
                is_unique or is_batches or not names_the_arm
            )
        else:
            is_clear = is_batches or (
                is_unique and all(p.name.is_one_run or (p.unit and not p.has_restarts) for p in own)
            )
        if len(rests) > 1 and not is_clear:
            names = [part.name for part in parts if part.name.outline]
            tasks, runs = (pattern_for(names, field) or field for field in ("{task}", "*"))
            raise InputError(
                f"{own[0].table.source}: the names of this arm's files differ by "
                f'{quoted(rests[:4])}. If those are tasks, give --pattern "{tasks}". If they only '
                f'hold further runs, give --pattern "{runs}". To read only one of them, write it '
                "in place of the *."
            )


def about_lists(rows: pd.DataFrame, parts: Sequence[Part], wanted: Wanted) -> None:
    """Several bare lists for one arm and task: are their items runs?"""
    listed = np.array([part.roles.get("seed") == POSITION for part in parts])[rows["part"]]
    firsts = rows[listed & (rows["seed"] == 0)]
    again = firsts[firsts.duplicated([*_GROUP, "measure", "step", "game"])]
    is_batches = POSITION in (*wanted.ignored, *wanted.given.values())
    if len(again) and (not is_batches or again.duplicated([*_GROUP, "part"]).any()):
        run = again.iloc[0]
        raise InputError(
            f'{parts[run["part"]].table.source}: "{run["arm"]}" has several lists of numbers, and '
            "none has a seed. If each list is one run's curve, give --step-column position. If "
            "each file holds a score for each of several runs, give --seed-column position."
        )


def about_runs(rows: pd.DataFrame, parts: Sequence[Part], wanted: Wanted, identity: str) -> None:
    """Where no seed says what a run is, something else in the table may."""
    if identity == "name" or (identity == "seed" and not any(part.name.run for part in parts)):
        return
    runs = rows.drop_duplicates(RUN)
    if identity != "position" and runs.duplicated(["seed", "task"]).any():
        return
    source, steps = parts[0].table.source, parts[0].roles.get("step")
    is_one_curve = steps and len(runs) < len(rows) and not runs.duplicated(_GROUP).any()
    is_named = all(part.name.is_one_run or "seed" in part.roles for part in parts)
    if is_one_curve and not is_named:
        raise InputError(
            f'{source}: no column tells the runs apart, and each arm has one curve over "{steps}". '
            "Its points are checkpoints, not runs. A test needs several runs of each arm, not "
            "their mean: give each run's values, with a seed column (--seed-column)."
        )
    run = key_of(rows, RUN)
    for column, cells in _unused(rows, parts):
        if cells.groupby(run).nunique().max() == 1 and _is_a_label(
            cells[runs.index], runs, column, parts[0].is_wide
        ):
            flag, labels = shlex.quote(column), quoted(cells.unique()[:3])
            raise InputError(
                f'{source}: what is "{column}"? It was not used, and each arm has the same values '
                f"in it ({labels}). To pair the arms by it, give --seed-column {flag}. If it holds "
                f"tasks or checkpoints, give --task-column {flag} or --step-column {flag}. To keep "
                f"one value, give --where {shlex.quote(f'{column}={cells.iloc[0]}')}, and if it "
                f"does not matter, --ignore {flag}."
            )
    if identity == "position" and POSITION not in (*wanted.ignored, *wanted.given.values()):
        by_order = np.array(
            [p.roles.get("seed", POSITION) == POSITION and not p.name.run for p in parts]
        )
        scores = runs[by_order[runs["part"]] & (len(runs) == len(rows))]
        if len(scores) and all(
            _is_a_curve(v) for _, v in scores.groupby(_GROUP, observed=True)["value"]
        ):
            raise InputError(
                f"{source}: each score is close to the one before it, as on a learning curve, so "
                "these may be checkpoints and not runs. If they are, give each run's curve a seed "
                "and steps. If they are independent runs, give --ignore position."
            )


def _unused(rows: pd.DataFrame, parts: Sequence[Part]) -> Iterator[tuple[str, pd.Series]]:
    """Each column that has no role, as text for each of `rows`."""
    at = table_rows(rows, parts)
    for column in dict.fromkeys(column for part in parts for column in part.unused):
        cells = [
            part.table.texts(column)
            if column in part.unused
            else np.full(len(part.table.lines), "", object)
            for part in parts
        ]
        yield column, pd.Series(np.concatenate(cells)[at], index=rows.index, dtype=object)


def _is_a_label(cells: pd.Series, runs: pd.DataFrame, column: str, is_wide: bool) -> bool:
    """Whether a column goes through the same values in every arm, as tasks or checkpoints do."""
    distinct = [*cells.unique()]
    if "" in distinct or all(map(is_stamp, distinct)) or leaf(column) in ("status", "state"):
        return False
    if all(labelled_seed(text) is not None for text in distinct):
        return False
    if cells.groupby(key_of(runs, _GROUP)).nunique().max() < 2:
        return False
    counts = pd.crosstab(cells, runs["arm"])
    if counts.shape[1] == 1:
        return not any(map(is_number, distinct)) and len(distinct) < len(cells)
    shared = counts[(counts > 0).all(axis=1)]
    if any(map(is_number, distinct)):
        gaps = np.unique(np.diff(np.sort(pd.to_numeric(distinct, errors="coerce"))))
        if is_wide and counts.max(axis=None) == 1 and (len(gaps) > 1 or gaps[0] == 1):
            return False  # Another arm, or the rows' numbers.
        # A second measure may repeat too, but not equally often for each of its values.
        return len(shared) >= 0.8 * len(counts) and bool((shared.nunique() == 1).all())
    return shared.to_numpy().sum() >= len(cells) / 2 and len(shared) > 1


def _is_a_curve(values: pd.Series) -> bool:
    """By the correlation of each rank with the next. Scores that were sorted are let through."""
    ranks = values.dropna().rank().to_numpy()
    if len(ranks) < 3 or (np.diff(ranks) >= 0).all() or (np.diff(ranks) <= 0).all():
        return False
    ranks = ranks - ranks.mean()
    return bool(ranks[1:] @ ranks[:-1] / (ranks @ ranks) * len(ranks) ** 0.5 > _TOO_ALIKE)


def about_the_axis(rows: pd.DataFrame, parts: Sequence[Part], wanted: Wanted) -> None:
    """An epoch may be 1,000 steps in one arm and 4,000 in another."""
    axis = parts[0].roles.get("step", "")
    if "step" in wanted.given or not re.search("epoch|iter|update|checkpoint", axis.lower()):
        return
    for column in (c for c in parts[0].unused if re.fullmatch(EXPERIENCE, leaf(c))):
        if not all(column in part.unused and part.table.has_numbers(column) for part in parts):
            continue
        last = rows.loc[rows.groupby(RUN, observed=True)["step"].idxmax()]
        numbers = [part.table.numbers(column) for part in parts]
        spent = [numbers[part][row] for part, row in zip(last["part"], last["row"], strict=True)]
        means = last.assign(spent=spent).groupby(["task", "arm"], observed=True)["spent"].mean()
        for _, of_task in means.groupby(level=0, observed=True):
            if of_task.max() > 1.25 * of_task.min() > 0:
                raise InputError(
                    f'{parts[0].table.source}: the steps could be "{axis}" or "{column}", and by '
                    f'"{column}" the arms end far apart: "{of_task.idxmin()[1]}" at '
                    f'{of_task.min():,.0f} and "{of_task.idxmax()[1]}" at {of_task.max():,.0f}. '
                    f"Choose with --step-column {shlex.quote(column)} or "
                    f"--step-column {shlex.quote(axis)}."
                )


def about_steps_going_back(rows: pd.DataFrame, parts: Sequence[Part]) -> None:
    """Two curves under one seed, whose steps need not clash. `rows` are in the files' order."""
    if parts[0].unit is None or (len(parts) == 1 and not parts[0].unused):
        return
    rows = rows[rows["value"].notna()] if rows["value"].hasnans else rows
    run = key_of(rows, [*RUN, "measure", "game"])
    order = np.argsort(run, kind="stable")
    same = np.diff(run[order]) == 0
    back = same & (np.diff(rows["step"].to_numpy()[order]) < 0)
    if not 0 < back.sum() < (same & ~back).sum():
        return
    ordered = rows.iloc[order]
    at = int(back.argmax())
    first, second = ordered.iloc[at], ordered.iloc[at + 1]
    if first["part"] != second["part"]:
        own = ordered["step"][run[order] == run[order[at]]].groupby(ordered["part"])
        if own.max()[second["part"]] >= own.min()[first["part"]]:
            raise _twice(first, second, parts, _telling_apart(ordered.iloc[at : at + 2], parts))
    for column, cells in _unused(ordered, parts):
        if (back == (same & (cells.to_numpy()[1:] != cells.to_numpy()[:-1]))).all():
            raise _twice(first, second, parts, column)


def about_repeats(rows: pd.DataFrame, parts: Sequence[Part]) -> None:
    """`rows` are sorted by `key`, which goes. A log may have written one line twice."""
    key = rows.pop("key").to_numpy()
    if len(again := np.flatnonzero(key[1:] == key[:-1]) + 1):
        first, second = rows.iloc[again - 1], rows.iloc[again]
        is_log = np.array([part.name.is_one_run and "seed" not in part.roles for part in parts])
        same = [(first[c].to_numpy() == second[c].to_numpy()) for c in ("part", "value")]
        if len(wrong := again[~(same[0] & same[1] & is_log[second["part"]])]):
            pair = rows.iloc[wrong[0] - 1 : wrong[0] + 1]
            clashing = rows[np.isin(key, key[wrong[:1000]])]
            raise _twice(pair.iloc[0], pair.iloc[1], parts, _telling_apart(clashing, parts))
        rows.drop(index=second.index, inplace=True)


def _telling_apart(rows: pd.DataFrame, parts: Sequence[Part]) -> str | None:
    """The unused column with the fewest values that makes the most of these rows differ."""
    key = key_of(rows, [*RUN, "measure", "step", "game"]) if len(rows) > 2 else np.zeros(2)
    found = {
        column: (-cells.groupby(key).nunique().sum(), cells.nunique())
        for column, cells in _unused(rows, parts)
        if cells.groupby(key).nunique().max() > 1
    }
    few = [column for column in found if found[column][1] < len(rows) or len(rows) == 2]
    return min(few, key=found.__getitem__, default=None)


def _twice(first: Any, second: Any, parts: Sequence[Part], column: str | None) -> InputError:
    here, there = (parts[row["part"]].table.where(row["row"]) for row in (second, first))
    fix = (
        "Remove one, or name what tells them apart with --task-column, --step-column or "
        "--game-column."
    )
    if column:
        flag, value = shlex.quote(column), parts[first["part"]].table
        kept = value.texts(column)[first["row"]] if column in value.columns else "VALUE"
        fix = (
            f'They differ in "{column}". If it holds tasks, give --task-column {flag}; if games or '
            f"episodes to average, --game-column {flag}; if checkpoints, --step-column {flag}; and "
            f"to keep one setting, --where {shlex.quote(f'{column}={kept}')}."
        )
    elif first["part"] == second["part"] and parts[0].name.is_one_run and not parts[0].unit:
        fix = (
            "If the file's rows are episodes to average, give --game-column position. If they "
            "are a curve, give --step-column position. Otherwise, remove one."
        )
    elif first["part"] != second["part"]:
        fix = (
            'Remove one, or say what their names mean with --pattern, as in "{task}/{arm}_{seed}".'
        )
    return InputError(
        f"{here}: {describe_run(second)} is a duplicate. It has a value at {there}. {fix}"
    )


def episode_axis(rows: pd.DataFrame, parts: Sequence[Part], wanted: Wanted) -> str | None:
    """The column that was taken for the steps, if it may as well number evaluation episodes."""
    axis = parts[0].roles.get("step", "")
    if wanted.curves or wanted.every or "step" in wanted.given or "game" in parts[0].roles:
        return None
    if axis != POSITION and "episode" not in axis.lower():
        return None
    steps = np.unique(rows["step"])
    return axis if len(steps) > 1 and steps[0] <= 1 and steps[-1] - steps[0] < len(steps) else None


def has_no_trend(rows: pd.DataFrame) -> bool:
    """Whether enough episodes show that no arm's scores rise or fall, by Spearman's correlation."""
    curves = rows.groupby([*RUN, "measure"], observed=True)
    sizes = curves["value"].transform("size")
    if sizes.min() < 10 or rows["value"].hasnans:
        return False
    ranks = [curves[name].rank() / (sizes + 1) - 0.5 for name in ("step", "value")]
    sums = (ranks[0] * ranks[1]).groupby(key_of(rows, _GROUP))
    return bool((12 * sums.sum().abs() / sums.size() ** 0.5 < 3).all())
