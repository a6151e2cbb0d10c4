"""`init`: a plan to start from."""

import json
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from evalkit._errors import GuardError, InputError, choices
from evalkit._guard.study import Study
from evalkit._plan.hypotheses import Analysis
from evalkit._plan.run_configs import merge
from evalkit._plan.schema import Extension, Plan
from evalkit._plan.source import read_source
from evalkit._plan.spaces import nested
from evalkit._plan.templates import TEMPLATES
from evalkit._store.files import digest, write_atomically
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import StudyPaths, find_study, plan_names
from evalkit._text.printing import Printed

_HEAD = """\
# Edit this plan, then:  evalkit check prereg/{name}.toml
#                        evalkit register prereg/{name}.toml
# After that only comments and layout can change without an amendment. docs/plan.md has every key.

"""
#: With fewer seeds than this, a two-sided sign-flip test cannot reach 0.05.
_FEWEST_SEEDS = 6
#: How many seeds a draft gets when it follows a pilot with too few.
_USUAL_SEEDS = 10


@dataclass(frozen=True, repr=False)
class Draft(Printed):
    name: str
    path: str
    #: What else was written, or carried over.
    notes: tuple[str, ...] = ()

    def _text(self) -> str:
        wrote = f"Wrote {self.path}. Edit it, then: evalkit check prereg/{self.name}.toml"
        return "\n".join([*self.notes, wrote])


def init(
    name: str,
    *,
    workspace: str | Path = ".",
    from_study: str | None = None,
    template: str | None = None,
) -> Draft:
    """Write a commented plan, ``prereg/NAME.toml``, to edit and then register.

    Parameters
    ----------
    name
        The new study's name: up to 64 letters, digits, "-" and "_".
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    from_study
        A registered study. Its plan is copied as a confirmatory one, with fresh seeds. If it has
        tuned, the chosen settings take the place of its searches.
    template
        A design: ``"tuned"`` for two methods, ``"ablation"``, ``"sweep"`` or ``"own-trainer"``.
        The last also writes a small ``train.py``, unless there is one.

    Returns
    -------
    Draft
        The study's `name`, the `path` of its plan, and `notes` on what else was done.

    Examples
    --------
    >>> evalkit.init("confirmation", from_study="example").path
    'prereg/confirmation.toml'
    >>> evalkit.check(evalkit.init("rates", template="sweep").name).arms
    6
    """
    paths = StudyPaths(Path(workspace), name.removesuffix(".toml"))
    if paths.name in plan_names(paths.root):
        raise InputError(f'There is a study "{paths.name}" already. Choose another name.')
    if from_study is None:
        text, notes = _from_template(paths, template or "starter")
    elif template is None:
        text, notes = _following(find_study(workspace, from_study))
    else:
        raise InputError("Give --from or --template, not both.")
    write_atomically(paths.plan, text)
    return Draft(paths.name, str(paths.plan), tuple(notes))


def _from_template(paths: StudyPaths, template: str) -> tuple[str, list[str]]:
    if template not in TEMPLATES:
        valid = choices(template, TEMPLATES, "templates")
        raise InputError(f'There is no template "{template}". {valid}')
    folder, notes = files("evalkit._plan.templates"), []
    if template == "own-trainer" and (script := paths.root / "train.py").exists():
        notes.append("Your train.py is untouched: fit the plan's command and measure to it.")
    elif template == "own-trainer":
        write_atomically(script, (folder / "train.py").read_text(encoding="utf-8"))
        notes.append(
            f"Wrote {script}, a small trainer to replace with your own. In git, add it first."
        )
    text = (folder / f"{template}.toml").read_text(encoding="utf-8")
    return _HEAD.format(name=paths.name) + text, notes


