"""Findings in words, for the terminal, the notebook and the report alike.

Everything here is a `Message`, so a sentence is put together once and read in either language.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from evalkit._analysis import scope_wording
from evalkit._analysis.contrasts import LinearContrast
from evalkit._analysis.factorial import simple_effects
from evalkit._analysis.metric import Metric
from evalkit._analysis.records import ArmSummary, Finding
from evalkit._analysis.result import Scored
from evalkit._stats.checks import ENOUGH_SEEDS
from evalkit._stats.range_bound import unseen_share
from evalkit._text import LANGUAGES, Message, catalogue, message, numerals
from evalkit._text.mathematics import label
from evalkit._text.phrases import (
    authored,
    capitalised,
    count,
    known,
    listed,
    sentences,
    term,
    with_units,
)

#: The values of a message that name an arm.
_ARMS = {"arm", "player", "a", "b", "rated", "other", "group"}


def arm(findings: Scored, name: str) -> Message:
    return label(findings.labels[name]) if name in findings.labels else authored(name)


def relabelled(findings: Scored, words: Any) -> Any:
    """Return a message with the author's labels in place of the arms' names."""
    if isinstance(words, list):
        return [relabelled(findings, part) for part in words]
    if not isinstance(words, Message) or not findings.labels:
        return words
    values = {
        key: arm(findings, value)
        if isinstance(value, str) and key in _ARMS
        else relabelled(findings, value)
        for key, value in words.values.items()
    }
    return replace(words, values=values)


def quoted_arm(findings: Scored, name: str) -> Message:
    return message("report.quoted", text=arm(findings, name))


def measure(findings: Scored, metric: str, *, with_phase: bool = True) -> Message:
    """What is measured at a checkpoint: ``win rate against “random”``."""
    about = findings.metrics[metric]
    # The rows of a built-in measure carry its settings: win_rate(games=200, opponent=random).
    bare = about.measure.partition("(")[0]
    built_in = about.opponent is not None or known(f"measure_{bare}")
    words = term("measure", bare if built_in else about.measure)
    if about.references:
        words = message(f"report.scaled_{about.scale}", measure=words)
    if about.repeats not in (None, "mean"):
        words = message("report.aside", text=words, aside=about.repeats)
    if with_phase and about.phase not in (None, "all"):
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
    if about.scale and (not about.references or (about.label and is_scaled(findings, name))):
        # Nothing else says so: the label is the author's, or the curves are not scaled.
        unscaled = replace(findings, metrics={name: replace(about, scale=None, references={})})
        return message(f"report.scaled_{about.scale}", measure=_metric(unscaled, name))
    if about.label:
        return label(about.label)
    if about.summary == "final" and not findings.has_checkpoints:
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
    """Return the units of a finding's estimate."""
    return "" if _is_probability(finding) else _scale(findings, finding.metric)[0]


def titled(findings: Scored, name: str) -> Message:
    """A metric with its units."""
    return with_units(metric(findings, name), _scale(findings, name)[0])


def curve_title(findings: Scored, name: str) -> Message:
    """What a metric's curves measure, with its units."""
    return with_units(measure(findings, name), findings.metrics[name].units)


def step_title(findings: Scored, arms: Iterable[str] = ()) -> Message:
    """Name the horizontal axis of these arms' learning curves; by default, of all arms'."""
    own = {findings.step_units[arm] for arm in arms if arm in findings.step_units}
    unit = own.pop() if len(own) == 1 else findings.step_unit
    return message("report.axis_steps", unit=term("units", unit))


def effect_units(findings: Scored, finding: Finding) -> str:
    """Return the units for the axis of a finding's estimate."""
    return (
        "points of a percentage" if compares_shares(findings, finding) else units(findings, finding)
    )


def is_scaled(findings: Scored, name: str) -> bool:
    """Whether a metric's scores are normalised. Steps to a threshold stay steps."""
    return findings.metrics[name].scale is not None and not findings.metrics[name].counts_steps


