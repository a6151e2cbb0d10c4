"""Looks at planned numbers of seeds, each at the level that a spending function gives it."""

from collections.abc import Iterator
from functools import cached_property

from evalkit._plan.schema import Plan
from evalkit._plan.stopping.rule import StoppingRule
from evalkit._stats.sequential import thresholds
from evalkit._text import Message, background, message


class GroupSequential(StoppingRule):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert plan.sequential is not None and plan.sequential.looks != "every"
        self._early, self._spending = plan.sequential.looks, plan.sequential.spending

    @property
    def looks(self) -> list[int]:
        return sorted({*self._early, self.plan.seeds.size})

    @cached_property
    def levels(self) -> dict[int, float]:
        plan = self.plan
        spent = thresholds(self.looks, plan.analysis.alpha, self._spending, family_size=plan.family)
        return dict(zip(self.looks, map(float, spent), strict=True))

    def errors(self) -> Iterator[tuple[str, str]]:
        plan = self.plan
        if self._early != sorted(set(self._early)) or self._early[-1] > plan.seeds.size:
            yield "looks", f"The looks are numbers of seeds, rising to at most {plan.seeds.size}."
        if not plan.hypotheses or any(h and h.unit == "deal" for h in plan.hypotheses.values()):
            yield "", "Stopping early needs hypotheses whose unit is the seed."

    def notes(self, seeds: int) -> Iterator[Message]:
        level, alpha = f"{self.levels[seeds]:.3g}", f"{self.plan.analysis.alpha:g}"
        if seeds < self.plan.seeds.size:
            yield message("study.stopped_early", level=level, alpha=alpha)
        else:
            yield background("study.sequential", level=level, alpha=alpha)

    def __str__(self) -> str:
        return (
            f"Looks after {self.looks} seeds, with {self._spending} alpha spending. "
            "The study stops at the first look that decides every hypothesis."
        )
