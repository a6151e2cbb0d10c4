"""Which of the workspace's files a plan's ``files`` and ``data`` stand for."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from evalkit._errors import InputError
from evalkit._plan.credentials import holds_credentials
from evalkit._plan.run_configs import is_inside
from evalkit._plan.schema import TRACKED
from evalkit._store.generated import WRITTEN, read_written
from evalkit._store.git import git, git_names
from evalkit._store.scratch import scratch_folder
from evalkit._store.workspace import OWN_FOLDERS

MOST_FILES = 20_000

_SOURCE = {".py", ".pyx", ".sh", ".bash", ".sbatch", ".r", ".jl", ".lua", ".js", ".rs", ".go"}
_SOURCE |= {".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".java", ".m"}
_CONFIGURATION = {".yaml", ".yml", ".toml", ".json", ".jsonnet", ".gin", ".cfg", ".ini", ".xml"}
#: The hidden settings of common tools, which no trainer reads.
_TOOLS = (
    ".git",
    ".pre-commit",
    ".readthedocs",
    ".vscode/",
    ".idea/",
    ".devcontainer",
    ".circleci/",
)
#: What tools and earlier runs leave behind, which no trainer reads either.
_LEFTOVER = re.compile(
    r"(.*/)?(__pycache__|node_modules|build|dist|htmlcov|wandb|.*\.egg-info)/.*|"
    r".*(\.(py[co]|log|out|err|aux|bbl|blg|fls|fdb_latexmk|synctex\.gz|toc|pdf|bak)|~)"
)


def is_source_or_configuration(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SOURCE | _CONFIGURATION


def is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def is_environment(folder: Path) -> bool:
    """Whether `folder` is a virtual or a conda environment."""
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110


def is_within(name: str, places: Collection[str]) -> bool:
    """Whether `name` is one of these paths, or lies below one."""
    return name in places or any(str(parent) in places for parent in PurePosixPath(name).parents)


def data_paths(root: Path, pattern: str) -> list[str]:
    """Return the files and folders that one entry of ``data`` names."""
    if not is_inside(pattern):
        return []
    found = [root / pattern] if (root / pattern).exists() else root.glob(pattern)
    return sorted(path.relative_to(root).as_posix() for path in found if path != root)


class WorkingTree:
    """The workspace's files as they are now. The plan's `data` is matched by no pattern."""

    def __init__(self, root: Path, data: Iterable[str] = ()) -> None:
        self.root = root
        self.data = {name for pattern in data for name in data_paths(root, pattern)}

    def matching(self, pattern: str) -> list[str]:
        """Return the files that one entry of ``files`` names: a path, a folder or a glob.

        Only a file's exact path can name a hidden file, or one that git ignores.
        """
        if not is_inside(pattern):
            return []
        if pattern == TRACKED:
            names = self._default()
        elif (self.root / pattern).is_file():
            return [Path(pattern).as_posix()]
        else:
            is_folder = (self.root / pattern).is_dir()
            folder = Path(pattern).as_posix() if is_folder else None
            names = self._publishable(self._under(folder) if folder else self._glob(pattern))
        if len(names) > MOST_FILES:
            raise InputError(
                f"The plan would seal {len(names):,} files, and the limit is {MOST_FILES:,}. List "
                'the code in "files", and name datasets in "data".'
            )
        return names

    def left_out(self, pinned: Collection[str]) -> list[str]:
        """Return the source and configuration files that are neither `pinned`, data nor ignored."""
        listed = git_names(self.root, "ls-files", "-z", "-co", "--exclude-standard")
        names = self._under("") if self.tracked is None else listed or ()
        wanted = (name for name in names if is_source_or_configuration(name))
        return self._publishable(name for name in wanted if name not in pinned)

    def passed_over(self, pinned: Collection[str]) -> list[str]:
        """Return the files and folders that runs may need, but are hidden, private or ignored."""
        if self.tracked is None:
            names, ignored = [path.name for path in self.root.iterdir()], []
        else:
            others = ("ls-files", "-z", "--exclude-standard")
            names = git_names(self.root, *others, "-co") or []
            ignored = git_names(self.root, *others, "-oi", "--directory") or []
        code = list(filter(is_source_or_configuration, self.tracked or ()))
        found = {*filter(is_hidden, code), *self.ignored(code)}
        found.update(name for name in (*names, *ignored) if holds_credentials(name))
        found.update(name for name in ignored if not (is_hidden(name) or _LEFTOVER.fullmatch(name)))
        given = {*pinned, *map(str, folders_of({*pinned, *self.data}))}
        return sorted(
            name
            for name in found
            if not (name.startswith(_TOOLS) or name.endswith((".example", ".sample", ".template")))
            if not (
                name.rstrip("/") in given or is_within(name.rstrip("/"), {*OWN_FOLDERS, *self.data})
            )
            if not (is_environment(self.root / name) or _is_exported(self.root / name))
        )

    @cached_property
    def tracked(self) -> list[str] | None:
        """The files that git tracks, or None if no repository holds the workspace."""
        if git(self.root, "check-ignore", "--no-index", ".") and not (self.root / ".git").exists():
            return None  # The repository around the workspace ignores all of it.
        return git_names(self.root, "ls-files", "-z", "--recurse-submodules")

    def ignored(self, names: Iterable[str]) -> set[str]:
        """Return the files that git's rules ignore, even if it tracks them or has no repository."""
        names = set(names)
        has_rules = any(
            (self.root / folder / ".gitignore").exists() for folder in folders_of(names)
        )
        if not names or (self.tracked is None and not has_rules):
            return set()
        check, asked = ("check-ignore", "-z", "--stdin", "--no-index"), set(self._unlinked(names))
        # In an empty repository, git applies the rules of submodules and nested repositories too.
        with scratch_folder("work") as empty:
            if git(empty, "init", "--bare") is None:
                raise InputError(
                    "git cannot be run, so it is unknown which files it ignores. Install git, or "
                    'list each file in "files".'
                )
            found = git_names(self.root, f"--git-dir={empty}", "--work-tree=.", *check, about=asked)
        if self.tracked is not None:  # Rules above the workspace, and in .git/info/exclude.
            found = [*(found or ()), *(git_names(self.root, *check, about=asked) or ())]
        places = set(found or ())
        return {name for name in names if is_within(name, places)}

    def _unlinked(self, names: Iterable[str]) -> Iterator[str]:
        """Cut each path at its first symbolic link, as git refuses to look beyond one."""
        for name in names:
            parents = reversed(PurePosixPath(name).parents[:-1])
            yield next((str(one) for one in parents if (self.root / one).is_symlink()), name)

    def _default(self) -> list[str]:
        if self.tracked is not None:
            return self._publishable(self.tracked)
        # Without git, nothing tells a configuration file from a file of credentials.
        sources = (name for name in self._under("") if Path(name).suffix.lower() in _SOURCE)
        return self._publishable(sources)

    def _under(self, folder: str) -> Iterator[str]:
        """Yield the files below a folder, without entering those that are never sealed."""
        for here, folders, files in os.walk(self.root / folder):
            place = Path(here).relative_to(self.root)
            folders[:] = [
                name
                for name in folders
                if self._may_hold((place / name).as_posix())
                if not is_environment(Path(here, name))
            ]
            yield from ((place / name).as_posix() for name in files)

    def _glob(self, pattern: str) -> Iterator[str]:
        pattern += "/*" if pattern.endswith("**") else ""
        return (path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def _may_hold(self, name: str) -> bool:
        parts = name.split("/")
        is_generated = parts[0] in OWN_FOLDERS or "__pycache__" in parts
        return not (is_generated or is_hidden(name) or is_within(name, self.data))

    def _publishable(self, names: Iterable[str]) -> list[str]:
        """Keep the files that may be copied although the plan does not name them exactly."""
        root = self.root.resolve()
        targets = {}
        for name in names:
            path = root / name
            if self._may_hold(name) and path.is_file() and not _is_exported(path):
                # A link is judged by the file that it leads to, whose content would be copied.
                target = path.resolve() if path.is_symlink() else path
                if target.is_relative_to(root):
                    targets[name] = target.relative_to(root).as_posix()
        ignored = self.ignored({*targets, *targets.values()}) | self._written_by_paper(targets)
        return sorted(
            name
            for name, target in targets.items()
            if self._may_hold(target) and ignored.isdisjoint((name, target))
            if not (holds_credentials(name) or holds_credentials(target))
        )

    def _written_by_paper(self, names: Iterable[str]) -> set[str]:
        """Return the files that `paper` wrote in the folders of `names`."""
        return {
            str(folder / name)
            for folder in folders_of(names)
            if (written := read_written(self.root / folder)) is not None
            for name in (*written, WRITTEN)
        }


def folders_of(names: Iterable[str]) -> set[PurePosixPath]:
    """Return the folders that hold these paths, at any depth."""
    nearest = map(PurePosixPath, {name.rpartition("/")[0] for name in names})
    return {folder for one in nearest for folder in (one, *one.parents)}


def _is_exported(path: Path) -> bool:
    """Whether `export` wrote the file: an archive, or the preregistration beside it."""
    if path.suffix == ".zip":
        return path.with_suffix(".preregistration.md").exists()
    return path.name.endswith(".preregistration.md")
