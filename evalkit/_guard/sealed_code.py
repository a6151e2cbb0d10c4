"""The sealed copy of a study's pinned files: ``prereg/sealed/``, one file for each content.

A missing copy is recovered from the working tree, or from git.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from evalkit._errors import GuardError
from evalkit._guard.lock import Lock
from evalkit._plan.pinned import Pins, digests
from evalkit._store.commits import read_commit
from evalkit._store.files import content_digest, file_digest, write_atomically
from evalkit._store.git import git

#: A file over the first limit gets no copy, nor do the largest files that break the second.
LARGEST_FILE = 8 << 20
LARGEST_TOTAL = 64 << 20

#: It states the format's version. The NUL stops git and commit hooks from changing line endings.
_HEADER = b"evalkit sealed file 1\0"
_MOST_COMMITS = 200
#: The suffix of the empty file that stands in an archive for a withheld copy.
WITHHELD = ".withheld"


def too_large(root: Path, pins: Pins, kept: Lock | None) -> list[str]:
    """Return the pinned files that get no sealed copy. Those that `kept` pins stay as they are."""
    names, known = digests(pins).keys(), digests(kept.files if kept else {}).keys()
    sizes = {name: (root / name).stat().st_size for name in names - known}
    total, large = 0, list(names & set(kept.by_hash if kept else ()))
    for name in sorted(sizes, key=lambda name: (sizes[name], name)):
        total += sizes[name]
        if sizes[name] > LARGEST_FILE or total > LARGEST_TOTAL:
            large.append(name)
    return sorted(large)


def unsealed(stored: bytes) -> bytes:
    """Return a file's content, given that or its sealed copy."""
    return stored.removeprefix(_HEADER)


class SealedCode:
    """The files that one lock pins, with the content that they had when it was made."""

    def __init__(self, root: Path, lock: Lock) -> None:
        self._root, self._lock = root, lock
        #: Each pinned file's digest, by its path in the workspace.
        self.files = digests(lock.files)

    def path(self, name: str) -> Path:
        return self._root / "prereg" / "sealed" / Path(self.files[name]).name

    @cached_property
    def withheld(self) -> set[str]:
        """The files that the author left out of this archive, in which a marker stands for each."""
        marked = {path.stem for path in self._root.glob(f"prereg/sealed/*{WITHHELD}")}
        return {name for name, digest in self.files.items() if digest in marked}

    def read(self, name: str) -> bytes | None:
        """Return a file's pinned content from its copy, the tree or git; None if large or lost."""
        if name in self._lock.by_hash or name in self.withheld:
            return None
        versions = self._versions(name)
        return next((one for one in versions if content_digest(one) == self.files[name]), None)

    def stored(self, name: str) -> bytes | None:
        """Return the bytes that belong in the file's sealed copy, or None if they are lost."""
        return None if (content := self.read(name)) is None else _HEADER + content

    def is_in_tree(self, name: str) -> bool:
        path = self._root / name
        return path.is_file() and file_digest(path) == self.files[name]

    def source(self, name: str) -> bytes | Path:
        """Return a file's pinned content or, if it is large, its path. Raise if it is lost."""
        if (content := self.read(name)) is not None:
            return content
        if not self.is_in_tree(name):
            raise GuardError(
                f"There is no sealed copy of {name}, and the workspace's is missing or changed. "
                "Restore it as it was registered."
            )
        return self._root / name

    def lost(self) -> list[str]:
        """The files that should have a copy, and that are nowhere to be found."""
        skipped = {*self._lock.by_hash, *self.withheld}
        wanted = (name for name in self.files if name not in skipped)
        return [name for name in wanted if self.read(name) is None and not self.is_in_tree(name)]

    def seal(self) -> int:
        """Write the copies that are missing or damaged and can be found. Returns how many."""
        written = 0
        for name in self.files:
            stored, path = self.stored(name), self.path(name)
            if stored is not None and not (path.is_file() and path.read_bytes() == stored):
                write_atomically(path, stored)
                written += 1
        return written

    def seal_new(self) -> None:
        """Seal the files of a lock that is about to be recorded."""
        self.seal()
        for name in self.files.keys() - set(self._lock.by_hash):
            if not self.path(name).is_file():
                raise GuardError(f"{name} changed while it was being sealed. Try again.")

    def _versions(self, name: str) -> Iterator[bytes]:
        """Yield candidates for a file's content: its sealed copy, the working tree, then git."""
        for path, header in ((self.path(name), _HEADER), (self._root / name, b"")):
            if path.is_file() and path.stat().st_size <= LARGEST_FILE + len(header):
                yield path.read_bytes().removeprefix(header)
        # The lock's own commit lacks a file that was committed after the plan was registered.
        history = self._git("rev-list", "--all", f"-{_MOST_COMMITS}", "--", name) or b""
        for commit in [str(read_commit(self._root, self._lock.git)), *history.decode().split()]:
            where = f"{commit}:./{name}"
            size = self._git("cat-file", "-s", where) if commit.isalnum() else None
            fits = size is not None and int(size) <= LARGEST_FILE
            if fits and (content := self._git("cat-file", "blob", where)) is not None:
                yield content

    def _git(self, *arguments: str) -> bytes | None:
        """Run git. Use only plumbing commands, which run no program named in the repository's
        settings.
        """
        return git(self._root, "--literal-pathspecs", *arguments)


def seal_if_writable(root: Path, lock: Lock) -> None:
    """Write any missing sealed copies while their content can be found, unless the disk refuses."""
    with suppress(OSError):
        SealedCode(root, lock).seal()
