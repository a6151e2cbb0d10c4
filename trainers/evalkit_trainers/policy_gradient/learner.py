"""The base class of learners, which update an actor from rollouts, and the parts they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.optim.adam import adam

from evalkit import Policy, Run, View
from evalkit_trainers.policy_gradient.networks import (
    Arrays,
    Inputs,
    Network,
    Recurrent,
    log_probabilities,
    set_weights,
    weights_of,
)
from evalkit_trainers.policy_gradient.player import NetworkPolicy
from evalkit_trainers.policy_gradient.rollout import Rollout

#: Decisions in one pass of a network, so that its activations stay in the cache.
CHUNK = 1024

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-5, "weight_decay": 0}
_ADAM |= {"amsgrad": False, "maximize": False, "fused": True}

Rows = NDArray[np.intp]


def nested(**parts: Arrays) -> Arrays:
    return {f"{part}/{name}": a for part, arrays in parts.items() for name, a in arrays.items()}


def part_of(state: Arrays, part: str) -> Arrays:
    """Extract the arrays that `nested` stored under the name `part`."""
    prefix = f"{part}/"
    return {name.removeprefix(prefix): a for name, a in state.items() if name.startswith(prefix)}


def take(tensor: Tensor, rows: Rows | slice) -> Tensor:
    """Return ``tensor[rows]`` for data that needs no gradient. NumPy copies short rows faster."""
    if isinstance(rows, slice) or not tensor.is_cpu:
        return tensor[rows]
    return torch.from_numpy(tensor.numpy().take(rows, axis=0))


@dataclass(frozen=True)
class DecisionBatch:
    """A batch of decisions as network inputs, ordered by episode."""

    inputs: Inputs
    legal: Tensor
    actions: Tensor
    first: NDArray[np.bool_]
    #: Whether episodes must stay whole, for a network with memory.
    whole: bool

    @classmethod
    def of(
        cls,
        actor: Network,
        states: np.ndarray,
        actions: NDArray[np.int64],
        first: NDArray[np.bool_],
    ) -> "DecisionBatch":
        slots = np.arange(len(states))
        view = View(actor.game, states, slots.astype(np.uint64), slots, sees_hidden=False)
        more, legal, actions = actor.restrict_actions(view.legal, actions)
        inputs = actor.read(actor.shown(view)) + more
        whole = isinstance(actor, Recurrent)
        return cls(inputs, actor.tensor(legal), actor.tensor(actions), first, whole)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Rows | slice) -> "DecisionBatch":
        legal, actions, *inputs = (
            take(tensor, rows) for tensor in (self.legal, self.actions, *self.inputs)
        )
        return DecisionBatch(inputs, legal, actions, self.first[rows], self.whole)

    def split(self, size: int, rng: np.random.Generator | None = None) -> list[Rows]:
        """Split the rows into parts of about `size`, shuffled if `rng` is given."""
        return split(self.first if self.whole else np.ones(len(self), np.bool_), size, rng)

    def chunks(self) -> list[slice]:
        return [slice(rows[0], rows[-1] + 1) for rows in self.split(CHUNK)]

    def log_probabilities(self, actor: Network) -> Tensor:
        return log_probabilities(actor(self.inputs, self.first), self.legal)

    def taken(self, by_action: Tensor) -> Tensor:
        return by_action.gather(1, self.actions[:, None])[:, 0]

    def without_gradient(self, function: Callable[["DecisionBatch"], Tensor]) -> Tensor:
        with torch.no_grad():
            return torch.cat([function(self[rows]) for rows in self.chunks()])


def split(first: NDArray[np.bool_], size: int, rng: np.random.Generator | None) -> list[Rows]:
    """Split row indices into parts of about `size`, cutting only before rows marked `first`.

    With `rng`, the episodes that `first` delimits are shuffled.
    """
    rows = np.arange(len(first))
    if rng is not None:
        rows = np.argsort(rng.permutation(int(first.sum()))[first.cumsum() - 1], kind="stable")
    starts = np.flatnonzero(first[rows])
    wanted = np.linspace(0, len(rows), max(round(len(rows) / size), 1), endpoint=False)
    return np.split(rows, np.unique(starts[np.searchsorted(starts, wanted, side="right") - 1])[1:])


def probabilities(log_probs: Tensor) -> Tensor:
    """Return ``log_probs.exp()``. Softmax is many times faster where masked entries underflow."""
    return log_probs.softmax(1)


def entropy(log_probs: Tensor) -> Tensor:
    return -(probabilities(log_probs) * log_probs).sum(1)


class Optimizer:
    """Adam on one network, with the plan's minibatches, annealing and clipping.

    It calls torch's functional Adam. On networks this small, `torch.optim.Adam` and
    `clip_grad_norm_` spend longer on their bookkeeping than on the arithmetic, which is the same.
    """

    def __init__(self, network: nn.Module, settings: Any) -> None:
        self._network, self._settings = network, settings
        self._parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        self._rate = settings.learning_rate
        # Fused Adam requires each moment to have the same memory layout as its parameter.
        self._moments = {
            "exp_avg": [torch.zeros_like(p) for p in self._parameters],
            "exp_avg_sq": [torch.zeros_like(p) for p in self._parameters],
            "step": [torch.zeros((), device=p.device) for p in self._parameters],
        }

    def minibatches(
        self, batch: DecisionBatch, rng: np.random.Generator
    ) -> Iterator[tuple[Rows, DecisionBatch]]:
        for _ in range(self._settings.epochs):
            for rows in batch.split(self._settings.batch_size, rng):
                yield rows, batch[rows]

    def anneal(self, progress: float) -> None:
        s = self._settings
        self._rate = s.learning_rate * (1 - progress if s.anneal else 1)

    def step(self, loss: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        norm = vector_norm(torch.stack([vector_norm(gradient) for gradient in gradients]))
        if not (factor := self._settings.max_grad_norm / (norm + 1e-6)) >= 1:
            for gradient in gradients:
                gradient.mul_(factor)
        first, second, steps = self._moments.values()
        with torch.no_grad():
            adam(self._parameters, gradients, first, second, [], steps, lr=self._rate, **_ADAM)

    def save(self) -> Arrays:
        moments = {
            f"{number}/{name}": tensor.cpu().numpy().copy()
            for name, tensors in self._moments.items()
            for number, tensor in enumerate(tensors)
        }
        return nested(weights=weights_of(self._network), adam=moments)

    def load(self, state: Arrays) -> None:
        set_weights(self._network, part_of(state, "weights"))
        for key, array in part_of(state, "adam").items():
            number, name = key.split("/")
            self._moments[name][int(number)].copy_(torch.tensor(array))


class Learner(ABC):
    """The base class of algorithms that update an actor network from rollouts."""

    def __init__(self, actor: Network, run: Run) -> None:
        self.actor, self.settings = actor, run.settings
        self.optimizer = Optimizer(actor, run.settings)

    def behaviour(self, progress: float) -> Policy:
        """Return the behaviour policy for the next rollout. `progress` runs from 0 to 1."""
        return NetworkPolicy(self.actor)

    @abstractmethod
    def update(
        self, rollout: Rollout, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Learn from one rollout, and give diagnostics."""

    def save(self) -> Arrays:
        return nested(actor=self.optimizer.save())

    def load(self, state: Arrays) -> None:
        self.optimizer.load(part_of(state, "actor"))
