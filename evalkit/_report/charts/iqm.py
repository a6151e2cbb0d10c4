"""Each arm's interquartile mean with its interval, over its seeds."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import ArmSummary
from evalkit._report import samples
from evalkit._report.canvas import Canvas, height
from evalkit._report.charts import parts
from evalkit._report.items import Chart
from evalkit._text import message, phrases

_MARK = 0.3


def charts(findings: Findings) -> Iterator[Chart]:
    tasks = samples.task_count(findings)
    for metric in samples.sampled(findings):
        if summaries := samples.summaries(findings, metric):
            yield Chart(
                name=f"iqm-{metric}",
                place=f"metric {metric}",
                caption=phrases.sentences(
                    samples.summaries_caption(
                        "report.chart_iqm", findings, summaries, wording.metric(findings, metric)
                    ),
                    message("report.over_tasks", tasks=tasks) if tasks > 1 else None,
                    samples.diverged_mark(findings, metric, samples.by_seed(findings, metric)),
                ),
                draw=partial(_draw, findings, metric, summaries, samples.by_seed(findings, metric)),
                wide=len(summaries) > 4,
            )


def _draw(
    findings: Findings,
    metric: str,
    summaries: Sequence[ArmSummary],
    values: pd.DataFrame,
    canvas: Canvas,
) -> None:
    mark = _MARK if canvas.is_wide else max(_MARK, min(1.8 / len(summaries), 0.7))
    rows = parts.Rows.of(canvas, [wording.arm(findings, s.arm) for s in summaries], mark)
    what = wording.titled(findings, metric)
    label = canvas.say(what, 0.58 if canvas.is_wide else 0.92)
    canvas.set_figheight(rows.height + height(label) + 0.32)
    ax = canvas.add_subplot()
    ax.set_xlabel(label)
    ax.grid(canvas.is_wide, axis="x")
    parts.ticks(
        ax.xaxis, 7 if canvas.is_wide else 5, canvas.language, parts.percent(findings, metric)
    )
    rows.label(ax, mark)
    ends = [end for summary in summaries for end in (summary.iqm, *summary.interval)]
    ax.set_xlim(parts.limits([*values.to_numpy().ravel(), *ends]))
    look = parts.ArmStyles.of(findings, findings.arms)
    for summary, y in zip(summaries, rows.middles, strict=True):
        parts.interval_mark(ax, y - 0.25 * mark, summary.iqm, summary.interval)
        if summary.arm in values:
            column = values[summary.arm].dropna().sort_values(kind="stable")
            below = y + mark * (0.06 + 0.12 * parts.scatter(len(column)))
            colour = look.colour(summary.arm)
            lost = column.index.isin(samples.diverged(findings, metric, summary.arm))
            parts.dots(ax, column, below, list(column.index), colour, lost)
