"""`verify`: the audit, of a study or of its archive, and optionally a replay of some runs."""

import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.archive import has_exact_report, opened
from evalkit._guard.audit import Audit, Verification, audit
from evalkit._guard.events import ASIDES, Event, Replayed, Stamped
from evalkit._guard.problems import Problem
from evalkit._guard.study import Study
from evalkit._guard.traces import unrecorded_outputs
from evalkit._plan.data import changed_data
from evalkit._plan.pinned import changed_files
from evalkit._plan.snapshot import data_paths
from evalkit._store.manifest import MANIFEST, read_manifest, report_changes
from evalkit._store.sealed import Damaged
from evalkit._study.record import acknowledgements, ingested
from evalkit._study.related import Related
from evalkit._text import message
from evalkit._text.printing import listed

_SHORTEST_DIGEST = 12


def verify(
    name: str | Path,
    *,
    workspace: str | Path = ".",
    replay: int = 0,
    expect_digest: str | None = None,
    authority: str | Path | None = None,
    record: bool = False,
) -> Verification:
    """Audit a study against its lock, and its report against what was written.

    Parameters
    ----------
    name
        The study's name, or the path of an archive from `export`.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    replay
        How many runs, drawn at random, to train again from the sealed code. Ingested runs go
        first. Only this executes what the plan names.
    expect_digest
        A plan digest or a ledger head, as printed in a paper: 12 characters or more.
    authority
        A PEM file with the certificate that the time-stamps must lead to.
    record
        Log the replays in the ledger, however they come out, so that the report can cite them.

    Returns
    -------
    Verification
        `ok`, the `problems` with their stable codes, the `evidence`, the `related` studies on the
        same measure, the `unrecorded` outputs, and what was `not_checked`.

    Examples
    --------
    >>> verification = evalkit.verify("example", replay=1)
    >>> verification.ok, list(verification.replays.values())
    (True, ['identical'])
    """
    with opened(Path(workspace), name) as (root, study_name):
        if record and (not replay or root != Path(workspace)):
            raise InputError("--record goes with --replay, and with a study of this workspace.")
        audited = audit(root, study_name, authority=Path(authority) if authority else None)
        if (study := audited.study) is None:
            return audited.verification
        found = _with_report(_in_context(audited, study), study)
        if expect_digest is not None:
            found = _expecting(found, study, expect_digest)
        if replay and found.ok:
            found = _replaying(found, study, int(replay), record)
        not_checked = audited.not_checked(replayed="identical" in found.replays.values())
        if _has_report_without_manifest(study):
            not_checked = (message("guard.old_report"), *not_checked)
        return replace(found, not_checked=not_checked)


def _has_report_without_manifest(study: Study) -> bool:
    folder = study.paths.report
    return (folder / "index.html").exists() and not (folder / MANIFEST).is_file()


def _in_context(audited: Audit, study: Study) -> Verification:
    """Add related studies, unrecorded outputs and notes to the audit's result."""
    related = Related(audited)
    notes = [*acknowledgements(study), *ingested(study)]
    notes += (note for name in study.plan.hypotheses for note in related.attempts(name).notes())
    if changes := changed_files(study.paths.root, study.lock.files, study.lock.by_hash):
        code = "guard.moved_on" if study.is_over else "guard.moved_on_unfinished"
        notes.append(message(code, changes=listed(changes), name=study.name))
    present = {
        one: then for one, then in study.lock.data.items() if data_paths(study.paths.root, one)
    }
    if changed := changed_data(study.paths.root, present):
        notes.append(message("guard.data_moved_on", data=listed(changed)))
    return replace(
        audited.verification,
        related=related.records,
        unrecorded=tuple(output.place for output in unrecorded_outputs(study)),
        notes=tuple({str(note): note for note in notes}.values()),
    )


def _with_report(found: Verification, study: Study) -> Verification:
    """Add the result of checking the study's report against its manifest."""
    folder, exact = study.paths.report, has_exact_report(study.paths.root)
    shown = study.paths.shown(folder)
    changes = list(report_changes(folder, shown, exact=exact))
    with suppress(Damaged):
        manifest = read_manifest(folder, shown)
        if manifest is None and exact and study.is_over:
            changes.append(f"{shown} has lost its manifest.")
        elif manifest and manifest.ledger_head != study.head:
            if exact:
                changes.append(f"{shown} is not the report of this ledger.")
            found = replace(found, notes=(*found.notes, message("guard.stale_report")))
    problems = (Problem("report-edited", change) for change in changes)
    return replace(found, problems=(*found.problems, *problems))


def _expecting(found: Verification, study: Study, digest: str) -> Verification:
    """Add the result of comparing a digest from a paper with the plan's and the ledger's."""
    digest = digest.strip().lower().removeprefix("sha256:")
    if len(digest) < _SHORTEST_DIGEST:
        raise InputError(f"Give at least the first {_SHORTEST_DIGEST} characters of the digest.")
    if study.lock.digest.startswith(digest):
        return replace(found, evidence=(*found.evidence, "The plan has the expected digest."))
    if head := next((e for e in study.events(Event) if e.hash.startswith(digest)), None):
        later = study.history[head.index + (not head.aside) :]
        if all(isinstance(entry, (*ASIDES, Stamped)) for entry in later):
            text = "The ledger has the expected head, which covers the plan and every result."
            return replace(found, evidence=(*found.evidence, text))
        text = "The ledger had that head, but runs, amendments or losses were added after it."
    elif any(lock.digest.startswith(digest) for lock in study.locks):
        text = "The plan had that digest, but was amended since."
    else:
        text = f"{digest} is neither the plan's digest, {study.lock.digest}, nor a ledger head."
    return replace(found, problems=(*found.problems, Problem("digest-differs", text)))


def _replaying(found: Verification, study: Study, count: int, record: bool) -> Verification:
    """Train `count` random runs again from the sealed code, and add whether their numbers match."""
    from evalkit._runner.replay import replay

    finished = [job for job in study.lock.jobs if study.outcome(job.key) == "finished"]
    secrets.SystemRandom().shuffle(finished)
    sample = sorted(finished, key=lambda job: not study.was_ingested(job.key))[:count]
    again = {job: replay(study, study.lock, job) for job in sample}
    lines = {
        job: f"Replay of {job}: {one.result}{f' ({one.why})' if one.why else ''}."
        for job, one in again.items()
    }
    problems = [
        Problem(
            "replay-differs",
            f"{lines[job]} The trainer is not deterministic, or the numbers are not its own.",
        )
        for job, one in again.items()
        if one.result == "different"
    ]
    if not any(one.has_run for one in again.values()):
        why = "no replay ran to its end" if again else "the study has no finished run to replay"
        problems.append(Problem("replay-failed", f"The audit passes, but {why}."))
    replays = {job.key: one.result for job, one in again.items()}
    if record and replays:
        study.append(Replayed(runs=replays))
    return replace(
        found,
        problems=tuple(problems),
        evidence=(*found.evidence, *lines.values()),
        replays=dict(replays),
    )
