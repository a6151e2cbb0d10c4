"""Do our learning curves agree with those of RLCard's NFSP, across seeds?

    python -m benchmarks.nfsp_agreement [--seeds 8] [--episodes 4000]

The defaults take about seven minutes of one core, nearly all of it RLCard's. The two draw
differently, so the runs are not paired: each row gives a Welch interval for the difference.
"""

from itertools import islice

import click
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks.nfsp import our_runs, rlcard_run
from evalkit import exploitability

EVERY, OUR_SEEDS = 1_000, 100
QUANTITIES = ("exploitability", "Q updates", "average-policy updates")


def rlcard_curve(seed: int, episodes: int) -> list[tuple[float, ...]]:
    return [
        (
            exploitability("leduc", [agent.policy_network for agent in agents]),
            sum(agent._rl_agent.train_t for agent in agents),
            sum(agent.train_t for agent in agents),
        )
        for agents in islice(rlcard_run(seed, EVERY), episodes // EVERY)
    ]


def our_curve(seed: int, episodes: int) -> list[tuple[float, ...]]:
    run = our_runs(range(seed, seed + 1), episodes=episodes, checkpoint_every=EVERY)
    return [
        (
            exploitability("leduc", checkpoint.policy),
            checkpoint.diagnostics["q_updates"],
            checkpoint.diagnostics["average_updates"],
        )
        for checkpoint in islice(run, episodes // EVERY)
    ]


def compare(ours: NDArray, theirs: NDArray) -> None:
    """Print a table from two arrays of seeds × checkpoints × quantities."""
    print("| quantity | episodes | ours (SD) | RLCard (SD) | 95% interval of the difference |")
    print("|---|--:|--:|--:|--:|")
    for quantity, checkpoint in np.ndindex(ours.shape[:0:-1]):
        a, b = ours[:, checkpoint, quantity], theirs[:, checkpoint, quantity]
        if not (a.any() or b.any()):
            continue
        form = ",.0f" if quantity else ".3f"
        low, high = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
        means = " | ".join(f"{x.mean():{form}} ({x.std(ddof=1):{form}})" for x in (a, b))
        where = f"{QUANTITIES[quantity]} | {(checkpoint + 1) * EVERY:,}"
        print(f"| {where} | {means} | {low:{form}} to {high:{form}} |")


@click.command(help=__doc__)
@click.option("--seeds", default=8, type=click.IntRange(min=2), help="RLCard's; we run 100.")
@click.option("--episodes", default=4_000, type=click.IntRange(min=EVERY))
def main(seeds: int, episodes: int) -> None:
    ours = np.array([our_curve(seed, episodes) for seed in range(OUR_SEEDS)])
    compare(ours, np.array([rlcard_curve(seed, episodes) for seed in range(seeds)]))


if __name__ == "__main__":
    main()
