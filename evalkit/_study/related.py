"""The workspace's other studies on a study's measures, and the error over all attempts.

Attempts are counted generously: any confirmatory study that compares the same things on the same
measure of the same game is one, whatever its numbers or code, unless a plan says why it asks
another question.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evalkit._analysis.records import Finding, RelatedStudy
from evalkit._errors import EvalkitError
from evalkit._guard.audit import Audit
from evalkit._guard.disclosure import unrecorded_studies
from evalkit._guard.events import Abandoned, Acknowledged, Amended, UnrecordedStudy
from evalkit._guard.lock import Lock, measure_names
from evalkit._guard.studies import LostStudy
from evalkit._guard.study import Study
from evalkit._plan.difference import NOT_SET, differences
from evalkit._store.files import file_digest
from evalkit._store.rows import read_rows
from evalkit._store.sealed import Damaged
from evalkit._study.results import Results, quoted_figures
from evalkit._text import LANGUAGES, Message, background, message, phrases

_WORDING = ("title", "scope", "notes", "follows", "other_questions")
_NEVER = "~"  # sorts after any time


@dataclass(frozen=True)
class Attempts:
    """The studies that asked one hypothesis's question."""

    #: This study's place among them, and how many there are, later ones included.
    number: int
    total: int
    #: The chance that at least one gives a false positive, if there is no effect.
    error: float
    #: How many more there would be, had their authors not called them other questions.
    set_aside: int
    #: The names of those that came before this one, earliest first.
    earlier: tuple[str, ...]
    #: Whether `total` counts a study more than once, as it was restarted.
    has_restarts: bool

    def notes(self) -> list[Message]:
        notes = []
        if self.total > 1:
            error = f"{self.error:.1%}"
            said = message("study.error_over_attempts", total=self.total, error=error)
            again = message("study.restarts_count")
            notes.append(phrases.sentences(said, again) if self.has_restarts else said)
        if self.set_aside:
            notes.append(background("study.attempts_set_aside", count=self.set_aside))
        return notes


