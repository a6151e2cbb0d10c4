"""Giving a layout's columns their roles.

A column gets a role if the user named it, if the format defines it, or if it is the only one that
could have it. Any other choice is a `Question`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.ambiguity import is_a_curve, role_answer
from evalkit._readers.atari import is_atari
from evalkit._readers.headers import lengthen, melt, score_columns, split_name_columns
from evalkit._readers.layouts import LOG, Layout, Reason
from evalkit._readers.measures import choose_measures, only_score, which_score
from evalkit._readers.names import PATH, is_batch
from evalkit._readers.nested import (
    depth_of,
    has_lists,
    is_level,
    with_lists_spread,
    with_objects_spread,
)
from evalkit._readers.numerals import is_number, plain
from evalkit._readers.options import several
from evalkit._readers.questions import Answer, Question
from evalkit._readers.roles import folded, matching
from evalkit._readers.vocabulary import (
    HEADER,
    ITEM_ROLES,
    KEYS,
    POSITION,
    ROLES,
    STEP_NAMES,
    is_bookkeeping,
    is_plain_score,
    is_score,
    named_for,
    sounds_like_a_task,
)
from evalkit._text import message

_SUMMARY_ROW = re.compile(
    r"((grand|overall)_)?(mean|average|avg|median|total|totals|sum|std|stdev|std\.?_?dev|sd|se|sem"
    r"|min|max|count|iqm|overall|平均值?|均值|合计|总计|标准差):?"
)
#: As in "Mean HNS", "Gamer Median" and "locomotion-v2 total".
_OVER_TASKS = re.compile(r"(?i)(?<![\w-])(mean|median|average|avg|total|overall|iqm)(?![\w-])")


def assign_roles(layout: Layout) -> bool:
    """Settle the roles and keep the wanted rows. Return whether any are left."""
    wanted = layout.wanted
    constants = {
        name: value for name, value in (wanted.constant or {}).items() if name not in ROLES
    }
    layout.table = with_objects_spread(layout.table)
    constants = {name: constants[name] for name in constants if name not in layout.table.columns}
    layout.table = layout.table.with_constants(constants)
    layout.settings |= {*constants}
    layout.used |= {*layout.table.columns}
    _keep_where(layout)
    lengthen(layout)
    if layout.reasons.get("item") != "format":  # A number in a model's name is part of that name.
        split_name_columns(layout)
    _keep_where(layout)
    _give_named(layout)
    _give_constants(layout)
    if not len(layout.table.lines) or (wanted.arms and not _keep_arms(layout)):
        return False
    for role in dict.fromkeys([*ITEM_ROLES, *KEYS]):
        if role not in layout.roles and (role not in ITEM_ROLES[1:] or "item" in layout.roles):
            _give_by_name(layout, role)
    for role in sorted(layout.roles.keys() & ITEM_ROLES) if "item" not in layout.roles else ():
        raise InputError(f"--{role}-column goes with --item-column. Add that.")
    if "arm" not in layout.roles:
        _find_arms(layout)
    _give_summary_roles(layout)
    if not _find_scores(layout):
        return False
    _find_runs_and_tasks(layout)
    _drop_summary_rows(layout)
    _give_positions(layout)
    layout.used |= {*layout.table.columns}
    return True


def _keep_where(layout: Layout) -> None:
    """Keep the rows that `where` names. 0.001 is 1e-3 too, and in some files 0,001."""
    for key, values in (layout.wanted.where or {}).items():
        table = layout.table
        for column in table.called([key])[:1]:
            cells, kept = table.coded(column), []
            mark = table.mark(column) if table.has_numbers(column) else "."
            for value in several(values):
                number = float(plain(value, ".") or plain(value, ",") or "nan")
                same = matching(layout.wanted.before_renaming([value]), cells.categories)
                same += [c for c in cells.categories if float(plain(c, mark) or "nan") == number]
                layout.obeyed |= {(key, value) for _ in same}
                kept += same
            layout.offered.setdefault(key, [*cells.categories])
            layout.table = table.take(cells.isin(kept))


def _give_named(layout: Layout) -> None:
    for role, names in layout.wanted.given.items():
        found = [column for name in names for column in layout.table.called([name])]
        if not found or (role == "value" and layout.reasons.get(role) == "format"):
            continue
        if layout.reasons.get(role) == "given" and layout.roles.get(role) not in (None, *found):
            raise InputError(
                f'"{layout.roles[role]}" and "{found[-1]}" both give the {role}. Keep one.'
            )
        if other := [
            r
            for r, c in layout.roles.items()
            if c == found[-1] and r != role and layout.reasons[r] == "given"
        ]:
            raise InputError(
                f'"{found[-1]}" cannot be both the {other[0]} and the {role}. Keep one.'
            )
        if role != "value" or "measure" in layout.roles:
            layout.give(role, found[-1], "given")


def _give_constants(layout: Layout) -> None:
    """Give the roles that the user stated one value for, where the table does not have them."""
    table, wanted = layout.table, layout.wanted
    for role, value in wanted.constant_roles.items():
        if role not in layout.roles and not named_for(role, layout.free):
            is_wide = (
                role == "arm" and HEADER in layout.free and matching(wanted.sought, layout.arms)
            )
            if not is_wide:
                layout.table = table = table.with_constants({role: value})
                layout.settings.add(role)
                layout.give(role, role, "given")


def _choose(layout: Layout, role: str, columns: Sequence[str], reason: Reason) -> None:
    """Give the role to one of these columns. Ask if they would group the rows differently."""
    table = layout.table
    if len(columns) > 1:
        groupings = {pd.factorize(table.coded(c).codes)[0].tobytes(): c for c in reversed(columns)}
        distinct = [column for column in columns if column in groupings.values()]
        columns = [c for c in distinct if len(table.coded(c).categories) > 1] or distinct
    if len(columns) > 1:
        answers = [role_answer(role, c, table.coded(c).categories) for c in columns]
        raise Question(f"{table.source}: which column has {ROLES[role].holds}?", answers)
    if columns:
        layout.give(role, columns[0], reason)


def _keep_arms(layout: Layout) -> bool:
    """Find the column that holds the most of the arms that were asked for, and keep their rows."""
    table, sought = layout.table, layout.wanted.sought
    if "arm" not in layout.roles:
        columns = [
            c for c in layout.free if any(map(is_number, sought)) or not table.has_numbers(c)
        ]
        columns = [c for c in columns if not named_for("seed", [c]) and not has_lists(table, c)]
        counts = {c: len(matching(sought, table.coded(c).categories)) for c in columns}
        best = [column for column in counts if 0 < counts[column] == max(counts.values())]
        _choose(layout, "arm", named_for("arm", best) or best, "arms")
    if "arm" not in layout.roles:
        likely = named_for("arm", table.columns) or layout.name_parts
        layout.arms += [name for column in likely for name in table.coded(column).categories]
        return False
    column = layout.roles["arm"]
    arms = (
        table.coded(column)
        if column in layout.name_parts | layout.settings
        else table.names(column)
    )
    layout.arms += [*arms.categories]
    layout.table = table.take(arms.isin(matching(sought, arms.categories)))
    return bool(len(layout.table.lines))


def _give_by_name(layout: Layout, role: str) -> None:
    table = layout.table
    filled = [column for column in layout.free if not table.blank(column).all()]
    filled = [c for c in filled if c not in layout.settings or not table.blank(c).any()]
    found = named_for(role, filled)
    if role == "task":  # Pong and Breakout are tasks, as the 1st and 2nd game are not.
        found = found or [c for c in named_for("game", filled) if not table.has_numbers(c)]
    elif role in ITEM_ROLES:
        found = [column for column in found if column not in layout.settings]
    elif role == "measure":
        found = [] if table.called(layout.wanted.measures) else found
    elif role == "step":
        # Where there are several, `about_budgets` checks that they agree.
        axes = [
            c
            for c in found
            if c not in layout.settings and (table.has_numbers(c) or has_lists(table, c))
        ]
        found = [*(c for name in STEP_NAMES for c in matching([name], axes)), *axes][:1]
    elif role in ("game", "seed"):
        found = [c for c in found if role == "seed" or c not in layout.settings]
    own = [column for column in found if folded(column) == role]
    is_rivalled = any(column in layout.name_parts for column in found)
    _choose(
        layout,
        role,
        own if own and not is_rivalled else sorted(found, key=lambda c: c not in own),
        "name",
    )


def _find_arms(layout: Layout) -> None:
    """With no arm named and no column called one, any column of names may hold them."""
    table = layout.table
    words = [
        column
        for column in layout.free
        if not (has_lists(table, column) or table.has_scores(column) or column == LOG)
        and (column in layout.name_parts or len(table.coded(column).categories) > 1)
        and not table.blank(column).any()
        and not column.startswith(("run in", "number in"))
        and not _are_tasks(layout, column)
        and not all(map(is_batch, table.coded(column).categories))
    ]
    scores = [] if "value" in layout.roles else score_columns(layout)
    is_named = table.called([*layout.wanted.measures, *layout.wanted.given.get("value", ())])
    is_wide = len(scores) > 1 and not is_named and not any(map(is_score, scores))
    alone = Answer("there is one arm", {"constant": {"arm": layout.name}})
    answers = [role_answer("arm", HEADER, scores)] if is_wide else []
    answers += [role_answer("arm", column, table.coded(column).categories) for column in words]
    if not answers:
        return
    only = HEADER if is_wide else words[0]
    names = scores if is_wide else [*table.coded(only).categories]
    if (
        len(answers) == 1
        and (len(names) > 1 or only.endswith(" name"))
        and _could_be_one_arm(layout, only, names)
    ):
        as_tasks = role_answer("task", only)
        one_arm = Answer(
            f"{alone.meaning}, and {as_tasks.meaning}", {**alone.options, **as_tasks.options}
        )
        answers.append(alone if is_wide else one_arm)
    if len(answers) > 1 and (is_wide or len(words) == 1):
        raise Question(f"{table.source}: which column has the arms?", answers)
    if is_wide:
        melt(layout, {column: column for column in scores})
    _choose(layout, "arm", [HEADER] if is_wide else words, "only")


def _are_tasks(layout: Layout, column: str) -> bool:
    """Whether a part of a name is always one of Atari's games, or of the references' tasks."""
    names = [*layout.table.coded(column).categories] if column in layout.name_parts else [""]
    return {*names} <= {*layout.wanted.tasks} or all(map(is_atari, names))


def _could_be_one_arm(layout: Layout, column: str, names: Sequence[str]) -> bool:
    """Whether the only names in a table could be one arm's tasks or measures."""
    table = layout.table
    if column == HEADER and any(map(is_bookkeeping, names)):
        return True
    if "task" in layout.roles or any(_are_tasks(layout, other) for other in layout.free):
        return False
    if any(sounds_like_a_task(name) or is_atari(name) for name in names):
        return True
    # Arms by convention: a wide table's columns, the keys of arrays, and names such as ppo_seed3.
    has_arrays = not layout.sources or table.source.endswith(".npz")
    has_arrays |= any(depth_of(table, c) > 1 for c in layout.free if has_lists(table, c))
    names_runs = any(re.match(f"(seed|number|run) in|{LOG}$", c) for c in table.columns)
    return not (column == HEADER or (is_level(column) and has_arrays) or names_runs)


