"""Games small enough to tabulate: a state is the number of a node, and a step is one gather."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError, choices
from evalkit._games.rules.game import NOBODY, Redealable, RLCardCompatible, State
from evalkit._games.rules.tree_builder import (
    CHANCE,
    Nodes,
    build_nodes,
    most_nodes,
    seems_to_fit,
    too_large,
)
from evalkit._random import Keys, derive, uniform

#: The most numbers that the observations of all information sets may hold together.
_MOST_OBSERVED = 2**28


class Position(Protocol):
    """One game in progress. A `TreeGame` is made of these.

    Any hashable object with these members will do, such as a named tuple. Its ``str`` is what a
    replay shows. Only a game in which chance acts after the deal needs `outcomes`.

    Attributes
    ----------
    seat : int
        Who acts next: 0 or 1, −2 for chance, and −1 once the game is over.

    Examples
    --------
    >>> position = evalkit.get_game("leduc").deals()[0]
    >>> position.seat, position.known()
    (0, 'J:')
    """

    @property
    def seat(self) -> int:
        """Who acts next: 0 or 1, −2 for chance, and −1 once the game is over."""

    def known(self) -> str:
        """All that the seat to move knows, its own earlier actions included.

        Returns
        -------
        str
            The name of the information set. The two seats must never share a name.

        Examples
        --------
        >>> evalkit.get_game("leduc").deals()[0].moves()[1].known()
        'J:r'
        """

    def observation(self) -> NDArray[np.float32]:
        """What a network is shown of the seat to move's position.

        Returns
        -------
        ndarray of float32
            Of the game's `observation_shape`, and the same throughout an information set.

        Examples
        --------
        >>> evalkit.get_game("leduc").deals()[0].observation().shape
        (36,)
        """

    def moves(self) -> Mapping[int, "Position"]:
        """Where the legal actions lead.

        Returns
        -------
        mapping of int to Position
            The position after each.

        Examples
        --------
        >>> list(evalkit.get_game("leduc").deals()[0].moves())
        [0, 1, 2]
        """

    def outcomes(self) -> Sequence[tuple[float, "Position"]]:
        """What may happen where chance acts.

        Returns
        -------
        sequence of tuple
            Each outcome's probability, and the position after it. Their order is part of the
            game's version.

        Examples
        --------
        >>> start = evalkit.get_game("openspiel:kuhn_poker").as_tree().deals()[0]
        >>> start.seat, [round(probability, 2) for probability, _ in start.outcomes()]
        (-2, [0.33, 0.33, 0.33])
        """

    def payoffs(self) -> tuple[float, float]:
        """What a finished game pays.

        Returns
        -------
        tuple of float
            For seat 0 and seat 1.

        Examples
        --------
        >>> evalkit.get_game("leduc").deals()[0].moves()[2].payoffs()
        (-0.5, 0.5)
        """


class Chance(NamedTuple):
    """Arrays, indexed by node, that turn a uniform draw into an outcome at a chance node."""

    #: The outcomes are the `width` nodes from `first` on. The width is 0 where chance does not act.
    first: NDArray[np.int32]
    width: NDArray[np.int32]
    #: At an outcome: its probability, plus those of the outcomes before it.
    cumulative: NDArray[np.float64]
    #: How often chance has acted on the way here.
    turn: NDArray[np.int32]


class Tree:
    """Every position of a `TreeGame`, as arrays. Parents come before their children.

    Only the attributes listed here are public. Treat them as read-only.

    Attributes
    ----------
    seat : ndarray of int8
        By node: 0 or 1 for the seat that acts, −2 for chance, and −1 once the game is over.
    infoset : ndarray of int
        By node: the number of its information set, or −1 where no seat acts.
    children : ndarray of int32
        Nodes × actions: where the seat's action leads, or −1 if it is illegal.
    chance : tuple of ndarray
        By node: ``first``, ``width``, ``cumulative`` and ``turn``. Chance's outcomes are the
        ``width`` nodes from ``first`` on, each with its ``cumulative`` probability. ``turn`` is
        how often chance has acted before.
    has_chance : bool
        Whether chance acts anywhere but in the deal.
    payoffs : ndarray of float64
        Nodes × seats, and zero until the game is over.
    constant_sum : float or None
        What the two payoffs always add up to, if they do.
    names : sequence of str
        By information set, from `Position.known`. Their order is that of the rows of a table.
    legal : ndarray of bool
        Information sets × actions.
    observations : ndarray of float32
        Information sets × the game's `observation_shape`.
    owner : ndarray of int8
        By information set: the seat that acts.
    n_infosets : int
        How many information sets there are.

    Examples
    --------
    >>> tree = evalkit.get_game("leduc").tree
    >>> tree.legal[tree.names.index("K:rr")]
    array([ True, False,  True, False])
    """

    def __init__(self, nodes: Nodes, positions: Sequence[Any], n_actions: int) -> None:
        self.positions, self.known, self.n_infosets = positions, nodes.known, len(nodes.known)
        self.roots, self.above, self.label = nodes.roots, nodes.above, nodes.label
        self.probability, self.payoffs = nodes.probability, nodes.payoffs
        self.seat, self.infoset = nodes.seat, nodes.infoset
        self.sequences, self.example = nodes.sequences, nodes.example
        self.owner: NDArray[np.int8] = self.seat[self.example]
        #: The sequence that leads to each information set.
        self.parent: NDArray[np.intp] = self.sequences[self.example, self.owner]
        self.has_chance = bool((self.seat == CHANCE).any())
        ends = np.bincount(nodes.depth).cumsum().tolist()
        #: The information sets with 0, 1, 2, ... earlier decisions.
        self.levels = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        #: The nodes of each depth below the roots.
        self.generations: list[slice] = []
        start = int(np.searchsorted(self.above, 0))
        while start < len(self.above):
            self.generations.append(slice(start, start := int(np.searchsorted(self.above, start))))
        #: The nodes that follow a seat's action.
        self.chosen = np.flatnonzero((self.above >= 0) & (self.seat[self.above] >= 0))
        self.legal: NDArray[np.bool_] = np.zeros((self.n_infosets, n_actions), bool)
        self.legal[self.infoset[self.above[self.chosen]], self.label[self.chosen]] = True

    @cached_property
    def names(self) -> Sequence[str]:
        """The information sets' names from `Position.known`, numbered where several share one."""
        counts, seen = Counter(self.known), Counter[str]()
        names = []
        for known in self.known:
            seen[known] += 1
            names.append(known if counts[known] == 1 else f"{known} #{seen[known]}")
        return names

    @cached_property
    def children(self) -> NDArray[np.int32]:
        """The node that each action leads to, as nodes × actions, or −1 if it is illegal."""
        children = np.full((len(self.seat), self.legal.shape[1]), -1, np.int32)
        children[self.above[self.chosen], self.label[self.chosen]] = self.chosen
        return children

    @cached_property
    def deals(self) -> NDArray[np.float64]:
        """Each node's chance weight: the number of deals that lead to it, times the probability of
        the chance outcomes since the deal."""
        deals = np.bincount(self.roots, minlength=len(self.seat)).astype(np.float64)
        for nodes in self.generations:
            deals[nodes] = deals[self.above[nodes]] * self.probability[nodes]
        return deals

    @cached_property
    def chance(self) -> Chance:
        """How chance's outcomes are drawn."""
        nodes, acts = np.arange(len(self.seat)), self.seat == CHANCE
        first = np.searchsorted(self.above, nodes).astype(np.int32)
        count = (np.diff(first, append=len(nodes)) * acts).astype(np.int32)
        cumulative, turn = self.probability.copy(), np.zeros(len(nodes), np.int32)
        wide = np.flatnonzero(acts)
        for outcome in range(1, count.max()):
            wide = wide[count[wide] > outcome]
            cumulative[first[wide] + outcome] += cumulative[first[wide] + outcome - 1]
        for born in self.generations:
            turn[born] = turn[self.above[born]] + acts[self.above[born]]
        return Chance(first, count, cumulative, turn)

    @cached_property
    def constant_sum(self) -> float | None:
        """What the two payoffs always add up to, if they do."""
        sums = self.payoffs[self.seat == NOBODY].sum(axis=1)
        return float(sums[0]) if np.ptp(sums) <= 1e-9 * abs(self.payoffs).max() else None

    @cached_property
    def observations(self) -> NDArray[np.float32]:
        """The observation of each information set. Exact values of a table never need them."""
        first = np.asarray(self.positions[self.example[0]].observation())
        if self.n_infosets * first.size > _MOST_OBSERVED:
            raise InputError(
                f"The game has {self.n_infosets:,} observations of {first.size:,} numbers each, "
                f"and the limit is {_MOST_OBSERVED:,} numbers in all. Give the policy as a table."
            )
        observations = np.empty((self.n_infosets, *first.shape), np.float32)
        for infoset, node in enumerate(self.example.tolist()):
            observations[infoset] = self.positions[node].observation()
        return observations

    @cached_property
    def uniform(self) -> NDArray[np.float64]:
        """The table that plays every legal action equally often."""
        return self.legal / self.legal.sum(axis=1, keepdims=True)


