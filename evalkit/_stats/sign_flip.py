"""The paired sign-flip test.

If the arms are exchangeable, each paired difference is as likely to have had the other sign.
Flipping a subset of the differences leaves the total at least as high as it was exactly when that
subset's sum is at most zero. So the test counts subset sums.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evalkit._random import generator
from evalkit._stats.checks import Floats, finite, whole
from evalkit._stats.inference import (
    REARRANGEMENTS,
    ROUNDING,
    UNBOUNDED,
    Alternative,
    Context,
    Crossings,
    Tails,
    Test,
    TestResult,
    random_draws,
    significance,
    tail_count,
)
from evalkit._stats.results import Bounds, Significance

#: Sign flips of a mean are counted exactly up to this many pairs.
EXACT_PAIRS = 40
#: Up to this many pairs, all subsets are held in memory at once.
_LISTED_PAIRS = 20
_BATCH_VALUES = 1 << 17


def sign_flip_test(
    differences: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    n_resamples: int | None = None,
    seed: int = 0,
) -> Significance:
    """Test whether paired differences are symmetric about zero.

    The p-value is the share of all ways to choose the differences' signs whose mean is at least as
    extreme as the observed one. It is exact up to 40 pairs. Beyond that, or if `n_resamples` is
    given, signs are drawn from `seed` and the observed ones count as a draw, so p is never zero.

    Parameters
    ----------
    differences
        Treatment minus control, one for each seed.
    alternative
        ``"two-sided"``, or the side that is claimed: ``"greater"`` or ``"less"``.
    n_resamples
        Draw this many sign patterns, in place of counting all.
    seed
        Of the draws.

    Returns
    -------
    Significance
        With `statistic` (the mean difference), `pvalue`, `effect_size` and `confidence_interval()`.

    Examples
    --------
    >>> evalkit.sign_flip_test([0.1, 0.2, -0.3, 0.4]).pvalue
    0.625
    """
    sample = finite(differences, "differences")
    if n_resamples is not None:
        whole(n_resamples, "n_resamples")
    exact = n_resamples is None and len(sample) <= EXACT_PAIRS
    return significance(
        sign_flips(sample, draws=n_resamples, seed=whole(seed, "seed", 0)),
        sample,
        alternative=alternative,
        method="exact sign-flip" if exact else "Monte Carlo sign-flip",
    )


def sign_flips(
    differences: Floats, *, draws: int | None = None, seed: int = 0, magnitude: float = 0.0
) -> TestResult:
    """Return the test at any null. `magnitude` is the size of the scores that were subtracted."""
    n = len(differences)
    # Subtracting two large scores leaves an error of their size, however small the difference.
    tolerance = ROUNDING * float(np.abs(differences).mean()) + 4 * math.ulp(magnitude)
    if draws is None and n <= _LISTED_PAIRS:
        means = subset_sums(differences)[1:] / subset_sums(np.ones(n))[1:]
        return Crossings(means, 2**n, tolerance)
    if draws is None and n <= EXACT_PAIRS:
        return _Halves(differences, tolerance)
    draws = draws or random_draws(n)
    return Crossings(_drawn_means(differences, draws, seed), draws + 1, tolerance)


class _SignFlip(Test):
    paired = randomised = flips_signs = True
    unpaired_form = "permutation"

    def run(self, *samples: Floats, context: Context) -> TestResult:
        return sign_flips(samples[0], seed=context.seed, magnitude=context.magnitude)

    def arrangements(self, n: int, m: int, is_mean: bool) -> float:
        if not is_mean:
            return min(2 ** min(n, 64), REARRANGEMENTS + 1)
        return 2**n if n <= EXACT_PAIRS else random_draws(n) + 1


SIGN_FLIP = _SignFlip()


def subset_sums(values: Floats) -> Floats:
    """The sum of every subset; bit `i` of a position says whether value `i` is in it."""
    sums = np.zeros(2 ** len(values))
    for i, value in enumerate(values):
        np.add(sums[: 2**i], value, out=sums[2**i : 2 ** (i + 1)])
    return sums


def _drawn_means(values: Floats, draws: int, seed: int) -> Floats:
    rng, n = generator(seed, "sign-flip"), len(values)
    batch, means = max(1, _BATCH_VALUES // n), []
    for done in range(0, draws, batch):
        packed = rng.integers(0, 256, (min(batch, draws - done), (n + 7) // 8), dtype=np.uint8)
        chosen = np.unpackbits(packed, axis=1, count=n).astype(np.float64)
        sizes = chosen.sum(axis=1)
        means.append((chosen @ values)[sizes > 0] / sizes[sizes > 0])
    return np.concatenate(means)


@dataclass(frozen=True)
class _Halves:
    """Counts the subsets by meeting in the middle: two lists of 2^(n/2) sums, not one of 2^n."""

    differences: Floats
    tolerance: float

    def tails(self, null: float) -> Tails:
        total = 2 ** len(self.differences)
        shifted = self.differences - null
        return Tails(self._count(-shifted) / total, self._count(shifted) / total)

    def interval(self, alpha: float) -> Bounds:
        allowed = tail_count(2 ** len(self.differences), alpha)
        if allowed < 1:
            return UNBOUNDED
        low = self._lower_end(self.differences, allowed)
        return Bounds(low, 0.0 - self._lower_end(-self.differences, allowed))

    def _count(self, values: Floats) -> int:
        """How many subsets have a mean of at most zero, give or take the tolerance."""
        left, right = (np.sort(subset_sums(values[i::2] - self.tolerance)) for i in (0, 1))
        return int(np.searchsorted(left, -right[::-1], side="right").sum())

    def _lower_end(self, values: Floats, allowed: int) -> float:
        from scipy.optimize import brentq
        from scipy.special import ndtri

        least, spread, total = float(values.min()), float(np.ptp(values)), 2 ** len(values)
        if spread <= self.tolerance or self._count(values - least) > allowed:
            return least

        def excess(null: float) -> float:
            # On the normal scale the count is nearly linear in the null, so few steps are needed.
            share = (self._count(values - null) - 0.5) / total
            return float(ndtri(share) - ndtri(allowed / total))

        digits = 7 - math.floor(math.log10(spread))
        root = brentq(excess, least, values.mean(), xtol=10.0 ** -(digits + 1))
        return round(root, digits) + 0.0
