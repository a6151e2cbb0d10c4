"""The first screen: which findings answer the title, and in what order."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from evalkit._analysis import history, wording
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._analysis.table import by_status
from evalkit._text import Message, message, phrases

#: More findings than these are plotted, since giving only some would be a selection.
_MOST = 3
#: So many plotted findings also get a line of text each.
_MOST_LINES = 6


def shown(findings: Findings) -> list[Finding]:
    """The findings that answer the title: the confirmatory ones, if there are any."""
    return by_status(findings.findings).get(findings.status, [])


def is_plotted(findings: Findings) -> bool:
    return len(shown(findings)) > _MOST


def in_brief(findings: Findings) -> list[Finding]:
    """The plotted findings that each get a line of text: all of them, or none."""
    return shown(findings) if _MOST < len(shown(findings)) <= _MOST_LINES else []


def primary(findings: Findings) -> Finding | None:
    """The hypothesis that the plan names as the answer to its title."""
    name = findings.study.primary if findings.study else None
    return next((finding for finding in findings.findings if finding.id == name), None)


def leading(findings: Findings) -> list[Finding]:
    """The findings that are given in full: the primary one, and then the others if they are few."""
    others = [] if is_plotted(findings) else shown(findings)
    return list({f.id: f for f in (primary(findings), *others) if f is not None}.values())


def lengths(findings: Findings) -> Message | None:
    """Say how long each arm trained, if they differ in it."""
    recipes = findings.study.resolved.get("recipes", {}) if findings.study else {}
    by_length: dict[tuple[int, str], list[Message]] = {}
    for arm, by_task in recipes.items():
        trained = (one for one in by_task.values() if one["grid"] and not one["player"])
        if len(ends := {(one["grid"][-1], one["step_unit"]) for one in trained}) == 1:
            by_length.setdefault(ends.pop(), []).append(wording.quoted_arm(findings, arm))
    if len(by_length) < 2:
        return None
    return phrases.sentences(
        *(
            message(
                "paper.trained",
                arms=phrases.listed(arms),
                n=f"{n:,}",
                unit=phrases.term("units", unit),
            )
            for (n, unit), arms in by_length.items()
        )
    )


def fairness(group: Sequence[Finding]) -> list[Message]:
    """That no arm was tuned, or that budgets were unequal, with ids unless it is so of all."""
    return [
        note if len(ids) == len(group) else of_findings(note, ids, group)
        for note, ids in holders(group, lambda finding: finding.fairness)
    ]


def holders(
    group: Sequence[Finding], notes: Callable[[Finding], Iterable[Message]]
) -> list[tuple[Message, list[str]]]:
    """Return each of the findings' `notes` once, with the ids of those that have it."""
    found: dict[str, tuple[Message, list[str]]] = {}
    for finding in group:
        for note in notes(finding):
            found.setdefault(str(note), (note, []))[1].append(finding.id)
    return list(found.values())


def of_findings(note: Message, ids: Sequence[str], group: Sequence[Finding]) -> Message:
    return message("report.of_findings", ids=history.id_ranges(ids, group), text=note)


def headline(findings: Findings) -> Message | None:
    """One sentence for the whole, where no single finding is the answer."""
    if is_plotted(findings):
        group = shown(findings)
        tally = message(f"report.tally_{findings.status}", n=len(group), tally=wording.tally(group))
        return phrases.sentences(tally, _trade_off(findings))
    return _trade_off(findings)


def _trade_off(findings: Findings) -> Message | None:
    """Say that an arm was shown better on one metric and worse on another."""
    if primary(findings):
        return None
    for good, bad in itertools.permutations(shown(findings), 2):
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


def shared_remarks(group: Sequence[Finding]) -> dict[str, Message]:
    """Return the remarks that several findings have, by their text, each once with their ids."""
    return {
        str(remark): of_findings(remark, ids, group)
        for remark, ids in holders(group, wording.remarks)
        if len(ids) > 1
    }
