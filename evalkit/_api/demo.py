"""`demo`: a whole small study, from its plan to its report."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from evalkit._analysis.findings import Findings
from evalkit._errors import GuardError, InputError
from evalkit._guard.register import register
from evalkit._plan.schema import RunConfig
from evalkit._report.write import report
from evalkit._runner.run import run
from evalkit._runner.trainers import trainer_for
from evalkit._store.files import write_atomically
from evalkit._store.workspace import StudyPaths, study_names
from evalkit._study.analyze import analyze
from evalkit._text.printing import Printed


@dataclass(frozen=True, repr=False)
class Demo(Printed):
    findings: Findings
    #: The path of the report's page.
    report: str

    def to_dict(self) -> dict[str, Any]:
        return {**self.findings.to_dict(), "report": self.report}

    def _text(self) -> str:
        return f"{self.findings}\n\nOpen the report: {self.report}"


def demo(folder: str | Path = "evalkit-demo", *, jobs: int | None = None) -> Demo:
    """Register, train and report a small NFSP study. It takes about a minute, and needs torch.

    Parameters
    ----------
    folder
        The workspace to make, or to go on in.
    jobs
        How many runs go at a time. By default one a core.

    Returns
    -------
    Demo
        The `findings`, and the path of the `report`.

    Examples
    --------
    >>> evalkit.demo("my-demo").findings.status
    'confirmatory'
    """
    trainer_for(RunConfig(algorithm="nfsp")).require_ready("cpu")
    paths = StudyPaths(Path(folder), "demo")
    plan = (files("evalkit._plan") / "demo.toml").read_text(encoding="utf-8")
    if not paths.plan.exists():
        write_atomically(paths.plan, plan)
    elif paths.plan.read_bytes().decode(errors="replace") != plan:
        # A plan that someone else wrote may hold a command, and the demo must not run it.
        text = f"{paths.plan} is not the demo's plan. Name another folder."
        if "demo" in study_names(paths.root):
            text += f" To go on with it: evalkit run demo --workspace {folder}"
        raise InputError(text)
    register(paths.plan, workspace=folder)
    if not (progress := run("demo", workspace=folder, jobs=jobs)).ok:
        raise GuardError(str(progress))
    report("demo", workspace=folder)
    return Demo(analyze("demo", workspace=folder), str(paths.report / "index.html"))
