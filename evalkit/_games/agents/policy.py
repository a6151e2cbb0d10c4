"""What every player provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalkit._games.rules.game import Game, State
from evalkit._random import Keys, uniform
from evalkit._settings import Settings

#: What `Policy.act` may give in place of an action, to report a fault in that one decision.
ILLEGAL, CRASHED, TIMED_OUT = -1, -2, -3


class View:
    """A batch of decisions, as the players who face them see them. Parts are built on demand.

    Parameters
    ----------
    game
        The game.
    state
        The games in which a decision is due.
    keys
        One random key for each decision. A policy that draws only from these is reproducible,
        however the games are batched.
    slots
        Which of the games announced to `Policy.begin` each decision belongs to.
    sees_hidden
        Whether `known` shows the hidden cards.

    Examples
    --------
    >>> import numpy as np
    >>> game, keys = evalkit.get_game("leduc"), evalkit.Run(0, None).deals(count=2)
    >>> view = evalkit.View(game, game.start(keys), keys, np.arange(2), sees_hidden=False)
    >>> len(view), view.observation.shape, len(view[:1])
    (2, (2, 36), 1)
    """

    def __init__(
        self, game: Game, state: State, keys: Keys, slots: NDArray[np.intp], sees_hidden: bool
    ) -> None:
        self.game = game
        self.keys = keys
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
        """The seat that makes each decision."""
        return self.game.to_move(self._state)

    @cached_property
    def draws(self) -> NDArray[np.float64]:
        """One number in [0, 1) for each decision, from its key."""
        return uniform(self.keys)

    @cached_property
    def legal(self) -> NDArray[np.bool_]:
        """Decisions × actions: true where the action may be taken."""
        return self.game.legal(self._state)

    @cached_property
    def observation(self) -> NDArray[np.float32]:
        """Decisions × the game's `observation_shape`."""
        return self.game.observe(self._state)

    @cached_property
    def in_words(self) -> list[str]:
        """Each decision as text, for a player that reads."""
        return [self.game.in_words(self._state[row : row + 1]) for row in range(len(self))]

    @cached_property
    def known(self) -> State:
        """`Game.conceal` of the state; the state itself for a policy that `sees_hidden`."""
        return self._state if self._sees_hidden else self.game.conceal(self._state)

    @cached_property
    def infosets(self) -> NDArray[np.intp]:
        """In a game with a tree: the row of a table that each decision belongs to."""
        game = self.game.as_tree()
        return game.tree.infoset.take(game.nodes(self._state))


@dataclass(frozen=True)
class Experience:
    """A finished game, as one of its players saw it.

    Parameters
    ----------
    seat
        The player's.
    actions, movers
        Both players' actions in order, and the seat that took each.
    payoff
        The player's.
    outcome
        1 for a win, 0 for a draw, −1 for a loss.
    games_left
        How many more games follow in this series.

    Examples
    --------
    >>> evalkit.Experience(seat=0, actions=[2], movers=[0], payoff=-0.5, outcome=-1).games_left
    0
    """

    seat: int
    actions: list[int]
    movers: list[int]
    payoff: float
    outcome: int
    games_left: int = 0


