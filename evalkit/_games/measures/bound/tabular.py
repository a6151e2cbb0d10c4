"""A response with a row for each information set that it meets, learned from play alone.

It counts where each action led and what the games paid, and plays best in that empirical game
(certainty equivalence). That needs far fewer games than Q-learning does.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import Policy, View
from evalkit._games.agents.simple import random_actions
from evalkit._games.agents.trainer import Arrays
from evalkit._games.arena.play.loop import play
from evalkit._games.measures.bound.target import Floats, Target
from evalkit._games.rules.game import Game
from evalkit._games.rules.tree import TreeGame
from evalkit._random import Keys, deal_keys, derive

#: The share of its moves that it makes at random while it learns.
_EXPLORATION = 0.3
#: The limit on rows × actions. Once it is reached, new information sets are played at random.
_MOST_CELLS = 10_000_000


class LearnedTable(Policy):
    """A tabular policy that plays the best response in the empirical game it has seen so far."""

    #: The best action so far in each row, or −1 if there is none. An extra −1 at the end serves any
    #: key that has no row.
    _best: NDArray[np.intp]

    def __init__(self, game: Game, state: Arrays | None = None) -> None:
        self._game, self._is_learning = game, False
        # A tree numbers the information sets. Elsewhere a row is all that its seat has seen.
        self.recurrent = not isinstance(game, TreeGame)
        by_action = np.zeros((0, game.n_actions))
        #: Each row has its key, its parent (the previous row and action as a flat index, or −1) and
        #: its depth. For each row and action, "visits" counts how often it was taken, and "scores"
        #: sums the scores of the games in which it was the last decision.
        self.state = {name: array.copy() for name, array in (state or {}).items()} or {
            "keys": np.zeros(0, np.uint64),
            "parents": np.zeros(0, np.int64),
            "depths": np.zeros(0, np.int64),
            "visits": by_action,
            "scores": by_action.copy(),
            "games": np.zeros(1, np.int64),
        }
        self._index()
        self._solve()

    @property
    def steps(self) -> int:
        return int(self.state["visits"].sum())

    def learn_until(self, target: Target, steps: int) -> None:
        """Play and learn until at least `steps` decisions have been made.

        A round's size depends only on the games so far, so stopping and resuming changes nothing
        that is learned.
        """
        self._is_learning, games = True, self.state["games"]
        for _ in range(steps):
            if self.steps >= steps:
                break
            count = int(np.clip(games[0] // 8, 256, 16 * self._game.batch_size))
            deals = deal_keys(target.seed, target.purpose, "table", count=count, first=games[0])
            seats = (np.arange(count) % 2).astype(np.int8)
            played = play(self._game, (self, target.policy), deals, seats, target.rule)
            lead = (played.payoffs[:, 0] - played.payoffs[:, 1]) / 2
            self._count(lead if target.score == "payoff" else played.outcome.astype(np.float64))
            games += count
            if not self._taken:
                break
        self._is_learning = False

    def begin(self, games: int) -> None:
        self._memory, self._last = np.zeros(games, np.uint64), np.full(games, -1)
        self._taken: list[NDArray[np.intp]] = []

    def act(self, view: View) -> NDArray[np.intp]:
        keys = self._keys(view)
        rows = self._rows(keys)
        if self._is_learning and (rows < 0).any():
            rows = self._add(keys, rows, self._last[view.slots])
        actions = self._best[rows]
        unsure = actions < 0
        if self._is_learning:
            unsure |= view.draws < _EXPLORATION
        at = np.flatnonzero(unsure)
        actions[at] = random_actions(view.legal[at], derive(view.keys[at], 0))
        if self.recurrent:
            self._memory[view.slots] = derive(keys, actions)
        if self._is_learning:
            self._taken.append((rows * self._game.n_actions + actions)[rows >= 0])
            self._last[view.slots[rows >= 0]] = self._taken[-1]
        return actions

    def probabilities(self, view: View) -> Floats:
        best = self._best[self._rows(self._keys(view))][:, None]
        weights = np.where(best < 0, view.legal, np.arange(self._game.n_actions) == best)
        return weights / weights.sum(axis=1, keepdims=True)

    def _keys(self, view: View) -> Keys:
        if not self.recurrent:
            return view.infosets.astype(np.uint64)
        known = view.observation if view.known.dtype.hasobject else view.known
        known = np.ascontiguousarray(known).reshape(len(view), -1).view(np.uint8)
        known = np.hstack([known, view.legal.view(np.uint8), view.seat.view(np.uint8)[:, None]])
        words = np.pad(known, [(0, 0), (0, -known.shape[1] % 8)]).view(np.uint64)
        mixed = derive(derive(words, 0), np.arange(words.shape[1])).sum(axis=1, dtype=np.uint64)
        return derive(mixed, 0) ^ self._memory[view.slots]

    def _rows(self, keys: Keys) -> NDArray[np.intp]:
        """Return the row of each key, or −1 for a key that has none."""
        at = np.searchsorted(self._sorted[:-1], keys)
        return np.where(self._sorted[at] == keys, self._order[at], -1)

    def _index(self) -> None:
        self._order = np.append(np.argsort(self.state["keys"]), -1)
        self._sorted = np.append(self.state["keys"], np.uint64(0))[self._order]

    def _add(self, keys: Keys, rows: NDArray[np.intp], last: NDArray[np.intp]) -> NDArray[np.intp]:
        state, actions = self.state, self._game.n_actions
        if state["visits"].size >= _MOST_CELLS:
            return rows
        new, first = np.unique(keys[rows < 0], return_index=True)
        parents, empty = last[rows < 0][first], np.zeros((len(new), actions))
        depths = np.append(state["depths"], -1)[parents // actions] + 1
        more = {"keys": new, "parents": parents, "depths": depths, "visits": empty, "scores": empty}
        state |= {name: np.concatenate([state[name], array]) for name, array in more.items()}
        self._best = np.append(self._best, np.full(len(new), -1))
        self._index()
        return self._rows(keys)

    def _count(self, scores: Floats) -> None:
        visits, ended = self.state["visits"], self._last >= 0
        for taken in self._taken:
            np.add.at(visits.reshape(-1), taken, 1.0)
        np.add.at(self.state["scores"].reshape(-1), self._last[ended], scores[ended])
        self._solve()

    def _solve(self) -> None:
        """Find each row's best action in the empirical game, by backward induction."""
        visits, depths, parents = (self.state[name] for name in ("visits", "depths", "parents"))
        totals, self._best = self.state["scores"].copy(), np.full(len(visits) + 1, -1)
        for depth in range(depths.max(initial=-1), -1, -1):
            rows = np.flatnonzero((depths == depth) & visits.any(axis=1))
            seen = visits[rows]
            values = np.where(seen > 0, totals[rows] / seen.clip(min=1), -np.inf)
            self._best[rows] = values.argmax(axis=1)
            if depth:
                np.add.at(totals.reshape(-1), parents[rows], seen.sum(axis=1) * values.max(axis=1))
