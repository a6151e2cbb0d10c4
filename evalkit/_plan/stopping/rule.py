"""The base class of stopping rules, which is itself the fixed design: one look, at the end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit._plan.schema import Plan
from evalkit._text import Message

if TYPE_CHECKING:
    from evalkit._analysis.comparisons import Comparison, StagedTest
    from evalkit._analysis.records import Finding


@dataclass(frozen=True)
class Look:
    """All the data that a study has at one look."""

    comparisons: Sequence["Comparison"]
    #: In the order in which the plan runs them, so that every earlier look can be taken again.
    seeds: Sequence[int]
    #: Whether intervals and notes may be left out, as when deciding whether to stop.
    verdicts_only: bool = False


class StoppingRule:
    """A rule keeps no state: what it decides follows from the plan and the data."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def looks(self) -> list[int]:
        """The numbers of seeds after which the study may end, rising."""
        return [self.plan.seeds.size]

    @property
    def levels(self) -> dict[int, float]:
        """The level before correction, at each look where every test must be able to reject."""
        return {self.plan.seeds.size: self.plan.analysis.alpha}

    def errors(self) -> Iterator[tuple[str, str]]:
        """What is wrong with the rule's table in the plan: the key, and the text."""
        return iter(())

    def test(self, look: Look) -> list["Finding"]:
        """The registered findings, with the error held over all the looks."""
        return self._test_family(look, self.levels[len(look.seeds)])

    def _test_family(
        self, look: Look, alpha: float, staged: "StagedTest | None" = None
    ) -> list["Finding"]:
        from evalkit._analysis.comparisons import test_family

        return test_family(
            look.comparisons,
            alpha=alpha,
            correction=self.plan.analysis.correction,
            family_size=len(self.plan.hypotheses),
            staged=staged,
            verdicts_only=look.verdicts_only,
        )

    def stops(self, findings: Sequence["Finding"]) -> bool:
        """Whether an early look ends the study."""
        return sum(f.verdict != "inconclusive" for f in findings) == len(self.plan.hypotheses)

    def notes(self, seeds: int) -> Iterator[Message]:
        """What the reader of a study that ended with this many seeds must know."""
        return iter(())

    def __str__(self) -> str:
        """The rule, as a preregistration states it."""
        return "The study ends when every run has."
