"""`export`: one archive that verifies elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import ZipFile

from evalkit._errors import InputError
from evalkit._guard import archive_contents as contents
from evalkit._guard.anonymity import Identity
from evalkit._guard.archive import as_exported, files_in, write_zip
from evalkit._guard.archive_contents import PREREGISTRATION, README
from evalkit._guard.audit import Audit, audit_in
from evalkit._guard.audit_archive import file_list, has_rows
from evalkit._guard.disclosure import disclose
from evalkit._guard.osf import preregistrations
from evalkit._guard.packing import Packing
from evalkit._guard.sealed_code import seal_if_writable
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._report.write import write_report
from evalkit._store.archive_index import EXPORTS, FILE_LIST, INDEX, WORDING, earlier_indexes
from evalkit._store.files import content_digest, digest, write_atomically, write_json
from evalkit._store.generated import refuse_to_replace, theirs
from evalkit._store.scratch import scratch_folder, sweep
from evalkit._store.sealed import Record
from evalkit._store.upgrade import FORMATS
from evalkit._store.workspace import find_study
from evalkit._study.analyze import findings_for_report
from evalkit._study.related import Related
from evalkit._text.printing import Printed, listed
from evalkit._version import VERSION

_MOST_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Export(Printed):
    archive: str
    #: The plans as Markdown, under the headings of OSF's preregistration form.
    preregistration: str
    #: The one digest to print in a paper.
    archive_digest: str
    #: The plan digest and the ledger head of the first study.
    digest: str
    ledger_head: str
    studies: tuple[str, ...]
    #: How many files of each kind the archive holds.
    packed: dict[str, int]
    #: The files that were left out, and those that still identify the author, each with why.
    withheld: dict[str, str] = field(default_factory=dict)
    not_removed: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """False if the archive was to be anonymous, and is not."""
        return not self.not_removed

    def to_dict(self) -> dict[str, object]:
        return {"ok": self.ok, **super().to_dict()}

    def _text(self) -> str:
        lines = [
            f"Wrote {self.archive} and {self.preregistration}, for {listed(self.studies, 20)}."
        ]
        lines += ["It holds these numbers of files:"]
        lines += (f"  {count:>6,}  {what}" for what, count in self.packed.items())
        lines += _files("Withheld:", self.withheld)
        lines += _files(
            "NOT ANONYMOUS. These files, and what quotes them, still have:", self.not_removed
        )
        return "\n".join(
            [
                *lines,
                *self.notes,
                f"Print this archive digest in the paper:\n  {self.archive_digest}",
                f"A reader checks it: evalkit verify {Path(self.archive).name} --expect-digest "
                f"{self.archive_digest[:16]}",
                "Commit prereg/, so that a later archive can show that it continues this one.",
            ]
        )


def _files(title: str, files: dict[str, str]) -> list[str]:
    lines = [f"  {name}: {why}" for name, why in files.items()]
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"  and {len(lines) - _MOST_SHOWN:,} more, which --json lists"]
    return [title, *lines] if lines else []


def export(
    name: str | Path | Sequence[str | Path],
    *more: str | Path,
    workspace: str | Path = ".",
    out: str | Path | None = None,
    anonymous: bool = False,
    logs: bool = False,
    weights: bool = False,
    withhold: Sequence[str] = (),
    keep: Sequence[str] = (),
    search: Sequence[str] = (),
) -> Export:
    """Write studies as one zip file that verifies elsewhere, and their plans as Markdown beside it.

    The archive is a workspace. It has each study's plan, ledger, registered code and results, and a
    report that is rendered afresh. It also has the ledgers and results of the other studies on the
    same measures. Of the remaining studies it has only the names and the seeds.

    Parameters
    ----------
    name, *more
        The studies' names.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    out
        The archive's path. For one study it is by default ``NAME.zip`` in the workspace.
    anonymous
        Make a supplement for double-blind review. It leaves out the git commit, the plans' comments
        and each pinned file that has a name, e-mail address, home path, host, remote or commit.
    logs
        Whether to include what the trainer printed and wrote, which may hold secrets.
    weights
        Whether to include the trained policies.
    withhold
        Pinned files to leave out, as paths, folders or globs. Their hashes stay.
    keep
        Pinned files to pack although they seem to hold a credential or to identify you.
    search
        More words for `anonymous` to look for, such as the name of your institute.

    Returns
    -------
    Export
        The paths of the `archive` and the `preregistration`, the `archive_digest` to print in a
        paper, what was `packed` and `withheld`, and what identifies you and was `not_removed`, in
        which case `ok` is false and the archive's name ends in ``.NOT-ANONYMOUS.zip``. It also has
        the first study's plan `digest` and `ledger_head`.

    Examples
    --------
    >>> exported = evalkit.export("example", anonymous=True)
    >>> evalkit.verify(exported.archive, expect_digest=exported.archive_digest).ok
    True
    """
    root = Path(workspace)
    names = list(dict.fromkeys(find_study(root, one).name for one in (*_each(name), *more)))
    if not names or (len(names) > 1 and not out):
        raise InputError("Name one study, or several and their archive: --out FILE.zip")
    if search and not anonymous:
        raise InputError("--search goes with --anonymous.")
    target = Path(out) if out else root / f"{names[0]}.zip"
    if target.suffix != ".zip":
        raise InputError(f"{target} must end in .zip.")
    studies = Studies(root)
    audits = [audit_in(studies, one) for one in names]
    exported = [audited.passed() for audited in audits]
    for study in exported:
        seal_if_writable(root, study.lock)
        disclose(study, studies)
    packing = Packing(Identity(root, _each(search)) if anonymous else None)
    related = _gather(packing, audits, logs=logs, weights=weights)
    packing.add_code(exported, _each(withhold), _each(keep))
    if packing.not_removed:  # It must not lie where a script or a person expects the supplement.
        target = target.with_suffix(".NOT-ANONYMOUS.zip")
    text = preregistrations(exported)
    markdown = target.with_suffix(".preregistration.md")
    _require_replaceable(root, target, markdown, text)
    sweep("work")
    with scratch_folder("work") as folder:
        packing.write(folder)
        reports = _write_reports(folder, exported, anonymous=anonymous)
        write_atomically(folder / PREREGISTRATION, text)
        write_atomically(folder / README, contents.readme(folder, exported, VERSION))
        index = _write_index(folder, exported, related)
        for path, earlier in earlier_indexes(root).items():
            if earlier.digest != digest(index) and earlier.studies.keys() <= set(names):
                write_atomically(folder / EXPORTS / path.name, path.read_bytes())
        write_zip(folder, target, executable=packing.parts["registered code"])
    write_atomically(markdown, text)
    with suppress(OSError):  # someone else's workspace, opened read-only
        write_json(root / EXPORTS / f"{digest(index)[:16]}.json", index)
    packed = {what: len(files) for what, files in packing.parts.items()} | {"reports": reports}
    notes = ["The trainer's logs and output are left out. --logs adds them."]
    if logs:
        notes = ["What has the name or the form of a secret is removed from the logs. Read them."]
    if packing.lacks_code:
        notes.append(
            "If a match is harmless, --keep FILE packs that pinned file. Otherwise the registered "
            "version stays withheld, and the archive verifies without it. A clean version can be "
            "added only by an amendment, which registers every other edit too, and makes findings "
            "exploratory unless replayed runs give the same numbers. So edit the file, and go on "
            "only if `evalkit amend NAME --dry-run` lists no other change."
        )
    if packing.not_removed:
        notes.append(
            "Hashes cover that text, so it must stay. If it is harmless, rename the archive."
        )
    return Export(
        archive=str(target),
        preregistration=str(markdown),
        archive_digest=digest(index),
        digest=exported[0].lock.digest,
        ledger_head=exported[0].head,
        studies=tuple(names),
        packed={what: count for what, count in packed.items() if count},
        withheld=packing.withheld,
        not_removed=packing.not_removed,
        notes=tuple(notes),
    )


def _require_replaceable(root: Path, target: Path, markdown: Path, text: str) -> None:
    """Raise unless the archive and the preregistration are absent, or are as they were exported."""
    last = as_exported(target)
    indexes = [*earlier_indexes(root).values(), *([last] if last else [])]
    before = {(markdown.name, index.texts.get(PREREGISTRATION, "")) for index in indexes}
    if last and not last.texts:  # Until format 3, an index had no hash of the preregistration.
        with suppress(KeyError), ZipFile(target) as archive:
            before.add((markdown.name, content_digest(archive.read(PREREGISTRATION))))
    edited = theirs(markdown.parent, {markdown.name: text.encode()}, before)
    refuse_to_replace([target, *edited] if target.exists() and not last else edited)


def _each(given: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(one) for one in ([given] if isinstance(given, str | Path) else given)]


def _gather(packing: Packing, audits: list[Audit], *, logs: bool, weights: bool) -> list[Study]:
    """Add all but the code to `packing`, and return the related studies that it then holds."""
    studies, exported = audits[0].studies, [audited.passed() for audited in audits]
    context = [Related(audited, verdicts=False) for audited in audits]
    wanted = {other.name for one in context for other in one.studies}
    wanted |= {study.plan.follows or "" for study in exported}
    related = [s for name, s in studies.whole.items() if name in wanted and s not in exported]
    packing.note_commits([*exported, *related])
    for study in exported:
        packing.add_record(study)
        if weights:
            packing.add_optional("weights", contents.results(study, "weights"))
        if logs:
            packing.add_logs(study)
    for study in related:
        packing.add(f"the related study {study.name}, its plan too", contents.related_record(study))
    whole = [study.name for study in (*exported, *related)]
    lost = {lost.name for one in context for lost in one.lost}
    packing.add("other studies' names and seeds", contents.summaries(studies, whole, lost))
    return related


def _write_reports(folder: Path, exported: list[Study], *, anonymous: bool) -> int:
    """Audit the archive's own files and render the reports from them. Return how many files."""
    studies = Studies(folder)
    for study in exported:
        audited = audit_in(studies, study.name)
        if audited.passed().is_over:
            found = findings_for_report(audited)
            if anonymous and found.study:
                found = replace(found, study=replace(found.study, git_commit=None))
            figures = any(study.paths.report.glob("paper/*/captions.md"))
            write_report(found, audited.passed().paths.report, figures=figures)
    return len(files_in(folder / "reports"))


def _write_index(folder: Path, exported: list[Study], related: list[Study]) -> Record:
    files, whole = file_list(folder), Studies(folder).whole
    heads = {name: dict(study.ledger.head) for name, study in whole.items()}
    others = [whole[study.name] for study in related]
    index = {
        "format": FORMATS["archive"],
        "evalkit": VERSION,
        "studies": {study.name: heads[study.name] for study in exported},
        "related": {study.name: heads[study.name] for study in others},
        "asides": sorted(key for study in whole.values() for key in study.ledger.asides),
        "with_results": [study.name for study in others if has_rows(study, len(study.history))],
        "texts": {name: files[name] for name in (PREREGISTRATION, README)},
        "wording": WORDING,
        "files": digest(files),
    }
    write_json(folder / FILE_LIST, files)
    write_json(folder / INDEX, index)
    return index
