"""Keeps a run's Python processes from reaching back into the working tree.

An editable install, ``PYTHONPATH`` or an absolute path can lead from a run's folder back to the
workspace. Imports that do so get the registered copy instead, and other reads are refused. This
stops accidents, and is no sandbox. Files that a run looks for, and that only the workspace has, are
noted, because the run may carry on without them.

It runs in the trainer's own Python, so it uses only the standard library of Python 3.8.
"""

# Importing pathlib would slow the start of every process.
# ruff: noqa: PTH100, PTH108, PTH110, PTH111, PTH112, PTH113, PTH114, PTH115, PTH118, PTH121
# ruff: noqa: PTH123, PTH204, PTH208

from __future__ import annotations

import errno
import json
import os
import sys
from _thread import get_ident
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

#: Holds the path of a JSON file with the arguments of `Boundary`.
VARIABLE = "EVALKIT_WORKING_FOLDER"
_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".gin", ".cfg", ".ini")


def _is_below(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class Boundary:
    """An import finder and an audit hook. `allowed` are the workspace's paths that stay open."""

    def __init__(
        self, workspace: str, folder: str, allowed: list[str], began: float, notes: str
    ) -> None:
        self._notes, self._noted = notes, {""}
        self._workspace, self._folder, self._began = workspace, folder, began
        self._allowed = {folder, *allowed, *map(os.path.realpath, (sys.prefix, sys.base_prefix))}
        self._allowed = {path for path in self._allowed if not _is_below(workspace, path)}
        self._home = os.path.realpath(os.path.expanduser("~"))
        #: The threads that are inside one of these hooks.
        self._busy: set[object] = set()

    def copy_of(self, path: str) -> str | None:
        """Return the place of a workspace path in the run's folder, or None if it stays open."""
        path = place = os.path.realpath(path)
        if not _is_below(path, self._workspace):
            return None
        while not _is_below(self._workspace, place):
            parent, name = os.path.split(place)
            is_installed = name.endswith((".egg-info", ".dist-info")) or any(
                os.path.exists(os.path.join(place, mark)) for mark in ("pyvenv.cfg", "conda-meta")
            )
            if place in self._allowed or is_installed or (parent == self._home and name[0] == "."):
                return None
            place = parent
        return os.path.normpath(os.path.join(self._folder, os.path.relpath(path, self._workspace)))

    def original_of(self, path: str) -> str:
        """Return the workspace's path for one in the run's folder, or "" for any other."""
        try:
            path = os.path.abspath(path)
        except FileNotFoundError:  # The process has removed its own working directory.
            return ""
        return self._workspace + path[len(self._folder) :] if _is_below(path, self._folder) else ""

    def note(self, path: str) -> None:
        """Note a path that the run's folder lacks, if the workspace has such a file."""
        if (original := self.original_of(path)) not in self._noted and os.path.isfile(original):
            self._noted.add(original)
            with open(self._notes, "a", encoding="ascii") as file:
                file.write(json.dumps(os.path.relpath(original, self._workspace)) + "\n")

    def _note_module(self, name: str, entries: list[str], origin: str | None) -> None:
        """Note a module of the workspace that would have been imported before `origin`."""
        for entry in entries if origin not in ("built-in", "frozen") else ():
            stem = os.path.join(os.fsdecode(entry), name.rpartition(".")[2])
            if origin and origin.startswith((f"{stem}.", stem + os.sep)):
                return
            for path in (f"{stem}.py", os.path.join(stem, "__init__.py")):
                if (original := self.original_of(path)) and self.copy_of(original):
                    self.note(path)

    def _note_matches(self, pattern: str) -> None:
        """Note the workspace's settings that match a pattern with no wildcard in its folder."""
        folder, names = os.path.split(pattern)
        if os.path.isdir(original := self.original_of(folder)):
            from fnmatch import filter as matching

            for name in matching(os.listdir(original), names):
                if name.endswith(_SETTINGS) and not name.startswith("."):
                    self.note(os.path.join(folder, name))

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> object:
        """Ask the other finders, and give the registered copy of a module in the workspace."""
        finders = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        # A finder that asks the others in turn, as this one does, must not be asked back.
        if (key := (get_ident(), name)) in self._busy:
            return None
        self._busy.add(key)
        try:
            spec = next(filter(None, (one.find_spec(name, path) for one in finders)), None)
        finally:
            self._busy.remove(key)
        self._note_module(name, sys.path if path is None else path, spec.origin if spec else None)
        if not (spec and spec.has_location and spec.origin and (copy := self.copy_of(spec.origin))):
            return spec
        if not os.path.isfile(copy):
            text = f"No module named {name!r}, as {spec.origin} is not in the run's folder"
            raise ModuleNotFoundError(text, name=name)
        return spec_from_file_location(name, copy)

    def audit(self, event: str, arguments: tuple) -> None:
        """Refuse to read a workspace file, unless it is as registered or this run wrote it."""
        if event in ("glob.glob", "pathlib.Path.glob"):
            parts = arguments[: 1 if event == "glob.glob" else 2]
            self._note_matches(os.path.join(*map(os.fsdecode, parts)))
        if event != "open" or isinstance(arguments[0], int) or get_ident() in self._busy:
            return
        path = os.fsdecode(arguments[0])
        if arguments[2] & (os.O_TRUNC | os.O_APPEND) and arguments[2] & os.O_CREAT:
            self._detach(path, is_emptied=bool(arguments[2] & os.O_TRUNC))
        if arguments[2] & (os.O_WRONLY | os.O_TRUNC) or not os.path.isfile(path):
            return
        if (copy := self.copy_of(path)) is None:
            return
        if not os.path.isfile(copy):
            if os.path.getmtime(path) < self._began:
                text = "No such file in the run's folder"
                raise FileNotFoundError(errno.ENOENT, text, os.path.realpath(path))
        elif not self._are_same(path, copy):
            text = "Changed since it was registered. Read it by a relative path"
            raise PermissionError(errno.EACCES, text, path)

    def _detach(self, path: str, *, is_emptied: bool) -> None:
        """Give the run a file of its own in place of a link to data that it is about to write."""
        if os.path.islink(path) and os.readlink(path) == (original := self.original_of(path)):
            os.unlink(path)
            if not is_emptied:
                from shutil import copyfile

                copyfile(original, path)

    def _are_same(self, path: str, copy: str) -> bool:
        self._busy.add(get_ident())
        try:
            with open(path, "rb") as one, open(copy, "rb") as other:
                return one.read().splitlines() == other.read().splitlines()
        finally:
            self._busy.remove(get_ident())


class NotingStat:
    """Stands in for `os.stat`, which raises no audit event, and which ``exists`` and the like call.

    It is no function, as the pathlib of Python 3.8 would bind one as a method.
    """

    def __init__(self, boundary: Boundary) -> None:
        self._stat, self._boundary = os.stat, boundary
        self.__name__ = self.__qualname__ = "stat"
        self.__module__ = "os"

    def __call__(self, path: str, **options: bool) -> os.stat_result:
        try:
            return self._stat(path, **options)
        except FileNotFoundError:
            if options.get("dir_fd") is None:
                self._boundary.note(os.fsdecode(path))
            raise

    def __reduce__(self) -> str:
        return "stat"


def _start() -> None:
    with open(os.environ[VARIABLE], encoding="utf-8") as file:
        boundary = Boundary(**json.load(file))
    # The workspace's entries stay, as an editable install keeps its metadata there.
    sys.path[:] = [one for entry in sys.path for one in (boundary.copy_of(entry), entry) if one]
    sys.meta_path.insert(0, boundary)  # type: ignore[arg-type]
    sys.addaudithook(boundary.audit)
    stat = NotingStat(boundary)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if os.stat in functions:
            functions.add(stat)
    os.stat = stat  # type: ignore[assignment]
    # This module hides the environment's own sitecustomize, which must still run.
    for entry in sys.path:
        spec = PathFinder.find_spec("sitecustomize", [boundary.copy_of(entry) or entry])
        if spec and spec.loader and spec.origin and not os.path.samefile(spec.origin, __file__):
            spec.loader.exec_module(module_from_spec(spec))
            return


if __name__ == "sitecustomize" and os.path.isfile(os.environ.get(VARIABLE, "")):
    _start()
