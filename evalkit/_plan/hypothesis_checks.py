"""Checks of a plan's metrics and hypotheses against the rest of the plan.

The plan may be incomplete here: a part that did not parse is None.
"""

from collections.abc import Iterator

from evalkit._analysis.metric import SUMMARY_SETTINGS
from evalkit._plan.errors import PlanErrors
from evalkit._plan.hypotheses import Hypothesis, MetricSpec
from evalkit._plan.schema import Plan, RunConfig
from evalkit._stats.claims import FEWEST_TASKS, Claim, validate_claim, validate_max_t
from evalkit._stats.weights import validate_weights


def check_hypotheses(plan: Plan, errors: PlanErrors) -> None:
    for name, metric in plan.metrics.items():
        for key, text in metric_errors(metric) if metric else ():
            errors.add(("metrics", name, key), f"{name}: {text}")
        for key, text in _scale_errors(plan, metric) if metric else ():
            errors.add(("metrics", name, key), f"{name}: {text}")
        if metric and plan.has_items and (problem := _item_error(plan, name, metric)):
            errors.add(("metrics", name, "repeats"), f"{name}: {problem}")
    for name, hypothesis in plan.hypotheses.items():
        if hypothesis and (metric := plan.metrics[hypothesis.metric]):
            for key, text in hypothesis_errors(plan, hypothesis, metric):
                errors.add(("hypotheses", name, key), f"{name}: {text}")
            is_wider = hypothesis.over == "similar-tasks" or metric.repeats
            if is_wider and (why := _staging_error(plan)):
                errors.add(("hypotheses", name, "over"), f"{name}: {why}")
    if plan.analysis and plan.analysis.correction == "max-t":
        for text in _max_t_errors(plan):
            errors.add(("analysis", "correction"), text)


def _item_error(plan: Plan, name: str, metric: MetricSpec) -> str | None:
    if metric.repeats is None:
        return 'the runs log items, so every metric needs "repeats". Add repeats = "mean".'
    if plan.game:
        return '"repeats" is for the log of your own evaluation, not for a game. Remove it.'
    if any(trainer.seeds_per_process for trainer in plan.own_trainers.values()):
        return 'an evaluation runs one seed at a time. Remove "seeds_per_process".'
    if metric.summary not in ("final", "at"):
        return 'items are scored at one step. Use the summary "final" or "at".'
    if plan.tuning and plan.tuning.metric == name and metric.repeats != "mean":
        return 'tuning takes the mean over items. Tune on a metric with repeats = "mean".'
    if plan.references and metric.worst is not None:
        return (
            '"worst" is an item\'s logged score, which reference scores would rescale. Remove one.'
        )
    return None


def _staging_error(plan: Plan) -> str | None:
    """Return why the plan's design cannot test a claim about similar tasks or items."""
    if plan.sequential or plan.extension:
        table = "sequential" if plan.sequential else "extension"
        return f"all seeds share the tasks or items, so they take one look. Remove [{table}]."
    if plan.analysis and plan.analysis.correction == "max-t":
        return '"max-t" flips the signs of seeds, and cannot sample tasks or items. Use "holm".'
    return None


def _max_t_errors(plan: Plan) -> Iterator[str]:
    if plan.sequential or plan.extension:
        table = "sequential" if plan.sequential else "extension"
        yield f'"max-t" takes one look, at the planned seeds. Remove [{table}], or use "holm".'
    for name, h in plan.hypotheses.items():
        keys = h.model_dump(include={"direction", "test", "aggregate", "interval"}) if h else None
        if keys and (text := validate_max_t(Claim(**keys))):
            yield f"{name}: {text}"


def metric_errors(metric: MetricSpec) -> Iterator[tuple[str, str]]:
    for summary, key in SUMMARY_SETTINGS.items():
        given = getattr(metric, key) is not None
        if given and metric.summary != summary:
            yield key, f'"{key}" goes with summary = "{summary}". Remove it, or use that summary.'
        elif not given and metric.summary == summary == "best":
            yield (
                "summary",
                "a checkpoint that is chosen and scored on the same games seems better than it "
                'is. Name in "chosen_on" a column measured on other games.',
            )
        elif not given and metric.summary == summary:
            yield "summary", f'the summary "{summary}" needs the key "{key}".'
    if metric.summary in ("best", "steps-to") and metric.better is None:
        yield "summary", f'the summary "{metric.summary}" needs better = "higher" or "lower".'


