"""The questions that only the joined rows can raise: what is left unexplained by their roles."""

import glob
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError, quoted
from evalkit._readers.budgets import about_budgets, is_budget
from evalkit._readers.layouts import LOG, Identity, Layout
from evalkit._readers.names import is_stamp, only_count
from evalkit._readers.nested import has_lists
from evalkit._readers.numerals import is_number
from evalkit._readers.options import Wanted, several
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.restarts import one_part, overlaps, parts_of, what_happened
from evalkit._readers.results import RUN, describe_run, key_of, place_of
from evalkit._readers.roles import called, leaf, matching
from evalkit._readers.vocabulary import (
    EXPERIENCE,
    HEADER,
    KEYS,
    POSITION,
    ROLES,
    STEP_NAMES,
    counted_by,
    is_hyperparameter,
    is_index,
    is_plain_score,
    is_position,
    sounds_normalised,
)

_GROUP = ["arm", "task", "measure"]
#: In standard errors. Independent runs pass it about once in 30,000 times.
_TOO_ALIKE = 4
#: A column with this many values may number the problems of an evaluation.
_MANY_ITEMS = 20


def role_answer(role: str, column: str, values: Iterable[Any] = ()) -> Answer:
    what = "the column names are" if column == HEADER else f'"{column}" has'
    return Answer(f"{what} {ROLES[role].holds}", {"columns": {role: column}}, examples_of(values))


def what_is(column: str, cells: Sequence[str], layout: Layout, why: str = "") -> Question:
    """Return the question of what a column holds, with an answer for each role that is open."""
    roles, values = layout.roles, list(dict.fromkeys(cells))
    if column == LOG:
        return Question(
            f"{why}If one is a failed try, leave it out with --exclude or --where.",
            [Answer("each log is a run of its own", {"columns": {"seed": LOG}})],
        )
    is_numeric, is_axis = all(map(is_number, values)), is_position(column)
    # A setting called "seed" may be one that no run changed.
    is_doubtful = roles.get("seed") in layout.settings
    is_open = {
        "task": not is_axis or "seed" not in roles or is_position(roles["seed"]),
        "step": is_numeric,
        "game": is_numeric and ("seed" in roles or not is_axis),
        "seed": not _has_seeds(layout) or (is_doubtful and is_axis),
        "arm": not (layout.wanted.arms or is_axis) and layout.reasons.get("arm") != "given",
    }
    is_number_in_a_name = column.startswith("number in")
    if is_number_in_a_name:
        is_open = {"seed": True} | is_open | {"game": False, "arm": False}
    if "item" in roles:
        is_open = {"repeat": True} | is_open | {"game": False}
    elif not is_axis and len(values) >= _MANY_ITEMS and not is_hyperparameter(column):
        is_open = {"item": True} | is_open
    is_open["seed"] &= layout.reasons.get("seed") != "given"
    answers = [
        role_answer(role, column)
        for role in is_open
        if is_open[role] and (role not in roles or role in ("seed", "arm"))
    ]
    if is_number_in_a_name and is_open["seed"]:
        answers.insert(
            1, Answer("they only number the runs, so none are paired", {"ignore": column})
        )
    has_numbers = all(re.search(r"\d", value) for value in values)  # As in lr0.001.
    if not is_axis and (has_numbers or column not in layout.name_parts):
        others = [c for c in layout.free if is_hyperparameter(c) and layout.table.varies(c)]
        swept = list(dict.fromkeys([column, *others]))
        sweep = Answer(f"{quoted(swept)}: the settings of a sweep", {"setting": swept})
        if is_hyperparameter(column):  # It is neither a checkpoint nor a game, a task or a seed.
            answers = [sweep, *(one for one in answers if "arm" in one.options["columns"])]
        elif len(values) < _MANY_ITEMS:
            answers.append(sweep)
    if not is_axis:
        if not any("ignore" in one.options for one in answers):
            answers.append(Answer(f'"{column}" does not matter', {"ignore": column}))
        answers += [
            Answer(f'only where "{column}" is {v}', {"where": {column: v}}) for v in values[:2]
        ]
    what = f'"{column}" has {examples_of(values, 4)}'
    if is_axis:
        what = f'"{column}" counts {len(values):,} values in a row, in a list or a file'
    return Question(f"{why or f'{layout.table.source}: '}{what}. What are they?", answers)


