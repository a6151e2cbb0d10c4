"""Games small enough to tabulate: a state is the number of a node, and a step is one gather."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evalkit._games.game import NOBODY, Redealable, State
from evalkit._random import Keys, derive


class Position(Protocol):
    """One game in progress, with all its cards already dealt. Hashable."""

    @property
    def seat(self) -> int:
        """Who acts next, or `NOBODY`."""

    def known(self) -> str:
        """The name of the information set: all that the seat to move knows."""

    def observation(self) -> NDArray[np.float32]: ...

    def moves(self) -> Mapping[int, "Position"]:
        """The position after each legal action."""

    def payoffs(self) -> tuple[float, float]: ...


@dataclass(frozen=True, eq=False)
class Tree:
    """Every position of a game with perfect recall whose chance is all in the deal.

    A *sequence* is a seat's last decision: ``infoset * n_actions + action``, or
    ``n_infosets * n_actions + seat`` before its first. Parents come before their children.
    """

    #: The first node of each deal. Deals are equally likely, and may share a node.
    roots: NDArray[np.intp]

    # By node.
    positions: Sequence[Any]
    seat: NDArray[np.int8]
    #: -1 once the game is over.
    infoset: NDArray[np.intp]
    #: Nodes × actions; -1 where the action is illegal.
    children: NDArray[np.intp]
    #: Nodes × seats; zero until the game is over.
    payoffs: NDArray[np.float64]
    #: How many of the deals the node belongs to.
    deals: NDArray[np.intp]
    #: Nodes × seats.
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
    children, known = [], []
    example: dict[str, int] = {}
    for node, position in enumerate(positions):  # grows as it is read: breadth first
        children.append([-1] * n_actions)
        known.append(None if position.seat == NOBODY else position.known())
        if (name := known[node]) is None:
            continue
        example.setdefault(name, node)
        for action, child in position.moves().items():
            children[node][action] = len(positions)
            positions.append(child)
            weights.append(weights[node])
            paths.append(paths[node].copy())
            paths[-1][position.seat] += ((name, action),)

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
    """A game with a `Tree`, and so with exact values. `conceal` gives the information set."""

    #: True where a coin gives out the seats, so that each agent of a pair sits in both.
    seats_drawn: bool = False

    @abstractmethod
    def deals(self) -> Sequence[Position]:
        """The opening positions, all equally likely. Their order is part of the game's version."""

    @cached_property
    def tree(self) -> Tree:
        return grow(self.deals(), self.n_actions)

    def potentials(self) -> Mapping[str, NDArray[np.float64]]:
        """Potentials for reward shaping by name: a number for each information set, in `units`."""
        return {}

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


def _below(keys: Keys, limit: int | NDArray[np.intp]) -> NDArray[np.intp]:
    """A whole number in [0, limit) for each key, by multiplication, which is quicker than ``%``."""
    high = (derive(keys, 0) >> np.uint64(20)).view(np.int64)
    return (high * limit) >> 44
