"""Resolving a plan's game, players, built-in algorithms and measures, and ``[arena]``."""

from collections.abc import Callable, Collection
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from evalkit._analysis.metric import Metric
from evalkit._errors import GuardError, InputError
from evalkit._games.agents.players import is_code, parse_player, player_names, resolve_player
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.agents.stored import read_policy
from evalkit._games.agents.trainer import TRAINERS
from evalkit._games.arena.round_robin import VERSION, ArenaSettings
from evalkit._games.measures.measure import MEASURES, Measure
from evalkit._games.plan.checkpoints import policy_file
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import get_game
from evalkit._plan.errors import PlanErrors
from evalkit._plan.hypotheses import MetricSpec
from evalkit._plan.resolve import split_keys
from evalkit._plan.run_configs import check_patterns
from evalkit._plan.schema import TRACKED, Agent, Plan, RunConfig, RunKind, Series
from evalkit._plan.sections import PlanSection
from evalkit._plan.source import Place
from evalkit._stats.claims import DEFAULT_TEST, TESTS


class GameSection(PlanSection):
    def __init__(self, errors: PlanErrors, workspace: Path | None) -> None:
        super().__init__(errors, workspace)
        self.data = errors.source.data
        #: None if the plan names no game, or an unknown one.
        self.game: Game | None = None
        if isinstance(self.data.get("game"), str):
            try:
                self.game = get_game(self.data["game"])
            except InputError as error:
                errors.add(("game",), str(error))

    def _table(self, key: str) -> dict[str, Any]:
        """Return a top-level table as written. The core reports one that is not a table."""
        return self.data[key] if isinstance(self.data.get(key), dict) else {}

    def use_player(self, name: str, place: Place) -> None:
        defined = list(self._table("agents"))
        if name in defined:
            return
        if "game" not in self.data:
            self.errors.add(place, 'A player needs a game. Add one, such as game = "leduc".')
        elif self.game:
            valid = [*defined, *player_names(self.game)]
            if name.count("/") > 1 or self.errors.names(place, name, valid, "player"):
                self.define_player(name, Agent(player=name), place)

    def define_player(self, name: str, agent: Agent, place: Place) -> None:
        if self.game is None:
            return
        try:
            if file := self._checkpoint_file(agent.player, self.game):
                agent = agent.model_copy(update={"player": file})
            elif name == agent.player and "/" in name:
                raise InputError(
                    f'"{name}" is no checkpoint of a study here. Write STUDY/ARM/SEED, or define '
                    "a player under [agents]."
                )
            spec, _ = resolve_player(PlayerSpec(name, agent.player, agent.settings), self.game)
        except (InputError, GuardError) as error:
            self.errors.add(place, str(error))
            return
        own_file = [agent.player] if agent.player.endswith(".safetensors") else []
        if is_code(agent.player) and "files" not in agent.model_fields_set:
            own_file = [TRACKED]
        files = check_patterns([*own_file, *agent.files], (*place, "files"), self.errors)
        self.players[name] = Agent(player=spec.source, settings=spec.settings, files=files)

    def _checkpoint_file(self, name: str, game: Game) -> str | None:
        """Return the policy file of ``STUDY/ARM/SEED``, after checking that it is for `game`."""
        if self.workspace is None or (path := policy_file(self.workspace, name)) is None:
            return None
        read_policy(path, game)
        return path.relative_to(self.workspace).as_posix()

    def algorithm(
        self, name: str, place: Place, parse: Callable[[Any], Any], fits: Callable[[int], bool]
    ) -> RunConfig | None:
        if not self.errors.names(place, name, TRAINERS.names(), "trainer"):
            return None
        trainer = TRAINERS[name]()
        settings = parse(trainer.settings)
        if "game" not in self.data:
            self.errors.add(place, f'"{name}" needs a game. Add one, such as game = "leduc".')
        if settings is None or self.game is None:
            return None
        settings = trainer.resolved(self.game, settings)
        if text := trainer.objection(self.game, settings):
            self.errors.add(place, text)
            return None
        length = getattr(settings, trainer.step_unit, 0)
        if not fits(length // getattr(settings, "checkpoint_every", 1)):
            return None
        opponents = (parse_player(one).source for one in trainer.fixed_players(settings))
        imported = [TRACKED] if any(map(is_code, opponents)) else []
        return RunConfig(
            algorithm=name,
            settings=settings.model_dump(mode="json"),
            grid=trainer.steps(settings),
            step_unit=trainer.step_unit,
            files=check_patterns([*trainer.pinned(settings), *imported], place, self.errors),
        )

    def takes_measure(self, measure: str, kinds: Collection[RunKind]) -> bool:
        if "own" in kinds:
            return False
        if "own-with-player" in kinds:
            # A name very near a built-in measure's is taken for a typing error, not for a column.
            return bool(get_close_matches(measure, MEASURES.names(), cutoff=0.93))
        return True

    def metric(
        self, name: str, table: dict[str, Any], series: dict[str, Series]
    ) -> MetricSpec | None:
        place, (keys, rest) = ("metrics", name), split_keys(table, MetricSpec)
        if (metric := self.errors.parse(MetricSpec, keys, place)) is None:
            return None
        if not self.errors.names((*place, "measure"), metric.measure, MEASURES.names(), "measure"):
            return None
        measure = MEASURES[metric.measure]()
        settings = self.errors.parse(measure.settings, rest, place, MetricSpec.model_fields)
        if settings is None or self.game is None:
            return None
        if text := measure.objection(self.game, settings):
            self.errors.add((*place, "measure"), text)
        if metric.chosen_on is not None:
            self.errors.add(
                (*place, "chosen_on"),
                '"chosen_on" is for your own trainer\'s columns. A built-in measure chooses the '
                "best checkpoint on separate games by itself: remove the key.",
            )
        scored = Series(
            measure=metric.measure, built_in=True, settings=settings.model_dump(mode="json")
        )
        if scored.opponent is not None:
            self.use_player(scored.opponent, (*place, "opponent"))
        key = chosen_on = _add_series(series, scored, rest)
        if metric.summary == "best" and not measure.exact:
            choosing = scored.model_copy(update={"purpose": "choose"})
            chosen_on = _add_series(series, choosing, rest | {"purpose": "choose"})
        # Bounds are filled in only for a test that needs them, as they change the plan's digest.
        hypotheses = [h for h in self._table("hypotheses").values() if isinstance(h, dict)]
        tests = [h.get("test", DEFAULT_TEST) for h in hypotheses if h.get("metric") == name]
        is_used = metric.summary != "steps-to" and any(
            TESTS[test].needs_bounds or TESTS[test].robust
            for test in map(str, tests)
            if test in TESTS
        )
        bounds = measure.bounds(self.game, settings) if is_used else None
        return metric.model_copy(
            update={
                "bounds": metric.bounds or (bounds and [float(end) for end in bounds]),
                "measure": key,
                "chosen_on": chosen_on if metric.summary == "best" else None,
                "better": metric.better or measure.better,
                "units": metric.units or measure.units(self.game),
            }
        )

    def arena(self, table: Any) -> dict[str, Any] | None:
        settings = self.errors.parse(ArenaSettings, table, ("arena",))
        return settings.model_dump(mode="json") | {"version": VERSION} if settings else None

    @staticmethod
    def validate_by_deal(series: Series) -> str | None:
        if series.built_in and MEASURES[series.measure].by_deal is not Measure.by_deal:
            return None
        return f'"{series.measure}" has no value for each deal. Use "payoff" or "win_rate".'

    @staticmethod
    def bounds(plan: Plan, series: Series) -> tuple[float, float] | None:
        measure, game = MEASURES[series.measure](), get_game(str(plan.game))
        return measure.bounds(game, measure.settings.model_validate(series.settings))

    @staticmethod
    def describe(series: Series, metric: Metric) -> Metric:
        is_share = series.measure in MEASURES and MEASURES[series.measure].is_share
        return replace(
            metric,
            opponent=series.settings.get("opponent"),
            phase=series.settings.get("phase"),
            is_share=metric.is_share or (is_share and metric.scale is None),
        )

    @staticmethod
    def versions(plan: Plan) -> dict[str, int]:
        game = get_game(str(plan.game))
        versions = {f"game {plan.game}": game.version}
        for name in {config.algorithm for config in plan.run_configs if config.algorithm}:
            versions[f"trainer {name}"] = TRAINERS[name].version
        for name in {series.measure for series in plan.series.values() if series.built_in}:
            versions[f"measure {name}"] = MEASURES[name].version
        for name, agent in plan.players.items():
            _, version = resolve_player(PlayerSpec(name, agent.player, agent.settings), game)
            if version is not None:
                versions[f"player {agent.player}"] = version
        return dict(sorted(versions.items()))

    @staticmethod
    def seconds(plan: Plan, config: RunConfig) -> float | None:
        if config.algorithm is None:
            return 0.0 if config.player else None
        trainer, game = TRAINERS[config.algorithm](), get_game(str(plan.game))
        return trainer.seconds(game, trainer.settings.model_validate(config.settings))


def _add_series(known: dict[str, Series], series: Series, written: dict[str, Any]) -> str:
    """Add `series` under a name that shows the settings written in the plan, and return it."""
    arguments = ", ".join(f"{key}={written[key]}" for key in sorted(written))
    key = f"{series.measure}({arguments})" if arguments else series.measure
    known[key] = series
    return key
