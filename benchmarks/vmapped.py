"""A study of the Hydra and JAX example, beside a bare script that starts the same processes.

Both are timed whole, from start-up. The time is that of the processor, for evalkit and all the
processes that it starts, so it holds on a busy machine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

UNIT = "runs"
EXAMPLE = Path(__file__).parents[1] / "examples" / "hydra-jax"
RUNS, UPDATES = 32, 500


@contextmanager
def _in_a_copy() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
        with chdir(folder):
            yield


def _seconds(*arguments: str) -> float:
    before = os.times()
    subprocess.run([sys.executable, *arguments], check=True)
    after = os.times()
    return (
        after.children_user - before.children_user + after.children_system - before.children_system
    )


def ours(scale: int) -> tuple[float, float]:
    with _in_a_copy():
        plan = Path("prereg/baseline.toml")
        plan.write_text(plan.read_text().replace("steps = 100", f"steps = {UPDATES * scale}"))
        _seconds("-m", "evalkit", "register", "baseline")
        return RUNS, _seconds("-m", "evalkit", "run", "baseline")


def peer(scale: int) -> tuple[float, float]:
    with _in_a_copy():
        return RUNS, sum(
            _seconds(
                "train.py",
                f"seeds={[*range(first, first + 8)]}",
                f"updates={UPDATES * scale}",
                f"baseline={baseline}",
            )
            for first in (0, 8)
            for baseline in ("false", "true")
        )
