"""The lock: a plan as written and as resolved, with its seeds and all that it pins."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from evalkit._plan.pinned import Pins
from evalkit._plan.schema import Plan, Recipe
from evalkit._plan.stopping import StoppingRule, stopping_rule
from evalkit._store.files import digest
from evalkit._store.sealed import Record, Stored

FORMAT = 1

#: What a plan's digest covers. Seeds are left out, because they can derive from the digest.
DIGESTED = ("plan", "resolved", "files", "versions")


@dataclass(frozen=True)
class Job:
    """One run: a seed of an arm on a task."""

    index: int
    #: Names the run's files. It changes if an amendment changes what the run is.
    key: str
    arm: str
    seed: int
    task: str

    def __str__(self) -> str:
        task = f', task "{self.task}"' if self.task else ""
        return f'arm "{self.arm}"{task}, seed {self.seed}'


class Witnessed(Stored):
    """Another study as it stood: its id, and its ledger's head."""

    study: str
    index: int
    entry: str


class Lock(Stored):
    format: int = FORMAT
    name: str
    digest: str
    seeds: list[int]
    spares: list[int]
    seed_origin: Literal["drawn", "chosen", "time-stamp"]
    #: As written. `resolved` stays plain data too, so that its digest outlives the schema.
    plan: Record
    resolved: Record
    files: Pins
    versions: dict[str, int]
    evalkit: str
    git: Record | None
    #: The RFC 3161 reply for the first digest, in base64.
    timestamp: str | None
    #: The workspace at the time: each other study's ledger head, and the seed declarations.
    studies: dict[str, Witnessed]
    declarations: list[str]

    @cached_property
    def design(self) -> Plan:
        return Plan.model_validate(self.resolved)

    @cached_property
    def stopping(self) -> StoppingRule:
        return stopping_rule(self.design)

    @property
    def is_whole(self) -> bool:
        """Whether the lock has all that its plan names. Raises `LookupError` for some gaps."""
        plan = self.design
        return (
            bool(self.jobs)
            and len(self.seeds) == plan.seeds.size
            and all(metric.measure in plan.series for metric in plan.metrics.values())
            and all(
                h.metric in plan.metrics
                and plan.arms.keys() >= set(h.arms)
                and plan.tasks.keys() >= set(h.tasks)
                for h in plan.hypotheses.values()
            )
        )

    @property
    def all_seeds(self) -> list[int]:
        return self.seeds + self.spares

    @cached_property
    def jobs(self) -> list[Job]:
        """Seed by seed, spares last, so that whole pairs finish early."""
        plan = self.design
        stems = {
            (arm, task): (_slug(f"{arm} {task}"), digest(self.run_content(arm, task))[:8])
            for task in plan.task_names
            for arm in plan.arms
        }
        cells = ((seed, *cell) for seed in self.all_seeds for cell in stems.items())
        return [
            Job(index, f"{slug}-{seed}-{content}", arm, seed, task)
            for index, (seed, (arm, task), (slug, content)) in enumerate(cells)
        ]

    def recipe(self, job: Job) -> Recipe:
        return self.design.recipes[job.arm][job.task]

    def pins(self, recipe: Recipe) -> Pins:
        """The pinned files that a run depends on."""
        players = self.design.players_of(recipe).values()
        patterns = [*recipe.files, *(pattern for agent in players for pattern in agent.files)]
        return {pattern: self.files[pattern] for pattern in patterns}

    @property
    def run_series(self) -> Record:
        """The measures that are taken as a run trains."""
        return {key: one for key, one in self.resolved["series"].items() if one["built_in"]}

    def run_content(self, arm: str, task: str) -> Record:
        """All that decides a run's rows, apart from its seed."""
        recipe = self.design.recipes[arm][task]
        players = self.design.players_of(recipe)
        series = self.run_series
        parts = {f"game {self.design.game}", f"trainer {recipe.algorithm}"}
        parts |= {f"measure {one['measure']}" for one in series.values()}
        parts |= {f"player {agent.player}" for agent in players.values()}
        return {
            "arm": arm,
            "task": task,
            "recipe": self.resolved["recipes"][arm][task],
            "series": series,
            "players": {name: self.resolved["players"][name] for name in players},
            "files": self.pins(recipe),
            "versions": {name: self.versions[name] for name in parts & self.versions.keys()},
        }

    def touches(self, other: "Lock") -> list[str]:
        """The hypotheses that are not the same in the two locks."""
        ours, theirs = self.design.hypotheses, other.design.hypotheses
        touched = [
            name
            for name in theirs | ours
            if name not in ours.keys() & theirs.keys()
            or self._hypothesis_content(name) != other._hypothesis_content(name)
        ]
        # When a sequential study stops depends on all its hypotheses together.
        return list(theirs | ours) if touched and len(self.stopping.looks) > 1 else touched

    def _hypothesis_content(self, name: str) -> Record:
        """All that decides a hypothesis's verdict."""
        hypothesis, plan = self.design.hypotheses[name], self.design
        tasks = hypothesis.tasks or plan.task_names
        return {
            "hypothesis": hypothesis,
            "metric": plan.metrics[hypothesis.metric].model_dump(exclude={"label"}),
            "runs": {
                (arm, task): self.run_content(arm, task)
                for arm in hypothesis.arms
                for task in tasks
            },
            "tasks": [plan.tasks.get(task) for task in sorted(tasks)],
            "seeds": (self.seeds, self.spares),
            "rules": (plan.kind, plan.analysis, plan.sequential),
            "failures": plan.failures.model_dump(exclude={"retries"}),
        }

    def question(self, name: str) -> str:
        """Equal for hypotheses that compare the same set-ups on the same measure, whatever the
        names, the length, the summary, the direction or the state of the pinned files."""
        hypothesis, plan = self.design.hypotheses[name], self.design
        series = plan.series[plan.metrics[hypothesis.metric].measure]
        tasks = hypothesis.tasks or plan.task_names
        arms = [sorted(digest(self._setup(arm, task)) for task in tasks) for arm in hypothesis.arms]
        return digest([plan.game, series.measure, series.opponent, sorted(arms)])

    def _setup(self, arm: str, task: str) -> Any:
        recipe = self.design.recipes[arm][task]
        if recipe.player is not None:
            return self.design.players[recipe.player].model_dump(exclude={"files"})
        if recipe.own is None:
            length = (recipe.step_unit, "checkpoint_every")
            return recipe.algorithm, {k: v for k, v in recipe.settings.items() if k not in length}
        command = [part.replace("{arm}", arm) for part in recipe.own.command or ["{arm}"]]
        return command, recipe.own.function, recipe.own.params, task

    def arena_file(self, seed: int) -> str:
        """Where the round robin on one seed is logged, within the study's results."""
        arms = {arm: self.run_content(arm, "") for arm in self.design.arms}
        return f"arena/{seed}-{digest([self.resolved['arena'], arms])[:8]}.parquet"


def _slug(name: str) -> str:
    """A part of a file name that is the same on every system."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:40].strip("-") or "arm"
