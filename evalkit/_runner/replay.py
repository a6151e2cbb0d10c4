"""Training a finished run again, to see whether it gives the registered numbers."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evalkit._errors import EvalkitError
from evalkit._guard.lock import Job, Lock
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.study import Study
from evalkit._plan.pinned import digests
from evalkit._plan.snapshot import data_paths
from evalkit._runner.engines import run_once
from evalkit._runner.progress import why_it_ended
from evalkit._runner.retries import log_path
from evalkit._runner.trainers import trainer_for
from evalkit._store.files import digest
from evalkit._store.receipts import FINAL, Receipt, read_packages, read_receipt
from evalkit._store.rows import Row, own_rows, read_rows, values_digest
from evalkit._store.scratch import scratch_folder
from evalkit._text.printing import listed

#: A code fix is replayed on one run of each arm and task, and on as many more as fit in this time.
FIX_SECONDS = 60.0


@dataclass(frozen=True)
class ReplayOutcome:
    result: Literal["identical", "different", "not comparable"]
    why: str = ""
    #: False if the trainer did not get to the end.
    has_run: bool = True


def replay(study: Study, lock: Lock, job: Job) -> ReplayOutcome:
    """Train `job` again as `lock` says, and compare it with the stored run.

    Its process gets the same batch of seeds. Only the plan's measures are compared, since a trainer
    may also log its speed or the time of day.
    """
    then, counted = read_receipt(study.paths.receipt(job.key)), study.counted(job.key)
    assert counted is not None
    code, own = SealedCode(study.paths.root, lock), lock.run_config(job).own
    withheld = sorted(code.withheld & digests(lock.pins(lock.run_config(job))).keys())
    without = f"the authors withheld {listed(withheld)}"
    if own and set(withheld).intersection(own.command or ()):
        return ReplayOutcome("not comparable", without, has_run=False)
    if absent := [one for one in lock.data if not data_paths(study.paths.root, one)]:
        why = f"it needs the plan's data, which is never published: {listed(absent)}"
        return ReplayOutcome("not comparable", why, has_run=False)
    try:
        with scratch_folder("run") as scratch:
            device = then.platform.get("device", "cpu")
            (again,) = run_once(study, [job], then.batch, scratch, device, lock)
            why = why_it_ended(again, log_path(scratch / job.key, again), study)
    except EvalkitError as error:
        failure = str(error)
    else:
        failure = "" if again.outcome in FINAL else f"{again.outcome}: {why}"
    if failure:
        why = f"{without}, and without that it failed: {failure}" if withheld else failure
        return ReplayOutcome("not comparable", why.rstrip("."), has_run=False)
    series = lock.design.series
    is_same = values_digest(again.rows, series) == values_digest(
        stored_rows(study, job.key), series
    )
    if is_same and again.outcome == counted.outcome:
        return ReplayOutcome("identical")
    if withheld:
        return ReplayOutcome("not comparable", f"the numbers differ, and {without}")
    if data := sorted({*counted.changed_data, *again.changed_data}):
        when = "is no longer" if again.changed_data else "in the stored run was not"
        why = f"the numbers differ, and the data {when} what was registered: {listed(data)}"
        return ReplayOutcome("not comparable", why)
    if changes := _changes(study, lock, job, then, again):
        return ReplayOutcome("not comparable", f"the numbers differ, and so does {listed(changes)}")
    return ReplayOutcome("different", "the numbers differ, on the same platform and packages")


def stored_rows(study: Study, run: str) -> list[Row]:
    return own_rows(read_rows(study.paths.rows(run))[0])


def _changes(study: Study, lock: Lock, job: Job, then: Receipt, now: Receipt) -> list[str]:
    """Describe how the platform and packages of a replay differ from those of the stored run."""
    before = {k: v for k, v in then.platform.items() if k not in ("evalkit", "packages")}
    changes = _differences(before, {key: now.platform.get(key, "none") for key in before})
    if then.took_over and not then.rereads:
        changes.append("its history, as it was resumed from a checkpoint")
    if "packages" not in then.platform:
        # The user's process, or another library's game, depends on packages that we cannot name.
        if trainer_for(lock.run_config(job)).uses_subprocess or ":" in (lock.design.game or ""):
            changes.append("perhaps a package, as the run recorded none")
        return changes
    if "gpu" in now.platform.keys() - before.keys():
        changes += _differences({}, {"gpu": now.platform["gpu"]})
    if then.platform["packages"] == digest(now.packages)[:16]:
        return changes
    if packages := read_packages(study.paths.environment(then.platform["packages"])):
        return list(dict.fromkeys([*changes, *_differences(packages, now.packages)]))
    return [*changes, "the list of packages"]


def _differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"{key} ({then.get(key, 'none')} then, {now.get(key, 'none')} now)"
        for key in sorted({*then, *now})
        if then.get(key) != now.get(key)
    ]


def runs_to_try(study: Study, old: Lock, cells: list[tuple[str, str]]) -> tuple[list[Job], int]:
    """Draw the runs on which to replay a code fix. Return them, and the number of runs in `cells`.

    None are drawn if one of `cells` has no finished run, or if the plan takes no measure.
    """
    runs: dict[tuple[str, str], list[Job]] = {cell: [] for cell in cells}
    for job in secrets.SystemRandom().sample(old.jobs, len(old.jobs)):
        if (job.arm, job.task) in runs and study.counted(job.key):
            runs[job.arm, job.task].append(job)
    total, chosen, spent = sum(map(len, runs.values())), [], 0.0
    for jobs in runs.values():
        # Two diverged runs agree too easily, so each arm's first is a finished one.
        jobs.sort(key=lambda job: job.is_trial)  # The chosen settings are the ones that count.
        first = next((job for job in jobs if study.outcome(job.key) == "finished"), None)
        if first is None or not old.design.series:
            return [], total
        jobs.insert(0, jobs.pop(jobs.index(first)))
    turns = ((turn, job) for jobs in runs.values() for turn, job in enumerate(jobs))
    for turn, job in sorted(turns, key=lambda one: one[0]):
        spent += seconds_of(study, job)
        if turn == 0 or spent <= FIX_SECONDS:
            chosen.append(job)
    return chosen, total


def seconds_of(study: Study, job: Job) -> float:
    """Estimate how long a replay of a run takes, from its longest attempt and its batch."""
    if not study.counted(job.key):
        return 0.0
    longest = max(attempt.ended.seconds for attempt in study.attempts[job.key] if attempt.ended)
    return longest * (len(read_receipt(study.paths.receipt(job.key)).batch) or 1)
