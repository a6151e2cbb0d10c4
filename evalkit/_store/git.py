"""Asking git about the repository that holds a workspace."""

import os
import subprocess
from pathlib import Path


def git(root: Path, *arguments: str) -> bytes | None:
    """Run a read-only, offline git command. Return its output, or None if it cannot run."""
    command = ["git", "-C", str(root), "--no-optional-locks", *arguments]
    offline = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=60, env=offline)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return done.stdout
