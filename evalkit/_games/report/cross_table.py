"""The round robin's cross-table."""

from collections.abc import Callable
from functools import partial

from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from evalkit._games.arena.standings.standings import Standings
from evalkit._report.canvas import COLOURS, INK, MUTED, TEXT, Canvas, ems, height
from evalkit._report.items import Chart
from evalkit._text import message, numerals, phrases
from evalkit._text.table import Cell


def chart(standings: Standings, label: Callable[[str], Cell]) -> Chart:
    return Chart(
        name="cross-table",
        place="arena",
        caption=message("report.chart_cross_table", alpha=standings.alpha),
        draw=partial(_draw, standings, label),
        wide=len(standings.players) > 4,
    )


def _draw(standings: Standings, label: Callable[[str], Cell], canvas: Canvas) -> None:
    players = standings.players
    count = len(players)
    names = [canvas.say(label(player), 0.3) for player in players]
    side = max(ems(line) for name in names for line in name.split("\n")) * TEXT / 72 + 0.3
    room = (canvas.get_figwidth() - side) / count * 72 / TEXT
    named = all(ems(name) < room - 0.3 and "\n" not in name for name in names)
    head = canvas.head(phrases.with_units(message("report.axis_cross_table"), standings.units))
    canvas.set_figheight(head + 0.35 + count * max(0.28, max(map(height, names)) + 0.06))

    ax = canvas.add_subplot(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    numbers = [str(index + 1) for index in range(count)]
    down = names if named else [f"{name} [{n}]" for name, n in zip(names, numbers, strict=True)]
    ax.set_xticks(range(count), names if named else numbers, color=INK, size="medium")
    ax.set_yticks(range(count), down, color=INK, size="medium")
    ax.tick_params(bottom=False, labelbottom=False, labeltop=True)
    ax.spines["bottom"].set_visible(False)

    pairings = [side for pairing in standings.pairings for side in (pairing, pairing.reversed())]
    largest = max(abs(pairing.payoff) for pairing in pairings) or 1.0
    decimals = 2 if largest < 10 else 1 if largest < 100 else 0
    write = numerals.format_for([largest], signed=True)
    texts = [write(pairing.payoff) for pairing in pairings]
    if max(map(ems, texts)) + 0.8 > room / 0.9:
        texts = [numerals.fixed(pairing.payoff, decimals, signed=True) for pairing in pairings]
    if max(map(ems, texts)) + 0.8 > room / 0.9:
        # The table of pairings has the numbers.
        texts = [text[0] for text in texts]
    cells, colours = [], []
    for pairing, text in zip(pairings, texts, strict=True):
        x, y = players.index(pairing.b), players.index(pairing.a)
        cells.append(
            [(x + a * 0.48, y + b * 0.46) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        )
        shown = pairing.p_adjusted <= standings.alpha
        depth = round(0.1 + 0.42 * abs(pairing.payoff) / largest, 2)
        colours.append(
            to_rgba(COLOURS[pairing.payoff < 0], depth) if shown else to_rgba(MUTED, 0.07)
        )
        text = text if shown else f"({text})"
        ax.text(x, y, text, ha="center", va="center", size=0.9 * TEXT).set_in_layout(False)
    ax.add_collection(PolyCollection(cells, facecolors=colours, lw=0))
