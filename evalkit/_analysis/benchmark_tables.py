"""A benchmark's tables, for the terminal, the notebook and the report alike."""

import math
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from evalkit._analysis import benchmark_wording as words
from evalkit._analysis import wording
from evalkit._analysis.suite import SuiteStatistics
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.table import Bold, Cell, Table

_NUMBERS = ["estimate", "low", "high"]


def aggregates(board: SuiteStatistics) -> Table:
    numbers = board.aggregates.set_index(["aggregate", "arm"])[_NUMBERS]
    columns = []
    for name in board.aggregate_names:
        rows = numbers.loc[name].loc[board.arms].to_numpy()
        write = wording.score_format(board.scored, board.metric, rows[:, 0], extra=0)
        columns.append([_bracketed(row, write) for row in rows])
    heads = list(map(words.aggregate_title, board.aggregate_names))
    return _by_arm(board, heads, list(zip(*columns, strict=True)), words.aggregates(board))


def by_task(board: SuiteStatistics, raw: pd.DataFrame | None = None) -> Table:
    """Tasks × arms. `raw` stands in for the scaled scores."""
    rows = []
    for task, of_task in (board.by_task if raw is None else raw).groupby("task", sort=False):
        write = wording.score_format(board.scored, board.metric, of_task["mean"], extra=0)
        cells: dict[str, Cell] = dict.fromkeys(board.arms, "–")
        top = (board.sign * board.by_task["mean"][of_task.index]).max()
        is_ranked = len(of_task) > 1 and board.can_rank
        is_tested = is_ranked and task not in board.undecidable_tasks
        for run in of_task.itertuples():
            text = _bracketed((run.mean, run.low, run.high), write)
            if is_ranked and board.sign * board.by_task["mean"][run.Index] == top:
                cells[run.arm] = Bold.of(text)
            else:
                cells[run.arm] = f"{text} †" if run.best and is_tested else text
        rows.append([task or "–", *cells.values()])
    return Table(
        head=[message("benchmark.head_task"), *_names(board)],
        rows=rows,
        align="l" + "r" * len(board.arms),
        caption=words.by_task(board, raw=raw is not None),
        keys=1,
    )


def improvement(board: SuiteStatistics) -> Table:
    cells = {
        (arm, other): _bracketed(numbers, lambda share: f"{100 * share:.0f}")
        for arm, other, *numbers in board.improvement[["arm", "other", *_NUMBERS]].to_numpy()
    }
    rows = [[cells.get((arm, other), "–") for other in board.arms] for arm in board.arms]
    caption = phrases.sentences(message("benchmark.table_improvement"), words.improvement(board))
    return _by_arm(board, _names(board), rows, caption)


def ranks(board: SuiteStatistics) -> Table:
    rows = [
        [str(rank), str(low) if low == high else f"{low}–{high}"]
        for rank, low, high in board.ranks.to_numpy()
    ]
    heads: list[Cell] = [message("benchmark.head_rank"), message("benchmark.head_rank_interval")]
    return _by_arm(board, heads, rows, words.ranks(board))


def reliability(board: SuiteStatistics) -> Table:
    found = board.reliability
    spread, worst = (
        wording.score_format(board.scored, board.metric, found[key], extra=0)
        for key in ("spread", "worst_tenth")
    )
    rows: list[list[Cell]] = [
        [
            spread(row.spread),
            worst(row.worst_tenth),
            message(
                "report.aside",
                text=numerals.percent(row.collapsed, 1),
                aside=message("moves.so_many", n=row.collapsed_runs, of=row.runs),
            ),
        ]
        for row in found.itertuples()
    ]
    heads = [message(f"benchmark.head_{key}") for key in ("spread", "worst_tenth", "collapsed")]
    return _by_arm(board, heads, rows, words.reliability(board))


def _by_arm(
    board: SuiteStatistics, heads: Sequence[Cell], rows: Sequence[Sequence[Cell]], caption: Message
) -> Table:
    return Table(
        head=[message("report.head_arm"), *heads],
        rows=[[name, *row] for name, row in zip(_names(board), rows, strict=True)],
        align="l" + "r" * len(heads),
        caption=caption,
        keys=1,
    )


def _names(board: SuiteStatistics) -> list[Message]:
    return [wording.arm(board.scored, arm) for arm in board.arms]


def _bracketed(numbers: Iterable[float], write: Callable[[float], str]) -> str:
    estimate, low, high = numbers
    return write(estimate) + (f" [{write(low)}, {write(high)}]" if math.isfinite(low) else "")
