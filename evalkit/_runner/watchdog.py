"""A process that kills the trainers of `run` if `run` ends first, even by SIGKILL.

It reads process ids from a pipe, which the system closes when `run` is gone. It then clears away
the trainers' working folders too.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

#: Told in place of a process id, for as long as there may be working folders.
_FOLDERS = 2**40

_telling = threading.Lock()
_watchdog: subprocess.Popen[bytes] | None = None


def kill_family(pid: int) -> None:
    """Kill a process that leads its own session, and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        leader = psutil.Process(pid)
        for member in [leader, *leader.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    if os.name == "posix":  # The process group also holds descendants whose parent has exited.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def stop_family(pid: int, grace: float) -> None:
    """Send SIGTERM to a process that leads its own session, and to all its descendants.

    Kill those that are left after `grace` seconds.
    """
    if os.name == "posix" and grace:
        deadline, members = time.monotonic() + grace, _family(pid, set())
        for member in members:
            with suppress(psutil.Error):
                member.terminate()
        while members and time.monotonic() < deadline:
            time.sleep(0.05)
            members = _family(pid, members)
        for member in members:
            with suppress(psutil.Error):
                member.kill()
    kill_family(pid)


def _family(leader: int, known: set[psutil.Process]) -> set[psutil.Process]:
    """Return the living processes of the session of `leader`, the `known`, and their descendants.

    A descendant that has left the session cannot be found again once its parent has exited.
    """
    found, living = set(known), set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader:
                found.add(psutil.Process(pid))
    for member in found:
        with suppress(psutil.Error):
            if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                living |= {member, *member.children(recursive=True)}
    return living


@contextmanager
def watched(pid: int) -> Iterator[None]:
    """Have the watchdog kill the process `pid` if this process dies inside the block."""
    tell(pid)
    try:
        yield
    finally:
        tell(-pid)


@contextmanager
def tidying() -> Iterator[None]:
    """Clear away the working folders that killed runs left, and ours if we die inside the block."""
    _sweep()
    with watched(_FOLDERS):
        yield


def _sweep() -> None:
    # The watchdog itself loads these only if it has something to clear away.
    from evalkit._runner.written_files import rescue
    from evalkit._store.scratch import sweep

    sweep("run", rescue)


def tell(number: int = 0) -> None:
    """Start the watchdog if needed. A positive `number` is a process id to watch, and its negative
    forgets it.
    """
    global _watchdog
    with _telling:
        if _watchdog is None or _watchdog.poll() is not None:
            # In a session of its own, so that a signal to our whole group spares it.
            _watchdog = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        assert _watchdog.stdin is not None
        _watchdog.stdin.write(b"%d\n" % number)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A scheduler signals every process of a job.
    trainers: set[int] = set()
    for told in map(int, sys.stdin):
        trainers = trainers | {told} if told > 0 else trainers - {-told}
    for trainer in trainers - {_FOLDERS}:
        kill_family(trainer)
    if trainers:
        time.sleep(
            0.5
        )  # Workers take a moment to see that `run` is gone, and to free their folders.
        _sweep()
