"""An analysis other than the registered one: what was asked, as hypotheses and metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from pydantic import ValidationError

from evalkit._errors import InputError, choices
from evalkit._guard.events import Exploration, Explored
from evalkit._plan.factors import effect_weights, level_name
from evalkit._plan.fairness import pooled_metrics
from evalkit._plan.hypotheses import Analysis, Hypothesis, MetricSpec
from evalkit._plan.hypothesis_checks import hypothesis_errors, metric_errors
from evalkit._plan.schema import Series
from evalkit._plan.sections import game_section
from evalkit._stats.claims import DEFAULT_TEST, TESTS, versions_of
from evalkit._study.results import Results
from evalkit._text.printing import listed


class Changes(TypedDict, total=False):
    """What `explore` can change, and `analyze` refuses to."""

    hypothesis: str
    metric: str
    measure: str
    summary: str
    checkpoint: int
    k: int
    threshold: float
    better: str
    treatment: str
    control: str
    value: float
    contrast: Mapping[str, float]
    effect: str | Sequence[str]
    where: Mapping[str, Any]
    direction: str
    test: str
    smallest_effect: float
    aggregate: str
    interval: str
    over: str
    tasks: Sequence[str]
    seeds: Sequence[int]
    alpha: float
    correction: str


def given(changes: Changes) -> dict[str, Any]:
    """The changes that were really asked for."""
    valid = list(Changes.__annotations__)
    for key in changes.keys() - set(valid):
        raise InputError(f'There is no option "{key}". {choices(key, valid, "options")}')
    asked = {key: value for key, value in dict[str, Any](changes).items() if value is not None}
    if isinstance(asked.get("effect"), str):
        asked["effect"] = [asked["effect"]]
    for key in asked.keys() & {"seeds", "tasks", "effect"}:
        asked[key] = [*map(int if key == "seeds" else str, asked[key])]
    return asked


def as_flags(asked: dict[str, Any]) -> list[str]:
    def written(value: Any) -> str:
        if isinstance(value, Mapping):
            value = [f"{key}={level_name(one)}" for key, one in value.items()]
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    return [part for k, v in asked.items() for part in (f"--{k.replace('_', '-')}", written(v))]


def plan_exploration(results: Results, asked: dict[str, Any], first: int) -> Exploration:
    """The registered hypotheses, or the one named, with the changes made. Ids start at `first`."""
    plan = results.plan
    # A hypothesis that named no test is explored with today's default, like any new analysis.
    written = results.lock.plan.get("hypotheses", {})
    bases = {
        name: h.model_dump(exclude=set() if "test" in written[name] else {"test"})
        for name, h in plan.hypotheses.items()
    }
    if "hypothesis" in asked:
        bases = {asked["hypothesis"]: bases[_among(asked["hypothesis"], bases, "hypotheses")]}
    if "metric" in asked and asked["metric"] not in plan.metrics:
        if asked["metric"] in set(results.curves["measure"]):
            asked = {"measure": asked["metric"]} | {k: v for k, v in asked.items() if k != "metric"}
        else:
            _among(asked["metric"], plan.metrics, "metrics")
    hypotheses: dict[str, Hypothesis] = {}
    metrics: dict[str, MetricSpec] = {}
    for base in bases.values() or [{"metric": next(iter(plan.metrics), "")}]:
        base = {key: value for key, value in base.items() if key not in _replaced(asked)}
        base = base | {"control": None} if "value" in asked else base
        base = base | {"value": None} if "control" in asked else base
        base = base | {"one_sided": False} if "direction" in asked else base
        fields = base | {key: asked[key] for key in asked.keys() & Hypothesis.model_fields.keys()}
        key, metric = _metric(results, fields, asked)
        hypothesis = _validated(
            Hypothesis, fields | {"metric": key, "statement": None, "decisions": {}}
        )
        if hypothesis.effect:
            hypothesis = _with_weights(results, hypothesis, asked)
        _check(results, hypothesis, metric)
        if hypothesis not in hypotheses.values():
            hypotheses[f"E{first + len(hypotheses)}"], metrics[key] = hypothesis, metric
    rules = plan.analysis.model_dump() | {
        k: asked[k] for k in ("alpha", "correction") if k in asked
    }
    seeds = _seeds(results, hypotheses, asked.get("seeds"))
    methods = [name for h in hypotheses.values() for name in (h.test, h.aggregate)]
    versions = versions_of([*methods, *(metric.summary for metric in metrics.values())])
    return Exploration(
        hypotheses=hypotheses,
        metrics=metrics,
        rules=_validated(Analysis, rules),
        seeds=seeds,
        versions=versions,
    )


def _replaced(asked: dict[str, Any]) -> set[str]:
    """Return the keys to drop: a hypothesis names its arms in just one of three ways."""
    ways = [{"treatment", "control", "value"}, {"contrast"}, {"effect", "where"}]
    used = [way for way in ways if way & asked.keys()]
    return {key for way in ways if way not in used for key in way} if used else set()


def _with_weights(results: Results, hypothesis: Hypothesis, asked: dict[str, Any]) -> Hypothesis:
    if "contrast" in asked:
        raise InputError("Give --effect or --contrast, not both.")
    if "effect" in asked and "where" not in asked:
        hypothesis = hypothesis.model_copy(update={"where": None})
    try:
        weights = effect_weights(results.plan.crossing, hypothesis)
    except InputError as error:
        raise InputError(f"Cannot explore that: {error}") from None
    return hypothesis.model_copy(update={"contrast": weights})


def with_own_ids(events: list[Explored]) -> list[Explored]:
    """Make the ids unique. Two git branches can each have an E1, and the later becomes E1-2."""
    times: Counter[str] = Counter()
    renamed = []
    for event in events:
        times.update(event.exploration.hypotheses.keys())
        hypotheses = {
            id if times[id] == 1 else f"{id}-{times[id]}": hypothesis
            for id, hypothesis in event.exploration.hypotheses.items()
        }
        exploration = event.exploration.model_copy(update={"hypotheses": hypotheses})
        renamed.append(event.model_copy(update={"exploration": exploration}))
    return renamed


def _metric(
    results: Results, hypothesis: dict[str, Any], asked: dict[str, Any]
) -> tuple[str, MetricSpec]:
    """Return the name and the table of the metric that the changed `hypothesis` is about."""
    name, test = str(hypothesis["metric"]), hypothesis.get("test", DEFAULT_TEST)
    planned, has_margin = results.plan.metrics.get(name), hypothesis.get("smallest_effect")
    fields = planned.model_dump() if planned else {}
    if asked.get("measure", fields.get("measure")) != fields.get("measure") or not planned:
        measure = _among(asked.get("measure"), sorted(set(results.curves["measure"])), "measures")
        twin = next((m for m in results.plan.metrics.values() if m.measure == measure), None)
        fields |= {"measure": measure, "worst": None, "chosen_on": None, "bounds": None}
        meaning = {"better": None, "units": "", "percent": None}
        fields |= {key: getattr(twin, key) for key in meaning} if twin else meaning
    implied = {"checkpoint": "at", "k": "last", "threshold": "steps-to"}
    summary = asked.get("summary") or next((implied[key] for key in implied if key in asked), None)
    if summary and summary != fields.get("summary"):
        if "steps-to" in (summary, fields.get("summary")):
            fields |= dict.fromkeys(("bounds", "references", "worst"))
        fields |= dict.fromkeys(("k", "step", "threshold", "chosen_on")) | {"summary": summary}
    fields |= {key: asked[key] for key in ("k", "threshold", "better") if key in asked}
    fields |= {"step": asked["checkpoint"]} if "checkpoint" in asked else {}
    series = results.plan.series.get(fields["measure"])
    needs_bounds = test in TESTS and (
        TESTS[test].needs_bounds or (TESTS[test].robust and has_margin)
    )
    if needs_bounds and fields.get("summary") != "steps-to" and series and series.built_in:
        fields["bounds"] = fields.get("bounds") or game_section().bounds(results.plan, series)
    metric = _validated(MetricSpec, fields)
    if metric == planned:
        return name, metric
    for _, text in metric_errors(metric):
        raise InputError(f"Cannot explore that: {text}")
    # Metrics with one name must be the same, so it has whatever the plan's metrics differ in.
    settings = {
        key: getattr(metric, key)
        for key in ("references", "worst", "repeats", "one_agent", "bounds")
        if len({str(getattr(one, key)) for one in results.plan.metrics.values()}) > 1
    }
    settings |= {"better": asked.get("better"), **metric.summary_settings}
    details = "".join(f", {key} {value}" for key, value in settings.items() if value is not None)
    return f"{metric.measure} ({metric.summary}{details})", metric.model_copy(
        update={"label": None}
    )


def _check(results: Results, hypothesis: Hypothesis, metric: MetricSpec) -> None:
    plan = results.plan
    for arm in hypothesis.arms:
        _among(arm, plan.arms, "arms")
    for task in hypothesis.tasks:
        _among(task, plan.tasks, "tasks")
    series = {metric.measure: Series(measure=metric.measure, built_in=False)} | plan.series
    if hypothesis.unit == "deal" and (
        text := game_section().validate_by_deal(series[metric.measure])
    ):
        raise InputError(f"Cannot explore that: {text}")
    for _, text in hypothesis_errors(
        plan.model_copy(update={"series": series}), hypothesis, metric
    ):
        raise InputError(f"Cannot explore that: {text}")
    is_pooled = len(hypothesis.tasks or plan.tasks) > 1 and not series[metric.measure].built_in
    registered = {plan.metrics[name].measure for name in pooled_metrics(plan)}
    if (
        is_pooled
        and hypothesis.aggregate != "probability-of-improvement"
        and not (metric.measure in registered or plan.metric("", metric).has_common_scale)
    ):
        raise InputError(
            f'Cannot explore that: the plan gives "{metric.measure}" no scale for all tasks. '
            f"Name one task with --tasks, or run `evalkit compare study:{results.study.name}` with "
            "--references."
        )


def _seeds(
    results: Results,
    hypotheses: dict[str, Hypothesis],
    wanted: list[int] | None,
) -> list[int]:
    """Return the `wanted` seeds, or every seed on which all the arms in question have ended."""
    arms, sample = {arm for h in hypotheses.values() for arm in h.arms}, results.sample
    spoiled = {job.seed for job in sample.pending if job.arm in arms}
    whole = [seed for seed in sample.seeds if seed not in spoiled]
    if unknown := sorted(set(wanted or ()) - set(whole)):
        raise InputError(
            f"Seed {unknown[0]} has no finished runs. These have: {listed(whole, 30)}."
        )
    chosen = [seed for seed in whole if wanted is None or seed in wanted]
    if len(chosen) < (1 if all(h.unit == "deal" for h in hypotheses.values()) else 2):
        raise InputError(f"An analysis needs finished runs on 2 seeds or more, not {len(chosen)}.")
    return chosen


def _among(name: Any, valid: Any, plural: str) -> str:
    if name not in valid:
        raise InputError(
            f'The study has no "{name}" among its {plural}. {choices(name, valid, plural)}'
        )
    return name


def _validated(model: Any, fields: dict[str, Any]) -> Any:
    try:
        return model.model_validate(fields, strict=False)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(f"Cannot explore that: {error['loc'][0]}: {error['msg']}.") from None
