"""The folder that `paper` writes to. It never replaces or removes a file of the author's."""

import re
from collections.abc import Mapping
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import content_digest, file_digest
from evalkit._store.generated import (
    WRITTEN,
    read_written,
    refuse_to_replace,
    store_written,
    theirs,
    write_generated,
)

_HEADER = "% {name}, written by evalkit paper. Copy from it, but do not edit it.\n"


def with_header(name: str, source: str) -> str:
    """Begin a LaTeX file with the comment by which a check knows it, wherever it is copied."""
    return _HEADER.format(name=name) + source


def generated_name(text: str) -> str | None:
    """Return the name that `with_header` gave a file, or None for a file of the author's."""
    found = re.match(re.escape(_HEADER.format(name="NAME")).replace("NAME", "(.+)"), text)
    return found[1] if found else None


def update(out: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write the files, and remove those of the last call that are no longer among them."""
    before = _written(out).items()
    refuse_to_replace(theirs(out, files, before))
    write_generated(out, files, before)
    store_written(out, {name: content_digest(content) for name, content in files.items()})
    return [out / name for name in files]


def altered_figures(out: Path) -> list[Path]:
    """Return the figures of the last call that were since replaced by other content."""
    paths = {out / name: known for name, known in _written(out).items() if name.endswith(".pdf")}
    return [path for path, known in paths.items() if path.is_file() and file_digest(path) != known]


def _written(out: Path) -> dict[str, str]:
    if (written := read_written(out)) is None and (out / WRITTEN).exists():
        raise InputError(
            f"{out / WRITTEN} is not the list of files that evalkit wrote. Move it elsewhere, or "
            "give --out a folder of its own."
        )
    return written or {}
