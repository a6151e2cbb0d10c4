"""NFSP (Heinrich and Silver 2016) and double DQN as RLCard has them, in torch.

This is the definition that the kernel is held to. The networks of every agent of every run are
stacked and stepped together. A batch is collapsed to a count for each observation and action:
the gradient is the same, and no shape depends on what was drawn or on the other runs.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalkit_trainers.draws import Keys, add_to_reservoir, choose, sample, sample_chance, uniform
from evalkit_trainers.nfsp.state import (
    ADAM_BETA_1,
    ADAM_BETA_2,
    ADAM_EPSILON,
    AVERAGE_UPDATES,
    COIN,
    DECISIONS,
    MODE,
    MOVES,
    NORM_EPSILON,
    NORM_MOMENTUM,
    Q_UPDATES,
    SCALE,
    SHIFT,
    TRANSITIONS,
    NetworkSpec,
    Singles,
    State,
    TrainingProblem,
    linear_layers,
)

#: The sequence that an agent chose, and the node where it next acts or the game ends.
Transition = tuple[int, int]


class StackedNetworks:
    """Networks of one shape, each with its own BatchNorm statistics and Adam moments."""

    def __init__(
        self,
        task: TrainingProblem,
        network: NetworkSpec,
        matrices: Singles,
        norms: Singles,
        device: str,
    ) -> None:
        self.network = network
        self.observations = torch.as_tensor(task.observations, device=device)
        self.matrices = torch.as_tensor(matrices, device=device)
        self.norms = torch.as_tensor(norms, device=device)

    def outputs(self, which: list[int] | slice = slice(None)) -> Singles:
        """Return the outputs as networks × observations × actions, using BatchNorm's running
        statistics."""
        mean, variance = self.norms[which, :, None, : self.network.features].unbind(1)
        return self._forward(self.matrices[which, 0], mean, variance).cpu().numpy()

    def learn(
        self, which: list[int], steps: NDArray, counts: NDArray, targets: NDArray | None = None
    ) -> None:
        """Take one optimiser step on each network in `which`. `steps` holds their step numbers.

        `counts` is the batch as a count for each network, observation and action. With `targets`,
        which holds the mean target in each of those cells, the loss is the squared error. Without,
        it is the cross-entropy of the actions.
        """
        size, features = self.network.batch_size, self.network.features
        share = self._tensor(counts / size)
        mean = (share.sum(2, keepdim=True) * self.observations).sum(1, keepdim=True)
        variance = (share.sum(2, keepdim=True) * (self.observations - mean) ** 2).sum(1, True)
        if self.network.norm:
            unbiased = torch.cat([mean, variance * (size / (size - 1))], 1)
            self.norms[which, :, :features] = self.norms[which, :, :features].lerp(
                unbiased, NORM_MOMENTUM
            )

        matrices = self.matrices[which]
        weights, exp_avg, exp_avg_sq = matrices.unbind(1)
        leaf = weights.detach().requires_grad_()
        with torch.enable_grad():
            out = self._forward(leaf, mean, variance)
            losses = -out.log_softmax(2) if targets is None else (out - self._tensor(targets)) ** 2
            (gradient,) = torch.autograd.grad((share * losses).sum(), leaf)

        if self.network.sgd:
            self.matrices[which, 0] = weights - self.network.learning_rate * gradient
            return
        # Written out, because torch.optim keeps one step count for a whole tensor.
        exp_avg.mul_(ADAM_BETA_1).add_(gradient * (1 - ADAM_BETA_1))
        exp_avg_sq.mul_(ADAM_BETA_2).add_(gradient.square() * (1 - ADAM_BETA_2))
        steps = steps[:, None, None]
        rate = self._tensor(self.network.learning_rate / (1 - ADAM_BETA_1**steps))
        root = self._tensor(np.sqrt(1 - ADAM_BETA_2**steps))
        # The clamp is negligible beside epsilon, and keeps `sqrt` off its slow path for zeros.
        weights.sub_(rate * exp_avg / (exp_avg_sq.clamp(min=1e-36).sqrt() / root + ADAM_EPSILON))
        self.matrices[which] = matrices

    def _forward(self, weights: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        scale, shift = (weights[:, row, None, : self.network.features] for row in (SCALE, SHIFT))
        x = self.observations.expand(len(weights), -1, -1)
        if self.network.norm:
            x = (self.observations - mean) / (variance + NORM_EPSILON).sqrt() * scale + shift
        *hidden, (last, last_bias) = linear_layers(self.network, weights)
        for layer, bias in hidden:
            x = torch.baddbmm(bias, x, layer)
            x = x.tanh() if self.network.tanh else x.relu()
        return torch.baddbmm(last_bias, x, last)

    def _tensor(self, array: NDArray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.matrices.device)


def outputs(
    task: TrainingProblem, network: NetworkSpec, matrices: Singles, norms: Singles
) -> Singles:
    """Return each network's outputs, as networks × observations × actions."""
    return StackedNetworks(task, network, matrices, norms, "cpu").outputs()


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Flush subnormal numbers to zero within the block.

    Adam's moments for idle weights decay into subnormals, which are very slow on a CPU.
    """
    was_flushing = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@_without_subnormals()
def advance(
    task: TrainingProblem,
    states: Sequence[State],
    keys: Sequence[Keys],
    roots: Sequence[NDArray],
    device: str,
) -> None:
    """Play and learn from each run's episodes, given by their keys and first nodes, in place."""
    agents = len(states[0].q)
    # From here on, an agent's number is ``run * agents + agent``.
    state = State(*map(np.concatenate, zip(*states, strict=True)))
    q = StackedNetworks(task, task.q, state.q, state.q_norm, device)
    average = StackedNetworks(task, task.average, state.average, state.average_norm, device)

    for episode in range(max(map(len, keys))):
        values, logits = q.outputs(), average.outputs()
        transitions: dict[int, list[Transition]] = {}
        for run in range(len(states)):
            if episode < len(keys[run]):
                numbers = range(run * agents, (run + 1) * agents)
                deal = keys[run][episode], roots[run][episode]
                transitions |= play(task, state, numbers, *deal, values, logits)
        for moves in zip_longest(*transitions.values()):
            fed = {agent: move for agent, move in zip(transitions, moves, strict=True) if move}
            feed(task, state, fed, q, average)

    learned = {"q": q.matrices, "q_norm": q.norms}
    learned |= {"average": average.matrices, "average_norm": average.norms}
    state = state._replace(**{name: tensor.cpu().numpy() for name, tensor in learned.items()})
    for together, *apart in zip(state, *states, strict=True):
        for array, part in zip(apart, np.split(together, len(states)), strict=True):
            array[:] = part


