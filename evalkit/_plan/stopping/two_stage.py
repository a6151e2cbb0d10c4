"""One look at the planned seeds, with some of alpha kept for seeds that are added afterwards."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evalkit._plan.schema import Plan
from evalkit._plan.stopping.rule import Look, StoppingRule
from evalkit._text import Message, message

if TYPE_CHECKING:
    from evalkit._analysis.records import Finding
    from evalkit._stats.effects import Effect, Tests
    from evalkit._stats.inference import TestResult


class TwoStage(StoppingRule):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert plan.extension is not None
        self._first, self._alpha = plan.extension.first_alpha, plan.analysis.alpha
        self._planned = plan.seeds.size

    @property
    def levels(self) -> dict[int, float]:
        return {self._planned: self._first}

    def errors(self) -> Iterator[tuple[str, str]]:
        if not self._first < self._alpha:
            yield (
                "first_alpha",
                f"first_alpha must be below alpha, {self._alpha:g}, so that some is left for the "
                f"added seeds. Write first_alpha = {0.8 * self._alpha:.3g}.",
            )
        if any(h and h.unit == "deal" for h in self.plan.hypotheses.values()):
            yield "", "Adding seeds needs hypotheses whose unit is the seed. Remove [extension]."

    def test(self, look: Look) -> list["Finding"]:
        from evalkit._analysis.comparisons import StagedTest

        if len(look.seeds) == self._planned:
            return super().test(look)
        return self._test_family(look, self._alpha, StagedTest("two-stage", look.seeds, self._run))

    def _run(self, effect: "Effect", places: np.ndarray) -> "Tests":
        from evalkit._stats.combination import CombinationTest
        from evalkit._stats.effects import Effect, Tests
        from evalkit._stats.inference import Hull, Tails

        sample = effect.sample
        stages = [
            Effect(sample.rows(rows), self._alpha) if rows.any() else None
            for rows in (places < self._planned, places >= self._planned)
        ]
        is_rank = sample.claim.aggregate == "probability-of-improvement"
        spread = 1.0 if is_rank else float(np.ptp(np.concatenate(sample.by_seed)))

        def combined(test: Callable[[Effect, float], Tails], spread: float) -> "TestResult":
            first, second = (
                partial(test, stage) if stage else lambda null: Tails(1.0, 1.0) for stage in stages
            )
            share = self._first / self._alpha
            return CombinationTest(first, second, share, sample.estimate, spread)

        main = combined(Effect.tails, spread)
        if effect.guard is None:
            return Tests(main, None)
        # One stage may have seen a collapse that the other missed, so all seeds must agree too.
        main = Hull([main, effect.guard])
        if not (effect.bounded or effect.resists_rare_runs):
            return Tests(main, None)
        reach = float(np.ptp(sample.claim.bounds)) if sample.claim.bounds else spread
        return Tests(main, combined(Effect.all_runs_tails, reach))

    def notes(self, seeds: int) -> Iterator[Message]:
        if seeds > self._planned:
            added, level = seeds - self._planned, f"{self._first:g}"
            yield message("stats.extended", planned=self._planned, added=added, level=level)
        else:
            yield message("stats.first_stage", level=f"{self._first:g}", alpha=f"{self._alpha:g}")

    def __str__(self) -> str:
        return (
            f"The planned seeds are tested at {self._first:g}. Fresh seeds may then be added once, "
            f"and the two stages combined by the inverse normal method, at {self._alpha:g}."
        )
