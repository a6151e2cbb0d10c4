"""What every two-player game provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._random import Keys

#: A batch of games, one along each index of the first axis. Rows are plain data, so indexing a
#: state selects games, assigning to it restarts them, and a checkpoint can store it.
State = NDArray[Any]

#: From `Game.to_move` once a game is over, and from `Game.winner` when it is drawn.
NOBODY = -1


class Game(ABC):
    """Rules as pure functions of a batch.

    Chance depends on the deal key alone: a key and the actions replay a game, and two players
    swap seats by playing the same key again. `legal`, `observe`, `conceal` and `step` are given
    unfinished games only, and `step` only legal actions.

    What only some games have is a subclass to mix in, such as `Redealable`.
    """

    name: str
    #: Changes when, and only when, the same key and actions would give another game.
    version: int
    #: Of a payoff, such as "big blinds".
    units: str
    action_names: Sequence[str]
    observation_shape: tuple[int, ...]
    #: The lowest and highest payoff; a forfeit is paid at these.
    payoff_range: tuple[float, float]
    zero_sum: bool = True
    #: How many games are best played at once. The arena's shards are no larger.
    batch_size: int = 4096
    #: A few sentences for a player that reads, such as a language model.
    rules_in_words: str = ""

    @property
    def n_actions(self) -> int:
        return len(self.action_names)

    @abstractmethod
    def start(self, deals: Keys) -> State:
        """One new game for each deal key."""

    @abstractmethod
    def to_move(self, state: State) -> NDArray[np.int8]:
        """The seat that acts next: 0, 1 or `NOBODY`."""

    @abstractmethod
    def legal(self, state: State) -> NDArray[np.bool_]:
        """Games × actions."""

    @abstractmethod
    def observe(self, state: State) -> NDArray[np.float32]:
        """Games × `observation_shape`, for the seat to move."""

    @abstractmethod
    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        """The games after one action each. `state` is left as it was."""

    @abstractmethod
    def payoffs(self, state: State) -> NDArray[np.float64]:
        """Finished games × seats."""

    def conceal(self, state: State) -> State:
        """All that the seat to move knows, history included, and nothing else."""
        return self.observe(state)

    def winner(self, state: State) -> NDArray[np.int8]:
        """The seat that won each finished game, or `NOBODY`."""
        payoffs = self.payoffs(state)
        lead = payoffs[:, 0] - payoffs[:, 1]
        return np.where(lead == 0, NOBODY, lead < 0).astype(np.int8)

    def describe(self, state: State) -> str:
        """A batch of one game as text, hidden cards included, for replays."""
        return ""

    def in_words(self, state: State) -> str:
        """A batch of one game as the seat to move may see it, for a player that reads."""
        seen = self.observe(state)[0]
        entries = [f"{at.tolist()} = {seen[tuple(at)]:g}" for at in np.argwhere(seen)]
        return (
            f"Your observation is an array of shape {list(seen.shape)}. "
            f"Its entries other than 0: {', '.join(entries) or 'none'}."
        )


class Redealable(Game):
    """A game that search can play."""

    @abstractmethod
    def redeal(self, known: State, keys: Keys) -> State:
        """Whole games that agree with `known` (from `conceal`), the rest drawn from `keys`."""


class RLCardCompatible(Game):
    """A game that RLCard's agents can play."""

    @abstractmethod
    def rlcard_states(self, known: State) -> list[dict[str, Any]]:
        """What RLCard would hand to an agent, for each row of `conceal`."""


class Rewarding(Game):
    """A game that names what happens in a step, so that a plan can reward it."""

    reward_terms: Sequence[str]

    @abstractmethod
    def terms(self, before: State, after: State) -> NDArray[np.float64]:
        """Games × seats × `reward_terms`, for the step from `before` to `after`."""

    def phase(self, state: State) -> NDArray[np.integer]:
        """The part of the game that the next step belongs to, as a number from 0 that no other
        part of that game has. A shared reward is spread over a seat's decisions in one part."""
        return np.zeros(len(state), np.int64)


@dataclass(frozen=True)
class MoveValues:
    """What each legal action is worth to the seat that takes it."""

    #: Decisions × actions. NaN where the action is illegal, or the decision is not valued.
    values: NDArray[np.float64]
    #: By decision, how many moves ahead the search looked; 0 where all its values are exact.
    depth: NDArray[np.integer]


class Valued(Game):
    """A game with a value for every move and a greedy baseline, and so with move-level measures.

    `known` is from `conceal`, so that no move is judged by a card that its player could not see.
    """

    #: A move that is worth this much less than the best is substantially worse.
    trap_margin: float
    #: The depths that `move_values` takes, and the usual one. Exact values need none.
    depths: range = range(0)
    usual_depth: int = 0
    baselines: tuple[str, ...] = ("greedy", "random")
    #: The seats whose moves are measured.
    measured_seats: tuple[int, ...] = (0, 1)
    seat_names: tuple[str, ...] = ()

    @property
    def value_units(self) -> str:
        return self.units

    @abstractmethod
    def move_values(self, known: State, depth: int) -> MoveValues:
        """The value of every legal move."""

    @abstractmethod
    def greedy(self, known: State) -> NDArray[np.integer]:
        """The move with the largest immediate gain. A tie always goes the same way."""

    def baseline(self, name: str, known: State, legal: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Decisions × actions: how often one of `baselines` makes each move."""
        if name == "random":
            return legal / legal.sum(axis=1, keepdims=True)
        return np.eye(self.n_actions)[self.greedy(known)]


@dataclass(frozen=True)
class Grid:
    """An observation as planes over cards: interchangeable rows (suits) × ordered columns."""

    rows: int
    columns: int
    #: The planes that mark the cells which matter most, such as the hand, and the most cells that
    #: they ever mark together. Every cell that a legal action names is marked.
    focus: tuple[int, ...]
    most: int
    #: The first action of each block that has one action for every cell, in the cells' order.
    cell_actions: tuple[int, ...] = ()


class Gridded(Game):
    """A game in which a network can share its weights across suits and ranks."""

    grid: Grid