def _cells(rows: pd.DataFrame, layouts: Sequence[Layout], column: str) -> pd.Series:
    """Return an unused column's text for each of `rows`, and "" where a layout does not have it."""
    codes, names = np.zeros(len(rows), np.int64), [""]
    for number, layout in enumerate(layouts):
        if column in layout.free:
            own = (rows["layout"] == number).to_numpy()
            table = layout.table.without(layout.table.columns.keys() - {column})
            coded = table.take(rows["row"].to_numpy()[own]).coded(column)
            codes[own] = coded.codes.astype(np.int64) + len(names)
            names += [*coded.categories]
    merged, distinct = pd.factorize(np.array(names, object))
    return pd.Series(pd.Categorical.from_codes(merged[codes], distinct), rows.index)


def _unused(layouts: Sequence[Layout]) -> dict[str, Layout]:
    """Return each column that has no role, and the first layout with it."""
    found: dict[str, Layout] = {}
    for layout in layouts:
        found |= {c: layout for c in layout.free if c not in found and not is_index(c)}
    return found


def _names_each_log(layout: Layout, column: str) -> bool:
    """Whether a setting differs in every log, as a run's name or its time does."""
    count = len(layout.table.files.categories)
    return column in layout.settings and len(layout.table.coded(column).categories) == count


def _has_seeds(layout: Layout) -> bool:
    column = layout.roles.get("seed", LOG)
    return column != LOG and not is_position(column)


def about_name_parts(rows: pd.DataFrame, layouts: Sequence[Layout]) -> None:
    """Ask about a part of a path, a key or an axis that varies within an arm and has no role."""
    parts = {c: layout for c, layout in _unused(layouts).items() if c in layout.name_parts}
    if not parts:
        return
    rows = rows[~rows["blank"]]
    group, run = key_of(rows, _GROUP), key_of(rows, [*RUN, "measure"])
    cells = {column: _cells(rows, layouts, column) for column in parts}
    for column in sorted(
        parts, key=lambda c: (is_position(c), c if is_position(c) else cells[c].nunique())
    ):
        own, layout = cells[column], parts[column]
        if not own.groupby(group).nunique().max() > 1:
            continue
        names = [*own.unique()]
        is_bare = column.startswith("number in") and "item" not in layout.roles
        if is_bare and not _has_seeds(layout):
            raise what_is(column, names, layout)
        if not is_position(column) and own.groupby(run).nunique().max() == 1:
            pairs = rows[["seed"]].assign(name=own).drop_duplicates().to_numpy()
            if layout.identity == "seed" and all(str(seed) in name for seed, name in pairs):
                continue
            names_a_run = pd.Series(run).groupby(own.cat.codes.to_numpy()).nunique().max() == 1
            if only_count(names) or (
                names_a_run and "seed" in layout.roles and not is_position(layout.roles["seed"])
            ):
                continue
        raise what_is(column, names, layout)


