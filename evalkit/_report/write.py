"""Write a report."""

import errno
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._analysis.study import report_findings
from evalkit._errors import InputError
from evalkit._findings.findings import Findings
from evalkit._guard.status import status
from evalkit._report import paper
from evalkit._report.contents import exhibits
from evalkit._report.exhibit import Chart, Sheet
from evalkit._report.index import index_page
from evalkit._report.page import report_page
from evalkit._store.files import digest, replacing, write_atomically, write_json

#: Holds the digest of the path that a report of `compare` or `moves` was made from.
_SOURCE = ".source"


@dataclass(frozen=True, kw_only=True)
class Report:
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

    def __repr__(self) -> str:
        paper = self.page.with_name("paper")
        return "\n".join([f"Wrote {self.page}, and files for a paper in {paper}.", *self.notes])


def report(
    study: str | Path | Findings,
    *,
    workspace: str | os.PathLike[str] = ".",
    out: str | os.PathLike[str] | None = None,
    figures: bool = False,
) -> Report:
    """Write a report: one HTML page, the findings as JSON, and the files for a paper.

    Parameters
    ----------
    study
        A study's name, or findings from `analyze`, `explore` or `compare`. A study is audited
        first; if that fails, `GuardError` is raised and nothing is written.
    out
        The folder to write to. By default a study goes to ``reports/NAME``, with all its logged
        explorations, and ``reports/index.html`` is brought up to date; the findings of `compare`
        go to ``reports/compare-FILE``. If the workspace is read-only, a temporary folder is used.
    figures
        Also write each figure as SVG, PDF and PNG. Once written, they are kept up to date.

    Examples
    --------
    >>> evalkit.report("scaling").page  # doctest: +SKIP
    PosixPath('reports/scaling/index.html')
    """
    workspace = Path(workspace)
    if not isinstance(study, str | Path | Findings):
        raise InputError(
            "report takes a study's name, or what analyze, explore or compare returns, "
            f"not a {type(study).__name__}."
        )
    if isinstance(study, Findings) and study.study and out is None:
        # reports/NAME is the whole study's, and no single exploration may take its place.
        study = study.study.name
    findings = study if isinstance(study, Findings) else report_findings(study, workspace=workspace)
    if out is not None:
        return write_report(findings, Path(out), figures=figures)

    reports = workspace / "reports"
    source = os.path.relpath(findings.source, workspace) if findings.source else ""
    folder = reports / findings.study.name if findings.study else _folder_of(source, reports)
    if not _writable(folder):
        elsewhere = Path(tempfile.mkdtemp(prefix=f"evalkit-{folder.name}-"))
        written = write_report(findings, elsewhere, figures=figures)
        note = f"{folder} cannot be written to, so this is a temporary folder. --out chooses one."
        return replace(written, notes=(note, *written.notes))
    written = write_report(findings, folder, figures=figures)
    if findings.study is None:
        write_atomically(folder / _SOURCE, digest(source))
        return written
    _update(reports, {"index.html": index_page(status(workspace=workspace).studies, reports)})
    return replace(written, files=(*written.files, reports / "index.html"))


def _folder_of(source: str, reports: Path) -> Path:
    """``compare-FILE``, with a suffix if that folder has the report of another file."""
    name = re.sub(r"[^\w-]+", "-", Path(source or "table").stem).strip("-")[:60] or "x"
    folder = reports / f"compare-{name}"
    marker = folder / _SOURCE
    if marker.is_file() and marker.read_text(encoding="utf-8") != digest(source):
        return folder.with_name(f"{folder.name}-{digest(source)[:8]}")
    return folder


def write_report(findings: Findings, folder: Path, *, figures: bool = False) -> Report:
    """The same findings give the same bytes. Nothing is written until all is drawn."""
    shown = exhibits(findings)
    texts = paper.texts(findings, [sheet for sheet in shown if isinstance(sheet, Sheet)])
    pictures: dict[str, bytes] = {}
    notes: list[str] = []
    # Figures from an earlier call must not stay behind, showing other numbers than the page.
    if figures or (folder / "paper/en/captions.md").exists():
        pictures, notes = paper.pictures([chart for chart in shown if isinstance(chart, Chart)])
    page = report_page(findings, shown)

    # Nor may any file of an exhibit that this report no longer has.
    for stale in paper.written(folder / "paper") - {*texts, *pictures}:
        (folder / "paper" / stale).unlink(missing_ok=True)
    files = [*_update(folder / "paper", texts), *_update(folder / "paper", pictures)]
    write_json(folder / "findings.json", findings.to_dict())
    files = [*_update(folder, {"index.html": page}), folder / "findings.json", *files]
    return Report(page=files[0], files=tuple(files), notes=tuple(notes))


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """As Parquet, or as CSV if the name says so."""
    if path.suffix.lower() == ".csv":
        write_atomically(path, paper.csv(frame))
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
