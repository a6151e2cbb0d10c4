"""Whether the NaNs that a user's own trainer logged mean that its run diverged."""

import pandas as pd

from evalkit._analysis.scores import build_scores
from evalkit._plan.schema import Plan
from evalkit._store.rows import Row


def lacks_a_score(rows: list[Row], plan: Plan, task: str) -> bool:
    """Whether some metric uses a value that is not finite."""
    frame = pd.DataFrame(rows, columns=["step", "measure", "value"]).astype({"value": float})
    frame = frame.assign(arm="", seed=0, task=task)
    for name, table in plan.metrics.items():
        if table.measure not in plan.series:  # A built-in measure, which the trainer did not log.
            continue
        values = frame.loc[frame["measure"] == table.measure, "value"]
        # Other runs may have the first checkpoints that this one lacks, and their areas would too.
        if table.summary == "auc" and values.isna().any():
            return True
        if build_scores(frame, plan.metric(name)).rows["diverged"].any():
            return True
    return False
