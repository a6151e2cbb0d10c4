"""From a plan as written to a plan as it will run."""

from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from evalkit._errors import InputError
from evalkit._plan.consistency import check_consistency
from evalkit._plan.errors import PlanErrors
from evalkit._plan.factors import Cell, cross, effect_weights
from evalkit._plan.hypotheses import Analysis, Hypothesis, MetricSpec
from evalkit._plan.run_configs import Layer, RunConfigResolver, data_patterns
from evalkit._plan.schema import (
    MOST_RUN_CONFIGS,
    MOST_RUNS,
    Agent,
    Arm,
    Crossing,
    Extension,
    Failures,
    Header,
    Plan,
    RunConfig,
    RunKind,
    Seeds,
    Sequential,
    Series,
    Task,
    Tuning,
)
from evalkit._plan.sections import PlanSection, game_section
from evalkit._plan.source import Place, Source
from evalkit._plan.tuning import Searches, tuning_errors

M = TypeVar("M", bound=BaseModel)

#: The most arms in a row that may each be `like` the next.
_LONGEST_CHAIN = 32
_TABLES = (
    "seeds",
    "train",
    "arms",
    "tasks",
    "agents",
    "metrics",
    "hypotheses",
    "analysis",
    "failures",
    "sequential",
    "extension",
    "arena",
    "tuning",
    "factors",
    "overrides",
)


def resolve(source: Source, workspace: Path | None = None) -> Plan:
    """Return the plan with every default filled in, or raise an `InputError` with all its errors.

    A player may be a checkpoint of a study in `workspace`. None of the user's code is imported.
    """
    return _Resolver(source, workspace).plan()


