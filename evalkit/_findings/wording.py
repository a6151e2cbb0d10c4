"""Findings in words, for the terminal, the notebook and the report alike.

Everything here is a `Message`, so a sentence is put together once and read in either language.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from evalkit._display import numerals
from evalkit._findings.records import Finding, Scored
from evalkit._text import Message, message
from evalkit._text.phrases import authored, count, known, listed, sentences, term, with_units


def arm(findings: Scored, name: str) -> Message:
    return authored(findings.labels.get(name, name))


def quoted_arm(findings: Scored, name: str) -> Message:
    return message("report.quoted", text=arm(findings, name))


def measure(findings: Scored, metric: str) -> Message:
    """What is measured at a checkpoint: ``win rate against “random”``."""
    about = findings.metrics[metric]
    # The rows of a built-in measure carry its settings: win_rate(games=200, opponent=random).
    bare = about.measure.partition("(")[0]
    built_in = about.opponent is not None or known(f"measure_{bare}")
    words = term("measure", bare if built_in else about.measure)
    if about.phase not in (None, "all"):
        words = term("phase", str(about.phase), measure=words)
    if about.opponent is None:
        return words
    return message("report.against", measure=words, opponent=about.opponent)


def metric(findings: Scored, name: str) -> Message:
    """The author's label for a metric, or else what it is: ``final exploitability``."""
    words = _metric(findings, name)
    alike = sum(str(_metric(findings, other)) == str(words) for other in findings.metrics)
    return words if alike == 1 else message("report.aside", text=words, aside=name)


def _metric(findings: Scored, name: str) -> Message:
    about = findings.metrics[name]
    if about.label:
        return authored(about.label)
    rows = findings.curves
    trained = len(rows) and rows["step"].min() < rows["step"].max()
    if about.summary == "final" and not trained:
        return measure(findings, name)
    if not known(f"summary_{about.summary.replace('-', '_')}"):
        return authored(name)
    key = {"last": "k", "at": "step"}.get(about.summary, "threshold")
    setting = numerals.given(about.summary_settings.get(key) or 0)
    unit = term("units", findings.step_unit)
    return term("summary", about.summary, measure=measure(findings, name), x=setting, steps=unit)


def quantity(findings: Scored, finding: Finding) -> Message:
    """What a finding compares: the metric, or an aggregate of it other than the mean."""
    words = metric(findings, finding.metric)
    if finding.aggregate == "mean":
        return words
    return message("report.of", aggregate=term("aggregate", finding.aggregate), metric=words)


def units(findings: Scored, finding: Finding) -> str:
    """Of a finding's estimate."""
    return "" if "improvement" in finding.aggregate else _scale(findings, finding.metric)[0]


def titled(findings: Scored, name: str) -> Message:
    """A metric with its units."""
    return with_units(metric(findings, name), _scale(findings, name)[0])


def better(findings: Scored, name: str) -> str | None:
    """Whether "higher" or "lower" scores on a metric are better, if that is known."""
    return _scale(findings, name)[1]


def _scale(findings: Scored, name: str) -> tuple[str, str | None]:
    # A metric's own units and `better` are its curve's, and steps to a threshold are not.
    about = findings.metrics[name]
    return (
        (findings.step_unit, "lower")
        if about.summary == "steps-to"
        else (about.units, about.better)
    )


def comparison(findings: Scored, finding: Finding) -> Message:
    """``scaled − terminal``, or ``agent − 0.5``."""
    other: Message | str = numerals.given(finding.value or 0)
    if finding.control is not None:
        other = arm(findings, finding.control)
    elif (finding.value or 0) < 0:
        other = f"({other})"
    return message("report.minus", treatment=arm(findings, finding.treatment), control=other)


def effect_format(finding: Finding) -> numerals.Format:
    return numerals.format_for([finding.estimate, *finding.interval], signed=True)


def question(findings: Scored, finding: Finding) -> Message:
    """The hypothesis: the author's statement of it, or ours."""
    if finding.statement:
        return authored(finding.statement)
    return message(f"report.asks_{_key(finding.direction)}", **_parts(findings, finding))


