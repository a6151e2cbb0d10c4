"""CircleCat: seat 0 walls one empty cell a turn, and seat 1, the cat, steps to a neighbour.

The board is 9 × 9 hexagons. The cat wins on reaching the rim, and loses once it has no way there.
Even rows are set to the right. The cat starts on e5, among 10 walls that the deal scatters inside
the rim.

A position is the walls inside, the walls on the rim, the cat's cell and the seat. The inner cells'
bits lie so that a step in each direction is one shift: by 1, 8 or 9.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, pick
from evalkit._games.rules.boards.board import Board, BoardRules, grid_cells
from evalkit._games.rules.boards.search import ONGOING, Position, Scores, score_moves
from evalkit._games.rules.game import NOBODY, State

SIZE, WALLS = 9, 10
CELLS = SIZE * SIZE
CENTRE = CELLS // 2
#: A distance counts as at most this. Having no way out counts as this too.
FAR = SIZE

_PLACES = grid_cells(SIZE, SIZE, shift=0.5)
_APART = np.array([[math.dist((a.x, a.y), (b.x, b.y)) for b in _PLACES] for a in _PLACES]).round(6)
#: For each cell, all the others, nearest first. The first six of an inner cell are its neighbours.
_NEAREST = np.argsort(_APART, axis=1, kind="stable")[:, 1:].copy()
_ROW, _COLUMN = np.divmod(np.arange(CELLS), SIZE)
_ON_RIM = (_ROW % (SIZE - 1) == 0) | (_COLUMN % (SIZE - 1) == 0)
#: Inner cells and rim cells are kept in separate masks. `_BIT` is a cell's index in its own mask,
#: and `_INNER_BIT` and `_RIM_BIT` are the cell as a mask of each kind, or 0.
_BIT = np.where(_ON_RIM, _ON_RIM.cumsum() - 1, _COLUMN + (17 * _ROW + 1) // 2 - 10)
_INNER_BIT, _RIM_BIT = np.where(_ON_RIM, 0, 1 << _BIT), np.where(_ON_RIM, 1 << _BIT, 0)
_INSIDE = int(_INNER_BIT.sum())
#: For each cell of the rim, the inner cells beside it.
_BESIDE = ((_APART[_ON_RIM] == 1) * _INNER_BIT).sum(axis=1)
#: By the seat to move, for `estimate`: 20 × the log-odds that the waller wins. They come from
#: logistic regression on 15,000 games between shallow searches, refitted until they settled.
_WEIGHTS = np.array(
    [
        [49, -10, -3, 19, 174, 2, -7, 8, -8, -1, -5, 10, 7, -8],
        [37, 1, -4, 16, 89, -6, -8, 9, -19, -4, -4, 15, 11, -10],
    ]
)


@compiled(inline="always")
def _touching(cells: int) -> tuple[int, int]:
    """Return the masks of inner cells with at least one, and at least two, neighbours in
    `cells`."""
    once = twice = 0
    for moved in (cells << 1, cells >> 1, cells << 8, cells >> 8, cells << 9, cells >> 9):
        once, twice = once | moved, twice | once & moved
    return once & _INSIDE, twice & _INSIDE


@compiled(inline="always")
def _beside_exits(rim_walls: int) -> tuple[int, int]:
    """Return the masks of inner cells beside at least one, and at least two, open rim cells."""
    once = twice = 0
    for bit in range(len(_BESIDE)):
        near = _BESIDE[bit] * (~rim_walls >> bit & 1)
        once, twice = once | near, twice | once & near
    return once, twice


@compiled
def _is_open(position: Position, cell: int) -> bool:
    return not position[0] & _INNER_BIT[cell] | position[1] & _RIM_BIT[cell]


@compiled
def distance(position: Position) -> int:
    """The fewest steps that take a cat inside to the rim; 0 if it has no way there."""
    reached, before, steps = _beside_exits(position[1])[0] & ~position[0], 0, 1
    while not reached & _INNER_BIT[position[2]]:
        if reached == before:
            return 0
        before, steps = reached, steps + 1
        reached |= _touching(reached)[0] & ~position[0]
    return steps


@compiled
def result(position: Position) -> int:
    if _RIM_BIT[position[2]]:
        return -1
    # Only a wall can shut the cat in, so there is nothing to look for after its own step.
    return -1 if position[3] and not distance(position) else ONGOING


@compiled
def moves(position: Position, options: NDArray[np.int64]) -> int:
    found = 0
    for place in range(6 if position[3] else CELLS - 1):
        cell = _NEAREST[position[2], place]
        if _is_open(position, cell):
            options[found] = cell
            found += 1
    return found


@compiled
def after(position: Position, cell: int) -> Position:
    inner, rim, cat, seat = position
    if seat:
        return inner, rim, cell, 0
    return inner | _INNER_BIT[cell], rim | _RIM_BIT[cell], cat, 1


@compiled
def estimate(position: Position) -> int:
    """Score a position for the seat to move, as a weighted sum of counts of cells.

    An *exit* is an open cell of the rim. A *fork* is a cell with two neighbours that are exits or
    forks nearer the rim, so that one wall cannot close it.
    """
    free, cat, weights = _INSIDE & ~position[0], _INNER_BIT[position[2]], _WEIGHTS[position[3]]
    exit_once, exit_twice = _beside_exits(position[1])
    forks, before, rank = exit_twice & free, 0, 0
    while forks != before:
        rank += not forks & cat
        once, twice = _touching(forks)
        before, forks = forks, forks | free & (twice | once & exit_once)
    lead = weights[0] + weights[1] * min(distance(position), 6) + weights[2] * count(forks)
    lead += weights[3] * min(rank, 6) if forks & cat else weights[4]
    near = cat
    for steps in range(3):
        near |= _touching(near)[0] & free
        lead += weights[5 + steps] * count(near & forks) + weights[11 + steps] * count(near)
        lead += weights[8 + steps] * (count(near & exit_once) + count(near & exit_twice))
    return -lead if position[3] else lead


@compiled
def scores(roots: NDArray[np.int64], depths: NDArray[np.int64]) -> Scores:
    return score_moves(roots, depths, CELLS, result, moves, after, estimate)


@compiled
def escapes(position: Position) -> tuple[int, int, int]:
    """The cat's distance from the rim (0 if it has no way there, or is there), how many paths are
    that short, and the cells that it can reach, its own included. A path ends at the rim."""
    steps, paths = np.full(CELLS, -1), np.zeros(CELLS, np.int64)
    queue, area, nearest, ways = np.full(CELLS, position[2]), 1, 0, 0
    steps[position[2]], paths[position[2]] = 0, 1
    for head in range(CELLS):
        if head == area:
            break
        cell = queue[head]
        if _RIM_BIT[cell]:
            if not ways or steps[cell] == nearest:
                nearest, ways = steps[cell], ways + paths[cell]
            continue
        for beside in _NEAREST[cell, :6]:
            if steps[beside] < 0 and _is_open(position, beside):
                steps[beside], queue[area] = steps[cell] + 1, beside
                area += 1
            if steps[beside] == steps[cell] + 1:
                paths[beside] += paths[cell]
    return nearest, ways, area


@compiled
def wall_effects(position: Position, cell: int) -> tuple[int, float, float]:
    """The steps that a wall adds to the cat's shortest way out, and the shares that it takes of
    the shortest paths and of the cat's area."""
    steps, ways, area = escapes(position)
    new_steps, new_ways, new_area = escapes(after(position, cell))
    delay = min(new_steps or FAR, FAR) - min(steps or FAR, FAR)
    return delay, 1 - new_ways / ways if ways and new_steps == steps else 1.0, 1 - new_area / area


