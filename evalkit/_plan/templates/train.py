"""TD(λ) on a random walk. It knows nothing of evalkit: put your own trainer in its place."""

import argparse
import math
import random
from collections.abc import Iterator
from pathlib import Path

STATES = 19


def train(seed: int, episodes: int, rate: float, traces: float, decay: float) -> Iterator[float]:
    """The error of the learned values after each episode. The walk's ends pay −1 and +1."""
    rng, values = random.Random(seed), [-1.0, *[0.0] * STATES, 1.0]
    truth = [2 * state / (STATES + 1) - 1 for state in range(STATES + 2)]
    for episode in range(episodes):
        state, step_size = (STATES + 1) // 2, rate / (1 + decay * episode)
        eligibility: dict[int, float] = {}
        while 0 < state <= STATES:
            after = state + rng.choice((-1, 1))
            error, eligibility[state] = values[after] - values[state], 1.0
            for earlier in eligibility:
                values[earlier] += step_size * error * eligibility[earlier]
                eligibility[earlier] *= traces
            state = after
        yield math.dist(values, truth) / math.sqrt(STATES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--rate", type=float, default=0.1)
    parser.add_argument("--traces", type=float, default=0.0)
    parser.add_argument("--decay", type=float, default=0.0)
    parser.add_argument("--out", type=Path, default=Path())
    args = parser.parse_args()
    errors = train(args.seed, args.episodes, args.rate, args.traces, args.decay)
    rows = [f"{episode},{error}" for episode, error in enumerate(errors, 1)]
    (args.out / "metrics.csv").write_text("\n".join(["step,error", *rows, ""]))
