"""`status`: how far each study is. It shows progress, and never an outcome."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evalkit._guard.audit import audit_in
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._store.workspace import find_study, plan_names
from evalkit._text import Text, in_language
from evalkit._text.printing import Printed
from evalkit._text.table import Table


@dataclass(frozen=True)
class StudyStatus:
    name: str
    #: "draft", "registered", "running", "finished", "failed", "abandoned" or "damaged".
    state: str
    #: Whether the study verifies.
    ok: bool
    title: Text = ""
    kind: str = ""
    done: int = 0
    runs: int = 0
    registered: str = ""
    digest: str = ""

    @classmethod
    def of(cls, study: Study, *, ok: bool) -> "StudyStatus":
        sample = study.sample()
        return cls(
            name=study.name,
            state=study.state,
            ok=ok,
            title=study.plan.title,
            kind=study.plan.kind,
            done=sample.done,
            runs=sample.runs,
            registered=study.registered,
            digest=study.lock.digest,
        )


@dataclass(frozen=True, repr=False)
class Overview(Printed):
    studies: tuple[StudyStatus, ...]

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(study) for study in self.studies]

    def _text(self) -> str | list[Table]:
        if not self.studies:
            return "There is no study here. Start one: evalkit init NAME"
        rows = [
            (
                study.name,
                study.kind,
                study.state,
                f"{study.done} of {study.runs}" if study.runs else "",
                "" if study.state == "draft" else "yes" if study.ok else "NO",
                in_language(study.title),
            )
            for study in self.studies
        ]
        return [Table(("Study", "Kind", "State", "Runs", "Verifies", "Title"), rows)]


def status(name: str | Path | None = None, *, workspace: str | Path = ".") -> Overview:
    """Say how far each study is, and whether it verifies. No outcome is shown.

    Parameters
    ----------
    name
        One study. By default, all in the workspace.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    Overview
        Its `studies`, each with its `state`, `done` of its `runs`, and `ok`.

    Examples
    --------
    >>> [(study.name, study.state) for study in evalkit.status().studies]
    [('draft', 'draft'), ('example', 'finished')]
    """
    studies = Studies(Path(workspace))
    everything = [each for each in plan_names(studies.root) if each not in studies.backups]
    names = [find_study(workspace, name).name] if name else everything
    return Overview(tuple(_status(studies, name) for name in names))


def _status(studies: Studies, name: str) -> StudyStatus:
    audited = audit_in(studies, name)
    study, verification = audited.study, audited.verification
    if study is None:
        is_draft = verification.problems[0].code == "not-registered"
        return StudyStatus(name, "draft" if is_draft else "damaged", ok=False)
    return StudyStatus.of(study, ok=verification.ok)
