"""How often intervals for similar tasks, for items and for a sweep hold the truth.

``python -m benchmarks.coverage_scopes FOLDER`` prints the tables of docs/tasks.md, evaluations.md
and sweeps.md. FOLDER has the Atari 100k scores of DreamerV3 and PPO, as their authors publish them.
"""

import sys

import numpy as np
import pandas as pd
import scipy

import evalkit
from benchmarks.harness import NO_WORKSPACE
from evalkit._stats import one_arm
from evalkit._stats.claims import Claim
from evalkit._stats.effects import Effect, Sample
from evalkit._stats.scopes import SimilarTasks, on_a_new_task
from evalkit._stats.student import student

STUDIES, ALPHA = 2_000, 0.05
RNG = np.random.default_rng(0)


def covers(interval: tuple[float, float], truth: float) -> bool:
    return interval[0] <= truth <= interval[1]


def tasks(runs: np.ndarray, count: int, test: str) -> dict[str, bool]:
    """Draw games, and five of each arm's runs on each. `runs` is arms × seeds × games."""
    effects = runs[0].mean(axis=0) - runs[1].mean(axis=0)
    games = RNG.integers(len(effects), size=count + 1)
    new, old = (arm[RNG.integers(len(arm), size=(5, count + 1)), games] for arm in runs)
    claim = Claim(direction="different", test=test, over="similar-tasks")
    found = SimilarTasks(Sample(claim, new[:, 1:], old[:, 1:]), ALPHA)
    narrow = Sample(Claim(direction="different", test="welch-t"), new[:, 1:], old[:, 1:])
    seen = found.crossed.effects
    return {
        "these tasks, misread": covers(Effect(narrow, ALPHA).interval[0], effects.mean()),
        "similar tasks": covers(found.interval[0], effects.clip(seen.min(), seen.max()).mean()),
        "the same, of the plain mean": covers(found.interval[0], effects.mean()),
        "new task": covers(on_a_new_task(seen, ALPHA)[0], new[:, 0].mean() - old[:, 0].mean()),
    }


def items(seeds: int, clusters: int, size: int) -> dict[str, bool]:
    """Two equally good methods. Clusters suit one or the other, and seeds differ in skill."""
    hardness = RNG.normal(0, 1.5, (clusters, size))

    def arm() -> np.ndarray:
        skill = RNG.normal(0, 0.3 * (seeds > 1), (seeds, 1, 1)) + RNG.normal(0, 0.5, (clusters, 1))
        return RNG.binomial(4, scipy.special.expit(skill - hardness)) / 4

    new, old = arm(), arm()
    claim = Claim(direction="different", over="similar-items", bounds=(0, 1))
    found = SimilarTasks(Sample(claim, new.mean(axis=2), old.mean(axis=2)), ALPHA)
    by_item = student((new - old).mean(axis=0).ravel())
    return {
        "items only": covers(by_item.interval(ALPHA), 0),
        "evalkit": covers(found.interval[0], 0),
    }


def sweep() -> dict[str, float]:
    """Twenty equal settings on five seeds."""
    scores = RNG.normal(size=(20, 5))
    naive = scores[scores.mean(axis=1).argmax()]
    held_out = scores[scores[:, :2].mean(axis=1).argmax(), 2:]
    return {
        "naive bias": naive.mean(),
        "held-out bias": held_out.mean(),
        "naive coverage": covers(student(naive).interval(ALPHA), 0),
        "held-out coverage": covers(one_arm.of_mean(held_out[:, None], ALPHA, 0), 0),
    }


def main(folder: str) -> None:
    scores = evalkit.benchmark(
        folder, references="atari", short_runs="cut", workspace=NO_WORKSPACE
    ).scores
    scores["run"] = scores.groupby(["arm", "task"]).cumcount()
    arms = [
        own.pivot(index="run", columns="task", values="value") for _, own in scores.groupby("arm")
    ]
    runs = np.array([arm.to_numpy()[:5] for arm in arms])
    by_design = {
        f"{count} tasks, {test}": [tasks(runs, count, test) for _ in range(STUDIES)]
        for test in ("robust", "robust-unpaired")
        for count in (6, 10, 26, 57)
    }
    by_size = {
        str(size): [items(*size) for _ in range(STUDIES)]
        for size in ((1, 50, 1), (3, 200, 1), (5, 20, 5), (10, 200, 1))
    }
    for table in (by_design, by_size, {"sweep": [sweep() for _ in range(STUDIES)]}):
        means = pd.DataFrame({name: pd.DataFrame(rows).mean() for name, rows in table.items()})
        print(means.T.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1])
