"""Baseline players: random, greedy, always-call and always-raise."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import BuiltInPlayer, View
from evalkit._games.rules.game import Game, Valued
from evalkit._random import Keys, uniform


def random_actions(legal: NDArray[np.bool_], keys: Keys) -> NDArray[np.intp]:
    """One of each row's legal actions, all equally likely."""
    counted = legal.cumsum(axis=1, dtype=np.int32)
    return (counted > (uniform(keys) * counted[:, -1]).astype(np.int32)[:, None]).argmax(axis=1)


class Random(BuiltInPlayer):
    """Uniform over the legal actions."""

    version, stateless = 1, True

    def act(self, view: View) -> NDArray[np.intp]:
        return random_actions(view.legal, view.keys)

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return view.legal / view.legal.sum(axis=1, keepdims=True)


class Greedy(BuiltInPlayer):
    """The game's greedy baseline."""

    version = 1

    def __init__(self, game: Any, settings: Any) -> None:
        self._game: Valued = game

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        if isinstance(game, Valued):
            return None
        return "it needs a game with a greedy baseline, such as Leduc or a board game"

    def act(self, view: View) -> NDArray[np.integer]:
        return self._game.greedy(view.known)

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return np.eye(view.game.n_actions)[self.act(view)]


class AlwaysCall(BuiltInPlayer):
    """In poker: call, else check."""

    version = 1
    #: The first of these that is legal is taken.
    preferences: ClassVar[tuple[str, ...]] = ("call", "check")

    def __init__(self, game: Game, settings: Any) -> None:
        self._order = np.array([list(game.action_names).index(name) for name in self.preferences])

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        if set(cls.preferences) <= set(game.action_names):
            return None
        return 'it needs a poker game with the actions "call", "raise" and "check"'

    def act(self, view: View) -> NDArray[np.intp]:
        return self._order[view.legal[:, self._order].argmax(axis=1)]

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return np.eye(view.game.n_actions)[self.act(view)]


class AlwaysRaise(AlwaysCall):
    """In poker: raise, else call, else check."""

    preferences = ("raise", "call", "check")
