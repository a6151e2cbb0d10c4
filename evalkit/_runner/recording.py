"""Copying receipts into the ledger and the results. Nothing else writes a run's results."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalkit._errors import GuardError
from evalkit._guard.events import Ended, Started
from evalkit._guard.logged_secrets import files_of_secrets, remember
from evalkit._guard.shape import shape_problems
from evalkit._guard.study import Attempt, Study
from evalkit._guard.traces import Trace, leave_trace
from evalkit._plan.credentials import known_secrets
from evalkit._runner.retries import altered_files, log_path, output_path
from evalkit._store.files import digest, file_digest, replacing, write_json
from evalkit._store.git_rules import keep_results
from evalkit._store.receipts import FINAL, Receipt
from evalkit._store.rows import values_digest, write_rows
from evalkit._store.sealed import Record

#: A receipt, and the run's folder that it lies in.
Found = tuple[Path, Receipt]


class Recorder:
    def __init__(self, study: Study) -> None:
        self._study, self._paths, self._jobs = study, study.paths, study.all_jobs
        self._has_git_rules = False
        # A key may be replaced while a run that has printed it is still training.
        self._files_of_secrets = files_of_secrets(study)
        self._secrets = known_secrets(self._files_of_secrets)

    def check(self, folder: Path, receipt: Receipt) -> None:
        """Raise unless the receipt is of one of this study's runs, with its files as written."""
        place = receipt.path(folder)
        if receipt.study != self._study.id:
            raise GuardError(f"{place} is from another study. Nothing was ingested.")
        if receipt.run not in self._jobs or receipt.amendments >= len(self._study.locks):
            raise GuardError(f"{place} is of a run that {self._study.name} has not registered.")
        if self._study.is_premature(self._jobs[receipt.run][0].seed, receipt.amendments):
            raise GuardError(
                f"{place} is of the confirmation, and no settings are chosen yet. Ingest the "
                "trials first, from a folder that holds only them."
            )
        if receipt.outcome not in FINAL or self._is_recorded(receipt):
            return
        job, lock = self._jobs[receipt.run]
        problems = [f"{name} is missing or altered." for name in altered_files(folder, receipt)]
        if receipt.outcome == "finished":
            problems += (
                text for _, text in shape_problems(receipt.rows, lock.design, lock.run_config(job))
            )
        if problems:
            raise GuardError(f"{place}: {problems[0]} Copy the run's folder again.")

    def record(self, found: Iterable[Found], *, ingested: bool = False) -> list[Receipt]:
        """Add to the ledger the receipts that it lacks, in the order in which they ended.

        Return those whose end was newly recorded.
        """
        found = sorted(found, key=lambda one: (one[1].ended is None, one[1].ended, one[1].number))
        present, ended = {receipt.id for _, receipt in found}, []
        for folder, receipt in found:
            for lost in receipt.earlier:
                if lost not in present and self._attempt(receipt.run, lost) is None:
                    self._start(
                        receipt.model_copy(update={"id": lost, "resumed_from": 0}), ingested
                    )
                    self.close(receipt.run, lost, "deleted", "its receipt was deleted")
            if self._attempt(receipt.run, receipt.id) is None:
                self._start(receipt, ingested)
            if receipt.outcome != "running" and not self._is_recorded(receipt):
                self._end(folder, receipt)
                ended.append(receipt)
                if not ingested:
                    leave_trace(self._study, receipt, self._jobs[receipt.run][0].seed)
        return ended

    def close(self, run: str, id: str, outcome: Any, reason: str, **more: Any) -> None:
        """Record the outcome of the try of `run` whose receipt has this `id`."""
        attempt = self._attempt(run, id)
        assert attempt is not None
        number = attempt.started.attempt
        self._study.append(Ended(run=run, attempt=number, outcome=outcome, reason=reason, **more))

    def withheld(self, trace: Trace) -> None:
        """Record that an earlier try finished with other numbers, of which only `trace` remains."""
        facts = trace.model_dump(include={"study", "run", "id", "started"})
        amendments = min(trace.amendments, len(self._study.locks) - 1)
        self._start(Receipt(**facts, amendments=amendments), ingested=False)
        reason = "it finished first, with other numbers, and was never recorded"
        self.close(trace.run, trace.id, "withheld", reason, ended=trace.ended)

    def _platform(self, receipt: Receipt) -> dict[str, str]:
        """Return the receipt's platform, with a digest in place of its list of packages.

        Each distinct list is stored once, in a file that the digest names.
        """
        if not receipt.packages:
            return receipt.platform
        key = digest(receipt.packages)[:16]
        if not (path := self._paths.environment(key)).exists():
            write_json(path, {"format": 1, "packages": receipt.packages})
        return receipt.platform | {"packages": key}

    def _attempt(self, run: str, id: str) -> Attempt | None:
        return next((a for a in self._study.attempts.get(run, ()) if a.started.id == id), None)

    def _is_recorded(self, receipt: Receipt) -> bool:
        attempt = self._attempt(receipt.run, receipt.id)
        return attempt is not None and attempt.ended is not None

    def _start(self, receipt: Receipt, ingested: bool) -> None:
        if not self._has_git_rules:
            keep_results(self._paths)
            self._has_git_rules = True
        job, _ = self._jobs[receipt.run]
        number = len(self._study.attempts.get(job.key, ())) + 1
        own = receipt.model_dump(include={"run", "id", "amendments", "started", "resumed_from"})
        own |= {"ingested": True} if ingested else {}
        self._study.append(
            Started(arm=job.arm, seed=job.seed, task=job.task, attempt=number, **own)
        )

    def _end(self, folder: Path, receipt: Receipt) -> None:
        attempt = self._attempt(receipt.run, receipt.id)
        assert attempt is not None
        number = attempt.started.attempt
        if (log := log_path(folder, receipt)).is_file() and log.stat().st_size:
            _copy(log, self._paths.log(receipt.run, number))
        self._secrets |= known_secrets(filter(Path.is_file, self._files_of_secrets))
        remember(self._paths.results / "logs", [log], self._secrets)
        written = output_path(folder, receipt).rglob("*")
        remember(self._paths.results / "output", written, self._secrets)
        more: Record = {"ended": receipt.ended, "seconds": receipt.seconds}
        more |= receipt.model_dump(
            include={"missing", "changed_data", "unread", "log_end"}, exclude_defaults=True
        )
        if (
            len(receipt.batch) > 1
            and receipt.outcome in ("crashed", "timeout")
            and not receipt.unread
        ):
            more["shared"] = True
        if receipt.outcome in FINAL:
            more["values"] = values_digest(receipt.rows)
            if self._study.counted(receipt.run) is None:
                more |= self._store(folder, receipt, number)
        self.close(receipt.run, receipt.id, receipt.outcome, receipt.reason, **more)

    def _store(self, folder: Path, receipt: Receipt, attempt: int) -> Record:
        """Copy a finished run's rows and files into the results, and return their digests."""
        job, paths = self._jobs[receipt.run][0], self._paths
        files = {k: v for k, v in receipt.files.items() if not k.startswith("state/")}
        shutil.rmtree(paths.results / "raw" / job.key, ignore_errors=True)
        for name in files:
            _copy(folder / name, paths.run_file(job.key, name))
        labels = {"arm": job.arm, "seed": job.seed, "task": job.task, "attempt": attempt}
        lock = self._study.locks[receipt.amendments]
        origin = {"study": self._study.id, "digest": lock.digest, "run": job.key}
        write_rows(paths.rows(job.key), receipt.rows, labels, origin)
        kept = {"rows": [], "files": files, "packages": {}, "platform": self._platform(receipt)}
        receipt.model_copy(update=kept).write(paths.receipt(job.key))
        return {
            "rows": file_digest(paths.rows(job.key)),
            "receipt": file_digest(paths.receipt(job.key)),
        }


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        shutil.copyfile(source, scratch)
