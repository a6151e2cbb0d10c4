"""From tests to verdicts. The table is in docs/statistics.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalkit._stats.claims import Claim, Correction
from evalkit._stats.inference import ROUNDING, Tails

Verdict = Literal["supported", "contradicted", "negligible", "inconclusive"]


@dataclass(frozen=True)
class Outcome:
    """A claim's p-values, before they are corrected."""

    #: The claim's own test, and what rejecting its null would mean.
    p: float
    if_rejected: Verdict
    #: The test against the smallest effect, where that can give another verdict.
    margin_p: float = 1.0
    if_margin_rejected: Verdict = "inconclusive"
    #: With two tests: the level at which neither can still give a wrong verdict.
    settled_p: float | None = None


#: Of a claim that gets no verdict, and passes none of its alpha on.
WITHHELD = Outcome(1.0, "inconclusive")


def weigh(claim: Claim, tails: Callable[[float], Tails]) -> Outcome:
    """Run the tests that the claim's direction calls for."""
    margin = claim.smallest_effect or 0.0
    if claim.direction == "non-inferior":
        return Outcome(*_directed(claim, tails(-claim.side * margin)))
    if not margin:
        return Outcome(*_directed(claim, tails(0.0)))
    lower, upper = tails(-margin), tails(margin)
    within = max(lower.greater, upper.less)  # Two one-sided tests (Schuirmann 1987).
    beyond = min(1.0, 2 * min(lower.less, upper.greater))
    if claim.direction == "equivalent":
        return Outcome(within, "supported", beyond, "contradicted", min(within, beyond))
    p, verdict = _directed(claim, tails(0.0))
    return Outcome(p, verdict, within, "negligible", max(p, min(within, beyond)))


def _directed(claim: Claim, tails: Tails) -> tuple[float, Verdict]:
    claimed, opposite = tails if claim.side < 0 else tails[::-1]
    if claim.one_sided:
        return claimed, "supported"
    return tails.two_sided, "contradicted" if claim.side and opposite < claimed else "supported"


def adjust(pvalues: Sequence[float], correction: Correction, family_size: int) -> list[float]:
    """Corrected p-values. The members of the family that are not given count as p = 1."""
    outcomes = [Outcome(p, "supported") for p in pvalues]
    return _adjusted(outcomes, correction, family_size)[:, 0].tolist()


def _adjusted(outcomes: Sequence[Outcome], correction: Correction, family_size: int) -> np.ndarray:
    """Each claim's two p-values, corrected as one family.

    A claim's two nulls cannot both be true, so they take one share of alpha between them.
    """
    family = [*outcomes, *[WITHHELD] * (family_size - len(outcomes))]
    tests, size = np.array([(one.p, one.margin_p) for one in family]).reshape(-1, 2), len(family)
    if correction == "holm":  # Holm (1979) steps down: a claim that is settled passes its share on.
        settled = np.array([one.p if one.settled_p is None else one.settled_p for one in family])
        order, sharing = np.argsort(settled, kind="stable"), np.arange(size, 0, -1)
        reached = np.maximum.accumulate([0.0, *(settled[order] * sharing)])
        for rank, at in enumerate(order):
            steps = np.outer(tests[at], sharing[: rank + 1])
            tests[at] = np.maximum(steps, reached[: rank + 1]).min(axis=1)
    elif correction != "none":  # Benjamini and Hochberg (1995) step up from the largest.
        flat, order = tests.reshape(-1), np.argsort(tests, axis=None)
        scaled = flat[order] / (np.minimum(np.arange(1, 2 * size + 1), size) / max(size, 1))
        flat[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(tests[: len(outcomes)], 1)


def judge(
    outcomes: Sequence[Outcome],
    *,
    alpha: float,
    correction: Correction,
    family_size: int,
    version: int = 2,
) -> list[tuple[float, Verdict]]:
    """Each claim's adjusted p and verdict.

    Version 1 corrects the tests against the margin as a second family, with all of alpha again.
    """
    if version == 1:
        own = adjust([outcome.p for outcome in outcomes], correction, family_size)
        margins = adjust([outcome.margin_p for outcome in outcomes], correction, family_size)
    else:
        own, margins = _adjusted(outcomes, correction, family_size).T.tolist()
    level = alpha * (1 + ROUNDING)

    def verdict(outcome: Outcome, p: float, margin_p: float) -> Verdict:
        if margin_p <= level:
            return outcome.if_margin_rejected
        return outcome.if_rejected if p <= level else "inconclusive"

    return [(row[1], verdict(*row)) for row in zip(outcomes, own, margins, strict=True)]