def has_shares(findings: Scored, name: str) -> bool:
    """Whether a metric's curves are of shares, such as a win rate."""
    return findings.metrics[name].is_share


def is_share(findings: Scored, name: str) -> bool:
    return has_shares(findings, name) and not findings.metrics[name].counts_steps


def compares_shares(findings: Scored, finding: Finding) -> bool:
    return _is_probability(finding) or is_share(findings, finding.metric)


def better(findings: Scored, name: str) -> str | None:
    """Whether "higher" or "lower" scores on a metric are better, if that is known."""
    return _scale(findings, name)[1]


def _scale(findings: Scored, name: str) -> tuple[str, str | None]:
    # A metric's own units and `better` are its curve's, and steps to a threshold are not.
    about = findings.metrics[name]
    return findings.step_unit if about.counts_steps else about.units, about.score_better


def comparison(findings: Scored, finding: Finding) -> Message:
    """``scaled − terminal``, or ``agent − 0.5``."""
    if (found := _of_factors(finding)) is not None:
        factors = crossed(found.effect)
        words = message(f"design.short_{found.kind}", factors=factors)
        return message("report.aside", text=words, aside=found.held) if found.held else words
    other: Message | str = numerals.given(
        finding.value or 0, share=is_share(findings, finding.metric)
    )
    if finding.control is not None:
        other = arm(findings, finding.control)
    elif (finding.value or 0) < 0:
        other = f"({other})"
    return message("report.minus", treatment=arm(findings, finding.treatment), control=other)


def score_format(
    findings: Scored, name: str, values: Iterable[float], extra: int = 1
) -> numerals.Format:
    """Return a number format that suits these scores. Shares are written as percentages."""
    if is_share(findings, name):
        return numerals.hundredths(values, sign="%")
    return numerals.format_for(values, extra=extra)


def effect_format(finding: Finding, of_shares: bool = False) -> numerals.Format:
    """Return a number format for an estimate. A difference of shares is in percentage points."""
    make = numerals.hundredths if of_shares else numerals.format_for
    return make([finding.estimate, *finding.interval], signed=True)


def in_points(findings: Scored, finding: Finding, number: Message | str) -> Message | str:
    """A difference as a table has it, with "pp" if it is one of shares."""
    return _amount(number, "pp" if compares_shares(findings, finding) else "")


def quoted_estimate(finding: Finding, about: Metric) -> Message | str:
    """The estimate of a finding that a note quotes, in the units that its own answer would have."""
    of_shares = _is_probability(finding) or (about.is_share and not about.counts_steps)
    estimate = effect_format(finding, of_shares)(finding.estimate)
    return _amount(estimate, "percentage points" if of_shares else "")


def question(findings: Scored, finding: Finding) -> Message:
    """The hypothesis: the author's statement of it, or ours."""
    if finding.statement:
        return authored(finding.statement)
    return _fitting(findings, finding, _key(finding.direction), is_claim=False)


def stated(finding: Finding) -> Message:
    """The verdict on the author's own statement."""
    return message(f"report.stated_{finding.verdict}", statement=authored(finding.statement or ""))


def claim(findings: Scored, finding: Finding) -> Message:
    """What the verdict allows one to say, without numbers."""
    if not finding.obstacle:
        return _fitting(findings, finding, _claim(finding), is_claim=True)
    is_inferiority = (finding.obstacle, finding.direction) == ("rare-runs", "non-inferior")
    key = _key(finding.obstacle) + ("_non_inferior" if is_inferiority else "")
    words = message(f"stats.claim_{key}", **_parts(findings, finding))
    return capitalised(words) if finding.status == "confirmatory" else words


