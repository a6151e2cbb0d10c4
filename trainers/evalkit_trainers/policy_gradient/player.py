"""A network as a player, and as a stored policy."""

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError
from scipy.special import softmax

from evalkit import (
    Game,
    InputError,
    Policy,
    StoredPolicy,
    TreeGame,
    View,
    compiled,
    tabulate,
)
from evalkit_trainers.policy_gradient.networks import (
    Arrays,
    Network,
    Recurrent,
    make_network,
    set_weights,
    weights_of,
)
from evalkit_trainers.policy_gradient.settings import NetworkSettings


class NetworkPolicy(Policy):
    """A network as a policy. It is evaluated only at decisions with more than one legal action."""

    def __init__(self, network: Network, greedy: bool = False) -> None:
        self._network, self._greedy = network, greedy
        self.recurrent = isinstance(network, Recurrent)
        self.begin(0)

    def begin(self, games: int) -> None:
        if isinstance(self._network, Recurrent):
            self._memory = self._network.tensor(np.zeros((games, self._network.cell.hidden_size)))

    def act(self, view: View) -> NDArray[np.intp]:
        logits = self._logits(view, remember=True)
        return _draw(logits, view.legal, self._greedy, view.draws)

    def probabilities(self, view: View) -> NDArray[np.float64]:
        logits = np.where(view.legal, self._logits(view, remember=False), -np.inf)
        if self._greedy:
            return np.eye(logits.shape[1])[logits.argmax(axis=1)]
        return softmax(logits.astype(np.float64), axis=1)

    def stored(self) -> StoredPolicy:
        return store_network(self._network.settings, weights_of(self._network), self._greedy)

    def _logits(self, view: View, remember: bool) -> NDArray[np.floating]:
        network, legal = self._network, view.legal
        if not len(rows := np.flatnonzero(has_choice(legal))):
            return np.zeros(legal.shape, np.float32)
        asked = view if len(rows) == len(view) else view[rows]
        with torch.inference_mode():
            inputs = network.read(network.shown(asked))
            if isinstance(network, Recurrent):
                slots = network.tensor(asked.slots)
                outputs, memory = network.step(inputs, self._memory[slots])
                if remember:
                    self._memory[slots] = memory
            else:
                outputs = network(inputs)
        found = outputs.cpu().numpy()
        logits = np.zeros(legal.shape, found.dtype)
        logits[rows] = found
        return logits


def has_choice(legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return legal.sum(axis=1, dtype=np.int32) > 1


@compiled
def _draw(
    logits: NDArray[np.floating], legal: NDArray[np.bool_], greedy: bool, draws: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Sample each action from the softmax over the legal ones, or take the best if `greedy`."""
    actions = np.empty(len(legal), np.intp)
    options, sums = np.empty(legal.shape[1], np.intp), np.empty(legal.shape[1])
    for row in range(len(legal)):
        count = best = 0
        for action in range(legal.shape[1]):
            if legal[row, action]:
                if count == 0 or logits[row, action] > logits[row, best]:
                    best = action
                options[count] = action
                count += 1
        actions[row] = best
        if greedy:
            continue
        total = 0.0
        for option in range(count):
            total += np.exp(np.float64(logits[row, options[option]] - logits[row, best]))
            sums[option] = total
        for option in range(count):
            if sums[option] > draws[row] * total:
                actions[row] = options[option]
                break
    return actions


def store_network(settings: NetworkSettings, weights: Arrays, greedy: bool) -> StoredPolicy:
    return StoredPolicy("network", {"network": settings.model_dump(), "greedy": greedy}, weights)


def restore_network(game: Game, stored: StoredPolicy) -> Network:
    try:
        network = make_network(game, NetworkSettings.model_validate(stored.config["network"]), 0)
        set_weights(network, stored.arrays)
    except (ValidationError, RuntimeError) as error:
        raise InputError(
            "The weights do not fit the network that the policy describes. It is damaged, or was "
            "written by a newer evalkit."
        ) from error
    if not all(np.isfinite(array).all() for array in stored.arrays.values()):
        raise InputError("The policy is damaged: a weight is not finite.")
    return network


def load_network(game: Game, stored: StoredPolicy) -> Policy:
    """Load a stored network as a policy, in double precision.

    Rounding depends on the batch, and must be too small to change a move.
    """
    policy = NetworkPolicy(restore_network(game, stored).double(), bool(stored.config["greedy"]))
    if stored.config["network"]["kind"] == "recurrent" and isinstance(game, TreeGame):
        return tabulate(game, policy, recurrent=True)
    return policy
