"""Putting runs that were measured at different steps on one grid of checkpoints."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.curves import mean_by
from evalkit._readers.options import Reading
from evalkit._readers.results import RUN, Runs, describe_run, place_of
from evalkit._text import message

#: The last window is kept if every run has covered this much of it.
NEARLY_FULL = 0.8
_USUAL_WINDOWS = 20
_CURVE = [*RUN, "measure"]


def on_one_grid(runs: Runs, reading: Reading) -> Runs:
    """Each task's runs on one grid, if `every` asks for it or their steps can never agree.

    The grid goes as far as the shortest run. A run that ends in NaN diverged there: it does not
    shorten the grid, and its last checkpoint is NaN.
    """
    every = reading.every
    if every is None and not runs.irregular:
        return _as_logged(runs) if runs.step_unit else runs
    if runs.step_unit is None:
        raise InputError("These results have no steps. If a column has them, give --step-column.")
    if every is not None and (not isinstance(every, int | np.integer) or every < 1):
        raise InputError(f"every is {every}. It must be a whole number, 1 or more.")
    rows = runs.rows.sort_values([*_CURVE, "step"], ignore_index=True)
    parts, widths, ends = [], [], []
    for _, of_task in rows.groupby("task"):
        placed, width, end = _placed(_without_gaps(of_task), every, reading.rule)
        parts.append(placed)
        widths.append(width)
        ends.append(end)
    note = message(
        "reading.regridded",
        every=_span(widths),
        rule=reading.rule,
        end=_span(ends),
        longest=int(rows["step"].max()),
    )
    placed = pd.concat(parts, ignore_index=True)[list(runs.rows.columns)]
    return replace(runs, rows=placed, irregular=False, notes=(*runs.notes, note))


def _as_logged(runs: Runs) -> Runs:
    """Runs that share their checkpoints, but for a first one that only some of them have."""
    rows, keys = runs.rows, ["task", "measure"]
    last = rows.groupby(_CURVE)["step"].transform("max") == rows["step"]
    diverged = (last & ~np.isfinite(rows["value"])).groupby([rows[k] for k in _CURVE])
    whole = rows[~diverged.transform("any")]
    having = whole.groupby([*keys, "step"])["step"].transform("size")
    of_all = last[whole.index].groupby([whole[key] for key in keys]).transform("sum")
    if (having == of_all).all():
        return runs
    is_first = whole["step"] == whole.groupby(keys)["step"].transform("min")
    odd, starts = whole[having < of_all], whole[(having < of_all) & is_first]
    if len(starts) == len(odd):
        early = rows.merge(starts[[*keys, "step"]].drop_duplicates(), how="left", indicator=True)
        note = message("reading.first_step", step=int(starts["step"].iloc[0]))
        kept = rows[(early["_merge"] == "left_only").to_numpy()]
        return replace(runs, rows=kept, notes=(*runs.notes, note))
    one = odd.loc[odd["step"].idxmax()]
    alike = whole[(whole[keys] == one[keys]).all(axis=1)]
    lacking = alike[~alike.groupby(RUN)["step"].transform(lambda s: s.eq(one["step"]).any())]
    other = lacking.loc[(lacking["step"] - one["step"]).abs().idxmin()]
    shared = np.setdiff1d(whole["step"][having == of_all], 0)
    every = int(whole.groupby(_CURVE)["step"].diff().fillna(whole["step"]).max())
    is_exact = len(shared) and not (shared % every).any()
    raise InputError(
        f"{place_of(other)}: the runs have different checkpoints: {describe_run(one)} has step "
        f"{one['step']} and {describe_run(other)} does not. --every {every}"
        f"{' --rule exact' if is_exact else ''} puts them on one grid, as far as the shortest run "
        "goes. If that run diverged, end it with a NaN instead."
    )


def _span(numbers: list[int]) -> str:
    return "–".join(map(str, dict.fromkeys((min(numbers), max(numbers)))))


def _without_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """A blank that later values follow was not logged, and its window has the others."""
    logged = rows["step"].mask(rows["blank"]).groupby([rows[key] for key in _CURVE])
    return rows[~rows["blank"] | ~(rows["step"] < logged.transform("max"))]


def _placed(rows: pd.DataFrame, every: int | None, rule: str) -> tuple[pd.DataFrame, int, int]:
    curves = rows.groupby(_CURVE, sort=False)
    last = curves.tail(1)
    diverged = ~np.isfinite(last["value"])
    whole = last if diverged.all() else last[~diverged]
    shortest = int(whole["step"].min())
    longest_gap = int(curves["step"].diff().fillna(rows["step"]).max())
    # As many windows as can each hold a value of every run.
    width = every or max(
        1, shortest // min(_USUAL_WINDOWS, max(1, shortest // max(1, longest_gap)))
    )
    end = max(shortest // width, 1) * width
    if every and rule != "exact" and shortest - end >= NEARLY_FULL * width:
        end += width
    if end // width > len(rows):
        raise InputError(f"--every {width} gives more checkpoints than values. Raise it.")
    if shortest < NEARLY_FULL * width:
        run = whole.loc[whole["step"].idxmin()]
        raise InputError(
            f"{place_of(run)}: {describe_run(run)} ends at step {shortest}, before the first "
            f"checkpoint at {width}. Give a smaller --every."
        )

    windows = np.maximum(-(-rows["step"] // width), 1) * width
    kept = windows <= end
    if rule == "exact":
        kept &= (rows["step"] == windows) | rows.index.isin(last.index[diverged])
    inside = rows.assign(step=windows)[kept]
    keys = [*_CURVE, "step"]
    placed = inside.drop_duplicates(keys, keep="last")
    if rule == "mean":
        placed = placed.drop(columns="value").merge(mean_by(inside, keys), on=keys)

    due = last.assign(due=np.where(diverged, np.minimum(windows[last.index], end), end) // width)
    due = due.join(placed.groupby(_CURVE).size().rename("found"), on=_CURVE)
    for _, run in due[~(due["found"] >= due["due"])].head(1).iterrows():
        own = placed.loc[(placed[_CURVE] == run[_CURVE]).all(axis=1), "step"]
        gap = np.setdiff1d(np.arange(width, end + 1, width), own)[0]
        raise InputError(
            f'{place_of(run)}: {describe_run(run)}: "{run["measure"]}" was not logged '
            + (
                f"at step {gap}. Use --rule last or --rule mean."
                if rule == "exact"
                else f"in the window that ends at step {gap}. Its values are up to {longest_gap} "
                f"steps apart: give --every {longest_gap} or more."
            )
        )
    return placed, width, end
