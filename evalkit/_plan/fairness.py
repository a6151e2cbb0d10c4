"""Whether a valid plan can come out both ways, and what else its author should know."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from evalkit._plan.commands import command_mistakes
from evalkit._plan.errors import PlanErrors
from evalkit._plan.local_code import local_files
from evalkit._plan.pinned import matching
from evalkit._plan.schema import MOST_SEEDS, Plan, RunConfig
from evalkit._plan.source import Source
from evalkit._plan.stopping import stopping_rule
from evalkit._plan.tuning import tuning_cautions
from evalkit._stats.claims import seeds_to_reach, smallest_p
from evalkit._text.printing import listed as first_few

#: Fresh seeds are at least this far apart.
SEED_SPACING = 10_000
_MAX_T_NEEDS_FEWER = ' Or set correction = "max-t", which needs fewer.'


def objections(plan: Plan, source: Source) -> PlanErrors:
    """Return the errors of a plan whose outcome is fixed before any run."""
    errors, levels = PlanErrors(source), stopping_rule(plan).levels
    for name, hypothesis in plan.hypotheses.items():
        recipes = [plan.recipes[arm] for arm in hypothesis.arms]
        tasks = hypothesis.tasks or plan.task_names
        made = [[_made_by(plan, by_task[task]) for task in tasks] for by_task in recipes]
        sides = [(one, plan.trials(arm)) for one, arm in zip(made, hypothesis.arms, strict=True)]
        is_same = len(sides) > 1 and all(side == sides[0] for side in sides)
        if is_same and not plan.own_trainers:
            errors.add(
                ("arms", hypothesis.arms[0]),
                f'{name} compares "{hypothesis.arms[0]}" with "{hypothesis.arms[1]}", which have '
                "the same settings: on shared seeds every difference is zero. Change a setting "
                "in one of them.",
            )
        # A pilot is there to show the spread, and need decide nothing.
        if hypothesis.unit == "deal" or (plan.kind == "pilot" and plan.seeds.size > 1):
            continue
        claim = plan.claim(hypothesis)
        for seeds, alpha in levels.items():
            # Under max-T, a hypothesis that all seeds agree on can keep its own smallest p.
            level = alpha if plan.analysis.correction == "max-t" else alpha / plan.family
            least = smallest_p(claim, seeds, seeds, hypothesis.value) if seeds > 1 else 1.0
            if least <= level:
                continue
            early = seeds < plan.seeds.size
            enough = seeds_to_reach(claim, level, hypothesis.value) or MOST_SEEDS + 1
            shared = (
                f" (alpha shared by {len(plan.hypotheses)} hypotheses)" if level < alpha else ""
            )
            errors.add(
                ("sequential", "looks") if early else ("seeds", "count"),
                f"{name} cannot come out both ways: with {seeds} seeds the {claim.test} test's "
                f"smallest p is {least:.3g}, and it must reach {level:.3g}{shared}. "
                + ("Look later or less often: that level needs" if early else "Use at least")
                + f" {enough} seeds."
                + (_MAX_T_NEEDS_FEWER if least <= alpha and len(levels) == 1 else ""),
            )
    return errors


def _made_by(plan: Plan, recipe: RunConfig) -> object:
    return plan.players[recipe.player] if recipe.player else (recipe.algorithm, recipe.settings)


def _doubtful_verdicts(plan: Plan) -> Iterator[tuple[tuple[str, ...], str]]:
    unguarded: dict[str, list[str]] = {}
    for name, hypothesis in plan.hypotheses.items():
        claim, metric = plan.claim(hypothesis), plan.metrics[hypothesis.metric]
        place, series = ("hypotheses", name), plan.series[metric.measure]
        if claim.smallest_effect and not claim.method.needs_bounds and hypothesis.unit == "seed":
            bounds = "" if metric.bounds or series.built_in else ", with the metric's bounds,"
            unguarded.setdefault(bounds, []).append(name)
        is_raw = not (plan.references or metric.references or metric.summary == "steps-to")
        is_raw = is_raw and claim.aggregate != "probability-of-improvement" and not series.built_in
        if is_raw and len(hypothesis.tasks or plan.tasks) > 1:
            yield (
                place,
                f"{name} averages raw scores over tasks, so the task with the largest scale "
                'decides. Give each task a reference, or the metric references = "minmax".',
            )
    is_max_t = plan.analysis.correction == "max-t"  # which refuses the bounded test
    for bounds, names in unguarded.items():
        rate = 1 - plan.analysis.alpha ** (1 / plan.seeds.size)
        remedy = "" if is_max_t else f' test = "bounded"{bounds} allows for that.'
        yield (
            ("hypotheses", names[0], "test"),
            f"{first_few(names)} can find that there is no difference, but {plan.seeds.size} seeds "
            f"still allow a failure rate of {rate:.0%}.{remedy}",
        )
    for name, metric in plan.metrics.items() if plan.failures.diverged != "fail" else ():
        if metric.better is None and metric.summary != "steps-to":
            yield (
                ("metrics", name, "worst"),
                f'{name} has no "better", so higher counts as better: the verdict is withheld if '
                'a finished run scores below "worst".',
            )


def cautions(plan: Plan, source: Source, root: Path) -> list[str]:
    """Return warnings about what is allowed, but is more often a mistake than not."""
    errors = PlanErrors(source)
    listed = sorted(plan.seeds.list or ())
    if plan.own_trainers and (close := [(a, b) for a, b in pairwise(listed) if b - a < 1_000]):
        errors.add(
            ("seeds", "list"),
            f"The seeds {close[0][0]} and {close[0][1]} are close. Vectorised environments add "
            'their index to the seed, so such runs can share random streams. Use "count".',
        )
    pinned = {path for pattern in plan.pinned for path in matching(root, pattern)}
    if loose := [f'"{name}"' for name in local_files(plan, root) if name not in pinned]:
        names = f"{first_few(loose, 12)} {'is' if len(loose) == 1 else 'are'}"
        errors.add(("train", "files"), f'{names} not in "files": edits would not show.')
    for place, text, _ in command_mistakes(plan, source, root):
        errors.add(place, text)
    for (arm, task), trainer in plan.own_trainers.items():
        command = trainer.command or []
        if command and not any("{seed}" in argument for argument in command):
            errors.add(("train", "command"), "The command has no {seed}: no run is told its seed.")
        if plan.recipes[arm][task].length is None:
            errors.add(("train",), 'With no "steps", the plan does not fix how long a run is.')
    for name, agent in plan.players.items():
        if ":" in agent.player and not agent.files:
            errors.add(("agents", name), f'{name} has no "files": edits to it would not show.')
    for place, text in (*_doubtful_verdicts(plan), *tuning_cautions(plan)):
        errors.add(place, text)
    return errors.lines()
