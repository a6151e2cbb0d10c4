"""The round robins that end a study with an ``[arena]`` table."""

import json
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from evalkit._errors import InputError
from evalkit._games.agents.players import is_code
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.arena.round_robin import ArenaSettings, play_round_robin
from evalkit._games.arena.standings.recompute import recompute_log
from evalkit._games.plan.checkpoints import trained_policy
from evalkit._games.study.extension import arena_logs
from evalkit._guard.events import Played
from evalkit._guard.lock import Job
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.study import Study
from evalkit._plan.data import changed_data
from evalkit._runner.missing_files import advice
from evalkit._runner.processes import Launcher, RunFailed, last_line
from evalkit._runner.retries import output_path
from evalkit._runner.watchdog import tidying
from evalkit._runner.working_folder import WorkingFolder, require_files, working_folder
from evalkit._store.files import file_digest
from evalkit._store.receipts import Receipt, read_receipt, weights_name
from evalkit._store.sealed import Record

_OWN_PLAYER = "evalkit._games.training.own_checkpoints:trained_player"


def play_seeds(study: Study, seeds: list[int], jobs: int | None, scheduler: str | None) -> None:
    """On each seed, play the arms' last checkpoints against one another and log the games."""
    root, lock = study.paths.root.resolve(), study.lock
    require_files(root, lock)
    code = SealedCode(root, lock)
    for seed in seeds:
        players = [_player(study, job) for job in lock.jobs if job.seed == seed]
        trained = [one.source for one in players if one.source.startswith("results/")]
        trained += (one.settings["out"] for one in players if one.source == _OWN_PLAYER)
        name = lock.arena_file(seed)
        path = study.paths.results.resolve() / name
        request = {
            "game": study.plan.game,
            "players": [(one.name, one.source, one.settings) for one in players],
            "path": str(path),
            "seed": seed,
            "settings": study.plan.arena,
            "study": lock.digest,
            "alpha": study.plan.analysis.alpha,
            "jobs": jobs,
            "scheduler": scheduler,
        }
        changed = set(changed_data(root, lock.data))
        with tidying(), working_folder(code, code.files, root, [*lock.data, *trained]) as folder:
            if any(is_code(one.source) for one in players):
                _play_in_subprocess(study, folder, request)
            else:
                _play(request, folder.path)
        changed.update(changed_data(root, lock.data))
        rows = file_digest(path)
        study.append(Played(seed=seed, file=name, rows=rows, changed_data=sorted(changed)))


def _play_in_subprocess(study: Study, folder: WorkingFolder, request: Record) -> None:
    """Play in a process that works in `folder`, as the user's players must see no more."""
    path, results = Path(request["path"]), study.paths.results.resolve()
    (log := study.paths.log(f"arena-{request['seed']}", 1)).parent.mkdir(exist_ok=True)
    launcher = Launcher(folder, folder.environment([results]), log, threading.Event())
    try:
        with folder.writing_to(results / "output" / f"arena-{path.stem}"):
            launcher.run_players(folder.call(__name__, json.dumps(request)))
    except RunFailed as failure:
        path.unlink(missing_ok=True)
        why = f"The round robin failed: {failure}{last_line(log)}."
        if failure.missing:
            why += " " + advice(failure.missing, study)
        raise InputError(why) from None


def _play(request: Record, root: Path) -> None:
    parsed: Record = {
        "players": [PlayerSpec(*one) for one in request["players"]],
        "path": Path(request["path"]),
        "settings": ArenaSettings.model_validate(request["settings"]),
    }
    play_round_robin(**request | parsed, root=root, overwrite=True)


def check_logs(study: Study, tolerance: float) -> Iterator[str]:
    """Replay the logs of a study's round robins, and describe each problem in them."""
    for log in arena_logs(study):
        for problem in recompute_log(log, tolerance=tolerance).problems:
            yield f"{study.paths.shown(log)}: {problem.message}"


def _player(study: Study, job: Job) -> PlayerSpec:
    config, receipt = study.lock.run_config(job), read_receipt(study.paths.receipt(job.key))
    if config.player:
        agent = study.plan.players[config.player]
        return PlayerSpec(job.arm, agent.player, agent.settings)
    if config.own and weights_name(config.length or 0) not in receipt.files:
        settings: Record = {"function": config.own.player, "out": _output(study, job, receipt)}
        settings |= {"step": config.length, "arm": job.arm, "seed": job.seed}
        return PlayerSpec(job.arm, _OWN_PLAYER, settings | {"params": config.own.params})
    return PlayerSpec(job.arm, study.paths.shown(trained_policy(study, job)))


def _output(study: Study, job: Job, receipt: Receipt) -> str:
    """Return the folder, within the workspace, from which the plan's loader loads a run."""
    kept = study.paths.results / "output" / f"{job.key}.{receipt.number}"
    places = [kept, output_path(study.paths.incoming / job.key, receipt)]
    if (out := next(filter(Path.is_dir, places), None)) is None:
        raise InputError(
            f"The round robin needs the checkpoints of {job}. Copy the folder "
            f"{job.key}/{places[1].name} that its job wrote to {study.paths.shown(kept)}, and run "
            "the study again."
        )
    own = out / str(job.seed)
    return study.paths.shown(own if receipt.batch and own.is_dir() else out)


if __name__ == "__main__":
    try:
        _play(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), Path.cwd())
    except InputError as error:
        sys.exit(str(error))
