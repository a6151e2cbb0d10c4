"""The lock: a plan as written and as resolved, with its seeds and all that it pins."""

import copy
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalkit._plan.pinned import Pins
from evalkit._plan.schema import Plan, RunConfig
from evalkit._plan.stopping import StoppingRule, stopping_rule
from evalkit._store.files import digest
from evalkit._store.sealed import Record, Stored
from evalkit._store.upgrade import upgrade_lock

#: What a plan's digest covers. Seeds are left out, because they can derive from the digest.
DIGESTED = {"plan", "resolved", "files", "versions", "draw"}


@dataclass(frozen=True)
class Job:
    """One run: a seed of an arm on a task."""

    index: int
    #: Names the run's files. It changes if an amendment changes what the run is.
    key: str
    arm: str
    seed: int
    task: str
    #: Of a tuned arm: the number of the trial whose settings it runs. None until they are chosen.
    setting: int | None = None
    #: Whether it is a run of the tuning, on a tuning seed.
    is_trial: bool = False

    def __str__(self) -> str:
        task = f', task "{self.task}"' if self.task else ""
        trial = f", trial {self.setting}" if self.is_trial else ""
        return f'arm "{self.arm}"{task}{trial}, seed {self.seed}'


class StudySnapshot(Stored):
    """Another study as it stood: its id, and its ledger's head."""

    study: str
    index: int
    entry: str
    #: These tell what is lost if that study is deleted. They are "" and None where unknown.
    kind: str
    measures: list[str] | None
    #: The hash of the last entry with a run's result: "" if there was none, None if unknown.
    last_outcome: str | None
    asides: list[str]

    @property
    def had_run(self) -> bool:
        """Whether the study had a result, or may have had one."""
        return self.last_outcome != ""


class Absent(StudySnapshot):
    """A study that had left a trace in the workspace, but whose ledger could not be read."""

    name: str
    study: str = ""
    index: int = -1
    entry: str = ""
    kind: str = ""
    measures: list[str] | None = None
    asides: list[str] = Field(default_factory=list)


class Draw(Stored):
    """With a time-stamp's signature, all that decides the seeds."""

    origin: Literal["chosen", "time-stamp"]
    #: The seeds that the draw had to avoid. None if they were not recorded.
    taken: list[int] | None


