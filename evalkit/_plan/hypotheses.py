"""The plan's tables that say what is measured and tested: metrics, hypotheses and analysis."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from evalkit._analysis.metric import Metric, References, checked_reduction
from evalkit._plan.fields import Count, Growing, Step, Text
from evalkit._settings import Settings
from evalkit._stats.claims import (
    DEFAULT_TEST,
    TESTS,
    Aggregate,
    Correction,
    Direction,
    Interval,
    Over,
    Summary,
    Verdict,
)


class MetricSpec(Growing):
    """A ``[metrics.NAME]`` table, as it is written and stored. `resolved` gives its meaning."""

    later = ("bounds", "references", "percent", "one_agent", "repeats", "chosen_better")

    measure: str
    summary: Summary = "final"
    k: Count | None = None
    step: Step | None = None
    threshold: float | None = None
    #: The measure on which the best checkpoint is chosen.
    chosen_on: str | None = None
    #: Which way that measure is good, if not the same way as this one.
    chosen_better: Literal["higher", "lower"] | None = None
    better: Literal["higher", "lower"] | None = None
    units: str = ""
    label: Text | None = None
    #: What a diverged run counts as, after any normalising.
    worst: float | None = None
    #: The lowest and the highest score that a run can have, as logged.
    bounds: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    #: In place of the tasks' reference scores. "none" states that the tasks share a scale.
    references: Literal["minmax", "none"] | None = None
    #: Whether its values are shares, to be written as percentages. Built-in measures know.
    percent: bool | None = None
    #: Whether a seed's runs on all tasks score one trained agent, and so fail together.
    one_agent: bool | None = None
    #: For a log with a row for each item: how an item's repeats are reduced.
    repeats: Annotated[str, AfterValidator(checked_reduction)] | None = None

    def logged(self, name: str = "") -> Metric:
        """Return the metric that this table describes, before any reference scores scale it."""
        of_passes = (0.0, 1.0) if self.repeats not in (None, "mean") else None
        return Metric(
            name=name,
            measure=self.measure,
            summary=self.summary,
            summary_settings=self.summary_settings,
            units=self.units,
            better=self.better,
            chosen_better=self.chosen_better,
            label=self.label,
            bounds=(self.bounds[0], self.bounds[1]) if self.bounds else of_passes,
            worst=self.worst,
            worst_is_scaled=True,
            shares_scale=self.references == "none",
            is_share=bool(self.percent),
            repeats=self.repeats,
        )

    def resolved(self, references: References, name: str = "") -> Metric:
        """Return the metric, scaled by "minmax" or else by the tasks' `references`."""
        if self.references == "minmax":
            return self.logged(name).scaled_by({}, self.references)
        return self.logged(name).scaled_by(references, "references" if references else None)

    @property
    def summary_settings(self) -> dict[str, Any]:
        return self.model_dump(include={"k", "step", "threshold", "chosen_on"}, exclude_none=True)


class Hypothesis(Growing):
    later = ("contrast", "effect", "where", "over")

    metric: str
    treatment: str | None = None
    control: str | None = None
    value: float | None = None
    direction: Direction = "different"
    test: Annotated[str, AfterValidator(TESTS.checked)] = DEFAULT_TEST
    one_sided: bool = False
    smallest_effect: Annotated[float, Field(gt=0)] | None = None
    interval: Interval = "default"
    aggregate: Aggregate = "mean"
    tasks: list[str] = Field(default_factory=list)
    unit: Literal["seed", "deal"] = "seed"
    statement: Text | None = None
    decisions: dict[Verdict, Text] = Field(default_factory=dict)
    #: A weight for each arm, in place of `treatment` and `control`. An `effect` resolves to one.
    contrast: dict[str, float] | None = None
    effect: Annotated[list[str], Field(min_length=1)] | None = None
    where: dict[str, Any] | None = None
    #: Which tasks the claim covers. By default, the plan's own.
    over: Over | None = None

    @property
    def arms(self) -> list[str]:
        return [*(self.contrast or (a for a in (self.treatment, self.control) if a is not None))]


class Analysis(Settings):
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    correction: Correction = "holm"
