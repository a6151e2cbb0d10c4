"""Othello on 6 × 6. A seat with no move passes, and the game ends when neither has one.

Bit 7 × row + column is a cell. The seventh bit of each row stays clear, so no line wraps.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest
from evalkit._games.rules.boards.board import BoardRules, DiscBoard, grid_cells
from evalkit._games.rules.boards.search import ONGOING, Position, Scores, score_moves

SIZE = 6
PASS = SIZE * SIZE
_BOARD = sum(63 << 7 * row for row in range(SIZE))
_DIRECTIONS = (1, 6, 7, 8)
_CORNERS = 1 | 1 << 5 | 1 << 35 | 1 << 40


@compiled
def playable(mine: int, theirs: int) -> int:
    """Return the mask of cells where a disc of `mine` would flip some of `theirs`."""
    ends = 0
    for step in _DIRECTIONS:
        up, down = mine << step & theirs, mine >> step & theirs
        for _ in range(SIZE - 3):
            up, down = up | up << step & theirs, down | down >> step & theirs
        ends |= up << step | down >> step
    return ends & _BOARD & ~(mine | theirs)


@compiled
def result(position: Position) -> int:
    mine, theirs = position[:2]
    if playable(mine, theirs) or playable(theirs, mine):
        return ONGOING
    return np.sign(count(mine) - count(theirs))


@compiled
def moves(position: Position, options: NDArray[np.int64]) -> int:
    cells, found = playable(position[0], position[1]), 0
    options[0] = PASS
    while cells:
        options[found] = lowest(cells) - lowest(cells) // 7
        cells, found = cells & cells - 1, found + 1
    return max(found, 1)


@compiled
def after(position: Position, action: int) -> Position:
    mine, theirs, _, seat = position
    disc, turned = (action != PASS) << action + action // SIZE, 0
    for step in _DIRECTIONS:
        up, down = disc << step & theirs, disc >> step & theirs
        for _ in range(SIZE - 3):
            up, down = up | up << step & theirs, down | down >> step & theirs
        turned |= (up if up << step & mine else 0) | (down if down >> step & mine else 0)
    return theirs ^ turned, mine | turned | disc, 0, 1 - seat


@compiled
def mobility(position: Position) -> int:
    """Return the number of moves that the seat to move has, less the number that the other has."""
    return count(playable(position[0], position[1])) - count(playable(position[1], position[0]))


@compiled
def estimate(position: Position) -> int:
    """Score a position for the seat to move, relative to its opponent.

    Each legal move counts 2, a corner 12, and a disc diagonally next to an empty corner −5.
    """
    mine, theirs = position[:2]
    empty = _CORNERS & ~(mine | theirs)
    risky = (empty & 1) << 8 | (empty & 1 << 5) << 6 | (empty & 1 << 35) >> 6 | empty >> 40 << 32
    corners = count(mine & _CORNERS) - count(theirs & _CORNERS)
    return 2 * mobility(position) + 12 * corners - 5 * (count(mine & risky) - count(theirs & risky))


@compiled
def scores(roots: NDArray[np.int64], depths: NDArray[np.int64]) -> Scores:
    return score_moves(roots, depths, PASS + 1, result, moves, after, estimate)


class Othello(DiscBoard):
    name = "othello6"
    cells = grid_cells(SIZE, SIZE)
    action_names = (*(cell.name for cell in cells), "pass")
    observation_shape = (2, SIZE, SIZE)
    rules_in_words = (
        "This is Othello on 6 × 6. A move names an empty cell, such as c2. It must close a "
        "straight line of the opponent's discs against one of yours, and all such lines turn to "
        "your colour. With no such move you pass. When neither can move, more discs win."
    )
    greedy_in_words = "Turn as many discs as you can."
    rules = BoardRules(result, moves, after, scores)
    bits = np.array([7 * y + x for y in range(SIZE) for x in range(SIZE)])
    piece_names = ("dark disc", "light disc")
    depths, usual_depth, endgame = range(1, 13), 6, 10
    estimate_scale = 15.0
    counts_pieces = True

    def opening(self, key: int) -> Position:
        """Dark has d3 and c4, and moves first."""
        return 1 << 17 | 1 << 23, 1 << 16 | 1 << 24, 0, 0

    def gain(self, position: Position, action: int) -> float:
        return (position[1] ^ after(position, action)[0]).bit_count()
