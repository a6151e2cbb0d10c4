"""Loads and measures the checkpoints of the user's own trainer, by the plan's loader.

The player is the user's code, so it is loaded in a subprocess, which is this module run as a
script. It reads a request from a JSON file, and writes its result over that file.
"""

import inspect
import json
import math
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._games.agents.foreign import as_policy
from evalkit._games.agents.players import load_player
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.stored import save_policy
from evalkit._games.agents.tabular.table import NotFinite, TablePolicy
from evalkit._games.arena.play.entrant import known_tables
from evalkit._games.global_generators import global_seed
from evalkit._games.measures.measure import faults_series
from evalkit._games.rules.game import Game
from evalkit._games.training.measuring import MeasuredTrainer, Measurer
from evalkit._guard.lock import Job, Lock
from evalkit._registry import import_object
from evalkit._runner.own_output import RunResult
from evalkit._runner.own_trainer import CommandTrainer
from evalkit._runner.processes import Launcher, RunFailed
from evalkit._runner.retries import ActiveRun
from evalkit._runner.trainers import Batch
from evalkit._store.files import file_digest, write_json
from evalkit._store.receipts import weights_name


class MeasuredCommandTrainer(CommandTrainer, MeasuredTrainer):
    """The user's own trainer, whose checkpoints are measured after its process has exited."""

    keeps_exact_rows = True

    def collect(self, batch: Batch, job: Job, run: ActiveRun, launcher: Launcher) -> RunResult:
        plan = batch.lock.design
        columns = {key: series for key, series in plan.series.items() if not series.built_in}
        try:
            own = plan.model_copy(update={"series": columns})
            logged = self.read_logs(own, job, run, launcher)
        except RunFailed:
            if columns:
                raise
            logged = RunResult([])  # With only built-in measures, the trainer need log nothing.
        if logged.divergence:
            return logged
        # A figure that the trainer logged must not pass for the one that is computed here.
        taken = {name for key in plan.series.keys() - columns for name in (key, faults_series(key))}
        rows = [(s, f"{m} (logged)" if m in taken else m, v) for s, m, v in logged.rows]
        measured = _measure_in_subprocess(batch.lock, job, run, launcher)
        rows = sorted([*rows, *map(tuple, measured["rows"])])
        return RunResult(
            rows, measured["divergence"], measured["files"], logged.log_end if columns else None
        )


def _measure_in_subprocess(lock: Lock, job: Job, run: ActiveRun, launcher: Launcher) -> Any:
    own = run.output / str(job.seed)
    out = own if run.receipt.batch and own.is_dir() else run.output
    folder, places = launcher.folder, {"out": str(out), "folder": str(run.folder.resolve())}
    request = json.dumps({"lock": lock.record(), "job": asdict(job), **places})
    try:
        with folder.writing_to(run.output):
            launcher.run_players(folder.call(__name__, request))
    except RunFailed as failure:
        reason = f"while its checkpoints were measured, {failure}"
        raise RunFailed(failure.outcome, reason, failure.missing) from None
    return json.loads(folder.request.read_text(encoding="utf-8"))


def _measure(lock: Lock, job: Job, out: Path, folder: Path) -> dict[str, Any]:
    """Measure each checkpoint under `out`, writing files to `folder`. Return a run's result."""
    trainer = MeasuredCommandTrainer(lock.run_config(job))
    measurer = Measurer(lock, Path.cwd(), trainer.keeps_exact_rows)
    offered = {"out": out, "game": measurer.game, "params": trainer.own.params}
    offered |= {"arm": job.arm, "seed": job.seed, "task": job.task}
    rows, written, divergence = [], [], None
    for step in trainer.config.grid or ():
        load = partial(_load, str(trainer.own.player), measurer.game, offered | {"step": step})
        try:
            values, names = measurer.take(job, step, load, folder)
        except NotFinite:
            divergence = f"at step {step}, the player's probabilities are not finite"
            break
        except InputError as error:
            raise InputError(f"at step {step}: {error}") from error
        rows += [(step, k, float(v) if math.isfinite(v) else None) for k, v in values.items()]
        written += names
        if divergence := measurer.divergence(step, values):
            break
        # As a policy file, the checkpoint can play in the arena, or be another study's opponent.
        if (tables := known_tables(measurer.game, load())) is not None:
            written.append(weights_name(step))
            stored = TablePolicy(measurer.game, tables).stored()
            save_policy(folder / weights_name(step), measurer.game, stored)
    files = {name: file_digest(folder / name) for name in written}
    return {"rows": rows, "files": files, "divergence": divergence}


def _load(name: str, game: Game, offered: dict[str, Any]) -> Policy:
    """Call the plan's loader with those of the `offered` arguments that it takes."""
    function = import_object(name)
    wanted = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    if not (takes_all or {"out", "step"} <= wanted.keys()):
        raise InputError(f'The loader "{name}" must take the arguments "out" and "step".')
    with global_seed():
        found = function(**{k: v for k, v in offered.items() if takes_all or k in wanted})
    return load_player(game, found) if isinstance(found, str) else as_policy(found, game, name, {})


def trained_player(
    game: Game, function: str, out: str, step: int, arm: str, seed: int, params: dict[str, Any]
) -> Policy:
    """Load a run's checkpoint as a round robin's player, in a game too large for a table."""
    offered = {"out": Path(out).absolute(), "game": game, "step": step, "params": params}
    return _load(function, game, offered | {"arm": arm, "seed": seed, "task": ""})


def main(path: Path) -> None:
    sys.path.insert(0, str(Path.cwd()))
    asked = json.loads(path.read_text(encoding="utf-8"))
    lock, job = Lock.model_validate(asked["lock"]), Job(**asked["job"])
    try:
        write_json(path, _measure(lock, job, Path(asked["out"]), Path(asked["folder"])))
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