def answer(findings: Scored, finding: Finding, *, with_scope: bool = True) -> Message:
    """The verdict in one plain sentence, with each side's value, the effect and its interval.

    Without `with_scope`, the caller must say which runs it `holds` for.
    """
    of_shares = compares_shares(findings, finding)
    write = effect_format(finding, of_shares)

    def effect(estimate: float, low: float, high: float) -> dict[str, Any]:
        unit = "percentage points" if of_shares else units(findings, finding)
        return {
            "effect": _amount(write(estimate), unit),
            "interval": interval(low, high, finding.alpha, write),
        }

    kind, sides = _sides(findings, finding)
    numbers = message(
        f"report.numbers_{kind}", **sides, **effect(finding.estimate, *finding.interval)
    )
    bounded = without = None
    if finding.bounded_interval and (finding.holds_for, finding.over) == (
        "observed-range",
        "these-tasks",
    ):
        ends = interval(*finding.bounded_interval, finding.alpha, write)
        bounded = message("stats.within_bounds", interval=ends)
    if finding.without_diverged:
        where = "study" if findings.metrics[finding.metric].worst is None else "plan"
        counted = {"count": finding.diverged, "worst": message(f"stats.worst_in_{where}")}
        without = message("stats.without_diverged", **counted, **effect(*finding.without_diverged))
    return sentences(
        message(f"report.answer_{finding.status}", claim=claim(findings, finding), numbers=numbers),
        _in_factors_terms(findings, finding),
        _above_alpha(finding),
        holds(finding) if with_scope else None,
        scope_wording.other_scopes(finding, write),
        bounded,
        without,
        message("stats.as_worst", **effect(*finding.as_worst)) if finding.as_worst else None,
    )


def is_lost_to_correction(finding: Finding) -> bool:
    """Whether a finding is inconclusive although its own p is within its level."""
    return finding.verdict == "inconclusive" and finding.p <= finding.alpha < finding.p_adjusted


def _above_alpha(finding: Finding) -> Message | None:
    if finding.obstacle or not is_lost_to_correction(finding):
        return None
    p, adjusted = (numerals.p_value(p, finding.alpha) for p in (finding.p, finding.p_adjusted))
    code = "report.above_alpha_diverged" if _allows_for_diverged(finding) else "report.above_alpha"
    return message(code, p=p, adjusted=adjusted, alpha=alpha(finding))


def _allows_for_diverged(finding: Finding) -> bool:
    """Whether its adjusted p is the largest of several ways to count diverged runs."""
    return bool(finding.as_worst or finding.without_diverged)


def few_seeds(group: Sequence[Finding]) -> Message | None:
    """Warn of findings whose plain test has too few seeds for its interval to be trusted."""
    plain = (f for f in group if f.unit == "seed" and not f.test.startswith("robust"))
    fewest = min((min(f.n, f.n_control or f.n) for f in plain), default=ENOUGH_SEEDS)
    if fewest >= ENOUGH_SEEDS:
        return None
    return message("report.few_seeds", n=fewest, enough=ENOUGH_SEEDS)


def alpha(finding: Finding) -> str:
    return f"{finding.alpha:.4g}"


def required_level(group: Sequence[Finding]) -> Message:
    """Say, for a table's caption, what its verdicts needed."""
    alphas = {alpha(finding) for finding in group}
    has_margin = any(finding.verdict == "negligible" for finding in group)
    return sentences(
        message("report.levels", alphas=min(alphas))
        if len(alphas) == 1
        else message("report.levels_each"),
        message("report.levels_margin") if has_margin else None,
        message("report.levels_diverged") if any(map(_allows_for_diverged, group)) else None,
    )


def factor(name: str) -> Message:
    """Return a factor's name. Only the one that evalkit adds, "arm", has a translation."""
    return term("factor", name) if name == "arm" else authored(name)


def crossed(names: Sequence[str]) -> Message:
    """``scale × rate``."""
    return authored({to: " × ".join(factor(name).text(to) for name in names) for to in LANGUAGES})


