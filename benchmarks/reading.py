"""Reading a long CSV of learning curves: `evalkit.load` beside `pandas.read_csv`.

The usual size is a million rows. Both sides count CPU seconds, as the parsers may use threads.
"""

import tempfile
import time
from collections.abc import Callable, Sized
from pathlib import Path

import numpy as np

UNIT = "rows"
_TASKS, _SEEDS = 50, 10


def _write(path: Path, rows: int) -> None:
    """A run at a time, so that writing takes none of the memory that is measured."""
    steps = np.arange(1, rows // (2 * _TASKS * _SEEDS) + 1) * 1000
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("algorithm,env,seed,step,return\n")
        for task, arm, seed in np.ndindex(_TASKS, 2, _SEEDS):
            run, scores = (
                f"{('sac', 'ours')[arm]},task-{task},{seed}",
                random.normal(size=len(steps)),
            )
            points = zip(steps.tolist(), scores.tolist(), strict=True)
            file.writelines(f"{run},{step},{score:.6f}\n" for step, score in points)


def _timed(read: Callable[[Path], Sized], scale: int) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "curves.csv")
        _write(path, 50_000)
        read(path)
        _write(path, scale * 1_000_000)
        started = time.process_time()
        return len(read(path)), time.process_time() - started


def ours(scale: int) -> tuple[int, float]:
    import evalkit

    return _timed(evalkit.load, scale)


def peer(scale: int) -> tuple[int, float]:
    import pandas as pd

    return _timed(pd.read_csv, scale)
