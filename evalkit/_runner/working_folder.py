"""The folder in which a run works. It holds the registered snapshot and links to the plan's data.

It lies outside the workspace, because many tools search a folder's parents for a project's root.
"""

import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from evalkit._errors import GuardError, InputError
from evalkit._guard.amendment import can_restart
from evalkit._guard.audit import Audit, AuditError
from evalkit._guard.lock import Lock
from evalkit._guard.problems import Problem
from evalkit._guard.sealed_code import SealedCode
from evalkit._plan.data import changed_data
from evalkit._plan.pinned import changed_files
from evalkit._plan.snapshot import data_paths, is_environment
from evalkit._runner.data_links import link, link_data
from evalkit._runner.startup import sitecustomize
from evalkit._runner.written_files import RESCUE, UNTOUCHED, keep_written
from evalkit._store.scratch import scratch_folder
from evalkit._text.printing import listed

_STARTUP = Path(sitecustomize.__file__)
_SHELL_SCRIPTS = (".sh", ".bash", ".sbatch")


@cache
def _installed() -> list[Path]:
    """Return the folders of evalkit's own packages."""
    packages = map(importlib.util.find_spec, ("evalkit", "evalkit_trainers"))
    return [Path(spec.origin).parent for spec in packages if spec and spec.origin]


@dataclass(frozen=True)
class WorkingFolder:
    path: Path
    workspace: Path
    #: The files and the data's folders that it began with, and the workspace's paths that it opens.
    given: frozenset[str]
    linked: frozenset[str]
    #: A run that looks for a file of the workspace fails, if the file is from before this time.
    must_predate: float

    def environment(self, writes_to: Iterable[Path]) -> dict[str, str]:
        """Return the environment of a process that works here, and that may use `writes_to`."""
        installed, allowed = _installed(), list(writes_to)
        allowed += (self.workspace / name for name in self.linked)
        boundary = {
            "workspace": str(self.workspace),
            "folder": str(self.path),
            "allowed": [*map(os.path.realpath, [*installed, *allowed]), str(self.path.parents[1])],
            "began": time.time(),
            "notes": str(self.notes),
        }
        (file := self.path.parents[1] / "boundary.json").write_text(json.dumps(boundary), "ascii")
        # Redirected here too, as ``python -S`` loads no sitecustomize.
        entries = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        ours = (entry for entry in entries if any(Path(entry) == one.parent for one in installed))
        inherited = dict.fromkeys([*map(self.redirect, entries), *ours])
        return os.environ | {
            sitecustomize.VARIABLE: str(file),
            "PYTHONPATH": os.pathsep.join([str(_STARTUP.parent), *inherited]),
            "PWD": str(self.path),
        }

    def redirect(self, argument: str, keep: Path | None = None) -> str:
        """Replace the workspace's absolute path with this folder's, except on the way to `keep`.

        Paths into an environment stay too, as it is no part of the snapshot.
        """

        def replaced(match: re.Match[str]) -> str:
            path = Path(match[0])
            inner = (one for one in (path, *path.parents) if one.is_relative_to(self.workspace))
            is_kept = keep and argument.startswith(str(keep), match.start())
            if is_kept or any(map(is_environment, inner)):
                return match[0]
            return f"{self.path}{match[1]}"

        if str(self.workspace) not in argument:
            return argument
        pattern = rf"(?<![\w/.]){re.escape(str(self.workspace))}(?![\w.-])([\w./\\-]*)"
        return re.sub(pattern, replaced, argument)

    def program(self, name: str) -> str:
        """Return the path of a program in one of the workspace's environments, or else `name`."""
        is_relative = not Path(name).is_absolute()
        parents = (self.workspace / parent for parent in Path(name).parents)
        if is_relative and len(Path(name).parts) > 1 and any(map(is_environment, parents)):
            return str(self.workspace / name)
        return name

    def for_script(self) -> "WorkingFolder":
        """Return this folder, prepared for a script that sets ``PYTHONPATH=.`` before Python."""
        if (path := self.path / _STARTUP.name).exists() or os.name != "posix":
            return self
        path.symlink_to(_STARTUP)
        return replace(self, given=self.given | {path.name})

    @property
    def request(self) -> Path:
        """The file, outside the folder, through which `call` passes a request."""
        return self.path.parents[1] / "request.json"

    @property
    def notes(self) -> Path:
        """The file in which Python notes the paths that it looked for here, and did not find."""
        return self.path.parents[1] / "notes.jsonl"

    def call(self, module: str, request: str) -> list[str]:
        """Return the command that runs one of evalkit's modules on a file that holds `request`."""
        self.request.write_text(request, encoding="utf-8")
        return [sys.executable, "-P", "-m", module, str(self.request)]

    @contextmanager
    def writing_to(self, out: Path) -> Iterator[None]:
        """Move whatever the block writes in this folder to `out`, however the block ends."""
        given = self.given | self.linked
        asked = {"folder": str(self.path), "out": str(out), "given": sorted(given)}
        (self.path.parents[1] / RESCUE).write_text(json.dumps(asked), "ascii")
        try:
            yield
        finally:
            keep_written(self.path, out, given)


