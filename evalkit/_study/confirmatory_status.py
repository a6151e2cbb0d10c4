"""Whether a finding is confirmatory, why, and what its reader must know besides."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from evalkit._analysis.metric import Metric
from evalkit._analysis.records import Finding
from evalkit._guard.audit import Audit
from evalkit._guard.disclosure import rolled_back_runs
from evalkit._guard.events import (
    Abandoned,
    Acknowledged,
    Amended,
    Chosen,
    Explored,
    Played,
    Started,
)
from evalkit._guard.seeds import held, read_declarations
from evalkit._guard.study import Study
from evalkit._study.extension import extension_of
from evalkit._study.related import Related
from evalkit._study.results import Results, described_metric, quoted_figures
from evalkit._study.tuning import fairness_notes
from evalkit._text import Message, background, message, numerals, phrases
from evalkit._text.printing import listed


def registered_findings(
    audited: Audit, results: Results, related: Related
) -> tuple[list[Finding], list[Message]]:
    """The current plan's findings, and notes on the study as a whole."""
    study = results.study
    current = original = {finding.id: finding for finding in results.registered()}
    if study.frozen is not study.lock:
        # What an amendment left alone is corrected within the family as it was registered.
        frozen = Results(study, study.frozen, audited.tables)
        original = {} if frozen.sample.failed else {f.id: f for f in frozen.registered()}
    last = {name: entry for entry, names in study.amendments for name in names or ()}
    touched = {name: last[name] for name in study.changed_hypotheses}
    findings = []
    for name, hypothesis in study.plan.hypotheses.items():
        if name not in current:
            continue
        objections = [*_design_objections(audited, study), *_hidden(audited, study, name)]
        if name in touched:
            objections.append(message("study.amended", reason=touched[name].reason))
        elif name not in original:
            objections.append(message("study.rescued"))
        found = current[name] if name in touched else original.get(name, current[name])
        attempts = related.attempts(name)
        fairness = tuple(fairness_notes(audited, found.arms))
        caveats = [*_not_ruled_out(study, name), *attempts.notes()]
        findings.append(
            replace(
                found,
                status="exploratory" if objections else "confirmatory",
                reasons=tuple(objections or _grounds(study, name)),
                notes=(
                    *found.notes,
                    *fairness,
                    *_notes(results, found),
                    *_restarts(study),
                    *set_aside_runs(study),
                    *(() if objections else caveats),
                ),
                fairness=fairness,
                statement=hypothesis.statement,
                decision=hypothesis.decisions.get(found.verdict),
                attempt=attempts.number,
                attempts=max(attempts.total, 1),
                error_over_attempts=attempts.error if attempts.total else None,
            )
        )
    notes = [
        message(
            "study.as_registered",
            id=name,
            verdict=message(f"study.verdict_{was.verdict}"),
            **quoted_figures(study.frozen.design, was),
        )
        for name, was in original.items()
        if name in touched
    ]
    notes += (message("moves.untested", id=id) for id in study.plan.hypotheses if id not in current)
    return findings, notes


def explored(
    audited: Audit, results: Results, tested: list[Finding], entry: Explored
) -> list[Finding]:
    """The findings of the exploration that the ledger's `entry` describes."""
    reasons = [message("study.explored", command=exploration_command(results.study, entry))]
    if entry.reason:
        reasons.append(message("study.exploration_reason", reason=entry.reason))
    if codes := sorted({problem.code for problem in audited.verification.problems}):
        reasons.append(message("study.unverified", codes=", ".join(codes)))
    seeds = entry.exploration.seeds
    left_out = [seed for seed in results.sample.seeds if seed not in seeds]
    notes = [message("study.left_out", seeds=listed(left_out))] if left_out else []
    return [
        replace(
            found,
            reasons=tuple(reasons),
            fairness=(fairness := tuple(fairness_notes(audited, found.arms))),
            notes=(*found.notes, *notes, *fairness, *_notes(results, found, entry)),
            seeds=found.seeds or (tuple(seeds) if left_out else ()),
        )
        for found in tested
    ]


def exploration_command(study: Study, entry: Explored) -> str:
    return shlex.join(["evalkit", "explore", study.name, *entry.flags])


