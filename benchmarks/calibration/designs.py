"""Whole designs, analysed as a study analyses them: families, looks, scaling and diverged runs."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.calibration import populations, truth
from benchmarks.calibration.fixed import STEADY, draw, within_bounds
from benchmarks.calibration.simulation import ALPHA, Study
from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.metric import Metric
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import RUN, ScoreTable, build_scores
from evalkit._plan.resolve import resolve
from evalkit._plan.source import Source
from evalkit._plan.stopping import stopping_rule
from evalkit._plan.stopping.rule import Look
from evalkit._stats.claims import Claim, Correction
from evalkit._stats.student import student
from evalkit._stats.verdicts import decide, p_values
from evalkit._study.results import _agreed

DIFFERENT = Claim(direction="different")
_SCORE = Metric(name="score", measure="score", better="higher")
_PLAN = """\
title = "Simulated"
seeds.count = {seeds}
train.command = ["train", "{{arm}}", "{{seed}}", "{{out}}"]
arms = {{ a = {{}}, b = {{}} }}
metrics.score = {{ measure = "score" }}
hypotheses.H1 = {{ metric = "score", treatment = "a", control = "b" }}
{design}
"""


def _curves(arms: Sequence[np.ndarray]) -> pd.DataFrame:
    """Return the long table of arms "a", "b" and so on, each given as seeds × tasks."""
    scores = np.array(arms)
    names = list("abcdef"[: len(arms)]), range(scores.shape[1]), map(str, range(scores.shape[2]))
    runs = pd.MultiIndex.from_product(names, names=RUN).to_frame(index=False)
    return runs.assign(step=0, measure="score", value=scores.ravel())


@cache
def _table_of_size(*shape: int) -> ScoreTable:
    return build_scores(_curves(list(np.arange(np.prod(shape)).reshape(shape))), _SCORE)


def _table(arms: Sequence[np.ndarray]) -> ScoreTable:
    """Return what `build_scores` would for unscaled scores, in a fraction of its time."""
    table = _table_of_size(len(arms), *arms[0].shape)
    return replace(table, rows=table.rows.assign(value=np.ravel(arms)))


def _arms(shape: str, alike: bool, tasks: int = 1) -> list[np.ndarray]:
    treatment = populations.arm(shape, tasks)
    if alike:
        return [treatment, populations.arm(shape, tasks, name="control")]
    return [treatment, populations.steady(treatment, STEADY)]


def _judged(
    found: Finding, arms: Sequence[np.ndarray], seen: Sequence[np.ndarray], alike: bool = False
) -> dict[str, float]:
    """A verdict errs if it is on the wrong side of what it claims, or if the arms are `alike`."""
    claimed = truth.of_difference("mean", arms, seen, found.holds_for, paired=True)
    return {
        "errs": found.verdict == "supported" and (alike or found.estimate * claimed <= 0),
        "misses": truth.misses(found.interval, claimed),
    }


def _test(
    comparisons: Sequence[Comparison], seed: int, correction: Correction = "holm", **options: bool
) -> list[Finding]:
    return test_family(comparisons, alpha=ALPHA, correction=correction, seed=seed, **options)


def max_t(shape: str, runs: int, *, test: str = "robust") -> Study:
    """Five steady arms against a control of this shape. All have the same mean."""
    control, claim = populations.arm(shape), Claim(direction="different", test=test)
    arms = [*(STEADY * populations.arm("normal", name=arm) for arm in "abcde"), control]

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        table = _table(seen := draw(rng, arms, [runs] * 6, paired=True))
        family = [Comparison(arm, table, arm, "f", None, claim) for arm in "abcde"]
        judged = [
            _judged(found, (arms[at], control), (seen[at], seen[-1]))
            for at, found in enumerate(_test(family, seed, "max-t"))
        ]
        return {key: any(one[key] for one in judged) for key in judged[0]}

    return study


def _staged(design: str, runs: int) -> Callable[[Callable[[int], Comparison], bool], Finding]:
    """Return a function that takes the design's looks, and gives the finding where it stops.

    An extension doubles the seeds if the first half is undecided.
    """
    looks = [runs // 2, 3 * runs // 4]
    table = {
        "one look": "",
        "every": 'sequential.looks = "every"',
        "extension": "[extension]",
    }.get(design, f'sequential = {{ looks = {looks}, spending = "{design}" }}')
    text = _PLAN.format(seeds=runs // 2 if design == "extension" else runs, design=table)
    rule = stopping_rule(resolve(Source("plan", text, tomllib.loads(text))))

    def run(comparison: Callable[[int], Comparison], verdicts_only: bool) -> Finding:
        for seeds in sorted({*rule.looks, runs}):
            look = Look([comparison(seeds)], range(seeds), verdicts_only=True)
            if seeds == runs or rule.stops(rule.test(look)):
                break
        return rule.test(replace(look, verdicts_only=verdicts_only))[0]

    return run


def looks(shape: str, runs: int, *, design: str, alike: bool = False, effect: float = 0) -> Study:
    """A paired difference, with up to `runs` seeds. `effect` is in its standard deviations."""
    arms, run = _arms(shape, alike), _staged(design, runs)
    arms[0] = arms[0] + effect * np.subtract(*arms).std()

    def study(rng: np.random.Generator, _: int) -> dict[str, float]:
        seen = draw(rng, arms, (runs, runs), paired=True)

        def comparison(seeds: int) -> Comparison:
            return Comparison("H1", _table([x[:seeds] for x in seen]), "a", "b", None, DIFFERENT)

        found = run(comparison, bool(effect) or alike)
        if effect:
            return {"finds": found.verdict == "supported", "seeds": found.n}
        judged = _judged(found, arms, [x[: found.n] for x in seen], alike)
        return {"errs": judged["errs"]} if alike else judged

    return study


def looks_at_margin(shape: str, runs: int, *, design: str) -> Study:
    """Equivalence with the best possible score, which the arm misses by exactly the margin."""
    scores, run = within_bounds(populations.arm(shape)), _staged(design, runs)
    claim = Claim(direction="equivalent", smallest_effect=1 - scores.mean(), bounds=(0.0, 1.0))

    def study(rng: np.random.Generator, _: int) -> dict[str, float]:
        [seen] = draw(rng, [scores], [runs], paired=False)
        found = run(lambda n: Comparison("H1", _table([seen[:n]]), "a", None, 1.0, claim), True)
        return {"errs": found.verdict == "supported"}

    return study


def minmax(shape: str, runs: int) -> Study:
    """Five tasks on very different scales. The truth is on the scale that the study's runs set."""
    arms = [arm * 10.0 ** np.arange(5) for arm in _arms(shape, alike=False, tasks=5)]

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        seen = draw(rng, arms, (runs, runs), paired=True)
        table = build_scores(_curves(seen), _SCORE.scaled_by({}, "minmax"))
        [found] = _test([Comparison("H1", table, "a", "b", None, DIFFERENT)], seed)
        spans = np.ptp([table.metric.references[str(task)] for task in range(5)], axis=1)
        return _judged(found, [arm / spans for arm in arms], [arm / spans for arm in seen])

    return study


