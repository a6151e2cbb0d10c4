"""A worker's part with a built-in trainer or a fixed player: train, measure, checkpoint."""

import math
import time
from typing import Any

from safetensors.numpy import load_file, save

from evalkit._games.agents.policy import Policy
from evalkit._games.agents.stored import build_policy, save_policy
from evalkit._games.agents.trainer import TRAINERS, Checkpoint, Diverged, Run
from evalkit._guard.lock import Job
from evalkit._runner.attempts import Batch, OpenAttempt
from evalkit._runner.measuring import Measuring
from evalkit._store.files import file_digest, write_atomically
from evalkit._store.receipts import state_name, weights_name


class BatchTraining:
    """One order's runs, from where their receipts stand."""

    def __init__(self, order: Batch, attempts: list[OpenAttempt]) -> None:
        self._order, self._attempts = order, attempts
        self._recipe = order.lock.recipe(order.jobs[0])
        self._measuring = Measuring(order.lock, order.root)
        self._game = self._measuring.game

    def carry_on(self) -> None:
        if self._recipe.algorithm is None:
            for job, attempt in zip(self._order.jobs, self._attempts, strict=True):
                self._record(job, attempt, None)
            return
        trainer, began = TRAINERS[self._recipe.algorithm](), time.monotonic()
        settings = trainer.settings.model_validate(self._recipe.settings)
        runs = [
            Run(job.seed, settings, attempt.receipt.step, _state(attempt), self._order.root)
            for job, attempt in zip(self._order.jobs, self._attempts, strict=True)
        ]
        for event in trainer.train(self._game, runs, self._order.device):
            job, attempt = self._order.jobs[event.run], self._attempts[event.run]
            if attempt.receipt.outcome != "running":
                continue
            if isinstance(event, Diverged):
                attempt.end("diverged", f"at step {event.step}, {event.reason}")
            else:
                self._record(job, attempt, event)
            steps = {a.receipt.step for a in self._attempts if a.receipt.outcome == "running"}
            is_late = time.monotonic() - began > (self._order.seconds or math.inf)
            if not steps or (is_late and len(steps) == 1):
                return
        raise RuntimeError(f'the trainer "{self._recipe.algorithm}" ended before its last step')

    def _record(self, job: Job, attempt: OpenAttempt, checkpoint: Checkpoint | None) -> None:
        """Write the files first and the receipt last: a kill between leaves the earlier one."""
        step, before = checkpoint.step if checkpoint else 0, attempt.receipt

        def policy() -> Policy:
            if checkpoint:
                return build_policy(self._game, checkpoint.policy)
            return self._measuring.player(str(self._recipe.player))

        values, written = self._measuring.take(job, step, policy, attempt.folder)
        divergence = self._measuring.divergence(step, values)
        is_last = bool(divergence) or step == self._recipe.length
        if checkpoint:
            values = checkpoint.diagnostics | values
            written.append(weights_name(step))
            save_policy(attempt.folder / weights_name(step), self._game, checkpoint.policy)
            if not is_last:
                written.append(state_name(step))
                state = {name: array.copy(order="C") for name, array in checkpoint.state.items()}
                write_atomically(attempt.folder / state_name(step), save(state))
        files = {k: v for k, v in before.files.items() if k != state_name(before.step)}
        files |= {name: file_digest(attempt.folder / name) for name in written}
        rows = [
            (step, k, float(v) if math.isfinite(v) else None) for k, v in sorted(values.items())
        ]
        changes: dict[str, Any] = {"step": step, "files": files, "rows": before.rows + rows}
        changes["share"] = 1 / len(self._attempts)
        if divergence:
            attempt.end("diverged", divergence, **changes)
        elif is_last:
            attempt.end("finished", **changes)
        else:
            attempt.update(**changes)
        if state_name(before.step) not in files:
            (attempt.folder / state_name(before.step)).unlink(missing_ok=True)


def _state(attempt: OpenAttempt) -> dict[str, Any] | None:
    """`begin` has checked the file against its receipt."""
    name = state_name(attempt.receipt.step)
    return load_file(attempt.folder / name) if name in attempt.receipt.files else None
