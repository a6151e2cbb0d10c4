"""What a finding's reader must know about its data and its result, and what bars a verdict."""

import math
from collections.abc import Iterator

from evalkit._analysis.records import Finding
from evalkit._analysis.scores import ScoreTable
from evalkit._stats.checks import ENOUGH_SEEDS
from evalkit._stats.claims import Claim
from evalkit._text import Message, background, message

#: A task whose scores spread this many times as widely as the others' decides a mean over them.
_DOMINANT = 4


def on_finding(claim: Claim, found: Finding, table: ScoreTable) -> Iterator[Message]:
    """Yield what the reader of a finding must know. `table` holds the runs that it rests on."""
    yield from worst_flatters(table)
    if found.obstacle == "censored":
        yield message("stats.censored_margin")
    yield from _on_correction(claim, found)
    if found.unit != "player":  # The rest speak of seeds and trainers.
        yield from _on_data(claim, table)
        yield from _on_result(claim, found, table)


def worst_flatters(table: ScoreTable) -> Iterator[Message]:
    """Yield a note if a diverged run counts as better than one that finished."""
    if exceeding := table.worst_exceeds_finished():
        code = "stats.worst_flatters" + ("" if table.metric.score_better else "_if_higher")
        yield message(code, worst=f"{exceeding[0]:.4g}", count=exceeding[1])


def _on_data(claim: Claim, table: ScoreTable) -> Iterator[Message]:
    rows = table.rows
    runs = rows.groupby(["arm", "task"]).size()
    if (fewest := int(runs.min())) < ENOUGH_SEEDS and not claim.method.robust:
        yield message("stats.few_seeds", n=fewest, enough=ENOUGH_SEEDS)
    if runs.groupby("arm", observed=True).nunique().max() > 1:
        yield background("stats.unequal_runs", fewest=fewest, most=int(runs.max()))
    if len(never := rows[rows["censored"]]):
        yield message("stats.never_reached", count=len(never), runs=len(rows))
    if len(outside := rows[rows["outside"]]):
        yield message("stats.outside", count=len(outside), value=f"{outside['value'].iloc[0]:.6g}")
    if not (table.metric.has_common_scale or claim.aggregate == "probability-of-improvement"):
        spreads = rows.groupby("task", observed=True)["value"].std().dropna().sort_values()
        if len(spreads) > 1 and spreads.iloc[-1] > _DOMINANT * spreads.iloc[:-1].median():
            share = f"{spreads.iloc[-1] / spreads.sum():.0%}"
            yield message("stats.task_decides", task=spreads.index[-1], share=share)


def _on_correction(claim: Claim, found: Finding) -> Iterator[Message]:
    """Explain where the interval and the corrected verdict seem to disagree."""
    (low, high), rejected = found.interval, found.p_adjusted <= found.alpha
    if not (rejected or found.p > found.alpha or found.obstacle or found.interval_is_adjusted):
        yield background("stats.lost_to_correction")  # The answer itself gives both p-values.
    if rejected and claim.direction != "equivalent" and low < claim.null < high:
        yield message("stats.one_sided" if claim.one_sided else "stats.test_decides")
    gap = min(abs(low - claim.null), abs(high - claim.null))
    if rejected and found.interval_is_adjusted and gap < 1e-8 * abs(found.estimate - claim.null):
        yield message("design.ends_at_null")


def _on_result(claim: Claim, found: Finding, table: ScoreTable) -> Iterator[Message]:
    (low, high), margin = found.interval, claim.smallest_effect or 0.0
    corrected = found.p_adjusted <= found.alpha
    within = found.verdict == ("supported" if claim.direction == "equivalent" else "negligible")
    is_plain = not (claim.method.robust or claim.method.needs_bounds)
    is_constant = found.effect_size is None and not table.rows["censored"].all()
    if claim.method.randomised and (claim.interval, found.interval_method) == ("default", "t"):
        yield background("stats.t_interval")
    applies = {
        "percentile": found.interval_method == "percentile",
        "no_spread": is_plain and is_constant and math.isfinite(low),
        "same_on_every_seed": found.obstacle == "no-variation",
        "real_but_small": found.verdict == "negligible" and corrected,
        "within_by_tests": within and (low < -margin or high > margin),
        "gap": claim.aggregate == "optimality-gap",
    }
    yield from (message(f"stats.{name}") for name, holds in applies.items() if holds)
    if claim.aggregate == "probability-of-improvement":
        code = "stats.improvement_lower" if claim.negates_scores else "stats.improvement"
        yield message(code, probability=f"{found.treatment_estimate:.3f}")
