"""A study's history in words. The page, the terminal and a paper all take these facts from here."""

from collections import Counter
from collections.abc import Sequence

from evalkit._analysis.records import Cost, Finding, StudyRecord
from evalkit._text import Message, message, numerals, phrases


def origins(studies: Sequence[StudyRecord]) -> Message:
    """Say where the studies' seeds came from, with a count for each origin if there are several."""
    counts = sum((Counter(study.seed_origins) for study in studies), Counter())
    if len(counts) == 1:
        return phrases.term("origin", next(iter(counts)))
    return phrases.listed(
        message("report.so_many_seeds", n=f"{n:,}", origin=phrases.term("origin", origin))
        for origin, n in counts.items()
    )


def cost(spent: Cost) -> Message:
    """``72 runs (40 analysed and 32 for tuning), 25 minutes in all``."""
    runs = phrases.count(spent.runs, "run")
    if spent.runs > spent.analysed:
        kinds = {"analysed": spent.analysed, "tuning": spent.tuning, "unused": spent.unused}
        each = (message(f"report.runs_{kind}", n=f"{n:,}") for kind, n in kinds.items() if n)
        runs = message("report.aside", text=runs, aside=phrases.listed(each))
    return message("report.cost_is", runs=runs, time=numerals.duration(spent.seconds))


def attempts(
    findings: Sequence[Finding], study: StudyRecord | None
) -> list[tuple[Message, str | None]]:
    """Say once which findings repeat an earlier study's question, and name the first study.

    That is None where only this study asked it before, on seeds that it left behind.
    """
    groups: dict[tuple[int, str | None], list[str]] = {}
    for finding in findings:
        if finding.attempt > 1:
            earlier = study.earlier_attempts.get(finding.id, ()) if study else ()
            groups.setdefault((finding.attempt, next(iter(earlier), None)), []).append(finding.id)
    said = []
    for (number, first), ids in groups.items():
        which = message("report.attempt", attempt=number)
        if len(ids) < len(findings):
            which = message("report.attempt_of", attempt=number, ids=id_ranges(ids, findings))
        before = message("report.own_first_attempt")
        if first:
            before = message("report.first_attempt", name=first)
        said.append((phrases.sentences(which, before), first))
    return said


def id_ranges(ids: Sequence[str], findings: Sequence[Finding]) -> Message:
    """List some findings' ids. More than three in a row are written as ``H1 to H13``."""
    runs: list[list[str]] = [[]]
    for finding in findings:
        if finding.id in ids:
            runs[-1].append(finding.id)
        elif runs[-1]:
            runs.append([])
    parts: list[Message | str] = []
    for run in runs:
        parts += [message("report.span", low=run[0], high=run[-1])] if len(run) > 3 else run
    return phrases.listed(parts)
