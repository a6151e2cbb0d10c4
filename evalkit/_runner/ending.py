"""What follows the runs: the choice of settings, a sequential study's look, and round robins."""

from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa

from evalkit._errors import GuardError
from evalkit._guard.audit import audit
from evalkit._guard.events import Chosen, InterimAnalysis
from evalkit._guard.study import Study
from evalkit._guard.traces import unrecorded_outputs
from evalkit._guard.tuning import derive
from evalkit._registry import Registry
from evalkit._store.files import file_digest
from evalkit._store.rows import read_rows
from evalkit._store.workspace import StudyPaths
from evalkit._study.results import Results

#: By the plan's table that asks for it, what is done once all runs have ended. Each is called with
#: the study, the seeds still to do, `jobs` and `scheduler`.
_FINAL_STAGES: Registry[Callable[[Study, list[int], int | None, str | None], None]] = Registry(
    "final stage", "final stages", {}, plug_ins=False
)


def choose_settings(study: Study) -> bool:
    """Record each tuned arm's best setting if all trials have ended. Return whether it did."""
    sample = study.sample()
    if not sample.is_tuning or sample.pending_trials or sample.failed:
        return False
    audited, lock = audit(study.paths.root, study.name), study.lock
    choices = derive(audited.passed(), lock, audited.tables, lock.unchosen)
    seen = {output.run for output in unrecorded_outputs(study) if output.seed in lock.all_seeds}
    study.append(Chosen(amendments=len(study.locks) - 1, choices=choices, unrecorded=sorted(seen)))
    return True


@lru_cache(maxsize=4_096)
def _rows(paths: StudyPaths, run: str, recorded_digest: str) -> pa.Table:
    path = paths.rows(run)
    if not path.is_file() or file_digest(path) != recorded_digest:
        raise GuardError(f"{path} is not the file that the ledger recorded. Restore it.")
    return read_rows(path)[0]


def take_look(study: Study) -> bool:
    """Take the interim analysis that is due, and return whether there was one.

    Only the decision to stop or go on is recorded, and no estimate is shown.
    """
    sample = study.sample()
    if not study.awaits_look or sample.pending or sample.failed:
        return False
    # Auditing every run at every look would take a time that grows with the square of the seeds.
    # So going on needs only the rows, and stopping needs the whole audit.
    tables = {
        job.key: _rows(study.paths, job.key, end.rows)
        for job in sample.jobs
        if (end := study.counted(job.key))
    }
    findings = Results(study, study.lock, tables).registered(verdicts_only=True)
    if stop := study.lock.stopping.stops(findings):
        audit(study.paths.root, study.name).passed()
    study.append(InterimAnalysis(digest=study.lock.digest, seeds=study.target(), stop=stop))
    return True


def play_round_robins(study: Study, jobs: int | None, scheduler: str | None) -> None:
    """Play the round robins that the plan's ``[arena]`` still lacks, with the registered code."""
    if seeds := study.unplayed(study.sample()):
        _FINAL_STAGES["arena"](study, seeds, jobs, scheduler)
