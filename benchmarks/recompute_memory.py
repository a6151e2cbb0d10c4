"""Time and peak memory of writing a log and of recomputing it, in order and shuffled.

python -m benchmarks.recompute_memory [GAMES ...]

100 million games need about 11 GB of free space in the temporary folder.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def write(folder: Path, games: int) -> None:
    from evalkit._games.api.arena import arena

    arena("leduc", ["cfr", "random"], games=games, out=folder / "ordered.parquet")


def recompute_ordered(folder: Path, games: int, name: str = "ordered") -> None:
    from evalkit._games.arena.standings.recompute import recompute_log

    found = recompute_log(folder / f"{name}.parquet")
    assert found.ok and found.standings and found.standings.pairings[0].games == games, found


def shuffle(folder: Path, games: int) -> None:
    """Every game from one seat, then every game from the other: no pair stays together."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from evalkit._games.arena.log.format import SCHEMA, TEXT_COLUMNS, read_header, writing_log

    path = folder / "ordered.parquet"
    with (
        pq.ParquetFile(path, read_dictionary=TEXT_COLUMNS) as file,
        writing_log(folder / "shuffled.parquet") as log,
    ):
        for seat in (1, 0):
            for group in range(file.num_row_groups):
                log.write(
                    file.read_row_group(group).filter(pc.field("seat_a") == seat).cast(SCHEMA)
                )
        log.finish(read_header(file, path) or {})
    path.unlink()


def recompute_shuffled(folder: Path, games: int) -> None:
    recompute_ordered(folder, games, "shuffled")


def measured(step: Callable[[Path, int], None], folder: Path, games: int) -> str:
    started = time.perf_counter()
    step(folder, games)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux gives KiB
    return (
        f"{games:>12,} games  {step.__name__:<20}{time.perf_counter() - started:7.1f} s "
        f"({time.process_time():.1f} s of CPU){peak:7.0f} MiB"
    )


if __name__ == "__main__":
    for games in [*map(int, sys.argv[1:])] or [10_000_000, 100_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            for step in (write, recompute_ordered, shuffle, recompute_shuffled):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    print(fresh.submit(measured, step, Path(folder), games).result(), flush=True)
