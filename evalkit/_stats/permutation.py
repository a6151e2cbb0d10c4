"""The unpaired permutation test of a difference in means."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evalkit._random import generator
from evalkit._stats.checks import Floats, finite, whole
from evalkit._stats.inference import (
    REARRANGEMENTS,
    ROUNDING,
    Alternative,
    Context,
    Crossings,
    Tails,
    Test,
    TestResult,
    invert,
    random_draws,
    significance,
)
from evalkit._stats.results import Bounds, Significance
from evalkit._stats.student import Student, student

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
    studentise: bool = True,
) -> Significance:
    """Test whether two independent samples are exchangeable, by the difference of their means.

    A one-sided p is the share of all ways to split the pooled values that give a difference at
    least as extreme; the two-sided p is twice the smaller. It is exact up to 200,000 splits.
    Beyond that, or if `n_resamples` is given, splits are drawn from `seed`.

    Samples of unequal size are compared by Welch's t in place of the difference, and p is no
    smaller than that of Welch's test. Otherwise unequal spreads pass for a difference in means.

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
    studentise
        False compares the plain difference whatever the sizes.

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
    test = permutations if studentise else splits
    return significance(
        test(first, second, draws=n_resamples, seed=whole(seed, "seed", 0)),
        first,
        second,
        alternative=alternative,
        method="exact permutation" if exact else "Monte Carlo permutation",
    )


def permutations(
    first: Floats, second: Floats, *, draws: int | None = None, seed: int = 0
) -> TestResult:
    """The studentised test at every null. With equal sizes, t ranks splits as the difference."""
    if len(first) == len(second) or min(len(first), len(second)) < 2:
        return splits(first, second, draws=draws, seed=seed)
    return _Studentised.of(first, second, draws, seed)


def splits(first: Floats, second: Floats, *, draws: int | None = None, seed: int = 0) -> Crossings:
    """The test of the plain difference, at every null.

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


@dataclass(frozen=True)
class _Studentised:
    """The studentised permutation test (Janssen 1997), with t at any null from stored sums."""

    #: Of the smaller group, over the splits, the observed one first: the sums of its values and of
    #: their squares, then the sum and the number of those that came from the first sample.
    sums: Floats
    #: The same four sums over both samples.
    totals: Floats
    sizes: tuple[int, int]
    #: 1 if the smaller group stands for the first sample, and otherwise −1.
    sign: int
    welch: Student

    @classmethod
    def of(cls, first: Floats, second: Floats, draws: int | None, seed: int) -> "_Studentised":
        small, large = sorted((first, second), key=len)
        size, count, sign = len(small), len(small) + len(large), 1 if small is first else -1
        # Each sample about its own mean, so that no digits are lost near the interval's ends.
        values = np.concatenate([small - small.mean(), large - large.mean()])
        is_first = (np.arange(count) < size) == (sign > 0)
        terms = np.array([values, values**2, values * is_first, is_first])
        if draws is None and _can_list(size, len(large)):
            groups = iter([np.array(list(itertools.combinations(range(count), size)))])
        else:
            draws, rng = draws or random_draws(count), generator(seed, "permutation")
            batch, order = max(1, _BATCH_VALUES // count), np.arange(count)
            drawn = (
                rng.permuted(np.tile(order, (min(batch, draws - done), 1)), axis=1)[:, :size]
                for done in range(0, draws, batch)
            )
            groups = itertools.chain([order[None, :size]], drawn)
        sums = np.hstack([[term[group].sum(axis=1) for term in terms] for group in groups])
        magnitude = max(float(np.abs(sample).max()) for sample in (first, second))
        welch = student(first, second, magnitude=magnitude)
        return cls(sums, terms.sum(axis=1), (size, len(large)), sign, welch)

    def tails(self, null: float) -> Tails:
        shift, means, variances = self.welch.estimate - null, [], []
        for sums, size in zip(
            (self.sums, self.totals[:, None] - self.sums), self.sizes, strict=True
        ):
            total = sums[0] + shift * sums[3]
            squares = sums[1] + 2 * shift * sums[2] + shift**2 * sums[3]
            means.append(total / size)
            variances.append((squares - total**2 / size) / (size * (size - 1)))
        # A floor makes t large and equal wherever the spread is only rounding.
        floor = ROUNDING * (self.totals[1] + shift**2) + (1e6 * self.welch.tolerance) ** 2
        error = np.sqrt(np.maximum(variances[0] + variances[1], floor or 1.0))
        t = self.sign * (means[0] - means[1]) / error
        tolerance = 1e-9 * (1 + abs(t[0])) + self.welch.tolerance / error[0]
        less, greater = np.mean(t <= t[0] + tolerance), np.mean(t >= t[0] - tolerance)
        return self.welch.guard(Tails(float(less), float(greater)), null)

    def interval(self, alpha: float) -> Bounds:
        def rejects(null: float) -> bool:
            return self.tails(null).two_sided <= alpha * (1 + ROUNDING)

        return invert(rejects, self.welch.estimate, 4 * self.welch.error)


class _Permutation(Test):
    version = 2
    paired, randomised = False, True

    def run(self, *samples: Floats, context: Context) -> TestResult:
        return permutations(samples[0], samples[1], seed=context.seed)

    def arrangements(self, n: int, m: int, is_mean: bool) -> float:
        if not is_mean:
            return min(math.comb(n + m, min(n, m, 64)), REARRANGEMENTS + 1)
        return math.comb(n + m, n) if _can_list(n, m) else random_draws(n + m) + 1


PERMUTATION = _Permutation()


def _can_list(n: int, m: int) -> bool:
    return min(n, m) <= 10 and math.comb(n + m, n) <= EXACT_SPLITS


def _group_means(values: Floats, size: int) -> Floats:
    return np.array(list(itertools.combinations(values.tolist(), size))).mean(axis=1)
