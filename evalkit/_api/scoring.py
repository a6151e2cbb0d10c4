"""The user's own results, scored as a plan would score them."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._analysis.records import Metric
from evalkit._analysis.scores import DifferentGrids, normalise, score_runs
from evalkit._analysis.scoring import minmax, settled
from evalkit._errors import InputError
from evalkit._guard.seeds import record_seen
from evalkit._readers.atari import atari_references
from evalkit._readers.grids import on_one_grid
from evalkit._readers.options import Reading
from evalkit._readers.references import read_references
from evalkit._readers.results import CURVE, RUN, Runs, describe_run, place_of
from evalkit._stats.checks import finite, one_of
from evalkit._stats.claims import Better, Summary
from evalkit._stats.scale import References, Scale
from evalkit._text import Message, message

#: By task, a file of them, "atari" or "minmax".
GivenReferences = Mapping[str, tuple[float, float]] | str | os.PathLike[str]

#: The references that have a name, and the note on each.
_NAMED = {"minmax": "stats.minmax", "atari": "report.methods_scale_atari"}
_SUMMARY_OF = {"k": "last", "step": "at", "threshold": "steps-to", "chosen_on": "best"}


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The options that turn a run into one number. `compare` documents them."""

    summary: Summary = "final"
    k: int | None = None
    step: int | None = None
    threshold: float | None = None
    chosen_on: str | None = None
    better: Better | None = None
    references: GivenReferences | None = None
    worst: float | None = None
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class ScoredRuns:
    metric: Metric
    scale: Scale
    #: As `answer` takes them.
    scores: pd.DataFrame
    #: Empty if the results have no steps.
    curves: pd.DataFrame
    #: Those of the reading too.
    notes: tuple[Message, ...]


def score(runs: Runs, reading: Reading, scoring: Scoring) -> ScoredRuns:
    metric = _metric(runs, reading, scoring)
    runs = on_one_grid(runs, reading)
    curves, notes = runs.rows[CURVE].sort_values(CURVE[:-1], ignore_index=True), list(runs.notes)
    references = _references(runs, curves, metric, scoring.references)
    curves = normalise(curves, references)
    scale = Scale.checked(
        better=scoring.better, summary=metric.summary, references=references, bounds=scoring.bounds
    )
    if scoring.references is not None:
        kind = next((name for name in _NAMED if scoring.references == name), "references")
        metric = replace(metric, scale=kind, references=references)
        notes.append(message(_NAMED.get(kind, "stats.normalised")))
        notes += [message("stats.reversed")] * scale.is_reversed
    metric = replace(metric, better=scale.of_curve)
    scores = _summarised(runs, curves, metric)
    worst = None if scoring.worst is None else float(finite(scoring.worst, "worst", (0,)))
    if diverged := int(scores["value"].isna().sum()):
        if worst is None:
            raise _no_score(runs, scores[scores["value"].isna()].iloc[0], metric)
        code = "stats.worst_never" if metric.summary == "steps-to" else "stats.worst"
        notes.append(message(code, count=diverged, worst=f"{worst:g}"))
    scores = settled(scores, curves, scale, worst)
    for _, run in scores[scores["outside"]].head(1).iterrows():
        raise InputError(
            f"{place_of(_rows_of(runs, run).iloc[-1])}: the score of {describe_run(run)} is "
            f"outside the bounds, {scale.bounds}. They must hold every possible score."
        )
    if runs.step_unit and (checkpoints := curves.groupby("task")["step"].nunique().max()) > 1:
        notes.append(message("stats.summarised", summary=metric.summary, count=checkpoints))
    return ScoredRuns(
        metric=metric,
        scale=scale,
        scores=scores,
        curves=curves if runs.step_unit else curves.iloc[:0],
        notes=tuple(notes),
    )


def command_line(call: Callable[..., Any], arguments: dict[str, Any]) -> tuple[str, ...]:
    """The command line for these arguments; empty if some of them exist only in memory."""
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
        elif name != "workspace" and value != defaults[name].default:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return (*words, *reading.flags())


def record_seeds(runs: Runs, workspace: Path) -> None:
    """In a workspace, as seen: no later study may take them for fresh ones."""
    if runs.real_seeds:
        names = ", ".join(Path(path).name for path in runs.paths) or "a DataFrame"
        record_seen(workspace, sorted(runs.rows["seed"].unique().tolist()), names)


def _metric(runs: Runs, reading: Reading, scoring: Scoring) -> Metric:
    settings = {key: value for key in _SUMMARY_OF if (value := getattr(scoring, key)) is not None}
    for key in settings:
        if scoring.summary != (owner := _SUMMARY_OF[key]):
            raise InputError(f"--{key.replace('_', '-')} goes with --summary {owner}. Add that.")
    if runs.step_unit is None and scoring.summary != "final":
        raise InputError("These results have no steps. If a column has them, give --step-column.")
    if scoring.better is not None:
        one_of(scoring.better, Better, "better")
    name = reading.measure or runs.rows["measure"].iloc[0]
    return Metric(
        name=name,
        measure=name,
        summary=scoring.summary,
        summary_settings=settings,
        better=scoring.better,
    )


def _references(
    runs: Runs, curves: pd.DataFrame, metric: Metric, given: GivenReferences | None
) -> References:
    """Of the tasks that the results have."""
    if given == "minmax":
        is_steps = metric.summary == "steps-to"  # Its threshold is on the scale of the curves.
        return minmax(
            curves[np.isfinite(curves["value"])] if is_steps else _summarised(runs, curves, metric)
        )
    if given is None:
        return {}
    if given == "atari":
        return atari_references(curves["task"].unique())
    known = given if isinstance(given, Mapping) else read_references(Path(given))
    tasks = set(curves["task"].unique())
    return {task: ends for task, ends in known.items() if task in tasks} or known


def _summarised(runs: Runs, curves: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    try:
        return score_runs(curves, metric)
    except InputError as error:
        hint = " --every N does so." if isinstance(error, DifferentGrids) else ""
        raise InputError(f"{f'{runs.source}: ' if runs.source else ''}{error}{hint}") from None


def _rows_of(runs: Runs, run: pd.Series) -> pd.DataFrame:
    return runs.rows[(runs.rows[RUN] == run[RUN]).all(axis=1)].sort_values("step")


def _no_score(runs: Runs, run: pd.Series, metric: Metric) -> InputError:
    rows = _rows_of(runs, run)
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
    unrun = " If it was never run, --drop-unpaired leaves its seed out." if what == "blank" else ""
    return InputError(
        f"{where}. Leaving out a run that diverged would flatter its arm: {advice}.{unrun}"
    )