class Related:
    def __init__(self, audited: Audit, *, verdicts: bool = True) -> None:
        """With `verdicts`, each record has the other study's verdicts, which takes time."""
        self._has_verdicts = verdicts
        assert audited.study is not None
        self._study, self._studies = audited.study, audited.studies
        ours = measure_names(self._study.measures)
        others = (
            other for other in audited.others.values() if measure_names(other.measures) & ours
        )
        #: In the order of their first outcomes.
        self.studies = sorted(others, key=lambda other: (_first_seen(other), other.registered))
        self.lost = [
            lost
            for lost in audited.studies.lost
            if lost.measures is None or measure_names(lost.measures) & ours
        ]
        counted = {other.id for other in self.studies if _first_seen(other) != _NEVER}
        counted |= {one.references[0].snapshot.study for one in self.lost if self._had_run(one)}
        #: The studies whose results only this workspace's traces show, as after a git checkout.
        self.unrecorded = [
            one
            for one in unrecorded_studies(self._study, self._studies)
            if one.study not in counted
        ]

    def is_earlier(self, other: Study) -> bool:
        """Whether the other study had its first outcome before this one did.

        Of two studies, at most one is earlier. A lock that records the other study's outcome
        decides it, whatever two machines' clocks say.
        """
        ours = self._study
        if _saw_outcome(ours, other) != _saw_outcome(other, ours):
            return _saw_outcome(ours, other)
        theirs = _first_seen(other)
        return theirs != _NEVER and (theirs, other.name) < (_first_seen(ours), ours.name)

    def attempts(self, hypothesis: str) -> Attempts:
        study, measure = self._study, self._study.lock.measure(hypothesis)
        questions = study.lock.questions(hypothesis)
        tried = [
            other
            for other in self.studies
            if other.kind == "confirmatory" and questions & other.questions
            if _first_seen(other) != _NEVER
        ]
        counted = [other for other in tried if self._other_question(other) is None]
        lost = [
            one
            for one in self.lost
            if self._had_run(one) and one.kind == "confirmatory"
            if one.measures is None or measure in one.measures
        ]
        unrecorded = [
            one
            for one in self.unrecorded
            if one.kind == "confirmatory" and measure in one.measures
            if one.questions is None or questions & set(one.questions)
        ]
        # For each study whose ledger cannot tell, when its outcomes could be seen.
        unknown = [(one.name, one.first_seen) for one in lost]
        unknown += ((one.name, one.ended) for one in unrecorded)
        set_aside = (
            len(tried)
            - len(counted)
            + sum(name in study.plan.other_questions for name, _ in unknown)
        )
        unknown = [(name, seen) for name, seen in unknown if name not in study.plan.other_questions]
        lost_before = [name for name, seen in unknown if seen < _last_seen(study)]
        before = sorted(filter(self.is_earlier, counted), key=_first_seen)
        number = len(lost_before) + sum(1 + _restarts(one) for one in (study, *before))
        own = _level(study.lock, measure)
        levels = [_level(o.frozen, measure) for o in counted for _ in range(1 + _restarts(o))]
        levels += [own] * (len(unknown) + _restarts(study) + (study.kind == "confirmatory"))
        error = 1 - math.prod(1 - level for level in levels)
        earlier = (*lost_before, *(other.name for other in before))
        has_restarts = any(map(_restarts, (study, *counted)))
        return Attempts(number, len(levels), error, set_aside, earlier, has_restarts)

    def _had_run(self, lost: LostStudy) -> bool:
        losses = (loss for entry in self._study.events(Acknowledged) for loss in entry.losses)
        return lost.had_run or any(loss.hides and loss.subject == lost.name for loss in losses)

    def _other_question(self, other: Study) -> Message | None:
        """Return the reason, from either plan, why the two studies ask different questions."""
        return _set_apart(self._study, other.name) or _set_apart(other, self._study.name)

    @cached_property
    def records(self) -> tuple[RelatedStudy, ...]:
        unrecorded = map(self._unrecorded_record, self.unrecorded)
        return (*map(self._lost_record, self.lost), *unrecorded, *map(self._record, self.studies))

    def _record(self, other: Study) -> RelatedStudy:
        seen = _first_seen(other) if _first_seen(other) != _NEVER else None
        changes = _differences(other.frozen, self._study.lock)
        verdicts = self._verdicts(other) if self._has_verdicts else []
        kind, state = phrases.term("kind", other.kind), phrases.term("state", other.state)
        when = "never" if seen is None else "before" if self.is_earlier(other) else "after"
        what = phrases.sentences(
            message(f"study.related_{when}", name=other.name, kind=kind, state=state),
            message("study.related_overlaps") if _overlap(other, self._study) else None,
        )
        differs = counted = message("study.related_same")
        if changes:
            differs = message("study.related_differs", changes=changed_values(changes, 6))
            counted = message("study.related_differs_count", count=len(changes))
        why = self._other_question(other)
        return RelatedStudy(
            name=other.name,
            kind=other.kind,
            state=other.state,
            digest=other.lock.digest,
            seen=seen,
            differences=tuple(changes),
            outcomes=tuple(verdicts),
            other_question=why,
            words=phrases.sentences(what, *verdicts, differs, why),
            brief=(what, *verdicts, counted, *([why] if why else [])),
        )

    def _lost_record(self, lost: LostStudy) -> RelatedStudy:
        code = "study.related_lost_run" if self._had_run(lost) else "study.related_lost"
        why = _set_apart(self._study, lost.name)
        words = phrases.sentences(message(code, name=lost.name), why)
        return RelatedStudy(
            name=lost.name, kind=lost.kind, state="lost", other_question=why, words=words
        )

    def _unrecorded_record(self, other: UnrecordedStudy) -> RelatedStudy:
        name, kind, why = other.name, other.kind, _set_apart(self._study, other.name)
        what = message("study.related_unrecorded", name=name, kind=phrases.term("kind", kind))
        words = phrases.sentences(what, why)
        return RelatedStudy(
            name=name, kind=kind, state="lost", seen=other.ended, other_question=why, words=words
        )

    def _verdicts(self, other: Study) -> list[Message]:
        """Return the other study's verdicts as registered, or else as amended."""
        if other.state != "finished" and not (other.is_decided and other.changed_hypotheses):
            return []
        ours = measure_names(self._study.measures)
        try:
            for lock in [other.frozen, other.lock][: 1 + (other.state == "finished")]:
                if found := _registered(other, lock):
                    return [
                        message(
                            "study.related_verdict",
                            id=one.id,
                            verdict=message(f"study.verdict_{one.verdict}"),
                            **quoted_figures(lock.design, one),
                        )
                        for one in found
                        if measure_names({lock.measure(one.id)}) & ours
                    ]
        except (Damaged, OSError, EvalkitError):
            return [message("study.related_no_results")]
        return []


