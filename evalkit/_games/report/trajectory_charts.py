"""Move-level measures over five-game bins, and the boards of the worst traps."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Circle

from evalkit._analysis.findings import Findings
from evalkit._games.moves.phases import BIN
from evalkit._games.moves.records import Trajectories, Trap
from evalkit._games.moves.tables import WINS, short
from evalkit._games.moves.trajectories import mean_by_bin
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.registry import get_game
from evalkit._report.canvas import COLOURS, GRID, INK, MUTED, PAPER, Canvas
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._report.items import Chart
from evalkit._text import message, numerals, phrases

if TYPE_CHECKING:
    from evalkit._games.rules.boards.board import Board

#: In one figure.
_GROUPS = 4
#: The greedy, played and best moves.
_MARKS = (("greedy", COLOURS[1]), ("played", COLOURS[0]), ("best", COLOURS[2]))


def charts(findings: Findings) -> Iterator[Chart]:
    if (found := findings.trajectories) is None:
        return
    for opponent, bins in found.bins.groupby("opponent", sort=False):
        groups = list(bins["group"].unique())
        for first in range(0, len(groups), _GROUPS):
            yield Chart(
                name=f"trajectories-{opponent}",
                place="trajectories",
                caption=phrases.sentences(
                    message("moves.chart_bins", size=BIN, level=numerals.level(found.alpha)),
                    message("moves.opponent_is", opponent=opponent) if opponent else None,
                ),
                draw=partial(_draw_bins, findings, found, bins, groups[first : first + _GROUPS]),
                wide=True,
            )
    from evalkit._games.rules.boards.board import Board  # Loads the compiler.

    if found.traps and isinstance(board := get_game(found.game), Board):
        yield Chart(
            name="traps",
            place="traps",
            caption=message("moves.chart_traps"),
            draw=partial(_draw_traps, board, found.traps),
            wide=True,
        )


def _draw_bins(
    findings: Findings, found: Trajectories, bins: pd.DataFrame, groups: list[str], canvas: Canvas
) -> None:
    titles = [short(measure) for measure in found.units]
    layout, look = Layout(canvas), parts.ArmStyles.of(findings, groups)
    axes = layout.plots(titles, message("moves.axis_mean"), message("moves.axis_games"))
    for ax, measure in zip(axes, found.units, strict=True):
        for group in groups:
            line_style = look.line_styles[group]
            table = mean_by_bin(bins, group, measure, found.alpha)
            band = table["low"], table["high"]
            ax.fill_between(table.index, *band, color=line_style["color"], alpha=0.2, lw=0)
            ax.plot(table["mean"], marker="o" if len(table) < 8 else "", ms=2.5, **line_style)
        if measure == WINS:
            ax.set_ylim(-0.04, 1.04)
        if measure in found.shares:
            parts.ticks(ax.yaxis, 4, canvas.language, "%")
    if groups != [""]:
        layout.legend(look)


def _draw_traps(board: "Board", traps: Sequence[Trap], canvas: Canvas) -> None:
    columns = 3 if canvas.is_wide else 2
    rows = math.ceil(len(traps) / columns)
    width, height = (max(getattr(cell, axis) for cell in board.cells) + 1.8 for axis in "xy")
    canvas.set_figheight(rows * (canvas.get_figwidth() / columns * height / width + 0.2))
    for number, trap in enumerate(traps, start=1):
        ax = canvas.add_subplot(rows, columns, number, aspect="equal")
        ax.set_title(canvas.say(message("moves.trap_number", n=number)))
        ax.set(xlim=(-1.2, width - 1.2), ylim=(height - 1.2, -1.2))
        ax.set_axis_off()
        _draw_board(ax, board, trap, 6.5 if canvas.is_wide else 5)


def _draw_board(ax: Axes, board: "Board", trap: Trap, size: float) -> None:
    seat = board.to_move(trap.state)[0]
    looks = {NOBODY: (GRID, GRID, 0.14), seat: (MUTED, MUTED, 0.4), 1 - seat: (PAPER, INK, 0.38)}
    circles = [
        Circle((cell.x, cell.y), radius, facecolor=face, edgecolor=edge, lw=0.8)
        for cell, piece in zip(board.cells, board.pieces(trap.state)[0].tolist(), strict=True)
        for face, edge, radius in [looks[piece]]
    ]
    ax.add_collection(PatchCollection(circles, match_original=True))
    centred: dict[str, Any] = {"ha": "center", "va": "center_baseline", "size": size}
    for cell in board.cells:
        if cell.y == 0:
            ax.text(cell.x, -0.9, cell.name[0], color=MUTED, **centred)
        if cell.x < 1:
            ax.text(-0.9, cell.y, cell.name[1:], color=MUTED, **centred)
    marked: dict[int | None, list[tuple[str, str]]] = {}
    for move, mark in zip(trap.moves, _MARKS, strict=True):
        place = board.cell_of(trap.state, list(board.action_names).index(move))
        marked.setdefault(place, []).append(mark)
    for place, marks in marked.items():
        assert place is not None  # A pass is forced, so it is never a decision.
        cell = board.cells[place]
        letters = "".join(parts.canvas_of(ax).say(message(f"moves.mark_{n}")) for n, _ in marks)
        ax.add_patch(Circle((cell.x, cell.y), 0.48, fc=PAPER, ec=marks[-1][1], lw=1.6))
        ax.text(cell.x, cell.y, letters, color=INK, weight="bold", **centred)
