"""From curves to the numbers that are tested, in `compare` and in plans alike."""

import numpy as np
import pandas as pd

from evalkit._stats.curves import never_reached
from evalkit._stats.scale import References, Scale


def minmax(scores: pd.DataFrame) -> References:
    """Each task's lowest and highest value, over all arms. A task with no spread scores 0."""
    ends = scores.groupby("task", observed=True)["value"].agg(["min", "max"]).fillna(0.0)
    return {task: (low, high if high > low else low + 1) for task, low, high in ends.itertuples()}


def settled(
    scores: pd.DataFrame, curves: pd.DataFrame, scale: Scale, worst: float | None
) -> pd.DataFrame:
    """The scores with each NaN, a run that diverged, counted as `worst` on their scale.

    The columns `diverged` and `outside` (of the bounds) are added for `answer`. Under "steps-to"
    such a run has not arrived, and so counts as no earlier than those that never did.
    """
    diverged, tasks = scores["value"].isna(), scores["task"].astype(str)
    scores = scores.assign(diverged=diverged, outside=False)
    if worst is not None and diverged.any():
        counted = dict.fromkeys(tasks.unique(), worst)
        if scale.summary == "steps-to":
            for task, steps in curves.groupby("task", observed=True)["step"]:
                counted[str(task)] = max(worst, never_reached(np.unique(steps)))
            scores["censored"] = scores.get("censored", diverged).isin([True]) | diverged
        scores["value"] = scores["value"].mask(diverged, tasks.map(counted))
    if scale.bounds is not None and len(scores):
        limits = {task: scale.limits(task) for task in tasks.unique()}
        low, high = np.array([limits[task] for task in tasks]).T
        slack = 1e-6 * (high - low)  # Scores are often logged in single precision.
        scores["outside"] = (scores["value"] < low - slack) | (scores["value"] > high + slack)
    return scores
