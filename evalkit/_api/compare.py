"""Statistics on the user's own results, with no plan: always exploratory."""

import inspect
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._errors import InputError
from evalkit._findings.findings import Findings
from evalkit._findings.records import Metric
from evalkit._findings.scores import (
    DifferentGrids,
    Question,
    answer,
    describe_run,
    normalise,
    score_runs,
    summarise_arms,
)
from evalkit._guard.seeds import record_seen
from evalkit._readers.grids import on_one_grid
from evalkit._readers.options import Reading
from evalkit._readers.references import read_references
from evalkit._readers.results import CURVE, RUN, Runs, place_of
from evalkit._readers.sources import Source, read_results
from evalkit._stats.checks import finite, whole
from evalkit._stats.claims import (
    TESTS,
    Aggregate,
    Better,
    Claim,
    Correction,
    Direction,
    Interval,
    Summary,
)
from evalkit._text import LANGUAGES, Message, message

_SUMMARY_OF = {"k": "last", "step": "at", "threshold": "steps-to", "chosen_on": "best"}


def compare(
    source: Source,
    *,
    control: str,
    treatment: str | Sequence[str],
    direction: Direction = "different",
    test: str | None = None,
    aggregate: Aggregate = "mean",
    interval: Interval = "default",
    smallest_effect: float | None = None,
    one_sided: bool = False,
    better: Better | None = None,
    alpha: float = 0.05,
    correction: Correction = "holm",
    summary: Summary = "final",
    k: int | None = None,
    step: int | None = None,
    threshold: float | None = None,
    chosen_on: str | None = None,
    references: Mapping[str, tuple[float, float]] | str | os.PathLike[str] | None = None,
    drop_unpaired: bool = False,
    worst: float | None = None,
    seed: int = 0,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Findings:
    """Test one or more arms against a control, in results that you already have.

    Parameters
    ----------
    source
        Files, folders, a DataFrame or a dict of arrays: anything that `load` reads.
    control
        The arm to compare with.
    treatment
        One arm or several. Several share `alpha`.
    direction
        What is claimed of treatment minus control: ``"different"``, ``"higher"``, ``"lower"``,
        ``"equivalent"`` or ``"non-inferior"``.
    test
        ``"sign-flip"``, ``"permutation"``, ``"paired-t"`` or ``"welch-t"``. By default, arms that
        share their seeds get the first, and arms that share none the second.
    aggregate
        ``"mean"``, ``"iqm"``, ``"median"``, ``"optimality-gap"`` or ``"probability-of-
        improvement"``.
    interval
        ``"default"``, ``"t"`` or ``"percentile"``.
    smallest_effect
        The smallest difference that would matter.
    one_sided
        Give all of `alpha` to the claimed side.
    better
        Whether ``"higher"`` or ``"lower"`` scores are good.
    alpha
        The accepted rate of false claims.
    correction
        ``"holm"``, ``"benjamini-hochberg"`` or ``"none"``.
    summary, k, step, threshold
        How a run's curve becomes one number, as in `summarise`.
    chosen_on
        For the summary ``"best"``: the measure that chooses the checkpoint.
    references
        Each task's low and high score, or a file of them. Scores are scaled from 0 to 1.
    drop_unpaired
        Leave out the seeds that some arm lacks.
    worst
        The score that a diverged run counts as.
    seed
        Of the resampling.
    workspace
        If this folder is a workspace, the data's seeds are recorded there as seen.
    **reading
        The options of `load`, such as `measure`, `columns`, `pattern` and `every`.

    Returns
    -------
    Findings
        One exploratory finding for each treatment: H1, H2 and so on.

    Examples
    --------
    >>> scores = {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}
    >>> found = evalkit.compare(scores, control="a", treatment="b")
    >>> found["H1"].estimate, found["H1"].verdict
    (4.0, 'supported')
    """
    command = _command(dict(locals()))
    options = Reading(**reading)
    measure = options.measure
    treatments = [treatment] if isinstance(treatment, str) else list(treatment)
    arms = [control, *treatments]
    if not treatments or len(set(arms)) < len(arms):
        raise InputError("Name a control and at least one other arm, each of them once.")
    if chosen_on and not measure:
        raise InputError("With --chosen-on, name the measure that is scored too: --measure.")
    whole(seed, "seed", 0)
    results = read_results(
        source, options, arms=arms, also=[chosen_on] if chosen_on else [], curves=summary != "final"
    )
    where = results.source

    notes = list(results.notes)
    rows = _with_worst(results.rows, worst, notes)
    test = TESTS.checked(test or _suitable_test(results, notes))
    claim = Claim(
        direction=direction,
        test=test,
        smallest_effect=smallest_effect,
        aggregate=aggregate,
        interval=interval,
        one_sided=one_sided,
        better=better,
    )
    if claim.paired:
        rows = _pairs(rows, len(arms), drop_unpaired, notes)
        notes += [] if results.pairable else [message("stats.paired_by_position")]
    settings = {"k": k, "step": step, "threshold": threshold, "chosen_on": chosen_on}
    for key, owner in _SUMMARY_OF.items():
        if settings[key] is not None and summary != owner:
            raise InputError(f"--{key.replace('_', '-')} goes with --summary {owner}. Add that.")
    name = measure or rows["measure"].iloc[0]
    metric = Metric(
        name=name,
        measure=name,
        summary=summary,
        summary_settings={key: value for key, value in settings.items() if value is not None},
        better=better,
    )
    if results.step_unit is None and summary != "final":
        raise InputError("These results have no steps. If a column has them, give --step-column.")
    if references is not None:
        by_task = (
            references if isinstance(references, Mapping) else read_references(Path(references))
        )
        rows = normalise(rows, by_task)
        notes.append(message("stats.normalised"))
    gridded = on_one_grid(replace(results, rows=rows, notes=tuple(notes)), options)
    notes = list(gridded.notes)
    curves = gridded.rows[CURVE].sort_values(CURVE[:-1], ignore_index=True)
    try:
        scores = score_runs(curves, metric)
    except InputError as error:
        hint = " --every N does so." if isinstance(error, DifferentGrids) else ""
        raise InputError(f"{f'{where}: ' if where else ''}{error}{hint}") from None
    if results.step_unit and (checkpoints := curves["step"].nunique()) > 1:
        notes.append(message("stats.summarised", summary=summary, count=checkpoints))

    questions = [
        Question(f"H{number}", name, arm, control, None, claim)
        for number, arm in enumerate(treatments, start=1)
    ]
    found = answer(questions, scores, alpha=alpha, correction=correction, seed=seed)
    if results.real_seeds:
        seen = sorted(results.rows["seed"].unique().tolist())
        record_seen(
            Path(workspace),
            seen,
            ", ".join(Path(path).name for path in results.paths) or "a DataFrame",
        )
    title = message("stats.title", treatment=", ".join(treatments), control=control)
    return Findings(
        status="exploratory",
        findings=tuple(replace(f, reasons=(message("stats.no_plan"),)) for f in found),
        title={language: title.text(language) for language in LANGUAGES},
        arms=tuple(arms),
        metrics={name: metric},
        scores=scores,
        curves=curves if results.step_unit else curves.iloc[:0],
        summaries=summarise_arms(scores, alpha=alpha, seed=seed),
        step_unit=results.step_unit or "steps",
        correction=correction,
        notes=tuple(notes),
        source=where,
        command=command,
    )


def _command(arguments: dict[str, Any]) -> tuple[str, ...]:
    """The command line for these arguments; empty if some of them exist only in memory."""
    source, reading = arguments.pop("source"), Reading(**arguments.pop("reading"))
    paths = source if isinstance(source, list | tuple) else [source]
    in_memory = not all(isinstance(path, str | os.PathLike) for path in paths)
    if in_memory or isinstance(arguments["references"], Mapping):
        return ()
    words = ["evalkit", "compare", *map(os.fspath, paths)]
    defaults = inspect.signature(compare).parameters
    for name, value in arguments.items():
        if name != "workspace" and value != defaults[name].default:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return (*words, *reading.flags())


def _with_worst(rows: pd.DataFrame, worst: float | None, notes: list[Message]) -> pd.DataFrame:
    diverged = ~(rows["value"].abs() < math.inf)
    if not diverged.any():
        return rows
    if worst is None:
        first = rows[diverged].iloc[0]
        raise InputError(
            f"{place_of(first)}: {describe_run(first)} is "
            f"{'NaN' if math.isnan(first['value']) else 'infinite'}. Leaving out a run that "
            "diverged would flatter its arm: give the score that it counts as with --worst."
        )
    notes.append(message("stats.worst", count=int(diverged.sum()), worst=f"{worst:g}"))
    return rows.assign(value=rows["value"].mask(diverged, float(finite(worst, "worst", (0,)))))


def _suitable_test(results: Runs, notes: list[Message]) -> str:
    if results.pairable and results.rows.groupby("seed")["arm"].nunique().max() > 1:
        return "sign-flip"
    notes.append(message("stats.no_shared_seeds" if results.pairable else "stats.no_seeds"))
    return "permutation"


def _pairs(rows: pd.DataFrame, arms: int, drop: bool, notes: list[Message]) -> pd.DataFrame:
    """The runs whose seed every arm has on that task."""
    alone = rows.groupby(["seed", "task"])["arm"].transform("nunique") < arms
    if not alone.any():
        return rows
    runs = rows[alone].drop_duplicates(RUN).sort_values(["seed", "task", "arm"])
    if not drop or alone.all():
        first = runs.iloc[0]
        having = runs[(runs["seed"] == first["seed"]) & (runs["task"] == first["task"])]
        lacking = min(set(rows["arm"]) - set(having["arm"]))
        more = f" ({len(runs)} runs have none)" if len(runs) > 1 else ""
        raise InputError(
            f'{place_of(first)}: {describe_run(first)} has no pair in "{lacking}"{more}. Add it, '
            "leave such seeds out with --drop-unpaired, or use --test permutation."
        )
    seeds = ", ".join(map(str, runs["seed"].unique()))
    notes.append(message("stats.unpaired_dropped", count=len(runs), seeds=seeds))
    return rows[~alone]
