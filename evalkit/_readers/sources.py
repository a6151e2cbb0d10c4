"""Whatever a user gives as results: files, folders, saved readings, studies, frames or arrays."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalkit._errors import InputError, choices, quoted
from evalkit._readers.assemble import gather
from evalkit._readers.column_roles import assign_roles
from evalkit._readers.discovery import find
from evalkit._readers.layouts import Layout
from evalkit._readers.logged import from_logs
from evalkit._readers.nested import from_nested
from evalkit._readers.options import Reading, Wanted, merged, several
from evalkit._readers.results import Runs
from evalkit._readers.roles import called, matching
from evalkit._readers.saved import SHARED, STUDY, Input, is_saved_reading, read_saved
from evalkit._readers.stacking import from_files
from evalkit._readers.tables import from_frame
from evalkit._readers.vocabulary import HEADER, POSITION
from evalkit._text import Message, Text, message

_One: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]
Source: TypeAlias = _One | Sequence[_One]


class StudyRuns(NamedTuple):
    """A finished study's runs: the columns arm, seed, task, step, measure and value, unscaled."""

    rows: pd.DataFrame
    labels: Mapping[str, Text]
    #: The measure that all its metrics use, if there is one.
    measure: str | None


def read_results(
    source: Source,
    reading: Reading,
    *,
    study: Callable[[str], StudyRuns] | None = None,
    **needs: Any,
) -> Runs:
    """Return the runs at the steps that were logged. `needs` has the fields that `Wanted` adds.

    `study` returns the runs of the study with a given name. A choice raises a `Question`.
    """
    sources: list[Any] = [*source] if isinstance(source, list | tuple) else [source]
    inputs, saved_arms = _inputs(sources, reading.chosen())
    needs = {"parsed": {}} | needs | {"arms": list(needs.get("arms") or saved_arms)}
    shared = {k: v for _, options in inputs for k, v in options.items() if k in SHARED}
    wanted = Wanted(**merged(shared, reading.chosen()), **needs)
    notes: list[Message] = []
    layouts, paths, labels = [], [], dict[str, Text]()
    for one, options in inputs:
        own = Wanted(**options, **needs)
        if isinstance(one, str) and one.startswith(STUDY) and study:
            if [other for other, _ in inputs if isinstance(other, str)].count(one) > 1:
                raise InputError(f"{one} is named twice. Name each source once.")
            rows, names, measure = own.once(one, partial(study, one.removeprefix(STUDY)))
            own = own if own.measure or "value" in own.given else replace(own, measure=measure)
            table = replace(from_frame(rows, one), lines=np.zeros(len(rows), np.int64))
            layouts.append(
                Layout(table=replace(table, from_pandas=False), wanted=own, sources=[one])
            )
            labels |= names
        elif isinstance(one, str):
            paths.append((Path(one), own))
        else:
            is_frame = isinstance(one, pd.DataFrame)
            table = (
                from_frame(one, "DataFrame") if is_frame else from_nested(one, "the arrays", own)
            )
            layouts.append(Layout(table=replace(table, decimal=own.mark), wanted=own, sources=[]))
    found = find(paths, notes) if paths else []
    logs = defaultdict(list)
    for log in (one for one in found if one.format and one.format.read):
        logs[id(log.format), log.pattern, repr(log.wanted)].append(log)
    layouts += map(from_logs, logs.values())
    layouts += from_files([one for one in found if not (one.format and one.format.read)])

    typed = tuple(os.fspath(one) for one in sources if _is_path(one))
    where = ", ".join(typed[:3]) or layouts[0].table.source
    kept = [layout for layout in layouts if assign_roles(layout)]
    for own in {repr(layout.wanted): layout.wanted for layout in layouts}.values():
        _refuse_unused_options(own, layouts, where)
    _refuse_missing_arms(wanted, layouts, kept, where)
    if left := [x for x in layouts if x not in kept and not x.offered]:
        files = [file for layout in left for file in layout.table.files.categories]
        notes += [message("reading.no_arm", count=len(files), file=files[0])] if files else []
    runs = gather(kept, wanted, notes)
    known = {name for layout in layouts for name in (*layout.used, *layout.arms, *layout.measures)}
    for name in {
        *(reading.rename or ()),
        *(n for _, o in inputs for n in o.get("rename", ())),
    } - known:
        raise InputError(
            f'{where}: there is nothing called "{name}" to rename. '
            + choices(name, sorted(known)[:40], "names")
        )
    return replace(
        runs,
        paths=typed,
        reading=wanted,
        inputs=tuple((str(Path(one)), options) for one, options in inputs if isinstance(one, str)),
        labels={arm: text for arm, text in labels.items() if (runs.rows["arm"] == arm).any()},
    )


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _inputs(sources: Sequence[Any], options: dict[str, Any]) -> tuple[list[Input], list[str]]:
    """Return each source with its options, and the arms that saved readings keep."""
    if not sources or not all(
        _is_path(s) or isinstance(s, Mapping | pd.DataFrame) for s in sources
    ):
        raise InputError("Give the results as paths, a DataFrame, or a dict of arrays by arm.")
    inputs: list[Input] = []
    arms: list[str] = []
    for one in sources:
        if is_saved_reading(one):
            saved, own_arms = read_saved(Path(one))
            inputs += [(path, merged(own, options)) for path, own in saved]
            arms += own_arms
        else:
            inputs.append((os.fspath(one) if _is_path(one) else one, options))
    return inputs, arms if len(sources) == 1 else []


