"""The files that evalkit generates. It never replaces one that it did not write as it is now."""

import json
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import content_digest, file_digest, write_atomically, write_json
from evalkit._text.printing import listed

#: The list that `paper` keeps, in its output folder, of the files that it wrote there.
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


def theirs(
    folder: Path, files: Mapping[str, bytes], before: Collection[tuple[str, str]]
) -> list[Path]:
    """Return what writing `files` would destroy. `before` has the names and digests of our own."""
    return [
        folder / name
        for name, content in files.items()
        if (folder / name).is_file()
        and (found := file_digest(folder / name)) != content_digest(content)
        if (name, found) not in before
    ]


def refuse_to_replace(paths: Collection[Path]) -> None:
    if paths:
        raise InputError(
            f"evalkit did not write {listed(list(paths))} as it is now, and would replace it. "
            "Nothing was written. Move it elsewhere, or give --out another place."
        )


def keep_aside(paths: Iterable[Path]) -> list[Path]:
    """Give each file a free name, such as ``methods.kept-1.tex``, and return the new paths."""
    kept = []
    for path in paths:
        names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
        kept.append(path.rename(next(name for name in names if not name.exists())))
    return kept


def write_generated(
    folder: Path, files: Mapping[str, bytes], before: Collection[tuple[str, str]]
) -> None:
    """Write `files`, and remove those of `before` that are neither among them nor edited."""
    for name, known in before:
        path = folder / name
        is_stale = name not in files and path.resolve().is_relative_to(folder.resolve())
        if is_stale and path.is_file() and file_digest(path) == known:
            path.unlink()
    for name, content in files.items():
        if not (folder / name).is_file() or file_digest(folder / name) != content_digest(content):
            write_atomically(folder / name, content)
