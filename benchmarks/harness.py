"""Runs one side of a benchmark in a process of its own, and watches its memory.

A benchmark is a module here that defines `UNIT`, what is counted, and two functions,
``ours(scale)`` and ``peer(scale)``. Each sets up and warms up, does `scale` times the usual work
(a slow peer may do a stated part of it), and returns ``(count, seconds)``.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

FOLDER = Path(__file__).parent
#: A folder that is no workspace, so that the seeds of made-up scores are recorded nowhere.
NO_WORKSPACE = FOLDER
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Timing:
    unit: str
    count: float
    seconds: float
    #: Resident bytes of the process and its workers together, set-up included.
    peak_memory: int

    @property
    def rate(self) -> float:
        return self.count / self.seconds


def names() -> list[str]:
    """The benchmarks, found without importing them or their peers."""
    sources = {path.stem: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.py")}
    return sorted(name for name, text in sources.items() if re.search(r"^UNIT\b", text, re.M))


def measure(module: str, side: str, scale: int) -> Timing:
    """Time ``ours`` or ``peer`` of a module such as ``benchmarks.cfr``."""
    with tempfile.TemporaryDirectory() as folder:
        result, log = Path(folder, "result.json"), Path(folder, "log.txt")
        command = [sys.executable, "-m", __name__, module, side, str(scale), str(result)]
        with log.open("wb") as output:
            process = psutil.Popen(
                command,
                cwd=FOLDER.parent,
                env=os.environ | ONE_THREAD,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            peak = 0
            while process.poll() is None:
                with suppress(psutil.Error):  # a worker may end while it is being read
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                time.sleep(0.1)
        if not result.exists():
            lines = log.read_text(errors="replace").splitlines()
            raise BenchmarkError("\n".join(lines[-15:]) or "The process ended without a word.")
        unit, count, seconds, own_peak = json.loads(result.read_text())
    return Timing(unit, count, seconds, max(peak, own_peak))


def _run_side(module: str, side: str, scale: str, result: str) -> None:
    benchmark = importlib.import_module(module)
    count, seconds = getattr(benchmark, side)(int(scale))
    # On Linux, this catches a peak between two looks. ru_maxrss would include the parent's.
    status, peak = Path("/proc/self/status"), 0
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        peak = int(found[1]) * 1024
    Path(result).write_text(json.dumps([benchmark.UNIT, float(count), float(seconds), peak]))


if __name__ == "__main__":
    _run_side(*sys.argv[1:])
