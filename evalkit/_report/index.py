"""The page that lists a workspace's studies."""

import json
from collections.abc import Sequence
from pathlib import Path

from evalkit._guard.status import StudyStatus
from evalkit._report.page import Article, render, whole_page
from evalkit._text import LANGUAGES, message


def index_page(studies: Sequence[StudyStatus], reports: Path) -> str:
    """`reports` holds the pages written so far."""
    entries = [(study, _standing(study, reports / study.name)) for study in studies]
    articles: dict[str, Article] = {
        code: (render("index.html", entries=entries, language=code), {}) for code in LANGUAGES
    }
    return whole_page(message("report.index_title"), articles)


def _standing(study: StudyStatus, folder: Path) -> str:
    """A page is linked to only while the study passes its audit and is the one that it shows."""
    if study.state == "draft":
        return "unwritten"
    if not study.ok:
        return "failed"
    try:
        written = json.loads((folder / "findings.json").read_text(encoding="utf-8"))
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
