"""The stratified bootstrap of the IQM, 10 runs × 26 tasks × 50,000 resamples, against rliable.

rliable does not import under pandas 3, so it runs in an environment of its own. RLIABLE_PYTHON
names that environment's interpreter; without it, one is made in ~/.cache/evalkit on first use.
"""

import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np

from evalkit._stats.aggregates import iqm
from evalkit._stats.bootstrap import stratified_bootstrap

UNIT = "resamples"
RESAMPLES = 50_000
#: rliable does this share of the work; its time is proportional to the resamples.
PEER_SHARE = 0.1

_PEER = """
import sys, time
import numpy as np
from rliable import library, metrics

scores = {"arm": np.random.default_rng(0).normal(size=(10, 26))}
iqm = lambda x: np.array([metrics.aggregate_iqm(x)])
library.get_interval_estimates(scores, iqm, reps=100)
start = time.process_time()
library.get_interval_estimates(scores, iqm, reps=int(sys.argv[1]))
print(time.process_time() - start)
"""


def ours(scale: int) -> tuple[int, float]:
    scores = np.random.default_rng(0).normal(size=(10, 26))
    stratified_bootstrap(scores, iqm, n_resamples=100)
    start = time.process_time()
    stratified_bootstrap(scores, iqm, n_resamples=RESAMPLES * scale)
    return RESAMPLES * scale, time.process_time() - start


def peer(scale: int) -> tuple[int, float]:
    count = int(RESAMPLES * scale * PEER_SHARE)
    return count, float(subprocess.check_output([rliable_python(), "-c", _PEER, str(count)]))


def rliable_python() -> str:
    if given := os.environ.get("RLIABLE_PYTHON"):
        return given
    home = Path.home() / ".cache" / "evalkit" / "rliable"
    python = str(home / ("Scripts" if os.name == "nt" else "bin") / "python")
    if not (ready := home / "ready").exists():
        venv.create(home, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "rliable==1.2.0", "pandas<3"]
        subprocess.run(install, check=True, stdout=sys.stderr)
        ready.touch()
    return python
