"""The methods paragraph, and the versions of a study's parts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evalkit._analysis import benchmark_wording, history, tuning, wording
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding, StudyRecord
from evalkit._analysis.table import by_status
from evalkit._report import opening, samples
from evalkit._text import Message, message, numerals, phrases

#: Where the words for the names of each kind of part are.
_VOCABULARY = {
    "method": ("test", "correction", "aggregate", "method"),
    "measure": ("measure",),
    "software": ("software",),
    "trainer": ("algorithm",),
}
#: The parts of a test's procedure, and the message that names each where it is not the usual one.
_EXCEPTIONS = {
    "aggregate": "aggregate",
    "test": "a_test",
    "alpha": "alpha",
    "unit": "unit",
    "method": "interval",
}


def paragraph(findings: Findings | Benchmark) -> Message:
    """Say what was done, in words that are fit to paste into a paper."""
    if isinstance(findings, Benchmark):
        methods = phrases.sentences(*(table.caption for table in findings.other_tables()))
        if findings.describes_runs:
            methods = phrases.sentences(benchmark_wording.methods(findings.statistics), methods)
        return phrases.sentences(
            message("report.methods_no_plan"),
            *_scoring([findings]),
            methods,
            wording.diverged(findings),
        )
    study = findings.study
    if study is None:
        return phrases.sentences(message("report.methods_no_plan"), *_findings(findings))
    deviations = phrases.count(len(study.deviations), "deviation")
    return phrases.sentences(
        *_design(findings, study),
        *_findings(findings),
        message("report.methods_deviations", deviations=deviations) if study.deviations else None,
        message("report.methods_digests", digest=study.digest, head=study.ledger_head),
    )


def analysis(studies: Sequence[Findings]) -> Iterator[Message]:
    """Say how the studies' hypotheses were tested: the usual way first, and then each exception."""
    yield from _scoring(studies)
    if not (tested := [finding for findings in studies for finding in findings.findings]):
        return
    yield from _tests(studies)
    yield from _by_study(studies, lambda one: one.study.stopping if one.study else ())
    yield from _by_study(studies, lambda one: opening.fairness(one.findings))
    if warning := wording.few_seeds(tested):
        yield warning
    if any(f.interval_method == "robust" and f.aggregate == "mean" for f in tested):
        yield message("report.methods_robust")
    yield from (findings.assumptions for findings in studies if findings.assumptions)
    yield wording.scopes_of(tested)
    if lost := sum(findings.diverged for findings in studies):
        yield message("stats.diverged_runs", count=lost)
    yield from _corrections(studies)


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


def _scoring(results: Sequence[Findings | Benchmark]) -> Iterator[Message]:
    """Say over which checkpoints the runs were scored, and how their scores were scaled."""
    yield from (result.window for result in results if result.window)
    by_scale: dict[str | None, dict[str, Message]] = {}
    for result in results:
        for name, about in result.metrics.items():
            words = wording.metric(result, name)
            by_scale.setdefault(about.scale, {})[str(words)] = words
    for scale in filter(None, by_scale):
        said, names = message(f"report.methods_scale_{scale}"), by_scale[scale].values()
        is_of_all = len(by_scale) == 1
        yield (
            said
            if is_of_all
            else message("report.of_findings", ids=phrases.listed(names), text=said)
        )


def _design(findings: Findings, study: StudyRecord) -> Iterator[Message]:
    yield message(
        "report.methods_registered",
        kind=phrases.term("kind", study.kind),
        date=study.registered[:10],
        tool=f"evalkit {study.versions.get('evalkit', '')}".strip(),
    )
    if not (findings.arms and study.seeds):
        return
    yield message(
        "report.methods_design",
        arms=phrases.count(len(findings.arms), "arm"),
        seeds=phrases.count(len(study.seeds), "seed"),
        origin=history.origins([study]),
    )
    if study.game:
        yield message("report.methods_game", game=study.game)
    if (tasks := samples.task_count(findings)) > 1:
        yield message("report.methods_tasks", tasks=tasks)
    if findings.factors:
        factors = (
            message("report.aside", text=wording.factor(name), aside=", ".join(levels))
            for name, levels in findings.factors.items()
        )
        yield message("design.method_factors", factors=phrases.listed(factors))
    if findings.tuning:
        yield tuning.method(findings, findings.tuning)
    elif study:
        yield from tuning.inherited(findings, study.earlier_searches)


