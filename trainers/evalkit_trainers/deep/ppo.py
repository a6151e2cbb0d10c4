"""PPO's update: several passes of Adam on the clipped objective."""

import numpy as np
import torch
from torch import Tensor

from evalkit_trainers.deep.actor_critic import ActorCritic
from evalkit_trainers.deep.learner import Batch, entropy


class Clipped(ActorCritic):
    def improve(
        self, batch: Batch, old: Tensor, gains: Tensor, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        s, before, log_ratios = self.settings, batch.taken(old), []
        for rows, part in self.descent.minibatches(batch, rng):
            logs = part.log_probabilities(self.actor)
            log_ratio, gain = part.taken(logs) - before[rows], gains[rows]
            ratio = log_ratio.exp()
            objective = torch.min(ratio * gain, ratio.clamp(1 - s.clip, 1 + s.clip) * gain)
            if s.entropy:
                objective = objective + s.entropy * entropy(logs)
            self.descent.step(-objective.mean(), progress)
            log_ratios.append(log_ratio.detach())
        last_epoch = torch.cat(log_ratios)[-len(batch) :]
        return {
            "kl": float((last_epoch.expm1() - last_epoch).mean()),
            "clipped": float((last_epoch.expm1().abs() > s.clip).float().mean()),
        }
