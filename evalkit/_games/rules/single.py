"""One game at a time, in plain Python values, for players that make one decision a call.

A batch of one spends most of its time in NumPy's overhead. These classes give the same games from
the same keys without it.
"""

import struct
from bisect import bisect_right
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.rules.adapters.openspiel import OpenSpielGame
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import NOBODY, Game, State
from evalkit._games.rules.scalar_random import derive_one, uniform_one
from evalkit._games.rules.tree import TreeGame
from evalkit._games.rules.tree_builder import CHANCE
from evalkit._random import Keys, deal_keys

#: Which of a game's encodings an agent is shown. None is the game's own `Game.observe`.
Tensor = Literal["observation", "information_state"] | None

#: The most observations that are kept for reuse in a tree.
_MOST_KEPT = 20_000


class SingleGame:
    """A game in progress. This class plays any `Game`, as a batch of one."""

    #: Who acts next, or `NOBODY`.
    seat: int

    def __init__(self, game: Game) -> None:
        self.game = game
        #: The key from which the players' draws in this game are derived, and the moves so far.
        self.luck = self.moves = 0

    @property
    def key(self) -> int:
        """The random key of the decision that is due."""
        return derive_one(self.luck, self.moves)

    def prepare(self, deals: Keys) -> None:
        """Take the keys of the games that `deal` will start."""
        self._deals = deals

    def deal(self, number: int) -> None:
        self.go_to(self.game.start(self._deals[number : number + 1]))

    def go_to(self, state: State) -> None:
        """Go to the position of a batch of one."""
        self._state, self.seat = state, int(self.game.to_move(state)[0])
        self._mask: NDArray[np.bool_] | None = None

    def take(self, action: int) -> None:
        self.go_to(self.game.step(self._state, np.array([action])))

    def state(self) -> State:
        """The position as a batch of one."""
        return self._state

    def mask(self) -> NDArray[np.bool_]:
        """A new array that is true for the legal actions."""
        if self._mask is None:
            self._mask = self.game.legal(self._state)[0]
        return self._mask.copy()

    def legal(self) -> list[int]:
        """The legal actions, in ascending order. The caller must not change the list."""
        return np.flatnonzero(self.mask()).tolist()

    def observation(self, tensor: Tensor = None) -> NDArray[np.float32]:
        """A new array with what the seat to move is shown."""
        game = self.game
        if isinstance(game, OpenSpielGame | OpenSpielTree):
            return _spiel_tensor(game.spiel, tensor).read(self.spiel_state(), self.seat)
        if tensor == "information_state":
            tree_game = game.as_tree()
            infoset = tree_game.tree.infoset[tree_game.nodes(self.state())[0]]
            return _information_states(tree_game)[infoset].copy()
        return game.observe(self.state())[0].copy()

    def spiel_state(self) -> Any:
        """In a game of OpenSpiel's, its own state. The caller must not change it."""
        game: Any = self.game
        return game.spiel_state(self._state)

    def ending(self) -> tuple[float, float, int]:
        """Return a finished game's payoffs by seat, and its winner."""
        state = self.state()
        first, second = self.game.payoffs(state)[0].tolist()
        return first, second, int(self.game.winner(state)[0])


class SingleTreeGame(SingleGame):
    """A game in progress as a node of its tree."""

    game: TreeGame

    def __init__(self, game: TreeGame) -> None:
        super().__init__(game)
        self._tree = game.tree
        self._legal: dict[int, list[int]] = {}
        self._observations: dict[tuple[int, Tensor], NDArray[np.float32]] = {}
        self._endings: dict[int, tuple[float, float, int]] = {}
        self._deal = 0
        self._spiel: Any = None
        self._spiel_node = -1

    def prepare(self, deals: Keys) -> None:
        self._keys = deals.tolist()
        self._starts = self.game.nodes(self.game.start(deals)).tolist()

    def deal(self, number: int) -> None:
        self._deal = self._keys[number]
        self.go_to_node(self._starts[number])

    def go_to_node(self, node: int) -> None:
        """Go to a node, and on from there for as long as chance acts."""
        tree = self._tree
        while (seat := tree.seat.item(node)) == CHANCE:
            first, width, cumulative, turn = tree.chance
            low = first.item(node)
            high = low + width.item(node) - 1
            key = derive_one(self._deal, self.game._first_draw + turn.item(node))
            node = bisect_right(cumulative, uniform_one(key) * cumulative.item(high), low, high)
        self.node, self.seat, self.infoset = node, seat, tree.infoset.item(node)

    def take(self, action: int) -> None:
        self.go_to_node(self._tree.children.item(self.node, action))

    def state(self) -> State:
        if not self._tree.has_chance:
            return np.array([self.node])
        return np.array([[self.node, self._deal]], np.uint64).view(np.int64)

    def mask(self) -> NDArray[np.bool_]:
        return self._tree.legal[self.infoset].copy()

    def legal(self) -> list[int]:
        if (legal := self._legal.get(self.infoset)) is None:
            legal = self._legal[self.infoset] = super().legal()
        return legal

    def observation(self, tensor: Tensor = None) -> NDArray[np.float32]:
        if (kept := self._observations.get((self.infoset, tensor))) is None:
            kept = super().observation(tensor)
            if len(self._observations) < _MOST_KEPT:
                self._observations[self.infoset, tensor] = kept
        return kept.copy()

    def spiel_state(self) -> Any:
        game: Any = self.game
        labels, node = [], self.node
        while node != self._spiel_node and (parent := self._tree.above.item(node)) >= 0:
            labels.append(self._tree.label.item(node))
            node = parent
        state = self._spiel if node == self._spiel_node else game.spiel.new_initial_state()
        for label in reversed(labels):
            is_chance = state.is_chance_node()
            state.apply_action(state.chance_outcomes()[label][0] if is_chance else label)
        self._spiel, self._spiel_node = state, self.node
        return state

    def ending(self) -> tuple[float, float, int]:
        if (ending := self._endings.get(self.node)) is None:
            ending = self._endings[self.node] = super().ending()
        return ending


