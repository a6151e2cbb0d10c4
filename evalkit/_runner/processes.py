"""Running the user's code in a process that is stopped on a timeout or an interruption."""

import contextlib
import math
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit._runner import watchdog
from evalkit._runner.missing_files import looked_for, missing_files
from evalkit._runner.working_folder import WorkingFolder
from evalkit._store.receipts import Outcome
from evalkit._text.escaping import one_line

# Signals from a scheduler, a user or the out-of-memory killer. A shell reports them as 128 + n.
_STOPPING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGKILL") if hasattr(signal, n)]
_STOPPED = {code for number in _STOPPING for code in (-number, 128 + number)}
#: How soon a long run is stopped if it carries on without a setting's file.
_LOOK_SECONDS = 30.0


class RunFailed(Exception):
    """A run ended without a result, and may be retried."""

    def __init__(self, outcome: Outcome, reason: str, missing: Sequence[str] = ()) -> None:
        """`reason` goes into the ledger, so it must quote nothing that the trainer said."""
        super().__init__(reason)
        self.outcome, self.missing = outcome, list(missing)


class Unreadable(RunFailed):
    """Training ended well, and the plan cannot read what it wrote."""

    def __init__(self) -> None:
        super().__init__("crashed", "its output is not valid")


@contextlib.contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Turn the first SIGTERM into `SystemExit`, so that trainers are stopped as on Ctrl-C."""

    def leave(number: int, _: object) -> None:
        signal.signal(number, lambda *_: None)
        raise SystemExit(128 + number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


@dataclass(frozen=True)
class Launcher:
    """Starts commands in one folder and environment, and appends their output to `log`."""

    folder: WorkingFolder
    environment: dict[str, str]
    log: Path
    stop: threading.Event

    def run(self, command: list[str], timeout: float | None = None, grace: float = 0) -> None:
        """Wait for `command`, and raise `RunFailed` unless it exits with status 0.

        If it has to be stopped, it gets SIGTERM, and is killed after `grace` seconds.
        """
        watchdog.tell()
        with self.log.open("ab") as output:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.folder.path,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                self.note(str(error))
                raise self._crash("it could not be started") from None
        deadline, lacked = time.monotonic() + (timeout or math.inf), list[str]()
        next_look = time.monotonic() + _LOOK_SECONDS
        with watchdog.watched(process.pid):
            try:
                while (
                    process.poll() is None
                    and not (self.stop.is_set() or lacked)
                    and time.monotonic() < deadline
                ):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
                    if time.monotonic() > next_look:
                        lacked = looked_for(self.folder, has_ended=False)
                        next_look += _LOOK_SECONDS
            finally:
                # A scheduler may have signalled a wrapper script, whose trainer is still saving.
                if (status := process.poll()) is None or status in _STOPPED:
                    watchdog.stop_family(process.pid, grace)
                    process.wait()
        # A trainer that saves its state on SIGTERM often exits with 0.
        if self.stop.is_set() or status in _STOPPED:
            raise RunFailed("interrupted", "it was stopped or killed")
        if status in (0, None) and (
            lacked := lacked or looked_for(self.folder, has_ended=status == 0)
        ):
            raise RunFailed("crashed", "it looked for a file that only the workspace has", lacked)
        if status == 0:
            return
        if status is None:
            raise RunFailed("timeout", f"it ran past the plan's timeout of {timeout:g} s")
        raise self._crash(f"it exited with status {status}")

    def run_players(self, command: list[str]) -> None:
        """Like `run`, but also fail if a player lacked a file, which would only forfeit games."""
        before = self.log.stat().st_size if self.log.exists() else 0
        self.run(command)
        if missing := missing_files(_tail(self.log, before), self.folder):
            raise RunFailed("crashed", "a player lacked a file", missing)

    def note(self, text: str) -> None:
        """Add a line to the log, for what must stay out of the ledger."""
        with self.log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"\n{one_line(text)}\n")

    def _crash(self, reason: str) -> RunFailed:
        named = missing_files(_tail(self.log), self.folder)
        return RunFailed("crashed", reason, named or looked_for(self.folder, has_ended=False))


def _tail(log: Path, start: int = 0) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 20_000, start))
        return file.read().decode(errors="replace")


def last_line(log: Path) -> str:
    """Return the end of a log in brackets, to show on the terminal, or "" if there is none."""
    lines = _tail(log).strip().splitlines() if log.is_file() else []
    return f" ({one_line(lines[-1])[:500].rstrip('.')})" if lines else ""
