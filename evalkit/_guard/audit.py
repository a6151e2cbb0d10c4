"""The one audit behind `verify`, `run`, `analyze` and `report`.

It reads files and nothing else: it runs no code that a workspace names, and writes nothing.
"""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from evalkit._errors import GuardError
from evalkit._guard.audit_history import history_problems
from evalkit._guard.audit_plan import plan_problems
from evalkit._guard.audit_results import ResultsAudit, stored_files
from evalkit._guard.audit_stamps import stamp_problems
from evalkit._guard.events import Acknowledged
from evalkit._guard.problems import Problem, still_allowed
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.tuning import choice_problems
from evalkit._store.ledger import Head, read_head
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import StudyPaths, find_study
from evalkit._text import Message, message
from evalkit._text.printing import Printed, listed, plain

if TYPE_CHECKING:
    from evalkit._analysis.records import RelatedStudy

_MOST_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Verification(Printed):
    """Whether a study is as it was registered."""

    name: str
    problems: tuple[Problem, ...]
    not_checked: tuple[Message, ...] = ()
    digest: str | None = None
    ledger_head: str | None = None
    state: str | None = None
    #: What time-stamps and replayed runs showed.
    evidence: tuple[str, ...] = ()
    #: For each replayed run, "identical", "different" or "not comparable".
    replays: dict[str, str] = field(default_factory=dict)
    #: The workspace's other studies on the same measure, in the order in which they were seen.
    related: tuple["RelatedStudy", ...] = ()
    #: Where there are, or were, outputs of this study that its ledger does not know.
    unrecorded: tuple[str, ...] = ()
    #: Losses that were acknowledged, the error over related studies, and code that has moved on.
    notes: tuple[Message, ...] = ()
    #: For an archive, the digest that covers all of it.
    archive_digest: str | None = None
    #: For an archive of several studies, the verification of each. `problems` has theirs too.
    studies: tuple["Verification", ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            **{part.name: getattr(self, part.name) for part in fields(self)},
            "problems": tuple(self._records()),
            **{key: plain(getattr(self, key)) for key in ("not_checked", "related", "notes")},
            "studies": [one.to_dict() for one in self.studies],
            "allowed": still_allowed(self.problems, self.name),
        }

    def _records(self) -> list[dict[str, Any]]:
        return [plain(problem) for problem in self.problems]

    def describe_problems(self) -> str:
        lines = [f"{self.name} does not verify."]
        if {problem.code for problem in self.problems} == {"replay-failed"}:
            lines = [f"{self.name} passes the audit, but the replay could not be made."]
        for problem in self.problems[:_MOST_SHOWN]:
            lines.append(f"  [{problem.code}] " + problem.message.replace("\n", "\n      "))
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"  and {len(self.problems) - _MOST_SHOWN} more, which --json lists.")
        return "\n".join(lines + _section("Still allowed", still_allowed(self.problems, self.name)))

    def _text(self) -> str:
        verified = [
            f"{self.name} verifies ({self.state}).",
            f"  plan digest  {self.digest}",
            f"  ledger head  {self.ledger_head}",
        ]
        if self.studies:
            verified = [f"{self.name} verifies, with all {len(self.studies)} studies."]
        if self.archive_digest:
            verified.append(f"  archive      {self.archive_digest}")
        lines = verified if self.ok else [self.describe_problems()]
        related = ["\n      ".join(map(str, one.brief or [one.words])) for one in self.related]
        lines += _section("Evidence", self.evidence) + _section("Notes", self.notes)
        lines += _section("Outputs that the ledger does not know", _first(self.unrecorded))
        lines += _section("Other studies on the same measure", related)
        lines += _section("Not checked", self.not_checked)
        return "\n\n".join(["\n".join(lines), *map(str, self.studies)])


def _first(items: tuple[str, ...]) -> list[str]:
    rest = len(items) - _MOST_SHOWN
    if rest <= 0:
        return list(items)
    return [*items[:_MOST_SHOWN], f"and {rest:,} more, which --json lists"]


def _section(title: str, items: Any) -> list[str]:
    return [f"{title}:", *(f"  - {item}" for item in items)] if items else []


