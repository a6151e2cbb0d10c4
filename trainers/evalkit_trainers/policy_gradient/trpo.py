"""TRPO's update: one step along the natural gradient, as long as the bound on KL allows."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from evalkit_trainers.policy_gradient.actor_critic import ActorCritic
from evalkit_trainers.policy_gradient.learner import DecisionBatch, entropy, probabilities

#: The line search, as in sb3-contrib.
BACKTRACK_RATIO, MAX_BACKTRACKS = 0.8, 10


def conjugate_gradient(matvec: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> Tensor:
    """Approximately solve ``matvec(x) = target``, for a symmetric positive definite `matvec`."""
    x, residual, direction = torch.zeros_like(target), target, target
    error = first = residual @ residual
    for _ in range(steps):
        if error <= 1e-10 * first:
            break
        image = matvec(direction)
        length = error / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        error, before = residual @ residual, error
        direction = residual + error / before * direction
    return x


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


class TRPOLearner(ActorCritic):
    def update_actor(
        self,
        batch: DecisionBatch,
        old_log_probs: Tensor,
        advantages: Tensor,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        s, old_taken = self.settings, batch.taken(old_log_probs)

        def surrogate(log_probs: Tensor, part: DecisionBatch, rows: slice) -> Tensor:
            logratio = part.taken(log_probs) - old_taken[rows]
            total = (logratio.exp() * advantages[rows]).sum()
            if s.entropy:
                total = total + s.entropy * entropy(log_probs).sum()
            return total / len(batch)

        start = _flat(self._parameters).detach()
        gradient = torch.zeros_like(start)
        for rows in batch.chunks():
            part = batch[rows]
            objective = surrogate(part.log_probabilities(self.actor), part, rows)
            gradient += _flat(torch.autograd.grad(objective, self._parameters))

        sample = batch.split(math.ceil(s.fisher_share * len(batch)), rng)[0]
        fisher = self.fisher(batch[sample])
        direction = conjugate_gradient(fisher, gradient, s.cg_steps)
        curvature = float(direction @ fisher(direction))
        baseline = surrogate(old_log_probs, batch, slice(None))
        for attempt in range(MAX_BACKTRACKS if curvature > 0 else 0):
            step_size = BACKTRACK_RATIO**attempt * math.sqrt(2 * s.max_kl / curvature)
            self._set(start + step_size * direction)
            log_probs = batch.without_gradient(lambda part: part.log_probabilities(self.actor))
            kl = float((probabilities(old_log_probs) * (old_log_probs - log_probs)).sum(1).mean())
            if kl <= s.max_kl and surrogate(log_probs, batch, slice(None)) > baseline:
                return {"kl": kl, "backtracks": attempt}
        self._set(start)
        return {"kl": 0.0, "backtracks": MAX_BACKTRACKS}

    def fisher(self, batch: DecisionBatch) -> Callable[[Tensor], Tensor]:
        """Return the damped Fisher-vector product, by the Hessian of the mean KL divergence.

        That Hessian is Jᵀ diag(p) J, where J is the Jacobian of the log-probabilities. J v is the
        derivative of Jᵀ u by u, which costs less than a second derivative of the KL.
        """
        log_probs, parameters = batch.log_probabilities(self.actor), self._parameters
        weights = probabilities(log_probs.detach()) / len(batch)
        probe = torch.zeros_like(log_probs, requires_grad=True)
        pulled = _flat(torch.autograd.grad(log_probs, parameters, probe, create_graph=True))

        def matvec(vector: Tensor) -> Tensor:
            (pushed,) = torch.autograd.grad(pulled, probe, vector, retain_graph=True)
            product = torch.autograd.grad(
                log_probs, parameters, weights * pushed, retain_graph=True
            )
            return _flat(product) + self.settings.cg_damping * vector

        return matvec

    @property
    def _parameters(self) -> list[Tensor]:
        return [p for p in self.actor.parameters() if p.requires_grad]

    def _set(self, flat: Tensor) -> None:
        pieces = flat.split([p.numel() for p in self._parameters])
        with torch.no_grad():
            for parameter, piece in zip(self._parameters, pieces, strict=True):
                parameter.copy_(piece.view_as(parameter))
