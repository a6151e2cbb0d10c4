"""Magnetic mirror descent's update: PPO's, less a KL divergence from the policy that played.

Its magnet is the uniform policy, and the divergence from that is a constant less the entropy. In
self-play the last iterate approaches the equilibrium of the game with that entropy added, where
plain policy gradients circle.
"""

import numpy as np
from torch import Tensor

from evalkit_trainers.policy_gradient.learner import Rows, entropy, probabilities
from evalkit_trainers.policy_gradient.ppo import PPOLearner
from evalkit_trainers.policy_gradient.rollout import Rollout


class MMDLearner(PPOLearner):
    def update(
        self, rollout: Rollout, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        start, end = self.settings.entropy, self.settings.final_entropy
        self._temperature = start if end is None else start + (end - start) * progress
        return super().update(rollout, progress, rng) | {"temperature": self._temperature}

    def regularised(
        self, surrogate: Tensor, log_probs: Tensor, old_log_probs: Tensor, rows: Rows
    ) -> Tensor:
        divergence = (probabilities(log_probs) * (log_probs - old_log_probs[rows])).sum(1)
        return surrogate + self._temperature * entropy(log_probs) - self.settings.kl * divergence
