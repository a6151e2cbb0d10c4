"""Tables with a column for each run, such as Weights & Biases' chart exports, made long."""

import re
from collections.abc import Mapping

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.cells import refuse_too_many
from evalkit._readers.names import Name, by_pattern, guess, labelled_seed, without_numbers
from evalkit._readers.options import Wanted
from evalkit._readers.tables import RawTable
from evalkit._readers.vocabulary import ROLES
from evalkit._text import Message, message

RUN_NAME = "column name"
_BOUNDS = ("__MIN", "__MAX")


def by_run(
    table: RawTable, wanted: Wanted, name: Name
) -> tuple[RawTable, dict[str, str], list[Message]]:
    """The table made long, and the roles that this settles; or else the table as it is."""
    if any(" - " in column and column.upper().endswith("__MIN") for column in table.columns):
        return _chart(table, wanted)
    if name.is_one_run or wanted.given.get("seed") or wanted.given.get("value"):
        return table, {}, []
    for pattern in wanted.patterns:
        if found := {c: one for c in table.columns if (one := by_pattern(pattern, c))}:
            return *_long(table, found, {}), []
    columns = [column for column in table.columns if labelled_seed(column) is not None]
    if len(columns) < 2 or table.matching([*wanted.arms, *ROLES.names["seed"]]):
        return table, {}, []
    names = dict(zip(columns, guess(columns, wanted.arms), strict=True))
    has_arm = name.arm is not None or ROLES.candidates("arm", table.columns)
    if has_arm and not (wanted.arms and any(one.arm in wanted.arms for one in names.values())):
        # What is left of loss_seed0 and return_seed0 is the measure.
        rests = {
            c: without_numbers(re.sub(r"(?i)(seed|run|trial|s)[ _#=-]?\d+.*", "", c)) for c in names
        }
        names = {
            c: Name(seed=labelled_seed(c), measure=rest.strip(":./") or None)
            for c, rest in rests.items()
        }
    return *_long(table, names, {}), []


def _long(
    table: RawTable, names: Mapping[str, Name], logged: Mapping[str, np.ndarray]
) -> tuple[RawTable, dict[str, str]]:
    """`logged` has the rows to keep of a column, where that is not all of them."""
    rows = [logged.get(column, np.arange(len(table.lines))) for column in names]
    which = np.repeat(np.arange(len(names)), [*map(len, rows)])
    rest = table.without(names)
    refuse_too_many(len(which) * (len(rest.columns) + 1), table.source)
    values = [
        np.ma.MaskedArray(table.numbers(column), table.blank(column))[kept]
        for column, kept in zip(names, rows, strict=True)
    ]
    roles = {"value": f"value in {RUN_NAME}"}
    added = {roles["value"]: np.ma.concatenate(values)}
    for field in ("arm", "task", "measure", "run", "seed", "rest"):
        cells = np.array([getattr(one, field) for one in names.values()], dtype=object)
        if not (blank := np.array([cell in (None, "") for cell in cells])).all():
            added[f"{field} in {RUN_NAME}"] = np.ma.MaskedArray(cells, blank)[which]
            if field != "rest":
                roles["seed" if field == "run" else field] = f"{field} in {RUN_NAME}"
    if "arm" in roles:
        long = rest.take(np.concatenate(rows)).adding(added)
        return long.take(~long.blank(roles["arm"])), roles
    return rest.take(np.concatenate(rows)).adding(added), roles


def _chart(table: RawTable, wanted: Wanted) -> tuple[RawTable, dict[str, str], list[Message]]:
    """The x column, then RUN - KEY with its __MIN and __MAX."""
    lines = {
        column: column.rsplit(" - ", 1)
        for column in table.columns
        if " - " in column and not column.upper().endswith((*_BOUNDS, " - _STEP"))
    }
    if not lines:
        raise InputError(f"{table.source}: the export holds no run's values.")
    runs = list(dict.fromkeys(run for run, _ in lines.values()))
    named: dict[str, Name | None] = dict(zip(runs, guess(runs, wanted.arms), strict=True))
    for pattern in wanted.patterns:
        if any(matched := [by_pattern(pattern, run) for run in runs]):
            named = dict(zip(runs, matched, strict=True))
    names, logged, notes = {}, {}, []
    for column, (run, key) in lines.items():
        one, values = named[run], table.numbers(column)
        for bound in table.matching(column + suffix for suffix in _BOUNDS):
            if (differs := np.abs(table.numbers(bound) - values) > 1e-9 * np.abs(values)).any():
                # A group's line is titled "setting: value". A run's is bucketed along x.
                if ": " in run or not (one and one.is_one_run):
                    raise InputError(
                        f'{table.where(differs.argmax())}: "{column}" differs from "{bound}" and '
                        "names no single run, so it is a mean over a group, not per-seed data. "
                        "Turn off grouping in the chart, and export it again. If it is one run, "
                        'say where its name has the seed, as in --pattern "{arm}_{seed}".'
                    )
                notes = [message("reading.bucketed")]
        if one and one.arm and one.is_one_run:
            names[column] = Name(one.arm, one.task, one.seed, one.run, key, one.rest)
            filled = np.flatnonzero(~table.blank(column))
            logged[column] = filled if len(filled) else np.arange(1)
        elif (one and one.arm) or not any(other and other.arm for other in named.values()):
            raise InputError(
                f'{table.source}: the name "{run}" does not show arm and seed. Say where they are, '
                'as in --pattern "{arm}_seed{seed}" (* stands for anything, {task} for the task, '
                "and {run} for a name in place of a seed)."
            )
    axes = [column for column in table.columns if " - " not in column]
    axis = table.column(wanted.given.get("step") or next(iter(axes), "Step"))
    table = table.without([c for c in table.columns if c not in (*names, *axes, axis)])
    if notes:  # A bucket's x is the mean of its steps.
        table = table.adding({axis: np.round(table.numbers(axis))})
    long, roles = _long(table, names, logged)
    return long, roles | {"step": axis}, notes