class Lock(Stored):
    format: int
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
    studies: dict[str, StudySnapshot]
    declarations: list[str]
    #: Only a time-stamped lock has one.
    draw: Draw | None = None
    absent: list[Absent] = Field(default_factory=list)
    #: The pinned files that are too large for a sealed copy.
    by_hash: list[str] = Field(default_factory=list)
    #: Where a replay showed that changed code gives the same numbers: for the digest of a run's
    #: content, the one that names it in its place.
    same_runs: dict[str, str] = Field(default_factory=dict)
    tuning_seeds: list[int] = Field(default_factory=list)
    _added: list[int] = PrivateAttr(default_factory=list)
    _choices: dict[str, int] = PrivateAttr(default_factory=dict)
    _stored: Record = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _from_stored(cls, stored: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Fill the fields from the upgraded record, and keep the stored one for its digests."""
        if isinstance(stored, cls):
            return stored
        try:
            upgraded = upgrade_lock(stored)
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError("not a lock") from error
        lock = validate(upgraded)
        lock._stored = stored
        return lock

    def record(self) -> Record:
        """Return a copy of the lock's JSON, exactly as it is stored."""
        return copy.deepcopy(self._stored)

    def computed_digest(self) -> str:
        """Return the digest of the stored plan, which equals `digest` unless it was edited."""
        return digest({key: value for key, value in self._stored.items() if key in DIGESTED})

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
            and len(self.tuning_seeds) == (plan.tuning.seeds if plan.tuning else 0)
            and (plan.tuning is None) == (not plan.searches)
            and plan.arms.keys() >= set(plan.searches or ())
            and all(self.recipe(job) for job in self.trials)
            and all(metric.measure in plan.series for metric in plan.metrics.values())
            and all(
                h.metric in plan.metrics
                and plan.arms.keys() >= set(h.arms)
                and plan.tasks.keys() >= set(h.tasks)
                for h in plan.hypotheses.values()
            )
        )

    @property
    def planned_seeds(self) -> list[int]:
        return self.seeds + self.spares

    @property
    def added(self) -> list[int]:
        """The seeds of an extension. The ledger holds them, and the stored lock does not."""
        return self._added

    @property
    def all_seeds(self) -> list[int]:
        """Those of the confirmation."""
        return self.planned_seeds + self.added

    @property
    def held_seeds(self) -> list[int]:
        return self.all_seeds + self.tuning_seeds

    def extended(self, seeds: list[int]) -> "Lock":
        """A copy that has these seeds too, if its plan allows for an extension."""
        if not (seeds and self.design.extension):
            return self
        lock = self._copy()
        lock._added = [seed for seed in seeds if seed not in self.planned_seeds]
        return lock

    def tuned(self, choices: Mapping[str, int]) -> "Lock":
        """A copy that knows the chosen trials, which the ledger holds by `run_id`."""
        if not (choices and self.design.tuning):
            return self
        lock = self._copy()
        lock._choices = dict(choices)
        return lock

    def _copy(self) -> "Lock":
        lock = Lock.model_validate(self._stored)
        lock._added, lock._choices = self._added, self._choices
        return lock

    def chosen(self, arm: str, task: str) -> int | None:
        """The number of the trial that won; None before that, and for an arm that is not tuned."""
        return self._choices.get(self.run_id(arm, task)) if self.design.trials(arm) else None

    @cached_property
    def unchosen(self) -> list[tuple[str, str]]:
        """The arms and tasks that await their settings. While any does, only trials may run."""
        return [c for c in self.cells if self.design.trials(c[0]) and self.chosen(*c) is None]

    @property
    def cells(self) -> list[tuple[str, str]]:
        """Each arm on each task."""
        return [(arm, task) for task in self.design.task_names for arm in self.design.arms]

    @cached_property
    def jobs(self) -> list[Job]:
        """Any trials. Then seed by seed, spares and added seeds last, so that whole pairs finish
        early. A key holds the choice of settings, so no run can be counted under another."""
        stems = {}
        for cell in self.cells:
            content, setting = self.run_id(*cell), self.chosen(*cell)
            content = content if setting is None else digest([content, setting])
            stems[cell] = _slug(" ".join(cell)), content[:8], setting
        cells = ((seed, *cell) for seed in self.all_seeds for cell in stems.items())
        return self.trials + [
            Job(index, f"{slug}-{seed}-{content}", arm, seed, task, setting)
            for index, (seed, (arm, task), (slug, content, setting)) in enumerate(
                cells, len(self.trials)
            )
        ]

    @cached_property
    def trials(self) -> list[Job]:
        """The runs of the tuning."""
        jobs: list[Job] = []
        for seed in self.tuning_seeds:
            for arm, task in self.cells:
                slug, content = _slug(f"{arm} {task}"), self.run_id(arm, task)[:8]
                for trial in range(len(self.design.trials(arm))):
                    key = f"{slug}-trial-{trial}-{seed}-{content}"
                    jobs.append(Job(len(jobs), key, arm, seed, task, trial, is_trial=True))
        return jobs

    def recipe(self, job: Job) -> RunConfig:
        if job.setting is None:
            return self.design.recipes[job.arm][job.task]
        return self.design.trials(job.arm)[job.setting].recipes[job.task]

    def pins(self, recipe: RunConfig) -> Pins:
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
            **self._searches.get(arm, {}),
        }

    @cached_property
    def _searches(self) -> dict[str, Record]:
        """For each tuned arm, all else that decides its choice: the rule, and every task's code."""
        return {
            arm: {
                "search": self._search_rules[arm],
                "search_files": digest([self.pins(r) for r in self.design.recipes[arm].values()]),
            }
            for arm in self._search_rules
        }

    @cached_property
    def _search_rules(self) -> dict[str, str]:
        """From the plan as it is stored, so that the digests outlive the schema."""
        if (tuning := self.resolved.get("tuning")) is None:
            return {}
        metric = self.resolved["metrics"][tuning["metric"]]
        rule = [
            _without(tuning, "metric", "trials"),
            _without(metric, "label", "units", "worst", "bounds"),
            self.resolved["tasks"],
            self.tuning_seeds,
        ]

        def tried(trial: Record) -> Record:
            return {
                task: _without(recipe, "files") | {"own": _without(recipe["own"] or {}, "files")}
                for task, recipe in trial["recipes"].items()
            }

        return {
            arm: digest([rule, [tried(trial) for trial in search["trials"]]])
            for arm, search in self.resolved["searches"].items()
        }

    @cached_property
    def _content_digests(self) -> dict[tuple[str, str], str]:
        return {cell: digest(self.run_content(*cell)) for cell in self.cells}

    def content_digest(self, arm: str, task: str) -> str:
        return self._content_digests[arm, task]

    def run_id(self, arm: str, task: str) -> str:
        """Equal in two locks if one's runs serve for the other."""
        return self.same_runs.get(own := self.content_digest(arm, task), own)

    def differs_in_code(self, other: "Lock", arm: str, task: str) -> bool:
        """Whether the two locks' runs differ in pinned files or versions, and in nothing else."""
        if (arm, task) not in other._content_digests:
            return False
        is_same = self.run_id(arm, task) == other.run_id(arm, task)
        return not is_same and self._settings(arm, task) == other._settings(arm, task)

    def _settings(self, arm: str, task: str) -> Record:
        recipe = self.design.recipes[arm][task]
        players = self.design.players_of(recipe)
        return {
            "game": self.design.game,
            "recipe": digest(recipe.model_dump(exclude={"files": True, "own": {"files"}})),
            "series": self.run_series,
            "search": self._search_rules.get(arm),
            "players": {name: one.model_dump(exclude={"files"}) for name, one in players.items()},
        }

    @property
    def substance(self) -> Record:
        """Its kind, its training and its hypotheses: all but its wording and its seeds."""
        contents = {name: self._hypothesis_content(name) for name in self.design.hypotheses}
        return {
            "kind": self.design.kind,
            "runs": {cell: self.run_id(*cell) for cell in self.cells},
            "hypotheses": {name: content | {"seeds": None} for name, content in contents.items()},
            "arena": self.design.arena,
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
                (arm, task): self.run_id(arm, task) for arm in hypothesis.arms for task in tasks
            },
            "tasks": [plan.tasks.get(task) for task in sorted(tasks)],
            "seeds": (self.seeds, self.spares),
            "rules": (plan.kind, plan.analysis, plan.sequential, plan.extension),
            "failures": plan.failures.model_dump(exclude={"retries"}),
        }

    def measure(self, hypothesis: str) -> str:
        """What a hypothesis is about, as widely as can be told: ``GAME/MEASURE``."""
        return self.measure_of(self.design.hypotheses[hypothesis].metric)

    @property
    def measures(self) -> set[str]:
        """Of its hypotheses; of a pilot without any, of its metrics."""
        plan = self.design
        untested = () if plan.hypotheses or plan.kind == "confirmatory" else plan.metrics
        return {*map(self.measure, plan.hypotheses), *map(self.measure_of, untested)}

    def measure_of(self, metric: str) -> str:
        plan = self.design
        series = plan.series[plan.metrics[metric].measure]
        return f"{plan.game or ''}/{series.measure.casefold().replace('/', ' ')}"

    def question(self, hypothesis: str) -> tuple[str, frozenset[str]]:
        """Its measure, and the built-in trainers and players that it compares, whatever their
        settings. Nothing can be told of the user's own, so they all count as one."""
        plan = self.design
        recipes = (
            r for arm in plan.hypotheses[hypothesis].arms for r in plan.recipes[arm].values()
        )
        makers = (plan.players[r.player].player if r.player else r.algorithm for r in recipes)
        names = (re.sub(r"\(.*", "", maker or "") for maker in makers)
        return self.measure(hypothesis), frozenset(
            "" if re.search("[:./]", n) else n for n in names
        )

    def arena_file(self, seed: int) -> str:
        """Where the round robin on one seed is logged, within the study's results."""
        arms = {arm: self.run_content(arm, "") for arm in self.design.arms}
        return f"arena/{seed}-{digest([self.resolved['arena'], arms])[:8]}.parquet"


def _without(table: Record, *keys: str) -> Record:
    return {key: value for key, value in table.items() if key not in keys}


def _slug(name: str) -> str:
    """A part of a file name that is the same on every system."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:40].strip("-") or "arm"
