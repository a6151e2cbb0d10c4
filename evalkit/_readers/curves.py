"""Rows of step, measure and value, whichever file they came from."""

from collections.abc import Mapping

import pandas as pd
from numpy.typing import ArrayLike

#: What people call the x axis, most usual first.
STEP_NAMES = (
    *("step", "steps", "global_step", "timestep", "timesteps", "time/total_timesteps"),
    *("total_timesteps", "env_steps", "frame", "frames", "iteration", "epoch", "checkpoint"),
    *("episode", "episodes", "_step"),
)


def step_unit(column: str) -> str:
    return "episodes" if "episode" in column.lower() else "steps"


def mean_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean value of each group. Unlike pandas' own, it keeps a NaN, which marks divergence."""
    marked = rows.assign(nan=rows["value"].isna()).groupby(keys, observed=True)
    return marked["value"].mean().mask(marked["nan"].any()).reset_index()


def long_rows(steps: ArrayLike, measures: Mapping[str, ArrayLike]) -> pd.DataFrame:
    parts = [pd.DataFrame({"step": steps, "measure": k, "value": v}) for k, v in measures.items()]
    return pd.concat(parts, ignore_index=True)
