"""What `compare` and `benchmark` share: from their arguments and the runs read to a score table."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from evalkit._analysis.items import Items
from evalkit._analysis.metric import SUMMARY_SETTINGS, Metric, References, checked_bounds
from evalkit._analysis.result import Scored
from evalkit._analysis.scores import ScoreTable, build_scores, normalise
from evalkit._analysis.sweep import Sweep
from evalkit._api.item_runs import by_run
from evalkit._api.load import Reader
from evalkit._errors import InputError
from evalkit._guard.seeds import record_seen
from evalkit._readers.atari import atari_references, is_atari
from evalkit._readers.grids import on_one_grid
from evalkit._readers.options import Reading, as_flags, merged
from evalkit._readers.questions import Answer, Question, settle
from evalkit._readers.references import read_references, unscaled
from evalkit._readers.results import CURVE, RUN, Runs, describe_run, place_of
from evalkit._stats.checks import finite, one_of
from evalkit._stats.claims import Better
from evalkit._stats.curves import OWN_CHOICE
from evalkit._text import Message, background, message

T = TypeVar("T")

#: By task, a file of them, "atari", "minmax", or "none" if the tasks share a scale.
GivenReferences = Mapping[str, tuple[float, float]] | str | os.PathLike[str]

#: The references that have a name, and the note on each.
_NAMED = {"minmax": "stats.minmax", "atari": "report.methods_scale_atari"}


@dataclass(frozen=True, kw_only=True)
class ScorableRuns(Runs):
    """Runs with one value at each step, and what they were reduced or chosen from."""

    items: Items | None = None
    sweep: Sweep | None = None
    #: All the seeds that were read, whether or not they are still among the rows.
    seen: Sequence[int] = ()
    #: Under "minmax": the rows that set the scale, so that it does not depend on the arms named.
    scale: pd.DataFrame | None = None


def settled(attempt: Callable[[dict[str, Any], Reader], T], arguments: Mapping[str, Any]) -> T:
    """Return `attempt` of a call's arguments and its source, or ask all the open questions."""
    options = dict(arguments)
    read = Reader(options.pop("source"), options["workspace"])
    options |= options.pop("reading")
    return settle(lambda answered: attempt(answered, read), options)


def read_runs(read: Reader, arguments: Mapping[str, Any], arms: Sequence[str]) -> ScorableRuns:
    """Read the arms, or all if none is named, with raw scores at shared checkpoints."""
    given, chosen_on, summary = (arguments[key] for key in ("references", "chosen_on", "summary"))
    is_table = given is not None and given not in (*_NAMED, "none")
    runs = read(
        Reading.among(arguments),
        arms=arms,
        also=[chosen_on] if chosen_on else [],
        curves=summary != "final",
        tasks=[*_references([], given)] if is_table else [],
    )
    if is_table or given == "atari":
        runs = unscaled(runs, _references(runs.rows["task"].unique().tolist(), given))
    elif any(made.reading.scaled for made in runs.choices):
        raise InputError("--scaled needs the references that scaled the scores. Add --references.")
    seen = sorted(runs.rows["seed"].unique().tolist()) if runs.real_seeds else []
    runs, items = by_run(runs, arguments)
    runs = on_one_grid(runs, summary=summary, k=arguments["k"], step=arguments["step"])
    scale = _all_arms(read, arguments, runs) if arms and given == "minmax" else None
    return ScorableRuns(**vars(runs), items=items, seen=seen, scale=scale)


