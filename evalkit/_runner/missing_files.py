"""Which of the workspace's files a run lacked: those that it looked for, or that its log names."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalkit._guard.study import Study
from evalkit._plan.credentials import holds_credentials
from evalkit._plan.schema import TRACKED, Plan
from evalkit._plan.snapshot import WorkingTree, is_hidden, is_source_or_configuration, is_within
from evalkit._runner.working_folder import WorkingFolder
from evalkit._store.workspace import OWN_FOLDERS
from evalkit._text.printing import listed

_NOT_FOUND = re.compile(
    r"no such file|not ?found|no module named|cannot import|not exist|doesn't exist|missing|"
    r"(cannot|can't|could not|couldn't|unable to|failed to) (find|open|locate|load|read)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|‘([^’\n]+)’""")
_PATH = re.compile(r"(?:[A-Za-z]:)?[\w~+@./\\-]*[./\\][\w~+@./\\-]*\w")
#: How many of a log's last lines are searched, not counting the frames of Python's tracebacks.
_LAST_LINES = 15
#: Folders that hold records of other runs. Weights & Biases looks into its own on every start.
_NEVER_INPUT = {*OWN_FOLDERS, "wandb"}


def looked_for(folder: WorkingFolder, *, has_ended: bool) -> list[str]:
    """Return the files that the run looked for and did not make, and that the workspace has.

    Unless it `has_ended` well, only code and settings count, as it may yet write any other file.
    """
    found = set()
    for line in folder.notes.read_bytes().split(b"\n")[:-1] if folder.notes.exists() else ():
        name = Path(json.loads(line)).as_posix()
        is_setting = is_source_or_configuration(name) or holds_credentials(name)
        if name in folder.given or is_within(name, _NEVER_INPUT | folder.linked):
            continue
        if is_setting or (has_ended and not is_hidden(name) and "__pycache__" not in name):
            with suppress(FileNotFoundError):
                is_old = (folder.workspace / name).stat().st_mtime < folder.must_predate
                if is_old and not os.path.lexists(folder.path / name):
                    found.add(name)
    return sorted(found)[:10]


def missing_files(log: str, folder: WorkingFolder) -> list[str]:
    """Return the paths that a log's last error names, if only the workspace has them."""
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("  ")]
    lines = lines[-_LAST_LINES:]
    first = next((n for n, line in enumerate(lines) if _NOT_FOUND.search(line)), len(lines))
    found = set()
    for name in _candidates("\n".join(lines[first:]), folder):
        is_outside = name.partition("/")[0] == ".."
        is_there = os.path.exists(folder.workspace / name)  # noqa: PTH110
        if is_there and not (is_outside or os.path.lexists(folder.path / name)):
            found.add(name)
    return sorted(name for name in found if not any(o.startswith(f"{name}/") for o in found))[:10]


def _candidates(text: str, folder: WorkingFolder) -> Iterator[str]:
    """Yield each path, relative to the workspace, that a word of `text` could stand for."""
    words = {"".join(groups) for groups in _QUOTED.findall(text)} | set(_PATH.findall(text))
    words |= set(re.findall(r"No module named ([\w.]+)", text))
    words |= {f"{b}.{a}" for a, b in re.findall(r"import name '(\w+)' from '([\w.]+)'", text)}
    paths = {re.sub(r"^/{2,}", "/", word) for word in words if word.isprintable()}
    # A module or a configuration is looked for in the folders of the snapshot.
    homes = {Path(name).parent for name in folder.given} | {Path(), Path("src")}
    for word in paths:
        if Path(word).is_absolute():
            for top in (folder.path, folder.workspace):
                if (path := Path(os.path.normpath(word))).is_relative_to(top):
                    yield path.relative_to(top).as_posix()
            continue
        yield Path(os.path.normpath(word)).as_posix()
        for home in homes:
            yield Path(os.path.normpath(home / f"{word}.yaml")).as_posix()
            if re.fullmatch(r"\w+(\.\w+)*", word):
                module = home.joinpath(*word.split("."))
                yield from (f"{module.as_posix()}{end}" for end in (".py", "/__init__.py"))


def advice(missing: list[str], study: Study) -> str:
    """Say how to give a study's runs the files that they lack."""
    root = study.paths.root
    # A study from before runs were isolated can declare data at no cost.
    as_data = is_private(missing, root) or not study.locks[0].is_isolated
    return (
        f"{how_to_supply(missing, root, study.plan, as_data=as_data)} Then run `evalkit amend "
        f'{study.name}{" --keep-code" if as_data else ""} --reason "..."`. If runs should do '
        "without it, move it out of the workspace instead."
    )


def is_private(names: list[str], root: Path) -> bool:
    """Whether one of these files is hidden, ignored or for credentials, and so is not sealed."""
    is_named_so = any(is_hidden(name) or holds_credentials(name) for name in names)
    return is_named_so or bool(WorkingTree(root).ignored(names))


def how_to_supply(missing: list[str], root: Path, plan: Plan, *, as_data: bool) -> str:
    """Say where the plan should name the files that its runs lack."""
    how = 'Name it in "data" under [train], which links it and never publishes it'
    if not as_data:
        is_tracking = TRACKED in plan.pinned and WorkingTree(root).tracked is not None
        seal = "Add it to git" if is_tracking else 'List it in "files", with the rest of the code'
        how = f'{seal}, or name it in "data" under [train] if it is large or private'
    return f"It needs {listed(missing)}, which is in the workspace but was not registered. {how}."
