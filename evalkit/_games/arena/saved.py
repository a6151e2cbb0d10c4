"""The saved games of a round robin that is not finished, and what played them."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from evalkit._games.agents.own.files_read import Stamps, are_unchanged
from evalkit._games.arena.play.entrant import Entrant
from evalkit._store.files import replacing
from evalkit._store.locks import exclusive

_PROVENANCE = b"provenance"


@contextmanager
def unfinished(path: Path, stamp: str | None) -> Iterator[Path | None]:
    """Lock and yield the folder in which the finished shards of the log `path` are saved.

    The folder is deleted once the log is complete. `stamp` identifies the design and the players'
    code. If it is None, shards could not be recognised again, and None is yielded.
    """
    folder = path.with_name(f".{path.name}.unfinished")
    with exclusive(folder / "lock", busy=f"Another process is writing {path}. Wait for it to end."):
        for scratch in path.parent.iterdir():  # what a killed run had written of the log
            if re.fullmatch(rf"\.{re.escape(path.name)}\.\w+\.tmp", scratch.name):
                scratch.unlink()
        yield folder / stamp if stamp else None
    shutil.rmtree(folder, ignore_errors=True)


def write_rows(file: Path, rows: pa.Table) -> None:
    with replacing(file) as scratch, pa.ipc.new_file(scratch, rows.schema) as writer:
        writer.write_table(rows)


def read_rows(file: Path) -> pa.Table:
    with pa.OSFile(str(file)) as source:
        return pa.ipc.open_file(source).read_all()


def with_provenance(rows: pa.Table, users: Sequence[Entrant], files: Stamps) -> pa.Table:
    """Mark rows with what the user's own players held, and the `files` that they read to play."""
    for entrant in users:
        files = files | entrant.files
    provenance = {"memories": [entrant.memory for entrant in users], "files": files}
    metadata = (rows.schema.metadata or {}) | {_PROVENANCE: json.dumps(provenance)}
    return rows.replace_schema_metadata(metadata)


def is_by(file: Path, users: Sequence[Entrant]) -> bool:
    """Whether the saved games were played by the user's own players as they are now."""
    with pa.OSFile(str(file)) as source:
        metadata = pa.ipc.open_file(source).schema.metadata or {}
    provenance = json.loads(metadata.get(_PROVENANCE, "{}"))
    memories = [entrant.memory for entrant in users]
    is_same = None not in memories and provenance.get("memories") == memories
    return is_same and are_unchanged(provenance["files"])
