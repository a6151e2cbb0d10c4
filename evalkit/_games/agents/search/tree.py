"""Information-set Monte Carlo tree search (Cowling, Powley and Whitehouse 2012).

A node is all that the seat to move knows, so neither seat's choice in the tree depends on a card
that it cannot see. Each decision has a tree of its own, and they all grow in step, so that the
game is called on batches.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.search.flat import Determiniser
from evalkit._games.agents.search.playouts import Playouts
from evalkit._games.rules.game import NOBODY, State
from evalkit._random import Keys, derive


class _Node:
    __slots__ = ("actions", "sign", "totals", "visits")

    def __init__(self, starts: NDArray[np.float64], seat: int) -> None:
        self.actions: list[int] = np.flatnonzero(np.isfinite(starts)).tolist()
        self.sign = 1 - 2 * seat
        self.totals: list[float] = starts[self.actions].tolist()
        self.visits = [0] * len(self.actions)

    def select(self, exploration: float, key: int) -> int:
        """Return the index of the action to try: an untried one at random, or else by UCB1."""
        if untried := [at for at, visits in enumerate(self.visits) if not visits]:
            return untried[key % len(untried)]
        scale = exploration * math.sqrt(math.log(sum(self.visits)))
        bounds = [t / n + scale / n**0.5 for t, n in zip(self.totals, self.visits, strict=True)]
        return bounds.index(max(bounds))

    def most_visited(self) -> int:
        ranks = list(zip(self.visits, self.totals, strict=True))
        return self.actions[ranks.index(max(ranks))]


def tree_search(
    playouts: Playouts,
    determinise: Determiniser,
    known: State,
    keys: Keys,
    starts: NDArray[np.float64],
    information_set: Callable[[State], State],
) -> NDArray[np.intp]:
    """Search from each decision, and return its most visited action.

    `information_set` maps a state to what the seat to move knows, which identifies a node.
    """
    game, settings = playouts.game, playouts.settings
    low, high = game.payoff_range
    exploration = settings.exploration * 2 * (1 if settings.value == "win" else high - low)
    seats = game.to_move(determinise(known, keys)).tolist()
    roots = [_Node(start, seat) for start, seat in zip(starts, seats, strict=True)]
    trees: list[dict[tuple[int, bytes], _Node]] = [{} for _ in roots]
    budgets = settings.rollouts * np.isfinite(starts).sum(axis=1)

    for rollout in range(budgets.max()):
        rows = np.flatnonzero(budgets > rollout)
        draws = derive(keys[rows], rollout)
        state = determinise(known[rows], derive(draws, 0))
        paths: list[list[tuple[_Node, int]]] = [[] for _ in rows]
        # Each descent ends with the first action that had never been tried, or with the game.
        going, nodes, depth = np.arange(len(rows)), [roots[row] for row in rows], 0
        while True:
            actions, tried = [], []
            for at, node, key in zip(
                going.tolist(), nodes, derive(draws[going], 2 + depth).tolist(), strict=True
            ):
                choice = node.select(exploration, key)
                paths[at].append((node, choice))
                actions.append(node.actions[choice])
                tried.append(node.visits[choice] > 0)
            state[going] = game.step(state[going], np.array(actions))
            going = going[np.array(tried) & (game.to_move(state[going]) != NOBODY)]
            if not len(going):
                break
            nodes = _nodes(
                playouts, [trees[row] for row in rows[going]], state[going], information_set
            )
            depth += 1
        for path, lead in zip(paths, playouts.leads(state, derive(draws, 1)).tolist(), strict=True):
            for node, choice in path:
                node.visits[choice] += 1
                node.totals[choice] += node.sign * lead
    return np.array([root.most_visited() for root in roots])


def _nodes(
    playouts: Playouts,
    trees: list[dict[tuple[int, bytes], _Node]],
    state: State,
    information_set: Callable[[State], State],
) -> list[_Node]:
    """Each game's node in its own tree, which is added if it is new."""
    seats, starts = playouts.game.to_move(state).tolist(), playouts.priors(state)
    nodes = []
    for tree, seat, seen, start in zip(trees, seats, information_set(state), starts, strict=True):
        if (name := (seat, seen.tobytes())) not in tree:
            tree[name] = _Node(start, seat)
        nodes.append(tree[name])
    return nodes
