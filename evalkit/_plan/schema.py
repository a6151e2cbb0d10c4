"""The plan's tables, and the resolved plan that a lock stores.

Stored locks are read through these models for ever. A field added later needs a default that
means what its absence meant.
"""

from __future__ import annotations

import builtins
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
)

from evalkit._analysis.metric import Metric, References
from evalkit._plan.fields import Count, Growing, Step, Text
from evalkit._plan.hypotheses import Analysis, Hypothesis, MetricSpec
from evalkit._readers.formats import LOG_FORMATS, GridRule
from evalkit._settings import Settings
from evalkit._stats.claims import Claim
from evalkit._stats.sequential import Spending
from evalkit._stats.weights import side_total

FORMAT = 1
MOST_SEEDS = 10_000
MOST_RUNS = 100_000
MOST_SEEDS_PER_PROCESS = 1_024
#: Limits on arms × tasks, on their checkpoints together, and on the checkpoints of one run.
MOST_RUN_CONFIGS = 10_000
MOST_STEPS = 5_000_000
MOST_CHECKPOINTS = 10_000
#: The pattern that a trainer or a player gets if the plan gives it no ``files``.
TRACKED = "(what git tracks)"


class Header(Growing):
    format: Literal[1] = 1
    title: Text
    kind: Literal["confirmatory", "pilot", "exploratory"] = "confirmatory"
    game: str | None = None
    #: The study that led to this one.
    follows: str | None = None
    #: For each earlier study on the same measure, why it asked a different question.
    other_questions: dict[str, Text] = Field(default_factory=dict)
    #: The hypothesis that answers the title. A report leads with it.
    primary: str | None = None
    scope: Text | None = None
    notes: Text | None = None


class Seeds(Settings):
    count: Annotated[int, Field(ge=1, le=MOST_SEEDS)] | None = None
    list: (
        Annotated[
            builtins.list[Annotated[int, Field(ge=0, lt=2**32)]],
            Field(min_length=1, max_length=MOST_SEEDS),
        ]
        | None
    ) = None

    @property
    def size(self) -> int:
        return self.count or len(self.list or ())


class Output(Growing):
    later = ("columns", "frame_skip", "tolerance")

    format: Annotated[str, AfterValidator(LOG_FORMATS.checked)] = "table"
    path: str | None = None
    #: How logged steps go onto the plan's: "exact" for a table, "last" for other logs.
    grid: GridRule | None = None
    #: The log's column for each role, where the column's name does not make that clear.
    columns: (
        dict[Literal["step", "game", "measure", "value", "item", "repeat", "cluster"], str] | None
    ) = None
    #: How many of the log's steps make one of the plan's.
    frame_skip: Count | None = None
    #: How many of the plan's steps a log may end before or after the plan's length.
    tolerance: Step | None = None


class Data(Settings):
    """The key of ``[train]`` that holds for the whole plan."""

    data: list[str] = Field(default_factory=list)


class OwnTrainer(Growing):
    """``[train]`` for the user's own trainer."""

    later = ("player", "step_unit", "seeds_per_process", "resume", "grace")

    command: Annotated[list[str], Field(min_length=1)] | None = None
    function: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    #: The function that loads a checkpoint as a player, so that built-in measures can be taken.
    player: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")] | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    files: list[str] = Field(default_factory=list)
    steps: Step | Annotated[list[Step], Field(min_length=1)] | None = None
    checkpoint_every: Count | None = None
    timeout: Annotated[float, Field(gt=0)] | None = None
    output: Output = Output()
    #: What `steps` counts, for reports.
    step_unit: Literal["steps", "frames", "episodes", "iterations", "epochs"] | None = None
    seeds_per_process: Annotated[int, Field(ge=1, le=MOST_SEEDS_PER_PROCESS)] | None = None
    #: Whether a retry is given the output folder of the try before it.
    resume: bool | None = None
    #: The seconds between SIGTERM and SIGKILL.
    grace: Annotated[float, Field(ge=0, le=3_600)] | None = None

    @property
    def length(self) -> int | None:
        """The last step of a run, if the plan fixes it."""
        return self.steps[-1] if isinstance(self.steps, list) else self.steps


class Arm(Settings):
    label: Text | None = None
    player: str | None = None


