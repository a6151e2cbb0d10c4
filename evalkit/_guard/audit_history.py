"""Does the rest of the workspace, or an authority's signature, contradict the ledger?"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from evalkit._errors import GuardError
from evalkit._guard.events import Stamped
from evalkit._guard.lock import Witnessed
from evalkit._guard.problems import Problem
from evalkit._guard.seeds import candidates, held, is_near, read_declarations, reuse
from evalkit._guard.study import Study
from evalkit._store.sealed import Damaged
from evalkit._text import Message, message

Found = Mapping[str, Study | Damaged]


def history_problems(study: Study, found: Found, unchecked: list[Message]) -> Iterator[Problem]:
    others = {name: other for name, other in found.items() if isinstance(other, Study)}
    earlier = {name for lock in study.locks for name in lock.studies}
    unchecked += (
        message("guard.unreadable_study", name=name)
        for name in found.keys() - others.keys() - earlier
    )
    for witness in (study, *others.values()):
        for lock in witness.locks:
            for name, head in lock.studies.items():
                if name == study.name:
                    yield from _own_head(study, witness, head)
                # What an earlier study saw counts too, or one study could hide another.
                elif witness is study or (witness.name in earlier and lock is witness.locks[0]):
                    yield from _earlier_study(name, found.get(name), witness, head)
    try:
        declarations = read_declarations(study.paths.root)
    except GuardError as error:
        yield Problem("ledger-edited", str(error))
        return
    for key in sorted(
        {key for lock in study.locks for key in lock.declarations} - declarations.keys()
    ):
        yield Problem(
            "attempt-deleted", f"prereg/seeds/{key[:16]}.json, seeds seen before, is gone."
        )
    for text in reuse(study, others, declarations):
        yield Problem("seed-reused", f"A confirmatory study needs fresh seeds, but {text}")


def _own_head(study: Study, witness: Study, head: Witnessed) -> Iterator[Problem]:
    if head.study != study.id:
        yield Problem(
            "attempt-deleted",
            f'{witness.name} was registered beside an earlier "{study.name}", since replaced.',
        )
    elif not study.ledger.reaches(head.index, head.entry):
        yield Problem(
            "ledger-cut",
            f"{witness.name} was registered when this ledger reached entry {head.index}, "
            "and that entry is gone.",
        )


def _earlier_study(
    name: str, other: Study | Damaged | None, witness: Study, head: Witnessed
) -> Iterator[Problem]:
    if (
        isinstance(other, Study)
        and other.id == head.study
        and other.ledger.reaches(head.index, head.entry)
    ):
        return
    is_gone = other is None or (isinstance(other, Damaged) and other.code == "missing")
    yield Problem(
        "attempt-deleted",
        f'The study "{name}" existed when {witness.name} was registered, and prereg/{name}'
        f".ledger.jsonl has since been {'deleted' if is_gone else 'edited, cut or replaced'}.",
    )


def stamp_problems(
    study: Study,
    found: Found,
    authority: Path | None,
    unchecked: list[Message],
    evidence: list[str],
) -> Iterator[Problem]:
    first = study.locks[0]
    stamped = [("The plan", first.timestamp, first.digest)] if first.timestamp else []
    stamped += [
        (f"The ledger up to entry {entry.index - 1}", entry.reply, str(entry.previous))
        for entry in study.events(Stamped)
    ]
    if not first.timestamp:
        unchecked.append(message("guard.no_timestamp"))
    elif study.frozen is not first:
        unchecked.append(message("guard.amendment_not_stamped"))
    if not stamped:
        if authority:
            yield Problem("timestamp-invalid", "The study has no time-stamp from any authority.")
        return
    from evalkit._guard import timestamps

    roots = timestamps.read_authority(authority) if authority else None
    for what, reply, digest in stamped:
        try:
            stamp = timestamps.check(reply, digest, roots)
        except Damaged as damage:
            yield Problem("timestamp-invalid", f"{what} has a time-stamp, but {damage}")
            continue
        evidence.append(f"{what} was time-stamped at {stamp.time} by {stamp.signer}.")
        if reply == first.timestamp and not _seeds_follow(study, stamp.signature, found):
            yield Problem("seed-unreserved", "The seeds are not those that the time-stamp gives.")
    if not authority:
        unchecked.append(message("guard.authority_unknown"))


def _seeds_follow(study: Study, signature: bytes, found: Found) -> bool:
    """Whether each drawn seed is the next candidate, passing over only those near a taken seed."""
    first = study.locks[0]
    drawn = first.all_seeds if first.seed_origin == "time-stamp" else first.spares
    taken = set(first.all_seeds) - set(drawn)
    for name in first.studies:
        if isinstance(other := found.get(name), Study):
            taken |= held(other).keys()
    for key, record in read_declarations(study.paths.root).items():
        taken |= set(record.seeds if key in first.declarations else ())
    source, ordered = candidates(signature), sorted(taken)
    for seed in drawn:
        while (candidate := next(source)) != seed:
            if not is_near(candidate, ordered):
                return False
        ordered = sorted([*ordered, seed])
    return True
