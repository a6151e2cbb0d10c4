"""Two-agent NFSP on Leduc at RLCard's default settings, beside RLCard, on two cores each.

Ours is a study of 20 runs, of 10,000 timed episodes each at the usual size, checkpoints included.
RLCard does one run a core, of 300. Neither is timed over a run's first 2,000 episodes, in which
the average policy does not learn yet. Both then update both networks for every transition.
"""

import contextlib
import io
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from loky import get_reusable_executor

UNIT = "episodes"
CORES, RUNS, UNTIMED = 2, 20, 2_000


def rlcard_run(seed: int, every: int) -> Iterator[list[Any]]:
    """Train as RLCard's example does, and yield the two agents after `every` episodes, for ever."""
    import numpy as np
    import rlcard
    import torch
    from rlcard.agents import NFSPAgent
    from rlcard.utils import reorganize

    torch.set_num_threads(1)
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
    env = rlcard.make("leduc-holdem", config={"seed": seed})
    agents = [
        NFSPAgent(4, [36], [64, 64], q_mlp_layers=[64, 64], device=torch.device("cpu"))
        for _ in range(2)
    ]
    env.set_agents(agents)
    while True:
        with contextlib.redirect_stdout(io.StringIO()):
            for _ in range(every):
                for agent in agents:
                    agent.sample_episode_policy()
                transitions = reorganize(*env.run(is_training=True))
                for agent, own in zip(agents, transitions, strict=True):
                    for transition in own:
                        agent.feed(transition)
        yield agents


def our_runs(seeds: range, resume: Sequence[Any] = (), **settings: Any) -> Iterator[Any]:
    """The checkpoints of runs that are trained as one group, from those in `resume` if given."""
    from evalkit._games.agents.trainer import Run
    from evalkit._games.rules.registry import get_game
    from evalkit_trainers.nfsp.nfsp import NFSP, NFSPSettings

    starts = [(checkpoint.step, checkpoint.state) for checkpoint in resume] or [()] * len(seeds)
    runs = [Run(s, NFSPSettings(**settings), *at) for s, at in zip(seeds, starts, strict=True)]
    return NFSP().train(get_game("leduc"), runs, "cpu")


def time_ours(core: int, episodes: int, backend: str = "kernel") -> tuple[int, float]:
    seeds = range(core, RUNS, CORES)
    # The backends share their state, so the quicker one can do the untimed part for both.
    warm = list(our_runs(seeds, episodes=UNTIMED))
    list(our_runs(seeds, episodes=1, backend=backend))
    start = time.perf_counter()
    checkpoints = our_runs(seeds, warm, episodes=UNTIMED + episodes, backend=backend)
    finished = sum(checkpoint.step == UNTIMED + episodes for checkpoint in checkpoints)
    return finished * episodes, time.perf_counter() - start


def _time_rlcard(core: int, episodes: int) -> tuple[int, float]:
    run = rlcard_run(core, every=100)
    for _ in range(UNTIMED // 100):
        next(run)
    start = time.perf_counter()
    for _ in range(episodes // 100):
        next(run)
    return episodes, time.perf_counter() - start


def on_each_core(work: Callable[..., tuple[int, float]], *arguments: Any) -> tuple[int, float]:
    pool = get_reusable_executor(CORES)
    results = [job.result() for job in [pool.submit(work, c, *arguments) for c in range(CORES)]]
    return sum(count for count, _ in results), max(seconds for _, seconds in results)


def ours(scale: int) -> tuple[int, float]:
    return on_each_core(time_ours, 10_000 * scale)


def peer(scale: int) -> tuple[int, float]:
    return on_each_core(_time_rlcard, 300 * scale)
