"""A registered plan as Markdown, under the headings of OSF's preregistration form."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

import tomlkit

from evalkit._guard.events import Extended
from evalkit._guard.seeds import held
from evalkit._guard.study import Study
from evalkit._plan.hypotheses import Hypothesis, MetricSpec
from evalkit._plan.schema import Plan, RunConfig
from evalkit._plan.spaces import describe
from evalkit._store.sealed import Record
from evalkit._text import in_language

_CLAIMS = {
    "different": "differs from",
    "higher": "is higher than",
    "lower": "is lower than",
    "equivalent": "is equivalent to",
    "non-inferior": "is not inferior to",
}
_ORIGINS = {"drawn": "drawn", "chosen": "chosen", "time-stamp": "derived from a signed token"}
_DIVERGED = {
    "worst-and-omit": "A verdict stands only if it is the same with each run that diverges counted "
    "as the worst score, and without its seed.",
    "fail": "A run that diverges fails the study.",
    "worst": "A run that diverges counts as the metric's stated worst value.",
    "spare": "If a run diverges, a spare seed replaces that seed in every arm, and a verdict "
    "stands only if it survives counting the run as the metric's stated worst value.",
}


def preregistrations(studies: Sequence[Study]) -> str:
    """Return the preregistrations of an archive's studies, one after another."""
    return "\n".join(map(_preregistration, studies))


