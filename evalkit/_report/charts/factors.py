"""Factors: score against level with its interval, and the interaction plot."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.factorial import anova, level_means
from evalkit._analysis.findings import Findings
from evalkit._report import samples
from evalkit._report.canvas import Canvas
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._report.items import Chart, Omission, ReportTable
from evalkit._text import message, numerals, phrases
from evalkit._text.table import Cell

#: For each factor, the levels that a chart is taken over.
Levels = Mapping[str, Sequence[str]]

#: Beyond so many factors, only the pairs that a hypothesis asks about are drawn.
_MOST_FACTORS = 4


def charts(findings: Findings) -> Iterator[Chart]:
    asked = []
    for finding in findings.findings:
        values, found = samples.behind(findings, finding), finding.contrast
        if values is None or found is None or found.kind == "difference":
            continue
        # A trend has no weight on its middle level, which the figure still shows.
        values = samples.by_seed(findings, finding.metric, finding.tasks).loc[values.index]
        name, place = f"{found.kind}-{finding.id}", f"finding {finding.id}"
        yield _chart(
            findings, name, place, finding.metric, values, found.effect, found.levels, finding.id
        )
        if not (finding.tasks or finding.seeds):
            asked.append((finding.metric, set(found.effect), found.levels))
    levels = {name: list(levels) for name, levels in findings.factors.items()}
    pairs = combinations(levels, 2) if len(levels) <= _MOST_FACTORS else ()
    for shown in [*((name,) for name in levels), *pairs]:
        for metric in samples.sampled(findings):
            values = samples.by_seed(findings, metric).dropna()
            is_whole = len(values) > 1 and set(values.columns) >= set(findings.cells)
            if is_whole and (metric, set(shown), levels) not in asked:
                name = "-".join(["interaction" if len(shown) > 1 else "levels", metric, *shown])
                yield _chart(findings, name, "factors", metric, values, shown, levels)


def anova_tables(findings: Findings) -> Iterator[ReportTable | Omission]:
    """Yield each metric's analysis of variance, if every cell has at least two whole seeds."""
    for metric in samples.sampled(findings) if findings.cells else ():
        values, name = samples.by_seed(findings, metric).dropna(), f"anova-{metric}"
        if len(values) < 2 or len(findings.cells) < 2 or set(findings.cells) - set(values):
            continue
        title = wording.metric(findings, metric)
        if (table := anova(values, findings.cells)) is None:
            yield Omission(name=name, place="factors", why=message("design.no_anova", metric=title))
            continue
        effects = (wording.crossed(source.split(" × ")) for source in table["source"][:-2])
        sources = [*effects, message("design.block"), message("design.residual")]
        rows: list[list[Cell]] = []
        for source, row in zip(sources, table.itertuples(), strict=True):
            test = [f"{row.F:,.2f}", numerals.p_value(row.p, 0.05)] if row.F >= 0 else ["–", "–"]
            squares = f"{row.sum_of_squares:.4g}", f"{row.mean_square:.4g}"
            rows.append([source, f"{row.df:,}", *squares, *test])
        heads = ("source", "df", "sum_of_squares", "mean_square")
        yield ReportTable(
            name=name,
            place="factors",
            caption=message("design.table_anova", metric=title),
            head=[*(message(f"design.head_{head}") for head in heads), "F", "p"],
            rows=rows,
            align="lrrrrr",
            frame=table,
        )


def _chart(
    findings: Findings,
    name: str,
    place: str,
    metric: str,
    values: pd.DataFrame,
    shown: Sequence[str],
    levels: Levels,
    finding: str = "",
) -> Chart:
    across = max(shown, key=lambda factor: len(levels[factor]))
    others = [factor for factor in shown if factor != across]
    lines: dict[str, dict[str, list[str]]] = {}
    for arm, at in findings.cells.items():
        if arm in values and all(at[factor] in levels[factor] for factor in levels):
            line = " ".join(f"{k}={at[k]}" if k != "arm" else at[k] for k in others)
            lines.setdefault(line, {level: [] for level in levels[across]})[at[across]].append(arm)
    alpha = samples.alpha(findings)
    means = {line: level_means(values, cells, alpha) for line, cells in lines.items()}
    averaged = [wording.factor(k) for k in levels if k not in shown and len(levels[k]) > 1]
    held = " ".join(f"{factor}={at[0]}" for factor, at in levels.items() if len(at) == 1)
    return Chart(
        name=name,
        place=place,
        caption=phrases.sentences(
            message("design.chart_of", id=finding) if finding else None,
            message(
                "design.chart_levels",
                metric=wording.metric(findings, metric),
                factor=wording.factor(across),
                level=numerals.level(alpha),
            ),
            message("design.chart_interaction", factors=wording.crossed(others))
            if others
            else None,
            message("design.averaged", factors=phrases.listed(averaged)) if averaged else None,
            message("design.held", levels=held) if held else None,
            wording.scopes(["observed-range"], len(values), alpha),
        ),
        draw=partial(_draw, findings, metric, across, means),
    )


def _draw(
    findings: Findings, metric: str, across: str, means: Mapping[str, pd.DataFrame], canvas: Canvas
) -> None:
    layout, percent = Layout(canvas), parts.percent(findings, metric)
    title, foot = wording.titled(findings, metric), wording.factor(across)
    (ax,) = layout.plots([None], title, foot, percent=percent)
    names = {line: phrases.authored(line) for line in means}
    look = parts.ArmStyles(
        list(means), names, {line: parts.line_style(at) for at, line in enumerate(means)}
    )
    for at, (line, table) in enumerate(means.items()):
        # Nothing lies between two levels, so each has a bar, and the lines' bars stand apart.
        x, shift = np.arange(len(table)), (at - (len(means) - 1) / 2) * min(0.06, 0.4 / len(means))
        ax.vlines(x + shift, table["low"], table["high"], color=look.colour(line), lw=1.3)
        ax.plot(x + shift, table["mean"], marker="o", ms=4, lw=0.9, **look.line_styles[line])
    step = len(x) // 8 + 1
    ax.set_xticks(
        x[::step], [canvas.say(level, 0.85 / len(x[::step])) for level in table.index[::step]]
    )
    ax.set_xlim(-0.3, len(x) - 0.7)
    if len(means) > 1:
        layout.legend(look)
