"""Where a study's orders are carried out."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._runner.attempts import Batch, begin, settle
from evalkit._runner.launching import Gpus
from evalkit._runner.remote import work_remotely
from evalkit._runner.worker import require_ready, work
from evalkit._store.receipts import Receipt
from evalkit._workers import dask_pool, local_pool, local_width

_MOST_AT_ONCE = 1_000


@dataclass(frozen=True)
class Engine:
    submit: Callable[[Batch], Future[None]]
    #: How many orders can be carried out at once.
    width: Callable[[], int]


@contextmanager
def engine(*, own: bool, jobs: int | None, scheduler: str | None) -> Iterator[Engine]:
    """Worker processes for built-in trainers; threads where the work is in other processes.

    The user's `own` trainer may want the whole machine, so by default it runs one at a time.
    """
    if not (own or scheduler):
        with local_pool(jobs) as pool:
            yield Engine(lambda order: pool.executor.submit(work, order), pool.width)
        return
    stop, width = threading.Event(), local_width(1 if jobs is None else jobs)
    with ExitStack() as stack:
        cluster = stack.enter_context(dask_pool(scheduler)) if scheduler else None
        threads = stack.enter_context(ThreadPoolExecutor(_MOST_AT_ONCE))
        stack.callback(stop.set)
        if cluster is None:
            gpus = Gpus()

            def on_one_gpu(order: Batch) -> None:
                with gpus.one() as gpu:
                    work(replace(order, gpu=gpu if width > 1 else None), stop)

            yield Engine(lambda order: threads.submit(on_one_gpu, order), lambda: width)
        else:
            yield Engine(
                lambda order: threads.submit(work_remotely, cluster.executor, order, stop),
                # An adaptive cluster grows only if it has more tasks than workers.
                lambda: min(jobs or 2 * cluster.width(), _MOST_AT_ONCE),
            )


def order_for(
    study: Study, lock: Lock, jobs: list[Job], code: Path, folder: Path, device: str
) -> Batch:
    """`code` is where the plan's code runs: the workspace, or a sealed stand-in."""
    root = study.paths.root.resolve()
    return Batch(
        lock, jobs, code, folder.resolve(), device, workspace=None if code == root else root
    )


def attempt_once(
    study: Study, job: Job, folder: Path, device: str, code: Path, lock: Lock
) -> Receipt:
    """One attempt at one run, under `folder`, with no entry in the ledger."""
    require_ready(lock, device)
    if (receipt := begin(folder / job.key, study, job)).outcome != "running":
        return receipt
    order, own = order_for(study, lock, [job], code, folder, device), bool(lock.recipe(job).own)
    with suppress(BrokenExecutor), engine(own=own, jobs=1, scheduler=None) as worker:
        worker.submit(order).result()
    return settle(folder / job.key)[-1]