def without_restarts(rows: pd.DataFrame, layouts: Sequence[Layout]) -> pd.DataFrame | None:
    """Ask about curves whose steps go back within a file, or return the rows as answered.

    `rows` are sorted by `key`. Return None if no curve's steps go back.
    """
    step, row = rows["step"].to_numpy(), rows["row"].to_numpy()
    if not (is_earlier := (row[1:] < row[:-1]) & (step[1:] > step[:-1])).any():
        return None
    curve = key_of(rows, [*(key for key in KEYS if key != "step"), "file"])
    is_earlier &= curve[1:] == curve[:-1]
    broken = rows.assign(curve=curve)[np.isin(curve, curve[1:][is_earlier])]
    broken = broken.sort_values(["curve", "row"])
    same = np.diff(broken["curve"]) == 0
    back = same & (np.diff(broken["step"]) < 0)
    if not 0 < back.sum() < (same & ~back).sum():
        return None
    for column, own in _unused(layouts).items():
        cells = _cells(broken, layouts, column)
        changes = same & (np.diff(cells.cat.codes) != 0)
        if changes.any() and back[changes].all():
            raise what_is(column, [*cells.unique()], own)
    if 3 * back.sum() > same.sum():  # The rows are in no order.
        return None
    settled = []
    for _, one in broken.groupby("curve"):
        one, own = one.assign(part=parts_of(one["step"].tolist())), layouts[one["layout"].iloc[0]]
        how = own.wanted.restarts
        if not overlaps(one):
            how = "sort"
        elif how is None or how == "runs":
            if len(one.drop_duplicates(["step", "value"])) > (one["part"] == 0).sum():
                first = one[one["part"] > 0].iloc[0]
                raise what_happened(place_of(first), one, has_seed="seed" in own.roles)
            how = "sort"  # The later parts only say the same again.
        settled.append(one_part(one, how))
    return pd.concat([rows.drop(index=broken.index), *settled])[rows.columns]


def about_repeats(rows: pd.DataFrame, layouts: Sequence[Layout]) -> None:
    """Ask what tells rows with the same keys apart. `rows` are sorted by `key`, which goes."""
    key = rows.pop("key").to_numpy()
    if not len(again := np.flatnonzero(key[1:] == key[:-1]) + 1):
        return
    first, second = rows.iloc[again - 1], rows.iloc[again]
    same = {c: first[c].to_numpy() == second[c].to_numpy() for c in ("file", "value")}
    # One run's log may have a line twice.
    is_log = np.array(
        ["step" in x.roles and x.roles.get("seed") in x.name_parts | x.settings for x in layouts]
    )
    if not len(wrong := again[~(same["file"] & same["value"] & is_log[second["layout"]])]):
        rows.drop(index=second.index, inplace=True)
        return
    one, other = rows.iloc[wrong[0] - 1], rows.iloc[wrong[0]]
    layout, is_clashing = layouts[other["layout"]], np.isin(key, key[wrong[:1000]])
    why = f"{place_of(other)}: {describe_run(other)} is a duplicate. "
    why += f"It has a value at {place_of(one)}. "
    for column in (
        layout.table.called(layout.wanted.ignore) if one["layout"] == other["layout"] else ()
    ):
        texts = layout.table.coded(column)
        if texts[one["row"]] != texts[other["row"]]:
            raise InputError(f'{why}They differ in "{column}", so it cannot be ignored.')
    clashing, unused, telling = rows[is_clashing], _unused(layouts), {}
    for column in (c for c in unused if c == LOG or not _names_each_log(unused[c], c)):
        cells = _cells(clashing, layouts, column)
        is_label = (
            cells.nunique() < len(cells) or len(cells) == 2 or column in unused[column].settings
        )
        counts = cells.groupby(key[is_clashing]).nunique()
        if (
            counts.max() > 1
            and is_label
            and not any(re.search(r"\.\d{5}", c) for c in cells.unique())
        ):
            telling[column] = (cells.nunique() / counts.mean(), -counts.sum())
    if column := min(telling, key=telling.__getitem__, default=""):
        raise what_is(column, [*_cells(rows, layouts, column).unique()], unused[column], why)
    if one["file"] == other["file"] and len(wrong) >= len(rows) / 2:
        raise what_is(POSITION, [*map(str, range((key == key[wrong[0]]).sum()))], layout, why)
    raise InputError(f"{why}Remove one, or add a column that tells them apart.")


