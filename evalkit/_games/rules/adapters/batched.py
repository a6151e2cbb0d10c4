"""Batches of games from an environment that plays one at a time."""

import importlib
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError
from evalkit._games.rules.game import Game, State
from evalkit._random import Keys


class Environment(ABC):
    """A mutable environment that plays one game at a time, and is reused for other deals."""

    #: Who acts next, or `NOBODY`.
    seat: int

    @abstractmethod
    def deal(self, key: int) -> None:
        """Start anew, with all chance following from `key`."""

    @abstractmethod
    def take(self, action: int) -> None: ...

    @abstractmethod
    def legal(self) -> Sequence[int]: ...

    @abstractmethod
    def observation(self) -> ArrayLike: ...

    @abstractmethod
    def payoffs(self) -> Sequence[float]: ...

    @abstractmethod
    def describe(self) -> str: ...


class BatchedGame(Game):
    """A batched game built on an environment that plays one game at a time.

    A state is a deal key and the actions so far, so it is plain data like any other state.
    Environments are cached at the most recently used positions. Any other position is reached by
    replaying its actions.
    """

    version = 1
    units = "points"
    zero_sum = False
    batch_size = 256
    #: A longer game is refused.
    most_moves = 2000

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, bytes], Environment] = OrderedDict()
        self._capacity = 2 * self.batch_size

    @abstractmethod
    def environment(self) -> Environment:
        """Return a new environment, in which no game has been dealt yet."""

    def start(self, deals: Keys) -> State:
        self._capacity = max(self._capacity, 2 * len(deals))
        state = np.zeros(len(deals), self._layout)
        state["deal"] = deals
        return state

    def to_move(self, state: State) -> NDArray[np.int8]:
        return np.array([self.at(row).seat for row in state], np.int8)

    def legal(self, state: State) -> NDArray[np.bool_]:
        legal = np.zeros((len(state), self.n_actions), bool)
        for mask, row in zip(legal, state, strict=True):
            mask[list(self.at(row).legal())] = True
        return legal

    def observe(self, state: State) -> NDArray[np.float32]:
        observations = [np.array(self.at(row).observation(), np.float32) for row in state]
        return np.array(observations, np.float32).reshape(len(state), *self.observation_shape)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        if (state["moves"] >= self.most_moves).any():
            raise too_long(self.name, self.most_moves)
        after = state.copy()
        after["actions"][np.arange(len(state)), state["moves"]] = actions
        after["moves"] += 1
        for row, child, action in zip(state, after, actions.tolist(), strict=True):
            if (key := _key(child)) not in self._kept:
                environment = self.at(row)
                del self._kept[_key(row)]
                environment.take(action)
                self._kept[key] = environment
        return after

    def after(self, deals: Sequence[int], actions: Sequence[Sequence[int]]) -> State:
        """Return the states of games after their actions, without playing them."""
        state = np.zeros(len(deals), self._layout)
        state["deal"], state["moves"] = np.array(deals, np.uint64), list(map(len, actions))
        longest = state["moves"].max(initial=0)
        is_made = np.arange(longest) < state["moves"][:, None]
        state["actions"][:, :longest][is_made] = list(chain.from_iterable(actions))
        return state

    def payoffs(self, state: State) -> NDArray[np.float64]:
        return np.array([list(self.at(row).payoffs()) for row in state], np.float64).reshape(-1, 2)

    def describe(self, state: State) -> str:
        return self.at(state[0]).describe()

    def at(self, row: Any) -> Any:
        """Return an `Environment` at the position of one row of a state.

        It belongs to the cache, so the caller must read it at once and must not change it.
        """
        if (key := _key(row)) in self._kept:
            self._kept.move_to_end(key)
            return self._kept[key]
        is_full = len(self._kept) >= self._capacity
        environment = self._kept.popitem(last=False)[1] if is_full else self.environment()
        environment.deal(key[0])
        for action in row["actions"][: row["moves"]].tolist():
            environment.take(action)
        self._kept[key] = environment
        return environment

    @cached_property
    def _layout(self) -> np.dtype:
        action = np.min_scalar_type(self.n_actions)
        return np.dtype([("deal", "u8"), ("moves", "i8"), ("actions", action, self.most_moves)])


def too_long(game: str, most: int) -> InputError:
    return InputError(f"A game of {game} passed {most:,} moves, the limit.")


def _key(row: Any) -> tuple[int, bytes]:
    return int(row["deal"]), row["actions"][: row["moves"]].tobytes()


def import_library(module: str, package: str, game: str) -> Any:
    """Import the third-party module that a game needs, or say which package to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'"{game}" needs {package} ({error}). Run: pip install {package}'
        ) from None


def require_two_players(game: str, players: int) -> None:
    if players != 2:
        raise InputError(f'"{game}" is for {players} players, and evalkit plays games for two.')
