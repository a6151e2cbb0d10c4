"""What a finding rests on: a slope chart of paired seeds, or the nearest thing to one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._report import samples
from evalkit._report.canvas import INK, MUTED, Canvas, height
from evalkit._report.charts import parts
from evalkit._report.items import Chart, Omission
from evalkit._text import Message, message, numerals, phrases


def charts(findings: Findings) -> Iterator[Chart | Omission]:
    for finding in findings.findings:
        values = samples.behind(findings, finding)
        if values is None:
            why = message("report.omitted_slopes")
            yield Omission(name=f"slopes-{finding.id}", place=f"finding {finding.id}", why=why)
            continue
        caption, found = _caption(findings, finding, values), finding.contrast
        if found and found.kind != "difference":
            continue  # It has a chart of its factors.
        if found and finding.paired:
            sides = zip(found.names[::-1], found.sides[::-1], strict=True)
            values = pd.DataFrame({name: values[list(s)] @ pd.Series(s) for name, s in sides})
        yield Chart(
            name=f"slopes-{finding.id}",
            place=f"finding {finding.id}",
            caption=caption,
            draw=partial(_draw, findings, finding, values),
        )


def _caption(findings: Findings, finding: Finding, values: pd.DataFrame) -> Message:
    tasks = samples.task_count(findings, finding)
    kind = "value" if finding.control is None else "paired" if finding.paired else "unpaired"
    tally = None
    if (differences := samples.differences(finding, values)) is not None:
        tally = message(
            "report.chart_seeds_tally",
            treatment=wording.quoted_arm(findings, finding.treatment),
            higher=int((differences > 0).sum()),
            lower=int((differences < 0).sum()),
            seeds=phrases.count(len(differences), "seed"),
        )
    return phrases.sentences(
        message(
            "report.chart_seeds_of", id=finding.id, metric=wording.metric(findings, finding.metric)
        ),
        message("design.chart_sides")
        if finding.paired and len(finding.arms) > 2
        else message(f"report.chart_seeds_{kind}"),
        message("report.over_tasks", tasks=tasks) if tasks > 1 else None,
        tally,
        samples.diverged_mark(findings, finding.metric, values),
    )


def _draw(findings: Findings, finding: Finding, values: pd.DataFrame, canvas: Canvas) -> None:
    arms = list(values.columns)
    names = [canvas.say(wording.arm(findings, arm), 0.8 / len(arms)) for arm in arms]
    head = canvas.head(wording.titled(findings, finding.metric))
    canvas.set_figheight(2.45 + head + max(map(height, names)))
    ax = canvas.add_subplot()
    ax.grid(axis="y")
    parts.ticks(ax.yaxis, 6, canvas.language, parts.percent(findings, finding.metric))
    ax.set_xticks(range(len(arms)), names, color=INK, size="medium")
    ax.set_xlim(-0.5, len(arms) - 0.5)
    reference = [finding.value or 0] if finding.control is None else []
    ax.set_ylim(parts.limits([*values.to_numpy().ravel(), *reference]))

    joined = finding.paired and len(arms) == 2
    if joined:
        slopes = [[(0, before), (1, after)] for before, after in values.to_numpy()]
        lines = LineCollection(slopes, color=MUTED, lw=0.7, alpha=parts.opacity(len(values), 0.6))
        ax.add_collection(lines)
        canvas.seeds[lines] = list(values.index)
    look = parts.ArmStyles.of(findings, arms)
    for x, arm in enumerate(arms):
        column = values[arm].dropna().sort_values(kind="stable")
        offsets = parts.scatter(len(column)) * (0 if joined else 0.07 * len(arms))
        lost = column.index.isin(samples.diverged(findings, finding.metric, arm, finding.tasks))
        parts.dots(ax, x + offsets, column, list(column.index), look.colour(arm), lost)
    means = values.mean().to_numpy()
    _means(ax, means, joined, wording.score_format(findings, finding.metric, means))
    for value in reference:
        ax.axhline(value, color=MUTED, lw=0.9, linestyle=(0, (4, 2)))
        given = numerals.given(value, share=wording.is_share(findings, finding.metric))
        _note(ax, given, 0.5, value, side=-1, va="bottom", color=MUTED)


def _means(ax: Axes, means: np.ndarray, joined: bool, write: numerals.Format) -> None:
    if joined:
        ax.plot([0, 1], means, "o-", color=INK, lw=1.8, ms=4.5, zorder=4)
    reach = 0 if joined else 0.09 * len(means)
    for x, mean in enumerate(means):
        if not joined:
            ax.plot([x - reach, x + reach], [mean, mean], color=INK, lw=1.8, zorder=4)
        side = -1 if x < len(means) - 1 else 1
        _note(ax, write(mean), x + side * reach, mean, side, va="center", weight="bold")


def _note(ax: Axes, text: str, x: float, y: float, side: int, **style: Any) -> None:
    ha = "left" if side > 0 else "right"
    ax.annotate(text, (x, y), (6 * side, 0), textcoords="offset points", ha=ha, **style)