def ending(study: Study) -> Message:
    """Why a study that is over has no registered findings."""
    if study.is_abandoned:
        return message("study.abandoned", reason=study.events(Abandoned)[-1].reason)
    if study.lock.unchosen:
        return message("design.no_setting")
    runs = listed([f"{job.arm} / {job.seed}" for job in study.sample().diverged])
    if study.plan.failures.diverged == "worst-and-omit":
        return message("study.all_diverged")
    spared = study.plan.failures.diverged == "spare"
    return message("study.out_of_spares" if spared else "study.failed", runs=runs)


def keep_registered_wording(
    study: Study, labels: dict[str, Any], metrics: dict[str, Metric]
) -> list[Message]:
    """Put the registered labels back. With others, a confirmatory sentence could say anything."""
    registered, amended = study.frozen.design, (dict(labels), dict(metrics))
    labels |= {name: arm.label for name, arm in registered.arms.items() if name in labels}
    for key in metrics.keys() & registered.metrics.keys():
        if registered.metrics[key].measure == metrics[key].measure:
            metrics[key] = replace(metrics[key], label=registered.metrics[key].label)
    return [] if amended == (labels, metrics) else [message("study.registered_wording")]


def _grounds(study: Study, hypothesis: str) -> Iterator[Message]:
    date = next(
        t for lock, t in zip(study.locks, study.lock_times, strict=True) if lock is study.frozen
    )
    if any(_not_ruled_out(study, hypothesis)):
        yield message("study.amended_first", date=date[:10])
    else:
        date = date if study.last_draw else study.registered
        yield message("study.registered_first", date=date[:10])
    yield message("study.seeds_" + study.frozen.seed_origin.replace("-", "_"))
    is_changed = any(runs_on_changed_data(study, study.plan.hypotheses[hypothesis].arms))
    yield message("study.verified_but_for_data" if is_changed else "study.verified")


def _restarts(study: Study) -> Iterator[Message]:
    for entry in study.events(Amended):
        if entry.restart:
            count = study.finished_before(entry.index)
            yield message("study.after_restart", count=count, reason=entry.reason)


def set_aside_runs(study: Study) -> Iterator[Message]:
    """Yield a note for each extension that was abandoned, and for runs that were rolled back."""
    for extension, abandoned in study.abandoned_extensions:
        runs = {e.run for e in study.events(Started) if e.seed in extension.seeds}
        done = sum(study.counted(run) is not None for run in runs)
        seeds = len(extension.seeds)
        yield message("study.extension_abandoned", seeds=seeds, done=done, reason=abandoned.reason)
    if rolled_back := rolled_back_runs(study):
        yield message("study.rolled_back", count=len(rolled_back))


def runs_on_changed_data(study: Study, arms: Collection[str]) -> Iterator[Message]:
    """Yield a note if runs of these arms, or a round robin, had other data than was registered."""
    ends = {job: study.counted(job.key) for job in study.lock.jobs if job.arm in arms}
    changes = {
        " / ".join(filter(None, (job.arm, job.task, str(job.seed)))): end.changed_data
        for job, end in ends.items()
        if end
    }
    changes |= {entry.file: entry.changed_data for entry in study.events(Played)}
    if runs := [run for run, names in changes.items() if names]:
        data = listed(sorted({name for names in changes.values() for name in names}))
        yield message("study.data_changed", data=data, count=len(runs), runs=listed(runs, 6))


def _not_ruled_out(study: Study, hypothesis: str) -> Iterator[Message]:
    """Yield a caveat if the hypothesis was amended on seeds that its author could have run."""
    frozen = study.frozen
    for lock in study.locks[: [lock is frozen for lock in study.locks].index(True)]:
        is_known = frozen.seed_origin == "chosen" or not set(lock.all_seeds).isdisjoint(
            frozen.seeds
        )
        labels = [[arm.label for arm in one.design.arms.values()] for one in (lock, frozen)]
        if is_known and (hypothesis in frozen.touches(lock) or labels[0] != labels[1]):
            yield message("study.peek_not_ruled_out")
            return


