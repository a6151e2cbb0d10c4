"""A study as one zip file: writing it, and opening it as a workspace."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.audit import Audit
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.study import Study
from evalkit._store.files import replacing, write_atomically
from evalkit._store.upgrade import FORMATS, require_known, upgrade_archive
from evalkit._text.printing import Printed

MOST_BYTES = 16 << 30
MOST_FILES = 2_000_000

_MANIFEST = "evalkit-archive.json"


@dataclass(frozen=True, repr=False)
class Export(Printed):
    archive: str
    #: The plan as Markdown, under the headings of OSF's preregistration form.
    preregistration: str
    digest: str
    ledger_head: str

    def _text(self) -> str:
        return (
            f"Wrote {self.archive} and {self.preregistration}. Print both of these in the paper:\n"
            f"  plan digest  {self.digest}\n  ledger head  {self.ledger_head}\n"
            f"A reader checks either one: evalkit verify {Path(self.archive).name} "
            f"--expect-digest {self.ledger_head[:16]}"
        )


def write_archive(
    audited: Audit, target: Path, report: Path, related: set[Path], weights: bool
) -> Export:
    """Write the study to `target`, with the files in the folder `report` and the `related`
    studies'.
    """
    from evalkit._guard.osf import preregistration  # `verify` opens archives without tomlkit.

    study = audited.passed()
    paths, text = study.paths, preregistration(study)
    files: dict[str, Path | bytes] = {
        paths.shown(p): p for p in _contents(audited, weights) | related
    }
    files |= {
        paths.shown(paths.report / path.relative_to(report)): path
        for path in report.rglob("*")
        if path.is_file()
    }
    files = {**_code(study), **files, "preregistration.md": text.encode()}
    manifest = {"format": FORMATS["archive"], "study": study.name}
    with replacing(target) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(_MANIFEST), json.dumps(manifest))
        for name, content in sorted(files.items()):
            entry = _entry(name, is_pinned=any(name in one for one in study.lock.files.values()))
            source = content.open("rb") if isinstance(content, Path) else BytesIO(content)
            with source, archive.open(entry, "w", force_zip64=True) as file:
                shutil.copyfileobj(source, file)
    markdown = target.with_suffix(".preregistration.md")
    write_atomically(markdown, text)
    return Export(str(target), str(markdown), study.lock.digest, study.head)


def _code(study: Study) -> dict[str, Path | bytes]:
    """Return each lock's sealed files by archive path, and readable copies of the newest lock's."""
    files: dict[str, Path | bytes] = {}
    for lock in study.locks:
        code = SealedCode(study.paths.root, lock)
        for name in code.files:
            if (stored := code.stored(name)) is not None:
                files[study.paths.shown(code.path(name))] = stored
            if lock is study.lock and (content := code.read(name)) is not None:
                files[name] = content
            elif lock is study.lock and code.is_in_tree(name):
                files[name] = study.paths.root / name
    return files


def _entry(name: str, is_pinned: bool = False) -> zipfile.ZipInfo:
    """Return a zip entry without a date, so that the same study always gives the same bytes."""
    entry, mode = zipfile.ZipInfo(name), 0o755 if is_pinned else 0o644
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o100000 | mode) << 16
    return entry


def _contents(audited: Audit, weights: bool) -> set[Path]:
    """Return the study's own files to archive, and the ledgers of earlier studies."""
    study = audited.passed()
    paths, others = study.paths, audited.others
    files = {paths.plan, paths.lock, paths.ledger, paths.head}
    files |= set(paths.root.glob("prereg/seeds/[!.]*.json"))
    files |= {
        other.paths.ledger
        for name, other in others.items()
        if any(name in lock.studies for lock in study.locks) or not other.came_after(study)
    }
    kept = [
        "runs",
        "receipts",
        "raw",
        "arena",
        "logs",
        "asides",
        "environments",
        *(["weights"] if weights else []),
    ]
    for folder in (paths.results / name for name in kept):
        files |= {
            path
            for path in folder.rglob("*")
            if "/." not in f"/{path.relative_to(folder).as_posix()}"
        }
    return {path for path in files if path.is_file()}


def _file(workspace: Path, name: str | Path) -> Path | None:
    return next((path for path in (Path(name), workspace / name) if path.is_file()), None)


def is_archive(workspace: Path, name: str | Path) -> bool:
    path = _file(workspace, name)
    return Path(name).suffix == ".zip" or (path is not None and zipfile.is_zipfile(path))


@contextmanager
def opened(workspace: Path, name: str | Path) -> Iterator[tuple[Path, str | Path]]:
    """Yield a workspace and a study's name. If `name` is an archive, it is unpacked temporarily."""
    if not is_archive(workspace, name):
        yield workspace, name
        return
    path = _file(workspace, name)
    if path is None:
        raise InputError(f"There is no archive {name}.")
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        yield Path(scratch), _unpack(path, Path(scratch))


def has_exact_report(root: Path) -> bool:
    """Whether `root` is an unpacked archive whose report must match its manifest file for file."""
    try:
        return upgrade_archive(json.loads((root / _MANIFEST).read_bytes()))["exact_report"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _unpack(path: Path, folder: Path) -> str:
    """Extract an archive into `folder`, within the size limits, and return its study's name."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if len(entries) > MOST_FILES or sum(e.file_size for e in entries) > MOST_BYTES:
                raise InputError(
                    f"{path} unpacks to over {MOST_BYTES >> 30} GiB or {MOST_FILES:,} files. "
                    "If you trust it, unzip it and pass the folder as --workspace."
                )
            if len({entry.filename for entry in entries}) < len(entries):
                raise zipfile.BadZipFile("it holds two files of one name")
            manifest = json.loads(archive.read(_MANIFEST))
            require_known("archive", manifest["format"], str(path))
            for entry in (e for e in entries if ".git" not in e.filename.lower().split("/")):
                file = Path(archive.extract(entry, folder))
                if entry.external_attr >> 16 & 0o100:
                    file.chmod(0o700)
            return str(manifest["study"])
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not from `evalkit export` ({error}). To check a zipped "
            "workspace, unzip it and pass the folder as --workspace."
        ) from error
