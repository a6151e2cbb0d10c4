"""Built-in algorithms and fixed players as trainers: train, measure, and write checkpoints."""

import importlib.util
import math
import sys
import threading
import time
import traceback
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save

from evalkit._errors import InputError
from evalkit._games.agents.players import is_code, parse_player
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.stored import build_policy, save_policy
from evalkit._games.agents.trainer import TRAINERS, Checkpoint, Diverged, Run
from evalkit._games.training.measuring import MeasuredTrainer, Measurer
from evalkit._guard.lock import Job
from evalkit._plan.schema import RunConfig
from evalkit._runner.processes import Launcher, RunFailed
from evalkit._runner.retries import ActiveRun
from evalkit._runner.trainers import Batch, require_versions
from evalkit._runner.working_folder import WorkingFolder
from evalkit._store.files import file_digest, write_atomically
from evalkit._store.receipts import state_name, weights_name


class _BuiltInTrainer(MeasuredTrainer):
    """Trains with evalkit's own code, and records an exception as a crash."""

    def train(self, batch: Batch, folder: WorkingFolder, stop: threading.Event) -> None:
        # A cluster's worker may have another installation than the machine that sent the batch.
        self.require_ready(batch.device)
        require_versions(batch.lock)
        if any(map(is_code, self._players(batch))):
            self._train_in_subprocess(batch, folder, stop)
        else:
            self.train_here(batch, folder.path)

    def _players(self, batch: Batch) -> list[str]:
        """Return the sources of the players that take part in the runs."""
        return [agent.player for agent in batch.lock.design.players_of(self.config).values()]

    def _train_in_subprocess(
        self, batch: Batch, folder: WorkingFolder, stop: threading.Event
    ) -> None:
        """Train in a process that works in `folder`, as the user's players must see no more."""
        first = batch.active_runs()[0]
        environment = folder.environment(batch.folder / job.key for job in batch.jobs)
        launcher = Launcher(folder, environment, first.log, stop)
        try:
            with folder.writing_to(first.output):
                launcher.run_players(folder.call(__name__, batch.to_json()))
        except RunFailed as failure:
            for run in batch.active_runs():
                if failure.missing or run.receipt.outcome in ("running", "crashed"):
                    # Games that a player forfeited for want of a file must not be resumed from.
                    lost: dict[str, Any] = {"rows": [], "files": {}} if failure.missing else {}
                    run.end(failure.outcome, str(failure), missing=failure.missing, **lost)
        batch.require_linked(folder)

    def train_here(self, batch: Batch, root: Path) -> None:
        """Train in this process, with the plan's files in the folder `root`."""
        runs = batch.active_runs()
        try:
            self._train(batch, runs, Measurer(batch.lock, root, self.keeps_exact_rows))
        except (OSError, InputError):
            raise
        except Exception as error:
            for run in runs:
                if run.receipt.outcome == "running":
                    with run.log.open("a", encoding="utf-8") as log:
                        log.write(traceback.format_exc())
                    run.end("crashed", f"it raised {type(error).__name__}")

    @abstractmethod
    def _train(self, batch: Batch, runs: list[ActiveRun], measurer: Measurer) -> None: ...


class PlayerTrainer(_BuiltInTrainer):
    """A fixed player does not learn, so its run is one measurement at step 0."""

    def _train(self, batch: Batch, runs: list[ActiveRun], measurer: Measurer) -> None:
        policy = partial(measurer.player, str(self.config.player))
        for job, run in zip(batch.jobs, runs, strict=True):
            _record(batch, measurer, job, run, policy, None)