def about_labels(rows: pd.DataFrame, starts: NDArray[np.intp], layouts: Sequence[Layout]) -> None:
    """Ask about an unused column that sorts each arm's runs into the same groups."""
    runs = rows.iloc[starts].drop_duplicates(RUN)
    for column, layout in _unused(layouts).items():
        if (
            has_lists(layout.table, column)
            or (cells := _cells(runs, layouts, column)).nunique() < 2
        ):
            continue
        # A column that follows the seed, such as a second generator's, says nothing more.
        follows_seed = (
            layout.identity != "position"
            and "seed" in layout.roles
            and not runs[_GROUP].assign(cell=cells).duplicated().any()
        )
        if (
            column in layout.name_parts
            or follows_seed
            or not _is_a_label(cells, runs, column, layout)
        ):
            continue
        if _cells(rows, layouts, column).groupby(key_of(rows, RUN)).nunique().max() == 1:
            raise what_is(column, [*cells.unique()], layout)


def about_settings(rows: pd.DataFrame, layouts: Sequence[Layout]) -> None:
    """Ask about an unused hyperparameter that differs between the runs of one arm and task."""
    for column, layout in _unused(layouts).items():
        if is_hyperparameter(column) and column not in layout.name_parts:
            cells = _cells(rows, layouts, column)
            if cells.groupby(key_of(rows, RUN)).nunique().max() > 1:
                continue  # A schedule, or something learnt.
            is_chosen = cells.nunique() <= len(rows.drop_duplicates(RUN)) / 2
            is_chosen |= leaf(column) in ("lr", "learning_rate") and layout.unit is None
            if is_chosen and cells.groupby(key_of(rows, _GROUP)).nunique().max() > 1:
                raise what_is(column, [*cells.unique()], layout)


def about_runs(rows: pd.DataFrame, layouts: Sequence[Layout], identity: Identity) -> None:
    """Where no seed says what a run is, make sure that the rows are not one curve."""
    numbered = [
        layout.identity in ("position", "name") and "n" not in layout.roles for layout in layouts
    ]
    if identity != "position" or not any(numbered):
        return
    rows = rows[np.array(numbered)[rows["layout"]]]
    runs = rows.drop_duplicates(RUN)
    layout = layouts[runs["layout"].iloc[0]]
    source, is_curve = layout.table.source, len(runs) < len(rows) and "step" in layout.roles
    if (
        is_curve
        and "seed" not in layout.roles
        and layout.wanted.arms
        and not runs.duplicated(_GROUP).any()
    ):
        raise InputError(
            f"{source}: no column tells the runs apart, and each arm has one curve over "
            f'"{layout.roles["step"]}". Its points are checkpoints, not runs. A test needs several '
            "runs of each arm, not their mean: give each run's values, with a seed column. If "
            'names have the seeds, say where, as in --pattern "{arm}_{seed}".'
        )
    is_told = POSITION in (*several(layout.wanted.ignore), *layout.wanted.given.get("seed", ()))
    if len(runs) < len(rows) or is_told or not is_position(layout.roles.get("seed", POSITION)):
        return
    groups = runs.groupby(_GROUP, observed=True)
    has_lists = "seed" in layout.roles and groups["file"].nunique().max() > 1
    if has_lists or all(is_a_curve(values) for _, values in groups["value"]):
        why = (
            "an arm has several lists of scores"
            if has_lists
            else "each score is close to the one before it"
        )
        raise Question(
            f"{source}: {why}, and none has a seed. Are they runs, or the points of a curve?",
            [
                Answer("they are the points of a curve", {"columns": {"step": POSITION}}),
                Answer("each score is a run", {"columns": {"seed": POSITION}}),
                *([role_answer("game", POSITION)] if has_lists else []),
            ],
        )


