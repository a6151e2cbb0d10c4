"""A run's folder while it trains, with one receipt for its first try and one for each retry.

A folder needs no ledger and no other folder, so the same code serves this machine, a cluster's
array job and a Dask worker.
"""

import platform
import secrets
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from evalkit._guard.lock import Job
from evalkit._guard.study import Study
from evalkit._runner.environment import game_library, gpu, own_packages
from evalkit._store.files import digest, file_digest
from evalkit._store.receipts import FINAL, Outcome, Receipt, read_receipts, state_name
from evalkit._store.sealed import Damaged, now
from evalkit._version import VERSION


class ActiveRun:
    """A run in progress: its folder, and the newest receipt there, which the worker updates."""

    def __init__(
        self, folder: Path, game: str | None, device: str, changed_data: Callable[[], list[str]]
    ) -> None:
        self.folder = folder
        self.receipt = read_receipts(folder)[-1]
        self._game, self._device = game, device
        self._changed_data = changed_data
        self._note_changed_data()
        self._since = time.monotonic()

    def _note_changed_data(self) -> None:
        changed = sorted({*self.receipt.changed_data, *self._changed_data()})
        self.receipt = self.receipt.model_copy(update={"changed_data": changed})

    @property
    def log(self) -> Path:
        return log_path(self.folder, self.receipt)

    @cached_property
    def output(self) -> Path:
        """The absolute path of the folder that the user's trainer is given as ``{out}``."""
        return output_path(self.folder, self.receipt).resolve()

    def update(self, *, share: float = 1.0, **changes: Any) -> None:
        """Write the receipt. `share` is this run's part of the time since the last update."""
        elapsed, self._since = time.monotonic() - self._since, time.monotonic()
        changes["seconds"] = round(self.receipt.seconds + share * elapsed, 3)
        library = game_library(self._game, changes.get("packages", {}))
        changes["platform"] = this_platform() | library | {"device": self._device}
        self.receipt = self.receipt.model_copy(update=changes)
        self.receipt.write(self.receipt.path(self.folder))

    def end(self, outcome: Outcome, reason: str = "", **changes: Any) -> None:
        self._note_changed_data()
        if outcome in FINAL and "packages" not in changes:
            changes["packages"] = own_packages()
        self.update(outcome=outcome, reason=reason[:1000], ended=now(), **changes)


def log_path(folder: Path, receipt: Receipt) -> Path:
    return folder / f"log.{receipt.number}.txt"


def output_path(folder: Path, receipt: Receipt) -> Path:
    return folder / f"output.{receipt.took_over or receipt.number}"


def output_digest(out: Path) -> str:
    """Return a digest of the names and contents of the files in a run's output folder."""
    files = (path for path in out.rglob("*") if path.is_file())
    return digest({path.relative_to(out).as_posix(): file_digest(path) for path in files})


def close_receipts(folder: Path, reason: str = "it was stopped or killed") -> list[Receipt]:
    """Return the folder's receipts, after marking a running one as interrupted.

    Call this only when the run's worker is known to be gone.
    """
    receipts = read_receipts(folder)
    if receipts and (last := receipts[-1]).outcome == "running":
        gone = {"outcome": "interrupted", "reason": reason, "ended": now()}
        receipts[-1] = last.model_copy(update=gone)
        receipts[-1].write(last.path(folder))
    return receipts


def open_receipt(folder: Path, study: Study, job: Job, batch: Sequence[int] = ()) -> Receipt:
    """Write and return the receipt of a run's first try or next retry.

    A retry resumes from the last checkpoint if its files are intact. If the run has already
    finished or diverged, that receipt is returned and nothing is written. `batch` has the seeds of
    the run's process.
    """
    receipts = close_receipts(folder)
    if any((receipt.study, receipt.run) != (study.id, job.key) for receipt in receipts):
        raise Damaged(f"{folder} holds another study's run.")
    if done := next((receipt for receipt in receipts if receipt.outcome in FINAL), None):
        return done
    kept: dict[str, Any] = {"batch": list(batch)}
    if receipts:
        last = receipts[-1]
        kept["earlier"] = [*last.earlier, last.id]
        if state_name(last.step) in last.files and not altered_files(folder, last):
            kept |= last.model_dump(include={"step", "files", "rows", "seconds", "changed_data"})
            kept["resumed_from"] = last.step
        own, number = study.lock.run_config(job).own, last.took_over or last.number
        if _can_reread(folder, last, study):
            kept |= last.model_dump(include={"batch", "changed_data", "packages"})
            kept |= {"took_over": number, "rereads": True}
        elif own and own.resume and last.batch == kept["batch"] and not last.unread:
            kept["took_over"] = number if output_path(folder, last).is_dir() else 0
    receipt = Receipt(
        study=study.id,
        run=job.key,
        amendments=len(study.locks) - 1,
        id=secrets.token_hex(8),
        started=now(),
        **kept,
    )
    receipt.write(receipt.path(folder))
    return receipt


def _can_reread(folder: Path, last: Receipt, study: Study) -> bool:
    """Whether a run's unread output is intact, and only the plan has changed since it was made."""
    if not last.unread or last.amendments >= len(study.locks) - 1:
        return False
    then, now = study.locks[last.amendments], study.lock
    is_same_code = (then.files, then.data) == (now.files, now.data)
    return is_same_code and output_digest(output_path(folder, last)) == last.unread


def altered_files(folder: Path, receipt: Receipt) -> list[str]:
    return [
        name
        for name, digest in receipt.files.items()
        if not (folder / name).is_file() or file_digest(folder / name) != digest
    ]


@cache
def this_platform() -> dict[str, str]:
    """Return the versions and hardware that decide whether a run can be repeated bit for bit."""
    found = {
        "evalkit": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": platform.processor(),
    }
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        lines = (line.partition(":") for line in cpuinfo.read_text().splitlines())
        facts = {key.strip(): value.strip() for key, _, value in lines}
        found["processor"] = f"{facts.get('model name', '')}, model {facts.get('model', '?')}"
    for package in ("numpy", "numba", "torch"):
        for distribution in metadata.distributions(name=package):
            found.setdefault(package, distribution.version)
    return found | gpu()
