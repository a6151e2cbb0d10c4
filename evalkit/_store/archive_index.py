"""An archive's index, whose digest covers the whole archive and is the one that a paper prints.

The workspace keeps each index that it has exported, and later archives carry them. That is how a
digest which was printed before more runs were added is still recognised.
"""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from evalkit._errors import InputError
from evalkit._store.files import digest
from evalkit._store.ledger import Head
from evalkit._store.sealed import Damaged, Stored, read_limited
from evalkit._store.upgrade import require_known, upgrade_archive

INDEX = "evalkit-archive.json"
#: The hash of every other file, apart from the earlier indexes.
FILE_LIST = "evalkit-files.json"
EXPORTS = "prereg/exports"
#: It rises whenever an archive's README or preregistration is worded differently.
WORDING = 1


class ArchiveIndex(Stored):
    format: int
    evalkit: str
    #: The ledgers' heads of the exported studies, and of the related ones.
    studies: dict[str, Head | None]
    related: dict[str, Head] = Field(default_factory=dict)
    #: The hashes of those ledgers' asides, and the related studies whose rows are there.
    asides: list[str] = Field(default_factory=list)
    with_results: list[str] = Field(default_factory=list)
    #: The hashes of the README and the preregistration.
    texts: dict[str, str] = Field(default_factory=dict)
    wording: int = 0
    #: The digest of the list of files, or None if the archive has no list.
    files: str | None
    #: These two are not stored. The first says whether a report must match its manifest.
    exact_report: bool
    digest: str


def parse_index(content: bytes, place: str) -> ArchiveIndex:
    try:
        stored = json.loads(content)
        require_known("archive", stored["format"], place)
        return ArchiveIndex.model_validate(upgrade_archive(stored) | {"digest": digest(stored)})
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Damaged(f"{INDEX} is not an index that evalkit wrote") from None


def read_index(root: Path) -> ArchiveIndex | None:
    """Return the index of an unpacked archive, or None if `root` is no such folder."""
    with suppress(OSError, Damaged):
        return parse_index(read_limited(root / INDEX), INDEX)
    return None


def earlier_indexes(root: Path) -> dict[Path, ArchiveIndex]:
    """Return the indexes of the archives that this workspace has exported, by their files."""
    found = {}
    for path in sorted(root.glob(f"{EXPORTS}/[!.]*.json")):
        with suppress(Damaged):
            found[path] = parse_index(read_limited(path), str(path))
    return found
