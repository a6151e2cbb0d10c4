"""A small game of OpenSpiel's as a `TreeGame`. A large tree is kept in the user's cache folder."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from evalkit._errors import InputError
from evalkit._games.rules.game import LARGE_GAMES, NOBODY, Game, State
from evalkit._games.rules.tree import Tree, TreeGame
from evalkit._games.rules.tree_builder import (
    CHANCE,
    Nodes,
    build_nodes,
    most_nodes,
    seems_to_fit,
    too_large,
)
from evalkit._random import Keys
from evalkit._version import VERSION

#: Trees with fewer nodes than this are not cached, because they are built in under 0.2 seconds.
_CACHED_FROM = 20_000
#: OpenSpiel's numbers for who acts.
_SEATS = {0: 0, 1: 1, -1: CHANCE, -4: NOBODY}


def observer(game: Any) -> Callable[[Any], ArrayLike]:
    """Return the function that encodes a state for a network.

    It gives the information state where the game has one, and otherwise the observation.
    """
    if game.get_type().provides_information_state_tensor:
        return lambda state: state.information_state_tensor(state.current_player())
    if game.get_type().provides_observation_tensor:
        return lambda state: state.observation_tensor(state.current_player())
    return lambda state: []


def state_in_words(state: Any) -> str | None:
    """Describe a state as the seat to move sees it. Return None if the game has no such text."""
    kind, seat = state.get_game().get_type(), state.current_player()
    if kind.provides_information_state_string and not _has_perfect_information(kind):
        seen = state.information_state_string(seat)
    elif kind.provides_observation_string:
        seen = state.observation_string(seat)
    else:
        return None
    meanings = [f"{a} is {state.action_to_string(seat, a)}" for a in state.legal_actions()]
    return f"You are player {seat}. You see:\n{seen}\nAction {', '.join(meanings)}."


def _has_perfect_information(kind: Any) -> bool:
    return kind.information == type(kind.information).PERFECT_INFORMATION


class _OpenSpielPosition:
    __slots__ = ("game", "seat", "state")

    def __init__(self, game: "OpenSpielTree", state: Any) -> None:
        self.game, self.state, self.seat = game, state, _SEATS[state.current_player()]

    def known(self) -> str:
        if self.game.has_strings:
            return self.state.information_state_string(self.seat)
        return self.state.history_str()

    def observation(self) -> NDArray[np.float32]:
        seen = np.array(self.game.observer(self.state), np.float32)
        return seen.reshape(self.game.observation_shape)

    def moves(self) -> dict[int, Any]:
        game, child = self.game, self.state.child
        return {
            action: _OpenSpielPosition(game, child(action)) for action in self.state.legal_actions()
        }

    def outcomes(self) -> list[tuple[float, Any]]:
        game, child = self.game, self.state.child
        return [(p, _OpenSpielPosition(game, child(a))) for a, p in self.state.chance_outcomes()]

    def payoffs(self) -> tuple[float, float]:
        return self.state.returns()

    def __str__(self) -> str:
        return str(self.state).rstrip()


class _LazyPositions(Sequence[_OpenSpielPosition]):
    """A tree's positions, each replayed on demand because millions would not fit in memory."""

    def __init__(self, game: "OpenSpielTree", nodes: Nodes) -> None:
        self._game, self._nodes = game, nodes

    def __len__(self) -> int:
        return len(self._nodes.seat)

    def __getitem__(self, node: Any) -> Any:
        labels, state = [], self._game.spiel.new_initial_state()
        while (parent := self._nodes.above.item(node)) >= 0:
            labels.append(self._nodes.label.item(node))
            node = parent
        for label in reversed(labels):
            state.apply_action(
                state.chance_outcomes()[label][0] if state.is_chance_node() else label
            )
        return _OpenSpielPosition(self._game, state)


