"""How often the arena's 95% intervals hold the exact value, and the games that AIVAT saves.

python -m benchmarks.coverage_arena [REPEATS]

The intervals between two methods, over training seeds, get a tenth as many repeats.
"""

import sys
from pathlib import Path

import numpy as np

from evalkit import TablePolicy, head_to_head, solve, tabulate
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
#: The policies from which each method's training seeds are drawn, and the seeds of each side.
POOL, SEEDS = 100, [(2, 2), (3, 3), (5, 5), (10, 10), (10, 3), (3, 10)]
METHODS = [
    ("alike", "alike"),
    ("even", "even"),
    ("even", "alike"),
    ("uneven", "uneven"),
    ("uneven", "alike"),
    ("failing", "failing"),
    ("failing", "alike"),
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


def pool(kind: str, side: int) -> list[TablePolicy]:
    """The policies that a method may train. In an "uneven" one, their quality is skewed."""
    game, rng = get_game("leduc").as_tree(), np.random.default_rng(side)
    solved, policies = solve(game, iterations=100).table, []
    for number in range(POOL):
        noise = rng.gamma(0.5, size=solved.shape) * game.tree.legal
        noise /= noise.sum(axis=1, keepdims=True)
        share = {
            "alike": 0.2,
            "even": rng.uniform(0.1, 0.5),
            "uneven": min(rng.exponential(0.15), 1),
            "failing": 0.1 if number % 10 else 1.0,
        }[kind]
        policies.append(TablePolicy(game, (1 - share) * solved + share * noise))
    return policies


def method_coverage(kinds: tuple[str, str], repeats: int, games: int = 2_000) -> list[float]:
    """For each of `SEEDS`: how often the interval holds the mean over both methods' pools.

    As the interval claims, a seed beyond the range of those drawn counts as the nearest of them.
    """
    game, rng = get_game("leduc"), np.random.default_rng(0)
    first, second = (pool(kind, side) for side, kind in enumerate(kinds))
    exact = np.array([[head_to_head(game, a, b) for b in second] for a in first])
    covered = np.zeros(len(SEEDS))
    for repeat in range(repeats):
        rows, columns = (rng.integers(POOL, size=most) for most in np.max(SEEDS, axis=0))
        cells = [[Tally() for _ in columns] for _ in rows]
        for number, (i, j) in enumerate(np.ndindex(len(rows), len(columns))):
            match = Match("", game.name, repeat, PURPOSE, "a", "b", number * games, games // 2)
            played = walk_match(match, game, first[rows[i]], second[columns[j]], None)
            cells[i][j].add_deals(results(played))
        for at, (ours, theirs) in enumerate(SEEDS):
            tally = Tally.crossed([row[:theirs] for row in cells[:ours]])
            low, high = tally.pairing("a", "b", 0.05, None).interval
            truth = -exact.mean()
            for means, drawn in ((exact.mean(1), rows[:ours]), (exact.mean(0), columns[:theirs])):
                truth += means.clip(means[drawn].min(), means[drawn].max()).mean()
            covered[at] += low <= truth <= high
    return (covered / repeats).tolist()


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for a, b, games, b_known in CASES:
        plain, reduced, saving = coverage(a, b, games, b_known, repeats)
        print(
            f"{a} against {b}, {games:,} games, {repeats:,} repeats: covered {plain:.2%}; AIVAT "
            f"knowing {'both' if b_known else a} {reduced:.2%}, worth {saving:.1f} times the games",
            flush=True,
        )
    print("| methods | " + " | ".join(f"{a} × {b} seeds" for a, b in SEEDS) + " |")
    for kinds in METHODS:
        shares = (f"{share:.1%}" for share in method_coverage(kinds, repeats // 10))
        print(f"| {', '.join(kinds)} | {' | '.join(shares)} |", flush=True)
