"""Performance profiles (Agarwal et al. 2021): the share of runs above each threshold."""

import warnings
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from evalkit._display import numerals
from evalkit._findings import wording
from evalkit._findings.findings import Findings
from evalkit._findings.scores import seeds_by_tasks
from evalkit._report import samples
from evalkit._report.canvas import Canvas
from evalkit._report.charts import parts
from evalkit._report.exhibit import Chart
from evalkit._stats.bootstrap import performance_profile
from evalkit._stats.results import Band
from evalkit._text import message, phrases

_THRESHOLDS = 120


def charts(findings: Findings) -> Iterator[Chart]:
    alpha = samples.alpha(findings)
    for metric in samples.sampled(findings):
        rows = findings.scores[findings.scores["metric"] == metric]
        rows = rows[np.isfinite(rows["value"])]
        values = np.unique(rows["value"])
        ends = parts.limits(values)
        if len(values) > _THRESHOLDS:
            values = np.linspace(values[0], values[-1], _THRESHOLDS)
        thresholds = np.array([ends[0], *values, ends[1]])
        profiles = {}
        for arm in samples.by_seed(findings, metric):
            scores = np.ma.masked_invalid(seeds_by_tasks(rows[rows["arm"] == arm]).to_numpy(float))
            with warnings.catch_warnings(action="ignore"):  # The findings say if seeds are few.
                profiles[arm] = performance_profile(
                    scores, thresholds, shared_seeds=True, confidence_level=1 - alpha
                )
        better = wording.better(findings, metric)
        yield Chart(
            name=f"profile-{metric}",
            place=f"metric {metric}",
            caption=phrases.sentences(
                message("report.chart_profile", metric=wording.metric(findings, metric)),
                message(f"report.{better}_curve_better") if better else None,
                message("report.chart_profile_band", level=numerals.level(alpha)),
            ),
            draw=partial(_draw, findings, metric, profiles),
            wide=not parts.few(findings),
        )


def _draw(findings: Findings, metric: str, profiles: Mapping[str, Band], canvas: Canvas) -> None:
    foot = wording.titled(findings, metric)
    axes = parts.by_arm(canvas, findings, list(profiles), message("report.axis_share"), foot)
    for arm, ax in axes.items():
        band, pen = profiles[arm], parts.pen(findings, arm)
        ax.set(xlim=(band.x[0], band.x[-1]), ylim=(-0.03, 1.03))
        if np.isfinite(band.low).all():
            low, high = np.clip([band.low, band.high], 0, 1)
            ax.fill_between(band.x, low, high, step="post", color=pen["color"], alpha=0.14, lw=0)
        ax.plot(band.x, band.estimate, drawstyle="steps-post", **pen)
