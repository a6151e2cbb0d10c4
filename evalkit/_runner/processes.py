"""Running the user's code in a process that is killed on a timeout or an interruption."""

import contextlib
import math
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from evalkit._runner import watchdog
from evalkit._store.receipts import Outcome
from evalkit._text.escaping import one_line

# Signals from a scheduler, a user or the out-of-memory killer. A shell reports them as 128 + n.
_STOPPING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGKILL") if hasattr(signal, n)]
_STOPPED = {code for number in _STOPPING for code in (-number, 128 + number)}


class RunFailed(Exception):
    """A run ended without a result, and may be retried."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


@dataclass(frozen=True)
class Launcher:
    """Starts commands in one folder and environment, and appends their output to `log`."""

    folder: Path
    environment: dict[str, str]
    log: Path
    stop: threading.Event

    def run(self, command: list[str], timeout: float | None = None) -> None:
        """Wait for `command`, and raise `RunFailed` unless it exits with status 0."""
        watchdog.tell()
        with self.log.open("ab") as output:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise RunFailed(
                    "crashed", f'"{command[0]}" could not be started: {error}'
                ) from None
        deadline = time.monotonic() + (timeout or math.inf)
        with watchdog.watched(process.pid):
            try:
                while (
                    process.poll() is None
                    and not self.stop.is_set()
                    and time.monotonic() < deadline
                ):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
            finally:
                if (status := process.poll()) is None:
                    watchdog.kill_family(process.pid)
                    process.wait()
        if status == 0:
            return
        if self.stop.is_set() or status in _STOPPED:
            raise RunFailed("interrupted", "it was stopped or killed")
        if status is None:
            raise RunFailed("timeout", f"it ran past the plan's timeout of {timeout:g} s")
        raise RunFailed("crashed", f"it exited with status {status}{_last_line(self.log)}")


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 2000, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f" ({one_line(lines[-1])[:300]})" if lines else ""