def diverged(shape: str, runs: int, *, which: str) -> Study:
    """Two arms that would be alike, but a fifth of runs diverge. Any verdict is an error.

    Those are runs of "both" arms or of the "treatment" at random, or the treatment's "worst".
    """
    scores = populations.arm(shape)

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        seen = np.array(draw(rng, [scores, scores], (runs, runs), paired=False))
        lost = seen < np.quantile(scores, 0.2) if which == "worst" else rng.random(seen.shape) < 0.2
        lost[1] &= which == "both"
        table = _table(list(np.where(lost, np.nan, seen)))
        table = replace(table, rows=table.rows.assign(diverged=lost.ravel()))

        def finding(table: ScoreTable) -> Finding:
            comparison = Comparison("H1", table, "a", "b", None, DIFFERENT)
            return _test([comparison], seed, verdicts_only=True)[0]

        as_worst = finding(table.with_worst_seen("higher"))
        if as_worst.verdict == "inconclusive":
            return {"errs": False}
        kept = np.flatnonzero(~lost.any(axis=(0, 2))).tolist()
        omitted = finding(table.on_seeds(kept)) if len(kept) > 1 else None
        return {"errs": _agreed(as_worst, omitted, None).verdict != "inconclusive"}

    return study


def two_verdicts(correlation: str, runs: int, *, past: float) -> Study:
    """Two t tests under Holm's correction: one of no effect, and one of an effect of 2 + `past`.

    The second has a smallest effect of 2, so it errs if it is "negligible".
    """
    claims = [Claim(direction="different", test="paired-t", smallest_effect=m) for m in (None, 2.0)]
    mixing = np.linalg.cholesky([[1, float(correlation)], [float(correlation), 1]])

    def study(rng: np.random.Generator, _: int) -> dict[str, float]:
        samples = mixing @ rng.standard_normal((2, runs)) + [[0], [2 + past]]
        tests = [p_values(c, student(x).tails) for c, x in zip(claims, samples, strict=True)]
        (_, first), (_, second) = decide(tests, alpha=ALPHA, correction="holm", family_size=2)
        return {"errs": first == "supported" or second == "negligible"}

    return study
