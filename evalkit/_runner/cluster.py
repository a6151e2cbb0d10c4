"""A study as an array job: `jobs`, `run --index` and `ingest`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from evalkit._errors import GuardError, InputError
from evalkit._guard.audit import audit
from evalkit._guard.lock import Job
from evalkit._guard.study import AnalysisSet, Study
from evalkit._guard.traces import leave_trace, unrecorded_attempts
from evalkit._runner.batches import Batches
from evalkit._runner.ending import choose_settings, play_round_robins, take_look
from evalkit._runner.engines import run_once
from evalkit._runner.progress import RunProgress, advice_on_unread, progress_of, why_it_ended
from evalkit._runner.recording import Recorder
from evalkit._runner.replay import stored_rows
from evalkit._runner.retries import log_path, output_path
from evalkit._runner.working_folder import require_unchanged
from evalkit._stats.checks import whole
from evalkit._store.git_rules import keep_results
from evalkit._store.locks import exclusive
from evalkit._store.receipts import FINAL, read_receipt, read_receipts
from evalkit._store.rows import values_digest
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import find_study, running
from evalkit._text.printing import Block, Printed
from evalkit._text.table import Table


@dataclass(frozen=True)
class ListedJob:
    index: int
    arm: str
    seed: int
    task: str
    #: "pending", "finished" or "diverged".
    state: str
    #: For a run of the tuning, the number of its trial.
    trial: int | None = None


@dataclass(frozen=True)
class ArrayJob:
    #: What to add to an index of `array` to get the run's.
    offset: int
    array: str


@dataclass(frozen=True, repr=False)
class JobList(Printed):
    """The runs that a study needs now. Others, such as spares, join once they are needed."""

    name: str
    jobs: tuple[ListedJob, ...]
    #: The pending indices, one for each batch of seeds, as SLURM's ``--array`` takes them.
    array: str
    #: The pending indices again, split into arrays that stay below SLURM's MaxArraySize.
    arrays: tuple[ArrayJob, ...]

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(job) for job in self.jobs]

    def _text(self) -> list[Block]:
        rows = [
            (
                j.index,
                j.arm if j.trial is None else f"{j.arm}, trial {j.trial}",
                j.seed,
                j.task,
                j.state,
            )
            for j in self.jobs
        ]
        table = Table(("Index", "Arm", "Seed", "Task", "State"), rows, "rlr")
        lines = [f"Pending: {self.array or 'none'}"]
        if any(part.offset for part in self.arrays):
            lines += [f"  --array={part.array} with offset {part.offset}" for part in self.arrays]
        return [table, "\n".join(lines)]


@dataclass(frozen=True, repr=False)
class JobResult(Printed):
    """How one job ended. It counts once it is ingested."""

    name: str
    index: int
    outcome: str
    reason: str
    folder: str

    @property
    def ok(self) -> bool:
        return self.outcome in FINAL

    def _text(self) -> str:
        why = f": {self.reason.rstrip('.')}" if self.reason else ""
        then = f"evalkit ingest {self.name} {self.folder}"
        return f"Job {self.index} of {self.name}: {self.outcome}{why}. To record it: {then}"


def jobs(name: str | Path, *, workspace: str | Path = ".", max_array_size: int = 1001) -> JobList:
    """List a study's runs by index, for `run_job` or a cluster's array job.

    Parameters
    ----------
    name
        The study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    max_array_size
        SLURM's MaxArraySize: an array's indices must be below it.

    Returns
    -------
    JobList
        The `jobs` that the study needs now, and in `array` the pending indices as SLURM takes them.
        `arrays` has them in parts that SLURM accepts, each an `array` and an `offset` to add.

    Examples
    --------
    >>> _ = evalkit.register("draft")
    >>> evalkit.jobs("draft").array
    '0-13'
    """
    study = audit(workspace, name, results=False).passed()
    sample = study.sample()
    pending = [job.index for job in Batches(study).leaders(sample.due)]
    size = whole(max_array_size, "max_array_size")
    arrays = (
        ArrayJob(block * size, _spans(index % size for index in indices))
        for block, indices in groupby(pending, lambda index: index // size)
    )
    listed = (
        ListedJob(
            job.index,
            job.arm,
            job.seed,
            job.task,
            study.outcome(job.key) or "pending",
            job.setting if job.is_trial else None,
        )
        for job in _needed(sample)
    )
    return JobList(study.name, tuple(listed), _spans(pending), tuple(arrays))


def _needed(sample: AnalysisSet) -> list[Job]:
    return sample.trials + ([] if sample.is_tuning else sample.jobs)


def _spans(indices: Iterable[int]) -> str:
    """Write sorted indices as SLURM's ``--array`` takes them, such as ``0-3,7``."""
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][-1] == index - 1:
            spans[-1][1:] = [index]
        else:
            spans.append([index])
    return ",".join("-".join(map(str, span)) for span in spans)


