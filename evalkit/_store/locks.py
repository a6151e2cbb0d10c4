"""File locks between processes, on local disks and on clusters' network file systems."""

import _thread
import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from evalkit._errors import InputError

#: A lease whose holder has not renewed it for this long is taken over.
LEASE_SECONDS = 60.0
#: How file systems say that they have no flock. 524 is Linux's ENOTSUPP, which Lustre lets out.
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524}


@contextmanager
def exclusive(path: Path, waiting: str | None = None, *, busy: str | None = None) -> Iterator[None]:
    """Hold a lock that is freed if this process is killed, on whichever host.

    If another process has it, `waiting` is printed, or `busy` is raised as an `InputError`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        try:
            lock = _acquire(
                FileLock(path, is_singleton=True, fallback_to_soft=False), waiting, busy
            )
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            lease = SoftFileLease(
                f"{path}.lease",
                is_singleton=True,
                lease_duration=LEASE_SECONDS,
                on_compromise=_lost,
            )
            lock = _acquire(lease, waiting, busy, patience=1.5 * LEASE_SECONDS)
    except OSError as error:
        raise InputError(f"Cannot lock {path}: {error.strerror or error}.") from None
    try:
        yield
    finally:
        lock.release()


def _acquire(
    lock: BaseFileLock, waiting: str | None, busy: str | None, patience: float = 0
) -> BaseFileLock:
    """Acquire `lock`. With `busy`, wait only `patience` seconds, in which a dead holder's lease
    ends.
    """
    try:
        lock.acquire(timeout=patience if busy else 0)
    except Timeout:
        if busy:
            raise InputError(busy) from None
        if waiting:
            print(waiting, file=sys.stderr)
        lock.acquire()
    return lock


def _lost(_: object) -> None:
    """Interrupt this process, which was suspended for so long that another took over its lease."""
    print("Another process has taken over this work.", file=sys.stderr)
    _thread.interrupt_main()
