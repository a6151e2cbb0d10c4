"""Whatever a user gives to `compare`: a table, arrays, a W&B export or a folder of logs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.arrays import read_arrays
from evalkit._readers.curves import step_unit
from evalkit._readers.delimited import read_text
from evalkit._readers.formats import LOG_FORMATS
from evalkit._readers.layouts import (
    ROLES,
    from_table,
    keep_named,
    match_names,
    refuse_repeats,
)
from evalkit._readers.options import Reading, Wanted
from evalkit._readers.results import Runs
from evalkit._readers.runs import log_files, read_log
from evalkit._readers.tables import RawTable, from_frame, open_table, parse_json, sniff
from evalkit._text import message

Source: TypeAlias = (
    str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame | Mapping[str, Any]
)

#: ARM/SEED, ARM/TASK/SEED or ARM_SEED, where the seed may be written 3, s3, seed3 or seed=3.
_USUAL_NAME = re.compile(
    r"(?i)(?P<arm>[^/]+?)(?:/(?P<task>[^/]+?))??"
    r"[/_ ,-]+(?:(?:seed|run|s)[_ =-]?)?(?P<seed>\d+)(?:/\D*)?"
)
_FIELDS = {"arm": "[^/]+?", "task": "[^/]+?", "seed": r"\d+"}


class _Run(NamedTuple):
    arm: str
    seed: int
    task: str


def read_results(
    source: Source,
    reading: Reading,
    *,
    arms: Sequence[str] = (),
    also: Sequence[str] = (),
    curves: bool = False,
) -> Runs:
    """The runs of `arms`, or of all arms, at the steps that were logged.

    `also` has measures besides the reading's own. `curves` says that the user asked for something
    that only a curve has.
    """
    measures = [name for name in (reading.measure, *also) if name]
    wanted = Wanted(**vars(reading), arms=arms, measures=measures, curves=curves)
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    runs = _read(source, wanted, wanted.format, wanted.sheet, wanted.mark)
    paths = (os.fspath(source),) if isinstance(source, str | os.PathLike) else ()
    if absent := [arm for arm in arms if arm not in set(runs.rows["arm"])]:
        raise InputError(f'{"".join(paths) or "The results"}: the arm "{absent[0]}" has no values.')
    return replace(runs, rows=runs.rows.assign(blank=False), paths=paths)


def _read(
    source: Source, wanted: Wanted, format: str | None, sheet: str | None, decimal: str | None
) -> Runs:
    if isinstance(source, Mapping):
        return _from_arrays(source, wanted, "the arrays")
    if isinstance(source, pd.DataFrame):
        table = from_frame(source, "DataFrame")
    elif not isinstance(source, str | os.PathLike):
        raise InputError("Give the results as a path, a DataFrame, or a dict of arrays by arm.")
    elif (path := Path(source)).is_dir():
        return _from_folder(path, wanted, format)
    elif path.suffix.lower() == ".npz":
        return _from_arrays(read_arrays(path), wanted, str(path))
    elif (arrays := _json_arrays(path)) is not None:
        return _from_arrays(arrays, wanted, str(path))
    else:
        expect = [*ROLES.known, *wanted.given.values()]
        table = open_table(path, expect=expect, sheet=sheet)
    table = replace(table, decimal=decimal)
    is_chart = any(" - " in name and name.upper().endswith("__MIN") for name in table.columns)
    return _from_chart(table, wanted) if is_chart else from_table(table, wanted)


def _json_arrays(path: Path) -> Mapping[str, Any] | None:
    """The content of a .json file that is one object, as rliable's scores are published."""
    if path.suffix.lower() != ".json" or sniff(path) != "text":
        return None
    text = read_text(path).strip()
    is_one_object = text.startswith("{") and not re.search(r"}\s*\n\s*{", text)
    return parse_json(text, path) if is_one_object else None