def _scale_errors(plan: Plan, metric: MetricSpec) -> Iterator[tuple[str, str]]:
    if any(low == high for low, high in plan.references.values()):
        return
    if problem := metric.logged().validate(plan.references):
        yield problem
    elif metric.bounds and metric.worst is not None and metric.references != "minmax":
        for low, high in map(metric.resolved(plan.references).limits, plan.task_names):
            if not low <= metric.worst <= high:
                yield "worst", f"worst must lie within the bounds, from {low:g} to {high:g}."
                break
    if metric.references and plan.references:
        yield "references", f'give the tasks reference scores or "{metric.references}", not both.'
    if metric.references == "minmax" and metric.summary == "steps-to":
        yield "references", 'steps are on one scale already. Remove "references".'


def hypothesis_errors(
    plan: Plan, hypothesis: Hypothesis, metric: MetricSpec
) -> Iterator[tuple[str, str]]:
    if problem := _arms_error(hypothesis):
        yield problem
        return
    tasks = hypothesis.tasks or plan.task_names
    if len(set(tasks)) < len(tasks):
        yield "tasks", "a task is listed twice."
    if any(low == high for low, high in plan.references.values()):
        return
    if metric.references == "minmax" and plan.claim(hypothesis, metric).method.needs_bounds:
        yield "test", 'the bounded test needs a scale that is fixed beforehand, not "minmax".'
    against_value = hypothesis.value is not None
    if text := validate_claim(
        plan.claim(hypothesis, metric), against_value=against_value, tasks=len(tasks)
    ):
        yield "direction", text
    if hypothesis.over == "similar-tasks" and len(tasks) < FEWEST_TASKS:
        yield "over", f"a claim about tasks like these needs at least {FEWEST_TASKS} tasks."
    series = plan.series[metric.measure]
    if metric.chosen_on == metric.measure and not series.built_in:
        yield "metric", "the best checkpoint cannot be chosen on the column that scores it."
    for task in tasks:
        recipes = [recipe for arm in hypothesis.arms if (recipe := plan.recipes[arm][task])]
        yield from (("metric", text) for text in _grid_errors(recipes, metric))
        if hypothesis.unit == "deal" and not all(recipe.player for recipe in recipes):
            yield (
                "unit",
                "the deal is the unit only for fixed players. A claim about training needs "
                'unit = "seed", because runs differ from one another.',
            )


def _arms_error(hypothesis: Hypothesis) -> tuple[str, str] | None:
    given = [k for k in ("treatment", "control", "value") if getattr(hypothesis, k) is not None]
    if hypothesis.where is not None and hypothesis.effect is None:
        return "where", '"where" goes with "effect". Remove it, or name a factor in "effect".'
    if hypothesis.contrast is not None:
        if given:
            kind = "an effect" if hypothesis.effect else "a contrast"
            return given[
                0
            ], f'{kind} weighs the arms itself, and is tested against 0. Remove "{given[0]}".'
        text = validate_weights(hypothesis.contrast, hypothesis.aggregate)
        return ("contrast", text) if text else None
    if hypothesis.treatment is None:
        return "treatment", 'give "treatment" and "control", or a "contrast", or an "effect".'
    if len(given) != 2:
        return "control", 'give either "control", an arm, or "value", a number to compare with.'
    if hypothesis.control == hypothesis.treatment:
        return "control", "the control is the treatment itself. Name another arm."
    return None


def _grid_errors(recipes: list[RunConfig], metric: MetricSpec) -> Iterator[str]:
    trained = [recipe for recipe in recipes if recipe.player is None]
    if metric.summary == "steps-to" and len(trained) < len(recipes):
        yield 'a fixed player takes no steps, so the summary "steps-to" does not apply.'
    grids = [recipe.grid for recipe in trained if recipe.grid]
    axes = {(recipe.step_unit, recipe.length, *(recipe.grid or ())) for recipe in trained}
    if metric.summary != "final" and len(axes) > 1:
        yield (
            f'the arms have different checkpoints, so their "{metric.summary}" cannot be '
            'compared. Give them the same length and checkpoints, or use summary = "final".'
        )
    needed = {"auc": 2, "last": metric.k or 1}.get(metric.summary, 1)
    for grid in grids:
        if len(grid) < needed:
            yield f'the summary "{metric.summary}" needs {needed} checkpoints, not {len(grid)}.'
        if metric.step is not None and metric.step not in grid:
            nearest = min(grid, key=lambda step: abs(step - (metric.step or 0)))
            yield f"step {metric.step} is not a checkpoint. The nearest is {nearest}."