def play(
    task: TrainingProblem,
    state: State,
    agents: range,
    key: int,
    node: int,
    values: Singles,
    logits: Singles,
) -> dict[int, list[Transition]]:
    """Play one episode, and return each agent's transitions.

    Each agent plays the whole episode either by its best response or by its average policy.
    """
    swapped = int(task.coin and uniform(key, COIN) < 0.5)
    responds = [uniform(key, MODE + player) < task.anticipatory for player in (0, 1)]
    sequences: tuple[list[int], list[int]] = ([], [])
    nodes: tuple[list[int], list[int]] = ([], [])
    draw = MOVES
    while (infoset := task.infoset[node]) >= 0:
        player = task.seat[node] ^ swapped
        agent = agents[player] if player < len(agents) else None
        legal, seen = task.legal[infoset], task.observation[infoset]
        if agent is None:
            probs = np.ones(len(legal))
        elif responds[player]:
            last = task.epsilon_steps - 1
            progress = min(state.counts[agent, TRANSITIONS], last) / max(last, 1)
            epsilon = task.epsilon_start + (task.epsilon_end - task.epsilon_start) * progress
            probs = np.full(len(legal), epsilon)
            probs[_masked(values[agent, seen], legal).argmax()] += (1 - epsilon) * legal.sum()
        else:
            masked = _masked(logits[agent, seen], legal)
            probs = np.exp(masked - masked.max(), dtype=np.float64)
        action = choose(probs, legal, uniform(key, draw))
        if agent is not None and responds[player] and len(logits):
            offered, decision = state.counts[agent, DECISIONS], seen * len(legal) + action
            add_to_reservoir(state.reservoir[agent], offered, decision, uniform(key, draw + 1))
            state.counts[agent, DECISIONS] += 1
        sequences[player].append(infoset * len(legal) + action)
        nodes[player].append(node)
        node, draw = sample_chance(task.chance, task.children[node, action], key), draw + 2
    return {
        agent: list(zip(sequences[player], [*nodes[player][1:], node], strict=False))
        for player, agent in enumerate(agents)
    }