def _give_summary_roles(layout: Layout) -> None:
    """Rows with a spread and no seed are published means, unless an arm has several at one step."""
    table, roles = layout.table, layout.roles
    spreads = [*named_for("sd", layout.free), *named_for("se", layout.free)]
    # "seeds" may be their number, and `load` numbers published means as runs.
    is_open = folded(roles.get("seed", "run")) in ("run", "seeds") and LOG not in layout.settings
    if is_open and spreads:
        keys = {role: table.coded(roles[role]) for role in KEYS if role in roles and role != "seed"}
        is_open = not pd.DataFrame({"file": table.files} | keys).duplicated().any()
        if is_open and folded(roles.get("seed", "")) == "seeds":
            layout.give("n", roles["seed"], "only")
        is_open |= any(
            "seed" not in roles or table.blank(c).any() for c in named_for("n", layout.free)
        )
    if is_open:
        numeric = [column for column in layout.free if layout.table.has_numbers(column)]
        if not layout.roles.keys() & {"sd", "se"}:
            errors = named_for("se", numeric)
            spreads = [column for column in named_for("sd", numeric) if column not in errors]
            _choose(layout, "sd" if spreads else "se", spreads or errors, "name")
        has_spreads = layout.roles.keys() & {"sd", "se"} or any(
            map(layout.table.has_spreads, layout.table.columns)
        )
        if has_spreads and "n" not in layout.roles:
            _choose(layout, "n", named_for("n", numeric), "name")