class Reference(Settings):
    low: float
    high: float


class Task(Settings):
    reference: Reference | None = None


class Agent(Settings):
    player: str
    settings: dict[str, Any] = Field(default_factory=dict)
    files: list[str] = Field(default_factory=list)


class Failures(Settings):
    diverged: Literal["worst-and-omit", "fail", "worst", "spare"] = "worst-and-omit"
    spares: Annotated[int, Field(ge=0, le=MOST_SEEDS)] = 0
    #: How often one `evalkit run` tries again after a crash, a time-out or a kill.
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    #: After this many crashes and time-outs, the run counts as diverged.
    give_up_after: Count | None = None


def _looks(value: Any) -> Any:
    if isinstance(value, str) and value != "every":
        raise ValueError('give numbers of seeds, such as [8, 12], or "every"')
    return value if value == "every" else _LOOKS.validate_python(value, strict=True)


_LOOKS: TypeAdapter[list[int]] = TypeAdapter(
    Annotated[list[Count], Field(min_length=1, max_length=20)]
)


class Sequential(Settings):
    #: Validated by `_looks`, as a union would report one error for each of its members.
    looks: Annotated[list[int] | Literal["every"], BeforeValidator(_looks)]
    spending: Spending = "obrien-fleming"

    @property
    def rule(self) -> str:
        """The name under which this design's stopping rule is registered."""
        return "any-seed" if self.looks == "every" else "group-sequential"


class Extension(Settings):
    #: The level of the planned seeds' test. The rest of alpha is kept for seeds added later.
    first_alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.04


#: How a run is made, which is also the name of its trainer in the runner's registry. With a
#: player, the checkpoints of the user's own trainer are loaded and given built-in measures.
RunKind = Literal["own", "own-with-player", "algorithm", "player"]


class RunConfig(Settings):
    """How one arm is made on one task: by a built-in trainer, by the user's, or as a player."""

    algorithm: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    own: OwnTrainer | None = None
    player: str | None = None
    #: The checkpoints, where the plan fixes them.
    grid: list[int] | None = None
    step_unit: str = "steps"
    #: Patterns of the pinned files.
    files: list[str] = Field(default_factory=list)

    @property
    def length(self) -> int | None:
        """The last step of a run, if the plan fixes it."""
        if self.grid:
            return self.grid[-1]
        return self.own.length if self.own else None

    @property
    def kind(self) -> RunKind:
        if self.own:
            return "own-with-player" if self.own.player else "own"
        return "algorithm" if self.algorithm else "player"


class Tuning(Settings):
    #: The number of seeds for each trial. They are drawn apart from the confirmation's seeds.
    seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS)] = 3
    metric: str
    #: The number of quasi-random trials for each arm. None tries the whole grid.
    trials: Annotated[int, Field(ge=1, le=MOST_RUN_CONFIGS)] | None = None
    per_task: bool = False
    #: After this many crashes and time-outs a trial's run is lost. They count from when another
    #: run of the arm has finished, because until then the trainer itself may be broken.
    give_up_after: Count = 2


class Range(Settings):
    low: float
    high: float
    log: bool = False
    integer: bool = False


#: The values that each tuned setting may take, by its dotted name.
Space = dict[str, Range | list[Any]]


class Trial(Settings):
    settings: dict[str, Any]
    #: The trial's run config on each task.
    recipes: dict[str, RunConfig]


class Search(Settings):
    space: Space
    trials: Annotated[list[Trial], Field(min_length=1)]


class Factor(Settings):
    #: The dotted name of the setting that varies. Without it, each level is a table of settings.
    setting: Annotated[str, Field(min_length=1)] | None = None
    #: Each level's value, by the level's name, in the order written.
    levels: dict[str, Any]


class Crossing(Settings):
    factors: dict[str, Factor]
    #: For each arm, its level of each factor.
    cells: dict[str, dict[str, str]]


class Series(Settings):
    """One value of the results' ``measure`` column."""

    measure: str
    #: False for a column that the user's own trainer writes.
    built_in: bool
    settings: dict[str, Any] = Field(default_factory=dict)
    purpose: Literal["score", "choose"] = "score"

    @property
    def opponent(self) -> str | None:
        return self.settings.get("opponent")


