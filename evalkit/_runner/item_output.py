"""Reading what the user's own evaluation logged, with a row for each item."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._analysis.items import ITEM_COLUMNS, reduce_items
from evalkit._errors import InputError
from evalkit._guard.shape import shape_problems
from evalkit._plan.schema import Output, Plan, RunConfig
from evalkit._readers.options import Reading
from evalkit._readers.sources import read_results
from evalkit._store.files import file_digest, replacing
from evalkit._store.receipts import ITEMS
from evalkit._store.rows import Row


def read_items(
    out: Path, folder: Path, output: Output, plan: Plan, config: RunConfig
) -> tuple[list[Row], str | None, dict[str, str]]:
    """Return a run's mean scores, why it diverged if it did, and the file that keeps its items.

    That file is written in the run's `folder`. An item with no score counts as its metric's
    `worst`, and without one the run has diverged.
    """
    first, *others = plan.series
    reading = Reading(
        measure=first,
        columns={str(role): name for role, name in (output.columns or {}).items()},
        format=None if output.format == "table" else output.format,
    )
    paths = sorted(out.glob(output.path)) if output.path else [out]
    if not paths:
        raise InputError(f'the run did not write "{output.path}".')
    runs = read_results(paths, reading, also=others)
    if "item" not in runs.rows:
        raise InputError(
            'it has no column of items. Name one "item", or give "columns" in "output".'
        )
    rows = runs.rows if runs.step_unit else runs.rows.assign(step=config.length or 0)
    if rows["task"].nunique() > 1:  # Subtasks of one run, whose items are pooled.
        rows = rows.assign(
            **{k: rows["task"] + "/" + rows[k].astype(str) for k in ("item", "cluster")}
        )
    rows = rows.assign(arm="run", seed=0, task="")
    if rows.duplicated(["step", "measure", "item", "repeat"]).any():
        raise InputError("it has several models or seeds. Have each run evaluate one.")
    for metric in plan.metrics.values():
        failed = (rows["measure"] == metric.measure) & ~np.isfinite(rows["value"])
        if failed.any() and metric.worst is None:
            return [], f'the item "{rows["item"][failed].iloc[0]}" has no "{metric.measure}"', {}
        # This refuses now what the analysis would, such as too few repeats for pass@k.
        own = rows.assign(value=rows["value"].mask(failed, metric.worst))
        reduce_items(own[own["measure"] == metric.measure], str(metric.repeats))
    found = _means(rows, plan)
    for _, text in shape_problems(found, plan, config):
        raise InputError(text)
    with replacing(folder / ITEMS) as scratch:
        kept = rows[ITEM_COLUMNS].astype(dict.fromkeys(("item", "repeat", "cluster"), str))
        kept.to_parquet(scratch, index=False, compression="zstd")
    return found, None, {ITEMS: file_digest(folder / ITEMS)}


def _means(rows: pd.DataFrame, plan: Plan) -> list[Row]:
    worst = rows["measure"].map({m.measure: m.worst for m in plan.metrics.values()}).astype(float)
    curves, _ = reduce_items(rows.assign(value=rows["value"].where(np.isfinite, worst)), "mean")
    return [(int(row.step), str(row.measure), float(row.value)) for row in curves.itertuples()]
