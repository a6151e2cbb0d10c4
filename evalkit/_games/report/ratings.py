"""The figure and the table of players' ratings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from evalkit._games.arena.standings import tables
from evalkit._games.arena.standings.ratings import RatingList
from evalkit._games.arena.standings.records import Rating
from evalkit._games.arena.standings.standings import Standings
from evalkit._report.canvas import COLOURS, INK, Canvas, height
from evalkit._report.items import Chart, ReportTable
from evalkit._text import message, numerals
from evalkit._text.table import Cell

#: The figure shows this many of the highest rated players. The table has them all.
_MOST_DRAWN = 50


def items(
    found: RatingList | Standings, exploitability: Mapping[str, float], label: Callable[[str], Cell]
) -> Iterator[Chart | ReportTable]:
    ratings = sorted(found.ratings, key=lambda rating: -rating.rating)
    scale = found.alpha, found.anchor, found.advantage
    caption = message(
        "arena.chart_ratings",
        level=numerals.level(found.alpha),
        scale=tables.ratings_caption(*scale),
    )
    draw = partial(_draw, ratings[:_MOST_DRAWN], label)
    yield Chart(name="rating-intervals", place="arena", caption=caption, draw=draw)
    frame = tables.ratings_frame(ratings)
    if exploitability:
        frame["exploitability"] = frame["player"].map(exploitability)
    table = tables.ratings_table(ratings, exploitability, *scale, label)
    yield ReportTable(**vars(table), name="ratings", place="arena", frame=frame)


def _draw(ratings: Sequence[Rating], label: Callable[[str], Cell], canvas: Canvas) -> None:
    names = [canvas.say(label(rating.player), 0.35) for rating in ratings]
    canvas.set_figheight(0.5 + len(names) * (max(map(height, names)) + 0.03))
    points = np.array([(rating.rating, *rating.interval) for rating in ratings])
    finite = points[np.isfinite(points)]
    margin = 0.08 * np.ptp(finite) or 50
    left, right = finite.min() - margin, finite.max() + margin
    rows, (low, high) = np.arange(len(ratings)), points[:, 1:].clip(left, right).T

    ax = canvas.add_subplot(
        ylim=(len(rows) - 0.4, -0.6), xlim=(left - margin / 3, right + margin / 3)
    )
    ax.hlines(rows, low, high, color=COLOURS[0], lw=1.2)
    ax.plot(points[:, 0], rows, "o", color=COLOURS[0], markersize=3.5)
    for ends, drawn, marker in ((points[:, 1], low, "<"), (points[:, 2], high, ">")):
        ax.plot(
            drawn[np.isinf(ends)], rows[np.isinf(ends)], marker, color=COLOURS[0], markersize=3.5
        )
    ax.set_yticks(rows, names, color=INK, size="medium")
    ax.set_xlabel(canvas.say(message("arena.axis_rating"), 0.6))
    ax.grid(axis="x")
