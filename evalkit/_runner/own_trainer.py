"""The user's own command or function as a trainer: run it, then read what it wrote."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._guard.lock import Job
from evalkit._plan.placeholders import command_for
from evalkit._plan.schema import Plan, RunConfig
from evalkit._runner.environment import is_python, trainer_packages
from evalkit._runner.item_output import read_items
from evalkit._runner.launching import find_program
from evalkit._runner.own_output import RunResult, read_output
from evalkit._runner.processes import Launcher, RunFailed, Unreadable
from evalkit._runner.retries import ActiveRun, output_digest
from evalkit._runner.trainers import Batch, BatchTrainer
from evalkit._runner.working_folder import WorkingFolder
from evalkit._runner.written_files import give_back

#: As long as SLURM waits between SIGTERM and SIGKILL by default.
GRACE_SECONDS = 30.0


class CommandTrainer(BatchTrainer):
    """Runs a plan's ``command``, or its ``function`` through `evalkit._runner.call`."""

    uses_subprocess = True

    def __init__(self, config: RunConfig) -> None:
        super().__init__(config)
        assert config.own is not None
        self.own = config.own

    def train(self, batch: Batch, folder: WorkingFolder, stop: threading.Event) -> None:
        runs = dict(zip(batch.jobs, batch.active_runs(), strict=True))
        environment = folder.environment(run.folder for run in runs.values())
        if batch.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = batch.gpu
        packages = {}
        if untrained := {job: run for job, run in runs.items() if not run.receipt.rereads}:
            (job, first), share = next(iter(untrained.items())), 1 / len(untrained)
            first.output.mkdir(exist_ok=True)
            words = self._command(job, first.receipt.batch or [job.seed], first.output)
            command = [folder.redirect(word, first.output) for word in words]
            command[0], environment["PATH"] = find_program(folder.program(command[0]))
            packages = trainer_packages(command[0], folder.path, environment["PATH"])
            if not is_python(command[0]):
                folder = folder.for_script()
            give_back(folder.path, first.output)
            grace = GRACE_SECONDS if self.own.grace is None else self.own.grace
            try:
                with folder.writing_to(first.output):
                    Launcher(folder, environment, first.log, stop).run(
                        command, self.own.timeout, grace
                    )
            except RunFailed as failure:
                for job, run in untrained.items():
                    if run is not first:
                        _link(first.log, run.log)
                    runs.pop(job).end(
                        failure.outcome, str(failure), missing=failure.missing, share=share
                    )
            else:
                batch.require_linked(folder)
                _share_output(first, untrained)
        for job, run in runs.items():
            facts: dict[str, Any] = {
                "packages": run.receipt.packages or packages,
                "share": 1 / len(runs),
            }
            try:
                result = self.collect(batch, job, run, Launcher(folder, environment, run.log, stop))
            except RunFailed as failure:
                unread = output_digest(run.output) if isinstance(failure, Unreadable) else ""
                run.end(
                    failure.outcome, str(failure), missing=failure.missing, unread=unread, **facts
                )
                continue
            run.end(
                "diverged" if result.divergence else "finished",
                result.divergence or "",
                rows=result.rows,
                step=result.rows[-1][0] if result.rows else 0,
                files=result.files,
                log_end=result.log_end,
                **facts,
            )

    def collect(self, batch: Batch, job: Job, run: ActiveRun, launcher: Launcher) -> RunResult:
        """Return the result of a run whose process has exited cleanly, or raise `RunFailed`."""
        return self.read_logs(batch.lock.design, job, run, launcher)

    def read_logs(self, plan: Plan, job: Job, run: ActiveRun, launcher: Launcher) -> RunResult:
        """Read the plan's series from what the run wrote, or raise `Unreadable`."""
        out = run.output
        try:
            if plan.has_items:
                own = out / str(job.seed) if run.receipt.batch else out
                return RunResult(*read_items(own, run.folder, self.own.output, plan, self.config))
            return read_output(out, plan, self.config, job.task, job.seed, run.receipt.batch)
        except InputError as error:
            launcher.note(str(error).replace(str(out), "{out}"))
            raise Unreadable from None

    def _command(self, job: Job, seeds: list[int], out: Path) -> list[str]:
        if self.own.command:
            return command_for(self.own, job.arm, seeds, job.task, str(out))
        arguments: dict[str, Any] = {"arm": job.arm, "task": job.task, "out": str(out)}
        arguments |= {"seeds": seeds} if self.own.seeds_per_process else {"seed": job.seed}
        arguments |= {"params": self.own.params, "steps": self.own.length}
        caller = [sys.executable, "-m", "evalkit._runner.call"]
        return [*caller, str(self.own.function), json.dumps(arguments)]


def _share_output(first: ActiveRun, runs: dict[Job, ActiveRun]) -> None:
    """Give each run of a process what it wrote for that seed, and what it wrote for all seeds."""
    for job, run in runs.items():
        if run is not first:
            others = {str(seed) for seed in first.receipt.batch} - {str(job.seed)}
            shutil.rmtree(run.output, ignore_errors=True)
            shutil.copytree(
                first.output,
                run.output,
                symlinks=True,
                ignore=lambda here, _, others=others: others if Path(here) == first.output else (),  # type: ignore[misc]
                copy_function=_link,
            )


def _link(source: str | Path, target: str | Path) -> None:
    """Make a second name for a file, or a copy where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
