"""A look after every seed, by the sequential sign-flip test."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evalkit._plan.stopping.rule import Look, StoppingRule
from evalkit._stats.any_seed import (
    MOST_SEEDS,
    PATHS,
    AnySeed,
    bounded_share,
    first_look,
    range_share,
)
from evalkit._stats.claims import TESTS, tests_that
from evalkit._stats.inference import AtShare, Hull, TestResult
from evalkit._text import Message, background, message

if TYPE_CHECKING:
    from evalkit._analysis.records import Finding
    from evalkit._stats.effects import Effect, Tests


class EverySeed(StoppingRule):
    @property
    def looks(self) -> list[int]:
        planned = self.plan.seeds.size
        return list(range(first_look(planned, self.plan.analysis.alpha), planned + 1))

    def errors(self) -> Iterator[tuple[str, str]]:
        plan, otherwise = self.plan, "Otherwise list the looks, such as [10, 20]."
        if plan.seeds.size > MOST_SEEDS:
            yield "looks", f'looks = "every" takes at most {MOST_SEEDS} seeds. {otherwise}'
        if plan.analysis.alpha / plan.family < 10 / PATHS:
            yield "looks", f'looks = "every" needs alpha of 0.001 or more a hypothesis. {otherwise}'
        if plan.sequential and plan.sequential.spending != "obrien-fleming":
            yield "spending", 'looks = "every" has its own way to spend alpha. Remove "spending".'
        if not plan.hypotheses:
            yield "", "Stopping early needs hypotheses whose unit is the seed."
        usual = {"aggregate": "mean", "interval": "default", "unit": "seed"}
        for name, hypothesis in plan.hypotheses.items():
            if hypothesis and not TESTS[hypothesis.test].flips_signs:
                tests = tests_that("flips_signs")
                yield "looks", f'looks = "every" needs test = {tests} in {name}. {otherwise}'
            for key, value in usual.items() if hypothesis else ():
                if getattr(hypothesis, key) != value:
                    yield "looks", f'looks = "every" needs {key} = "{value}" in {name}. {otherwise}'

    def test(self, look: Look) -> list["Finding"]:
        from evalkit._analysis.comparisons import StagedTest

        # A one-sided test has twice alpha on this two-sided scale, and 5% is left for rounding.
        alpha = self.plan.analysis.alpha
        run = partial(self._run, at_most=2.1 * alpha if look.verdicts_only else None)
        return self._test_family(look, alpha, StagedTest("any-seed", look.seeds, run))

    def _run(self, effect: "Effect", places: np.ndarray, at_most: float | None) -> "Tests":
        from evalkit._stats.effects import Tests

        sample, size = effect.sample, (len(places), self.plan.seeds.size)
        differences = sample.by_seed[0][np.argsort(places)]
        main: TestResult = AnySeed(differences, size[1], sample.context.magnitude, at_most)
        if effect.guard:
            main = Hull([main, AtShare(effect.guard, range_share(*size))])
        return Tests(main, effect.bounded and AtShare(effect.bounded, bounded_share(*size)))

    def notes(self, seeds: int) -> Iterator[Message]:
        yield background("stats.any_seed", planned=self.plan.seeds.size)
        if seeds < self.plan.seeds.size:
            yield message("stats.stopped_at_seed", seeds=seeds)

    def __str__(self) -> str:
        return (
            "A sequential sign-flip test after every seed, which has spent alpha × (n / N)² by "
            "seed n of N. The study stops at the first seed that decides every hypothesis."
        )
