"""A workspace's studies, each read once, and what their locks say of one another."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evalkit._guard.baselines import Baselines
from evalkit._guard.events import Ended, Started
from evalkit._guard.lock import StudySnapshot, measure_names
from evalkit._guard.study import Study
from evalkit._store.ledger import read_head
from evalkit._store.sealed import Damaged, Stored, read_sealed
from evalkit._store.workspace import StudyPaths, study_names

SUMMARIES = "other-studies.json"


@dataclass(frozen=True)
class StudyReference:
    """A snapshot of the study `name`, as recorded in a lock of another study."""

    name: str
    snapshot: StudySnapshot
    #: None if the reference comes from a summary.
    recorded_by: Study | None
    time: str
    #: False if that study's ledger was already missing or unreadable at the time.
    was_present: bool


@dataclass(frozen=True)
class LostStudy:
    """A study that is gone from the workspace, or cannot be read."""

    name: str
    references: list[StudyReference]

    @property
    def had_run(self) -> bool:
        return any(reference.snapshot.had_run for reference in self.references)

    @property
    def first_seen(self) -> str:
        return min(reference.time for reference in self.references)

    @property
    def kind(self) -> str:
        """The study's kind. If no lock recorded it, "confirmatory" is assumed, as the safest."""
        kinds = {reference.snapshot.kind for reference in self.references} - {""}
        return "confirmatory" if not kinds else min(kinds)

    @property
    def measures(self) -> set[str] | None:
        """The study's measures, or None if no lock recorded them."""
        known = [s.snapshot.measures for s in self.references if s.snapshot.measures is not None]
        return {measure for measures in known for measure in measures} if known else None


class LostReference(Stored):
    """A lost study, as a lock of a summarised study recorded it."""

    name: str
    time: str
    snapshot: StudySnapshot


class Summary(Stored):
    """What an archive keeps of a study on other measures, in place of its ledger."""

    study: str
    #: Its seeds, by the time at which it reserved them.
    seeds: dict[str, list[int]]
    lost: list[LostReference]


class Summaries(Stored):
    studies: dict[str, Summary]


class Studies:
    """Every study in a workspace, sorted into readable ones, damaged ones and backups."""

    def __init__(self, root: Path) -> None:
        self.root, self.baselines = root, Baselines(root)
        self.whole: dict[str, Study] = {}
        self.damaged: dict[str, Damaged] = {}
        for name in study_names(root):
            try:
                self.whole[name] = Study(StudyPaths(root, name), self.baselines)
            except Damaged as damage:
                self.damaged[name] = damage
        originals = {s.id for s in self.whole.values() if s.name == s.lock.name}
        #: Backups, such as ``results/NAME_old``. They do not count as studies.
        self.copies = {
            name: self.whole.pop(name)
            for name, study in list(self.whole.items())
            if name != study.lock.name and study.id in originals
        }
        self.backups = {*self.copies, *filter(self._is_copy_of_results, self.damaged)}

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """In an archive, the studies that are there only as summaries."""
        with suppress(FileNotFoundError, Damaged):
            return read_sealed(Summaries, self.root / SUMMARIES, "summaries", SUMMARIES).studies
        return {}

    def _is_copy_of_results(self, name: str) -> bool:
        paths = StudyPaths(self.root, name)
        with suppress(Damaged):
            if not paths.ledger.exists() and (head := read_head(paths)):
                return any(s.ledger.reaches(head.index, head.entry) for s in self.whole.values())
        return False

    @property
    def newest_baseline(self) -> str | None:
        """The baseline of the latest lock that has one."""
        locks = (
            pair for s in self.whole.values() for pair in zip(s.lock_times, s.locks, strict=True)
        )
        return max(
            ((time, lock.baseline) for time, lock in locks if lock.baseline), default=("", None)
        )[1]

    def others(self, name: str) -> dict[str, Study]:
        return {key: study for key, study in self.whole.items() if key != name}

    @property
    def unreadable(self) -> dict[str, Damaged]:
        return {name: why for name, why in self.damaged.items() if name not in self.backups}

    @cached_property
    def references(self) -> dict[str, list[StudyReference]]:
        """Every snapshot in any lock, keyed by the name of the study that it describes."""
        found = defaultdict(list)
        for study in self.whole.values():
            for lock, time in zip(study.locks, study.lock_times, strict=True):
                for name, seen in study.saw(lock).items():
                    found[name].append(StudyReference(name, seen, study, time, was_present=True))
                for seen in lock.absent:
                    found[seen.name].append(StudyReference(seen.name, seen, study, time, False))
        for summary in self.summaries.values():
            for one in summary.lost:
                found[one.name].append(
                    StudyReference(one.name, one.snapshot, None, one.time, False)
                )
        return dict(found)

    def _is_summarised(self, reference: StudyReference) -> bool:
        """Whether a summary stands for the study, as none can on an exported study's measure."""
        summary, by = self.summaries.get(reference.name), reference.recorded_by
        if summary is None or summary.study != reference.snapshot.study:
            return False
        is_exported = by is not None and by.paths.lock.exists()
        theirs = measure_names(reference.snapshot.measures or ())
        return not (by and is_exported and theirs & measure_names(by.measures))

    def present(self, reference: StudyReference) -> Study | None:
        """Return the study that a reference describes, or None if it is gone."""
        study = self.whole.get(reference.name)
        if study and not reference.snapshot.study:
            # Its ledger could not be read, so only its age tells it from a later one of that name.
            return study if study.registered < reference.time else None
        return study if study and study.id == reference.snapshot.study else None

    @cached_property
    def lost(self) -> list[LostStudy]:
        found = defaultdict(list)
        for name, references in self.references.items():
            for reference in references:
                if self.present(reference) is None and not self._is_summarised(reference):
                    found[name, reference.snapshot.study].append(reference)
        return [LostStudy(name, references) for (name, _), references in sorted(found.items())]

    @cached_property
    def claims(self) -> dict[int, list[Study]]:
        """The studies that hold each seed. An abandoned study holds only the seeds that it ran."""
        found = defaultdict(list)
        for study in self.whole.values():
            seeds = {entry.seed for entry in study.events(Started)}
            for seed in seeds | set(() if study.is_abandoned else study.lock.held_seeds):
                found[seed].append(study)
        return dict(found)


def snapshot_of(study: Study) -> StudySnapshot:
    """Return the snapshot of `study` that a new lock of another study records."""
    outcomes = [entry.hash for entry in study.events(Ended) if entry.values]
    return StudySnapshot(
        study=study.id,
        **dict(study.ledger.head),
        kind=study.kind,
        measures=sorted(study.measures),
        last_outcome=outcomes[-1] if outcomes else "",
        asides=sorted(study.ledger.asides),
    )
