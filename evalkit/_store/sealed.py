"""JSON records that carry their format's version and their own hash."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._store.files import digest

Record = dict[str, Any]

_LARGEST = 256 << 20


class Damaged(Exception):
    """A stored file is not what evalkit wrote. `code` is the audit's name for how."""

    def __init__(self, text: str, code: str = "edited") -> None:
        super().__init__(text)
        self.code = code


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seal(record: Record, version: int) -> Record:
    record = {"format": version, **record}
    return {**record, "hash": digest(record)}


def unseal(content: bytes, newest: int, place: str) -> Record:
    """The record, if it still has its hash. Line endings, spacing and key order do not matter."""
    try:
        record = json.loads(content, object_pairs_hook=_without_repeats)
        whole = record["hash"] == digest({k: v for k, v in record.items() if k != "hash"})
        version = int(record["format"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Damaged(f"{place} is not a record that evalkit wrote.") from None
    if not whole:
        raise Damaged(f"{place} was edited: it no longer has its own hash.")
    require_known(version, newest, place)
    return record


def require_known(version: int, newest: int, place: str) -> None:
    if version > newest:
        raise InputError(
            f"{place} is in format {version}, and this evalkit reads up to format {newest}. "
            "Upgrade evalkit."
        )


def read_limited(path: Path) -> bytes:
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is over the limit of {_LARGEST >> 20} MiB for this kind of file.")
    return path.read_bytes()


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    # With a key given twice, a reader would see one value and the hash would cover the other.
    record = dict(pairs)
    if len(record) != len(pairs):
        raise ValueError("repeated key")
    return record
