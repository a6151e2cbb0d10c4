"""The page that lists a workspace's studies."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._guard.audit_plan import plan_problems
from evalkit._guard.status import StudyStatus
from evalkit._guard.studies import Studies
from evalkit._report import opening
from evalkit._report.page import Article, render, whole_page
from evalkit._store.workspace import plan_names
from evalkit._text import LANGUAGES, Message, Text, message

#: Beside a study's page: what the index says of it, in each language.
ANSWERS = "answers.json"


def answers(findings: Findings) -> dict[str, Any]:
    def in_each(words: Message | None) -> dict[str, str]:
        return {code: words.text(code) for code in LANGUAGES} if words else {}

    return {
        "format": 1,
        "answer": in_each(opening.answer(findings)),
        "hypotheses": {f.id: in_each(wording.question(findings, f)) for f in findings.findings},
    }


@dataclass(frozen=True)
class _Entry:
    study: StudyStatus
    #: "confirmatory", "exploratory", "untested", "unwritten", "stale" or "failed".
    mark: str
    answer: Text = ""
    #: Each finding's id, verdict, status and hypothesis.
    verdicts: Sequence[tuple[str, str, str, Text]] = ()


def index_page(studies: Studies, reports: Path) -> str:
    """List the studies, with the answers of the pages that `reports` holds so far.

    Each page's results were audited when it was written, and are not read again here.
    """
    names = [name for name in plan_names(studies.root) if name not in studies.backups]
    entries = [_entry(_status(studies, name), reports / name) for name in names]
    articles: dict[str, Article] = {
        code: (render("index.html", entries=entries, language=code), {}) for code in LANGUAGES
    }
    return whole_page(message("report.index_title"), articles)


def _status(studies: Studies, name: str) -> StudyStatus:
    if (study := studies.whole.get(name, studies.copies.get(name))) is None:
        return StudyStatus(name, "damaged" if name in studies.damaged else "draft", ok=False)
    return StudyStatus.of(study, ok=not any(plan_problems(study)))


def _entry(study: StudyStatus, folder: Path) -> _Entry:
    if (mark := _mark(study, folder)) not in ("confirmatory", "exploratory"):
        return _Entry(study, mark)
    try:
        # A report from before this file existed has its verdicts alone.
        said = _read(folder / ANSWERS) if (folder / ANSWERS).is_file() else {}
        verdicts = [
            (f["id"], f["verdict"], f["status"], said.get("hypotheses", {}).get(f["id"], ""))
            for f in _read(folder / "findings.json")["findings"]
        ]
        return _Entry(study, mark, said.get("answer", ""), verdicts)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return _Entry(study, "unwritten")


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _mark(study: StudyStatus, folder: Path) -> str:
    """A page is linked to only while the study's plan is intact, and is the one that it shows."""
    if study.state == "draft":
        return "unwritten"
    if not study.ok:
        return "failed"
    try:
        written = _read(folder / "findings.json")
        digest, status, tested = written["digest"], written["status"], bool(written["findings"])
    except (OSError, ValueError, KeyError, TypeError):
        return "unwritten"
    if not (folder / "index.html").is_file():
        return "unwritten"
    if digest != study.digest:
        return "stale"
    if not tested:
        return "untested"
    if status != "confirmatory":
        return "exploratory"
    return "confirmatory" if (study.kind, study.state) == ("confirmatory", "finished") else "stale"
