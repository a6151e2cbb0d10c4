"""How often the arena's 95% intervals hold the exact value, and the games that AIVAT saves.

python -m benchmarks.coverage_arena [REPEATS]
"""

import sys
from pathlib import Path

import numpy as np

from evalkit import head_to_head, tabulate
from evalkit._games.agents.players import make_player, parse_player
from evalkit._games.arena.log.format import PURPOSE, Match
from evalkit._games.arena.log.walk import walk_match
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.standings.tally import Tally, results
from evalkit._games.rules.registry import get_game

#: a, b, the games, and whether AIVAT is told b's policy.
CASES = [
    ("cfr", "random", 20_000, True),
    ("cfr", "cfr(iterations=10)", 20_000, False),
    ("cfr", "cfr(iterations=10)", 2_000, True),
    ("cfr", "random", 2_000, False),
    ("always-raise", "random", 200, True),
]


def coverage(a: str, b: str, games: int, b_known: bool, repeats: int) -> tuple[float, ...]:
    """Of the payoff's interval and of AIVAT's; then the ratio of their variances over repeats."""
    game = get_game("leduc")
    first, second = (tabulate(game, make_player(parse_player(p), game, Path())) for p in (a, b))
    exact = head_to_head(game, first, second)
    aivat = aivat_values(game, first.table, second.table if b_known else None)
    estimates = []
    for seed in range(repeats):
        match, tally = Match("", game.name, seed, PURPOSE, a, b, 0, games // 2), Tally()
        tally.add_deals(results(walk_match(match, game, first, second, aivat)))
        pairing = tally.pairing(a, b, 0.05, exact)
        estimates.append([(each.payoff, *each.interval) for each in (pairing, pairing.aivat)])
    value, low, high = np.transpose(estimates)
    plain, reduced = value.var(axis=1)
    return (*((low <= exact) & (exact <= high)).mean(axis=1), plain / reduced)


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for a, b, games, b_known in CASES:
        plain, reduced, saving = coverage(a, b, games, b_known, repeats)
        print(
            f"{a} against {b}, {games:,} games, {repeats:,} repeats: covered {plain:.2%}; AIVAT "
            f"knowing {'both' if b_known else a} {reduced:.2%}, worth {saving:.1f} times the games",
            flush=True,
        )