class AlgorithmTrainer(_BuiltInTrainer):
    """Drives an `evalkit.Trainer`, resuming each run from the step in its receipt."""

    def __init__(self, config: RunConfig) -> None:
        super().__init__(config)
        self._name = str(config.algorithm)
        self._algorithm = TRAINERS[self._name]()

    @property
    def _settings(self) -> Any:
        return self._algorithm.settings.model_validate(self.config.settings)

    def require_ready(self, device: str) -> None:
        for module in self._algorithm.requires:
            if importlib.util.find_spec(module) is None:
                how = (
                    'In evalkit\'s folder, run: pip install ".[train]"' if module == "torch" else ""
                )
                raise InputError(
                    f'Training "{self._name}" needs {module}, which is not installed. {how}'
                )
        if device != "cpu":
            self._algorithm.require_device(self._settings, device)

    def _players(self, batch: Batch) -> list[str]:
        opponents = self._algorithm.fixed_players(self._settings)
        return [*super()._players(batch), *(parse_player(name).source for name in opponents)]

    def batch_size(self, device: str) -> int:
        return self._algorithm.group_size(self._settings, device)

    def _train(self, batch: Batch, runs: list[ActiveRun], measurer: Measurer) -> None:
        settings, began = self._settings, time.monotonic()
        starts = [
            Run(job.seed, settings, run.receipt.step, _saved_state(run), measurer.root)
            for job, run in zip(batch.jobs, runs, strict=True)
        ]
        for event in self._algorithm.train(measurer.game, starts, batch.device):
            job, run = batch.jobs[event.run], runs[event.run]
            if run.receipt.outcome != "running":
                continue
            if isinstance(event, Diverged):
                run.end("diverged", f"at step {event.step}, {event.reason}")
            else:
                policy = partial(build_policy, measurer.game, event.policy)
                _record(batch, measurer, job, run, policy, event)
            steps = {one.receipt.step for one in runs if one.receipt.outcome == "running"}
            is_late = time.monotonic() - began > (batch.seconds or math.inf)
            if not steps or (is_late and len(steps) == 1):
                return
        raise RuntimeError(f'the trainer "{self._name}" ended before its last step')


def _record(
    batch: Batch,
    measurer: Measurer,
    job: Job,
    run: ActiveRun,
    policy: Callable[[], Policy],
    checkpoint: Checkpoint | None,
) -> None:
    """Measure a policy, save its checkpoint if it has one, and update the run's receipt.

    The receipt is written last, so that a run killed meanwhile resumes from the previous one.
    """
    step, before = checkpoint.step if checkpoint else 0, run.receipt
    values, written = measurer.take(job, step, policy, run.folder)
    divergence = measurer.divergence(step, values)
    is_last = bool(divergence) or step == batch.config.length
    if checkpoint:
        values = checkpoint.diagnostics | values
        written.append(weights_name(step))
        save_policy(run.folder / weights_name(step), measurer.game, checkpoint.policy)
        if not is_last:
            written.append(state_name(step))
            state = {name: array.copy(order="C") for name, array in checkpoint.state.items()}
            write_atomically(run.folder / state_name(step), save(state))
    files = {k: v for k, v in before.files.items() if k != state_name(before.step)}
    files |= {name: file_digest(run.folder / name) for name in written}
    rows = [(step, k, float(v) if math.isfinite(v) else None) for k, v in sorted(values.items())]
    changes: dict[str, Any] = {"step": step, "files": files, "rows": before.rows + rows}
    changes["share"] = 1 / len(batch.jobs)
    if divergence:
        run.end("diverged", divergence, **changes)
    elif is_last:
        run.end("finished", **changes)
    else:
        run.update(**changes)
    if state_name(before.step) not in files:
        (run.folder / state_name(before.step)).unlink(missing_ok=True)


def _saved_state(run: ActiveRun) -> dict[str, Any] | None:
    """Load the state to resume from, if there is one. `open_receipt` has checked its digest."""
    name = state_name(run.receipt.step)
    return load_file(run.folder / name) if name in run.receipt.files else None


if __name__ == "__main__":
    asked = Batch.from_json(Path(sys.argv[1]).read_text(encoding="utf-8"))
    trainer = PlayerTrainer if asked.config.player else AlgorithmTrainer
    try:
        trainer(asked.config).train_here(asked, Path.cwd())
    except InputError as error:
        sys.exit(str(error))
