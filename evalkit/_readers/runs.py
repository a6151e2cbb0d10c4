"""The output of a user's own trainer: finding its log, and reading it as one run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.formats import LOG_FORMATS, Log, LogFormat
from evalkit._readers.restarts import describe_restart, one_part
from evalkit._readers.roles import as_spelt, called


def read_run(
    folder: Path,
    name: str,
    path: str | None = None,
    *,
    measures: Sequence[str] = (),
    columns: Mapping[Any, str] | None = None,
    seed: int | None = None,
    may_repeat: bool = False,
) -> pd.DataFrame:
    """The run logged in `folder` in the format `name`, as rows of step, measure and value.

    `path` is a file, a folder or a glob within `folder`. `measures` are those that the plan needs,
    and `columns` names the column that has a role. A blank cell is a step that was not logged and
    has no row; NaN and infinity are kept, as they mean that the run diverged. A `seed` picks one
    run from a table of several. If its steps `may_repeat`, as after resuming, the later counts.
    """
    format, columns, files = LOG_FORMATS[name], columns or {}, log_files(folder, name, path)
    if not files:
        named = folder / (path or "")
        wanted = f'"{path}"' if path and not named.is_dir() else quoted(format.patterns, "or")
        raise InputError(f"{named if named.is_dir() else folder}: the run did not write {wanted}.")
    if format.read is None:
        from evalkit._readers.logs.table import read_table

        _require_one(files)
        runs, axis = [read_table(files[0], measures, columns, seed, may_repeat)], None
    elif columns.keys() - {"step"}:
        raise InputError(f'Logs in the format "{name}" have no columns. Only "step" can be named.')
    else:
        asked = [*measures, *filter(None, [axis := columns.get("step")])]
        groups = [files] if format.one_run else [[file] for file in files]
        runs = [log for own in groups for log in read_logs(own, format, asked)]
    if len(runs) != 1 or runs[0].rows.empty:
        problem = (
            f"{len(runs)} runs were logged, not one" if len(runs) > 1 else "no numbers were logged"
        )
        raise InputError(f"{files[0]}: {problem}.")
    if (rows := runs[0].rows)["step"].dtype != np.int64:
        rows = rows.astype({"step": np.int64})
    if "part" in rows:
        rows = _as_planned(rows, [*measures, *filter(None, [axis])], may_repeat, files[0])
    return on_axis(rows, axis, measures, str(files[0])) if axis else rows


def _as_planned(
    rows: pd.DataFrame, needed: Sequence[str], may_repeat: bool, file: Path
) -> pd.DataFrame:
    """Return each curve as one part. Unless the trainer resumes, one of several has no meaning."""
    broken = rows.loc[rows["part"] > 0, "measure"].unique()
    curves = {name: rows[rows["measure"] == name] for name in broken}
    for name in () if may_repeat else called(needed, broken) if needed else broken:
        raise InputError(
            f'{file}: in "{name}", {describe_restart(curves[name])}. Log one count of steps for '
            "the whole run. If the trainer goes back to its checkpoints, set resume = true."
        )
    resumed = [one_part(curve, "replace") for curve in curves.values() if may_repeat]
    return pd.concat([rows[~rows["measure"].isin(broken)], *resumed]).drop(columns="part")


def log_files(folder: Path, name: str, path: str | None) -> list[Path]:
    """Return the logs of the format `name` in `folder`, or at `path` within it."""
    if path is not None and (PurePath(path).anchor or ".." in PurePath(path).parts):
        raise InputError(f'The path "{path}" leaves the run\'s folder. Give one within it.')
    format, named = LOG_FORMATS[name], folder / (path or "")
    found: set[Path] = set()
    for match in [named] if named.exists() or not path else folder.glob(path):
        logs = [match] if match.is_file() else [f for f in files_under(match) if is_log(f, format)]
        found.update([file for file in logs if file.parent == match] or logs)
    return sorted(found)


def _require_one(files: Sequence[Path]) -> None:
    if len(files) > 1:
        raise InputError(f"{quoted(files)} could each be the run's log. Keep or name one.")


def read_logs(files: Sequence[Path], format: LogFormat, measures: Sequence[str]) -> list[Log]:
    """The runs that these files together record, each sorted by measure, part and step."""
    assert format.read is not None
    if not format.several_files:
        _require_one(files)
    if format.items:
        return list(format.read(files, measures))
    logs = []
    for log in format.read(files, measures):
        steps, names = log.rows["step"].to_numpy(), log.rows["measure"].astype(str).array
        steps = steps.astype(np.float64 if (steps % 1).any() else np.int64)
        parts = np.asarray(log.rows.get("part", np.zeros(len(steps))), np.int64)
        order = np.lexsort((steps, parts, pd.factorize(names, sort=True)[0]))
        values = log.rows["value"].to_numpy(np.float64)
        columns = {"step": steps[order], "measure": names[order], "value": values[order]}
        logs.append(replace(log, rows=pd.DataFrame(columns | {"part": parts[order]})))
    return logs


def on_axis(rows: pd.DataFrame, axis: str, measures: Sequence[str], source: str) -> pd.DataFrame:
    """The `measures`, at the steps that another measure gives."""
    name = as_spelt(axis, sorted({"step", *rows["measure"]}), "measure", source)
    if not (rows["measure"] == name).any():
        return rows
    kept = rows[rows["measure"].isin(measures)]
    steps = kept["step"].map(rows[rows["measure"] == name].set_index("step")["value"])
    if not (is_whole := (steps % 1 == 0)).all():
        raise InputError(
            f'{source}: "{name}" is not logged as a whole number at step '
            f"{kept['step'][~is_whole].iloc[0]}, so it cannot count the steps."
        )
    return kept.assign(step=steps.astype(np.int64))


def files_under(folder: Path) -> list[Path]:
    """The files at any depth, but for hidden ones and the artifacts of MLflow's runs."""
    found = []
    for here, folders, files in os.walk(folder):
        skipped = (
            {"artifacts", "mlartifacts"}
            if "meta.yaml" in files or "mlruns" in Path(here).parts[-3:]
            else ()
        )
        folders[:] = [name for name in folders if name[0] != "." and name not in skipped]
        found += [Path(here, name) for name in files if not name.startswith((".", "~$"))]
    return sorted(file for file in found if file.is_file())


def is_log(file: Path, format: LogFormat) -> bool:
    """A table that was gzipped counts only if it is not there as it was too."""
    name = file.name.lower()
    if name.endswith(".gz") and not file.with_suffix("").exists():
        name = name.removesuffix(".gz")
    is_named = any(fnmatch(name, pattern) for pattern in format.patterns)
    return is_named and (format.recognises is None or format.recognises(file))
