"""The form that every test takes: tail probabilities at any null, and the interval that follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from evalkit._stats.checks import Floats, one_of
from evalkit._stats.results import Bounds, Significance

Alternative = Literal["two-sided", "less", "greater"]

UNBOUNDED = Bounds(-math.inf, math.inf)
#: Numbers closer than this, relative to the size of the data, are tied: they differ by rounding.
ROUNDING = 1e-13
#: Aggregates but the mean are computed afresh for each rearrangement: all, or this many drawn.
REARRANGEMENTS = 9_999


class Tails(NamedTuple):
    """The one-sided p-values for "the truth is below the null" and "above it"."""

    less: float
    greater: float

    @property
    def two_sided(self) -> float:
        return min(1.0, 2 * min(self))


class TestResult(Protocol):
    def tails(self, null: float) -> Tails: ...

    def interval(self, alpha: float) -> Bounds:
        """Return the range of nulls whose two-sided p is above `alpha`."""


@dataclass(frozen=True)
class Hull:
    """The test that rejects only what all its parts reject. Its interval spans all of theirs."""

    parts: Sequence[TestResult]

    def tails(self, null: float) -> Tails:
        return Tails(*map(max, zip(*(part.tails(null) for part in self.parts), strict=True)))

    def interval(self, alpha: float) -> Bounds:
        return hull(*(part.interval(alpha) for part in self.parts))


@dataclass(frozen=True)
class AtShare:
    """A test that may spend only a share of alpha, as under Bonferroni's correction."""

    test: TestResult
    share: float

    def tails(self, null: float) -> Tails:
        return Tails(*(min(1.0, p / self.share) for p in self.test.tails(null)))

    def interval(self, alpha: float) -> Bounds:
        return self.test.interval(alpha * self.share)


def hull(*intervals: Sequence[float]) -> Bounds:
    return Bounds(float(min(one[0] for one in intervals)), float(max(one[1] for one in intervals)))


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a test may need besides its samples."""

    seed: int = 0
    #: The size of the scores, which decides what counts as rounding.
    magnitude: float = 0.0
    #: The lowest and the highest value that a sample can hold.
    bounds: tuple[float, float] | None = None


class Test(ABC):
    """A test of a claim, with a name in `claims.TESTS`."""

    #: Locks record it. It changes whenever the same data could give another number.
    version: int = 1
    #: Whether it tests the differences of pairs, as opposed to two separate samples.
    paired: bool
    #: The name of the corresponding test for arms that share no seed.
    unpaired_form: str = ""
    #: Whether its name stands for `unpaired_form` too, so that the data choose between the two.
    follows_pairing: bool = False
    #: Whether it permutes the data, and so can test other aggregates than the mean.
    randomised: bool = False
    #: Whether it flips the signs of paired differences, as max-T and the any-seed test do.
    flips_signs: bool = False
    needs_bounds: bool = False
    #: Whether the range bound guards it, and its tests of a margin must hold for all runs.
    robust: bool = False
    #: What a finding calls it, if not by its name in the registry.
    shown_as: str = ""
    #: What a finding calls the interval that inverts it, if not by the test's name.
    interval_name: str = ""

    @abstractmethod
    def run(self, *samples: Floats, context: Context) -> TestResult:
        """Test one sample of differences, or two independent samples."""

    def arrangements(self, n: int, m: int, is_mean: bool) -> float:
        """Return how many permutations are compared, with arms of `n` and `m` seeds."""
        return math.inf if min(n, m) > 1 else 1

    def smallest_p(self, claim: Any, n: int, m: int, value: float | None) -> float:
        """Return the least p that any data could give for the `Claim`."""
        return min(1.0, claim.tails / self.arrangements(n, m, claim.aggregate == "mean"))


def invert(
    rejects: Callable[[float], bool], centre: float, spread: float, first: Sequence[float] = (0.0,)
) -> Bounds:
    """The nulls around `centre` that a test does not reject, to a millionth of `spread`.

    The nulls in `first` are tried first, so that the interval and the test agree on them exactly.
    A randomisation test's p is a step function, with no root to find, so this bisects.
    """
    spread = spread or 1e-6 * (abs(centre) or 1.0)
    known, ends = {null: rejects(null) for null in first}, []
    for side in (-1, 1):
        inside, outside = centre, None
        for null in sorted((x for x in known if side * (x - centre) > 0), key=lambda x: side * x):
            if known[null]:
                outside = null
                break
            inside = null
        for step in (spread, 30 * spread, 1e4 * spread) if outside is None else ():
            if rejects(inside + side * step):
                outside = inside + side * step
                break
        if outside is None:
            ends.append(side * math.inf)
            continue
        for _ in range(60):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if rejects(middle) else (middle, outside)
            if abs(outside - inside) <= 1e-6 * spread:
                break
        ends.append(inside)
    return Bounds(*ends)


def random_draws(n: int) -> int:
    """How many rearrangements of `n` values a Monte Carlo test of a mean draws."""
    return 99_999 if n <= 1_000 else 9_999 if n <= 30_000 else 1_999


def tail_count(total: int, alpha: float) -> int:
    """The most of `total` rearrangements that may lie in a tail for a two-sided p ≤ `alpha`."""
    return math.floor(total * alpha / 2 * (1 + ROUNDING))


@dataclass(frozen=True)
class Crossings:
    """A randomisation test of a mean, solved for every null at once.

    Each rearrangement of the data ties with the observed one at one null, its crossing, and is
    more extreme on one side of it. So a p-value is a count of crossings, and the interval's ends
    are two of them (Hartigan 1969).
    """

    crossings: Floats
    #: All rearrangements. Those without a crossing, such as the observed one, tie at every null.
    total: int
    tolerance: float

    def tails(self, null: float) -> Tails:
        below = int(np.count_nonzero(self.crossings < null - self.tolerance))
        above = int(np.count_nonzero(self.crossings > null + self.tolerance))
        return Tails((self.total - below) / self.total, (self.total - above) / self.total)

    def interval(self, alpha: float) -> Bounds:
        rank = tail_count(self.total, alpha) - (self.total - len(self.crossings))
        if rank < 0:
            return UNBOUNDED
        ends = np.partition(self.crossings, [rank, -1 - rank])[[rank, -1 - rank]]
        return Bounds(*np.where(np.abs(ends) <= self.tolerance, 0.0, ends).tolist())


def effect_size(*samples: Floats) -> float | None:
    """Cohen's d of one sample of differences, or of two samples with their spread pooled."""
    squares = sum(float(np.sum((sample - sample.mean()) ** 2)) for sample in samples)
    df = sum(len(sample) - 1 for sample in samples)
    spread = math.sqrt(squares / df) if df else 0.0
    if spread <= ROUNDING * max(np.abs(sample).max() for sample in samples):
        return None
    return mean_difference(*samples) / spread


def mean_difference(first: Floats, second: Floats | None = None) -> float:
    return float(first.mean() - (0.0 if second is None else second.mean()))


def significance(
    result: TestResult, *samples: Floats, alternative: Alternative, method: str
) -> Significance:
    """Return what the public test functions give: the test of no difference, with its interval."""
    one_of(alternative, Alternative, "alternative")
    return Significance(
        statistic=mean_difference(*samples),
        pvalue=getattr(result.tails(0.0), alternative.replace("-", "_")),
        alternative=alternative,
        method=method,
        n=min(map(len, samples)),
        effect_size=effect_size(*samples),
        _invert=result.interval,
    )
