"""The compiled backend. It makes the same random draws as `definition`, one run at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit_trainers.compiling import inner, outer
from evalkit_trainers.draws import Keys, add_to_reservoir, choose, sample, sample_chance, uniform
from evalkit_trainers.nfsp.kernel_network import (
    Scratch,
    aligned,
    backward,
    forward,
    forward_training,
    optimise,
    scratch_for,
    with_transposes,
)
from evalkit_trainers.nfsp.state import (
    AVERAGE_UPDATES,
    COIN,
    DECISIONS,
    MODE,
    MOVES,
    Q_UPDATES,
    TRANSITIONS,
    NetworkSpec,
    Singles,
    State,
    TrainingProblem,
)
from evalkit_trainers.simd import LANES, broadcast, exp, if_less, load, store


class Minibatch(NamedTuple):
    """Preallocated arrays for sampling a minibatch and merging its duplicate observations."""

    taken: NDArray[np.uint8]
    q_picks: NDArray[np.uint32]
    average_picks: NDArray[np.uint32]
    #: For each sampled transition, `lists` has five indices that describe it (see `_learn_q`),
    #: `targets` the value to learn, and `errors` the gradient of its squared error.
    lists: NDArray[np.uint32]
    targets: NDArray[np.float64]
    errors: Singles
    #: The row of the batch that each observation was given.
    row_of: NDArray[np.uint32]
    #: Whether each observation was sampled, and the count of each observation and action. Both are
    #: zero between batches.
    present: NDArray[np.bool_]
    histogram: NDArray[np.int32]
    #: How often each row is in the batch: in all, then with each action.
    counts: Singles
    #: An agent's probability of each action, up to a factor.
    probs: NDArray[np.float64]
    #: Agents × moves: this episode's sequences, and the nodes where they were chosen.
    sequences: NDArray[np.int64]
    nodes: NDArray[np.int64]
    moves: NDArray[np.int64]


def advance(
    task: TrainingProblem,
    states: Sequence[State],
    keys: Sequence[Keys],
    roots: Sequence[NDArray],
    device: str,
) -> None:
    """Play and learn from each run's episodes, given by their keys and first nodes, in place."""
    scratch = scratch_for(task)
    for state, *episodes in zip(states, keys, roots, strict=True):
        q, average = with_transposes(task.q, state.q), with_transposes(task.average, state.average)
        batch = _batch_for(task, state, scratch)
        _advance(task, state._replace(q=q, average=average), *episodes, scratch, batch)
        state.q[:], state.average[:] = q[:, :, : task.q.rows], average[:, :, : task.average.rows]


def outputs(
    task: TrainingProblem, network: NetworkSpec, matrices: Singles, norms: Singles
) -> Singles:
    """Return each network's outputs, as networks × observations × actions."""
    tables = np.zeros((len(matrices), len(task.observations), network.actions), dtype=np.float32)
    for matrix, norm, table in zip(with_transposes(network, matrices), norms, tables, strict=True):
        _tabulate(network, matrix[0], norm, scratch_for(task), table)
    return tables


def _batch_for(task: TrainingProblem, state: State, scratch: Scratch) -> Minibatch:
    observations, actions = len(task.observations), task.q.actions
    return Minibatch(
        taken=np.zeros(max(state.replay.shape[1], state.reservoir.shape[1]), dtype=np.uint8),
        q_picks=np.zeros(task.q.batch_size, dtype=np.uint32),
        average_picks=np.zeros(task.average.batch_size, dtype=np.uint32),
        lists=np.zeros((5, task.q.batch_size), dtype=np.uint32),
        targets=np.zeros(task.q.batch_size),
        row_of=np.zeros(observations, dtype=np.uint32),
        present=np.zeros(observations, dtype=np.bool_),
        histogram=np.zeros(observations * actions, dtype=np.int32),
        counts=aligned(1 + actions, scratch.outputs.shape[1]),
        errors=aligned(task.q.batch_size),
        probs=np.zeros(actions),
        sequences=np.zeros((2, len(task.legal) + 1), dtype=np.int64),
        nodes=np.zeros((2, len(task.legal) + 1), dtype=np.int64),
        moves=np.zeros(2, dtype=np.int64),
    )


@outer
def _tabulate(
    network: NetworkSpec, weights: Singles, norm: Singles, s: Scratch, out: Singles
) -> None:
    for i in range(len(out)):
        s.rows[i] = i
    forward(network, weights, norm, s, len(out))
    for i in range(len(out)):
        for action in range(network.actions):
            out[i, action] = s.outputs[action, i]


