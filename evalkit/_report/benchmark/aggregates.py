"""The median, IQM, mean and optimality gap of each arm, and its reliability across runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from evalkit._display import numerals
from evalkit._findings import benchmark_wording as words
from evalkit._findings import wording
from evalkit._report.benchmark.kind import Kind
from evalkit._report.canvas import INK, MUTED, ems
from evalkit._report.charts import parts
from evalkit._report.charts.easel import Easel
from evalkit._stats.suite import AGGREGATES
from evalkit._text import Message, message, phrases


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

    def draw(self, easel: Easel) -> None:
        board, look = self.board, self.look
        titles = [
            _with_arrow(words.aggregate_title(name), -1 if "gap" in name else _sign(self))
            for name in self.shown
        ]
        axes = easel.rows(titles, look)
        easel.foot(axes, wording.titled(board.scored, board.metric))
        table = board.aggregates.set_index(["aggregate", "arm"])[["estimate", "low", "high"]]
        for ax, name in zip(axes, self.shown, strict=True):
            values, low, high = table.loc[name].loc[list(look.arms)].to_numpy().T
            left, right = parts.limits([*values, *low, *high])
            low, high = np.maximum(low, left), np.minimum(high, right)
            rows, colours = np.arange(len(values)), list(map(look.colour, look.arms))
            ax.barh(
                rows, high - low, 0.62, low, color=colours, alpha=0.7 * (board.run_counts[0] > 1)
            )
            ax.vlines(values, rows - 0.4, rows + 0.4, color=INK, lw=1.2)
            write = wording.score_format(board.scored, board.metric, values, extra=0)
            _numbered(ax, easel, len(axes), list(map(write, values)), high, (left, right))
            parts.ticks(ax.xaxis, _ticks(easel, axes), easel.language, _percent(self))


class Reliability(Kind):
    @property
    def name(self) -> str:
        return f"reliability-{self.board.metric}"

    def obstacle(self) -> Message | None:
        alone = super().obstacle() is None and self.board.run_counts[0] < 2
        return message("benchmark.one_run") if alone else super().obstacle()

    def caption(self) -> Message:
        return words.reliability(self.board)

    def draw(self, easel: Easel) -> None:
        board, look = self.board, self.look
        signs = {"spread": -1, "worst_tenth": _sign(self), "collapsed": -1}
        titles = [_with_arrow(message(f"benchmark.head_{key}"), way) for key, way in signs.items()]
        axes = easel.rows(titles, look)
        easel.foot(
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
            _numbered(ax, easel, len(axes), texts, np.maximum(values, 0), ends)
            parts.ticks(ax.xaxis, _ticks(easel, axes), easel.language, percent)


def _numbered(
    ax: Axes,
    easel: Easel,
    panels: int,
    texts: Sequence[str],
    places: np.ndarray,
    ends: tuple[float, float],
) -> None:
    """Write each row's number after its bar, and stretch the axis to hold them."""
    across = panels if easel.is_wide else 2 if panels == 4 else 1
    inches = (0.85 * max(map(ems, texts)) + 0.4) * mpl.rcParams["font.size"] / 72
    taken = min(inches / (0.7 * easel.width / across), 0.6)
    ax.set_xlim(ends[0], ends[0] + (ends[1] - ends[0]) / (1 - taken))
    ax.grid(axis="x")
    ax.set_axisbelow(True)
    for row, (text, place) in enumerate(zip(texts, places, strict=True)):
        style = {"textcoords": "offset points", "va": "center_baseline", "size": "small"}
        ax.annotate(text, (place, row), (3, 0), color=MUTED, in_layout=False, **style)


def _ticks(easel: Easel, axes: Sequence[Axes]) -> int:
    return math.ceil(
        easel.width / (len(axes) if easel.is_wide else 1.5 if len(axes) > 1 else 1) * 1.7
    )


def _sign(kind: Kind) -> int:
    """0 if nobody said which way is better."""
    return kind.board.sign if wording.better(kind.board.scored, kind.board.metric) else 0


def _percent(kind: Kind) -> str:
    return "%" * wording.is_share(kind.board.scored, kind.board.metric)


def _with_arrow(title: Message, sign: int) -> Message:
    return message("benchmark.arrowed", title=title, arrow=" ↑↓"[sign])
