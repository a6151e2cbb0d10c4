"""Importing the user's own code, so that no two players share any of it.

Python has one module for each name. So a player's modules are in `sys.modules`, and its folder is
on `sys.path`, only while its code runs. Libraries are imported once, and shared.
"""

import importlib
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit._libraries import ALWAYS_LIBRARIES, is_in_a_library

_NEVER_HIDDEN = ALWAYS_LIBRARIES | {"__main__", "__mp_main__"}
#: The imports of this many players are kept, so that building one again does not repeat them.
_MOST_KEPT = 16


class Imports:
    """One player's own import of the user's modules.

    Those are the modules of its `folder`, the `package` that it is named from, and any other that
    is not a library. `player` tells it from other players of that package.
    """

    def __init__(self, folder: Path, package: str, player: str) -> None:
        self._key = folder, package, player
        names = {package, *(found.name for found in pkgutil.iter_modules([str(folder)]))}
        self._names = names - _NEVER_HIDDEN
        #: The folder, and whatever its code has added to `sys.path`.
        self._search_path = [str(folder)]
        self._modules: dict[str, ModuleType] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        #: The user's other modules, as found when `sys.modules` had `_outer_count` entries.
        self._outer_names: list[str] = []
        self._outer_count = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return imports_of, self._key

    def __deepcopy__(self, memo: Any) -> "Imports":
        return self

    def is_stale(self) -> bool:
        """Whether any of the imported files has changed on disk."""
        return any(_stamp(one) != self._stamps[name] for name, one in self._modules.items())

    def enter(self) -> None:
        """Put the player's path and modules in place, and hide the user's other modules."""
        if len(sys.modules) != self._outer_count:
            self._outer_names, self._outer_count = self._users_modules(), len(sys.modules)
        names = sys.modules.keys() & {*self._outer_names, *self._modules}
        self._hidden = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(self._modules)
        self._count, self._outer_path = len(sys.modules), list(sys.path)
        sys.path[:0] = self._search_path

    def leave(self) -> None:
        """Remember what the player's code imported, and restore the outer import state."""
        if sys.path != self._search_path + self._outer_path:
            added = [entry for entry in sys.path if entry not in self._outer_path]
            self._search_path = list(dict.fromkeys([*added, *self._search_path]))
        if len(sys.modules) != self._count:
            self._modules = {name: sys.modules[name] for name in self._users_modules()}
            self._stamps = {name: _stamp(one) for name, one in self._modules.items()} | self._stamps
        for name in self._modules:
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden)
        sys.path[:] = self._outer_path

    def _users_modules(self) -> list[str]:
        """Return the names of the user's modules that are in `sys.modules` now."""
        modules = sys.modules.copy()
        own = self._names | {
            name
            for name, module in modules.items()
            if "." not in name and name not in _NEVER_HIDDEN and _is_users(module)
        }
        return [name for name in modules if name.partition(".")[0] in own]


_kept: dict[tuple[Path, str, str], Imports] = {}
_active: Imports | None = None
_switching = threading.Lock()


def imports_of(folder: Path, package: str, player: str) -> Imports:
    """Return a player's `Imports`. They are new if it has none, or if a file has been edited."""
    key = folder, package, player
    if (imports := _kept.pop(key, None)) is None or imports.is_stale():
        importlib.invalidate_caches()
        imports = Imports(*key)
    _kept[key] = imports
    for oldest in list(_kept)[:-_MOST_KEPT]:
        _kept.pop(oldest, None)
    return imports


def _is_users(module: ModuleType) -> bool:
    # Reading an attribute in the usual way would load a lazy module.
    spec = inspect.getattr_static(module, "__spec__", None)
    if not isinstance(spec, ModuleSpec) or spec.name.partition(".")[0] in _NEVER_HIDDEN:
        return False
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return bool(places) and not any(map(is_in_a_library, places))


def _stamp(module: ModuleType) -> tuple[int, int] | None:
    """Return the modification time and size of the module's file, if it has one."""
    file = Path(getattr(module, "__file__", None) or "")
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


def _switch(imports: Imports | None) -> Imports | None:
    """Make `imports` the active ones, and return those that were active before."""
    global _active
    with _switching:
        previous, _active = _active, imports
        if previous is not imports:
            if previous:
                previous.leave()
            if imports:
                imports.enter()
        return previous


@contextmanager
def importing_from(imports: Imports) -> Iterator[None]:
    """Make import statements find this player's modules."""
    previous = _switch(imports)
    try:
        yield
    finally:
        # A move that timed out may end on its thread while another player's code runs.
        if _active is imports:
            _switch(previous)


def call_from(imports: Imports, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a player's function with its `imports` active, so that its own late imports work."""
    with importing_from(imports):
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
