"""Agents that make one decision a call, and by default play one whole game at a time."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.numbers import as_probabilities, sample
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.policy import ILLEGAL, Policy, View
from evalkit._games.global_generators import global_generators, seed_global_generators
from evalkit._games.rules.game import Game
from evalkit._games.rules.scalar_random import uniform_one
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.single import SingleGame
from evalkit._user_code import Imports, call_from

#: An action, or a probability for each action.
Choice = int | Floats

_WHOLE_NUMBERS = {int, np.int64}


class SequentialAgent(Policy):
    """A user's agent behind the `Policy` interface. A subclass defines `answer`."""

    one_at_a_time, recurrent = True, False
    #: Whether it is handed the whole state, hidden cards included, and may use all of it.
    is_shown_everything = False
    #: The agent's own modules, if it was named and not given as an object.
    imports: Imports | None = None

    def __init__(self, game: Game, options: Agent) -> None:
        self.game, self.agent, self.options = game, options.agent, options
        self.stateless, self.whole_games = options.stateless, not options.stateless
        self._slot: int | None = None

    @abstractmethod
    def answer(self, turn: SingleGame) -> Choice:
        """Ask the agent to move."""

    def strategy(self, turn: SingleGame) -> Choice:
        """Ask the agent to move, and return its probabilities if it states any."""
        return self.answer(turn)

    @property
    def hears_of_games(self) -> bool:
        """Whether `new_game` and `end_game` have anything to do."""
        is_plain = type(self).new_game is SequentialAgent.new_game
        return not is_plain or hasattr(owner(self.agent), "reset")

    def new_game(self) -> None:
        """Tell the agent that a game starts."""
        reset(self.agent)

    def end_game(self, turn: SingleGame, seat: int) -> None:
        """Tell the agent that its game is over, if its library does so."""

    def choose(self, turn: SingleGame) -> int:
        """Ask the agent to move, and draw an action if it gives probabilities."""
        return _drawn(self.answer(turn), turn)

    def begin(self, games: int) -> None:
        self._slot = None

    def act(self, view: View) -> NDArray[np.int64]:
        actions = []
        with global_generators():
            for row, (slot, key) in enumerate(
                zip(view.slots.tolist(), view.keys.tolist(), strict=True)
            ):
                seed_global_generators(key)
                if slot != self._slot:
                    self._slot = slot
                    self.new_game()
                action = self.choose(_Decision(view, row))
                actions.append(action if 0 <= action < self.game.n_actions else ILLEGAL)
        return np.array(actions, np.int64)


class _Decision(SingleGame):
    """One row of a `View`."""

    def __init__(self, view: View, row: int) -> None:
        super().__init__(view.game)
        self.go_to(view._state[row : row + 1])
        self._key = int(view.keys[row])

    @property
    def key(self) -> int:
        return self._key


class FunctionAgent(SequentialAgent):
    """A function of one observation and its mask of legal actions.

    It returns an action's number or name, or a number for each action.
    """

    def __init__(self, game: Game, options: Agent) -> None:
        super().__init__(game, options)
        self._numbers = {name: action for action, name in enumerate(game.action_names)}

    def choose(self, turn: SingleGame) -> int:
        # This is `answer` and the base class's `choose`, with a short cut for the usual reply.
        said = self.agent(turn.observation(self.options.tensor), turn.mask())
        if type(said) in _WHOLE_NUMBERS:
            return int(said)
        return _drawn(self._read(said, turn), turn)

    def answer(self, turn: SingleGame) -> Choice:
        return self._read(self.agent(turn.observation(self.options.tensor), turn.mask()), turn)

    def _read(self, said: Any, turn: SingleGame) -> Choice:
        if isinstance(said, int | np.integer) and not isinstance(said, bool):
            return int(said)
        if isinstance(said, str):
            return self._numbers.get(said, ILLEGAL)
        if isinstance(said, Mapping):
            said = [
                said.get(at, said.get(name, 0)) for at, name in enumerate(self.game.action_names)
            ]
        if hasattr(said, "tolist"):  # An array, of NumPy, torch or JAX.
            said = said.tolist()
        if isinstance(said, list | tuple) and np.shape(said) == (self.game.n_actions,):
            numbers = np.array([said], np.float64)
            return as_probabilities(numbers, turn.mask()[None], self.options.outputs)[0]
        return said if type(said) is int else ILLEGAL


class BySeat(SequentialAgent):
    """One agent for each seat."""

    def __init__(self, game: Game, options: Agent, agents: Sequence[SequentialAgent]) -> None:
        super().__init__(game, options)
        self.agents = agents
        self.is_shown_everything = any(agent.is_shown_everything for agent in agents)

    def new_game(self) -> None:
        for agent in self.agents:
            agent.new_game()

    def end_game(self, turn: SingleGame, seat: int) -> None:
        self.agents[seat].end_game(turn, seat)

    def answer(self, turn: SingleGame) -> Choice:
        return self.agents[turn.seat].answer(turn)

    def strategy(self, turn: SingleGame) -> Choice:
        return self.agents[turn.seat].strategy(turn)


def _drawn(choice: Choice, turn: SingleGame) -> int:
    if isinstance(choice, int):
        return choice
    return int(sample(choice[None], np.array([uniform_one(turn.key)]))[0])


def owner(agent: Any) -> Any:
    """Return the object that a method belongs to, or else the agent itself."""
    return getattr(agent, "__self__", agent)


def reset(agent: Any) -> None:
    """Call an agent's ``reset``, if it has one. A method's is that of its object."""
    if callable(method := getattr(owner(agent), "reset", None)):
        try:
            method()
        except Exception as error:
            raise InputError(
                "An agent's reset() is called before each game, with no arguments, and this one "
                f"failed: {type(error).__name__}: {error}"
            ) from error


def as_action(said: Any) -> int:
    """Return what an agent gave as an action's number, or `ILLEGAL` if it is no whole number."""
    try:
        return operator.index(said)
    except TypeError:
        return ILLEGAL


def with_imports(agent: SequentialAgent, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of an agent's methods so that imports during a call find its own modules."""
    return method if agent.imports is None else partial(call_from, agent.imports, method)
