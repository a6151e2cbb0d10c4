"""Do the authority's signatures hold, and are the seeds those that the first one gives?"""

from collections.abc import Iterator
from pathlib import Path

from evalkit._guard.events import Stamped
from evalkit._guard.problems import Problem
from evalkit._guard.seeds import candidates, draw, held, is_near, read_declarations
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._store.sealed import Damaged
from evalkit._text import Message, message

_NOT_GIVEN = Problem("seed-unreserved", "The seeds are not those that the time-stamp gives.")


def stamp_problems(
    study: Study,
    studies: Studies,
    authority: Path | None,
    unchecked: list[Message],
    evidence: list[str],
) -> Iterator[Problem]:
    """Yield the time-stamps' problems, and append what they show to `evidence` and `unchecked`."""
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
    if not _origins_hold(study):
        yield _NOT_GIVEN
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
        evidence.append(
            f"{what} was time-stamped at {stamp.time} by {stamp.signer}."
            if roots
            else f"{what} has a token dated {stamp.time}. Its signer is unchecked, so anyone could "
            "have made it."
        )
        if reply != first.timestamp:
            continue
        listed = first.design.seeds.list or []
        drawn = first.planned_seeds[len(listed) :] + first.tuning_seeds
        if first.draw and first.draw.taken is not None:
            if drawn != draw(stamp.entropy, len(drawn), first.draw.taken):
                yield _NOT_GIVEN
            continue
        unchecked.append(message("guard.seeds_not_stamped"))
        is_complete = all(name in studies.whole for name in study.saw())
        if is_complete and not _seeds_follow(study, drawn, stamp.signature, studies):
            yield _NOT_GIVEN
    if not authority:
        unchecked.append(message("guard.authority_unknown"))


def _origins_hold(study: Study) -> bool:
    """Whether each lock's seeds agree with its `seed_origin`."""
    first = study.locks[0]
    origin = "chosen" if first.design.seeds.list else "time-stamp" if first.timestamp else "drawn"
    if first.seed_origin != origin or (first.draw and first.draw.origin != origin):
        return False
    return all(
        lock.seeds == lock.design.seeds.list
        if lock.design.seeds.list or lock.seed_origin == "chosen"
        else lock.seed_origin == "drawn"
        or (first.timestamp is not None and set(lock.planned_seeds) <= set(first.planned_seeds))
        for lock in study.locks
    )


def _seeds_follow(study: Study, drawn: list[int], signature: bytes, studies: Studies) -> bool:
    """Check a draw whose taken seeds are unknown, by rebuilding them from today's workspace.

    Each drawn seed must be the signature's next candidate, skipping only those near a taken seed.
    """
    first, declarations = study.locks[0], read_declarations(study.paths.root)
    taken = set(first.planned_seeds) - set(drawn)
    taken |= {seed for name in study.saw() for seed in held(studies.whole[name])}
    for key in declarations.keys() & set(first.declarations):
        taken |= set(declarations[key].seeds)
    source, ordered = candidates(signature), sorted(taken)
    for seed in drawn:
        while (candidate := next(source)) != seed:
            if not is_near(candidate, ordered):
                return False
        ordered = sorted([*ordered, seed])
    return True