def score_table(runs: ScorableRuns, arguments: Mapping[str, Any]) -> ScoreTable:
    """Score the runs by a call's `arguments`: summary and its settings, better, references, worst,
    bounds and repeats.
    """
    metric = _metric(runs, arguments)
    if metric.better is None and metric.summary in ("best", "steps-to"):
        raise _which_way(f'The curves are of "{metric.measure}"', "better")
    if metric.choice_is_doubtful:
        chooser = metric.summary_settings["chosen_on"]
        raise _which_way(f'The checkpoint is chosen on "{chooser}"', "chosen_better")
    try:
        if runs.scale is not None and metric.scale == "minmax":
            metric = build_scores(runs.scale, metric, same_steps="arm").metric
        return build_scores(runs.rows[CURVE], metric, named_seeds=runs.pairable, items=runs.items)
    except InputError as error:
        raise InputError(f"{f'{runs.source}: ' if runs.source else ''}{error}") from None


def score(runs: ScorableRuns, arguments: Mapping[str, Any]) -> Scored:
    """Return the scored runs, with no title yet, and with their arms in alphabetical order."""
    table = score_table(runs, arguments)
    metric, curves = table.metric, runs.rows[CURVE].sort_values(CURVE[:-1], ignore_index=True)
    for _, run in table.rows[table.rows["value"].isna()].head(1).iterrows():
        raise _no_score(runs, run, table, can_drop="control" in arguments)
    for _, run in table.rows[table.rows["outside"]].head(1).iterrows():
        raise InputError(
            f"{place_of(_rows_of(runs, run).iloc[-1])}: the score of {describe_run(run)} is "
            f"outside the bounds, {metric.bounds}. They must hold every possible score."
        )
    notes = [*runs.notes, *_notes(table)]
    if runs.step_unit and (counts := curves.groupby([*RUN, "measure"]).size()).max() > 1:
        span = message("report.span", low=counts.min(), high=counts.max())
        checkpoints = counts.max() if counts.nunique() == 1 else span
        notes.append(background("stats.summarised", summary=metric.summary, count=checkpoints))
    return Scored(
        title="",
        arms=tuple(sorted(table.rows["arm"].unique())),
        metrics={metric.name: table.metric},
        tables={metric.name: table},
        curves=normalise(curves, table.metric.references) if runs.step_unit else curves.iloc[:0],
        step_unit=runs.step_unit or "steps",
        diverged=int(table.rows["diverged"].sum()),
        notes=tuple(notes),
        reading=runs.notes[0],
        window=runs.window,
        sweep=runs.sweep,
        labels=runs.labels,
        source=runs.source,
    )


def _all_arms(read: Reader, arguments: Mapping[str, Any], runs: Runs) -> pd.DataFrame | None:
    found = [made.roles["arm"] for made in runs.choices if made.reasons.get("arm") == "arms"]
    if any(column.startswith("arm in ") for column in found):
        return None  # Only the names that were given tell where an arm is in a longer name.
    return read_runs(read, merged(arguments, {"columns": {"arm": found}}), ()).rows


def require_direction(metric: Metric) -> None:
    """Ask which way is better, unless the user has said, or the name plainly says "higher"."""
    if metric.score_better is None and not (
        metric.has_direction and metric.assumed_better == "higher"
    ):
        raise _which_way(f'The scores are of "{metric.measure}"', "better")


def _which_way(about: str, option: str) -> Question:
    answers = [Answer(f"{way} is better", {option: way}) for way in ("lower", "higher")]
    return Question(f"{about}. Which way is better?", answers)


