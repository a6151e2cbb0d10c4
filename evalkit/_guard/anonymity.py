"""Searching files for what could tell a reviewer who the author is."""

import getpass
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from evalkit._guard.personal_names import is_ordinary, name_pattern
from evalkit._guard.searchable import Unsearchable, folded, texts
from evalkit._plan.credentials import REMOVED
from evalkit._plan.file_checks import HOME_PATH
from evalkit._store.git import git

#: Names of accounts and hosts that tell nothing about anyone, and that are common words in code.
_GENERIC = {"root", "user", "admin", "test", "guest", "runner", "ubuntu", "debian", "jovyan"}
_GENERIC |= {"localhost", "login", "node", "main", "master", "worker", "server", "agent", "work"}
#: The domains are listed, as ``x@layer.weight`` is a product of matrices.
_EMAIL = (
    r"(?<![\w.+-])[\w.+-]{2,64}@(?!self\.|example\.)(?:[\w-]{1,63}\.){1,5}(?:com|org|net|edu|gov|"
    r"info|dev|io|ai|me|uk|de|fr|ch|nl|it|es|se|dk|fi|no|pl|cz|at|be|ca|us|br|cn|hk|tw|jp|kr|sg|"
    r"in|il|au|nz|ru|eu)\b"
)
_HASH = re.compile(rb"(?<![0-9A-Za-z])[0-9a-f]{7,40}(?![0-9A-Za-z])")


class Identity:
    """The author's names, addresses, paths, host, remotes and commits, as the workspace shows them.

    `more` are further words to look for, such as an institute's name.
    """

    def __init__(self, root: Path, more: Iterable[str] = ()) -> None:
        own = _spellings(
            _lines(root, "config", "user.name") or _lines(root, "log", "-1", "--format=%an")
        )
        people = own | _spellings(_lines(root, "log", "--all", "--format=%an%n%cn"))
        addresses = _lines(root, "config", "user.email")
        addresses += _lines(root, "log", "--all", "--format=%ae%n%ce")
        accounts = {Path.home().name, *_lines(root, "config", "github.user")}
        with suppress(OSError, KeyError):  # A container's user may have no name.
            accounts.add(getpass.getuser())
        remotes = [
            line.split()[-1] for line in _lines(root, "config", "--get-regexp", r"^remote\..*url$")
        ]
        # Of host:owner/project.git, the owner and the project.
        projects = ["/".join(re.split("[:/]", url.removesuffix(".git"))[-2:]) for url in remotes]
        owners = {project.partition("/")[0] for project in projects}
        words = {word for name in own for word in re.split(r"[\s,.-]+", name)}
        patterns = {
            "the path": [rf"{re.escape(str(root.resolve()))}\b", HOME_PATH.pattern],
            "the e-mail address": [*map(_word, filter(lambda one: "@" in one, addresses)), _EMAIL],
            "the remote": [*map(_word, [*remotes, *projects]), *map(_name, _telling(owners))],
            "the name": [
                *map(_name, _telling({*people, *accounts})),
                *map(name_pattern, _telling(words)),
            ],
            "the host": [*map(_name, _telling({platform.node(), platform.node().split(".")[0]}))],
            "the text": [_word(text) for text in sorted(_spellings(more)) if text.strip()],
        }
        self._patterns = {
            kind: re.compile("|".join(parts).encode()) for kind, parts in patterns.items() if parts
        }
        self._commits: dict[bytes, list[bytes]] = {}
        for commit in _lines(root, "rev-list", "--all", "--reflog"):
            self.add_commit(commit)

    def add_commit(self, commit: str) -> None:
        """Look for this commit too, in full or abbreviated."""
        self._commits.setdefault(commit[:7].encode(), []).append(commit.encode())

    def found_in(self, name: str, content: Path | bytes) -> list[str]:
        """Describe what identifies the author in a file's name or content, once for each kind."""
        found: dict[str, bytes] = {}
        try:
            for text in chain(texts(os.fsencode(name)), texts(content)):
                for kind, pattern in self._patterns.items():
                    if match := pattern.search(text):
                        found.setdefault(kind, match[0])
                if commit := next(filter(self._is_commit, _HASH.findall(text)), None):
                    found.setdefault("the commit", commit)
        except Unsearchable:
            return ["what cannot be searched, such as a PDF or a picture"]
        return [f'{kind} "{text.decode(errors="replace")}"' for kind, text in found.items()]

    def removed_from(self, text: bytes) -> bytes:
        for pattern in self._patterns.values():
            text = pattern.sub(REMOVED, text)
        return _HASH.sub(lambda one: REMOVED if self._is_commit(one[0]) else one[0], text)

    def _is_commit(self, word: bytes) -> bool:
        return any(commit.startswith(word) for commit in self._commits.get(word[:7], ()))


def _lines(root: Path, *arguments: str) -> list[str]:
    return sorted(set((git(root, *arguments) or b"").decode(errors="replace").splitlines()) - {""})


def _spellings(names: Iterable[str]) -> set[str]:
    """Return each name as it is, without accents, and with umlauts written as in "Mueller"."""
    umlauts = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"})
    return {one for name in names for one in (name, folded(name), folded(name.translate(umlauts)))}


def _telling(names: Iterable[str]) -> list[str]:
    """Keep the names that are unlikely to be ordinary words of a program, longest first."""
    kept = (n for n in names if (len(n) > 3 or not n.isascii()) and n.casefold() not in _GENERIC)
    return sorted(kept, key=lambda name: (-len(name), name))


def _name(text: str) -> str:
    return name_pattern(text) if is_ordinary(text) else _word(text)


def _word(text: str) -> str:
    """Return a pattern for `text` as a word, in any case and with any sign between its parts."""
    return rf"(?<![A-Za-z0-9])(?i:{'[ _.-]?'.join(map(re.escape, text.split()))})(?![A-Za-z0-9])"