def run_job(
    name: str | Path,
    index: int,
    *,
    workspace: str | Path = ".",
    out: str | Path | None = None,
    device: str = "cpu",
    sealed: bool = False,
) -> JobResult:
    """Make one attempt at one run. It leaves a receipt, and counts once `ingest` records that.

    A job that was pre-empted resumes, and one that has finished is not run again. With
    ``seeds_per_process``, the job does every unfinished run of the batch that `index` is in.

    Parameters
    ----------
    name
        The study's name.
    index
        The run's index, from `jobs`.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    out
        The folder to write to. By default ``results/NAME/incoming``.
    device, sealed
        As for `run`.

    Returns
    -------
    JobResult
        The attempt's `outcome`, the `reason` if it failed, and the `folder` to ingest.

    Examples
    --------
    >>> _ = evalkit.register("draft")
    >>> evalkit.run_job("draft", 0).outcome
    'finished'
    """
    study = (audited := audit(workspace, name, results=False)).passed()
    study.require_open()
    sample = study.sample()
    needed = {job.index: job for job in _needed(sample)}
    if sample.is_tuning and any(job.index == index for job in sample.jobs):
        raise GuardError(
            f"Job {index} is of the confirmation, which begins once every trial is ingested and "
            f"the settings are chosen. For what is due now: evalkit jobs {study.name}"
        )
    if index not in needed:
        raise InputError(
            f"{study.name} needs no job {index} now. Its jobs are 0 to {max(needed)}: see "
            f"evalkit jobs {study.name}"
        )
    job, folder = needed[index], Path(out) if out else study.paths.incoming
    if outcome := study.outcome(job.key):
        return JobResult(study.name, index, outcome, "the ledger has it already", str(folder))
    if not sealed:
        require_unchanged(audited)
    if not out:
        keep_results(study.paths)
    batches = Batches(study)
    group, guard = batches.unfinished(job), folder / batches.of(job)[0].key / ".lock"
    with exclusive(guard, f"Waiting for another process on job {index}."):
        try:
            receipts = run_once(study, group, batches.seeds(job), folder, device, study.lock)
        except Damaged as damage:
            raise GuardError(f"{damage} Give --out a folder of this study's own.") from None
    for one, receipt in zip(group, receipts, strict=True):
        leave_trace(study, receipt, one.seed, folder / one.key)
    receipt = min(receipts, key=lambda one: (one.outcome in FINAL, one.run != job.key))
    log = log_path(folder / receipt.run, receipt)
    reason = why_it_ended(receipt, log, study) if receipt.reason else ""
    if receipt.unread:
        reason += f" Its output is kept in {output_path(folder / receipt.run, receipt)}."
        reason += f" Ingest it first. {advice_on_unread(study.name)}"
    reason += f" See {log}" if reason and log.exists() else ""
    return JobResult(study.name, index, receipt.outcome, reason, str(folder))


def ingest(
    name: str | Path, folder: str | Path | None = None, *, workspace: str | Path = "."
) -> RunProgress:
    """Record the receipts that `run_job` left. Doing so again changes nothing.

    Parameters
    ----------
    name
        The study's name.
    folder
        Where they are, at any depth. By default ``results/NAME/incoming``.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    RunProgress
        The study's `state`, how many of its `runs` are `done`, the `failures`, and `ok`. It shows
        no outcome.

    Examples
    --------
    >>> _ = evalkit.register("draft")
    >>> _ = evalkit.run_job("draft", 0, out="from-the-cluster")
    >>> evalkit.ingest("draft", "from-the-cluster").done
    1
    """
    paths = find_study(workspace, name)
    source = Path(folder) if folder else paths.incoming
    if not source.exists() and (paths.root / source).exists():
        source = paths.root / source
    if not any(source.glob("**/receipt.*.json")):
        raise InputError(
            f"{source} holds no receipt. Name the folder that `evalkit run {paths.name} --index I` "
            "wrote to."
        )
    with running(paths):
        study = audit(workspace, name).passed()
        study.require_open()
        ingest_receipts(study, source)
        while choose_settings(study) or take_look(study):
            pass
        if not ((sample := study.sample()).pending or sample.failed):
            play_round_robins(study, None, None)
        return progress_of(study, must_finish=False)


def ingest_receipts(study: Study, source: Path, pending: Iterable[Job] = ()) -> None:
    """Check every receipt under `source`, then record those that have ended.

    The first result of a run is the one that counts. So that nobody can run a job several times and
    choose, results that this workspace wrote to other folders are recorded too, for the runs under
    `source` and the `pending` ones.
    """
    recorder = Recorder(study)
    try:
        found = [(path.parent, read_receipt(path)) for path in source.glob("**/receipt.*.json")]
    except Damaged as damage:
        raise GuardError(f"{damage} Nothing was ingested.") from None
    for folder, receipt in found:
        recorder.check(folder, receipt)
    given = {receipt.id for _, receipt in found}
    runs = {receipt.run for _, receipt in found} | {job.key for job in pending}
    for trace in unrecorded_attempts(study):
        if trace.folder and trace.run in runs and not study.counted(trace.run):
            with suppress(Damaged, GuardError):
                receipts = read_receipts(folder := Path(trace.folder))
                for receipt in receipts:
                    recorder.check(folder, receipt)
                found += [(folder, receipt) for receipt in receipts if receipt.id not in given]
                given |= {receipt.id for receipt in receipts}
    recorder.record((one for one in found if one[1].outcome != "running"), ingested=True)
    jobs = study.all_jobs
    for trace in unrecorded_attempts(study):
        if (counted := study.counted(trace.run)) and trace.ended < counted.ended:
            series = jobs[trace.run][1].design.series
            if values_digest(stored_rows(study, trace.run), series) != trace.values:
                recorder.withheld(trace)
