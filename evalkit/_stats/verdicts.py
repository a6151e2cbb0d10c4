"""From tests to verdicts. The table is in docs/statistics.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalkit._stats.claims import Claim, Correction
from evalkit._stats.evidence import ROUNDING, Tails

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


def weigh(claim: Claim, tails: Callable[[float], Tails]) -> Outcome:
    """Run the tests that the claim's direction calls for."""
    margin = claim.smallest_effect or 0.0
    if claim.direction == "non-inferior":
        return Outcome(*_directed(claim, tails(-claim.side * margin)))
    within = beyond = 1.0
    if margin:
        lower, upper = tails(-margin), tails(margin)
        within = max(lower.greater, upper.less)  # Two one-sided tests (Schuirmann 1987).
        beyond = min(1.0, 2 * min(lower.less, upper.greater))
    if claim.direction == "equivalent":
        return Outcome(within, "supported", beyond, "contradicted")
    return Outcome(*_directed(claim, tails(0.0)), within, "negligible")


def _directed(claim: Claim, tails: Tails) -> tuple[float, Verdict]:
    claimed, opposite = tails if claim.side < 0 else tails[::-1]
    if claim.one_sided:
        return claimed, "supported"
    return tails.two_sided, "contradicted" if claim.side and opposite < claimed else "supported"


def adjust(pvalues: Sequence[float], correction: Correction, family_size: int) -> list[float]:
    """Corrected p-values. The members of the family that are not given count as p = 1."""
    if correction == "none" or family_size <= 1:
        return list(pvalues)
    family = np.array([*pvalues, *[1.0] * (family_size - len(pvalues))])
    order, size = np.argsort(family), len(family)
    if correction == "holm":  # Holm (1979) steps down from the smallest p.
        family[order] = np.maximum.accumulate(family[order] * np.arange(size, 0, -1))
    else:  # Benjamini and Hochberg (1995) step up from the largest.
        scaled = family[order] / (np.arange(1, size + 1) / size)
        family[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(family[: len(pvalues)], 1).tolist()


def judge(
    outcomes: Sequence[Outcome], *, alpha: float, correction: Correction, family_size: int
) -> list[tuple[float, Verdict]]:
    """Each claim's adjusted p and verdict. Tests against the margin are corrected likewise."""
    own = adjust([outcome.p for outcome in outcomes], correction, family_size)
    margins = adjust([outcome.margin_p for outcome in outcomes], correction, family_size)
    level = alpha * (1 + ROUNDING)

    def verdict(outcome: Outcome, p: float, margin_p: float) -> Verdict:
        if margin_p <= level:
            return outcome.if_margin_rejected
        return outcome.if_rejected if p <= level else "inconclusive"

    return [(row[1], verdict(*row)) for row in zip(outcomes, own, margins, strict=True)]
