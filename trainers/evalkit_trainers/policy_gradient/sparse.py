"""The MLP for ``backend = "kernel"``: the same function and gradient, in less arithmetic.

A card game's observation is mostly zeros, and few of its actions are legal. So the first layer adds
up the rows of the inputs that are not zero, and the head computes the legal actions' logits alone.
The layers between are torch's products. Only the rounding differs from `MLP`.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalkit import compiled
from evalkit_trainers.compiling import INNER_OPTIONS
from evalkit_trainers.policy_gradient.networks import MLP, Inputs
from evalkit_trainers.simd import LANES, broadcast, fma, load, store

Singles = NDArray[np.float32]
Places = NDArray[np.int32]

# Sums may be reordered, but NaN and infinity must still come through.
_kernel = compiled(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
_inner = compiled(cache=False, fastmath={"contract"}, **INNER_OPTIONS)

#: Rows of a batch at a time, so that their gradients stay in the cache.
_BLOCK = 144


def _lambert(terms: int) -> tuple[Singles, Singles]:
    """Approximate tanh(x) / x by Lambert's continued fraction, 1 / (1 + x² / (3 + x² / …)).

    Return its numerator and denominator as polynomials in x², highest power first.
    """
    above, below = np.poly1d([0.0]), np.poly1d([1.0])
    for term in range(terms - 1, -1, -1):
        above, below = below, (2 * term + 1) * below + np.poly1d([1, 0]) * above
    scaled = (np.pad(p.c, (below.order - p.order, 0)) / below[0] for p in (above, below))
    return tuple(p.astype(np.float32) for p in scaled)  # type: ignore[return-value]


_ABOVE, _BELOW = _lambert(15)


class SparseMLP(MLP):
    """An `MLP` that skips zero inputs and illegal actions, by compiled kernels."""

    @classmethod
    def of(cls, network: Any) -> "SparseMLP":
        """Convert `network` in place, storing each input's first-layer weights contiguously."""
        first = network.layers[0].weight
        first.data = first.data.T.contiguous().T
        network.__class__ = cls
        return network

    def read(self, observations: NDArray[np.float32]) -> Inputs:
        """Return the indices and the values of each observation's non-zero entries."""
        flat = np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)
        return [torch.from_numpy(array) for array in _pack(flat)]

    def restrict_actions(
        self, legal: NDArray[np.bool_], actions: NDArray[np.int64]
    ) -> tuple[Inputs, NDArray[np.bool_], NDArray[np.int64]]:
        columns, is_legal = _pack(legal)
        return [torch.from_numpy(columns)], is_legal, (columns == actions[:, None]).argmax(axis=1)

    def forward(self, inputs: Inputs, first: NDArray[np.bool_] | None = None) -> Tensor:
        places, values, *columns = (tensor.numpy() for tensor in inputs)
        # A critic shares its actor's batch, and has one output.
        chosen = columns[0] if columns and self.head.out_features > 1 else None
        weights = [p for layer in (*self.layers, self.head) for p in (layer.weight, layer.bias)]
        return _Pass.apply(self.settings.activation == "tanh", places, values, chosen, *weights)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tanh: bool, places: Any, values: Any, columns: Any, *weights: Any) -> Any:
        first, bias, *between, head, head_bias = (weight.detach() for weight in weights)
        hidden = [torch.from_numpy(_gather(places, values, first.T.numpy(), bias.numpy()))]
        _activate(hidden[0].numpy().reshape(-1), tanh)
        for weight, bias in zip(between[::2], between[1::2], strict=True):
            hidden.append(torch.addmm(bias, hidden[-1], weight.T))
            _activate(hidden[-1].numpy().reshape(-1), tanh)
        ctx.held = tanh, places, values, columns, hidden, [first, *between[::2]], head
        if columns is None:
            return torch.addmm(head_bias, hidden[-1], head.T)
        return torch.from_numpy(_head(hidden[-1].numpy(), columns, head.numpy(), head_bias.numpy()))

    @staticmethod
    def backward(ctx: Any, *by_outputs: Any) -> Any:
        tanh, places, values, columns, hidden, layers, head = ctx.held
        delta = by_outputs[0].contiguous()
        if columns is None:
            delta, gradients = delta @ head, [delta.T @ hidden[-1], delta.sum(0)]
        else:
            arrays = _head_backward(hidden[-1].numpy(), columns, head.numpy(), delta.numpy())
            delta, *gradients = map(torch.from_numpy, arrays)
        for layer in range(len(layers) - 1, -1, -1):
            by_bias = torch.from_numpy(
                _activation_backward(delta.numpy(), hidden[layer].numpy(), tanh)
            )
            if layer:
                by_weights, delta = delta.T @ hidden[layer - 1], delta @ layers[layer]
            else:
                inputs = layers[0].shape[1]
                by_weights = torch.from_numpy(_scatter(places, values, delta.numpy(), inputs)).T
            gradients = [by_weights, by_bias, *gradients]
        return None, None, None, None, *gradients


