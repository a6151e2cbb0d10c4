"""Comparing two arms on seeds × items × repeats: `evalkit.compare` beside pandas and a t test.

The usual size is a million rows of CSV. Both sides count CPU seconds, with the reading.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import NO_WORKSPACE

UNIT = "rows"
_SEEDS, _REPEATS = 5, 4


def _write(path: Path, rows: int) -> None:
    items, rng = rows // (2 * _SEEDS * _REPEATS), np.random.default_rng(0)
    chances = rng.random(items)
    with path.open("w") as file:
        file.write("model,seed,item,repeat,correct\n")
        for arm, seed, repeat in np.ndindex(2, _SEEDS, _REPEATS):
            scores = enumerate((rng.random(items) < chances).tolist())
            file.writelines(f"{'ab'[arm]},{seed},q{i},{repeat},{score:d}\n" for i, score in scores)


def _timed(analyse: Callable[[Path], object], scale: int) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.csv")
        _write(path, 4_000)
        analyse(path)
        _write(path, rows := scale * 1_000_000)
        started = time.process_time()
        analyse(path)
        return rows, time.process_time() - started


def ours(scale: int) -> tuple[int, float]:
    import evalkit

    return _timed(
        lambda path: evalkit.compare(path, control="a", treatment="b", workspace=NO_WORKSPACE),
        scale,
    )


def peer(scale: int) -> tuple[int, float]:
    import pandas as pd
    from scipy import stats

    def by_item(path: Path) -> object:
        means = pd.read_csv(path).pivot_table("correct", "item", "model")
        return stats.ttest_rel(means["b"], means["a"]).confidence_interval()

    return _timed(by_item, scale)