def _is_a_label(cells: pd.Series, runs: pd.DataFrame, column: str, layout: Layout) -> bool:
    """Whether a column goes through the same values in every arm, as tasks or checkpoints do."""
    distinct = [*cells.unique()]
    if "" in distinct or all(map(is_stamp, distinct)) or leaf(column) in ("status", "state"):
        return False
    if cells.groupby(key_of(runs, _GROUP)).nunique().max() < 2:
        return False
    counts = pd.crosstab(cells.astype(str), runs["arm"])
    if counts.shape[1] == 1:
        return len(distinct) < len(cells) and (
            column in layout.settings or not any(map(is_number, distinct))
        )
    shared = counts[(counts > 0).all(axis=1)]
    if any(map(is_number, distinct)) and column not in layout.settings:
        if layout.is_wide and counts.max(axis=None) == 1:
            return False  # It may be another arm, which the long form repeats for each of ours.
        # A second measure may repeat too, but not equally often for each of its values.
        return len(shared) >= 0.8 * len(counts) and bool((shared.nunique() == 1).all())
    return shared.to_numpy().sum() >= len(cells) / 2 and len(shared) > 1


def is_a_curve(values: pd.Series) -> bool:
    """Judge by the correlation of each rank with the next. Sorted scores are let through."""
    ranks = values.dropna().rank().to_numpy()
    if len(ranks) < 3 or (np.diff(ranks) >= 0).all() or (np.diff(ranks) <= 0).all():
        return False
    ranks = ranks - ranks.mean()
    return bool(ranks[1:] @ ranks[:-1] / (ranks @ ranks) * len(ranks) ** 0.5 > _TOO_ALIKE)


def drop_run_lengths(layout: Layout) -> None:
    """Take back the role of steps from a column that only says how long each run was."""
    table, roles = layout.table, layout.roles
    if layout.reasons.get("step") != "name":
        return
    keys = {role: table.coded(roles[role]) for role in ("seed", *_GROUP) if role in roles}
    if "seed" in roles and math.prod(len(k.categories) for k in keys.values()) < len(table.lines):
        return  # A run has several rows.
    steps = pd.Series(table.numbers(roles["step"]))
    rows = pd.DataFrame(keys, steps.index)
    is_usual = matching(STEP_NAMES, [roles["step"]])
    if "seed" in roles:
        is_length = not rows.duplicated().any()
    else:
        is_length = steps.groupby(key_of(rows, [*keys])).nunique().max() == 1
        is_rising = np.mean(np.diff(steps, prepend=-1) > 0) >= 0.7
        is_length |= not (is_usual or is_rising) and steps.nunique() > 0.8 * len(steps)
    if is_length and is_usual:  # One step that a task's runs share is a checkpoint.
        is_length = steps.groupby(key_of(rows, [*keys.keys() & {"task"}])).nunique().max() > 1
    if is_length:
        del roles["step"]


