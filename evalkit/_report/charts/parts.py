"""What several charts are built from."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import Formatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from evalkit._analysis import wording
from evalkit._analysis.result import Scored
from evalkit._report.canvas import COLOURS, DASHES, FAINT, GRID, INK, PAPER, Canvas, height
from evalkit._text import Message

#: The bands of more arms than these would hide one another.
MOST_BANDS = 6
_UNITS = {"en": ((1e9, "G"), (1e6, "M"), (1e3, "k")), "zh": ((1e8, "亿"), (1e4, "万"))}


def line_style(index: int) -> dict[str, Any]:
    """The colour and dash of the arm at this place in the plan, the same in every figure."""
    dash = DASHES[(index + index // 20) % len(DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dash}


@dataclass(frozen=True)
class ArmStyles:
    """The arms that a chart shows, in order, with their names and line styles."""

    arms: Sequence[str]
    names: Mapping[str, Message]
    line_styles: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(cls, findings: Scored, arms: Iterable[str]) -> "ArmStyles":
        arms = list(arms)
        known = list(dict.fromkeys([*findings.arms, *arms]))
        names = {arm: wording.arm(findings, arm) for arm in known}
        return cls(arms, names, {arm: line_style(index) for index, arm in enumerate(known)})

    def colour(self, arm: str) -> Any:
        return self.line_styles[arm]["color"]


def shade(bands: int) -> float:
    """Return the opacity of a band, so that several together do not hide the lines."""
    return round(0.2 * min(1, 3 / bands) ** 0.6, 2)


def in_grey(ax: Axes, curves: Sequence[tuple[ArrayLike, ArrayLike]]) -> None:
    """Draw the other arms' curves faintly. Each keeps at most 40 points, so pages stay small."""
    if lines := [np.column_stack(curve) for curve in curves]:
        thinned = [
            line[np.unique(np.linspace(0, len(line) - 1, 40).round().astype(int))] for line in lines
        ]
        ax.add_collection(LineCollection(thinned, color=FAINT, lw=0.5, alpha=0.7), autolim=False)


def opacity(n: int, most: float = 0.75) -> float:
    """Return the opacity for each of `n` marks that overlap."""
    return round(most * min(1, max((12 / max(n, 1)) ** 0.45, 0.15)), 2)


def scatter(n: int) -> NDArray[np.float64]:
    """Offsets in −1 to 1 that keep neighbours apart, with no random numbers."""
    return 2 * ((np.arange(n) * 0.618034 + 0.5) % 1) - 1


def dots(
    ax: Axes,
    x: ArrayLike,
    y: ArrayLike,
    seeds: Sequence[object],
    colour: str,
    diverged: NDArray[np.bool_],
) -> None:
    """Draw one dot for each seed, with a cross over those that `diverged`."""
    size = 13 if len(seeds) <= 30 else 6
    marks = ax.scatter(x, y, size, colour, alpha=opacity(len(seeds), 0.85), lw=0, zorder=3)
    marks.set_clip_on(False)
    canvas_of(ax).seeds[marks] = seeds
    if diverged.any():
        places = np.asarray(x)[diverged], np.asarray(y)[diverged]
        ax.scatter(*places, 34, INK, marker="x", lw=0.9, zorder=5, clip_on=False)


def canvas_of(ax: Axes) -> Canvas:
    assert isinstance(ax.figure, Canvas)
    return ax.figure


def ticks(axis: Axis, most: int, language: str, percent: str = "") -> None:
    """Put at most `most` ticks at round numbers, with large ones abbreviated: 300k, or 30万.

    With `percent`, they are hundredths, and that sign follows each.
    """
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(_Short(language, percent))


class _Short(Formatter):
    def __init__(self, language: str, percent: str) -> None:
        self._units, self._percent = _UNITS[language], percent
        self._places: list[float] = []

    def set_locs(self, locs: Sequence[float]) -> None:
        self._places = list(locs)

    def __call__(self, value: float, pos: int | None = None) -> str:
        places = self._places or [value]
        top = max(map(abs, places))
        size, unit = next(((s, u) for s, u in self._units if top >= max(s, 1e4)), (1, ""))
        if self._percent:
            size, unit = 0.01, self._percent.strip()
        step = (places[1] - places[0] if len(places) > 1 else abs(value) / 10 or size) / size
        decimals = max(-math.floor(math.log10(step) + 1e-6), 0)
        if abs(value) < step * size * 1e-6:
            return "0"
        text = f"{value / size:.{decimals}f}" if decimals < 7 else f"{value:.8g}"
        return text.replace("-", "−") + unit


def percent(findings: Scored, metric: str) -> str:
    """Return the `percent` argument of `ticks` for an axis of this metric."""
    return "%" if wording.is_share(findings, metric) else ""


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
    """Draw a horizontal interval. An infinite end runs to the axis's, as an arrow."""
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
    #: The vertical centre of the mark under or beside each label.
    middles: Sequence[float]
    height: float

    @classmethod
    def of(
        cls, canvas: Canvas, words: Sequence[Message], mark: float, share: float = 0.4
    ) -> "Rows":
        """Put each label above its mark or, on a wide canvas, in `share` of the width beside it."""
        labels = [canvas.say(label, share if canvas.is_wide else 0.92) for label in words]
        middles, top = [], 0.0
        for label in labels:
            room = max(height(label) + 0.04, mark) if canvas.is_wide else height(label) + mark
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