def changed_values(changes: Sequence[str], most: int) -> Message:
    """List the first `most` differences between two plans, and count the others."""
    shown = "; ".join(changes[:most]) or "–"
    unset = message("study.not_set")
    words = phrases.authored({to: shown.replace(NOT_SET, unset.text(to)) for to in LANGUAGES})
    rest = len(changes) - most
    return message("study.and_more", first=words, n=rest) if rest > 0 else words


def _saw_outcome(study: Study, other: Study) -> bool:
    """Whether the study's first lock records an outcome of the other."""
    seen = study.saw().get(other.name)
    return bool(seen and seen.study == other.id and seen.last_outcome)


def _overlap(one: Study, other: Study) -> bool:
    """Whether each study had an outcome before the other's last."""
    return _first_seen(one) < _last_seen(other) and _first_seen(other) < _last_seen(one)


def _set_apart(study: Study, other: str) -> Message | None:
    if not (why := study.plan.other_questions.get(other)):
        return None
    is_late = study.frozen.design.other_questions.get(other) != why
    code = "study.other_question_late" if is_late else "study.other_question"
    return message(code, name=study.name, reason=phrases.authored(why))


def _registered(study: Study, lock: Lock) -> list[Finding]:
    sample, tables = study.sample(lock=lock), {}
    for job in sample.jobs:
        if counted := study.counted(job.key):
            if file_digest(path := study.paths.rows(job.key)) != counted.rows:
                raise Damaged(f"{path} was changed.")
            tables[job.key] = read_rows(path)[0]
    if sample.failed:
        return []
    return Results(study, lock, tables).registered(verdicts_only=True)


def _outcome_times(study: Study) -> list[str]:
    """Return the times at which a study's outcomes could be seen.

    For one that was given up, that is when it was: nobody can tell what had been seen of it.
    """
    times = [entry.ended for entry in study.outcomes]
    has_failed = study.state == "failed" and not study.lock.unchosen
    is_spent = study.hidden_entries or _restarts(study) or has_failed
    ends = [entry.time for entry in study.events(Abandoned)]
    return times or ends or ([study.history[-1].time] if is_spent else [])


def _first_seen(study: Study) -> str:
    return min(_outcome_times(study), default=_NEVER)


def _last_seen(study: Study) -> str:
    """When the registered runs had all ended. Those of a later amendment change nothing."""
    if not (study.is_over or study.is_decided):
        return _NEVER
    registered = (study.counted(job.key) for job in study.frozen.jobs)
    return max([e.ended for e in registered if e] or _outcome_times(study), default=_NEVER)


def _restarts(study: Study) -> int:
    """How many sets of seeds a confirmatory study left behind that are known to have outcomes."""
    amendments = study.events(Amended)
    seen = {seed for entry in amendments for seed in entry.unrecorded}
    seen |= {
        a.started.seed
        for runs in study.attempts.values()
        for a in runs
        if a.ended and a.ended.values
    }
    hidden = [
        entry.index
        for entry in study.events(Acknowledged)
        if any(loss.hides and loss.subject == study.name for loss in entry.losses)
    ]
    count, since, first = 0, 0, 0
    for number, entry in enumerate(amendments, 1):
        if study.starts_afresh(entry.lock, entry.index):
            locks = [o for o in study.locks[first:number] if o.design.kind == "confirmatory"]
            was_seen = any(seen & set(lock.all_seeds) for lock in locks)
            count += bool(was_seen or (locks and any(since < at < entry.index for at in hidden)))
            since, first = entry.index, number
    return count


def _level(lock: Lock, measure: str) -> float:
    """The chance that a study gives a false positive on the measure."""
    plan = lock.design
    tests = sum(lock.measure(name) == measure for name in plan.hypotheses)
    return min(plan.analysis.alpha * (tests if plan.analysis.correction == "none" else 1), 1.0)


def _differences(theirs: Lock, ours: Lock) -> list[str]:
    """List how our plan and code differ from theirs."""
    plans = ({k: v for k, v in lock.plan.items() if k not in _WORDING} for lock in (theirs, ours))
    then, now = (
        {k: v for f in lock.files.values() for k, v in f.items()} for lock in (theirs, ours)
    )
    files = sorted(name for name in then.keys() & now.keys() if then[name] != now[name])
    return [
        *differences(*plans).values(),
        *(f"{name}: {then[name][:8]} → {now[name][:8]}" for name in files),
    ]
