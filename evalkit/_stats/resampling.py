"""The bootstrap's engine: which runs are drawn together, and the intervals read from the draws."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from evalkit._random import generator
from evalkit._stats import counted
from evalkit._stats.aggregates import batch_iqm
from evalkit._stats.checks import Floats
from evalkit._stats.proportions import wilson
from evalkit._stats.student import satterthwaite

#: "default" joins the range bound to the "expanded" interval, wherever the statistic has one.
Method = Literal["default", "expanded", "percentile"]
#: The values that a statistic can take, which decide its default interval.
Scale = Literal["unbounded", "positive", "proportion"]
#: From resamples × runs × columns to one value, or one row of values, for each resample.
Statistic = Callable[[Floats], Floats]

_DEFAULTS = {"unbounded": "expanded-percentile", "positive": "log-t", "proportion": "wilson"}
#: A batch this small stays in the processor's cache.
_BATCH_VALUES = 1 << 15
#: The most values of the statistic held at once. Beyond it, rounds' quantiles are averaged.
_HELD_VALUES = 1 << 20
#: With more seeds or deals than this, `sized_bootstrap` draws this many and rescales.
_MOST_RUNS = 2_000


@dataclass(frozen=True)
class Strata:
    """Runs × columns (a column is one arm on one task), in groups that are drawn independently.

    The columns of a group share seeds, so its rows are drawn whole. They are the top `sizes[group]`
    rows of `values`; NaN stands below them, and for a run that is missing.
    """

    values: Floats
    groups: NDArray[np.intp]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, *matrices: Floats, whole_rows: bool) -> "Strata":
        """The matrices side by side. With `whole_rows`, each one's columns that share a row are
        drawn together; otherwise every column is drawn on its own."""
        blocks: list[Floats] = []
        values = np.full((max(map(len, matrices)), sum(m.shape[1] for m in matrices)), np.nan)
        groups, first = np.empty(values.shape[1], dtype=np.intp), 0
        for matrix in matrices:
            present = ~np.isnan(matrix)
            labels = _linked(present) if whole_rows else np.arange(matrix.shape[1])
            for label in np.unique(labels):
                columns = np.flatnonzero(labels == label)
                block = matrix[present[:, columns].any(axis=1)][:, columns]
                values[: len(block), first + columns] = block
                groups[first + columns] = len(blocks)
                blocks.append(block)
            first += matrix.shape[1]
        sizes = np.array([len(block) for block in blocks])
        return cls(values[: sizes.max()], groups, sizes)

    @cached_property
    def fewest(self) -> int:
        """The smallest number of runs in any column."""
        return int((~np.isnan(self.values)).sum(axis=0).min())

    def replicate(
        self, statistic: Statistic, count: int, rng: np.random.Generator, share: float = 1.0
    ) -> Floats:
        """The statistic of `count` resamples, each with `share` of the runs."""
        runs, groups = len(self.values), len(self.sizes)
        is_small = runs <= counted.MOST_RUNS and not np.isnan(self.values).any()
        if statistic is batch_iqm:
            statistic = counted.Counted(batch_iqm, counted.iqms)
        if not isinstance(statistic, counted.Counted) or not is_small or share < 1:
            return np.concatenate(
                [statistic(batch) for batch in self._resamples(count, rng, share)]
            )
        batch = max(1_024, min(8_192, _HELD_VALUES // groups))
        batches = (
            counted.draw_counts(runs, groups, min(batch, count - done), rng)
            for done in range(0, count, batch)
        )
        return np.concatenate([statistic.of_counts(self.values, self.groups, c) for c in batches])

    def _resamples(self, count: int, rng: np.random.Generator, share: float) -> Iterator[Floats]:
        columns, drawn = self.values.shape[1], np.ceil(self.sizes * share).astype(np.intp)
        rows, even = drawn.max(), self.sizes.min() == self.sizes.max()
        batch = max(1, _BATCH_VALUES // (rows * columns))
        padding = np.arange(rows)[:, None] >= drawn[self.groups]
        holes = ((~np.isnan(self.values)).sum(axis=0) < self.sizes[self.groups]).any()
        offsets = np.tile(np.arange(columns), (batch, rows, 1))
        while count > 0:
            shape = (min(batch, count), rows, len(self.sizes))
            picks = (rng.random(shape) * self.sizes).astype(np.intp)
            if len(self.sizes) < columns:
                picks = picks.take(self.groups, axis=-1)
            picks *= columns
            picks += offsets[: len(picks)]
            resamples = self.values.take(picks, mode="clip")
            if not even:
                resamples[:, padding] = np.nan
            if holes:  # A resample that misses a task altogether has no aggregate.
                resamples = resamples[~np.any(np.isnan(resamples).all(axis=1), axis=1)]
            if len(resamples):
                count -= len(resamples)
                yield resamples

    def df(self, statistic: Statistic) -> Floats:
        """Satterthwaite's degrees of freedom, from how far each group moves the statistic.

        That is measured by overwriting each run with the next (Efron and Stein 1981), which
        needs nothing from the statistic but its value on data of the usual shape.
        """
        if len(self.sizes) == 1 or self.sizes.min() > 60:
            return np.asarray(self.fewest - 1.0)
        observed, variances = statistic(self.values[None])[0], []
        for group, size in enumerate(self.sizes):
            runs, columns = np.arange(min(size, 60)), self.groups == group
            altered = np.repeat(self.values[None], len(runs), axis=0)
            altered[runs, runs] = np.where(
                columns, self.values[(runs + 1) % size], self.values[runs]
            )
            variances.append(size * ((statistic(altered) - observed) ** 2).mean(axis=0))
        return satterthwaite(np.stack(variances, axis=-1), self.sizes)


def _linked(present: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A label for each column, the same for columns that are joined by shared rows."""
    if present.all():
        return np.zeros(present.shape[1], dtype=np.intp)
    from scipy.sparse.csgraph import connected_components

    return connected_components(present.T @ present, directed=False)[1]


