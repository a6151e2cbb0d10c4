"""Putting runs that were measured at different steps on one grid of checkpoints."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.curves import mean_by
from evalkit._readers.questions import Answer, Question
from evalkit._readers.results import NO_STEP, RUN, Choices, Runs, describe_run, place_of
from evalkit._readers.vocabulary import SAME_STEP, named_for
from evalkit._text import Message, message
from evalkit._text.printing import listed

#: The last window is kept if every run has covered this much of it.
NEARLY_FULL = 0.8
_USUAL_WINDOWS = 20
#: A run that has covered this much of its task's longest run is not short.
_NEARLY_ALL = 0.98
_CURVE = [*RUN, "measure"]


def on_one_grid(
    runs: Runs, *, summary: str = "final", k: int | None = None, step: float | None = None
) -> Runs:
    """Return each task's runs at the same checkpoints, which include all that `summary` uses.

    Runs get windows of steps if `every` asks for them or their steps can never agree. A run that
    ends in NaN diverged there, and does not shorten the others.
    """
    reading, notes, window = runs.reading, [*runs.notes], None
    if reading.short_runs == "drop" and runs.rows["blank"].any():
        is_empty = runs.rows.groupby(RUN)["blank"].transform("all")
        if is_empty.any():
            notes.append(message("reading.short_drop", **_named(runs.rows[is_empty])))
        runs = replace(runs, rows=runs.rows[~is_empty], notes=tuple(notes))
    if runs.step_unit is None:
        if reading.every is not None:
            raise InputError(
                "These results have no steps. If a column has them, give --step-column."
            )
        return runs
    is_final = runs.rows["step"] == NO_STEP
    rows = _with_short_runs_settled(runs.rows[~is_final], runs, step, notes)
    has_step = (
        step is not None and (rows["step"] == step).groupby([rows[c] for c in _CURVE]).any().all()
    )
    if reading.every is None and (has_step or not runs.irregular):
        rows = _on_shared_steps(rows, {"final": 1, "last": k}.get(summary), step)
    else:
        rows, window = _in_windows(rows, reading.every, reading.rule, notes)
    if is_final.any():
        finals = runs.rows[is_final]
        if summary not in ("final", "at"):
            raise InputError(
                f'{finals["file"].iloc[0]} has no steps, so the summary "{summary}" cannot be '
                "taken of it. Give curves in every source, or use --summary final."
            )
        ends = rows.groupby("task")["step"].max()
        ends = ends if step is None else ends.clip(upper=step)
        # A published mean comes with its own statement of what Welch's method assumes.
        for made in (one for one in runs.choices if not one.roles.keys() & {"step", "sd", "se"}):
            if (made.reading.constant or {}).get("step") != SAME_STEP:
                raise _which_step(made, _span([*ends]))
        rows = rows[
            (rows["step"] == rows["task"].map(ends))
            | (
                rows["value"].isna()
                & (rows["step"] == rows.groupby(_CURVE)["step"].transform("max"))
            )
        ]
        rows = pd.concat([rows, finals.assign(step=finals["task"].map(ends).fillna(0))])
    return replace(runs, rows=rows, irregular=False, notes=tuple(notes), window=window)


def _which_step(made: Choices, ends: str) -> Question:
    """Return the question of when scores with no steps were taken, beside curves that have them."""
    counts = named_for("step", made.unused)
    same = [Answer(f"they are from step {ends} too", {"constant": {"step": SAME_STEP}})]
    return Question(
        f"{made.files[0]} has no steps, and the other results are taken at step {ends}. Did its "
        "runs have the same budget? If not, give their step, as in --constant step=100000.",
        [*(Answer(f'"{c}" has the steps', {"columns": {"step": c}}) for c in counts), *same],
    )


def _with_short_runs_settled(
    rows: pd.DataFrame, runs: Runs, step: float | None, notes: list[Message]
) -> pd.DataFrame:
    """Apply `short_runs` to the runs that end before their task's others, or before `step`."""
    curves = rows.groupby(_CURVE, sort=False)
    last = curves.tail(1)
    last = last[np.isfinite(last["value"])]
    goal = last.groupby(["task", "measure"])["step"].transform("max")
    if (last["step"] == goal).all():
        return rows
    # A run that is within one of its own intervals of the end had no further checkpoint to log.
    gaps = (
        curves["step"]
        .diff()
        .fillna(rows["step"])
        .groupby([rows[c] for c in _CURVE])
        .transform("max")
    )
    is_short = (last["step"] + gaps[last.index] <= goal) & (last["step"] < _NEARLY_ALL * goal)
    short = last[is_short & (last["step"] < (np.inf if step is None else step))].sort_values("step")
    if short.empty:
        return rows
    run, choice = short.iloc[0], runs.reading.short_runs
    named = _named(short)
    count, names = named["count"], named["runs"]
    if choice is None:
        more = f" {count} runs stop early, as arm/task/seed: {names}." if count > 1 else ""
        answers = [
            Answer(
                "leave out the short runs, which flatters their arm if they failed",
                {"short_runs": "drop"},
            ),
            Answer("count the short runs as failed", {"short_runs": "fail"}),
            Answer(
                f"cut every run of such a task to the shortest, "
                f"here {run['step'] / goal[run.name]:.0%} of training",
                {"short_runs": "cut"},
            ),
        ]
        keeps_arms = (
            last.drop(index=short.index).groupby(["arm", "task"]).ngroups
            == last.groupby(["arm", "task"]).ngroups
        )
        raise Question(
            f"{place_of(run)}: {describe_run(run)} ends at step {run['step']:,}, and other runs go "
            f"on to {goal[run.name]:,}.{more} What should be done?",
            answers
            if keeps_arms
            else [
                *_other_units(short, rows, float(f"{goal[run.name] / (run['step'] or 1):.6g}")),
                answers[2],
            ],
        )
    ends = short.groupby("task")["step"].min()
    notes.append(
        message(
            f"reading.short_{choice}",
            count=count,
            runs=names,
            step=_span([*ends]),
            longest=_span([*goal[short.index]]),
        )
    )
    if choice == "cut":
        # Windows end at the shortest run by themselves.
        is_windowed = runs.irregular or runs.reading.every is not None
        kept = rows if is_windowed else rows[~(rows["step"] > rows["task"].map(ends))]
        if kept.groupby(_CURVE).ngroups < curves.ngroups:
            raise InputError(f"{describe_run(run)} ends before another run's first checkpoint.")
        return kept
    is_theirs = pd.MultiIndex.from_frame(rows[RUN]).isin(pd.MultiIndex.from_frame(short[RUN]))
    if choice == "drop":
        return rows[~is_theirs]
    failed = rows.index.isin(curves.tail(1).index) & is_theirs
    return rows.assign(value=rows["value"].mask(failed))


