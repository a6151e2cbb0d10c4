"""Log formats by name. Plans import this, so it stays light."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalkit._registry import Registry

if TYPE_CHECKING:
    import pandas as pd

GridRule = Literal["exact", "last", "mean"]


class Log(NamedTuple):
    """One run's log."""

    #: Columns step, measure and value.
    rows: "pd.DataFrame"
    #: What a step counts: "steps" or "episodes".
    unit: str = "steps"


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """How one kind of trainer logs a run."""

    #: The names that its files are found by, in lower case.
    patterns: tuple[str, ...]
    read: Callable[[Sequence[Path]], Log]
    #: Whether one run may have several files.
    several_files: bool = False
    #: The measure that is meant when none is named.
    default_measure: str | None = None
    #: How its values get onto a plan's checkpoints, unless the plan says.
    grid: GridRule = "last"
    #: Its rows are episodes, whose steps never agree from run to run.
    irregular: bool = False


#: In a folder with logs of several formats, the first is read.
LOG_FORMATS: Registry[LogFormat] = Registry(
    "log format",
    "log formats",
    {
        "table": "evalkit._readers.logs.table:TABLE",
        "rlcard": "evalkit._readers.logs.table:RLCARD",
        "sb3-monitor": "evalkit._readers.logs.stable_baselines:MONITOR",
        "sb3-evaluations": "evalkit._readers.logs.stable_baselines:EVALUATIONS",
        "tensorboard": "evalkit._readers.logs.tensorboard:TENSORBOARD",
    },
    plug_ins=False,
)
