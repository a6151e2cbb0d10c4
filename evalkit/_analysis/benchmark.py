"""What `benchmark` finds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from evalkit._analysis import benchmark_tables as tables
from evalkit._analysis import benchmark_wording as words
from evalkit._analysis import sweep_tables, wording
from evalkit._analysis.leaderboard import leaderboard, leaderboard_table
from evalkit._analysis.records import Status
from evalkit._analysis.result import Scored
from evalkit._analysis.suite import SuiteStatistics
from evalkit._errors import InputError
from evalkit._stats.results import Band
from evalkit._text import message, phrases
from evalkit._text.printing import Block, Paragraph, Printed, plain
from evalkit._text.table import Table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Benchmark(Scored, Printed):
    """All arms side by side. It tests no hypothesis, so it is exploratory.

    It prints as tables. `report` and the ``plot_`` functions take it, and it has `scores` and
    `curves` as `Findings` has. Each DataFrame is computed when it is first asked for.

    Attributes
    ----------
    aggregates : pandas.DataFrame
        Each arm's median, IQM, mean and optimality gap: arm, aggregate, estimate, low and high,
        the method of the interval, and what it holds_for.
    by_task : pandas.DataFrame
        Each arm's mean on each task: task, arm, n, mean, low and high. The column best is true for
        each arm that is not shown worse than the best one.
    improvement : pandas.DataFrame
        The probability that a run of arm is better than a run of other, for each ordered pair.
    ranks : pandas.DataFrame
        By arm: its rank by the mean over tasks, and the low and high end of an interval for it.
        The intervals all hold together.
    reliability : pandas.DataFrame
        Each arm's spread, worst_tenth, and share of runs that collapsed.
    profiles, sample_efficiency : pandas.DataFrame
        The columns arm, x, estimate, low and high, where x is a score or a step.
    leaderboard : pandas.DataFrame or None
        For an evaluation on items, in place of all those but `ranks`: each arm's n seeds, mean,
        standard_error, low, high, holds_for, rank, rank_low and rank_high.
    sweep : Sweep or None
        With `setting`, as in `Findings`.
    report : Report or None
        Where its report was written, if one was asked for.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0, 1, 2, 3, 4], "b": [5, 6, 7, 8, 9]})
    >>> found.by_task[["arm", "mean", "best"]]
      arm  mean   best
    0   a   2.0  False
    1   b   7.0   True
    """

    status: ClassVar[Status] = "exploratory"

    statistics: SuiteStatistics
    report: Printed | None = None

    def suite(self, metric: str = "") -> SuiteStatistics:
        """Return the statistics of its one metric."""
        if not self.describes_runs:
            raise InputError(
                "Statistics over runs would mislead here. For items, see `leaderboard`, and for a "
                "sweep with too few seeds, `sweep`."
            )
        return self.statistics

    @cached_property
    def leaderboard(self) -> pd.DataFrame | None:
        is_fair = self.has_items and (self.sweep is None or self.sweep.is_held_out)
        return leaderboard(self, self.statistics.metric) if is_fair else None

    @property
    def aggregates(self) -> pd.DataFrame:
        return self.suite().aggregates.copy()

    @property
    def by_task(self) -> pd.DataFrame:
        return self.suite().by_task.copy()

    @property
    def improvement(self) -> pd.DataFrame:
        return self.suite().improvement.copy()

    @property
    def ranks(self) -> pd.DataFrame:
        if self.leaderboard is not None:
            ranks = self.leaderboard.set_index("arm")[["rank", "rank_low", "rank_high"]]
            return ranks.set_axis(["rank", "low", "high"], axis=1)
        return self.suite().ranks.copy()

    @property
    def reliability(self) -> pd.DataFrame:
        return self.suite().reliability.copy()

    @property
    def profiles(self) -> pd.DataFrame:
        return _stacked(self.suite().profiles)

    @property
    def sample_efficiency(self) -> pd.DataFrame:
        return _stacked(self.suite().sample_efficiency)

    def to_frame(self) -> pd.DataFrame:
        """The aggregates, or for items the leaderboard."""
        return self.aggregates if self.leaderboard is None else self.leaderboard.copy()

    def to_latex(self, language: str = "en") -> str:
        """The table of each task's means, for booktabs."""
        return self._table_of_tasks().latex(language, "tasks")

    def to_markdown(self, language: str = "en") -> str:
        """The table of each task's means."""
        return self._table_of_tasks().markdown(language)

    def _table_of_tasks(self) -> Table:
        table = tables.by_task(self.statistics) if self.describes_runs else self.other_tables()[0]
        return replace(table, caption=phrases.sentences(table.caption, wording.diverged(self)))

    def other_tables(self) -> list[Table]:
        """Return the leaderboard's table and the sweep's, where there are any."""
        found = [*sweep_tables.tables(self).values()]
        if self.leaderboard is not None:
            found.insert(0, leaderboard_table(self, self.statistics.metric, self.leaderboard))
        return found

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        board = self.statistics
        document: dict[str, Any] = {
            "format": 1,
            "status": self.status,
            "arms": self.arms,
            "tasks": [task for task in board.tasks if task],
            "metrics": self.metrics,
            "confidence_level": 1 - board.how.alpha,
            "notes": self.notes,
        }
        if self.sweep:
            document["sweep"] = self.sweep.arms
        if self.leaderboard is not None:
            document["leaderboard"] = _with_intervals(self.leaderboard)
            document["ranks"] = _with_intervals(self.ranks.reset_index())
        if not self.describes_runs:
            return plain(document)
        document |= {
            "resampled": "seeds" if board.how.whole_rows else "runs",
            "gamma": board.gamma,
            "agents": board.agents,
            "diverged": self.diverged,
            "aggregates": _with_intervals(self.aggregates),
            "by_task": _with_intervals(self.by_task),
            "improvement": _with_intervals(self.improvement),
            "ranks": _with_intervals(self.ranks.reset_index()),
            "reliability": self.reliability.to_dict("records"),
            "profiles": _with_intervals(self.profiles),
            "sample_efficiency": _with_intervals(self.sample_efficiency),
        }
        return plain(document)

    def _text(self) -> Iterator[Block]:
        board = self.statistics
        if self.reading:
            yield Paragraph(self.reading)
        yield Paragraph(phrases.authored(self.title), heading=True)
        yield Paragraph(message("report.mark_exploratory"), heading=True)
        yield Paragraph(message("stats.no_plan"), detail=True)
        if self.describes_runs:
            yield from self._of_runs(board)
        yield from self.other_tables()
        yield from map(Paragraph, self.notes_to_print)

    def _of_runs(self, board: SuiteStatistics) -> Iterator[Block]:
        """Yield the answer and the tables. Their methods are left to the report's captions."""
        yield Paragraph(phrases.sentences(words.summary(board), wording.diverged(self)))
        yield replace(tables.aggregates(board), caption=words.brief_aggregates(board))
        yield replace(tables.by_task(board), caption=words.brief_by_task(board))
        if len(board.arms) > 1:
            yield replace(tables.improvement(board), caption=message("benchmark.brief_improvement"))
            yield replace(tables.ranks(board), caption=message("benchmark.brief_ranks"))
        if board.run_counts[0] > 1:
            yield replace(tables.reliability(board), caption=words.reliability(board, brief=True))


def _stacked(bands: Mapping[str, Band]) -> pd.DataFrame:
    columns = ["arm", "x", "estimate", "low", "high"]
    frames = [band.to_frame().assign(arm=arm)[columns] for arm, band in bands.items()]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def _with_intervals(frame: pd.DataFrame) -> list[dict[str, Any]]:
    rows = frame.to_dict("records")
    for row in rows:
        row["interval"] = [row.pop("low"), row.pop("high")]
    return rows
