"""The interface between the runner and whatever makes a run: a command, algorithm or player."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from evalkit._errors import GuardError, InputError
from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._plan.pinned import changed_files, training_versions
from evalkit._plan.schema import RunConfig
from evalkit._registry import Registry
from evalkit._runner.retries import ActiveRun
from evalkit._store.rows import Row


@dataclass(frozen=True)
class Batch:
    """Runs that share a run config and go to one worker. Each has a receipt that is "running"."""

    lock: Lock
    jobs: list[Job]
    #: The folder in which the plan's code runs.
    root: Path
    #: The folder that holds one folder for each run.
    folder: Path
    device: str = "cpu"
    #: A trainer that can resume returns at the first checkpoint after this long.
    seconds: float | None = None
    #: The workspace, if `root` is a sealed copy of it.
    workspace: Path | None = None
    #: The value of CUDA_VISIBLE_DEVICES for a trainer's subprocess.
    gpu: str | None = None

    @property
    def config(self) -> RunConfig:
        return self.lock.run_config(self.jobs[0])

    def active_runs(self) -> list[ActiveRun]:
        """Open the newest receipt of each job, in the order of `jobs`."""
        game = self.lock.design.game
        return [ActiveRun(self.folder / job.key, game, self.device) for job in self.jobs]

    def require_pinned(self) -> None:
        """Raise `GuardError` if a pinned file in `root` is not the registered one."""
        if changes := changed_files(self.root, self.lock.pins(self.config)):
            name = self.lock.name
            raise GuardError(
                f"The pinned file {changes[0]} while {name} was running, so that attempt "
                f"does not count. To go on as registered: evalkit run {name} --sealed"
            )


class BatchTrainer(ABC):
    """Makes the runs of one run config. There is a subclass for each `RunKind`."""

    #: True if `train` starts a process and waits for it. The runner then calls it from a thread,
    #: by default for one batch at a time, since the process may want the whole machine.
    uses_subprocess: ClassVar[bool] = False

    def __init__(self, config: RunConfig) -> None:
        self.config = config

    def require_ready(self, device: str) -> None:  # noqa: B027
        """Raise `InputError` if this installation cannot train on `device`."""

    def batch_size(self, device: str) -> int:
        """Return the largest number of runs that `train` should be given at once."""
        return 1

    @abstractmethod
    def train(self, batch: Batch, stop: threading.Event) -> None:
        """Train the batch's runs, and write each outcome to its receipt.

        `stop` is set when the user interrupts. An error that is not the run's fault, such as a
        full disk, is raised instead of recorded, so that the run can resume.
        """

    def check_raw_rows(
        self, study: Study, job: Job, rows: list[Row], tolerance: float
    ) -> Iterator[str]:
        """Describe each stored value of a run that differs from what its raw rows give."""
        return iter(())


_BATCH_TRAINERS: Registry[type[BatchTrainer]] = Registry(
    "batch trainer",
    "batch trainers",
    {"own": "evalkit._runner.own_trainer:CommandTrainer"},
    plug_ins=False,
)


def trainer_for(config: RunConfig) -> BatchTrainer:
    return _BATCH_TRAINERS[config.kind](config)


def train_batch(batch: Batch, stop: threading.Event | None = None) -> None:
    """Train a batch in this process. Every kind of worker calls this."""
    batch.require_pinned()
    trainer_for(batch.config).train(batch, stop or threading.Event())


def require_ready(lock: Lock, device: str) -> None:
    """Raise unless this installation can run the whole plan as it was registered.

    Call it before any run begins: an amendment after that makes the study exploratory.
    """
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f'There is no device "{device}". Use "cpu", "cuda" or "cuda:N".')
    for config in lock.design.run_configs:
        trainer_for(config).require_ready(device)
    require_versions(lock)


def require_versions(lock: Lock) -> None:
    """Raise `GuardError` if a game, trainer, measure or player is not the registered version."""
    for part, version in training_versions(lock.design).items():
        if lock.versions.get(part) != version:
            raise GuardError(
                f"{lock.name} was registered with version {lock.versions.get(part)} of the {part}, "
                f"and this is version {version}. Install evalkit {lock.evalkit}, or record the "
                f'change: evalkit amend {lock.name} --reason "..."'
            )
