"""A study's append-only hash chain, with one line of JSON for each event.

An *aside* is a line that points to an entry of the chain, but that no later line points to. Asides
that were added on two git branches therefore merge in either order.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from evalkit._store.files import write_atomically, write_json
from evalkit._store.sealed import (
    Damaged,
    Record,
    Stored,
    now,
    read_limited,
    read_sealed,
    require_fetched,
    seal,
    unseal,
)
from evalkit._store.upgrade import FORMATS
from evalkit._store.workspace import StudyPaths, merge_by_union, writing


class Head(Stored):
    """The last entry of a ledger, at some time: its index and its hash."""

    index: int
    entry: str


class Ledger:
    """One study's ledger. Reading it raises `Damaged` if its lines do not form a hash chain."""

    def __init__(self, paths: StudyPaths) -> None:
        self.paths = paths
        self.entries: list[Record] = []
        #: The asides, keyed by their hashes.
        self.asides: dict[str, Record] = {}
        #: The file's signature when last read, and how many of its bytes were complete lines.
        self._seen: tuple[int, ...] = ()
        self._size = 0
        self.refresh()

    @property
    def head(self) -> Head:
        return Head(index=len(self.entries) - 1, entry=self.entries[-1]["hash"])

    def reaches(self, index: int, entry: str) -> bool:
        """Whether an earlier head is still part of the chain."""
        return 0 <= index < len(self.entries) and self.entries[index]["hash"] == entry

    def refresh(self) -> None:
        """Read the entries that other processes have appended since the last call."""
        path = self.paths.ledger
        if (seen := _signature(path)) == self._seen:
            return
        content = _whole_lines(read_limited(path) if seen else b"")
        entries, asides = _parse(content, self.paths.shown(path))
        if entries[: len(self.entries)] != self.entries:
            raise Damaged(f"{self.paths.shown(path)} was changed while it was in use.")
        self.entries, self.asides, self._seen, self._size = entries, asides, seen, len(content)

    def append(self, event: Record, *, aside: bool = False) -> None:
        """Append an event, and copy the new head, or the aside, to the results to expose a
        rollback.
        """
        with writing(self.paths.root):
            self.refresh()
            previous = self.entries[-1]["hash"] if self.entries else None
            link = {"index": len(self.entries), "time": now(), **event, "previous": previous}
            entry = seal(link | ({"aside": True} if aside else {}), FORMATS["ledger"])
            if aside:
                merge_by_union(self.paths.ledger.parent, "*.ledger.jsonl")
            self._write(json.dumps(entry, ensure_ascii=False).encode() + b"\n")
            if aside:
                self.asides[entry["hash"]] = entry
                write_json(self.paths.asides / f"{entry['hash'][:16]}.json", entry)
                return
            self.entries.append(entry)
            if self.paths.results.exists():
                write_json(self.paths.head, seal(dict(self.head), FORMATS["head"]))

    def _write(self, line: bytes) -> None:
        path = self.paths.ledger
        if not self._size:
            write_atomically(path, line)
        else:
            with path.open("r+b") as file:
                file.seek(self._size - 1)
                line = line if file.read(1) == b"\n" else b"\n" + line
                file.truncate(self._size)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        self._seen, self._size = _signature(path), self._size + len(line)


def read_head(paths: StudyPaths) -> Head | None:
    """Read the copy of the ledger's head that is kept with the results, if there is one."""
    if not paths.head.exists():
        return None
    return read_sealed(Head, paths.head, "head", paths.shown(paths.head))


def _signature(path: Path) -> tuple[int, ...]:
    """Return values that change whenever the file does, or () if it is missing."""
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _whole_lines(content: bytes) -> bytes:
    """Drop a last line that a kill or a full disk left incomplete. Nothing acted on its event."""
    start = content.rfind(b"\n") + 1
    try:
        json.loads(content[start:])
    except (ValueError, RecursionError):
        return content[:start] if start else content
    return content


def _parse(content: bytes, name: str) -> tuple[list[Record], dict[str, Record]]:
    """Check every line's hash and order. Return the chain's entries, and the asides by hash."""
    require_fetched(content, name)
    lines = {
        number: unseal(line, "ledger", f"{name}:{number}")
        for number, line in enumerate(content.split(b"\n"), 1)
        if line.strip()
    }
    if not all(type(entry.get("index")) is int for entry in lines.values()):
        raise Damaged(f"{name} holds a line that is no ledger entry.")
    indices = {entry["index"] for entry in lines.values() if "aside" not in entry}
    entries: list[Record] = []
    asides: dict[str, Record] = {}
    for number, entry in lines.items():
        index, position, place = entry["index"], len(entries), f"{name}:{number}"
        if index > position and position not in indices:
            raise Damaged(f"{place}: entry {position} was deleted before this line.", "cut")
        is_aside = "aside" in entry and 0 < index <= position
        if index != position and not is_aside:
            is_fork = 0 <= index < position and entries[index]["previous"] == entry.get("previous")
            text = f"entry {index} stands where entry {position} belongs."
            if is_fork and entries[index] != entry:
                text = f"there are two entries {index}, as when two git branches ran or amended it."
            raise Damaged(f"{place}: {text}", "reordered")
        if entry.get("previous", "") != (entries[index - 1]["hash"] if index else None):
            raise Damaged(f"{place} does not follow from the line before it.")
        if is_aside:
            asides[entry["hash"]] = entry
        else:
            entries.append(entry)
    return entries, asides
