"""Log formats by name. Plans import this, so it stays light."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from evalkit._registry import Registry

if TYPE_CHECKING:
    import pandas as pd

GridRule = Literal["exact", "last", "mean"]


@dataclass(frozen=True)
class Log:
    """One run, as a `LogFormat` reads it.

    Parameters
    ----------
    rows
        A DataFrame with the columns step, measure and value. NaN means that the run diverged. If a
        measure's steps may go back, a column `part` counts how often they have so far.
    unit
        What a step counts: ``"steps"`` or ``"episodes"``.
    settings
        The run's configuration. Its arm, seed and task are looked for here, as among a table's
        columns, and otherwise in its path.
    name
        The run's id, where one file holds several runs.
    episodes
        The measures whose steps number the episodes of one evaluation, which are averaged.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"step": [10, 20], "measure": "return", "value": [0.5, 0.7]})
    >>> evalkit.Log(rows, settings={"seed": 3}).unit
    'steps'
    """

    rows: "pd.DataFrame"
    unit: str = "steps"
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    episodes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """How one trainer or tracker logs its runs. A package adds one under ``evalkit.log_formats``.

    Parameters
    ----------
    patterns
        The names that its files are found by, in lower case, such as ``"*.scores"``.
    read
        Given one log's files and the measures that were asked for, if any, it yields a `Log` for
        each run in them. It may give other measures too. None if the files are tables.
    recognises
        Whether a file of such a name is in this format, where the name alone would not tell.
    several_files
        Whether one run may have several files.
    one_run
        Whether a folder's path names its run. False for a tracker that numbers its own folders.
    default_measure
        The measure that is meant when none is named.
    grid
        How its values get onto a plan's checkpoints, unless the plan says.
    irregular
        Whether its rows are episodes, whose steps never agree from run to run.
    items
        Whether each file is one evaluation, whose rows also have an item, and perhaps a repeat.

    Examples
    --------
    >>> import pandas as pd
    >>> def read(files, measures):
    ...     yield evalkit.Log(pd.read_csv(files[0], names=["step", "measure", "value"]))
    >>> evalkit.LogFormat(patterns=("*.scores",), read=read).grid
    'last'
    """

    patterns: tuple[str, ...]
    read: Callable[[Sequence[Path], Sequence[str]], Iterable[Log]] | None = None
    recognises: Callable[[Path], bool] | None = None
    several_files: bool = False
    one_run: bool = True
    default_measure: str | None = None
    grid: GridRule = "last"
    irregular: bool = False
    items: bool = False


TABLE = LogFormat(
    patterns=("metrics.csv", "metrics.tsv", "metrics.jsonl", "metrics.parquet"), grid="exact"
)
RLCARD = LogFormat(patterns=("performance.csv",))
PROGRESS = LogFormat(patterns=("progress.csv", "progress.txt"))
MARL_EVAL = LogFormat(patterns=("metrics.json",))

#: The trackers come first: a folder with one of their logs repeats it in other formats.
LOG_FORMATS: Registry[LogFormat] = Registry(
    "log format",
    "log formats",
    {
        "inspect": "evalkit._readers.logs.evaluations:INSPECT",
        "lm-eval": "evalkit._readers.logs.evaluations:LM_EVAL",
        "ray": "evalkit._readers.logs.ray:RAY",
        "sacred": "evalkit._readers.logs.sacred:SACRED",
        "mlflow": "evalkit._readers.logs.mlflow:MLFLOW",
        "wandb": "evalkit._readers.logs.wandb:WANDB",
        "table": f"{__name__}:TABLE",
        "rlcard": f"{__name__}:RLCARD",
        "sb3-monitor": "evalkit._readers.logs.stable_baselines:MONITOR",
        "sb3-evaluations": "evalkit._readers.logs.stable_baselines:EVALUATIONS",
        "tensorboard": "evalkit._readers.logs.tensorboard:TENSORBOARD",
        "progress": f"{__name__}:PROGRESS",
        "marl-eval": f"{__name__}:MARL_EVAL",
    },
)
