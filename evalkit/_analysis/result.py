"""What findings and benchmarks have in common: scored arms, and what is said about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from evalkit._analysis.metric import Metric
from evalkit._analysis.scores import SCORE_COLUMNS, ScoreTable
from evalkit._analysis.sweep import Sweep
from evalkit._stats.suite import Resampling
from evalkit._text import Message, Text


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scored:
    """Arms scored on metrics: the data that every table, figure and sentence is made from.

    `Findings` documents the public fields.
    """

    title: Text
    arms: tuple[str, ...]
    labels: Mapping[str, Text] = field(default_factory=dict)
    metrics: Mapping[str, Metric]
    #: By metric.
    tables: Mapping[str, ScoreTable]
    curves: pd.DataFrame
    step_unit: str = "steps"
    #: What each trained arm's steps count, where a plan says so. `step_unit` names them all.
    step_units: Mapping[str, str] = field(default_factory=dict)
    #: How every interval of one arm is made, wherever it is shown.
    resampling: Resampling = field(default_factory=Resampling)
    #: If the arms' settings were chosen from a sweep: how.
    sweep: Sweep | None = None
    #: How many runs diverged. Every caption says so.
    diverged: int = 0
    notes: tuple[Message, ...] = ()
    #: The one of `notes` that says what was read, and opens the printed result.
    reading: Message | None = None
    #: What a checkpoint's score is, if it stands for a window of steps.
    window: Message | None = None
    #: What the tests assume of arms whose runs are not known.
    assumptions: Message | None = None
    source: str | None = None
    command: tuple[str, ...] = ()
    factors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    cells: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One number a run, in the columns arm, seed, task, metric and value."""
        frames = [table.to_frame().assign(metric=name) for name, table in self.tables.items()]
        return pd.concat(frames or [pd.DataFrame(columns=SCORE_COLUMNS)], ignore_index=True)

    @property
    def raw_and_scaled_scores(self) -> pd.DataFrame:
        """`scores`, with raw_score as it was logged and, where references apply, scaled_score."""
        rows, frames = self.scores, []
        for (name, task), own in rows.groupby(["metric", "task"]):
            metric, values = self.tables[str(name)].metric, own["value"]
            if not metric.counts_steps and task in metric.references:
                low, high = metric.references[str(task)]
                frames.append(
                    pd.DataFrame({"raw_score": low + values * (high - low), "scaled_score": values})
                )
            else:
                frames.append(pd.DataFrame({"raw_score": values}))
        return rows.drop(columns="value").join(pd.concat(frames))

    @property
    def notes_to_print(self) -> list[Message]:
        """The notes that need action. The report and the JSON have the others too."""
        return [note for note in self.notes if note != self.reading and not note.is_background]

    @property
    def has_items(self) -> bool:
        return any(table.items for table in self.tables.values())

    @property
    def describes_runs(self) -> bool:
        """False for items, and for a sweep with no seeds to hold out, where runs would mislead."""
        return not self.has_items and (self.sweep is None or self.sweep.is_held_out)

    @cached_property
    def has_checkpoints(self) -> bool:
        """Whether anything was measured at more than one step."""
        return not self.curves.empty and self.curves["step"].min() < self.curves["step"].max()
