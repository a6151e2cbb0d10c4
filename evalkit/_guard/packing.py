"""Choosing the files of an archive, and leaving out of an anonymous one what it can do without."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import tomlkit

from evalkit._errors import InputError, choices
from evalkit._guard import archive_contents as contents
from evalkit._guard.anonymity import Identity
from evalkit._guard.archive_contents import Contents
from evalkit._guard.logged_secrets import occurring, secrets_in_logs
from evalkit._guard.sealed_code import WITHHELD, unsealed
from evalkit._guard.study import Study
from evalkit._plan.credentials import credentials_in, holds_credentials, scrubbed
from evalkit._plan.pinned import digests
from evalkit._plan.snapshot import is_within
from evalkit._store.commits import commit_file, read_commit
from evalkit._text.printing import listed

AS_ASKED = "as you asked"


@dataclass
class Packing:
    """The contents of an archive as they are gathered. It is anonymous if it has an `identity`."""

    identity: Identity | None
    #: The contents, by what they are.
    parts: dict[str, Contents] = field(default_factory=dict)
    #: The files that were left out, and those that still identify the author, each with why.
    withheld: dict[str, str] = field(default_factory=dict)
    not_removed: dict[str, str] = field(default_factory=dict)
    #: Whether a file that a study pins now was withheld for what was found in it.
    lacks_code: bool = False

    def _found(self, name: str, content: Path | bytes) -> str:
        return ", ".join(self.identity.found_in(name, content)) if self.identity else ""

    def note_commits(self, studies: Sequence[Study]) -> None:
        """Look for these studies' commits too, which the repository may no longer have."""
        for study in studies:
            for lock in study.locks:
                if self.identity and (commit := read_commit(study.paths.root, lock.git)):
                    self.identity.add_commit(commit)

    def add(self, part: str, files: Mapping[str, Path | bytes]) -> None:
        """Add files that hashes cover, so that nothing can be taken out of them."""
        self.parts.setdefault(part, {}).update(files)
        for name, content in files.items():
            if found := self._found(name, content):
                self.not_removed[name] = found

    def add_optional(self, part: str, files: Mapping[str, Path | bytes]) -> None:
        """Add files that the archive verifies without, unless they identify the author."""
        for name, content in files.items():
            if found := self._found(name, content):
                self.withheld[name] = found
            else:
                self.parts.setdefault(part, {})[name] = content

    def add_record(self, study: Study) -> None:
        files, paths = contents.record(study), study.paths
        if self.identity:  # The plan's comments are no part of its digest.
            files[paths.shown(paths.plan)] = tomlkit.dumps(study.lock.plan).encode()
        else:
            commits = (commit_file(paths.root, lock.git) for lock in study.locks)
            self.add("git commits", {paths.shown(one): one for one in commits if one.is_file()})
        self.add("plans, ledgers and results", files)
        self.add_optional("lists of packages", contents.results(study, "environments"))

    def add_logs(self, study: Study) -> None:
        """Add what the trainer printed and wrote. No hash covers it, so its text can be edited."""
        files: Contents = {}
        written = contents.results(study, "logs", "output")
        secrets = secrets_in_logs(study, written.values())
        for name, path in written.items():
            with path.open("rb") as file:
                is_text = b"\0" not in file.read(8_192)
            if holds_credentials(name) or (not is_text and occurring(path, secrets)):
                self.withheld[name] = "a secret"
                continue
            text = scrubbed(path.read_bytes(), secrets) if is_text else b""
            if self.identity:
                name = self.identity.removed_from(os.fsencode(name)).decode(errors="replace")
                text = self.identity.removed_from(text)
            files[name] = text if is_text else path
        self.add_optional("logs and output", files)

    def add_code(
        self, studies: Sequence[Study], withhold: Collection[str], keep: Collection[str]
    ) -> None:
        """Add the pinned files. A marker takes the place of each one that is withheld."""
        versions = [
            (name, study.paths.shown(sealed), copies)
            for study in studies
            for name, sealed, copies in contents.code_copies(study, is_alone=len(studies) == 1)
        ]
        names = sorted({name for name, _, _ in versions})
        chosen, kept = (_matching(names, patterns) for patterns in (withhold, keep))
        reasons = {}
        for name, sealed, copies in versions:
            if name in chosen:
                reasons[sealed] = AS_ASKED
            elif copies and name not in kept:
                *_, copy = copies.values()
                if found := self._found_in_code(name, copy):
                    reasons[sealed] = found
        current = {one for study in studies for one in digests(study.lock.files).items()}
        code = self.parts.setdefault("registered code", {})
        for name, sealed, copies in versions:
            if why := reasons.get(sealed):
                is_current = name in chosen or (name, Path(sealed).name) in current
                self.withheld[name if is_current else f"{name}, as it was before an amendment"] = (
                    why
                )
                self.lacks_code |= is_current and why != AS_ASKED
                copies = {f"{sealed}{WITHHELD}": b""}
            code.update(copies)

    def _found_in_code(self, name: str, content: Path | bytes) -> str:
        secrets = credentials_in(name, unsealed(content) if isinstance(content, bytes) else content)
        found = [f"a credential ({listed(secrets)})" if secrets else "", self._found("", content)]
        return ", ".join(filter(None, found))

    def write(self, folder: Path) -> None:
        for files in self.parts.values():
            for name, content in files.items():
                (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, bytes):
                    path.write_bytes(content)
                else:
                    shutil.copyfile(content, path)


def _matching(names: list[str], patterns: Collection[str]) -> set[str]:
    """Return the pinned files that these paths, folders and globs name."""
    found = set()
    for pattern in (Path(one).as_posix() for one in patterns):
        if not (some := {n for n in names if is_within(n, [pattern]) or fnmatchcase(n, pattern)}):
            raise InputError(
                f'No pinned file matches "{pattern}". {choices(pattern, names, "files")}'
            )
        found |= some
    return found
