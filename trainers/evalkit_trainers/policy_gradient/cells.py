"""An observation as a short list of cells (cards), for networks that share weights among them."""

import math

import numpy as np
from numpy.typing import NDArray

from evalkit import Game, Grid, Gridded, compiled

#: The convolution sees this many columns to each side, which covers any run of three cards.
REACH = 2


def grid_of(game: Game) -> Grid:
    """Return the game's grid. A game without one is treated as a single row of cells."""
    size = math.prod(game.observation_shape)
    return game.grid if isinstance(game, Gridded) else Grid(1, size, focus=(0,), most=size)


def n_features(game: Game, windows: bool) -> int:
    grid = grid_of(game)
    planes = math.prod(game.observation_shape) // (grid.rows * grid.columns)
    return grid.columns + planes + (2 * planes * (2 * REACH + 1) if windows else planes + grid.rows)


def read_cells(
    game: Game, observations: NDArray[np.float32], windows: bool
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
    """Extract the cells that the grid's focus planes mark in each observation.

    Return their features (decisions × cells × features), their pooling weights for each focus plane
    (decisions × planes × cells), and their indices in the grid.

    A cell's features start with its column and how full each plane is. With `windows` they continue
    with the planes in nearby columns, both in the cell's own row and summed over the other rows.
    Without, they continue with the cell's own planes and its row. Padding cells have zero weight,
    and the index after the last cell's.
    """
    grid = grid_of(game)
    planes = observations.reshape(len(observations), -1, grid.rows, grid.columns)
    focus = np.array(grid.focus)
    most = grid.most
    if not isinstance(game, Gridded):
        most = max(int(np.count_nonzero(planes, axis=3).max()), 1)
    features = np.zeros((len(planes), most, n_features(game, windows)), np.float32)
    pools = np.zeros((len(planes), len(focus), most), np.float32)
    numbers = np.full((len(planes), most), grid.rows * grid.columns)
    _fill(np.ascontiguousarray(planes, np.float32), focus, windows, features, pools, numbers)
    return features, pools, numbers


@compiled
def _fill(
    planes: NDArray[np.float32],
    focus: NDArray[np.int64],
    windows: bool,
    features: NDArray[np.float32],
    pools: NDArray[np.float32],
    numbers: NDArray[np.int64],
) -> None:
    decisions, depth, rows, columns = planes.shape
    by_column, totals = np.empty((depth, columns), np.float32), np.empty(depth, np.float32)
    for n in range(decisions):
        by_column[:], totals[:] = 0, 0
        for plane in range(depth):
            for row in range(rows):
                for column in range(columns):
                    by_column[plane, column] += planes[n, plane, row, column]
            for column in range(columns):
                totals[plane] += by_column[plane, column] / columns
        cell = 0
        for row in range(rows):
            for column in range(columns):
                marked = False
                for plane in focus:
                    marked |= planes[n, plane, row, column] != 0
                if not marked:
                    continue
                if cell == numbers.shape[1]:
                    raise ValueError("the focus planes mark more cells than the grid's `most`")
                numbers[n, cell] = row * columns + column
                for pool in range(len(focus)):
                    pools[n, pool, cell] = planes[n, focus[pool], row, column] != 0
                features[n, cell, column] = 1
                for plane in range(depth):
                    features[n, cell, columns + plane] = totals[plane]
                at = columns + depth
                if windows:
                    for near in range(max(column - REACH, 0), min(column + REACH + 1, columns)):
                        place = at + 2 * depth * (near - column + REACH)
                        for plane in range(depth):
                            own = planes[n, plane, row, near]
                            features[n, cell, place + plane] = own
                            features[n, cell, place + depth + plane] = by_column[plane, near] - own
                else:
                    for plane in range(depth):
                        features[n, cell, at + plane] = planes[n, plane, row, column]
                    features[n, cell, at + depth + row] = 1
                cell += 1
        for pool in range(len(focus)):
            scale = 1 / max(np.sqrt(pools[n, pool].sum()), 1)
            for cell in range(pools.shape[2]):
                pools[n, pool, cell] *= scale
