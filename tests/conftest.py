"""Toy trainers run inside the test's own process, which saves starting a Python for each run.

A command ``python -S SCRIPT ...`` whose output goes to a file is a toy trainer. All else that
`subprocess.Popen` is given starts as usual, and so does a script that imports more than the few
modules below. A test that is about processes asks for the fixture `real_processes`.
"""

import builtins
import io
import json
import random
import signal
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

REAL_POPEN = subprocess.Popen


class NeedsProcess(BaseException):
    """The script imports a module through which it could reach the test's own process."""


def run_script(arguments, folder):
    """Return a script's exit status and what it printed, as if it had been started in `folder`."""
    printed = io.StringIO()
    # Runs share this process, so none may change its working folder or `sys.argv`.
    modules = {
        "json": json,
        "pathlib": SimpleNamespace(Path=folder.joinpath),
        "random": SimpleNamespace(Random=random.Random),
        "sys": SimpleNamespace(argv=arguments, exit=sys.exit),
    }

    def import_module(name, *_):
        if name not in modules:
            raise NeedsProcess
        return modules[name]

    replaced = {"__import__": import_module, "print": partial(print, file=printed)}
    replaced["open"] = lambda path, *how, **options: (folder / path).open(*how, **options)
    names = {"__name__": "__main__", "__builtins__": vars(builtins) | replaced}
    try:
        exec(compile((folder / arguments[0]).read_bytes(), arguments[0], "exec"), names)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            return 1, f"{printed.getvalue()}{stop.code}\n"
        return stop.code or 0, printed.getvalue()
    except Exception:
        return 1, printed.getvalue() + traceback.format_exc()
    return 0, printed.getvalue()


class InProcessPopen(REAL_POPEN):
    """For a toy trainer, a process that has ended by the time it is returned."""

    def __init__(self, args, *rest, **options):
        command = [] if isinstance(args, str | Path) else list(map(str, args))
        folder, log = Path(options.get("cwd") or ".").absolute(), options.get("stdout")
        is_python = command[1:2] == ["-S"] and Path(command[0]).name.startswith("python")
        is_toy = is_python and (folder / command[2]).is_file()
        if is_toy and hasattr(log, "fileno"):
            try:
                self.returncode, printed = run_script(command[2:], folder)
            except NeedsProcess:
                pass
            else:
                with open(log.fileno(), "wb", closefd=False) as file:
                    file.write(printed.encode())
                # No system gives out this id, so a signal that is sent to it reaches nobody.
                self.args, self.pid = args, 2**31 - 1
                self.stdin = self.stdout = self.stderr = None
                self.communicate = lambda *_, **__: (None, None)
                return
        super().__init__(args, *rest, **options)


@pytest.fixture(autouse=True, scope="session")
def in_process_trainers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "Popen", InProcessPopen)
        # Waiting for the disk matters only in a power cut, and takes a third of a toy study's time.
        patch.setattr("os.fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible_children():
    """A shell's background job ignores Ctrl-C, and would pass that on to its children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def real_processes(monkeypatch):
    """Start every trainer as a process of its own."""
    monkeypatch.setattr(subprocess, "Popen", REAL_POPEN)
