"""Asking git about the repository that holds a workspace."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path


def git(root: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """Run a read-only, offline git command on the input `given`.

    Return its output, or None if it cannot run or fails.
    """
    # A repository's settings can name a file monitor, which is a program that git would start.
    command = ["git", "-C", str(root), "--no-optional-locks", "-c", "core.fsmonitor=", *arguments]
    offline = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, check=True, timeout=60, env=offline
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return done.stdout


def git_names(root: Path, *arguments: str, about: Iterable[str] = ()) -> list[str] | None:
    """Like `git`, for a command with ``-z``, whose input and output are names that end in NUL."""
    output = git(root, *arguments, given=b"".join(os.fsencode(name) + b"\0" for name in about))
    return None if output is None else os.fsdecode(output).split("\0")[:-1]