class Plan(Header):
    """A plan with every default filled in. This is what runs."""

    later = ("primary", "extension", "tuning", "searches", "crossing", "data")

    seeds: Seeds
    arms: dict[str, Arm]
    tasks: dict[str, Task]
    #: The run configs by arm, then by task. The task is "" in a plan without tasks.
    recipes: dict[str, dict[str, RunConfig]]
    players: dict[str, Agent]
    #: A metric's `measure` and `chosen_on` are keys of this.
    series: dict[str, Series]
    metrics: dict[str, MetricSpec]
    hypotheses: dict[str, Hypothesis]
    analysis: Analysis
    failures: Failures
    sequential: Sequential | None
    arena: dict[str, Any] | None
    extension: Extension | None = None
    tuning: Tuning | None = None
    #: Each tuned arm's search. Its `recipes` are its first trial's; the lock knows the chosen one.
    searches: dict[str, Search] | None = None
    crossing: Crossing | None = None
    #: Patterns of what every run may read, and what is linked instead of sealed.
    data: list[str] | None = None

    def trials(self, arm: str) -> list[Trial]:
        """Return the settings that are tried for `arm`. The list is empty if it is not tuned."""
        return self.searches[arm].trials if self.searches and arm in self.searches else []

    @property
    def tuned_groups(self) -> list[tuple[str, list[str]]]:
        """Pairs of a tuned arm and a list of tasks for which one setting is chosen."""
        per_task = self.tuning is not None and self.tuning.per_task
        groups = [[task] for task in self.task_names] if per_task else [self.task_names]
        return [(arm, tasks) for arm in self.searches or () for tasks in groups]

    @property
    def references(self) -> References:
        scaled = {name: task.reference for name, task in self.tasks.items() if task}
        return {name: (ends.low, ends.high) for name, ends in scaled.items() if ends}

    def claim(self, hypothesis: Hypothesis, metric: MetricSpec | None = None) -> Claim:
        """What the hypothesis claims of its metric, or of `metric`."""
        keys = {"direction", "test", "one_sided", "smallest_effect", "interval", "aggregate"}
        tasks, total = hypothesis.tasks or self.task_names, side_total(hypothesis.contrast)
        resolved = self.metric(hypothesis.metric, metric)
        one_agent = (metric or self.metrics[hypothesis.metric]).one_agent
        asked = hypothesis.model_dump(include=keys) | {"over": hypothesis.over or "these-tasks"}
        return resolved.claim(tasks, total, agents_per_seed=1 if one_agent else len(tasks), **asked)

    def metric(self, name: str, table: MetricSpec | None = None) -> Metric:
        """Return what the metric `name` means, or what `table` means under that name."""
        table = table or self.metrics[name]
        return table.resolved(self.references if table.measure in self.series else {}, name)

    @property
    def has_items(self) -> bool:
        """Whether its runs are evaluations that log a row for each item."""
        return any(metric and metric.repeats for metric in self.metrics.values())

    @property
    def task_names(self) -> list[str]:
        return list(self.tasks) or [""]

    @property
    def run_configs(self) -> list[RunConfig]:
        return [config for by_task in self.recipes.values() for config in by_task.values()]

    @property
    def own_trainers(self) -> dict[tuple[str, str], OwnTrainer]:
        """The user's own trainer for each arm and task. Empty if the arms are built in."""
        return {
            (arm, task): config.own
            for arm, by_task in self.recipes.items()
            for task, config in by_task.items()
            if config and config.own
        }

    @property
    def family(self) -> int:
        """The number of hypotheses that share alpha."""
        return 1 if self.analysis.correction == "none" else max(len(self.hypotheses), 1)

    @property
    def pinned(self) -> list[str]:
        """The patterns of all files that the plan's trainers and players depend on."""
        parts: list[RunConfig | Agent] = [*self.run_configs, *self.players.values()]
        return sorted({pattern for part in parts for pattern in part.files})

    def players_of(self, config: RunConfig) -> dict[str, Agent]:
        """The players that take part in a run, or in measuring it."""
        names = {config.player, *(series.opponent for series in self.series.values())}
        return {name: agent for name, agent in self.players.items() if name in names}
