"""One game at a time, in plain Python values, for players that make one decision a call.

A batch of one spends most of its time in NumPy's overhead. These classes give the same games from
the same keys without it.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.rules.adapters.openspiel import OpenSpielGame, pass_chance
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import NOBODY, Game, State
from evalkit._games.rules.scalar_random import derive_one, uniform_one
from evalkit._games.rules.tree import TreeGame
from evalkit._games.rules.tree_builder import CHANCE
from evalkit._random import Keys, deal_keys

#: Which of a game's encodings an agent is shown. None is the game's own `Game.observe`.
Tensor = Literal["observation", "information_state"] | None

#: The most nodes and observations that are kept for reuse in a tree.
_MOST_KEPT = 20_000
#: The most masks that are kept for reuse in a game with no tree.
_MOST_MASKS = 1_024


class SingleGame:
    """A game in progress. This class plays any `Game`, as a batch of one."""

    #: Who acts next, or `NOBODY`.
    seat: int
    #: The legal actions, in ascending order. The list must not be changed.
    legal: list[int]

    def __init__(self, game: Game) -> None:
        self.game = game
        #: The key from which the players' draws in this game are derived, and the moves so far.
        self.luck = self.moves = 0
        #: Which of the prepared games it is.
        self.number = 0
        self._observers = _Observers(game)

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
        if self.seat != NOBODY:
            self._mask = self.game.legal(state)[0]
            self.legal = np.flatnonzero(self._mask).tolist()

    def take(self, action: int) -> None:
        self.go_to(self.game.step(self._state, np.array([action])))

    def position(self) -> Any:
        """A cheap record of the position, for `states`."""
        return self._state

    def states(self, positions: Sequence[Any]) -> State:
        """Return the batch of games at these positions."""
        return np.concatenate(positions)

    def state(self) -> State:
        """The position as a new batch of one."""
        return self.states([self.position()])

    def mask(self) -> NDArray[np.bool_]:
        """A new array that is true for the legal actions."""
        return self._mask.copy()

    def observation(self, tensor: Tensor = None) -> NDArray[np.float32]:
        """A new array with what the seat to move is shown."""
        game = self.game
        if isinstance(game, OpenSpielGame | OpenSpielTree):
            set_from, seen = self._observers[tensor]
            set_from(self.spiel_state(), self.seat)
            return seen.copy()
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


class _Memos(NamedTuple):
    """What has been looked up in a tree so far, as plain Python values."""

    #: By node: its seat, information set, legal actions and children.
    met: dict[int, tuple[int, int, list[int], dict[int, int]]]
    #: By information set and tensor.
    observations: dict[tuple[int, Tensor], NDArray[np.float32]]
    #: By node.
    endings: dict[int, tuple[float, float, int]]


@cache
def _memos(game: TreeGame) -> _Memos:
    return _Memos({}, {}, {})


class SingleTreeGame(SingleGame):
    """A game in progress as a node of its tree."""

    game: TreeGame

    def __init__(self, game: TreeGame) -> None:
        super().__init__(game)
        self._tree = game.tree
        self._met, self._observations, self._endings = _memos(game)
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
        while (met := self._met.get(node)) is None:
            if self._tree.seat.item(node) == CHANCE:
                node = self._outcome(node)
            else:
                self._meet(node)
        self.node = node
        self.seat, self.infoset, self.legal, self._children = met

    def _meet(self, node: int) -> None:
        tree = self._tree
        if len(self._met) >= _MOST_KEPT:
            self._met.clear()
            self._endings.clear()
        children = {a: child for a, child in enumerate(tree.children[node].tolist()) if child >= 0}
        self._met[node] = tree.seat.item(node), tree.infoset.item(node), list(children), children

    def _outcome(self, node: int) -> int:
        first, width, cumulative, turn = self._tree.chance
        low = first.item(node)
        high = low + width.item(node) - 1
        key = derive_one(self._deal, self.game._first_draw + turn.item(node))
        return bisect_right(cumulative, uniform_one(key) * cumulative.item(high), low, high)

    def take(self, action: int) -> None:
        self.go_to_node(self._children[action])

    def position(self) -> Any:
        return (self.node, self._deal) if self._tree.has_chance else self.node

    def states(self, positions: Sequence[Any]) -> State:
        return np.array(positions, np.uint64).view(np.int64)

    def mask(self) -> NDArray[np.bool_]:
        return self._tree.legal[self.infoset].copy()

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
        self._n_actions = game.n_actions
        self._masks: dict[tuple[int, ...], NDArray[np.bool_]] = {}

    def deal(self, number: int) -> None:
        self._deal = self._deals.item(number)
        self._spiel = self.game.spiel.new_initial_state()
        self.seat, self._draws = pass_chance(self._spiel, self._deal, 0)
        self._actions: list[int] = []
        self.legal = self._spiel.legal_actions()

    def take(self, action: int) -> None:
        state = self._spiel
        state.apply_action(action)
        self._actions.append(action)
        seat = state.current_player()
        if seat < 0:
            seat, self._draws = pass_chance(state, self._deal, self._draws)
        self.seat, self.legal = seat, [] if seat == NOBODY else state.legal_actions()

    def position(self) -> Any:
        return self._deal, self._actions

    def states(self, positions: Sequence[Any]) -> State:
        return self.game.after(*zip(*positions, strict=True))

    def mask(self) -> NDArray[np.bool_]:
        if (mask := self._masks.get(legal := tuple(self.legal))) is None:
            mask = np.zeros(self._n_actions, np.bool_)
            mask.put(self.legal, True)
            if len(self._masks) < _MOST_MASKS:
                self._masks[legal] = mask
        return mask.copy()

    def observation(self, tensor: Tensor = None) -> NDArray[np.float32]:
        set_from, seen = self._observers[tensor]
        set_from(self._spiel, self.seat)
        return seen.copy()

    def spiel_state(self) -> Any:
        return self._spiel

    def ending(self) -> tuple[float, float, int]:
        first, second = self._spiel.returns()
        return first, second, NOBODY if first == second else int(first < second)


class _Observers(dict[Tensor, tuple[Callable[[Any, int], None], NDArray[np.float32]]]):
    """For each of an OpenSpiel game's tensors: a function of a state and a seat that writes it to
    an array, and that array. This takes a tenth of the time of converting OpenSpiel's lists."""

    def __init__(self, game: Any) -> None:
        self._game = game

    def __missing__(self, tensor: Tensor) -> tuple[Callable[[Any, int], None], NDArray[np.float32]]:
        from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

        spiel = self._game.spiel
        names = [tensor] if tensor else ["information_state", "observation"]
        name = next((n for n in names if getattr(spiel.get_type(), f"provides_{n}_tensor")), None)
        if name is None and tensor:
            raise InputError(f"OpenSpiel's {spiel} has no {tensor} tensor. Choose the other.")
        if name is None:
            return lambda state, seat: None, np.empty(0, np.float32)
        observer = make_observation(spiel, None if name == "observation" else INFO_STATE_OBS_TYPE)
        shape = getattr(spiel, f"{name}_tensor_shape")()
        self[tensor] = observer._observation.set_from, observer.tensor.reshape(shape)
        return self[tensor]


@cache
def _information_states(game: TreeGame) -> NDArray[np.float32]:
    return game.information_states()


def check_tensor(game: Game, tensor: Tensor) -> None:
    """Raise `InputError` unless `game` has this encoding."""
    if isinstance(game, OpenSpielGame | OpenSpielTree):
        _ = _Observers(game)[tensor]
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