def _in_factors_terms(findings: Scored, finding: Finding) -> Message | None:
    """Say what an interaction is: one factor's effect at each level of the others."""
    found = finding.contrast
    if not found or found.kind != "interaction" or finding.metric not in findings.tables:
        return None
    rows = findings.scores[findings.scores["metric"] == finding.metric]
    for column, kept in (("task", finding.tasks), ("seed", finding.seeds)):
        rows = rows[rows[column].isin(kept)] if kept else rows
    means = rows.groupby("arm", observed=True)["value"].mean().to_dict()
    changed, effects = simple_effects(means, findings.cells, found)
    if not effects:
        return None
    of_shares = compares_shares(findings, finding)
    write = (numerals.hundredths if of_shares else numerals.format_for)(
        [finding.estimate, *effects.values()], signed=True
    )
    each = (
        message(
            "design.effect_at",
            effect=in_points(findings, finding, write(effect)),
            levels=listed(message("design.level", factor=factor(k), level=v) for k, v in at),
        )
        for at, effect in effects.items()
    )
    first, *_, last = found.levels[changed]
    return message(
        "design.simple_effects", factor=factor(changed), first=first, last=last, each=listed(each)
    )


def holds(finding: Finding) -> Message | None:
    """Say which runs a finding is about."""
    if finding.obstacle in ("worst", "bounds", "no-variation") or math.isinf(finding.interval[0]):
        return None
    if finding.over != "these-tasks":
        return scope_wording.holds(finding)
    if finding.unseen_share is None:
        if finding.agents and len(finding.tasks) > 1:
            return message("stats.holds_all_agents", agents=finding.agents)
        return message("stats.holds_all_runs")
    return message(
        "stats.holds_one_value"
        if finding.effect_size is None and finding.paired
        else "stats.holds_observed_range",
        sample=count(min(finding.n, finding.n_control or finding.n), finding.unit),
        share=numerals.percent(finding.unseen_share, 1 if finding.unseen_share < 0.01 else 0),
        units=term("plural", finding.unit),
    )


def verdict(finding: Finding) -> Message:
    """Return the verdict's word. A difference that nobody predicted is "higher" or "lower"."""
    is_unplanned = finding.status == "exploratory" and not finding.statement
    if is_unplanned and (finding.direction, finding.verdict) == ("different", "supported"):
        return term("way", "higher" if finding.estimate > 0 else "lower")
    return term("verdict", finding.verdict)


def scoped_verdict(finding: Finding) -> Message:
    """Return the verdict with the runs that it holds for, as a table's cell has it."""
    if finding.verdict == "inconclusive":
        why = finding.obstacle and term("obstacle", finding.obstacle)
        return (
            message("report.aside", text=verdict(finding), aside=why) if why else verdict(finding)
        )
    is_fixed = finding.items and max(finding.n, finding.n_control) == 1
    scope: str = "these models" if is_fixed else finding.holds_for
    scope = finding.over if finding.over == "similar-tasks" else scope
    return message("report.aside", text=verdict(finding), aside=term("holds", scope))


def scopes(holds_for: Iterable[str], n: int, alpha: float) -> Message:
    """Say, for a caption, what results of these scopes from `n` seeds are about."""
    share = numerals.percent(unseen_share(max(n, 1), alpha))
    return sentences(
        *(message(f"stats.scope_{_key(one)}", share=share) for one in sorted(set(holds_for)))
    )


def scopes_of(group: Sequence[Finding]) -> Message:
    wider = sorted({_key(f.over) for f in group if f.over != "these-tasks"})
    said = [message(f"scopes.caption_{scope}") for scope in wider]
    if group := [finding for finding in group if finding.over == "these-tasks"]:
        widest = max(group, key=lambda finding: finding.unseen_share or 0)
        n = min(widest.n, widest.n_control or widest.n)
        said.insert(0, scopes((finding.holds_for for finding in group), n, widest.alpha))
    return sentences(*said)


def band_scope(n: int, alpha: float) -> Message:
    return message("stats.band_scope", share=numerals.percent(unseen_share(n, alpha)))


def diverged(findings: Scored) -> Message | None:
    """Say how many runs diverged, if any did."""
    return message("stats.diverged_runs", count=findings.diverged) if findings.diverged else None


