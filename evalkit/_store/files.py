"""Atomic writes, and digests of content."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: Seconds between tries. Only Windows refuses a file for a moment, while another process uses it.
_PAUSES = [0.005 * 2**n for n in range(10)] if os.name == "nt" else []


def when_free(action: Callable[[], T]) -> T:
    """Call `action`, retrying on Windows while another process has the file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that atomically replaces `path` if the block raises nothing."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        when_free(lambda: scratch.replace(path))
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def json_text(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_atomically(path, json_text(value, indent))


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file. In text, CRLF counts as LF, because git converts one to the other."""
    as_is, as_text, is_text = hashlib.sha256(), hashlib.sha256(), True
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            while block.endswith(b"\r") and (following := file.read(1)):
                block += following
            as_is.update(block)
            is_text = is_text and b"\0" not in block
            if is_text:
                as_text.update(block.replace(b"\r\n", b"\n"))
    return (as_text if is_text else as_is).hexdigest()


def content_digest(content: bytes) -> str:
    """Return the `file_digest` that a file with this content would have."""
    return hashlib.sha256(
        content if b"\0" in content else content.replace(b"\r\n", b"\n")
    ).hexdigest()
