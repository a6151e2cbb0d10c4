"""What several charts are built from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import Formatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from evalkit._findings import wording
from evalkit._findings.findings import Findings
from evalkit._report.canvas import COLOURS, DASHES, GRID, INK, PAPER, TEXT, Canvas, ems, height
from evalkit._text import Message

_UNITS = {"en": ((1e9, "G"), (1e6, "M"), (1e3, "k")), "zh": ((1e8, "亿"), (1e4, "万"))}


def few(findings: Findings) -> bool:
    """Whether each arm can have a colour. If not, each gets a panel or a row of its own."""
    return len(findings.arms) <= len(COLOURS)


def pen(findings: Findings, arm: str) -> dict[str, Any]:
    """An arm's colour and dash, the same in every figure."""
    index = findings.arms.index(arm) if few(findings) and arm in findings.arms else 0
    return {"color": COLOURS[index], "linestyle": DASHES[index]}


def opacity(n: int, most: float = 0.75) -> float:
    """For one of `n` marks that overlap."""
    return round(most * min(1, max((12 / max(n, 1)) ** 0.45, 0.15)), 2)


def scatter(n: int) -> NDArray[np.float64]:
    """Offsets in −1 to 1 that keep neighbours apart, with no random numbers."""
    return 2 * ((np.arange(n) * 0.618034 + 0.5) % 1) - 1


def dots(ax: Axes, x: ArrayLike, y: ArrayLike, seeds: Sequence[object], colour: str) -> None:
    """One dot for each seed."""
    size = 13 if len(seeds) <= 30 else 6
    marks = ax.scatter(x, y, size, colour, alpha=opacity(len(seeds), 0.85), lw=0, zorder=3)
    marks.set_clip_on(False)
    canvas_of(ax).seeds[marks] = seeds


def canvas_of(ax: Axes) -> Canvas:
    assert isinstance(ax.figure, Canvas)
    return ax.figure


def ticks(axis: Axis, most: int, language: str) -> None:
    """At most so many round numbers, with large ones cut short: 300k, or 30万."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(_Short(language))


class _Short(Formatter):
    def __init__(self, language: str) -> None:
        self._units = _UNITS[language]
        self._places: list[float] = []

    def set_locs(self, locs: Sequence[float]) -> None:
        self._places = list(locs)

    def __call__(self, value: float, pos: int | None = None) -> str:
        places = self._places or [value]
        top = max(map(abs, places))
        size, unit = next(((s, u) for s, u in self._units if top >= max(s, 1e4)), (1, ""))
        step = (places[1] - places[0]) / size if len(places) > 1 else 1
        decimals = max(-math.floor(math.log10(step) + 1e-6), 0)
        if abs(value) < step * size * 1e-6:
            return "0"
        text = f"{value / size:.{decimals}f}" if decimals < 7 else f"{value:.8g}"
        return text.replace("-", "−") + unit


def limits(values: ArrayLike, margin: float = 0.06) -> tuple[float, float]:
    """An axis's ends, around the finite values."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    low, high = (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)
    size = max(abs(low), abs(high))
    room = margin * (high - low) if high - low > size * 1e-9 else 0.1 * size or 1.0
    return low - room, high + room


def interval_mark(
    ax: Axes, y: float, estimate: float, interval: tuple[float, float], filled: bool = True
) -> None:
    """A level interval. Where it has no end, it runs to the axis's and ends in an arrow."""
    ends = np.clip(interval, *ax.get_xlim())
    ax.plot(ends, [y, y], color=INK, lw=1.4, zorder=4)
    for end, true_end, arrow in zip(ends, interval, "<>", strict=True):
        if math.isinf(true_end):
            ax.plot(end, y, arrow, color=INK, ms=4, zorder=4, clip_on=False)
    face = INK if filled else PAPER
    ax.plot(estimate, y, "o", color=INK, mfc=face, ms=5, mew=1.1, zorder=5)


