"""How often the 95% intervals of ratings, ranks and the first mover's advantage hold the truth.

Each league is a round robin whose true ratings are evenly spread. Moving first is worth 40 points.
"""

from itertools import permutations

import numpy as np
from scipy.special import expit

from evalkit._stats.ratings import ELO, Results, bradley_terry

ADVANTAGE = 40
#: Players, games a pairing, the highest true rating, and the share of draws between equals.
DESIGNS = [
    *((players, 2, 300, 0.0) for players in (5, 10, 20, 50)),
    (5, 2, 800, 0.0),
    (20, 2, 800, 0.0),
    (5, 2, 100, 0.6),
    (20, 2, 300, 0.6),
    (5, 10, 300, 0.3),
    (5, 100, 300, 0.3),
    (20, 10, 300, 0.0),
]


def row(players: int, games: int, highest: int, draws: float) -> str:
    rng, truth = np.random.default_rng(0), np.linspace(highest, -highest, players)
    i, j = np.tile(np.array([*permutations(range(players), 2)]).T, games // 2)
    expected = expit((truth[i] - truth[j] + ADVANTAGE) / ELO)
    drawn = draws * 2 * np.minimum(expected, 1 - expected)
    ones, ranks = np.ones(len(i), np.intp), np.arange(players) + 1
    rated, ranked, seated, best = [], [], [], []
    for _ in range(max(5_000 // players, 200)):
        luck = rng.random(len(i))
        score = (luck < expected - drawn / 2) / 2 + (luck < expected + drawn / 2) / 2
        fit = bradley_terry(Results(i, j, ones, score, 1.0 * ones, np.arange(len(i))), 0.05)
        assert fit.advantage is not None
        rated.append((fit.interval[:, 0] <= truth) & (truth <= fit.interval[:, 1]))
        ranked.append((fit.ranks[:, 0] <= ranks) & (ranks <= fit.ranks[:, 1]))
        seated.append(fit.advantage[1] <= ADVANTAGE <= fit.advantage[2])
        best.append(fit.rating[0])
    shares = [np.mean(each) for each in (rated, np.array(rated)[:, [0, -1]], ranked, seated)]
    cells = [players, games, f"±{highest}", f"{draws:.0%}", f"{np.mean(best):+.0f}"]
    return f"| {' | '.join([*map(str, cells), *(f'{share:.1%}' for share in shares)])} |"


if __name__ == "__main__":
    print("| players | games a pairing | true ratings | draws | best player's mean rating ", end="")
    print("| ratings covered | best and worst covered | ranks covered | advantage covered |")
    print("|--:" * 9 + "|")
    for design in DESIGNS:
        print(row(*design), flush=True)
