"""A study's state, derived from the events in its ledger."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from evalkit._errors import GuardError
from evalkit._guard.baselines import Baselines
from evalkit._guard.events import (
    ASIDES,
    Abandoned,
    Acknowledged,
    Amended,
    Chosen,
    Ended,
    Event,
    Explored,
    Extended,
    InterimAnalysis,
    Played,
    Registered,
    Started,
    read_event,
)
from evalkit._guard.lock import Job, Lock, StudySnapshot
from evalkit._plan.schema import Plan
from evalkit._store.ledger import Ledger
from evalkit._store.receipts import FINAL
from evalkit._store.sealed import Damaged, Record
from evalkit._store.upgrade import require_known
from evalkit._store.workspace import StudyPaths

State = Literal["registered", "running", "finished", "failed", "abandoned"]
E = TypeVar("E", bound=Event)


@dataclass
class Attempt:
    """The ledger's entries for one attempt at a run."""

    started: Started
    ended: Ended | None = None

    @property
    def outcome(self) -> str:
        return self.ended.outcome if self.ended else "running"


@dataclass(frozen=True)
class AnalysisSet:
    """The seeds and runs behind one look at the results."""

    #: The seeds to analyse, after spares have replaced diverged ones.
    seeds: list[int]
    jobs: list[Job]
    #: Those of `jobs` that have no final outcome yet, and those that diverged.
    pending: list[Job] = field(default_factory=list)
    diverged: list[Job] = field(default_factory=list)
    #: Whether divergence has failed the study, under the plan's rule.
    failed: bool = False
    #: The runs of the tuning, those without an outcome, and whether the choice is still to come.
    trials: list[Job] = field(default_factory=list)
    pending_trials: list[Job] = field(default_factory=list)
    is_tuning: bool = False

    @property
    def due(self) -> list[Job]:
        """The runs that may begin now."""
        return self.pending_trials if self.is_tuning else self.pending

    @property
    def runs(self) -> int:
        return len(self.trials) + len(self.jobs)

    @property
    def done(self) -> int:
        return self.runs - len(self.pending_trials) - len(self.pending)


