"""`export`: one archive that verifies elsewhere."""

import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalkit._display.printing import Printed
from evalkit._errors import InputError
from evalkit._guard.audit import audit
from evalkit._guard.osf import preregistration
from evalkit._guard.study import Study
from evalkit._store.files import replacing, write_atomically
from evalkit._store.sealed import require_known

FORMAT = 1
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


def export(
    name: str | Path,
    *,
    workspace: str | Path = ".",
    out: str | Path | None = None,
    weights: bool = False,
) -> Export:
    """Write a study as a zip file that verifies elsewhere, and its plan as Markdown beside it.

    The archive is a workspace: plan, lock, pinned files, results, report, and the ledgers of the
    studies before it, which show that its seeds were fresh.

    Parameters
    ----------
    name
        The study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    out
        The archive's path. By default ``NAME.zip`` in the workspace.
    weights
        Whether to include the trained policies.

    Returns
    -------
    Export
        The paths of the `archive` and the `preregistration`, and the two numbers to print in a
        paper: the plan's `digest` and the `ledger_head`.

    Examples
    --------
    >>> exported = evalkit.export("example")
    >>> evalkit.verify(exported.archive, expect_digest=exported.ledger_head).ok
    True
    """
    audited = audit(workspace, name)
    study = audited.passed()
    paths = study.paths
    target = Path(out) if out else paths.root / f"{study.name}.zip"
    if target.suffix != ".zip":
        raise InputError(f"{target} must end in .zip.")
    text = preregistration(study)
    manifest = {"format": FORMAT, "study": study.name}
    with replacing(target) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for entry, content in ((_MANIFEST, json.dumps(manifest)), ("preregistration.md", text)):
            archive.writestr(_entry(entry, 0o644), content)
        for path in sorted(_contents(study, audited.others, weights)):
            entry_info = _entry(paths.shown(path), 0o755 if path.stat().st_mode & 0o100 else 0o644)
            archive.writestr(entry_info, path.read_bytes())
    markdown = target.with_suffix(".preregistration.md")
    write_atomically(markdown, text)
    return Export(str(target), str(markdown), study.lock.digest, study.head)


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    """With no date, so that the same study gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o100000 | mode) << 16
    return entry


def _contents(study: Study, others: dict[str, Study], weights: bool) -> set[Path]:
    paths, root = study.paths, study.paths.root
    files = {
        paths.plan,
        paths.lock,
        paths.ledger,
        paths.head,
        *root.glob("prereg/seeds/[!.]*.json"),
    }
    files |= {root / name for pinned in study.lock.files.values() for name in pinned}
    files |= {
        other.paths.ledger
        for name, other in others.items()
        if any(name in lock.studies for lock in study.locks) or not other.came_after(study)
    }
    kept = ["runs", "receipts", "raw", "arena", "logs", *(["weights"] if weights else [])]
    for folder in [paths.report, *(paths.results / name for name in kept)]:
        files |= {
            path
            for path in folder.rglob("*")
            if "/." not in f"/{path.relative_to(folder).as_posix()}"
        }
    return {path for path in files if path.is_file()}


@contextmanager
def opened(workspace: Path, name: str | Path) -> Iterator[tuple[Path, str | Path]]:
    """A workspace and a study's name in it. An archive is unpacked for the while."""
    path = next((p for p in (Path(name), workspace / name) if p.is_file()), None)
    if Path(name).suffix != ".zip" and (path is None or not zipfile.is_zipfile(path)):
        yield workspace, name
        return
    if path is None:
        raise InputError(f"There is no archive {name}.")
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        yield Path(scratch), _unpack(path, Path(scratch))


def _unpack(path: Path, folder: Path) -> str:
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
            require_known(manifest["format"], FORMAT, str(path))
            for entry in entries:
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
