"""A backend is given a fixed `TrainingProblem`, and a `State` for each run, which it updates.

There is no random state. Every draw is `derive` of a key and a counter, so both backends make
the same draws, and arms that share a seed are dealt the same cards however their play differs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

# torch's defaults, which RLCard keeps.
NORM_MOMENTUM, NORM_EPSILON = 0.1, 1e-5
ADAM_BETA_1, ADAM_BETA_2, ADAM_EPSILON = 0.9, 0.999, 1e-8

# A network is stored as one matrix, whose rows are padded with zeros to whole SIMD vectors. The
# rows hold the input BatchNorm's scale and shift, the output bias, and the output weights (one row
# per action). Each hidden layer follows with its bias and its weights, which have one row per input
# in the first layer, and one row per unit in later layers.
SCALE, SHIFT, OUTPUT_BIAS, OUTPUT = range(4)
ROW_MULTIPLE = 64

# The columns of `State.counts`. DECISIONS are those offered to the reservoir.
TRANSITIONS, DECISIONS, Q_UPDATES, AVERAGE_UPDATES = range(4)

# The counters of an episode's draws. The deal takes 0; each agent has its own MODE; and each
# move takes two from MOVES on, for the action and for its place in the reservoir.
COIN, MODE, MOVES = 1, 2, 4


class NetworkSpec(NamedTuple):
    """The shape of a network, and how it learns."""

    features: int
    actions: int
    #: The size of each hidden layer, and the row of its bias.
    sizes: NDArray[np.int64]
    starts: NDArray[np.int64]
    rows: int
    #: Whether the activation is tanh rather than ReLU.
    tanh: bool
    learning_rate: float
    batch_size: int
    #: Whether the input goes through BatchNorm. Without it, its scale stays 1 and its shift 0.
    norm: bool
    #: Whether the optimiser is SGD rather than Adam.
    sgd: bool


class TrainingProblem(NamedTuple):
    """Everything that a backend needs and does not change: the game's tree and the settings."""

    #: These four are indexed by node, as in `Tree`.
    children: NDArray[np.int32]
    chance: Any
    seat: NDArray[np.int8]
    infoset: NDArray[np.intp]
    #: These three are indexed by information set.
    owner: NDArray[np.int8]
    legal: NDArray[np.bool_]
    observation: NDArray[np.intp]
    #: The distinct observations, which `observation` numbers.
    observations: Singles
    #: A transition's reward is ``arrival[next node, seat] - departure[information set]``.
    arrival: NDArray[np.float64]
    departure: NDArray[np.float64]
    #: Whether a coin assigns the seats in each episode. If not, agent 0 always has seat 0.
    coin: bool

    q: NetworkSpec
    average: NetworkSpec
    #: Whether to use double DQN. If not, the target network both picks and values the next action.
    double: bool
    anticipatory: float
    discount: float
    epsilon_start: float
    epsilon_end: float
    epsilon_steps: int
    replay_size: int
    reservoir_size: int
    q_from: int
    q_every: int
    target_every: int
    average_from: int
    average_every: int


class State(NamedTuple):
    """The learning state of one run.

    Each array's first axis is the agent. If there is only one, its opponent plays at random.
    """

    #: The Q network's weights, and Adam's two moments for them.
    q: Singles
    #: BatchNorm's running mean and variance.
    q_norm: Singles
    #: The target network, as its values for each observation.
    target: Singles
    #: The replay buffer, a ring of pairs: the sequence chosen, and the node where the agent next
    #: acts or the game ends.
    replay: NDArray[np.unsignedinteger]
    #: The average policy's network, laid out like `q`. In DQN it is empty, as is the reservoir.
    average: Singles
    average_norm: Singles
    #: Best-response decisions, as ``observation * actions + action``.
    reservoir: NDArray[np.unsignedinteger]
    counts: NDArray[np.int64]
    #: The random keys for sampling minibatches: one for the Q network, one for the average policy.
    keys: NDArray[np.uint64]


def network_spec(
    shape: tuple[int, int],
    sizes: Sequence[int],
    learning_rate: float,
    batch_size: int,
    *,
    tanh: bool,
    norm: bool = True,
    sgd: bool = False,
) -> NetworkSpec:
    """Lay a network out as rows of one matrix. `shape` is the number of inputs and of actions."""
    features, actions = shape
    # The kernel transposes the later layers in blocks of 16.
    heights = [features, *(round_up(size, 16) for size in sizes[1:])]
    edges = OUTPUT + actions + np.cumsum([0, *(1 + height for height in heights)])
    starts, rows = edges[:-1], int(edges[-1])
    return NetworkSpec(
        features, actions, np.array(sizes), starts, rows, tanh, learning_rate, batch_size, norm, sgd
    )


def linear_layers(network: NetworkSpec, matrix: Any) -> list[tuple[Any, Any]]:
    """Views of each linear layer's weights (inputs × outputs) and bias, in NumPy or torch."""
    layers: list[tuple[Any, Any]] = []
    inputs = network.features
    for start, size in zip(network.starts.tolist(), network.sizes.tolist(), strict=True):
        below = matrix[..., start + 1 :, :]
        weights = below[..., :size, :inputs].mT if layers else below[..., :inputs, :size]
        layers.append((weights, matrix[..., start : start + 1, :size]))
        inputs = size
    weights = matrix[..., OUTPUT : OUTPUT + network.actions, :inputs].mT
    return [*layers, (weights, matrix[..., OUTPUT_BIAS : OUTPUT_BIAS + 1, : network.actions])]


def width(task: TrainingProblem) -> int:
    """The length of a row of either network."""
    widest = max(task.q.features, task.q.actions, *task.q.sizes, *task.average.sizes)
    return round_up(int(widest), ROW_MULTIPLE)


def initialise(
    task: TrainingProblem, network: NetworkSpec, generators: Sequence[np.random.Generator]
) -> tuple[Singles, Singles]:
    """Return new weights and BatchNorm statistics, for one network per generator.

    As in RLCard, the weights are Xavier-uniform and the biases follow torch's default.
    """
    matrices = np.zeros((len(generators), 3, network.rows, width(task)), dtype=np.float32)
    matrices[:, 0, SCALE, : network.features] = 1
    for matrix, generator in zip(matrices[:, 0], generators, strict=True):
        for weights, bias in linear_layers(network, matrix):
            weights[:] = generator.uniform(-1, 1, weights.shape) * np.sqrt(6 / sum(weights.shape))
            bias[:] = generator.uniform(-1, 1, bias.shape) / np.sqrt(len(weights))
    norms = np.zeros((len(generators), 2, width(task)), dtype=np.float32)
    norms[:, 1, : network.features] = 1
    return matrices, norms


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
