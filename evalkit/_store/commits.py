"""A lock's git commit, which could identify the author, and so is kept beside the ledger.

The lock holds the digest of the commit and a random salt. An archive can leave the file out and
still verify, and the digest cannot be matched against public repositories.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path

from evalkit._store.files import digest, write_json
from evalkit._store.git import git
from evalkit._store.sealed import Record, read_limited
from evalkit._store.upgrade import stored_commit


def store_commit(root: Path) -> Record | None:
    """Store the workspace's commit, and return what a lock records of it. None without git."""
    others = (":(exclude)results", ":(exclude)reports", ":(exclude)prereg")
    changes = [
        git(root, "status", "--porcelain", "--", *paths)
        for paths in ((":/", *others), ("prereg/*.toml",))
    ]
    if None in changes or (commit := git(root, "rev-parse", "HEAD")) is None:
        return None
    content = {"commit": commit.decode().strip(), "salt": secrets.token_hex(16)}
    recorded = {"commit_digest": digest(content), "dirty": any(changes)}
    write_json(commit_file(root, recorded), content)
    return recorded


def commit_file(root: Path, recorded: Record | None) -> Path:
    name = Path(str((recorded or {}).get("commit_digest"))).name
    return root / "prereg" / "commits" / f"{name[:16]}.json"


def read_commit(root: Path, recorded: Record | None) -> str | None:
    """Return the commit that a lock's ``git`` stands for, or None if it is unknown or withheld."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = json.loads(read_limited(commit_file(root, recorded)))
        if recorded and digest(content) == recorded["commit_digest"]:
            return str(content["commit"])
    return stored_commit(recorded)
