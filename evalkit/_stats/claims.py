"""What a hypothesis claims, and how it is to be tested. Plans import this, so it stays light."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from evalkit._errors import choices
from evalkit._registry import Registry

if TYPE_CHECKING:
    from evalkit._stats.evidence import Test

Direction = Literal["different", "higher", "lower", "equivalent", "non-inferior"]
Aggregate = Literal["mean", "iqm", "median", "optimality-gap", "probability-of-improvement"]
Interval = Literal["default", "t", "percentile"]
Correction = Literal["holm", "benjamini-hochberg", "none"]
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
    },
    plug_ins=False,
)

#: Locks record these, and each test's own. Raise one if the same data could give another number.
METHOD_VERSIONS: dict[str, int] = {
    name: 1 for names in (Aggregate, Correction, Summary) for name in get_args(names)
}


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
            return -1 if self.better == "lower" or self.aggregate == "optimality-gap" else 1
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
            against_value and not claim.paired,
            f'The test "{claim.test}" needs two arms. Against a value, '
            'use "sign-flip" or "paired-t".',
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


def smallest_p(claim: Claim, n: int) -> float:
    """The least p that the claim's test can give with `n` seeds an arm, whatever the data."""
    count = claim.method.arrangements(n, claim.aggregate == "mean")
    return min(1.0, claim.tails / count)