class Policy(ABC):
    """A player, which chooses actions for a batch of decisions. A subclass defines `act`.

    Attributes
    ----------
    sees_hidden : bool
        True only for an oracle, which is shown the hidden cards.
    one_at_a_time : bool
        `act` is given one decision a call, so that a crash or a time-out never repeats another.
    whole_games : bool
        It plays each game to the end before the next one starts, so its batches hold one decision.
    stateless : bool
        It keeps nothing from one call to the next, not even a random generator of its own. The
        arena may then build it anew in other processes.
    slow : bool
        A move takes long, as with search or a language model. Its seconds are logged, and its games
        are shared out and saved a few at a time.
    learns : bool
        Its games are played one after another, with a call of `learn` after each.
    recurrent : bool or None
        Whether it remembers its earlier decisions in a game. `tabulate` then replays them to it.
        With None, the default, one that defines `begin` is given no exact values unasked.

    Examples
    --------
    >>> class FirstLegal(evalkit.Policy):
    ...     def act(self, view):
    ...         return view.legal.argmax(axis=1)
    >>> round(evalkit.exploitability("leduc", FirstLegal()), 3)
    1.183
    """

    sees_hidden: bool = False
    one_at_a_time: bool = False
    whole_games: bool = False
    stateless: bool = False
    slow: bool = False
    learns: bool = False
    recurrent: bool | None = None

    @property
    def has_unknown_memory(self) -> bool:
        """Whether it defines `begin`, and does not say whether it is `recurrent`."""
        return self.recurrent is None and type(self).begin is not Policy.begin

    @abstractmethod
    def act(self, view: View) -> NDArray[np.integer]:
        """Choose.

        Parameters
        ----------
        view
            The decisions.

        Returns
        -------
        ndarray of int
            One legal action for each decision.

        Examples
        --------
        >>> import numpy as np
        >>> game, keys = evalkit.get_game("leduc"), evalkit.Run(0, None).deals(count=2)
        >>> view = evalkit.View(game, game.start(keys), keys, np.arange(2), sees_hidden=False)
        >>> evalkit.load_player(game, "always-raise").act(view)
        array([1, 1])
        """

    def probabilities(self, view: View) -> NDArray[np.float64] | None:
        """The distribution that `act` draws from. Exact values of a sampling policy need it.

        Parameters
        ----------
        view
            The decisions.

        Returns
        -------
        ndarray of float64 or None
            Decisions × actions. None, the default, if the policy does not know them.

        Examples
        --------
        >>> import numpy as np
        >>> game, keys = evalkit.get_game("leduc"), evalkit.Run(0, None).deals(count=2)
        >>> view = evalkit.View(game, game.start(keys), keys, np.arange(2), sees_hidden=False)
        >>> evalkit.load_player(game, "random").probabilities(view)[0].round(2)
        array([0.33, 0.33, 0.33, 0.  ])
        """
        return None

    def begin(self, games: int) -> None:  # noqa: B027
        """Called when a new batch of games starts. A policy with memory sets up one slot for each.

        Parameters
        ----------
        games
            How many there are. `View.slots` are below this.

        Examples
        --------
        >>> evalkit.load_player("leduc", "random").begin(64)
        """

    def learn(self, experience: Experience) -> None:  # noqa: B027
        """Called after each game, if the policy `learns`.

        Parameters
        ----------
        experience
            The game that just ended.

        Examples
        --------
        >>> evalkit.load_player("leduc", "random").learn(evalkit.Experience(0, [2], [0], -0.5, -1))
        """


@dataclass(frozen=True)
class StoredPolicy:
    """A trained policy as plain data: the stable format of a checkpoint.

    Parameters
    ----------
    kind
        Names the reader: ``"table"``, ``"network"``, or an ``evalkit.policies`` entry point. A
        reader takes the game and this object, and returns a `Policy`.
    config
        JSON values that the reader needs, such as the sizes of a network.
    arrays
        The numbers, by name.

    Examples
    --------
    >>> stored = evalkit.tabulate("leduc", "uniform").stored()
    >>> stored.kind, stored.arrays["tables"].shape
    ('table', (1, 288, 4))
    """

    kind: str
    config: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class BuiltInPlayer(Policy):
    """A policy that has a name in `evalkit._games.agents.players.PLAYERS`."""

    #: Changes when the same view and settings would give another move.
    version: ClassVar[int]
    settings: ClassVar[type[Settings]] = Settings
    #: For a player that asks a server: how long the reply for its last move took. A time limit
    #: applies to that alone, so that the server's failures are not charged to the player.
    reply_seconds: float | None = None

    def __init__(self, game: Game, settings: Any) -> None:
        """`settings` is an instance of the class's `settings`."""

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        """Return why this player cannot play `game` with these settings, or None if it can."""
        return None


def is_threadsafe(game: Game, *players: Policy) -> bool:
    """Whether several threads may play this game with these players at once.

    Only stateless built-in players in cribbage or Gin Rummy qualify.
    """
    is_ours = type(game).__module__.startswith(
        ("evalkit._games.rules.cribbage", "evalkit._games.rules.gin")
    )
    return is_ours and all(isinstance(one, BuiltInPlayer) and one.stateless for one in players)
