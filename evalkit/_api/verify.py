"""`verify`: the audit, of a study or of its archive, and optionally a replay of some runs."""

import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.archive import opened_all
from evalkit._guard.audit import Audit, Verification, audit_in
from evalkit._guard.audit_archive import ArchiveAudit
from evalkit._guard.events import Replayed
from evalkit._guard.problems import Problem
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.traces import unrecorded_outputs
from evalkit._plan.data import changed_data
from evalkit._plan.pinned import changed_files
from evalkit._plan.snapshot import data_paths
from evalkit._store.archive_index import ArchiveIndex, read_index
from evalkit._store.git_rules import git_hazards, lacks_rules
from evalkit._store.manifest import MANIFEST, read_manifest, report_changes
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import find_study
from evalkit._study.confirmatory_status import runs_on_changed_data, set_aside_runs
from evalkit._study.record import acknowledgements, ingested
from evalkit._study.related import Related
from evalkit._text import message
from evalkit._text.printing import listed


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
        The study's name, or the path of an archive from `export`, whose studies are all checked.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    replay
        How many runs, drawn at random, to train again from the sealed code. Ingested runs go
        first. Only this executes what the plan names.
    expect_digest
        The digest that a paper prints, or its first 12 characters or more: an archive's, a
        plan's or a ledger head. A record that has grown since passes, and says what was added.
    authority
        A PEM file with the certificate that the time-stamps must lead to.
    record
        Log the replays in the ledger, however they come out, so that the report can cite them.

    Returns
    -------
    Verification
        `ok`, the `problems` with their stable codes, the `evidence`, the `related` studies on the
        same measure, the `unrecorded` outputs, and what was `not_checked`. For an archive of
        several studies, `studies` has the verification of each.

    Examples
    --------
    >>> verification = evalkit.verify("example", replay=1)
    >>> verification.ok, list(verification.replays.values())
    (True, ['identical'])
    """
    with opened_all(Path(workspace), name) as (root, names):
        is_zipped = root != Path(workspace)
        if record and (not replay or is_zipped):
            raise InputError("--record goes with --replay, and with a study of this workspace.")
        studies, signer = Studies(root), Path(authority) if authority else None
        audits = [audit_in(studies, find_study(root, one).name, authority=signer) for one in names]
        archive = ArchiveAudit(studies, read_index(root))
        if expect_digest is not None:
            archive.expect(expect_digest, [one.study for one in audits if one.study])
        # An unzipped archive is a workspace, in which its reader may have written since.
        if archive.index and (is_zipped or expect_digest is not None):
            archive.check_files()
        replay = 0 if archive.problems else int(replay)
        each = [_verified(audited, archive.index, replay, record) for audited in audits]
    found = each[0]
    if len(each) > 1:
        problems = (replace(p, message=f"{v.name}: {p.message}") for v in each for p in v.problems)
        found = Verification(Path(name).name, tuple(problems), studies=tuple(each))
    return replace(
        found,
        problems=tuple(dict.fromkeys([*found.problems, *archive.problems])),
        evidence=(*found.evidence, *(() if archive.problems else archive.evidence)),
        not_checked=(*found.not_checked, *archive.not_checked),
        archive_digest=archive.index.digest if archive.index and archive.index.files else None,
    )


def _verified(
    audited: Audit, index: ArchiveIndex | None, replay: int, record: bool
) -> Verification:
    """Complete one study's audit. `index` is that of the archive which holds it, if one does."""
    if (study := audited.study) is None:
        return audited.verification
    found = _in_context(audited, study, is_archived=index is not None)
    found = _with_report(found, study, exact=index is not None and index.exact_report)
    if replay and found.ok:
        found = _replaying(found, study, replay, record)
    not_checked = audited.not_checked(replayed="identical" in found.replays.values())
    if _has_report_without_manifest(study):
        not_checked = (message("guard.old_report"), *not_checked)
    return replace(found, not_checked=not_checked)


def _has_report_without_manifest(study: Study) -> bool:
    folder = study.paths.report
    return (folder / "index.html").exists() and not (folder / MANIFEST).is_file()


def _in_context(audited: Audit, study: Study, *, is_archived: bool) -> Verification:
    """Add related studies, unrecorded outputs and notes to the audit's result."""
    related = Related(audited)
    notes = [*acknowledgements(study), *ingested(study)]
    notes += (note for name in study.plan.hypotheses for note in related.attempts(name).notes())
    notes += (*set_aside_runs(study), *runs_on_changed_data(study, study.plan.arms))
    if not is_archived:
        notes += (message("guard.git_hazard", text=text) for text in git_hazards(study.paths))
    if not is_archived and lacks_rules(study.paths):
        notes.append(message("guard.lacks_git_rules", name=study.name))
    changes = changed_files(study.paths.root, study.lock.files, study.lock.by_hash)
    if changes and not is_archived:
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


def _with_report(found: Verification, study: Study, *, exact: bool) -> Verification:
    """Add the result of checking the study's report against its manifest."""
    folder = study.paths.report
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
        why = "The study has no finished run to replay"
        if again:
            why = f"No replay ran to its end: {again[sample[0]].why}"
        problems.append(Problem("replay-failed", f"{why}."))
    replays = {job.key: one.result for job, one in again.items()}
    if record and replays:
        study.append(Replayed(runs=replays))
    return replace(
        found,
        problems=tuple(problems),
        evidence=(*found.evidence, *lines.values()),
        replays=dict(replays),
    )
