"""Alpha-beta search for a score of every legal move, in any game whose seats alternate.

A game gives four compiled functions of a `Position`:

- ``result``: 1, 0 or −1 for the seat to move, or `ONGOING`.
- ``moves``: writes the legal actions into an array, the promising ones first, and counts them.
- ``after``: the position that an action leads to.
- ``estimate``: how well the seat to move stands, as a whole number within ±`PROVEN`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled

#: Three numbers that the game gives a meaning, and the seat to move.
Position = tuple[int, int, int, int]
Scores = NDArray[np.int64]

ONGOING = 2
#: A win scores this, less the moves until it, so that the quickest win and slowest loss are best.
WIN = 100_000
#: Scores beyond this are wins or losses by force.
PROVEN = WIN - 1_000
NO_SCORE = -WIN - 1


# Inlined, because numba cannot cache a function that is handed other functions.
@compiled(inline="always")
def score_moves(
    roots: NDArray[np.int64],
    depths: NDArray[np.int64],
    n_actions: int,
    result: Callable[[Position], int],
    moves: Callable[[Position, NDArray[np.int64]], int],
    after: Callable[[Position, int], Position],
    estimate: Callable[[Position], int],
) -> Scores:
    """Return the negamax score of every move, as an array of positions × actions.

    The search is `depths` plies deep, including the move itself. An illegal move gets `NO_SCORE`.
    Each move is searched with a full window, so that its score is exact and not only a bound.
    """
    scores = np.full((len(roots), n_actions), NO_SCORE, np.int64)
    plies = depths.max() + 1 if len(roots) else 0
    path, options = np.empty((plies, 4), np.int64), np.empty((plies, n_actions), np.int64)
    counts, tried = np.empty(plies, np.int64), np.empty(plies, np.int64)
    alpha, beta = np.empty(plies, np.int64), np.empty(plies, np.int64)
    for row in range(len(roots)):
        here = (roots[row, 0], roots[row, 1], roots[row, 2], roots[row, 3])
        ply, is_new = 0, True
        alpha[0], beta[0] = -WIN, WIN
        while True:
            if is_new:
                path[ply, 0], path[ply, 1], path[ply, 2], path[ply, 3] = here
                counts[ply], tried[ply], is_new = moves(here, options[ply]), 0, False
            if tried[ply] == counts[ply] or alpha[ply] >= beta[ply]:
                if ply == 0:
                    break
                score, ply = -alpha[ply], ply - 1
            else:
                parent = (path[ply, 0], path[ply, 1], path[ply, 2], path[ply, 3])
                here = after(parent, options[ply, tried[ply]])
                tried[ply] += 1
                outcome = result(here)
                if outcome != ONGOING:
                    score = -outcome * (WIN - ply - 1)
                elif ply + 1 == depths[row]:
                    score = -estimate(here)
                else:
                    ply, is_new = ply + 1, True
                    alpha[ply], beta[ply] = -beta[ply - 1], -alpha[ply - 1]
                    continue
            if ply:
                alpha[ply] = max(alpha[ply], score)
            else:
                scores[row, options[0, tried[0] - 1]] = score
    return scores