def _from_arrays(arrays: Mapping[str, Any], wanted: Wanted, source: str) -> Runs:
    """rliable's form: for each arm, runs × tasks (× steps), or ``{task: runs}``."""
    by_name, parts, stepped = {str(name): value for name, value in arrays.items()}, [], False
    names = match_names(arms := wanted.arms or list(by_name), list(by_name), "arm", source)
    for arm, name in zip(arms, names, strict=True):
        try:
            tasks = _by_task(by_name[name])
        except (TypeError, ValueError) as error:
            raise InputError(
                f'{source}: "{name}" must be runs × tasks of numbers, or a dict of runs by task '
                f"({error})."
            ) from None
        for task, runs in tasks.items():
            stepped |= runs.ndim == 2
            curves = runs.reshape(len(runs), -1)
            seeds, steps = np.nonzero(~np.ma.getmaskarray(curves))
            part = {"arm": arm, "seed": seeds, "task": task, "step": steps, "place": source}
            parts.append(pd.DataFrame(part | {"value": curves.compressed()}))
    rows = pd.concat(parts, ignore_index=True).assign(measure=next(iter(wanted.measures), "score"))
    unit = "steps" if stepped else None
    return Runs(rows=rows, step_unit=unit, pairable=False, real_seeds=False)


def _by_task(scores: Any) -> dict[str, np.ma.MaskedArray]:
    tasks: dict[str, np.ma.MaskedArray]
    array: np.ma.MaskedArray
    if isinstance(scores, Mapping | pd.DataFrame):
        tasks = {str(task): np.ma.asarray(runs, dtype=float) for task, runs in scores.items()}
    elif (array := np.ma.asarray(scores, dtype=float)).ndim < 2:
        tasks = {"": array}
    else:
        width = len(str(array.shape[1] - 1))
        tasks = {f"{task:0{width}}": array[:, task] for task in range(array.shape[1])}
    if not tasks or any(runs.ndim not in (1, 2) or not runs.size for runs in tasks.values()):
        raise ValueError("it is empty, or has too many or too few axes")
    return tasks


def _from_chart(table: RawTable, wanted: Wanted) -> Runs:
    """A Weights & Biases chart export: the x column, then RUN - KEY with its __MIN and __MAX."""
    lines = [c for c in table.columns if " - " in c and not c.upper().endswith(("__MIN", "__MAX"))]
    axis = wanted.given.get("step") or next((c for c in table.columns if " - " not in c), "Step")
    steps, parts, runs = table.integers(table.column(axis)), [], dict[_Run, str]()
    for column in lines:
        name, key = column.rsplit(" - ", 1)
        if key.lower() == "_step":
            continue
        values, logged = table.numbers(column), ~table.blank(column)
        for bound in table.matching([f"{column}__MIN", f"{column}__MAX"]):
            if (differs := np.abs(table.numbers(bound) - values) > 1e-9 * np.abs(values)).any():
                raise InputError(
                    f'{table.where(differs.argmax())}: "{column}" differs from "{bound}", so it is '
                    "a mean over a group of runs or steps, not per-seed data. Turn off grouping "
                    "and smoothing in the chart, and export it again."
                )
        run = _parse_name(name, next(iter(wanted.patterns), None))
        if run is None:
            raise _unnamed(table.source, name, next(iter(wanted.patterns), None))
        if runs.setdefault(run, name) != name:
            raise InputError(
                f'{table.source}: "{runs[run]}" and "{name}" are both seed {run.seed} of '
                f'"{run.arm}". Keep one, or tell them apart with --pattern.'
            )
        places = [table.where(row) for row in np.flatnonzero(logged)]
        part = {"step": steps[logged], "measure": key, "value": values[logged], "place": places}
        if not logged.any():
            part = {"step": steps[:1], "measure": key, "value": np.nan, "place": table.source}
        parts.append(pd.DataFrame(part).assign(**run._asdict()))
    if not parts:
        raise InputError(f"{table.source}: the export holds no run's values.")
    rows = keep_named(pd.concat(parts, ignore_index=True), "arm", wanted.arms, table.source)
    rows = keep_named(rows, "measure", wanted.measures, table.source)
    refuse_repeats(rows)
    return Runs(rows=rows, step_unit=step_unit(axis))


