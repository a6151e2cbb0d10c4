"""The seed registry: which seeds the workspace has reserved, used or seen."""

import hashlib
import re
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from evalkit._errors import GuardError, InputError
from evalkit._guard.events import Amended, Ended, Extended, Registered, Started
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._plan.fairness import SEED_SPACING
from evalkit._store.files import write_json
from evalkit._store.sealed import Damaged, Stored, Time, now, read_sealed, seal
from evalkit._store.upgrade import FORMATS
from evalkit._store.workspace import writing
from evalkit._text.printing import Block, Printed, listed
from evalkit._text.table import Table

MOST_DECLARED = 100_000


class Declaration(Stored):
    """Seeds whose outcomes were seen outside any study."""

    time: Time
    kind: Literal["declared", "compared"]
    reason: str
    seeds: list[int]
    hash: str


@dataclass(frozen=True)
class SeedUse:
    seed: int
    #: "reserved": no run has begun. "used": one has. "seen": its outcomes could be shown.
    state: Literal["reserved", "used", "seen"]
    #: A study's name, or what was declared.
    by: str
    #: The study's kind, "declared" or "compared".
    kind: str
    time: str


@dataclass(frozen=True, repr=False)
class SeedRegistry(Printed):
    seeds: tuple[SeedUse, ...]
    #: Seeds that a confirmatory study needed fresh and that were not, as after a merge.
    conflicts: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.conflicts

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(use) for use in self.seeds]

    def _text(self) -> str | list[Block]:
        if not self.seeds and self.ok:
            return "No seed is reserved, used or seen in this workspace."
        rows = [(u.seed, u.state, u.by, u.kind, u.time[:19] + "Z") for u in self.seeds]
        return [
            Table(("Seed", "State", "By", "Kind", "When"), rows, "r"),
            "\n".join(self.conflicts),
        ]


def seeds(
    *, workspace: str | Path = ".", declare: Iterable[int] = (), reason: str = ""
) -> SeedRegistry:
    """List every seed that the workspace has reserved, used or seen.

    Parameters
    ----------
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    declare
        Seeds that were used outside evalkit. They are recorded as seen first.
    reason
        Where the declared seeds were used.

    Returns
    -------
    SeedRegistry
        The `seeds`, each with its `state` and who holds it, and the `conflicts`: seeds that a
        confirmatory study needed fresh and that were not.

    Examples
    --------
    >>> registry = evalkit.seeds(declare=[0, 1, 42], reason="tuning, last spring")
    >>> [(use.seed, use.state) for use in registry.seeds if use.kind == "declared"]
    [(0, 'seen'), (1, 'seen'), (42, 'seen')]
    """
    root, declared = Path(workspace), list(declare)
    if declared:
        if not reason.strip():
            raise InputError("Say where these seeds were used, with --reason.")
        if not all(isinstance(seed, Integral) and seed >= 0 for seed in declared):
            raise InputError("A seed is a whole number, 0 or more.")
        _declare(root, declared, reason, "declared")
    studies, declarations = Studies(root), read_declarations(root)
    conflicts = list(map(str, studies.unreadable.values()))
    for name, study in studies.whole.items():
        conflicts += (f"{name}: {text}" for text in reuse(study, studies, declarations))
    return SeedRegistry(tuple(seed_uses(studies.whole, declarations)), tuple(conflicts))


def record_seen(workspace: Path, seeds: Iterable[int], source: str) -> None:
    """Note that an analysis without a plan has shown these seeds' outcomes."""
    if not (workspace / "prereg").is_dir():
        return
    known = {seed for record in read_declarations(workspace).values() for seed in record.seeds}
    if fresh := [seed for seed in seeds if seed >= 0 and seed not in known]:
        try:
            # A declaration is published, so it keeps no folder of an absolute path.
            names = re.sub(r"(?:(?<=^)|(?<=, ))(?:[A-Za-z]:)?[/\\](?:[^,]*[/\\])?", "", source)
            _declare(workspace, fresh, names, "compared")
        except OSError:
            return  # someone else's workspace, opened read-only


def _declare(root: Path, declared: list[int], reason: str, kind: str) -> None:
    if len(declared) > MOST_DECLARED:
        raise InputError(f"At most {MOST_DECLARED:,} seeds can be declared at a time.")
    content = {
        "time": now(),
        "kind": kind,
        "reason": reason,
        "seeds": sorted(set(map(int, declared))),
    }
    record = seal(content, FORMATS["declaration"])
    # A file of its own for each declaration, so that branches merge.
    with writing(root):
        write_json(root / "prereg" / "seeds" / f"{record['hash'][:16]}.json", record)


