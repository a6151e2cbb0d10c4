"""The exhibits of all arms side by side, for a benchmark and for a study alike."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit._analysis import benchmark_tables as tables
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._analysis.suite import SuiteStatistics
from evalkit._report import samples
from evalkit._report.benchmark.aggregates import Aggregates, Reliability
from evalkit._report.benchmark.kind import Kind
from evalkit._report.benchmark.learning import SampleEfficiency, TaskCurves
from evalkit._report.benchmark.pairs import Improvement, Ranks
from evalkit._report.benchmark.profiles import Profiles
from evalkit._report.canvas import Canvas
from evalkit._report.charts.layout import Layout
from evalkit._report.charts.parts import ArmStyles
from evalkit._report.items import Chart, Omission, ReportItem, ReportTable
from evalkit._text import message


def has_suite(findings: Findings | Benchmark) -> bool:
    return isinstance(findings, Benchmark) or samples.task_count(findings) > 1


def exhibits(findings: Findings | Benchmark) -> Iterator[ReportItem]:
    """Yield the figures and tables. A study of one task gets only the performance profiles."""
    if not has_suite(findings):
        for metric in samples.sampled(findings):
            board = findings.suite(metric)
            yield _chart(
                Profiles(board, ArmStyles.of(findings, board.arms), may_divide=True),
                f"metric {metric}",
            )
        return
    for metric in findings.metrics:
        board, place = findings.suite(metric), f"benchmark {metric}"
        if not board.arms:
            continue
        look = ArmStyles.of(findings, board.ranked())
        kinds: list[type[Kind]] = [Aggregates, Profiles, Improvement, Ranks, Reliability]
        if metric in samples.measures(findings).values():
            kinds = [*kinds[:2], SampleEfficiency, *kinds[2:], TaskCurves]
        charts = {kind: _chart(kind(board, look, may_divide=True), place) for kind in kinds}
        yield from charts.values()
        drawn = {kind for kind, chart in charts.items() if isinstance(chart, Chart)}
        yield from _sheets(board, place, drawn)


def _chart(kind: Kind, place: str) -> Chart | Omission:
    if obstacle := kind.obstacle():
        what = message(f"benchmark.figure_{type(kind).__name__.lower()}")
        why = message("benchmark.omitted", figure=what, why=obstacle)
        return Omission(name=kind.name, place=place, why=why)
    draw = partial(_draw, kind)
    return Chart(name=kind.name, place=place, caption=kind.caption(), draw=draw, wide=kind.wide)


def _draw(kind: Kind, canvas: Canvas) -> None:
    kind.draw(Layout(canvas))


def _sheets(board: SuiteStatistics, place: str, drawn: set[type[Kind]]) -> Iterator[ReportTable]:
    def sheet(name: str, table: object, frame: pd.DataFrame, place: str = place) -> ReportTable:
        return ReportTable(**vars(table), name=f"{name}-{board.metric}", place=place, frame=frame)

    if Aggregates in drawn:
        yield sheet("aggregates", tables.aggregates(board), board.aggregates)
    yield sheet("tasks", tables.by_task(board), board.by_task)
    if (raw := board.unscaled) is not None:
        yield sheet("tasks-raw", tables.by_task(board, raw), raw)
    # On the page, the figures have these numbers.
    if Improvement in drawn:
        yield sheet("improvement", tables.improvement(board), board.improvement, "")
    if Ranks in drawn:
        yield sheet("ranks", tables.ranks(board), board.ranks.reset_index(), "")
    if Reliability in drawn:
        yield sheet("reliability", tables.reliability(board), board.reliability, "")