def _named(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the count of these rows' runs, and a few of them as arm/task/seed."""
    runs = rows[["arm", "task", "seed"]].drop_duplicates().astype(str).to_numpy()
    return {"count": len(runs), "runs": listed(["/".join(filter(None, run)) for run in runs])}


def _other_units(short: pd.DataFrame, rows: pd.DataFrame, factor: float) -> list[Answer]:
    """Offer to scale the steps of the short runs' files, if they may be in other units."""
    files = [*short["file"].unique()]
    own = rows["file"].isin(files)
    if (
        own.all()
        or len(files) > short["arm"].nunique()
        or rows.groupby(_CURVE).size().nunique() > 1
    ):
        return []
    scales = dict.fromkeys(files, int(factor) if factor % 1 == 0 else factor)
    return [
        Answer(
            f"a step in {listed(files)} is {factor:,g} of the others' steps", {"step_scale": scales}
        )
    ]


def _on_shared_steps(rows: pd.DataFrame, last: int | None, step: float | None) -> pd.DataFrame:
    """Keep the steps that a task's runs share. The summary uses `step`, the `last` few or all."""
    keys, curves = ["task", "measure"], rows.groupby(_CURVE, sort=False)
    from_end = curves.cumcount(ascending=False)
    diverged = ((from_end == 0) & ~np.isfinite(rows["value"])).groupby([rows[k] for k in _CURVE])
    whole = rows[~diverged.transform("any")]
    having = whole.groupby([*keys, "step"])["step"].transform("size")
    is_odd = having < (from_end[whole.index] == 0).groupby([whole[key] for key in keys]).transform(
        "sum"
    )
    if not is_odd.any():
        return rows
    if step is not None:
        is_used = whole["step"] == step
    elif last:
        is_used = from_end[whole.index] < last
    else:  # Only some trainers evaluate before they begin.
        is_used = whole["step"] > whole.groupby(keys)["step"].transform("min")
    if (odd := whole[is_odd & is_used]).empty:
        left = pd.MultiIndex.from_frame(whole.loc[is_odd, [*keys, "step"]])
        is_left = pd.MultiIndex.from_frame(rows[[*keys, "step"]]).isin(left)
        return rows[~is_left | ((from_end == 0) & ~np.isfinite(rows["value"]))]
    one = odd.loc[odd["step"].idxmax()]
    alike = whole[(whole[keys] == one[keys]).all(axis=1)]
    lacking = alike[~alike.groupby(RUN)["step"].transform(lambda s: s.eq(one["step"]).any())]
    other = lacking.loc[(lacking["step"] - one["step"]).abs().idxmin()]
    shared = np.setdiff1d(whole["step"][~is_odd], 0)
    every = whole.groupby(_CURVE)["step"].diff().fillna(whole["step"]).max().item()
    every = int(every) if every % 1 == 0 else every
    answers = []
    if len(shared) and (shared == shared[0] * np.arange(1, len(shared) + 1)).all():
        exact = {"every": shared[0].item(), "rule": "exact"}
        answers.append(Answer(f"use only the values logged every {shared[0]:,} steps", exact))
    answers.append(
        Answer(f"interpolate to every {every:,} steps", {"every": every, "rule": "linear"})
    )
    rates = whole.groupby(_CURVE).size().groupby("arm").mean()
    if rates.max() < 1.2 * rates.min() and not _lag(whole, every, "mean"):
        answers.append(Answer(f"use the mean of each window of {every:,} steps", {"every": every}))
    raise Question(
        f"{place_of(other)}: the runs have different checkpoints: {describe_run(one)} has step "
        f"{one['step']} and {describe_run(other)} does not. How should they be put on one grid?",
        answers,
    )


def _lag(rows: pd.DataFrame, width: float, rule: str) -> float:
    """Return how many steps further on one arm's values are than another's in the same windows.

    On a rising curve such a lag is a difference by itself. Under a tenth of a window, it is 0.
    """
    windows = np.ceil((rows["step"] / width).round(9)).clip(lower=1)
    places = rows.groupby([*_CURVE, windows.rename("window")])["step"].agg(
        "max" if rule == "last" else "mean"
    )
    by_arm = places.groupby(["task", "window", "arm"]).mean().unstack().dropna().mean()
    return lag if (lag := float(by_arm.max() - by_arm.min())) > width / 10 else 0.0


def _interpolated(rows: pd.DataFrame, width: float) -> tuple[pd.DataFrame, float, float]:
    """Return one task's curves at each multiple of `width` that lies within all that finished."""
    curves = rows.groupby(_CURVE, sort=False)
    last = curves.tail(1)
    whole = last[np.isfinite(last["value"])] if np.isfinite(last["value"]).any() else last
    first = max(
        np.ceil(
            round(curves["step"].min()[pd.MultiIndex.from_frame(whole[_CURVE])].max() / width, 9)
        ),
        1,
    )
    count = int(round(whole["step"].min() / width, 9))
    if not first <= count <= len(rows):
        raise InputError(f"--every {width} gives no checkpoint within the runs, or too many.")
    grid = (np.arange(int(first), count + 1) * width).round(9)
    parts = [
        own.iloc[[-1] * len(grid)].assign(
            step=grid, value=np.interp(grid, own["step"], own["value"])
        )
        for _, own in curves
    ]
    return pd.concat(parts), width, grid[-1]


def _in_windows(
    rows: pd.DataFrame, every: float | None, asked: str | None, notes: list[Message]
) -> tuple[pd.DataFrame, Message | None]:
    """Return a value for each window of steps, and what such a value is, unless it is as logged.

    If no rule is `asked` for, it is the window's mean, provided that this favours no arm.
    """
    rule = asked or "mean"
    if rule == "linear" and every is None:
        raise InputError("--rule linear goes with --every. Add that.")
    tasks = [
        _interpolated(own, every) if rule == "linear" and every else _placed(own, every, rule)
        for _, own in _without_gaps(rows).groupby("task")
    ]
    parts, widths, ends = zip(*tasks, strict=True)
    placed = pd.concat(parts).sort_values([*_CURVE, "step"], ignore_index=True)[list(rows.columns)]
    every_text, longest = _span([*widths]), _span([rows["step"].max()])
    notes.append(
        message(
            "reading.regridded", every=every_text, rule=rule, end=_span([*ends]), longest=longest
        )
    )
    columns = [*_CURVE, "step", "value"]
    if rule == "exact" or len(
        placed[columns].merge(rows[columns].astype(placed[columns].dtypes))
    ) == len(placed):
        return placed, None
    share = max(width / end for width, end in zip(widths, ends, strict=True))
    window = message(f"reading.window_{rule}", every=every_text, share=f"{share:.0%}")
    notes.append(window)
    for (_, own), width in zip(rows.groupby("task"), widths, strict=True):
        if rule != "linear" and (lag := _lag(own, width, rule)):
            steps = f"{lag:,.0f}" if lag > 10 else f"{lag:.2g}"
            if asked is None:
                raise _unequal_windows(steps, min(widths))
            notes.append(message("reading.lag", lag=steps))
            break
    return placed, window


def _unequal_windows(lag: str, every: float) -> Question:
    return Question(
        f"The arms log at different steps, so within a window one arm's values are about {lag} "
        "steps further on than another's. Where scores still rise, the windows' means (--rule "
        "mean) would differ for that reason alone. How should the runs be put on one grid?",
        [
            Answer(
                f"use only the values logged every {every:,} steps",
                {"every": every, "rule": "exact"},
            ),
            Answer(f"interpolate to every {every:,} steps", {"every": every, "rule": "linear"}),
        ],
    )


def _span(numbers: list[float]) -> str:
    return "–".join(f"{number:.15g}" for number in dict.fromkeys((min(numbers), max(numbers))))


def _without_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """A blank that later values follow was not logged, and its window has the others."""
    logged = rows["step"].mask(rows["blank"]).groupby([rows[key] for key in _CURVE])
    return rows[~rows["blank"] | ~(rows["step"] < logged.transform("max"))]


def _placed(
    rows: pd.DataFrame, every: float | None, rule: str
) -> tuple[pd.DataFrame, float, float]:
    curves = rows.groupby(_CURVE, sort=False)
    last = curves.tail(1)
    diverged = ~np.isfinite(last["value"])
    whole = last if diverged.all() else last[~diverged]
    shortest = whole["step"].min().item()
    longest_gap = curves["step"].diff().fillna(rows["step"]).astype(rows["step"].dtype).max().item()
    # As many windows as can each hold a value of every run.
    count = min(_USUAL_WINDOWS, max(1, shortest // (longest_gap or 1)))
    width = every or (shortest / count if shortest % 1 else max(1, shortest // count))
    end = max(int(round(shortest / width, 9)), 1) * width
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

    # Rounding keeps a fractional step, such as 0.3, in the window that it ends.
    numbers = np.maximum(np.ceil((rows["step"] / width).round(9)), 1).astype(np.int64)
    windows, end = (numbers * width).round(9), round(end, 9)
    kept = windows <= end
    if rule == "exact":
        kept &= (rows["step"] == windows) | rows.index.isin(last.index[diverged])
    inside = rows.assign(step=windows)[kept]
    keys = [*_CURVE, "step"]
    placed = inside.drop_duplicates(keys, keep="last")
    if rule == "mean":
        placed = placed.drop(columns="value").merge(mean_by(inside, keys), on=keys)

    due = last.assign(
        due=np.round(np.where(diverged, np.minimum(windows[last.index], end), end) / width)
    )
    due = due.join(placed.groupby(_CURVE).size().rename("found"), on=_CURVE)
    for _, run in due[~(due["found"] >= due["due"])].head(1).iterrows():
        own = placed.loc[(placed[_CURVE] == run[_CURVE]).all(axis=1), "step"]
        gap = np.setdiff1d(np.arange(width, end + 1, width), own)[0]
        what = f'{place_of(run)}: {describe_run(run)}: "{run["measure"]}" was not logged'
        if rule == "exact":
            raise InputError(f"{what} at step {gap}. Use --rule last or --rule mean.")
        raise Question(
            f"{what} in the window that ends at step {gap}, as its values are far apart.",
            [Answer(f"use windows of {longest_gap:,} steps", {"every": longest_gap})],
        )
    return placed, width, end