def _following(paths: StudyPaths) -> tuple[str, list[str]]:
    """Return the text of a confirmatory plan that follows a registered study, and notes on it."""
    try:
        study = Study(paths)
    except Damaged as damage:
        raise GuardError(f"{damage} Only a registered study can be followed.") from None
    text, design = tomlkit.dumps(study.lock.plan), study.plan
    try:
        source = read_source(paths.plan, paths.shown(paths.plan))
        if digest(source.data) == digest(study.lock.plan):
            text = source.text  # with the author's comments
    except InputError:
        pass
    plan: Any = tomlkit.parse(text)
    notes = []
    if design.tuning and study.lock.unchosen:
        notes.append(f"{study.name} has chosen no settings, so the new plan tunes again.")
    elif design.tuning:
        plan, notes = _with_choices(study, plan)
    plan["kind"], plan["follows"] = "confirmatory", study.name
    seeds: Any = tomlkit.table()
    is_small = design.kind == "pilot" and len(study.lock.seeds) < _FEWEST_SEEDS
    seeds["count"] = _USUAL_SEEDS if is_small else len(study.lock.seeds)
    seeds["count"].comment(f"fresh ones; `evalkit power {study.name}` says how many")
    plan["seeds"] = seeds
    if not (design.hypotheses or design.arena):
        plan["hypotheses"] = _first_hypothesis(design)
        notes.append(f"{study.name} had no hypothesis, so H1 is only a guess at yours.")
    by_seed = all(h.unit == "seed" for h in design.hypotheses.values())
    has_rule = design.sequential or design.extension or design.analysis.correction == "max-t"
    if by_seed and not (has_rule or design.arena):
        share = Extension().first_alpha / Analysis().alpha
        alpha, first = design.analysis.alpha, float(f"{share * design.analysis.alpha:.3g}")
        plan["extension"] = {"first_alpha": first}
        notes.append(
            f"It adds [extension], so that seeds can be added later. That lowers the planned "
            f"test's alpha from {alpha:g} to {first:g}. Remove the table to keep {alpha:g}."
        )
    return tomlkit.dumps(plan), notes


def _first_hypothesis(plan: Plan) -> dict[str, Any]:
    first, *others = plan.arms
    arms = (
        {"treatment": others[0], "control": first} if others else {"treatment": first, "value": 0}
    )
    return {"H1": {"metric": next(iter(plan.metrics)), **arms}}


def _with_choices(study: Study, written: Any) -> tuple[Any, list[str]]:
    """Return the plan with its searches replaced by the chosen settings, and notes on them."""
    plan, notes, overrides = study.plan, [], []
    wanted = written.unwrap()
    del wanted["tuning"]
    for table in (wanted.get("train", {}), *wanted.get("arms", {}).values()):
        table.pop("tune", None)
    groups = []
    for arm, tasks in plan.tuned_groups:
        # A task that an amendment added has a choice of its own.
        is_shared = len({study.lock.chosen(arm, task) for task in tasks}) == 1
        groups += [(arm, tasks)] if is_shared else [(arm, [task]) for task in tasks]
    for arm, tasks in groups:
        settings = plan.trials(arm)[study.lock.chosen(arm, tasks[0]) or 0].settings
        task = {"task": tasks[0]} if len(tasks) < len(plan.tasks) else {}
        if task or plan.crossing:
            overrides.append({"arm": arm, **task, **nested(settings)})
        else:
            wanted["arms"][arm] = merge(wanted["arms"][arm], nested(settings))
        shown = ", ".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
        where = f" on {tasks[0]}" if task else ""
        notes.append(f'"{arm}" has its chosen settings{where}: {shown}.')
    if overrides:
        wanted["overrides"] = [*wanted.get("overrides", []), *overrides]
    # The author's comments are kept where the edit can be made in place.
    with suppress(TOMLKitError, ValueError, LookupError):
        _edit(written, wanted)
        if tomllib.loads(text := tomlkit.dumps(written)) == wanted:
            return tomlkit.parse(text), notes
    return tomlkit.parse(tomlkit.dumps(wanted)), notes


def _edit(table: Any, wanted: dict[str, Any]) -> None:
    """Change a TOML document in place until it equals `wanted`, keeping its comments."""
    for key in [key for key in table if key not in wanted]:
        del table[key]
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _edit(table[key], value)
        elif key not in table or table[key] != value:
            table[key] = value
