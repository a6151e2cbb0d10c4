"""Write a report."""

import errno
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._errors import InputError
from evalkit._guard.archive import is_archive
from evalkit._guard.sealed_code import seal_if_writable
from evalkit._report import paper
from evalkit._report.contents import exhibits
from evalkit._report.index import ANSWERS, answers, index_page
from evalkit._report.items import Chart, Omission, ReportTable
from evalkit._report.languages import check_language
from evalkit._report.links import Links
from evalkit._report.page import report_page
from evalkit._store.files import (
    content_digest,
    digest,
    json_text,
    replacing,
    write_atomically,
    write_json,
)
from evalkit._store.generated import keep_aside, theirs, write_generated
from evalkit._store.manifest import MANIFEST, listed_files, write_manifest
from evalkit._store.workspace import merge_by_union
from evalkit._study.analyze import audited_study, findings_for_report
from evalkit._text import LANGUAGES
from evalkit._text.printing import Printed, listed
from evalkit._text.table import csv

#: Holds the digest of the path that a report of `compare` or `moves` was made from.
_SOURCE = ".source"
#: The digests of the files of a report that has no study, and so no manifest.
_WRITTEN = ".written.json"


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Printed):
    """Where a report was written. It can be used as the path of its page."""

    page: Path
    #: All that was written, the page too.
    files: tuple[Path, ...]
    #: What was left out or went elsewhere, and why.
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        files = [str(path) for path in self.files]
        return {"format": 1, "page": str(self.page), "files": files, "notes": list(self.notes)}

    def __fspath__(self) -> str:
        return str(self.page)

    def _text(self) -> str:
        paper = self.page.with_name("paper")
        return "\n".join([f"Wrote {self.page}, and files for a paper in {paper}.", *self.notes])


def report(
    study: str | Path | Findings | Benchmark,
    *,
    workspace: str | os.PathLike[str] = ".",
    out: str | os.PathLike[str] | None = None,
    figures: bool = False,
    language: str | None = None,
) -> Report:
    """Write a report: one HTML page, the findings as JSON, and the files for a paper.

    Parameters
    ----------
    study : str, path or Findings
        A study's name, an archive from `export`, or findings from
        `analyze`, `explore`, `compare`, `benchmark` or `moves`.
    workspace : path
        The folder with ``prereg/``, ``results/`` and ``reports/``.
    out : path, optional
        The folder to write to. By default a study goes to ``reports/NAME``, with all its logged
        explorations, and ``reports/index.html`` is brought up to date; the findings of `compare`
        go to ``reports/compare-FILE``, a benchmark to ``reports/benchmark-FILE``, and an archive to
        ``reports/archive-FILE``. If the workspace is read-only, a temporary folder is used.
    figures : bool
        Also write each figure as SVG, PDF and PNG. Once written, they are kept up to date.
    language : {"en", "zh"}, optional
        Write this language only, and remove an earlier report's files in the other.

    Returns
    -------
    Report
        Its `page` is the path of the HTML page, `files` are all that was written, and `notes` say
        what was left out.

    Raises
    ------
    GuardError
        If the study is unfinished or fails its audit. Nothing is written.

    Examples
    --------
    >>> written = evalkit.report("example", language="en")
    >>> written.page.as_posix()
    'reports/example/index.html'
    """
    workspace = Path(workspace)
    if language is not None:
        check_language(language)
    if not isinstance(study, str | Path | Findings | Benchmark):
        raise InputError(
            "report takes a study's name, or what analyze, explore or compare returns, "
            f"not a {type(study).__name__}."
        )
    write = partial(write_report, figures=figures, language=language)
    reports = workspace / "reports"
    if isinstance(study, Findings) and study.study and out is None:
        # reports/NAME is the whole study's, and no single exploration may take its place.
        study = study.source or study.study.name
    if not isinstance(study, str | Path):
        if out is not None:
            return write(study, Path(out))
        source = os.path.relpath(study.source, workspace) if study.source else ""
        if not _writable(folder := _folder_of(study, source, reports)):
            return _elsewhere(partial(write, study), folder)
        written = write(study, folder)
        write_atomically(folder / _SOURCE, digest(source))
        return written
    if out is None and is_archive(workspace, study):
        out = reports / f"archive-{Path(study).stem}"
    with audited_study(workspace, study) as (audited, _):
        if out is None:
            seal_if_writable(workspace, audited.passed().lock)
        found = findings_for_report(audited)
    if out is not None:
        return write(found, Path(out))
    if not _writable(folder := reports / audited.verification.name):
        return _elsewhere(partial(write, found), folder)
    written = write(found, folder, links=Links.of(workspace))
    merge_by_union(reports, "/index.html")
    index = reports / "index.html"
    is_theirs = index.is_file() and b'class="brand">evalkit' not in index.read_bytes()
    kept = _kept([index] if is_theirs else [])
    write_atomically(index, index_page(audited.studies, reports))
    return replace(written, files=(*written.files, index), notes=(*written.notes, *kept))


