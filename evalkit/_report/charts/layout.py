"""Where a chart's panels, titles and legend go: on a canvas of ours, or on the user's own axes."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from evalkit._errors import InputError
from evalkit._report.canvas import INK, WIDE, Canvas, ems, height, typeset
from evalkit._report.charts import parts
from evalkit._text import Message


class Layout:
    """Lays a canvas out, and makes it taller for each thing that is added."""

    #: In inches, of each of the panels that `rows` made.
    panel_width: float

    def __init__(self, canvas: Canvas) -> None:
        self._canvas, self.language = canvas, canvas.language
        self.width = float(canvas.get_figwidth())
        canvas.set_figheight(0.05)

    @property
    def is_wide(self) -> bool:
        return self.width > WIDE

    def say(self, words: Any, share: float = 1.0) -> str:
        return typeset(words, self.language, share * self.width)

    def panels(self, count: int, columns: int, tall: float, shared: bool = False) -> list[Axes]:
        """So many axes in rows of `columns`, each row `tall` inches high."""
        rows = math.ceil(count / columns)
        self._grow(rows * tall)
        grid = self._canvas.add_gridspec(rows, columns, wspace=0.07 if count < 5 else 0.02)
        return _filled(self._canvas, grid, count, shared)

    def head(self, axes: Sequence[Axes], words: Message) -> None:
        """Say what the vertical axis shows."""
        self._grow(self._canvas.head(words))

    def foot(self, axes: Sequence[Axes], words: Message) -> None:
        """Say what the horizontal axis shows, which is the same in all panels."""
        text = self.say(words, 0.8)
        self._grow(height(text))
        if len(axes) == 1:
            axes[0].set_xlabel(text)
        else:
            self._canvas.supxlabel(text)

    def legend(self, look: parts.ArmStyles) -> None:
        """The arms' names, outside the axes and side by side if they fit."""
        names = [self.say(look.names[arm], 0.72) for arm in look.arms]
        widths = [max(map(ems, name.split("\n"))) + 3.9 for name in names]
        room = 0.98 * self.width * 72 / mpl.rcParams["font.size"]
        for rows in range(1, len(names) + 1):
            if sum(map(max, np.array_split(widths, math.ceil(len(names) / rows)))) <= room:
                break
        lines = [Line2D([], [], **look.line_styles[arm]) for arm in look.arms]
        key = self._key(lines, math.ceil(len(names) / rows), sorted(map(height, names))[-rows:])
        # Labels are set afterwards, as matplotlib hides one that starts with an underscore.
        for text, name in zip(key.get_texts(), names, strict=True):
            text.set_text(name)

    def plots(
        self,
        titles: Sequence[Message | None],
        head: Message,
        foot: Message,
        *,
        shared: bool = False,
        percent: str = "",
    ) -> list[Axes]:
        """One plot, or a grid of small ones whose axes may be `shared`."""
        count = len(titles)
        columns = min(count, _columns(count) if self.is_wide else 2 if count < 21 else 3)
        names = [self.say(title or "", (1.1 if count > 20 else 0.86) / columns) for title in titles]
        small = 0.64 if count > 30 else 0.85 if count > 12 else 1.05
        tall = small + max(map(height, names)) if count > 1 else 2.5 if self.is_wide else 2.1
        axes = self.panels(count, columns, tall, shared)
        for index, (ax, name) in enumerate(zip(axes, names, strict=True)):
            ax.grid(axis="y")
            if name:
                ax.set_title(name, size="small" if count > 20 else None, pad=2 if count > 20 else 4)
            if shared:
                ax.tick_params(labelbottom=index + columns >= count, labelleft=index % columns == 0)
            if count > 20:
                ax.tick_params(labelsize="x-small" if self.is_wide else "small", pad=1.5)
            across = (2 if count > 20 else 3) if count > 1 else 8 if self.is_wide else 5
            parts.ticks(ax.xaxis, across, self.language)
            parts.ticks(
                ax.yaxis, 6 if count == 1 else 3 if count > 12 else 4, self.language, percent
            )
        self.head(axes, head)
        self.foot(axes, foot)
        return axes

    def rows(self, titles: Sequence[Message], look: parts.ArmStyles) -> list[Axes]:
        """Panels side by side, with a row for each arm."""
        names = [self.say(look.names[arm], 0.24 if self.is_wide else 0.3) for arm in look.arms]
        columns = len(titles) if self.is_wide else 2 if len(titles) == 4 else 1
        heads = [self.say(title, 1 / columns) for title in titles]
        tall = len(names) * (max(map(height, names)) + 0.05) + max(map(height, heads)) + 0.34
        axes = self.panels(len(titles), columns, tall)
        side = max(ems(line) for name in names for line in name.split("\n"))
        room = 0.94 * self.width - 0.85 * side * mpl.rcParams["font.size"] / 72
        self.panel_width = max(room / columns, 0.5)
        for ax, title in zip(axes, heads, strict=True):
            place = ax.get_subplotspec()
            first = place is None or all(
                place.colspan.start <= other.colspan.start
                for other in filter(None, (each.get_subplotspec() for each in axes))
            )
            ax.set_title(title)
            ax.set_ylim(len(names) - 0.4, -0.6)
            self.name_rows(ax, names if first else [])
        return axes

    def name_rows(self, ax: Axes, names: Sequence[str]) -> None:
        ax.set_yticks(range(len(names)), names, color=INK, size="medium")

    def _key(self, lines: list[Line2D], columns: int, heights: Sequence[float]) -> Any:
        self._grow(sum(heights) + 0.04 * len(heights) + 0.05)
        # matplotlib would set the legend on top of a label for all panels, so that is its title.
        foot = self._canvas.get_supxlabel()
        if foot:
            self._canvas.supxlabel("")
        return self._canvas.legend(
            lines, ["x"] * len(lines), loc="outside lower center", ncols=columns, title=foot
        )

    def _grow(self, inches: float) -> None:
        self._canvas.set_figheight(self._canvas.get_figheight() + inches)


