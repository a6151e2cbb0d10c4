"""The cost of a whole study with ``looks = "every"``: ``python -m benchmarks.every_seed``.

The runs are the instant stand-ins of `large_study`, and the two arms are alike, so the study takes
every look. Times are the processor time of evalkit's own process, after its imports.
"""

import tempfile
import time
from pathlib import Path

import evalkit
from benchmarks.large_study import PLAN, TRAINER

SEEDS = (20, 200)


def seconds(seeds: int) -> tuple[float, float]:
    """Return the time to run the study, and to analyse it."""
    plan = PLAN.replace("SEEDS", str(seeds)).replace(", c = {}, d = {}, e = {}", "")
    plan = plan.replace(', test = "paired-t"', "") + 'sequential.looks = "every"\n'
    plan = plan.replace(f"seeds.count = {seeds}", f"seeds.list = {list(range(0, 7 * seeds, 7))}")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "prereg").mkdir()
        (root / "train.awk").write_text(TRAINER)
        (root / "prereg/every.toml").write_text(plan)
        evalkit.register("every", workspace=root)
        began = time.process_time()
        evalkit.run("every", workspace=root, jobs=2, progress=False)
        ran = time.process_time()
        if (used := evalkit.analyze("every", workspace=root)["H1"].n) < seeds:
            raise RuntimeError(f"The study stopped by chance after {used} of {seeds} seeds.")
        return ran - began, time.process_time() - ran


def main() -> None:
    seconds(8)  # For the imports.
    print("| seeds | `run`, s | `analyze`, s | both |\n|--:|--:|--:|--:|")
    for seeds in SEEDS:
        running, analysing = seconds(seeds)
        print(f"| {seeds} | {running:.1f} | {analysing:.1f} | {running + analysing:.1f} |")


if __name__ == "__main__":
    main()
