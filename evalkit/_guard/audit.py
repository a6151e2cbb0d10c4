"""The one audit behind `verify`, `run`, `analyze` and `report`.

It reads files and nothing else: it runs no code that a workspace names, and writes nothing.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from evalkit._display.printing import Printed
from evalkit._errors import GuardError
from evalkit._guard.audit_history import history_problems, stamp_problems
from evalkit._guard.audit_plan import plan_problems
from evalkit._guard.audit_results import ResultsAudit, stored_files
from evalkit._guard.problems import Problem, still_allowed
from evalkit._guard.study import Study, read_studies
from evalkit._store.ledger import Head, read_head
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import StudyPaths, find_study, study_names
from evalkit._text import Message, message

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

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            **asdict(self),
            "not_checked": [str(item) for item in self.not_checked],
            "allowed": still_allowed(self.problems, self.name),
        }

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(problem) for problem in self.problems]

    def complaint(self) -> str:
        lines = [f"{self.name} does not verify."]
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
        lines = verified if self.ok else [self.complaint()]
        lines += _section("Evidence", self.evidence) + _section("Not checked", self.not_checked)
        return "\n".join(lines)


def _section(title: str, items: Any) -> list[str]:
    return [f"{title}:", *(f"  - {item}" for item in items)] if items else []


class AuditError(GuardError):
    """A study that does not verify."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(verification.complaint())
        self.details = verification.to_dict()


@dataclass(frozen=True)
class Audit:
    verification: Verification
    study: Study | None = None
    others: dict[str, Study] = field(default_factory=dict)
    #: The rows of each counted run, from the very bytes that were checked.
    tables: dict[str, pa.Table] = field(default_factory=dict)

    def passed(self, tolerating: set[str] | frozenset[str] = frozenset()) -> Study:
        """The study, or an `AuditError`."""
        if self.study is None or any(p.code not in tolerating for p in self.verification.problems):
            raise AuditError(self.verification)
        return self.study


def audit(
    workspace: str | Path, name: str | Path, *, authority: Path | None = None, results: bool = True
) -> Audit:
    """Check a study against its lock. A cluster's worker has no `results` to check."""
    paths = find_study(workspace, name)
    if paths.name not in study_names(paths.root):
        problem = Problem("not-registered", f"{paths.shown(paths.plan)} is not registered.")
        return Audit(Verification(paths.name, (problem,)))
    # A running study adds to its ledger before its results, so read them in the other order.
    files, head = stored_files(paths), _head(paths)
    found = read_studies(paths.root, without=paths.name)
    try:
        study = Study(paths)
    except Damaged as damage:
        code: Any = f"ledger-{damage.code}"
        return Audit(Verification(paths.name, (Problem(code, str(damage)),)))
    unchecked: list[Message] = []
    evidence: list[str] = []
    problems = [
        *plan_problems(study),
        *history_problems(study, found, unchecked),
        *stamp_problems(study, found, authority, unchecked, evidence),
    ]
    tables = {}
    if results:
        stored = ResultsAudit(study, files, head)
        problems += stored.problems
        unchecked += stored.unchecked
        tables = stored.tables
    if not study.is_over:
        unchecked.append(message("guard.unfinished"))
    if any(recipe.own for recipe in study.plan.all_recipes):
        unchecked.append(message("guard.own_trainer"))
    unchecked += [message("guard.not_replayed"), message("guard.outside_runs")]
    verification = Verification(
        name=paths.name,
        problems=tuple(dict.fromkeys(problems)),
        not_checked=tuple(unchecked),
        digest=study.lock.digest,
        ledger_head=study.head,
        state=study.state,
        evidence=tuple(evidence),
    )
    others = {key: other for key, other in found.items() if isinstance(other, Study)}
    return Audit(verification, study, others, tables)


def _head(paths: StudyPaths) -> Head | Damaged | None:
    try:
        return read_head(paths)
    except Damaged as damage:
        return damage
