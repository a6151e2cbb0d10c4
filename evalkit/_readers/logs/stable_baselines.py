"""Stable-Baselines3's monitor logs, and what its EvalCallback writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.arrays import read_arrays
from evalkit._readers.curves import long_rows
from evalkit._readers.delimited import parse_delimited, read_text
from evalkit._readers.files import sniff
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.records import parse_json
from evalkit._readers.tables import RawTable, from_grid


def _monitors(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """Each sub-environment has a file. The run's steps add up in the order that episodes ended."""
    if len(folders := sorted({file.parent for file in files})) > 1:
        raise InputError(
            f"There are monitor logs in {quoted(folders)}, which may be training and evaluation. "
            "Name the one folder that holds the run's."
        )
    episodes = []
    for file in files:
        header, table = _monitor(file)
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
        extra += filter(table.has_truths, table.matching(measures))
        episodes.append(
            pd.DataFrame(
                {name: table.numbers(name) for name in extra if not table.blank(name).any()}
                | {"reward": table.numbers(table.column("r")), "length": lengths},
                index=header["t_start"] + seconds,
            )
        )
    settings = {} if header.get("env_id") in (None, "None") else {"env_id": header["env_id"]}
    merged = pd.concat([e for e in episodes if len(e)] or episodes, join="inner")
    merged = merged.sort_index(kind="stable").reset_index(drop=True)
    yield Log(long_rows(merged["length"].cumsum(), dict(merged.items())), settings=settings)


def _monitor(file: Path) -> tuple[dict[str, Any], RawTable]:
    sniff(file)
    first, _, rest = read_text(file).partition("\n")
    header = parse_json(first[1:], file) if first.startswith("#") else None
    if not isinstance(header, dict) or not isinstance(header.get("t_start"), int | float):
        raise InputError(
            f'{file}:1: a monitor log starts with #{{"t_start": …}} and then the header r,l,t. '
            "Without them, this may be only the end of a run."
        )
    grid, _ = parse_delimited(f"\n{rest}".encode(), file)
    return header, from_grid(grid, str(file), expect="rlt")


def _evaluations(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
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
    yield Log(
        long_rows(steps, {k: v.reshape(len(steps), -1).mean(axis=1) for k, v in found.items()})
    )


MONITOR = LogFormat(
    patterns=("*monitor.csv",),
    read=_monitors,
    several_files=True,
    default_measure="reward",
    irregular=True,
)
EVALUATIONS = LogFormat(patterns=("evaluations.npz",), read=_evaluations, default_measure="reward")
