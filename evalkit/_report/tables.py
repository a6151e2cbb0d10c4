"""The report's tables."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._analysis.table import by_status, findings_table
from evalkit._report import samples
from evalkit._report.items import ReportTable
from evalkit._text import message, phrases
from evalkit._text.table import Cell

_FINDING_COLUMNS = [
    *("id", "status", "metric", "aggregate", "treatment", "control", "value", "unit", "n"),
    *("n_control", "estimate", "low", "high", "alpha", "test", "p", "p_adjusted", "verdict"),
    *("holds_for", "diverged"),
]


def of_findings(findings: Findings) -> Iterator[ReportTable]:
    for status, group in by_status(findings.findings).items():
        frame = replace(findings, findings=tuple(group)).to_frame()
        frame[["low", "high"]] = [finding.interval for finding in group]
        yield ReportTable(
            **vars(findings_table(findings, group)),
            name=f"findings-{status}",
            # On the page, a table of one row would only repeat the sentence below it.
            place=status if len(group) > 1 else "",
            frame=frame[_FINDING_COLUMNS],
        )


def of_seeds(findings: Findings) -> Iterator[ReportTable]:
    """The seeds behind each finding."""
    for finding in findings.findings:
        values = samples.behind(findings, finding)
        if values is not None:
            yield _seed_table(findings, finding.metric, values, finding)


def of_arms(findings: Findings) -> Iterator[ReportTable]:
    """For each metric, every arm's summary and, unless a finding shows them, its seeds."""
    for metric in findings.metrics:
        values = samples.by_seed(findings, metric)
        if summaries := samples.summaries(findings, metric):
            numbers = [x for s in summaries for x in (s.mean, s.iqm, *s.interval)]
            write = wording.score_format(findings, metric, numbers)
            yield ReportTable(
                name=f"arms-{metric}",
                # With tasks, the page has these numbers in the table of aggregates.
                place=f"metric {metric}" if samples.task_count(findings) < 2 else "",
                caption=samples.summaries_caption(
                    "report.table_arms", findings, summaries, wording.titled(findings, metric)
                ),
                head=_heads("arm", "seeds", "mean", "iqm", "iqm_interval"),
                rows=[
                    [
                        wording.arm(findings, s.arm),
                        f"{s.n:,}",
                        write(s.mean),
                        write(s.iqm),
                        wording.arm_interval(s, write),
                    ]
                    for s in summaries
                ],
                align="lrrrr",
                frame=pd.DataFrame(
                    [(s.arm, s.n, s.mean, s.iqm, *s.interval, s.holds_for) for s in summaries],
                    columns=["arm", "n", "mean", "iqm", "low", "high", "holds_for"],
                ),
            )
        shown = (samples.behind(findings, f) for f in findings.findings if f.metric == metric)
        if len(values) and not any(s is not None and s.shape == values.shape for s in shown):
            yield _seed_table(findings, metric, values)


def _seed_table(
    findings: Findings, metric: str, values: pd.DataFrame, finding: Finding | None = None
) -> ReportTable:
    write = wording.score_format(findings, metric, [*values.to_numpy().ravel(), *values.mean()])
    head: list[Cell] = [*_heads("seed"), *(wording.arm(findings, arm) for arm in values)]
    rows = [
        [str(seed), *map(write, row)]
        for seed, row in zip(values.index, values.to_numpy(), strict=True)
    ]
    for column, arm in enumerate(values, 1):
        lost = samples.diverged(findings, metric, arm, finding.tasks if finding else ())
        for row, seed in zip(rows, values.index, strict=True):
            row[column] += " ×" if seed in lost else ""
    frame = values.reset_index(allow_duplicates=True)
    if finding and (differences := samples.differences(finding, values)) is not None:
        head += _heads("points" if wording.is_share(findings, metric) else "difference")
        frame.insert(frame.shape[1], "difference", differences.to_numpy(), allow_duplicates=True)
        for row, difference in zip(rows, differences, strict=True):
            row.append(("+" if difference > 0 else "") + write(difference).removesuffix("%"))
    tasks = samples.task_count(findings, finding)
    return ReportTable(
        name=f"seeds-{finding.id if finding else metric}",
        place=f"finding {finding.id}" if finding else f"metric {metric}",
        caption=phrases.sentences(
            message("design.chart_of", id=finding.id) if finding else None,
            message("report.table_seeds", metric=wording.titled(findings, metric)),
            samples.diverged_mark(findings, metric, values),
            message("report.over_tasks", tasks=tasks) if tasks > 1 else None,
        ),
        head=head,
        rows=rows,
        align="l" + "r" * (len(head) - 1),
        of_seeds=True,
        frame=frame,
    )


def _heads(*names: str) -> list[Cell]:
    return [message(f"report.head_{name}") for name in names]
