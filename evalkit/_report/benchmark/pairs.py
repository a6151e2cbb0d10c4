"""Arms against each other: the probability of improvement, and their ranks."""

import itertools
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from evalkit._analysis import benchmark_wording as words
from evalkit._report.benchmark.kind import Kind
from evalkit._report.canvas import INK, MUTED, ems, height
from evalkit._report.charts.layout import Layout
from evalkit._text import Message, message, numerals, phrases

#: The pairs of more arms than these are shown as a matrix.
_IN_ROWS = 5


class _OfSeveralArms(Kind):
    @property
    def wide(self) -> bool:
        return len(self.look.arms) > _IN_ROWS

    @property
    def ranks_runs(self) -> bool:
        return True

    def obstacle(self) -> Message | None:
        return message("benchmark.one_arm") if len(self.look.arms) < 2 else super().obstacle()

    def _matrix(self, layout: Layout, names: Sequence[str], lines: int) -> tuple[Axes, float]:
        """A row for each arm and as many columns, and the width of a cell in ems."""
        count = len(names)
        tall = max(max(map(height, names)) + 0.06, 0.1 + 0.12 * lines)
        [ax] = layout.panels(1, 1, count * tall + 0.25)
        ax.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
        layout.name_rows(ax, names)
        ax.set_xticks(range(count), [str(n + 1) for n in range(count)])
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        side = max(ems(line) for name in names for line in name.split("\n"))
        return ax, float(layout.width * 72 / mpl.rcParams["font.size"] - side - 1) / count


class Improvement(_OfSeveralArms):
    @property
    def name(self) -> str:
        return f"improvement-{self.board.metric}"

    def caption(self) -> Message:
        layout = "matrix" if self.wide else "rows"
        return phrases.sentences(
            message(f"benchmark.chart_improvement_{layout}"), words.improvement(self.board)
        )

    def draw(self, layout: Layout) -> None:
        table = self.board.improvement.set_index(["arm", "other"])[["estimate", "low", "high"]]
        chances = dict(zip(table.index, table.to_numpy(), strict=True))
        (self._draw_matrix if self.wide else self._draw_rows)(layout, chances)

    def _draw_rows(self, layout: Layout, chances: dict[tuple[str, str], np.ndarray]) -> None:
        look, pairs = self.look, list(itertools.combinations(self.look.arms, 2))
        names = {arm: layout.say(look.names[arm], 0.25) for arm in look.arms}
        tall = len(pairs) * (max(map(height, names.values())) + 0.07) + 0.3
        [ax] = layout.panels(1, 1, tall)
        values, low, high = np.array([chances[pair] for pair in pairs]).T
        ax.set(xlim=(max(0, min(0.45, low.min() - 0.03)), 1), ylim=(len(pairs) - 0.4, -0.6))
        rows, colours = np.arange(len(pairs)), [look.colour(arm) for arm, _ in pairs]
        ax.barh(rows, high - low, 0.62, low, color=colours, alpha=0.62)
        ax.vlines(values, rows - 0.4, rows + 0.4, color=INK, lw=1.2, clip_on=False)
        ax.axvline(0.5, color=MUTED, lw=0.7)
        ax.grid(axis="x")
        ax.set_axisbelow(True)
        places = [x for x in (0, 0.25, 0.5, 0.75, 1) if x >= ax.get_xlim()[0]]
        ax.set_xticks(places, list(map(numerals.percent, places)))
        layout.name_rows(ax, [names[arm] for arm, _ in pairs])
        for row, (_, other) in enumerate(pairs):
            place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "va": "center_baseline"}
            ax.annotate(names[other], (1, row), (5, 0), textcoords="offset points", **place)
        layout.foot([ax], message("benchmark.axis_improvement_rows"))

    def _draw_matrix(self, layout: Layout, chances: dict[tuple[str, str], np.ndarray]) -> None:
        look = self.look
        names = [f"{layout.say(look.names[a], 0.24)} [{n + 1}]" for n, a in enumerate(look.arms)]
        ax, room = self._matrix(layout, names, 2 if layout.is_wide else 1)
        cells = {}
        for (y, arm), (x, other) in itertools.permutations(enumerate(look.arms), 2):
            value, low, high = chances[arm, other]
            cells[x, y] = to_rgba(MUTED, 0.06)
            if low > 0.5:
                cells[x, y] = to_rgba(look.colour(arm), round(0.9 * value - 0.36, 2))
            text = f"{100 * value:.0f}" + ("%" if room > 3 else "")
            _write(
                ax, x, y - 0.15 if layout.is_wide else y, text, "medium" if room > 3 else "small"
            )
            if layout.is_wide:
                _write(ax, x, y + 0.24, f"{100 * low:.0f}–{100 * high:.0f}", "small")
        _paint(ax, cells)
        layout.foot([ax], message("benchmark.axis_improvement_matrix"))


class Ranks(_OfSeveralArms):
    @property
    def name(self) -> str:
        return f"ranks-{self.board.metric}"

    def caption(self) -> Message:
        return phrases.sentences(words.ranks(self.board), message("benchmark.chart_ranks"))

    def draw(self, layout: Layout) -> None:
        look = self.look
        ax, _ = self._matrix(layout, [layout.say(look.names[a], 0.28) for a in look.arms], 1)
        cells = {}
        for y, (rank, low, high) in enumerate(self.board.ranks.loc[list(look.arms)].to_numpy()):
            for x in range(len(look.arms)):
                cells[x, y] = to_rgba(
                    look.colour(look.arms[y]), 0.45 if low <= x + 1 <= high else 0.04
                )
            ax.plot(rank - 1, y, "o", color=INK, ms=4)
        _paint(ax, cells)
        layout.foot([ax], message("benchmark.axis_ranks"))


def _write(ax: Axes, x: float, y: float, text: str, size: str) -> None:
    ax.text(x, y, text, ha="center", va="center_baseline", size=size, in_layout=False)


def _paint(ax: Axes, cells: dict[tuple[int, int], Any]) -> None:
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.48, 0.46)
    shapes = [corners + place for place in cells]
    ax.add_collection(PolyCollection(shapes, facecolors=list(cells.values()), lw=0), autolim=False)
