"""Are the plan, the lock and the pinned files what the ledger registered?"""

import json
from collections.abc import Iterator

from evalkit._errors import InputError
from evalkit._guard.events import Loss
from evalkit._guard.problems import Problem
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.study import Study
from evalkit._plan.difference import differences
from evalkit._plan.source import read_source
from evalkit._store.files import digest
from evalkit._store.sealed import read_limited


def plan_problems(study: Study) -> Iterator[Problem]:
    paths, ledger = study.paths, study.paths.shown(study.paths.ledger)
    for lock in study.locks:
        if lock.computed_digest() != lock.digest:
            yield Problem("ledger-edited", f"{ledger} holds a plan with the wrong plan digest.")
        if lock.name != study.name:
            yield Problem(
                "results-foreign",
                f'{ledger} is the ledger of "{lock.name}". A study keeps its registered name.',
            )
    yield from _plan_file(study)
    if changes := lock_changes(study):
        yield Problem(
            "lock-edited", "\n".join([f"{paths.shown(paths.lock)} {changes[0]}", *changes[1:]])
        )
    code = SealedCode(paths.root, study.lock)
    for name in code.lost():
        yield Problem(
            "file-changed",
            f"The pinned file {name} was changed or removed, and its registered content is "
            "neither in prereg/sealed/ nor in git.",
            Loss(kind="code", key=code.files[name], subject=name, hides=False),
        )


def _plan_file(study: Study) -> Iterator[Problem]:
    name = study.paths.shown(study.paths.plan)
    if not study.paths.plan.exists():
        yield Problem("plan-edited", f"{name} is missing.")
        return
    try:
        source = read_source(study.paths.plan, name)
    except InputError as error:
        yield Problem("plan-edited", str(error))
        return
    if digest(source.data) != digest(study.lock.plan):
        changes = differences(study.lock.plan, source.data)
        lines = [f"{name}:{source.line(place)}: {text}" for place, text in changes.items()]
        yield Problem("plan-edited", "\n".join([f"{name} no longer matches its lock.", *lines]))


def lock_changes(study: Study) -> list[str]:
    """Describe how the lock file differs from the ledger's lock. Return [] if they match."""
    try:
        found = json.loads(read_limited(study.paths.lock))
        if digest(found) == digest(study.lock.record()):
            return []
        changes = list(differences(study.lock.record(), dict(found)).values())
    except FileNotFoundError:
        return ["is missing."]
    except (ValueError, TypeError, RecursionError):
        return ["is no longer a lock."]
    return ["is not the lock that the ledger registered.", *changes[:20]]
