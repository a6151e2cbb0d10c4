"""What every player provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalkit._games.game import Game, State
from evalkit._random import Keys
from evalkit._settings import Settings

#: What `Policy.act` may give in place of an action, to report a fault in that one decision.
ILLEGAL, CRASHED, TIMED_OUT = -1, -2, -3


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

    def __getitem__(self, rows: slice | NDArray[Any]) -> "View":
        """Some of the decisions."""
        return View(
            self.game, self._state[rows], self.keys[rows], self.slots[rows], self._sees_hidden
        )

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
    def in_words(self) -> list[str]:
        return [self.game.in_words(self._state[row : row + 1]) for row in range(len(self))]

    @cached_property
    def known(self) -> State:
        """`Game.conceal` of the state; the state itself for a policy that `sees_hidden`."""
        return self._state if self._sees_hidden else self.game.conceal(self._state)


@dataclass(frozen=True)
class Experience:
    """A finished game, as one of its players saw it."""

    seat: int
    #: Both players' actions in order, and the seat that took each.
    actions: list[int]
    movers: list[int]
    payoff: float
    #: 1 for a win, 0 for a draw, −1 for a loss.
    outcome: int
    #: How many more games follow in this series.
    games_left: int = 0


class Policy(ABC):
    """Chooses actions for a batch of decisions."""

    #: True only for an oracle, which is shown the hidden cards.
    sees_hidden: bool = False
    #: `act` is given one decision a call, so that a crash or a time-out never repeats another.
    one_at_a_time: bool = False
    #: A move takes long, as with search or a language model: its seconds are logged, and its
    #: games are shared out and saved a few at a time.
    slow: bool = False
    #: Its games are played one after another, with a call of `learn` after each.
    learns: bool = False

    @abstractmethod
    def act(self, view: View) -> NDArray[np.integer]:
        """One action for each decision."""

    def probabilities(self, view: View) -> NDArray[np.float64] | None:
        """Decisions × actions, if the policy knows the distribution that `act` draws from."""
        return None

    def begin(self, games: int) -> None:  # noqa: B027
        """A new batch of games starts: a policy with memory sets up one slot for each."""

    def learn(self, experience: Experience) -> None:  # noqa: B027
        """The step after each game, for a policy that `learns`."""


@dataclass(frozen=True)
class StoredPolicy:
    """A trained policy as plain data: the stable format of a checkpoint."""

    #: Names the loader in `evalkit._agents.stored.POLICY_KINDS`.
    kind: str
    #: JSON values that the loader needs, such as the sizes of a network.
    config: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class BuiltInPlayer(Policy):
    """A policy that has a name in `evalkit._agents.players.PLAYERS`."""

    #: Changes when the same view and settings would give another move.
    version: ClassVar[int]
    settings: ClassVar[type[Settings]] = Settings

    def __init__(self, game: Game, settings: Any) -> None:
        """`settings` is an instance of the class's `settings`."""

    @classmethod
    def objection(cls, game: Game, settings: Any) -> str | None:
        """Why this player cannot play this game, and what could."""
        return None
