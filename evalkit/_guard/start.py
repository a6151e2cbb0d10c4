"""`init`: a plan to start from."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

import tomlkit

from evalkit._display.printing import Printed
from evalkit._errors import GuardError, InputError
from evalkit._guard.study import Study
from evalkit._plan.schema import Analysis, Extension
from evalkit._plan.source import read_source
from evalkit._store.files import digest, write_atomically
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import StudyPaths, find_study, plan_names


@dataclass(frozen=True, repr=False)
class Draft(Printed):
    name: str
    path: str

    def _text(self) -> str:
        return f"Wrote {self.path}. Edit it, then: evalkit check prereg/{self.name}.toml"


def init(name: str, *, workspace: str | Path = ".", from_study: str | None = None) -> Draft:
    """Write a commented plan, ``prereg/NAME.toml``, to edit and then register.

    Parameters
    ----------
    name
        The new study's name: up to 64 letters, digits, "-" and "_".
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    from_study
        A registered study. Its plan is copied as a confirmatory one, with fresh seeds.

    Returns
    -------
    Draft
        The study's `name`, and the `path` of its plan.

    Examples
    --------
    >>> evalkit.init("confirmation", from_study="example").path
    'prereg/confirmation.toml'
    """
    paths = StudyPaths(Path(workspace), name.removesuffix(".toml"))
    if paths.name in plan_names(paths.root):
        raise InputError(f'There is a study "{paths.name}" already. Choose another name.')
    if from_study is None:
        starter = (files("evalkit._plan") / "starter.toml").read_text(encoding="utf-8")
        text = Template(starter).substitute(name=paths.name)
    else:
        text = _following(find_study(workspace, from_study))
    write_atomically(paths.plan, text)
    return Draft(paths.name, str(paths.plan))


def _following(paths: StudyPaths) -> str:
    try:
        study = Study(paths)
    except Damaged as damage:
        raise GuardError(f"{damage} Only a registered study can be followed.") from None
    text = tomlkit.dumps(study.lock.plan)
    try:
        source = read_source(paths.plan, paths.shown(paths.plan))
        if digest(source.data) == digest(study.lock.plan):
            text = source.text  # with the author's comments
    except InputError:
        pass
    plan = tomlkit.parse(text)
    plan["kind"], plan["follows"] = "confirmatory", study.name
    seeds = tomlkit.table()
    seeds["count"] = len(study.lock.seeds)
    seeds["count"].comment(f"fresh ones; `evalkit power {study.name}` says how many")  # type: ignore[union-attr]
    plan["seeds"] = seeds
    by_seed = all(h.unit == "seed" for h in study.plan.hypotheses.values())
    if by_seed and not (study.plan.sequential or study.plan.extension or study.plan.arena):
        share = Extension().first_alpha / Analysis().alpha
        plan["extension"] = {"first_alpha": float(f"{share * study.plan.analysis.alpha:.3g}")}
    return tomlkit.dumps(plan)
