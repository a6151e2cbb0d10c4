"""What the board games share: batches, values, words and drawing, from rules on one position."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.rules.boards.search import NO_SCORE, ONGOING, PROVEN, Position, Scores
from evalkit._games.rules.game import NOBODY, MoveValues, Redealable, State, Valued
from evalkit._random import Keys

#: Columns of a state. A row holds a `Position`, whose last number is the seat, then the result for
#: the seat to move, then the last action (−1 at the start).
SEAT, RESULT, LAST = 3, 4, 5
#: Heuristic values stay below this, so that none is mistaken for a proven win or loss.
_MOST_ESTIMATED = 0.9


@dataclass(frozen=True)
class BoardRules:
    """A game's compiled rules, as `search` describes them, and `score_moves` bound to them."""

    result: Callable[[Position], int]
    moves: Callable[[Position, NDArray[np.int64]], int]
    after: Callable[[Position, int], Position]
    scores: Callable[[NDArray[np.int64], NDArray[np.int64]], Scores]


@dataclass(frozen=True)
class Square:
    name: str
    #: Its centre, in cells from the left and from the top.
    x: float
    y: float


def grid_cells(columns: int, rows: int, shift: float = 0.0) -> list[Square]:
    """Return a grid's cells, named from a1 at the top left.

    Every other row is moved to the right by `shift`, which is 0.5 for hexagons.
    """
    return [
        Square(f"{chr(97 + x)}{y + 1}", x + shift * (y % 2), y * (1 - shift**2) ** 0.5)
        for y in range(rows)
        for x in range(columns)
    ]


def positions(state: State) -> list[Position]:
    return list(map(tuple, state[:, :RESULT].tolist()))


