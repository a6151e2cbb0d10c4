"""Where a workspace keeps things."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evalkit._errors import InputError, choices
from evalkit._store.files import write_atomically

OWN_FOLDERS = ("prereg", "results", "reports")

_NAME = re.compile(r"\w[\w.-]{0,63}")
#: The locks that threads hold. Taking one again through filelock would take a millisecond.
_held: set[tuple[int, Path, str]] = set()
_LEDGER, _LOCK = ".ledger.jsonl", ".lock.json"


@dataclass(frozen=True)
class StudyPaths:
    """The files of the study `name` in the workspace `root`."""

    root: Path
    name: str

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(
                f'"{self.name}" cannot name a study. Use up to 64 letters, digits, "-" and "_".'
            )

    @property
    def plan(self) -> Path:
        return self.root / "prereg" / f"{self.name}.toml"

    @property
    def lock(self) -> Path:
        return self.root / "prereg" / f"{self.name}{_LOCK}"

    @property
    def ledger(self) -> Path:
        return self.root / "prereg" / f"{self.name}{_LEDGER}"

    @cached_property
    def results(self) -> Path:
        return self.root / "results" / self.name

    @property
    def head(self) -> Path:
        return self.results / "head.json"

    @property
    def asides(self) -> Path:
        """The folder with copies of the ledger's asides, which reveal a rollback of the ledger."""
        return self.results / "asides"

    @property
    def incoming(self) -> Path:
        """Where a cluster's workers leave their receipts, unless told otherwise."""
        return self.results / "incoming"

    @property
    def report(self) -> Path:
        return self.root / "reports" / self.name

    def rows(self, run: str) -> Path:
        return self.results / "runs" / f"{run}.parquet"

    def receipt(self, run: str) -> Path:
        return self.results / "receipts" / f"{run}.json"

    def log(self, run: str, attempt: int) -> Path:
        return self.results / "logs" / f"{run}.{attempt}.txt"

    def run_file(self, run: str, name: str) -> Path:
        """Where a receipt's file, such as ``weights/100.safetensors``, is kept."""
        folder, _, rest = name.partition("/")
        return self.results / f"{folder}/{run}/{rest}"

    def environment(self, digest: str) -> Path:
        return self.results / "environments" / f"{Path(digest).name}.json"

    def with_name(self, name: str) -> "StudyPaths":
        return StudyPaths(self.root, name)

    def shown(self, path: Path) -> str:
        """Return the path relative to the workspace, as messages print it."""
        return path.relative_to(self.root).as_posix()


def study_names(root: Path) -> list[str]:
    """Return the name of every study that has a lock, a ledger or results."""
    names = {path.parent.name for path in root.glob("results/*/head.json")}
    for suffix in (_LEDGER, _LOCK):
        names |= {path.name.removesuffix(suffix) for path in root.glob(f"prereg/*{suffix}")}
    return sorted(filter(_NAME.fullmatch, names))


def plan_names(root: Path) -> list[str]:
    """Return the name of every study, including drafts that are not registered."""
    drafts = filter(_NAME.fullmatch, (path.stem for path in root.glob("prereg/*.toml")))
    return sorted({*drafts, *study_names(root)})


def find_study(root: str | Path, name: str | Path) -> StudyPaths:
    """Find a study by its name, or by the path of its plan or results."""
    root, wanted = Path(root), Path(name).name.removesuffix(".toml")
    known = plan_names(root)
    if wanted not in known:
        advice = "" if known else " Start one with `evalkit init NAME`, or pass --workspace."
        raise InputError(
            f'{root / "prereg"} has no study "{wanted}". '
            f"{choices(wanted, known, 'studies')}{advice}"
        )
    return StudyPaths(root, wanted)


def local_folder(root: Path) -> Path:
    """Return ``.evalkit/``, the folder of machine-local files, creating it with a .gitignore."""
    if not (ignore := root / ".evalkit" / ".gitignore").exists():
        write_atomically(ignore, "*\n")
    return ignore.parent


def add_lines(path: Path, lines: Iterable[str]) -> None:
    """Append to a text file those of the `lines` that it lacks."""
    before = path.read_bytes().splitlines() if path.exists() else []
    if added := [line for line in map(str.encode, lines) if line not in before]:
        write_atomically(path, b"\n".join([*before, *added, b""]))


def merge_by_union(folder: Path, pattern: str) -> None:
    """Have git merge these files by keeping both sides' lines."""
    add_lines(folder / ".gitattributes", [f"{pattern} merge=union"])


@contextmanager
def writing(root: Path, lock: str = "ledgers", waiting: str | None = None) -> Iterator[None]:
    """Hold the workspace's named lock, by default the one for writing ledgers."""
    from evalkit._store.locks import exclusive  # Commands that only read need no filelock.

    if (key := (threading.get_ident(), root, lock)) in _held:
        yield
        return
    with exclusive(local_folder(root) / f"{lock}.lock", waiting):
        _held.add(key)
        try:
            yield
        finally:
            _held.remove(key)


def running(paths: StudyPaths) -> AbstractContextManager[None]:
    """Keep other processes from running, or amending, one study."""
    waiting = f"Waiting for another process that is running {paths.name}."
    return writing(paths.root, f"run-{paths.name}", waiting)
