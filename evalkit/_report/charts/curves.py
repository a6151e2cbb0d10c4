"""Learning curves, with a band for each arm's mean."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from evalkit._analysis import wording
from evalkit._analysis.curves import MeanCurve, by_run, mean_curves
from evalkit._analysis.findings import Findings
from evalkit._report import samples
from evalkit._report.canvas import FAINT, Canvas
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._report.items import Chart, Omission
from evalkit._text import message, numerals, phrases

#: Points in one figure, which keeps a large study's page small.
_POINTS = 24_000
#: More arms than these get a panel each, as every seed is drawn.
_TOGETHER = 4


def charts(findings: Findings) -> Iterator[Chart | Omission]:
    if findings.curves.empty:
        return
    for measure, metric in samples.measures(findings).items():
        table = by_run(findings, measure)
        # Episodes and steps cannot share an axis. A fixed player is level on either.
        units = sorted(set(findings.step_units.values()))
        for unit in units if len(units) > 1 else [""]:
            others = [arm for arm, own in findings.step_units.items() if unit and own != unit]
            rows = table[~table.index.isin(others, level="arm")].dropna(axis=1, how="all")
            if len(rows) and rows.count(axis=1).max() > 1:
                yield _of_measure(findings, metric, rows, unit)


def _of_measure(
    findings: Findings, metric: str, table: pd.DataFrame, unit: str
) -> Chart | Omission:
    """Chart these runs. `unit` is what their steps count, if other arms count something else."""
    alpha, tasks = samples.alpha(findings), len(table.index.unique("task"))
    name = f"curves-{findings.metrics[metric].measure}" + (f"-{unit}" if unit else "")
    seeds = len(table.index.droplevel("task").unique())
    most = int(np.clip(_POINTS // seeds, 20, 200))
    curves = mean_curves(findings, table, most)
    lengths = {curve.runs.shape[1] for curve in curves.values()}
    if max(lengths, default=0) < 2:
        return Omission(name=name, place="curves", why=message("report.omitted_mean_curves"))
    banded = [len(curve.runs) for curve in curves.values() if curve.band]
    return Chart(
        name=name,
        place="curves",
        caption=phrases.sentences(
            message("report.chart_curves", measure=wording.measure(findings, metric)),
            message("report.chart_curves_arms", unit=phrases.term("units", unit)) if unit else None,
            message("report.over_tasks", tasks=tasks) if tasks > 1 else None,
            message("report.chart_curves_others") if len(curves) > _TOGETHER else None,
            message("report.chart_curves_band", level=numerals.level(alpha)) if banded else None,
            wording.band_scope(min(banded), alpha) if banded else None,
            message("report.chart_curves_level") if 1 in lengths else None,
            message("report.chart_curves_thinned", n=most) if most in lengths else None,
        ),
        draw=partial(_draw_arms, findings, metric, curves),
        wide=True,
    )


def _draw_arms(
    findings: Findings, metric: str, curves: Mapping[str, MeanCurve], canvas: Canvas
) -> None:
    layout, look, apart = (
        Layout(canvas),
        parts.ArmStyles.of(findings, curves),
        len(curves) > _TOGETHER,
    )
    titles = [look.names[arm] for arm in curves] if apart else [None]
    head, foot = wording.curve_title(findings, metric), wording.step_title(findings, curves)
    percent = "%" if wording.has_shares(findings, metric) else ""
    axes = layout.plots(titles, head, foot, shared=True, percent=percent)
    ends = _frame(axes[0], curves)
    for arm, ax in zip(curves, itertools.cycle(axes)):
        if apart:
            others = [_points(curves[other].mean, ends) for other in curves if other != arm]
            ax.add_collection(LineCollection(others, color=FAINT, lw=0.5, alpha=0.7), autolim=False)
        _draw(ax, look.line_styles[arm], curves[arm], ends)
    if not apart:
        layout.legend(look)


def _frame(ax: Axes, curves: Mapping[str, MeanCurve]) -> tuple[float, float]:
    """Fit the axes to the runs, as a band from few seeds can be far wider. Returns the steps."""
    steps = np.concatenate([curve.runs.columns for curve in curves.values()])
    ax.set_xlim(parts.limits(steps, 0.01))
    ax.set_ylim(parts.limits(np.concatenate([c.runs.to_numpy().ravel() for c in curves.values()])))
    return steps.min(), steps.max()


def _draw(
    ax: Axes, line_style: Mapping[str, Any], curve: MeanCurve, ends: tuple[float, float]
) -> None:
    threads = [_points(run.dropna(), ends) for _, run in curve.runs.iterrows()]
    lines = LineCollection(threads, lw=0.45, alpha=parts.opacity(len(threads), 0.35), **line_style)
    ax.add_collection(lines, autolim=False)
    parts.canvas_of(ax).seeds[lines] = list(curve.runs.index)
    steps, mean = _points(curve.mean, ends).T
    if curve.band:
        low, high = (np.broadcast_to(end, steps.shape) for end in (curve.band.low, curve.band.high))
        ax.fill_between(steps, low, high, color=line_style["color"], alpha=0.2, lw=0)
    ax.plot(steps, mean, zorder=3, **line_style)


def _points(values: pd.Series, ends: tuple[float, float]) -> np.ndarray:
    if len(values) == 1:
        return np.array([[end, values.iloc[0]] for end in ends])
    return np.column_stack([values.index, values.to_numpy()])
