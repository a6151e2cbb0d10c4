"""`check`: whether a plan can be registered, what it can detect and what it will cost."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalkit._errors import GuardError, InputError, choices
from evalkit._guard.lineage import earlier_budgets, earlier_searches
from evalkit._guard.seeds import read_declarations, seed_uses
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.traces import deleted_studies
from evalkit._plan.commands import command_errors
from evalkit._plan.fairness import cautions, objections
from evalkit._plan.file_checks import file_errors
from evalkit._plan.resolve import resolve
from evalkit._plan.schema import Plan, RunConfig
from evalkit._plan.sections import game_section
from evalkit._plan.source import Source, read_source
from evalkit._plan.spaces import describe
from evalkit._plan.stopping import stopping_rule
from evalkit._stats.claims import Claim
from evalkit._stats.power import detectable_effect, sized_as
from evalkit._store.git_rules import git_hazards
from evalkit._store.workspace import StudyPaths, plan_names
from evalkit._text.numerals import duration
from evalkit._text.printing import Printed, listed


@dataclass(frozen=True)
class Budget:
    """What tuning one arm costs."""

    #: Each tuned setting's values, in words.
    space: dict[str, str]
    trials: int
    runs: int
    #: The estimated time on one core, or None if the trainer gives no estimate.
    seconds: float | None
    #: The earlier study that chose the arm's settings, if this plan does not tune it.
    tuned_in: str | None = None

    def __str__(self) -> str:
        if self.tuned_in:
            return f'tuned in "{self.tuned_in}"'
        if not self.trials:
            return "not tuned"
        cost = f"about {duration(self.seconds)}" if self.seconds else "time unknown"
        space = "; ".join(f"{name}: {values}" for name, values in self.space.items())
        return f"{self.trials:,} trials, {self.runs:,} runs, {cost} ({space})"


@dataclass(frozen=True, repr=False)
class PlanCheck(Printed):
    """A plan that can be registered."""

    plan: str
    kind: str
    arms: int
    seeds: int
    tasks: int
    runs: int
    #: The estimated time on one core, or None if the trainer gives no estimate.
    seconds: float | None
    #: For each hypothesis, the effect that it has 80% power for if no other effect is real, in
    #: standard deviations of a seed's difference. For bounded tests and wider scopes, use `power`.
    detectable: dict[str, float | None]
    warnings: tuple[str, ...]
    #: The cost of tuning each trained arm. `runs` and `seconds` include these.
    budgets: dict[str, Budget] = field(default_factory=dict)
    #: The command that tries the user's own trainer, if the plan has one and is not registered.
    smoke: str | None = None

    def to_dict(self) -> dict[str, object]:
        return {"ok": True, **super().to_dict()}

    def _text(self) -> str:
        tasks = f" × {self.tasks} tasks" if self.tasks > 1 else ""
        cost = f"about {duration(self.seconds)} on one core" if self.seconds else "time unknown"
        trials = sum(budget.runs for budget in self.budgets.values())
        tasks += f" + {trials} tuning runs" if trials else ""
        lines = [
            f"{self.plan} is a valid {self.kind} plan.",
            f"Cost: {self.arms} arms × {self.seeds} seeds{tasks} = {self.runs} runs, {cost}.",
            *(f'Tuning budget of "{arm}": {budget}.' for arm, budget in self.budgets.items()),
        ]
        alike: dict[str | None, list[str]] = {}
        for name, effect in self.detectable.items():
            size = f"{effect:.2f} standard deviations of a seed's difference" if effect else None
            alike.setdefault(size, []).append(name)
        for size, names in alike.items():
            has = "has" if len(names) == 1 else "each have"
            lines.append(
                f"{listed(names)} {has} 80% power for an effect of {size}."
                if size
                else f"{listed(names)} cannot reach 80% power."
            )
        lines += (f"Warning: {warning}" for warning in self.warnings)
        if self.smoke:
            lines.append(f"Before you register, try the trainer once, briefly: {self.smoke}")
        return "\n".join(lines)


def check(plan: str | Path, *, workspace: str | Path = ".") -> PlanCheck:
    """Validate a plan without registering it.

    Parameters
    ----------
    plan
        The plan's path, or its study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    PlanCheck
        The numbers of `arms`, `seeds`, `tasks` and `runs`, the cost in `seconds`, the effect that
        is `detectable` for each hypothesis, each arm's tuning `budgets`, and any `warnings`.

    Raises
    ------
    InputError
        With every error in the file.
    GuardError
        If the plan cannot come out both ways, or its seeds are not fresh.

    Examples
    --------
    >>> checked = evalkit.check("prereg/draft.toml")
    >>> checked.runs, checked.warnings
    (14, ())
    """
    root = Path(workspace)
    path = locate(root, plan)
    source = read_source(path, shown(root, path))
    design = resolve(source, root)
    studies = Studies(root)
    admit(design, source, studies, studies.whole.get(path.stem))
    costs = [_seconds(design, config) for config in design.run_configs]
    earlier = {arm: search.study for arm, search in earlier_searches(design, studies).items()}
    budgets = {
        arm: replace(_budget(design, arm), tuned_in=earlier.get(arm))
        for arm, configs in design.recipes.items()
        if design.tuning and not any(config.player for config in configs.values())
    }
    tuning = sum(budget.seconds or 0.0 for budget in budgets.values())
    level = stopping_rule(design).levels[design.seeds.size] / design.family
    effects = {
        name: detectable_effect(
            sized_as(design.claim(h), design.analysis.correction), design.seeds.size, level
        )
        for name, h in design.hypotheses.items()
        if (h.unit, design.claim(h).over) == ("seed", "these-tasks")
        and not _rests_on_bounds(design.claim(h))
    }
    is_in_place = path.stem in plan_names(root)
    hazards = git_hazards(StudyPaths(root, path.stem)) if is_in_place else []
    return PlanCheck(
        plan=source.name,
        kind=design.kind,
        arms=len(design.arms),
        seeds=design.seeds.size,
        tasks=len(design.task_names),
        runs=design.seeds.size * len(costs) + sum(budget.runs for budget in budgets.values()),
        seconds=None if None in costs else design.seeds.size * sum(filter(None, costs)) + tuning,
        detectable={name: size if size < float("inf") else None for name, size in effects.items()},
        warnings=(*cautions(design, source, root, earlier_budgets(design, studies)), *hazards),
        budgets=budgets,
        smoke=shlex.join(["evalkit", "smoke", source.name])
        if design.own_trainers and path.stem not in studies.whole
        else None,
    )


def _rests_on_bounds(claim: Claim) -> bool:
    """Whether its power depends on the scores' bounds, and not on their spread alone."""
    return claim.method.needs_bounds or (claim.method.robust and claim.needs_margin)