def _findings(findings: Findings) -> Iterator[Message]:
    """Say what one study's findings compare, how they were tested, and what their status is."""
    every = findings.findings
    for metric in dict.fromkeys(finding.metric for finding in every):
        ids = history.id_ranges([f.id for f in every if f.metric == metric], every)
        yield message("report.methods_metric", ids=ids, metric=wording.titled(findings, metric))
    yield from analysis([findings])
    for status, group in by_status(every).items():
        ids = history.id_ranges([finding.id for finding in group], every)
        yield message(f"report.methods_{status}", ids=ids)


def _procedure(finding: Finding) -> dict[str, Any]:
    return {
        "aggregate": phrases.term("aggregate", finding.aggregate),
        "test": test_name(finding),
        "alpha": wording.alpha(finding),
        "level": numerals.level(finding.alpha),
        "unit": phrases.term("unit", finding.unit),
        "method": phrases.term("interval", finding.interval_method),
    }


def _tests(studies: Sequence[Findings]) -> Iterator[Message]:
    alike: dict[tuple[str, ...], list[tuple[Findings, Finding]]] = {}
    for findings in studies:
        for finding in findings.findings:
            key = tuple(map(str, _procedure(finding).values()))
            alike.setdefault(key, []).append((findings, finding))
    most, *others = sorted(alike.values(), key=len, reverse=True)
    usual = _procedure(most[0][1])
    yield message("report.methods_test_mostly" if others else "report.methods_test", **usual)
    for group in others:
        own = _procedure(group[0][1])
        changes = (
            message(f"report.methods_{words}", **own)
            for key, words in _EXCEPTIONS.items()
            if str(own[key]) != str(usual[key])
        )
        names = []
        ids = [(s, [finding.id for one, finding in group if one is s]) for s in studies]
        # Whole studies come first, so that no id seems to belong to one of them.
        for findings, chosen in sorted(ids, key=lambda pair: len(pair[1]) < len(pair[0])):
            if chosen:
                names.append(_named(findings, chosen, with_study=len(studies) > 1))
        yield message(
            "report.methods_test_other", ids=phrases.listed(names), changes=phrases.listed(changes)
        )


def _named(findings: Findings, ids: Sequence[str], *, with_study: bool) -> Message:
    listed = history.id_ranges(ids, findings.findings)
    if not (with_study and findings.study):
        return listed
    if len(ids) == len(findings):
        return message("report.quoted", text=findings.study.name)
    return message("report.ids_of_study", ids=listed, name=findings.study.name)


def _by_study(
    studies: Sequence[Findings], said: Callable[[Findings], Sequence[Message]]
) -> Iterator[Message]:
    """Yield each thing that is `said` of the studies once, with their names unless it is of all."""
    holders: dict[str, tuple[Message, list[Findings]]] = {}
    for findings in studies:
        for words in said(findings):
            words = wording.relabelled(findings, words)
            holders.setdefault(str(words), (words, []))[1].append(findings)
    for words, users in holders.values():
        names = phrases.listed(_named(one, list(one), with_study=True) for one in users)
        is_of_all = len(users) == len(studies)
        yield words if is_of_all else message("report.in_studies", names=names, words=words)


def _corrections(studies: Sequence[Findings]) -> Iterator[Message]:
    by_method: dict[str, list[Findings]] = {}
    for findings in studies:
        if len(findings) > 1 or any(f.p_adjusted != f.p for f in findings.findings):
            by_method.setdefault(findings.correction, []).append(findings)
    for method, users in by_method.items():
        code = "report.methods_no_correction" if method == "none" else "report.methods_correction"
        names = phrases.listed(_named(one, list(one), with_study=True) for one in users)
        words = phrases.term("correction", method)
        yield message(code + ("_of" if len(by_method) > 1 else ""), method=words, names=names)
    if by_method.keys() - {"none"}:
        yield wording.adjustment([f for findings in studies for f in findings.findings])


def test_name(finding: Finding) -> Message:
    """``two-sided sign-flip test``."""
    one_sided = "one_sided" if finding.one_sided else "two_sided"
    sides = "twice_one_sided" if finding.direction == "equivalent" else one_sided
    return message(f"report.test_{sides}", test=phrases.term("test", finding.test))
