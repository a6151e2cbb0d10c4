"""How long whole commands take on the committed study `confirmation`, beside bare imports.

The peer is ``python -c "import pandas, pyarrow.parquet"``, the least that any tool must do to read
the results. ``python -m benchmarks start_up`` times ``analyze``, as a rate like the others.
``python -m benchmarks.start_up`` adds ``verify`` and ``report``, each as a multiple of the peer.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

UNIT = "commands"

ROOT = Path(__file__).parents[1]
PEER = ("-c", "import pandas, pyarrow.parquet")
VERIFY = ("-m", "evalkit", "verify", "confirmation")
ANALYZE = ("-m", "evalkit", "analyze", "confirmation")
REPORT = ("-m", "evalkit", "report", "confirmation")


def ours(scale: int) -> tuple[int, float]:
    return scale, sum(wall for wall, _ in _timed([ANALYZE], scale)[ANALYZE])


def peer(scale: int) -> tuple[int, float]:
    return scale, sum(wall for wall, _ in _timed([PEER], scale)[PEER])


def _timed(
    commands: Sequence[tuple[str, ...]], rounds: int
) -> dict[tuple[str, ...], list[tuple[float, float]]]:
    """Elapsed and processor seconds. The commands take turns, after one round to warm up."""
    times: dict[tuple[str, ...], list[tuple[float, float]]] = {command: [] for command in commands}
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("prereg", "results"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        for command in list(commands) * (rounds + 1):
            shutil.rmtree(Path(copy, "reports"), ignore_errors=True)
            began, used = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run([sys.executable, *command], cwd=copy, check=True, capture_output=True)
            times[command].append((time.perf_counter() - began, sum(os.times()[2:4]) - used))
    return {command: each[1:] for command, each in times.items()}


def main(rounds: int = 5) -> None:
    times = _timed([PEER, VERIFY, ANALYZE, REPORT, (*REPORT, "--language", "en")], rounds)
    print("| python … | seconds | × the peer | processor seconds | × the peer |\n|---" + "|--:" * 4)
    for command, each in times.items():
        cells = [" ".join(command)]
        for own, bare in zip(zip(*each, strict=True), zip(*times[PEER], strict=True), strict=True):
            median = statistics.median(own)
            cells += [f"{median:.2f}", f"{median / statistics.median(bare):.1f}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
