"""The peak memory of ``evalkit benchmark --report`` on 10 arms × 57 tasks × 10 seeds × 200 steps.

Run it with ``python -m benchmarks.suite_memory [FLAG …]``, on Linux. The second language is drawn
in a forked process, so the peak is of both together, with the pages that they share counted once.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.suite import table


def main(*flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table(10, 10, 57, 200).to_csv(f"{folder}/scores.csv", index=False)
        command = [sys.executable, "-m", "evalkit", "benchmark", "scores.csv", "--report", "report"]
        command += ["--references", "none"]
        process, peak = psutil.Popen([*command, *flags], cwd=folder, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.Error):  # a process may end while it is being read
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.05)
        if process.returncode:
            sys.exit(process.returncode)
        page = Path(folder, "report", "index.html").stat().st_size
    seconds = sum(os.times()[2:4])
    print(
        f"{peak / 2**20:,.0f} MiB, {seconds:.0f} s of processor time, a page of {page / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