def arm_interval(one: ArmSummary, write: numerals.Format) -> Message | str:
    """Return the interval of an arm's IQM for a table, or say that its runs are all alike."""
    if one.n < 2:
        return "–"
    if one.interval[0] == one.interval[1] == one.mean:
        return message("stats.all_scored", n=one.n, value=write(one.mean))
    return numerals.span(one.interval, write)


def interval(low: float, high: float, alpha: float, write: numerals.Format) -> Message:
    shape = {(True, True): "both", (True, False): "low", (False, True): "high"}.get(
        (math.isfinite(low), math.isfinite(high)), "none"
    )
    ends = {"level": numerals.level(alpha), "low": write(low), "high": write(high)}
    return message(f"report.interval_{shape}", **ends)


def intervals(group: Sequence[Finding]) -> Message:
    """``95% intervals by inverting the sign-flip test``."""
    kinds = dict.fromkeys((numerals.level(f.alpha), f.interval_method) for f in group)
    return listed(
        message("report.intervals_by", level=level, method=term("interval", method))
        for level, method in kinds
    )


def adjustment(group: Sequence[Finding]) -> Message:
    """Whether the intervals allow for the other hypotheses, as a stopping rule's own do."""
    own = {finding.interval_is_adjusted for finding in group}
    if len(own) > 1:
        return message("report.intervals_partly_adjusted")
    return message("report.intervals_adjusted" if True in own else "report.intervals_unadjusted")


def gain(findings: Scored, finding: Finding) -> int:
    """1 if the treatment was shown to be better, −1 if worse, and else 0."""
    good = _good_way(findings, finding)
    if _of_factors(finding):
        return 0
    if good is None or finding.obstacle or _claim(finding) not in ("moved", "reversed"):
        return 0
    return 1 if (finding.estimate > 0) == (good == "higher") else -1


def compared(findings: Scored, finding: Finding) -> Message:
    """Name what a finding compares, with its tasks if it is limited to some."""
    what = quantity(findings, finding)
    if finding.tasks and len(finding.tasks) < findings.scores["task"].nunique():
        if finding.over == "these-tasks":
            return message("report.on_tasks", metric=what, tasks=listed(finding.tasks))
        what = message("report.aside", text=what, aside=listed(finding.tasks))
    return scope_wording.covered(finding, what)


def remarks(finding: Finding) -> list[Message]:
    """What to keep in mind when reading the answer."""
    by_deal = [message("report.deals_are_the_unit")] if finding.unit == "deal" else []
    return [*_meaning(finding), *finding.notes, *by_deal]


def _of_factors(finding: Finding) -> LinearContrast | None:
    """Return the contrast if it is an interaction or a trend, whose sides mean nothing alone."""
    return finding.contrast if finding.contrast and finding.contrast.kind != "difference" else None


def _meaning(finding: Finding) -> list[Message]:
    """Explain what the estimate of a factor's effect measures."""
    if not (found := finding.contrast) or not found.effect:
        return []
    parts = [
        message("design.of_trend", factor=factor(name), levels=", ".join(levels))
        if len(levels := found.levels[name]) > 2
        else message("design.of_pair", factor=factor(name), first=levels[0], second=levels[1])
        for name in found.effect
    ]
    words = parts[0]
    for part in parts[1:]:
        words = message("design.of_change", inner=words, outer=part)
    averaged = [
        factor(k) for k, at in found.levels.items() if k not in found.effect and len(at) > 1
    ]
    said = [message("design.estimate_is", what=words)] if _of_factors(finding) else []
    said += [message("design.averaged", factors=listed(averaged))] if averaged else []
    return [sentences(*said)] if said else []


def shared_reasons(group: Sequence[Finding]) -> list[Message]:
    """The reasons for their status that all of some findings have, to be given once."""
    return in_all([finding.reasons for finding in group])


def in_all(lists: Sequence[Sequence[Message]]) -> list[Message]:
    """Return the messages that every list has."""
    return [one for one in lists[0] if all(one in each for each in lists)]