def _elsewhere(write: Callable[[Path], Report], folder: Path) -> Report:
    """Write to a temporary folder, in place of one that is read-only."""
    written = write(Path(tempfile.mkdtemp(prefix=f"evalkit-{folder.name}-")))
    note = f"{folder} cannot be written to, so this is a temporary folder."
    return replace(written, notes=(f"{note} --out chooses one.", *written.notes))


def _folder_of(found: Findings | Benchmark, source: str, reports: Path) -> Path:
    """``compare-FILE`` or ``benchmark-FILE``, with a suffix if another file's report is there."""
    name = re.sub(r"[^\w-]+", "-", Path(source or "table").stem).strip("-")[:60] or "x"
    folder = reports / f"{'benchmark' if isinstance(found, Benchmark) else 'compare'}-{name}"
    marker = folder / _SOURCE
    if marker.is_file() and marker.read_text(encoding="utf-8") != digest(source):
        return folder.with_name(f"{folder.name}-{digest(source)[:8]}")
    return folder


def write_report(
    findings: Findings | Benchmark,
    folder: Path,
    *,
    figures: bool = False,
    language: str | None = None,
    links: Links | None = None,
) -> Report:
    """Write the files. The same findings give the same bytes. All is drawn first."""
    languages = LANGUAGES if language is None else (language,)
    shown = exhibits(findings)
    texts = paper.texts(
        findings, [sheet for sheet in shown if isinstance(sheet, ReportTable)], languages
    )
    pictures: dict[str, bytes] = {}
    notes: list[str] = []
    # Figures from an earlier call must not stay behind, showing other numbers than the page.
    if figures or any((folder / "paper" / each / "captions.md").exists() for each in LANGUAGES):
        pictures, notes = paper.pictures([x for x in shown if isinstance(x, Chart)], languages)
    page = report_page(findings, shown, languages, links)
    left_out = (x for x in shown if isinstance(x, Omission) and x.place.startswith("benchmark"))
    notes += dict.fromkeys(str(omission.why) for omission in left_out)

    content = {"index.html": page, "findings.json": json_text(findings.to_dict())}
    content |= {f"paper/{name}": text for name, text in texts.items()}
    study = findings.study if isinstance(findings, Findings) else None
    if isinstance(findings, Findings) and study:
        content[ANSWERS] = json_text(answers(findings))
    files = {name: text.encode() for name, text in content.items()}
    files |= {f"paper/{name}": picture for name, picture in pictures.items()}

    in_manifest = listed_files(folder / MANIFEST)
    before = in_manifest | listed_files(folder / _WRITTEN)
    # A file that this report no longer has must go even if edited, or a paper would still show it.
    inside = (
        name for name, _ in before if (folder / name).resolve().is_relative_to(folder.resolve())
    )
    others = theirs(folder, dict.fromkeys(sorted(inside), b"") | files, before)
    if study and (folder / MANIFEST).is_file() and not in_manifest:
        others.append(folder / MANIFEST)
    notes += _kept(others)
    write_generated(folder, files, before)
    for other in set(LANGUAGES) - set(languages):
        with suppress(OSError):  # It stays if it holds files of the user's own.
            (folder / "paper" / other).rmdir()
    paths = [folder / name for name in files]
    if study:
        paths.append(write_manifest(folder, paths, study.digest, study.ledger_head))
    else:
        write_json(folder / _WRITTEN, {name: content_digest(one) for name, one in files.items()})
    return Report(page=paths[0], files=tuple(paths), notes=tuple(notes))


def _kept(paths: list[Path]) -> list[str]:
    """Keep aside the files that a report would replace, and return a note that says so."""
    if not (kept := keep_aside(paths)):
        return []
    return [f"What was edited, or was not written by evalkit, is kept as {listed(kept)}."]


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a table as Parquet, or as CSV if the name says so."""
    if path.suffix.lower() == ".csv":
        write_atomically(path, csv(frame))
        return
    with replacing(path) as scratch:
        frame.to_parquet(scratch, index=False)


def _writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        return False
    return True
