"""The median, IQM, mean and optimality gap of each arm, and its reliability across runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from evalkit._analysis import benchmark_wording as words
from evalkit._analysis import wording
from evalkit._analysis.suite import AGGREGATES
from evalkit._report.benchmark.kind import Kind
from evalkit._report.canvas import INK, MUTED, ems
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._text import Message, message, numerals, phrases


@dataclass(frozen=True)
class Aggregates(Kind):
    shown: Sequence[str] = AGGREGATES

    @property
    def name(self) -> str:
        return f"aggregates-{self.board.metric}"

    def caption(self) -> Message:
        return phrases.sentences(
            message("benchmark.chart_aggregates"), words.aggregates(self.board)
        )

    def draw(self, layout: Layout) -> None:
        board, look = self.board, self.look
        shown = [name for name in self.shown if name in board.aggregate_names]
        titles = [
            _with_arrow(
                words.aggregate_title(name), -1 if name == "optimality-gap" else _sign(self)
            )
            for name in shown
        ]
        axes = layout.rows(titles, look)
        layout.foot(axes, wording.titled(board.scored, board.metric))
        table = board.aggregates.set_index(["aggregate", "arm"])[["estimate", "low", "high"]]
        for ax, name in zip(axes, shown, strict=True):
            values, low, high = table.loc[name].loc[list(look.arms)].to_numpy().T
            left, right = parts.limits([*values, *low, *high])
            low, high = np.maximum(low, left), np.minimum(high, right)
            rows, colours = np.arange(len(values)), list(map(look.colour, look.arms))
            ax.barh(
                rows,
                high - low,
                0.62,
                low,
                color=colours,
                alpha=0.62 if board.run_counts[0] > 1 else 0,
            )
            ax.vlines(values, rows - 0.4, rows + 0.4, color=INK, lw=1.2)
            write = wording.score_format(board.scored, board.metric, values, extra=0)
            _finish(ax, layout, list(map(write, values)), (left, right), _percent(self))


class Reliability(Kind):
    @property
    def name(self) -> str:
        return f"reliability-{self.board.metric}"

    @property
    def ranks_runs(self) -> bool:
        return True

    def obstacle(self) -> Message | None:
        alone = super().obstacle() is None and self.board.run_counts[0] < 2
        return message("benchmark.one_run") if alone else super().obstacle()

    def caption(self) -> Message:
        return words.reliability(self.board)

    def draw(self, layout: Layout) -> None:
        board, look = self.board, self.look
        signs = {"spread": -1, "worst_tenth": _sign(self), "collapsed": -1}
        titles = [_with_arrow(message(f"benchmark.head_{key}"), way) for key, way in signs.items()]
        axes = layout.rows(titles, look)
        layout.foot(
            axes,
            message("benchmark.axis_across", metric=wording.titled(board.scored, board.metric)),
        )
        table = board.reliability.set_index("arm").loc[list(look.arms)]
        for ax, key in zip(axes, signs, strict=True):
            values = table[key].to_numpy()
            write = wording.score_format(board.scored, board.metric, values, extra=0)
            texts, percent = list(map(write, values)), _percent(self)
            left, right = parts.limits([0, *values], 0.02)
            if key == "collapsed":
                texts, percent = [numerals.percent(value, 1) for value in values], "%"
                right = max(values.max(), 0.1)
            ax.barh(range(len(values)), values, 0.62, color=list(map(look.colour, look.arms)))
            ax.axvline(0, color=MUTED, lw=0.7)
            ends = (left if values.min() < 0 else 0, right)
            _finish(ax, layout, texts, ends, percent)


def _finish(
    ax: Axes, layout: Layout, texts: Sequence[str], ends: tuple[float, float], percent: str
) -> None:
    """Give a panel its axis, and to the right of that a column with each row's number."""
    inches = layout.panel_width
    taken = min((0.8 * max(map(ems, texts)) + 0.5) * mpl.rcParams["font.size"] / 72 / inches, 0.6)
    ax.set_xlim(ends)
    parts.ticks(
        ax.xaxis, min(max(2, round(3.6 * inches * (1 - taken))), 7), layout.language, percent
    )
    places = ax.get_xticks()
    ax.set_xticks(places[(places >= ends[0]) & (places <= ends[1])])
    ax.set_xlim(ends[0], ends[0] + (ends[1] - ends[0]) / (1 - taken))
    ax.spines["bottom"].set_bounds(*ends)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(axis="x")
    ax.set_axisbelow(True)
    style: dict[str, Any] = {"ha": "right", "va": "center_baseline", "in_layout": False}
    for row, text in enumerate(texts):
        ax.text(1, row, text, transform=ax.get_yaxis_transform(), size="small", **style)


def _sign(kind: Kind) -> int:
    """Return 1 if higher is better, −1 if lower is, and 0 if nobody said."""
    scored, metric = kind.board.scored, kind.board.metric
    return (
        kind.board.sign
        if wording.better(scored, metric) or wording.is_scaled(scored, metric)
        else 0
    )


def _percent(kind: Kind) -> str:
    return parts.percent(kind.board.scored, kind.board.metric)


def _with_arrow(title: Message, sign: int) -> Message:
    return message("benchmark.arrowed", title=title, arrow=" ↑↓"[sign])