class Board(Redealable, Valued):
    """A board game whose seats alternate. Payoffs and move values are 1 for a win and −1 for a
    loss.

    The observation is two planes over the cells: the pieces of the seat to move, and the other's.
    """

    version = 1
    units = "net wins"
    payoff_range = (-1.0, 1.0)
    batch_size = 256
    trap_margin = 0.25
    baselines = ("greedy", "random", "look-ahead")

    rules: BoardRules
    #: The cells, row by row from the top.
    cells: Sequence[Square]
    #: What each seat's pieces are called, and their letters in a text.
    piece_names: tuple[str, str]
    marks: str = "XO"
    #: The greedy strategy, which maximises `gain`, as an instruction to a language model.
    greedy_in_words: str
    #: The heuristic score that is mapped to half of the largest heuristic move value.
    estimate_scale: float
    #: With at most this many empty cells, `move_values` searches to the end of the game.
    endgame: int = 0
    #: How the board is shown to people: whether a piece drops down its column, and whether each
    #: seat's pieces are counted.
    drops = counts_pieces = False

    @abstractmethod
    def opening(self, key: int) -> Position: ...

    @abstractmethod
    def pieces(self, state: State) -> NDArray[np.int8]:
        """Return the seat whose piece is on each cell, or `NOBODY`, as games × cells."""

    @abstractmethod
    def gain(self, position: Position, action: int) -> float:
        """Return a move's immediate gain, which the greedy baseline maximises."""

    def cell_of(self, state: State, action: int) -> int | None:
        """Return the cell where a move would put a piece, or None for a pass.

        `state` is one game.
        """
        return action if action < len(self.cells) else None

    def layout(self, state: State) -> str:
        """Return the random part of one game's opening position, as text that `set_up` reads."""
        return ""

    def set_up(self, layout: str) -> State:
        """Return a batch of one game, at the opening position that `layout` describes."""
        if layout:
            raise InputError(f"{self.name} always starts alike. Leave the start blank.")
        return self.start(np.zeros(1, np.uint64))

    def start(self, deals: Keys) -> State:
        return self.state_of([self.opening(key) for key in deals.view(np.int64).tolist()])

    def state_of(self, reached: Sequence[Position]) -> State:
        rows = [(*position, self.rules.result(position), -1) for position in reached]
        return np.array(rows, np.int64).reshape(-1, LAST + 1)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        after = self.state_of(list(map(self.rules.after, positions(state), actions.tolist())))
        after[:, LAST] = actions
        return after

    def to_move(self, state: State) -> NDArray[np.int8]:
        return np.where(state[:, RESULT] == ONGOING, state[:, SEAT], NOBODY).astype(np.int8)

    def legal(self, state: State) -> NDArray[np.bool_]:
        legal = np.zeros((len(state), self.n_actions), np.bool_)
        for row, position in enumerate(positions(state)):
            legal[row, self.moves(position)] = True
        return legal

    def moves(self, position: Position) -> list[int]:
        """Return the legal actions, in the order that breaks ties between them."""
        options = np.empty(self.n_actions, np.int64)
        return options[: self.rules.moves(position, options)].tolist()

    def observe(self, state: State) -> NDArray[np.float32]:
        sides = state[:, SEAT, None, None] ^ np.array([[0], [1]])
        planes = self.pieces(state)[:, None] == sides
        return planes.astype(np.float32).reshape(-1, *self.observation_shape)

    def payoffs(self, state: State) -> NDArray[np.float64]:
        first = state[:, RESULT] * (1 - 2 * state[:, SEAT])
        return np.column_stack([first, -first]).astype(np.float64)

    def conceal(self, state: State) -> State:
        return state

    def redeal(self, known: State, keys: Keys) -> State:
        return known

    def scores(self, state: State, depth: int | NDArray[np.int64]) -> Scores:
        """Return every move's alpha-beta score. Each distinct position is searched only once."""
        tasks = np.column_stack([state[:, :RESULT], np.broadcast_to(depth, len(state))])
        distinct, which = np.unique(tasks, axis=0, return_inverse=True)
        return self.rules.scores(distinct[:, :-1].copy(), distinct[:, -1].copy())[which.ravel()]

    def move_values(self, known: State, depth: int) -> MoveValues:
        """Return ±1 for a forced win or loss, and otherwise 0.9 s / (|s| + `estimate_scale`).

        Here s is the game's estimate after the search. A decision's values are exact if all are
        forced, or if the search reached the end of the game.
        """
        empty = (self.pieces(known) == NOBODY).sum(axis=1)
        to_the_end = empty <= self.endgame
        # Passes take up depth, and there is at most one for each move.
        scores = self.scores(known, np.where(to_the_end, 2 * empty + 1, depth))
        proven = np.abs(scores) > PROVEN
        estimated = _MOST_ESTIMATED * scores / (np.abs(scores) + self.estimate_scale)
        values = np.where(scores == NO_SCORE, np.nan, np.where(proven, np.sign(scores), estimated))
        return MoveValues(values, np.where(to_the_end | proven.all(axis=1), 0, depth))

    def greedy(self, known: State) -> NDArray[np.int64]:
        """Return the move with the largest `gain`. A tie goes to the first in the order of `moves`.

        That is the most central column and then the left one in Four in a Row, the first cell in
        reading order in Othello, and the cell nearest the cat in CircleCat.
        """
        return np.array([self.greediest(position)[0] for position in positions(known)], np.int64)

    def greediest(self, position: Position) -> list[int]:
        """Return all the moves that tie for the largest `gain`."""
        by_action = {action: self.gain(position, action) for action in self.moves(position)}
        most = max(by_action.values())
        return [action for action, gain in by_action.items() if gain == most]

    def baseline(self, name: str, known: State, legal: NDArray[np.bool_]) -> NDArray[np.float64]:
        if name != "look-ahead":
            return super().baseline(name, known, legal)
        return np.eye(self.n_actions)[self.scores(known, 2).argmax(axis=1)]

    def describe(self, state: State) -> str:
        pieces = self.pieces(state)[0].tolist()
        letters = " ".join(self.cells[cell].name[0] for cell in self._rows[0])
        lines = [
            f"{self.cells[row[0]].name[1:]} {' ' if self.cells[row[0]].x > 0 else ''}"
            + " ".join((self.marks + ".")[pieces[cell]] for cell in row)
            for row in self._rows
        ]
        return "\n".join([f"  {letters}", *lines])

    def in_words(self, state: State) -> str:
        return f"{self.describe(state)}\nYou play {self.marks[state[0, SEAT]]}."

    @cached_property
    def _rows(self) -> list[list[int]]:
        return [list(row) for _, row in groupby(range(len(self.cells)), lambda c: self.cells[c].y)]


class DiscBoard(Board):
    """A board game played with discs of two colours.

    A position is the mask of the mover's discs, the mask of the opponent's, an unused 0, and the
    seat to move.
    """

    #: The bit that stands for each cell in those masks.
    bits: NDArray[np.int64]

    def pieces(self, state: State) -> NDArray[np.int8]:
        own, other = (state[:, side, None] >> self.bits & 1 for side in (0, 1))
        return np.where(own | other, state[:, SEAT, None] ^ other, NOBODY).astype(np.int8)
