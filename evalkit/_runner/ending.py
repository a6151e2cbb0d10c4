"""What follows the runs: the choice of settings, a sequential study's look, and round robins."""

from pathlib import Path

from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.arena.round_robin import ArenaSettings, play_round_robin
from evalkit._guard.audit import audit
from evalkit._guard.checkpoints import trained_policy
from evalkit._guard.events import Chosen, Looked, Played
from evalkit._guard.lock import Job
from evalkit._guard.study import Study
from evalkit._guard.traces import unrecorded_outputs
from evalkit._guard.tuning import derive
from evalkit._plan.pinned import changed_files
from evalkit._runner.sealed_tree import code_folder
from evalkit._store.files import file_digest
from evalkit._study.results import Results


def choose_settings(study: Study) -> bool:
    """End the tuning, if its last trial has."""
    sample = study.sample()
    if not sample.is_tuning or sample.pending_trials or sample.failed:
        return False
    audited, lock = audit(study.paths.root, study.name), study.lock
    choices = derive(audited.passed(), lock, audited.tables, lock.unchosen)
    seen = {output.run for output in unrecorded_outputs(study) if output.seed in lock.all_seeds}
    study.append(Chosen(amendments=len(study.locks) - 1, choices=choices, unrecorded=sorted(seen)))
    return True


def take_look(study: Study) -> bool:
    """Take the early look that is due, if one is. Only whether it stops the study is told."""
    sample = study.sample()
    if not study.awaits_look or sample.pending or sample.failed:
        return False
    audited = audit(study.paths.root, study.name)
    findings = Results(audited.passed(), study.lock, audited.tables).registered()
    stop = study.lock.stopping.stops(findings)
    study.append(Looked(digest=study.lock.digest, seeds=study.target(), stop=stop))
    return True


def play_round_robins(
    study: Study, jobs: int | None, scheduler: str | None, sealed: bool = False
) -> None:
    """On each seed, the arms' last checkpoints play one another."""
    if seeds := study.unplayed(study.sample()):
        sealed = sealed or bool(changed_files(study.paths.root, study.lock.files))
        with code_folder(study.paths.root, study.lock, sealed=sealed) as code:
            _play(study, seeds, code, jobs, scheduler)


def _play(
    study: Study, seeds: list[int], code: Path, jobs: int | None, scheduler: str | None
) -> None:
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


def _player(study: Study, job: Job) -> PlayerSpec:
    if name := study.lock.recipe(job).player:
        agent = study.plan.players[name]
        return PlayerSpec(job.arm, agent.player, agent.settings)
    return PlayerSpec(job.arm, study.paths.shown(trained_policy(study, job)))
