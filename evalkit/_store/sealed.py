"""JSON records that carry their format's version and their own hash."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evalkit._errors import InputError
from evalkit._store.files import digest, when_free
from evalkit._store.upgrade import require_known

Record = dict[str, Any]

#: ISO 8601 in UTC, so that the order of the texts is the order of the times.
Time = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")]

_LARGEST = 256 << 20


class Damaged(Exception):
    """A stored file is not what evalkit wrote. The audit derives its problem's code from `code`."""

    def __init__(self, text: str, code: str = "edited") -> None:
        super().__init__(text)
        self.code = code


class Stored(BaseModel):
    """The base of stored records. It is strict: an extra key or a wrong type means an edit."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


M = TypeVar("M", bound=BaseModel)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seal(record: Record, version: int) -> Record:
    """Return the record with its format's `version` and its own hash added."""
    record = {"format": version, **record}
    return {**record, "hash": digest(record)}


def unseal(content: bytes, kind: str, place: str) -> Record:
    """Parse a record and check its hash and format, whatever its line endings, spacing or key
    order.
    """
    require_fetched(content, place)
    try:
        record = json.loads(content, object_pairs_hook=_without_repeats)
        whole = record["hash"] == digest({k: v for k, v in record.items() if k != "hash"})
        version = int(record["format"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise Damaged(f"{place} is not a record that evalkit wrote.") from None
    if not whole:
        raise Damaged(f"{place} was edited: it no longer has its own hash.")
    require_known(kind, version, place)
    return record


def read_sealed(model: type[M], path: Path, kind: str, place: str) -> M:
    record = unseal(read_limited(path), kind, place)
    try:
        return model.model_validate({k: v for k, v in record.items() if k in model.model_fields})
    except ValidationError:
        raise Damaged(f"{place} is not a record that evalkit wrote.") from None


def require_fetched(content: bytes, place: str) -> None:
    """Raise `Damaged` if `content` is a Git LFS pointer that stands in for the real file."""
    if content.startswith(b"version https://git-lfs"):
        raise Damaged(f"{place} is a Git LFS pointer, not the file itself.", "pointer")


def read_limited(path: Path) -> bytes:
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is over the limit of {_LARGEST >> 20} MiB for this kind of file.")
    return when_free(path.read_bytes)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    # With a key given twice, a reader would see one value and the hash would cover the other.
    record = dict(pairs)
    if len(record) != len(pairs):
        raise ValueError("repeated key")
    return record