def read_declarations(root: Path) -> dict[str, Declaration]:
    """Read the workspace's declarations of seen seeds, keyed by their hashes."""
    try:
        records = [
            read_sealed(Declaration, path, "declaration", path.relative_to(root).as_posix())
            for path in sorted(root.glob("prereg/seeds/[!.]*.json"))
        ]
    except Damaged as damage:
        raise GuardError(f"{damage} Restore it from version control.") from None
    return {record.hash: record for record in records}


def held(study: Study) -> dict[int, str]:
    """Return every seed that a study has ever reserved, with the time when it did."""
    found: dict[int, str] = {}
    for entry in study.history:
        for seed in entry.lock.held_seeds if isinstance(entry, Registered | Amended) else ():
            found.setdefault(seed, entry.time)
        found |= dict.fromkeys(entry.seeds if isinstance(entry, Extended) else (), entry.time)
    return found


def seed_uses(
    studies: Mapping[str, Study], declarations: Mapping[str, Declaration]
) -> list[SeedUse]:
    uses = [
        SeedUse(seed, "seen", record.reason, record.kind, record.time)
        for record in declarations.values()
        for seed in record.seeds
    ]
    for name, study in studies.items():
        began = {entry.seed: entry.time for entry in reversed(study.events(Started))}
        is_over = study.is_over
        for seed, reserved in held(study).items():
            state: Any = "reserved" if seed not in began else "seen" if is_over else "used"
            uses.append(SeedUse(seed, state, name, study.plan.kind, began.get(seed, reserved)))
    return sorted(uses, key=lambda use: (use.time, use.by, use.seed))


def reuse(study: Study, studies: Studies, declarations: Mapping[str, Declaration]) -> Iterator[str]:
    """Yield a sentence for each way in which a confirmatory study's seeds were not fresh.

    Using the seeds after the study has finished is allowed.
    """
    if (frozen := study.frozen).design.kind != "confirmatory":
        return
    ours = set(frozen.all_seeds)
    claimed: dict[str, set[int]] = {}
    for seed in ours:
        for other in studies.claims.get(seed, ()):
            claimed.setdefault(other.name, set()).add(seed)
    began = min(
        (entry.index for entry in study.events(Started) if entry.seed in ours), default=None
    )
    for name, shared in sorted(claimed.items()):
        if (other := studies.whole[name]).id == study.id:
            continue
        # A later study may reuse the seeds once this one has begun or was abandoned.
        lock = next((o for o in other.locks if shared & set(o.held_seeds)), other.lock)
        seen = other.saw(lock).get(study.name)
        is_later = seen is not None and seen.study == study.id
        if seen and is_later and (study.is_abandoned or (began and began <= seen.index)):
            continue
        how = "before it" if study.came_after(other) else "on another branch"
        how = "before its first run" if is_later else how
        yield f"the seeds {listed(sorted(shared))} were also reserved by {name}, {how}."
    for name, summary in studies.summaries.items():
        earlier = (seeds for time, seeds in summary.seeds.items() if time < study.registered)
        if shared := ours & set().union(*earlier):
            yield f"the seeds {listed(sorted(shared))} were also reserved by {name}, before it."
    ends = study.events(Ended) if study.state == "finished" else []
    for key, record in declarations.items():
        in_time = record.kind == "declared" and (not ends or record.time < ends[-1].time)
        if (in_time or key in frozen.declarations) and (shared := ours & set(record.seeds)):
            yield f'the seeds {listed(sorted(shared))} are declared seen: "{record.reason}".'


def candidates(entropy: bytes) -> Iterator[int]:
    """Yield seeds that anyone can reproduce: 31 bits of the SHA-256 of `entropy` and a counter.

    They leave room below 2³¹ for trainers that add an environment's index to the seed.
    """
    for counter in count():
        block = hashlib.sha256(entropy + counter.to_bytes(8, "big")).digest()
        if SEED_SPACING <= (seed := int.from_bytes(block[:4], "big") >> 1) < 2**31 - SEED_SPACING:
            yield seed


def is_near(seed: int, ordered: list[int]) -> bool:
    """Whether `seed` is within `SEED_SPACING` of any seed in the sorted list."""
    at = bisect_left(ordered, seed)
    return any(abs(seed - other) < SEED_SPACING for other in ordered[max(at - 1, 0) : at + 1])


def draw(entropy: bytes, number: int, taken: Iterable[int]) -> list[int]:
    """Return the first `number` candidates that are far from each other and from those `taken`."""
    ordered, source = sorted(taken), candidates(entropy)
    drawn: list[int] = []
    for _ in range(100 * number + 1_000):
        if len(drawn) == number:
            return drawn
        if not is_near(seed := next(source), ordered):
            insort(ordered, seed)
            drawn.append(seed)
    raise GuardError("This workspace has run out of widely spaced seeds. Start a new one.")
