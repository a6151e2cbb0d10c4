"""Exact values in the sequence form of a tree (Koller, Megiddo and von Stengel 1996).

A *table* is information sets × actions and holds the probabilities of both seats. Vectors by
sequence are numbered as in `Tree`, so the last two entries belong to the seats as a whole.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.tree import Tree

Floats = NDArray[np.float64]

_START = np.ones(2)


class SequenceForm:
    """A game tree in sequence form, which gives exact values and best responses of tables."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._size = tree.legal.size + 2

        # Most of a large table is illegal, so the work is done on the sequences that can be played.
        self._playable = playable = np.flatnonzero(np.append(tree.legal, [True, True]))
        place = np.zeros(self._size, np.intp)
        place[playable] = np.arange(len(playable))
        infosets = playable[:-2] // tree.legal.shape[1]

        # For each sequence, list its seat's decisions back to the start, whose probability is 1.
        before = np.append(place[tree.parent[infosets]], [len(playable) - 1] * 2)
        steps = [np.arange(len(playable))]
        for _ in tree.levels[1:]:
            steps.append(before[steps[-1]])
        self._paths = np.array(steps)

        # The sparse payoff matrix of both seats, weighted by chance.
        ends = tree.seat == NOBODY
        own, other = place[tree.sequences[ends].ravel()], place[tree.sequences[ends, ::-1].ravel()]
        payoffs = (tree.payoffs[ends] * tree.deals[ends, None]).ravel()
        cells, cell = np.unique(own * len(playable) + other, return_inverse=True)
        self._own, self._other = np.divmod(cells, len(playable))
        self._payoffs = np.bincount(cell, payoffs) / len(tree.roots)

        # For each level, deepest first: the parent sequences of its information sets, the slice of
        # its own sequences, and where each information set starts within that slice.
        starts = np.searchsorted(infosets, np.arange(tree.n_infosets + 1))
        self._choices = [
            (
                place[tree.parent[at]],
                slice(*starts[[at.start, at.stop]]),
                starts[at] - starts[at][0],
            )
            for at in reversed(tree.levels)
        ]

    def reach(self, table: Floats) -> Floats:
        """Return each sequence's realisation probability: that its seat takes all its actions."""
        return self._spread(self._reach(table))

    def values(self, table: Floats, opponent: Floats) -> Floats:
        """Return each sequence's counterfactual value, if its seat then follows `table`."""
        values = self._spread(self._immediate(opponent))
        by_action = self.by_action(values)
        for level in reversed(self.tree.levels):
            expected = np.einsum("ia,ia->i", by_action[level], table[level])
            np.add.at(values, self.tree.parent[level], expected)
        return values

    def best_response(self, opponent: Floats) -> Floats:
        """Return the expected payoff of a best response to `opponent`, in each seat."""
        return self._best_values(opponent)[-2:]

    def best_values(self, opponent: Floats) -> Floats:
        """A table of each action's counterfactual value, with best play afterwards."""
        return self.by_action(self._spread(self._best_values(opponent)))

    def action_values(self, opponent: Floats) -> Floats:
        """A table of what each action can be expected to pay in its information set, with best
        play afterwards. NaN where it is illegal, or where `opponent` never lets the set arise."""
        return self._expected(self.best_values(opponent), opponent)

    def state_values(self, table: Floats) -> Floats:
        """Return the expected payoff in each information set, when both seats follow `table`.

        It is zero where the other seat never lets the set arise.
        """
        by_action = self._expected(self.by_action(self.values(table, table)), table)
        return np.nansum(by_action * table, axis=1)

    def _expected(self, counterfactual: Floats, opponent: Floats) -> Floats:
        """Turn a table of counterfactual values into expected payoffs given the information set."""
        tree = self.tree
        nodes = np.flatnonzero(tree.infoset >= 0)
        theirs = self.reach(opponent)[tree.sequences[nodes, 1 - tree.seat[nodes]]]
        chance = np.bincount(tree.infoset[nodes], theirs * tree.deals[nodes])[:, None]
        values = counterfactual * len(tree.roots)
        unknown = np.full_like(values, np.nan)
        return np.divide(values, chance, out=unknown, where=tree.legal & (chance > 0))

    def _best_values(self, opponent: Floats) -> Floats:
        values = self._immediate(opponent)
        for parents, level, starts in self._choices:
            np.add.at(values, parents, np.maximum.reduceat(values[level], starts))
        return values

    def by_action(self, by_sequence: Floats) -> Floats:
        """View a vector indexed by sequence as a table of information sets × actions."""
        return by_sequence[:-2].reshape(self.tree.legal.shape)

    def proportional(self, weights: Floats) -> Floats:
        """Normalise each row of `weights` into probabilities. A row of zeros becomes uniform."""
        totals = weights.sum(axis=1, keepdims=True)
        return np.divide(weights, totals, out=self.tree.uniform.copy(), where=totals > 0)

    def _reach(self, table: Floats) -> Floats:
        played = np.concatenate((table.take(self._playable[:-2]), _START))
        return np.multiply.reduce(played.take(self._paths))

    def _immediate(self, opponent: Floats) -> Floats:
        """Return each playable sequence's counterfactual payoff from the games that end before its
        seat decides again."""
        weighted = self._payoffs * self._reach(opponent).take(self._other)
        return np.bincount(self._own, weighted, len(self._playable)).astype(np.float64, copy=False)

    def _spread(self, by_playable: Floats) -> Floats:
        """Expand a vector over the playable sequences to all sequences, with zeros for the rest."""
        by_sequence = np.zeros(self._size)
        by_sequence[self._playable] = by_playable
        return by_sequence


sequence_form = cache(SequenceForm)
