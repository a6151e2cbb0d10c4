"""How far the NFSP kernel is from this core's arithmetic limit, and where its time goes.

    python -m benchmarks.nfsp_limit

It trains one default run for 50,000 episodes, and then repeats each part of the kernel on that
state. A part repeated alone finds its data in the nearest cache, so it is timed at its best.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from benchmarks.nfsp import our_runs
from evalkit._games.agents.tabular.table import tree_game
from evalkit_trainers.draws import sample
from evalkit_trainers.nfsp import kernel
from evalkit_trainers.nfsp import kernel_network as net
from evalkit_trainers.nfsp.nfsp import NFSP, NFSPSettings
from evalkit_trainers.nfsp.state import State, linear_layers
from evalkit_trainers.simd import LANES, broadcast, fma, total

REPEATS = 2_000


@njit
def _only_arithmetic(x: float) -> float:
    a, b, c, d = broadcast(x), broadcast(x + 1), broadcast(x + 2), broadcast(x + 3)
    for _ in range(REPEATS * 100):
        a, b, c, d = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x)
    return total(a + b + c + d)


@njit(_nrt=False)
def _repeat(function: Any, arguments: Any) -> None:
    for _ in range(REPEATS):
        function(*arguments)


def _best_microseconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(8):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times) / REPEATS * 1e6


def _timed(function: Any, *arguments: Any) -> float:
    return _best_microseconds(lambda: _repeat(function, arguments))


def _distinct(observations: Any, batch: int, among: int) -> int:
    """Distinct observations in a batch, on average, where they are in some of `among` entries."""
    return round((1 - (1 - np.bincount(observations) / among) ** batch).sum())


def main() -> None:
    task = NFSP().task(tree_game("leduc"), NFSPSettings())
    *_, checkpoint = our_runs(range(1), episodes=50_000)
    state = State(**checkpoint.state)
    sizes = state.counts[0].tolist()
    replay, reservoir = state.replay[0], state.reservoir[0, : sizes[1]]
    following = task.infoset[replay[:, 1]]
    q_rows = _distinct(task.observation[replay[:, 0] // 4], 32, len(replay))
    next_rows = _distinct(task.observation[following[following >= 0]], 32, len(replay))
    average_rows = _distinct(reservoir // 4, 256, len(reservoir))

    layers = [weights.size for weights, _ in linear_layers(task.q, state.q[0, 0])]
    # Backward is two products a layer. The first layer adds four rows, forward and backward.
    dense, sparse = sum(layers), sum(layers[1:])
    plain = dense * (3 * (32 + 256) + 2 * 32)
    collapsed = (3 * sparse + 2 * 256) * (q_rows + average_rows) + (sparse + 256) * next_rows
    peak = 100 * 4 * LANES / _best_microseconds(lambda: _only_arithmetic(0.5))
    print(f"This core does {2 * peak / 1000:.0f} GFLOP/s. One transition, at that rate:")
    print(f"{plain / peak:7.1f} µs  the matrix products as RLCard has them")
    print(f"{collapsed / peak:7.1f} µs  the same on distinct observations, with sparse inputs")

    state = state._replace(
        q=net.with_transposes(task.q, state.q),
        average=net.with_transposes(task.average, state.average),
    )
    s = net.scratch_for(task)
    batch = kernel._batch_for(task, state, s)
    print("As measured:")
    for name, network, matrices, norm, rows, learn in (
        (
            "Q network",
            task.q,
            state.q[0],
            state.q_norm[0],
            q_rows,
            (kernel._learn_q, task, state, 0),
        ),
        (
            "average policy",
            task.average,
            state.average[0],
            state.average_norm[0],
            average_rows,
            (kernel._learn_average, task, state, 0, len(reservoir)),
        ),
    ):
        whole = _timed(*learn, s, batch)
        picks = np.zeros(network.batch_size, dtype=np.uint32)
        # Backward comes first, while the scratch still holds a real batch.
        pieces = {
            "backward": _timed(net.backward, network, matrices[0], s, rows),
            "forward": _timed(net.forward, network, matrices[0], norm, s, rows),
            "Adam": _timed(net.optimise, network, matrices, s, sizes[2]),
            "drawing the batch": _timed(sample, state.keys[0, 0], 0, sizes[1], batch.taken, picks),
        }
        if network is task.q:
            arguments = (network, matrices[0], norm, s, next_rows)
            pieces["forward on the next observations"] = _timed(net.forward, *arguments)
        pieces["collapsing the batch, the loss, cache misses"] = whole - sum(pieces.values())
        print(f"{whole:7.1f} µs  one update of the {name}, on {rows} distinct observations")
        for piece, microseconds in pieces.items():
            print(f"{microseconds:12.1f}  {piece}")


if __name__ == "__main__":
    main()
