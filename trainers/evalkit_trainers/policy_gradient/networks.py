"""The networks. Each gives a logit for every action as an actor, or one value as a critic."""

import math
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from evalkit import Game, View
from evalkit_trainers.policy_gradient.cells import grid_of, n_features, read_cells
from evalkit_trainers.policy_gradient.settings import CELLWISE, NetworkSettings

#: Tensors with one decision along each index of their first axis.
Inputs = list[Tensor]
Arrays = dict[str, np.ndarray]

#: The logit of an illegal action. Finite, so that 0 × log 0 is 0 and has a gradient.
MASKED = -1e9


class Network(nn.Module):
    """The base class of actor and critic networks."""

    head: nn.Linear

    def __init__(self, game: Game, settings: NetworkSettings) -> None:
        super().__init__()
        self.game, self.settings = game, settings
        self.activate = torch.tanh if settings.activation == "tanh" else torch.relu

    def shown(self, view: View) -> NDArray[np.float32]:
        """Return the network's view of these positions, which by default is the observation."""
        return view.observation

    def read(self, observations: NDArray[np.float32]) -> Inputs:
        """Convert observations to the inputs of `forward`. The actor and the critic share them."""
        return [self.tensor(observations.reshape(len(observations), -1))]

    def restrict_actions(
        self, legal: NDArray[np.bool_], actions: NDArray[np.int64]
    ) -> tuple[Inputs, NDArray[np.bool_], NDArray[np.int64]]:
        """Restrict the logits that `forward` computes, for a network that can skip illegal ones.

        Return the extra inputs that select the logits, and `legal` and `actions` re-indexed to
        match. By default nothing is restricted.
        """
        return [], legal, actions

    def tensor(self, array: NDArray[np.generic]) -> Tensor:
        """Convert an array to a tensor on the network's device, with floats in its precision."""
        like = self.head.weight
        dtype = like.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=like.device)

    def forward(self, inputs: Inputs, first: NDArray[np.bool_] | None = None) -> Tensor:
        """Return the logits or the value for each decision.

        `first` marks where episodes begin. Only a recurrent network needs it, and is always given
        whole episodes.
        """
        raise NotImplementedError


class MLP(Network):
    def __init__(self, game: Game, settings: NetworkSettings, critic: bool) -> None:
        super().__init__(game, settings)
        size, self.embedding = math.prod(game.observation_shape), None
        if settings.input == "information_state":
            self._information_states = game.as_tree().information_states()
            size = self._information_states.shape[1]
        elif settings.input == "embedding":
            self.embedding = nn.Linear(size, settings.embedding_size).requires_grad_(False)
            size = settings.embedding_size
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([size, *settings.layers]))
        self.head = nn.Linear(settings.layers[-1], 1 if critic else game.n_actions)

    def shown(self, view: View) -> NDArray[np.float32]:
        if self.settings.input == "information_state":
            return self._information_states[view.infosets]
        return view.observation

    def trunk(self, inputs: Inputs) -> Tensor:
        hidden = inputs[0] if self.embedding is None else self.embedding(inputs[0]).tanh()
        for layer in self.layers:
            hidden = self.activate(layer(hidden))
        return hidden

    def forward(self, inputs: Inputs, first: NDArray[np.bool_] | None = None) -> Tensor:
        return self.head(self.trunk(inputs))


