"""The unpaired permutation test of a difference in means."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from evalkit._random import generator
from evalkit._stats.checks import Floats, finite, whole
from evalkit._stats.evidence import (
    REARRANGEMENTS,
    ROUNDING,
    Alternative,
    Crossings,
    Test,
    random_draws,
    significance,
)
from evalkit._stats.results import Significance

#: Splits of two samples' means are counted exactly up to this many: ten seeds against ten.
EXACT_SPLITS = 200_000
_BATCH_VALUES = 1 << 17


def permutation_test(
    treatment: ArrayLike,
    control: ArrayLike,
    *,
    alternative: Alternative = "two-sided",
    n_resamples: int | None = None,
    seed: int = 0,
) -> Significance:
    """Test whether two independent samples are exchangeable, by the difference of their means.

    A one-sided p is the share of all ways to split the pooled values that give a difference at
    least as extreme; the two-sided p is twice the smaller. It is exact up to 200,000 splits.
    Beyond that, or if `n_resamples` is given, splits are drawn from `seed`.

    Parameters
    ----------
    treatment
        One score for each run.
    control
        The same for the other arm.
    alternative
        ``"two-sided"``, or the side that is claimed: ``"greater"`` or ``"less"``.
    n_resamples
        Draw this many splits, in place of counting all.
    seed
        Of the draws.

    Returns
    -------
    Significance
        With `statistic` (the mean difference), `pvalue`, `effect_size` and `confidence_interval()`.

    Examples
    --------
    >>> evalkit.permutation_test([4, 5, 6], [1, 2, 3]).pvalue
    0.1
    """
    first, second = finite(treatment, "treatment"), finite(control, "control")
    if n_resamples is not None:
        whole(n_resamples, "n_resamples")
    exact = n_resamples is None and _can_list(len(first), len(second))
    return significance(
        splits(first, second, draws=n_resamples, seed=whole(seed, "seed", 0)),
        first,
        second,
        alternative=alternative,
        method="exact permutation" if exact else "Monte Carlo permutation",
    )


def splits(first: Floats, second: Floats, *, draws: int | None = None, seed: int = 0) -> Crossings:
    """The test at every null.

    A split trades k values of the first sample for k of the second. It ties with the observed one
    when the null is the difference between the means of the two groups traded.
    """
    pooled = np.concatenate([first, second])
    magnitude, n = float(np.abs(pooled).max()), len(first)
    pooled -= pooled.mean()
    tolerance = ROUNDING * float(np.abs(pooled).mean()) + 4 * math.ulp(magnitude)
    if draws is None and _can_list(n, len(second)):
        trades = [
            np.subtract.outer(_group_means(pooled[:n], k), _group_means(pooled[n:], k)).ravel()
            for k in range(1, min(n, len(second)) + 1)
        ]
        return Crossings(np.concatenate(trades), math.comb(len(pooled), n), tolerance)
    draws = draws or random_draws(len(pooled))
    rng, batch = generator(seed, "permutation"), max(1, _BATCH_VALUES // len(pooled))
    in_first, trades = (np.arange(len(pooled)) < n).astype(np.float64), []
    for done in range(0, draws, batch):
        moved = in_first - rng.permuted(np.tile(in_first, (min(batch, draws - done), 1)), axis=1)
        traded = moved[:, :n].sum(axis=1)
        trades.append((moved @ pooled)[traded > 0] / traded[traded > 0])
    return Crossings(np.concatenate(trades), draws + 1, tolerance)


class _Permutation(Test):
    paired, randomised = False, True

    def evidence(self, *samples: Floats, seed: int, magnitude: float) -> Crossings:
        return splits(samples[0], samples[1], seed=seed)

    def arrangements(self, n: int, is_mean: bool) -> float:
        if not is_mean:
            return min(math.comb(2 * min(n, 64), min(n, 64)), REARRANGEMENTS + 1)
        return math.comb(2 * n, n) if _can_list(n, n) else random_draws(2 * n) + 1


PERMUTATION = _Permutation()


def _can_list(n: int, m: int) -> bool:
    return min(n, m) <= 10 and math.comb(n + m, n) <= EXACT_SPLITS


def _group_means(values: Floats, size: int) -> Floats:
    return np.array(list(itertools.combinations(values.tolist(), size))).mean(axis=1)
