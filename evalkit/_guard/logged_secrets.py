"""Remembering which secrets a study's runs printed or wrote, for after they have been replaced.

The logs and the output stay as the trainer left them. Each of the two folders gets a hidden list,
which git ignores and no archive holds. It has a mark for each secret that occurs in that folder,
by which the secret can be found there again.
"""

import hashlib
import mmap
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit._guard.study import Study
from evalkit._plan.credentials import holds_credentials, known_secrets, without_secrets
from evalkit._plan.data import data_files
from evalkit._store.workspace import add_lines

_MARKS = ".secrets"


def files_of_secrets(study: Study) -> list[Path]:
    """Return the files of the study's data that have secrets in them."""
    root = study.paths.root
    paths = (root / name for one in study.lock.data for name, _ in data_files(root, one))
    found = []
    for path in paths:
        with suppress(OSError):
            if (read := without_secrets(path)) and (read.secrets or holds_credentials(path.name)):
                found.append(path)
    return found


def remember(folder: Path, files: Iterable[Path], secrets: Collection[bytes]) -> None:
    """Mark those of the `secrets` that occur in `files`, which are to be kept in `folder`."""
    for path in files if secrets else ():
        if path.is_file() and not path.is_symlink():
            with suppress(PermissionError):
                add_lines(folder / _MARKS, sorted(map(_mark, occurring(path, secrets))))


def secrets_in_logs(study: Study, files: Collection[Path]) -> list[bytes]:
    """Return today's secrets, and the earlier ones that are in `files`, longest first."""
    found = known_secrets(files_of_secrets(study))
    lists = (study.paths.results / folder / _MARKS for folder in ("logs", "output"))
    marks = {line for path in lists if path.is_file() for line in path.read_text().splitlines()}
    for path in files:
        if not (marks := marks - set(map(_mark, found))):
            break
        with _mapped(path) as content:
            found.update(secret for mark in marks for secret in _marked(content, mark))
    return sorted(found, key=lambda secret: (-len(secret), secret))


def occurring(path: Path, secrets: Iterable[bytes]) -> list[bytes]:
    with _mapped(path) as content:
        return [secret for secret in secrets if content.find(secret) >= 0]


def _mark(secret: bytes) -> str:
    return f"{secret[:3].hex()} {len(secret)} {hashlib.sha256(secret).hexdigest()}"


def _marked(content: mmap.mmap | bytes, mark: str) -> Iterator[bytes]:
    first, length, _ = mark.split()
    at = -1
    while (at := content.find(bytes.fromhex(first), at + 1)) >= 0:
        if _mark(secret := content[at : at + int(length)]) == mark:
            yield secret
            return


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content
