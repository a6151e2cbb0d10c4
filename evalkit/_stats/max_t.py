"""Max-T (Westfall and Young 1993): a family of sign-flip tests, corrected by flipping together.

A column's statistic is T = Σ sᵢdᵢ / √Σ dᵢ², which rises with Student's t. Every column gets the
same signs, so the largest T allows for whatever the columns share, such as one control.

An interval always agrees with its verdict. It is widened to the null if its effect is not shown,
and ends just short of the null if only stepping down showed it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evalkit._random import generator
from evalkit._stats.checks import Floats
from evalkit._stats.claims import Claim
from evalkit._stats.inference import ROUNDING, UNBOUNDED, random_draws
from evalkit._stats.results import Bounds
from evalkit._stats.verdicts import PValues, Verdict

#: Up to this many seeds, every pattern of signs is counted.
EXACT_SEEDS = 16
_BATCH_VALUES = 1 << 20
#: T is at most √n, so its rounding error has a fixed size.
_TIE = 1e-9
#: An interval that ends at its null leaves the null out by this share of the way to the estimate.
_OPEN = 1e-9


@dataclass(frozen=True)
class Joint:
    """One claim's result under max-T."""

    p_adjusted: float
    verdict: Verdict
    #: Simultaneous: it holds together with the other claims' intervals.
    interval: Bounds


def _largest(columns: Floats, one_sided: np.ndarray, seed: int) -> Iterator[Floats]:
    """Patterns × columns, in batches: the largest T over each column and those after it."""
    n, norms = len(columns), np.linalg.norm(columns, axis=0)
    units = columns / np.where(norms > 0, norms, 1)
    total = 2**n if n <= EXACT_SEEDS else random_draws(n) + 1
    batch, rng = max(1, _BATCH_VALUES // max(columns.shape)), generator(seed, "max-t")
    for done in range(0, total, batch):
        numbers = np.arange(done, min(done + batch, total))[:, None]
        if n <= EXACT_SEEDS:
            flips = numbers >> np.arange(n) & 1
        else:  # The first pattern is the observed one.
            flips = rng.integers(0, 2, (len(numbers), n), dtype=np.int8) * (numbers > 0)
        statistics = (1.0 - 2 * flips) @ units
        statistics = np.where(one_sided, statistics, np.abs(statistics))
        yield np.maximum.accumulate(statistics[:, ::-1], axis=1)[:, ::-1]


def _statistic(differences: Floats) -> float:
    norm = float(np.linalg.norm(differences))
    return float(differences.sum()) / norm if norm else 0.0


def step_down(
    columns: Floats, one_sided: np.ndarray, undecided: np.ndarray, seed: int = 0
) -> Floats:
    """Each column's adjusted p for a mean of zero; for a `one_sided` one, of at most zero.

    A seed that a column lacks is 0 there. An `undecided` column is never rejected, so it counts in
    every maximum.
    """
    observed = np.array([_statistic(column) for column in columns.T])
    observed = np.where(undecided, -np.inf, np.where(one_sided, observed, np.abs(observed)))
    order = np.argsort(-observed, kind="stable")
    reached, total = np.zeros(len(order)), 0
    for largest in _largest(columns[:, order], one_sided[order], seed):
        reached += (largest >= observed[order] - _TIE).sum(axis=0)
        total += len(largest)
    return np.maximum.accumulate(reached / total)[np.argsort(order)]


class Simultaneous:
    """Tests and intervals that hold for all columns at once, at any nulls. NaN is a missing seed.

    The signs are those of the residuals, so the level is approximate: docs/calibration.md has it.
    """

    def __init__(self, columns: Floats, seed: int = 0) -> None:
        self._columns = [column[~np.isnan(column)] for column in columns.T]
        residuals = np.nan_to_num(columns - np.nanmean(columns, axis=0))
        batches = _largest(residuals, np.zeros(columns.shape[1], bool), seed)
        self._largest = np.sort(np.concatenate([batch[:, 0] for batch in batches]))

    def p(self, column: int, null: float) -> float:
        """Return the two-sided p. The observed signs and their opposite count, so it is not 0."""
        observed = abs(_statistic(self._columns[column] - null))
        beyond = len(self._largest) - int(np.searchsorted(self._largest, observed - _TIE))
        return (beyond + 2) / (len(self._largest) + 2)

    def interval(self, column: int, alpha: float) -> Bounds:
        """The nulls whose `p` is above `alpha`."""
        values = self._columns[column]
        allowed, n = math.floor(alpha * (len(self._largest) + 2) * (1 + ROUNDING)) - 2, len(values)
        if allowed < 0 or (critical := self._largest[-1 - allowed] + _TIE) ** 2 >= n:
            return UNBOUNDED
        reach = float(values.std()) * critical / math.sqrt(n - critical**2)
        return Bounds(float(values.mean() - reach), float(values.mean() + reach))


def decide_jointly(
    claims: Sequence[Claim],
    outcomes: Sequence[PValues],
    columns: Floats,
    *,
    alpha: float,
    guards: Sequence[PValues | None] = (),
    absent: int = 0,
    seed: int = 0,
) -> list[Joint]:
    """Each claim's adjusted p, verdict and interval, from seeds × claims of differences.

    `outcomes` are the claims' own tests, which the correction never improves on. The family has
    `absent` more members with no data, and each of those costs a Bonferroni share. `guards`
    are the robust claims' range bounds, already corrected, which each verdict needs as well.
    """
    nulls = [claim.null for claim in claims]
    undecided = np.array(
        [c.direction == "equivalent" or o.p == 1 for c, o in zip(claims, outcomes, strict=True)]
    )
    signs = [claim.side or 1 for claim in claims]
    centres = np.where(undecided, np.nanmean(columns, axis=0), nulls)
    one_sided = np.array([claim.one_sided for claim in claims])
    stepped = step_down(np.nan_to_num((columns - centres) * signs), one_sided, undecided, seed)
    together, level, found = Simultaneous(columns, seed), alpha * (1 + ROUNDING), []

    def floored(p: float, own: float) -> float:
        return min(1.0, max(p, own) + absent * own)

    for at, (claim, own, null) in enumerate(zip(claims, outcomes, nulls, strict=True)):
        estimate, margin = float(np.nanmean(columns[:, at])), claim.smallest_effect or 0.0
        nearer = together.p(at, math.copysign(margin, estimate))
        within, beyond = (nearer, 1.0) if abs(estimate) < margin else (1.0, nearer)
        low, high = together.interval(at, alpha / (1 + absent / len(claims)))
        if claim.direction == "equivalent":
            p, margin_p = floored(within, own.p), floored(beyond, own.margin_p)
        else:
            p, margin_p = floored(stepped[at], own.p), floored(within, own.margin_p)
            # Stepping down can decide more than one critical value does. It then tells which side
            # of the null the truth is on, and no more (Strassburger and Bretz 2008).
            edge = null + _OPEN * (estimate - null)
            if p <= level:
                low, high = (max(low, edge), high) if estimate > null else (low, min(high, edge))
            elif not (claim.one_sided and claim.side * (estimate - null) < 0):
                low, high = min(low, null), max(high, null)
        if guards and (guard := guards[at]):
            p, margin_p = max(p, guard.p), max(margin_p, guard.margin_p)
        verdict = own.verdict(p <= level, margin_p <= level).item()
        found.append(Joint(float(p), verdict, Bounds(low, high)))
    return found