def _hidden(audited: Audit, study: Study, hypothesis: str) -> Iterator[Message]:
    """Yield an objection for outcomes that could have been seen, and that the record has lost."""
    for entry in study.events(Acknowledged):
        for loss in entry.losses:
            is_own = (loss.kind, loss.subject) == ("entries", study.name)
            if loss.hides and (study.hidden_entries if is_own else loss.key in audited.still_lost):
                yield message("study.loss_hides", reason=entry.reason)
                break
    arms = study.plan.hypotheses[hypothesis].arms
    for job in study.lock.jobs:
        outcomes = (attempt.outcome for attempt in study.attempts.get(job.key, ()))
        if job.arm in arms and "withheld" in outcomes:
            yield message("study.withheld", run=f"{job.arm} / {job.seed}")
    # The same settings would have given the same keys, so these runs had others.
    if early := {run for entry in study.events(Chosen) for run in entry.unrecorded}:
        seeds = {f"-{seed}-" for seed in study.frozen.all_seeds}
        others = early - study.all_jobs.keys()
        if count := sum(any(seed in run for seed in seeds) for run in others):
            yield message("design.seen_before_choice", count=count)
    if study.frozen.seed_origin == "chosen":
        locked = study.lock_times[[lock is study.frozen for lock in study.locks].index(True)]
        for lost in audited.studies.lost:
            # Listed seeds are checked against a study that is there, or that left traces here.
            was_checked = any(
                s.recorded_by is study and (s.was_present or s.snapshot.study)
                for s in lost.references
            )
            if lost.had_run and lost.first_seen <= locked and not was_checked:
                yield message("study.seeds_unknown", name=lost.name)


def _design_objections(audited: Audit, study: Study) -> Iterator[Message]:
    kind = study.frozen.design.kind
    if kind == study.plan.kind == "confirmatory":
        return
    yield message(
        "study.kind_pilot" if "pilot" in (kind, study.plan.kind) else "study.kind_exploratory"
    )
    if study.plan.follows:
        yield message("study.follows", name=study.plan.follows)
    earlier = {name: set(held(o)) for name, o in audited.others.items() if study.came_after(o)}
    for name, summary in audited.studies.summaries.items():
        if name in study.saw():
            earlier[name] = set().union(*summary.seeds.values())
    for key, record in read_declarations(study.paths.root).items():
        if key in study.lock.declarations:
            earlier[record.reason] = set(record.seeds)
    for by, seeds in earlier.items():
        if shared := seeds & set(study.lock.seeds):
            yield message("study.seeds_seen", count=len(shared), by=by)


def _log_ends(results: Results, found: Finding) -> Iterator[Message]:
    """Yield a note for each arm with logs that ended well before or after the plan's length."""
    for arm in found.arms:
        jobs = [
            j for j in results.sample.jobs if j.arm == arm and j.task in (found.tasks or [j.task])
        ]
        shares = [
            end.log_end / (results.lock.run_config(job).length or 1)
            for job in jobs
            if (end := results.study.counted(job.key)) and end.log_end is not None
        ]
        for code, pick in (("early", min), ("late", max)):
            if alike := [share for share in shares if (share < 1) == (code == "early")]:
                counts = {"count": len(alike), "total": len(jobs), "share": f"{pick(alike):.0%}"}
                yield message(f"study.logs_end_{code}", arm=arm, **counts)


def _notes(results: Results, found: Finding, explored: Explored | None = None) -> Iterator[Message]:
    plan, arms = results.plan, set(found.arms)
    diverged = [job for job in results.sample.diverged if job.arm in arms]
    if diverged and plan.failures.diverged == "worst" and not explored:
        about = described_metric(plan, found.metric)
        worst = numerals.given(about.worst or 0, share=about.is_share and not about.counts_steps)
        yield background("study.counted_as_worst", count=len(diverged), worst=worst)
    if not explored:
        yield from results.lock.stopping.notes(len(results.sample.seeds))
    yield from runs_on_changed_data(results.study, arms)
    yield from _log_ends(results, found)
    recipes = {arm: plan.recipes[arm][(found.tasks or ("",))[0]] for arm in sorted(map(str, arms))}
    lengths = {arm: (one.length, one.step_unit) for arm, one in recipes.items() if not one.player}
    if len(set(lengths.values())) > 1:
        shown = phrases.listed(
            message(
                "study.length", arm=arm, n=f"{n:,}" if n else "?", unit=phrases.term("units", u)
            )
            for arm, (n, u) in lengths.items()
        )
        yield message("study.different_lengths", lengths=shown)
    metrics = explored.exploration.metrics if explored else plan.metrics
    yield from extension_of(plan).notes(results, metrics[found.metric].measure, sorted(arms))
