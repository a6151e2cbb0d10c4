"""The sentence that leads a round robin's results, or a list of ratings."""

from collections.abc import Sequence

from evalkit._games.arena.standings.records import Pairing, Rating
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.printing import listed


def who_wins(
    pairings: Sequence[Pairing], players: Sequence[str], units: str, alpha: float
) -> Message:
    """Say who was shown to have the higher payoff: of two players, or against all the others."""
    sides = [side for each in pairings for side in (each, each.reversed()) if each.a != each.b]
    wins = [p for p in sides if p.p_adjusted <= alpha and p.payoff > p.opponent_payoff]
    if len(players) > 2:
        best = [a for a in players if sum(p.a == a for p in wins) == len(players) - 1]
        return message("arena.beats_all", a=best[0]) if best else message("arena.none_beats_all")
    shown = (wins or pairings)[0]
    write = numerals.format_for(
        [shown.payoff, *shown.interval], signed=True, apart=[shown.interval]
    )
    return message(
        "arena.beats" if wins else "arena.neither_beats",
        a=shown.a,
        b=shown.b,
        payoff=write(shown.payoff),
        units=phrases.term("units", units),
        level=numerals.level(alpha),
        interval=numerals.span(shown.interval, write),
    )


def who_leads(ratings: Sequence[Rating]) -> Message:
    """Name the player with the highest rating, and any other whose rank may be 1."""
    best = max(ratings, key=lambda each: each.rating)
    if rivals := [r.player for r in ratings if r is not best and (r.rank_interval or (1,))[0] == 1]:
        return message("arena.may_lead", player=best.player, rivals=listed(rivals))
    return message("arena.leads", player=best.player)
