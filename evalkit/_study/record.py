"""A study's history, for its report."""

from collections import Counter
from collections.abc import Iterator

import tomlkit

from evalkit._analysis.records import EarlierStudy, Moment, StudyRecord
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
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.study import Study
from evalkit._store.receipts import FINAL, read_receipt
from evalkit._study.confirmatory_status import exploration_command
from evalkit._study.related import Related
from evalkit._study.tuning import recipes_as_run, replaced_trials
from evalkit._text import Message, message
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
        seed_origin=lock.seed_origin,
        runs=len(counted),
        seconds=sum(entry.seconds for entry in counted),
        versions={name: str(version) for name, version in (lock.versions | platform).items()},
        git_commit=git.get("commit"),
        git_dirty=git.get("dirty"),
        primary=study.frozen.design.primary,
        scope=plan.scope,
        notes=plan.notes,
        deviations=tuple(_deviations(study)),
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


def _amendments(study: Study) -> Iterator[Message]:
    changed = study.changed_hypotheses
    for number, (entry, touched) in enumerate(study.amendments):
        values = {"reason": entry.reason, "changes": "; ".join(entry.changes) or "–"}
        before = study.locks[number]
        is_fresh = touched is None and study.starts_afresh(entry.lock, entry.index)
        is_tuning = any(
            e.index < entry.index and study.is_trial(e.run) for e in study.events(Ended)
        )
        if touched is None and is_tuning:
            yield message("design.amendment_in_tuning" + ("_fresh" if is_fresh else ""), **values)
        elif is_fresh:
            yield message("study.amendment_fresh", **values, seeds=listed(before.seeds, 4))
        elif touched is None:
            yield message("study.amendment_before", **values)
        elif lasting := [name for name in touched if name in changed]:
            yield message("study.amendment_after", **values, touched=", ".join(lasting))
        elif touched:
            yield message("study.amendment_undone", **values, touched=", ".join(touched))
        else:
            yield message("study.amendment_harmless", **values)
        if entry.replay:
            yield message("study.code_fix", **dict(entry.replay))
        if unrecorded := [seed for seed in entry.unrecorded if seed in before.all_seeds]:
            yield message("study.unrecorded", count=len(unrecorded))


def _deviations(study: Study) -> Iterator[Message]:
    yield from _amendments(study)
    for arm, count in replaced_trials(study).items():
        yield message("design.replaced_trials", arm=arm, count=count)
    yield from acknowledgements(study)
    sample, rule = study.sample(), study.plan.failures.diverged
    for job in sample.diverged:
        end = study.counted(job.key) or study.attempts[job.key][-1].ended
        run = " / ".join(filter(None, (job.arm, job.task, str(job.seed))))
        yield message(
            f"study.diverged_{rule.replace('-', '_')}", run=run, reason=end.reason if end else ""
        )
    by_outcome: dict[str, Counter[str]] = {}
    for job in sample.jobs:
        for attempt in study.attempts.get(job.key, ()):
            if attempt.ended and attempt.ended is not study.counted(job.key):
                outcome = "duplicate" if attempt.outcome in FINAL else attempt.outcome
                by_outcome.setdefault(outcome, Counter())[f"{job.arm} / {job.seed}"] += 1
    for outcome, runs in sorted(by_outcome.items()):
        names = [name if times == 1 else f"{name} (×{times})" for name, times in runs.items()]
        yield message(f"study.attempts_{outcome}", count=runs.total(), runs=listed(names, 12))
    for entry in study.events(Extended):
        yield message("stats.extension", seeds=len(entry.seeds), reason=entry.reason)
    if any(study.interims().values()):
        yield message("study.early_stop", seeds=study.target(), planned=study.plan.seeds.size)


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
