"""The critic and the advantages, which PPO and TRPO share."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from evalkit import Run, compiled
from evalkit_trainers.policy_gradient.learner import (
    DecisionBatch,
    Learner,
    Optimizer,
    entropy,
    nested,
    part_of,
    take,
)
from evalkit_trainers.policy_gradient.networks import MLP, Arrays, Network, make_network
from evalkit_trainers.policy_gradient.rollout import Floats, Rollout
from evalkit_trainers.policy_gradient.sparse import SparseMLP


@compiled
def discounted(values: Floats, first: NDArray[np.bool_], factor: float) -> Floats:
    """Return the discounted sum of `values` from each step to the end of its episode.

    `first` marks the steps that begin an episode.
    """
    sums = values.copy()
    for t in range(len(sums) - 2, -1, -1):
        if not first[t + 1]:
            sums[t] += factor * sums[t + 1]
    return sums


def gae(
    rewards: Floats, values: Floats, first: NDArray[np.bool_], discount: float, gae_lambda: float
) -> Floats:
    """Generalised advantage estimates (Schulman et al. 2016) of episodes that are all finished."""
    next_values = np.append(values[1:] * ~first[1:], 0)
    return discounted(rewards + discount * next_values - values, first, discount * gae_lambda)


class ActorCritic(Learner):
    """A learner with a critic, which is a separate network of the actor's kind and size."""

    def __init__(self, actor: Network, run: Run) -> None:
        super().__init__(actor, run)
        seed = int(run.generator("critic").integers(2**63))
        self.critic = make_network(actor.game, actor.settings, seed, critic=True)
        self.critic.to(actor.head.weight.device)
        if isinstance(actor, SparseMLP):
            self.critic = SparseMLP.of(self.critic)
        elif isinstance(actor, MLP) and actor.embedding is not None:
            self.critic.embedding = actor.embedding
        self._critic_optimizer = Optimizer(self.critic, run.settings)
        #: The count, sum and sum of squares of all returns so far.
        self._moments = np.zeros(3)

    @abstractmethod
    def update_actor(
        self,
        batch: DecisionBatch,
        old_log_probs: Tensor,
        advantages: Tensor,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Update the actor, given its log-probabilities before the update and the standardised
        advantages.

        Return diagnostics.
        """

    def update(
        self, rollout: Rollout, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        s, own, first = self.settings, rollout.decisions, rollout.first
        batch = DecisionBatch.of(self.actor, rollout.states[own], rollout.actions[own], first)
        rewards = rollout.rewards(s.reward, s.discount, progress)
        diagnostics = {"episode_reward": rewards.sum() / first.sum()}
        if s.reward.normalise:
            returns = discounted(rewards, first, s.discount)
            self._moments += len(returns), returns.sum(), (returns**2).sum()
            _, mean, square = self._moments / self._moments[0]
            rewards = rewards / np.sqrt(max(square - mean**2, 1e-8))

        values = batch.without_gradient(self._values).cpu().numpy().astype(np.float64)
        advantages = gae(rewards, values, first, s.discount, s.gae_lambda)
        returns, tensor = values + advantages, self.actor.tensor
        targets = tensor(returns)
        standardised = tensor((advantages - advantages.mean()) / (advantages.std() + 1e-8))
        old_log_probs = batch.without_gradient(lambda part: part.log_probabilities(self.actor))

        self.optimizer.anneal(progress)
        self._critic_optimizer.anneal(progress)
        diagnostics |= self.update_actor(batch, old_log_probs, standardised, rng)
        for rows, minibatch in self._critic_optimizer.minibatches(batch, rng):
            value_loss = (self._values(minibatch) - take(targets, rows)).square().mean()
            self._critic_optimizer.step(value_loss)
        return diagnostics | {
            "entropy": float(entropy(old_log_probs).mean()),
            "explained_variance": 1 - advantages.var() / max(returns.var(), 1e-12),
        }

    def _values(self, batch: DecisionBatch) -> Tensor:
        return self.critic(batch.inputs, batch.first)[:, 0]

    def save(self) -> Arrays:
        critic = nested(critic=self._critic_optimizer.save())
        return super().save() | critic | {"moments": self._moments.copy()}

    def load(self, state: Arrays) -> None:
        super().load(state)
        self._critic_optimizer.load(part_of(state, "critic"))
        self._moments = np.array(state["moments"])