class AuditError(GuardError):
    """A study that does not verify."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification.describe_problems())
        self.details = verification.to_dict()


@dataclass(frozen=True)
class Audit:
    verification: Verification
    studies: Studies
    study: Study | None = None
    #: The rows of each counted run, from the very bytes that were checked.
    tables: dict[str, pa.Table] = field(default_factory=dict)
    #: The files of results that the ledger does not list.
    unlisted: frozenset[Path] = frozenset()
    #: The keys of the acknowledged losses that have not been restored.
    still_lost: frozenset[str] = frozenset()
    #: What the study's own records leave unchecked, on any machine.
    limits: tuple[Message, ...] = ()
    #: How many files of weights are not on this machine.
    absent_weights: int = 0

    def not_checked(self, *, weights: bool = True, replayed: bool = False) -> tuple[Message, ...]:
        """Say what the audit could not check, optionally leaving out this machine's `weights`."""
        items = list(self.limits)
        if weights and self.absent_weights:
            items.append(message("guard.weights_absent", count=self.absent_weights))
        if not replayed:
            items.append(message("guard.not_replayed"))
        return (*items, message("guard.outside_runs"))

    @property
    def others(self) -> dict[str, Study]:
        return self.studies.others(self.verification.name)

    def passed(self, tolerating: set[str] | frozenset[str] = frozenset()) -> Study:
        """Return the study. Raise `AuditError` if it has a problem whose code is not tolerated."""
        if self.study is None or any(p.code not in tolerating for p in self.verification.problems):
            raise AuditError(self.verification)
        return self.study


def audit(
    workspace: str | Path, name: str | Path, *, authority: Path | None = None, results: bool = True
) -> Audit:
    """Check a study against its lock. A cluster's worker has no results, and passes
    ``results=False``.
    """
    paths = find_study(workspace, name)
    return audit_in(Studies(paths.root), paths.name, authority=authority, results=results)


def audit_in(
    studies: Studies, name: str, *, authority: Path | None = None, results: bool = True
) -> Audit:
    """Like `audit`, but in a workspace that is already read, which several audits can share."""
    paths, study = StudyPaths(studies.root, name), studies.whole.get(name, studies.copies.get(name))
    # A running study adds to its ledger before its results, so read them in the other order.
    files, head = stored_files(paths) if results else set(), _head(paths)
    try:
        if name in studies.damaged:
            raise studies.damaged[name]
        if study is None:
            problem = Problem("not-registered", f"{paths.shown(paths.plan)} is not registered.")
            return Audit(Verification(name, (problem,)), studies)
        study.refresh()
    except Damaged as damage:
        code: Any = "lfs-pointer" if damage.code == "pointer" else f"ledger-{damage.code}"
        return Audit(Verification(name, (Problem(code, str(damage)),)), studies)
    unchecked = [message("guard.unreadable_study", name=other) for other in studies.unreadable]
    evidence: list[str] = []
    problems = [
        *plan_problems(study),
        *history_problems(study, studies),
        *stamp_problems(study, studies, authority, unchecked, evidence),
    ]
    tables, unlisted, absent_weights = {}, set(), 0
    if results:
        stored = ResultsAudit(study, files, head)
        problems += stored.problems
        tables, unlisted, absent_weights = stored.tables, stored.unlisted, stored.absent_weights
        problems += choice_problems(study, tables)
    if study.lock.by_hash:
        unchecked.append(message("guard.by_hash", files=listed(study.lock.by_hash)))
    if withheld := sorted(SealedCode(paths.root, study.lock).withheld):
        unchecked.append(message("guard.withheld", files=listed(withheld, 12)))
    if not study.is_over:
        unchecked.append(message("guard.unfinished"))
    if study.plan.own_trainers:
        unchecked.append(message("guard.own_trainer"))
    known = {loss.key for entry in study.events(Acknowledged) for loss in entry.losses}
    lost = {problem.loss.key for problem in problems if problem.loss} & known
    verification = Verification(
        name=name,
        problems=tuple(p for p in dict.fromkeys(problems) if not (p.loss and p.loss.key in lost)),
        digest=study.lock.digest,
        ledger_head=study.head,
        state=study.state,
        evidence=tuple(evidence),
    )
    audited = Audit(
        verification,
        studies,
        study,
        tables,
        frozenset(unlisted),
        frozenset(lost),
        tuple(unchecked),
        absent_weights,
    )
    return replace(audited, verification=replace(verification, not_checked=audited.not_checked()))


def _head(paths: StudyPaths) -> Head | Damaged | None:
    try:
        return read_head(paths)
    except Damaged as damage:
        return damage