def _budget(plan: Plan, arm: str) -> Budget:
    assert plan.tuning is not None and plan.searches is not None
    trials, seeds = plan.trials(arm), plan.tuning.seeds
    costs = [_seconds(plan, config) for trial in trials for config in trial.recipes.values()]
    space = plan.searches[arm].space if trials else {}
    return Budget(
        space={name: str(describe(values)) for name, values in space.items()},
        trials=len(trials),
        runs=seeds * len(costs),
        seconds=None if None in costs else seeds * sum(filter(None, costs)),
    )


def _seconds(plan: Plan, config: RunConfig) -> float | None:
    """Estimate the time of one run on one core, if its trainer can tell."""
    return game_section().seconds(plan, config) if plan.game else None


def locate(root: Path, plan: str | Path) -> Path:
    """Find a plan by its path, relative to the workspace or the current folder, or by its study's
    name.
    """
    named = root / "prereg" / f"{Path(plan).name.removesuffix('.toml')}.toml"
    places = [root / plan, Path(plan), *([named] if Path(plan).parent == Path() else [])]
    return next((path for path in places if path.is_file()), places[-1])


def shown(root: Path, path: Path) -> str:
    """Return `path` as messages show it: relative to the workspace if it is inside."""
    inside = path.resolve().is_relative_to(root.resolve())
    return path.resolve().relative_to(root.resolve()).as_posix() if inside else str(path)


def admit(
    plan: Plan,
    source: Source,
    studies: Studies,
    before: Study | None = None,
    kept: Collection[str] = (),
) -> None:
    """Raise unless the plan may be registered or, given `before`, may amend that study.

    The patterns of files and data that are `kept` as registered need match nothing now.
    """
    root, others = studies.root, studies.others(before.name if before else "")
    missing = file_errors(plan, source, root, kept)
    if plan.follows is not None and plan.follows not in {*others, *studies.references}:
        known = choices(plan.follows, others, "registered studies")
        missing.add(("follows",), f'There is no study "{plan.follows}" to follow. {known}')
    gone = deleted_studies(studies)
    known_studies = {*others, *studies.references, *(absent.name for absent, _ in gone)}
    for name in plan.other_questions.keys() - known_studies:
        known = choices(name, sorted(others), "registered studies")
        missing.add(("other_questions", name), f'There is no study "{name}". {known}')
    missing.raise_any(InputError)
    command_errors(plan, source, root, before.plan if before else None).raise_any(InputError)
    refusals = objections(plan, source, before.plan if before else None)
    is_same_kind = before and before.plan.kind == plan.kind
    wanted = set(plan.seeds.list or ()) - set(
        before.lock.all_seeds if before and is_same_kind else ()
    )
    taken: dict[str, list[int]] = {}
    for use in seed_uses(others, read_declarations(root)) if wanted else ():
        if use.seed in wanted and (
            plan.kind == "confirmatory"
            or (use.kind == "confirmatory" and use.state != "seen" and not others[use.by].is_over)
        ):
            who = use.by if use.kind not in ("declared", "compared") else f'"{use.by}"'
            taken.setdefault(f"{use.state} by {who}", []).append(use.seed)
    if before and (tuned_on := wanted & set(before.tuning_seeds)):
        text = f"The seeds {listed(sorted(tuned_on))} are this study's tuning seeds. List others."
        refusals.add(("seeds", "list"), text)
    for absent, ran in gone if plan.kind == "confirmatory" else ():
        if wanted & ran:
            taken[f"run by {absent.name}, whose ledger is not here"] = sorted(wanted & ran)
    for how, seeds in taken.items():
        need = (
            "A confirmatory plan needs fresh ones"
            if plan.kind == "confirmatory"
            else "That confirmatory study needs them unseen"
        )
        refusals.add(
            ("seeds", "list"),
            f"The seeds {listed(seeds)} were {how}. {need}: write count = {plan.seeds.size} in "
            "place of the list.",
        )
    refusals.raise_any(GuardError)
