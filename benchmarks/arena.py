"""A round robin on Leduc with its log and all its figures, against RLCard's `tournament`.

The peer plays its quickest pairing, random against random, and writes no log.
"""

import tempfile
import time
from pathlib import Path

UNIT = "games"
PLAYERS = ["cfr", "random", "early=cfr(iterations=10)"]


def ours(scale: int) -> tuple[int, float]:
    from evalkit._games.api.arena import arena

    with tempfile.TemporaryDirectory() as folder:
        arena("leduc", PLAYERS, games=100_000)
        started = time.perf_counter()
        found = arena("leduc", PLAYERS, games=3_000_000 * scale, out=Path(folder) / "games.parquet")
        return sum(pairing.games for pairing in found.pairings), time.perf_counter() - started


def peer(scale: int) -> tuple[int, float]:
    """It plays a thousandth as many games."""
    import rlcard
    from rlcard.agents import RandomAgent
    from rlcard.utils import tournament

    env = rlcard.make("leduc-holdem", {"seed": 0})
    env.set_agents([RandomAgent(env.num_actions) for _ in range(2)])
    tournament(env, 200)
    games, started = 9_000 * scale, time.perf_counter()
    tournament(env, games)
    return games, time.perf_counter() - started
