"""Statistics on the user's own results, with no plan: always exploratory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.contrasts import checked_contrasts
from evalkit._analysis.findings import Findings
from evalkit._analysis.scores import ScoreTable
from evalkit._api.scoring import (
    GivenReferences,
    command_line,
    read_scale,
    record_seeds,
    require_common_scale,
    score,
)
from evalkit._errors import InputError
from evalkit._readers.options import Reading
from evalkit._readers.results import RUN, describe_run, place_of
from evalkit._readers.sources import Source, read_results
from evalkit._stats.checks import whole
from evalkit._stats.claims import (
    TESTS,
    Aggregate,
    Better,
    Correction,
    Direction,
    Interval,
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
    references: GivenReferences | None = None,
    drop_unpaired: bool = False,
    worst: float | None = None,
    bounds: tuple[float, float] | None = None,
    one_agent: bool = False,
    seed: int = 0,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Findings:
    """Test arms against a control, or contrasts of arms, in results that you already have.

    Parameters
    ----------
    source
        Files, folders, a DataFrame or a dict of arrays: anything that `load` reads.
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
    chosen_on
        For the summary ``"best"``: the measure that chooses the checkpoint.
    references
        Each task's low and high score, a file of them, ``"atari"`` for the random and human scores
        of its 57 games, or ``"minmax"`` for the lowest and highest in the data. Scores are
        scaled from 0 to 1. ``"none"`` states that the tasks already share a scale.
    drop_unpaired
        Leave out the seeds that some arm lacks.
    worst
        The score that a diverged run counts as, as it would be logged: references scale it too.
        If a finished run did worse, the verdict is withheld.
    bounds
        The lowest and the highest score that a run can have. With them, a result can hold for all
        runs, and a mean can be shown to be within `smallest_effect`.
    one_agent
        Whether each seed is one trained agent, scored on every task. Otherwise each run is one.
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
    options = Reading(**reading)
    measure = options.measure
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
    if chosen_on and not measure:
        raise InputError("With --chosen-on, name the measure that is scored too: --measure.")
    whole(seed, "seed", 0)
    results = read_results(
        source, options, arms=arms, also=[chosen_on] if chosen_on else [], curves=summary != "final"
    )

    notes, rows = list(results.notes), results.rows
    shared = results.pairable and rows.groupby("seed")["arm"].nunique().max() > 1
    named, test = test, resolve_test(test, shared_seeds=shared)
    if test != named and not TESTS[test].paired:
        notes.append(message("stats.no_shared_seeds" if results.pairable else "stats.no_seeds"))
    if TESTS[test].needs_bounds and (bounds is None or references == "minmax"):
        raise InputError(
            f'The test "{test}" needs a scale that is known before the runs. Give the lowest and '
            "the highest possible score with --bounds LOW HIGH, and no --references minmax."
        )
    if TESTS[test].paired:
        if drop_unpaired and worst is None:
            rows = rows[~rows.groupby(RUN)["blank"].transform("all")]
        rows = _pairs(rows, len(arms), TESTS[test].unpaired_form, drop_unpaired, notes)
        notes += [] if results.pairable else [message("stats.paired_by_position")]
    scored = score(
        replace(results, rows=rows, notes=tuple(notes)),
        options,
        arguments,
        read_scale(source, options, arguments),
    )
    [table] = scored.tables.values()
    tasks = table.rows["task"].unique().tolist()
    comparisons: list[Comparison] = []
    asked: list[tuple[Any, ...]] = [(*one.names, one) for one in contrasts]
    for ours, theirs, one in asked or [(arm, control, None) for arm in treatments]:
        claim = table.metric.claim(
            tasks,
            side_total(one.weights if one else None),
            direction=direction,
            test=test,
            smallest_effect=smallest_effect,
            aggregate=aggregate,
            interval=interval,
            one_sided=one_sided,
            agents_per_seed=1 if one_agent else len(tasks),
        )
        name = f"H{len(comparisons) + 1}"
        if problem := validate_claim(claim, against_value=False, tasks=len(tasks)):
            raise InputError(f"{name}: {problem}")
        comparisons.append(Comparison(name, table, ours, theirs, None, claim, contrast=one))
    family = partial(test_family, alpha=alpha, correction=correction, seed=seed)

    def verdicts(scores: ScoreTable) -> object:
        if smallest_effect:  # A margin means something else on every scale.
            return scores
        tested = family([replace(one, table=scores) for one in comparisons], verdicts_only=True)
        return [(one.verdict, one.estimate > 0) for one in tested]

    if aggregate != "probability-of-improvement":
        weights = [
            {**one.sides[0], **{a: -w for a, w in one.sides[1].items()}} for one in comparisons
        ]
        require_common_scale(table, weights, verdicts)
    found = family(comparisons)
    record_seeds(results, Path(workspace))
    title = message("stats.title", treatment=", ".join(treatments), control=control)
    title = message("design.title", arms=", ".join(arms)) if contrasts else title
    scored = replace(
        scored,
        title={language: title.text(language) for language in LANGUAGES},
        arms=tuple(arms),
        resampling=Resampling(alpha=alpha, seed=seed, one_agent=one_agent),
        command=command,
    )
    return Findings(
        **vars(scored),
        status="exploratory",
        findings=tuple(replace(f, reasons=(message("stats.no_plan"),)) for f in found),
        correction=correction,
    ).with_summaries()


def _pairs(
    rows: pd.DataFrame, arms: int, unpaired_test: str, drop: bool, notes: list[Message]
) -> pd.DataFrame:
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
            f"leave such seeds out with --drop-unpaired, or use --test {unpaired_test}."
        )
    seeds = ", ".join(map(str, runs["seed"].unique()))
    notes.append(message("stats.unpaired_dropped", count=len(runs), seeds=seeds))
    return rows[~alone]
