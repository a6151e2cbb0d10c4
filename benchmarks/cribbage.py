"""Full games of cribbage in the arena, on all cores, with their log and figures: `expert`, which
values every throw exactly and looks ahead in pegging, against `greedy`.

The peer is OpenSpiel's cribbage on one core, with random moves made by its own C++ loop and no log.
"""

import tempfile
import time
from pathlib import Path

UNIT = "games"
PLAYERS = ["expert", "greedy"]


def ours(scale: int) -> tuple[int, float]:
    from evalkit._games.api.arena import arena

    with tempfile.TemporaryDirectory() as folder:
        arena("cribbage", PLAYERS, games=20_000)
        games, started = 50_000 * scale, time.perf_counter()
        arena("cribbage", PLAYERS, games=games, out=Path(folder) / "games.parquet")
        return games, time.perf_counter() - started


def peer(scale: int) -> tuple[int, float]:
    """It plays a tenth as many games."""
    import pyspiel

    game = pyspiel.load_game("cribbage")
    bots = [pyspiel.make_uniform_random_bot(seat, seat) for seat in range(2)]
    games, started = 5_000 * scale, time.perf_counter()
    for seed in range(games):
        pyspiel.evaluate_bots(game.new_initial_state(), bots, seed)
    return games, time.perf_counter() - started
