"""A paper's statement, checklist and methods paragraph, from its studies' records."""

from collections.abc import Iterable, Iterator, Sequence

from evalkit._analysis import history, tuning, wording
from evalkit._analysis.across_studies import OverPaper, PaperStudy
from evalkit._analysis.records import Cost, Finding
from evalkit._report import methods as analysis_methods
from evalkit._report import opening, samples
from evalkit._study.for_paper import OtherStudy
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.escaping import latex_text


def latex(paragraphs: dict[str, Message], language: str) -> str:
    """Set paragraphs under their headings."""
    return "\n".join(
        rf"\paragraph{{{message(f'paper.heading_{name}').text(language)}}}"
        f"\n{latex_text(words.text(language))}\n"
        for name, words in paragraphs.items()
    )


def methods(studies: Sequence[PaperStudy]) -> Message:
    """Return the one paragraph that says how all the studies were run and analysed."""
    records = [study.record for study in studies]
    tested = [finding for study in studies for finding in study.findings.findings]
    confirmatory = sum(finding.status == "confirmatory" for finding in tested)
    deviations = sum(len(record.deviations) for record in records)
    tuned = [study for study in studies if study.findings.tuning]
    return phrases.sentences(
        message(
            "paper.methods_studies",
            studies=phrases.count(len(studies), "study"),
            seeds=_range([len(record.seeds) for record in records], "seed"),
            origin=history.origins(records) if any(r.seeds for r in records) else "–",
        ),
        message("paper.methods_tuned", names=_names(tuned)) if tuned else None,
        *analysis_methods.analysis([study.findings for study in studies]),
        message(
            "paper.methods_status",
            confirmatory=confirmatory,
            exploratory=len(tested) - confirmatory,
        ),
        message("report.methods_deviations", deviations=phrases.count(deviations, "deviation"))
        if deviations
        else message("paper.no_deviations"),
    )


def statement(
    studies: Sequence[PaperStudy], others: Sequence[OtherStudy], corrected: Sequence[OverPaper]
) -> dict[str, Message]:
    """Return the paragraphs that say what was planned, what changed and what is left out."""
    paragraphs = {
        "confirmatory": phrases.sentences(*_confirmatory(studies)),
        "exploratory": phrases.sentences(*_exploratory(studies)),
        "deviations": phrases.sentences(*_deviations(studies)),
        "left_out": phrases.sentences(*_left_out(studies, others)),
    }
    if cautions := list(_cautions(studies)):
        paragraphs["cautions"] = phrases.sentences(*cautions)
    if corrected:
        paragraphs["correction"] = phrases.sentences(*_correction(studies, others, corrected))
    return paragraphs


def checklist(studies: Sequence[PaperStudy], others: Sequence[OtherStudy]) -> dict[str, Message]:
    """Return the facts for the NeurIPS checklist's items on significance, details and compute."""
    tested = [finding for study in studies for finding in study.findings.findings]
    units = (phrases.term("plural", unit) for unit in dict.fromkeys(f.unit for f in tested))
    significance = phrases.sentences(
        message("paper.variability", units=phrases.listed(units))
        if tested
        else message("report.nothing_tested"),
        *analysis_methods.analysis([study.findings for study in studies]),
    )
    return {
        "significance": significance,
        "details": phrases.sentences(*map(_details, studies), message("paper.details_plans")),
        "compute": phrases.sentences(*_compute(studies, others)),
    }


def _names(studies: Iterable[PaperStudy | OtherStudy]) -> Message:
    return phrases.listed(message("report.quoted", text=study.name) for study in studies)


def _range(counts: Sequence[int], noun: str) -> Message:
    most = phrases.count(max(counts), noun)
    return (
        most if min(counts) == max(counts) else message("report.span", low=min(counts), high=most)
    )


def _ids(study: PaperStudy, chosen: Sequence[Finding]) -> Message:
    ids = history.id_ranges([finding.id for finding in chosen], study.findings.findings)
    return message("report.ids_of_study", ids=ids, name=study.name)


def _about(study: PaperStudy, *said: Message) -> Message:
    words = wording.relabelled(study.findings, phrases.sentences(*said))
    return message("paper.about_study", name=study.name, words=words)


def _with_status(study: PaperStudy, status: str) -> list[Finding]:
    return [finding for finding in study.findings.findings if finding.status == status]


def _confirmatory(studies: Sequence[PaperStudy]) -> Iterator[Message]:
    planned = [study for study in studies if _with_status(study, "confirmatory")]
    if not planned:
        yield message("paper.none_confirmatory")
        return
    each = (
        message(
            "paper.with_digest",
            ids=_ids(study, _with_status(study, "confirmatory")),
            digest=study.record.digest[:12],
        )
        for study in planned
    )
    yield message("paper.confirmatory", hypotheses=phrases.listed(each))
    if unstamped := [study for study in planned if not study.has_signed_token]:
        yield message("paper.not_stamped", names=_names(unstamped))
    if signed := [study for study in planned if study.has_signed_token]:
        yield message("paper.signed", names=_names(signed))
    for study in planned:
        if attempts := history.attempts(_with_status(study, "confirmatory"), study.record):
            yield _about(study, *(words for words, _ in attempts))


