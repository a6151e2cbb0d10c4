"""Arms ranked by their score on an evaluation's items."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evalkit._analysis import scope_wording, wording
from evalkit._analysis.result import Scored
from evalkit._stats.claims import Claim
from evalkit._stats.effects import Sample
from evalkit._stats.ranks import pairs_over_items
from evalkit._stats.scopes import SimilarTasks
from evalkit._text import message, numerals, phrases
from evalkit._text.table import Cell, Table


def leaderboard(scored: Scored, metric: str) -> pd.DataFrame:
    """Return each arm's mean with its interval and its rank interval, best first."""
    table, alpha = scored.tables[metric], scored.resampling.alpha
    arms = [arm for arm in scored.arms if (table.rows["arm"] == arm).any()]
    shared = table.rows.groupby("task")["arm"].nunique() == len(arms)
    table = table.select("task", shared.index[shared])
    matrices = [table.by_cluster(arm) for arm in arms]
    claim = Claim(direction="different", over="similar-items", bounds=table.cluster_limits)
    rows = []
    for arm, matrix in zip(arms, matrices, strict=True):
        effect = SimilarTasks(Sample(claim, matrix.to_numpy(), 0.0), alpha)
        ends = effect.interval[0]
        holds_for = "all-runs" if effect.resists_rare_runs else "observed-range"
        error = effect.crossed.student.error
        rows.append((arm, len(matrix), effect.sides[0], error, *ends, holds_for))
    names = ["arm", "n", "mean", "standard_error", "low", "high", "holds_for"]
    found = pd.DataFrame(rows, columns=names)
    sign = -1 if table.metric.assumed_better == "lower" else 1
    is_paired = table.named_seeds and all(m.index.equals(matrices[0].index) for m in matrices)
    claim = replace(claim, test="robust" if is_paired else "robust-unpaired")
    pairs = pairs_over_items([matrix.to_numpy() for matrix in matrices], claim, alpha)
    if table.worst_exceeds_finished() or table.is_unexplained_constant():
        pairs = replace(pairs, above=np.zeros_like(pairs.above))
    found["rank"] = (-sign * found["mean"]).rank(method="min").astype(int)
    found[["rank_low", "rank_high"]] = pairs.rank_intervals(sign)
    return found.sort_values("rank", kind="stable", ignore_index=True)


def leaderboard_table(scored: Scored, metric: str, found: pd.DataFrame) -> Table:
    write = wording.score_format(scored, metric, found[["mean", "low", "high"]].to_numpy().ravel())
    rows: list[list[Cell]] = [
        [
            wording.arm(scored, row.arm),
            f"{row.n:,}",
            write(row.mean),
            write(row.standard_error),
            numerals.span((row.low, row.high), write),
            str(row.rank_low) + (f"–{row.rank_high}" if row.rank_high > row.rank_low else ""),
        ]
        for row in found.itertuples()
    ]
    level, items = numerals.level(scored.resampling.alpha), scored.tables[metric].items
    assert items is not None
    head: list[Cell] = [message(f"report.head_{name}") for name in ("arm", "seeds", "mean")]
    head += [message("scopes.head_error"), message("report.head_interval", level=level)]
    head += [message("scopes.head_ranks")]
    caption = phrases.sentences(
        message(
            "scopes.leaderboard",
            metric=wording.metric(scored, metric),
            sample=scope_wording.sample_of(items.count, items.clusters),
            level=level,
        ),
        scope_wording.about_models(found["n"].tolist(), scored.resampling.alpha),
        message("scopes.unbounded_items") if not scored.tables[metric].cluster_limits else None,
    )
    return Table(head, rows, "lrrrrr", caption=caption)
