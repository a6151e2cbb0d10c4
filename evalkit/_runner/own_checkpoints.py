"""Loads and measures the checkpoints of the user's own trainer, by the plan's ``player``.

That is the user's code, so this runs as a process of its own, like the trainer's command. It reads
a request from a JSON file, and writes its answer over it.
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
from evalkit._games.agents.global_generators import global_seed
from evalkit._games.agents.players import load_player
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.stored import save_policy
from evalkit._games.agents.tabular.table import NotFinite, TablePolicy
from evalkit._games.arena.play.entrant import known_tables
from evalkit._games.rules.game import Game
from evalkit._guard.lock import Job, Lock
from evalkit._registry import import_object
from evalkit._runner.measuring import Measuring
from evalkit._store.files import file_digest, write_json
from evalkit._store.receipts import weights_name


def request(path: Path, lock: Lock, job: Job, out: Path, folder: Path) -> list[str]:
    """Write what is to be measured to `path`, and give the command that answers there."""
    places = {"out": str(out), "folder": str(folder)}
    write_json(path, {"lock": lock.model_dump(mode="json"), "job": asdict(job), **places})
    return [sys.executable, "-m", __name__, str(path)]


def _measure(lock: Lock, job: Job, out: Path, folder: Path) -> dict[str, Any]:
    """The run's rows, its files and their digests, and why it diverged if it did."""
    recipe, measuring = lock.recipe(job), Measuring(lock, Path.cwd())
    assert recipe.own is not None and recipe.grid is not None
    offered = {"out": out, "game": measuring.game, "params": recipe.own.params}
    offered |= {"arm": job.arm, "seed": job.seed, "task": job.task}
    rows, written, divergence = [], [], None
    for step in recipe.grid:
        load = partial(_load, str(recipe.own.player), measuring.game, offered | {"step": step})
        try:
            values, names = measuring.take(job, step, load, folder)
        except NotFinite:
            divergence = f"at step {step}, the player's probabilities are not finite"
            break
        except InputError as error:
            raise InputError(f"at step {step}: {error}") from error
        rows += [(step, k, float(v) if math.isfinite(v) else None) for k, v in values.items()]
        written += names
        if divergence := measuring.divergence(step, values):
            break
        # As a policy file, the checkpoint can play in the arena, or be another study's opponent.
        if (tables := known_tables(measuring.game, load())) is not None:
            written.append(weights_name(step))
            stored = TablePolicy(measuring.game, tables).stored()
            save_policy(folder / weights_name(step), measuring.game, stored)
    files = {name: file_digest(folder / name) for name in written}
    return {"rows": rows, "files": files, "divergence": divergence}


def _load(name: str, game: Game, offered: dict[str, Any]) -> Policy:
    function = import_object(name)
    wanted = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    if not (takes_all or {"out", "step"} <= wanted.keys()):
        raise InputError(f'"{name}" must take the arguments "out" and "step".')
    with global_seed():
        found = function(**{k: v for k, v in offered.items() if takes_all or k in wanted})
    return load_player(game, found) if isinstance(found, str) else as_policy(found, game, name, {})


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
