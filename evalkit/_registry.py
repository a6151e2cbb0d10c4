"""Names for games, players, trainers and measures, imported only when they are used."""

import importlib
import tomllib
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from evalkit._errors import InputError, choices

T = TypeVar("T")


def import_object(path: str, load: Callable[[str], ModuleType] = importlib.import_module) -> Any:
    """The object that ``module:name`` names. `load` imports the module."""
    module, _, name = path.rpartition(":")
    try:
        found = load(module)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:
        raise InputError(f'Cannot load "{path}": {type(error).__name__}: {error}') from error
    return found


@cache
def _registrations() -> list[dict[str, dict[str, str]]]:
    manifests = sorted(Path(__file__).parent.glob("*/*/registrations.toml"))
    return [tomllib.loads(manifest.read_text(encoding="utf-8")) for manifest in manifests]


class Registry(Generic[T]):
    """Maps names to objects, each given as ``module:name`` and imported on first use.

    Besides `built_in`, names come from the table ``[PLURAL]`` of a ``registrations.toml`` in one of
    evalkit's own subpackages, which is how the games plug into the core, and from the
    ``evalkit.PLURAL`` entry points of installed packages.

    A registry never looks in a workspace, so reading someone else's study runs none of their code.
    """

    def __init__(
        self, singular: str, plural: str, built_in: Mapping[str, str], *, plug_ins: bool = True
    ) -> None:
        self._plug_ins = plug_ins
        self._singular = singular
        self._plural = plural
        self._built_in = built_in

    @cached_property
    def _paths(self) -> dict[str, str]:
        paths = dict(self._built_in)
        group = self._plural.replace(" ", "_")
        for manifest in _registrations():
            paths |= manifest.get(group, {})
        for point in entry_points(group=f"evalkit.{group}") if self._plug_ins else ():
            if paths.setdefault(point.name, point.value) != point.value:
                raise InputError(
                    f'The {self._singular} "{point.name}" is defined twice, by '
                    f"{paths[point.name]} and by {point.value}. Rename or uninstall one of them."
                )
        return paths

    def names(self) -> list[str]:
        return list(self._paths)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def checked(self, name: str) -> str:
        """`name`, if there is such a thing. Nothing is imported."""
        if name not in self._paths:
            raise InputError(
                f'There is no {self._singular} "{name}". {choices(name, self._paths, self._plural)}'
            )
        return name

    def __getitem__(self, name: str) -> T:
        return import_object(self._paths[self.checked(name)])
