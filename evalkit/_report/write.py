"""Write a report.

The modules that draw are imported late, so that the index's audits can run while matplotlib loads.
"""

import errno
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._errors import InputError
from evalkit._guard.archive import is_archive
from evalkit._guard.status import status
from evalkit._report.languages import check_language
from evalkit._report.links import Links
from evalkit._store.files import digest, replacing, write_atomically, write_json
from evalkit._store.manifest import write_manifest
from evalkit._store.workspace import merge_by_union
from evalkit._study.analyze import report_findings
from evalkit._text import LANGUAGES
from evalkit._text.printing import Printed
from evalkit._text.table import csv
from evalkit._workers import aside

#: Holds the digest of the path that a report of `compare` or `moves` was made from.
_SOURCE = ".source"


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
    study: str | Path | Findings,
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
    if not isinstance(study, str | Path | Findings):
        raise InputError(
            "report takes a study's name, or what analyze, explore or compare returns, "
            f"not a {type(study).__name__}."
        )
    if isinstance(study, Findings) and study.study and out is None:
        # reports/NAME is the whole study's, and no single exploration may take its place.
        study = study.source or study.study.name
    if out is None and not isinstance(study, Findings) and is_archive(workspace, study):
        out = workspace / "reports" / f"archive-{Path(study).stem}"
    has_index = out is None and not isinstance(study, Findings)
    with aside(partial(status, workspace=workspace)) if has_index else nullcontext() as overview:
        found = (
            study
            if isinstance(study, Findings)
            else report_findings(study, workspace=workspace, seal=has_index)
        )
        write = partial(write_report, found, figures=figures, language=language)
        if out is not None:
            return write(Path(out))
        reports = workspace / "reports"
        source = os.path.relpath(found.source, workspace) if found.source else ""
        folder = reports / found.study.name if found.study else _folder_of(found, source, reports)
        if not _writable(folder):
            written = write(Path(tempfile.mkdtemp(prefix=f"evalkit-{folder.name}-")))
            note = f"{folder} cannot be written to, so this is a temporary folder."
            return replace(written, notes=(f"{note} --out chooses one.", *written.notes))
        written = write(folder, links=Links.of(workspace) if has_index else None)
        if overview is None:
            write_atomically(folder / _SOURCE, digest(source))
            return written
        from evalkit._report.index import index_page

        merge_by_union(reports, "/index.html")
        write_atomically(reports / "index.html", index_page(overview().studies, reports))
    return replace(written, files=(*written.files, reports / "index.html"))


def _folder_of(found: Findings, source: str, reports: Path) -> Path:
    """``compare-FILE`` or ``benchmark-FILE``, with a suffix if another file's report is there."""
    name = re.sub(r"[^\w-]+", "-", Path(source or "table").stem).strip("-")[:60] or "x"
    folder = reports / f"{'benchmark' if isinstance(found, Benchmark) else 'compare'}-{name}"
    marker = folder / _SOURCE
    if marker.is_file() and marker.read_text(encoding="utf-8") != digest(source):
        return folder.with_name(f"{folder.name}-{digest(source)[:8]}")
    return folder


def write_report(
    findings: Findings,
    folder: Path,
    *,
    figures: bool = False,
    language: str | None = None,
    links: Links | None = None,
) -> Report:
    """The same findings give the same bytes. Nothing is written until all is drawn."""
    from evalkit._report import paper
    from evalkit._report.contents import exhibits
    from evalkit._report.index import ANSWERS, answers
    from evalkit._report.items import Chart, Omission, ReportTable
    from evalkit._report.page import report_page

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

    # Nor may any file of an exhibit or a language that this report no longer has.
    for stale in paper.written(folder / "paper") - {*texts, *pictures}:
        (folder / "paper" / stale).unlink(missing_ok=True)
    for other in set(LANGUAGES) - set(languages):
        with suppress(OSError):  # It stays if it holds files of the user's own.
            (folder / "paper" / other).rmdir()
    files = [*_update(folder / "paper", texts), *_update(folder / "paper", pictures)]
    write_json(folder / "findings.json", findings.to_dict())
    files = [*_update(folder, {"index.html": page}), folder / "findings.json", *files]
    if study := findings.study:
        write_json(folder / ANSWERS, answers(findings))
        files.append(folder / ANSWERS)
        files.append(write_manifest(folder, files, study.digest, study.ledger_head))
    return Report(page=files[0], files=tuple(files), notes=tuple(notes))


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """As Parquet, or as CSV if the name says so."""
    if path.suffix.lower() == ".csv":
        write_atomically(path, csv(frame))
        return
    with replacing(path) as scratch:
        frame.to_parquet(scratch, index=False)


def _update(folder: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    for name, content in files.items():
        write_atomically(folder / name, content)
    return [folder / name for name in files]


def _writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        return False
    return True
