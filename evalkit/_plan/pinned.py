"""What a plan depends on besides its own text: files, and the versions of what it names."""

from collections.abc import Collection
from pathlib import Path

from evalkit._plan.run_configs import is_inside
from evalkit._plan.schema import TRACKED, Plan
from evalkit._plan.sections import game_section
from evalkit._plan.snapshot import WorkingTree, is_source_or_configuration
from evalkit._stats.claims import versions_of
from evalkit._store.files import file_digest

#: For each pattern, the files that match it and their digests.
Pins = dict[str, dict[str, str]]


def pin(root: Path, plan: Plan, kept: Pins | None = None) -> Pins:
    """Hash the files that match each of the plan's patterns. Those in `kept` stay as they are."""
    tree, kept = WorkingTree(root, plan.data or ()), kept or {}
    known = digests(kept)
    return {
        pattern: kept[pattern]
        if pattern in kept
        else {name: known.get(name) or file_digest(root / name) for name in tree.matching(pattern)}
        for pattern in plan.pinned
    }


def digests(pins: Pins) -> dict[str, str]:
    """Return each pinned file's digest, by its path in the workspace."""
    return {name: one for files in pins.values() for name, one in files.items() if is_inside(name)}


def changed_files(root: Path, pins: Pins, unread: Collection[str] = ()) -> list[str]:
    """Describe how the workspace's code differs from `pins`. Files in `unread` are not hashed.

    Of what is pinned only because git tracks it, a paper or a README does not count as code.
    """
    then = {
        name: one
        for pattern, files in pins.items()
        for name, one in digests({pattern: files}).items()
        if pattern != TRACKED or is_source_or_configuration(name)
    }
    now = {
        name: one if name in unread else file_digest(root / name)
        for name, one in then.items()
        if (root / name).is_file()
    }
    return file_changes(then, now, gone="is missing")


def file_changes(then: dict[str, str], now: dict[str, str], *, gone: str) -> list[str]:
    """Describe each file that is new or changed in `now`, or that is `gone` from it."""
    changes = [f"{name} {gone}" for name in then.keys() - now.keys()]
    changes += (f"{name} is new" for name in now.keys() - then.keys())
    changes += (f"{name} was changed" for name in then if now.get(name, then[name]) != then[name])
    return sorted(changes)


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
