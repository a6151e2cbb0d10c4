"""A worker's part with the user's own trainer: run it, then read what it wrote."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._games.measures.measure import faults_series
from evalkit._guard.lock import Job, Lock
from evalkit._guard.shape import shape_problems
from evalkit._plan.placeholders import command_for
from evalkit._plan.schema import Plan, RunConfig
from evalkit._readers.runs import onto_grid, read_run
from evalkit._runner import watchdog
from evalkit._runner.attempts import Batch, OpenAttempt, output_path
from evalkit._runner.divergence import broke_off, lacks_a_score
from evalkit._runner.environment import trainer_packages
from evalkit._runner.launching import located
from evalkit._runner.own_checkpoints import request
from evalkit._runner.sealed_tree import redirected
from evalkit._store.receipts import Outcome
from evalkit._store.rows import Row
from evalkit._text.escaping import one_line

MOST_ROWS = 1_000_000

# What a scheduler, a user or a machine short of memory sends; a shell reports it as 128 + n.
_STOPPING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGKILL") if hasattr(signal, n)]
_STOPPED = {code for number in _STOPPING for code in (-number, 128 + number)}


def command_line(recipe: RunConfig, job: Job, out: str) -> list[str]:
    assert recipe.own is not None
    if recipe.own.command:
        return command_for(recipe, job.arm, job.seed, job.task, out)
    arguments = {"arm": job.arm, "seed": job.seed, "task": job.task, "out": out}
    arguments |= {"params": recipe.own.params, "steps": recipe.length}
    caller = [sys.executable, "-m", "evalkit._runner.call"]
    return [*caller, str(recipe.own.function), json.dumps(arguments)]


def run_own(
    order: Batch, job: Job, attempt: OpenAttempt, stop: threading.Event
) -> tuple[Outcome, str, dict[str, Any]]:
    """The outcome, its reason, and what the receipt gains: rows, files and packages."""
    recipe, out = order.lock.recipe(job), output_path(attempt.folder, attempt.receipt).resolve()
    assert recipe.own is not None
    out.mkdir(exist_ok=True)
    command = command_line(recipe, job, str(out))
    command[0], path = located(command[0])
    environment = os.environ | {"PATH": path}
    if order.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = order.gpu
    packages = trainer_packages(command[0], order.workspace or order.root, environment)
    if order.workspace:
        command, more = redirected(command, order.lock, order.workspace, order.root)
        environment |= more
    if failure := _execute(command, order.root, environment, attempt.log, recipe.own.timeout, stop):
        return *failure, {}
    try:
        outcome, reason, rows = _columns(out, order.lock, job)
    except InputError as error:
        why = str(error).replace(str(out), "{out}")
        return "crashed", f"its output is not valid: {why}", {}
    files = {}
    if recipe.own.player and outcome == "finished":
        with tempfile.TemporaryDirectory() as scratch:
            asked = Path(scratch, "request.json")
            command = request(asked, order.lock, job, out, attempt.folder.resolve())
            if failure := _execute(command, order.root, environment, attempt.log, None, stop):
                return failure[0], f"while its checkpoints were measured, {failure[1]}", {}
            answer = json.loads(asked.read_text(encoding="utf-8"))
        rows, files = sorted([*rows, *map(tuple, answer["rows"])]), answer["files"]
        if answer["divergence"]:
            outcome, reason = "diverged", answer["divergence"]
    step = rows[-1][0] if rows else 0
    return outcome, reason, {"rows": rows, "step": step, "files": files, "packages": packages}


def _columns(out: Path, lock: Lock, job: Job) -> tuple[Outcome, str, list[Row]]:
    """What the trainer logged. It need log nothing if all the plan's measures are built in."""
    plan = lock.design
    columns = {key: series for key, series in plan.series.items() if not series.built_in}
    try:
        outcome, reason, rows = _read(out, plan.model_copy(update={"series": columns}), lock, job)
    except InputError:
        if columns:
            raise
        return "finished", "", []
    # The trainer's own figure must not pass for the one that is computed here.
    taken = {name for key in plan.series.keys() - columns for name in (key, faults_series(key))}
    return outcome, reason, [(s, f"{m} (logged)" if m in taken else m, v) for s, m, v in rows]


