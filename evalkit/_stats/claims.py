"""What a hypothesis claims, and how it is to be tested. Plans import this, so it stays light."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from evalkit._errors import choices
from evalkit._registry import Registry

if TYPE_CHECKING:
    from evalkit._stats.inference import Test

Direction = Literal["different", "higher", "lower", "equivalent", "non-inferior"]
Aggregate = Literal["mean", "iqm", "median", "optimality-gap", "probability-of-improvement"]
Interval = Literal["default", "t", "percentile"]
Correction = Literal["holm", "benjamini-hochberg", "max-t", "none"]
Summary = Literal["final", "auc", "last", "at", "steps-to", "best"]
Better = Literal["higher", "lower"]

TESTS: "Registry[Test]" = Registry(
    "test",
    "tests",
    {
        "sign-flip": "evalkit._stats.sign_flip:SIGN_FLIP",
        "permutation": "evalkit._stats.permutation:PERMUTATION",
        "paired-t": "evalkit._stats.student:PAIRED_T",
        "welch-t": "evalkit._stats.student:WELCH_T",
        "bounded": "evalkit._stats.bounded:BOUNDED",
        "bounded-unpaired": "evalkit._stats.bounded:BOUNDED_UNPAIRED",
    },
    plug_ins=False,
)

#: Locks record these, and each test's own. Raise one if the same data could give another number.
METHOD_VERSIONS: dict[str, int] = {
    name: 1 for names in (Aggregate, Correction, Summary) for name in get_args(names)
} | {
    # Version 1 leaves rearrangements with equal aggregates tied, which can hide a clear difference.
    "iqm": 2,
    "median": 2,
    # Version 1 gives the chance of a higher score, even where lower is better.
    "probability-of-improvement": 2,
    # Version 1 tests a margin as if the runs that never arrived had arrived.
    "steps-to": 2,
    # Version 1 gives the tests against a margin an alpha of their own, withholds no verdict where
    # `worst` beats a finished run, and counts a NaN at any step.
    "verdicts": 2,
}


def versions_of(methods: Iterable[str]) -> dict[str, int]:
    """Today's version of these tests, aggregates, summaries and corrections, and of verdicts."""
    names = sorted({*methods, "verdicts"})
    return {name: METHOD_VERSIONS.get(name) or TESTS[name].version for name in names}


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A claim about treatment minus control, in the units of the aggregate."""

    direction: Direction
    test: str = "sign-flip"
    smallest_effect: float | None = None
    aggregate: Aggregate = "mean"
    interval: Interval = "default"
    one_sided: bool = False
    #: Which way the metric is good.
    better: Better | None = None
    #: The lowest and the highest score that an arm can have on one seed.
    bounds: tuple[float, float] | None = None
    #: Of the methods, as registered; one that is not named is at 1. None for today's.
    versions: Mapping[str, int] | None = field(default=None, hash=False)

    def version(self, method: str) -> int:
        return (versions_of([method]) if self.versions is None else self.versions).get(method, 1)

    def difference_bounds(self, value: float | None) -> tuple[float, float]:
        """Of one seed's difference from another arm, or from `value`."""
        assert self.bounds is not None
        low, high = self.bounds
        return (low - high, high - low) if value is None else (low - value, high - value)

    @property
    def turns_scores(self) -> bool:
        """Whether the aggregate is that of the negated scores."""
        is_chance = self.aggregate == "probability-of-improvement"
        return is_chance and self.better == "lower" and self.version(self.aggregate) > 1

    @property
    def good(self) -> Better | None:
        """Which way the estimate is good."""
        if self.aggregate == "optimality-gap":
            return "lower"
        return "higher" if self.turns_scores else self.better

    @property
    def method(self) -> "Test":
        return TESTS[self.test]

    @property
    def paired(self) -> bool:
        return self.method.paired

    @property
    def side(self) -> int:
        """1 if the claim is that the estimate is above its bound, −1 if below, 0 if neither."""
        if self.direction == "non-inferior":
            return -1 if self.good == "lower" else 1
        return {"higher": 1, "lower": -1}.get(self.direction, 0)

    @property
    def tails(self) -> int:
        """Between how many tails alpha is divided."""
        return 1 if self.one_sided or self.direction == "equivalent" else 2


