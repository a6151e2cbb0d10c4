"""The players ``ismcts`` and ``ismcts-oracle``."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import BuiltInPlayer, View
from evalkit._games.agents.search.flat import flat_search
from evalkit._games.agents.search.playouts import PLAYOUTS, IsmctsSettings, Playouts, SearchSettings
from evalkit._games.agents.search.tree import tree_search
from evalkit._games.rules.game import Game, Redealable, State
from evalkit._random import Keys
from evalkit._settings import Settings

# Trees are grown this many at a time, which bounds their memory.
_TREES = 64


class Ismcts(BuiltInPlayer):
    """Information-set Monte Carlo search, which samples the hidden cards for each rollout."""

    version = 1
    settings: ClassVar[type[Settings]] = IsmctsSettings
    slow = True

    def __init__(self, game: Any, settings: Any) -> None:
        self._settings = settings
        has_its_own = game.name in PLAYOUTS
        self._playouts = (PLAYOUTS[game.name] if has_its_own else Playouts)(game, settings)

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        if isinstance(game, Redealable):
            return None
        return 'it needs a game whose hidden cards can be dealt again, like "leduc" or "gin-rummy"'

    def act(self, view: View) -> NDArray[np.intp]:
        starts = self._playouts.priors(self._determinise(view.known, view.keys))
        actions = starts.argmax(axis=1)
        unforced = np.flatnonzero(np.isfinite(starts).sum(axis=1) > 1)
        for first in range(0, len(unforced), _TREES):
            rows = unforced[first : first + _TREES]
            task = (
                self._playouts,
                self._determinise,
                view.known[rows],
                view.keys[rows],
                starts[rows],
            )
            actions[rows] = (
                tree_search(*task, self._information_set)
                if self._settings.tree
                else flat_search(*task)
            )
        return actions

    def _determinise(self, known: State, keys: Keys) -> State:
        remembered = known if self._settings.known_cards else self._playouts.forget(known)
        return self._playouts.game.redeal(remembered, keys)

    def _information_set(self, state: State) -> State:
        return self._playouts.game.conceal(state)


class IsmctsOracle(Ismcts):
    """Searches the true game: it knows the opponent's cards and those still to come."""

    settings = SearchSettings
    sees_hidden = True

    def _determinise(self, known: State, keys: Keys) -> State:
        return known

    def _information_set(self, state: State) -> State:
        return state