class _Resolver:
    def __init__(self, source: Source, workspace: Path | None) -> None:
        self.data, self.workspace = source.data, workspace
        self.errors = PlanErrors(source)
        self.series: dict[str, Series] = {}
        self.crossing: Crossing | None = None
        #: The arms by name: those in [arms], or the cells of [factors].
        self.cells: dict[str, Cell] = {}

    @cached_property
    def section(self) -> PlanSection:
        """The games' part of the resolver. It is imported when a key first needs it."""
        return game_section()(self.errors, self.workspace)

    def plan(self) -> Plan:
        errors, data = self.errors, self.data
        written = {key: value for key, value in data.items() if key not in _TABLES}
        header = errors.parse(Header, written, (), _TABLES)
        players = self.section.players if "game" in data else {}
        for name, table in self._entries("agents").items():
            if agent := errors.parse(Agent, table, ("agents", name)):
                self.section.define_player(name, agent, ("agents", name))
        tasks = self._with_overrides("tasks", Task)
        named = self._with_overrides("arms", Arm)
        arms = self._arms(named)
        if len(arms) * len(tasks) > MOST_RUN_CONFIGS or len(arms) > MOST_RUN_CONFIGS:
            size = f"{len(arms):,} arms × {len(tasks) or 1:,} tasks"
            errors.add(
                ("arms",),
                f"That is {size}, and the limit is {MOST_RUN_CONFIGS:,}. Split the study.",
            )
            errors.raise_any()
        tuning = self._optional("tuning", Tuning)
        configs, searches = self._run_configs(named, tasks, tuning)
        if tuning:
            errors.names(("tuning", "metric"), tuning.metric, self._entries("metrics"), "metric")
            if not (searches.is_wanted or errors):
                errors.add(("tuning",), "No arm is tuned. Add a table such as [arms.NAME.tune].")
        kinds = {one.kind for by_task in configs.values() for one in by_task.values() if one}
        if kinds >= {"own", "own-with-player"}:
            errors.add(("train",), 'Only some runs have a loader. Give "player" in [train].')
        parts: dict[str, Any] = {
            "seeds": self._seeds(),
            "arms": arms,
            "tasks": {name: task for name, (task, _) in tasks.items()},
            "recipes": configs,
            "metrics": {
                name: self._metric(name, table, kinds)
                for name, table in self._entries("metrics").items()
            },
            "hypotheses": {
                name: self._hypothesis(name, table)
                for name, table in self._entries("hypotheses").items()
            },
            "analysis": errors.parse(Analysis, data.get("analysis", {}), ("analysis",)),
            "failures": errors.parse(Failures, data.get("failures", {}), ("failures",)),
            "sequential": self._optional("sequential", Sequential),
            "extension": self._optional("extension", Extension),
            "arena": self.section.arena(data["arena"]) if "arena" in data else None,
            "players": players,
            "series": self.series,
            "tuning": tuning,
            "searches": searches.found or None,
            "crossing": self.crossing,
            "data": data_patterns(data.get("train"), errors),
        }
        if not arms:
            errors.add(("arms",), "The plan has no arms. Add a table such as [arms.baseline].")
        if not data.get("hypotheses") and "arena" not in data:
            if data.get("kind") not in ("pilot", "exploratory"):
                text = 'Add a table [hypotheses.H1], or set kind = "pilot".'
                errors.add(("hypotheses",), f"The plan tests nothing. {text}")
            elif not data.get("metrics"):
                errors.add(("metrics",), "The plan has no metric. Add a table [metrics.final].")
        errors.names(("primary",), data.get("primary"), list(parts["hypotheses"]), "hypothesis")
        # Parts that failed are None here, and are passed over: their errors are already noted.
        check_consistency(partial := Plan.model_construct(**parts, game=data.get("game")), errors)
        for place, text in () if errors else tuning_errors(partial):
            errors.add(place, text)
        errors.raise_any()
        assert header is not None
        return Plan(**dict(header), **parts)

    def _table(self, table: Any, place: Place) -> dict[str, Any]:
        if isinstance(table, dict):
            return table
        name = ".".join(place)
        self.errors.add(place, f"{name} must be a table: write [{name}] on a line of its own.")
        return {}

    def _entries(self, key: str) -> dict[str, dict[str, Any]]:
        """Return the named tables under `key`, such as each ``[arms.NAME]``."""
        entries = self._table(self.data.get(key, {}), (key,))
        for name in entries:
            if not (name.strip() and name.isprintable() and len(name) <= 200):
                self.errors.add((key, name), "A name needs 1 to 200 printable characters.")
        return {name: self._table(table, (key, name)) for name, table in entries.items()}

    def _optional(self, key: str, model: type[M]) -> M | None:
        return self.errors.parse(model, self.data[key], (key,)) if key in self.data else None

    def _with_overrides(self, key: str, model: type[M]) -> dict[str, tuple[M | None, Layer]]:
        """Split each arm or task into its own keys and the training settings that it overrides."""
        found: dict[str, tuple[M | None, Layer]] = {}
        for name, table in self._entries(key).items():
            own, overrides = split_keys(table, model)
            # Beside a trainer of the user's, "player" loads its checkpoints, as it does in [train].
            if "player" in own and overrides.keys() & {"command", "function"}:
                overrides["player"] = own.pop("player")
            found[name] = self.errors.parse(model, own, (key, name)), ((key, name), overrides)
        return found

    def _arms(self, named: dict[str, tuple[Arm | None, Layer]]) -> dict[str, Arm | None]:
        if not (factors := self._entries("factors")):
            self.cells = {name: Cell(name, []) for name in named}
            return {name: arm for name, (arm, _) in named.items()}
        self.crossing, self.cells = cross(factors, list(named), self.errors)
        for name, (arm, (place, _)) in named.items():
            if arm and arm.label:
                text = f'The cells of "{name}" are named by their levels: remove "label".'
                self.errors.add((*place, "label"), text)
        if self.crossing is None:
            self.errors.raise_any()
        return dict.fromkeys(self.cells, Arm())

    def _seeds(self) -> Seeds | None:
        seeds = self.errors.parse(Seeds, self.data.get("seeds", {}), ("seeds",))
        if seeds is None:
            return None
        if (seeds.count is None) == (seeds.list is None):
            self.errors.add(("seeds",), '[seeds] needs either "count", for fresh seeds, or "list".')
            return None
        if seeds.list and len(set(seeds.list)) < len(seeds.list):
            twice = next(seed for seed in seeds.list if seeds.list.count(seed) > 1)
            self.errors.add(("seeds", "list"), f"The seed {twice} is listed twice.")
        runs = seeds.size * (len(self.cells) or 1) * (len(self._entries("tasks")) or 1)
        if runs > MOST_RUNS:
            self.errors.add(("seeds",), f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}.")
        return seeds

    def _run_configs(
        self,
        named: dict[str, tuple[Arm | None, Layer]],
        tasks: dict[str, tuple[Task | None, Layer]],
        tuning: Tuning | None,
    ) -> tuple[dict[str, dict[str, RunConfig | None]], Searches]:
        """Return the run config of each arm on each task, and the searches of the tuned arms."""
        train = dict(self._table(self.data.get("train", {}), ("train",)))
        shared = train.pop("tune", {})
        train.pop("data", None)
        resolver = RunConfigResolver(self.errors, lambda: self.section, train)
        searches = Searches(self.errors, resolver, tuning, shared)
        layers = {name: layer for name, (_, layer) in tasks.items()} or {"": (("tasks", ""), {})}
        configs: dict[str, dict[str, RunConfig | None]] = {}
        special = self._overrides()
        for name, cell in self.cells.items():
            arm, (place, overrides) = named.get(cell.arm or "", (None, (("factors",), {})))
            if arm and arm.player is not None:
                self.section.use_player(arm.player, (*place, "player"))
                for key in [*overrides, *(key for _, keys in cell.layers for key in keys)]:
                    self.errors.add((*place, key), f'Fixed players do not train: remove "{key}".')
                configs[name] = dict.fromkeys(layers, RunConfig(player=arm.player, grid=[0]))
            else:
                own = self._settings((place, overrides), named, special)
                own += [*cell.layers, *(special.get(name, ()) if cell.layers else ())]
                tune = (*place, "tune"), overrides.get("tune", {})
                configs[name] = searches.resolve(name, own, tune, layers)
        resolver.finish()
        return configs, searches

    def _overrides(self) -> dict[str, list[Layer]]:
        """Group the entries of ``[[overrides]]`` by arm."""
        place, entries = ("overrides",), self.data.get("overrides", [])
        found: dict[str, list[Layer]] = {}
        for entry in entries if isinstance(entries, list) else [None]:
            if not (
                isinstance(entry, dict)
                and all(isinstance(x, str) for x in (entry.get("arm"), entry.get("task", "")))
            ):
                self.errors.add(place, 'Write each entry as [[overrides]], with arm = "NAME".')
                continue
            self.errors.names(place, entry["arm"], list(self.cells), "arm")
            self.errors.names(place, entry.get("task"), list(self._entries("tasks")), "task")
            found.setdefault(entry["arm"], []).append((place, entry))
        return found

    def _settings(
        self,
        arm: Layer,
        named: dict[str, tuple[Arm | None, Layer]],
        special: dict[str, list[Layer]],
        heirs: tuple[Place, ...] = (),
    ) -> list[Layer]:
        """Return an arm's layers of settings, starting with those of the arm that it is ``like``.

        `special` holds the entries of ``[[overrides]]``. `heirs` is the chain of arms whose
        ``like`` led here, which is used to detect a cycle.
        """
        (place, keys), layers = arm, []
        if (like := keys.get("like")) is not None:
            where, like = (*place, "like"), str(like)
            if self.errors.names(where, like, list(named), "arm"):
                other, layer = named[like]
                if layer[0] in (*heirs, place):
                    self.errors.add(where, f'"{like}" leads back to this arm. Remove one "like".')
                elif len(heirs) == _LONGEST_CHAIN:
                    self.errors.add(where, f'At most {_LONGEST_CHAIN} "like" may follow in a row.')
                elif "tune" in layer[1] or (other and other.player):
                    self.errors.add(
                        where,
                        f'"{like}" is tuned or a fixed player, so it has no settings to copy. '
                        "After tuning, `evalkit init --from` writes them in.",
                    )
                else:
                    layers = self._settings(layer, named, special, (*heirs, place))
        own = {key: value for key, value in keys.items() if key not in ("like", "tune")}
        return [*layers, (place, own), *special.get(place[-1], ())]

    def _metric(self, name: str, table: dict[str, Any], kinds: set[RunKind]) -> MetricSpec | None:
        if "game" in self.data and self.section.takes_measure(str(table.get("measure")), kinds):
            return self.section.metric(name, table, self.series)
        if metric := self.errors.parse(MetricSpec, table, ("metrics", name)):
            for column in filter(None, (metric.measure, metric.chosen_on)):
                self.series[column] = Series(measure=column, built_in=False)
        return metric

    def _hypothesis(self, name: str, table: dict[str, Any]) -> Hypothesis | None:
        place, errors = ("hypotheses", name), self.errors
        if isinstance(table.get("effect"), str):
            table = table | {"effect": [table["effect"]]}
        hypothesis = errors.parse(Hypothesis, table, place)
        contrast = table["contrast"] if isinstance(table.get("contrast"), dict) else {}
        known = {key: list(self._entries(key)) for key in ("metrics", "tasks")}
        known["arms"] = list(self.cells)
        tasks = table["tasks"] if isinstance(table.get("tasks"), list) else []
        references = [
            ("metric", table.get("metric"), "metrics", "metric"),
            ("treatment", table.get("treatment"), "arms", "arm"),
            ("control", table.get("control"), "arms", "arm"),
            *(("contrast", arm, "arms", "arm") for arm in contrast),
            *(("tasks", task, "tasks", "task") for task in tasks),
        ]
        found = [
            errors.names((*place, key), value, known[section], what)
            for key, value, section, what in references
        ]
        if not (hypothesis and all(found)):
            return None
        if hypothesis.effect is None:
            return hypothesis
        try:
            if contrast:
                raise InputError('give "effect" or "contrast", not both.')
            weights = effect_weights(self.crossing, hypothesis)
        except InputError as error:
            errors.add((*place, "effect"), f"{name}: {error}")
            return None
        return hypothesis.model_copy(update={"contrast": weights})


def split_keys(
    table: dict[str, Any], model: type[BaseModel]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a table into the keys that `model` has, and the rest."""
    known = {key: value for key, value in table.items() if key in model.model_fields}
    return known, {key: value for key, value in table.items() if key not in known}
