"""PPO's update of the actor: several epochs of Adam on the clipped surrogate objective.

`ActorCritic.update` computes the advantages before it, and fits the critic after it.
"""

import numpy as np
import torch
from torch import Tensor

from evalkit_trainers.policy_gradient.actor_critic import ActorCritic
from evalkit_trainers.policy_gradient.learner import DecisionBatch, Rows, entropy, take


class PPOLearner(ActorCritic):
    def update_actor(
        self,
        batch: DecisionBatch,
        old_log_probs: Tensor,
        advantages: Tensor,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        s, old_taken, logratios = self.settings, batch.taken(old_log_probs), []
        for rows, minibatch in self.optimizer.minibatches(batch, rng):
            log_probs = minibatch.log_probabilities(self.actor)
            logratio = minibatch.taken(log_probs) - take(old_taken, rows)
            ratio, advantage = logratio.exp(), take(advantages, rows)
            clipped = ratio.clamp(1 - s.clip, 1 + s.clip)
            surrogate = torch.min(ratio * advantage, clipped * advantage)
            surrogate = self.regularised(surrogate, log_probs, old_log_probs, rows)
            self.optimizer.step(-surrogate.mean())
            logratios.append(logratio.detach())

        logratio = torch.cat(logratios)[-len(batch) :]  # of the last epoch
        approx_kl = (logratio.expm1() - logratio).mean()
        clip_fraction = (logratio.expm1().abs() > s.clip).float().mean()
        return {"kl": float(approx_kl), "clipped": float(clip_fraction)}

    def regularised(
        self, surrogate: Tensor, log_probs: Tensor, old_log_probs: Tensor, rows: Rows
    ) -> Tensor:
        """Add the entropy bonus to each decision's surrogate objective.

        `rows` are the minibatch's indices into `old_log_probs`.
        """
        weight = self.settings.entropy
        return surrogate + weight * entropy(log_probs) if weight else surrogate
