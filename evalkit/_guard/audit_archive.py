"""Are an archive's files those that were exported, and is it the record that a paper names?"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.archive import files_in
from evalkit._guard.archive_contents import PREREGISTRATION, README, readable_path, readme
from evalkit._guard.events import (
    Abandoned,
    Acknowledged,
    Amended,
    Ended,
    Event,
    Extended,
    Stamped,
    Started,
)
from evalkit._guard.problems import Code, Problem
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._plan.snapshot import is_hidden
from evalkit._store.archive_index import (
    EXPORTS,
    FILE_LIST,
    INDEX,
    WORDING,
    ArchiveIndex,
    earlier_indexes,
)
from evalkit._store.files import content_digest, digest, file_digest
from evalkit._store.sealed import read_limited
from evalkit._text import Message, message

_SHORTEST_DIGEST = 12


def file_list(root: Path) -> dict[str, str]:
    """Return the hash of each file of an unpacked archive that its index covers."""
    return {
        name: file_digest(path)
        for name, path in files_in(root).items()
        if name not in (INDEX, FILE_LIST) and not name.startswith(f"{EXPORTS}/")
    }


@dataclass
class ArchiveAudit:
    """Collects what is found of a workspace's `studies`, or of an archive with this `index`."""

    studies: Studies
    index: ArchiveIndex | None
    problems: list[Problem] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    not_checked: list[Message] = field(default_factory=list)
    #: The index that a digest from a paper has vouched for.
    _trusted: ArchiveIndex | None = None

    def expect(self, printed: str, wanted: Sequence[Study]) -> None:
        """Compare a digest from a paper with the archive's, and with the `wanted` studies'."""
        printed = printed.strip().lower().removeprefix("sha256:")
        if len(printed) < _SHORTEST_DIGEST:
            raise InputError(
                f"Give at least the first {_SHORTEST_DIGEST} characters of the digest."
            )
        if self.index and self.index.digest.startswith(printed):
            self._trusted = self.index
            self.evidence.append("This is the expected archive digest, which covers all the files.")
            return
        for earlier in earlier_indexes(self.studies.root).values():
            if earlier.digest.startswith(printed):
                self._continues(earlier)
                return
        for study in wanted:
            if text := _recognised(study, printed):
                self.evidence.append(text)
                if self.index:
                    self.not_checked.append(message("guard.digest_of_one_study"))
                return
        text = f"{printed} is no archive digest, plan digest or ledger head of this record."
        self.problems.append(Problem("digest-differs", text))

    def _continues(self, earlier: ArchiveIndex) -> None:
        """Check that nothing of an earlier archive's record is gone, and say what was added."""
        self._trusted, whole, added = earlier, self.studies.whole, []
        asides = {key for one in whole.values() for key in one.ledger.asides}
        gone = set(earlier.asides) - asides
        lacking = ["some of its explorations or disclosures"] if gone else []
        for name, head in (earlier.related | earlier.studies).items():
            if not (head and name in whole and whole[name].ledger.reaches(head.index, head.entry)):
                lacking.append(f"the ledger of {name}, as it stood")
            elif name in earlier.with_results and not has_rows(whole[name], head.index):
                lacking.append(f"the results of {name}")
            elif later := _added(whole[name].history[head.index + 1 :]):
                added.append(f"to {name}, {later}")
        own = (whole[name] for name in earlier.studies if name in whole)
        if newer := {key for one in own for key in one.ledger.asides} - set(earlier.asides):
            added.append(f"explorations or disclosures ({len(newer)})")
        for what in lacking:
            text = f"The archive with that digest had {what}, and this record does not."
            self.problems.append(Problem("digest-differs", text))
        if self.index:
            names = {*self.index.studies, *self.index.related} - {
                *earlier.studies,
                *earlier.related,
            }
            added += (f"the study {name}" for name in sorted(names))
            self.not_checked.append(message("guard.digest_of_earlier_archive"))
        if not lacking:
            self.evidence.append(
                "This continues the record with that archive digest. Added since: "
                f"{'; '.join(added) or 'no run or amendment'}."
            )

    def check_files(self) -> None:
        """Check the archive's files against its list, and the readable ones against the ledgers."""
        assert self.index is not None
        exported = [self.studies.whole[n] for n in self.index.studies if n in self.studies.whole]
        changes = dict(self._unlisted())
        changes = dict(one for study in exported for one in self._code(study)) | changes
        if len(exported) == len(self.index.studies):
            changes = dict(self._texts(exported)) | changes
        for name, how in sorted(changes.items()):
            code: Code = "report-edited" if name.startswith("reports/") else "archive-edited"
            self.problems.append(Problem(code, f"{name} {how}."))

    def _unlisted(self) -> Iterator[tuple[str, str]]:
        root, listed = self.studies.root, None
        if self.index is None or self.index.files is None:
            return
        with suppress(OSError, ValueError, RecursionError):
            listed = json.loads(read_limited(root / FILE_LIST))
        if not isinstance(listed, dict) or digest(listed) != self.index.files:
            yield FILE_LIST, "is not the list that was exported"
            return
        found = file_list(root)
        for name in found.keys() | listed.keys():
            if name not in found:
                yield name, "is missing"
            elif name in listed and found[name] != listed[name]:
                yield name, "is not the file that was exported"
            elif name not in listed and not is_hidden(name):  # such as a file manager's .DS_Store
                yield name, "was added"

    def _code(self, study: Study) -> Iterator[tuple[str, str]]:
        assert self.index is not None
        code, is_alone = SealedCode(self.studies.root, study.lock), len(self.index.studies) == 1
        for name, pinned in code.files.items():
            place = readable_path(study, name, is_alone=is_alone) if self.index.files else name
            if (path := self.studies.root / place).is_file():
                if file_digest(path) != pinned:
                    yield place, "is not the registered file"
            elif code.path(name).is_file():
                yield place, "is missing"

    def _texts(self, exported: list[Study]) -> Iterator[tuple[str, str]]:
        """Check the README and the preregistration against a trusted index, or write them again."""
        from evalkit._guard.osf import preregistrations  # Only this check needs tomlkit.

        assert self.index is not None
        texts = {PREREGISTRATION: preregistrations(exported)}
        if self.index.files:
            texts[README] = readme(self.studies.root, exported, self.index.evalkit)
        for name, text in texts.items():
            path = self.studies.root / name
            trusted = self._trusted.texts.get(name) if self._trusted else None
            if not path.is_file():
                yield name, "is missing"
            elif file_digest(path) not in (trusted, content_digest(text.encode())):
                if self.index.wording == WORDING:
                    yield name, "is not the text that the ledger gives"
                else:
                    self.not_checked.append(message("guard.other_wording", file=name))


