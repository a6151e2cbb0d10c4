"""Effects with their intervals, against the smallest effect of interest."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._analysis.table import by_status
from evalkit._report import opening
from evalkit._report.canvas import COLOURS, INK, MUTED, Canvas, height
from evalkit._report.charts import parts
from evalkit._report.items import Chart
from evalkit._text import Message, message, phrases

#: Inches: the height of a row, and of one on the first screen.
_MARK, _COMPACT = 0.24, 0.17


def charts(findings: Findings) -> Iterator[Chart]:
    for status, group in by_status(findings.findings).items():
        margins = any(finding.smallest_effect for finding in group)
        undecided = any(finding.verdict == "inconclusive" for finding in group)
        endless = any(math.isinf(end) for finding in group for end in finding.interval)
        opens = status == findings.status and opening.is_plotted(findings)
        yield Chart(
            name=f"effects-{status}",
            place="opening" if opens else status,
            caption=phrases.sentences(
                message(f"report.chart_effects_{status}", intervals=wording.intervals(group)),
                wording.adjustment(group),
                wording.scopes_of(group),
                message("report.chart_effects_open") if undecided else None,
                message("report.chart_effects_margin") if margins else None,
                message("report.chart_effects_arrow") if endless else None,
            ),
            draw=partial(_draw, findings, group, opens),
            wide=True,
        )


def _result(findings: Findings, finding: Finding) -> Message:
    write = wording.effect_format(finding, wording.compares_shares(findings, finding))
    return message(
        "report.row_result", estimate=write(finding.estimate), verdict=wording.verdict(finding)
    )


def _label(findings: Findings, finding: Finding, opens: bool, canvas: Canvas) -> Message:
    words = wording.comparison(findings, finding)
    if opens and finding.statement:
        words = message("report.aside", text=phrases.authored(finding.statement), aside=words)
    if opens and not canvas.is_wide:
        words = message("report.of_row", row=words, result=_result(findings, finding))
    return phrases.sentences(f"{finding.id} · ", words)


def _draw(findings: Findings, chosen: Sequence[Finding], opens: bool, canvas: Canvas) -> None:
    """Draw a row for each finding. A chart that `opens` the page has statements and verdicts."""
    mark = _COMPACT if opens else _MARK
    # Effects share an axis only if they are of the same quantity.
    groups: dict[str, list[Finding]] = {}
    for finding in chosen:
        what = message("report.axis_difference", metric=wording.quantity(findings, finding))
        what = phrases.with_units(what, wording.effect_units(findings, finding))
        if finding.better == "lower" and finding.contrast is None and finding.aggregate == "mean":
            what = message("report.lower_is_better", text=what)
        groups.setdefault(canvas.say(what, 0.58 if canvas.is_wide else 0.92), []).append(finding)
    rows = [
        parts.Rows.of(
            canvas,
            [_label(findings, finding, opens, canvas) for finding in group],
            mark,
            share=0.56 if opens else 0.4,
        )
        for group in groups.values()
    ]
    heights = [row.height for row in rows]
    canvas.set_figheight(sum(heights) + sum(height(label) + 0.42 for label in groups))
    grid = canvas.add_gridspec(len(rows), 1, height_ratios=heights, hspace=0.12)
    ends = _aligned([_limits(group) for group in groups.values()])
    for index, (label, group) in enumerate(groups.items()):
        ax = canvas.add_subplot(grid[index], xlim=ends[index])
        ax.set_xlabel(label)
        points = " " if wording.compares_shares(findings, group[0]) else ""
        parts.ticks(ax.xaxis, 7 if canvas.is_wide and not opens else 5, canvas.language, points)
        rows[index].label(ax, mark)
        _marks(ax, group, rows[index].middles, mark)
        if opens and canvas.is_wide:
            results = [canvas.say(_result(findings, finding), 0.3) for finding in group]
            right = ax.secondary_yaxis("right")
            right.set_yticks(rows[index].middles, results, color=INK, size="medium")
            right.spines["right"].set_visible(False)


def _limits(group: Sequence[Finding]) -> tuple[float, float]:
    shown = [0.0]
    for finding in group:
        margin = finding.smallest_effect or 0
        shown += [finding.estimate, *finding.interval, -margin, margin]
    return parts.limits(shown, 0.25 if any(map(math.isinf, shown)) else 0.08)


def _aligned(limits: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The axes' ends, widened as little as will put every zero on one vertical line."""
    places = [-low / (high - low) for low, high in limits]
    zero = max(places) / (max(places) + 1 - min(places))
    widths = [max(-low / zero, high / (1 - zero)) for low, high in limits]
    return [(-zero * width, (1 - zero) * width) for width in widths]


def _marks(ax: Axes, group: Sequence[Finding], middles: Sequence[float], mark: float) -> None:
    for finding, y in zip(group, middles, strict=True):
        top, bottom = y - 0.42 * mark, y + 0.42 * mark
        if margin := finding.smallest_effect or 0:
            ax.fill_betweenx([top, bottom], -margin, margin, color=COLOURS[0], alpha=0.16, lw=0)
        if not parts.canvas_of(ax).is_wide:
            ax.plot([0, 0], [top, bottom], color=MUTED, lw=0.7)
        decided = finding.verdict != "inconclusive"
        parts.interval_mark(ax, y, finding.estimate, finding.interval, filled=decided)
    if parts.canvas_of(ax).is_wide:
        ax.axvline(0, color=MUTED, lw=0.7)