@_kernel
def _pack(matrix: NDArray[Any]) -> tuple[Places, NDArray[Any]]:
    """Return the indices of each row's non-zero entries, padded with −1, and their values."""
    width = 1
    for row in matrix:
        count = 0
        for value in row:
            count += value != 0
        width = max(width, count)
    places = np.full((len(matrix), width), -1, np.int32)
    values = np.zeros((len(matrix), width), matrix.dtype)
    found = np.empty(width + 1, np.int32)
    for i, row in enumerate(matrix):
        count = 0
        for column in range(len(row)):
            found[count] = column
            count += row[column] != 0
        for k in range(count):
            places[i, k], values[i, k] = found[k], row[found[k]]
    return places, values


@_inner
def _add_rows(out: Singles, i: int, matrix: Singles, rows: Places, factors: Singles) -> None:
    """``out[i] += factors @ matrix[rows]``, with a stretch of the sum held in registers."""
    whole = out.shape[1] // (4 * LANES) * 4 * LANES
    for j in range(0, whole, 4 * LANES):
        p, q, r = j + LANES, j + 2 * LANES, j + 3 * LANES
        a, b, c, d = load(out, i, j), load(out, i, p), load(out, i, q), load(out, i, r)
        for k in range(len(rows)):
            row, factor = rows[k], broadcast(factors[k])
            a, b = fma(factor, load(matrix, row, j), a), fma(factor, load(matrix, row, p), b)
            c, d = fma(factor, load(matrix, row, q), c), fma(factor, load(matrix, row, r), d)
        for column, summed in ((j, a), (p, b), (q, c), (r, d)):
            store(out, i, column, summed)
    for k in range(len(rows) if whole < out.shape[1] else 0):
        rest, line = out[i, whole:], matrix[rows[k], whole:]
        for j in range(len(rest)):
            rest[j] += factors[k] * line[j]


@_kernel
def _gather(places: Places, values: Singles, weights: Singles, bias: Singles) -> Singles:
    out = np.empty((len(places), len(bias)), np.float32)
    for i in range(len(places)):
        for j in range(len(bias)):
            out[i, j] = bias[j]
        count = _count(places, i)
        _add_rows(out, i, weights, places[i, :count], values[i, :count])
    return out


@_kernel
def _scatter(places: Places, values: Singles, delta: Singles, size: int) -> Singles:
    """The transpose of `_gather`: for each of `size` inputs, sum the rows of `delta` that use it.

    Each row is weighted by that input's value.
    """
    out = np.zeros((size, delta.shape[1]), np.float32)
    rows, factors = np.empty((size, _BLOCK), np.int32), np.empty((size, _BLOCK), np.float32)
    for first in range(0, len(places), _BLOCK):
        counts = np.zeros(size, np.uint32)
        for i in range(first, min(first + _BLOCK, len(places))):
            for k in range(_count(places, i)):
                place = np.uint32(places[i, k])
                rows[place, counts[place]], factors[place, counts[place]] = i, values[i, k]
                counts[place] += 1
        for row in range(size):
            _add_rows(out, row, delta, rows[row, : counts[row]], factors[row])
    return out


@_inner
def _count(places: Places, i: int) -> int:
    count = 0
    for k in range(places.shape[1]):
        count += places[i, k] >= 0
    return count


@_kernel
def _head(hidden: Singles, columns: Places, weights: Singles, bias: Singles) -> Singles:
    logits = np.zeros(columns.shape, np.float32)
    for i in range(len(columns)):
        for k in range(columns.shape[1]):
            action = columns[i, k]
            if action < 0:
                break
            total, own, row = bias[action], hidden[i], weights[action]
            for j in range(len(own)):
                total += own[j] * row[j]
            logits[i, k] = total
    return logits


@_kernel
def _head_backward(
    hidden: Singles, columns: Places, weights: Singles, delta: Singles
) -> tuple[Singles, Singles, Singles]:
    """Return the gradients with respect to `hidden`, the head's weights and its bias."""
    by_bias = np.zeros(len(weights), np.float32)
    for i in range(len(columns)):
        for k in range(columns.shape[1]):
            if columns[i, k] >= 0:
                by_bias[columns[i, k]] += delta[i, k]
    by_hidden = _gather(columns, delta, weights, np.zeros(weights.shape[1], np.float32))
    return by_hidden, _scatter(columns, delta, hidden, len(weights)), by_bias


@_kernel
def _activate(x: Singles, tanh: bool) -> None:
    """Apply tanh or ReLU in place.

    This tanh is within 1e-6 of torch's, and several times faster.
    """
    f = np.float32
    if not tanh:
        for i in range(len(x)):
            x[i] = f(0) if x[i] < 0 else x[i]
        return
    for i in range(len(x)):
        z = f(-9) if x[i] < -9 else f(9) if x[i] > 9 else x[i]
        square, above, below = z * z, f(0), f(0)
        for power in range(len(_ABOVE)):
            above, below = above * square + _ABOVE[power], below * square + _BELOW[power]
        x[i] = z * above / below


@_kernel
def _activation_backward(delta: Singles, hidden: Singles, tanh: bool) -> Singles:
    """Backpropagate `delta` through the activation in place, and return its sum over the batch."""
    summed, one = np.zeros(delta.shape[1], np.float32), np.float32(1)
    for i in range(len(delta)):
        row, own = delta[i], hidden[i]
        for j in range(len(row)):
            row[j] *= one - own[j] * own[j] if tanh else np.float32(own[j] > 0)
            summed[j] += row[j]
    return summed
