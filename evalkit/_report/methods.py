"""The methods paragraph, and the glossary of the terms that a report uses."""

from collections.abc import Iterator

from evalkit._display import numerals
from evalkit._findings import wording
from evalkit._findings.findings import Findings
from evalkit._findings.records import Finding, StudyRecord
from evalkit._findings.table import by_status
from evalkit._report import samples
from evalkit._text import Message, catalogue, message, phrases


def paragraph(findings: Findings) -> Message:
    """What was done, fit to paste into a paper."""
    study = findings.study
    if study is None:
        return phrases.sentences(message("report.methods_no_plan"), *_analysis(findings))
    deviations = phrases.count(len(study.deviations), "deviation")
    return phrases.sentences(
        *_design(findings, study),
        *_analysis(findings),
        message("report.methods_deviations", deviations=deviations) if study.deviations else None,
        *study.deviations,
        message("report.methods_earlier", n=len(study.earlier)) if study.earlier else None,
        message("report.methods_digests", digest=study.digest, head=study.ledger_head),
    )


def glossary(findings: Findings, exhibits: list[str]) -> list[tuple[Message, Message]]:
    """Terms and their meanings. `exhibits` names the figures and tables that are shown."""
    used = [name.split("-")[0] for name in exhibits]
    for finding in findings.findings:
        used += [finding.status, finding.verdict, finding.unit, finding.test, finding.aggregate]
        used += ["arm", "interval", "p", findings.correction]
        used += ["smallest_effect"] if finding.smallest_effect else []
    for metric in findings.metrics.values():
        used += [metric.measure.partition("(")[0], metric.summary]
    used += ["iqm"] if findings.summaries else []
    used += ["digest", "ledger"] if findings.study else []
    used += list(findings.trajectories.units) if findings.trajectories else []
    used += ["deal"] if findings.standings else []
    keys = {name.replace("-", "_") for name in used}
    entries = [code.removeprefix("term_") for code in catalogue("report_glossary")]
    return [
        (message(f"report_glossary.term_{key}"), message(f"report_glossary.means_{key}"))
        for key in entries
        if key in keys
    ]


def _design(findings: Findings, study: StudyRecord) -> Iterator[Message]:
    yield message(
        "report.methods_registered",
        kind=phrases.term("kind", study.kind),
        date=study.registered[:10],
        tool=f"evalkit {study.versions.get('evalkit', '')}".strip(),
    )
    if not (findings.arms and study.seeds):
        return
    where: list[Message] = []
    if study.game:
        where.append(message("report.methods_game", game=study.game))
    if (tasks := samples.task_count(findings)) > 1:
        where.append(message("report.methods_tasks", tasks=tasks))
    yield message(
        "report.methods_design",
        arms=phrases.count(len(findings.arms), "arm"),
        names=phrases.listed(wording.quoted_arm(findings, arm) for arm in findings.arms),
        seeds=phrases.count(len(study.seeds), "seed"),
        origin=phrases.term("origin", study.seed_origin),
    )
    yield from where


def _analysis(findings: Findings) -> Iterator[Message]:
    alike: dict[tuple[object, ...], list[Finding]] = {}
    for f in findings.findings:
        key = (test_name(f).text(), f.alpha, f.unit, f.interval_method)
        alike.setdefault(key, []).append(f)
    for group in alike.values():
        yield message(
            "report.methods_test",
            ids=phrases.listed(finding.id for finding in group),
            test=test_name(group[0]),
            alpha=numerals.given(group[0].alpha),
            unit=phrases.term("unit", group[0].unit),
            level=numerals.level(group[0].alpha),
            method=phrases.term("interval", group[0].interval_method),
        )
    if any(finding.p_adjusted != finding.p for finding in findings.findings):
        method = phrases.term("correction", findings.correction)
        yield message("report.methods_correction", method=method)
    elif findings.correction == "none" and len(findings.findings) > 1:
        yield message("report.methods_no_correction")
    for status, group in by_status(findings.findings).items():
        ids = phrases.listed(finding.id for finding in group)
        yield message(f"report.methods_{status}", ids=ids)


def test_name(finding: Finding) -> Message:
    """``two-sided sign-flip test``."""
    one_sided = "one_sided" if finding.one_sided else "two_sided"
    sides = "twice_one_sided" if finding.direction == "equivalent" else one_sided
    return message(f"report.test_{sides}", test=phrases.term("test", finding.test))
