"""Standings in a terminal and in a notebook."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape

from evalkit._arena.standings.standings import Interval, Pairing, Standings
from evalkit._display.printing import columns

Table = tuple[str, Sequence[str], Sequence[Sequence[str]]]

# Beyond this many players the cross-table is wider than a terminal.
_CROSS_TABLE_PLAYERS = 10


def as_text(standings: Standings) -> str:
    parts = [_heading(standings)]
    parts += [f"{title}\n{columns(header, rows)}" for title, header, rows in _tables(standings)]
    parts += [
        textwrap.fill(f"Note: {note}", 100, subsequent_indent="  ") for note in standings.notes
    ]
    return printable("\n\n".join(parts))


def printable(text: str) -> str:
    """A name from someone else's log must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def as_html(standings: Standings) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    parts = [f"<p>{escape(_heading(standings))}</p>"]
    for title, header, rows in _tables(standings):
        body = row("th", header) + "".join(row("td", cells) for cells in rows)
        parts.append(f"<table><caption>{escape(title)}</caption>{body}</table>")
    return "".join([*parts, *(f"<p>{escape(str(note))}</p>" for note in standings.notes)])


def _heading(standings: Standings) -> str:
    games = sum(pairing.games for pairing in standings.pairings)
    units = f" Payoffs are in {standings.units} a game." if standings.units else ""
    level = f"{100 * (1 - standings.alpha):.6g}%"
    return f"{standings.game or 'Round robin'}: {games:,} games, with {level} intervals.{units}"


def _tables(standings: Standings) -> Iterator[Table]:
    pairings = standings.pairings
    yield _table(
        "Payoff of a against b (p is Holm-adjusted; intervals are not)", [*map(_payoff, pairings)]
    )
    yield _table("Games that a won, drew and lost", [*map(_rates, pairings)])
    if 2 < len(standings.players) <= _CROSS_TABLE_PLAYERS:
        rows = [
            {"": a} | {b: _cell(standings, a, b) for b in standings.players}
            for a in standings.players
        ]
        title = f"Payoff of the row against the column (* adjusted p ≤ {standings.alpha:g})"
        yield _table(title, rows)
    if standings.ratings:
        rows = [
            {
                "player": rating.player,
                "rating": _estimate(rating.rating, rating.interval, "+.0f"),
                "Nash weight": _number(rating.nash_weight, ".2f"),
                "Nash average": _number(rating.nash_average),
                "exploitability": _number(standings.exploitability.get(rating.player), ".4f"),
            }
            for rating in sorted(standings.ratings, key=lambda rating: -rating.rating)
        ]
        yield _table("Players (ratings are Bradley-Terry's, from wins, in Elo points)", rows)


def _table(title: str, rows: Sequence[dict[str, str]]) -> Table:
    """Without the columns that are empty throughout."""
    header = [key for key in (rows[0] if rows else ()) if any(row[key] for row in rows)]
    return title, header, [[row[key] for key in header] for row in rows]


def _payoff(each: Pairing) -> dict[str, str]:
    zero_sum = math.isclose(each.payoff, -each.opponent_payoff, abs_tol=1e-12)
    aivat = each.aivat
    return {
        "a": each.a,
        "b": each.b,
        "games": f"{each.games:,}",
        "payoff": _estimate(each.payoff, each.interval),
        "b's payoff": "" if zero_sum else _estimate(each.opponent_payoff, each.opponent_interval),
        "p": "<1e-15" if each.p_adjusted < 1e-15 else f"{each.p_adjusted:.2g}",
        "exact": _number(each.exact),
        "AIVAT": _estimate(aivat.payoff, aivat.interval) if aivat else "",
        "saving": f"{aivat.saving:,.1f}×" if aivat else "",
    }


def _rates(each: Pairing) -> dict[str, str]:
    return {
        "a": each.a,
        "b": each.b,
        "won": _estimate(each.win_rate, each.win_interval, ".1%"),
        "drew": f"{each.draw_rate:.1%}",
        "lost": f"{each.loss_rate:.1%}",
        **{
            f"seat {seat}: won, payoff": f"{record.win_rate:.1%}, {_number(record.payoff)}"
            for seat, record in enumerate(each.seats)
        },
        **{
            f"{name}: s a move": _number(seconds, ".3g")
            for name, seconds in zip("ab", each.seconds, strict=True)
        },
    }


def _cell(standings: Standings, a: str, b: str) -> str:
    try:
        pairing = standings[a, b]
    except KeyError:
        return "."
    return _number(pairing.payoff) + "*" * (pairing.p_adjusted <= standings.alpha)


def _number(value: float | None, form: str = "+.3f") -> str:
    return "" if value is None else format(value + 0.0, form)


def _estimate(value: float, interval: Interval, form: str = "+.3f") -> str:
    if form == "+.3f" and 0 < (width := interval[1] - interval[0]) < 0.01:
        form = f"+.{min(1 - math.floor(math.log10(width)), 8)}f"
    return f"{_number(value, form)} [{_number(interval[0], form)}, {_number(interval[1], form)}]"
