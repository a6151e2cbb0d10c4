"""`run`: train and measure all that a registered study still lacks."""

import shutil
from collections import Counter, deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from operator import attrgetter
from pathlib import Path

from evalkit._errors import GuardError
from evalkit._guard.audit import audit
from evalkit._guard.disclosure import disclose
from evalkit._guard.lock import Job
from evalkit._guard.sealed_code import seal_if_writable
from evalkit._guard.study import Study
from evalkit._runner.batches import Batches
from evalkit._runner.cluster import ingest_receipts
from evalkit._runner.ending import choose_settings, play_round_robins, take_look
from evalkit._runner.engines import Engine, engine, make_batch
from evalkit._runner.progress import Meter, RunProgress, meter, progress_of
from evalkit._runner.recording import Recorder
from evalkit._runner.retries import close_receipts, open_receipt, output_path
from evalkit._runner.trainers import require_ready, trainer_for
from evalkit._runner.working_folder import require_files, require_unchanged
from evalkit._store.receipts import Receipt, read_receipts
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import find_study, running, writing

#: If this many runs fail before one has finished, the trainer is taken to be broken.
_MOST_EARLY_FAILURES = 3


def run(
    name: str | Path,
    *,
    workspace: str | Path = ".",
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: bool = True,
    sealed: bool = False,
) -> RunProgress:
    """Run a registered study into ``results/NAME/``, going on from where it was stopped.

    A plan with ``[tuning]`` runs its trials, logs each arm's best, and goes on to confirm.
    This executes the plan's command or function, if it has one.

    Parameters
    ----------
    name
        The study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    jobs
        How many runs go at a time. The results do not depend on it. By default one a core, or just
        one for your own trainer.
    scheduler
        The address of a Dask scheduler, whose workers then do the runs.
    device
        "cpu", "cuda" or "cuda:N", for built-in trainers that use torch.
    progress
        Whether to show progress on stderr.
    sealed
        Go on although the workspace's code or data has changed. Runs only ever see the
        registered code, and findings say if the data was other than registered.

    Returns
    -------
    RunProgress
        The study's `state`, how many of its `runs` are `done`, the `failures`, and `ok`. It shows
        no outcome.

    Examples
    --------
    >>> _ = evalkit.register("draft")
    >>> progress = evalkit.run("draft", progress=False)
    >>> progress.state, progress.done
    ('finished', 14)
    """
    paths = find_study(workspace, name)
    with running(paths):
        study = (audited := audit(workspace, name)).passed()
        seal_if_writable(paths.root, study.lock)
        study.require_open()
        if not study.is_over:
            if not sealed:
                require_unchanged(audited)
            require_ready(study.lock, "cpu" if scheduler else device)
            require_files(paths.root, study.lock)
            with meter(study.name, progress) as bar:
                _Session(study, bar, jobs, scheduler, device).finish()
            disclose(study, audited.studies)
        return progress_of(study, must_finish=True)