def _find_scores(layout: Layout) -> bool:
    """Choose the measures and their column. Return False if the table has no numbers to read."""
    table, wanted, roles = layout.table, layout.wanted, layout.roles
    if layout.measures:
        return True
    if "value" not in roles:
        named = table.called(
            [*wanted.before_renaming(wanted.measures), *wanted.given.get("value", ())]
        )
        offered = {c: table.sample(c)[-20:] for c in (*score_columns(layout), *named)}
        varying = [c for c in offered if c in named or is_score(c) or table.varies(c)]
        offered = {column: offered[column] for column in varying or offered}
        if not offered:
            return False
        if "measure" not in roles:
            as_tasks = "task" not in roles and not any(map(is_score, offered))
            layout.measures = choose_measures(
                offered,
                wanted,
                table.source,
                otherwise=[role_answer("task", HEADER, offered)] if as_tasks else [],
            )
            layout.reasons["value"] = "given" if named else "only"
            score = next(iter(layout.measures))
            # A constant "test_reward" may be a result, but a constant "reward_scale" is a setting.
            is_doubtful = not (named or table.varies(score) or _names_a_result(score))
            if is_doubtful and any(map(table.varies, offered)):
                raise which_score(list(offered), offered, table.source)
            return True
        # Beside a column of measures' names, "value" is a long table's, and "raw_score" is ours.
        usual = [c for c in offered if c in named] or table.matching(["value", "raw_score"])
        layout.give("value", next(iter(usual), None) or only_score(offered, table.source), "name")
    if "measure" not in layout.roles:
        layout.measures = {layout.roles["value"]: wanted.measure or "score"}
        return True
    cells, values = table.names(layout.roles["measure"]), table.columns[layout.roles["value"]]
    offered = {
        name: values[np.flatnonzero(cells == name)[-5:]].tolist() for name in cells.categories
    }
    layout.measures = choose_measures(offered, wanted, table.source)
    _keep_every_task(layout, cells.isin(list(layout.measures)), offered)
    layout.other_measures = [name for name in offered if name not in layout.measures]
    layout.used |= {*offered}
    layout.table = table.take(cells.isin(list(layout.measures)))
    return True


