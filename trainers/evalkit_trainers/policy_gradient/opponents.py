"""The learner's training opponents: fixed players, its past versions and itself."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalkit import Policy, Run, View, load_player
from evalkit_trainers.policy_gradient.networks import Arrays, Network, set_weights, weights_of
from evalkit_trainers.policy_gradient.player import NetworkPolicy
from evalkit_trainers.policy_gradient.settings import PolicyNetworkSettings

SELF, POOL = 0, 1


class OpponentMixture(Policy):
    """A policy that delegates each game to one of several players, as `which` assigns them."""

    # It only passes views on, and conceals each as that player requires.
    sees_hidden = True

    def __init__(self, players: Sequence[Policy], which: NDArray[np.intp]) -> None:
        self._players, self.which = players, which
        self.whole_games = any(players[number].whole_games for number in np.unique(which))

    def begin(self, games: int) -> None:
        for player in self._players:
            player.begin(games)

    def act(self, view: View) -> NDArray[np.int64]:
        actions, which = np.empty(len(view), np.int64), self.which[view.slots]
        for number, player in enumerate(self._players):
            if len(rows := np.flatnonzero(which == number)):
                own = view.known[rows], view.keys[rows], view.slots[rows]
                actions[rows] = ask(player, View(view.game, *own, player.sees_hidden))
        return actions


def ask(player: Policy, view: View) -> NDArray[np.integer]:
    if player.one_at_a_time:
        return np.concatenate([player.act(view[row : row + 1]) for row in range(len(view))])
    return player.act(view)


class Opponents:
    """Draws the opponents for each rollout, and keeps the pool of the learner's past versions.

    Only one member of the pool plays in a rollout, so that its moves form one batch. The pool
    starts with the untrained network.
    """

    def __init__(self, actor: Network, run: Run) -> None:
        settings: PolicyNetworkSettings = run.settings
        self._actor, self._past, self._settings = actor, copy.deepcopy(actor), settings
        self._names = ["self", "pool", *settings.fixed_opponents]
        self._players = [NetworkPolicy(actor), NetworkPolicy(self._past)] + [
            run.players.get(name) or load_player(actor.game, name, root=run.root)
            for name in self._names[2:]
        ]
        self._uses_pool = any("pool" in stage for stage in settings.stages)
        self._pool = [weights_of(actor)] if self._uses_pool else []
        #: The learner's latest score against each member, with a draw as half.
        self._scores = np.full(len(self._pool), 0.5)
        self._member = 0

    def draw(self, games: int, progress: float, rng: np.random.Generator) -> OpponentMixture:
        stage = next(s for s in self._settings.stages if progress < s.get("until", np.inf))
        if self._uses_pool:
            priorities = np.ones(len(self._pool))
            if self._settings.pool.sampling == "pfsp":
                priorities = (1 - self._scores) ** 2 + 1e-3  # so that nobody drops out for good
            self._member = rng.choice(len(priorities), p=priorities / priorities.sum())
            set_weights(self._past, self._pool[self._member])
        weights = np.array([stage.get(name, 0.0) for name in self._names])
        return OpponentMixture(
            self._players, rng.choice(len(weights), games, p=weights / weights.sum())
        )

    def note(self, opponents_by_game: OpponentMixture, outcome: NDArray[np.int8]) -> None:
        """Record the learner's score against the pool member that it has just played."""
        if (met := opponents_by_game.which == POOL).any():
            self._scores[self._member] = (outcome[met].mean() + 1) / 2

    def add_learner(self) -> None:
        if self._uses_pool:
            size = self._settings.pool.size
            self._pool = [*self._pool, weights_of(self._actor)][-size:]
            self._scores = np.append(self._scores, 0.5)[-size:]

    def save(self) -> Arrays:
        names = self._pool[0] if self._pool else ()
        stacked = {name: np.stack([member[name] for member in self._pool]) for name in names}
        return stacked | {"scores": self._scores.copy()}

    def load(self, state: Arrays) -> None:
        self._scores = np.array(state["scores"])
        self._pool = [
            {name: array[member] for name, array in state.items() if name != "scores"}
            for member in range(len(self._scores))
        ]
