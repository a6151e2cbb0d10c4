"""A study's append-only hash chain: one JSON line an event."""

import json
from collections.abc import Sequence

from evalkit._store.files import write_atomically, write_json
from evalkit._store.sealed import (
    Damaged,
    Record,
    Stored,
    now,
    read_limited,
    read_sealed,
    seal,
    unseal,
)
from evalkit._store.workspace import StudyPaths, writing

FORMAT = 1


class Head(Stored):
    """The last entry of a ledger, at some time: its index and its hash."""

    index: int
    entry: str


class Ledger:
    """The entries of one ledger, checked as a chain. `Damaged` is raised if it is not one."""

    def __init__(self, paths: StudyPaths) -> None:
        self.paths = paths
        self.entries: list[Record] = []
        self._content = b""
        self.refresh()

    @property
    def head(self) -> Head:
        return Head(index=len(self.entries) - 1, entry=self.entries[-1]["hash"])

    def reaches(self, index: int, entry: str) -> bool:
        """Whether an earlier head is still part of the chain."""
        return 0 <= index < len(self.entries) and self.entries[index]["hash"] == entry

    def refresh(self) -> None:
        """Take in what other processes have appended."""
        path = self.paths.ledger
        content = read_limited(path) if path.exists() else b""
        if content != self._content:
            entries = _parse(content, self.paths.shown(path))
            if entries[: len(self.entries)] != self.entries:
                raise Damaged(f"{self.paths.shown(path)} was changed while it was in use.")
            self.entries, self._content = entries, content

    def append(self, events: Sequence[Record]) -> None:
        """Add events, all or none, and copy the new head into the results."""
        with writing(self.paths.root):
            self.refresh()
            entries = list(self.entries)
            for event in events:
                previous = entries[-1]["hash"] if entries else None
                link = {"index": len(entries), "time": now(), **event, "previous": previous}
                entries.append(seal(link, FORMAT))
            lines = [
                json.dumps(entry, ensure_ascii=False) for entry in entries[len(self.entries) :]
            ]
            # Rewritten whole, because a kill can tear a line that is appended in place.
            content = "\n".join([self._content.decode().rstrip(), *lines, ""]).lstrip().encode()
            write_atomically(self.paths.ledger, content)
            self.entries, self._content = entries, content
            self.copy_head()

    def copy_head(self) -> None:
        if self.paths.results.exists():
            write_json(self.paths.head, seal(dict(self.head), FORMAT))


def read_head(paths: StudyPaths) -> Head | None:
    """The copy of the ledger's head in the results."""
    if not paths.head.exists():
        return None
    return read_sealed(Head, paths.head, FORMAT, paths.shown(paths.head))


def _parse(content: bytes, name: str) -> list[Record]:
    lines = [(number, line) for number, line in enumerate(content.split(b"\n"), 1) if line.strip()]
    entries = [unseal(line, FORMAT, f"{name}:{number}") for number, line in lines]
    order = [entry.get("index") for entry in entries]
    if not all(isinstance(index, int) for index in order):
        raise Damaged(f"{name} holds a line that is no ledger entry.")
    for position, ((number, _), entry) in enumerate(zip(lines, entries, strict=True)):
        if entry["index"] > position and position not in order:
            raise Damaged(f"{name}:{number}: entry {position} was deleted before this line.", "cut")
        if entry["index"] != position:
            raise Damaged(
                f"{name}:{number}: entry {entry['index']} stands where entry {position} belongs.",
                "reordered",
            )
        if entry.get("previous") != (entries[position - 1]["hash"] if position else None):
            raise Damaged(f"{name}:{number} does not follow from the line before it.")
    return entries