class TreeGame(Redealable):
    """A game that is small enough to tabulate, and so has exact values and tabular trainers.

    A subclass sets the attributes of `Game` and defines `deals`. It inherits every method of
    `Game`: a state names a node of `tree`, and `conceal` gives the number of its information set.
    The game needs perfect recall, and may have up to five million nodes.

    Attributes
    ----------
    seats_drawn : bool
        True where a coin gives out the seats, so that each agent of a pair sits in both.

    Examples
    --------
    >>> game = evalkit.get_game("leduc")
    >>> isinstance(game, evalkit.TreeGame), game.tree.n_infosets
    (True, 288)
    """

    seats_drawn: bool = False
    #: The counter with which the first chance draw is derived from the deal key. The deal itself
    #: uses 0.
    _first_draw = 1

    @abstractmethod
    def deals(self) -> Sequence[Position]:
        """The opening positions, all equally likely.

        Returns
        -------
        sequence of Position
            Their order is part of the game's version. One that is listed twice is twice as likely.

        Examples
        --------
        >>> len(evalkit.get_game("leduc").deals())
        120
        """

    @cached_property
    def tree(self) -> Tree:
        """The whole game as arrays. It is built when it is first used."""
        positions: list[Any] = []
        if not seems_to_fit(deals := self.deals(), most_nodes(self.n_actions)):
            raise too_large(self.name, self.n_actions)
        nodes = build_nodes(self.name, deals, self.n_actions, splits=False, kept=positions)
        return Tree(nodes, positions, self.n_actions)

    def as_tree(self) -> "TreeGame":
        _ = self.tree
        return self

    def nodes(self, state: State) -> NDArray[np.intp]:
        """Where in `tree` some games stand.

        Parameters
        ----------
        state
            A batch of games.

        Returns
        -------
        ndarray of int
            The number of each game's node.

        Examples
        --------
        >>> game = evalkit.get_game("leduc")
        >>> game.tree.seat[game.nodes(game.start(evalkit.Run(0, None).deals(count=2)))]
        array([0, 0], dtype=int8)
        """
        # Where chance is still to act, a state is a node and the deal's key.
        return state if np.ndim(state) == 1 else state[:, 0]

    def information_states(self) -> NDArray[np.float32]:
        """What a network is shown if a plan asks for all that a seat knows, history included.

        Returns
        -------
        ndarray of float32
            Information sets × numbers. By default, the observations.

        Examples
        --------
        >>> evalkit.get_game("leduc").information_states().shape
        (288, 24)
        """
        return self.tree.observations.reshape(self.tree.n_infosets, -1)

    def potentials(self) -> Mapping[str, NDArray[np.float64]]:
        """The potentials that a plan's ``shaping`` may name. By default there are none.

        Returns
        -------
        mapping of str to ndarray
            By name: a number for each information set, in `units`.

        Examples
        --------
        >>> list(evalkit.get_game("leduc").potentials())
        ['showdown', 'cfr']
        """
        return {}

    def potential(self, name: str) -> NDArray[np.float64]:
        """One potential for reward shaping.

        Parameters
        ----------
        name
            One of `potentials`, or ``"none"`` for zeros. Any other raises `InputError`.

        Returns
        -------
        ndarray of float64
            A number for each information set.

        Examples
        --------
        >>> evalkit.get_game("leduc").potential("showdown").shape
        (288,)
        """
        if name == "none":
            return np.zeros(self.tree.n_infosets)
        if name not in (names := ["none", *self.potentials()]):
            known = choices(name, names, "choices")
            raise InputError(f'"{self.name}" has no shaping called "{name}". {known}')
        return self.potentials()[name]

    def start(self, deals: Keys) -> State:
        return self._sample_chance(self.tree.roots.take(_below(deals, len(self.tree.roots))), deals)

    def to_move(self, state: State) -> NDArray[np.int8]:
        return self.tree.seat.take(self.nodes(state))

    def legal(self, state: State) -> NDArray[np.bool_]:
        return self._legal_by_node.take(self.nodes(state), axis=0)

    def observe(self, state: State) -> NDArray[np.float32]:
        return self.tree.observations.take(self.tree.infoset.take(self.nodes(state)), axis=0)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        nodes = self.tree.children.take(self.nodes(state) * self.n_actions + actions)
        keys = state[:, 1].view(np.uint64) if self.tree.has_chance else None
        return self._sample_chance(nodes.astype(np.intp), keys)

    def payoffs(self, state: State) -> NDArray[np.float64]:
        return self.tree.payoffs.take(self.nodes(state), axis=0)

    def conceal(self, state: State) -> State:
        return self.tree.infoset.take(self.nodes(state))

    def redeal(self, known: State, keys: Keys) -> State:
        nodes, bounds, starts = self._members
        first, end = starts[known], starts[known + 1]
        share = (derive(keys, 0) >> np.uint64(20)) * 2.0**-44
        drawn = bounds[first] + share * (bounds[end] - bounds[first])
        found = np.clip(np.searchsorted(bounds, drawn, side="right") - 1, first, end - 1)
        return self._sample_chance(nodes[found], keys)

    def describe(self, state: State) -> str:
        return str(self.tree.positions[self.nodes(state)[0]])

    def _sample_chance(self, nodes: NDArray[np.intp], keys: Any) -> State:
        """Sample outcomes from `keys` until no game is at a chance node, and return the state."""
        if not self.tree.has_chance:
            return nodes
        first, width, cumulative, turn = self.tree.chance
        rows = np.arange(len(nodes))
        while len(rows := rows[width[nodes[rows]] > 0]):
            at = nodes[rows]
            low, high = first[at], first[at] + width[at] - 1
            drawn = uniform(derive(keys[rows], self._first_draw + turn[at])) * cumulative[high]
            while (low < high).any():
                middle = (low + high) >> 1
                beyond = (cumulative[middle] <= drawn) & (low < high)
                low, high = np.where(beyond, middle + 1, low), np.where(beyond, high, middle)
            nodes[rows] = low
        return np.column_stack([nodes, keys.astype(np.int64)])

    @cached_property
    def _legal_by_node(self) -> NDArray[np.bool_]:
        return self.tree.children >= 0

    @cached_property
    def _members(self) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
        """The arrays from which `redeal` samples a node of an information set.

        They are the decision nodes sorted by information set, the cumulative chance weight before
        each node, and the index at which each information set starts.
        """
        tree = self.tree
        nodes = np.flatnonzero(tree.infoset >= 0)
        nodes = nodes[np.argsort(tree.infoset[nodes], kind="stable")]
        starts = np.append(0, np.bincount(tree.infoset[nodes]).cumsum())
        return nodes, np.append(0, tree.deals[nodes].cumsum()), starts


class PubliclyObserved(TreeGame):
    """A game that defines its public state. Without one, AIVAT treats every card as hidden."""

    @abstractmethod
    def public_state(self, position: Any, shown: tuple[int, ...]) -> Hashable:
        """The actions, the public cards, and the private cards of the seats `shown`."""


class RLCardTabular(TreeGame, RLCardCompatible):
    """A game in which RLCard's agents can be tabulated."""

    @abstractmethod
    def rlcard_variants(self, infoset: int, player: int) -> list[dict[str, Any]]:
        """Every state that RLCard might show its `player` in this information set."""

    def rlcard_states(self, known: State) -> list[dict[str, Any]]:
        return [
            self.rlcard_variants(infoset, int(self.tree.owner[infoset]))[0] for infoset in known
        ]


def _below(keys: Keys, limit: int) -> NDArray[np.intp]:
    """A whole number in [0, limit) for each key, by multiplication, which is quicker than ``%``."""
    high = (derive(keys, 0) >> np.uint64(20)).view(np.int64)
    return (high * limit) >> 44
