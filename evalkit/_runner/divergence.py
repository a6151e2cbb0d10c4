"""Whether the NaNs that a user's own trainer logged mean that its run diverged."""

import numpy as np
import pandas as pd

from evalkit._analysis.scores import normalise
from evalkit._plan.schema import Plan
from evalkit._stats.curves import summarise_runs
from evalkit._store.rows import Row


def broke_off(logged: pd.DataFrame) -> bool:
    """Whether a measure's last logged value is not finite, as when a trainer stops at a NaN."""
    last = logged.sort_values("step", kind="stable").drop_duplicates("measure", keep="last")
    return not np.isfinite(last["value"]).all()


def lacks_a_score(rows: list[Row], plan: Plan, task: str) -> bool:
    """Whether some metric uses a value that is not finite."""
    frame = pd.DataFrame(rows, columns=["step", "measure", "value"]).astype({"value": float})
    frame = normalise(frame.assign(task=task), plan.references)
    curves = frame.pivot(index="measure", columns="step", values="value")
    for metric in plan.metrics.values():
        if metric.measure not in plan.series:  # A built-in measure, which the trainer did not log.
            continue
        steps = np.sort(frame.loc[frame["measure"] == metric.measure, "step"].to_numpy())
        settings = metric.summary_settings
        if metric.chosen_on:
            settings["chosen_on"] = curves.loc[[metric.chosen_on], steps].to_numpy()
        values, better = curves.loc[[metric.measure], steps], metric.scale(plan.references).of_curve
        scores = summarise_runs(steps, values.to_numpy(), metric.summary, better=better, **settings)
        if np.isnan(scores[0]):
            return True
    return False
