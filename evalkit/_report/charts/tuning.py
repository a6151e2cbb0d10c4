"""The tuning: budgets and choices, score against each setting, and the best score by budget."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from evalkit._analysis import tuning, wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.tuning import ArmTuning, Dimension, Selection, TuningRecord
from evalkit._report.canvas import INK, MUTED, Canvas, height
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._report.items import Chart, Omission, ReportItem, ReportTable
from evalkit._text import Message, message, phrases

_MOST_CHARTS = 16


def exhibits(findings: Findings) -> Iterator[ReportItem]:
    if (record := findings.tuning) is None:
        return
    each = [(name, arm, one) for name, arm in record.arms.items() for one in arm.selections]
    budgets = pd.DataFrame(
        [
            (name, a.trials, a.runs + a.earlier_runs, a.lost, a.seconds)
            for name, a in record.arms.items()
        ],
        columns=["arm", "trials", "runs", "lost", "seconds"],
    )
    trials = pd.DataFrame(
        {"arm": name, "task": one.task, "trial": at, "chosen": at == one.chosen, "score": score}
        | {f"setting {key}": tuning.shown(value) for key, value in one.settings[at].items()}
        for name, _, one in each
        for at, score in enumerate(one.scores)
    )
    table = tuning.budgets_table(findings, record)
    yield ReportTable(**vars(table), name="tuning-budgets", place="budgets", frame=budgets)
    table = tuning.choices_table(findings, record)
    yield ReportTable(**vars(table), name="tuning-choices", place="budgets", frame=trials)
    drawable = [(name, arm, one) for name, arm, one in each if np.isfinite(one.scores).any()]
    for name, arm, one in drawable[:_MOST_CHARTS]:
        who = tuning.on_task(wording.quoted_arm(findings, name), one.task)
        yield Chart(
            name=f"tuning-{name}-{one.task}",
            place="tuning",
            caption=phrases.sentences(
                message("design.chart_trials", who=who),
                message("design.chart_trials_lost") if np.isnan(one.scores).any() else None,
            ),
            draw=partial(_draw_trials, findings, record, name, arm, one),
            wide=len(arm.space) > 1,
        )
    if len(drawable) > _MOST_CHARTS:
        why = message("design.omitted_trials", n=len(drawable) - _MOST_CHARTS)
        yield Omission(name="tuning-rest", place="tuning", why=why)
    if len(record.seeds) < 2:
        yield Omission(
            name="tuning-expected-best", place="tuning", why=message("design.omitted_budget")
        )
    elif drawable:
        yield Chart(
            name="tuning-expected-best",
            place="tuning",
            caption=phrases.sentences(
                message("design.chart_budget"),
                message("design.chart_budget_minmax") if record.is_minmax else None,
            ),
            draw=partial(_draw_budget, findings, record, [(n, one) for n, _, one in drawable]),
            wide=len({one.task for _, _, one in drawable}) > 1,
        )


def _title(findings: Findings, record: TuningRecord) -> Message:
    return message("design.axis_score", metric=wording.titled(findings, record.metric))


def _draw_trials(
    findings: Findings,
    record: TuningRecord,
    name: str,
    arm: ArmTuning,
    one: Selection,
    canvas: Canvas,
) -> None:
    layout, scores = Layout(canvas), np.array(one.scores)
    columns = min(len(arm.space), 3 if canvas.is_wide else 2)
    labels = [canvas.say(setting, 0.85 / columns) for setting in arm.space]
    axes = layout.panels(len(labels), columns, 1.75 + max(map(height, labels)))
    layout.head(axes, _title(findings, record))
    low, high = parts.limits(scores, 0.12)
    colour, lost = parts.ArmStyles.of(findings, [name]).colour(name), np.isnan(scores)
    heights = np.where(lost, low if record.higher_is_better else high, scores)
    for at, (ax, (setting, dimension)) in enumerate(zip(axes, arm.space.items(), strict=True)):
        x = setting_axis(ax, dimension, [settings[setting] for settings in one.settings])
        ax.set(xlabel=labels[at], ylim=(low, high))
        ax.grid(axis="y")
        ax.tick_params(labelleft=at % columns == 0)
        parts.ticks(ax.yaxis, 5, canvas.language, parts.percent(findings, record.metric))
        ax.scatter(x[~lost], heights[~lost], 16, colour, alpha=parts.opacity(len(x), 0.85), lw=0)
        ax.scatter(x[lost], heights[lost], 18, MUTED, marker="x", lw=0.9, clip_on=False)
        ax.plot(x[one.chosen], heights[one.chosen], "o", color=INK, mfc="none", ms=9, mew=1.1)


def setting_axis(ax: Axes, dimension: Dimension, values: list[object]) -> np.ndarray:
    """Lay the horizontal axis out for a setting, and give each value's place on it."""
    ends = dimension.values
    if not dimension.is_range:
        ordered = sorted(ends) if dimension.is_numeric else list(ends)
        step = len(ordered) // 7 + 1
        ax.set_xticks(range(0, len(ordered), step), [_tick(v) for v in ordered[::step]])
        ax.set_xlim(-0.5, len(ordered) - 0.5)
        return np.array([ordered.index(value) for value in values], dtype=float)
    if dimension.log:
        ax.set(xscale="log", xlim=np.exp(parts.limits(np.log(ends))))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.set_xlim(parts.limits(ends))
    if dimension.log and ends[1] / ends[0] >= 10:
        within = (1,) if ends[1] / ends[0] >= 100 else (1, 3)
        ax.xaxis.set_major_locator(LogLocator(subs=within, numticks=5))
    else:
        is_whole = all(isinstance(value, int) for value in values)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=is_whole))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _tick(float(value))))
    return np.array(values, dtype=float)


def _tick(value: object) -> str:
    text = f"{value:g}".replace("-", "−") if isinstance(value, float) else tuning.shown(value)
    return (text if len(text) <= 14 else text[:13] + "…").replace("$", r"\$")


def _draw_budget(
    findings: Findings, record: TuningRecord, each: list[tuple[str, Selection]], canvas: Canvas
) -> None:
    layout, tasks = Layout(canvas), list(dict.fromkeys(one.task for _, one in each))
    titles = [phrases.authored(task) if task else None for task in tasks]
    percent = parts.percent(findings, record.metric)
    axes = layout.plots(
        titles, _title(findings, record), message("design.axis_trials"), percent=percent
    )
    look = parts.ArmStyles.of(findings, dict.fromkeys(name for name, _ in each))
    for name, one in each:
        best, ax = (
            tuning.expected_best(one.by_seed, record.higher_is_better),
            axes[tasks.index(one.task)],
        )
        ax.plot(
            range(1, len(best) + 1),
            best,
            marker="o",
            ms=2.5 if len(best) < 25 else 0,
            **look.line_styles[name],
        )
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    layout.legend(look)
