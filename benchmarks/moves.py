"""How long `evalkit moves` takes over 1,000 games of each board, from the log to the findings.

Both players' moves are scored, at the usual depth. No peer computes these measures.
"""

import tempfile
import time
from pathlib import Path

import evalkit

GAMES = 1_000


def main() -> None:
    players = {"a": "search(depth=2, mistakes=0.3)", "b": "search(depth=2, mistakes=0.1)"}
    for game in ("four-in-a-row", "othello6", "circle-cat"):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "games.parquet")
            evalkit.arena(game, players, games=GAMES, out=log, jobs=1)
            start = time.perf_counter()
            moves = evalkit.moves(log).trajectories.moves
            seconds = time.perf_counter() - start
        print(f"{game}: {len(moves):,} decisions, {moves.exact.mean():.0%} exact, {seconds:.0f} s")


if __name__ == "__main__":
    main()
