"""The one rule from tests to verdicts. The table is in docs/statistics.md.

The rule takes arrays as well as numbers, so simulated studies are decided by it too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from evalkit._stats.claims import Claim, Correction, Verdict
from evalkit._stats.inference import ROUNDING, Tails

#: From a null and the number of tails that share alpha, to the least alpha at which the truth is
#: shown to be below that null, and the least at which it is shown to be above.
Levels = Callable[[float, int], Any]
#: The same, to whether each simulated study shows it at the level of its design.
Rejections = Callable[[float, int], Any]


@dataclass(frozen=True)
class PValues:
    """A claim's p-values before any correction, and what rejecting each null would mean."""

    #: The claim's own test.
    p: Any
    if_rejected: Any
    #: The test against the smallest effect, where that can give another verdict.
    margin_p: Any = 1.0
    if_margin_rejected: Verdict = "inconclusive"
    #: With two tests: the level at which neither can still give a wrong verdict.
    settled_p: Callable[[], float] | None = None

    def levels(self) -> tuple[float, float, float]:
        """Return the claim's p, the margin's, and the level at which the claim is settled."""
        settled = self.settled_p() if self.settled_p else self.p
        return float(self.p), float(self.margin_p), float(settled)

    def verdict(self, rejected: Any, margin_rejected: Any) -> Any:
        """Return the verdict, given whether each of the two nulls was rejected."""
        own = np.where(rejected, self.if_rejected, "inconclusive")
        return np.where(margin_rejected, self.if_margin_rejected, own)


#: Stands for a claim that gets no verdict, and passes none of its alpha on.
WITHHELD = PValues(1.0, "inconclusive")


def p_values(
    claim: Claim, tails: Callable[[float], Tails], all_runs: Callable[[float], Tails] | None = None
) -> PValues:
    """Run the tests that the claim's direction calls for.

    A robust test shows a difference to be within a margin only by `all_runs`, if there is one.
    """

    def as_levels(test: Callable[[float], Tails]) -> Levels:
        at_null = cache(test)
        return lambda null, sides: (sides * at_null(null).less, sides * at_null(null).greater)

    return _p_values(claim, as_levels(tails), all_runs and as_levels(all_runs))


def simulated_verdicts(
    claim: Claim, rejections: Rejections, all_runs: Rejections | None = None
) -> np.ndarray:
    """Return the verdicts of many studies, from whether each rejects a null on either side."""

    def as_levels(test: Rejections) -> Levels:
        return cache(lambda null, sides: tuple(1.0 - np.asarray(test(null, sides))))

    found = _p_values(claim, as_levels(rejections), all_runs and as_levels(all_runs))
    return found.verdict(found.p == 0, found.margin_p == 0)


def _p_values(claim: Claim, levels: Levels, all_runs: Levels | None) -> PValues:
    margin, strict = claim.smallest_effect or 0.0, all_runs if claim.method.robust else levels

    def within() -> Any:  # Two one-sided tests (Schuirmann 1987).
        return np.maximum(strict(-margin, 1)[1], strict(margin, 1)[0]) if strict else 1.0

    def beyond() -> Any:
        return np.minimum(np.minimum(levels(-margin, 2)[0], levels(margin, 2)[1]), 1.0)

    if claim.direction == "equivalent":
        inside, outside = within(), beyond()
        return PValues(inside, "supported", outside, "contradicted", lambda: min(inside, outside))
    ours = int(claim.side >= 0)
    claimed, opposite = (levels(claim.null, claim.tails)[side] for side in (ours, 1 - ours))
    if claim.direction == "non-inferior":
        claimed = strict(claim.null, claim.tails)[ours] if strict else 1.0
    if claim.one_sided:
        p, verdict = claimed, np.array("supported")
    else:
        p = np.minimum(np.minimum(claimed, opposite), 1.0)
        verdict = np.where((claim.side != 0) & (opposite < claimed), "contradicted", "supported")
    if not (margin and strict) or claim.direction == "non-inferior":
        return PValues(p, verdict)
    inside = within()
    return PValues(p, verdict, inside, "negligible", lambda: max(p, min(inside, beyond())))


def decide(
    tests: Sequence[PValues], *, alpha: float, correction: Correction, family_size: int
) -> list[tuple[float, Verdict]]:
    """Return each claim's adjusted p and verdict. Members that are not given count as p = 1."""
    adjusted = _adjusted(tests, correction, family_size)
    rejected = adjusted <= alpha * (1 + ROUNDING)
    return [
        (float(p), test.verdict(*both).item())
        for test, (p, _), both in zip(tests, adjusted, rejected, strict=True)
    ]


def adjust(pvalues: Sequence[float], correction: Correction, family_size: int) -> list[float]:
    """Correct plain p-values for multiple tests. Members not given count as p = 1."""
    if correction == "none" or family_size < 2:
        return list(pvalues)
    from statsmodels.stats.multitest import multipletests

    family = [*pvalues, *[1.0] * (family_size - len(pvalues))]
    method = "holm" if correction == "holm" else "fdr_bh"
    return multipletests(family, method=method)[1][: len(pvalues)].tolist()


def _adjusted(given: Sequence[PValues], correction: Correction, family_size: int) -> np.ndarray:
    """Correct each claim's two p-values as one family, which no library's correction does.

    A claim's two nulls cannot both be true, so they take one share of alpha between them.
    """
    family = [*given, *[WITHHELD] * (family_size - len(given))]
    tests, size = np.array([(one.p, one.margin_p) for one in family]).reshape(-1, 2), len(family)
    if correction == "holm":  # Holm (1979) steps down: a claim that is settled passes its share on.
        settled = np.array([one.settled_p() if one.settled_p else one.p for one in family])
        order, sharing = np.argsort(settled, kind="stable"), np.arange(size, 0, -1)
        reached = np.maximum.accumulate([0.0, *(settled[order] * sharing)])
        for rank, at in enumerate(order):
            steps = np.outer(tests[at], sharing[: rank + 1])
            tests[at] = np.maximum(steps, reached[: rank + 1]).min(axis=1)
    elif correction != "none":  # Benjamini and Hochberg (1995) step up from the largest.
        flat, order = tests.reshape(-1), np.argsort(tests, axis=None)
        scaled = flat[order] / (np.minimum(np.arange(1, 2 * size + 1), size) / max(size, 1))
        flat[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(tests[: len(given)], 1)
