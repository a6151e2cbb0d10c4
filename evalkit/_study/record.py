"""A study's history, for its report."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import tomlkit

from evalkit._analysis.records import Cost, EarlierStudy, Moment, StudyRecord
from evalkit._guard.audit import Audit
from evalkit._guard.events import (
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
    Replayed,
    Stamped,
    Started,
)
from evalkit._guard.lineage import earlier_searches, replaced_trials
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.study import Study
from evalkit._store.commits import read_commit
from evalkit._store.receipts import FINAL, read_receipt
from evalkit._study.confirmatory_status import exploration_command, set_aside_runs
from evalkit._study.related import Related, changed_values
from evalkit._study.tuning import recipes_as_run
from evalkit._text import Message, message, phrases
from evalkit._text.printing import listed


def study_record(audited: Audit, related: Related) -> StudyRecord:
    study = audited.passed(DATA_INTACT)
    lock, plan, sample = study.lock, study.plan, study.sample()
    counted = [entry for job in sample.jobs if (entry := study.counted(job.key))]
    platform = read_receipt(study.paths.receipt(counted[0].run)).platform if counted else {}
    earlier = {other.name: other for other in related.studies if related.is_earlier(other)}
    if plan.follows in audited.others:
        earlier[str(plan.follows)] = audited.others[str(plan.follows)]
    git = study.frozen.git or {}
    return StudyRecord(
        name=study.name,
        kind=plan.kind,
        game=plan.game,
        digest=lock.digest,
        ledger_head=study.head,
        registered=study.registered,
        plan=tomlkit.dumps(lock.plan),
        resolved=lock.resolved | {"recipes": recipes_as_run(lock)},
        seeds=tuple(sample.seeds),
        seed_origins=Counter(_origin(study, seed) for seed in sample.seeds),
        cost=cost(study),
        earlier_searches=earlier_searches(plan, audited.studies),
        versions={name: str(version) for name, version in (lock.versions | platform).items()},
        git_commit=read_commit(study.paths.root, git),
        git_dirty=git.get("dirty"),
        primary=study.frozen.design.primary,
        scope=plan.scope,
        notes=plan.notes,
        deviations=tuple(_deviations(study, _with_values)),
        brief_deviations=tuple(_deviations(study, _keys_only)),
        incidents=tuple(_incidents(study)),
        stopping=(*_early_stop(study), *lock.stopping.notes(len(sample.seeds)))
        if study.state == "finished"
        else (),
        earlier_attempts={name: related.attempts(name).earlier for name in plan.hypotheses},
        timeline=tuple(sorted(_timeline(study), key=lambda moment: moment.time)),
        earlier=tuple(
            EarlierStudy(
                name=other.name,
                kind=other.plan.kind,
                state=other.state,
                digest=other.lock.digest,
                registered=other.registered,
            )
            for other in sorted(earlier.values(), key=lambda other: other.registered)
        ),
        related=related.records,
        # A report says the same whether or not this copy has the weights.
        not_checked=audited.not_checked(weights=False),
    )


def cost(study: Study) -> Cost:
    """Count every run that was begun, and the time of every attempt that has ended."""
    sample, seconds = study.sample(), 0.0
    for attempts in study.attempts.values():
        for attempt, following in zip_longest(attempts, attempts[1:]):
            # The time of an attempt that resumed another includes that one's.
            if attempt.ended and not (following and following.started.resumed_from):
                seconds += attempt.ended.seconds
    analysed = sum(job.seed in sample.seeds and bool(study.outcome(job.key)) for job in sample.jobs)
    tuning = sum(map(study.is_trial, study.attempts))
    unused = len(study.attempts) - analysed - tuning
    return Cost(analysed=analysed, tuning=tuning, unused=unused, seconds=seconds)


def _origin(study: Study, seed: int) -> str:
    """Return how a seed came into the study, as a key of `StudyRecord.seed_origins`."""
    if seed in study.lock.added:
        return "extension"
    first = next(lock for lock in study.locks if seed in lock.planned_seeds)
    is_late = first is not study.locks[0] and first.seed_origin != "chosen"
    return "amendment" if is_late else first.seed_origin


def acknowledgements(study: Study) -> Iterator[Message]:
    for entry in study.events(Acknowledged):
        for loss in entry.losses:
            what = message(f"study.lost_{loss.kind}", subject=loss.subject)
            code = "study.acknowledged_hiding" if loss.hides else "study.acknowledged"
            yield message(code, what=what, reason=entry.reason)


def ingested(study: Study) -> Iterator[Message]:
    """Which runs were made apart from `run`, and whether a replay has checked any of them."""
    jobs = study.sample().jobs
    if not (runs := {job.key: job for job in jobs if study.was_ingested(job.key)}):
        return
    names = listed([f"{job.arm} / {job.seed}" for job in runs.values()], 12)
    code = "study.ingested_all" if len(runs) == len(jobs) else "study.ingested"
    replays = [how for e in study.events(Replayed) for run, how in e.runs.items() if run in runs]
    counts = {"runs": len(replays), "same": replays.count("identical")}
    checked = message("study.replayed", **counts) if replays else message("study.not_replayed")
    yield message(code, count=len(runs), total=len(jobs), runs=names, checked=checked)


def _with_values(changes: Sequence[str]) -> Message:
    return changed_values(changes, len(changes))


def _keys_only(changes: Sequence[str]) -> Message:
    """Name the parts of the plan that changed, such as ``hypotheses.H3``, without their values."""
    # A key's change reads "key: old → new", and a file's is a sentence that begins with its name.
    parts = (
        ".".join(change.partition(": ")[0].split(".")[:2])
        if ": " in change
        else re.split(" (?:is|was) ", change)[0]
        for change in changes
    )
    names = dict.fromkeys(re.sub(r"\.(en|zh)$", "", part) for part in parts)
    return message("study.changes_to", parts=listed(list(names), 6) or "–")


def _amendments(study: Study, describe: Callable[[Sequence[str]], Message]) -> Iterator[Message]:
    """Yield one message for each amendment. `describe` puts its changes in words."""
    changed = study.changed_hypotheses
    for number, (entry, touched) in enumerate(study.amendments):
        values = {"reason": entry.reason, "changes": describe(entry.changes)}
        before = study.locks[number]
        is_fresh = touched is None and study.starts_afresh(entry.lock, entry.index)
        is_tuning = any(
            e.index < entry.index and study.is_trial(e.run) for e in study.events(Ended)
        )
        if entry.restart:
            what = message("study.restarted", **values, count=study.finished_before(entry.index))
        elif entry.rereads and touched is None:
            what = message("study.amendment_rereads", **values, count=entry.rereads)
        elif touched is None and is_tuning:
            what = message("design.amendment_in_tuning" + ("_fresh" if is_fresh else ""), **values)
        elif is_fresh:
            what = message("study.amendment_fresh", **values, seeds=listed(before.seeds, 4))
        elif touched is None:
            what = message("study.amendment_before", **values)
        elif lasting := [name for name in touched if name in changed]:
            what = message("study.amendment_after", **values, touched=", ".join(lasting))
        elif touched:
            what = message("study.amendment_undone", **values, touched=", ".join(touched))
        else:
            what = message("study.amendment_harmless", **values)
        unrecorded = [seed for seed in entry.unrecorded if seed in before.all_seeds]
        yield phrases.sentences(
            what,
            message("study.code_fix", **dict(entry.replay)) if entry.replay else None,
            message("study.unrecorded", count=len(unrecorded)) if unrecorded else None,
        )


def _deviations(study: Study, describe: Callable[[Sequence[str]], Message]) -> Iterator[Message]:
    if amendments := list(_amendments(study, describe)):
        replaced = replaced_trials(study).items()
        yield from amendments[:-1]
        yield phrases.sentences(
            amendments[-1],
            *(message("design.replaced_trials", arm=arm, count=count) for arm, count in replaced),
        )
    yield from acknowledgements(study)
    yield from set_aside_runs(study)
    yield from _uncounted_attempts(study, ("deleted", "withheld"))


def _incidents(study: Study) -> Iterator[Message]:
    sample, rule = study.sample(), study.plan.failures.diverged
    for job in sample.diverged:
        end = study.counted(job.key) or study.attempts[job.key][-1].ended
        run = " / ".join(filter(None, (job.arm, job.task, str(job.seed))))
        yield message(
            f"study.diverged_{rule.replace('-', '_')}", run=run, reason=end.reason if end else ""
        )
    yield from _uncounted_attempts(study, ("crashed", "duplicate", "interrupted", "timeout"))
    for entry in study.events(Extended):
        yield message("stats.extension", seeds=len(entry.seeds), reason=entry.reason)
    yield from _early_stop(study)


def _early_stop(study: Study) -> Iterator[Message]:
    if any(study.interims().values()):
        yield message("study.early_stop", seeds=study.target(), planned=study.plan.seeds.size)


def _uncounted_attempts(study: Study, outcomes: Sequence[str]) -> Iterator[Message]:
    """Yield, for each of these outcomes, the attempts that had it and do not count."""
    by_outcome: dict[str, Counter[str]] = {}
    for job in study.sample().jobs:
        for attempt in study.attempts.get(job.key, ()):
            if attempt.ended and attempt.ended is not study.counted(job.key):
                outcome = "duplicate" if attempt.outcome in FINAL else attempt.outcome
                by_outcome.setdefault(outcome, Counter())[f"{job.arm} / {job.seed}"] += 1
    for outcome in outcomes:
        if runs := by_outcome.get(outcome):
            names = [name if times == 1 else f"{name} (×{times})" for name, times in runs.items()]
            yield message(f"study.attempts_{outcome}", count=runs.total(), runs=listed(names, 12))


def _timeline(study: Study) -> Iterator[Moment]:
    if starts := study.events(Started):
        yield Moment(min(entry.started for entry in starts), message("study.at_first_run"))
    if ends := [entry.ended for entry in study.events(Ended) if entry.rows]:
        yield Moment(max(ends), message("study.at_last_run", runs=len(ends)))
    if played := study.events(Played):
        yield Moment(played[-1].time, message("study.at_played"))
    for entry in study.events(Event):
        match entry:
            case Registered():
                what = message("study.at_registered", seeds=len(entry.lock.seeds))
            case Abandoned() if any(entry is end for _, end in study.abandoned_extensions):
                what = message("study.at_extension_abandoned", reason=entry.reason)
            case Amended() | Abandoned() | Acknowledged():
                what = message(f"study.at_{entry.event}", reason=entry.reason)
            case Extended():
                what = message("stats.extension", seeds=len(entry.seeds), reason=entry.reason)
            case Chosen():
                arms = listed(list(dict.fromkeys(choice.arm for choice in entry.choices)))
                what = message("design.at_chosen", arms=arms)
            case InterimAnalysis():
                code = "study.at_stop" if entry.stop else "study.at_interim"
                what = message(code, seeds=entry.seeds)
            case Explored():
                what = message("study.at_exploration", command=exploration_command(study, entry))
            case Replayed():
                same = list(entry.runs.values()).count("identical")
                what = message("study.at_replayed", runs=len(entry.runs), same=same)
            case Stamped():
                what = message("study.at_stamped")
            case _:
                continue
        yield Moment(entry.time, what)
