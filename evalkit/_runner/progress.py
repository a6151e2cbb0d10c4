"""A study's progress and the time left. No score is ever shown."""

import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from evalkit._guard.events import Ended
from evalkit._guard.study import Study
from evalkit._runner.missing_files import advice
from evalkit._runner.processes import last_line
from evalkit._store.git_rules import git_hazards
from evalkit._store.receipts import Receipt
from evalkit._text.numerals import duration
from evalkit._text.printing import Printed


@dataclass(frozen=True, repr=False)
class RunProgress(Printed):
    """Where a study stands after `run` or `ingest`."""

    name: str
    state: str
    done: int
    runs: int
    #: False if runs failed, or the study did.
    ok: bool
    #: Each run that is still unfinished after its retries, or that diverged, and why.
    failures: tuple[str, ...] = ()
    #: Whether settings are still to be chosen.
    tuning: bool = False
    #: The rules by which git would drop or corrupt the record.
    warnings: tuple[str, ...] = ()

    def _text(self) -> str:
        advice = {
            "finished": f"Next: evalkit analyze {self.name}, or evalkit report {self.name}",
            "failed": "Runs diverged, and under the registered rule that fails the study.",
        }.get(self.state, f"To go on: evalkit run {self.name}")
        if self.tuning and self.state == "failed":
            advice = (
                "Every trial of an arm diverged, so it has no setting to confirm. Change its "
                f'search, then: evalkit amend {self.name} --reason "..."'
            )
        lines = [f"{self.name}: {self.done} of {self.runs} runs done."]
        lines += (f"  {failure}" for failure in self.failures)
        return "\n".join([*lines, *(f"Warning: {one}" for one in self.warnings), advice])


def why_it_ended(end: Ended | Receipt, log: Path, study: Study) -> str:
    """Explain a run's end for the terminal, which unlike the ledger may quote its log."""
    why = f"{end.reason.rstrip('.')}{last_line(log) if end.outcome == 'crashed' else ''}."
    if end.missing:
        why += " " + advice(end.missing, study)
    return why


def advice_on_unread(name: str) -> str:
    return (
        f'If the plan is at fault, correct it and run `evalkit amend {name} --reason "..."`. The '
        "output is then read again, with no new training. Without an amendment, the run is trained "
        "again."
    )


def progress_of(study: Study, *, must_finish: bool) -> RunProgress:
    sample, failures, unread = study.sample(), [], []
    jobs = sample.diverged + sample.due
    if sample.is_tuning and sample.failed:
        jobs = [job for job in sample.trials if study.outcome(job.key) == "diverged"] + jobs
    for job in jobs:
        if ends := [a.ended for a in study.attempts.get(job.key, ()) if a.ended]:
            last = study.counted(job.key) or ends[-1]
            log = study.paths.log(job.key, last.attempt)
            where = f" See {study.paths.shown(log)}" if log.exists() else ""
            why = why_it_ended(last, log, study)
            failures.append(f"{job}: {last.outcome}: {why}{where}")
            if last.unread and not study.outcome(job.key):
                unread.append(job.key)
    if unread:
        is_here = (study.paths.results / "work" / unread[0]).is_dir()
        kept = f"results/{study.name}/work/" if is_here else "the folder that its job wrote to"
        failures.append(f"What could not be read is kept in {kept}. {advice_on_unread(study.name)}")
    ok = study.state == "finished" if must_finish else study.state != "failed"
    return RunProgress(
        study.name,
        study.state,
        sample.done,
        sample.runs,
        ok,
        tuple(failures),
        sample.is_tuning,
        tuple(git_hazards(study.paths)),
    )


class Meter:
    """Shows a progress bar on a terminal, and elsewhere prints a line at most every ten seconds.

    The time left comes from the workers' seconds per run, timed between checkpoints. A new worker
    starts up and compiles before its first checkpoint, so that stretch is not timed.
    """

    def __init__(self, name: str, bar: Progress) -> None:
        self._name, self._bar, self._task = name, bar, bar.add_task("", total=1.0)
        #: For each batch under way, when it was last timed and its progress then, in runs.
        self._batches: dict[Hashable, tuple[float | None, float]] = {}
        self._seconds = self._runs = 0.0
        self._last_printed = (-math.inf, -1)

    def begin(self, batch: Hashable, part: float, *, is_warm: bool) -> None:
        """Start following a batch that has `part` runs' worth of steps done. Only a warm worker is
        timed from now.
        """
        self._batches[batch] = time.monotonic() if is_warm else None, part

    def advance(self, batch: Hashable, part: float) -> None:
        now, (since, before) = time.monotonic(), self._batches[batch]
        if part > before:
            self._batches[batch] = now, part
            if since is not None:
                self._seconds += now - since
                self._runs += part - before

    def end(self, batch: Hashable, done: int) -> None:
        self.advance(batch, done)
        del self._batches[batch]

    def show(self, done: int, runs: int) -> None:
        now, reached = time.monotonic(), done + sum(part for _, part in self._batches.values())
        text = f"{self._name}: {done} of {runs} runs"
        if self._runs and reached < runs:
            left = self._seconds / self._runs * (runs - reached) / len(self._batches)
            text += f", about {duration(left)} left"
        self._bar.update(self._task, completed=reached / runs, description=text)
        if self._bar.disable and done != self._last_printed[1] and now - self._last_printed[0] > 10:
            self._last_printed = now, done
            self._bar.console.print(text, markup=False, highlight=False)


@contextmanager
def meter(name: str, visible: bool) -> Iterator[Meter]:
    console = Console(stderr=True, quiet=not visible)
    parts = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    is_live = console.is_terminal or console.is_jupyter
    with Progress(*parts, console=console, transient=True, disable=not is_live) as bar:
        yield Meter(name, bar)
