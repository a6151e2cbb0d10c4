"""Reading what the user's own trainer logged onto the plan's steps."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._guard.shape import shape_problems
from evalkit._plan.schema import Output, Plan, RunConfig
from evalkit._readers.runs import onto_grid, read_run
from evalkit._runner.divergence import broke_off, lacks_a_score
from evalkit._store.rows import Row

MOST_ROWS = 1_000_000


def read_output(
    out: Path, output: Output, plan: Plan, config: RunConfig, task: str
) -> tuple[list[Row], str | None]:
    """Return the rows that a run wrote under `out`, and why it diverged if it did.

    Raises `InputError` unless every series of `plan` was logged at every planned step.
    """
    logged = read_run(
        out, output.format, output.path, measures=list(plan.series), columns=output.columns
    )
    written = set(logged["measure"])
    for name in plan.series.keys() - written:
        if len(alike := [other for other in written if other.casefold() == name.casefold()]) == 1:
            logged["measure"] = logged["measure"].replace(alike[0], name)
    planned = logged[logged["measure"].isin(list(plan.series))]
    if output.grid != "exact" and config.length is not None:
        planned = planned[planned["step"] <= config.length]
    broken = planned[~np.isfinite(planned["value"])].sort_values("step")
    try:
        rows = _on_planned_steps(logged, planned, output, plan, config)
        # A NaN at a step that no metric uses is harmless, such as before the first episode ends.
        if broken.empty or not lacks_a_score(rows, plan, task):
            return rows, None
    except InputError:
        if broken.empty or not broke_off(planned):
            raise
    first = broken.iloc[0]
    return [], f'at step {first["step"]}, "{first["measure"]}" is {first["value"]}'


def _on_planned_steps(
    logged: pd.DataFrame, planned: pd.DataFrame, output: Output, plan: Plan, config: RunConfig
) -> list[Row]:
    """Move all logged measures onto the plan's steps. `planned` has only the plan's measures."""
    if output.grid == "exact":
        _require_shape(_as_rows(planned), plan, config)
    parts = []
    for measure, rows in logged.groupby("measure"):
        try:
            parts.append(
                onto_grid(rows, config.grid, output.grid or "exact") if config.grid else rows
            )
        except InputError:
            if measure in plan.series:
                raise
    found = _as_rows(pd.concat(parts)) if parts else []
    _require_shape(found, plan, config)
    if len({row[:2] for row in found}) < len(found):
        raise InputError("a step is logged twice. Write one row a step.")
    return found


def _as_rows(frame: pd.DataFrame) -> list[Row]:
    if len(frame) > MOST_ROWS:
        raise InputError(f'it has over {MOST_ROWS:,} values. Thin them with "steps" in the plan.')
    frame = frame.sort_values(["step", "measure"])
    return [
        (int(step), str(measure), float(value) if math.isfinite(value) else None)
        for step, measure, value in zip(
            frame["step"], frame["measure"], frame["value"], strict=True
        )
    ]


def _require_shape(rows: list[Row], plan: Plan, config: RunConfig) -> None:
    for _, text in shape_problems(rows, plan, config):
        raise InputError(text)
