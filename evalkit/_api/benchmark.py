"""All arms of the user's own results side by side, with no plan: always exploratory."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from evalkit._analysis import benchmark_wording
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.result import Scored
from evalkit._analysis.scores import ScoreTable
from evalkit._analysis.suite import SuiteStatistics
from evalkit._api.load import Reader
from evalkit._api.scoring import (
    GivenReferences,
    ScorableRuns,
    command_line,
    read_runs,
    record_seeds,
    require_common_scale,
    require_direction,
    score,
    settled,
)
from evalkit._api.swept_runs import with_settings_chosen
from evalkit._errors import InputError, choices
from evalkit._readers.options import several
from evalkit._readers.results import place_of
from evalkit._readers.sources import Source
from evalkit._stats.aggregates import batch_iqm
from evalkit._stats.checks import finite, one_of, probability, whole
from evalkit._stats.claims import TESTS, Better, Summary
from evalkit._stats.resampling import Method
from evalkit._stats.suite import Resampling
from evalkit._text import LANGUAGES, message, phrases
from evalkit._text.printing import listed

Resampled = Literal["seeds", "runs"]

#: Every pair of arms is compared, and a figure must tell them all apart.
MOST_ARMS = 40
MOST_TASKS = 1_000


def benchmark(
    source: Source,
    *,
    arms: str | Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    references: GivenReferences | None = None,
    better: Better | None = None,
    summary: Summary = "final",
    k: int | None = None,
    step: int | None = None,
    threshold: float | None = None,
    chosen_on: str | None = None,
    chosen_better: Better | None = None,
    worst: float | None = None,
    bounds: tuple[float, float] | None = None,
    one_agent: bool = False,
    repeats: str | None = None,
    drop_unpaired: bool = False,
    gamma: float = 1.0,
    collapse: float | None = None,
    test: str | None = None,
    resample: Resampled | None = None,
    interval: Method = "default",
    alpha: float = 0.05,
    seed: int = 0,
    report: str | os.PathLike[str] | None = None,
    figures: bool = False,
    language: str | None = None,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Benchmark:
    """Set all arms of results that you already have side by side, as a paper would.

    Parameters
    ----------
    source
        A file, a folder or a list of them; a DataFrame; or rliable's dict of runs × tasks arrays.
    arms
        The arms to read, in the order of their colours and columns. By default all, by name.
    labels
        A name to show for any arm, for the measure, or for ``"steps"``. In an arm's, what stands
        between two dollar signs is set as mathematics.
    references
        Each task's low and high score, a file of them, ``"atari"`` for the random and human scores
        of its 57 games, or ``"minmax"`` for those in the data. Scores are scaled to 0 and 1 there.
        ``"none"`` states that the tasks already share a scale.
    better
        Whether ``"higher"`` or ``"lower"`` scores are good. It is asked for, unless the
        measure has references or is named like a return, a score or an accuracy.
    summary, k, step, threshold, chosen_on, chosen_better, worst, bounds
        How a run becomes one number, as in `compare`.
    one_agent
        Whether each seed is one trained agent, scored on every task. Otherwise each run is one.
    repeats, drop_unpaired
        For results with a row for each item, as in `compare`. They give a `leaderboard`.
    gamma
        The score, after any scaling, that the optimality gap is measured from.
    collapse
        A run that scores worse than this, after any scaling, has collapsed. By default, one that
        scores under half of its arm's upper quartile on that task.
    test
        The test between two arms on a task, which decides the table's bold type. As in `compare`.
    resample
        ``"seeds"``, the default, draws each seed, or row of an array, with its runs on all tasks.
        ``"runs"`` draws each task's runs on their own, as rliable does.
    interval
        ``"default"`` allows for few runs and for skew, ``"expanded"`` for few runs alone, and
        ``"percentile"`` is rliable's.
    alpha
        Intervals are at the level 1 − `alpha`, and the table's bold type is tested at `alpha`.
    seed
        Of the resampling.
    report, figures, language
        A folder to write a report to, and the options of `report` for it.
    workspace
        If this folder is a workspace, the data's seeds are recorded there as seen.
    **reading
        The options of `load`, such as ``measure``, ``pattern`` and ``every``.

    Returns
    -------
    Benchmark
        The aggregates, the table of tasks, and the numbers behind each figure.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> scores = {"a": [[1, 4], [2, 5], [3, 6]], "b": [[3, 6], [4, 7], [5, 8]]}
    >>> evalkit.benchmark(scores).aggregates.query("aggregate == 'iqm'")["estimate"].tolist()
    [3.5, 5.5]
    """
    arguments = dict(locals(), report=None, figures=False, language=None)
    command = command_line(benchmark, arguments)
    if test is not None and TESTS[test].needs_bounds:
        raise InputError(f'The test "{test}" is for `compare`. Give --bounds, and no --test.')
    one_of(interval, Method, "interval")
    if resample is not None:
        one_of(resample, Resampled, "resample")
    if report is None and (figures or language):
        raise InputError("--figures and --language go with --report DIR. Add that.")
    how = Resampling(
        whole_rows=resample != "runs",
        method=interval,
        one_agent=one_agent,
        alpha=probability(alpha, "alpha"),
        seed=whole(seed, "seed", 0),
    )
    runs, board = settled(partial(_prepared, how), arguments)
    names, scored = board.scored.arms, board.scored
    [table] = scored.tables.values()
    record_seeds(runs, Path(workspace))
    sizes = phrases.count(len(names), "arm"), phrases.count(len(board.all_tasks), "task")
    title = message("benchmark.title", arms=sizes[0], tasks=sizes[1])
    notes = [*scored.notes]
    if table.worst_exceeds_finished():
        notes.append(message("benchmark.flattering_worst"))
    if scored.describes_runs:
        notes += benchmark_wording.cautions(board)
    elif left_out := [task for task in board.all_tasks if task not in board.tasks]:
        notes.append(
            message("benchmark.partial_tasks", count=len(left_out), tasks=listed(left_out))
        )
    described = replace(
        board.scored,
        title={code: title.text(code) for code in LANGUAGES},
        notes=tuple(notes),
        command=command,
    )
    found = Benchmark(**vars(described), statistics=board)
    if report is None:
        return found
    from evalkit._report import write

    return replace(
        found, report=write.report(found, out=report, figures=figures, language=language)
    )


def _prepared(
    how: Resampling, arguments: dict[str, Any], read: Reader
) -> tuple[ScorableRuns, SuiteStatistics]:
    """Do all that could raise a question. Return the runs, and their lazy statistics."""
    gamma, collapse, test = (arguments[key] for key in ("gamma", "collapse", "test"))
    runs = with_settings_chosen(read_runs(read, arguments, several(arguments["arms"])), arguments)
    if "n" in runs.rows:
        raise InputError(
            f"{place_of(runs.rows[runs.rows['n'].notna()].iloc[0])}: this row is a published mean, "
            "and a benchmark needs the per-seed scores. `evalkit compare` can test against it."
        )
    names = tuple(dict.fromkeys(runs.reading.arms) or sorted(runs.rows["arm"].unique()))
    _check_size(len(names), runs.rows["task"].nunique())
    scored = score(runs, arguments)
    require_direction(*scored.metrics.values())
    scored = _labelled(scored, dict(arguments["labels"] or {}))
    [(name, table)] = scored.tables.items()
    board = SuiteStatistics(
        replace(scored, arms=names, resampling=how),
        name,
        gamma=float(finite(gamma, "gamma", (0,))),
        collapse=None if collapse is None else float(finite(collapse, "collapse", (0,))),
        test=test,
        is_benchmark=True,
    )
    if not board.tasks:
        raise InputError(
            "No task has runs of every arm, so the arms cannot be set side by side. Choose arms "
            "that share tasks, each with --arm NAME."
        )
    pairs = [{a: 1.0, b: -1.0} for a, b in itertools.combinations(names, 2)]
    require_common_scale(table.select("task", board.tasks), pairs, _order_of_iqms)
    return runs, board


def _order_of_iqms(table: ScoreTable) -> list[str]:
    arms = sorted(table.rows["arm"].unique())
    return sorted(arms, key=lambda arm: float(batch_iqm(table.matrix(arm).to_numpy())))


def _labelled(scored: Scored, labels: dict[str, str]) -> Scored:
    """Apply the user's labels to the arms, the measure and the steps."""
    [metric] = scored.metrics.values()
    known = [*scored.arms, metric.name, "steps"]
    if odd := [name for name in labels if name not in known]:
        raise InputError(
            f'There is nothing called "{odd[0]}" to label. {choices(odd[0], known, "names")}'
        )
    measure, curves = labels.get(metric.name, metric.measure), scored.curves
    if measure != metric.measure:
        curves = curves.assign(measure=curves["measure"].replace(metric.measure, measure))
    return replace(
        scored,
        labels={**scored.labels, **{arm: labels[arm] for arm in scored.arms if arm in labels}},
        metrics={metric.name: replace(metric, measure=measure)},
        curves=curves,
        step_unit=labels.get("steps", scored.step_unit),
    )


def _check_size(arms: int, tasks: int) -> None:
    if arms > MOST_ARMS:
        raise InputError(
            f"These results have {arms:,} arms, and a benchmark takes up to {MOST_ARMS}. Choose "
            "some, each with --arm NAME, or name the right column with --arm-column."
        )
    if tasks > MOST_TASKS:
        raise InputError(
            f"These results have {tasks:,} tasks, and a benchmark takes up to {MOST_TASKS:,}. "
            "Give it fewer, or name the right column with --task-column."
        )
