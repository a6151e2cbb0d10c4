"""The hardware and packages that decide whether a run can be repeated bit for bit.

Nothing that is recorded names a machine or a person.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

#: The distribution behind each family of games from another library.
_GAME_LIBRARIES = {"rlcard": "rlcard", "pettingzoo": "pettingzoo", "openspiel": "open-spiel"}


@cache
def ask_nvidia(fields: str) -> list[str]:
    """Return nvidia-smi's line of `fields` for each card, or nothing if it cannot be run."""
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(query, capture_output=True, check=True, text=True, timeout=30)
        return done.stdout.strip().splitlines()
    return []


def gpu() -> dict[str, str]:
    """Return the names of the machine's cards and their driver, if it has any."""
    cards = ask_nvidia("name,driver_version")
    return {"gpu": "; ".join(sorted(set(cards)))} if cards else {}


def game_library(game: str | None, packages: Mapping[str, str]) -> dict[str, str]:
    """Return the name and version of the package that provides `game`, if it is not evalkit."""
    name = _GAME_LIBRARIES.get((game or "").partition(":")[0], "")
    return {name: packages[name]} if name in packages else {}


def own_packages() -> dict[str, str]:
    return _packages(sys.path)


def is_python(program: str) -> bool:
    return re.fullmatch(r"(python|pypy)[\d.]*(\.exe)?", Path(program).name) is not None


def trainer_packages(program: str, folder: Path, path: str) -> dict[str, str]:
    """Return the package versions of the trainer's Python, which need not be evalkit's.

    That is `program` if it is a Python interpreter, and otherwise the first ``python3`` on
    `path`.
    """
    name = program if is_python(program) else "python3"
    found = shutil.which(folder / name if os.sep in name else name, path=path)
    version, places = _python(str(found), os.environ.get("PYTHONPATH", "")) if found else ("", [])
    return {"python": version} | _packages(folder / place for place in places)


@cache
def _python(program: str, search_path: str) -> tuple[str, list[str]]:
    """Ask an interpreter for its version and its import path. Both are empty if it fails."""
    script = "import json, sys; print(json.dumps([sys.version.split()[0], sys.path]))"
    environment = os.environ | {"PYTHONPATH": search_path, "PYTHONSAFEPATH": "1"}
    with suppress(OSError, ValueError, IndexError, subprocess.SubprocessError):
        done = subprocess.run(
            [program, "-c", script], capture_output=True, check=True, timeout=60, env=environment
        )
        version, places = json.loads(done.stdout.splitlines()[-1])
        return version, [*search_path.split(os.pathsep), *places]
    return "", []


def _packages(places: Iterable[str | Path]) -> dict[str, str]:
    """Return the versions of the packages in these folders.

    A folder is listed again if it has changed, as a package can be upgraded during a study.
    """
    folders = []
    for place in places:
        with suppress(OSError):
            folders.append((folder := Path(place).absolute(), folder.stat().st_mtime_ns))
    # Each run has a working folder of its own, which seldom holds a package.
    return _merged(tuple(filter(None, (_installed_in(*folder) for folder in folders))))


@lru_cache(maxsize=64)
def _installed_in(folder: Path, changed: int) -> tuple[tuple[str, str], ...]:
    """Return a folder's packages and versions. `changed`, its mtime, only keys the cache."""
    with suppress(OSError), os.scandir(folder) as entries:
        found = (entry for entry in entries if entry.name.endswith((".dist-info", ".egg-info")))
        return tuple(_package(entry.path, entry.stat().st_mtime_ns) for entry in found)
    return ()


@lru_cache(maxsize=8)
def _merged(folders: tuple[tuple[tuple[str, str], ...], ...]) -> dict[str, str]:
    """Return the packages of several folders, in each of which the first of a name counts."""
    found = dict(reversed([package for folder in folders for package in folder]))
    return {name: found[name] for name in sorted(found.keys() - {"", "evalkit"})}


@cache
def _package(path: str, changed: int) -> tuple[str, str]:
    """Return a distribution's name and version. `changed`, its mtime, only keys the cache."""
    fields: Any = metadata.Distribution.at(path).metadata or {}
    name, version = (str(fields[key]) if key in fields else "" for key in ("Name", "Version"))
    return re.sub(r"[-_.]+", "-", name).lower(), version
