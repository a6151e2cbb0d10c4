"""Fingerprints of a plan's ``data``: what its runs may read, and what is never copied."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalkit._plan.snapshot import data_paths
from evalkit._store.files import digest, file_digest, write_atomically
from evalkit._store.workspace import local_folder

#: Data of more bytes than this is read again only if a file's name, size or time has changed.
_ALWAYS_READ = 4 << 20


def fingerprint(root: Path, pattern: str) -> str:
    """Return a digest of the names and contents of the files that one entry of ``data`` names."""
    files = {
        path.relative_to(root).as_posix(): path.stat()
        for name in data_paths(root, pattern)
        for path in _files(root / name)
    }
    if sum(status.st_size for status in files.values()) <= _ALWAYS_READ:
        return digest({name: file_digest(root / name) for name in files})
    key = digest({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()})
    with suppress(OSError):
        return (root / ".evalkit" / "data" / key).read_text(encoding="ascii")
    found = digest({name: file_digest(root / name) for name in files})
    with suppress(OSError):  # A cluster's node may have the workspace read-only.
        write_atomically(local_folder(root) / "data" / key, found)
    return found


def changed_data(root: Path, registered: Mapping[str, str]) -> list[str]:
    """Return the entries of ``data`` that no longer have their `registered` fingerprints."""
    changed = set(registered)
    for pattern, then in registered.items():
        with suppress(FileNotFoundError):  # A file that vanishes as it is read is a change too.
            if fingerprint(root, pattern) == then:
                changed.remove(pattern)
    return sorted(changed)


def _files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the files below it, following each link once."""
    if path.is_file():
        yield path
    visited = {path.resolve()}
    for here, folders, files in os.walk(path, followlinks=True):
        targets = {Path(here, name).resolve(): name for name in sorted(folders)}
        skipped = ("__pycache__", ".git")
        folders[:] = [n for at, n in targets.items() if at not in visited and n not in skipped]
        visited.update(targets)
        yield from filter(Path.is_file, (Path(here, name) for name in files))
