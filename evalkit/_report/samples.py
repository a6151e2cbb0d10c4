"""The rows of `Findings.scores` that a figure or a table shows."""

from collections.abc import Sequence

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import ArmSummary, Finding
from evalkit._analysis.result import Scored
from evalkit._text import Message, message, numerals, phrases


def by_seed(findings: Scored, metric: str, tasks: Sequence[str] = ()) -> pd.DataFrame:
    """Seeds × arms, each value a mean over tasks. NaN where an arm lacks the seed."""
    if findings.scores.empty:
        return pd.DataFrame()
    rows = findings.scores[findings.scores["metric"] == metric]
    if tasks:
        rows = rows[rows["task"].isin(tasks)]
    means = rows.groupby(["seed", "arm"], observed=True)["value"].mean().unstack("arm")
    return means[[arm for arm in findings.arms if arm in means]].dropna(axis=1, how="all")


def diverged(findings: Scored, metric: str, arm: str, tasks: Sequence[str] = ()) -> set[int]:
    """Return the seeds on which a run of this arm diverged, and has an imputed score."""
    rows = findings.tables[metric].rows
    rows = rows[rows["diverged"] & (rows["arm"] == arm)]
    return set(rows.loc[rows["task"].isin(tasks), "seed"] if tasks else rows["seed"])


def diverged_mark(findings: Scored, metric: str, values: pd.DataFrame) -> Message | None:
    """Explain the cross, if one of these seeds × arms has it."""
    is_marked = any(values.index.isin(diverged(findings, metric, arm)).any() for arm in values)
    return message("report.diverged_marked") if is_marked else None


def behind(findings: Findings, finding: Finding) -> pd.DataFrame | None:
    """Seeds × control, treatment, or a contrast's arms; None unless the finding rests on them."""
    arms = finding.arms if finding.contrast else finding.arms[::-1]
    values = by_seed(findings, finding.metric, finding.tasks)
    if finding.unit != "seed" or not set(arms) <= set(values.columns):
        return None
    if finding.seeds:
        values = values[values.index.isin(finding.seeds)]
    ours = next(iter(finding.contrast.sides[0])) if finding.contrast else finding.treatment
    values = values[arms].dropna(how="any" if finding.paired else "all")
    return values if values[ours].count() == finding.n else None


def differences(finding: Finding, values: pd.DataFrame) -> pd.Series | None:
    """Each seed's own difference; None if the arms are not paired."""
    if finding.contrast:
        return values @ pd.Series(finding.contrast.weights) if finding.paired else None
    if finding.control is None:
        return values[finding.treatment] - (finding.value or 0)
    return values[finding.treatment] - values[finding.control] if finding.paired else None


def task_count(findings: Scored, finding: Finding | None = None) -> int:
    if finding and finding.tasks:
        return len(finding.tasks)
    return 0 if findings.scores.empty else findings.scores["task"].nunique()


def sampled(findings: Scored) -> list[str]:
    """The metrics on which some arm has several seeds, so that there is a spread to draw."""
    return [name for name in findings.metrics if by_seed(findings, name).count().max() > 1]


def summaries(findings: Findings, metric: str) -> list[ArmSummary]:
    """Return the arms' summaries on a metric, in the plan's order."""
    by_arm = {summary.arm: summary for summary in findings.summaries if summary.metric == metric}
    return [by_arm[arm] for arm in findings.arms if arm in by_arm]


def summaries_caption(
    code: str, findings: Findings, shown: Sequence[ArmSummary], metric: Message
) -> Message:
    """Return the caption `code` of these arms' IQMs, with their method and what they hold for."""
    level, method = (
        numerals.level(alpha(findings)),
        phrases.term("interval", shown[0].interval_method),
    )
    return phrases.sentences(
        message(code, metric=metric, level=level, method=method),
        wording.scopes(
            (one.holds_for for one in shown), min(one.n for one in shown), alpha(findings)
        ),
    )


def alpha(findings: Scored) -> float:
    """Return the level of every band and interval that describes one arm."""
    return findings.resampling.alpha


def measures(findings: Scored) -> dict[str, str]:
    """Each measure's first metric. Its others, such as its AUC, have the same learning curves."""
    first: dict[str, str] = {}
    for name, about in findings.metrics.items():
        first.setdefault(about.measure, name)
    return first
