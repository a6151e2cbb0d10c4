"""What reading a user's results gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evalkit._text import Message

RUN = ["arm", "seed", "task"]
CURVE = [*RUN, "step", "measure", "value"]


@dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs of the arms that were asked for."""

    #: The columns of `CURVE`; `blank`, true where a NaN stands for an empty cell; and the
    #: `file` and `line` for `place_of`.
    rows: pd.DataFrame
    #: The paths that were given. Empty for results in memory.
    paths: tuple[str, ...] = ()
    #: None if the data have no steps.
    step_unit: str | None = None
    #: False where runs are only numbered, so that a number means nothing across arms.
    pairable: bool = True
    #: False where the seed column holds numbers of ours.
    real_seeds: bool = True
    #: Episode logs, whose steps never agree from run to run.
    irregular: bool = False
    #: The first says what was read.
    notes: tuple[Message, ...] = ()

    @property
    def source(self) -> str | None:
        return ", ".join(self.paths) or None


def place_of(row: Mapping[str, Any] | pd.Series) -> str:
    """The file and line that one of `Runs.rows` came from."""
    return f"{row['file']}:{row['line']}" if row["line"] else row["file"]


def describe_run(run: Mapping[str, Any] | pd.Series) -> str:
    """A run's name for a message."""
    task = f' on the task "{run["task"]}"' if run["task"] else ""
    return f'seed {run["seed"]} of "{run["arm"]}"{task}'
