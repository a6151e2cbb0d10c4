"""What every two-player game provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError, choices
from evalkit._random import Keys

#: A batch of games, one along each index of the first axis. Rows are plain data, so indexing a
#: state selects games, assigning to it restarts them, and a checkpoint can store it.
State = NDArray[Any]

#: From `Game.to_move` once a game is over, and from `Game.winner` when it is drawn.
NOBODY = -1

#: Ends every refusal of a game for having no tree.
LARGE_GAMES = (
    'In a large game, `evalkit exploit` and the measure "exploitability_bound" give a lower '
    "bound on exploitability."
)


class Game(ABC):
    """The rules of a two-player game, as pure functions of a batch.

    A *state* is an array with one game along each index of its first axis. Chance depends on the
    deal key alone, so a key and the actions replay a game, and two players swap seats by playing
    the same key again. `legal`, `observe`, `conceal` and `step` are given unfinished games only,
    and `step` only legal actions.

    What only some games have is a subclass to mix in: `Valued`, `Redealable`, `Rewarding`,
    `Gridded` or `TreeGame`.

    Attributes
    ----------
    name : str
        What plans and logs call the game.
    version : int
        Changes when, and only when, the same key and actions would give another game.
    units : str
        Of a payoff, such as "big blinds".
    action_names : sequence of str
        An action is a position in this list.
    observation_shape : tuple of int
        Of one game's observation.
    payoff_range : tuple of float
        The lowest and the highest payoff. A forfeit is paid at these.
    zero_sum : bool
        Whether the two payoffs always cancel.
    cooperative : bool
        Whether the two players are a team with one score. A forfeit then pays both the lowest.
    batch_size : int
        How many games are best played at once. The arena's shards are no larger.
    rules_in_words : str
        A few sentences for a player that reads, such as a language model.

    Examples
    --------
    >>> game = evalkit.get_game("leduc")
    >>> state = game.start(evalkit.Run(0, None).deals(count=2))
    >>> state = game.step(state, game.legal(state).argmax(axis=1))
    >>> game.to_move(state)
    array([1, 1], dtype=int8)
    """

    name: str
    version: int
    units: str
    action_names: Sequence[str]
    observation_shape: tuple[int, ...]
    payoff_range: tuple[float, float]
    zero_sum: bool = True
    cooperative: bool = False
    batch_size: int = 4096
    rules_in_words: str = ""

    @property
    def n_actions(self) -> int:
        """How many actions there are, legal or not."""
        return len(self.action_names)

    def as_of(self, version: int) -> "Game | None":
        """The game as an earlier version had it, so that its logs and policies can still be read.

        Parameters
        ----------
        version
            As a log or a policy file records it.

        Returns
        -------
        Game or None
            By default, None for any version but this one.
        """
        return self if version == self.version else None

    @abstractmethod
    def start(self, deals: Keys) -> State:
        """Deal new games.

        Parameters
        ----------
        deals
            One 64-bit key for each game. All of a game's chance must follow from its key.

        Returns
        -------
        ndarray
            The state: one game for each key.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> len(state)
        2
        """

    @abstractmethod
    def to_move(self, state: State) -> NDArray[np.int8]:
        """Whose turn it is.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of int8
            By game: the seat 0 or 1, or −1 once the game is over.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.to_move(state)
        array([0, 0], dtype=int8)
        """

    @abstractmethod
    def legal(self, state: State) -> NDArray[np.bool_]:
        """Which actions the seat to move may take.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of bool
            Games × actions.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.legal(state)[0]
        array([ True,  True,  True, False])
        """

    @abstractmethod
    def observe(self, state: State) -> NDArray[np.float32]:
        """What a network is shown of the seat to move's position.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of float32
            Games × `observation_shape`, with nothing that is hidden from that seat.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.observe(state).shape
        (2, 36)
        """

    @abstractmethod
    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        """Take one action in each game.

        Parameters
        ----------
        state
            A batch of games, which is left as it was.
        actions
            A legal action for each.

        Returns
        -------
        ndarray
            The state after them.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.to_move(game.step(state, [0, 2]))  # a call, and a fold
        array([ 1, -1], dtype=int8)
        """

    @abstractmethod
    def payoffs(self, state: State) -> NDArray[np.float64]:
        """What finished games pay.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of float64
            Games × seats, in `units`.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.payoffs(game.step(state, [2, 2]))[0]  # seat 0 folds
        array([-0.5,  0.5])
        """

    def as_tree(self) -> Any:
        """This game with its whole tree, which tables and exact values need.

        Returns
        -------
        TreeGame
            The same key and actions give the same game in it. `InputError` is raised if the game
            has no tree, or too large a one.

        Examples
        --------
        >>> evalkit.get_game("openspiel:kuhn_poker").as_tree().tree.n_infosets
        12
        """
        raise InputError(
            f'"{self.name}" has no game tree, which tables and exact values need. The two Leducs '
            f'have one, as do small games such as "openspiel:kuhn_poker". {LARGE_GAMES}'
        )

    def term_weights(self, weights: Mapping[str, float]) -> NDArray[np.float64]:
        """Put the weights of reward terms in the order of `Rewarding.reward_terms`.

        Parameters
        ----------
        weights
            By name. A name that the game lacks raises `InputError`.

        Returns
        -------
        ndarray of float64
            One weight for each term, and 0 for those left out.

        Examples
        --------
        >>> evalkit.get_game("gin-rummy").term_weights({"gin": 1.5})
        array([0. , 1.5, 0. , 0. , 0. ])
        """
        terms = self.reward_terms if isinstance(self, Rewarding) else ()
        for name in weights:
            if name not in terms:
                known = choices(name, terms, "terms")
                raise InputError(f'"{self.name}" has no reward term "{name}". {known}')
        return np.array([weights.get(name, 0.0) for name in terms])

    def conceal(self, state: State) -> State:
        """All that the seat to move knows, history included, and nothing else.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray
            One row for each game, in a form of the game's choosing. By default, `observe`.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.tree.names[game.conceal(state)[0]]
        'Q:'
        """
        return self.observe(state)

    def winner(self, state: State) -> NDArray[np.int8]:
        """Who won finished games. By default, the seat with the higher payoff.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of int8
            By game: the seat, or −1 for a draw.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.winner(game.step(state, [2, 2]))  # seat 0 folds
        array([1, 1], dtype=int8)
        """
        payoffs = self.payoffs(state)
        lead = payoffs[:, 0] - payoffs[:, 1]
        return np.where(lead == 0, NOBODY, lead < 0).astype(np.int8)

    def describe(self, state: State) -> str:
        """A game as text for replays, hidden cards included.

        Parameters
        ----------
        state
            A batch of one game.

        Returns
        -------
        str
            Empty by default.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.describe(state[:1]).split("; ")[0]
        'seat 0 holds Q and has bet 1'
        """
        return ""

    def in_words(self, state: State) -> str:
        """A game as the seat to move may see it, for a player that reads.

        Parameters
        ----------
        state
            A batch of one game.

        Returns
        -------
        str
            By default, the numbers of the observation.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.in_words(state[:1]).splitlines()[0]
        'Round 1. Your card: Q. Board card: not yet shown.'
        """
        seen = self.observe(state)[0]
        entries = [f"{at.tolist()} = {seen[tuple(at)]:g}" for at in np.argwhere(seen)]
        return (
            f"Your observation is an array of shape {list(seen.shape)}. "
            f"Its entries other than 0: {', '.join(entries) or 'none'}."
        )


class Redealable(Game):
    """A game that can deal its hidden cards again, and so one that search can play.

    Attributes
    ----------
    name : str
        As in `Game`, like every other attribute.

    Examples
    --------
    >>> isinstance(evalkit.get_game("gin-rummy"), evalkit.Redealable)
    True
    """

    @abstractmethod
    def redeal(self, known: State, keys: Keys) -> State:
        """Draw whole games that agree with what the seat to move knows.

        Parameters
        ----------
        known
            A batch from `conceal`.
        keys
            One key for each game, from which all that is hidden is drawn.

        Returns
        -------
        ndarray
            A state, whose `conceal` is `known`.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> known = game.conceal(state)
        >>> other = game.redeal(known, evalkit.Run(1, None).deals(count=2))
        >>> game.conceal(other) == known
        array([ True,  True])
        """


class RLCardCompatible(Game):
    """A game that RLCard's agents can play."""

    @abstractmethod
    def rlcard_states(self, known: State) -> list[dict[str, Any]]:
        """What RLCard would hand to an agent, for each row of `conceal`."""


