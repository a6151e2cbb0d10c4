"""From the runs of a sweep to those of each arm's chosen setting, on the held-out seeds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from evalkit._analysis import sweep_tables
from evalkit._analysis.sweep import choose
from evalkit._api.scoring import ScorableRuns, require_common_scale, require_direction, score_table
from evalkit._readers.results import RUN


def with_settings_chosen(runs: ScorableRuns, arguments: Mapping[str, Any]) -> ScorableRuns:
    """Return the runs to report, under their arms' own names. Other results are unchanged."""
    if not runs.settings:
        return runs
    table, alpha = score_table(runs, arguments), arguments["alpha"]
    require_direction(table.metric)
    sweep = choose(table, runs.settings, alpha)

    def answer(scores: Any) -> object:
        found = choose(scores, runs.settings, alpha).arms.values()
        # A sensitivity is a size, which every scale changes.
        return [(one.chosen, one.naive_best, one.sensitivity) for one in found]

    require_common_scale(table, [], answer)
    names = {name: runs.settings[name][0] for name in sweep.reported["arm"].unique()}
    is_kept = pd.MultiIndex.from_frame(runs.rows[RUN]).isin(
        pd.MultiIndex.from_frame(sweep.reported)
    )
    rows = runs.rows[is_kept]
    return replace(
        runs,
        rows=rows.assign(arm=rows["arm"].map(names)),
        items=runs.items and runs.items.of_arms(names),
        notes=(*runs.notes, *sweep_tables.notes(sweep, table.metric.score_better)),
        sweep=sweep,
        scale=runs.rows if runs.scale is None else runs.scale,
    )