@compiled
def _scattered(key: int) -> int:
    """Return a mask of `WALLS` inner cells other than the centre, chosen uniformly at random."""
    walls = 0
    for wall in range(WALLS):
        walls |= pick(_INSIDE & ~walls & ~_INNER_BIT[CENTRE], key, wall)
    return walls


class CircleCat(Board):
    name = "circle-cat"
    cells = _PLACES
    action_names = tuple(cell.name for cell in cells)
    observation_shape = (2, SIZE, SIZE)
    rules_in_words = (
        "A cat stands among walls, on 9 rows of 9 cells. Each turn the waller walls one empty "
        "cell, and the cat steps to one of the six cells around it. The cat wins on reaching the "
        "rim. The waller wins once the cat has no way there."
    )
    greedy_in_words = (
        "Lengthen the cat's shortest way to the rim as much as you can. If no wall does, cut as "
        "many of its shortest ways as you can."
    )
    rules = BoardRules(result, moves, after, scores)
    piece_names, marks = ("wall", "cat"), "#C"
    seat_names, measured_seats = ("waller", "cat"), (0,)
    depths, usual_depth = range(1, 7), 4
    estimate_scale = 30.0

    def opening(self, key: int) -> Position:
        return _scattered(key), 0, CENTRE, 0

    def pieces(self, state: State) -> NDArray[np.int8]:
        walls = state[:, 0, None] & _INNER_BIT | state[:, 1, None] & _RIM_BIT
        pieces = np.where(walls, 0, NOBODY).astype(np.int8)
        pieces[np.arange(len(state)), state[:, 2]] = 1
        return pieces

    def gain(self, position: Position, action: int) -> float:
        if position[3]:
            steps, ways, _ = escapes(after(position, action))
            return -steps - 1 / (ways + 1)
        delay, cut, _ = wall_effects(position, action)
        return delay + cut

    def in_words(self, state: State) -> str:
        return f"{super().in_words(state)} # is a wall, and C is the cat."

    def layout(self, state: State) -> str:
        return " ".join(self.action_names[c] for c in np.flatnonzero(self.pieces(state)[0] == 0))

    def set_up(self, layout: str) -> State:
        position: Position = (0, 0, CENTRE, 0)
        cells = {name: cell for cell, name in enumerate(self.action_names)}
        names = layout.lower().replace(",", " ").split() or [""]
        for name in [] if names == ["none"] else names:
            if (cell := cells.get(name, CENTRE)) == CENTRE or not _is_open(position, cell):
                raise InputError(
                    f'the start must list the first walls, such as "b2 c7", or be "none". "{name}" '
                    "is not an empty cell from a1 to i9, with the cat on e5."
                )
            inner, rim, cat, _ = after(position, cell)
            position = (inner, rim, cat, 0)
        return self.state_of([position])
