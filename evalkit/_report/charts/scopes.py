"""Each task's effect above the three scopes of a finding, and the leaderboard of an evaluation."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.leaderboard import leaderboard, leaderboard_table
from evalkit._analysis.records import Finding
from evalkit._analysis.result import Scored
from evalkit._analysis.scope_wording import covers_others
from evalkit._report.canvas import GRID, MUTED, Canvas, height
from evalkit._report.charts import parts
from evalkit._report.items import Chart, ReportItem, ReportTable
from evalkit._text import Message, message, numerals, phrases

_MARK = 0.17
#: With more tasks than this, the plot would not fit a page.
_MOST_TASKS = 60
#: A label, an estimate, an interval, and whether the mark is filled.
_Row = tuple[Message, float, tuple[float, float], bool]


def task_charts(findings: Findings) -> Iterator[Chart]:
    for finding in findings.findings:
        if finding.scopes and len(finding.tasks) <= _MOST_TASKS:
            yield Chart(
                name=f"tasks-{finding.id}",
                place=f"finding {finding.id}",
                caption=message(
                    "scopes.chart" if covers_others(finding) else "scopes.chart_of_few",
                    id=finding.id,
                    comparison=wording.comparison(findings, finding),
                    level=numerals.level(finding.alpha),
                    chance=numerals.percent(finding.new_task_chance or 0),
                ),
                draw=partial(_draw_tasks, findings, finding),
            )


def leaderboards(scored: Scored) -> Iterator[ReportItem]:
    is_fair = scored.sweep is None or scored.sweep.is_held_out
    for metric in (name for name, table in scored.tables.items() if table.items and is_fair):
        found = leaderboard(scored, metric)
        table, place = leaderboard_table(scored, metric, found), f"benchmark {metric}"
        draw = partial(_draw_leaderboard, scored, metric, found)
        caption = message("scopes.leaderboard_chart", metric=wording.metric(scored, metric))
        yield Chart(name=f"leaderboard-{metric}", place=place, caption=caption, draw=draw)
        yield ReportTable(**vars(table), name=f"leaderboard-{metric}", place=place, frame=found)


def _draw_tasks(findings: Findings, finding: Finding, canvas: Canvas) -> None:
    effects = findings.task_effects(finding.id).sort_values("estimate", ascending=False)
    rows: list[_Row] = [
        (phrases.authored(row.task), row.estimate, (row.low, row.high), False)
        for row in effects.itertuples()
    ]
    rows += [
        (message(f"scopes.name_{scope.replace('-', '_')}"), finding.estimate, ends, True)
        for scope, ends in (finding.scopes or {}).items()
    ]
    rows = rows if covers_others(finding) else rows[: len(effects) + 1]
    what = message("report.axis_difference", metric=wording.quantity(findings, finding))
    what = phrases.with_units(what, wording.effect_units(findings, finding))
    points = " " if wording.compares_shares(findings, finding) else ""
    middles = _forest(canvas, rows, what, points, [0.0])
    canvas.axes[0].axvline(0, color=MUTED, lw=0.7)
    canvas.axes[0].axhline(sum(middles[len(effects) - 1 :][:2]) / 2, color=GRID, lw=1)


def _draw_leaderboard(scored: Scored, metric: str, found: pd.DataFrame, canvas: Canvas) -> None:
    rows: list[_Row] = [
        (wording.arm(scored, row.arm), row.mean, (row.low, row.high), True)
        for row in found.itertuples()
    ]
    _forest(canvas, rows, wording.titled(scored, metric), parts.percent(scored, metric))


def _forest(
    canvas: Canvas, rows: Sequence[_Row], title: Message, percent: str, also: Sequence[float] = ()
) -> Sequence[float]:
    """Draw an interval on each row, and return the rows' vertical centres."""
    labels = [canvas.say(row[0], 0.38) for row in rows]
    heights = [max(height(label) + 0.03, _MARK) for label in labels]
    middles = [sum(heights[:at]) + own / 2 for at, own in enumerate(heights)]
    label = canvas.say(title, 0.58)
    canvas.set_figheight(sum(heights) + height(label) + 0.45)
    shown = [*also, *(x for _, estimate, ends, _ in rows for x in (estimate, *ends))]
    ax = canvas.add_subplot(xlim=parts.limits(shown), ylim=(sum(heights), 0), xlabel=label)
    ax.set_yticks(middles, labels)
    parts.ticks(ax.xaxis, 5, canvas.language, percent)
    for (_, estimate, ends, filled), y in zip(rows, middles, strict=True):
        parts.interval_mark(ax, y, estimate, ends, filled=filled)
    return middles