@dataclass(frozen=True)
class Rows:
    """Rows of a forest plot, measured in inches from the top of their axes."""

    labels: Sequence[str]
    #: Of the mark under or beside each label.
    middles: Sequence[float]
    height: float

    @classmethod
    def of(cls, canvas: Canvas, words: Sequence[Message], mark: float) -> "Rows":
        """A label stands beside its mark on a wide canvas, and above it on a narrow one."""
        labels = [canvas.say(label, 0.4 if canvas.is_wide else 0.92) for label in words]
        middles, top = [], 0.0
        for label in labels:
            room = max(height(label) + 0.1, mark) if canvas.is_wide else height(label) + mark
            middles.append(top + room / 2 if canvas.is_wide else top + room - mark / 2)
            top += room + (0.03 if canvas.is_wide else 0.06)
        return cls(labels, middles, top)

    def label(self, ax: Axes, mark: float) -> None:
        ax.set_ylim(self.height, 0)
        if canvas_of(ax).is_wide:
            ax.set_yticks(self.middles, self.labels, color=INK, size="medium")
            ax.tick_params(axis="y", pad=8)
            return
        ax.set_yticks([])
        for label, middle in zip(self.labels, self.middles, strict=True):
            place = ax.get_yaxis_transform()
            text = ax.text(0, middle - mark / 2, label, transform=place, va="bottom")
            text.set_in_layout(False)
        for middle in self.middles[:-1]:
            ax.axhline(middle + mark / 2, color=GRID, lw=0.6)


def panels(
    canvas: Canvas, titles: Sequence[Message | None], head: Message, foot: Message, *, shared: bool
) -> list[Axes]:
    """One plot, or a grid of small ones whose axes may be `shared`."""
    count = len(titles)
    columns = min(count, (3 if count in (5, 6, 9) else 4) if canvas.is_wide else 2)
    rows = math.ceil(count / columns)
    names = [canvas.say(title or "", 0.8 / columns) for title in titles]
    tall = 1.05 + max(map(height, names)) if count > 1 else 2.3 if canvas.is_wide else 1.9
    label = canvas.say(foot, 0.8)
    canvas.set_figheight(canvas.head(head) + rows * tall + height(label) + 0.35)
    grid = canvas.add_gridspec(rows, columns)
    axes: list[Axes] = []
    for index, name in enumerate(names):
        first = axes[0] if axes and shared else None
        ax = canvas.add_subplot(grid[index], sharex=first, sharey=first)
        ax.grid(axis="y")
        if shared:
            ax.tick_params(labelbottom=index + columns >= count, labelleft=index % columns == 0)
        if name:
            ax.set_title(name)
        if first is None:
            ticks(ax.xaxis, 3 if count > 1 else 8 if canvas.is_wide else 5, canvas.language)
            ticks(ax.yaxis, 4 if count > 1 else 6, canvas.language)
        axes.append(ax)
    if count > 1 and shared:
        canvas.supxlabel(label)
    else:
        for ax in axes[-columns:]:
            ax.set_xlabel(label)
    return axes


def by_arm(
    canvas: Canvas, findings: Findings, arms: Sequence[str], head: Message, foot: Message
) -> dict[str, Axes]:
    """The axes to draw each arm on: the same for a few arms, a panel each for many."""
    if not few(findings):
        titles = [wording.arm(findings, arm) for arm in arms]
        return dict(zip(arms, panels(canvas, titles, head, foot, shared=True), strict=True))
    [ax] = panels(canvas, [None], head, foot, shared=True)
    legend(canvas, findings, arms)
    return dict.fromkeys(arms, ax)


def legend(
    canvas: Canvas, findings: Findings, arms: Sequence[str], pens: Sequence[dict[str, Any]] = ()
) -> None:
    """The arms' names under the figure, side by side if they fit."""
    names = [canvas.say(wording.arm(findings, arm), 0.72) for arm in arms]
    widest = max(ems(line) for name in names for line in name.split("\n")) + 4.2
    fitting = int(0.86 * canvas.get_figwidth() * 72 / TEXT // widest)
    rows = math.ceil(len(arms) / max(fitting, 1))
    columns = math.ceil(len(arms) / rows)
    lines = [
        Line2D([], [], **each) for each in pens[: len(arms)] or [pen(findings, a) for a in arms]
    ]
    # Labels are set afterwards, as matplotlib hides one that starts with an underscore.
    key = canvas.legend(lines, ["x"] * len(arms), loc="outside lower center", ncols=columns)
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)
    tallest = sorted(map(height, names))[-rows:]
    canvas.set_figheight(canvas.get_figheight() + sum(tallest) + 0.04 * rows + 0.05)
