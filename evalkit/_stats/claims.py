"""What a hypothesis claims, and how it is to be tested. Plans import this, so it stays light."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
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
Verdict = Literal["supported", "contradicted", "negligible", "inconclusive"]
#: What a result is about: the plain quantity, or the one with scores held to the range seen.
HoldsFor = Literal["all-runs", "observed-range"]
Better = Literal["higher", "lower"]
#: Which tasks a claim covers. Scores on items are always about "similar-items".
Over = Literal["these-tasks", "similar-tasks"]

TESTS: "Registry[Test]" = Registry(
    "test",
    "tests",
    {
        "robust": "evalkit._stats.robust:ROBUST",
        "robust-unpaired": "evalkit._stats.robust:ROBUST_UNPAIRED",
        "sign-flip": "evalkit._stats.sign_flip:SIGN_FLIP",
        "permutation": "evalkit._stats.permutation:PERMUTATION",
        "paired-t": "evalkit._stats.student:PAIRED_T",
        "welch-t": "evalkit._stats.student:WELCH_T",
        "bounded": "evalkit._stats.bounded:BOUNDED",
        "bounded-unpaired": "evalkit._stats.bounded:BOUNDED_UNPAIRED",
    },
    plug_ins=False,
)

#: The test of a hypothesis that names none. Plans and the public calls resolve it to a name.
DEFAULT_TEST = "robust"
#: With this many agents, those unseen are under a quarter of all, and cannot move an IQM far.
AGENTS_FOR_IQM = 13
#: With fewer tasks or clusters than this, no verdict is given about others like them.
FEWEST_TASKS = 6

#: Locks record these, and each test's own version. Raise one when a correction could give another
#: number from the same data: findings of studies that registered an earlier one then say so.
METHOD_VERSIONS: dict[str, int] = {
    name: 1 for names in (Aggregate, Correction, Summary) for name in get_args(names)
} | dict.fromkeys(["iqm", "median", "probability-of-improvement", "steps-to", "verdicts"], 2)
METHOD_VERSIONS["range-bound"] = 1


def versions_of(methods: Iterable[str]) -> dict[str, int]:
    """Return today's version of these methods, and of the verdict rule."""
    names = sorted({*methods, "verdicts"})
    return {name: METHOD_VERSIONS.get(name) or TESTS[name].version for name in names}


def resolve_test(asked: str | None, *, shared_seeds: bool) -> str:
    """Return the name of the test to run on arms that do, or do not, share their seeds."""
    test = TESTS[asked or DEFAULT_TEST]
    if not shared_seeds and (asked is None or test.follows_pairing):
        return test.unpaired_form
    return asked or DEFAULT_TEST


def tests_that(capability: str) -> str:
    """List, for a message, the tests that declare this capability of `Test`."""
    *first, last = (f'"{name}"' for name in TESTS.names() if getattr(TESTS[name], capability))
    return f"{', '.join(first)} or {last}" if first else last


def margin_needs(claim: "Claim") -> str:
    """Say what a claim that cannot show a margin lacks, and how to supply it."""
    remedy = "Give the metric's bounds: the lowest and the highest possible score. Or use"
    return (
        "a few unseen runs could move it by any amount. "
        f'{"Use" if claim.aggregate == "median" else remedy} the aggregate "iqm".'
    )


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A claim about treatment minus control, in the units of the aggregate."""

    direction: Direction
    test: str = DEFAULT_TEST
    smallest_effect: float | None = None
    aggregate: Aggregate = "mean"
    interval: Interval = "default"
    one_sided: bool = False
    #: Which way the metric is good.
    better: Better | None = None
    #: The lowest and the highest score that an arm can have on one seed.
    bounds: tuple[float, float] | None = None
    #: How many separately trained agents stand behind one seed of an arm.
    agents_per_seed: int = 1
    #: For a scope beyond these tasks, `bounds` are those of one task's or one cluster's score.
    over: Over | Literal["similar-items"] = "these-tasks"

    @property
    def can_show_margin(self) -> bool:
        """Whether its test could show a difference to be within a margin, given enough seeds."""
        if not self.method.robust or self.aggregate in ("iqm", "probability-of-improvement"):
            return True
        return self.bounds is not None and self.aggregate != "median"

    def difference_bounds(self, value: float | None) -> tuple[float, float]:
        """Return the bounds of one seed's difference from another arm, or from `value`."""
        assert self.bounds is not None
        low, high = self.bounds
        return (low - high, high - low) if value is None else (low - value, high - value)

    @property
    def negates_scores(self) -> bool:
        """Whether scores are negated, so that a probability of improvement is of being better."""
        return self.aggregate == "probability-of-improvement" and self.better == "lower"

    @property
    def good(self) -> Better | None:
        """Which way the estimate is good."""
        if self.aggregate == "optimality-gap":
            return "lower"
        return "higher" if self.negates_scores else self.better

    @property
    def method(self) -> "Test":
        return TESTS[self.test]

    @property
    def paired(self) -> bool:
        return self.method.paired

    @property
    def flips_signs_of_mean(self) -> bool:
        """Whether max-T, and a look after every seed, can take the place of its test."""
        asked = self.aggregate, self.interval, self.over
        return self.method.flips_signs and asked == ("mean", "default", "these-tasks")

    @property
    def needs_margin(self) -> bool:
        """Whether it claims that a difference stays within `smallest_effect`."""
        return self.direction in ("equivalent", "non-inferior")

    @property
    def null(self) -> float:
        """The difference that a directed claim is tested against."""
        if self.direction == "non-inferior":
            return -self.side * (self.smallest_effect or 0.0)
        return 0.0

    @property
    def side(self) -> int:
        """1 if the claim is that the estimate is above its bound, −1 if below, 0 if neither."""
        if self.direction == "non-inferior":
            return -1 if self.good == "lower" else 1
        return {"higher": 1, "lower": -1}.get(self.direction, 0)

    @property
    def tails(self) -> int:
        """The number of tails that share alpha."""
        return 1 if self.one_sided or self.direction == "equivalent" else 2


