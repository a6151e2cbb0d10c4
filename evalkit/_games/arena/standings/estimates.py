"""From the tallies of the pairings to the standings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
from scipy.sparse.csgraph import connected_components

from evalkit._games.agents.players import RANDOM_CAUTION
from evalkit._games.arena.standings.records import Interval, Pairing, Rating
from evalkit._games.arena.standings.sequential import SequentialTest
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.arena.standings.tally import Tally
from evalkit._stats.ratings import bradley_terry, cycles, is_bounded, nash_mixture
from evalkit._stats.verdicts import adjust
from evalkit._text import Message, message

Pair = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Tournament:
    """The tallies of one log, with what its header says about the game and the players."""

    game: str | None
    units: str
    players: Sequence[str]
    tallies: Mapping[Pair, Tally]
    on_fault: str = "forfeit"
    #: Whether Random is among the players.
    has_random: bool = False
    exact: Mapping[Pair, float] = field(default_factory=dict)
    exploitability: Mapping[str, float] = field(default_factory=dict)
    #: The lowest and the highest payoff, which the intervals of lopsided pairings need. "seen"
    #: stands for ± the largest payoff in the games. With None, every pairing gets Student's
    #: interval, as in logs that do not record the range.
    payoff_range: Interval | Literal["seen"] | None = "seen"
    #: Each pairing's sequential test, if pairings were stopped as soon as they were decided.
    sequential: Mapping[Pair, SequentialTest] = field(default_factory=dict)

    def pairing(self, pair: Pair, alpha: float) -> Pairing:
        limits: Any = self.payoff_range
        largest = float(max(tally.largest for tally in self.tallies.values()))
        # Some libraries state no range, and ours is then a guess.
        if limits == "seen" or (limits and not largest <= max(map(abs, limits)) < np.inf):
            limits = -largest, largest
        found = self.tallies[pair].pairing(*pair, alpha, self.exact.get(pair), limits)
        return self.sequential[pair].apply_to(found, alpha) if pair in self.sequential else found


def tournament(
    header: Mapping[str, Any],
    tallies: Mapping[Pair, Tally],
    sequential: Mapping[Pair, SequentialTest] | None = None,
) -> Tournament:
    """The tournament in a log that evalkit wrote."""
    design = header["design"]
    return Tournament(
        game=design["game"],
        units=header["units"],
        players=[player["name"] for player in design["players"]],
        tallies=tallies,
        on_fault=design["on_fault"],
        has_random=any(player["source"] == "random" for player in design["players"]),
        exact={(a, b): value for a, b, value in header["exact"]},
        exploitability=header["exploitability"],
        payoff_range=header.get("payoff_range"),
        sequential=sequential or {},
    )


def standings(seeds: Sequence[Tournament], alpha: float) -> Standings:
    """Compute the standings of one tournament, or of the same tournament for several seeds.

    With one tournament the unit of analysis is the deal. With several it is the seed.
    """
    whole = seeds[0] if len(seeds) == 1 else _over_seeds(seeds)
    pairings = [whole.pairing(pair, alpha) for pair in whole.tallies]
    adjusted = adjust([pairing.p for pairing in pairings], "holm", len(pairings))
    pairings = [replace(each, p_adjusted=p) for each, p in zip(pairings, adjusted, strict=True)]

    players = list(dict.fromkeys([*whole.players, *(n for pair in whole.tallies for n in pair)]))
    lead, significant = np.full((len(players),) * 2, np.nan), np.zeros((len(players),) * 2, bool)
    np.fill_diagonal(lead, 0)
    clusters = max((len(tally.clusters) for tally in whole.tallies.values()), default=0)
    wins = np.zeros((clusters, *lead.shape))
    for pairing, tally in zip(pairings, whole.tallies.values(), strict=True):
        if (i := players.index(pairing.a)) != (j := players.index(pairing.b)):
            lead[i, j] = (pairing.payoff - pairing.opponent_payoff) / 2
            lead[j, i] = -lead[i, j]
            significant[i, j] = significant[j, i] = pairing.p_adjusted <= alpha
            score, games = tally.clusters.T
            wins[:, i, j], wins[:, j, i] = score, games - score
    beats = significant & (lead > 0)

    ratings = _ratings(players, wins, lead, alpha)
    rings = tuple(tuple(players[i] for i in ring) for ring in cycles(beats)) if pairings else ()
    notes = [RANDOM_CAUTION] if whole.has_random else []
    notes += [message("arena.cycle", cycle=" > ".join([*ring, ring[0]])) for ring in rings]
    if ratings and not is_bounded(wins.sum(axis=0)):
        notes.append(message("arena.unbeaten"))
    if ratings and not rings:
        upsets = [(i, j) for i, j in np.argwhere(beats) if ratings[j].rating > ratings[i].rating]
        notes += [
            message("arena.wins_not_payoff", rated=players[j], other=players[i])
            for i, j in upsets[:1]
        ]
    notes += _fault_notes(players, pairings, whole.on_fault)
    if len(seeds) == 1:
        notes += [
            *_stopping_notes(pairings),
            *_warnings(pairings, whole.tallies),
            message("arena.deal_unit"),
        ]
    else:
        notes.append(message("arena.seed_unit", seeds=len(seeds)))
    return Standings(
        game=whole.game,
        units=whole.units,
        players=tuple(players),
        pairings=tuple(pairings),
        ratings=ratings,
        unit="deal" if len(seeds) == 1 else "seed",
        alpha=alpha,
        exploitability=dict(whole.exploitability),
        cycles=rings,
        notes=tuple(notes),
    )


def _over_seeds(seeds: Sequence[Tournament]) -> Tournament:
    tallies = {pair: Tally() for pair in seeds[0].tallies}
    for seed in seeds:
        for pair, tally in tallies.items():
            tally.add_seed(seed.tallies[pair])
    return replace(
        seeds[0],
        tallies=tallies,
        payoff_range=None,
        exact=_means([seed.exact for seed in seeds]),
        exploitability=_means([seed.exploitability for seed in seeds]),
    )


def _means(tables: Sequence[Mapping[Any, float]]) -> dict[Any, float]:
    shared = [key for key in tables[0] if all(key in table for table in tables)]
    return {key: fmean(table[key] for table in tables) for key in shared}


def _ratings(
    players: Sequence[str], wins: np.ndarray, lead: np.ndarray, alpha: float
) -> tuple[Rating, ...]:
    if len(players) < 2 or connected_components(~np.isnan(lead), directed=False)[0] > 1:
        return ()
    mixture = None if np.isnan(lead).any() else nash_mixture(lead)
    return tuple(
        Rating(
            player=players[i],
            rating=float(rating),
            interval=(float(rating - half), float(rating + half)),
            nash_weight=None if mixture is None else float(mixture[i]),
            nash_average=None if mixture is None else round(float(lead[i] @ mixture), 12) + 0.0,
        )
        for i, (rating, half) in enumerate(zip(*bradley_terry(wins, alpha), strict=True))
    )


def _fault_notes(
    players: Sequence[str], pairings: Sequence[Pairing], on_fault: str
) -> Iterator[Message]:
    for player in players:
        own = [
            vars(faults)
            for pairing in pairings
            for name, faults in zip((pairing.a, pairing.b), pairing.faults, strict=True)
            if name == player and faults.total
        ]
        if own:
            counts = {kind: sum(faults[kind] for faults in own) for kind in own[0]}
            yield message(f"arena.faults_{on_fault}", player=player, **counts)


def _stopping_notes(pairings: Sequence[Pairing]) -> Iterator[Message]:
    for each in pairings:
        if stop := each.stop:
            a, b = (each.b, each.a) if stop.better == each.b else (each.a, each.b)
            code = f"arena.until_{stop.decision}"
            yield message(code, a=a, b=b, games=each.games, lead=f"{stop.lead:g}")
    if any(each.stop for each in pairings):
        yield message("arena.until")


def _warnings(pairings: Sequence[Pairing], tallies: Mapping[Pair, Tally]) -> Iterator[Message]:
    """Yield a warning for each pairing that never varies, or that is far from its exact value."""
    for each in pairings:
        if tallies[each.a, each.b].is_constant:
            yield message("arena.no_variation", a=each.a, b=each.b)
        elif each.exact is not None and each.n >= 500:
            # At the usual level this is six standard errors.
            low, high = each.interval
            if abs(each.payoff - each.exact) > 1.5 * (high - low) + 1e-9:
                yield message("arena.far_from_exact", a=each.a, b=each.b)
