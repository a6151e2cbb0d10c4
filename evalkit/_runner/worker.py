"""Carrying out an order, wherever the worker is."""

import importlib.util
import re
import threading
import traceback

from evalkit._errors import GuardError, InputError
from evalkit._games.agents.trainer import TRAINERS
from evalkit._guard.lock import Lock
from evalkit._plan.pinned import changed_files, training_versions
from evalkit._runner.attempts import Batch, OpenAttempt
from evalkit._runner.built_in import BatchTraining
from evalkit._runner.own_trainer import run_own


def require_ready(lock: Lock, device: str) -> None:
    """Raise unless this installation can run the plan as it was registered."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f'There is no device "{device}". Use "cpu", "cuda" or "cuda:N".')
    for name in {recipe.algorithm for recipe in lock.design.all_recipes if recipe.algorithm}:
        require_installed(name)
    # Before any attempt begins, because after that an amendment costs the study its standing.
    for recipe in lock.design.all_recipes if device != "cpu" else ():
        if recipe.algorithm:
            trainer = TRAINERS[recipe.algorithm]()
            trainer.require_device(trainer.settings.model_validate(recipe.settings), device)
    for part, version in training_versions(lock.design).items():
        if lock.versions.get(part) != version:
            raise GuardError(
                f"{lock.name} was registered with version {lock.versions.get(part)} of the {part}, "
                f"and this is version {version}. Install evalkit {lock.evalkit}, or record the "
                f'change: evalkit amend {lock.name} --reason "..."'
            )


def require_installed(algorithm: str) -> None:
    for module in TRAINERS[algorithm].requires:
        if importlib.util.find_spec(module) is None:
            how = 'In evalkit\'s folder, run: pip install ".[train]"' if module == "torch" else ""
            raise InputError(
                f'Training "{algorithm}" needs {module}, which is not installed. {how}'
            )


def work(order: Batch, stop: threading.Event | None = None) -> None:
    """Carry the order's attempts on. Their receipts say how it went.

    An `OSError`, such as a full disk, is raised: the run is not to blame, and can resume.
    """
    attempts = [OpenAttempt(order.folder / job.key, order) for job in order.jobs]
    _require_pinned(order)
    if order.lock.recipe(order.jobs[0]).own:
        outcome, reason, gained = run_own(
            order, order.jobs[0], attempts[0], stop or threading.Event()
        )
        _require_pinned(order)
        attempts[0].end(outcome, reason, **gained)
        return
    require_ready(order.lock, order.device)
    try:
        BatchTraining(order, attempts).carry_on()
    except (OSError, InputError):
        raise
    except Exception as error:
        for attempt in attempts:
            if attempt.receipt.outcome == "running":
                attempt.log.write_text(traceback.format_exc(), encoding="utf-8")
                attempt.end("crashed", f"{type(error).__name__}: {error}")


def _require_pinned(order: Batch) -> None:
    if changes := changed_files(order.root, order.lock.pins(order.lock.recipe(order.jobs[0]))):
        raise GuardError(
            f"The pinned file {changes[0]} while {order.lock.name} was running, so that attempt "
            f"does not count. To go on as registered: evalkit run {order.lock.name} --sealed"
        )
