"""Moving what a run wrote in its working folder to its output."""

import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from evalkit._plan.snapshot import folders_of, is_environment

#: The modification time, in seconds, that each file of a snapshot gets. Any write changes it.
UNTOUCHED = 1_000_000_000
#: The file in a scratch folder that holds the arguments of `keep_written`, for after a kill.
RESCUE = "rescue.json"
#: Where in the output a file goes whose name the run also used under ``{out}``.
_CLASHES = "working-folder"


def keep_written(folder: Path, out: Path, given: Collection[str]) -> None:
    """Move the new and changed files of `folder` to the same paths under `out`.

    `given` are the entries that the folder began with. Links take the places of what is moved, so
    that a later process of the same run still finds it.
    """
    moved = _moved(out)
    for name in _written(folder, out, given):
        path = folder / name
        if path.name != "__pycache__" and not is_environment(path):
            places = [out / name, *(out / parent for parent in PurePosixPath(name).parents)]
            is_taken = places[0].exists() or any(place.is_file() for place in places)
            if name in moved:  # The run has replaced the link to what it wrote earlier.
                _remove(out / moved[name])
            target = out / moved.setdefault(name, f"{_CLASHES}/{name}" if is_taken else name)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
            with suppress(OSError):  # Windows may not allow links.
                path.symlink_to(target)
    if moved:
        moves_file(out).write_text(json.dumps(moved), "ascii")


def _written(folder: Path, out: Path, given: Collection[str]) -> list[str]:
    """Return the new files and folders in `folder`, and the changed files."""
    holders = {str(holder) for holder in folders_of(given)}
    waiting, found = [""], []
    while waiting:
        with os.scandir(folder / (prefix := waiting.pop())) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_symlink():
                    target = os.readlink(entry)  # noqa: PTH115
                    # A link to data has the same path below the workspace as it has here.
                    is_data = target.replace(os.sep, "/").endswith(f"/{name}")
                    if not (is_data or name in given or Path(target).is_relative_to(out)):
                        found.append(name)
                elif (name in holders or name in given) and entry.is_dir():
                    waiting.append(f"{name}/")
                elif name not in given or entry.stat().st_mtime != UNTOUCHED:
                    found.append(name)
    return found


def give_back(folder: Path, out: Path) -> None:
    """Link what earlier tries of a run wrote in their working folders into this one."""
    for name, place in _moved(out).items():
        if (out / place).exists():
            _remove(folder / name)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(out / place, (out / place).is_dir())


def moves_file(out: Path) -> Path:
    """Return the file that says where under `out` each path of the working folder went."""
    return out.with_name(f"{out.name}.moves.json")


def _moved(out: Path) -> dict[str, str]:
    with suppress(FileNotFoundError):
        return json.loads(moves_file(out).read_bytes())
    return {}


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def rescue(scratch: Path) -> None:
    """Keep what a run had written in this scratch folder when evalkit itself was killed."""
    with suppress(FileNotFoundError, ValueError):
        asked = json.loads((scratch / RESCUE).read_bytes())
        if Path(asked["out"]).parent.is_dir():
            keep_written(Path(asked["folder"]), Path(asked["out"]), set(asked["given"]))