class OwnAxes(Layout):
    """Draws on the user's axes, in their style, and leaves the rest of their figure alone."""

    def __init__(self, axes: Sequence[Axes], language: str) -> None:
        self._axes, self.language = list(axes), language
        self.figure = axes[0].figure
        boxes = [ax.get_window_extent() for ax in axes]
        dots = max(box.x1 for box in boxes) - min(box.x0 for box in boxes)
        self.width = float(dots / self.figure.dpi / 0.8)

    def panels(self, count: int, columns: int, tall: float, shared: bool = False) -> list[Axes]:
        first = self._axes[0]
        if len(self._axes) == 1 < count and (place := first.get_subplotspec()):
            grid = place.subgridspec(math.ceil(count / columns), columns)
            first.remove()
            self._axes = _filled(self.figure, grid, count, shared)
        if len(self._axes) < count:
            raise InputError(
                f"This figure has {count} panels, and ax has {len(self._axes)}. Give an axes for "
                "each panel, or one subplot to divide."
            )
        for spare in self._axes[count:]:
            spare.set_axis_off()
        self._axes = self._axes[:count]
        return self._axes

    def head(self, axes: Sequence[Axes], words: Message) -> None:
        left = [ax for ax in axes if ax.get_position().x0 <= axes[0].get_position().x0 + 1e-6]
        tall = sum(ax.get_window_extent().height for ax in left) / self.figure.dpi
        left[len(left) // 2].set_ylabel(typeset(words, self.language, 1.2 * tall))

    def foot(self, axes: Sequence[Axes], words: Message) -> None:
        low = [ax for ax in axes if ax.get_position().y0 <= axes[-1].get_position().y0 + 1e-6]
        low[(len(low) - 1) // 2].set_xlabel(self.say(words, 0.9))

    def name_rows(self, ax: Axes, names: Sequence[str]) -> None:
        if names:
            ax.set_yticks(range(len(names)), names)
        else:
            ax.tick_params(left=False, labelleft=False)

    def _key(self, lines: list[Line2D], columns: int, heights: Sequence[float]) -> Any:
        style: dict[str, Any] = {"frameon": False, "loc": "lower center", "ncols": columns}
        style |= {"bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "columnspacing": 1.2}
        ax = self._axes[-1]
        if len(self._axes) > 1:
            top = self._axes[0].get_position().y0 - 1e-6
            ax = [each for each in self._axes if each.get_position().y0 >= top][-1]
            style |= {"loc": "upper left", "bbox_to_anchor": (1.15, 1), "ncols": 1}
        return ax.legend(lines, ["x"] * len(lines), **style)


def _filled(figure: Any, grid: Any, count: int, shared: bool) -> list[Axes]:
    first = figure.add_subplot(grid[0])
    like = first if shared else None
    return [
        first,
        *(figure.add_subplot(grid[i], sharex=like, sharey=like) for i in range(1, count)),
    ]


def _columns(count: int) -> int:
    return 3 if count in (5, 6, 9) else 5 if count == 10 else 4 if count < 21 else 6
