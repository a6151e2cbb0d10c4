"""The errors of ``arena --until`` and the games that it saves, on deals of Leduc.

python -m benchmarks.arena_until [REPEATS]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import evalkit
from evalkit._games.arena.standings.sequential import SequentialTest

ALPHA, BOUND = 0.05, 7.0


def leduc_deals() -> np.ndarray:
    """The mean payoffs of 50,000 deals between two copies of CFR, centred on zero."""
    with tempfile.TemporaryDirectory() as folder:
        evalkit.arena("leduc", ["cfr", "cfr"], games=100_000, out=(log := Path(folder) / "log"))
        deals = pd.read_parquet(log).groupby("deal")["payoff_a"].mean().to_numpy()
    return deals - deals.mean()


def row(deals: np.ndarray, until: float, lead: float, repeats: int) -> str:
    design = {"players": "ab", "until": {"lead": until, "bound": BOUND, "alpha": ALPHA}}
    rng, ends, used = np.random.default_rng(0), Counter[str | None](), 0
    for _ in range(repeats):
        watch = SequentialTest(design)
        while not watch.decision:
            batch = lead + rng.choice(deals, 1_000)
            watch.update(batch, -batch)
        ends[watch.decision] += 100
        used += watch.deals
    # One look, with the same errors: two-sided at alpha, and missing the lead at twice alpha.
    fixed = (deals.std() * (ndtri(ALPHA / 2) + ndtri(2 * ALPHA)) / until) ** 2
    shares = " | ".join(f"{ends[end] / repeats:.1f}" for end in ("a", "b", "close"))
    mean = used / repeats
    return f"| {until:g} | {lead:g} | {shares} | {2 * mean:,.0f} | {mean / fixed:.2f} |"


if __name__ == "__main__":
    pool, count = leduc_deals(), int(sys.argv[1]) if sys.argv[1:] else 1_000
    print("| until | true lead | better, % | worse, % | close, % | games | of a fixed design's |")
    print("| --- " * 7 + "|")
    for smallest in (0.02, 0.1):
        for times in (0, 1, 2):
            print(row(pool, smallest, times * smallest, count), flush=True)
