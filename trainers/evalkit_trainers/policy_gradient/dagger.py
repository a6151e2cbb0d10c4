"""DAgger's update: the teacher labels the learner's decisions, and all labels so far are fitted."""

import numpy as np
from numpy.typing import NDArray

from evalkit import InputError, Policy, Run, View, load_player
from evalkit_trainers.draws import uniform
from evalkit_trainers.policy_gradient.learner import DecisionBatch, Learner, split
from evalkit_trainers.policy_gradient.networks import Arrays, Network
from evalkit_trainers.policy_gradient.opponents import ask
from evalkit_trainers.policy_gradient.player import NetworkPolicy, has_choice
from evalkit_trainers.policy_gradient.rollout import Rollout


class MixturePolicy(Policy):
    """Plays the teacher's move with probability `beta`, and otherwise the learner's.

    Both are asked at every decision, and the teacher's answers are kept as labels.
    """

    def __init__(self, learner: Policy, teacher: Policy, beta: float) -> None:
        self._learner, self._teacher, self._beta = learner, teacher, beta
        self.sees_hidden = teacher.sees_hidden  # a network reads the observation only
        self.whole_games = teacher.whole_games
        self._labels: list[tuple[NDArray[np.intp], NDArray[np.integer]]] = []

    def begin(self, games: int) -> None:
        self._learner.begin(games)
        self._teacher.begin(games)

    def act(self, view: View) -> NDArray[np.integer]:
        taught, chosen = ask(self._teacher, view), has_choice(view.legal)
        self._labels.append((view.slots[chosen], taught[chosen]))
        obeys = np.array([uniform(key, 0) for key in view.keys]) < self._beta
        return np.where(obeys, taught, self._learner.act(view))

    def labels(self, seats: NDArray[np.int8]) -> NDArray[np.int64]:
        """Return the teacher's actions in the order of a rollout's decisions: by seat, then
        game."""
        slots, labels = (np.concatenate(column) for column in zip(*self._labels, strict=True))
        return labels[np.lexsort((slots, seats[slots]))].astype(np.int64)


class DAggerLearner(Learner):
    """DAgger's learner. Each epoch trains on about `rollout_steps` of the labels kept so far."""

    def __init__(self, actor: Network, run: Run) -> None:
        super().__init__(actor, run)
        self._teacher = load_player(actor.game, run.settings.teacher, root=run.root)
        self._states = actor.game.start(np.zeros(1, np.uint64))[:0]
        self._labels, self._first = np.zeros(0, np.int64), np.zeros(0, np.bool_)

    def behaviour(self, progress: float) -> Policy:
        until = self.settings.teacher_until
        beta = max(1 - progress / until, 0) if until else 0
        self._mixture = MixturePolicy(NetworkPolicy(self.actor), self._teacher, beta)
        return self._mixture

    def update(
        self, rollout: Rollout, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        s, own = self.settings, rollout.decisions
        labels = self._mixture.labels(rollout.seat_a)
        if labels.min() < 0 or not rollout.legal[own, labels].all():
            raise InputError(f'The teacher "{s.teacher}" chose an illegal move.')
        fresh = DecisionBatch.of(self.actor, rollout.states[own], labels, rollout.first)
        log_probs = fresh.without_gradient(lambda part: part.log_probabilities(self.actor))
        self._keep(rollout.states[own], labels, rollout.first)

        self.optimizer.anneal(progress)
        bounds = self._first if fresh.whole else np.ones_like(self._first)
        for _ in range(s.epochs):
            for rows in split(bounds, s.batch_size, rng)[: -(-s.rollout_steps // s.batch_size)]:
                part = DecisionBatch.of(
                    self.actor, self._states[rows], self._labels[rows], bounds[rows]
                )
                self.optimizer.step(-part.taken(part.log_probabilities(self.actor)).mean())
        # Both are measured on the new labels, before training on them.
        return {
            "loss": float(-fresh.taken(log_probs).mean()),
            "agreement": float((log_probs.argmax(1) == fresh.actions).float().mean()),
        }

    def _keep(self, states: np.ndarray, labels: np.ndarray, first: NDArray[np.bool_]) -> None:
        """Add labelled decisions, and drop the oldest whole episodes to stay near `capacity`."""
        first = np.concatenate([self._first, first])
        starts = np.flatnonzero(first)
        oldest = starts[
            min(np.searchsorted(starts, len(first) - self.settings.capacity), len(starts) - 1)
        ]
        self._states = np.concatenate([self._states, states])[oldest:]
        self._labels = np.concatenate([self._labels, labels])[oldest:]
        self._first = first[oldest:]

    def save(self) -> Arrays:
        # As bytes, because a state's rows may be records, which a checkpoint has no type for.
        states = np.frombuffer(self._states.tobytes(), np.uint8)
        return super().save() | {"states": states, "labels": self._labels, "first": self._first}

    def load(self, state: Arrays) -> None:
        super().load(state)
        states = np.frombuffer(state["states"].tobytes(), self._states.dtype)
        self._states = states.reshape(-1, *self._states.shape[1:])
        self._labels, self._first = state["labels"], state["first"]
