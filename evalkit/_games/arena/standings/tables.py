"""A round robin's tables, for the terminal, the notebook and the report alike."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import pandas as pd

from evalkit._games.arena.standings.records import Advantage, Interval, Pairing, Rating, Team
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.table import Cell, Table

_Column = tuple[Cell, Sequence[Cell]]


def pairings_table(
    pairings: Sequence[Pairing],
    alpha: float,
    unit: str,
    units: str,
    label: Callable[[str], Cell] = str,
) -> Table:
    """A row for each pairing. A figure that no pairing has gets no column."""
    # Payoffs share a format, with the digits that the narrowest interval needs.
    spans = [p.interval for p in pairings] + [p.aivat.interval for p in pairings if p.aivat]
    write = numerals.format_for([x for span in spans for x in span], signed=True, apart=spans)

    def share(rate: float) -> str:
        return numerals.percent(rate, 1)

    def cells(p: Pairing) -> Iterator[tuple[Cell, Cell]]:
        def estimate(name: str, value: float | None, span: Interval) -> tuple[Cell, Cell]:
            return _head(name, alpha), "" if value is None else _estimate(value, span, write)

        zero_sum = math.isclose(p.payoff, -p.opponent_payoff, abs_tol=1e-12)
        yield _head("player"), label(p.a)
        yield _head("opponent"), label(p.b)
        yield _head("games"), f"{p.games:,}"
        yield estimate("payoff", p.payoff, p.interval)
        yield _head("adjusted"), numerals.p_value(p.p_adjusted, alpha)
        yield _head("exact"), "" if p.exact is None else write(p.exact)
        yield estimate("their_payoff", None if zero_sum else p.opponent_payoff, p.opponent_interval)
        yield estimate("aivat", p.aivat.payoff if p.aivat else None, (p.aivat or p).interval)
        yield _head("saving"), f"{p.aivat.saving:,.1f}×".replace("inf×", "∞") if p.aivat else ""
        yield _head("won", alpha), _estimate(p.win_rate, p.win_interval, share)
        yield _head("drawn"), share(p.draw_rate)
        yield _head("lost"), share(p.loss_rate)
        for seat, record in enumerate(p.seats):
            both = f"{share(record.win_rate)}, {write(record.payoff)}"
            yield message("report.head_seat", seat=seat), both
        for name, seconds in zip(("seconds", "their_seconds"), p.seconds, strict=True):
            yield _head(name), "" if seconds is None else numerals.format_for([seconds])(seconds)

    columns = zip(*map(cells, pairings), strict=True)
    payoff = phrases.with_units(phrases.term("measure", "payoff"), units)
    return Table.of_columns(
        ((column[0][0], [cell for _, cell in column]) for column in columns),
        caption=message(f"report.table_pairings_{unit}", payoff=payoff),
        keys=2,
    )


def ratings_table(
    ratings: Sequence[Rating],
    exploitability: Mapping[str, float],
    alpha: float,
    anchor: str | None,
    advantage: Advantage | None,
    label: Callable[[str], Cell] = str,
) -> Table:
    """A row for each player, the highest rated first."""
    ratings = sorted(ratings, key=lambda rating: -rating.rating)
    ends = (x for r in ratings for x in (r.rating, *r.interval))
    write = numerals.format_for(ends, signed=anchor is None)

    def further(name: str, values: Sequence[float | None], extra: int = 0) -> _Column:
        write = numerals.format_for((x for x in values if x is not None), extra=extra)
        # The solver leaves a player outside the equilibrium a weight of 1e-9 or so.
        return _head(name), ["" if x is None else write(round(x, 6)) for x in values]

    columns: list[_Column] = [
        (_head("player"), [label(r.player) for r in ratings]),
        (_head("rating", alpha), [_estimate(r.rating, r.interval, write) for r in ratings]),
        (_head("rank", alpha, "arena"), [_rank(r) for r in ratings]),
        (_head("games"), ["" if r.games is None else f"{r.games:,}" for r in ratings]),
        (message("arena.head_score"), [_share(r.score) for r in ratings]),
        further("nash_weight", [r.nash_weight for r in ratings]),
        further("nash_average", [r.nash_average for r in ratings]),
        further("exploitability", [exploitability.get(r.player) for r in ratings], extra=2),
    ]
    return Table.of_columns(columns, caption=ratings_caption(alpha, anchor, advantage), keys=1)


def ratings_caption(alpha: float, anchor: str | None, advantage: Advantage | None) -> Message:
    scale = message("arena.anchored", player=anchor) if anchor else message("arena.centred")
    if advantage is None:
        return message("arena.table_ratings", scale=scale)
    write = numerals.format_for([advantage.rating, *advantage.interval], signed=True)
    return message(
        "arena.table_ratings_advantage",
        scale=scale,
        advantage=write(advantage.rating),
        level=numerals.level(alpha),
        interval=numerals.span(advantage.interval, write),
    )


def ratings_frame(ratings: Sequence[Rating]) -> pd.DataFrame:
    """Return the numbers of `ratings_table` in full, without the columns that nobody has."""
    names = ["player", "rating", "low", "high", "rank", "rank_low", "rank_high", "games", "score"]
    rows = [
        (
            r.player,
            r.rating,
            *r.interval,
            r.rank,
            *(r.rank_interval or (None, None)),
            r.games,
            r.score,
            r.nash_weight,
            r.nash_average,
        )
        for r in ratings
    ]
    return pd.DataFrame(rows, columns=[*names, "nash_weight", "nash_average"]).dropna(axis=1)


def teams_table(
    teams: Sequence[Team], alpha: float, units: str, label: Callable[[str], Cell] = str
) -> Table:
    """A row for each team in a cooperative game."""
    spans = [team.interval for team in teams]
    ends = [x for team in teams for x in (team.score, *team.interval)]
    write = numerals.format_for(ends, apart=spans)
    columns: list[_Column] = [
        (_head("player"), [label(team.a) for team in teams]),
        (message("arena.head_partner"), [label(team.b) for team in teams]),
        (message("arena.head_play"), [message(f"arena.{t.kind.replace('-', '_')}") for t in teams]),
        (_head("games"), [f"{team.games:,}" for team in teams]),
        (_head("team", alpha, "arena"), [_estimate(t.score, t.interval, write) for t in teams]),
    ]
    caption = message("arena.table_teams", units=phrases.term("units", units))
    return Table.of_columns(columns, caption=caption, keys=3)


def _rank(rating: Rating) -> Cell:
    if rating.rank_interval is None:
        return ""
    best, worst = rating.rank_interval
    return message("report.aside", text=str(rating.rank), aside=f"{best}–{worst}")


def _share(share: float | None) -> str:
    return "" if share is None else numerals.percent(share, 1)


def cross_table(pairings: Sequence[Pairing], players: Sequence[str], alpha: float) -> Table:
    """Tabulate each player's payoff against every other. The report draws this as a figure."""
    sides = [side for pairing in pairings for side in (pairing, pairing.reversed())]
    write = numerals.format_for((p.payoff for p in sides), signed=True)
    cells = {(p.a, p.b): write(p.payoff) + ("*" if p.p_adjusted <= alpha else " ") for p in sides}
    rows = [[a, *(cells.get((a, b), "") for b in players)] for a in players]
    caption = message("report.table_cross", alpha=numerals.given(alpha))
    return Table(["", *players], rows, "l" + "r" * len(players), caption, keys=1)


def _estimate(value: float, interval: Interval, write: numerals.Format) -> Cell:
    return message("report.aside", text=write(value), aside=numerals.span(interval, write))


def _head(name: str, alpha: float | None = None, area: str = "report") -> Cell:
    """Return a column's heading. With `alpha`, it also states the level of the intervals."""
    head = message(f"{area}.head_{name}")
    if alpha is None:
        return head
    interval = message("report.head_interval", level=numerals.level(alpha))
    return message("report.aside", text=head, aside=interval)