def _names_a_result(column: str) -> bool:
    """Whether the last word of a column's name is that of a score, as in "test_return"."""
    return is_plain_score(column) or is_score(re.split(r"[\W_]+", column.strip())[-1])


def _keep_every_task(layout: Layout, is_kept: Any, offered: Mapping[str, Any]) -> None:
    """Ask before a measure that the user did not name leaves out the tasks that lack it."""
    if layout.wanted.measure or "task" not in layout.roles:
        return
    tasks = layout.table.names(layout.roles["task"])
    if lost := sorted({*tasks.unique()} - {*tasks[is_kept].unique()}):
        raise Question(
            f"{layout.table.source}: {quoted(lost[:5])} did not log {quoted(layout.measures)}. "
            "Which measure is meant? Only the tasks that have it are used.",
            [Answer(f'the score is "{name}"', {"measure": name}) for name in offered],
        )


def _find_runs_and_tasks(layout: Layout) -> None:
    """Give the roles that a part of a name has by convention, as in ARM/TASK/SEED."""
    table, roles = layout.table, layout.roles
    parts = {c: [*table.coded(c).categories] for c in layout.free if c in layout.name_parts}
    for column, names in parts.items():
        if _are_seeds(layout, column, names):
            layout.give("seed", column, "only")
        elif "task" not in layout.roles and "" not in names:
            is_usual = (
                (roles.get("arm"), column)
                in (("folder name 3", "folder name 2"), ("folder name 2", "folder name"))
                and layout.reasons["arm"] == "arms"
                and roles.get(
                    "seed", f"number in {PATH}" if f"number in {PATH}" in parts else ""
                ).endswith(PATH)
                and not any(re.search(r"=|\d(\.|e-)\d", name) for name in names)
            )
            if is_usual or _are_tasks(layout, column):
                layout.give("task", column, "format")
    is_curve = roles.keys() & {"step", "game"} and "item" not in roles
    if "seed" not in layout.roles and LOG in layout.settings and is_curve:
        layout.give("seed", LOG, "only")