@contextmanager
def working_folder(
    code: SealedCode,
    names: Iterable[str],
    workspace: Path,
    data: Iterable[str],
    must_predate: float = 0,
) -> Iterator[WorkingFolder]:
    """Yield a new folder with these files of `code`, and links to the workspace's `data`."""
    with scratch_folder("run") as scratch:
        # Some trainers take their project's name from their folder's.
        (folder := scratch / "run" / (workspace.name or "workspace")).mkdir(parents=True)
        copied, linked = set(), set()
        for name in set(names) - code.withheld:
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source := code.source(name), Path):
                link(path, source.absolute())
                linked.add(name)
            else:
                path.write_bytes(source)
                path.chmod(0o700)  # A pinned script may be the command.
                os.utime(path, (UNTOUCHED, UNTOUCHED))
                copied.add(name)
        data = list(_existing_data(workspace, data))
        folders = link_data(folder, workspace, data)
        given = frozenset(copied | folders)
        yield WorkingFolder(folder, workspace, given, frozenset({*data, *linked}), must_predate)


def _existing_data(workspace: Path, patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        if not (names := data_paths(workspace, pattern)):
            raise InputError(
                f'The plan\'s data "{pattern}" is not in {workspace}. Data is never copied, so put '
                "it there on every machine that runs the study."
            )
        yield from names


def require_files(root: Path, lock: Lock) -> None:
    """Raise unless the registered files and the data are at hand, and only they would be used."""
    root, code = root.resolve(), SealedCode(root, lock)
    list(_existing_data(root, lock.data))
    spellings = [str(root)]
    if root.is_relative_to(Path.home()):
        below = root.relative_to(Path.home()).as_posix()
        spellings += (f"{home}/{below}" for home in ("~", "$HOME", "${HOME}"))
    tops = {name.partition("/")[0] for name in code.files}
    start, onward = ("|".join(map(re.escape, one)) for one in (spellings, tops))
    full_path = re.compile(rf"(?<![\w/.])(?:{start})(?:/?(?![\w./-])|/(?:{onward})(?![\w.-]))")
    for name in code.files.keys() - code.withheld:
        content = code.source(name)
        # Python's own reads are stopped as they happen, and a shell's cannot be.
        is_script = name.endswith(_SHELL_SCRIPTS)
        text = content.decode(errors="replace") if isinstance(content, bytes) and is_script else ""
        if full_path.search(text) and changed_files(root, lock.files):
            raise GuardError(
                f"{name} names this workspace by its full path, which would lead back to the "
                "changed files. Restore them, and use relative paths in your next study."
            )


class ChangedCode(AuditError):
    """The working tree's code is not the registered code, which is what would run."""


def require_unchanged(audited: Audit) -> None:
    """Raise if the author may expect unregistered edits to run, or if the data has changed."""
    study = audited.passed()
    list(_existing_data(study.paths.root, study.lock.data))
    if changed := changed_data(study.paths.root, study.lock.data):
        raise GuardError(
            f"The data of {study.name} is not what was registered: {listed(changed)}.\n"
            "  - Restore it, and run again.\n"
            f"  - See what registering it would cost: evalkit amend {study.name} --dry-run\n"
            f"  - Use it as it is, which the findings will say: evalkit run {study.name} --sealed"
        )
    if changes := changed_files(study.paths.root, study.lock.files):
        problems = (Problem("file-changed", f"The pinned file {change}.") for change in changes)
        error = ChangedCode(replace(audited.verification, problems=tuple(problems)))
        advice = {
            "Run the code as it was registered, and go on editing": f"run {study.name} --sealed",
            "See what registering the change would cost": f"amend {study.name} --dry-run",
        }
        if study.has_begun and can_restart(study):
            restart = f'amend {study.name} --restart --reason "..."'
            advice["After a bug, discard the runs and start again on fresh seeds"] = restart
        error.details["allowed"] = [f"{what}: evalkit {how}" for what, how in advice.items()]
        lines = [f"The code of {study.name} is not what was registered: {listed(changes)}."]
        error.args = ("\n".join([*lines, *(f"  - {one}" for one in error.details["allowed"])]),)
        raise error