class Rewarding(Game):
    """A game that names what happens in a step, so that a plan can reward it.

    Attributes
    ----------
    reward_terms : sequence of str
        The names that a plan's ``reward`` may give weights to.

    Examples
    --------
    >>> evalkit.get_game("gin-rummy").reward_terms[:2]
    ('knock', 'gin')
    """

    reward_terms: Sequence[str]

    @abstractmethod
    def terms(self, before: State, after: State) -> NDArray[np.float64]:
        """What happened in one step.

        Parameters
        ----------
        before, after
            The states on either side of the step.

        Returns
        -------
        ndarray of float64
            Games × seats × `reward_terms`.

        Examples
        --------
        >>> game = evalkit.get_game("gin-rummy")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.terms(state, game.step(state, game.legal(state).argmax(axis=1))).shape
        (2, 2, 5)
        """

    def phase(self, state: State) -> NDArray[np.integer]:
        """The part of the game that the next step belongs to.

        A shared reward is spread over a seat's decisions in one phase. By default a game has only
        one.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of int
            By game: a number from 0, which no other phase of that game has.

        Examples
        --------
        >>> game = evalkit.get_game("gin-rummy")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.phase(state)
        array([0, 0])
        """
        return np.zeros(len(state), np.int64)


@dataclass(frozen=True)
class MoveValues:
    """What each legal action is worth to the seat that takes it.

    Parameters
    ----------
    values
        Decisions × actions. NaN where the action is illegal, or the decision is not valued.
    depth
        By decision: how many moves ahead the search looked, or 0 if all its values are exact.

    Examples
    --------
    >>> game = evalkit.get_game("leduc")
    >>> state = game.start(evalkit.Run(0, None).deals(count=2))
    >>> game.move_values(game.conceal(state), 0).depth
    array([0, 0])
    """

    values: NDArray[np.float64]
    depth: NDArray[np.integer]