def about_the_axis(rows: pd.DataFrame, starts: NDArray[np.intp], layouts: Sequence[Layout]) -> None:
    """Ask unless the steps count training, and count it alike in every arm."""
    ends = rows.iloc[np.append(starts[1:], len(rows)) - 1]
    axes = {x.roles["step"]: number for number, x in enumerate(layouts) if "step" in x.roles}
    for axis, number in axes.items():
        layout, wanted = layouts[number], layouts[number].wanted
        is_open = layout.reasons["step"] == "name" and "game" not in layout.roles
        # Repeats of an evaluation have no count of experience that rises beside them.
        is_open &= not any(
            re.fullmatch(EXPERIENCE, leaf(c)) and layout.table.varies(c)
            for c in layout.table.columns
        )
        if (
            is_open
            and not (wanted.curves or wanted.every)
            and re.search("episode|epoch", leaf(axis))
        ):
            steps = np.unique(rows.loc[rows["layout"] == number, "step"])
            if len(steps) > 1 and steps[0] <= 1 and steps[-1] - steps[0] < len(steps):
                raise Question(
                    f'{layout.table.source}: "{axis}" counts from {steps[0]} to {steps[-1]}. '
                    "Does it follow training, or repeat one evaluation?",
                    [role_answer("step", axis), role_answer("game", axis)],
                )
    is_scaled = any(called(x.wanted.step_scale or (), axes) for x in layouts)
    if len({*map(counted_by, axes)}) > 1 and not is_scaled:
        last = {axis: ends.loc[ends["layout"] == n, "step"].max() for axis, n in axes.items()}
        short, long = min(last, key=last.__getitem__), max(reversed(last), key=last.__getitem__)
        ratio = float(f"{last[long] / last[short]:.2g}") if last[short] > 0 else 1.0
        raise Question(
            f'{layouts[axes[short]].table.source} counts "{short}" up to {last[short]:,}, and '
            f'{layouts[axes[long]].table.source} counts "{long}" up to {last[long]:,}. These are '
            f'different axes. How many "{long}" are one "{short}"? Any factor may be given.',
            (
                Answer(
                    f'one "{short}" is {f:g} "{long}"',
                    {"step_scale": {short: int(f) if f % 1 == 0 else f}},
                )
                for f in dict.fromkeys([ratio, 1.0])
            ),
        )
    budgets = [column for column, own in _unused(layouts).items() if is_budget(column, own)]
    about_budgets(ends, {column: _cells(ends, layouts, column) for column in budgets})


def one_measure(rows: pd.DataFrame, layouts: Sequence[Layout], wanted: Wanted) -> Any:
    """Return the column of measures, with "reward" in one file and "return" in another as one."""
    names = list(dict.fromkeys(next(iter(layout.measures.values())) for layout in layouts))
    if wanted.also or (len(names) == 1 and wanted.measure in (None, names[0])):
        return rows["measure"]
    own = [name for name in names if not is_plain_score(name)]
    # A published "mean" is of whatever it is set beside.
    if own and len(names) > 1 and (sounds_normalised(own[0]) or {*names} - {own[0], "mean"}):
        files = defaultdict[str, list[str]](list)
        for layout in layouts:
            files[next(iter(layout.measures.values()))] += [*layout.table.files.categories]
        first, other = own[0], next(name for name in names if name != own[0])
        fewer = min(files[first], files[other], key=len)
        answers = [
            Answer(
                f"they differ, so leave out {quoted(fewer)}",
                {"exclude": [*map(glob.escape, fewer)]},
            ),
            Answer(f'"{other}" is "{first}"', {"rename": {other: first}}),
        ]
        raise Question(
            f'{files[first][0]} has "{first}" and {files[other][0]} has "{other}". Are they one '
            "measure? If not, name the one to compare with --measure.",
            answers if len(fewer) <= 3 else answers[1:],
        )
    return pd.Categorical.from_codes(
        np.zeros(len(rows), np.int8), pd.Index([wanted.measure or (own or names)[0]], dtype=object)
    )


def one_spelling(rows: pd.DataFrame, wanted: Wanted) -> Any:
    """Return the column of tasks. Ask about names that differ only in case and punctuation."""
    spellings = defaultdict(list)
    for task in sorted(rows["task"].cat.categories):
        spellings[
            re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", re.sub(r"_(?=\d)", "-", task.casefold()))
        ].append(task)
    twins = [names for names in spellings.values() if len(names) > 1]
    if not twins or wanted.spellings == "keep":
        return rows["task"]
    listed = "; ".join(quoted(names) for names in twins[:8]) + ("; …" if twins[8:] else "")
    if wanted.spellings is None:
        raise Question(
            f"Some tasks are spelt in more than one way: {listed}. Are they the same tasks?",
            [
                Answer("they are the same tasks", {"spellings": "join"}),
                Answer("they are different tasks", {"spellings": "keep"}),
            ],
        )
    first = {name: names[0] for names in spellings.values() for name in names}
    return rows["task"].astype(object).map(first).astype("category")
