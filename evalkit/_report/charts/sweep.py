"""A sweep's tables, and Adkins et al.'s plane of performance against sensitivity."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from evalkit._analysis import sweep_tables, wording
from evalkit._analysis.result import Scored
from evalkit._analysis.sweep import Sensitivity
from evalkit._report.canvas import Canvas
from evalkit._report.charts import parts
from evalkit._report.items import Chart, ReportItem, ReportTable
from evalkit._text import message
from evalkit._text.printing import plain

_MARKERS = "osD^vPX*<>"


def exhibits(scored: Scored) -> Iterator[ReportItem]:
    if scored.sweep is None:
        return
    [metric], arms = scored.metrics, scored.sweep.arms
    frame = pd.json_normalize([{"arm": arm, **plain(one)} for arm, one in arms.items()])
    for name, table in sweep_tables.tables(scored).items():
        yield ReportTable(**vars(table), name=name, place=f"benchmark {metric}", frame=frame)
    if found := {arm: one.sensitivity for arm, one in arms.items() if one.sensitivity}:
        draw, caption = partial(_draw, scored, metric, found), message("sweep.chart")
        yield Chart(name="sensitivity", place=f"benchmark {metric}", caption=caption, draw=draw)


def _draw(scored: Scored, metric: str, found: Mapping[str, Sensitivity], canvas: Canvas) -> None:
    canvas.set_figheight(2.7 + 0.18 * ((len(found) + 1) // 2))
    ax, look = canvas.add_subplot(), parts.ArmStyles.of(scored, found)
    for at, (arm, one) in enumerate(found.items()):
        colour, name = look.colour(arm), canvas.say(look.names[arm], 0.42)
        if one.interval:
            ax.plot(one.interval, [one.per_task_score] * 2, color=colour, lw=1.2, alpha=0.6)
        marker = _MARKERS[at % len(_MARKERS)]
        ax.plot(one.estimate, one.per_task_score, marker, color=colour, label=f" {name}")
    ax.set_xlabel(canvas.say(message("sweep.head_sensitivity"), 0.8))
    ax.set_ylabel(
        canvas.say(message("sweep.axis_tuned", metric=wording.metric(scored, metric)), 0.6)
    )
    for axis in (ax.xaxis, ax.yaxis):
        parts.ticks(axis, 5, canvas.language, parts.percent(scored, metric))
    canvas.legend(loc="outside lower center", ncols=2, frameon=False)
