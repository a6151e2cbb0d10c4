"""The lock: a plan as written and as resolved, with its seeds and all that it pins."""

import copy
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalkit._plan.contrasted import contrasted_settings
from evalkit._plan.pinned import Pins, digests
from evalkit._plan.schema import Plan, RunConfig
from evalkit._plan.stopping import StoppingRule, stopping_rule
from evalkit._store.files import digest
from evalkit._store.sealed import Record, Stored
from evalkit._store.upgrade import upgrade_lock

#: What a plan's digest covers. Seeds are left out, because they can derive from the digest.
DIGESTED = {"plan", "resolved", "files", "data", "versions", "draw"}


@dataclass(frozen=True)
class Job:
    """One run: a seed of an arm on a task."""

    index: int
    #: Names the run's files. It changes if an amendment changes what the run is.
    key: str
    arm: str
    seed: int
    task: str
    #: For a tuned arm, the number of the trial whose settings it uses. None until one is chosen.
    setting: int | None = None
    #: Whether it is a run of the tuning, on a tuning seed.
    is_trial: bool = False

    def __str__(self) -> str:
        task = f', task "{self.task}"' if self.task else ""
        trial = f", trial {self.setting}" if self.is_trial else ""
        return f'arm "{self.arm}"{task}{trial}, seed {self.seed}'


class StudySnapshot(Stored):
    """What a lock records of another study in the workspace: its id and its ledger's head."""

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


class AbsentStudy(StudySnapshot):
    """A study that had left a trace in the workspace, but whose ledger could not be read."""

    name: str
    study: str = ""
    index: int = -1
    entry: str = ""
    kind: str = ""
    measures: list[str] | None = None
    asides: list[str] = Field(default_factory=list)


