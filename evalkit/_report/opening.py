"""The first screen: which findings answer the title, and in what order."""

import itertools

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._analysis.table import by_status
from evalkit._text import Message, message

_MOST = 3


def primary(findings: Findings) -> Finding | None:
    """The hypothesis that the plan names as the answer to its title."""
    name = findings.study.primary if findings.study else None
    return next((finding for finding in findings.findings if finding.id == name), None)


def leading(findings: Findings) -> list[Finding]:
    """The primary hypothesis, then the plan's first of each kind of question, then the next ones.

    The choice never looks at a verdict.
    """
    group = by_status(findings.findings).get(findings.status, [])
    kinds: dict[object, Finding] = {}
    for finding in group:
        kinds.setdefault((finding.metric, finding.control is None), finding)
    ranked = {f.id: f for f in (primary(findings), *kinds.values(), *group) if f is not None}
    return list(ranked.values())[:_MOST]


def fairness(chosen: list[Finding]) -> list[Message]:
    """That no arm was tuned, or that budgets were unequal, to stand beside these verdicts."""
    return list({str(note): note for finding in chosen for note in finding.fairness}.values())


def headline(findings: Findings) -> Message | None:
    """One sentence for the whole, where no single finding is the answer."""
    if primary(findings):
        return None
    for good, bad in itertools.permutations(leading(findings), 2):
        same_arms = (good.treatment, good.control) == (bad.treatment, bad.control)
        gains = [wording.gain(findings, finding) for finding in (good, bad)]
        if same_arms and good.control is not None and gains == [1, -1]:
            claim = message(
                "report.claim_trade_off",
                treatment=wording.quoted_arm(findings, good.treatment),
                control=wording.quoted_arm(findings, good.control),
                better=wording.compared(findings, good),
                worse=wording.compared(findings, bad),
            )
            return message(f"report.trade_off_{findings.status}", claim=claim)
    return None


def answer(findings: Findings) -> Message | None:
    """The first sentence under the title."""
    first = next(iter(leading(findings)), None)
    return headline(findings) or (wording.answer(findings, first) if first else None)
