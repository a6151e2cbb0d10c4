"""Whether a valid plan can come out both ways, and what else its author should know."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from evalkit._plan.commands import command_mistakes
from evalkit._plan.errors import PlanErrors
from evalkit._plan.file_checks import file_cautions
from evalkit._plan.placeholders import uses
from evalkit._plan.schema import MOST_SEEDS, Plan, RunConfig
from evalkit._plan.source import Place, Source
from evalkit._plan.stopping import stopping_rule
from evalkit._plan.tuning import tuning_cautions
from evalkit._stats.claims import DEFAULT_TEST, margin_needs, seeds_to_reach, smallest_p
from evalkit._text.printing import listed as first_few

#: Fresh seeds are at least this far apart.
SEED_SPACING = 10_000
_MAX_T_NEEDS_FEWER = ' Or set correction = "max-t", which needs fewer.'
_NO_SEED = (
    "The command has no {seed}. A trainer that falls back on a seed of its own would repeat one "
    "run, and the copies would count as independent. Pass {seed} to it."
)


def objections(plan: Plan, source: Source, registered: Plan | None = None) -> PlanErrors:
    """Return the errors of a plan whose outcome is fixed before any run."""
    errors, levels = PlanErrors(source), stopping_rule(plan).levels
    for place, text in _unsupported_claims(plan, registered):
        errors.add(place, text)
    for name, hypothesis in plan.hypotheses.items():
        recipes = [plan.recipes[arm] for arm in hypothesis.arms]
        tasks = hypothesis.tasks or plan.task_names
        made = [[_made_by(plan, by_task[task]) for task in tasks] for by_task in recipes]
        sides = [(one, plan.trials(arm)) for one, arm in zip(made, hypothesis.arms, strict=True)]
        is_same = len(sides) > 1 and all(side == sides[0] for side in sides)
        if is_same and not any(by_task[task].own for by_task in recipes for task in tasks):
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
            least = smallest_p(claim, seeds, seeds, hypothesis.value)
            if seeds == 1 and claim.over == "these-tasks":
                least = 1.0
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


def _unsupported_claims(plan: Plan, registered: Plan | None) -> Iterator[tuple[Place, str]]:
    """Yield the claims that no results could support, and scores that may not be pooled."""
    for name, hypothesis in plan.hypotheses.items():
        if (claim := plan.claim(hypothesis)).needs_margin and not claim.can_show_margin:
            yield (
                ("hypotheses", name, "direction"),
                f'{name} can never be shown "{claim.direction}" in the {claim.aggregate}: '
                + margin_needs(claim),
            )
    is_known = registered and registered.kind == plan.kind and _lacks_seed(registered)
    if plan.kind == "confirmatory" and _lacks_seed(plan) and not is_known:
        yield ("train", "command"), _NO_SEED
    for name, metric in plan.metrics.items():
        is_kept = registered and registered.metrics.get(name) == metric
        is_logged = metric.chosen_on and not plan.series[metric.measure].built_in
        if is_logged and not is_kept and metric.logged().choice_is_doubtful:
            yield (
                ("metrics", name, "chosen_on"),
                f'{name} takes the checkpoint where "{metric.chosen_on}" is best. Say which way '
                'that is, with chosen_better = "lower" or "higher".',
            )
    for name in pooled_metrics(plan):
        # A study that registered such a metric on these tasks keeps it.
        is_kept = registered and name in pooled_metrics(registered)
        if not is_kept and not plan.metric(name).has_common_scale:
            yield (
                ("metrics", name),
                f"{name} pools raw scores over tasks, so the task with the largest scale would "
                'decide. Give each task a reference, or give the metric references = "minmax". If '
                'the tasks already share a scale, write references = "none".',
            )


def _lacks_seed(plan: Plan) -> bool:
    commands = (own for own in plan.own_trainers.values() if own.command)
    is_told = all(uses(own, "seed") or uses(own, "seeds") for own in commands)
    return plan.seeds.size > 1 and not is_told


def pooled_metrics(plan: Plan) -> list[str]:
    """Return the logged metrics whose scores are averaged over several tasks."""
    if len(plan.tasks) < 2:
        return []
    pooled = plan.metrics.keys() - {h.metric for h in plan.hypotheses.values()}
    pooled |= {
        h.metric
        for h in plan.hypotheses.values()
        if len(h.tasks) != 1 and h.aggregate != "probability-of-improvement"
    }
    if plan.tuning and not plan.tuning.per_task:
        pooled.add(plan.tuning.metric)
    return [name for name in sorted(pooled) if not plan.series[plan.metrics[name].measure].built_in]


def _doubtful_verdicts(plan: Plan) -> Iterator[tuple[Place, str]]:
    level = stopping_rule(plan).levels[plan.seeds.size] / plan.family
    never: dict[str, list[str]] = {}
    for name, hypothesis in plan.hypotheses.items():
        claim = plan.claim(hypothesis)
        if not claim.smallest_effect or hypothesis.unit != "seed" or claim.method.needs_bounds:
            continue
        within = replace(claim, direction="equivalent", one_sided=False)
        if not claim.method.robust:
            rate = 1 - plan.analysis.alpha ** (1 / plan.seeds.size)
            why = (
                f"can find that there is no difference, but {plan.seeds.size} seeds still allow a "
                f'failure rate of {rate:.0%}. The default test, "{DEFAULT_TEST}", allows for that.'
            )
        elif claim.needs_margin:
            continue
        elif not claim.can_show_margin:
            why = f'can never come out "negligible": {margin_needs(claim)}'
        elif smallest_p(within, plan.seeds.size, value=hypothesis.value) > level:
            seeds = seeds_to_reach(within, level, hypothesis.value)
            why = f'cannot come out "negligible" with {plan.seeds.size} seeds, as a rare failure '
            why += f"could not be ruled out. That takes {seeds or 'over 10,000'} seeds or more."
        else:
            continue
        never.setdefault(why, []).append(name)
    for why, names in never.items():
        yield ("hypotheses", names[0], "smallest_effect"), f"{first_few(names)} {why}"
    for name, metric in (
        plan.metrics.items() if plan.failures.diverged in ("worst", "spare") else ()
    ):
        if metric.better is None and metric.summary != "steps-to":
            yield (
                ("metrics", name, "worst"),
                f'{name} has no "better", so higher counts as better: the verdict is withheld if '
                'a finished run scores below "worst".',
            )


def cautions(plan: Plan, source: Source, root: Path, tuned: Mapping[str, int]) -> list[str]:
    """Return warnings about what is allowed, but is more often a mistake than not.

    `tuned` has the arms' tuning runs in the studies that the plan follows.
    """
    errors = PlanErrors(source)
    listed = sorted(plan.seeds.list or ())
    if plan.own_trainers and (close := [(a, b) for a, b in pairwise(listed) if b - a < 1_000]):
        errors.add(
            ("seeds", "list"),
            f"The seeds {close[0][0]} and {close[0][1]} are close. Vectorised environments add "
            'their index to the seed, so such runs can share random streams. Use "count".',
        )
    for place, text in file_cautions(plan, source, root):
        errors.add(place, text)
    for place, text, _ in command_mistakes(plan, source, root):
        errors.add(place, text)
    if _lacks_seed(plan):
        errors.add(("train", "command"), _NO_SEED)
    for arm, task in plan.own_trainers:
        if plan.recipes[arm][task].length is None and not plan.has_items:
            errors.add(("train",), 'With no "steps", the plan does not fix how long a run is.')
    for place, text in (*_doubtful_verdicts(plan), *tuning_cautions(plan, tuned)):
        errors.add(place, text)
    return errors.lines()
