"""Where a study's page leads to: the index, other studies, and the repository."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from evalkit._store.git import git

#: Git's forms of a remote's address, of which a user name, a password and a port are dropped.
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?(?P<host>[\w.-]+)(?::\d+)?/|[\w.-]+@(?P<scp>[\w.-]+):/?)"
    r"(?P<path>[\w./~-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Links:
    """For a page in ``reports/NAME/``. Each address of a page keeps the reader's language."""

    #: The studies that have a page.
    written: frozenset[str]
    repository: str

    @classmethod
    def of(cls, workspace: Path) -> "Links":
        pages = frozenset(page.parent.name for page in workspace.glob("reports/*/index.html"))
        readme = "README.md" if (workspace / "README.md").is_file() else ""
        origin = git(workspace, "config", "--get", "remote.origin.url") or b""
        return cls(pages, web_address(origin.decode(errors="replace").strip()) or f"../../{readme}")

    def index(self, language: str) -> str:
        return f"../index.html#{language}"

    def study(self, name: str, language: str) -> str:
        """Its page, or else its entry in the index."""
        if name in self.written:
            return f"../{quote(name)}/index.html#{language}"
        return f"{self.index(language)}-study-{quote(name)}"


def web_address(remote: str) -> str | None:
    found = _REMOTE.fullmatch(remote)
    return f"https://{found['host'] or found['scp']}/{found['path']}" if found else None
