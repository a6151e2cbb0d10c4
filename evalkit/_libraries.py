"""Telling installed libraries from the user's own code, wherever either lies."""

import sys
import sysconfig
from functools import cache
from pathlib import Path

#: Libraries even when they are run from a checkout. A process must have just one of each.
ALWAYS_LIBRARIES = frozenset(
    {*sys.stdlib_module_names, "evalkit", "evalkit_trainers", "numpy", "scipy", "pandas", "numba"}
    | {"torch", "jax", "jaxlib", "tensorflow", "open_spiel", "pyspiel", "rlcard", "pettingzoo"}
)


@cache
def is_in_a_library(file: str) -> bool:
    """Whether a file or a folder is Python's own, or was put there by an installer.

    The source of an editable install was not, and nor was a project that is on PYTHONPATH.
    """
    path = Path(file)
    return (
        path.is_relative_to(sysconfig.get_path("stdlib"))
        or any(
            part.endswith(("site-packages", "dist-packages", ".dist-info")) for part in path.parts
        )
        or any(part.name in _installed_in(part.parent) for part in (path, *path.parents))
    )


@cache
def _installed_in(folder: Path) -> set[str]:
    """Return the names of what an installer has put in a folder, as with ``pip --target``."""
    return {
        line.partition(",")[0].partition("/")[0]
        for record in folder.glob("*.dist-info/RECORD")
        for line in record.read_text("utf-8", "replace").splitlines()
    }