class Draw(Stored):
    """The inputs that, together with a time-stamp's signature, determine a study's seeds."""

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
    #: The plan as written and with its defaults. Both are plain JSON, so no schema alters them.
    plan: Record
    resolved: Record
    files: Pins
    #: The fingerprint of each entry of the plan's ``data``.
    data: dict[str, str] = Field(default_factory=dict)
    #: Whether runs saw only `files` and `data` when the lock was made. It is not stored.
    is_isolated: bool
    versions: dict[str, int]
    evalkit: str
    git: Record | None
    #: The RFC 3161 reply for the first digest, in base64.
    timestamp: str | None
    #: The workspace at the time: each other study's ledger head, and the seed declarations. Only
    #: the studies that differ from the `baseline` are here. `Study.saw` gives them all.
    studies: dict[str, StudySnapshot]
    baseline: str | None = None
    declarations: list[str]
    #: Only a time-stamped lock has one.
    draw: Draw | None = None
    absent: list[AbsentStudy] = Field(default_factory=list)
    #: The pinned files that are too large for a sealed copy.
    by_hash: list[str] = Field(default_factory=list)
    #: Maps the content digest of runs under changed code to the `run_id` of earlier runs, which
    #: a replay showed to give the same numbers.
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
        """Whether the lock has every seed, arm, task and metric that its plan refers to.

        Some gaps raise `LookupError` instead.
        """
        plan = self.design
        return (
            bool(self.jobs)
            and len(self.seeds) == plan.seeds.size
            and len(self.tuning_seeds) == (plan.tuning.seeds if plan.tuning else 0)
            and (plan.tuning is None) == (not plan.searches)
            and plan.arms.keys() >= set(plan.searches or ())
            and all(self.run_config(job) for job in self.trials)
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
        """The planned, spare and added seeds. Tuning seeds are not among them."""
        return self.planned_seeds + self.added

    @property
    def held_seeds(self) -> list[int]:
        """Every seed that the lock reserves, including the tuning seeds."""
        return self.all_seeds + self.tuning_seeds

    def extended(self, seeds: list[int]) -> "Lock":
        """Return a copy whose added seeds are `seeds`, if the plan allows an extension."""
        if seeds == self.added or not self.design.extension:
            return self
        lock = self._copy()
        lock._added = [seed for seed in seeds if seed not in self.planned_seeds]
        return lock

    def tuned(self, choices: Mapping[str, int]) -> "Lock":
        """Return a copy that knows the winning trials. `choices` maps a `run_id` to a trial's
        number.
        """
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
        """Return the winning trial's number, or None if the arm is not tuned or not yet decided."""
        return self._choices.get(self.run_id(arm, task)) if self.design.trials(arm) else None

    @cached_property
    def unchosen(self) -> list[tuple[str, str]]:
        """The tuned arms and tasks with no winning trial yet. While there are any, only trials may
        run.
        """
        return [c for c in self.cells if self.design.trials(c[0]) and self.chosen(*c) is None]

    @property
    def cells(self) -> list[tuple[str, str]]:
        """Every pair of an arm and a task."""
        return [(arm, task) for task in self.design.task_names for arm in self.design.arms]

    @cached_property
    def jobs(self) -> list[Job]:
        """Every run, in order: the tuning trials, then seed by seed, so that whole pairs finish
        early.

        Spare and added seeds come last. A run's key covers its tuned settings, so its result cannot
        be counted under other settings.
        """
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

    def run_config(self, job: Job) -> RunConfig:
        if job.setting is None:
            return self.design.recipes[job.arm][job.task]
        return self.design.trials(job.arm)[job.setting].recipes[job.task]

    def pins(self, config: RunConfig) -> Pins:
        """The pinned files that a run depends on."""
        players = self.design.players_of(config).values()
        patterns = [*config.files, *(pattern for agent in players for pattern in agent.files)]
        return {pattern: self.files[pattern] for pattern in patterns}

    @property
    def run_series(self) -> Record:
        """The measures that are taken as a run trains."""
        return {key: one for key, one in self.resolved["series"].items() if one["built_in"]}

    def run_content(self, arm: str, task: str) -> Record:
        """Return everything but the seed that determines this arm's rows on this task."""
        config = self.design.recipes[arm][task]
        players = self.design.players_of(config)
        series = self.run_series
        parts = {f"game {self.design.game}", f"trainer {config.algorithm}"}
        parts |= {f"measure {one['measure']}" for one in series.values()}
        parts |= {f"player {agent.player}" for agent in players.values()}
        return {
            "arm": arm,
            "task": task,
            "recipe": self.resolved["recipes"][arm][task],
            "series": series,
            "players": {name: self.resolved["players"][name] for name in players},
            "files": self.pins(config),
            "versions": {name: self.versions[name] for name in parts & self.versions.keys()},
            **({"data": self.data} if self.data else {}),
            **self._searches.get(arm, {}),
        }

    @cached_property
    def _searches(self) -> dict[str, Record]:
        """For each tuned arm, digests of its search rule and of its code on every task."""
        return {
            arm: {
                "search": self._search_rules[arm],
                "search_files": digest([self.pins(r) for r in self.design.recipes[arm].values()]),
            }
            for arm in self._search_rules
        }

    @cached_property
    def _search_rules(self) -> dict[str, str]:
        """For each tuned arm, a digest of its trials and of how the winner is chosen.

        It is computed from the stored JSON, so a change to the schema cannot alter it.
        """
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
                task: _without(config, "files") | {"own": _without(config["own"] or {}, "files")}
                for task, config in trial["recipes"].items()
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
        """Return an id for this arm's runs on this task. Locks with the same id can share those
        runs.
        """
        return self.same_runs.get(own := self.content_digest(arm, task), own)

    def differs_in_code(self, other: "Lock", arm: str, task: str) -> bool:
        """Whether the two locks' runs differ only in pinned files, data or versions."""
        if (arm, task) not in other._content_digests:
            return False
        is_same = self.run_id(arm, task) == other.run_id(arm, task)
        return not is_same and self._settings(arm, task) == other._settings(arm, task)

    def only_adds_to(self, other: "Lock", arm: str, task: str) -> bool:
        """Whether the runs get all the files, data and versions that they got under `other`."""
        ours, theirs = (lock.run_content(arm, task) for lock in (self, other))
        return (
            digests(ours["files"]).items() >= digests(theirs["files"]).items()
            and self.data.items() >= other.data.items()
            and ours["versions"] == theirs["versions"]
        )

    def _settings(self, arm: str, task: str) -> Record:
        config = self.design.recipes[arm][task]
        players = self.design.players_of(config)
        return {
            "game": self.design.game,
            "recipe": digest(config.model_dump(exclude={"files": True, "own": {"files"}})),
            "series": self.run_series,
            "search": self._search_rules.get(arm),
            "players": {name: one.model_dump(exclude={"files"}) for name, one in players.items()},
        }

    @property
    def substance(self) -> Record:
        """The plan's kind, training and hypotheses, without its wording or its seeds."""
        contents = {name: self._hypothesis_content(name) for name in self.design.hypotheses}
        return {
            "kind": self.design.kind,
            "runs": {cell: self.run_id(*cell) for cell in self.cells},
            "hypotheses": {name: content | {"seeds": None} for name, content in contents.items()},
            "arena": self.design.arena,
        }

    def touches(self, other: "Lock") -> list[str]:
        """Return the names of the hypotheses that differ between this lock and `other`."""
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
        """Return everything in the lock that the hypothesis's verdict depends on."""
        hypothesis, plan = self.design.hypotheses[name], self.design
        tasks = hypothesis.tasks or plan.task_names
        return {
            "hypothesis": hypothesis.model_copy(update={"tasks": sorted(tasks)}),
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
        """Return a hypothesis's measure as ``GAME/MEASURE``, without its settings, to match studies
        by.
        """
        return self.measure_of(self.design.hypotheses[hypothesis].metric)

    @property
    def measures(self) -> set[str]:
        """The measures of the hypotheses or, for a pilot without hypotheses, of the metrics."""
        plan = self.design
        untested = () if plan.hypotheses or plan.kind == "confirmatory" else plan.metrics
        return {*map(self.measure, plan.hypotheses), *map(self.measure_of, untested)}

    def measure_of(self, metric: str) -> str:
        plan = self.design
        series = plan.series[plan.metrics[metric].measure]
        return f"{plan.game or ''}/{series.measure.casefold().replace('/', ' ')}"

    def questions(self, hypothesis: str) -> set[str]:
        """Return digests of the hypothesis's measure with each thing that it compares.

        Two hypotheses that share one ask the same question. Numbers are ignored throughout, since
        another value of a setting is another try at the same question.
        """
        plan = self.design
        arms = plan.hypotheses[hypothesis].arms
        configs = [config for arm in arms for config in plan.recipes[arm].values()]
        compared: list[Any] = contrasted_settings(plan, arms)
        if not all(config.own for config in configs):
            makers = (plan.players[c.player].player if c.player else c.algorithm for c in configs)
            names = (re.sub(r"\(.*", "", maker or "") for maker in makers)
            compared = [sorted({"" if re.search("[:./]", name) else name for name in names})]
        return {digest([self.measure(hypothesis), one])[:16] for one in compared}

    def arena_file(self, seed: int) -> str:
        """Return the path, within the study's results, of the log of one seed's round robin."""
        return f"arena/{seed}-{self._arena_digest[:8]}.parquet"

    @cached_property
    def _arena_digest(self) -> str:
        arms = {arm: self.run_content(arm, "") for arm in self.design.arms}
        return digest([self.resolved["arena"], arms])


def measure_names(measures: Iterable[str]) -> set[str]:
    """Return the names of measures that `Lock.measure` gives, without their games."""
    return {measure.rpartition("/")[2] for measure in measures}


def _without(table: Record, *keys: str) -> Record:
    return {key: value for key, value in table.items() if key not in keys}


def _slug(name: str) -> str:
    """Reduce a name to lower-case ASCII that is valid in a file name on every system."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:40].strip("-") or "arm"