def require_common_scale(
    table: ScoreTable, sides: Sequence[Mapping[str, float]], answer: Callable[[ScoreTable], Any]
) -> None:
    """Refuse to pool raw scores over tasks, unless their scales could not change the answer.

    They could not if each contrast in `sides` has the same sign on every task, and `answer` is the
    same once each task is scaled from its lowest score to its highest.
    """
    if table.metric.has_common_scale or table.rows["task"].nunique() < 2:
        return
    means = table.rows.pivot_table("value", "task", "arm").dropna()
    leads = [means[list(weights)] @ pd.Series(weights) for weights in sides]
    rescaled = build_scores(
        table.rows.assign(step=0, measure=""), Metric(name="", measure="", scale="minmax")
    )
    rescaled = replace(table, rows=table.rows.assign(value=rescaled.rows["value"].to_numpy()))
    if all(np.sign(lead).nunique() <= 1 for lead in leads) and answer(table) == answer(rescaled):
        return
    ranges = table.rows.groupby("task")["value"].agg(["min", "max"])
    widths = (ranges["max"] - ranges["min"]).sort_values(kind="stable")
    small, large = (
        f'"{task}" runs from {ranges["min"][task]:.4g} to {ranges["max"][task]:.4g}'
        for task in widths.index[[0, -1]]
    )
    answers = [
        Answer("the scores are already on one scale", {"references": "none"}),
        Answer("scale each task from its lowest score to its highest", {"references": "minmax"}),
    ]
    if all(map(is_atari, ranges.index)):
        answers.insert(0, Answer("scale by random and human scores", {"references": "atari"}))
    raise Question(
        f"The answer depends on how the {len(ranges)} tasks are weighed, and nothing says that "
        f"their scores are on one scale: {small}, and {large}. How should they be scaled? A table "
        "of each task's low and high reference score can be given too, as --references FILE.",
        answers,
    )


def _notes(table: ScoreTable) -> list[Message]:
    metric, notes = table.metric, []
    if metric.scale:
        notes.append(background(_NAMED.get(metric.scale, "stats.normalised")))
    if metric.shares_scale and table.rows["task"].nunique() > 1:
        notes.append(message("stats.shared_scale"))
    if metric.is_reversed:
        notes.append(message("stats.reversed"))
    if diverged := int(table.rows["diverged"].sum()):
        code = "stats.worst_never" if metric.counts_steps else "stats.worst"
        notes.append(message(code, count=diverged, worst=f"{metric.worst:g}"))
    return notes


def command_line(call: Callable[..., Any], arguments: dict[str, Any]) -> tuple[str, ...]:
    """The command line for these arguments; empty if some of them exist only in memory."""
    arguments = dict(arguments)
    source, reading = arguments.pop("source"), Reading(**arguments.pop("reading"))
    paths = source if isinstance(source, list | tuple) else [source]
    in_memory = not all(isinstance(path, str | os.PathLike) for path in paths)
    if in_memory or isinstance(arguments["references"], Mapping):
        return ()
    words = ["evalkit", call.__name__, *map(os.fspath, paths)]
    defaults = inspect.signature(call).parameters
    for name, value in arguments.items():
        if name == "bounds" and value is not None:
            words += ["--bounds", *map(str, value)]
        elif name == "arms" and value:
            words += [
                w for arm in ([value] if isinstance(value, str) else value) for w in ("--arm", arm)
            ]
        elif name == "contrast":
            for weights in [value] if isinstance(value, Mapping) else value:
                words += ["--contrast", ",".join(f"{arm}={w}" for arm, w in weights.items())]
        elif name == "labels" and value:
            words += [w for arm, text in value.items() for w in ("--label", f"{arm}={text}")]
        elif name not in ("workspace", "plan") and value != defaults[name].default:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return (*words, *as_flags(reading.chosen()))


def record_seeds(runs: ScorableRuns, workspace: Path) -> None:
    """Record the runs' seeds as seen, so that no later study of the workspace calls them fresh."""
    if runs.seen:
        names = ", ".join(Path(path).name for path in runs.paths) or "a DataFrame"
        record_seen(workspace, runs.seen, names)