@dataclass(frozen=True)
class Bootstrap:
    """A statistic with its bootstrap intervals. Each array has the statistic's shape."""

    estimate: Floats
    #: Degrees of freedom of the variance estimate.
    df: Floats
    #: The low and the high end of each interval.
    percentile: Floats
    default: Floats
    #: The name of the default interval.
    method: str

    def by(self, method: str) -> tuple[Floats, Floats, Floats, str]:
        """The estimate, the ends of the "percentile" or the "default" interval, and its name."""
        if method == "percentile":
            return self.estimate, self.percentile[0], self.percentile[1], method
        return self.estimate, self.default[0], self.default[1], self.method


def bootstrap(
    strata: Strata,
    statistic: Statistic,
    *,
    alpha: float,
    resamples: int,
    seed: int,
    scale: Scale = "unbounded",
    most_runs: int | None = None,
) -> Bootstrap:
    """Return the statistic of `strata` with its percentile and default intervals.

    With more than `most_runs` runs, only that many are drawn, and the deviations are scaled down
    to match (the m-out-of-n bootstrap).
    """
    estimate, n, method = statistic(strata.values[None])[0], strata.fewest, _DEFAULTS[scale]
    if n < 2:
        ends = np.multiply.outer([-np.inf, np.inf], np.ones_like(estimate))
        return Bootstrap(estimate, np.zeros_like(estimate), ends, ends, method)

    rng, share = generator(seed, "bootstrap"), min(1.0, (most_runs or n) / n)
    rounds = math.ceil(resamples / max(10_000, _HELD_VALUES // np.size(estimate)))
    quantiles, variance = np.zeros((3, *np.shape(estimate))), np.zeros(np.shape(estimate))
    for _ in range(rounds):
        values = strata.replicate(statistic, math.ceil(resamples / rounds), rng, share)
        if share < 1:
            values = estimate + (values - values.mean(axis=0)) * math.sqrt(share)
        quantiles += np.quantile(values, [alpha / 2, 1 - alpha / 2, 0.5], axis=0) / rounds
        variance += values.var(axis=0) / rounds

    # The percentile interval is too narrow twice over (Hesterberg 2015): resamples vary less than
    # samples, by sqrt((n − 1) / n), and it takes the spread as known, where t does not.
    df, z = strata.df(statistic), float(-scipy.special.ndtri(alpha / 2))
    critical = -scipy.special.stdtrit(df, alpha / 2) * math.sqrt(n / (n - 1))
    reach = critical * np.sqrt(variance)
    if scale == "proportion":
        default = _wilson(estimate, reach, z * z / n, z * z / strata.sizes.sum())
    elif scale == "positive":
        ratio = np.exp(np.minimum(reach / np.where(estimate > 0, estimate, 1), 100))
        default = np.stack([estimate / ratio, estimate * ratio])
    else:
        default = estimate + (quantiles[:2] - quantiles[2]) * critical / z
    return Bootstrap(estimate, df, quantiles[:2], default, method)


def resample_count(strata: Strata) -> int:
    """Return how many resamples an aggregate gets: 50,000, or down to 2,000 on large data."""
    values = min(len(strata.values), _MOST_RUNS) * strata.values.shape[1]
    return min(50_000, max(2_000, 10_000_000 // values))


def sized_bootstrap(
    strata: Strata, statistic: Statistic, *, alpha: float, seed: int, scale: Scale = "unbounded"
) -> Bootstrap:
    """Resample an aggregate as every finding and table does, so that their intervals agree."""
    count = resample_count(strata)
    return bootstrap(
        strata,
        statistic,
        alpha=alpha,
        resamples=count,
        seed=seed,
        scale=scale,
        most_runs=_MOST_RUNS,
    )


def _wilson(share: Floats, reach: Floats, most: float, if_no_spread: float) -> Floats:
    """Wilson's interval, at the sample size that would give this reach (Kott and Carr 1997).

    `pull` is z² over that size, which is never below the seeds: a share varies most when each seed
    is all or nothing.
    """
    binomial = share * (1 - share)
    spread = (reach > 1e-12) & (binomial > 0)
    pull = np.minimum(
        np.where(spread, reach**2 / np.where(spread, binomial, 1), if_no_spread), most
    )
    return wilson(share, pull)
