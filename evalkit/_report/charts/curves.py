"""Learning curves, with a band for each arm's mean."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from evalkit._display import numerals
from evalkit._findings import wording
from evalkit._findings.findings import Findings
from evalkit._report import samples
from evalkit._report.canvas import FAINT, Canvas
from evalkit._report.charts import parts
from evalkit._report.exhibit import Chart
from evalkit._stats.curves import simultaneous_band
from evalkit._text import Message, message, phrases

#: Points in one figure, which keeps a large study's page small.
_POINTS = 24_000
_MOST_TASKS = 12


@dataclass(frozen=True)
class _Curve:
    """One arm's runs, as seeds × steps, and their mean at the steps that all of them have."""

    runs: pd.DataFrame
    mean: pd.Series
    band: tuple[np.ndarray, np.ndarray] | None


def charts(findings: Findings) -> Iterator[Chart]:
    if findings.curves.empty:
        return
    # Two metrics of one measure, such as its final value and its AUC, share a figure.
    first: dict[str, str] = {}
    for name, about in findings.metrics.items():
        first.setdefault(about.measure, name)
    for measure, metric in first.items():
        rows = findings.curves[findings.curves["measure"] == measure]
        rows = rows[np.isfinite(rows["value"])]
        table = rows.pivot_table("value", ["arm", "task", "seed"], "step", observed=True)
        if len(table) and table.count(axis=1).max() > 1:
            yield from _of_measure(findings, metric, table)


def _of_measure(findings: Findings, metric: str, table: pd.DataFrame) -> Iterator[Chart]:
    most = int(np.clip(_POINTS // len(table), 20, 200))
    alpha = samples.alpha(findings)
    tasks = {task: table.xs(task, level="task") for task in table.index.unique("task")}
    what, about = wording.measure(findings, metric), findings.metrics[metric]
    head = phrases.with_units(what, about.units)

    def caption(opening: Message, curves: list[_Curve], *more: Message | None) -> Message:
        banded = any(curve.band for curve in curves)
        level = any(curve.runs.shape[1] == 1 for curve in curves)
        thinned = any(curve.runs.shape[1] == most for curve in curves)
        return phrases.sentences(
            opening,
            *more,
            message("report.chart_curves_band", level=numerals.level(alpha)) if banded else None,
            message("report.chart_curves_level") if level else None,
            message("report.chart_curves_thinned", n=most) if thinned else None,
        )

    # A mean over tasks exists only at the steps where a seed has every task.
    by_seed = table.groupby(["arm", "seed"], observed=True)
    overall = _curves(findings, by_seed.mean().where(by_seed.count() == len(tasks)), most, alpha)
    if any(curve.runs.shape[1] > 1 for curve in overall.values()):
        yield Chart(
            name=f"curves-{about.measure}",
            place="curves",
            caption=caption(
                message("report.chart_curves", measure=what),
                list(overall.values()),
                message("report.over_tasks", tasks=len(tasks)) if len(tasks) > 1 else None,
                None if parts.few(findings) else message("report.chart_curves_others"),
            ),
            draw=partial(_draw_arms, findings, overall, head),
            wide=True,
        )
    if 1 < len(tasks) <= _MOST_TASKS and parts.few(findings):
        each = {task: _curves(findings, runs, most, alpha) for task, runs in tasks.items()}
        yield Chart(
            name=f"curves-{about.measure}-by-task",
            place="curves",
            caption=caption(
                message("report.chart_curves_tasks", measure=what),
                [curve for curves in each.values() for curve in curves.values()],
            ),
            draw=partial(_draw_tasks, findings, each, head),
            wide=True,
        )


def _curves(findings: Findings, table: pd.DataFrame, most: int, alpha: float) -> dict[str, _Curve]:
    curves = {}
    for arm in (arm for arm in findings.arms if arm in table.index.unique("arm")):
        runs = table.loc[arm].dropna(how="all").dropna(axis=1, how="all")
        if runs.empty:
            continue
        runs = runs.iloc[:, np.unique(np.linspace(0, runs.shape[1] - 1, most).round().astype(int))]
        shared, band = runs.dropna(axis=1), None
        if len(shared) > 1 and shared.size:
            with warnings.catch_warnings(action="ignore"):  # The findings say if seeds are few.
                found = simultaneous_band(shared.to_numpy(), confidence_level=1 - alpha)
            band = (found.low, found.high)
        curves[arm] = _Curve(runs, shared.mean(), band)
    return curves


def _draw_arms(
    findings: Findings, curves: Mapping[str, _Curve], head: Message, canvas: Canvas
) -> None:
    foot = message("report.axis_steps", unit=phrases.term("units", findings.step_unit))
    axes = parts.by_arm(canvas, findings, list(curves), head, foot)
    ends = _frame(next(iter(axes.values())), curves)
    for arm, ax in axes.items():
        if not parts.few(findings):
            others = [_points(curves[other].mean, ends) for other in curves if other != arm]
            ax.add_collection(LineCollection(others, color=FAINT, lw=0.5, alpha=0.7), autolim=False)
        _draw(ax, findings, arm, curves[arm], ends)


def _draw_tasks(
    findings: Findings, tasks: Mapping[str, Mapping[str, _Curve]], head: Message, canvas: Canvas
) -> None:
    foot = message("report.axis_steps", unit=phrases.term("units", findings.step_unit))
    axes = parts.panels(canvas, list(map(phrases.authored, tasks)), head, foot, shared=False)
    for ax, curves in zip(axes, tasks.values(), strict=True):
        ends = _frame(ax, curves)
        for arm, curve in curves.items():
            _draw(ax, findings, arm, curve, ends)
    parts.legend(canvas, findings, findings.arms)


def _frame(ax: Axes, curves: Mapping[str, _Curve]) -> tuple[float, float]:
    """Fit the axes to the runs, as a band from few seeds can be far wider. Returns the steps."""
    steps = np.concatenate([curve.runs.columns for curve in curves.values()])
    ax.set_xlim(parts.limits(steps, 0.01))
    ax.set_ylim(parts.limits(np.concatenate([c.runs.to_numpy().ravel() for c in curves.values()])))
    return steps.min(), steps.max()


def _draw(ax: Axes, findings: Findings, arm: str, curve: _Curve, ends: tuple[float, float]) -> None:
    pen = parts.pen(findings, arm)
    threads = [_points(run.dropna(), ends) for _, run in curve.runs.iterrows()]
    lines = LineCollection(threads, lw=0.45, alpha=parts.opacity(len(threads), 0.35), **pen)
    ax.add_collection(lines, autolim=False)
    parts.canvas_of(ax).seeds[lines] = list(curve.runs.index)
    steps, mean = _points(curve.mean, ends).T
    if curve.band:
        low, high = (np.broadcast_to(end, steps.shape) for end in curve.band)
        ax.fill_between(steps, low, high, color=pen["color"], alpha=0.2, lw=0)
    ax.plot(steps, mean, zorder=3, **pen)


def _points(values: pd.Series, ends: tuple[float, float]) -> np.ndarray:
    if len(values) == 1:
        return np.array([[end, values.iloc[0]] for end in ends])
    return np.column_stack([values.index, values.to_numpy()])
