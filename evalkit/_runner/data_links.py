"""Linking a plan's data into a run's folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from evalkit._errors import InputError
from evalkit._plan.snapshot import is_environment


def link_data(folder: Path, workspace: Path, names: Iterable[str]) -> set[str]:
    """Link the data into `folder`, around what is there already, and return the folders made.

    In a linked folder ``..`` would be the working tree, and new files would join the data. So
    folders are made anew, and each file is linked. Only an environment, and a link that leads out
    of the workspace or in a circle, is linked whole.
    """
    made, followed = set[str](), set[Path]()
    waiting = sorted(set(names), reverse=True)
    while waiting:
        name = waiting.pop()
        path, source = folder / name, workspace / name
        # An earlier entry may hold this one, and nothing may be made beyond a link to that.
        if name in made or path.is_symlink() or path.parent.resolve() != path.parent:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        is_whole = not source.is_dir() or is_environment(source)
        if source.is_symlink() and not is_whole:
            target = source.resolve()
            is_circle = target in followed or source.is_relative_to(target)
            is_whole = is_circle or not target.is_relative_to(workspace)
            followed.add(target)
        if is_whole and not path.is_dir():
            link(path, source, is_folder=source.is_dir())
            continue
        path.mkdir(exist_ok=True)
        made.add(name)
        with os.scandir(source) as entries:
            for entry in entries:
                if entry.is_dir():
                    waiting.append(f"{name}/{entry.name}")
                else:
                    link(f"{path}{os.sep}{entry.name}", entry.path)
    return made


def link(path: str | Path, target: str | Path, *, is_folder: bool = False) -> None:
    """Make a link at `path`, unless a pinned file is there."""
    try:
        os.symlink(target, path, is_folder)  # noqa: PTH211
    except FileExistsError:
        pass
    except OSError as error:
        raise InputError(
            f"Cannot link to {target}: {error.strerror}. If the temporary folder is full, set "
            "TMPDIR. On Windows, turn on Developer Mode."
        ) from None
