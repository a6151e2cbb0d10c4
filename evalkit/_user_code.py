"""Importing the user's own files, so that modules of one name in two folders never mix.

Python has one module for each name. So a folder's modules are in `sys.modules`, and the folder is
on `sys.path`, only while its code runs.
"""

import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_NEVER_HIDDEN = {*sys.stdlib_module_names, "__main__", "evalkit", "evalkit_trainers"}


class _Folder:
    """The import state of one folder's code."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = {found.name for found in pkgutil.iter_modules([str(path)])} - _NEVER_HIDDEN
        #: The folder, and whatever its code has added to `sys.path`.
        self.search_path = [str(path)]
        self.modules: dict[str, ModuleType] = {}
        self.stamps: dict[str, tuple[int, int] | None] = {}

    def is_stale(self) -> bool:
        """Whether any of the folder's imported files has changed on disk."""
        return any(_stamp(self.modules[name]) != stamp for name, stamp in self.stamps.items())

    def enter(self) -> None:
        """Put the folder's path and modules in place, hiding other modules of the same names."""
        self._outer_path = list(sys.path)
        sys.path[:0] = self.search_path
        self.names |= {name for name in self.modules if "." not in name}
        # What the caller has imported from this very folder is shared with them.
        others = {
            name
            for name in self.names
            if name in sys.modules and (name in self.modules or not self._has(name))
        }
        self._hidden = {name: sys.modules.pop(name) for name in _with_submodules(others)}
        sys.modules.update(self.modules)
        self._count = len(sys.modules)

    def leave(self) -> None:
        """Remember what the folder's code imported, and restore the outer import state."""
        added = [entry for entry in sys.path if entry not in self._outer_path]
        self.search_path = list(dict.fromkeys([*added, *self.search_path]))
        if len(sys.modules) != self._count:
            new = list(sys.modules)[self._count :]
            own = {name for name in new if "." not in name and self._has(name)}
            own |= {name for name in self.modules if "." not in name}
            self.modules = {name: sys.modules[name] for name in _with_submodules(own)}
            self.stamps = {name: _stamp(one) for name, one in self.modules.items()} | self.stamps
        for name in self.modules:
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden)
        sys.path[:] = self._outer_path

    def _has(self, name: str) -> bool:
        """Whether the top-level module now imported as `name` came from this folder's path."""
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec is None or name in _NEVER_HIDDEN:
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        homes = {Path(entry).resolve() for entry in self.search_path}
        return any(place and Path(place).parent.resolve() in homes for place in places)


_folders: dict[Path, _Folder] = {}
_active: _Folder | None = None
_switching = threading.Lock()


def _with_submodules(names: Iterable[str]) -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] in names] if names else []


def _stamp(module: ModuleType) -> tuple[int, int] | None:
    """Return the modification time and size of the module's file, if it has one."""
    file = Path(getattr(module, "__file__", None) or "")
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


def _switch(folder: _Folder | None) -> _Folder | None:
    """Make `folder` the active one, and return the one that was active before."""
    global _active
    with _switching:
        previous, _active = _active, folder
        if previous is not folder:
            if previous:
                previous.leave()
            if folder:
                folder.enter()
        return previous


@contextmanager
def importing_from(path: Path, *, renew: bool = False) -> Iterator[None]:
    """Make imports search the folder `path` first. With `renew`, edited files are loaded again."""
    if path not in _folders or (renew and _folders[path].is_stale()):
        importlib.invalidate_caches()
        _folders[path] = _Folder(path)
    folder = _folders[path]
    previous = _switch(folder)
    try:
        yield
    finally:
        # A move that timed out may end on its thread while another folder's code runs.
        if _active is folder:
            _switch(previous)


def call_from(path: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with its folder `path` active, so that its own late imports work."""
    with importing_from(path):
        return function(*arguments)


def import_file(file: Path) -> ModuleType:
    """Import a file of the active folder, under an alias if its name is reserved or has a dot."""
    if "." not in file.stem and file.stem not in _NEVER_HIDDEN and file.is_file():
        return importlib.import_module(file.stem)
    name = f"_user_{file.stem.replace('.', '_')}"
    if name not in sys.modules and (spec := spec_from_file_location(name, file)) and spec.loader:
        module = sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
