"""Games small enough to tabulate: a state is the number of a node, and a step is one gather."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError, choices
from evalkit._games.game import NOBODY, Redealable, RLCardCompatible, State
from evalkit._random import Keys, derive


class Position(Protocol):
    """One game in progress, with all its cards already dealt. A `TreeGame` is made of these.

    Any hashable object with these members will do, such as a named tuple. Its ``str`` is what a
    replay shows.

    Attributes
    ----------
    seat : int
        Who acts next, or −1 once the game is over.

    Examples
    --------
    >>> position = evalkit.get_game("leduc").deals()[0]
    >>> position.seat, position.known()
    (0, 'J:')
    """

    @property
    def seat(self) -> int:
        """Who acts next, or −1 once the game is over."""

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


@dataclass(frozen=True, eq=False)
class Tree:
    """Every position of a `TreeGame`, as arrays. Parents come before their children.

    Only the attributes listed here are public. Treat them as read-only.

    Attributes
    ----------
    seat : ndarray of int8
        By node: 0 or 1 for the seat that acts, and −1 once the game is over. Lower numbers are
        reserved for nodes where chance acts, so a trainer that walks the nodes should object to a
        tree that has any.
    infoset : ndarray of int
        By node: the number of its information set, or −1 where no seat acts.
    children : ndarray of int
        Nodes × actions: where the seat's action leads, or −1 if it is illegal.
    payoffs : ndarray of float64
        Nodes × seats, and zero until the game is over.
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

    #: The first node of each deal. Deals are equally likely, and may share a node.
    roots: NDArray[np.intp]

    # By node.
    positions: Sequence[Any]
    seat: NDArray[np.int8]
    infoset: NDArray[np.intp]
    children: NDArray[np.intp]
    payoffs: NDArray[np.float64]
    #: How many of the deals the node belongs to.
    deals: NDArray[np.intp]
    #: Nodes × seats. A *sequence* is a seat's last decision: ``infoset * n_actions + action``, or
    #: ``n_infosets * n_actions + seat`` before its first.
    sequences: NDArray[np.intp]

    # By information set, in the order of how many decisions its seat has already made.
    names: Sequence[str]
    #: One node of the set.
    example: NDArray[np.intp]
    legal: NDArray[np.bool_]
    observations: NDArray[np.float32]
    #: The sets with 0, 1, 2, ... earlier decisions.
    levels: Sequence[slice]

    @property
    def n_infosets(self) -> int:
        """How many information sets there are."""
        return len(self.names)

    @cached_property
    def owner(self) -> NDArray[np.int8]:
        """The seat that acts in each information set."""
        return self.seat[self.example]

    @cached_property
    def parent(self) -> NDArray[np.intp]:
        """The sequence that leads to each information set."""
        return self.sequences[self.example, self.owner]

    @cached_property
    def uniform(self) -> NDArray[np.float64]:
        """The table that plays every legal action equally often."""
        return self.legal / self.legal.sum(axis=1, keepdims=True)


def grow(deals: Sequence[Position], n_actions: int) -> Tree:
    """The tree below equally likely deals."""
    first = {deal: node for node, deal in enumerate(dict.fromkeys(deals))}
    roots = np.array([first[deal] for deal in deals], dtype=np.intp)
    positions, weights = list(first), np.bincount(roots).tolist()
    # Each seat's decisions on the way to a node, as (name of the set, action).
    paths: list[list[tuple[tuple[str, int], ...]]] = [[(), ()] for _ in positions]
    children: list[list[int]] = []
    known = []
    example: dict[str, int] = {}

    def recall(node: int) -> object:
        seat = positions[node].seat
        return seat, paths[node][seat], [child >= 0 for child in children[node]]

    for node, position in enumerate(positions):  # grows as it is read: breadth first
        children.append([-1] * n_actions)
        known.append(None if position.seat == NOBODY else position.known())
        if (name := known[node]) is None:
            continue
        other = example.setdefault(name, node)
        for action, child in position.moves().items():
            children[node][action] = len(positions)
            positions.append(child)
            weights.append(weights[node])
            paths.append(paths[node].copy())
            paths[-1][position.seat] += ((name, action),)
        if recall(node) != recall(other):
            raise InputError(
                f'Two positions are known as "{name}", but differ in who moves, in the legal '
                "actions or in that seat's earlier decisions. Have known() tell them apart."
            )

    depth = {name: len(paths[node][positions[node].seat]) for name, node in example.items()}
    names = sorted(example, key=lambda name: (depth[name], name))
    index = {name: infoset for infoset, name in enumerate(names)}
    ends = np.bincount(list(depth.values())).cumsum().tolist()
    examples = np.array([example[name] for name in names], dtype=np.intp)

    def sequence(path: tuple[tuple[str, int], ...], seat: int) -> int:
        name, action = path[-1] if path else (None, seat)
        return (len(names) if name is None else index[name]) * n_actions + action

    return Tree(
        roots=roots,
        positions=positions,
        seat=np.array([position.seat for position in positions], dtype=np.int8),
        infoset=np.array([-1 if name is None else index[name] for name in known], dtype=np.intp),
        children=np.array(children, dtype=np.intp),
        payoffs=np.array([p.payoffs() if p.seat == NOBODY else (0.0, 0.0) for p in positions]),
        deals=np.array(weights, dtype=np.intp),
        sequences=np.array([[sequence(a, 0), sequence(b, 1)] for a, b in paths], dtype=np.intp),
        names=names,
        example=examples,
        legal=np.array(children)[examples] >= 0,
        observations=np.stack([positions[node].observation() for node in examples]),
        levels=[slice(start, end) for start, end in zip([0, *ends], ends, strict=False)],
    )