def _is_probability(finding: Finding) -> bool:
    return finding.aggregate == "probability-of-improvement"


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
    verdicts = Counter(finding.verdict for finding in group).most_common()
    return listed(message("report.so_many", n=n, verdict=term("verdict", v)) for v, n in verdicts)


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


def _fitting(findings: Scored, finding: Finding, key: str, *, is_claim: bool) -> Message:
    """Return the claim or the question for `key`, in any form that it has for a gain or value."""
    name = f"claim_{key}" if is_claim else f"asks_{key}"
    if found := _of_factors(finding):
        parts = _parts(findings, finding)
        factors = listed(map(factor, found.effect))
        opens = "_first" if finding.status == "confirmatory" and is_claim else ""
        subject = message(
            f"design.the_{found.kind}{opens}", factors=factors, metric=parts["metric"]
        )
        if found.held:
            subject = message("design.at_levels", subject=subject, levels=found.held)
        sign = message("design.positive" if finding.estimate > 0 else "design.negative")
        return Message(
            f"design.{name}", {"subject": subject, "sign": sign, "margin": parts["margin"]}
        )
    forms = {"_gain": _is_gain(findings, finding), "_value": finding.control is None}
    form = next((f for f, fits in forms.items() if fits and name + f in catalogue("report")), "")
    return Message(f"report.{name}{form}", _parts(findings, finding))


def _is_gain(findings: Scored, finding: Finding) -> bool:
    """Whether it asks if a player's own moves changed, from its early games to its final ones."""
    about = findings.metrics[finding.metric]
    is_plain = finding.aggregate == "mean" and not about.label and not finding.tasks
    return about.phase == "gain" and finding.control is None and not finding.value and is_plain


def _sides(findings: Scored, finding: Finding) -> tuple[str, dict[str, str]]:
    """Which sentence gives a finding's numbers, and each side's own value."""
    values = [finding.treatment_estimate, finding.control_estimate]
    if _of_factors(finding):
        return "alone", {}
    if _is_probability(finding):
        return "chance", {"ours": numerals.percent(values[0], 1)}
    write = score_format(findings, finding.metric, values, extra=0)
    kind = "both" if finding.control is not None else "value" if finding.value else "alone"
    # In a sentence, a value too small for the other's decimals reads 0.00009, and not 9e-05.
    tiny = re.compile(r"(?<![.\d])\de-0\d")
    ours, theirs = (tiny.sub(lambda x: f"{Decimal(x[0]):f}", write(value)) for value in values)
    sides = {"ours": ours, "theirs": theirs}
    return "change" if _is_gain(findings, finding) else kind, sides


def _good_way(findings: Scored, finding: Finding) -> str | None:
    if finding.aggregate == "optimality-gap":
        return None
    return finding.better or better(findings, finding.metric)


def _parts(findings: Scored, finding: Finding) -> dict[str, Any]:
    of_shares = compares_shares(findings, finding)
    value = numerals.given(finding.value or 0, share=of_shares)
    control = message("report.the_value", value=value)
    if finding.control is not None:
        control = quoted_arm(findings, finding.control)
    way, good = "higher" if finding.estimate > 0 else "lower", _good_way(findings, finding)
    worth = "better" if way == good else "worse"
    margin: Message | str = numerals.given(finding.smallest_effect or 0)
    if of_shares:
        points = numerals.given(100 * (finding.smallest_effect or 0))
        margin = _amount(points, "percentage point" if points == "1" else "percentage points")
    return {
        "treatment": quoted_arm(findings, finding.treatment),
        "control": control,
        "value": value,
        "metric": compared(findings, finding),
        "measure": measure(findings, finding.metric, with_phase=False),
        "way": term("way", way),
        "side": term("side", way),
        "course": term("course", worth if good else way),
        # A reader takes higher for better, unless told.
        "worth": message(f"report.so_{worth}") if good == "lower" else "",
        "margin": margin,
    }


def _amount(number: Message | str, units: str) -> Message | str:
    return message("report.amount", number=number, units=term("units", units)) if units else number


def _key(name: str) -> str:
    return name.replace("-", "_")
