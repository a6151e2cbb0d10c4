"""`verify`: the audit, of a study or of its archive, and optionally a replay of some runs."""

import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

from evalkit._errors import EvalkitError, InputError
from evalkit._guard.archive import opened
from evalkit._guard.audit import Verification, audit
from evalkit._guard.events import Explored, Stamped
from evalkit._guard.lock import Job
from evalkit._guard.problems import Problem
from evalkit._guard.study import Study
from evalkit._store.receipts import read_receipt
from evalkit._store.rows import values_digest

_SHORTEST_DIGEST = 12


def verify(
    name: str | Path,
    *,
    workspace: str | Path = ".",
    replay: int = 0,
    expect_digest: str | None = None,
    authority: str | Path | None = None,
) -> Verification:
    """Audit a study against its lock.

    Parameters
    ----------
    name
        The study's name, or the path of an archive from `export`.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    replay
        How many runs, drawn at random, to train again. Only this executes what the plan names.
    expect_digest
        A plan digest or a ledger head, as printed in a paper: 12 characters or more.
    authority
        A PEM file with the certificate that the time-stamps must lead to.

    Returns
    -------
    Verification
        `ok`, the `problems` with their stable codes, the `evidence`, and what was `not_checked`.

    Examples
    --------
    >>> verification = evalkit.verify("example", replay=1)
    >>> verification.ok, list(verification.replays.values())
    (True, ['identical'])
    """
    with opened(Path(workspace), name) as (root, study_name):
        audited = audit(root, study_name, authority=Path(authority) if authority else None)
        found, study = audited.verification, audited.study
        if study and expect_digest is not None:
            found = _expecting(found, study, expect_digest)
        return _replaying(found, study, int(replay)) if study and replay and found.ok else found


def _expecting(found: Verification, study: Study, digest: str) -> Verification:
    digest = digest.strip().lower().removeprefix("sha256:")
    if len(digest) < _SHORTEST_DIGEST:
        raise InputError(f"Give at least the first {_SHORTEST_DIGEST} characters of the digest.")
    entries = study.history
    if study.lock.digest.startswith(digest):
        return replace(found, evidence=(*found.evidence, "The plan has the expected digest."))
    if head := next((entry for entry in entries if entry.hash.startswith(digest)), None):
        later = entries[head.index + 1 :]
        if all(isinstance(entry, Explored | Stamped) for entry in later):
            text = "The ledger has the expected head, which covers the plan and every result."
            return replace(found, evidence=(*found.evidence, text))
        text = "The ledger had that head, but runs or amendments were added after it."
    elif any(lock.digest.startswith(digest) for lock in study.locks):
        text = "The plan had that digest, but was amended since."
    else:
        text = f"{digest} is neither the plan's digest, {study.lock.digest}, nor a ledger head."
    return replace(found, problems=(*found.problems, Problem("digest-differs", text)))


def _replaying(found: Verification, study: Study, count: int) -> Verification:
    finished = [job for job in study.lock.jobs if study.outcome(job.key) == "finished"]
    sample = secrets.SystemRandom().sample(finished, min(count, len(finished)))
    replays, evidence, problems = {}, [], []
    for job in sample:
        replays[job.key], why = _replay(study, job)
        evidence.append(f"Replay of {job}: {replays[job.key]}{why}.")
        if replays[job.key] == "different":
            problems.append(Problem("replay-differs", f"Trained again, {job} differs{why}."))
    return replace(
        found,
        problems=tuple(problems),
        evidence=(*found.evidence, *evidence),
        replays=replays,
        not_checked=tuple(
            item
            for item in found.not_checked
            if item.code != "guard.not_replayed" or "identical" not in replays.values()
        ),
    )


def _replay(study: Study, job: Job) -> tuple[str, str]:
    from evalkit._runner.engines import attempt_once

    then, counted = read_receipt(study.paths.receipt(job.key)), study.counted(job.key)
    assert counted is not None
    try:
        with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
            again = attempt_once(study, job, Path(scratch), then.platform.get("device", "cpu"))
    except EvalkitError as error:
        return "not comparable", f" ({error})"
    if again.outcome == "finished" and values_digest(again.rows) == counted.values:
        return "identical", ""
    if again.outcome not in ("finished", "diverged"):
        return "not comparable", f" ({again.outcome}: {again.reason})"
    changed = [
        f"{key} {value} then, {again.platform.get(key, 'none')} now"
        for key, value in then.platform.items()
        if key != "evalkit" and again.platform.get(key) != value
    ]
    if changed:
        return "not comparable", f" on this platform ({'; '.join(changed)})"
    return (
        "different",
        " on the same platform: the trainer is not deterministic, or the numbers are not its own",
    )
