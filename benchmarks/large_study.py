"""How long a study of 1,000 runs takes to verify and report: ``python -m benchmarks.large_study``.

The runs are instant stand-ins, with 30 checkpoints each: only the bookkeeping is timed.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINER = """\
import random, sys
arm, seed, out = sys.argv[1:]
noise = random.Random(arm + seed)
rows = (f"{step},{step / 30 + noise.gauss(0, 0.1)}\\n" for step in range(1, 31))
open(out + "/metrics.csv", "w").write("step,score\\n" + "".join(rows))
"""

PLAN = f"""\
title = "Five arms on 200 seeds"
seeds.count = 200
train.command = [{json.dumps(sys.executable)}, "-S", "train.py", "{{arm}}", "{{seed}}", "{{out}}"]
arms = {{ a = {{}}, b = {{}}, c = {{}}, d = {{}}, e = {{}} }}
metrics.final = {{ measure = "score" }}
metrics.area = {{ measure = "score", summary = "auc" }}
""" + "".join(
    f'hypotheses.{arm} = {{ metric = "final", treatment = "{arm}", control = "a" }}\n'
    for arm in "bcde"
)


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "prereg").mkdir()
        (Path(scratch) / "prereg/large.toml").write_text(PLAN)
        (Path(scratch) / "train.py").write_text(TRAINER)
        for command in ("register", "run", "verify", "report"):
            began, used = time.perf_counter(), _processor_seconds()
            line = [sys.executable, "-m", "evalkit", command, "large"]
            subprocess.run(line, cwd=scratch, check=True, capture_output=True)
            wall, processor = time.perf_counter() - began, _processor_seconds() - used
            print(f"{command:10}{wall:7.1f} s, {processor:.1f} s of processor time", flush=True)


if __name__ == "__main__":
    main()
