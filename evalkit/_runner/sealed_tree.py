"""A temporary copy of the workspace, in which the pinned files are as they were registered.

Everything else links to the workspace, so that data, environments and unpinned files are found.
"""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from evalkit._errors import GuardError
from evalkit._guard.audit import Audit, AuditError
from evalkit._guard.lock import Lock
from evalkit._guard.problems import Problem
from evalkit._guard.sealed_code import LARGEST_FILE, SealedCode
from evalkit._plan.local_code import local_files
from evalkit._plan.pinned import changed_files, matching
from evalkit._text.printing import listed


class ChangedCode(AuditError):
    """The working tree's pinned files are not the registered ones."""


def require_unchanged(audited: Audit) -> None:
    study = audited.passed()
    if changes := changed_files(study.paths.root, study.lock.files):
        problems = (Problem("file-changed", f"The pinned file {change}.") for change in changes)
        error = ChangedCode(replace(audited.verification, problems=tuple(problems)))
        advice = {
            "Run the code as it was registered, and go on editing": f"run {study.name} --sealed",
            "See what registering the change would cost": f"amend {study.name} --dry-run",
        }
        error.details["allowed"] = [f"{what}: evalkit {how}" for what, how in advice.items()]
        lines = [f"The code of {study.name} is not what was registered: {listed(changes)}."]
        error.args = ("\n".join([*lines, *(f"  - {one}" for one in error.details["allowed"])]),)
        raise error


@contextmanager
def code_folder(root: Path, lock: Lock, *, sealed: bool) -> Iterator[Path]:
    """Yield the folder in which the plan's code runs: the workspace, or a sealed copy."""
    root = root.resolve()
    if sealed and (name := _leads_back(root, lock)):
        if changed_files(root, lock.files):
            raise GuardError(
                f"{name} names this workspace by its full path, so the sealed code would lead back "
                "to the changed files. Restore them, and use relative paths in your next study."
            )
        sealed = False
    if not (sealed and lock.files):
        yield root
        return
    with tempfile.TemporaryDirectory(prefix="evalkit-sealed-") as scratch:
        _build(root, lock, folder := Path(scratch).resolve() / root.name)
        yield folder


def _full_paths(root: Path, lock: Lock) -> re.Pattern[str]:
    """Return a pattern for the workspace's absolute path, alone or followed by a pinned file's top
    folder.
    """
    spellings = [str(root)]
    if root.is_relative_to(Path.home()):
        below = root.relative_to(Path.home()).as_posix()
        spellings += (f"{home}/{below}" for home in ("~", "$HOME", "${HOME}"))
    tops = {name.partition("/")[0] for files in lock.files.values() for name in files}
    start, onward = ("|".join(map(re.escape, sorted(one))) for one in (spellings, tops))
    return re.compile(rf"(?<![\w/.])(?:{start})(?=[/\\]?(?![\w./\\-])|[/\\](?:{onward})(?![\w.-]))")


def _leads_back(root: Path, lock: Lock) -> str | None:
    """Return a trainer file that would leave the sealed copy, as with ``cd /home/me/project``."""
    code, pattern = SealedCode(root, lock), _full_paths(root, lock)
    for name in sorted({*code.files, *local_files(lock.design, root)}):
        is_small = name not in code.files and (root / name).stat().st_size <= LARGEST_FILE
        content = (root / name).read_bytes() if is_small else name in code.files and code.read(name)
        if content and b"\0" not in content and pattern.search(content.decode(errors="replace")):
            return name
    return None


def _build(root: Path, lock: Lock, folder: Path) -> None:
    """Fill `folder` with the registered pinned files, and links to everything else."""
    code = SealedCode(root, lock)
    newcomers = {name for pattern in lock.files for name in matching(root, pattern)}
    newcomers -= code.files.keys()
    # Scripts are copied, as Python would look for a linked script's imports in the workspace.
    scripts = set(local_files(lock.design, root)) - code.files.keys() - newcomers
    names = {*code.files, *newcomers, *scripts}
    mirrored = {parent for name in names for parent in PurePosixPath(name).parents}
    for parent in mirrored | {PurePosixPath()}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
        for path in (root / parent).iterdir() if (root / parent).is_dir() else ():
            name = parent / path.name
            if name in mirrored or path.name == "__pycache__":
                continue
            is_script = str(name) in scripts or (path.suffix == ".py" and str(name) not in names)
            if is_script and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                shutil.copy(path, folder / name)
            elif is_script or str(name) not in names:
                (folder / name).symlink_to(path)
    for file in code.files:
        if (content := code.read(file)) is not None:
            (folder / file).write_bytes(content)
            (folder / file).chmod(0o700)  # a pinned script may be the command
        elif code.is_in_tree(file):
            (folder / file).symlink_to(root / file)
        else:
            raise GuardError(
                f"There is no sealed copy of {file}, and the workspace's is missing or changed. "
                "Restore it as it was registered."
            )


def redirect_command(
    command: list[str], lock: Lock, workspace: Path, folder: Path
) -> tuple[list[str], dict[str, str]]:
    """Return a command and extra environment variables that use the pinned files in `folder`.

    Without them, an absolute path, ``PYTHONPATH`` or an editable install would lead back to the
    `workspace`.
    """
    pinned = [PurePosixPath(name) for files in lock.files.values() for name in files]
    command = [_full_paths(workspace, lock).sub(lambda _: str(folder), part) for part in command]
    packages = {name.parent for name in pinned if name.name == "__init__.py"}
    homes = {package.parent for package in packages if package.parent not in packages}
    inherited = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    folders = {parent for name in pinned if name.suffix == ".py" for parent in name.parents}
    searched = {Path(entry).resolve() for entry in (*inherited, *sys.path) if entry}
    homes |= {one for one in folders if workspace / one in searched or str(one) in (".", "src")}
    first = [str(folder / home) for home in sorted(homes)]
    return command, {"PYTHONPATH": os.pathsep.join([*first, *inherited])} if first else {}
