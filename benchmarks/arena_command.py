"""As `arena`, but ours is the whole command, from the start of Python to its exit."""

import subprocess
import sys
import tempfile
import time

from benchmarks import arena

UNIT = "games"
peer = arena.peer


def ours(scale: int) -> tuple[int, float]:
    command = [sys.executable, "-m", "evalkit", "arena", "--game", "leduc", "--out", "log.parquet"]
    command += [f"--agent={player}" for player in arena.PLAYERS]
    with tempfile.TemporaryDirectory() as folder:
        for games in (100_000, 3_000_000 * scale):  # The first compiles the kernel.
            started = time.perf_counter()
            more = ["--workspace", folder, "--overwrite", "--games", str(games)]
            subprocess.run([*command, *more], check=True, capture_output=True)
        return 3 * games, time.perf_counter() - started
