"""The files that a user's agent reads, such as weights that it loads at its first move."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from evalkit._libraries import is_in_a_library

#: By path: a file's size and the time of its last change.
Stamps = dict[str, list[int]]

_recordings: list[Stamps] = []


@contextmanager
def files_read() -> Iterator[Stamps]:
    """Yield the stamps of the files outside any library that Python opens to read meanwhile."""
    _install_hook()
    stamps: Stamps = {}
    _recordings.append(stamps)
    try:
        yield stamps
    finally:
        _recordings.pop()


def are_unchanged(stamps: Mapping[str, list[int]]) -> bool:
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _recordings:
        return
    file, _, flags = arguments
    if isinstance(file, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    if (path := os.path.abspath(os.fsdecode(file))) in _recordings[-1]:  # noqa: PTH100
        return
    with suppress(ValueError):  # It is not a module's cached bytecode.
        path = source_from_cache(path) if path.endswith(".pyc") else path
    if not is_in_a_library(path) and (stamp := _stamp(path)):
        _recordings[-1].setdefault(path, stamp)


def _stamp(path: str) -> list[int] | None:
    """Return a file's stamp, or None if it is missing or has no size, as a device has none."""
    with suppress(OSError, ValueError):
        if (status := Path(path).stat()).st_size and Path(path).is_file():
            return [status.st_size, status.st_mtime_ns]
    return None
