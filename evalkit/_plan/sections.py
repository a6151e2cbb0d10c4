"""The interface through which the games take part in resolving a plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from evalkit._analysis.metric import Metric
from evalkit._plan.errors import PlanErrors
from evalkit._plan.hypotheses import MetricSpec
from evalkit._plan.schema import Agent, Plan, RunConfig, RunKind, Series
from evalkit._plan.source import Place
from evalkit._registry import Registry


class PlanSection(ABC):
    """Resolves the keys of a plan that the core cannot: those that depend on its game.

    An instance serves one plan as written, and adds what is wrong with it to `errors`. Players
    may be checkpoints of the studies in `workspace`. The static methods serve resolved plans.
    """

    def __init__(self, errors: PlanErrors, workspace: Path | None) -> None:
        self.errors, self.workspace = errors, workspace
        #: The players that the plan defines or names, with their defaults filled in.
        self.players: dict[str, Agent] = {}

    @abstractmethod
    def define_player(self, name: str, agent: Agent, place: Place) -> None:
        """Resolve a player and add it to `players`."""

    @abstractmethod
    def use_player(self, name: str, place: Place) -> None:
        """Check the player that an arm or a metric names, and make sure it is in `players`."""

    @abstractmethod
    def algorithm(
        self, name: str, place: Place, parse: Callable[[Any], Any], fits: Callable[[int], bool]
    ) -> RunConfig | None:
        """Return the run config of a built-in algorithm, or None if it has errors.

        `parse` reads the arm's settings into a given model. `fits` checks a number of checkpoints
        against the plan's limits. Both report their own errors.
        """

    @abstractmethod
    def takes_measure(self, measure: str, kinds: Collection[RunKind]) -> bool:
        """Whether `measure` is built in, not a logged column, in a plan with these kinds of run."""

    @abstractmethod
    def metric(
        self, name: str, table: dict[str, Any], series: dict[str, Series]
    ) -> MetricSpec | None:
        """Resolve a metric on a built-in measure, and add what it needs measured to `series`."""

    @abstractmethod
    def arena(self, table: Any) -> dict[str, Any] | None:
        """Return ``[arena]`` with its defaults filled in, or None if it has errors."""

    @staticmethod
    @abstractmethod
    def validate_by_deal(series: Series) -> str | None:
        """Return why a hypothesis on `series` cannot have the deal as its unit, or None."""

    @staticmethod
    @abstractmethod
    def bounds(plan: Plan, series: Series) -> tuple[float, float] | None:
        """Return the lowest and highest value of a built-in series, if they are known."""

    @staticmethod
    @abstractmethod
    def describe(series: Series, metric: Metric) -> Metric:
        """Return the metric with what its built-in series knows, such as the opponent."""

    @staticmethod
    @abstractmethod
    def versions(plan: Plan) -> dict[str, int]:
        """Return the installed versions of the plan's game, trainers, measures and players."""

    @staticmethod
    @abstractmethod
    def seconds(plan: Plan, config: RunConfig) -> float | None:
        """Estimate the time of one run on one core. None means that it is not known."""


_SECTIONS: Registry[type[PlanSection]] = Registry(
    "plan section", "plan sections", {}, plug_ins=False
)


def game_section() -> type[PlanSection]:
    """Import the games' section. Call this only for a plan that uses one of its keys."""
    return _SECTIONS["game"]