class Valued(Game):
    """A game with a value for every move and a greedy baseline, and so with move-level measures.

    Its methods are given what `conceal` returns, so no move is judged by a card that its player
    could not see.

    Attributes
    ----------
    trap_margin : float
        A move that is worth this much less than the best is substantially worse.
    depths : range
        The depths that `move_values` takes. Exact values need none.
    usual_depth : int
        The depth that is used where none is given.
    baselines : tuple of str
        The names that `baseline` takes.
    measured_seats : tuple of int
        The seats whose moves are measured.
    seat_names : tuple of str
        What a move log may call the seats, in a game where only one is measured.

    Examples
    --------
    >>> evalkit.get_game("leduc").trap_margin
    0.25
    """

    trap_margin: float
    depths: range = range(0)
    usual_depth: int = 0
    baselines: tuple[str, ...] = ("greedy", "random")
    measured_seats: tuple[int, ...] = (0, 1)
    seat_names: tuple[str, ...] = ()

    @property
    def value_units(self) -> str:
        """The units of a move's value. By default, those of a payoff."""
        return self.units

    @abstractmethod
    def move_values(self, known: State, depth: int) -> MoveValues:
        """The value of every legal move.

        Parameters
        ----------
        known
            A batch from `conceal`.
        depth
            How many moves to look ahead. Exact values ignore it.

        Returns
        -------
        MoveValues
            In `value_units`, for the seat to move.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.move_values(game.conceal(state), 0).values[:, 2].round(9)  # of a fold
        array([-0.5, -0.5])
        """

    @abstractmethod
    def greedy(self, known: State) -> NDArray[np.integer]:
        """The move with the largest immediate gain. A tie always goes the same way.

        Parameters
        ----------
        known
            A batch from `conceal`.

        Returns
        -------
        ndarray of int
            One action for each decision.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.greedy(game.conceal(state))
        array([0, 1])
        """

    def baseline(self, name: str, known: State, legal: NDArray[np.bool_]) -> NDArray[np.float64]:
        """How often a baseline makes each move.

        Parameters
        ----------
        name
            One of `baselines`.
        known
            A batch from `conceal`.
        legal
            Decisions × actions, from `legal`.

        Returns
        -------
        ndarray of float64
            Decisions × actions: probabilities.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> state = game.start(evalkit.Run(0, None).deals(count=2))
        >>> game.baseline("random", game.conceal(state), game.legal(state))[0].round(2)
        array([0.33, 0.33, 0.33, 0.  ])
        """
        if name == "random":
            return legal / legal.sum(axis=1, keepdims=True)
        return np.eye(self.n_actions)[self.greedy(known)]


@dataclass(frozen=True)
class Grid:
    """An observation as planes over cards, whose rows (suits) are alike and columns are ordered.

    Parameters
    ----------
    rows, columns
        The shape of one plane.
    focus
        The planes that mark the cells which matter most, such as the hand. They must mark every
        cell that a legal action names.
    most
        The most cells that those planes ever mark together.
    cell_actions
        The first action of each block that has one action for every cell, in the cells' order.

    Examples
    --------
    >>> evalkit.get_game("gin-rummy").grid
    Grid(rows=4, columns=13, focus=(0, 1), most=12, cell_actions=(6, 58))
    """

    rows: int
    columns: int
    focus: tuple[int, ...]
    most: int
    cell_actions: tuple[int, ...] = ()


class Gridded(Game):
    """A game in which a network can share its weights across suits and ranks.

    Attributes
    ----------
    grid : Grid
        How the observation is laid out.

    Examples
    --------
    >>> isinstance(evalkit.get_game("gin-rummy"), evalkit.Gridded)
    True
    """

    grid: Grid
