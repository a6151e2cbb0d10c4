"""A sweep that was already run: each arm's setting is chosen on some seeds and scored on others."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalkit._analysis.scores import RUN, ScoreTable
from evalkit._errors import InputError
from evalkit._stats import one_arm, sensitivity

#: Two to choose on, and two to show a spread.
FEWEST_SEEDS = 4
#: For each arm of a sweep's score table: the arm that it belongs to, and its settings.
Settings = Mapping[str, tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """The score with each task's best setting, less that with the best single setting."""

    estimate: float
    per_task_score: float
    single_score: float
    #: None without enough seeds.
    interval: tuple[float, float] | None = None
    held_out_gain: float | None = None


@dataclass(frozen=True, kw_only=True)
class ArmSweep:
    """One arm's sweep. Without enough seeds, `chosen` is the naive best, and has no score."""

    chosen: Mapping[str, Any]
    #: The chosen setting's mean on the seeds that had no part in choosing it.
    score: float | None
    interval: tuple[float, float] | None
    held_out_seeds: int
    #: The setting with the best mean over all seeds, and that mean, which luck inflates.
    naive_best: Mapping[str, Any]
    naive_score: float
    settings: int
    #: The settings that some task lacks, and that could therefore not be chosen.
    incomplete: int
    runs: int
    #: With several tasks.
    sensitivity: Sensitivity | None


@dataclass(frozen=True, eq=False)
class Sweep:
    arms: Mapping[str, ArmSweep]
    #: The runs to report: arm (as the score table has it), seed and task.
    reported: pd.DataFrame

    @property
    def is_held_out(self) -> bool:
        return all(one.score is not None for one in self.arms.values())


def choose(table: ScoreTable, settings: Settings, alpha: float) -> Sweep:
    """Choose each arm's setting. For that, a run with no score counts as its task's worst."""
    better = table.metric.assumed_better
    rows = table.with_worst_seen(better).rows
    rows = rows.assign(
        order=rows["seed"].map({seed: _hash(seed) for seed in rows["seed"].unique()})
    )
    rows = rows.sort_values("order", kind="stable")
    rows["place"] = rows.groupby(["arm", "task"]).cumcount()
    arms, reported = {}, []
    for arm, own in rows.groupby(rows["arm"].map(lambda name: settings[name][0])):
        arms[str(arm)], kept = _of_arm(own, settings, 1 if better == "higher" else -1, alpha)
        reported.append(kept)
    return Sweep(arms, pd.concat(reported)[RUN])


def _hash(seed: int) -> str:
    """Order seeds by chance, and always alike, so that trying again cannot change the split."""
    return hashlib.sha256(str(seed).encode()).hexdigest()


def _of_arm(
    rows: pd.DataFrame, settings: Settings, sign: int, alpha: float
) -> tuple[ArmSweep, pd.DataFrame]:
    def means_of(some: pd.DataFrame) -> pd.DataFrame:
        return sign * some.pivot_table("value", "arm", "task")

    means, n = means_of(rows), int(rows.groupby(["arm", "task"]).size().min())
    if (complete := means.dropna().mean(axis=1)).empty:
        raise InputError(
            f'No setting of "{settings[means.index[0]][0]}" was run on every task, so none can be '
            "chosen for them all. Take one task at a time, with --where."
        )
    naive = chosen = str(complete.idxmax())
    kept, score, interval = rows[rows["arm"] == naive], None, None
    # An arm with one setting has nothing to choose, but keeps the same seeds as the others.
    if n >= FEWEST_SEEDS:
        chosen = str(means_of(rows[rows["place"] < n // 2]).dropna().mean(axis=1).idxmax())
        kept = rows[(rows["arm"] == chosen) & (rows["place"] >= n // 2)]
        matrix = kept.pivot_table("value", "seed", "task").to_numpy()
        score, (low, high) = (
            float(np.nanmean(matrix, axis=0).mean()),
            one_arm.of_mean(matrix, alpha, 0),
        )
        interval = low, high
    found = ArmSweep(
        chosen=settings[chosen][1],
        score=score,
        interval=interval,
        held_out_seeds=0 if score is None else int(kept.groupby("task").size().min()),
        naive_best=settings[naive][1],
        naive_score=sign * float(complete.max()),
        settings=len(means),
        incomplete=len(means) - len(complete),
        runs=len(rows),
        sensitivity=_sensitivity(rows, means, n, sign, alpha) if min(means.shape) > 1 else None,
    )
    return found, kept


def _sensitivity(
    rows: pd.DataFrame, means: pd.DataFrame, n: int, sign: int, alpha: float
) -> Sensitivity:
    per_task, single = sensitivity.tuned_scores(means.to_numpy())
    gain, interval = None, None
    if n >= FEWEST_SEEDS:
        rows, scores = rows[rows["place"] < n], np.full((n, *means.shape), np.nan)
        at = means.index.get_indexer(rows["arm"]), means.columns.get_indexer(rows["task"])
        scores[rows["place"], *at] = sign * rows["value"]
        gain, (low, high) = sensitivity.held_out_sensitivity(scores, alpha)
        interval = low, high
    return Sensitivity(
        estimate=per_task - single,
        per_task_score=sign * per_task,
        single_score=sign * single,
        interval=interval,
        held_out_gain=gain,
    )
