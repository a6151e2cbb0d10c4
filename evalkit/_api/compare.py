"""Statistics on the user's own results, with no plan: always exploratory."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.contrasts import checked_contrasts
from evalkit._analysis.findings import Findings
from evalkit._analysis.published import welch_findings
from evalkit._analysis.records import Finding
from evalkit._analysis.result import Scored
from evalkit._analysis.scores import ScoreTable
from evalkit._analysis.sweep import FEWEST_SEEDS
from evalkit._api.confirmation import plan_paths, write_plan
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
from evalkit._errors import InputError, quoted
from evalkit._readers.questions import Answer, Question
from evalkit._readers.results import RUN, Runs, describe_run, place_of
from evalkit._readers.sources import Source
from evalkit._stats.checks import one_of, whole
from evalkit._stats.claims import (
    TESTS,
    Aggregate,
    Better,
    Correction,
    Direction,
    Interval,
    Over,
    Summary,
    resolve_test,
    validate_claim,
)
from evalkit._stats.suite import Resampling
from evalkit._stats.weights import side_total
from evalkit._text import LANGUAGES, Message, message


def compare(
    source: Source,
    *,
    control: str | None = None,
    treatment: str | Sequence[str] = (),
    contrast: Mapping[str, float] | Sequence[Mapping[str, float]] = (),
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
    chosen_better: Better | None = None,
    references: GivenReferences | None = None,
    drop_unpaired: bool = False,
    worst: float | None = None,
    bounds: tuple[float, float] | None = None,
    one_agent: bool = False,
    over: Over = "these-tasks",
    repeats: str | None = None,
    plan: str | None = None,
    seed: int = 0,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Findings:
    """Test arms against a control, or contrasts of arms, in results that you already have.

    Parameters
    ----------
    source
        Anything that `load` reads, such as files, folders, ``"study:NAME"`` or a DataFrame.
    control
        The arm to compare with.
    treatment
        One arm or several. Several share `alpha`.
    contrast
        In place of those two: each arm's weight, such as ``{"a": 1, "b": -0.5, "c": -0.5}``, or a
        list of such contrasts. The weights sum to zero.
    direction
        What is claimed of treatment minus control: ``"different"``, ``"higher"``, ``"lower"``,
        ``"equivalent"`` or ``"non-inferior"``.
    test
        By default ``"robust"``, which pairs the arms if they share their seeds. The plain tests
        are ``"sign-flip"``, ``"permutation"``, ``"paired-t"``, ``"welch-t"`` and ``"bounded"``.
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
        Whether ``"higher"`` or ``"lower"`` scores are good, before any references scale them.
    alpha
        The accepted rate of false claims.
    correction
        ``"holm"``, ``"benjamini-hochberg"``, ``"max-t"`` or ``"none"``.
    summary, k, step, threshold
        How a run's curve becomes one number, as in `summarise`.
    chosen_on, chosen_better
        For the summary ``"best"``: the measure that chooses the checkpoint, and whether it is best
        where ``"higher"`` or ``"lower"``. That is asked for if its name and `better` disagree.
    references
        Each task's low and high score, a file of them, ``"atari"`` for the random and human scores
        of its 57 games, or ``"minmax"`` for the lowest and highest in the data. Scores are
        scaled from 0 to 1. ``"none"`` states that the tasks already share a scale.
    drop_unpaired
        Leave out the seeds, tasks or items that some arm lacks.
    worst
        The score that a diverged run counts as, as it would be logged: references scale it too.
        If a finished run did worse, the verdict is withheld.
    bounds
        The lowest and the highest score that a run can have. With them, a result can hold for all
        runs, and a mean can be shown to be within `smallest_effect`.
    one_agent
        Whether each seed is one trained agent, scored on every task. Otherwise each run is one.
    over
        ``"similar-tasks"`` tests the claim about tasks like these, as if they had been drawn at
        random. It needs six tasks.
    repeats
        For results with a row for each item: how its repeats are reduced. ``"mean"``, or a form
        like ``"pass@2"`` or ``"pass^4"``.
    plan
        Also write ``prereg/NAME.toml`` in the workspace: the study that would confirm the result.
    seed
        Of the resampling.
    workspace
        If this folder is a workspace, the data's seeds are recorded there as seen.
    **reading
        The options of `load`, such as `measure`, `columns`, `pattern` and `every`.

    Returns
    -------
    Findings
        One exploratory finding for each treatment or contrast: H1, H2 and so on.

    Examples
    --------
    >>> scores = {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}
    >>> found = evalkit.compare(scores, control="a", treatment="b")
    >>> found["H1"].estimate, found["H1"].verdict
    (4.0, 'supported')
    """
    arguments = dict(locals())
    command = command_line(compare, arguments)
    treatments = [treatment] if isinstance(treatment, str) else list(treatment)
    contrasts = checked_contrasts(contrast, aggregate)
    if contrasts and (control is not None or treatments):
        raise InputError("Give --contrast, or --control and --treatment, not both.")
    arms = list(dict.fromkeys(arm for one in contrasts for arm in one.weights))
    if not contrasts:
        arms = [str(control), *treatments]
        if control is None or not treatments or len(set(arms)) < len(arms):
            raise InputError(
                "Name a control and at least one other arm, each of them once, with --control and "
                "--treatment. Or give a --contrast."
            )
    if chosen_on and not reading.get("measure"):
        raise InputError("With --chosen-on, name the measure that is scored too: --measure.")
    whole(seed, "seed", 0)
    one_of(over, Over, "over")
    paths = None if plan is None else plan_paths(Path(workspace), plan)
    asked: list[tuple[Any, ...]] = [(*one.names, one) for one in contrasts]
    asked = asked or [(arm, control, None) for arm in treatments]
    runs, scored, test_them = settled(partial(_prepared, arms, asked), arguments)
    found = test_them()
    title = message("stats.title", treatment=", ".join(treatments), control=control)
    title = message("design.title", arms=", ".join(arms)) if contrasts else title
    scored = replace(
        scored,
        title={language: title.text(language) for language in LANGUAGES},
        arms=tuple(arm for arm in arms if arm in scored.arms),
        resampling=Resampling(alpha=alpha, seed=seed, one_agent=one_agent),
        command=command,
    )
    findings = Findings(
        **vars(scored),
        status="exploratory",
        findings=tuple(replace(f, reasons=(message("stats.no_plan"),)) for f in found),
        correction=correction,
    ).with_summaries()
    try:
        hint = message("scopes.to_confirm") if not scored.assumptions else None
        return replace(findings, next_step=write_plan(findings, runs, paths) if paths else hint)
    finally:  # Writing a plan may be what makes the folder a workspace.
        record_seeds(runs, Path(workspace))


def _prepared(
    arms: Sequence[str], asked: Sequence[tuple[Any, ...]], arguments: dict[str, Any], read: Reader
) -> tuple[ScorableRuns, Scored, Callable[[], list[Finding]]]:
    """Do all that could raise a question. Return the runs, their scores, and the tests to run.

    `asked` has each comparison's treatment, control and contrast.
    """
    runs = with_settings_chosen(read_runs(read, arguments, arms), arguments)
    if runs.sweep and not runs.sweep.is_held_out:
        raise InputError(
            f"A sweep needs {FEWEST_SEEDS} seeds of every setting on every task, half to choose on "
            "and half to test on. With fewer, `evalkit benchmark` gives its estimates."
        )
    is_published = "n" in runs.rows
    runs, test = (runs, _welch(arguments)) if is_published else _paired(runs, arguments)
    scored = score(runs, arguments)
    [table] = scored.tables.values()
    if arguments["aggregate"] in ("optimality-gap", "probability-of-improvement"):
        require_direction(table.metric)
    tasks = table.rows["task"].unique().tolist()
    keys = ("direction", "smallest_effect", "aggregate", "interval", "one_sided", "over")
    comparisons: list[Comparison] = []
    for ours, theirs, one in asked:
        claim = table.metric.claim(
            tasks,
            side_total(one.weights if one else None),
            test=test,
            agents_per_seed=1 if arguments["one_agent"] else len(tasks),
            **{key: arguments[key] for key in keys},
        )
        name = f"H{len(comparisons) + 1}"
        if problem := validate_claim(claim, against_value=False, tasks=len(tasks)):
            raise InputError(f"{name}: {problem}")
        comparisons.append(Comparison(name, table, ours, theirs, None, claim, contrast=one))
    rules = {key: arguments[key] for key in ("alpha", "correction")}
    family: Callable[..., list[Finding]] = partial(test_family, **rules, seed=arguments["seed"])
    if is_published:
        spreads = _spreads(runs, table)
        family = partial(welch_findings, spreads=spreads, **rules)
        scored = _without_published(scored, spreads)

    def verdicts(scores: ScoreTable) -> object:
        if (
            arguments["smallest_effect"] or is_published
        ):  # These mean something else on every scale.
            return scores
        tested = family([replace(one, table=scores) for one in comparisons], verdicts_only=True)
        return [(one.verdict, one.estimate > 0) for one in tested]

    if arguments["aggregate"] != "probability-of-improvement":
        weights = [
            {**one.sides[0], **{a: -w for a, w in one.sides[1].items()}} for one in comparisons
        ]
        require_common_scale(table, weights, verdicts)
    return runs, scored, partial(family, comparisons)


def _welch(arguments: Mapping[str, Any]) -> str:
    """Return the one test that published means allow, or refuse what needs their runs."""
    needs_runs = {
        "test": arguments["test"] not in (None, "welch-t"),
        "aggregate": arguments["aggregate"] != "mean",
        "summary": arguments["summary"] not in ("final", "at"),
        "interval": arguments["interval"] not in ("default", "t"),
        "over": arguments["over"] != "these-tasks",
        "correction": arguments["correction"] == "max-t",
        "references": arguments["references"] == "minmax",
    }
    for name in (name for name in needs_runs if needs_runs[name]):
        raise InputError(
            f"--{name} {arguments[name]} needs each run's score, and a row is a published mean. "
            "Leave it out, or give the per-seed scores."
        )
    return "welch-t"


def _spreads(runs: Runs, table: ScoreTable) -> pd.DataFrame:
    """Return the "sd", on the scores' scale, and the "n" of each published arm and task."""
    rows, step = runs.rows[runs.rows["n"].notna()], table.metric.summary_settings.get("step")
    if runs.window:
        raise InputError(
            "A published spread is that of one step. Give --rule exact, or no --every."
        )
    rows = (rows if step is None else rows[rows["step"] == step]).drop_duplicates(RUN, keep="last")
    counts = table.rows.groupby(["arm", "task"]).size()
    for _, row in (
        rows[counts.reindex(pd.MultiIndex.from_frame(rows[["arm", "task"]])).to_numpy() > 1]
        .head(1)
        .iterrows()
    ):
        raise InputError(
            f'{place_of(row)}: "{row["arm"]}" has a published mean, and other scores for the same '
            "task. Keep one with --where, or give the arms different names."
        )
    sizes = {t: abs(table.metric.scaled(1, t) - table.metric.scaled(0, t)) for t in {*rows["task"]}}
    return rows.assign(sd=rows["sd"] * rows["task"].map(sizes)).set_index(["arm", "task"])[
        ["sd", "n"]
    ]


