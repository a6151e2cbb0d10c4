"""The digests of a report's files, so that `verify` can tell if one was edited."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalkit._random import streams_digest
from evalkit._store.files import file_digest, write_json
from evalkit._store.sealed import Damaged, Stored, read_sealed, seal
from evalkit._store.upgrade import FORMATS

MANIFEST = "manifest.json"


class Manifest(Stored):
    #: The study's plan digest and ledger head, when the report was written.
    digest: str
    ledger_head: str
    #: Tells whether NumPy still draws the resamples that the report's figures came from.
    random_streams: str
    files: dict[str, str]


def write_manifest(folder: Path, files: Iterable[Path], digest: str, ledger_head: str) -> Path:
    digests = {path.relative_to(folder).as_posix(): file_digest(path) for path in sorted(files)}
    content = Manifest(
        digest=digest, ledger_head=ledger_head, random_streams=streams_digest(), files=digests
    )
    write_json(folder / MANIFEST, seal(dict(content), FORMATS["manifest"]))
    return folder / MANIFEST


def read_manifest(folder: Path, shown: str) -> Manifest | None:
    path = folder / MANIFEST
    return (
        read_sealed(Manifest, path, "manifest", f"{shown}/{MANIFEST}") if path.is_file() else None
    )


def listed_files(path: Path) -> set[tuple[str, str]]:
    """Return the names and digests in a report's list, from both sides of a merge conflict."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    found = set(re.findall(r'"([^"\n]+)": "([0-9a-f]{64})"', text))
    return found if "findings.json" in dict(found) else set()  # Other tools write manifests too.


def report_changes(folder: Path, shown: str, *, exact: bool) -> Iterator[str]:
    """Yield a sentence for each file of a report that differs from its manifest.

    Added and missing files count only if `exact`, which is how an archive is checked.
    """
    try:
        manifest = read_manifest(folder, shown)
    except Damaged as damage:
        yield str(damage)
        return
    found = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    listed = manifest.files if manifest else {}
    for name in sorted({*found, *listed} - {MANIFEST}):
        if name in found and name in listed:
            if file_digest(found[name]) != listed[name]:
                yield f"{shown}/{name} is not the file that was written."
        elif exact:
            yield f"{shown}/{name} {'was added' if name in found else 'is missing'}."
