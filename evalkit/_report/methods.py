"""The methods paragraph, and the versions of a study's parts."""

from collections.abc import Iterator

from evalkit._analysis import benchmark_wording, tuning, wording
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding, StudyRecord
from evalkit._analysis.table import by_status
from evalkit._report import samples
from evalkit._text import Message, message, numerals, phrases

#: Where the words for the names of each kind of part are.
_VOCABULARY = {
    "method": ("test", "correction", "aggregate", "method"),
    "measure": ("measure",),
    "software": ("software",),
    "trainer": ("algorithm",),
}


def paragraph(findings: Findings | Benchmark) -> Message:
    """Say what was done, in words that are fit to paste into a paper."""
    if isinstance(findings, Benchmark):
        methods = benchmark_wording.methods(findings.statistics)
        return phrases.sentences(
            message("report.methods_no_plan"),
            *_scales(findings),
            methods,
            wording.diverged(findings),
        )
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


def versions(study: StudyRecord) -> dict[str, list[tuple[Message, str]]]:
    """Names and versions, by the kind of part: software, game, trainer, method and so on."""
    kinds: dict[str, list[tuple[Message, str]]] = {}
    for key, version in sorted(study.versions.items()):
        kind, _, name = key.partition(" ")
        if not (name and phrases.known(f"part_{kind}")):
            kind, name = "software", key
        words = (
            w for w in _VOCABULARY.get(kind, ()) if phrases.known(f"{w}_{name.replace('-', '_')}")
        )
        kinds.setdefault(kind, []).append((phrases.term(next(words, "name"), name), version))
    return kinds


def _scales(findings: Findings | Benchmark) -> Iterator[Message]:
    if findings.window:
        yield findings.window
    for scale in dict.fromkeys(about.scale for about in findings.metrics.values() if about.scale):
        yield message(f"report.methods_scale_{scale}")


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
    if findings.factors:
        factors = (f"{name} ({', '.join(levels)})" for name, levels in findings.factors.items())
        yield message("design.method_factors", factors=phrases.listed(factors))
    if findings.tuning:
        yield tuning.method(findings, findings.tuning)


def _analysis(findings: Findings) -> Iterator[Message]:
    yield from _scales(findings)
    compared: dict[tuple[str, str], list[str]] = {}
    for f in findings.findings:
        compared.setdefault((f.metric, f.aggregate), []).append(f.id)
    for (metric, aggregate), names in compared.items():
        yield message(
            "report.methods_metric",
            ids=phrases.listed(names),
            aggregate=phrases.term("aggregate", aggregate),
            metric=wording.titled(findings, metric),
        )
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
    if any(f.interval_method == "robust" and f.aggregate == "mean" for f in findings.findings):
        yield message("report.methods_robust")
    if findings.assumptions:
        yield findings.assumptions
    if findings.findings:
        yield wording.scopes_of(findings.findings)
    if lost := wording.diverged(findings):
        yield lost
    if any(finding.p_adjusted != finding.p for finding in findings.findings):
        method = phrases.term("correction", findings.correction)
        yield message("report.methods_correction", method=method)
        yield wording.adjustment(findings.findings)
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
