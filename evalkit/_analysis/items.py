"""Evaluations with a row for each item: from seeds × items × repeats to seeds × clusters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from evalkit._errors import InputError
from evalkit._stats.checks import Floats

_RUN = ["arm", "seed", "task"]
_POINT = [*_RUN, "step", "measure"]
#: What is stored of each of a run's items.
ITEM_COLUMNS = ["step", "measure", "item", "repeat", "cluster", "value"]


@dataclass(frozen=True, eq=False)
class Items:
    """Each run's score on each cluster of items. An item with no cluster is one of its own."""

    #: The columns arm, seed, task, step and measure; the `cluster`, numbered across the tasks; its
    #: `value`; and `noise`, the variance that the repeats add to that value.
    rows: pd.DataFrame
    #: How many items each task has.
    counts: Mapping[str, int]
    #: The most repeats that an item has, and how they are reduced: "mean", "pass@K" or "pass^K".
    repeats: int
    reduction: str
    #: Whether every score is 0 or 1.
    is_binary: bool

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def clusters(self) -> int:
        return int(self.rows["cluster"].nunique())

    def of_arms(self, names: dict[str, str]) -> "Items":
        """Return the items of these arms, each under its new name."""
        rows = self.rows[self.rows["arm"].isin(names)]
        return replace(self, rows=rows.assign(arm=rows["arm"].map(names)))


def pass_rate(successes: np.ndarray, repeats: np.ndarray, reduction: str) -> Floats:
    """Return the chance that any (pass@k) or all (pass^k) of k of an item's repeats succeed."""
    k, counted = int(reduction[5:]), successes if reduction[4] == "^" else repeats - successes
    share = scipy.special.binom(counted, k) / scipy.special.binom(repeats, k)
    return share if reduction[4] == "^" else 1 - share


def reduce_items(rows: pd.DataFrame, reduction: str) -> tuple[pd.DataFrame, Items]:
    """Return each run's curve, which is its mean over clusters, and its score on each cluster.

    `rows` has the columns of curves, `item` and `cluster`. A run with NaN for any try has NaN for
    its score.
    """
    values = rows["value"].to_numpy(np.float64)
    is_binary = bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
    point, item, cluster = (
        numbered(rows, k) for k in (_POINT, ["task", "item"], ["task", "cluster"])
    )
    if (is_split := pd.Series(cluster).groupby(item).nunique() > 1).any():
        name = rows["item"].iloc[np.argmax(item == is_split.idxmax())]
        raise InputError(f'The item "{name}" is in two clusters. Give each item one cluster.')
    _, first, cell, repeats = np.unique(
        point * (item.max() + 1) + item, return_index=True, return_inverse=True, return_counts=True
    )
    totals = np.bincount(cell, values)
    scores = totals / repeats
    noise = np.bincount(cell, (values - scores[cell]) ** 2) / np.maximum(repeats - 1, 1) / repeats
    if reduction != "mean":
        _check_passes(rows.iloc[first[repeats.argmin()]], repeats.min(), is_binary, reduction)
        scores, noise = pass_rate(totals, repeats, reduction), np.zeros(len(noise))
    _, kept, group, sizes = np.unique(
        point[first] * (cluster.max() + 1) + cluster[first],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    kept = first[kept]
    by_cluster = rows[_POINT].iloc[kept].reset_index(drop=True)
    by_cluster["cluster"], by_cluster["value"] = cluster[kept], np.bincount(group, scores) / sizes
    by_cluster["noise"] = np.bincount(group, noise) / sizes**2
    curves = rows.drop(columns=["item", "cluster"]).iloc[np.unique(point, return_index=True)[1]]
    means = np.bincount(point[kept], by_cluster["value"]) / np.bincount(point[kept])
    expected = pd.Series(item).groupby(rows["task"].to_numpy()).nunique()
    items = Items(by_cluster, expected.to_dict(), int(repeats.max()), reduction, is_binary)
    return curves.assign(value=means).reset_index(drop=True), items


def absent_tries(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row with no value for each try at an item that a run lacks and another has.

    Runs may have different numbers of repeats, so an item's tries are counted against the most that
    its run has. The column `is_untried` says whether the run has no try at that item.
    """
    point, item = numbered(rows, _POINT), numbered(rows, ["task", "item"])
    cells, tries = np.unique(point * (size := item.max() + 1) + item, return_counts=True)
    points, items = (rows.iloc[np.unique(key, return_index=True)[1]] for key in (point, item))
    most = pd.Series(tries).groupby(cells // size).max().to_numpy()
    short = pd.Series(most[cells // size] - tries).groupby(cells % size).agg(["min", "max", "size"])
    runs = items["task"].map(points["task"].value_counts()).to_numpy()
    is_uneven = ((short["min"] < short["max"]) | (short["size"] < runs)).to_numpy()
    uneven = items[["task", "item", "cluster"]].assign(code=np.arange(size))[is_uneven]
    absent = points.drop(columns=["item", "cluster"]).assign(point=np.arange(len(points)))
    absent = absent.merge(uneven, on="task")
    own, code = absent.pop("point").to_numpy(), absent.pop("code").to_numpy()
    had = pd.Series(tries, cells).reindex(own * size + code, fill_value=0).to_numpy()
    due = np.maximum(most[own] - short["min"].to_numpy()[code], 1)
    absent = absent.assign(value=np.nan, is_untried=had == 0)
    return absent.loc[absent.index.repeat(np.maximum(due - had, 0))]


def completed(rows: pd.DataFrame, worst: float | None) -> pd.DataFrame:
    """Add the tries that a run lacks. Those with no score count as `worst`, or else stay NaN."""
    rows = pd.concat([rows, absent_tries(rows).drop(columns="is_untried")], ignore_index=True)
    return rows.assign(value=rows["value"].where(np.isfinite, np.nan if worst is None else worst))


def numbered(rows: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Number the distinct values of these columns from 0, in sorted order."""
    return rows.groupby(columns, observed=True).ngroup().to_numpy(np.int64)


def _check_passes(row: pd.Series, repeats: int, is_binary: bool, reduction: str) -> None:
    if not is_binary:
        raise InputError(
            f"{reduction} counts successes, so every score must be 0 or 1. Give such a measure, or "
            "take the mean of the repeats."
        )
    if repeats < int(reduction[5:]):
        raise InputError(
            f'{reduction} needs {reduction[5:]} repeats of every item, and "{row["arm"]}" has '
            f'{repeats} of the item "{row["item"]}". Run more, or use a smaller number.'
        )
