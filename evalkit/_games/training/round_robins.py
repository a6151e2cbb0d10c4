"""The round robins that end a study with an ``[arena]`` table."""

from collections.abc import Iterator
from pathlib import Path

from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.arena.round_robin import ArenaSettings, play_round_robin
from evalkit._games.arena.standings.recompute import recompute_log
from evalkit._games.plan.checkpoints import trained_policy
from evalkit._games.study.extension import arena_logs
from evalkit._guard.events import Played
from evalkit._guard.lock import Job
from evalkit._guard.study import Study
from evalkit._store.files import file_digest


def play_seeds(
    study: Study, seeds: list[int], code: Path, jobs: int | None, scheduler: str | None
) -> None:
    """On each seed, play the arms' last checkpoints against one another and log the games."""
    for seed in seeds:
        name = study.lock.arena_file(seed)
        play_round_robin(
            str(study.plan.game),
            [_player(study, job) for job in study.lock.jobs if job.seed == seed],
            study.paths.results / name,
            seed=seed,
            settings=ArenaSettings.model_validate(study.plan.arena),
            study=study.lock.digest,
            root=code,
            alpha=study.plan.analysis.alpha,
            jobs=jobs,
            scheduler=scheduler,
            overwrite=True,
        )
        digest = file_digest(study.paths.results / name)
        study.append(Played(seed=seed, file=name, rows=digest))


def check_logs(study: Study, tolerance: float) -> Iterator[str]:
    """Replay the logs of a study's round robins, and describe each problem in them."""
    for log in arena_logs(study):
        for problem in recompute_log(log, tolerance=tolerance).problems:
            yield f"{study.paths.shown(log)}: {problem.message}"


def _player(study: Study, job: Job) -> PlayerSpec:
    if name := study.lock.run_config(job).player:
        agent = study.plan.players[name]
        return PlayerSpec(job.arm, agent.player, agent.settings)
    return PlayerSpec(job.arm, study.paths.shown(trained_policy(study, job)))
