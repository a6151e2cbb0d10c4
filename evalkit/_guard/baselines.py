"""What locks record of the workspace's other studies, stored so that it does not repeat.

If every lock listed every other study, ``prereg/`` would grow with the square of their number. So
a lock lists only the studies that differ from a *baseline*, a file in ``prereg/baselines/`` that
is named by its hash. A baseline in turn lists only what differs from the one before it.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalkit._guard.lock import Lock, StudySnapshot
from evalkit._store.files import write_json
from evalkit._store.sealed import Damaged, Record, Stored, read_sealed, seal
from evalkit._store.upgrade import FORMATS

#: A lock that would list more studies than this gets a new baseline.
_MOST_IN_A_LOCK = 3


class Baseline(Stored):
    hash: str
    before: str | None
    #: None for a study of the baseline before that is no longer there.
    studies: dict[str, StudySnapshot | None]


@dataclass(frozen=True)
class Sightings:
    """The other studies that were in the workspace when a lock was made."""

    studies: dict[str, StudySnapshot]
    #: The hashes of the baselines that they were read from, and of one that is missing or edited.
    baselines: list[str]
    lost: str | None


def baseline_path(root: Path, key: str) -> Path:
    return root / "prereg" / "baselines" / f"{Path(key[:16]).name}.json"


class Baselines:
    """Reads a workspace's baselines, each once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[str | None, Sightings] = {None: Sightings({}, [], None)}

    def of(self, lock: Lock) -> Sightings:
        base = self._at(lock.baseline)
        return Sightings(base.studies | lock.studies, base.baselines, base.lost)

    def _at(self, key: str | None) -> Sightings:
        unread: list[Baseline] = []
        while key is not None and key not in self._known:
            if baseline := self._read(key):
                unread.append(baseline)
                key = baseline.before
            else:
                self._known[key] = Sightings({}, [], key)
        found = self._known[key]
        for baseline in reversed(unread):
            merged = (found.studies | baseline.studies).items()
            studies = {name: snapshot for name, snapshot in merged if snapshot}
            found = Sightings(studies, [*found.baselines, baseline.hash], found.lost)
            self._known[baseline.hash] = found
        return found

    def _read(self, key: str) -> Baseline | None:
        with suppress(OSError, Damaged):
            baseline = read_sealed(Baseline, baseline_path(self._root, key), "baseline", key)
            return baseline if baseline.hash == key else None
        return None

    def store(self, lock: Lock, newest: str | None) -> Record:
        """Return the keys by which a new lock, which lists every study, can refer to a baseline.

        That is the `newest` one, or a successor to it that is written now.
        """
        if (base := self._at(newest)).lost:
            newest, base = None, self._at(None)
        changed = {k: v.model_dump() for k, v in lock.studies.items() if base.studies.get(k) != v}
        gone = dict.fromkeys(sorted(base.studies.keys() - lock.studies.keys()))
        if len(lock.studies) <= _MOST_IN_A_LOCK:
            return {}
        if not gone and len(changed) <= _MOST_IN_A_LOCK:
            return {"baseline": newest, "studies": changed}
        record = seal({"before": newest, "studies": changed | gone}, FORMATS["baseline"])
        write_json(baseline_path(self._root, record["hash"]), record)
        return {"baseline": record["hash"], "studies": {}}