def _execute(
    command: list[str],
    root: Path,
    environment: dict[str, str],
    log: Path,
    timeout: float | None,
    stop: threading.Event,
) -> tuple[Outcome, str] | None:
    watchdog.tell()
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return "crashed", f'"{command[0]}" could not be started: {error}'
    deadline = time.monotonic() + (timeout or math.inf)
    with watchdog.watched(process.pid):
        try:
            while process.poll() is None and not stop.is_set() and time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        finally:
            if (status := process.poll()) is None:
                watchdog.kill_family(process.pid)
                process.wait()
    if status == 0:
        return None
    if stop.is_set() or status in _STOPPED:
        return "interrupted", "it was stopped or killed"
    if status is None:
        return "timeout", f"it ran past the plan's timeout of {timeout:g} s"
    return "crashed", f"it exited with status {status}{_last_line(log)}"


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 2000, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f" ({one_line(lines[-1])[:300]})" if lines else ""


def _read(out: Path, plan: Plan, lock: Lock, job: Job) -> tuple[Outcome, str, list[Row]]:
    recipe = lock.recipe(job)
    assert recipe.own is not None
    output = recipe.own.output
    own = [name for name, series in plan.series.items() if not series.built_in]
    logged = read_run(out, output.format, output.path, measures=own, columns=output.columns)
    written = set(logged["measure"])
    for name in plan.series.keys() - written:
        if len(alike := [other for other in written if other.casefold() == name.casefold()]) == 1:
            logged["measure"] = logged["measure"].replace(alike[0], name)
    planned = logged[logged["measure"].isin(list(plan.series))]
    if output.grid != "exact" and recipe.length is not None:
        planned = planned[planned["step"] <= recipe.length]
    broken = planned[~np.isfinite(planned["value"])].sort_values("step")
    if broken.empty:
        return "finished", "", _placed(logged, planned, plan, recipe)
    # A NaN at a step that no metric uses does no harm, such as one before the first episode ends.
    if lock.versions.get("method verdicts", 1) > 1:
        try:
            found = _placed(logged, planned, plan, recipe)
            if not lacks_a_score(found, plan, job.task):
                return "finished", "", found
        except InputError:
            if not broke_off(planned):
                raise
    first = broken.iloc[0]
    return "diverged", f'at step {first["step"]}, "{first["measure"]}" is {first["value"]}', []


def _placed(
    logged: pd.DataFrame, planned: pd.DataFrame, plan: Plan, recipe: RunConfig
) -> list[Row]:
    """The rows on the plan's grid. `planned` are those of its measures."""
    assert recipe.own is not None
    output = recipe.own.output
    if output.grid == "exact":
        _require_shape(_as_rows(planned), plan, recipe)
    parts = []
    for measure, rows in logged.groupby("measure"):
        try:
            parts.append(
                onto_grid(rows, recipe.grid, output.grid or "exact") if recipe.grid else rows
            )
        except InputError:
            if measure in plan.series:
                raise
    found = _as_rows(pd.concat(parts)) if parts else []
    _require_shape(found, plan, recipe)
    if len({row[:2] for row in found}) < len(found):
        raise InputError("a step is logged twice. Write one row a step.")
    return found


def _as_rows(frame: pd.DataFrame) -> list[Row]:
    if len(frame) > MOST_ROWS:
        raise InputError(f'it has over {MOST_ROWS:,} values. Thin them with "steps" in the plan.')
    frame = frame.sort_values(["step", "measure"])
    return [
        (int(step), str(measure), float(value) if math.isfinite(value) else None)
        for step, measure, value in zip(
            frame["step"], frame["measure"], frame["value"], strict=True
        )
    ]


def _require_shape(rows: list[Row], plan: Plan, recipe: RunConfig) -> None:
    for _, text in shape_problems(rows, plan, recipe):
        raise InputError(text)
