"""Taking a plan's built-in measures at a checkpoint, and recomputing them from raw rows."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._games.agents.players import make_player
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.measures.measure import MEASURES, Occasion, faults_series, raw_file
from evalkit._games.rules.registry import get_game
from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._runner.trainers import BatchTrainer
from evalkit._store.files import replacing
from evalkit._store.receipts import deals_name
from evalkit._store.rows import Row
from evalkit._tolerance import differences


class Measurer:
    """Takes a plan's built-in measures. `root` is the folder in which the plan's code runs."""

    def __init__(self, lock: Lock, root: Path, keeps_exact_rows: bool) -> None:
        self._lock, self._plan, self.root = lock, lock.design, root
        self._keeps_exact_rows = keeps_exact_rows
        self.game = get_game(str(self._plan.game))

    def take(
        self, job: Job, step: int, policy: Callable[[], Policy], folder: Path
    ) -> tuple[dict[str, float], list[str]]:
        """Measure one checkpoint. Return each series' value, and the names of the files written to
        `folder`.
        """
        config, values, collected, kept = self._lock.run_config(job), {}, {}, {}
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
            if self._keeps_exact_rows or not measure.exact:
                kept[name] = collected[name]
            if config.player and (deals := measure.by_deal(collected[name], self.game)) is not None:
                kept[deals_name(key)] = pa.table({"value": deals})
        for name, table in kept.items():
            with replacing(folder / name) as scratch:
                pq.write_table(table, scratch, compression="zstd")
        return values, list(kept)

    def divergence(self, step: int, values: dict[str, float]) -> str | None:
        """Return why these values mean that the run diverged, or None if they do not."""
        for name, value in values.items():
            if math.isinf(value) or (
                math.isnan(value) and not MEASURES[self._plan.series[name].measure].may_be_missing
            ):
                return f'at step {step}, "{name}" is not finite'
        return None

    def player(self, name: str) -> Policy:
        """Build a new policy for one of the plan's players."""
        agent = self._plan.players[name]
        return make_player(PlayerSpec(name, agent.player, agent.settings), self.game, self.root)


class MeasuredTrainer(BatchTrainer):
    """A trainer whose checkpoints are given built-in measures, with raw rows that are kept."""

    #: Whether exact measures keep their raw rows too. A built-in trainer's need not, as they can be
    #: computed again from its policy file or its seed.
    keeps_exact_rows: ClassVar[bool] = False

    def check_raw_rows(
        self, study: Study, job: Job, rows: list[Row], tolerance: float
    ) -> Iterator[str]:
        built_in = {key: series for key, series in study.plan.series.items() if series.built_in}
        measures = {key: MEASURES[series.measure]() for key, series in built_in.items()}
        for step, key, value in rows:
            if key not in measures or (measures[key].exact and not self.keeps_exact_rows):
                continue
            measure, series, game = measures[key], built_in[key], get_game(str(study.plan.game))
            name = raw_file(measure, step, series.settings, series.purpose)
            raw, place = pq.read_table(study.paths.run_file(job.key, name)), f"{job}, {key}"
            reduced = measure.reduce(raw, game, measure.settings.model_validate(series.settings))
            if math.isfinite(reduced) != (value is not None):
                yield f"{place}@{step}: {value} is stored, and the rows give {reduced}."
            elif value is not None:
                yield from differences(value, reduced, tolerance, f"{place}@{step}")
            if (deals := study.paths.run_file(job.key, deals_name(key))).exists():
                stored, again = pq.read_table(deals)["value"], measure.by_deal(raw, game)
                by_deal = [] if again is None else again.tolist()
                yield from differences(stored.to_pylist(), by_deal, tolerance, f"{place}, deal")
