"""The workers that train a study's batches: local processes, threads or a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._runner import watchdog
from evalkit._runner.launching import Gpus
from evalkit._runner.processes import exiting_on_sigterm
from evalkit._runner.remote import train_remotely
from evalkit._runner.retries import close_receipts, open_receipt
from evalkit._runner.trainers import Batch, require_ready, train_batch, trainer_for
from evalkit._runner.working_folder import require_files
from evalkit._store.receipts import Receipt
from evalkit._workers import dask_pool, local_pool, local_width

_MOST_AT_ONCE = 1_000


@dataclass(frozen=True)
class Engine:
    submit: Callable[[Batch], Future[None]]
    #: How many batches can be trained at once.
    width: Callable[[], int]


@contextmanager
def engine(lock: Lock, *, jobs: int | None, scheduler: str | None) -> Iterator[Engine]:
    """Start workers for a study's batches.

    They are processes where training happens in the worker itself, and threads where it happens in
    a subprocess or on a Dask cluster.
    """
    in_subprocess = {trainer_for(one).uses_subprocess for one in lock.design.run_configs}
    if not (any(in_subprocess) or scheduler):
        with watchdog.tidying(), local_pool(jobs) as pool:
            yield Engine(lambda batch: pool.executor.submit(train_batch, batch), pool.width)
        return
    stop, width = threading.Event(), local_width(1 if jobs is None else jobs)
    with exiting_on_sigterm(), watchdog.tidying(), ExitStack() as stack:
        cluster = stack.enter_context(dask_pool(scheduler)) if scheduler else None
        threads = stack.enter_context(ThreadPoolExecutor(_MOST_AT_ONCE))
        stack.callback(stop.set)
        if cluster is None:
            gpus = Gpus()
            processes = None if all(in_subprocess) else stack.enter_context(local_pool(width))

            def on_one_gpu(batch: Batch) -> None:
                with gpus.one() as gpu:
                    train_batch(replace(batch, gpu=gpu if width > 1 else None), stop)

            def submit(batch: Batch) -> Future[None]:
                if processes and not trainer_for(batch.config).uses_subprocess:
                    return processes.executor.submit(train_batch, batch)
                return threads.submit(on_one_gpu, batch)

            yield Engine(submit, lambda: width)
        else:
            yield Engine(
                lambda batch: threads.submit(train_remotely, cluster.executor, batch, stop),
                # An adaptive cluster grows only if it has more tasks than workers.
                lambda: min(jobs or 2 * cluster.width(), _MOST_AT_ONCE),
            )


def make_batch(study: Study, lock: Lock, jobs: list[Job], folder: Path, device: str) -> Batch:
    root, cell = study.paths.root.resolve(), (jobs[0].arm, jobs[0].task)
    # Once one such run has done without a file that is newer than the lock, the others must too.
    has_result = any((job.arm, job.task) == cell and study.counted(job.key) for job in lock.jobs)
    cutoff = datetime.fromisoformat(study.lock_times[-1]).timestamp() if has_result else None
    return Batch(lock, jobs, root, root, folder.resolve(), device, must_predate=cutoff)


def run_once(
    study: Study, jobs: list[Job], seeds: list[int], folder: Path, device: str, lock: Lock
) -> list[Receipt]:
    """Try these runs once, under `folder`, and return their receipts. The ledger is not written.

    `seeds` are those of the process that they share, if the trainer takes several.
    """
    require_ready(lock, device)
    require_files(study.paths.root, lock)
    receipts = {job: open_receipt(folder / job.key, study, job, seeds) for job in jobs}
    if running := [job for job in jobs if receipts[job].outcome == "running"]:
        with suppress(BrokenExecutor), engine(lock, jobs=1, scheduler=None) as worker:
            worker.submit(make_batch(study, lock, running, folder, device)).result()
        receipts |= {job: close_receipts(folder / job.key)[-1] for job in running}
    return list(receipts.values())
