"""The file that Weights & Biases keeps of each run, online or offline, read without its client.

It is a LevelDB log whose records are the protocol buffer `Record` of wandb_internal.proto.
"""

import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.nested import flat

_START, _BLOCK, _CHUNK = b":W&B", 32768, struct.Struct("<IHB")
#: The kinds of chunk that end a record.
_WHOLE, _LAST = 1, 4
#: The numbers of the fields of `Record`, `RunRecord` and the items of a history or a config.
_HISTORY, _SUMMARY, _CONFIG, _RUN = 2, 3, 5, 17
_RUN_CONFIG, _RUN_TEXTS = 4, {"project": 3, "group": 6, "name": 8}
_ITEMS, _KEY, _NESTED_KEY, _JSON = 1, 1, 2, 16


def _wandb(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """The history, by "global_step" where it is logged, and values set only as a summary."""
    rows = []
    summary, config, settings = (dict[str, Any]() for _ in range(3))
    try:
        for record in map(_fields, _records(files[0])):
            rows += [flat(_items(row), "/") for row in record[_HISTORY]]
            for update in record[_SUMMARY]:
                summary |= flat(_items(update), "/")
            for run in map(_fields, record[_RUN]):
                settings |= {key: run[at][0].decode() for key, at in _RUN_TEXTS.items() if run[at]}
                record[_CONFIG] += run[_RUN_CONFIG]
            for update in record[_CONFIG]:
                config |= _items(update)
    except (ValueError, IndexError):
        raise InputError(f"{files[0]}: the file is damaged or cut short. Copy it again.") from None
    history = LoggedValues()
    by_calls = {name for row in rows if "global_step" not in row for name in row}
    for row in rows:
        for name, value in _numbers(row).items():
            history.add(name, int(row["_step" if name in by_calls else "global_step"]), value)
    for name in _numbers(summary).keys() - {name for row in rows for name in row}:
        history.add(name, 0, _numbers(summary)[name])
    config.pop("_wandb", None)
    yield Log(history.latest(), settings=settings | {"config": config})


def _numbers(row: dict[str, Any]) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in row.items()
        if not name.startswith("_")
        and (isinstance(value, int | float) or value in ("NaN", "Infinity", "-Infinity"))
    }


def _records(file: Path) -> Iterator[bytes]:
    """Yield the log's records. A run that was killed may end in part of one, which is left out."""
    with file.open("rb") as log:
        at, record = _CHUNK.size, b""  # The file's own header is as long as a chunk's.
        while block := log.read(_BLOCK):
            while at + _CHUNK.size <= len(block):
                checksum, size, kind = _CHUNK.unpack_from(block, at)
                at += _CHUNK.size + size
                if not kind or len(block) < at <= _BLOCK:
                    break
                if zlib.crc32(bytes([kind]) + (chunk := block[at - size : at])) != checksum:
                    raise ValueError
                record += chunk
                if kind in (_WHOLE, _LAST):
                    yield record
                    record = b""
            at = 0


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """Return a protocol buffer's strings and messages by their fields' numbers."""
    found, at = defaultdict[int, list[bytes]](list), 0

    def varint() -> int:
        nonlocal at
        number = shift = 0
        while True:
            byte, at = message[at], at + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    while at < len(message):
        number, kind = divmod(varint(), 8)
        if kind == 2:
            size = varint()
            found[number].append(message[at : at + size])
            at += size
        elif kind == 0:
            varint()
        else:
            at += 8 if kind == 1 else 4
    return found


def _items(message: bytes) -> dict[str, Any]:
    items = map(_fields, _fields(message)[_ITEMS])
    return {
        b"/".join(i[_KEY] + i[_NESTED_KEY]).decode(): json.loads(i[_JSON][0])
        for i in items
        if i[_JSON]
    }


def _is_log(file: Path) -> bool:
    with file.open("rb") as log:
        return log.read(len(_START)) == _START


WANDB = LogFormat(patterns=("*.wandb",), recognises=_is_log, read=_wandb, one_run=False)