def _refuse_unused_options(wanted: Wanted, layouts: Sequence[Layout], where: str) -> None:
    used = sorted({name for layout in layouts for name in layout.used})
    patterns = several(wanted.pattern)
    for pattern in (one for one in patterns if one not in used):
        raise InputError(
            f'{where}: the pattern "{pattern}" fits no path, column or name of a run. It must fit '
            "the whole of one, with * for the parts that do not matter."
        )
    columns = [name for name in used if name not in patterns]
    files = {
        n for x in layouts for file in x.table.files.categories for n in (file, Path(file).name)
    }
    for role in wanted.constant_roles:
        if not any(
            layout.roles.get(role) == role and role in layout.settings for layout in layouts
        ):
            raise InputError(
                f"{where}: --constant gives the {role} only where the results have none, and these "
                "have one. Use --rename, or leave it out."
            )
    for name in (*wanted.mentioned, *sorted((wanted.step_scale or {}).keys() - files)):
        if name not in (POSITION, HEADER, "spread") and not called([name], columns):
            raise InputError(
                f'{where}: there is no column "{name}". {choices(name, columns[:40], "columns")}'
            )
    if wanted.sheet and not any(
        file.lower().endswith((".xlsx", ".xlsm")) for x in layouts for file in (x.table.source,)
    ):
        raise InputError(f"{where}: --sheet is for a workbook, and this is none. Leave it out.")
    for key, values in (wanted.where or {}).items():
        offered = sorted({value for layout in layouts for value in layout.offered.get(key, ())})
        for value in several(values):
            if not any((key, value) in layout.obeyed for layout in layouts):
                raise InputError(
                    f'{where}: no run has {key}={value}. "{key}" has {quoted(offered[:40])}.'
                )


def _refuse_missing_arms(
    wanted: Wanted, layouts: Sequence[Layout], kept: Sequence[Layout], where: str
) -> None:
    held = {(x.wanted.rename or {}).get(arm, arm) for x in layouts for arm in x.arms} - {""}
    for arm in (arm for arm in wanted.arms if not matching([arm], held)):
        columns = quoted(list(layouts[0].table.columns)[:40])
        advice = choices(arm, sorted(held)[:40], "arms") if held else f"The columns are {columns}."
        raise InputError(
            f'{where}: there is no arm "{arm}". {advice} If paths or names have the arms, say '
            'where, as in --pattern "{arm}_seed{seed}".'
        )
    if not kept:
        chosen = " that --where keeps" if wanted.where else ""
        raise InputError(
            f"{where}: there are no scores in the rows{chosen}. No column has numbers for them."
        )
