import random
import sys
from pathlib import Path

rate, gain, out = float(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4])
score = gain * (4 - (rate - 3) ** 2) + random.Random(" ".join(sys.argv[1:4])).gauss(0, 0.1)
(out / "metrics.csv").write_text(f"step,score\n10,{'nan' if rate > 8 else score}\n")
