"""The tallies of a round robin, and how several seeds' tallies combine into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, combinations_with_replacement
from statistics import fmean
from typing import Any, Literal

import numpy as np

from evalkit._games.arena.log.format import Pair
from evalkit._games.arena.standings.records import Interval, Pairing
from evalkit._games.arena.standings.sequential import SequentialTest
from evalkit._games.arena.standings.tally import Tally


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
    #: Of the methods of analysis: see `ArenaSettings.version`.
    version: int = 2
    cooperative: bool = False
    #: The players who are the training seeds of each method.
    methods: Mapping[str, Sequence[str]] = field(default_factory=dict)
    anchor: tuple[str, float] | None = None
    #: The players who were shown what the game hides.
    sees_hidden: Sequence[str] = ()

    @property
    def entrants(self) -> dict[str, Sequence[str]]:
        """The players that each method, and each other player, consists of."""
        method = {seed: name for name, seeds in self.methods.items() for seed in seeds}
        names = dict.fromkeys([*self.players, *(name for pair in self.tallies for name in pair)])
        return {method.get(n, n): self.methods[method[n]] if n in method else [n] for n in names}

    def pairing(self, pair: Pair, alpha: float) -> Pairing:
        limits: Any = self.payoff_range
        largest = float(max(tally.largest for tally in self.tallies.values()))
        # An older log may record a range that was a guess.
        if limits == "seen" or (limits and largest > max(map(abs, limits))):
            limits = -largest, largest
        if not self.methods.keys().isdisjoint(pair):
            limits = None  # Its units are seeds.
        tally = self.tallies[pair]
        found = tally.counted_once().pairing(*pair, alpha, self.exact.get(pair), limits)
        if pair not in self.sequential:
            return found
        stopped = self.sequential[pair].apply_to(found, alpha)
        if tally.is_repeated and stopped.stop:
            return replace(found, stop=replace(stopped.stop, decision="undecided", better=None))
        return stopped


def tournament(
    header: Mapping[str, Any],
    tallies: Mapping[Pair, Tally],
    sequential: Mapping[Pair, SequentialTest] | None = None,
) -> Tournament:
    """The tournament in a log that evalkit wrote."""
    design = header["design"]
    # A team never wins or loses, so its outcomes do not show whether its scores are skewed.
    is_unbounded = design.get("version", 1) > 1 and not design.get("cooperative")
    return Tournament(
        game=design["game"],
        units=header["units"],
        players=[player["name"] for player in design["players"]],
        tallies=tallies,
        on_fault=design["on_fault"],
        has_random=any(player["source"] == "random" for player in design["players"]),
        exact={(a, b): value for a, b, value in header["exact"]},
        exploitability=header["exploitability"],
        payoff_range=header.get("payoff_range", (-np.inf, np.inf) if is_unbounded else None),
        sequential=sequential or {},
        version=design.get("version", 1),
        cooperative=design.get("cooperative", False),
        methods=design.get("methods", {}),
        anchor=header.get("anchor"),
        sees_hidden=header.get("sees_hidden", ()),
    )


def over_seeds(seeds: Sequence[Tournament]) -> Tournament:
    """Combine the same tournament on several training seeds, each of which becomes one unit."""
    tallies = {pair: Tally() for pair in seeds[0].tallies}
    for seed in seeds:
        for pair, tally in tallies.items():
            tally.add_seed(seed.tallies[pair])
    if seeds[0].version > 1:
        for pair, tally in tallies.items():
            tally.sides = [np.array([seed.tallies[pair].mean for seed in seeds])]
    return replace(
        seeds[0],
        tallies=tallies,
        payoff_range=None,
        exact=_means([seed.exact for seed in seeds]),
        exploitability=_means([seed.exploitability for seed in seeds]),
    )


def by_method(whole: Tournament) -> Tournament:
    """Combine the seeds of each method into one player. Its pairing with itself is self-play."""
    entrants = whole.entrants
    tallies, exact = {}, {}
    for a, b in combinations_with_replacement(entrants, 2):
        cells = [[(x, y) for y in ([x] if a == b else entrants[b])] for x in entrants[a]]
        pairs = [pair for row in cells for pair in row]
        if not all(pair in whole.tallies for pair in pairs):
            continue
        tallies[a, b] = whole.tallies[pairs[0]]
        if len(pairs) > 1:
            tallies[a, b] = Tally.crossed([[whole.tallies[pair] for pair in row] for row in cells])
        if all(pair in whole.exact for pair in pairs):
            exact[a, b] = fmean(whole.exact[pair] for pair in pairs)
    exploitability = {
        name: fmean(whole.exploitability[seed] for seed in seeds)
        for name, seeds in entrants.items()
        if all(seed in whole.exploitability for seed in seeds)
    }
    return replace(
        whole,
        players=list(entrants),
        tallies=tallies,
        exact=exact,
        exploitability=exploitability,
    )


def cross_play(whole: Tournament, method: str) -> Tally | None:
    """Return the tally of a method's seeds with one another, or None if the log lacks some."""
    pairs = list(combinations(whole.methods[method], 2))
    if not all(pair in whole.tallies for pair in pairs):
        return None
    return Tally.among({pair: whole.tallies[pair] for pair in pairs})


def _means(tables: Sequence[Mapping[Any, float]]) -> dict[Any, float]:
    shared = [key for key in tables[0] if all(key in table for table in tables)]
    return {key: fmean(table[key] for table in tables) for key in shared}
