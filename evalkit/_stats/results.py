"""What the public statistical functions return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from evalkit._stats.checks import Floats, probability, warn_if_few

if TYPE_CHECKING:
    import pandas as pd


class Bounds(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Significance:
    """A test of a mean difference."""

    #: The mean difference.
    statistic: float
    pvalue: float
    alternative: str
    method: str
    n: int
    #: Cohen's d: over the differences' standard deviation if paired, else over the pooled one.
    effect_size: float | None
    _invert: Callable[[float], Bounds] = field(repr=False, compare=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Bounds:
        """The differences that the two-sided test does not reject. An end may be infinite."""
        warn_if_few(self.n)
        return self._invert(1 - probability(confidence_level, "confidence_level"))

    def to_frame(self) -> "pd.DataFrame":
        return _frame({key: [value] for key, value in vars(self).items() if key != "_invert"})

    def __repr__(self) -> str:
        return (
            f"difference {self.statistic:.4g}, p = {self.pvalue:.3g} "
            f"({self.method}, {self.alternative}, n = {self.n})"
        )


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A statistic with its confidence interval."""

    estimate: float
    low: float
    high: float
    confidence_level: float
    method: str
    #: "all-runs", or "observed-range" if runs beyond those seen could move the statistic further.
    holds_for: str = "observed-range"

    def to_frame(self) -> "pd.DataFrame":
        return _frame({key: [value] for key, value in vars(self).items()})

    def __repr__(self) -> str:
        return (
            f"{self.estimate:.4g} ({100 * self.confidence_level:g}% interval "
            f"{self.low:.4g} to {self.high:.4g}, {self.method}, for {_scope(self.holds_for)})"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Band:
    """A curve with an interval at each point."""

    #: Steps, thresholds, or positions 0, 1, 2, … where there are neither.
    x: Floats
    estimate: Floats
    low: Floats
    high: Floats
    confidence_level: float
    method: str
    #: "all-runs", or "observed-range" if runs beyond those seen could move the statistic further.
    holds_for: str = "observed-range"

    def to_frame(self) -> "pd.DataFrame":
        return _frame({key: getattr(self, key) for key in ("x", "estimate", "low", "high")})

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.to_frame().to_string(index=False, max_rows=20)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._caption()}</p>{self.to_frame().to_html(index=False, max_rows=20)}"

    def _caption(self) -> str:
        return (
            f"{100 * self.confidence_level:g}% band ({self.method}, for {_scope(self.holds_for)})"
        )


def _scope(holds_for: str) -> str:
    return "all runs" if holds_for == "all-runs" else "the observed range"


def _frame(columns: dict) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
