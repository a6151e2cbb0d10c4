"""The interface between the runner and whatever makes a run: a command, algorithm or player."""

import json
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from evalkit._errors import GuardError, InputError
from evalkit._guard.lock import Job, Lock
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.study import Study
from evalkit._plan.data import changed_data
from evalkit._plan.pinned import digests, training_versions
from evalkit._plan.schema import RunConfig
from evalkit._registry import Registry
from evalkit._runner.retries import ActiveRun
from evalkit._runner.working_folder import WorkingFolder, working_folder
from evalkit._store.rows import Row

_PLACES = ("workspace", "code", "folder")


@dataclass(frozen=True)
class Batch:
    """Runs that share a run config and go to one worker. Each has a receipt that is "running"."""

    lock: Lock
    jobs: list[Job]
    #: The workspace's absolute path, where the plan's data is.
    workspace: Path
    #: Where the pinned files are found: the workspace, or the copy that a Dask worker was sent.
    code: Path
    #: The folder that holds one folder for each run.
    folder: Path
    device: str = "cpu"
    #: A trainer that can resume returns at the first checkpoint after this long.
    seconds: float | None = None
    #: The value of CUDA_VISIBLE_DEVICES for a trainer's subprocess.
    gpu: str | None = None
    #: A workspace file from before this time fails a run that looks for it. None stands for now.
    must_predate: float | None = None

    @property
    def config(self) -> RunConfig:
        return self.lock.run_config(self.jobs[0])

    def active_runs(self) -> list[ActiveRun]:
        """Open the newest receipt of each job, in the order of `jobs`."""
        game, changed = self.lock.design.game, partial(changed_data, self.workspace, self.lock.data)
        return [ActiveRun(self.folder / job.key, game, self.device, changed) for job in self.jobs]

    def require_linked(self, folder: WorkingFolder) -> None:
        """Raise `GuardError` if a pinned file that was too large to copy has changed."""
        code = SealedCode(self.code, self.lock)
        for name in folder.linked & code.files.keys():
            code.source(name)

    def to_json(self) -> str:
        """Return the batch as text, for another process."""
        places = {name: str(getattr(self, name)) for name in _PLACES}
        jobs = [asdict(job) for job in self.jobs]
        return json.dumps(vars(self) | places | {"lock": self.lock.record(), "jobs": jobs})

    @classmethod
    def from_json(cls, text: str) -> "Batch":
        content = json.loads(text)
        content |= {name: Path(content[name]) for name in _PLACES}
        content["jobs"] = [Job(**job) for job in content["jobs"]]
        return cls(**content | {"lock": Lock.model_validate(content["lock"])})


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
    def train(self, batch: Batch, folder: WorkingFolder, stop: threading.Event) -> None:
        """Train the batch's runs in `folder`, and write each outcome to its receipt.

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
    code, names = SealedCode(batch.code, batch.lock), digests(batch.lock.pins(batch.config))
    cutoff = batch.must_predate or time.time()
    with working_folder(code, names, batch.workspace, batch.lock.data, cutoff) as folder:
        trainer_for(batch.config).train(batch, folder, stop or threading.Event())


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
