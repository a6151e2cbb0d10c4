"""The scores that studies are drawn from. Each population is finite, so every truth is exact."""

import functools
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import evalkit
from benchmarks.harness import NO_WORKSPACE
from benchmarks.real_scores import FILE as CARTPOLE
from evalkit._random import generator
from evalkit._stats import aggregates

#: Published results, which are kept beside the project and not in it.
PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "real"
SEEDS = 3_000
_QUANTILES = (np.arange(SEEDS) + 0.5) / SEEDS


def _collapsing(share: float) -> np.ndarray:
    return np.interp(_QUANTILES, [0, share - 1e-9, share, 1], [0, 0.04, 0.9, 1])


def _ant_curves() -> np.ndarray:
    table = pd.read_csv(PUBLISHED / "tianshou/td3/test_rew_10seeds.csv")
    return table.filter(like="seed").to_numpy().T


def _walker() -> pd.Series:
    return pd.concat(map(pd.read_csv, (PUBLISHED / "adastop").glob("*.csv")))["DDPG"].dropna()


def _cup() -> pd.Series:
    table = pd.read_csv(PUBLISHED / "drqv2/dmc_cup_catch.csv")
    return table.loc[table["frame"] >= 200_000, "episode_reward"]


_OWN = {
    "normal": lambda: stats.norm.ppf(_QUANTILES),
    "skewed": lambda: stats.lognorm.ppf(_QUANTILES, 1),
    "bimodal": lambda: np.add.outer([-1, 1], stats.norm.ppf(_QUANTILES, scale=0.3)).ravel(),
    "5% collapse": lambda: _collapsing(0.05),
    "10% collapse": lambda: _collapsing(0.1),
    "30% collapse": lambda: _collapsing(0.3),
    "ceiling": lambda: np.interp(_QUANTILES, [0, 0.2], [0.2, 1]),
    "sparse": lambda: np.interp(_QUANTILES, [0.8, 1], [0, 1]),
    "binary": lambda: np.where(_QUANTILES < 0.3, 0.0, 1.0),
    "CartPole": lambda: pd.read_csv(CARTPOLE)["score"],
}
_PUBLISHED = {"Walker": _walker, "Ant": lambda: _ant_curves()[:, -10:].ravel(), "Cup": _cup}
_ATARI = {"Atari, DreamerV3": "dreamerv3", "Atari, PPO": "ppo_fixhp"}

SHAPES = (*_OWN, *(_PUBLISHED if PUBLISHED.exists() else ()))
ATARI = tuple(_ATARI) if PUBLISHED.exists() else ()


def _evenly(values: object) -> np.ndarray:
    return np.quantile(np.asarray(values, float), _QUANTILES, method="inverted_cdf")


@functools.cache
def standardised(shape: str) -> np.ndarray:
    """Return the shape's sorted scores, with a mean of 0 and a standard deviation of 1."""
    return stats.zscore(_evenly((_OWN | _PUBLISHED)[shape]()))


@functools.cache
def _atari_games(shape: str) -> list[np.ndarray]:
    """Return each game's human-normalised scores: the mean of each run's last three checkpoints."""
    with gzip.open(PUBLISHED / f"dreamerv3/atari100k-{_ATARI[shape]}.json.gz") as file:
        runs = pd.DataFrame(json.load(file))
    finals = runs[["task", "seed"]].assign(score=[np.mean(curve[-3:]) for curve in runs["ys"]])
    two_arms = pd.concat([finals.assign(arm="one"), finals.assign(arm="copy")])
    scores = evalkit.benchmark(two_arms, references="atari", workspace=NO_WORKSPACE).scores.query(
        "arm == 'one'"
    )
    return [_evenly(game) for _, game in scores.groupby("task", observed=True)["value"]]


def arm(shape: str, tasks: int = 1, *, name: str = "", one_agent: bool = False) -> np.ndarray:
    """Return seeds × tasks. The means of several synthetic tasks span two standard deviations.

    Arms of different `name` are independent. So are an arm's tasks, unless it is `one_agent`,
    which has the same rank on all of them.
    """
    rng = generator(0, "population", name)
    if shape in _ATARI:
        ordered = np.column_stack(_atari_games(shape))
    else:
        ordered = standardised(shape)[:, None] + (np.linspace(-1, 1, tasks) if tasks > 1 else 0)
    return rng.permutation(ordered) if one_agent else rng.permuted(ordered, axis=0)


def steady(treatment: np.ndarray, spread: float, aggregate: str = "mean") -> np.ndarray:
    """Return a normal arm whose standard deviation is `spread`, and which ties with `treatment`."""
    from scipy.optimize import brentq

    noise = arm("normal", treatment.shape[1], name="control")
    control = treatment.mean(axis=0) + spread * (noise - noise.mean(axis=0))

    def lead(shift: float) -> float:
        return float(np.subtract(*aggregates.sides(aggregate, treatment, control + shift)))

    return control + brentq(lead, -3, 3)


def curves(shape: str) -> np.ndarray:
    """Return seeds × 20 checkpoints: a level of this shape, times a rise, with drifting noise."""
    if shape == "Ant":
        return _ant_curves()[:, 9::10]
    steps = np.arange(1, 21)
    drift = 0.8 ** np.abs(steps[:, None] - steps)
    noise = generator(0, "curves").multivariate_normal(
        np.zeros(20), drift, SEEDS, method="cholesky"
    )
    return (3 + arm(shape)) * (1 - np.exp(-steps / 5)) + 0.15 * noise