def feed(
    task: TrainingProblem,
    state: State,
    fed: dict[int, Transition],
    q: StackedNetworks,
    average: StackedNetworks,
) -> None:
    """Give agents a transition each, and update the networks that are due."""
    for agent, transition in fed.items():
        state.replay[agent, state.counts[agent, TRANSITIONS] % state.replay.shape[1]] = transition
        state.counts[agent, TRANSITIONS] += 1
    transitions = state.counts[:, TRANSITIONS]
    kept = state.counts[:, DECISIONS].clip(max=state.reservoir.shape[1])
    q_due = (transitions >= task.q_from) & ((transitions - task.q_from) % task.q_every == 0)
    average_due = (kept >= task.average_from) & (transitions % task.average_every == 0)

    if due := [agent for agent in fed if q_due[agent]]:
        batches = [_batch(state, a, task.q, state.replay[a, : transitions[a]], 0) for a in due]
        learn_q(task, state, due, np.array(batches), q)
    if due := [agent for agent in fed if average_due[agent]]:
        batches = [_batch(state, a, task.average, state.reservoir[a, : kept[a]], 1) for a in due]
        state.counts[due, AVERAGE_UPDATES] += 1
        counts = _sum_by_cell(task, np.array(batches))
        average.learn(due, state.counts[due, AVERAGE_UPDATES], counts)


def learn_q(
    task: TrainingProblem, state: State, due: list[int], batches: NDArray, q: StackedNetworks
) -> None:
    """Take one Q-learning step for each agent in `due`.

    The target network values the next action. In double DQN, the online network picks it.
    """
    infoset, action = np.divmod(batches[..., 0], task.q.actions)
    node = batches[..., 1]
    following = task.infoset[node]
    seen, each = task.observation[following], np.arange(len(due))[:, None]
    picker = q.outputs(due) if task.double else state.target[due]
    best = _masked(picker[each, seen], task.legal[following]).argmax(axis=2)
    next_q = np.where(following >= 0, state.target[due][each, seen, best], 0).astype(np.float64)
    rewards = task.arrival[node, task.owner[infoset]] - task.departure[infoset]

    cells = task.observation[infoset] * task.q.actions + action
    targets = rewards + task.discount * next_q
    counts, sums = _sum_by_cell(task, cells), _sum_by_cell(task, cells, targets)
    updates = state.counts[due, Q_UPDATES]
    q.learn(due, updates + 1, counts, sums / counts.clip(min=1))
    if copied := np.array(due)[updates % task.target_every == 0].tolist():
        state.target[copied] = q.outputs(copied)
    state.counts[due, Q_UPDATES] += 1


def _batch(state: State, agent: int, network: NetworkSpec, buffer: NDArray, stream: int) -> NDArray:
    picks = np.zeros(network.batch_size, dtype=np.uint32)
    update = state.counts[agent, (Q_UPDATES, AVERAGE_UPDATES)[stream]]
    sample(state.keys[agent, stream], update, len(buffer), np.zeros(len(buffer), np.uint8), picks)
    return buffer[picks].astype(np.intp)


def _sum_by_cell(task: TrainingProblem, cells: NDArray, weights: NDArray | None = None) -> NDArray:
    """Sum `weights`, or count the samples, for each batch, observation and action."""
    size = len(task.observations) * task.q.actions
    places = (cells + size * np.arange(len(cells))[:, None]).ravel()
    sums = np.bincount(places, None if weights is None else weights.ravel(), size * len(cells))
    return sums.reshape(len(cells), -1, task.q.actions)


def _masked(numbers: Singles, legal: NDArray[np.bool_]) -> Singles:
    return np.where(legal, numbers, -np.inf)