def _without_published(scored: Scored, spreads: pd.DataFrame) -> Scored:
    """Keep published means out of the tables and figures of runs."""
    published = spreads.index.unique("arm")
    [(name, table)] = scored.tables.items()
    assumptions = message("reading.welch", arms=", ".join(published))
    return replace(
        scored,
        notes=(*scored.notes, assumptions),
        assumptions=assumptions,
        arms=tuple(arm for arm in scored.arms if arm not in published),
        tables={name: replace(table, rows=table.rows[~table.rows["arm"].isin(published)])},
        curves=scored.curves[~scored.curves["arm"].isin(published)],
    )


def _paired(runs: ScorableRuns, arguments: Mapping[str, Any]) -> tuple[ScorableRuns, str]:
    """Choose the test, and return it with the runs that it can use."""
    notes, rows, drop = list(runs.notes), runs.rows, arguments["drop_unpaired"]
    if drop and arguments["worst"] is None:
        rows = rows[~rows.groupby(RUN)["blank"].transform("all")]
    arms = runs.rows["arm"].nunique()
    having = rows.groupby("task")["arm"].nunique()
    if len(odd := having.index[having < arms]):
        names = quoted(odd[:12]) + (" and more" if len(odd) > 12 else "")
        text = f"Not every arm was run on these tasks: {names}. If two are one task, use --rename."
        if len(odd) == len(having):
            raise InputError(f"{text} If a file does not name its task, use --constant task=NAME.")
        if not drop:
            raise Question(
                text,
                [
                    Answer(
                        f"leave out those {len(odd)} of the {len(having)} tasks",
                        {"drop_unpaired": True},
                    )
                ],
            )
        notes.append(message("reading.tasks_dropped", tasks=", ".join(odd)))
        rows = rows[~rows["task"].isin(odd)]
    shared = runs.pairable and rows.groupby("seed")["arm"].nunique().max() > 1
    test = resolve_test(arguments["test"], shared_seeds=shared)
    if test != arguments["test"] and not TESTS[test].paired:
        notes.append(message("stats.no_shared_seeds" if runs.pairable else "stats.no_seeds"))
    if TESTS[test].needs_bounds and (
        arguments["bounds"] is None or arguments["references"] == "minmax"
    ):
        raise InputError(
            f'The test "{test}" needs a scale that is known before the runs. Give the lowest and '
            "the highest possible score with --bounds LOW HIGH, and no --references minmax."
        )
    if (
        runs.items
        and arguments["test"] is None
        and rows.groupby("arm")["seed"].nunique().min() == 1
    ):
        # A given model beside a method's several seeds: its seed's number pairs it with none.
        test = resolve_test(None, shared_seeds=rows["seed"].nunique() == 1)
    if TESTS[test].paired:
        rows = _pairs(rows, arms, TESTS[test].unpaired_form, drop, notes)
        notes += [] if runs.pairable else [message("stats.paired_by_position")]
    return replace(runs, rows=rows, notes=tuple(notes)), test


