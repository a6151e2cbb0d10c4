"""Does the rest of the workspace contradict the ledger, or show that a record is lost?"""

import shlex
from collections.abc import Iterator

from evalkit._errors import GuardError
from evalkit._guard.baselines import baseline_path
from evalkit._guard.events import Loss
from evalkit._guard.lock import StudySnapshot
from evalkit._guard.problems import Problem
from evalkit._guard.seeds import read_declarations, reuse
from evalkit._guard.studies import LostStudy, Studies
from evalkit._guard.study import Study
from evalkit._store.sealed import Damaged, read_limited, unseal


def history_problems(study: Study, studies: Studies) -> Iterator[Problem]:
    yield from _own_entries(study, studies)
    yield from _lost_asides(study, studies)
    yield from _earlier_studies(study, studies)
    try:
        declarations = read_declarations(study.paths.root)
    except GuardError as error:
        yield Problem("ledger-edited", str(error))
        return
    for key in sorted({k for lock in study.locks for k in lock.declarations} - declarations.keys()):
        # The plan's seeds were checked against it, so nothing can have been hidden.
        name = f"prereg/seeds/{key[:16]}.json"
        loss = Loss(kind="declaration", key=key, subject=name, hides=False)
        yield Problem("attempt-deleted", f"{name}, seeds seen before, is gone.", loss)
    for text in reuse(study, studies, declarations):
        yield Problem("seed-reused", f"A confirmatory study needs fresh seeds, but {text}")


def lost_entries(study: Study, index: int, entry: str, last_outcome: str | None = None) -> Loss:
    """Describe the loss of the ledger's entries up to the head with this `index` and hash.

    It cannot hide outcomes if the study is already decided, or if the last outcome is still there.
    """
    is_decided = index >= len(study.history) and study.is_decided
    is_kept = last_outcome in ("", *(event.hash for event in study.history))
    return Loss(kind="entries", key=entry, subject=study.name, hides=not (is_decided or is_kept))


def _own_entries(study: Study, studies: Studies) -> Iterator[Problem]:
    """Report entries of this ledger that another study's lock recorded, and that are gone."""
    for reference in studies.references.get(study.name, ()):
        seen, by = reference.snapshot, reference.recorded_by
        if by is None or by is study or not reference.was_present:
            continue
        if seen.study != study.id:
            if not study.came_after(by):
                text = f'{by.name} was registered beside an earlier "{study.name}", since replaced.'
                loss = Loss(kind="study", key=seen.study, subject=study.name, hides=seen.had_run)
                yield Problem("attempt-deleted", text, loss)
        elif not study.ledger.reaches(seen.index, seen.entry):
            yield Problem(
                "ledger-cut",
                f"{by.name} was registered when this ledger reached entry {seen.index}, and that "
                "entry is gone.",
                lost_entries(study, seen.index, seen.entry, seen.last_outcome),
            )


def _lost_asides(study: Study, studies: Studies) -> Iterator[Problem]:
    """Report explorations and replays that are recorded elsewhere, but gone from the ledger."""
    commands = {
        key: ""
        for reference in studies.references.get(study.name, ())
        if reference.snapshot.study == study.id
        for key in reference.snapshot.asides
    }
    for path in sorted(study.paths.asides.glob("[!.]*.json")):
        try:
            copy = unseal(read_limited(path), "ledger", study.paths.shown(path))
        except Damaged as damage:
            yield damage_problem(damage)
            continue
        flags = copy.get("flags")
        other = "verify --replay" if copy.get("event") == "replayed" else "a disclosure"
        command = ["explore", *map(str, flags)] if isinstance(flags, list) else [other]
        commands[copy["hash"]] = shlex.join(command)
    if commands.keys() - study.ledger.asides.keys():
        study.refresh()  # another process may have added one just now
    for key in sorted(commands.keys() - study.ledger.asides.keys()):
        loss = Loss(kind="aside", key=key, subject=commands[key] or key[:16], hides=False)
        yield Problem("ledger-cut", f'The ledger has lost the entry "{loss.subject}".', loss)


def damage_problem(damage: Damaged) -> Problem:
    return Problem("lfs-pointer" if damage.code == "pointer" else "results-edited", str(damage))


def _earlier_studies(study: Study, studies: Studies) -> Iterator[Problem]:
    """Report other studies that were deleted or cut after this study's lock recorded them.

    A study that was lost before then is disclosed in reports, but is not a problem.
    """
    for lost in studies.lost:
        if any(s.recorded_by is study and s.was_present for s in lost.references):
            yield _lost_study(study, lost, studies)
    for lock in study.locks:
        if key := study.baselines.of(lock).lost:
            name = study.paths.shown(baseline_path(study.paths.root, key))
            text = f"{name}, which lists the studies before {study.name}, is missing or edited."
            yield Problem(
                "attempt-deleted", text, Loss(kind="study", key=key, subject=name, hides=True)
            )
        for name, seen in study.saw(lock).items():
            other = studies.whole.get(name)
            if (
                other
                and other.id == seen.study
                and not other.ledger.reaches(seen.index, seen.entry)
            ):
                yield _cut_study(study, other, seen)


def _lost_study(study: Study, lost: LostStudy, studies: Studies) -> Problem:
    is_gone = not (path := study.paths.with_name(lost.name).ledger).exists()
    how = "deleted" if is_gone else "replaced" if lost.name in studies.whole else "edited or cut"
    key = lost.references[0].snapshot.study
    is_related = lost.measures is None or bool(lost.measures & study.measures)
    left_results = is_gone and study.paths.with_name(lost.name).head.exists()
    return Problem(
        "attempt-deleted",
        f'The study "{lost.name}" existed when {study.name} was registered, and '
        f"{study.paths.shown(path)} has since been {how}.",
        Loss(
            kind="study",
            key=key,
            subject=lost.name,
            hides=is_related and (lost.had_run or left_results),
            related=is_related,
        ),
    )


def _cut_study(study: Study, other: Study, seen: StudySnapshot) -> Problem:
    loss = lost_entries(other, seen.index, seen.entry, seen.last_outcome)
    return Problem(
        "attempt-deleted",
        f'The ledger of "{other.name}" reached entry {seen.index} when {study.name} was '
        "registered, and that entry is gone.",
        loss.model_copy(update={"hides": loss.hides and bool(other.measures & study.measures)}),
    )