def validate_claim(
    claim: Claim, *, against_value: bool, tasks: int, is_new: bool = True
) -> str | None:
    """Return why the claim cannot be tested, with the fix, or None if it can.

    A claim that `is_new` is refused too where it is probably the opposite of what was meant.
    """
    for name, valid in {
        "direction": get_args(Direction),
        "test": TESTS.names(),
        "aggregate": get_args(Aggregate),
        "interval": get_args(Interval),
    }.items():
        if (given := getattr(claim, name)) not in valid:
            return f'There is no {name} "{given}". {choices(given, valid, f"{name}s")}'
    margin, is_mean = claim.smallest_effect, claim.aggregate == "mean"
    sampled = "items" if claim.over == "similar-items" else "tasks like these"
    problems = [
        (
            claim.over != "these-tasks"
            and not (claim.method.robust and is_mean and claim.interval == "default"),
            f"A claim about {sampled} is about the mean, and has its own test and interval. Leave "
            "out test, aggregate and interval.",
        ),
        (
            claim.over == "similar-tasks" and tasks < 2,
            'A claim over "similar-tasks" needs results on several tasks.',
        ),
        (
            claim.better not in (None, *get_args(Better)),
            'better must be "higher" or "lower".',
        ),
        (
            margin is not None and not 0 < margin < math.inf,
            "smallest_effect must be a number above zero. It is a size: direction gives the sign.",
        ),
        (
            claim.needs_margin and margin is None,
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
            claim.negates_scores and claim.direction == "lower" and is_new,
            "The probability of improvement is the chance of a better score, so an arm with lower "
            'scores has a higher one. Use the direction "higher", or swap the arms.',
        ),
        (
            against_value and not claim.paired,
            f'The test "{claim.test}" needs two arms. Against a value, use {tests_that("paired")}.',
        ),
        (
            against_value and not is_mean,
            f'The aggregate "{claim.aggregate}" is tested between two arms. '
            'Against a value, use "mean".',
        ),
        (
            not claim.method.randomised and not is_mean,
            f'The test "{claim.test}" compares means. For the aggregate "{claim.aggregate}", '
            f"use {tests_that('randomised')}.",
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


def validate_max_t(claim: Claim) -> str | None:
    """Return why the correction "max-t" cannot take this claim, or None if it can."""
    if claim.flips_signs_of_mean:
        return None
    return (
        'The correction "max-t" flips the signs of all seeds\' differences together, so it needs '
        f"the test {tests_that('flips_signs')} of the mean on these tasks, with the default "
        'interval. Otherwise use "holm".'
    )


def smallest_p(claim: Claim, n: int, m: int | None = None, value: float | None = None) -> float:
    """The least p that the claim's test can give, whatever the data.

    The treatment has `n` seeds. The control has `m`, by default as many, or is `value`.
    """
    return claim.method.smallest_p(claim, n, m or n, value)


def seeds_to_reach(claim: Claim, alpha: float, value: float | None = None) -> int | None:
    """The fewest seeds an arm with which the test can give a p of `alpha`, up to 10,000."""
    return next((n for n in range(2, 10_001) if smallest_p(claim, n, n, value) <= alpha), None)