def _are_seeds(layout: Layout, column: str, names: list[str]) -> bool:
    """Whether a bare number in a name counts 0, 1, 2, … or 1, 2, 3, … and can only be a seed."""
    roles, counting = layout.roles, [*map(str, range(len(names) + 1))]
    if not column.startswith("number in") or roles.keys() & {"seed", "item"}:
        return False
    # A table with arms of its own is a batch of runs, so the number in its name is no seed.
    has_arms = layout.is_wide or roles.get("arm", "") not in {
        "",
        *layout.name_parts,
        *layout.settings,
    }
    is_batch_number = has_arms and column == f"number in {PATH}"
    may_be_steps = column == f"number in {HEADER}" and "step" not in roles
    counts = {*names} in ({*counting[:-1]}, {*counting[1:]})
    return counts and not (is_batch_number or may_be_steps or _are_tasks(layout, column))


def _drop_summary_rows(layout: Layout) -> None:
    """Spreadsheets often have rows for the mean or the total. They are not runs."""
    table, roles = layout.table, layout.roles
    labels = {
        next(iter(table.columns)),
        *(roles[r] for r in ("seed", "arm", "task", "step") if r in roles),
    }
    is_summary, words = np.zeros(len(table.lines), dtype=bool), []
    for column in sorted(c for c in labels - {roles.get("measure")} if table.may_have_words(c)):
        texts = table.coded(column)
        found = {t for t in texts.categories if _SUMMARY_ROW.fullmatch(folded(t))}
        if column not in (roles.get("seed"), roles.get("step")):
            # An arm or a setting may well be called "max", but then it has more rows than one.
            found -= {*matching(layout.wanted.sought, found)}
            unclear = {t for t in found if len({*table.lines[texts == t]}) > 1}
            if column == roles.get("task"):  # "Average Speed" may be a task.
                averages = {*filter(_OVER_TASKS.search, texts.categories)} - {*layout.wanted.tasks}
                found = (found - unclear) | {*filter(_OVER_TASKS.fullmatch, averages)}
                found |= _averages(layout, averages - found, "tasks")
            else:
                found -= unclear
                found |= _averages(layout, unclear, "arms") if column == roles.get("arm") else set()
        if found:
            is_summary |= texts.isin(found)
            words += sorted(found)
    if table.footers and not (is_summary.any() or roles.keys() & {"seed", "step", "task"}):
        raise InputError(
            f"{table.footers[0]}: the last rows stand below an empty row, with no label. "
            "If they are averages, remove them. If they are runs, remove the empty row."
        )
    if is_summary.all():
        raise InputError(f"{table.source}: every row is a summary. Give one row for each run.")
    if is_summary.any():
        place = table.where(is_summary.argmax())
        layout.notes.append(message("reading.summary_rows", words=quoted(words), place=place))
    layout.table = table.take(~is_summary)


