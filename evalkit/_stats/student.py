"""Student's paired t test and Welch's unpaired one."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from evalkit._errors import InputError
from evalkit._stats.checks import Floats, finite
from evalkit._stats.inference import (
    ROUNDING,
    UNBOUNDED,
    Alternative,
    Context,
    Tails,
    Test,
    mean_difference,
    significance,
)
from evalkit._stats.results import Bounds, Significance


def t_test(
    treatment: ArrayLike,
    control: ArrayLike,
    *,
    paired: bool,
    alternative: Alternative = "two-sided",
) -> Significance:
    """Student's t test of the paired differences, or Welch's of two independent samples.

    Parameters
    ----------
    treatment
        One score for each run.
    control
        The same for the other arm.
    paired
        Whether the two have the same seeds in the same order.
    alternative
        ``"two-sided"``, or the side that is claimed: ``"greater"`` or ``"less"``.

    Returns
    -------
    Significance
        With `statistic` (the mean difference), `pvalue`, `effect_size` and `confidence_interval()`.

    Examples
    --------
    >>> round(evalkit.t_test([2, 4, 7], [1, 2, 3], paired=True).pvalue, 3)
    0.118
    """
    samples = [finite(treatment, "treatment"), finite(control, "control")]
    if paired and len(samples[0]) != len(samples[1]):
        raise InputError(
            f"treatment has {len(samples[0])} values and control has {len(samples[1])}, "
            "so they are not pairs. Give one of each for every seed, or set paired=False."
        )
    magnitude = max(float(np.abs(sample).max()) for sample in samples)
    if paired:
        samples = [samples[0] - samples[1]]
    return significance(
        student(*samples, magnitude=magnitude),
        *samples,
        alternative=alternative,
        method="paired t" if paired else "Welch t",
    )


@dataclass(frozen=True)
class Student:
    """An estimate whose error, over its standard error, follows Student's distribution."""

    estimate: float
    error: float
    df: float
    #: Differences up to this size are rounding.
    tolerance: float = 0.0

    def tails(self, null: float) -> Tails:
        gap = self.estimate - null
        if self.df < 1 or max(self.error, abs(gap)) <= self.tolerance:
            return Tails(1.0, 1.0)
        if self.error <= self.tolerance:
            # With no spread, t is undefined. All the values lie on one side: the sign test.
            chance = max(0.5 ** (self.df + 1), math.ulp(0))
            return Tails(1.0, chance) if gap > 0 else Tails(chance, 1.0)
        t = gap / self.error
        return Tails(*np.maximum(scipy.special.stdtr(self.df, [t, -t]), math.ulp(0)).tolist())

    def interval(self, alpha: float) -> Bounds:
        if self.df < 1 or self.tails(math.inf).two_sided > alpha:
            return UNBOUNDED
        half = float(-scipy.special.stdtrit(self.df, alpha / 2)) * self.error
        return Bounds(self.estimate - half, self.estimate + half)

    def guard(self, tails: Tails, null: float) -> Tails:
        """Raise a studentised permutation test's p-values to at least this test's.

        With a few noisy runs against many steady ones, studentising alone still errs 14%.
        """
        if self.error <= self.tolerance:
            return tails
        return Tails(*map(max, tails, self.tails(null)))


@dataclass(frozen=True)
class WhereDefined:
    """A t test as a part of a `Hull`. Where the scores do not vary, it leaves all to the others."""

    test: Student

    def tails(self, null: float) -> Tails:
        return self.test.guard(Tails(0.0, 0.0), null)

    def interval(self, alpha: float) -> Bounds:
        if self.test.error <= self.test.tolerance:
            return Bounds(self.test.estimate, self.test.estimate)
        return self.test.interval(alpha)


def student(*samples: Floats, magnitude: float = 0.0) -> Student:
    """The t test of one sample's mean, or Welch's of the difference of two."""
    estimate, fewest = mean_difference(*samples), min(map(len, samples))
    if fewest < 2:
        return Student(estimate, math.inf, 0)
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    tolerance = ROUNDING * abs(estimate) + 4 * math.ulp(magnitude)
    error = math.sqrt(variances.sum())
    df = satterthwaite(variances, np.array([len(sample) for sample in samples]))
    return Student(estimate, error, fewest - 1 if error <= tolerance else float(df), tolerance)


class _StudentTest(Test):
    interval_name, unpaired_form = "t", "welch-t"

    def __init__(self, *, paired: bool) -> None:
        self.paired = paired

    def run(self, *samples: Floats, context: Context) -> Student:
        return student(*samples, magnitude=context.magnitude)


PAIRED_T, WELCH_T = _StudentTest(paired=True), _StudentTest(paired=False)


def satterthwaite(variances: Floats, sizes: np.ndarray) -> Floats:
    """Degrees of freedom of a sum of variances (the last axis), from samples of these sizes."""
    total = variances.sum(axis=-1, keepdims=True)
    shares = variances / np.where(total > 0, total, 1)
    inverse = (shares**2 / (sizes - 1)).sum(axis=-1)
    fewest = sizes.min() - 1
    return np.maximum(1 / np.where(inverse > 0, inverse, 1 / fewest), fewest)
