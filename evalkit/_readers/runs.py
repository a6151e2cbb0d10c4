"""The output of a user's own trainer: finding it, and putting it on the plan's grid of steps."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import get_args

import numpy as np
import pandas as pd

from evalkit._errors import InputError, choices, quoted
from evalkit._readers.curves import mean_by
from evalkit._readers.formats import LOG_FORMATS, GridRule, Log, LogFormat


def read_run(folder: Path, name: str, path: str | None = None) -> pd.DataFrame:
    """The run logged in `folder` in the format `name`, as rows of step, measure and value.

    `path` is a file, a folder or a glob within `folder`. A blank cell is a step that was not
    logged and has no row; NaN and infinity are kept, as they mean that the run diverged.
    Stable-Baselines3's logs give the measures "reward" and "length", and RLCard's "reward".
    """
    if path is not None and (PurePath(path).anchor or ".." in PurePath(path).parts):
        raise InputError(f'The path "{path}" leaves the run\'s folder. Give one within it.')
    format, named = LOG_FORMATS[name], folder / (path or "")
    files: set[Path] = set()
    for match in [named] if named.exists() or not path else folder.glob(path):
        files.update([match] if match.is_file() else log_files(match, format, nearest=True))
    if not files:
        wanted = f'"{path}"' if path and not named.is_dir() else quoted(format.patterns, "or")
        raise InputError(f"{named if named.is_dir() else folder}: the run did not write {wanted}.")
    return read_log(sorted(files), format).rows


def read_log(files: Sequence[Path], format: LogFormat) -> Log:
    """The run that these files together record, sorted by measure and step."""
    if len(files) > 1 and not format.several_files:
        raise InputError(f"{quoted(files)} could each be the run's log. Keep or name one.")
    rows, unit = format.read(files)
    if rows.empty:
        raise InputError(f"{files[0]}: no numbers were logged.")
    rows = rows.astype({"step": np.int64, "measure": str, "value": np.float64})
    return Log(rows.sort_values(["measure", "step"], ignore_index=True), unit)


def log_files(folder: Path, format: LogFormat, *, nearest: bool = False) -> list[Path]:
    """A format's files at any depth; with `nearest`, only `folder`'s own if it has any."""
    files = sorted(
        file
        for file in folder.rglob("*")
        if any(fnmatch(file.name.lower(), pattern) for pattern in format.patterns)
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and file.is_file()
    )
    return [file for file in files if nearest and file.parent == folder] or files


def onto_grid(rows: pd.DataFrame, steps: Iterable[int], rule: GridRule) -> pd.DataFrame:
    """One run's rows, with each measure at each of `steps` and nowhere else.

    A step's window runs from just after the step before it up to the step itself. "exact" takes the
    value logged at the step, "last" the window's latest and "mean" its mean. Nothing is carried
    over or extrapolated: an empty window, or a run that ends early, is refused.
    """
    if rule not in get_args(GridRule):
        raise InputError(f'There is no rule "{rule}". {choices(rule, get_args(GridRule), "rules")}')
    grid = np.unique(np.fromiter(steps, np.int64))
    if rows.empty or not len(grid):
        raise InputError("There is nothing to put on the grid: no values, or no steps.")
    if (end := rows["step"].max()) < grid[-1]:
        raise InputError(
            f"The log ends at step {end}, before the last checkpoint at {grid[-1]}. "
            "Train a little longer, or end the checkpoints earlier."
        )
    kept = rows["step"].isin(grid) if rule == "exact" else rows["step"] <= grid[-1]
    inside = rows[kept].sort_values("step", kind="stable")
    inside = inside.assign(step=grid[np.searchsorted(grid, inside["step"])])
    keys = ["measure", "step"]
    placed = mean_by(inside, keys) if rule == "mean" else inside.drop_duplicates(keys, keep="last")
    for measure in rows["measure"].unique():
        if len(gaps := np.setdiff1d(grid, placed.loc[placed["measure"] == measure, "step"])):
            raise InputError(
                f'"{measure}" was not logged at step {gaps[0]}. Log it at every checkpoint, or use '
                'the rule "last" or "mean".'
                if rule == "exact"
                else f'"{measure}" was not logged in the window that ends at step {gaps[0]}. '
                "Log it more often, or space the checkpoints more widely."
            )
    return placed.sort_values(keys, ignore_index=True)[["step", "measure", "value"]]
