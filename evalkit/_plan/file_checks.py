"""What `check` says about a plan's ``files`` and ``data``."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from evalkit._plan.credentials import credentials_in, holds_credentials
from evalkit._plan.data import left_out_of_fingerprint
from evalkit._plan.errors import PlanErrors
from evalkit._plan.schema import TRACKED, Plan
from evalkit._plan.snapshot import WorkingTree, data_paths, is_hidden
from evalkit._plan.source import Place, Source, walk
from evalkit._text.printing import listed

#: A path into someone's home folder, on Linux, macOS or Windows.
HOME_PATH = re.compile(r"(?:(?<![\w.])/(?:home|Users)/|\b[A-Za-z]:[\\/]+Users[\\/]+)\w[\w.-]*")


def file_errors(plan: Plan, source: Source, root: Path, kept: Collection[str] = ()) -> PlanErrors:
    """Return an error for each pattern that matches nothing or is private, unless it is `kept`."""
    errors, tree = PlanErrors(source), WorkingTree(root, plan.data or ())
    for pattern in plan.pinned:
        if pattern != TRACKED and pattern not in kept and not tree.matching(pattern):
            errors.add(
                _place_of(source, pattern),
                f'No file in the workspace matches "{pattern}". A folder or a glob passes over '
                "data, hidden files and those that git ignores.",
            )
        elif pattern in tree.data:
            text = f'"{pattern}" is in "data" too. Leave it only there if it must stay private.'
            errors.add(_place_of(source, pattern), text)
        elif holds_credentials(pattern) and (root / pattern).is_file() and pattern not in kept:
            errors.add(
                _place_of(source, pattern),
                f'"{pattern}" is where secrets are kept, and "files" are published. Move it to '
                '"data", which runs can read too.',
            )
    if TRACKED in plan.pinned and TRACKED not in kept and tree.tracked is not None:
        words = {word for own in plan.own_trainers.values() for word in own.command or ()}
        pinned = {name for pattern in plan.pinned for name in tree.matching(pattern)}
        for name in sorted(words.intersection(tree.left_out(pinned))):
            errors.add(
                ("train", "command"),
                f'The command names "{name}", which git does not track, so no run would see it. '
                'Add it to git. If it must stay private, name it in "data".',
            )
    for pattern in plan.data or ():
        if pattern not in kept and not data_paths(root, pattern):
            errors.add(("train", "data"), f'Nothing in the workspace matches "{pattern}".')
    return errors


def file_cautions(plan: Plan, source: Source, root: Path) -> Iterator[tuple[Place, str]]:
    """Yield warnings of files that runs will not see, and of what would be published unawares."""
    tree, place = WorkingTree(root, plan.data or ()), ("train", "files")
    pinned = {name for pattern in plan.pinned for name in tree.matching(pattern)}
    named = {name for name in pinned if name.partition("/")[0] != "results"}
    if private := sorted(tree.ignored(named) | set(filter(is_hidden, named))):
        yield (
            _place_of(source, private[0]),
            f"Hidden or ignored by git, and yet copied to prereg/sealed/ and published: "
            f'{_quoted(private)}. A file that holds a secret belongs in "data".',
        )
    if exposed := [
        f'"{name}" ({listed(found)})'
        for name in sorted(pinned)
        if (found := credentials_in(name, root / name))
    ]:
        yield (
            place,
            f"A credential seems to be written in {listed(exposed)}. Move it to a file that "
            '"data" names. `register` copies pinned files to prereg/sealed/, so replace a key '
            "that is there already before you share that folder. `export` withholds such a file.",
        )
    if unwatched := [
        f'{listed(secrets, 40)} in "{name}"'
        for pattern in plan.data or ()
        for name, secrets in left_out_of_fingerprint(root, pattern)
    ]:
        yield (
            ("train", "data"),
            f"Taken for secrets, so a change to them will go unnoticed: {listed(unwatched, 12)}. "
            "If one affects the results, rename it or make it a parameter.",
        )
    runs_code = plan.own_trainers or any(":" in agent.player for agent in plan.players.values())
    if runs_code and (left_out := tree.left_out(pinned)):
        if TRACKED not in plan.pinned:
            fix = 'add it to "files"'
        elif tree.tracked is None:
            fix = 'list all that they need in "files": without git, only source files are sealed'
        else:
            fix = "add it to git"
        yield (
            place,
            f"Runs will not see {_quoted(left_out)}. If they need one, {fix}. If it must stay "
            'private, name it in "data".',
        )
    if runs_code and (passed_over := tree.passed_over(pinned)):
        yield (
            place,
            f"Hidden, private or ignored by git, so runs will not see them: "
            f'{_quoted(passed_over)}. If they need one, name it in "data", which links it and '
            "never publishes it.",
        )
    for where, value in walk(source.data):
        if not isinstance(value, dict) and (home := HOME_PATH.search(str(value))):
            yield where, f"The ledger keeps the plan for good, and so this path: {home[0]}."
        if not isinstance(value, dict) and credentials_in("", f"{where[-1]} = {value!r}".encode()):
            yield where, "The ledger keeps the plan for good, and this seems to hold a credential."


def _quoted(names: list[str]) -> str:
    return listed([f'"{name}"' for name in names], 12)


def _place_of(source: Source, pattern: str) -> Place:
    """Return the key at which the plan names a pinned file's pattern."""
    places = (
        place
        for place, value in walk(source.data)
        if value == pattern
        or (isinstance(value, list) and pattern in value and place[-1] == "files")
    )
    return next(places, ())
