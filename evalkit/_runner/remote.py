"""Training a batch on a Dask worker. It shares no folder with the client, so files are sent."""

import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit._errors import EvalkitError, InputError
from evalkit._guard.sealed_code import SealedCode
from evalkit._plan.pinned import digests
from evalkit._runner import watchdog
from evalkit._runner.retries import close_receipts, output_path
from evalkit._runner.trainers import Batch, train_batch
from evalkit._runner.written_files import moves_file
from evalkit._store.files import write_atomically
from evalkit._store.receipts import read_receipts
from evalkit._store.scratch import scratch_folder
from evalkit._workers import ONE_THREAD, dask_error, die_with_parent

#: Checkpoints are sent back about this often, which limits the work lost with a worker.
SEGMENT_SECONDS = 60.0
MOST_BYTES = 1 << 30


@dataclass(frozen=True)
class Payload:
    id: str
    #: The batch as JSON, and files by their paths under ``root/`` and ``runs/``.
    batch: str
    files: dict[str, bytes]


def train_remotely(executor: Executor, batch: Batch, stop: threading.Event) -> None:
    """Train a batch on the cluster in segments, until its runs end or a worker is lost."""
    from distributed import KilledWorker

    while not stop.is_set():
        jobs = [
            job
            for job in batch.jobs
            if read_receipts(batch.folder / job.key)[-1].outcome == "running"
        ]
        if not jobs:
            return
        future = executor.submit(_train_segment, _pack(replace(batch, jobs=jobs)))
        while not future.done():
            if stop.wait(0.02):
                return
        try:
            files = future.result()
        except EvalkitError:
            raise
        except (KilledWorker, CancelledError):
            files = {}
        except Exception as error:
            for job in jobs:
                close_receipts(
                    batch.folder / job.key, f"Dask could not run it ({type(error).__name__})"
                )
            raise dask_error(error) from error
        if not files:
            for job in jobs:
                close_receipts(batch.folder / job.key, "its Dask worker was lost")
            return
        # Receipts last, so that one never names a file that is not there yet.
        for name in sorted(files, key=lambda name: Path(name).name.startswith("receipt.")):
            if (batch.folder / name).resolve().is_relative_to(batch.folder.resolve()):
                write_atomically(batch.folder / name, files[name])


def _pack(batch: Batch) -> Payload:
    """Gather the batch, its pinned files, and each run's receipt and state, to send to a worker."""
    code = SealedCode(batch.code, batch.lock)
    paths = {f"root/{name}": code.source(name) for name in digests(batch.lock.pins(batch.config))}
    for job in batch.jobs:
        receipt = read_receipts(batch.folder / job.key)[-1]
        state = [name for name in receipt.files if name.startswith("state/")]
        if receipt.took_over:
            out = output_path(batch.folder / job.key, receipt)
            files = filter(Path.is_file, [*out.rglob("*"), moves_file(out)])
            state += (path.relative_to(out.parent).as_posix() for path in files)
        for name in [receipt.path(Path()).name, *state]:
            paths[f"runs/{job.key}/{name}"] = batch.folder / job.key / name
    segment = replace(batch, seconds=SEGMENT_SECONDS)
    return Payload(secrets.token_hex(8), segment.to_json(), _read_all(paths))


def _read_all(files: Mapping[str, Path | bytes]) -> dict[str, bytes]:
    sizes = (len(one) if isinstance(one, bytes) else one.stat().st_size for one in files.values())
    if sum(sizes) > MOST_BYTES:
        raise InputError(
            f"A run's files are over the {MOST_BYTES >> 30} GiB that can travel through Dask. "
            "Write less, or use `evalkit jobs` and `evalkit ingest`."
        )
    return {name: x if isinstance(x, bytes) else x.read_bytes() for name, x in files.items()}


def _train_segment(payload: Payload) -> dict[str, bytes]:
    """Train one segment on a Dask worker, and return the files that it wrote.

    Return no files if its process was killed, or if another worker had begun this payload.
    """
    from distributed import get_client

    # Dask quietly gives a dead worker's task to another. Every retry must reach the ledger.
    client = get_client()
    if client.get_metadata(["evalkit", payload.id], default=False):
        return {}
    client.set_metadata(["evalkit", payload.id], True)
    with watchdog.tidying(), scratch_folder("run") as folder:
        (folder / "root").mkdir()
        for name, content in {**payload.files, "batch.json": payload.batch.encode()}.items():
            write_atomically(folder / name, content)
            (folder / name).chmod(0o700)  # a pinned script may be the command
        # A process of its own has one thread, and no module left over from another study.
        command = [sys.executable, "-m", __name__, str(folder), str(os.getpid())]
        done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True)
        if done.returncode > 0:
            raise InputError(f"On a worker: {done.stderr.decode(errors='replace').strip()[-2000:]}")
        runs = folder / "runs"
        found = {p.relative_to(runs).as_posix(): p for p in runs.rglob("*") if p.is_file()}
        return _read_all(found) if done.returncode == 0 else {}


def _main(folder: Path, parent: int) -> None:
    die_with_parent(parent)
    batch = Batch.from_json((folder / "batch.json").read_text(encoding="utf-8"))
    try:
        train_batch(replace(batch, code=folder / "root", folder=folder / "runs"))
    except EvalkitError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