def _pairs(
    rows: pd.DataFrame, arms: int, unpaired_test: str, drop: bool, notes: list[Message]
) -> pd.DataFrame:
    """The runs whose seed every arm has on that task. No task is lost by the way."""
    alone = rows.groupby(["seed", "task"])["arm"].transform("nunique") < arms
    if not alone.any():
        return rows
    runs = rows[alone].drop_duplicates(RUN).sort_values(["seed", "task", "arm"])
    loses_a_task = alone.groupby(rows["task"]).all().any()
    if not drop or loses_a_task:
        first = runs.iloc[0]
        having = runs[(runs["seed"] == first["seed"]) & (runs["task"] == first["task"])]
        lacking = min(set(rows["arm"]) - set(having["arm"]))
        more = f" ({len(runs)} runs have none)" if len(runs) > 1 else ""
        answers = [
            Answer("use all the runs, unpaired", {"test": unpaired_test}),
            Answer("leave out the runs with no pair", {"drop_unpaired": True}),
        ]
        raise Question(
            f'{place_of(first)}: {describe_run(first)} has no pair in "{lacking}"{more}.',
            answers[:1] if loses_a_task else answers,
        )
    seeds = ", ".join(map(str, runs["seed"].unique()))
    notes.append(message("stats.unpaired_dropped", count=len(runs), seeds=seeds))
    return rows[~alone]