def _averages(layout: Layout, names: set[str], what: str) -> set[str]:
    """Return these arms or tasks if the user says that they only sum up the others."""
    if names and layout.wanted.averages is None:
        raise Question(
            f"{layout.table.source}: the {what} include {quoted(sorted(names)[:8])}. Do those rows "
            f"only sum up the other {what}?",
            [
                Answer("they sum up the others, so leave them out", {"averages": "drop"}),
                Answer(f"they are {what} like the others", {"averages": "keep"}),
            ],
        )
    return names if layout.wanted.averages == "drop" else set()


def _give_positions(layout: Layout) -> None:
    """Spread lists into rows, and give their axes, or the order of rows, a role."""
    table, roles = layout.table, layout.roles
    values = [roles["value"]] if "value" in roles else [*layout.measures]
    if not any(has_lists(table, column) for column in values):
        if POSITION in layout.wanted.mentioned and POSITION not in table.columns:
            keys = [
                table.coded(roles[role]).codes for role in KEYS if role in roles and role != "seed"
            ]
            rows = pd.Series(table.files.codes)
            layout.table = table.adding(
                {POSITION: rows.groupby([rows, *keys]).cumcount().to_numpy()}
            )
            _give_named(layout)
        return
    is_one_level = [*filter(is_level, table.columns)] == [roles.get("arm")]
    has_steps_apart = "step" in roles and not has_lists(table, roles["step"])
    layout.table, axes = with_lists_spread(table, values, [roles[r] for r in KEYS if r in roles])
    layout.name_parts |= {*axes}
    _give_named(layout)
    axes = [axis for axis in axes if axis in layout.free]
    free = [role for role in ("seed", "task", "step") if role not in layout.roles]
    if "seed" in free and len(axes) <= len(free) and not has_steps_apart:
        # A bare list is an arm's runs, and rliable's dict has runs × tasks × steps for each arm.
        if len(axes) == 1 or (is_one_level and not _tasks_are_a_curve(layout, values[0], axes)):
            for role, axis in zip(free, axes, strict=False):
                layout.give(role, axis, "format")
    elif len(axes) == 1 and "step" in free and (layout.wanted.curves or layout.wanted.every):
        layout.give("step", axes[0], "only")
    elif (
        len(axes) == 1 and "seed" not in free and "step" not in free and "game" not in layout.roles
    ):
        layout.give("game", axes[0], "only")


def _tasks_are_a_curve(layout: Layout, column: str, axes: Sequence[str]) -> bool:
    """Whether the second of two axes looks like steps: its means rise, or its lists are ragged."""
    if len(axes) != 2:
        return False
    table = layout.table
    values = pd.Series(table.numbers(column))
    sizes = values.groupby([table.coded(layout.roles["arm"]).codes, table.integers(axes[0])]).size()
    means = values.groupby(table.integers(axes[1])).mean()
    # Tasks are in a rising order by chance if they are few, and in memory they often are by design.
    is_rising = (
        means.nunique() > (5 if layout.sources else 10)
        and np.corrcoef(means.rank(method="first"), means.index)[0, 1] > 0.9
    )
    return is_a_curve(means) or is_rising or sizes.groupby(level=0).nunique().max() > 1
