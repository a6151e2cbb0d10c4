"""The plan of the study that would confirm what `compare` found."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from evalkit._analysis.comparisons import as_tested
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._api.simulated_sizing import Goal, size_finding
from evalkit._errors import InputError
from evalkit._plan.schema import MOST_SEEDS
from evalkit._readers.results import Runs
from evalkit._readers.vocabulary import ITEM_ROLES
from evalkit._stats.claims import DEFAULT_TEST, seeds_to_reach
from evalkit._store.files import write_atomically
from evalkit._store.workspace import StudyPaths, plan_names
from evalkit._text import Message, message, phrases


def plan_paths(workspace: Path, name: str) -> StudyPaths:
    paths = StudyPaths(workspace, name.removesuffix(".toml"))
    if paths.name in plan_names(paths.root):
        raise InputError(f'There is a study "{paths.name}" already. Give --plan another name.')
    return paths


def write_plan(findings: Findings, runs: Runs, paths: StudyPaths) -> Message:
    """Write the plan, which lacks only its command, and return what to do next."""
    tasks = sorted(set(findings.scores["task"]) - {""})
    names = _names([*findings.arms, *tasks])
    if missing := {arm for f in findings.findings for arm in f.arms} - set(findings.arms):
        raise InputError(f'"{min(missing)}" is a published mean, and a plan must run every arm.')
    seeds, why = _seeds(findings)
    document = tomlkit.document()
    document["title"] = "Does it hold in a fresh study? " + findings.title["en"]  # type: ignore[index]
    document["seeds"] = {"count": seeds}
    for line in why:
        document["seeds"].add(tomlkit.comment(line))  # type: ignore[union-attr]
    document["train"] = _training(findings, has_tasks=bool(tasks))
    columns = {
        role: made.roles[role]
        for made in runs.choices
        for role in ITEM_ROLES
        if made.reasons.get(role) in ("given", "name")
    }
    if columns:
        document["train"]["output"] = _inline({"columns": columns})  # type: ignore[index]
    settings = {arm: _settings(findings, arm) for arm in findings.arms}
    keys = dict.fromkeys(key for own in settings.values() for key in own)
    # A command's placeholder must have a value in every arm.
    document["arms"] = {
        names[arm]: {"label": arm, "params": _inline(dict.fromkeys(keys, "") | own)}
        if keys
        else {"label": arm}
        for arm, own in settings.items()
    }
    [metric] = findings.metrics.values()
    if tasks:
        scale = {} if metric.scale == "minmax" else metric.references
        document["tasks"] = {
            names[task]: {
                "reference": _inline(dict(zip(("low", "high"), scale[task], strict=True)))
            }
            if scale
            else {}
            for task in tasks
        }
    document["metrics"] = {"score": _metric(findings, has_tasks=len(tasks) > 1)}
    document["hypotheses"] = {f.id: _hypothesis(f, names) for f in findings.findings}
    document["analysis"] = {"alpha": findings.resampling.alpha, "correction": findings.correction}
    write_atomically(paths.plan, tomlkit.dumps(document))
    file = paths.shown(paths.plan)
    written = message("scopes.plan_written", file=file, seeds=seeds)
    if seeds == 1:
        written = message("scopes.plan_written_for_models", file=file)
    return phrases.sentences(written, *why)


def _names(given: list[str]) -> dict[str, str]:
    """Return for each arm or task a name that a plan allows, and that no other has."""
    names: dict[str, str] = {}
    for name in given:
        plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-_")[:40] or "arm"
        is_taken = plain.lower() in {other.lower() for other in names.values()}
        names.setdefault(name, f"{plain}-{len(names)}" if is_taken else plain)
    return names


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _settings(findings: Findings, arm: str) -> dict[str, Any]:
    chosen = findings.sweep.arms[arm].chosen if findings.sweep else {}
    return {re.sub(r"\W+", "_", key): value for key, value in chosen.items()}


def _seeds(findings: Findings) -> tuple[int, list[str]]:
    """Return the number of seeds, and for each hypothesis what that number is good for."""
    level = findings.resampling.alpha / (1 if findings.correction == "none" else len(findings))
    counts, said = [], []
    for finding in findings.findings:
        seen = max(finding.n, finding.n_control)
        claim = as_tested(finding, findings.tables[finding.metric]).claim
        counts.append(1 if finding.items and seen == 1 else seeds_to_reach(claim, level) or seen)
        try:
            sized = size_finding(findings, finding, Goal(alpha=level))
        except InputError as error:
            needed, why = None, str(error).removeprefix(f"{finding.id}: ")
        else:
            needed, why = sized.seeds_needed, " ".join(sized.notes[-1:])
            if others := sized.tasks_needed or sized.items_needed:
                what = "items" if finding.items else "tasks"
                why = f"It takes {others:,} {what}, with {seen:,} seeds, for an effect of "
                why += f"{sized.effect:.3g}."
        if needed and needed <= MOST_SEEDS:
            said.append(f"{finding.id} has 80% power for {sized.effect:.3g}, allowing for luck.")
            counts.append(needed)
        else:
            said.append(f"{finding.id} is not sized by its seeds. {why}")
            counts.append(seen)
    return max(counts), said


def _training(findings: Findings, *, has_tasks: bool) -> Any:
    table, steps = tomlkit.table(), sorted(findings.curves["step"].unique().tolist())
    words = ["python", "train.py", "--arm", "{arm}", "--seed", "{seed}", "--out", "{out}"]
    words += ["--task", "{task}"] if has_tasks else []
    for key in dict.fromkeys(key for arm in findings.arms for key in _settings(findings, arm)):
        words += [f"--{key}", f"{{params.{key}}}"]
    table.add(tomlkit.comment("Add your command. It writes its log under {out}. For example:"))
    table.add(tomlkit.comment(f"command = {tomlkit.item(words).as_string()}"))
    is_one_grid = findings.curves.groupby("task")["step"].nunique().nunique() == 1
    steps = [step for step in steps if step > 0]
    if steps and is_one_grid and all(step == math.floor(step) for step in steps):
        [metric] = findings.metrics.values()
        table["steps"] = [*map(int, steps[-1:] if metric.summary == "final" else steps)]
    return table


def _metric(findings: Findings, *, has_tasks: bool) -> dict[str, Any]:
    [metric] = findings.metrics.values()
    table = {"measure": metric.measure, "summary": metric.summary, **metric.summary_settings}
    scale = "minmax" if metric.scale == "minmax" else None if metric.scale else "none"
    optional = {
        "better": "lower" if metric.is_reversed else metric.better,
        "chosen_better": metric.chosen_better,
        "bounds": metric.bounds and list(metric.bounds),
        "references": scale if has_tasks or scale == "minmax" else None,
        "repeats": metric.repeats,
        "one_agent": findings.resampling.one_agent,
    }
    if metric.repeats and metric.worst is not None and not metric.references:
        table["worst"] = metric.worst
    return table | {key: value for key, value in optional.items() if value}


def _hypothesis(finding: Finding, names: Mapping[str, str]) -> dict[str, Any]:
    table: dict[str, Any] = {"metric": "score"}
    if finding.contrast:
        table["contrast"] = _inline({names[a]: w for a, w in finding.contrast.weights.items()})
    else:
        table |= {"treatment": names[finding.treatment], "control": names[str(finding.control)]}
    seen = "higher" if finding.estimate > 0 else "lower"
    table["direction"] = seen if finding.direction == "different" else finding.direction
    if finding.aggregate == "probability-of-improvement" and table["direction"] == "lower":
        table["direction"] = "different"
    usual = {
        "smallest_effect": None,
        "aggregate": "mean",
        "test": DEFAULT_TEST,
        "one_sided": False,
        "over": "similar-items" if finding.items else "these-tasks",
    }
    return table | {k: own for k, value in usual.items() if (own := getattr(finding, k)) != value}
