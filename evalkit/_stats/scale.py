"""What reference scores and a summary do to a metric's direction and bounds.

`better` and `bounds` are facts about the scores as they are logged. Every other number that a plan
gives is on the normalised scale. Plans import this, so it stays light.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean
from typing import Any

from evalkit._errors import InputError
from evalkit._stats.claims import Better, Claim

#: By task, the scores that count as 0 and as 1.
References = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Scale:
    better: Better | None = None
    summary: str = "final"
    references: References = field(default_factory=dict)
    bounds: Sequence[float] | None = None

    @classmethod
    def checked(cls, bounds: Any = None, **keys: Any) -> "Scale":
        """From a caller's arguments."""
        if bounds is not None:
            ends = list(bounds) if isinstance(bounds, Iterable) else []
            if len(ends) != 2 or not all(isinstance(x, Real) and math.isfinite(x) for x in ends):
                raise InputError(
                    f"bounds is {bounds!r}. Give two finite numbers, such as (0, 500)."
                )
            bounds = float(ends[0]), float(ends[1])
        scale = cls(bounds=bounds, **keys)
        if problem := scale.objection():
            raise InputError(problem[1])
        return scale

    @property
    def is_reversed(self) -> bool:
        return bool(self._reversed)

    @property
    def _reversed(self) -> list[str]:
        """The tasks whose scores the references turn round."""
        return [task for task, (low, high) in self.references.items() if low > high]

    @property
    def of_curve(self) -> Better | None:
        """Which way a normalised curve is good."""
        return "higher" if self._reversed else self.better

    @property
    def of_score(self) -> Better | None:
        """Which way a run's one number is good. Fewer steps to a threshold always are."""
        return "lower" if self.summary == "steps-to" else self.of_curve

    def objection(self) -> tuple[str, str] | None:
        """What is contradictory: the key, and the text."""
        if self.bounds is not None and not self.bounds[0] < self.bounds[1]:
            return "bounds", "bounds are the lowest and the highest possible score, in that order."
        turned, everywhere = self._reversed, len(self._reversed) == len(self.references)
        if turned and self.better == ("higher" if everywhere else "lower"):
            task = turned[0] if everywhere else min(self.references.keys() - set(turned))
            return "better", (
                f'better is "{self.better}", but the reference scores of the task "{task}" say the '
                "opposite: low counts as 0 and high, the good one, as 1. better is about the "
                "scores as logged. Correct it, or swap that task's two reference scores."
            )
        return None

    def _scored(self, value: float, task: str) -> float:
        """A logged value in the units of the runs' scores."""
        if self.summary == "steps-to" or task not in self.references:
            return value
        low, high = self.references[task]
        return (value - low) / (high - low)

    def limits(self, task: str) -> tuple[float, float]:
        """The lowest and the highest score that a run on this task can have."""
        assert self.bounds is not None
        low, high = sorted(self._scored(end, task) for end in self.bounds)
        return low, high

    def claim(self, tasks: Sequence[str], total: float = 1.0, **keys: Any) -> Claim:
        """A claim about the mean score over these tasks. A contrast's sides each weigh `total`."""
        if self.bounds is None:
            return Claim(**keys, better=self.of_score)
        low, high = map(fmean, zip(*map(self.limits, tasks), strict=True))
        return Claim(**keys, better=self.of_score, bounds=(total * low, total * high))
