"""Four in a Row: discs drop into 7 columns of 6, as in OpenSpiel's ``connect_four``.

Bit 7 × column + height is a cell. The seventh bit of each column stays clear, so no line wraps.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count
from evalkit._games.rules.boards.board import BoardRules, DiscBoard, Square, positions
from evalkit._games.rules.boards.search import ONGOING, Position, Scores, score_moves
from evalkit._games.rules.game import State

COLUMNS, ROWS = 7, 6
_BOARD = sum(63 << 7 * column for column in range(COLUMNS))
_DIRECTIONS = (1, 6, 7, 8)
_CENTRE_FIRST = (3, 2, 4, 1, 5, 0, 6)


@compiled
def result(position: Position) -> int:
    mine, theirs = position[:2]
    for step in _DIRECTIONS:
        pairs = theirs & theirs >> step
        if pairs & pairs >> 2 * step:
            return -1
    return 0 if mine | theirs == _BOARD else ONGOING


@compiled(inline="always")
def _landing(position: Position, column: int) -> int:
    """The cell that a disc would drop to, as a mask; 0 if the column is full."""
    return ((position[0] | position[1]) + (1 << 7 * column)) & 63 << 7 * column


@compiled
def moves(position: Position, options: NDArray[np.int64]) -> int:
    found = 0
    for column in _CENTRE_FIRST:
        if _landing(position, column):
            options[found] = column
            found += 1
    return found


@compiled
def after(position: Position, column: int) -> Position:
    return position[1], position[0] | _landing(position, column), 0, 1 - position[3]


@compiled
def open_lines(mine: int, theirs: int) -> tuple[int, int, int]:
    """Count the lines of four cells that hold none of `theirs` and at least 1, 2 and 3 of
    `mine`."""
    free, ones, twos, threes = _BOARD ^ theirs, 0, 0, 0
    for step in _DIRECTIONS:
        lines = free & free >> step & free >> 2 * step & free >> 3 * step
        a, b, c, d = mine, mine >> step, mine >> 2 * step, mine >> 3 * step
        ones += count(lines & (a | b | c | d))
        twos += count(lines & (a & b | c & d | (a | b) & (c | d)))
        threes += count(lines & (a & b & (c | d) | c & d & (a | b)))
    return ones, twos, threes


@compiled
def estimate(position: Position) -> int:
    """Score a position for the seat to move.

    An open line with 1, 2 or 3 discs counts 1, 4 or 12.
    """
    own, other = open_lines(position[0], position[1]), open_lines(position[1], position[0])
    return own[0] - other[0] + 3 * (own[1] - other[1]) + 8 * (own[2] - other[2])


@compiled
def scores(roots: NDArray[np.int64], depths: NDArray[np.int64]) -> Scores:
    return score_moves(roots, depths, COLUMNS, result, moves, after, estimate)


@compiled
def _longest_line(position: Position, column: int) -> int:
    disc, longest = _landing(position, column), 0
    for step in _DIRECTIONS:
        line = disc
        for _ in range(3):
            line |= (line << step | line >> step) & position[0]
        longest = max(longest, count(line))
    return min(longest, 4)


class FourInARow(DiscBoard):
    name = "four-in-a-row"
    action_names = tuple("abcdefg")
    observation_shape = (2, ROWS, COLUMNS)
    rules_in_words = (
        "The board has 7 columns, a to g, and 6 rows. A move names a column, and your disc drops "
        "to its lowest empty cell. Four of your discs in a line win: across, up or diagonally. "
        "A full board is a draw."
    )
    greedy_in_words = "Make the longest unbroken line of your own discs that you can."
    rules = BoardRules(result, moves, after, scores)
    cells = tuple(
        Square(f"{chr(97 + x)}{ROWS - y}", x, y) for y in range(ROWS) for x in range(COLUMNS)
    )
    bits = np.array([7 * x + ROWS - 1 - y for y in range(ROWS) for x in range(COLUMNS)])
    piece_names = ("dark disc", "light disc")
    depths, usual_depth, endgame = range(1, 13), 8, 16
    estimate_scale = 30.0
    drops = True

    def opening(self, key: int) -> Position:
        return 0, 0, 0, 0

    def gain(self, position: Position, action: int) -> float:
        return _longest_line(position, action)

    def cell_of(self, state: State, action: int) -> int | None:
        mine, theirs, _, _ = positions(state)[0]
        height = ((mine | theirs) >> 7 * action & 63).bit_count()
        return (ROWS - 1 - height) * COLUMNS + action
