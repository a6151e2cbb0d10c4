"""Fingerprints of a plan's ``data``: what its runs may read, and what is never copied."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalkit._plan.credentials import without_secrets
from evalkit._plan.snapshot import data_paths
from evalkit._store.files import content_digest, digest, file_digest, write_atomically
from evalkit._store.workspace import local_folder

#: Data of more bytes than this is read again only if a file's name, size or time has changed.
_ALWAYS_READ = 4 << 20


def fingerprint(root: Path, pattern: str) -> str:
    """Return a digest of the names and contents of the files that one entry of ``data`` names.

    It is published, so it covers no password or key: one could be guessed from it.
    """
    files = dict(data_files(root, pattern))
    if sum(status.st_size for status in files.values()) <= _ALWAYS_READ:
        return _digest_of(root, files)
    key = digest({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()})
    with suppress(OSError):
        return (root / ".evalkit" / "data" / key).read_text(encoding="ascii")
    found = _digest_of(root, files)
    with suppress(OSError):  # A cluster's node may have the workspace read-only.
        write_atomically(local_folder(root) / "data" / key, found)
    return found


def _digest_of(root: Path, names: Iterable[str]) -> str:
    def of_file(path: Path) -> str:
        settings = without_secrets(path)
        return file_digest(path) if settings is None else content_digest(settings.text)

    return digest({name: of_file(root / name) for name in names})


def left_out_of_fingerprint(root: Path, pattern: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each file of one entry of ``data`` that has secrets, with their names."""
    for name, _ in data_files(root, pattern):
        if (settings := without_secrets(root / name)) and settings.secrets:
            yield name, settings.secrets


def changed_data(root: Path, registered: Mapping[str, str]) -> list[str]:
    """Return the entries of ``data`` that no longer have their `registered` fingerprints."""
    changed = set(registered)
    for pattern, then in registered.items():
        with suppress(FileNotFoundError):  # A file that vanishes as it is read is a change too.
            if fingerprint(root, pattern) == then:
                changed.remove(pattern)
    return sorted(changed)


def data_files(root: Path, pattern: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the name and status of each file of one entry of ``data``, following each link once."""
    for top in data_paths(root, pattern):
        if (root / top).is_file():
            yield top, (root / top).stat()
        visited, waiting = {(root / top).resolve()}, [top] if (root / top).is_dir() else []
        while waiting:
            folder, inner = waiting.pop(), []
            with suppress(PermissionError), os.scandir(root / folder) as entries:
                for entry in entries:
                    if entry.is_file():
                        yield f"{folder}/{entry.name}", entry.stat()
                    elif entry.is_dir() and entry.name not in ("__pycache__", ".git"):
                        inner.append(f"{folder}/{entry.name}")
            targets = {(root / name).resolve(): name for name in sorted(inner)}
            waiting += reversed([name for at, name in targets.items() if at not in visited])
            visited.update(targets)