def _metric(runs: ScorableRuns, arguments: Mapping[str, Any]) -> Metric:
    summary, better, worst, given = (
        arguments[k] for k in ("summary", "better", "worst", "references")
    )
    settings = {}
    for owner, key in SUMMARY_SETTINGS.items():
        if arguments[key] is not None:
            if summary != owner:
                raise InputError(
                    f"--{key.replace('_', '-')} goes with --summary {owner}. Add that."
                )
            settings[key] = arguments[key]
    if runs.step_unit is None and summary != "final":
        raise InputError("These results have no steps. If a column has them, give --step-column.")
    for key in ("better", "chosen_better"):
        if arguments[key] is not None:
            one_of(arguments[key], Better, key)
    name = arguments.get("measure") or runs.rows["measure"].iloc[0]
    if summary == "best" and settings.get("chosen_on", name) == name:
        raise InputError(f"{name}: {OWN_CHOICE}")
    metric = Metric(
        name=name,
        measure=name,
        summary=str(summary),
        summary_settings=settings,
        better=better,
        chosen_better=arguments["chosen_better"],
        bounds=checked_bounds(arguments.get("bounds")),
        worst=None if worst is None else float(finite(worst, "worst", (0,))),
    )
    if runs.items:
        metric = replace(metric, repeats=runs.items.reduction)
        if runs.items.is_binary:
            metric = replace(metric, bounds=metric.bounds or (0.0, 1.0), is_share=True)
    if given is None or given == "none":
        return replace(metric, shares_scale=given == "none")
    references = _references(runs.rows["task"].unique().tolist(), given)
    if problem := metric.validate(references):
        raise InputError(problem[1])
    return metric.scaled_by(references, next((n for n in _NAMED if given == n), "references"))


def _references(tasks: list[str], given: GivenReferences) -> References:
    """Return the references of these tasks. Those of "minmax" come from the scores, later."""
    if given == "minmax":
        return {}
    if given == "atari":
        return atari_references(tasks)
    known = given if isinstance(given, Mapping) else read_references(Path(given))
    return {task: ends for task, ends in known.items() if task in tasks} or known


def _rows_of(runs: Runs, run: pd.Series) -> pd.DataFrame:
    return runs.rows[(runs.rows[RUN] == run[RUN]).all(axis=1)].sort_values("step")


def _no_score(runs: Runs, run: pd.Series, table: ScoreTable, *, can_drop: bool) -> InputError:
    rows, metric = _rows_of(runs, run), table.metric
    broken = rows[~np.isfinite(rows["value"])]
    at = broken[broken["step"] == metric.summary_settings.get("step")]
    row = next(each for each in (at, broken, rows) if len(each)).iloc[-1]
    what = "blank" if row.get("blank") else "NaN" if np.isnan(row["value"]) else "infinite"
    where = f"{place_of(row)}: {describe_run(run)} is {what}"
    advice = "give the score that it counts as with --worst"
    if np.isfinite(rows["value"].iloc[-1]):
        return InputError(
            f'{where} at step {row["step"]}, which the summary "{metric.summary}" uses. Choose a '
            f"summary that does not, or if the run diverged, {advice}."
        )
    logged = runs.rows[np.isfinite(runs.rows["value"]) & (runs.rows["measure"] == metric.measure)]
    failed = table.rows.loc[table.rows["value"].isna(), "task"]
    logged = logged[logged["task"].isin(failed)]
    if logged.empty:
        return InputError(
            f"{where}, and no run of its task has a score. Name another with --measure."
        )
    require_direction(metric)
    is_cost = metric.assumed_better == "lower" or metric.is_reversed
    worst = float(logged["value"].max() if is_cost else logged["value"].min())
    worst = float(logged["step"].max()) if metric.counts_steps else worst
    answers = [Answer("a failed run counts as the worst value that was logged", {"worst": worst})]
    if can_drop and what == "blank":
        answers.append(Answer("it was never run, so leave its seed out", {"drop_unpaired": True}))
    elif what == "blank" and rows["blank"].all() and runs.reading.short_runs is None:
        answers.append(Answer("it was never run, so leave it out", {"short_runs": "drop"}))
    if runs.reading.short_runs == "fail":
        where = "Some runs count as failed"
    return Question(
        f"{where}. Leaving out a run that failed would flatter its arm: {advice}.", answers
    )