def _from_folder(folder: Path, wanted: Wanted, format: str | None) -> Runs:
    """A folder for each run, whose path gives the arm and the seed."""
    formats = {name: LOG_FORMATS[name] for name in ([format] if format else LOG_FORMATS.names())}
    found = {name: files for name, one in formats.items() if (files := log_files(folder, one))}
    if not found:
        names = [pattern for one in formats.values() for pattern in one.patterns]
        raise InputError(f"{folder}: no file in this folder is named {quoted(names, 'or')}.")
    format = next(iter(found))
    default = [name for name in [formats[format].default_measure] if name]
    notes = (
        [message("stats.format_chosen", format=format, formats=quoted(found))]
        if len(found) > 1
        else []
    )

    runs: dict[_Run, list[Path]] = {}
    for file in found[format]:
        inside = file.relative_to(folder)
        names = [inside.parent.as_posix()]
        if next(iter(wanted.patterns), None):
            names.append(inside.as_posix())
        elif "seed" in file.name.lower():
            names.insert(0, inside.as_posix().removesuffix("monitor.csv").rstrip("._"))
        run = next(
            filter(None, (_parse_name(name, next(iter(wanted.patterns), None)) for name in names)),
            None,
        )
        if run is None:
            raise _unnamed(str(folder), inside.as_posix(), next(iter(wanted.patterns), None))
        runs.setdefault(run, []).append(file)
    arms = match_names(wanted.arms, sorted({run.arm for run in runs}), "arm", str(folder))

    parts, units = [], dict[str, Path]()
    for run, files in runs.items():
        if wanted.arms and run.arm not in arms:
            continue
        rows, unit = read_log(files, formats[format])
        units.setdefault(unit, files[0])
        rows = keep_named(rows, "measure", wanted.measures or default, str(files[0]))
        parts.append(rows.assign(**run._asdict(), place=str(files[0])))
    if len(units) > 1:
        raise InputError(
            f"{units['episodes']} counts episodes and {units['steps']} counts time steps. "
            "Curves on different axes cannot be compared: log both arms the same way."
        )
    rows = keep_named(pd.concat(parts, ignore_index=True), "arm", wanted.arms, str(folder))
    rows = keep_named(rows, "measure", wanted.measures, str(folder))
    return Runs(
        rows=rows,
        step_unit=next(iter(units)),
        irregular=formats[format].irregular,
        notes=tuple(notes),
    )


def _parse_name(name: str, pattern: str | None) -> _Run | None:
    match = (_compiled(pattern) if pattern else _USUAL_NAME).fullmatch(name)
    if not match or not match["arm"] or not re.fullmatch(r"\d{1,18}", match["seed"] or ""):
        return None
    return _Run(match["arm"], int(match["seed"]), match.groupdict().get("task") or "")


def _compiled(pattern: str) -> re.Pattern[str]:
    """A template such as ``{task}/{arm}_{seed}_*``, or a regular expression with those groups."""
    expression = pattern
    if "(?P<" not in pattern:
        meanings = {f"{{{k}}}": f"(?P<{k}>{v})" for k, v in _FIELDS.items()} | {"*": ".*?"}
        parts = re.split(r"(\{arm\}|\{task\}|\{seed\}|\*)", pattern)
        expression = "".join(meanings.get(part) or re.escape(part) for part in parts)
    try:
        compiled = re.compile(expression)
    except re.error as error:
        raise InputError(f'The pattern "{pattern}" cannot be read: {error}.') from None
    if not {"arm", "seed"} <= compiled.groupindex.keys():
        raise InputError(f'The pattern "{pattern}" needs both {{arm}} and {{seed}}.')
    return compiled


def _unnamed(source: str, name: str, pattern: str | None) -> InputError:
    problem = f'does not match the pattern "{pattern}"' if pattern else "does not show arm and seed"
    return InputError(
        f'{source}: the name "{name}" {problem}. Say where they are, as in '
        '--pattern "{arm}_seed{seed}" (* stands for anything, and {task} for the task).'
    )
