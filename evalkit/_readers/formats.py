"""The names that a plan can give to logs. Plans import this, so it stays light."""

from typing import Literal

LogFormat = Literal["table", "tensorboard", "sb3-monitor", "sb3-evaluations", "rlcard"]
GridRule = Literal["exact", "last", "mean"]

#: The file names that each format is found by.
FILE_PATTERNS: dict[LogFormat, tuple[str, ...]] = {
    "table": ("metrics.csv", "metrics.tsv", "metrics.jsonl", "metrics.parquet"),
    "rlcard": ("performance.csv",),
    "sb3-monitor": ("*monitor.csv",),
    "sb3-evaluations": ("evaluations.npz",),
    "tensorboard": ("*tfevents*",),
}
