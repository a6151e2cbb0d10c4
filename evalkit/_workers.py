"""Where work runs: processes on this machine, or the workers of a Dask scheduler."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from evalkit._errors import InputError
from evalkit._text.escaping import one_line
from evalkit._version import VERSION

T = TypeVar("T")
R = TypeVar("R")

#: Sums are ordered differently on more threads, which would make results depend on --jobs.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)


@dataclass(frozen=True)
class WorkerPool:
    executor: Executor
    #: How many tasks can run at once, now: a cluster grows and shrinks.
    width: Callable[[], int]


def local_width(jobs: int | None) -> int:
    """Return the number of local workers: `jobs`, or by default one for each usable core."""
    import loky

    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}.")
    return jobs or loky.cpu_count()


def die_with_parent(parent: int) -> None:
    """Set up a worker to ignore Ctrl-C, which `parent` handles, and to exit if `parent` dies."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_pool(jobs: int | None) -> Iterator[WorkerPool]:
    import loky

    width = local_width(jobs)
    executor = loky.ProcessPoolExecutor(
        width, initializer=die_with_parent, initargs=(os.getpid(),), env=ONE_THREAD
    )
    try:
        yield WorkerPool(executor, lambda: width)
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


@contextmanager
def _thread_pool(jobs: int | None) -> Iterator[WorkerPool]:
    """Open a pool of threads for work that mostly releases the GIL. More than four gain nothing."""
    width = min(local_width(jobs), 4)
    with ThreadPoolExecutor(width) as executor:
        yield WorkerPool(executor, lambda: width)


@contextmanager
def dask_pool(address: str) -> Iterator[WorkerPool]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. In evalkit\'s folder, run: pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Start one with `dask scheduler`, or leave --scheduler out to work on this machine."
        ) from error
    with client:
        executor = client.get_executor(pure=False)
        if not client.nthreads():
            print(f"Waiting for a worker of {address}.", file=sys.stderr)
        # Tried before any run begins, so that a bad set-up leaves nothing in a ledger.
        try:
            version = executor.submit(_version).result()
        except Exception as error:
            raise dask_error(error) from error
        if version != VERSION:
            raise InputError(
                f"The workers of {address} have evalkit {version}, and this is {VERSION}. "
                "Install the same on both."
            )
        yield WorkerPool(executor, lambda: sum(client.nthreads().values()) or 1)


def _version() -> str:
    return VERSION


def dask_error(error: BaseException) -> InputError:
    """Turn an exception from Dask into an error for the user that quotes its root cause."""
    cause = error
    while cause.__cause__:
        cause = cause.__cause__
    said = one_line(f"{type(cause).__name__}: {cause}")[-600:]
    return InputError(
        f"Dask could not run evalkit ({said}). The scheduler and every worker need the same "
        "evalkit as this machine. Put that right and run the command again."
    )


def map_tasks(
    function: Callable[[T], R],
    tasks: Iterable[T],
    *,
    jobs: int | None,
    scheduler: str | None,
    on_threads: bool = False,
) -> Iterator[R]:
    """Yield `function(task)` for each task, in order, holding only a few results at a time."""
    if scheduler is None and local_width(jobs) == 1:
        yield from map(function, tasks)
        return
    local = _thread_pool if on_threads else local_pool
    with dask_pool(scheduler) if scheduler else local(jobs) as pool:
        waiting: deque[Future[R]] = deque()
        for task in tasks:
            waiting.append(pool.executor.submit(function, task))
            if len(waiting) > 2 * pool.width():
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
