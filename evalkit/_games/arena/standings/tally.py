"""Running statistics of a pairing's games, in constant memory."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit._games.arena.log.format import count_actions, decode_faults, split_actions
from evalkit._games.arena.play.faults import KINDS
from evalkit._games.arena.standings.records import Aivat, Faults, Interval, Pairing, Record
from evalkit._stats.bounded import rough_interval
from evalkit._stats.inference import Hull, TestResult
from evalkit._stats.proportions import wilson
from evalkit._stats.range_bound import Term, of_means
from evalkit._stats.student import Student

Floats = NDArray[np.float64]
#: What the figures need to know of each game, as arrays of one length: "deal", "payoff_a",
#: "payoff_b" and "outcome"; where known "aivat_a", "moves", "seconds_a" and "seconds_b";
#: "faults" (games × player × kind) if there were any; and "history", a hash of the actions, where
#: games that repeat one another are to count once.
Columns = Mapping[str, NDArray[Any]]

#: For the ratings, deals are pooled into this many blocks, the same in every pairing.
BLOCKS = 256

# Each unit of analysis (a deal or a seed) gives these quantities twice: with a in seat 0, and then
# with a in seat 1.
_QUANTITIES = _PAYOFF_A, _PAYOFF_B, _WIN, _LOSS, _AIVAT = range(5)
# Deals are added this many at a time, so that their quantities stay in the processor's cache.
_CHUNK = 1 << 12
# A pairing is lopsided if the games without its most common outcome are fewer than this number and
# this share. Its mean payoff is then too skewed for Student's interval.
_RARE_GAMES, _RARE_SHARE = 50, 0.2


def results(rows: pa.Table, *, histories: bool = False) -> dict[str, NDArray[Any]]:
    """Extract the `Columns` from log rows, with "history" only if `histories`."""
    found = {
        name: rows[name].to_numpy()
        for name in ("deal", "payoff_a", "payoff_b", "outcome", "aivat_a", "seconds_a", "seconds_b")
        if name in rows.column_names and rows[name].null_count < len(rows)
    }
    if "actions" in rows.column_names:
        lists, which = split_actions(rows["actions"])
        found["moves"] = count_actions(lists)[which]
        if histories and (found["moves"].any() or "faults" in rows.column_names):
            texts = pc.binary_join(lists.cast(pa.list_(pa.string())), " ").fill_null("")
            found["history"] = pd.util.hash_array(texts.to_numpy(zero_copy_only=False))[which]
    if "faults" in rows.column_names and rows["faults"].null_count < len(rows):
        texts = rows["faults"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        counts = np.zeros((len(texts.dictionary), 2, len(KINDS)), np.int32)
        for count, text in zip(counts, texts.dictionary.to_pylist(), strict=True):
            for fault in decode_faults(text):
                count["ab".index(fault.player), list(KINDS.values()).index(fault.kind)] += 1
        found["faults"] = counts[texts.indices.to_numpy()]
    return found


class Tally:
    """The mean and the co-moments of a pairing's units, and totals over its games."""

    def __init__(self) -> None:
        size = 2 * len(_QUANTITIES)
        self.units = self.games = 0
        self.mean, self.products = np.zeros(size), np.zeros((size, size))
        self.has_aivat = True
        #: The largest payoff seen, of either sign.
        self.largest = 0.0
        self.faults = np.zeros((2, len(KINDS)), np.int64)
        #: The sum and the count of known values, for the moves in a game, a's seconds and b's
        #: seconds.
        self.totals = np.zeros((3, 2))
        #: For each independent cluster (a block of deals, or a seed) and each seat of a: a's score,
        #: counting a draw as half a win, and the number of games.
        self.clusters = np.zeros((0, 2, 2))
        #: Where the units are training seeds: each side's seeds × quantities, for the range bound.
        self.sides: list[Floats] = []
        #: Up to two of the different ways in which a unit went. None stands for any that differ.
        self._courses: set[object] = set()

    def add_deals(self, games: Columns) -> None:
        """Count games that come two to a deal: a in seat 0, then a in seat 1."""
        aivat = games.get("aivat_a")
        # AIVAT knows nothing of forfeits, or of moves made in a player's place.
        faults = games.get("faults")
        if aivat is None or np.isnan(aivat).any() or (faults is not None and faults.any()):
            aivat, self.has_aivat = np.zeros(len(games["deal"])), False
        outcome = games["outcome"]
        columns = [games["payoff_a"], games["payoff_b"], outcome > 0, outcome < 0, aivat]
        for first in range(0, len(outcome), 2 * _CHUNK):
            part = [c[first + seat : first + 2 * _CHUNK : 2] for seat in (0, 1) for c in columns]
            self._add_units(np.array(part, dtype=np.float64))

        self.games += len(outcome)
        for payoffs in columns[:2]:
            self.largest = max(self.largest, payoffs.max(initial=0), -payoffs.min(initial=0))
        if faults is not None:
            self.faults += faults.sum(axis=0)
        for total, name in zip(self.totals, ("moves", "seconds_a", "seconds_b"), strict=True):
            if (values := games.get(name)) is not None:
                known = values[~np.isnan(values)] if values.dtype.kind == "f" else values
                total += known.sum(dtype=np.float64), len(known)
        # Count the deals by block and by the outcomes of their two games.
        cells = (games["deal"][::2] & (BLOCKS - 1)) * 9 + (3 * outcome[::2] + outcome[1::2] + 4)
        counts = np.bincount(cells, minlength=9 * BLOCKS).reshape(BLOCKS, 3, 3)
        by_seat = np.stack([counts.sum(axis=2), counts.sum(axis=1)], axis=1)
        blocks = by_seat @ np.array([[0, 1], [0.5, 1], [1, 1]])
        self.clusters = self.clusters + blocks if len(self.clusters) else blocks

        if len(outcome) and len(self._courses) < 2:
            deals = games["history"].reshape(-1, 2) if "history" in games else None
            is_alike = deals is not None and (deals == deals[0]).all()
            self._courses.add(tuple(games["history"][:2].tolist()) if is_alike else None)

    def add_seed(self, seed: "Tally") -> None:
        """Count all the deals of one training seed as a single unit."""
        self._add_units(seed.mean[:, None])
        self._add_totals(seed)
        self.clusters = np.vstack([self.clusters, seed.clusters.sum(axis=0)[None]])

    @classmethod
    def crossed(cls, cells: Sequence[Sequence["Tally"]]) -> "Tally":
        """Combine the pairings of each seed of one method with each seed of another.

        The variance of their mean is at most that of the rows' means plus that of the columns'
        means (Owen 2007). The units are the seeds of the side that has fewer.
        """
        whole = cls._of_totals([cell for row in cells for cell in row])
        means = np.array([[cell.mean for cell in row] for row in cells])
        sides = [side for side in (means.mean(axis=1), means.mean(axis=0)) if len(side) > 1]
        whole.units, whole.mean = min(map(len, sides)), means.mean(axis=(0, 1))
        whole.sides = sides
        for side in sides:
            whole.products += np.cov(side.T) / len(side) * whole.units * (whole.units - 1)
        return whole

    @classmethod
    def among(cls, cells: Mapping[tuple[str, str], "Tally"]) -> "Tally":
        """Combine the pairings among one method's seeds, by a jackknife over the seeds."""
        whole = cls._of_totals(list(cells.values()))
        seeds = list(dict.fromkeys(seed for pair in cells for seed in pair))
        mean = np.mean([cell.mean for cell in cells.values()], axis=0)
        if len(seeds) == 2:
            whole._add_units(mean[:, None])
            return whole
        without = np.array(
            [np.mean([c.mean for p, c in cells.items() if seed not in p], axis=0) for seed in seeds]
        )
        whole._add_units((len(seeds) * mean - (len(seeds) - 1) * without).T)
        return whole

    @classmethod
    def _of_totals(cls, parts: Sequence["Tally"]) -> "Tally":
        whole = cls()
        for part in parts:
            whole._add_totals(part)
        return whole

    def _add_totals(self, part: "Tally") -> None:
        self.games += part.games
        self.has_aivat &= part.has_aivat
        self.largest = max(self.largest, part.largest)
        self.faults += part.faults
        self.totals += part.totals
        self._courses |= part._courses

    @property
    def is_repeated(self) -> bool:
        """Whether there are several units, and all were the same two games, move for move."""
        is_alike = len(self._courses) == 1 and None not in self._courses
        return is_alike and self.units > 1 and self.is_constant

    def counted_once(self) -> "Tally":
        """Return this tally as a single unit if it `is_repeated`, and otherwise unchanged."""
        if not self.is_repeated:
            return self
        once = copy.copy(self)
        once.units, once.products, once.sides = 1, np.zeros_like(self.products), []
        if len(self.clusters):
            once.clusters = np.zeros_like(self.clusters)
            once.clusters[0] = self.clusters.sum(axis=0) / (self.games / 2)
        return once

    def _add_units(self, quantities: Floats) -> None:
        """Add units, given as quantities × units, by the pairwise update of Chan et al. (1979)."""
        count, mean = quantities.shape[1], quantities.mean(axis=1)
        # Two arrays, as BLAS takes twice as long to multiply one of this shape by itself.
        products = (quantities - mean[:, None]) @ (quantities - mean[:, None]).T
        shift, share = mean - self.mean, count / (self.units + count)
        self.products += products + np.outer(shift, shift) * self.units * share
        self.mean += shift * share
        self.units += count

    @property
    def is_constant(self) -> bool:
        """Whether every unit gave the same payoff, in each seat."""
        return all(self._estimate(seat, {_PAYOFF_A: 1})[1] == 0 for seat in np.eye(2))

    def pairing(
        self, a: str, b: str, alpha: float, exact: float | None, limits: Interval | None = None
    ) -> Pairing:
        """Return the pairing's estimates, intervals and p-value. `p_adjusted` is left equal to `p`.

        `limits` are the lowest and the highest payoff. If they are given, a lopsided pairing gets
        wider intervals, which allow for outcomes that it saw too rarely.
        """
        both = np.array([0.5, 0.5])
        moves, *seconds = (float(total / count) if count else None for total, count in self.totals)
        p = self._test(both, {_PAYOFF_A: 1, _PAYOFF_B: -1}).tails(0).two_sided
        first, second = (
            Faults(**dict(zip(KINDS.values(), row, strict=True))) for row in self.faults.tolist()
        )
        return Pairing(
            **vars(self._record(both, self.games, alpha, limits)),
            a=a,
            b=b,
            n=self.units,
            p=p,
            p_adjusted=p,
            seats=(
                self._record(np.array([1.0, 0.0]), self.games // 2, alpha, limits),
                self._record(np.array([0.0, 1.0]), self.games // 2, alpha, limits),
            ),
            exact=exact,
            aivat=self._aivat(both, alpha) if self.has_aivat else None,
            faults=(first, second),
            moves=moves,
            seconds=(seconds[0], seconds[1]),
        )

    def _estimate(self, seats: Floats, quantities: Mapping[int, float]) -> tuple[float, float]:
        """The mean of a weighted sum of quantities, and its standard error."""
        weights = _weights(seats, quantities)
        mean, size = float(weights @ self.mean), float(abs(weights) @ abs(self.mean))
        mean = 0.0 if abs(mean) <= 1e-13 * size else mean
        if self.units < 2:
            return mean, math.inf
        squares = weights @ self.products @ weights
        rounding = 1e-12 * weights**2 @ self.products.diagonal() + self.units * (1e-13 * size) ** 2
        return mean, math.sqrt(squares / (self.units - 1) / self.units) if squares > rounding else 0

    def _student(self, mean: float, error: float) -> Student:
        return Student(mean, error, self.units - 1)

    def _test(self, seats: Floats, quantities: Mapping[int, float]) -> TestResult:
        """Return the t test of a sum of quantities. Over seeds, the range bound must agree."""
        mean, error = self._estimate(seats, quantities)
        if not (self.sides and error):
            return self._student(mean, error)
        first, *others = (side @ _weights(seats, quantities) for side in self.sides)
        terms = [Term(first, 1), *(Term(other - mean, 1) for other in others)]
        return Hull([self._student(mean, error), of_means(terms, None, seed=0)])

    def _interval(self, seats: Floats, quantity: int, alpha: float) -> Interval:
        low, high = self._test(seats, {quantity: 1}).interval(alpha)
        return low, high

    def _rate(self, mean: float, error: float, alpha: float) -> tuple[float, Interval]:
        """Return a rate and its Wilson interval, at the effective sample size given by `error`."""
        rate = 0.0 if mean < 1e-13 else 1.0 if mean > 1 - 1e-13 else mean
        if self.units < 2:
            return rate, (0.0, 1.0)
        binomial = rate * (1 - rate)
        size = max(binomial / error**2, self.units) if error else self.units
        low, high = wilson(rate, self._student(0, 1).interval(alpha).high ** 2 / size).tolist()
        return rate, (low, high)

    def _record(self, seats: Floats, games: int, alpha: float, limits: Interval | None) -> Record:
        own, other = (self._estimate(seats, {side: 1}) for side in (_PAYOFF_A, _PAYOFF_B))
        win, loss = (self._rate(*self._estimate(seats, {end: 1}), alpha) for end in (_WIN, _LOSS))
        decided, error = self._estimate(seats, {_WIN: 1, _LOSS: 1})
        draw = self._rate(1 - decided, error, alpha)
        rare = 1 - max(win[0], loss[0], draw[0])
        is_lopsided = rare < _RARE_SHARE and rare * games < _RARE_GAMES and self.units > 1

        def interval(side: int, mean: float, error: float) -> Interval:
            if not (limits and is_lopsided and limits[0] < limits[1]):
                return self._interval(seats, side, alpha)
            if math.isinf(limits[1] - limits[0]):
                return -math.inf, math.inf
            squares = error**2 * self.units * (self.units - 1)
            low, high = rough_interval(mean, squares, self.units, *limits, alpha)
            return min(low, mean), max(high, mean)

        return Record(
            games=games,
            payoff=own[0],
            interval=interval(_PAYOFF_A, *own),
            opponent_payoff=other[0],
            opponent_interval=interval(_PAYOFF_B, *other),
            win_rate=win[0],
            win_interval=win[1],
            draw_rate=draw[0],
            draw_interval=draw[1],
            loss_rate=loss[0],
            loss_interval=loss[1],
        )

    def _aivat(self, seats: Floats, alpha: float) -> Aivat:
        mean, error = self._estimate(seats, {_AIVAT: 1})
        plain = self._estimate(seats, {_PAYOFF_A: 1})[1]
        error = 0.0 if error < 1e-9 * plain else error
        saving = 1.0 if plain == error else (plain / error) ** 2 if error else math.inf
        interval = self._interval(seats, _AIVAT, alpha) if error else (mean, mean)
        return Aivat(payoff=mean, interval=interval, saving=saving)


def _weights(seats: Floats, quantities: Mapping[int, float]) -> Floats:
    return np.outer(seats, [quantities.get(each, 0) for each in _QUANTITIES]).ravel()
