"""Comparisons with arms of which only a mean, a standard deviation and a count are known."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._analysis.comparisons import Comparison
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import ScoreTable
from evalkit._errors import InputError
from evalkit._stats.checks import one_of, probability
from evalkit._stats.claims import Correction
from evalkit._stats.inference import UNBOUNDED
from evalkit._stats.range_bound import unseen_share
from evalkit._stats.student import Student, satterthwaite
from evalkit._stats.verdicts import WITHHELD, decide, p_values


def welch_findings(
    comparisons: Sequence[Comparison],
    *,
    spreads: pd.DataFrame,
    alpha: float,
    correction: Correction,
) -> list[Finding]:
    """Test the comparisons as one family, by Welch's method.

    `spreads` has the "sd" and "n" of each published arm and task, whose mean is in the score table.
    """
    probability(alpha, "alpha")
    one_of(correction, Correction, "correction")
    tested = [_welch(one, spreads) for one in comparisons]
    tests = [p_values(one.claim, t.tails) for one, (t, *_) in zip(comparisons, tested, strict=True)]
    is_withheld = bool(comparisons[0].table.worst_exceeds_finished())
    counted = [WITHHELD if is_withheld else test for test in tests]
    verdicts = decide(counted, alpha=alpha, correction=correction, family_size=len(tests))
    findings = []
    for one, (t, means, sizes), test, (p_adjusted, verdict) in zip(
        comparisons, tested, tests, verdicts, strict=True
    ):
        tasks, (low, high) = sorted(one.table.rows["task"].unique()), t.interval(alpha)
        findings.append(
            Finding(
                id=one.id,
                status="exploratory",
                metric=one.table.metric.name,
                treatment=one.treatment,
                control=one.control,
                n=sizes[0],
                n_control=sizes[1],
                estimate=t.estimate,
                interval=(low, high),
                p=float(test.p),
                p_adjusted=p_adjusted,
                verdict=verdict,
                holds_for="observed-range",
                unseen_share=unseen_share(min(sizes), alpha),
                direction=one.claim.direction,
                test="welch-t",
                alpha=alpha,
                interval_method="t",
                bootstrap_interval=UNBOUNDED,
                treatment_estimate=means[0],
                control_estimate=means[1],
                paired=False,
                one_sided=one.claim.one_sided,
                smallest_effect=one.claim.smallest_effect,
                tasks=() if tasks == [""] else tuple(tasks),
                better=one.claim.good,
                obstacle="worst" if is_withheld else None,
                diverged=int(one.table.rows["diverged"].sum()),
                contrast=one.contrast,
            )
        )
    return findings


def _welch(comparison: Comparison, spreads: pd.DataFrame) -> tuple[Student, list[float], list[int]]:
    """Return the test, each side's weighted mean over the tasks, and each side's fewest runs."""
    means, fewest, variances, sizes = [], [], [], []
    for side in comparison.sides:
        parts = [
            (weight, part)
            for arm, weight in side.items()
            for part in _parts(comparison.table, arm, spreads)
        ]
        means.append(sum(weight * mean for weight, (mean, _, _) in parts))
        fewest.append(min(n for _, (_, _, n) in parts))
        variances += [(weight * sd) ** 2 / n for weight, (_, sd, n) in parts]
        sizes += [n for _, (_, _, n) in parts]
    df = float(satterthwaite(np.array(variances), np.array(sizes))) if any(variances) else 0.0
    return Student(means[0] - means[1], math.sqrt(sum(variances)), df), means, fewest


def _parts(table: ScoreTable, arm: str, spreads: pd.DataFrame) -> list[tuple[float, float, int]]:
    """Return the mean, SD and n of independent samples that add up to an arm's mean over tasks."""
    scores = table.matrix(arm)
    if lacking := sorted({*table.rows["task"]} - {*scores.columns}):
        raise InputError(
            f'"{arm}" has no score on the task "{lacking[0]}". Keep the tasks that every arm has, '
            "each with --where task=NAME."
        )
    shares, parts = scores / scores.shape[1], []
    published = [task for task in scores.columns if (arm, task) in spreads.index]
    for task in published:
        sd, n = spreads.loc[arm, task]
        parts.append((float(shares[task].mean()), sd / scores.shape[1], int(n)))
    own = shares.drop(columns=published).dropna(how="all")
    # A seed's runs on different tasks may be related, so they are added up first where all exist.
    is_whole = not own.empty and own.notna().all(axis=None)
    for sample in [own.sum(axis=1)] if is_whole else [own[task].dropna() for task in own]:
        if len(sample) < 2:
            raise InputError(f'"{arm}" has one run on a task. Welch\'s method needs two or more.')
        parts.append((float(sample.mean()), float(sample.std()), len(sample)))
    return parts