class SingleSpielGame(SingleGame):
    """A game in progress as OpenSpiel's own state. The batched game must replay its `state`."""

    game: OpenSpielGame

    def __init__(self, game: OpenSpielGame) -> None:
        super().__init__(game)
        self._environment = game.environment()
        self._n_actions = game.n_actions

    def deal(self, number: int) -> None:
        self._number = number
        self._actions: list[int] = []
        self._environment.deal(self._deals.item(number))
        self.seat = self._environment.seat
        self._legal: list[int] | None = None

    def take(self, action: int) -> None:
        self._actions.append(action)
        self.game.check_length(len(self._actions))
        self._environment.take(action)
        self.seat, self._legal = self._environment.seat, None

    def state(self) -> State:
        return self.game.after(self._deals[self._number], self._actions)

    def mask(self) -> NDArray[np.bool_]:
        mask = bytearray(self._n_actions)
        for action in self.legal():
            mask[action] = 1
        return np.frombuffer(mask, np.bool_)

    def legal(self) -> list[int]:
        if self._legal is None:
            self._legal = self._environment.state.legal_actions()
        return self._legal

    def observation(self, tensor: Tensor = None) -> NDArray[np.float32]:
        return _spiel_tensor(self.game.spiel, tensor).read(self._environment.state, self.seat)

    def spiel_state(self) -> Any:
        return self._environment.state

    def ending(self) -> tuple[float, float, int]:
        first, second = self._environment.payoffs()
        return first, second, NOBODY if first == second else int(first < second)


class _SpielTensor:
    """Reads one of OpenSpiel's tensors as an array."""

    def __init__(self, spiel: Any, tensor: Tensor) -> None:
        # Holding the game keeps its id, by which this reader is found, from being reused.
        self.spiel, kind = spiel, spiel.get_type()
        names = [tensor] if tensor else ["information_state", "observation"]
        name = next((name for name in names if getattr(kind, f"provides_{name}_tensor")), None)
        if tensor and not name:
            raise InputError(f"OpenSpiel's {spiel} has no {tensor} tensor. Choose the other.")
        self._method = name and f"{name}_tensor"
        self._shape = tuple(getattr(spiel, f"{name}_tensor_shape")()) if name else (0,)
        # Packing a list takes a third of the time that NumPy needs to convert it.
        self._pack_into: Any = struct.Struct(f"{np.prod(self._shape)}f").pack_into

    def read(self, state: Any, seat: int) -> NDArray[np.float32]:
        array = np.empty(self._shape, np.float32)
        if self._method:
            self._pack_into(array, 0, *getattr(state, self._method)(seat))
        return array


_SPIEL_TENSORS: dict[tuple[int, Tensor], _SpielTensor] = {}


def _spiel_tensor(spiel: Any, tensor: Tensor) -> _SpielTensor:
    if (key := (id(spiel), tensor)) not in _SPIEL_TENSORS:
        _SPIEL_TENSORS[key] = _SpielTensor(spiel, tensor)
    return _SPIEL_TENSORS[key]


@cache
def _information_states(game: TreeGame) -> NDArray[np.float32]:
    return game.information_states()


def check_tensor(game: Game, tensor: Tensor) -> None:
    """Raise `InputError` unless `game` has this encoding."""
    if isinstance(game, OpenSpielGame | OpenSpielTree):
        _spiel_tensor(game.spiel, tensor)
    elif tensor == "information_state" and not isinstance(game, TreeGame):
        raise InputError(f'"{game.name}" has only an observation. Leave out tensor.')


def observe(game: Game, state: State, tensor: Tensor) -> NDArray[np.float32]:
    """Return `Game.observe` of a batch, or the other encoding that `tensor` names."""
    if tensor is None:
        return game.observe(state)
    single, rows = SingleGame(game), []
    for row in range(len(state)):
        single.go_to(state[row : row + 1])
        rows.append(single.observation(tensor))
    return np.array(rows)


@cache
def has_chance(game: Game) -> bool:
    """Whether the same first 20 moves show the players different things on different deals."""
    state = game.start(deal_keys(0, "has chance", count=16))
    for _ in range(20):
        if len(set(seats := game.to_move(state).tolist())) > 1:
            return True
        if seats[0] == NOBODY:
            return bool(np.ptp(game.payoffs(state), axis=0).any())
        legal, seen = game.legal(state), game.observe(state)
        if (legal != legal[0]).any() or (seen != seen[0]).any():
            return True
        state = game.step(state, legal.argmax(axis=1))
    return False