def answer(findings: Scored, finding: Finding) -> Message:
    """The verdict in one plain sentence, with the effect and its interval."""
    write, (low, high) = effect_format(finding), finding.interval
    parts, unit = _parts(findings, finding), units(findings, finding)
    claim = f"report.claim_{_claim(finding)}"
    if finding.obstacle:
        claim = f"stats.claim_{_key(finding.obstacle)}"
    sentence = message(
        f"report.answer_{finding.status}",
        claim=message(claim, **parts),
        effect=_amount(write(finding.estimate), unit),
        interval=_interval(low, high, finding.alpha, write),
    )
    as_worst = None
    if finding.as_worst:
        estimate, low, high = finding.as_worst
        effect, interval = (
            _amount(write(estimate), unit),
            _interval(low, high, finding.alpha, write),
        )
        as_worst = message("stats.as_worst", effect=effect, interval=interval)
    again = message("report.attempt", attempt=finding.attempt) if finding.attempt > 1 else None
    return sentences(sentence, as_worst, again)


def _interval(low: float, high: float, alpha: float, write: numerals.Format) -> Message:
    shape = {(True, True): "both", (True, False): "low", (False, True): "high"}.get(
        (math.isfinite(low), math.isfinite(high)), "none"
    )
    ends = {"level": numerals.level(alpha), "low": write(low), "high": write(high)}
    return message(f"report.interval_{shape}", **ends)


def remarks(finding: Finding) -> list[Message]:
    """What to keep in mind when reading the answer."""
    by_deal = [message("report.deals_are_the_unit")] if finding.unit == "deal" else []
    return [*finding.notes, *by_deal]


def shared_reasons(group: Sequence[Finding]) -> list[Message]:
    """The reasons for their status that all of some findings have, to be given once."""
    return [reason for reason in group[0].reasons if all(reason in f.reasons for f in group)]


def sample(finding: Finding) -> Message:
    """``10 seeds, paired``."""
    n = count(finding.n, finding.unit)
    if finding.control is None:
        return n
    if finding.paired:
        return message("report.sample_paired", n=n)
    return message("report.sample_unpaired", n=n, control=count(finding.n_control, finding.unit))


def tally(group: Sequence[Finding]) -> Message:
    """``2 supported and 1 inconclusive``."""
    verdicts = Counter(finding.verdict for finding in group)
    return listed(
        message("report.so_many", n=n, verdict=term("verdict", verdict))
        for verdict, n in verdicts.most_common()
    )


def _claim(finding: Finding) -> str:
    """Which sentence the verdict allows."""
    direction, verdict = _key(finding.direction), finding.verdict
    if verdict == "inconclusive":
        nearly = direction == "different" and finding.p <= finding.alpha
        return "open_nearly" if nearly else f"open_{direction}"
    if verdict == "negligible":
        return "within"
    if direction == "equivalent":
        return "within" if verdict == "supported" else "beyond"
    if direction == "non_inferior":
        return "not_worse" if verdict == "supported" else "worse"
    return "moved" if verdict == "supported" else "reversed"


def _parts(findings: Scored, finding: Finding) -> dict[str, Any]:
    control = message("report.the_value", value=numerals.given(finding.value or 0))
    if finding.control is not None:
        control = quoted_arm(findings, finding.control)
    way = "higher" if finding.estimate > 0 else "lower"
    good = finding.better or better(findings, finding.metric)
    worth: Message | str = ""
    if good and "gap" not in finding.aggregate:
        worth = message("report.so_better" if way == good else "report.so_worse")
    what = quantity(findings, finding)
    if finding.tasks and len(finding.tasks) < findings.scores["task"].nunique():
        what = message("report.on_tasks", metric=what, tasks=listed(finding.tasks))
    return {
        "treatment": quoted_arm(findings, finding.treatment),
        "control": control,
        "metric": what,
        "way": term("way", way),
        "worth": worth,
        "margin": numerals.given(finding.smallest_effect or 0),
    }


def _amount(number: str, units: str) -> Message | str:
    return message("report.amount", number=number, units=term("units", units)) if units else number


def _key(name: str) -> str:
    return name.replace("-", "_")
