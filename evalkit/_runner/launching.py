"""Which program and which GPU a run of the user's own trainer gets."""

import os
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit._runner.environment import ask_nvidia

#: What pipx and uv leave in an environment that holds one tool, and so not the user's trainer.
_TOOL_MARKERS = ("pipx_metadata.json", "uv-receipt.toml")


def find_program(program: str) -> tuple[str, str]:
    """Return the program's path, and the PATH for the trainer's own child processes.

    An activated environment is searched first, and then the one that evalkit is in. A bare name is
    looked up here because Windows would look beside the base interpreter before any PATH.
    """
    is_activated = "VIRTUAL_ENV" in os.environ or os.getenv("CONDA_DEFAULT_ENV", "base") != "base"
    is_tool = any(Path(sys.prefix, marker).exists() for marker in _TOOL_MARKERS)
    ours, theirs = str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)
    ours_first = not (is_activated or is_tool)
    path = os.pathsep.join([ours, theirs] if ours_first else [theirs, ours])
    if ours_first and program in ("python", "python3"):
        return sys.executable, path
    found = shutil.which(program, path=path) if Path(program).name == program else None
    return found if found and Path(found).is_absolute() else program, path


class Gpus:
    """Shares the visible GPUs among concurrent runs."""

    def __init__(self) -> None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = ask_nvidia("uuid") if visible is None else visible.replace(",", " ").split()
        self._users = Counter(dict.fromkeys(names, 0))
        self._lock = threading.Lock()

    @contextmanager
    def one(self) -> Iterator[str | None]:
        """Hold the least used GPU, as a value for CUDA_VISIBLE_DEVICES. With fewer than two, yield
        None.
        """
        if len(self._users) < 2:
            yield None
            return
        with self._lock:
            self._users[name := min(self._users, key=self._users.__getitem__)] += 1
        try:
            yield name
        finally:
            with self._lock:
                self._users[name] -= 1