class OpenSpielTree(TreeGame):
    """The tree of an OpenSpiel game. Each deal key gives the same game as in `OpenSpielGame`.

    Some games' information strings forget the order of a seat's own moves, as Dark Hex's do. Each
    history of a seat's decisions then gets an information set of its own, so a best responder
    never forgets. Those sets are named ``STRING #1``, ``STRING #2`` and so on, and a policy's
    row for the string serves them all.
    """

    _first_draw = 0

    def __init__(self, adapter: Game, spiel: Any) -> None:
        self.name, self.version, self.units = adapter.name, adapter.version, adapter.units
        self.action_names, self.observation_shape = adapter.action_names, adapter.observation_shape
        self.payoff_range, self.zero_sum = adapter.payoff_range, adapter.zero_sum
        self.cooperative = adapter.cooperative
        self.spiel, self.observer = spiel, observer(spiel)
        self.has_strings = spiel.get_type().provides_information_state_string
        self._fits: dict[int, bool] = {}

    def deals(self) -> list[_OpenSpielPosition]:
        return [_OpenSpielPosition(self, self.spiel.new_initial_state())]

    def fits(self, most: int) -> bool:
        """Estimate whether the tree has at most `most` nodes, without building it."""
        if most not in self._fits:
            self._fits[most] = seems_to_fit(self.deals(), most)
        return self._fits[most]

    @cached_property
    def tree(self) -> Tree:
        nodes = self._from_cache() or self._build()
        return Tree(nodes, _LazyPositions(self, nodes), self.n_actions)

    def nodes(self, state: State) -> NDArray[np.intp]:
        """Return each game's node, from this game's states or from those of `OpenSpielGame`."""
        if state.dtype.names is None:
            return super().nodes(state)
        here = self.start(state["deal"].copy())
        for move in range(state["moves"].max(initial=0)):
            rows = np.flatnonzero(state["moves"] > move)
            here[rows] = self.step(here[rows], state["actions"][rows, move].astype(np.intp))
        return super().nodes(here)

    def conceal(self, state: State) -> State:
        return self.observe(state)

    def redeal(self, known: State, keys: Keys) -> State:
        raise InputError(f'The hidden cards of "{self.name}" cannot be dealt again.')

    def in_words(self, state: State) -> str:
        return state_in_words(self.spiel_state(state)) or super().in_words(state)

    def spiel_state(self, state: State) -> Any:
        """OpenSpiel's own state of a batch of one game."""
        return self.tree.positions[self.nodes(state)[0]].state

    def _build(self) -> Nodes:
        if not (self.has_strings or _has_perfect_information(self.spiel.get_type())):
            raise InputError(
                f'"{self.name}" has no game tree: OpenSpiel does not say what its players know. '
                + LARGE_GAMES
            )
        if not self.fits(most_nodes(self.n_actions)):
            raise too_large(self.name, self.n_actions)
        nodes = build_nodes(self.name, self.deals(), self.n_actions, splits=True)
        if len(nodes.seat) >= _CACHED_FROM and self._cache:
            known = np.frombuffer(json.dumps(nodes.known).encode(), np.uint8)
            with suppress(OSError, SafetensorError):
                self._cache.parent.mkdir(parents=True, exist_ok=True)
                # It writes a scratch file and renames it, so no process finds half a tree.
                save_file(nodes._asdict() | {"known": known}, self._cache)
        return nodes

    def _from_cache(self) -> Nodes | None:
        try:
            arrays: dict[str, Any] = load_file(self._cache) if self._cache else {}
            return Nodes(**arrays | {"known": json.loads(arrays["known"].tobytes())})
        except (OSError, SafetensorError, KeyError, TypeError, ValueError):
            return None

    @cached_property
    def _cache(self) -> Path | None:
        """The file that caches the tree, or None if the game's name does not fix its rules.

        That is so when the rules are written in Python, read from a file, or wrap another game.
        """
        import pyspiel

        member = self.name.partition(":")[2]
        is_built_in = type(pyspiel.load_game(member)).__module__.startswith("pyspiel")
        if not is_built_in or "file" in member or member.count("(") > 1:
            return None
        stamp = hashlib.sha256(repr((VERSION, pyspiel.__version__, member)).encode()).hexdigest()
        return platformdirs.user_cache_path("evalkit") / "trees" / f"{stamp[:32]}.safetensors"
