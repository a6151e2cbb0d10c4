import random
import sys
from pathlib import Path

arm, seed, out = sys.argv[1:]
noise = random.Random(arm + seed)
rows = [f"{step},{len(arm) * step + noise.random()}" for step in (1, 2)]
Path(out, "metrics.csv").write_text("\n".join(["step,score", *rows, ""]))
