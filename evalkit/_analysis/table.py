"""The table of findings."""

from collections.abc import Sequence

from evalkit._analysis import wording
from evalkit._analysis.records import ArmSummary, Finding
from evalkit._analysis.result import Scored
from evalkit._text import message, numerals, phrases
from evalkit._text.table import Cell, Table


def findings_table(findings: Scored, chosen: Sequence[Finding]) -> Table:
    """The numbers of some findings that share a status."""
    return table_of([(finding.id, findings, finding) for finding in chosen])


def table_of(named: Sequence[tuple[str, Scored, Finding]]) -> Table:
    """Tabulate findings that share a status, each under its name, from any number of studies."""
    chosen = [finding for _, _, finding in named]
    levels = sorted({numerals.level(finding.alpha) for finding in chosen})
    names = ["hypothesis", "comparison", "metric", "n", "difference", "interval", "p", "adjusted"]
    level = " / ".join(levels)
    head = [x if x in ("n", "p") else message(f"report.head_{x}", level=level) for x in names]
    head += [message("report.head_verdict")]
    return Table(
        caption=phrases.sentences(
            message(f"report.table_{chosen[0].status}", intervals=wording.intervals(chosen)),
            wording.required_level(chosen),
            wording.adjustment(chosen),
            wording.scopes_of(chosen),
            wording.few_seeds(chosen),
        ),
        head=head,
        rows=[[name, *_row(s, f, with_level=len(levels) > 1)] for name, s, f in named],
        align="lllrrrrrl",
        # The sentences below the table name the arms and the metric.
        spare=(1, 2),
    )


def summaries_table(findings: Scored, summaries: Sequence[ArmSummary]) -> Table:
    """Tabulate each arm's mean and IQM, for a pilot that has no finding to show."""
    rows: list[list[Cell]] = []
    for one in summaries:
        write = wording.score_format(findings, one.metric, [one.mean, one.iqm, *one.interval])
        what = wording.arm(findings, one.arm), wording.metric(findings, one.metric)
        spread = wording.arm_interval(one, write)
        rows.append([*what, f"{one.n:,}", write(one.mean), write(one.iqm), spread])
    names = ("arm", "metric", "seeds", "mean", "iqm", "iqm_interval")
    fewest, alpha = min(one.n for one in summaries), findings.resampling.alpha
    scope = wording.scopes((one.holds_for for one in summaries), fewest, alpha)
    caption = phrases.sentences(scope, wording.diverged(findings))
    return Table([message(f"report.head_{n}") for n in names], rows, "llrrrr", caption=caption)


def by_status(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """Confirmatory findings, then exploratory ones: the two never share a table or a figure."""
    groups = {
        status: [finding for finding in findings if finding.status == status]
        for status in ("confirmatory", "exploratory")
    }
    return {status: group for status, group in groups.items() if group}


def adjusted_p(finding: Finding) -> str:
    """Write the adjusted p, with the level that it missed if the plain p would have passed."""
    text = numerals.p_value(finding.p_adjusted, finding.alpha)
    return f"{text} > {wording.alpha(finding)}" if wording.is_lost_to_correction(finding) else text


def _row(findings: Scored, finding: Finding, with_level: bool) -> list[Cell]:
    write = wording.effect_format(finding, wording.compares_shares(findings, finding))
    interval = numerals.span(finding.interval, write)
    if with_level:
        interval = message("report.aside", text=interval, aside=numerals.level(finding.alpha))
    unequal = finding.control is not None and not finding.paired
    return [
        wording.comparison(findings, finding),
        wording.quantity(findings, finding),
        f"{finding.n:,} + {finding.n_control:,}" if unequal else f"{finding.n:,}",
        wording.in_points(findings, finding, write(finding.estimate)),
        interval,
        numerals.p_value(finding.p, finding.alpha),
        adjusted_p(finding),
        wording.scoped_verdict(finding),
    ]
