"""A plan's built-in measures, taken at one checkpoint of one run."""

import math
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._games.agents.players import make_player
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.measures.measure import MEASURES, Occasion, faults_series, raw_file
from evalkit._games.rules.registry import get_game
from evalkit._guard.lock import Job, Lock
from evalkit._store.files import replacing
from evalkit._store.receipts import deals_name


class Measuring:
    def __init__(self, lock: Lock, root: Path) -> None:
        """`root` is where the plan's code runs."""
        self._lock, self._plan, self._root = lock, lock.design, root
        self.game = get_game(str(self._plan.game))

    def take(
        self, job: Job, step: int, policy: Callable[[], Policy], folder: Path
    ) -> tuple[dict[str, float], list[str]]:
        """Each series' value, and the names of the raw rows that it wrote under `folder`."""
        recipe, values, collected, kept = self._lock.recipe(job), {}, {}, {}
        for key in self._lock.run_series:
            series = self._plan.series[key]
            measure = MEASURES[series.measure]()
            name = raw_file(measure, step, series.settings, series.purpose)
            settings = measure.settings.model_validate(series.settings)
            if name not in collected:
                # A new policy each time, so that one with memory starts every measure afresh.
                occasion = Occasion(
                    game=self.game,
                    policy=policy(),
                    seed=job.seed,
                    purpose=series.purpose,
                    step=step,
                    arm=job.arm,
                    study=self._lock.digest,
                    player=self.player,
                )
                collected[name] = measure.collect(occasion, settings)
            values[key] = measure.reduce(collected[name], self.game, settings)
            if faults := measure.faults(collected[name]):
                values[faults_series(key)] = faults
            # An exact value of our own trainer can be had again from its policy file or its seed.
            if recipe.own or not measure.exact:
                kept[name] = collected[name]
            if recipe.player and (deals := measure.by_deal(collected[name], self.game)) is not None:
                kept[deals_name(key)] = pa.table({"value": deals})
        for name, table in kept.items():
            with replacing(folder / name) as scratch:
                pq.write_table(table, scratch, compression="zstd")
        return values, list(kept)

    def divergence(self, step: int, values: dict[str, float]) -> str | None:
        """Why these values end their run, if they do."""
        for name, value in values.items():
            if math.isinf(value) or (
                math.isnan(value) and not MEASURES[self._plan.series[name].measure].may_be_missing
            ):
                return f'at step {step}, "{name}" is not finite'
        return None

    def player(self, name: str) -> Policy:
        agent = self._plan.players[name]
        return make_player(PlayerSpec(name, agent.player, agent.settings), self.game, self._root)
