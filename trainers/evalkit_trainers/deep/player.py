"""A network as a player, and as a stored policy."""

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError

from evalkit._agents.policy import Policy, StoredPolicy, View
from evalkit._agents.table import TablePolicy
from evalkit._errors import InputError
from evalkit._games.game import Game
from evalkit._games.tree import TreeGame
from evalkit._random import uniform
from evalkit_trainers.deep.networks import Network, Recurrent, make_network, set_weights
from evalkit_trainers.deep.settings import NetworkSettings


class NetworkPolicy(Policy):
    """The network is asked only where there is a choice."""

    def __init__(self, network: Network, greedy: bool = False) -> None:
        self._network, self._greedy = network, greedy
        self.begin(0)

    def begin(self, games: int) -> None:
        if isinstance(self._network, Recurrent):
            self._memory = self._network.tensor(np.zeros((games, self._network.cell.hidden_size)))

    def act(self, view: View) -> NDArray[np.intp]:
        sums = self._odds(view, remember=True).cumsum(axis=1)
        return (sums > (uniform(view.keys) * sums[:, -1])[:, None]).argmax(axis=1)

    def probabilities(self, view: View) -> NDArray[np.float64]:
        return self._odds(view, remember=False)

    def _odds(self, view: View, remember: bool) -> NDArray[np.float64]:
        odds, network = view.legal.astype(np.float64), self._network
        if not len(rows := np.flatnonzero(odds.sum(axis=1) > 1)):
            return odds
        with torch.inference_mode():
            inputs = network.read(view.observation[rows])
            if isinstance(network, Recurrent):
                slots = network.tensor(view.slots[rows])
                logits, memory = network.step(inputs, self._memory[slots])
                if remember:
                    self._memory[slots] = memory
            else:
                logits = network(inputs)
            logits = torch.where(network.tensor(view.legal[rows]), logits, -torch.inf)
            if self._greedy:
                odds[rows] = 0
                odds[rows, logits.argmax(1).cpu().numpy()] = 1
            else:
                odds[rows] = logits.softmax(1).cpu().numpy()
        return odds


def store_network(
    settings: NetworkSettings, weights: dict[str, NDArray[np.float32]], greedy: bool
) -> StoredPolicy:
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
    """In double precision: rounding depends on the batch, and must be too small to turn a move."""
    policy = NetworkPolicy(restore_network(game, stored).double(), bool(stored.config["greedy"]))
    if isinstance(game, TreeGame) and stored.config["network"]["kind"] == "recurrent":
        return _unrolled(game, policy)
    return policy


def _unrolled(game: TreeGame, policy: NetworkPolicy) -> TablePolicy:
    """A policy with memory as a table: each information set is reached by its own past."""
    tree = game.tree
    paths: list[list[int]] = []
    for infoset, before in enumerate(tree.parent // game.n_actions):
        paths.append([*paths[before], infoset] if before < tree.n_infosets else [infoset])
    table = np.empty(tree.legal.shape)
    policy.begin(tree.n_infosets)
    for depth, level in enumerate(tree.levels):
        slots = np.arange(level.start, tree.n_infosets)
        nodes = tree.example[[paths[slot][depth] for slot in slots]]
        view = View(game, nodes, np.zeros(len(slots), np.uint64), slots, sees_hidden=False)
        table[slots] = policy.probabilities(view)
        policy.act(view)
    return TablePolicy(game, table)
