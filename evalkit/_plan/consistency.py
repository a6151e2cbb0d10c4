"""Errors that lie between a plan's tables, not in one of them.

The plan may be incomplete here: a part that did not parse is None.
"""

from collections.abc import Iterator

from evalkit._errors import quoted
from evalkit._plan.errors import PlanErrors
from evalkit._plan.hypothesis_checks import check_hypotheses
from evalkit._plan.schema import Plan
from evalkit._plan.sections import game_section
from evalkit._plan.stopping import stopping_rule


def check_consistency(plan: Plan, errors: PlanErrors) -> None:
    check_hypotheses(plan, errors)
    for name, hypothesis in plan.hypotheses.items():
        metric = (
            plan.metrics[hypothesis.metric] if hypothesis and hypothesis.unit == "deal" else None
        )
        if metric and (text := game_section().validate_by_deal(plan.series[metric.measure])):
            errors.add(("hypotheses", name, "unit"), f"{name}: {text}")
    for place, text in _design_errors(plan):
        errors.add(place, text)


def _design_errors(plan: Plan) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield conflicts among the arms, tasks, stopping rule and handling of failures."""
    kinds = {config.kind for config in plan.run_configs if config}
    logged = [key for key, series in plan.series.items() if not series.built_in]
    is_mixed = kinds & {"own", "own-with-player"} and kinds & {"algorithm", "player"}
    if is_mixed and "own" in kinds:
        yield (
            ("arms",),
            "Your own trainer reports its own numbers, so it cannot share a plan with built-in "
            'trainers or players. Give it a loader, in "player", so that evalkit measures every '
            "arm alike.",
        )
    elif is_mixed and logged:
        yield (
            ("metrics",),
            f"Only your own trainer logs {quoted(logged)}. Beside built-in trainers or players, "
            "every metric needs a built-in measure.",
        )
    if plan.arena is not None and ("own" in kinds or plan.tasks or len(plan.arms) < 2):
        yield (
            ("arena",),
            "A round robin needs two or more arms that can play (built in, or your own trainer "
            'with a loader in "player"), and no tasks.',
        )
    scaled = {name: task.reference for name, task in plan.tasks.items() if task}
    if any(scaled.values()):
        if bare := [name for name, reference in scaled.items() if reference is None]:
            yield ("tasks", bare[0]), f"Give reference scores for every task: {quoted(bare)} too."
        if len({metric.measure for metric in plan.metrics.values() if metric}) > 1:
            yield ("tasks",), "Reference scores scale one measure, but the metrics use several."
    for name, reference in scaled.items():
        if reference and reference.low == reference.high:
            yield ("tasks", name, "reference"), f'{name}: "low" and "high" must differ.'
    if plan.sequential and plan.extension:
        yield (
            ("extension",),
            "A study that can stop early cannot be extended too. Remove [extension], and plan as "
            "many seeds as you could ever run: the study uses only those that it needs.",
        )
    elif (plan.sequential or plan.extension) and plan.seeds and plan.analysis:
        table = "sequential" if plan.sequential else "extension"
        yield from (((table, key), text) for key, text in stopping_rule(plan).errors())
    if failures := plan.failures:
        if (failures.diverged == "spare") != (failures.spares > 0):
            yield ("failures",), 'diverged = "spare" and "spares", a number of seeds, go together.'
        for name, metric in plan.metrics.items():
            if failures.diverged in ("worst", "spare") and metric and metric.worst is None:
                yield (
                    ("metrics", name),
                    f'{name} needs "worst", the value that a diverged run counts as, because '
                    f'[failures] has diverged = "{failures.diverged}".',
                )
