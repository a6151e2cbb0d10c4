"""What reading a user's results gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._readers.options import Reading, Wanted
from evalkit._text import Message, Text

RUN = ["arm", "seed", "task"]
CURVE = [*RUN, "step", "measure", "value"]
#: The step of a final score that is read beside curves.
NO_STEP = -(2**62)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """How some files with the same columns were read."""

    sources: tuple[str, ...]
    files: tuple[str, ...]
    #: By role: its column, why that column has it, and the column's first values.
    roles: Mapping[str, str]
    reasons: Mapping[str, str]
    examples: Mapping[str, Sequence[Any]]
    #: The score's name in these files.
    measure: str
    unused: tuple[str, ...]
    reading: Reading


@dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs of the arms that were asked for."""

    #: The columns of `CURVE`; `blank`, true where a NaN stands for an empty cell; and the
    #: `file` and `line` for `place_of`. Published means also have `sd` and `n`, and items have
    #: `item`, `repeat` and `cluster`.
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
    choices: tuple[Choices, ...] = ()
    #: The options that apply to all the runs, and each source that has a name with its own.
    reading: Wanted = field(default_factory=Wanted)
    inputs: tuple[tuple[str, dict[str, Any]], ...] = ()
    #: What studies call their arms.
    labels: Mapping[str, Text] = field(default_factory=dict)
    #: What a checkpoint's score is, if it is not a value that was logged at that step.
    window: Message | None = None
    #: In a sweep, each setting is an arm of `rows`. By its name: its true arm, and its values.
    settings: Mapping[str, tuple[str, Mapping[str, Any]]] = field(default_factory=dict)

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


def key_of(rows: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.int64]:
    """Return a number for each row, which sorts as those columns do."""
    key, size = np.zeros(len(rows), np.int64), 1
    for column in columns:
        cells = rows[column]
        if cells.dtype == "category" and len(cells.cat.categories) == 1:
            continue
        codes = (cells.cat.codes if cells.dtype == "category" else cells).to_numpy()
        if codes.dtype.kind == "f":
            codes = pd.factorize(codes, sort=True)[0]
        low = int(codes.min(initial=0))
        if (count := int(codes.max(initial=0)) - low + 1) > 2**31:
            codes, low, count = pd.factorize(codes, sort=True)[0], 0, len(rows)
        if size * count >= 2**63:
            key, size = pd.factorize(key, sort=True)[0], len(rows)
        key *= count
        key += codes
        if low:
            key -= low
        size *= count
    return key