def _preregistration(study: Study) -> str:
    lock, plan = study.lock, study.plan
    amendments = [
        f"Amended on {entry.time[:10]}, {'before' if touched is None else 'after'} runs began: "
        f"{entry.reason} ({'; '.join(entry.changes)})"
        for entry, touched in study.amendments
    ]
    about = [in_language(text) for text in (plan.notes, plan.scope) if text]
    margins = {name: h.smallest_effect for name, h in plan.hypotheses.items() if h.smallest_effect}
    sections = {
        "Study Information": {
            "Title": [in_language(plan.title)],
            "Description": [*about, f"Kind: {plan.kind}. Registered {study.registered}."],
            "Hypotheses": [
                _claim(name, h) + _dated(study, name) for name, h in plan.hypotheses.items()
            ],
        },
        "Design Plan": {
            "Study type": ["Experiment, by computer simulation."],
            "Blinding": ["evalkit shows no outcome until the study is over."],
            "Study design": [
                f"{len(plan.arms)} arms on {len(plan.task_names)} task(s), all on the same seeds."
                + (f" The game is {plan.game}." if plan.game else "")
            ],
            "Randomization": list(_seeds(study)),
        },
        "Sampling Plan": {
            "Existing data": [
                "The plan was amended after runs had begun: see Other."
                if study.frozen is not lock
                else "Registration prior to creation of data."
            ],
            "Explanation of existing data": [f"It follows {plan.follows}."] if plan.follows else [],
            "Data collection procedures": [
                *_tuning(plan, lock.tuning_seeds),
                "Each arm is run once on each seed and task.",
            ],
            "Sample size": [f"{len(lock.seeds)} seeds an arm."],
            "Sample size rationale": [f"Smallest effects of interest: {margins}."]
            if margins
            else [],
            "Stopping rule": [str(lock.stopping)],
        },
        "Variables": {
            "Manipulated variables": list(_arms(plan)),
            "Measured variables": [_measured(plan, key) for key in plan.series],
            "Indices": [_index(name, metric) for name, metric in plan.metrics.items()],
        },
        "Analysis Plan": {
            "Statistical models": [_model(plan, name) for name in plan.hypotheses],
            "Transformations": [
                f"{name}: scaled so that {t.reference.low} is 0 and {t.reference.high} is 1."
                for name, t in plan.tasks.items()
                if t.reference
            ],
            "Inference criteria": [
                f"Alpha {plan.analysis.alpha}, with the correction: {plan.analysis.correction}."
            ],
            "Data exclusion": ["No run is dropped. The first attempt to finish counts."],
            "Missing data": [_DIVERGED[plan.failures.diverged]],
            "Exploratory analysis": ["Any other analysis is logged and labelled exploratory."],
        },
        "Other": {"Other": [f"Plan digest (SHA-256): {lock.digest}", *amendments]},
    }
    lines = [f"# Preregistration of {_escaped(study.name)}"]
    for section, fields in sections.items():
        lines.append(f"## {section}")
        for heading, items in fields.items():
            lines += [f"### {heading}", *map(_escaped, items or ["None stated."])]
    text = tomlkit.dumps(lock.plan)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", text + "`")))
    return "\n\n".join([*lines, "### The plan as written", f"{fence}toml\n{text}{fence}\n"])


def _dated(study: Study, name: str) -> str:
    """Say when a hypothesis was last changed, if that was after registration."""
    for number, (entry, touched) in reversed(list(enumerate(study.amendments))):
        if name in study.locks[number + 1].touches(study.locks[number]):
            if touched is None:
                return f" As amended on {entry.time[:10]}, before runs began."
            if name in study.changed_hypotheses:
                return f" As amended on {entry.time[:10]}, after runs had begun, so exploratory."
    return ""


def _seeds(study: Study) -> Iterator[str]:
    lock, by_date = study.lock, dict[str, list[int]]()
    reserved = held(study)
    for seed in lock.seeds:
        by_date.setdefault(reserved[seed], []).append(seed)
    for time, seeds in by_date.items():
        when = "at registration" if time == study.registered else f"by an amendment on {time[:10]}"
        yield f"Seeds ({_ORIGINS[lock.seed_origin]}, {when}): {seeds}."
    if lock.spares:
        yield f"Spares: {lock.spares}."
    for entry in study.events(Extended):
        fate = "" if entry is study.extension else ", and then abandoned"
        yield f"Added on {entry.time[:10]}, after the results were seen{fate}: {entry.seeds}."


def _measured(plan: Plan, key: str) -> str:
    series = plan.series[key]
    if series.built_in:
        settings = f", with {_json(series.settings)}" if series.settings else ""
        return f"{key}: evalkit's measure {series.measure}, taken at each checkpoint{settings}."
    when = "for each item" if plan.has_items else "at each checkpoint"
    return f"{key}: logged by the authors' trainer {when}."


def _index(name: str, metric: MetricSpec) -> str:
    settings = f", with {_json(metric.summary_settings)}" if metric.summary_settings else ""
    units = f", in {metric.units}" if metric.units else ""
    better = f" {metric.better.capitalize()} is better." if metric.better else ""
    return f'{name}: the summary "{metric.summary}" of {metric.measure}{settings}{units}.{better}'


def _model(plan: Plan, name: str) -> str:
    h = plan.hypotheses[name]
    side = "one-sided " if h.one_sided else ""
    text = f"{name}: {side}{h.test} test of the {h.aggregate}; the {h.unit} is the unit."
    if (h.test, h.aggregate) == ("robust", "mean"):
        text += " It holds for the observed range of scores"
        text += (
            ", unless the bounds let it hold for all runs."
            if plan.metrics[h.metric].bounds
            else "."
        )
    return text


def _claim(name: str, h: Hypothesis) -> str:
    other = h.value if h.control is None else h.control
    own_words = f" {in_language(h.statement)}" if h.statement else ""
    decisions = "".join(f" If {k}: {in_language(v)}" for k, v in h.decisions.items())
    claim = f"{h.treatment} {_CLAIMS[h.direction]} {other}"
    if h.contrast:
        effect = f"the effect of {' × '.join(h.effect)}, which is " if h.effect else ""
        claim = f"{effect}the contrast {_json(h.contrast)}, {_CLAIMS[h.direction]} 0"
    return f"{name}: on {h.metric}, {claim}.{own_words}{decisions}"


def _arms(plan: Plan) -> Iterator[str]:
    for arm, recipes in plan.recipes.items():
        space = plan.searches[arm].space if plan.searches and plan.trials(arm) else {}
        tuned = "".join(f", with {name} tuned ({describe(one)})" for name, one in space.items())
        for task, config in recipes.items():
            yield f"{arm}{f' on {task}' if task else ''}: {_made_by(config, space)}{tuned}"


def _tuning(plan: Plan, seeds: list[int]) -> Iterator[str]:
    if plan.tuning:
        trials = "; ".join(f"{arm}, {len(plan.trials(arm))}" for arm in plan.searches or ())
        each = "for each task" if plan.tuning.per_task else "for all tasks"
        yield (
            f"First, trials ({trials}) are run on the seeds {seeds}. Each arm keeps, {each}, the "
            f"setting with the fewest lost runs and then the best mean of {plan.tuning.metric}."
        )


def _made_by(config: RunConfig, tuned: Collection[str]) -> str:
    """Describe a run config, without the `tuned` settings, which it has from the first trial."""
    if not (config.own or config.algorithm):
        return str(config.player)
    settings = config.own.model_dump(exclude_defaults=True) if config.own else config.settings
    return f"{config.algorithm or ''} {_json(_without(settings, tuned))}"


def _without(table: Record, dotted: Collection[str], prefix: str = "") -> Record:
    return {
        key: _without(value, dotted, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in table.items()
        if f"{prefix}{key}" not in dotted
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if value else ""


def _escaped(text: str) -> str:
    line = re.sub(r"([\\`*_\[\]<>&|~#$])", r"\\\1", " ".join(text.split()))
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", line)
