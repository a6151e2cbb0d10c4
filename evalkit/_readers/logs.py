"""One run's log, as its trainer wrote it, in rows of step, measure and value."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evalkit._errors import InputError, quoted
from evalkit._readers.arrays import read_arrays
from evalkit._readers.delimited import read_text, split_rows
from evalkit._readers.formats import LogFormat
from evalkit._readers.tables import RawTable, from_rows, open_table, parse_json, sniff

#: What people call the x axis, most usual first.
STEP_NAMES = (
    *("step", "steps", "global_step", "timestep", "timesteps", "time/total_timesteps"),
    *("total_timesteps", "env_steps", "frame", "frames", "iteration", "epoch", "checkpoint"),
    *("episode", "episodes", "_step"),
)


class Log(NamedTuple):
    rows: pd.DataFrame
    #: What a step counts: "steps" or "episodes".
    unit: str = "steps"


def read_log(files: Sequence[Path], format: LogFormat) -> Log:
    """The run that these files together record, sorted by measure and step."""
    if len(files) > 1 and format not in ("sb3-monitor", "tensorboard"):
        raise InputError(f"{quoted(files)} could each be the run's log. Keep or name one.")
    rows, unit = _READERS[format](files)
    if rows.empty:
        raise InputError(f"{files[0]}: no numbers were logged.")
    rows = rows.astype({"step": np.int64, "measure": str, "value": np.float64})
    return Log(rows.sort_values(["measure", "step"], ignore_index=True), unit)


def step_unit(column: str) -> str:
    return "episodes" if "episode" in column.lower() else "steps"


def mean_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean value of each group. Unlike pandas' own, it keeps a NaN, which marks divergence."""
    marked = rows.assign(nan=rows["value"].isna()).groupby(keys, observed=True)
    return marked["value"].mean().mask(marked["nan"].any()).reset_index()


def _long(steps: ArrayLike, measures: Mapping[str, ArrayLike]) -> pd.DataFrame:
    parts = [pd.DataFrame({"step": steps, "measure": k, "value": v}) for k, v in measures.items()]
    return pd.concat(parts, ignore_index=True)


def _table(files: Sequence[Path]) -> Log:
    table = open_table(files[0], expect=STEP_NAMES)
    axis = next((found[0] for name in STEP_NAMES if (found := table.matching([name]))), None)
    steps = table.integers(axis := axis or table.column("step"))
    if (steps < 0).any():
        raise InputError(f"{table.where(steps.argmin())}: a step cannot be negative.")
    measures = [name for name in table.columns if name != axis and table.has_numbers(name)]
    if not measures:
        raise InputError(f'{files[0]}: there is no column of numbers besides "{axis}".')
    rows = _long(steps, {name: table.numbers(name) for name in measures})
    rows = rows[~np.concatenate([table.blank(name) for name in measures])].drop_duplicates()
    if len(again := rows[rows.duplicated(["step", "measure"])]):
        raise InputError(
            f'{table.where(again.index[0] % len(steps))}: "{again["measure"].iloc[0]}" has another '
            f"value at step {again['step'].iloc[0]}. Write each step once, and a file for each run."
        )
    return Log(rows, step_unit(axis))


def _monitors(files: Sequence[Path]) -> Log:
    """Each sub-environment has a file. The run's steps add up in the order that episodes ended."""
    if len(folders := sorted({file.parent for file in files})) > 1:
        raise InputError(
            f"There are monitor logs in {quoted(folders)}, which may be training and evaluation. "
            "Name the one folder that holds the run's."
        )
    episodes = []
    for file in files:
        start, table = _monitor(file)
        seconds, lengths = table.numbers(table.column("t")), table.integers(table.column("l"))
        if (wrong := ~(np.diff(seconds, prepend=-np.inf) >= 0) | (lengths < 1)).any():
            raise InputError(
                f"{table.where(wrong.argmax())}: the time goes back or the episode has no length, "
                "as when a second run is appended to a log. Keep each run in a file of its own."
            )
        if (blank := table.blank(table.column("r"))).any():
            raise InputError(f"{table.where(blank.argmax())}: the episode has no return.")
        known = table.matching("rlt")
        extra = [n for n in table.columns if n not in known and table.has_numbers(n)]
        episodes.append(
            pd.DataFrame(
                {name: table.numbers(name) for name in extra if not table.blank(name).any()}
                | {"reward": table.numbers(table.column("r")), "length": lengths},
                index=start + seconds,
            )
        )
    merged = pd.concat([e for e in episodes if len(e)] or episodes, join="inner")
    merged = merged.sort_index(kind="stable").reset_index(drop=True)
    return Log(_long(merged["length"].cumsum(), dict(merged.items())))


def _monitor(file: Path) -> tuple[float, RawTable]:
    sniff(file)
    first, _, rest = read_text(file).partition("\n")
    header = parse_json(first[1:], file) if first.startswith("#") else None
    if not isinstance(header, dict) or not isinstance(header.get("t_start"), int | float):
        raise InputError(
            f'{file}:1: a monitor log starts with #{{"t_start": …}} and then the header r,l,t. '
            "Without them, this may be only the end of a run."
        )
    rows, _ = split_rows("\n" + rest, file)
    return header["t_start"], from_rows(rows, str(file), expect="rlt")


def _evaluations(files: Sequence[Path]) -> Log:
    """The mean over each evaluation's episodes: the seed is the unit, not the episode."""
    arrays = read_arrays(files[0])
    steps = arrays.get("timesteps", np.empty((0, 0)))
    names = {"results": "reward", "ep_lengths": "length", "successes": "success"}
    found = {name: arrays[key] for key, name in names.items() if key in arrays}
    if (
        "reward" not in found
        or steps.ndim != 1
        or not (np.diff(steps, prepend=-1) > 0).all()
        or any(values.shape[:1] != steps.shape or not values.size for values in found.values())
    ):
        raise InputError(
            f'{files[0]}: EvalCallback writes rising "timesteps", and a row of "results" for each. '
            "This archive does not hold that."
        )
    return Log(_long(steps, {k: v.reshape(len(steps), -1).mean(axis=1) for k, v in found.items()}))


def _tensorboard(files: Sequence[Path]) -> Log:
    """Values that one file gives for one step are averaged. A restart's replace earlier ones."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("Reading TensorBoard logs needs it: pip install tensorboard") from None
    scalars = []
    for file in files:
        began = None
        for event in EventFileLoader(str(file)).Load():
            began = event.wall_time if began is None else began
            for entry in event.summary.value:
                if not entry.tensor.tensor_shape.dim and entry.HasField("tensor"):
                    value = make_ndarray(entry.tensor)
                    if value.dtype.kind in "biuf":
                        scalars.append(
                            (began, str(file.parent), event.step, entry.tag, float(value))
                        )
    keys = ["began", "folder", "step", "measure"]
    rows = mean_by(pd.DataFrame(scalars, columns=[*keys, "value"]).astype({"value": float}), keys)
    rows = rows.drop_duplicates(keys[1:], keep="last")
    if len(clash := rows[rows.duplicated(keys[2:], keep=False)]):
        raise InputError(
            f'{quoted(clash["folder"].unique())} each log "{clash["measure"].iloc[0]}" at the same '
            "steps, so they are different runs. Name the one folder that holds this run's."
        )
    return Log(rows[["step", "measure", "value"]])


_READERS: dict[LogFormat, Callable[[Sequence[Path]], Log]] = {
    "table": _table,
    "rlcard": _table,
    "sb3-monitor": _monitors,
    "sb3-evaluations": _evaluations,
    "tensorboard": _tensorboard,
}
