"""Finding a study's trained policies."""

import re
from pathlib import Path

from evalkit._errors import GuardError, InputError, choices
from evalkit._guard.audit import audit
from evalkit._guard.lock import Job
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.study import Study
from evalkit._store.receipts import weights_name
from evalkit._store.workspace import study_names
from evalkit._text.printing import listed

_NAME = re.compile(r"(?P<study>[^/]+)/(?P<arm>.+)/(?P<seed>\d+)(@(?P<step>\d+))?")


def policy_file(workspace: Path, name: str) -> Path | None:
    """Return the audited policy file of ``STUDY/ARM/SEED`` or ``STUDY/ARM/SEED@STEP``.

    Return None if `name` is a file, or does not start with the name of a study.
    """
    if name.partition("/")[0] not in study_names(workspace) or (workspace / name).is_file():
        return None
    if not (parts := _NAME.fullmatch(name)):
        raise InputError(f'"{name}" names no checkpoint. Write STUDY/ARM/SEED, or add @STEP.')
    study = _finished(workspace, parts["study"], parts["arm"])
    return _of_seed(study, parts["arm"], int(parts["seed"]), parts["step"])


def arm_policy_files(workspace: Path, name: str) -> list[Path] | None:
    """Return the audited policy file of each seed of ``STUDY/ARM`` or ``STUDY/ARM@STEP``.

    Return None if `name` is not a study and one of its arms.
    """
    parts = re.fullmatch(r"(?P<study>[^/]+)/(?P<arm>.+?)(@(?P<step>\d+))?", name)
    if not parts or parts["study"] not in study_names(workspace) or _NAME.fullmatch(name):
        return None
    if (workspace / name).is_file():
        return None
    study = _finished(workspace, parts["study"], parts["arm"])
    return [_of_seed(study, parts["arm"], seed, parts["step"]) for seed in study.sample().seeds]


def _finished(workspace: Path, name: str, arm: str) -> Study:
    study = audit(workspace, name).passed(DATA_INTACT - {"weights-edited"})
    if not study.is_over:
        raise GuardError(f"{study.name} is unfinished, and playing its agents would show outcomes.")
    if arm not in study.plan.arms:
        raise InputError(
            f'{study.name} has no arm "{arm}". {choices(arm, study.plan.arms, "arms")}'
        )
    return study


def _of_seed(study: Study, arm: str, seed: int, step: str | None) -> Path:
    jobs = [job for job in study.lock.jobs if (job.arm, job.seed) == (arm, seed)]
    if not jobs:
        raise InputError(f"{study.name} has no seed {seed}. It has {listed(study.lock.seeds)}.")
    if len(jobs) > 1 or study.lock.run_config(jobs[0]).kind not in ("algorithm", "own-with-player"):
        name = f"{study.name}/{arm}/{seed}"
        raise InputError(f'"{name}" is not one run with a policy file. Give a policy file\'s path.')
    return trained_policy(study, jobs[0], int(step) if step else None)


def trained_policy(study: Study, job: Job, step: int | None = None) -> Path:
    """Return the policy file of a run in an audited study, by default at its last checkpoint."""
    grid = study.lock.run_config(job).grid or []
    if step is not None and step not in grid:
        raise InputError(f"Step {step} is no checkpoint. The checkpoints are {listed(grid)}.")
    path = study.paths.run_file(job.key, weights_name(grid[-1] if step is None else step))
    if study.outcome(job.key) != "finished" or not path.is_file():
        raise InputError(
            f"{study.paths.shown(path)} is missing: the run of {job} did not finish, or this "
            "copy of the study has no weights. Your own trainer's runs have them only as tables."
        )
    return path
