"""Temporary folders that a later process removes, if the one that made them was killed."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit._store.files import digest


def _prefix(kind: str) -> str:
    # Hosts may share a temporary folder, and yet not see one another's locks.
    return f"evalkit-{kind}-{digest(platform.node())[:6]}-"


@contextmanager
def scratch_folder(kind: str) -> Iterator[Path]:
    """Yield a new, empty folder, which `sweep` leaves alone for as long as this process lives."""
    from filelock import FileLock  # Commands that only read a workspace need no filelock.

    with tempfile.TemporaryDirectory(prefix=_prefix(kind), ignore_cleanup_errors=True) as name:
        top = Path(name).resolve()
        lock = FileLock(top / "lock", fallback_to_soft=False)
        with suppress(OSError):
            lock.acquire()
        # Nothing would show that a folder with no lock is in use, so `sweep` must not find it.
        folder = top / ("files" if lock.is_locked else "unlocked")
        try:
            folder.mkdir()
            yield folder
        finally:
            lock.release()


def sweep(kind: str, rescue: Callable[[Path], None] | None = None) -> None:
    """Remove the scratch folders of dead processes, after calling `rescue` with each."""
    from filelock import FileLock

    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix(kind)}*/files"):
        # A folder that is in use, or that is another user's, raises an OSError.
        with suppress(OSError):
            with FileLock(folder.with_name("lock"), timeout=0, fallback_to_soft=False):
                if rescue:
                    rescue(folder)
            shutil.rmtree(folder.parent)
