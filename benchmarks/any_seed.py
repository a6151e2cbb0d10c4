"""The plain sign-flip test at any seed, beside AdaStop: errors, power and the seeds used.

pip install adastop; python -m benchmarks.any_seed [STUDIES]
"""

import sys
import time
from collections.abc import Callable

import numpy as np

from evalkit._stats.any_seed import removals, sign_paths

PLANNED, ALPHA = 40, 0.05


def by_evalkit(treatment: np.ndarray, control: np.ndarray) -> int:
    """The seed at which the study rejects, or 0."""
    return abs(int(removals((treatment - control)[None], sign_paths(PLANNED), ALPHA)[0][0]))


def by_adastop(treatment: np.ndarray, control: np.ndarray) -> int:
    """With its default of five runs between looks, and 2,000 permutations."""
    from adastop import MultipleAgentsComparator

    comparator = MultipleAgentsComparator(n=5, K=PLANNED // 5, B=2_000, alpha=ALPHA, seed=0)
    for n in range(5, PLANNED + 1, 5):
        comparator.partial_compare({"new": treatment[:n], "old": control[:n]}, verbose=False)
        if comparator.is_finished:
            break
    return n if set(comparator.decisions.values()) & {"larger", "smaller"} else 0


def row(method: Callable[..., int], studies: np.ndarray) -> str:
    began = time.process_time()
    stops = np.array([method(*study) for study in studies])
    used, seconds = np.where(stops > 0, stops, PLANNED).mean(), time.process_time() - began
    return f"{100 * np.mean(stops > 0):.0f} | {used:.1f} | {1000 * seconds / len(studies):.0f}"


if __name__ == "__main__":
    count, rng = int(sys.argv[1]) if sys.argv[1:] else 100, np.random.default_rng(0)
    print("| effect | arms correlate | method | rejects, % | seeds used | CPU ms a study |")
    print("| --- " * 6 + "|")
    for effect, r in ((0.0, 0.0), (0.5, 0.0), (1.0, 0.0), (1.0, 0.5)):
        # The effect is in standard deviations of the difference of independent arms.
        arms = rng.multivariate_normal(
            [effect, 0], np.array([[1, r], [r, 1]]) / 2, (count, PLANNED)
        )
        for name, method in (("evalkit", by_evalkit), ("AdaStop", by_adastop)):
            print(f"| {effect} | {r} | {name} | {row(method, arms.swapaxes(1, 2))} |", flush=True)
