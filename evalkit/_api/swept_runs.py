"""From the runs of a sweep to those of each arm's chosen setting, on the held-out seeds."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from evalkit._analysis import sweep_tables
from evalkit._analysis.sweep import choose
from evalkit._api.scoring import ScorableRuns, require_common_scale, score_table
from evalkit._readers.questions import Answer, Question
from evalkit._readers.results import RUN

_COSTS = (
    r"loss|error|regret|exploitab|nash_?conv|cost|perplexity|(?<![a-z])(r?mse|mae|nll)(?![a-z])"
)


def with_settings_chosen(runs: ScorableRuns, arguments: Mapping[str, Any]) -> ScorableRuns:
    """Return the runs to report, under their arms' own names. Other results are unchanged."""
    if not runs.settings:
        return runs
    table, alpha = score_table(runs, arguments), arguments["alpha"]
    if table.metric.score_better is None and re.search(_COSTS, table.metric.measure.lower()):
        raise Question(
            f'A setting is chosen by its "{table.metric.measure}". Which way is better?',
            [Answer(f"{way} is better", {"better": way}) for way in ("lower", "higher")],
        )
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