def objection(claim: Claim, *, against_value: bool, tasks: int) -> str | None:
    """Why the claim cannot be tested as it stands, with the fix; None if it can."""
    for name, valid in {
        "direction": get_args(Direction),
        "test": TESTS.names(),
        "aggregate": get_args(Aggregate),
        "interval": get_args(Interval),
    }.items():
        if (given := getattr(claim, name)) not in valid:
            return f'There is no {name} "{given}". {choices(given, valid, f"{name}s")}'
    margin, is_mean = claim.smallest_effect, claim.aggregate == "mean"
    problems = [
        (
            claim.better not in (None, *get_args(Better)),
            'better must be "higher" or "lower".',
        ),
        (
            margin is not None and not 0 < margin < math.inf,
            "smallest_effect must be a number above zero. It is a size: direction gives the sign.",
        ),
        (
            claim.direction in ("equivalent", "non-inferior") and margin is None,
            f'The direction "{claim.direction}" needs smallest_effect: '
            "the smallest difference that would matter.",
        ),
        (
            claim.direction == "non-inferior" and claim.better is None,
            'The direction "non-inferior" needs to know which way the metric is good. '
            'Set better to "higher" or "lower".',
        ),
        (
            claim.one_sided and claim.direction in ("different", "equivalent"),
            f'The direction "{claim.direction}" has two sides. Remove one_sided, '
            'or use "higher", "lower" or "non-inferior".',
        ),
        (
            claim.method.needs_bounds and claim.bounds is None,
            f'The test "{claim.test}" needs bounds: the lowest and the highest score that a run '
            "can have, known before the runs.",
        ),
        (
            claim.turns_scores and claim.direction == "lower",
            "The probability of improvement is the chance of a better score, so an arm with lower "
            'scores has a higher one. Use the direction "higher", or swap the arms.',
        ),
        (
            against_value and not claim.paired,
            f'The test "{claim.test}" needs two arms. Against a value, '
            'use "sign-flip", "paired-t" or "bounded".',
        ),
        (
            against_value and not is_mean,
            f'The aggregate "{claim.aggregate}" is tested between two arms. '
            'Against a value, use "mean".',
        ),
        (
            not claim.method.randomised and not is_mean,
            f'The test "{claim.test}" compares means. For the aggregate "{claim.aggregate}", '
            'use "sign-flip" or "permutation".',
        ),
        (
            claim.interval == "t" and not is_mean,
            f'The t interval is for means. For the aggregate "{claim.aggregate}", '
            'use "default" or "percentile".',
        ),
        (
            claim.aggregate == "median" and tasks < 2,
            'The aggregate "median" is the median of the tasks\' means, so it needs several '
            'tasks. For a robust centre of one task\'s runs, use "iqm".',
        ),
        (
            claim.aggregate == "optimality-gap" and claim.better == "lower",
            'The aggregate "optimality-gap" is the shortfall from a score of 1, so higher scores '
            'must be better. Use "mean" or "iqm".',
        ),
        (
            claim.aggregate == "probability-of-improvement" and (margin or 0) >= 0.5,
            "For the probability of improvement, smallest_effect is a distance from one half. "
            "Give a number below 0.5.",
        ),
    ]
    return next((text for applies, text in problems if applies), None)


def max_t_objection(claim: Claim) -> str | None:
    """Why the correction "max-t" cannot take this claim; None if it can."""
    if (claim.test, claim.aggregate, claim.interval) == ("sign-flip", "mean", "default"):
        return None
    return (
        'The correction "max-t" flips the signs of all seeds\' differences together, so it needs '
        'the test "sign-flip" of the mean, with the default interval. Otherwise use "holm".'
    )


def smallest_p(claim: Claim, n: int, m: int | None = None, value: float | None = None) -> float:
    """The least p that the claim's test can give, whatever the data.

    The treatment has `n` seeds. The control has `m`, by default as many, or is `value`.
    """
    return claim.method.smallest_p(claim, n, m or n, value)


def seeds_to_reach(claim: Claim, alpha: float, value: float | None = None) -> int | None:
    """The fewest seeds an arm with which the test can give a p of `alpha`, up to 10,000."""
    return next((n for n in range(2, 10_001) if smallest_p(claim, n, n, value) <= alpha), None)
