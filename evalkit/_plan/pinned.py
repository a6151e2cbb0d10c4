"""What a plan depends on besides its own text: files, and the versions of what it names."""

from collections.abc import Collection, Iterable
from pathlib import Path

from evalkit._plan.run_configs import is_inside
from evalkit._plan.schema import Plan
from evalkit._plan.sections import game_section
from evalkit._stats.claims import versions_of
from evalkit._store.files import file_digest

#: For each pattern, the files that match it and their digests.
Pins = dict[str, dict[str, str]]

_WRITTEN_BY_EVALKIT = ("prereg", "results", "reports")


def pin(root: Path, patterns: Iterable[str]) -> Pins:
    """Hash the workspace files that match each pattern."""
    return {
        pattern: {name: file_digest(root / name) for name in matching(root, pattern)}
        for pattern in patterns
    }


def matching(root: Path, pattern: str) -> list[str]:
    """Return the files that a path, folder or glob names. Folders and globs skip hidden files and
    evalkit's output.
    """
    if not is_inside(pattern):
        return []
    if (root / pattern).is_file():
        return [Path(pattern).as_posix()]
    if (root / pattern).is_dir() or pattern.endswith("**"):
        pattern = pattern.rstrip("/*") + "/**/*"
    found = (path.relative_to(root) for path in root.glob(pattern.lstrip("/")) if path.is_file())
    return sorted(
        path.as_posix()
        for path in found
        if path.parts[0] not in _WRITTEN_BY_EVALKIT
        and not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    )


def changed_files(root: Path, pins: Pins, unread: Collection[str] = ()) -> list[str]:
    """Describe how the workspace's files differ from `pins`. Files in `unread` are not hashed
    again.
    """
    now = {
        pattern: {
            name: files[name] if name in unread and name in files else file_digest(root / name)
            for name in matching(root, pattern)
        }
        for pattern, files in pins.items()
    }
    return pin_changes(pins, now)


def pin_changes(old: Pins, new: Pins) -> list[str]:
    """Describe each file that is missing, new or changed in `new`."""
    changes = []
    for pattern in old.keys() & new.keys():
        then, now = old[pattern], new[pattern]
        changes += [f"{name} is missing" for name in then if name not in now]
        changes += [f'{name} is new, and matches "{pattern}"' for name in now if name not in then]
    then, now = ({k: v for files in p.values() for k, v in files.items()} for p in (old, new))
    changes += [
        f"{name} was changed" for name in then.keys() & now.keys() if now[name] != then[name]
    ]
    return sorted(set(changes))


def method_versions(plan: Plan) -> dict[str, int]:
    used: set[str] = {
        plan.analysis.correction,
        *(metric.summary for metric in plan.metrics.values()),
    }
    used.add("range-bound")  # The arms' own intervals have it, whatever the hypotheses' tests.
    used |= {name for h in plan.hypotheses.values() for name in (h.aggregate, h.test)}
    return {f"method {name}": version for name, version in versions_of(used).items()}


def training_versions(plan: Plan) -> dict[str, int]:
    """Return the installed versions of the plan's game, trainers, measures and players."""
    return game_section().versions(plan) if plan.game else {}
