"""From the tallies of the pairings to the standings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalkit._games.agents.players import RANDOM_CAUTION
from evalkit._games.arena.log.format import Pair
from evalkit._games.arena.standings.ratings import rate_tournaments
from evalkit._games.arena.standings.records import Pairing, Rating, Team
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.arena.standings.tally import Tally
from evalkit._games.arena.standings.tournament import Tournament, by_method, cross_play, over_seeds
from evalkit._stats.checks import Floats
from evalkit._stats.range_bound import unseen_share
from evalkit._stats.ratings import cycles, nash_mixture
from evalkit._stats.verdicts import adjust
from evalkit._text import Message, message, numerals


def standings(seeds: Sequence[Tournament], alpha: float) -> Standings:
    """Compute the standings of one tournament, or of the same tournament for several seeds.

    The unit of analysis is the deal, unless there are several tournaments or a method has several
    players. It is then the training seed.
    """
    whole = seeds[0] if len(seeds) == 1 else over_seeds(seeds)
    whole = by_method(whole) if whole.methods else whole
    pairings = [whole.pairing(pair, alpha) for pair in whole.tallies]
    adjusted = adjust([pairing.p for pairing in pairings], "holm", len(pairings))
    pairings = [replace(each, p_adjusted=p) for each, p in zip(pairings, adjusted, strict=True)]
    refuted = [each for each in pairings if _is_far_from_exact(each, whole.tallies[each.a, each.b])]
    if refuted and whole.version > 1:
        doubted = {name for each in refuted for name in (each.a, each.b)}
        known = {name: x for name, x in whole.exploitability.items() if name not in doubted}
        whole = replace(whole, exploitability=known)
        pairings = [
            each if doubted.isdisjoint((each.a, each.b)) else replace(each, exact=None, aivat=None)
            for each in pairings
        ]
    found = Standings(
        game=whole.game,
        units=whole.units,
        players=tuple(whole.entrants),
        pairings=tuple(pairings),
        unit="seed" if len(seeds) > 1 or whole.methods else "deal",
        alpha=alpha,
        exploitability=dict(whole.exploitability),
        methods={name: tuple(players) for name, players in whole.methods.items()},
    )
    if whole.cooperative:
        found = _with_teams(found, seeds[0])
    else:
        found = _with_ratings(found, seeds)
        found = replace(found, notes=(RANDOM_CAUTION, *found.notes)) if whole.has_random else found
    on_fault = "team" if whole.cooperative and whole.on_fault == "forfeit" else whole.on_fault
    every = (
        [seeds[0].pairing(pair, alpha) for pair in seeds[0].tallies] if whole.methods else pairings
    )
    notes = [
        *found.notes,
        *_fault_notes(seeds[0].players if whole.methods else found.players, every, on_fault),
        *_stopping_notes(pairings),
        *_warnings(pairings, whole.tallies, by_deal=found.unit == "deal"),
        *(message("arena.far_from_exact", a=each.a, b=each.b) for each in refuted),
    ]
    notes += [message("arena.sees_hidden", player=name) for name in whole.sees_hidden]
    if whole.methods:
        counts = ", ".join(f"{name}: {len(players)}" for name, players in whole.methods.items())
        notes.append(message("arena.method_unit", counts=counts))
    elif len(seeds) > 1:
        notes.append(message("arena.seed_unit", seeds=len(seeds)))
    else:
        notes.append(message("arena.deal_unit"))
    if sizes := [len(side) for tally in whole.tallies.values() for side in tally.sides]:
        share = numerals.percent(unseen_share(min(sizes), alpha))
        notes.append(message("arena.seed_scope", share=share))
    return replace(found, notes=tuple(notes))


def _with_teams(found: Standings, whole: Tournament) -> Standings:
    def team(pairing: Pairing, is_self_play: bool) -> Team:
        return Team(
            a=pairing.a,
            b=pairing.b,
            kind="self-play" if is_self_play else "cross-play",
            games=pairing.games,
            n=pairing.n,
            score=pairing.payoff,
            interval=pairing.interval,
        )

    teams = [team(each, each.a == each.b) for each in found.pairings]
    for name in whole.methods:
        if tally := cross_play(whole, name):
            teams.append(team(tally.counted_once().pairing(name, name, found.alpha, None), False))
    teams.sort(key=lambda each: (each.a != each.b, found.players.index(each.a)))
    return replace(found, teams=tuple(teams), notes=(message("arena.cooperative"),))


def _with_ratings(found: Standings, seeds: Sequence[Tournament]) -> Standings:
    """Add the ratings, the Nash averages and the cycles, with their notes."""
    players = found.players
    lead, significant = np.full((len(players),) * 2, np.nan), np.zeros((len(players),) * 2, bool)
    np.fill_diagonal(lead, 0)
    for pairing in found.pairings:
        if (i := players.index(pairing.a)) != (j := players.index(pairing.b)):
            lead[i, j] = (pairing.payoff - pairing.opponent_payoff) / 2
            lead[j, i] = -lead[i, j]
            significant[i, j] = significant[j, i] = pairing.p_adjusted <= found.alpha
    beats = significant & (lead > 0)
    rings = [tuple(players[i] for i in ring) for ring in cycles(beats)] if found.pairings else []
    notes = [message("arena.cycle", cycle=" > ".join([*ring, ring[0]])) for ring in rings]
    if (rated := rate_tournaments(seeds, found.alpha)) is None:
        return replace(found, cycles=tuple(rings), notes=tuple(notes))
    ratings = _with_nash_averages(rated.ratings, lead)
    notes += rated.notes
    upsets = [(i, j) for i, j in np.argwhere(beats) if ratings[j].rating > ratings[i].rating]
    if upsets and not rings:
        other, higher = upsets[0]
        notes.append(message("arena.wins_not_payoff", rated=players[higher], other=players[other]))
    return replace(
        found,
        ratings=ratings,
        advantage=rated.advantage,
        anchor=rated.anchor,
        cycles=tuple(rings),
        notes=tuple(notes),
    )


def _with_nash_averages(ratings: tuple[Rating, ...], lead: Floats) -> tuple[Rating, ...]:
    if np.isnan(lead).any():
        return ratings
    mixture = nash_mixture(lead)
    return tuple(
        replace(each, nash_weight=float(weight), nash_average=round(float(row @ mixture), 12) + 0.0)
        for each, weight, row in zip(ratings, mixture, lead, strict=True)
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


def _warnings(
    pairings: Sequence[Pairing], tallies: Mapping[Pair, Tally], *, by_deal: bool
) -> Iterator[Message]:
    """Yield a warning for each pairing that never varies, or that has no interval."""
    for each in pairings:
        if tallies[each.a, each.b].is_repeated:
            yield message("arena.repeated", a=each.a, b=each.b, games=each.games)
        elif by_deal and each.n > 1 and np.isinf(each.interval).any():
            yield message("arena.no_range", a=each.a, b=each.b)
        elif by_deal and tallies[each.a, each.b].is_constant:
            yield message("arena.no_variation", a=each.a, b=each.b)


def _is_far_from_exact(pairing: Pairing, tally: Tally) -> bool:
    if pairing.exact is None or pairing.n < 500 or tally.is_constant:
        return False
    low, high = pairing.interval  # At the usual level, the limit is six standard errors.
    return abs(pairing.payoff - pairing.exact) > 1.5 * (high - low) + 1e-9
