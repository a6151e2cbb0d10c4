"""The user's own command or function as a trainer: run it, then read what it wrote."""

import json
import os
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.lock import Job
from evalkit._plan.placeholders import command_for
from evalkit._plan.schema import Plan, RunConfig
from evalkit._runner.environment import is_python, trainer_packages
from evalkit._runner.launching import find_program
from evalkit._runner.own_output import read_output
from evalkit._runner.processes import Launcher, RunFailed
from evalkit._runner.retries import ActiveRun
from evalkit._runner.trainers import Batch, BatchTrainer
from evalkit._runner.working_folder import WorkingFolder
from evalkit._store.rows import Row


@dataclass(frozen=True)
class RunResult:
    rows: list[Row]
    #: Why the run diverged, or None if it finished.
    divergence: str | None = None
    #: The digests of the files that were written to the run's folder, by name.
    files: dict[str, str] = field(default_factory=dict)


class CommandTrainer(BatchTrainer):
    """Runs a plan's ``command``, or its ``function`` through `evalkit._runner.call`."""

    uses_subprocess = True

    def __init__(self, config: RunConfig) -> None:
        super().__init__(config)
        assert config.own is not None
        self.own = config.own

    def train(self, batch: Batch, folder: WorkingFolder, stop: threading.Event) -> None:
        (job,), (run,) = batch.jobs, batch.active_runs()
        run.output.mkdir(exist_ok=True)
        command = [folder.redirect(word, run.output) for word in self._command(job, run.output)]
        command[0], path = find_program(folder.program(command[0]))
        environment = folder.environment([run.folder]) | {"PATH": path}
        if batch.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = batch.gpu
        packages = trainer_packages(command[0], folder.path, os.environ | {"PATH": path})
        if not is_python(command[0]):
            folder = folder.for_script()
        launcher = Launcher(folder, environment, run.log, stop)
        try:
            with folder.writing_to(run.output):
                launcher.run(command, self.own.timeout)
            result = self.collect(batch, job, run, launcher)
        except RunFailed as failure:
            run.end(failure.outcome, str(failure), missing=failure.missing)
            return
        batch.require_linked(folder)
        run.end(
            "diverged" if result.divergence else "finished",
            result.divergence or "",
            rows=result.rows,
            step=result.rows[-1][0] if result.rows else 0,
            files=result.files,
            packages=packages,
        )

    def collect(self, batch: Batch, job: Job, run: ActiveRun, launcher: Launcher) -> RunResult:
        """Return the result of a run whose process has exited cleanly, or raise `RunFailed`."""
        return self.read_logs(batch.lock.design, job, run.output, launcher)

    def read_logs(self, plan: Plan, job: Job, out: Path, launcher: Launcher) -> RunResult:
        """Read the plan's series from the folder `out`, or raise `RunFailed`."""
        try:
            return RunResult(*read_output(out, self.own.output, plan, self.config, job.task))
        except InputError as error:
            why = str(error).replace(str(out), "{out}")
            launcher.note(why)
            raise RunFailed("crashed", "its output is not valid") from None

    def _command(self, job: Job, out: Path) -> list[str]:
        if self.own.command:
            return command_for(self.own, job.arm, job.seed, job.task, str(out))
        arguments = {"arm": job.arm, "seed": job.seed, "task": job.task, "out": str(out)}
        arguments |= {"params": self.own.params, "steps": self.own.length}
        caller = [sys.executable, "-m", "evalkit._runner.call"]
        return [*caller, str(self.own.function), json.dumps(arguments)]