class TreeGame(Redealable):
    """A game that is small enough to tabulate, and so has exact values and tabular trainers.

    A subclass sets the attributes of `Game` and defines `deals`. It inherits every method of
    `Game`: a state is the number of a node of `tree`, and `conceal` gives the number of its
    information set. The game needs perfect recall.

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
        return grow(self.deals(), self.n_actions)

    def potentials(self) -> Mapping[str, NDArray[np.float64]]:
        """The potentials that a plan's ``shaping`` may name. By default there are none.

        Returns
        -------
        mapping of str to ndarray
            By name: a number for each information set, in `units`.

        Examples
        --------
        >>> list(evalkit.get_game("leduc").potentials())
        ['showdown']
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
        if name not in (potentials := self.potentials()):
            known = choices(name, ["none", *potentials], "choices")
            raise InputError(f'"{self.name}" has no shaping called "{name}". {known}')
        return potentials[name]

    def start(self, deals: Keys) -> State:
        return self.tree.roots.take(_below(deals, len(self.tree.roots)))

    def to_move(self, state: State) -> NDArray[np.int8]:
        return self.tree.seat.take(state)

    def legal(self, state: State) -> NDArray[np.bool_]:
        return self._legal_by_node.take(state, axis=0)

    def observe(self, state: State) -> NDArray[np.float32]:
        return self.tree.observations.take(self.conceal(state), axis=0)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        return self.tree.children.take(state * self.n_actions + actions)

    def payoffs(self, state: State) -> NDArray[np.float64]:
        return self.tree.payoffs.take(state, axis=0)

    def conceal(self, state: State) -> State:
        return self.tree.infoset.take(state)

    def redeal(self, known: State, keys: Keys) -> State:
        nodes, starts, counts = self._members
        return nodes[starts[known] + _below(keys, counts[known])]

    def describe(self, state: State) -> str:
        return str(self.tree.positions[state[0]])

    @cached_property
    def _legal_by_node(self) -> NDArray[np.bool_]:
        return self.tree.children >= 0

    @cached_property
    def _members(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
        """The nodes of each information set in a row, once for each deal; its start and length."""
        tree = self.tree
        nodes = np.flatnonzero(tree.infoset >= 0)
        nodes = nodes[np.argsort(tree.infoset[nodes], kind="stable")]
        nodes = np.repeat(nodes, tree.deals[nodes])
        counts = np.bincount(tree.infoset[nodes])
        return nodes, counts.cumsum() - counts, counts


class PubliclyObserved(TreeGame):
    """A zero-sum game that says what an onlooker sees, which AIVAT needs."""

    @abstractmethod
    def public_state(self, position: Any, shown: tuple[int, ...]) -> Hashable:
        """The actions, the public cards, and the private cards of the seats `shown`."""


class RLCardTabular(TreeGame, RLCardCompatible):
    """A game in which RLCard's agents can be tabulated."""

    @abstractmethod
    def rlcard_guises(self, infoset: int, player: int) -> list[dict[str, Any]]:
        """Every state that RLCard might show its `player` in this information set."""

    def rlcard_states(self, known: State) -> list[dict[str, Any]]:
        return [self.rlcard_guises(infoset, int(self.tree.owner[infoset]))[0] for infoset in known]


def _below(keys: Keys, limit: int | NDArray[np.intp]) -> NDArray[np.intp]:
    """A whole number in [0, limit) for each key, by multiplication, which is quicker than ``%``."""
    high = (derive(keys, 0) >> np.uint64(20)).view(np.int64)
    return (high * limit) >> 44