class _Session:
    """One call of `run`: it hands batches to workers, retries failures and records the results."""

    def __init__(
        self,
        study: Study,
        bar: Meter,
        jobs: int | None,
        scheduler: str | None,
        device: str,
    ) -> None:
        self._study, self._bar, self._recorder = study, bar, Recorder(study)
        self._jobs, self._scheduler, self._device = jobs, scheduler, device
        self._work = study.paths.results / "work"
        self._tries: Counter[Job] = Counter()
        self._failed: set[Job] = set()
        self._needs_amendment = False
        self._batches = Batches(study)
        self._any_finished = any(map(study.counted, study.attempts))

    def finish(self) -> None:
        study = self._study
        self._recover()
        while not (sample := study.sample()).failed:
            if sample.due:
                todo = [j for j in sample.due if self._tries[j] <= study.plan.failures.retries]
                if not todo or self._is_trainer_broken:
                    return
                with engine(study.lock, jobs=self._jobs, scheduler=self._scheduler) as workers:
                    self._train_all(todo, workers, sample.runs, sample.done)
                self._recover()
            elif choose_settings(study):
                self._recorder = Recorder(study)  # The choice names the confirmation's runs.
                self._batches = Batches(study)
            elif not take_look(study):
                play_round_robins(study, self._jobs, self._scheduler)
                return

    @property
    def _is_trainer_broken(self) -> bool:
        """Whether the plan is at fault, or so many failed with none finished that all would."""
        if self._needs_amendment:
            return True
        gives_up = self._study.plan.failures.give_up_after is not None
        if self._study.lock.unchosen:  # During tuning, all but one of an arm's trials may crash.
            plan = self._study.plan
            most = max(len(plan.trials(arm)) for arm in plan.arms)
            return not self._any_finished and len(self._failed) >= max(most, _MOST_EARLY_FAILURES)
        return not (self._any_finished or gives_up) and len(self._failed) >= _MOST_EARLY_FAILURES

    def _recover(self) -> None:
        """Record the receipts that workers left behind, and close runs whose receipt is lost."""
        for folder in sorted(self._work.glob("*/")):
            try:
                receipts = close_receipts(folder)
                for receipt in receipts:
                    self._recorder.check(folder, receipt)
            except (Damaged, GuardError):
                shutil.rmtree(folder)  # not this study's checkpoints, so the run starts again
            else:
                self._collect(folder, receipts)
        for run, attempts in self._study.attempts.items():
            for attempt in attempts:
                if attempt.ended is None:
                    reason = "its receipt or checkpoint was lost or altered"
                    self._recorder.close(run, attempt.started.id, "interrupted", reason)
        ingest_receipts(self._study, self._study.paths.incoming, self._study.sample().due)
        if self._work.is_dir() and not any(self._work.iterdir()):
            self._work.rmdir()

    def _collect(self, folder: Path, receipts: list[Receipt]) -> None:
        """Record a run's receipts. If it has a result, keep its output and delete the rest."""
        self._recorder.record((folder, receipt) for receipt in receipts)
        if not self._study.counted(folder.name):
            return
        self._any_finished = True
        kept = self._study.paths.results / "output"
        for receipt in reversed(receipts):  # A folder that was taken over is the last try's.
            if (output := output_path(folder, receipt)).is_dir():
                kept.mkdir(exist_ok=True)
                shutil.rmtree(
                    target := kept / f"{folder.name}.{receipt.number}", ignore_errors=True
                )
                output.rename(target)
        shutil.rmtree(folder, ignore_errors=True)

    def _train_all(self, todo: list[Job], workers: Engine, runs: int, done: int) -> None:
        """Keep the workers busy until each job in `todo` was tried once, or the study fails."""
        study, queue = self._study, deque(self._batches.leaders(todo))
        busy: dict[Future[None], list[Job]] = {}
        ended: set[Future[None]] = set()
        begun, width = 0, workers.width()
        try:
            while queue or busy:
                with writing(study.paths.root):  # Once, for all the entries of this turn.
                    for future in ended:
                        future.result()
                        settled = self._end(busy.pop(future), queue)
                        self._bar.end(future, settled)
                        done += settled
                    while queue and len(busy) < width and not self._is_trainer_broken:
                        group = self._begin(self._next_jobs(queue, width))
                        batch = make_batch(study, study.lock, group, self._work, self._device)
                        busy[future := workers.submit(batch)] = group
                        begun += 1
                        # A worker starts up once, but a subprocess does so for every batch, and
                        # then the start-up belongs in the estimate of the time left.
                        is_warm = begun > width or trainer_for(batch.config).uses_subprocess
                        self._bar.begin(
                            future, sum(map(self._fraction_done, group)), is_warm=is_warm
                        )
                if not busy:
                    return
                for future, group in busy.items():
                    self._bar.advance(future, sum(map(self._fraction_done, group)))
                self._bar.show(min(done, runs), runs)
                ended = wait(busy, timeout=1, return_when=FIRST_COMPLETED).done
                width = workers.width()
        except BrokenExecutor:  # A worker was killed. Its runs are logged as interrupted.
            for future in busy:
                self._bar.end(future, 0)

    def _end(self, group: list[Job], queue: deque[Job]) -> int:
        """Record a batch that has ended, and return how many of its runs now have an outcome.

        If that fails the study, `queue` is emptied.
        """
        study = self._study
        for job in group:
            receipts = close_receipts(self._work / job.key)
            self._collect(self._work / job.key, receipts)
            self._needs_amendment |= self._blames_plan(receipts[-1])
            if study.outcome(job.key) is None:
                self._failed.add(group[0] if receipts[-1].batch else job)
        outcomes = [study.outcome(job.key) for job in group]
        if "diverged" in outcomes and study.sample().failed:
            queue.clear()
        return len(group) - outcomes.count(None)

    def _blames_plan(self, receipt: Receipt) -> bool:
        """Whether a run lacked a file, or wrote what the plan cannot read.

        Where the plan has a rule for runs that keep failing, and it has read others like this one,
        that rule applies instead.
        """
        study, run = self._study, receipt.run
        is_foreseen = study.give_up_after(run) and study.has_finished_like(run)
        return bool(receipt.missing or (receipt.unread and not is_foreseen))

    def _next_jobs(self, queue: deque[Job], width: int) -> list[Job]:
        """Take the next batch's jobs from `queue`, leaving enough for all `width` workers."""
        if self._batches.seeds(first := queue.popleft()):
            return self._batches.unfinished(first)
        size = trainer_for(self._study.lock.run_config(first)).batch_size(self._device)
        # A run that was tried before may resume from a step of its own.
        fresh = [job for job in queue if job.key not in self._study.attempts] if size > 1 else []
        kind = attrgetter("arm", "task", "setting")
        alike = [job for job in fresh if kind(job) == kind(first)]
        size = 1 if first.key in self._study.attempts else min(size, len(queue) // width + 1)
        for job in (others := alike[: size - 1]):
            queue.remove(job)
        return [first, *others]

    def _begin(self, group: list[Job]) -> list[Job]:
        for job in group:
            self._tries[job] += 1
            folder = self._work / job.key
            self._adopt_unread(self._study.paths.incoming / job.key, folder)
            receipt = open_receipt(folder, self._study, job, self._batches.seeds(job))
            receipts = read_receipts(folder) if receipt.earlier else [receipt]
            self._recorder.record((folder, one) for one in receipts)
        return group

    def _adopt_unread(self, left: Path, folder: Path) -> None:
        """Take over the folder of an array job whose output could not be read, to read it here."""
        if (
            left.is_dir()
            and not folder.exists()
            and any(r.unread for r in read_receipts(left)[-1:])
        ):
            self._work.mkdir(exist_ok=True)
            left.rename(folder)

    def _fraction_done(self, job: Job) -> float:
        """Return the share of a run's steps that its newest receipt has reached."""
        config = self._study.lock.run_config(job)
        if config.own or not (length := config.length):  # The user's trainer reports no progress.
            return 0.0
        return min(read_receipts(self._work / job.key)[-1].step / length, 1.0)