def _recognised(study: Study, printed: str) -> str | None:
    """Say what `printed` is, if it is a digest of the study's plan or of one of its entries."""
    if study.lock.digest.startswith(printed):
        return f"{study.name} has the expected plan digest."
    for amendment, lock in zip(study.events(Amended), study.locks, strict=False):
        if lock.digest.startswith(printed):
            later = [e for e in study.events(Amended) if e.index >= amendment.index]
            return f"{study.name} had the expected plan digest. Added since: {_added(later)}."
    for entry in study.events(Event):
        if entry.hash.startswith(printed):
            if added := _added(study.history[entry.index + (not entry.aside) :]):
                return f"{study.name} continues from that ledger head. Added since: {added}."
            return f"{study.name} has the expected ledger head, which covers its plan and results."
    return None


def _added(entries: Sequence[Event]) -> str:
    """Describe these entries of a ledger in a few words. Time-stamps add nothing to the record."""
    parts, others = [], Counter[str]()
    for entry in entries:
        match entry:
            case Extended():
                parts.append(f'an extension by {len(entry.seeds)} seeds ("{entry.reason}")')
            case Amended():
                parts.append(f'an amendment ("{entry.reason}": {"; ".join(entry.changes[:6])})')
            case Abandoned():
                parts.append(f'its abandonment ("{entry.reason}")')
            case Acknowledged():
                parts.append(f'a loss ("{entry.reason}")')
            case Ended():
                others["runs" if entry.values else "attempts that failed"] += 1
            case Started() | Stamped():
                pass
            case _:
                others[f'"{entry.event}" entries'] += 1
    return ", ".join([*parts, *(f"{what} ({count:,})" for what, count in others.items())])


def has_rows(study: Study, until: int) -> bool:
    """Whether the rows of the runs that counted by the entry `until` are there, and intact."""
    counted = (entry for entry in study.events(Ended) if entry.rows and entry.index <= until)
    paths = ((study.paths.rows(entry.run), entry.rows) for entry in counted)
    return all(path.is_file() and file_digest(path) == rows for path, rows in paths)
