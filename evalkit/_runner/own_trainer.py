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
from evalkit._runner.environment import trainer_packages
from evalkit._runner.launching import find_program
from evalkit._runner.own_output import read_output
from evalkit._runner.processes import Launcher, RunFailed
from evalkit._runner.retries import ActiveRun
from evalkit._runner.sealed_tree import redirect_command
from evalkit._runner.trainers import Batch, BatchTrainer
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

    def train(self, batch: Batch, stop: threading.Event) -> None:
        (job,), (run,) = batch.jobs, batch.active_runs()
        run.output.mkdir(exist_ok=True)
        command = self._command(job, str(run.output))
        command[0], path = find_program(command[0])
        environment = os.environ | {"PATH": path}
        if batch.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = batch.gpu
        packages = trainer_packages(command[0], batch.workspace or batch.root, environment)
        if batch.workspace:
            command, more = redirect_command(command, batch.lock, batch.workspace, batch.root)
            environment |= more
        launcher = Launcher(batch.root, environment, run.log, stop)
        try:
            launcher.run(command, self.own.timeout)
            result = self.collect(batch, job, run, launcher)
        except RunFailed as failure:
            batch.require_pinned()
            run.end(failure.outcome, str(failure))
            return
        # The process may have read a pinned file at any time, so the files are checked again.
        batch.require_pinned()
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
        return self.read_logs(batch.lock.design, job, run.output)

    def read_logs(self, plan: Plan, job: Job, out: Path) -> RunResult:
        """Read the plan's series from the folder `out`, or raise `RunFailed`."""
        try:
            return RunResult(*read_output(out, self.own.output, plan, self.config, job.task))
        except InputError as error:
            why = str(error).replace(str(out), "{out}")
            raise RunFailed("crashed", f"its output is not valid: {why}") from None

    def _command(self, job: Job, out: str) -> list[str]:
        if self.own.command:
            return command_for(self.own, job.arm, job.seed, job.task, out)
        arguments = {"arm": job.arm, "seed": job.seed, "task": job.task, "out": out}
        arguments |= {"params": self.own.params, "steps": self.own.length}
        caller = [sys.executable, "-m", "evalkit._runner.call"]
        return [*caller, str(self.own.function), json.dumps(arguments)]