def _exploratory(studies: Sequence[PaperStudy]) -> Iterator[Message]:
    for study in studies:
        by_reasons: dict[str, list[Finding]] = {}
        for finding in _with_status(study, "exploratory"):
            by_reasons.setdefault(str(phrases.sentences(*finding.reasons)), []).append(finding)
        for group in by_reasons.values():
            reasons = phrases.sentences(*group[0].reasons)
            yield message("paper.exploratory", ids=_ids(study, group), reasons=reasons)
        if not study.findings.findings:
            yield _about(study, message("report.nothing_tested"))
    has_any = any(_with_status(study, "exploratory") for study in studies)
    yield message("paper.other_numbers" if has_any else "paper.none_exploratory")


def _deviations(studies: Sequence[PaperStudy]) -> Iterator[Message]:
    if not any(study.record.deviations for study in studies):
        yield message("paper.no_deviations")
    for study in studies:
        if said := (*study.record.brief_deviations, *study.findings.notes):
            yield _about(study, *said)
    if eventful := [study for study in studies if study.record.incidents]:
        yield message("paper.incidents")
        yield from (_about(study, *study.record.incidents) for study in eventful)


def _cautions(studies: Sequence[PaperStudy]) -> Iterator[Message]:
    """Yield the notes on each study's findings, but for those that the methods paragraph has."""
    for study in studies:
        every = study.findings.findings
        in_methods = [*study.record.stopping, *(note for one in every for note in one.fairness)]
        said = [
            opening.of_findings(note, ids, every)
            for note, ids in opening.holders(every, lambda finding: finding.notes)
            if note not in in_methods
        ]
        if said:
            yield _about(study, *said)


def _left_out(studies: Sequence[PaperStudy], others: Sequence[OtherStudy]) -> Iterator[Message]:
    def described(chosen: Sequence[OtherStudy]) -> Message:
        return phrases.listed(
            message(
                "paper.other_study",
                name=other.name,
                kind=phrases.term("kind", other.kind),
                state=phrases.term("state", other.state),
            )
            for other in chosen
        )

    names = {related.name for study in studies for related in study.record.related}
    related = [other for other in others if other.name in names]
    rest = [o for o in others if o.name not in names and o.kind == "confirmatory"]
    if related:
        yield message("paper.left_out_related", studies=described(related))
    if rest:
        yield message("paper.left_out_confirmatory", studies=described(rest))
    if not (related or rest):
        yield message("paper.none_left_out")


def _correction(
    studies: Sequence[PaperStudy], others: Sequence[OtherStudy], corrected: Sequence[OverPaper]
) -> Iterator[Message]:
    size = max(sum(study.family_size for study in studies), len(corrected))
    yield message("paper.correction", hypotheses=phrases.count(size, "hypothesis"))
    if size > len(corrected):
        yield message("paper.correction_absent", n=size - len(corrected))
    lost = [one for one in corrected if one.verdict != one.finding.verdict]
    by_study = (
        _ids(study, own)
        for study in studies
        if (own := [o.finding for o in lost if o.study is study])
    )
    yield (
        message("paper.verdicts_lost", ids=phrases.listed(by_study))
        if lost
        else message("paper.verdicts_stand")
    )
    if any(other.kind == "confirmatory" for other in others):
        yield message("paper.correction_condition")


def _details(study: PaperStudy) -> Message:
    findings, record = study.findings, study.record
    design = message(
        "paper.details",
        arms=phrases.count(len(findings.arms), "arm"),
        seeds=phrases.count(len(record.seeds), "seed"),
        origin=history.origins([record]) if record.seeds else "–",
    )
    by_length: dict[tuple[int | None, str], list[Message]] = {}
    for arm, length in study.lengths.items():
        if length and length[0]:
            by_length.setdefault(length, []).append(wording.quoted_arm(findings, arm))
    lengths = (
        message(
            "paper.trained_all" if len(arms) == len(findings.arms) else "paper.trained",
            arms=phrases.listed(arms),
            n=f"{n:,}",
            unit=phrases.term("units", unit),
        )
        for (n, unit), arms in by_length.items()
    )
    tasks = samples.task_count(findings)
    untuned = list(tuning.inherited(findings, record.earlier_searches)) or [
        message("paper.untuned")
    ]
    said = (
        design,
        message("report.methods_game", game=record.game) if record.game else None,
        message("report.methods_tasks", tasks=tasks) if tasks > 1 else None,
        *lengths,
        *([tuning.method(findings, findings.tuning)] if findings.tuning else untuned),
    )
    return _about(study, *filter(None, said))


def _compute(studies: Sequence[PaperStudy], others: Sequence[OtherStudy]) -> Iterator[Message]:
    yield message("paper.compute", cost=history.cost(Cost.total([s.record.cost for s in studies])))
    for study in studies:
        if (cost := study.record.cost).runs:
            each = numerals.duration(cost.seconds / cost.runs)
            yield message(
                "paper.compute_study", name=study.name, cost=history.cost(cost), each=each
            )
    if machines := sorted({machine for study in studies for machine in study.machines}):
        quoted = (message("report.quoted", text=machine) for machine in machines)
        yield message("paper.machines", machines=phrases.listed(quoted))
    if costs := [other.cost for other in others if other.cost and other.cost.runs]:
        total = Cost.total(costs)
        yield message(
            "paper.compute_others",
            studies=phrases.count(len(costs), "study"),
            runs=phrases.count(total.runs, "run"),
            time=numerals.duration(total.seconds),
        )
    yield message("paper.compute_limits")
