"""One network's forward pass, backward pass and optimiser's step, compiled.

A batch is its distinct observations. They hold few ones and otherwise zeros, so BatchNorm folds
into the first layer, which becomes a sum of a few rows. At RLCard's learning rates most ReLUs die
and most tanh units saturate; terms that are exactly zero are skipped, which changes no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit_trainers.compiling import inner
from evalkit_trainers.nfsp.state import (
    ADAM_BETA_1,
    ADAM_BETA_2,
    ADAM_EPSILON,
    NORM_EPSILON,
    NORM_MOMENTUM,
    OUTPUT,
    OUTPUT_BIAS,
    ROW_MULTIPLE,
    SCALE,
    SHIFT,
    NetworkSpec,
    Singles,
    TrainingProblem,
    linear_layers,
    round_up,
    width,
)
from evalkit_trainers.simd import (
    BLOCK,
    LANES,
    absolute,
    any_less,
    broadcast,
    fma,
    if_less,
    item,
    load,
    quick_sqrt,
    sqrt,
    store,
    tanh,
    total,
    transpose_block,
)

#: Smaller numbers count as zero. Beside Adam's epsilon they change nothing, but they would decay
#: into subnormal ones, on which arithmetic is a hundred times slower.
TINY = 1e-15


class Scratch(NamedTuple):
    """Preallocated working arrays. Only `ones` and `every` keep their values between updates."""

    #: The indices of the ones in each observation, padded with the index after the last feature.
    ones: NDArray[np.uint32]
    #: The observation in each row of the batch.
    rows: NDArray[np.uint32]
    #: The network's outputs, as actions × rows. They are then overwritten with the gradient of the
    #: loss with respect to them.
    outputs: Singles
    #: The activations and their gradients, as layers × rows × units.
    hidden: Singles
    deltas: Singles
    #: The batch's mean and variance, by feature.
    moments: Singles
    #: BatchNorm as 1 / standard deviation, slope and intercept.
    affine: Singles
    #: The first layer's working rows: one for each feature, and spare rows for the padding.
    by_feature: Singles
    gradient: Singles
    #: For each row of the weight matrix, whether it has a gradient. After `optimise`, whether it
    #: changed.
    touched: NDArray[np.bool_]
    #: The indices 0, 1, 2, ..., from which ranges of rows are sliced.
    every: NDArray[np.uint32]
    #: Each unit's summed magnitude over the batch, and the indices of the units where that is not
    #: zero.
    activity: Singles
    live: NDArray[np.uint32]


def aligned(*shape: int) -> Singles:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    room = np.zeros(size + 16, dtype=np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)


def with_transposes(network: NetworkSpec, matrices: Singles) -> Singles:
    """Copy the weights, appending each hidden layer after the first in transposed form.

    `forward` reads those transposed copies.
    """
    count, _, rows, columns = matrices.shape
    copy = aligned(count, 3, rows + (len(network.sizes) - 1) * columns, columns)
    copy[:, :, :rows] = matrices
    for layer, (weights, _) in enumerate(linear_layers(network, matrices[:, 0])[1:-1]):
        copy[:, 0, rows + layer * columns :][:, : weights.shape[1], : weights.shape[2]] = weights
    return copy


def scratch_for(task: TrainingProblem) -> Scratch:
    count, features = task.observations.shape
    rows, columns = round_up(count, ROW_MULTIPLE), width(task)
    ones = np.sort(np.where(task.observations == 1, np.arange(features), features), axis=1)
    return Scratch(
        ones=ones[:, : int(task.observations.sum(axis=1).max())].astype(np.uint32, order="C"),
        rows=np.zeros(count, dtype=np.uint32),
        outputs=aligned(task.q.actions, rows),
        hidden=aligned(max(len(task.q.sizes), len(task.average.sizes)), rows, columns),
        deltas=aligned(2, rows, columns),
        moments=aligned(2, columns + ROW_MULTIPLE),
        affine=aligned(3, columns),
        by_feature=aligned(features + 2, columns),
        touched=np.zeros(max(task.q.rows, task.average.rows), dtype=np.bool_),
        every=np.arange(max(rows, columns), dtype=np.uint32),
        activity=aligned(1, columns),
        live=np.zeros(columns, dtype=np.uint32),
        gradient=aligned(max(task.q.rows, task.average.rows), columns),
    )


@inner
def _multiply(a: Singles, b: Singles, out: Singles, rows: NDArray, terms: NDArray) -> None:
    """``out[rows] = a[rows][:, terms] @ b[terms]``, four rows at a time."""
    last = len(rows) - 1
    for j in range(0, out.shape[1], LANES):
        for i in range(0, len(rows), 4):
            p, q = rows[i], rows[min(i + 1, last)]
            r, t = rows[min(i + 2, last)], rows[min(i + 3, last)]
            first = second = third = fourth = broadcast(0.0)
            for term in range(len(terms)):
                k = terms[np.uint64(term)]
                line = load(b, k, j)
                first = fma(item(a, p, k), line, first)
                second = fma(item(a, q, k), line, second)
                third = fma(item(a, r, k), line, third)
                fourth = fma(item(a, t, k), line, fourth)
            store(out, p, j, first)
            store(out, q, j, second)
            store(out, r, j, third)
            store(out, t, j, fourth)


@inner
def _count_live(activity: Singles, units: int, live: NDArray[np.uint32]) -> int:
    count = 0
    for unit in range(units):
        live[np.uint64(count)] = unit
        count += item(activity, 0, unit) != 0
    return count


@inner
def _dot(a: Singles, i: int, b: Singles, k: int) -> Any:
    products = broadcast(0.0)
    for j in range(0, a.shape[1], LANES):
        products = fma(load(a, i, j), load(b, k, j), products)
    return total(products)


@inner
def forward(
    network: NetworkSpec, weights: Singles, moments: Singles, s: Scratch, rows: int
) -> None:
    """Compute `s.outputs` for the first `rows` observations of `s.rows`.

    The inputs are normalised by the mean and variance in `moments`.
    """
    features, columns = network.features, weights.shape[1]
    affine, by_feature, ones = s.affine, s.by_feature, s.ones
    for j in range(0, columns, LANES):
        inverse = 1.0 / sqrt(load(moments, 1, j) + NORM_EPSILON)
        inverse = inverse if network.norm else broadcast(1.0)
        slope = load(weights, SCALE, j) * inverse
        store(affine, 0, j, inverse)
        store(affine, 1, j, slope)
        store(affine, 2, j, load(weights, SHIFT, j) - slope * load(moments, 0, j))

    for layer in range(len(network.sizes)):
        start, hidden = network.starts[layer], s.hidden[layer]
        if layer > 0:
            live = s.live[: _count_live(s.activity, network.sizes[layer - 1], s.live)]
            transposed = weights[network.rows + (layer - 1) * columns :]
            _multiply(s.hidden[layer - 1], transposed, hidden, s.every[:rows], live)
        for j in range(0, columns, LANES):
            bias, activity = load(weights, start, j), broadcast(0.0)
            if layer == 0:
                for f in range(features):
                    line = load(weights, start + 1 + f, j)
                    bias = fma(item(affine, 2, f), line, bias)
                    store(by_feature, f, j, line * item(affine, 1, f))
                store(by_feature, features, j, 0.0)
            for i in range(rows):
                z = bias
                if layer == 0:
                    for k in range(ones.shape[1]):
                        z = z + load(by_feature, ones[s.rows[i], k], j)
                else:
                    z = z + load(hidden, i, j)
                z = tanh(z) if network.tanh else if_less(z, 0.0, 0.0, z)
                store(hidden, i, j, z)
                activity = activity + absolute(z)
            store(s.activity, 0, j, activity)

    hidden = s.hidden[len(network.sizes) - 1]
    for action in range(network.actions):
        offset = item(weights, OUTPUT_BIAS, action)
        for i in range(rows):
            s.outputs[action, i] = _dot(hidden, i, weights, OUTPUT + action) + offset


@inner
def forward_training(
    network: NetworkSpec, weights: Singles, norm: Singles, s: Scratch, rows: int, counts: Singles
) -> None:
    """Run `forward` in training mode: use the batch's moments, and update the running ones.

    Row i occurs ``counts[0, i]`` times in the batch.
    """
    moments, size = s.moments, network.batch_size
    for j in range(0, moments.shape[1], LANES):
        store(moments, 0, j, 0.0)
    if not network.norm:  # so the batch's mean stays 0, as the running one does
        forward(network, weights, norm, s, rows)
        return
    for i in range(rows):
        for k in range(s.ones.shape[1]):
            moments[0, s.ones[s.rows[i], k]] += item(counts, 0, i)
    moments[0, network.features] = 0
    for j in range(0, norm.shape[1], LANES):
        mean = load(moments, 0, j) / float(size)
        variance = mean * (1.0 - mean)
        store(moments, 0, j, mean)
        store(moments, 1, j, variance)
        for row, new in ((0, mean), (1, variance * (size / (size - 1)))):
            running = fma(load(norm, row, j), 1 - NORM_MOMENTUM, new * NORM_MOMENTUM)
            store(norm, row, j, if_less(running, TINY, 0.0, running))
    forward(network, weights, moments, s, rows)


@inner
def backward(network: NetworkSpec, weights: Singles, s: Scratch, rows: int) -> None:
    """Backpropagate the gradient of the loss in `s.outputs`, and store it in `s.gradient`."""
    gradient, columns, last = s.gradient, weights.shape[1], len(network.sizes) - 1
    for action in range(network.actions):
        by_bias = np.float32(0)
        for i in range(rows):
            by_bias += item(s.outputs, action, i)
        gradient[OUTPUT_BIAS, action] = by_bias
    batch, actions, touched = s.every[:rows], s.every[: network.actions], s.touched
    _multiply(s.outputs, s.hidden[last], gradient[OUTPUT:], actions, batch)
    _multiply(s.outputs.T, weights[OUTPUT:], s.deltas[last & 1], batch, actions)
    for i in range(network.rows):
        touched[i] = OUTPUT_BIAS <= i < OUTPUT + network.actions

    for layer in range(last, -1, -1):
        start, hidden, delta = network.starts[layer], s.hidden[layer], s.deltas[layer & 1]
        for j in range(0, columns, LANES):
            summed = activity = broadcast(0.0)
            for i in range(rows):
                h, d = load(hidden, i, j), load(delta, i, j)
                d = d * (1.0 - h * h) if network.tanh else if_less(0.0, h, d, 0.0)
                store(delta, i, j, d)
                summed, activity = summed + d, activity + absolute(d)
            store(gradient, start, j, summed)
            store(s.activity, 0, j, activity)
        live = s.live[: _count_live(s.activity, network.sizes[layer], s.live)]
        if len(live) == 0:
            return
        touched[start] = True
        if layer > 0:
            _multiply(delta.T, s.hidden[layer - 1], gradient[start + 1 :], live, batch)
            _multiply(delta, weights[start + 1 :], s.deltas[(layer - 1) & 1], batch, live)
            for i in range(len(live)):
                touched[start + 1 + live[i]] = True
    _input_gradients(network, weights, s, rows)


@inner
def _input_gradients(network: NetworkSpec, weights: Singles, s: Scratch, rows: int) -> None:
    """Compute the gradients of the first layer's weights, and of BatchNorm's scale and shift."""
    start, features, columns = network.starts[0], network.features, weights.shape[1]
    gradient, delta, by_feature = s.gradient, s.deltas[0], s.by_feature
    for j in range(0, columns, LANES):
        for f in range(features + 1):
            store(by_feature, f, j, 0.0)
        for i in range(rows):
            d = load(delta, i, j)
            for k in range(s.ones.shape[1]):
                f = s.ones[s.rows[i], k]
                store(by_feature, f, j, load(by_feature, f, j) + d)
        summed = load(gradient, start, j)
        for f in range(features):
            centred = fma(-item(s.moments, 0, f), summed, load(by_feature, f, j))
            store(by_feature, f, j, centred)
            by_weights = fma(item(s.affine, 1, f), centred, summed * item(weights, SHIFT, f))
            store(gradient, start + 1 + f, j, by_weights)
    for f in range(features if network.norm else 0):
        gradient[SCALE, f] = _dot(weights, start + 1 + f, by_feature, f) * item(s.affine, 0, f)
        gradient[SHIFT, f] = _dot(weights, start + 1 + f, gradient, start)
    for f in range(features):
        s.touched[start + 1 + f] = True
    s.touched[SCALE] = s.touched[SHIFT] = network.norm


@inner
def optimise(network: NetworkSpec, matrices: Singles, s: Scratch, step: int) -> None:
    """Apply `s.gradient` by SGD or Adam. `step` is the number of this update, from 1."""
    weights, columns = matrices[0], matrices.shape[2]
    if network.sgd:
        for i in range(network.rows):
            for j in range(0, columns if s.touched[i] else 0, LANES):
                moved = fma(load(s.gradient, i, j), -network.learning_rate, load(weights, i, j))
                store(weights, i, j, moved)
    else:
        _adam(network, matrices, s, step)
    _update_transposes(network, weights, s.touched)


@inner
def _adam(network: NetworkSpec, matrices: Singles, s: Scratch, step: int) -> None:
    weights, first, second = matrices[0], matrices[1], matrices[2]
    root = np.sqrt(1 - ADAM_BETA_2 ** float(step))
    rate = np.float32(-network.learning_rate * root / (1 - ADAM_BETA_1 ** float(step)))
    epsilon = np.float32(ADAM_EPSILON * root)
    gradient, touched, columns = s.gradient, s.touched, weights.shape[1]
    for i in range(network.rows):
        has_gradient = touched[i]
        for j in range(0, columns, LANES):
            g = broadcast(0.0)
            if has_gradient:
                g = load(gradient, i, j)
                g = if_less(absolute(g), TINY, 0.0, g)
            elif not any_less(0.0, absolute(load(first, i, j))):
                store(second, i, j, fma(load(second, i, j), ADAM_BETA_2, TINY**2))
                continue
            touched[i] = True
            m = fma(load(first, i, j), ADAM_BETA_1, g * (1 - ADAM_BETA_1))
            m = if_less(absolute(m), TINY**2, 0.0, m)
            v = fma(load(second, i, j), ADAM_BETA_2, fma(g * (1 - ADAM_BETA_2), g, TINY**2))
            store(first, i, j, m)
            store(second, i, j, v)
            store(weights, i, j, fma(m / (quick_sqrt(v) + epsilon), rate, load(weights, i, j)))


@inner
def _update_transposes(network: NetworkSpec, weights: Singles, touched: NDArray[np.bool_]) -> None:
    """Refresh the transposed copies of the weights that have changed."""
    columns = weights.shape[1]
    for layer in range(1, len(network.sizes)):
        start, transposed = (
            network.starts[layer] + 1,
            weights[network.rows + (layer - 1) * columns :],
        )
        for i in range(0, network.sizes[layer], BLOCK):
            moved = False
            for row in range(start + i, start + i + BLOCK):
                moved |= touched[row]
            for j in range(0, columns if moved else 0, BLOCK):
                transpose_block(weights[start:], i, j, transposed)
