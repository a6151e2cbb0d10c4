"""What a finding's reader must know about its data and its result, and what bars a verdict."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from evalkit._analysis.records import ArmSummary, Finding
from evalkit._stats.checks import ENOUGH_SEEDS
from evalkit._stats.claims import Claim
from evalkit._text import Message, message

#: A task whose scores spread this many times as widely as the others' decides a mean over them.
_DOMINANT = 4
#: With fewer runs than this in the smaller arm, studentising keeps only a mean's test to alpha.
_FEW_UNPAIRED = 10


def flagged(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The runs marked in one of the optional columns `censored`, `diverged` and `outside`."""
    return rows[rows[column].isin([True])] if column in rows else rows.iloc[:0]


def flattering_worst(claim: Claim, rows: pd.DataFrame) -> Message | None:
    """If a diverged run counts as better than a finished one. Unless told, higher is better."""
    diverged, sign = flagged(rows, "diverged"), -1 if claim.better == "lower" else 1
    finished = rows.drop(diverged.index)
    for task, counted in diverged.groupby("task", observed=True)["value"]:
        others = finished.loc[finished["task"] == task, "value"]
        if beaten := int((sign * others < sign * counted.iloc[0]).sum()):
            code = "stats.worst_flatters" + ("" if claim.better else "_if_higher")
            return message(code, worst=f"{counted.iloc[0]:.4g}", count=beaten)
    return None


def on_data(claim: Claim, rows: pd.DataFrame, *, normalised: bool) -> Iterator[Message]:
    runs = rows.groupby(["arm", "task"], observed=True).size()
    if (fewest := int(runs.min())) < ENOUGH_SEEDS:
        yield message("stats.few_seeds", n=fewest, enough=ENOUGH_SEEDS)
    if runs.groupby("arm", observed=True).nunique().max() > 1:
        yield message("stats.unequal_runs", fewest=fewest, most=int(runs.max()))
    if len(never := flagged(rows, "censored")):
        yield message("stats.never_reached", count=len(never), runs=len(rows))
    if len(outside := flagged(rows, "outside")):
        yield message("stats.outside", count=len(outside), value=f"{outside['value'].iloc[0]:.6g}")
    if not normalised and claim.aggregate != "probability-of-improvement":
        spreads = rows.groupby("task", observed=True)["value"].std().dropna().sort_values()
        if len(spreads) > 1 and spreads.iloc[-1] > _DOMINANT * spreads.iloc[:-1].median():
            share = f"{spreads.iloc[-1] / spreads.sum():.0%}"
            yield message("stats.task_decides", task=spreads.index[-1], share=share)
    if not claim.paired and claim.aggregate != "mean" and rows["arm"].nunique() == 2:
        by_seed = rows.groupby(["arm", "seed"], observed=True)["value"].mean()
        arms = by_seed.groupby("arm", observed=True).agg(["size", "std"]).sort_values("size")
        (small, noisy), (large, steady) = arms.to_numpy()
        if small < min(large, _FEW_UNPAIRED) and noisy > steady:
            yield message("stats.unequal_spread", small=int(small), large=int(large))


def on_result(claim: Claim, found: Finding, *, is_constant: bool) -> Iterator[Message]:
    """`is_constant` says that the seeds agree, for another reason than that no run arrived."""
    (low, high), margin = found.interval, claim.smallest_effect or 0.0
    alone, corrected = found.p <= found.alpha, found.p_adjusted <= found.alpha
    bound = -claim.side * margin if claim.direction == "non-inferior" else 0.0
    within = found.verdict == ("supported" if claim.direction == "equivalent" else "negligible")
    straddles = claim.direction != "equivalent" and corrected and low < bound < high
    randomised, is_bounded = claim.method.randomised, claim.method.needs_bounds
    applies = {
        "t_interval": randomised and claim.interval == "default" and found.interval_method == "t",
        "percentile": found.interval_method == "percentile",
        "no_spread": is_constant and math.isfinite(low) and not is_bounded,
        "no_width": low == high and found.effect_size is not None,
        "lost_to_correction": alone and not corrected and not found.obstacle,
        "real_but_small": found.verdict == "negligible" and corrected,
        "within_by_tests": within and (low < -margin or high > margin),
        "one_sided": straddles and claim.one_sided,
        "test_decides": straddles and not claim.one_sided,
        "gap": claim.aggregate == "optimality-gap",
        "symmetry": found.control is None and corrected and found.unit == "seed" and not is_bounded,
    }
    if found.interval_method in ("any-seed", "two-stage", "max-t"):
        del applies["lost_to_correction"]  # These intervals are corrected too.
    yield from (message(f"stats.{name}") for name, holds in applies.items() if holds)
    if (
        found.interval_method == "max-t"
        and min(abs(low - bound), abs(high - bound)) < 1e-8 * abs(found.estimate - bound)
        and corrected
    ):
        yield message("design.ends_at_null")
    if claim.aggregate == "probability-of-improvement":
        code = "stats.improvement_lower" if claim.turns_scores else "stats.improvement"
        yield message(code, probability=f"{found.treatment_estimate:.3f}")
    not_worse = claim.direction == "non-inferior" and found.verdict == "supported"
    if (within or not_worse) and not is_bounded and found.unit == "seed":
        n = min(found.n, found.n_control or found.n)
        yield message("stats.failures_allowed", n=n, rate=f"{1 - found.alpha ** (1 / n):.0%}")


def on_summaries(summaries: Sequence[ArmSummary]) -> Iterator[Message]:
    """Of IQMs whose interval has no width."""
    for one in summaries:
        if one.interval[0] == one.interval[1]:
            yield message("stats.no_width_of_arm", arm=one.arm, metric=one.metric)
