"""What every player provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._games.game import Game, State
from evalkit._random import Keys


class View:
    """A batch of decisions, as the players who face them see them. Parts are built on demand."""

    def __init__(
        self, game: Game, state: State, keys: Keys, slots: NDArray[np.intp], sees_hidden: bool
    ) -> None:
        self.game = game
        #: One for each decision. A policy that draws only from these is reproducible, however
        #: the games are batched.
        self.keys = keys
        #: Which of the games announced to `Policy.begin` each decision belongs to.
        self.slots = slots
        self._state = state
        self._sees_hidden = sees_hidden

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def seat(self) -> NDArray[np.int8]:
        return self.game.to_move(self._state)

    @cached_property
    def legal(self) -> NDArray[np.bool_]:
        return self.game.legal(self._state)

    @cached_property
    def observation(self) -> NDArray[np.float32]:
        return self.game.observe(self._state)

    @cached_property
    def known(self) -> State:
        """`Game.conceal` of the state; the state itself for a policy that `sees_hidden`."""
        return self._state if self._sees_hidden else self.game.conceal(self._state)


class Policy(ABC):
    """Chooses actions for a batch of decisions."""

    #: True only for an oracle, which is shown the hidden cards.
    sees_hidden: bool = False

    @abstractmethod
    def act(self, view: View) -> NDArray[np.integer]:
        """One action for each decision."""

    def probabilities(self, view: View) -> NDArray[np.float64] | None:
        """Decisions × actions, if the policy knows the distribution that `act` draws from."""
        return None

    def begin(self, games: int) -> None:  # noqa: B027
        """A new batch of games starts: a policy with memory sets up one slot for each."""


@dataclass(frozen=True)
class StoredPolicy:
    """A trained policy as plain data: the stable format of a checkpoint."""

    #: Names the loader in `evalkit._agents.stored.POLICY_KINDS`.
    kind: str
    #: JSON values that the loader needs, such as the sizes of a network.
    config: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
