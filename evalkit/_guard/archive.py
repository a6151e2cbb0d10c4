"""Studies as one zip file: packing a folder, and opening an archive as a workspace."""

import shutil
import zipfile
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit._errors import InputError, choices, quoted
from evalkit._store.archive_index import EXPORTS, FILE_LIST, INDEX, ArchiveIndex, parse_index
from evalkit._store.files import content_digest, digest, replacing
from evalkit._store.scratch import scratch_folder, sweep
from evalkit._store.sealed import Damaged

MOST_BYTES = 16 << 30
MOST_FILES = 2_000_000
_UNREADABLE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, Damaged)


def files_in(folder: Path) -> dict[str, Path]:
    """Return every file below `folder`, by its relative path."""
    return {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}


def write_zip(folder: Path, target: Path, executable: Container[str]) -> None:
    """Zip a folder without dates, so that the same studies always give the same bytes."""
    with replacing(target) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, path in files_in(folder).items():
            entry, mode = zipfile.ZipInfo(name), 0o755 if name in executable else 0o644
            entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o100000 | mode) << 16
            with path.open("rb") as source, archive.open(entry, "w", force_zip64=True) as file:
                shutil.copyfileobj(source, file)


def as_exported(path: Path) -> ArchiveIndex | None:
    """Return the index of an archive that is as `export` wrote it, or None for any other file."""
    with suppress(OSError, *_UNREADABLE), zipfile.ZipFile(path) as archive:
        index = parse_index(archive.read(INDEX), str(path))
        names = (name for name in archive.namelist() if name not in (INDEX, FILE_LIST))
        files = {n: content_digest(archive.read(n)) for n in names if not n.startswith(EXPORTS)}
        if index.files in (None, digest(files)):
            return index
    return None


def _file(workspace: Path, name: str | Path) -> Path | None:
    return next((path for path in (Path(name), workspace / name) if path.is_file()), None)


def _split(workspace: Path, name: str | Path) -> tuple[Path, str | None]:
    """Split ``FILE.zip/STUDY`` into the archive and the study. Any other name has no study."""
    path = Path(name)
    return (path.parent, path.name) if _file(workspace, path.parent) else (path, None)


def is_archive(workspace: Path, name: str | Path) -> bool:
    path = _file(workspace, file := _split(workspace, name)[0])
    return file.suffix == ".zip" or (path is not None and zipfile.is_zipfile(path))


@contextmanager
def opened_all(workspace: Path, name: str | Path) -> Iterator[tuple[Path, list[str | Path]]]:
    """Yield a workspace and the studies that `name` stands for. An archive is unpacked for now."""
    if not is_archive(workspace, name):
        yield workspace, [name]
        return
    file, wanted = _split(workspace, name)
    if (path := _file(workspace, file)) is None:
        raise InputError(f"There is no archive {file}.")
    sweep("work")
    with scratch_folder("work") as scratch:
        names = _unpack(path, scratch)
        if wanted is not None and wanted not in names:
            raise InputError(f'{file} has no study "{wanted}". {choices(wanted, names, "studies")}')
        yield scratch, [one for one in names if wanted in (None, one)]


@contextmanager
def opened(workspace: Path, name: str | Path) -> Iterator[tuple[Path, str | Path]]:
    """Like `opened_all`, for a command that takes one study."""
    with opened_all(workspace, name) as (root, names):
        if len(names) > 1:
            raise InputError(
                f"{name} holds the studies {quoted(map(str, names))}. Name one, as in "
                f"{name}/{names[0]}"
            )
        yield root, names[0]


def _unpack(path: Path, folder: Path) -> list[str]:
    """Extract an archive into `folder`, within the size limits, and return its studies' names."""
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
            if not (names := list(parse_index(archive.read(INDEX), str(path)).studies)):
                raise Damaged("it holds no study")
            for entry in (e for e in entries if ".git" not in e.filename.lower().split("/")):
                file = Path(archive.extract(entry, folder))
                if entry.external_attr >> 16 & 0o100:
                    file.chmod(0o700)
            return names
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(
            f"{path} is damaged, or is not from `evalkit export` ({error}). To check a zipped "
            "workspace, unzip it and pass the folder as --workspace."
        ) from error
