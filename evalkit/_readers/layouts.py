"""A user's results in one table: long (a row a value) or wide (a column an arm)."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.curves import STEP_NAMES, mean_by, step_unit
from evalkit._readers.numerals import is_number
from evalkit._readers.options import Wanted
from evalkit._readers.results import Runs
from evalkit._readers.roles import Roles, as_spelt, folded
from evalkit._readers.tables import RawTable
from evalkit._text import Message, message

ROLES = Roles(
    {
        "arm": ("arm", "algorithm", "algo", "method", "agent", "variant", "condition", "group"),
        "seed": ("seed", "seeds", "random_seed", "run", "run_id", "trial", "replicate"),
        "task": ("task", "env", "environment", "env_id", "env_name"),
        "step": STEP_NAMES,
        "game": ("game", "deal"),
        "measure": ("measure", "metric", "tag"),
        "value": ("value", "score", "return", "reward", "result"),
    },
    flag="--{role}-column",
    # Episodes, say, are often logged beside the steps.
    ranked=("step",),
    own_name_wins=True,
)
_SUMMARY_ROW = re.compile(
    r"((grand|overall)_)?(mean|average|avg|median|total|totals|sum|std|stdev|std\.?_?dev|sd|se|sem"
    r"|min|max|count|iqm|overall|平均值?|均值|合计|总计|标准差):?"
)


_AVERAGES = ("mean", "average", "avg", "overall", "total")


def match_names(wanted: Sequence[str], present: Sequence[str], what: str, source: str) -> list[str]:
    """Each wanted name as the data spell it."""
    return [as_spelt(name, present, what, source) for name in wanted]


def keep_named(rows: pd.DataFrame, column: str, wanted: Sequence[str], source: str) -> pd.DataFrame:
    """The rows of the wanted arms or measures, under the names that they were asked for by."""
    present = sorted(rows[column].unique())
    if not wanted:
        if len(present) > 1 and column != "arm":
            raise InputError(f"{source} holds {quoted(present[:40])}. Name one with --{column}.")
        return rows
    names = dict(zip(match_names(wanted, present, column, source), wanted, strict=True))
    kept = rows[rows[column].isin(list(names))]
    return kept.assign(**{column: kept[column].map(names)})


def from_table(table: RawTable, wanted: Wanted) -> Runs:
    if not wanted.arms and not (known := ROLES.assign(table.columns, wanted.given, "")).get("arm"):
        rest = [c for c in table.columns if c not in known.values() and table.has_numbers(c)]
        wanted = replace(wanted, arms=rest)
    roles = _roles(table, wanted)
    table, notes = _without_summary_rows(table, roles, wanted.arms)
    if "arm" in roles:
        arms = table.labels(roles["arm"])
        names = match_names(wanted.arms or [*set(arms)], sorted(set(arms)), "arm", table.source)
        table = table.take(np.isin(arms, names))
        values = _value_columns(table, roles, wanted)
    else:
        names = match_names(wanted.arms, list(table.columns), "column", table.source)
        values = dict(zip(wanted.arms, names, strict=True))

    keys = pd.DataFrame({"place": [table.where(row) for row in range(len(table.lines))]})
    keys["task"] = table.labels(roles["task"]) if "task" in roles else ""
    keys["step"] = table.integers(roles["step"]) if "step" in roles else 0
    keys["measure"] = table.labels(roles["measure"]) if "measure" in roles else "score"
    keys["arm"] = table.labels(roles["arm"]) if "arm" in roles else ""
    real_seeds = False
    if "seed" in roles:
        keys["seed"], real_seeds = _seeds(table, roles["seed"])
        notes += [] if real_seeds else [message("stats.seeds_numbered", column=roles["seed"])]
    elif "step" in roles or "game" in roles:
        raise InputError(
            f"{table.source}: no column tells the runs apart. {_name_it('seed', table)}"
        )
    else:
        keys["seed"] = keys.groupby(["arm", "task", "measure"]).cumcount()
    if "game" in roles:
        keys["game"] = table.labels(roles["game"])

    parts = []
    for name, column in values.items():
        part = keys.assign(value=table.numbers(column), blank=table.blank(column))
        if "arm" not in roles:
            part["arm"] = name
        elif "measure" not in roles:
            part["measure"] = name
        parts.append(part)
    rows = keep_named(pd.concat(parts, ignore_index=True), "arm", wanted.arms, table.source)
    if "arm" in roles or "measure" in roles:
        rows = keep_named(rows, "measure", wanted.measures, table.source)
    elif wanted.measures:
        rows["measure"] = wanted.measures[0]
    if len(blanks := rows[rows["blank"]]):
        notes.append(message("stats.blanks", count=len(blanks), place=blanks["place"].iloc[0]))
    rows = rows[~rows["blank"]].drop(columns="blank")
    refuse_repeats(rows)
    if "game" in roles:
        runs = ["arm", "seed", "task", "step", "measure"]
        rows = mean_by(rows, runs).merge(rows.drop_duplicates(runs)[[*runs, "place"]])
        notes.append(message("stats.games_averaged", column=roles["game"]))
    return Runs(
        rows=rows,
        step_unit=step_unit(roles["step"]) if "step" in roles else None,
        pairable="seed" in roles,
        real_seeds=real_seeds,
        notes=tuple(notes),
    )


def refuse_repeats(rows: pd.DataFrame) -> None:
    keys = [key for key in ("arm", "seed", "task", "step", "measure", "game") if key in rows]
    if len(repeats := rows[rows.duplicated(keys)]):
        again = repeats.iloc[0]
        first = rows[(rows[keys] == again[keys]).all(axis=1)].iloc[0]
        raise InputError(
            f'{again["place"]}: seed {again["seed"]} of "{again["arm"]}" is a duplicate. It '
            f"has a value at {first['place']}. Remove one, or name what tells them apart "
            "with --task-column, --step-column or --game-column."
        )


def _name_it(role: str, table: RawTable) -> str:
    return f"Name it with --{role}-column. The columns are {quoted(list(table.columns)[:40])}."


def _roles(table: RawTable, wanted: Wanted) -> dict[str, str]:
    """The column for each role that the table has. A wide table has none for the arm."""
    given = dict(wanted.given)
    is_wide = "arm" not in given and bool(table.matching(wanted.arms))
    if is_wide:
        given = {"arm": "", "value": ""} | given
    elif wanted.arms and "arm" not in given and not table.matching(["arm"]):
        arms = {folded(arm) for arm in wanted.arms}
        named = [c for c in table.columns if any(map(is_number, arms)) or not table.has_numbers(c)]
        holding = [c for c in named if arms <= set(map(folded, set(table.texts(c))))]
        if len(holding) == 1 and holding != table.matching(ROLES.names["seed"]):
            given["arm"] = holding[0]
    taken = table.matching([*wanted.arms, *wanted.measures])
    roles = ROLES.assign(table.columns, {"value": ""} | given, table.source, taken=taken)
    # Where no column names the measures, a measure that is asked for is a column of its own.
    if "measure" in roles or not wanted.measures:
        roles = ROLES.assign(table.columns, given, table.source, taken=taken)
    if "game" in roles and not ({"task", "game"} & wanted.given.keys() or "task" in roles):
        games = set(table.texts(roles["game"]))
        if not any(map(is_number, games)):  # Pong and Breakout, not the 1st and 2nd game.
            roles["task"] = roles.pop("game")
    if not is_wide and "arm" not in roles:
        raise InputError(
            f"{table.source}: no column is named {quoted(wanted.arms, 'or')}, and none holds "
            f"those arms. {_name_it('arm', table)}"
        )
    return roles


def _value_columns(table: RawTable, roles: dict[str, str], wanted: Wanted) -> dict[str, str]:
    """Each measure of a long table, and its column."""
    if "value" in roles:
        named = wanted.measures[0] if wanted.measures and "measure" not in roles else roles["value"]
        return {named: roles["value"]}
    if wanted.measures and "measure" not in roles:
        return {name: table.column(name) for name in wanted.measures}
    rest = [c for c in table.columns if c not in roles.values() and table.has_numbers(c)]
    rest = [c for c in rest if not re.fullmatch(r"column \d+|Unnamed: \d+", c)]
    if len(rest) != 1:
        raise InputError(f"{table.source}: which column has the scores? {_name_it('value', table)}")
    return {rest[0]: rest[0]}


def _without_summary_rows(
    table: RawTable, roles: dict[str, str], arms: Sequence[str]
) -> tuple[RawTable, list[Message]]:
    """Spreadsheets often have rows for the mean or the total. They are not runs."""
    labels = {
        next(iter(table.columns)),
        *(roles[r] for r in ("seed", "arm", "task", "step") if r in roles),
    }
    is_summary, words = np.zeros(len(table.lines), dtype=bool), []
    for column in sorted(labels):
        texts = table.texts(column)
        found = {t for t in set(texts) if _SUMMARY_ROW.fullmatch(folded(t))}
        if column == roles.get("arm"):
            found -= {text for text in found if folded(text) in map(folded, arms)}
        elif column not in (roles.get("seed"), roles.get("step")):
            # A task or a setting may well be called "max", but then it has more rows than one.
            averages = _AVERAGES if column == roles.get("task") else ()
            found = {t for t in found if (texts == t).sum() == 1 or folded(t) in averages}
        is_summary |= np.isin(texts, list(found))
        words += sorted(found)
    if is_summary.all():
        raise InputError(f"{table.source}: every row is a summary. Give one row for each run.")
    if not is_summary.any():
        return table, []
    place = table.where(is_summary.argmax())
    return table.take(~is_summary), [
        message("stats.summary_rows", words=quoted(words), place=place)
    ]


def _seeds(table: RawTable, column: str) -> tuple[np.ndarray, bool]:
    """The seeds, and whether they are the table's own. Names such as "run-a" are numbered."""
    if table.has_numbers(column):
        return table.integers(column), True
    distinct, codes = np.unique(table.labels(column), return_inverse=True)
    matches = [re.fullmatch(r"(?i)(?:seed|s)[ _=-]?(\d{1,18})", name) for name in distinct]
    if all(matches):
        return np.array([int(match[1]) for match in matches if match], dtype=np.int64)[codes], True
    return codes + 1, False
