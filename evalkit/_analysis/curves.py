"""Each arm's mean learning curve over seeds, with a band that holds the whole curve at once."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit._analysis.result import Scored
from evalkit._analysis.suite import thinned
from evalkit._stats.curves import simultaneous_band
from evalkit._stats.results import Band


@dataclass(frozen=True)
class MeanCurve:
    #: Seeds × steps, each value a mean over tasks.
    runs: pd.DataFrame
    #: By step, at the steps that every seed has.
    mean: pd.Series
    #: None with one seed.
    band: Band | None


def by_run(scored: Scored, measure: str) -> pd.DataFrame:
    """Return a measure's finite values, with a row for each run and a column for each step."""
    rows = scored.curves[scored.curves["measure"] == measure]
    rows = rows[np.isfinite(rows["value"])]
    return rows.pivot_table("value", ["arm", "task", "seed"], "step", observed=True)


def mean_curves(scored: Scored, table: pd.DataFrame, most_steps: int) -> dict[str, MeanCurve]:
    """Return each arm's curve from `by_run`'s table, thinned to `most_steps` checkpoints."""
    by_seed = table.groupby(["arm", "seed"], observed=True)
    # A mean over tasks exists only at the steps where a seed has every task.
    means = by_seed.mean().where(by_seed.count() == len(table.index.unique("task")))
    curves = {}
    for arm in (arm for arm in scored.arms if arm in means.index.unique("arm")):
        runs = means.loc[arm].dropna(how="all").dropna(axis=1, how="all")
        if runs.empty:
            continue
        runs = runs.iloc[:, thinned(runs.shape[1], most_steps)]
        shared, band = runs.dropna(axis=1), None
        if len(shared) > 1 and shared.size:
            level = 1 - scored.resampling.alpha
            with warnings.catch_warnings(action="ignore"):  # The findings say if seeds are few.
                band = simultaneous_band(shared.to_numpy(), confidence_level=level)
        curves[arm] = MeanCurve(runs, shared.mean(), band)
    return curves