class Study:
    """A registered study. Raises `Damaged` if its ledger is missing or its hash chain is broken."""

    def __init__(self, paths: StudyPaths, baselines: Baselines | None = None) -> None:
        self.paths = paths
        self.baselines = baselines or Baselines(paths.root)
        self.ledger = Ledger(paths)
        #: The registered lock, then one for each amendment.
        self.locks: list[Lock] = []
        self.attempts: dict[str, list[Attempt]] = {}
        #: The chain's events in order, and the asides by hash.
        self.history: list[Event] = []
        self._asides: dict[str, Event] = {}
        #: Indexes of the history: its events by type, and the entry that counts for each run.
        self._by_type: dict[type[Event], list[Any]] = {Event: self.history}
        self._counted: dict[str, Ended] = {}
        #: The current lock's analysis set, until the next entry is read.
        self._sample: AnalysisSet | None = None
        #: The tuning seeds of every lock, in the order in which they were drawn.
        self.tuning_seeds: list[int] = []
        #: The winning trials, by `run_id`. Each search is decided once.
        self.choices: dict[str, int] = {}
        #: The extension in force, and those that were given up, each with the entry that did so.
        self.extension: Extended | None = None
        self.abandoned_extensions: list[tuple[Extended, Abandoned]] = []
        self._abandoned_locks: list[Lock] = []
        #: The entry that ended the first finished run, by arm and by whether it is a trial.
        self._first_finished: dict[tuple[str, bool], int] = {}
        if not self.ledger.entries:
            raise Damaged(f"{paths.shown(paths.ledger)} is missing or empty.", "missing")
        self._read_new_entries()

    @property
    def name(self) -> str:
        return self.paths.name

    @property
    def id(self) -> str:
        """The hash of the first ledger entry, which differs even between studies with the same
        plan.
        """
        return self.history[0].hash

    @property
    def registered(self) -> str:
        return self.history[0].time

    @property
    def head(self) -> str:
        return self.history[-1].hash

    @property
    def lock(self) -> Lock:
        return self.locks[-1]

    @property
    def lock_times(self) -> list[str]:
        return [self.registered, *(entry.time for entry in self.events(Amended))]

    @property
    def kind(self) -> str:
        """The plan's kind, but "confirmatory" if the registered or the current plan says so."""
        kinds = {lock.design.kind for lock in (self.frozen, self.lock)}
        return "confirmatory" if "confirmatory" in kinds else self.plan.kind

    @property
    def measures(self) -> set[str]:
        return {measure for lock in self.locks for measure in lock.measures}

    @cached_property
    def questions(self) -> set[str]:
        asked = (lock.questions(name) for lock in self.locks for name in lock.design.hypotheses)
        return set().union(*asked)

    def has_results(self, before: int) -> bool:
        """Whether the ledger records a finished or diverged run before the entry `before`.

        Runs on seeds that a restart has discarded, up to and with that entry, are left out.
        """
        return self.finished_before(before, before + 1) > 0

    def finished_before(self, index: int, restarts_before: int | None = None) -> int:
        """Count the runs with a result before entry `index`, but for those that were discarded."""
        until = index if restarts_before is None else restarts_before
        amendments = enumerate(self.events(Amended), 1)
        last = max((n for n, e in amendments if e.restart and e.index < until), default=0)
        discarded = {seed for lock in self.locks[:last] for seed in lock.all_seeds}
        runs = {entry.run for entry in self.outcomes if entry.index < index}
        return sum(self.attempts[run][0].started.seed not in discarded for run in runs)

    @property
    def outcomes(self) -> list[Ended]:
        """The entries that record a run's result. Tuning trials test no hypothesis, and are left
        out.
        """
        return [e for e in self.events(Ended) if e.values and not self.is_trial(e.run)]

    def is_trial(self, run: str) -> bool:
        """Whether `run` has begun and is a tuning trial."""
        return run in self.attempts and self.attempts[run][0].started.seed in self.tuning_seeds

    def starts_afresh(self, lock: Lock, index: int) -> bool:
        """Whether amending to `lock` at entry `index` moves to new seeds before any result is
        recorded.
        """
        earlier = (e for e in self.history[:index] if isinstance(e, Registered | Amended))
        held = {seed for entry in earlier for seed in entry.lock.all_seeds}
        return held.isdisjoint(lock.seeds) and not self.has_results(index)

    @property
    def last_draw(self) -> int:
        """The index in `locks` of the last lock that started afresh on new seeds."""
        amendments = enumerate(self.events(Amended), 1)
        return max((n for n, e in amendments if self.starts_afresh(e.lock, e.index)), default=0)

    @cached_property
    def _began_under(self) -> int | None:
        """The index of the lock in force when the first run on the current seeds began, or None.

        Runs that left outputs but no ledger entry count too.
        """
        seeds = {seed for lock in self.locks[self.last_draw :] for seed in lock.all_seeds}
        # A cluster's run reaches the ledger late, so each run says which lock it began under.
        began = [entry.amendments for entry in self.events(Started) if entry.seed in seeds]
        began += [n for n, e in enumerate(self.events(Amended)) if seeds & set(e.unrecorded)]
        # No result had been read when an amendment made the output readable.
        rereads = enumerate(self.events(Amended), 1)
        since = max(
            (n for n, e in rereads if e.rereads and not self.has_results(e.index)), default=0
        )
        return max(min(began), since) if began else None

    @property
    def has_begun(self) -> bool:
        return self._began_under is not None

    @property
    def frozen(self) -> Lock:
        """The registered plan, which is the lock in force when the first run began.

        Its hypotheses are the family for the multiple-testing correction.
        """
        return self.lock if (began := self._began_under) is None else self.locks[began]

    @property
    def changed_hypotheses(self) -> list[str]:
        """The names of the hypotheses that now differ from their registered form."""
        return [] if (frozen := self.frozen) is self.lock else self.lock.touches(frozen)

    @property
    def is_decided(self) -> bool:
        """Whether the registered plan has all its runs, so that its verdicts are fixed."""
        sample = self.sample(lock=(frozen := self.frozen))
        is_early = (target := self.target(frozen)) < frozen.stopping.looks[-1]
        return sample.failed or not (
            sample.pending or (is_early and target not in self.interims(frozen))
        )

    @property
    def hidden_entries(self) -> bool:
        """Whether the ledger has lost entries that may have held outcomes on its present seeds."""
        since = [0, *(entry.index for entry in self.events(Amended))][self.last_draw]
        return any(
            loss.hides and (loss.kind, loss.subject) == ("entries", self.name)
            for entry in self.events(Acknowledged)
            if entry.index > since
            for loss in entry.losses
        )

    @property
    def plan(self) -> Plan:
        return self.lock.design

    def events(self, kind: type[E]) -> list[E]:
        """Return the events of one kind: the chain's in order, and then the asides by time."""
        asides = (event for event in self._asides.values() if isinstance(event, kind))
        chain = self._by_type.get(kind, [])
        return chain + sorted(asides, key=lambda event: (event.time, event.hash))

    def append(self, event: Event) -> None:
        self.ledger.append(event.content(), aside=isinstance(event, ASIDES))
        self._read_new_entries()

    def refresh(self) -> None:
        self.ledger.refresh()
        self._read_new_entries()

    def _read_new_entries(self) -> None:
        for entry in self.ledger.entries[len(self.history) :]:
            self.history.append(event := self._read(entry))
            self._by_type.setdefault(type(event), []).append(event)
            self._sample = None
            vars(self).pop("state", None)
            # Finding it takes a pass over all runs, so it is kept unless this entry could move it.
            began = vars(self).get("_began_under")
            is_later = (
                isinstance(event, Started) and began is not None and began <= event.amendments
            )
            if not (is_later or isinstance(event, Ended)):
                vars(self).pop("_began_under", None)
        for key in self.ledger.asides.keys() - self._asides.keys():
            self._asides[key] = self._read(self.ledger.asides[key])

    def _read(self, entry: Record) -> Event:
        if isinstance(lock := entry.get("lock"), dict) and isinstance(lock.get("format"), int):
            require_known("lock", lock["format"], f"The lock of {self.name}")
        try:
            self._apply(event := read_event(entry))
        except (LookupError, ValueError) as error:
            place = f"{self.paths.shown(self.paths.ledger)}:{entry['index'] + 1}"
            raise Damaged(f"{place} is not an entry that evalkit would write here.") from error
        return event

    def _apply(self, event: Event) -> None:
        """Update the state with an event. Raise `ValueError` or `LookupError` if it is out of
        place.
        """
        fits = isinstance(event, Registered) == (event.index == 0)
        match event:
            case Registered() | Amended():
                fits = fits and event.lock.is_whole
                if isinstance(event, Amended) and event.restart:
                    old = {seed for lock in self.locks for seed in lock.all_seeds}
                    fits = fits and old.isdisjoint(event.lock.all_seeds) and not self.is_decided
                vars(self).pop("questions", None)
                added = self.extension.seeds if self.extension else []
                self.locks.append(event.lock.extended(added).tuned(self.choices))
                self.tuning_seeds = list(dict.fromkeys(self.tuning_seeds + event.lock.tuning_seeds))
                held = [seed for lock in self.locks for seed in lock.all_seeds]
                fits = fits and set(self.tuning_seeds).isdisjoint(held)
            case Chosen():
                lock, sample = self.lock, self.sample()
                due = [(arm, task, lock.run_id(arm, task)) for arm, task in lock.unchosen]
                fits = fits and due == [(c.arm, c.task, c.search) for c in event.choices]
                fits = fits and all(c.trial < len(self.plan.trials(c.arm)) for c in event.choices)
                fits = fits and event.amendments == len(self.locks) - 1
                fits = fits and not (sample.pending_trials or sample.failed)
                self.choices |= {choice.search: choice.trial for choice in event.choices}
                self.locks = [lock.tuned(self.choices) for lock in self.locks]
            case Extended():
                held = [seed for lock in self.every_lock for seed in lock.held_seeds]
                fits = fits and len({*held, *event.seeds}) == len(set(held)) + len(event.seeds)
                fits = fits and self.frozen.design.extension is not None
                fits = fits and self.state == "finished" and not self.was_extended
                self.locks = [lock.extended(event.seeds) for lock in self.locks]
                self.extension = event
            case Abandoned() if self.extension and self.state == "running":
                if any(job.seed not in self.lock.seeds for job in self.sample().pending):
                    self.abandoned_extensions.append((self.extension, event))
                    self._abandoned_locks += self.locks
                    self.locks = [lock.extended([]) for lock in self.locks]
                    self.extension = None
            case Started():
                attempts = self.attempts.setdefault(event.run, [])
                attempts.append(Attempt(event))
                fits = event.attempt == len(attempts) and 0 <= event.amendments < len(self.locks)
                fits = fits and not self.is_premature(event.seed, event.amendments)
            case Ended():
                attempt = self.attempts[event.run][event.attempt - 1]
                fits = event.attempt > 0 and attempt.ended is None
                attempt.ended = event
                if event.outcome in FINAL:
                    self._counted.setdefault(event.run, event)
                if event is self.counted(event.run):
                    fits = fits and all((event.ended, event.values, event.rows, event.receipt))
                if event.outcome == "finished":
                    stage = attempt.started.arm, self.is_trial(event.run)
                    self._first_finished.setdefault(stage, event.index)
            case Explored():
                arms = {arm for h in event.exploration.hypotheses.values() for arm in h.arms}
                plan = self.locks[event.amendments].design
                fits = event.amendments >= 0 and arms <= plan.arms.keys()
        if not fits or (event.aside and not isinstance(event, ASIDES)):
            raise ValueError(event.event)

    def is_premature(self, seed: int, amendments: int) -> bool:
        """Whether a run on this seed would have begun before the tuning chose its settings."""
        return bool(self.locks[amendments].unchosen) and seed not in self.tuning_seeds

    def counted(self, run: str) -> Ended | None:
        """Return the entry that counts for a run: the end of its first attempt to finish or
        diverge.
        """
        return self._counted.get(run)

    def was_ingested(self, run: str) -> bool:
        """Whether the run's counted attempt came in through `ingest`, and not from `run`."""
        counted = self.counted(run)
        return counted is not None and self.attempts[run][counted.attempt - 1].started.ingested

    def outcome(self, run: str, lock: Lock | None = None) -> str | None:
        """Return "finished" or "diverged", or None while the run is still to be done."""
        if entry := self.counted(run):
            return entry.outcome
        attempts, limit = self.attempts.get(run), self.give_up_after(run, lock)
        if not (attempts and limit):
            return None
        ends = (a.ended for a in attempts if a.ended and a.outcome in ("crashed", "timeout"))
        # Until one of the arm's runs has finished, the plan or the trainer may be at fault.
        is_trial = self.is_trial(run)
        since = self._first_finished.get((attempts[0].started.arm, is_trial), len(self.history))
        failures = [
            end
            for end in ends
            # Neither a file that the plan left out nor another seed's crash is this run's failure.
            if not (end.missing or end.shared)
            if end.index > since or not (is_trial or end.unread)
        ]
        return "diverged" if len(failures) >= limit else None

    def give_up_after(self, run: str, lock: Lock | None = None) -> int | None:
        """Return the number of failures after which a run that has begun counts as diverged."""
        plan = (lock or self.lock).design
        return (plan.tuning if plan.tuning and self.is_trial(run) else plan.failures).give_up_after

    def has_finished_like(self, run: str) -> bool:
        """Whether a run of the same arm and stage as this one, which has begun, has finished."""
        return (self.attempts[run][0].started.arm, self.is_trial(run)) in self._first_finished

    def sample(self, size: int | None = None, lock: Lock | None = None) -> AnalysisSet:
        """Return the seeds and runs for a look at `size` seeds; by default, the current look."""
        if size is not None or (lock is not None and lock is not self.lock):
            return self._analysis_set(size, lock or self.lock)
        self._sample = self._sample or self._analysis_set(None, self.lock)
        return self._sample

    def _analysis_set(self, size: int | None, lock: Lock) -> AnalysisSet:
        added, rule = [] if size else lock.added, lock.design.failures.diverged
        size = size or self.target(lock)
        outcomes = {job: self.outcome(job.key, lock) for job in lock.jobs}
        spoiled = {job.seed for job, outcome in outcomes.items() if outcome == "diverged"}
        seeds: list[int] = []
        reached = set()
        # An extension is a second stage, which may use the spares that the first left.
        for order, wanted in ((lock.planned_seeds, size), (added + lock.spares, size + len(added))):
            for seed in order:
                if len(seeds) < wanted and seed not in reached:
                    reached.add(seed)
                    if rule != "spare" or seed not in spoiled:
                        seeds.append(seed)
        jobs = [job for job in lock.jobs if job.seed in reached]
        diverged = [job for job in jobs if outcomes[job] == "diverged"]
        pending = [job for job in jobs if outcomes[job] is None]
        failed = len(seeds) < size + len(added) or (rule == "fail" and bool(diverged))
        if rule == "worst-and-omit" and not pending:  # A task with no score has no worst one.
            scored = {job.task for job in jobs if outcomes[job] == "finished"}
            failed = failed or not scored >= {job.task for job in diverged}
        waiting = [job for job in lock.trials if outcomes[job] is None]
        if lock.unchosen and not waiting:
            finished = {(j.arm, j.task) for j in lock.trials if outcomes[j] == "finished"}
            failed = failed or not finished >= set(lock.unchosen)
        is_tuning = bool(lock.unchosen)
        return AnalysisSet(seeds, jobs, pending, diverged, failed, lock.trials, waiting, is_tuning)

    def interims(self, lock: Lock | None = None) -> dict[int, bool]:
        """Map the sample size of each interim look taken under this plan to whether it stopped
        there.
        """
        lock = lock or self.lock
        same = {o.digest for o in self.locks if o is lock or not lock.touches(o)}
        since = max((entry.index for entry in self.events(Amended) if entry.restart), default=0)
        looks = (entry for entry in self.events(InterimAnalysis) if entry.index > since)
        return {entry.seeds: entry.stop for entry in looks if entry.digest in same}

    def target(self, lock: Lock | None = None) -> int:
        """Return the number of seeds at the next look, or at the look that ended the study."""
        looks = (lock or self.lock).stopping.looks
        taken = self.interims(lock) if len(looks) > 1 else {}
        return next((look for look in looks if taken.get(look, True)), looks[-1])

    @property
    def awaits_look(self) -> bool:
        """Whether the next look is an interim analysis that has not been recorded yet."""
        return self.target() < self.lock.stopping.looks[-1] and self.target() not in self.interims()

    def unplayed(self, sample: AnalysisSet) -> list[int]:
        """The seeds whose registered round robin is still to be played."""
        if self.plan.arena is None:
            return []
        played = {entry.file for entry in self.events(Played)}
        spoiled = {job.seed for job in sample.diverged}
        whole = [seed for seed in sample.seeds if seed not in spoiled]
        return [seed for seed in whole if self.lock.arena_file(seed) not in played]

    @property
    def is_abandoned(self) -> bool:
        return len(self.events(Abandoned)) > len(self.abandoned_extensions)

    @property
    def was_extended(self) -> bool:
        """Whether an extension has used the rest of alpha. One that never began has not."""
        seeds = {seed for entry in self.events(Extended) for seed in entry.seeds}
        return bool(self.extension) or any(entry.seed in seeds for entry in self.events(Started))

    @property
    def every_lock(self) -> list[Lock]:
        """The `locks`, after their forms with the seeds of any extension that was abandoned."""
        return self._abandoned_locks + self.locks

    @cached_property
    def state(self) -> State:
        """How far the study is. The value is cached until another entry is read."""
        sample = self.sample()
        if self.is_abandoned:
            return "abandoned"
        if sample.failed:
            return "failed"
        if sample.pending or sample.is_tuning or self.awaits_look or self.unplayed(sample):
            is_tuning = any(job.key in self.attempts for job in sample.trials)
            return "running" if self.has_begun or is_tuning else "registered"
        return "finished"

    @property
    def is_over(self) -> bool:
        """Whether its outcomes may be shown."""
        return self.state not in ("registered", "running")

    @property
    def amendments(self) -> list[tuple[Amended, list[str] | None]]:
        """Each amendment with the hypotheses that it changed, or with None if no run had begun."""
        late = len(self.locks) if (began := self._began_under) is None else began
        return [
            (entry, self.locks[n + 1].touches(self.locks[n]) if n >= late else None)
            for n, entry in enumerate(self.events(Amended))
        ]

    @property
    def all_jobs(self) -> dict[str, tuple[Job, Lock]]:
        """Every run that any of the study's locks has asked for."""
        return {job.key: (job, lock) for lock in self.every_lock for job in lock.jobs}

    def saw(self, lock: Lock | None = None) -> dict[str, StudySnapshot]:
        """Return the workspace's other studies at the time of a lock, by default the first."""
        return self.baselines.of(lock or self.locks[0]).studies

    def came_after(self, other: "Study") -> bool:
        """Whether `other` was in the workspace when this study was registered."""
        head = self.saw().get(other.name)
        return head is not None and head.study == other.id

    def require_open(self) -> None:
        if self.is_abandoned:
            raise GuardError(
                f"{self.name} was abandoned. To ask again, with fresh seeds: "
                f"evalkit init NEW-NAME --from {self.name}"
            )
