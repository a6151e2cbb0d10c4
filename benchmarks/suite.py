"""A paper's statistics for 5 arms × 26 tasks × 10 runs, against rliable with the same resamples.

Each arm's four aggregates take 38,461 resamples. Its profile, its IQM at 20 checkpoints, and each
of the 10 pairs' probability of improvement take 2,000. evalkit starts from a long table, and also
gives the ranks, the reliability and the table of tasks. ``python -m benchmarks suite`` gives the
ratio for the whole, and ``python -m benchmarks.suite`` for each statistic. Both are of processor
time.
"""

import json
import subprocess
import time

import numpy as np
import pandas as pd

import evalkit
from benchmarks.bootstrap import rliable_python
from benchmarks.harness import NO_WORKSPACE
from evalkit._stats.resampling import Strata, resample_count

UNIT = "suites"
ARMS, RUNS, TASKS, STEPS = 5, 10, 26, 20
#: rliable does this share of the resamples; its time is proportional to them.
PEER_SHARE = 0.02

_PEER = """
import itertools, json, sys, time
import numpy as np
from rliable import library, metrics as m

share, resamples, shape = json.loads(sys.argv[1])
curves = dict(enumerate(np.random.default_rng(0).normal(size=shape)))
finals = {arm: scores[..., -1] for arm, scores in curves.items()}
pairs = {(a, b): (finals[a], finals[b]) for a, b in itertools.combinations(finals, 2)}
four = m.aggregate_median, m.aggregate_iqm, m.aggregate_mean, m.aggregate_optimality_gap
aggregates = lambda x: np.array([each(x) for each in four])
by_step = lambda x: np.array([m.aggregate_iqm(x[..., step]) for step in range(shape[-1])])
estimate, profile = library.get_interval_estimates, library.create_performance_profile
parts = {
    "aggregates": (estimate, finals, aggregates, resamples),
    "profiles": (profile, finals, np.linspace(-3, 3, 120), 2_000),
    "improvement": (estimate, pairs, m.probability_of_improvement, 2_000),
    "sample_efficiency": (estimate, curves, by_step, 2_000),
}
seconds = {}
for name, (call, scores, argument, reps) in parts.items():
    call(scores, argument, reps=2)
    start = time.process_time()
    call(scores, argument, reps=round(share * reps))
    seconds[name] = (time.process_time() - start) / share
print(json.dumps(seconds))
"""


def table(arms: int, runs: int, tasks: int, steps: int) -> pd.DataFrame:
    names = [f"arm{n}" for n in range(arms)], range(runs), [f"task{n}" for n in range(tasks)]
    keys = pd.MultiIndex.from_product(
        [*names, range(1, steps + 1)], names=["arm", "seed", "task", "step"]
    )
    return keys.to_frame(index=False).assign(score=np.random.default_rng(0).normal(size=len(keys)))


def _our_seconds() -> dict[str, float]:
    results = table(ARMS, RUNS, TASKS, STEPS)
    evalkit.benchmark(
        table(2, RUNS, 2, 2), resample="runs", references="none", workspace=NO_WORKSPACE
    ).to_dict()
    start = time.process_time()
    found = evalkit.benchmark(results, resample="runs", references="none", workspace=NO_WORKSPACE)
    seconds = {"reading": time.process_time() - start}
    for name in (
        *("aggregates", "profiles", "improvement", "sample_efficiency"),
        *("ranks", "reliability", "by_task"),
    ):
        start = time.process_time()
        getattr(found, name)
        seconds[name] = time.process_time() - start
    return seconds


def _peer_seconds() -> dict[str, float]:
    resamples = resample_count(Strata.of(np.zeros((RUNS, TASKS)), whole_rows=False))
    job = json.dumps([PEER_SHARE, resamples, (ARMS, RUNS, TASKS, STEPS)])
    return json.loads(subprocess.check_output([rliable_python(), "-c", _PEER, job]))


def ours(scale: int) -> tuple[int, float]:
    return scale, sum(sum(_our_seconds().values()) for _ in range(scale))


def peer(scale: int) -> tuple[int, float]:
    return 1, sum(_peer_seconds().values())


def main() -> None:
    own, theirs = _our_seconds(), _peer_seconds()
    own["all"], theirs["all"] = sum(own.values()), sum(theirs.values())
    print("| statistic | seconds | rliable's | ratio |\n|---|--:|--:|--:|")
    for name, seconds in own.items():
        other = f"{theirs[name]:.1f} | {theirs[name] / seconds:.0f}×" if name in theirs else " | "
        print(f"| {name} | {seconds:.2f} | {other} |")


if __name__ == "__main__":
    main()
