"""The list that `paper` keeps, in its output folder, of the files that it wrote there."""

import json
from pathlib import Path

from evalkit._store.files import write_json

WRITTEN = "written.json"
_KEY = "evalkit paper"


def read_written(folder: Path) -> dict[str, str] | None:
    """Return each written file's digest by its path in `folder`, or None if there is no list."""
    try:
        return dict(json.loads((folder / WRITTEN).read_bytes())[_KEY])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def store_written(folder: Path, digests: dict[str, str]) -> None:
    write_json(folder / WRITTEN, {_KEY: digests})
