"""Every number that a paper may quote, as LaTeX macros and as JSON."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evalkit._analysis import wording
from evalkit._analysis.across_studies import Mean, OverPaper, PaperStudy, Pool
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Cost, Finding
from evalkit._text import Message, numerals, phrases
from evalkit._text.escaping import latex_text
from evalkit._text.printing import plain

#: The three arguments of ``\evalkit``: a study, a hypothesis or an arm, and a field.
Key = tuple[str, str, str]
#: The names in a key's second place that no arm may take.
_RESERVED = ("study", "all")

_MACROS = r"""\makeatletter
\protected\def\evalkit@unknown#1{\PackageError{evalkit}{There is no number #1}%
  {numbers.json lists the keys. Run evalkit paper with --check for the nearest one.}}
\protected\def\evalkit@text#1{\relax\ifmmode\mbox{#1}\else#1\fi}
\def\evalkit@set#1#2#3#4{\expandafter\gdef\csname evalkit@{#1}{#2}{#3}\endcsname{#4}}
\gdef\evalkit#1#2#3{\ifcsname evalkit@{#1}{#2}{#3}\endcsname
  \csname evalkit@{#1}{#2}{#3}\expandafter\endcsname
  \else\evalkit@unknown{\detokenize{{#1}{#2}{#3}}}\fi}
"""


@dataclass(frozen=True)
class Number:
    """What one key stands for."""

    text: Message | str
    #: In full precision, if it is one number. Shares are fractions here, whatever the text says.
    value: float | None = None
    #: "confirmatory" or "exploratory" for a result, and "record" for a fact about the studies.
    status: str = "record"


def key_part(name: str) -> str:
    """Return a name as it stands in a key: signs that LaTeX would act on become hyphens."""
    return " ".join(re.sub(r"[\\{}%#~^$&\x00-\x1f\x7f]", "-", name).split())


def of_studies(
    studies: Sequence[PaperStudy], corrected: Sequence[OverPaper], pools: Sequence[Pool]
) -> dict[Key, Number]:
    """Return the numbers of each finding, arm, study and pool, and the paper's totals."""
    numbers: dict[Key, Number] = {}

    def add(study: str, subject: str, fields: Mapping[str, Number]) -> None:
        for field, number in fields.items():
            key = study, key_part(subject), key_part(field)
            while key in numbers:  # Two names that differ only in signs.
                key = study, key[1] + "'", key[2]
            numbers[key] = number

    over_paper = {(one.study.name, one.finding.id): one for one in corrected}
    for study in studies:
        findings = study.findings
        for finding in findings.findings:
            wider = over_paper.get((study.name, finding.id))
            add(study.name, finding.id, dict(_of_finding(findings, finding, wider)))
        for metric in findings.metrics:
            for arm in study.arms(metric):
                subject = f"arm:{arm}" if arm in (*findings, *_RESERVED) else arm
                add(study.name, subject, _of_arm(study, arm, metric))
        add(study.name, "study", _of_record(study))
    for pool in pools:
        for row in (row for row in pool.rows if row.pooled):
            fields = _of_mean(row.study.findings, row.metric, pool.mean(row), "exploratory")
            add("pooled", f"{row.study.name}/{row.arm}", fields)
    totals = {
        "studies": _count(len(studies)),
        "confirmatory": _count(len(corrected)),
        "deviations": _count(sum(len(study.record.deviations) for study in studies)),
    }
    add("paper", "all", totals | _of_cost(Cost.total([study.record.cost for study in studies])))
    return numbers


def latex(numbers: Mapping[Key, Number], language: str) -> str:
    r"""Return the definitions of ``\evalkit``, for a document's preamble."""
    lines = (
        rf"\evalkit@set{{{'}{'.join(key)}}}{{{_source(number, language)}}}"
        for key, number in numbers.items()
    )
    return _MACROS + "\n".join(lines) + "\n\\makeatother\n"


def as_json(numbers: Mapping[Key, Number], language: str) -> str:
    """Return the numbers nested by their keys' three parts."""
    nested: dict[str, dict[str, dict[str, object]]] = {}
    for (study, subject, field), number in numbers.items():
        entry = plain(number) | {"text": phrases.say(number.text, language)}
        nested.setdefault(study, {}).setdefault(subject, {})[field] = entry
    return json.dumps(nested, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _source(number: Number, language: str) -> str:
    """Return LaTeX that reads the same in text and in mathematics."""
    text = phrases.say(number.text, language)
    if number.value is None or not re.search(r"\d|∞", text):
        return rf"\evalkit@text{{{latex_text(text)}}}"
    text = re.sub(r"e([-+]\d+)", lambda power: rf"{{\times}}10^{{{int(power[1])}}}", text)
    signs = {"−": "{-}", "+": "{+}", ",": "{,}", "%": r"\%", "∞": r"\infty"}
    return rf"\ensuremath{{{text.translate(str.maketrans(signs))}}}"


def _count(n: int, status: str = "record") -> Number:
    return Number(f"{n:,}", n, status)


def _of_finding(
    findings: Findings, finding: Finding, wider: OverPaper | None
) -> Iterator[tuple[str, Number]]:
    status, alpha = finding.status, finding.alpha
    write = wording.effect_format(finding, wording.compares_shares(findings, finding))
    effects = zip(("estimate", "low", "high"), (finding.estimate, *finding.interval), strict=True)
    yield from ((field, Number(write(value), value, status)) for field, value in effects)
    size = abs(finding.estimate)
    yield "size", Number(write(size).removeprefix("+"), size, status)
    p_values = {"p": finding.p, "p_adjusted": finding.p_adjusted}
    words: dict[str, Message | str] = {
        "interval": numerals.span(finding.interval, write),
        "units": phrases.term("units", wording.effect_units(findings, finding)),
        "verdict": phrases.term("verdict", finding.verdict),
        "scoped_verdict": wording.scoped_verdict(finding),
        "holds_for": phrases.term("holds", finding.holds_for),
        "status": phrases.term("kind", status),
        "sentence": phrases.sentences(
            wording.answer(findings, finding), wording.few_seeds([finding])
        ),
    }
    if wider:
        p_values["p_paper"] = wider.p_adjusted
        words["verdict_paper"] = phrases.term("verdict", wider.verdict)
    yield from ((k, Number(numerals.p_value(p, alpha), p, status)) for k, p in p_values.items())
    yield from ((field, Number(text, None, status)) for field, text in words.items())
    yield "level", Number(numerals.level(alpha), 1 - alpha, status)
    yield "alpha", Number(wording.alpha(finding), alpha, status)
    yield "n", _count(finding.n, status)
    if finding.unit == "seed":
        yield "seeds", _count(finding.n, status)
    if finding.unseen_share is not None:
        share = numerals.percent(finding.unseen_share, 1 if finding.unseen_share < 0.01 else 0)
        yield "unseen_share", Number(share, finding.unseen_share, status)
    if finding.smallest_effect:
        scale = 100 if wording.compares_shares(findings, finding) else 1
        margin = finding.smallest_effect
        yield "margin", Number(numerals.given(scale * margin), margin, status)
    # The sides of an interaction, a trend or a probability mean nothing alone.
    is_difference = finding.contrast is None or finding.contrast.kind == "difference"
    if is_difference and finding.aggregate != "probability-of-improvement":
        sides = {"treatment": finding.treatment_estimate, "control": finding.control_estimate}
        write = wording.score_format(findings, finding.metric, sides.values(), extra=0)
        yield from ((side, Number(write(value), value, status)) for side, value in sides.items())


def _of_arm(study: PaperStudy, arm: str, metric: str) -> dict[str, Number]:
    findings = study.findings
    status = "confirmatory" if study.is_confirmed(arm, metric) else "exploratory"
    mean = Mean.of(study.scores(arm, metric).mean(axis=1), findings.resampling.alpha)
    fields = _of_mean(findings, metric, mean, status)
    for one in findings.summaries:
        if (one.arm, one.metric) == (arm, metric):
            write = wording.score_format(findings, metric, [one.iqm], extra=0)
            fields[f"{metric}.iqm"] = Number(write(one.iqm), one.iqm, status)
            fields[f"{metric}.iqm_interval"] = Number(
                wording.arm_interval(one, write), None, status
            )
    return fields


def _of_mean(findings: Findings, metric: str, mean: Mean, status: str) -> dict[str, Number]:
    values = {"": mean.estimate, ".low": mean.interval[0], ".high": mean.interval[1]}
    write = wording.score_format(findings, metric, values.values(), extra=0)
    return {
        **{metric + end: Number(write(value), value, status) for end, value in values.items()},
        f"{metric}.interval": Number(numerals.span(mean.interval, write), None, status),
        f"{metric}.seeds": _count(mean.n, status),
    }


def _of_record(study: PaperStudy) -> dict[str, Number]:
    record = study.record
    return {
        "seeds": _count(len(record.seeds)),
        "arms": _count(len(study.findings.arms)),
        "deviations": _count(len(record.deviations)),
        "registered": Number(record.registered[:10]),
        "digest": Number(record.digest),
        **_of_cost(record.cost),
    }


def _of_cost(cost: Cost) -> dict[str, Number]:
    return {
        "runs": _count(cost.runs),
        "tuning_runs": _count(cost.tuning),
        "time": Number(numerals.duration(cost.seconds)),
    }