class Recurrent(MLP):
    """An MLP, then a GRU that steps once for each of a seat's decisions in a game."""

    def __init__(self, game: Game, settings: NetworkSettings, critic: bool) -> None:
        super().__init__(game, settings, critic)
        self.cell = nn.GRUCell(settings.layers[-1], settings.layers[-1])

    def step(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs at one decision, and the memory after it."""
        hidden = self.trunk(inputs)
        memory = self.cell(hidden, memory)
        return self.head(hidden + memory), memory

    def forward(self, inputs: Inputs, first: NDArray[np.bool_] | None = None) -> Tensor:
        assert first is not None
        starts = np.flatnonzero(first)
        lengths = np.diff(starts, append=len(first))
        # Longest first, so that the episodes still going are always the first few.
        starts = starts[np.argsort(-lengths, kind="stable")]
        turns = [starts[: (lengths > turn).sum()] + turn for turn in range(lengths.max())]
        order = np.concatenate(turns)
        hidden = self.trunk(inputs)
        memory, memories = torch.zeros_like(hidden[: len(starts)]), []
        for part in hidden[self.tensor(order)].split([len(rows) for rows in turns]):
            memory = self.cell(part, memory[: len(part)])
            memories.append(memory)
        return self.head(hidden + torch.cat(memories)[self.tensor(np.argsort(order))])


class Cellwise(Network):
    """A network that shares its weights among a grid's cells, so that what it learns of one card
    holds for all.

    "conv" starts with a convolution along the columns that treats the other rows alike. In later
    layers a cell sees the others through their pooled sum (Deep Sets, Zaheer et al. 2017) or, in
    "attention", through one head of self-attention. An action that names a cell gets its logit
    from that cell; every other output comes from the pools.
    """

    def __init__(self, game: Game, settings: NetworkSettings, critic: bool) -> None:
        super().__init__(game, settings)
        grid, widths = grid_of(game), settings.layers
        self.windows, self.attends = settings.kind == "conv", settings.kind == "attention"
        self.cells, pools = grid.rows * grid.columns, len(grid.focus)
        self.entry = nn.Linear(n_features(game, self.windows), widths[0])
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        self.contexts = nn.ModuleList(
            nn.Linear(a, 2 * a + b) if self.attends else nn.Linear(pools * a, b)
            for a, b in pairwise(widths)
        )
        self.summary = nn.Linear(pools * widths[-1], 2 * widths[-1])

        # Map each action to one of the head's outputs. A block of cell actions shares one.
        self.blocks = () if critic else grid.cell_actions
        owner = np.arange(1 if critic else game.n_actions)
        for start in self.blocks:
            owner[start : start + self.cells] = start
        self.owner = np.unique(owner, return_inverse=True)[1]
        self.head = nn.Linear(2 * widths[-1], int(self.owner.max()) + 1)
        self.cell_head = nn.Linear(widths[-1], len(self.blocks)) if self.blocks else None
        # Padding cells add their logits to a spare last column, which `forward` drops.
        self.targets = np.vstack(
            [np.add.outer(np.arange(self.cells), self.blocks), [len(owner)] * len(self.blocks)]
        ).astype(np.int64)

    def read(self, observations: NDArray[np.float32]) -> Inputs:
        return [self.tensor(array) for array in read_cells(self.game, observations, self.windows)]

    def forward(self, inputs: Inputs, first: NDArray[np.bool_] | None = None) -> Tensor:
        features, pools, numbers = inputs
        hidden = self.activate(self.entry(features))
        for layer, context in zip(self.layers, self.contexts, strict=True):
            if self.attends:
                width = hidden.shape[2]
                query, key, value = context(hidden).tensor_split([width, 2 * width], dim=2)
                scores = query @ key.transpose(1, 2) / math.sqrt(width)
                others = (
                    scores.masked_fill(numbers[:, None] == self.cells, MASKED).softmax(2) @ value
                )
            else:
                others = context((pools @ hidden).flatten(1))[:, None]
            hidden = self.activate(layer(hidden) + others)
        outputs = self.head(self.activate(self.summary((pools @ hidden).flatten(1))))
        if self.cell_head is None:
            return outputs
        spread = outputs.index_select(1, self.tensor(np.append(self.owner, 0)))
        targets = self.tensor(self.targets)[numbers].flatten(1)
        return spread.scatter_add(1, targets, self.cell_head(hidden).flatten(1))[:, :-1]


def make_network(game: Game, settings: NetworkSettings, seed: int, critic: bool = False) -> Network:
    """Build a network with orthogonal weights, as in Stable-Baselines3.

    An actor's policy starts close to uniform.
    """
    kind = Cellwise if settings.kind in CELLWISE else MLP if settings.kind == "mlp" else Recurrent
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = kind(game, settings, critic)
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear):
                gain = math.sqrt(2) if "head" not in name else 1.0 if critic else 0.01
                nn.init.orthogonal_(layer.weight, 0.5 if "contexts" in name else gain)
                nn.init.zeros_(layer.bias)
    return network


def log_probabilities(logits: Tensor, legal: Tensor) -> Tensor:
    return torch.where(legal, logits, MASKED).log_softmax(1)


def weights_of(network: nn.Module) -> Arrays:
    return {name: array.cpu().numpy().copy() for name, array in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Arrays) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