@inner
def _best(values: Singles, row: int, legal: NDArray[np.bool_]) -> int:
    best = -1
    for action in range(len(legal)):
        if legal[action] and (best < 0 or values[action, row] > values[best, row]):
            best = action
    return best


@inner
def _deduplicate(observations: NDArray, s: Scratch, b: Minibatch) -> np.int64:
    """Give each distinct observation a row and a count, and return the number of rows."""
    rows, row_of, counts = np.int64(0), b.row_of, b.counts
    for j in range(0, min(counts.shape[1], len(observations)), LANES):
        store(counts, 0, j, 0.0)
    for i in range(len(observations)):
        # A stale entry of `row_of` from an earlier batch fails this test, so it is never cleared.
        row = row_of[observations[i]]
        is_new = (row >= rows) | (s.rows[row] != observations[i])
        row = np.uint32(rows) if is_new else row
        row_of[observations[i]], s.rows[row] = row, observations[i]
        counts[0, row] += np.float32(1)
        rows += is_new
    return rows


@inner
def _learn_q(task: TrainingProblem, state: State, agent: int, s: Scratch, b: Minibatch) -> None:
    network, weights, norm = task.q, state.q[agent, 0], state.q_norm[agent]
    replay, picks, row_of, out = state.replay[agent], b.q_picks, b.row_of, s.outputs
    update, size = state.counts[agent, Q_UPDATES], state.counts[agent, TRANSITIONS]
    sample(state.keys[agent, 0], update, min(size, len(replay)), b.taken, picks)

    seen, actions = b.lists[0], b.lists[1]
    unfinished, following, seen_next = b.lists[2], b.lists[3], b.lists[4]
    count, targets = np.uint32(0), b.targets
    for i in range(len(picks)):
        sequence, node = np.uint32(replay[picks[i], 0]), replay[picks[i], 1]
        infoset = np.uint32(sequence // np.uint32(network.actions))
        seen[i], actions[i] = task.observation[infoset], sequence - infoset * network.actions
        targets[i] = task.arrival[node, task.owner[infoset]] - task.departure[infoset]
        # Written for every transition and kept for some: a branch here cannot be predicted.
        unfinished[count], following[count] = i, task.infoset[node]
        seen_next[count] = task.observation[task.infoset[node]]
        count = np.uint32(count + (task.infoset[node] >= 0))
    if task.double:
        forward(network, weights, norm, s, _deduplicate(seen_next[:count], s, b))
    for i in range(count):
        if task.double:
            best = _best(out, np.int64(row_of[seen_next[i]]), task.legal[following[i]])
        else:
            best = _best(state.target[agent].T, np.int64(seen_next[i]), task.legal[following[i]])
        targets[unfinished[i]] += task.discount * state.target[agent, seen_next[i], best]

    rows = _deduplicate(seen, s, b)
    forward_training(network, weights, norm, s, rows, b.counts)
    for i in range(len(picks)):
        b.errors[i] = (out[actions[i], row_of[seen[i]]] - targets[i]) * (2 / len(picks))
    for action in range(network.actions):
        for j in range(0, rows, LANES):
            store(out, action, j, 0.0)
    for i in range(len(picks)):
        out[actions[i], row_of[seen[i]]] += b.errors[i]
    backward(network, weights, s, rows)
    optimise(network, state.q[agent], s, update + 1)

    if update % task.target_every == 0:
        _tabulate(network, weights, norm, s, state.target[agent])
    state.counts[agent, Q_UPDATES] += 1


@inner
def _learn_average(
    task: TrainingProblem, state: State, agent: int, size: int, s: Scratch, b: Minibatch
) -> None:
    network, weights, reservoir = task.average, state.average[agent, 0], state.reservoir[agent]
    picks, histogram, counts, out = b.average_picks, b.histogram, b.counts, s.outputs
    update, actions = state.counts[agent, AVERAGE_UPDATES], network.actions
    sample(state.keys[agent, 1], update, size, b.taken, picks)
    for i in range(len(picks)):
        histogram[reservoir[picks[i]]] += 1
    is_sparse = len(s.rows) > len(picks)
    for i in range(len(picks) if is_sparse else 0):
        b.present[reservoir[picks[i]] // actions] = True
    rows = np.int64(0)
    for observation in range(len(s.rows)):
        if is_sparse and not b.present[observation]:
            continue
        times, b.present[observation] = 0, False
        for action in range(actions):
            times += histogram[observation * actions + action]
            counts[1 + action, rows] = histogram[observation * actions + action]
            histogram[observation * actions + action] = 0
        counts[0, rows], s.rows[rows] = times, observation
        rows += times > 0

    forward_training(network, weights, state.average_norm[agent], s, rows, counts)
    for j in range(0, rows, LANES):
        highest, summed = load(out, 0, j), broadcast(0.0)
        for action in range(1, actions):
            highest = if_less(highest, load(out, action, j), load(out, action, j), highest)
        for action in range(actions):
            logit = load(out, action, j) - highest
            # Below this, the probabilities would bring subnormal numbers into the backward pass.
            probs = if_less(logit, -40.0, 0.0, exp(if_less(logit, -40.0, -40.0, logit)))
            store(out, action, j, probs)
            summed = summed + probs
        for action in range(actions):
            expected = load(out, action, j) / summed * load(counts, 0, j)
            store(out, action, j, (expected - load(counts, 1 + action, j)) / float(len(picks)))
    backward(network, weights, s, rows)
    optimise(network, state.average[agent], s, update + 1)
    state.counts[agent, AVERAGE_UPDATES] += 1


@inner
def _play(
    task: TrainingProblem, state: State, key: int, node: int, s: Scratch, b: Minibatch
) -> None:
    swapped = task.coin and uniform(key, COIN) < 0.5
    probs, actions, draw, one = b.probs, task.q.actions, np.int64(MOVES), np.int64(1)
    b.moves[0] = b.moves[1] = 0
    while task.infoset[node] >= 0:
        infoset, agent = task.infoset[node], task.seat[node] ^ np.int64(swapped)
        legal, s.rows[0] = task.legal[infoset], task.observation[infoset]
        responds = agent < len(state.q) and uniform(key, MODE + agent) < task.anticipatory
        if responds:
            forward(task.q, state.q[agent, 0], state.q_norm[agent], s, one)
            steps = max(task.epsilon_steps - 1, 1)
            progress = min(state.counts[agent, TRANSITIONS], task.epsilon_steps - 1) / steps
            epsilon = task.epsilon_start + (task.epsilon_end - task.epsilon_start) * progress
            choices = 0
            for action in range(actions):
                probs[action] = epsilon
                choices += legal[action]
            probs[_best(s.outputs, 0, legal)] += (1 - epsilon) * choices
        elif agent < len(state.average):
            forward(task.average, state.average[agent, 0], state.average_norm[agent], s, one)
            highest = s.outputs[_best(s.outputs, 0, legal), 0]
            for action in range(actions):
                probs[action] = np.exp(np.float64(s.outputs[action, 0] - highest))
        else:
            for action in range(actions):
                probs[action] = 1
        action = choose(probs, legal, uniform(key, draw))
        if responds and agent < len(state.average):
            decision = task.observation[infoset] * actions + action
            offered = state.counts[agent, DECISIONS]
            add_to_reservoir(state.reservoir[agent], offered, decision, uniform(key, draw + 1))
            state.counts[agent, DECISIONS] += 1
        b.sequences[agent, b.moves[agent]] = infoset * actions + action
        b.nodes[agent, b.moves[agent]] = node
        b.moves[agent] += 1
        node, draw = sample_chance(task.chance, task.children[node, action], key), draw + 2
    b.nodes[0, b.moves[0]] = b.nodes[1, b.moves[1]] = node


@outer
def _advance(
    task: TrainingProblem, state: State, keys: Keys, roots: NDArray, s: Scratch, b: Minibatch
) -> None:
    for episode in range(len(keys)):
        _play(task, state, keys[episode], roots[episode], s, b)
        for agent in range(len(state.q)):
            for move in range(b.moves[agent]):
                fed = state.counts[agent, TRANSITIONS] + 1
                state.counts[agent, TRANSITIONS] = fed
                place = (fed - 1) % state.replay.shape[1]
                state.replay[agent, place, 0] = b.sequences[agent, move]
                state.replay[agent, place, 1] = b.nodes[agent, move + 1]
                if fed >= task.q_from and (fed - task.q_from) % task.q_every == 0:
                    _learn_q(task, state, agent, s, b)
                size = min(state.counts[agent, DECISIONS], state.reservoir.shape[1])
                if size >= task.average_from and fed % task.average_every == 0:
                    _learn_average(task, state, agent, size, s, b)
