"""Which arms differ, over all pairs at once, and the ranks that this leaves each arm."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit._stats import range_bound
from evalkit._stats.checks import Floats
from evalkit._stats.claims import FEWEST_TASKS, Claim, smallest_p
from evalkit._stats.effects import Effect, Sample
from evalkit._stats.inference import ROUNDING
from evalkit._stats.max_t import step_down
from evalkit._stats.scopes import SimilarTasks
from evalkit._stats.verdicts import PValues, decide


@dataclass(frozen=True)
class Pairs:
    #: Arms × arms: whether the row's mean is shown to be above the column's.
    above: np.ndarray
    #: False if the runs are too few for any scores to have separated a pair.
    could_separate: bool

    def rank_intervals(self, sign: int) -> np.ndarray:
        """Return each arm's best and worst possible rank. With `sign` −1, lower ranks first."""
        better = self.above if sign > 0 else self.above.T
        return np.column_stack([1 + better.sum(axis=0), len(better) - better.sum(axis=1)])


def all_pairs(arms: Sequence[Floats], test: str, *, alpha: float, seed: int) -> Pairs:
    """Test every pair of arms' seeds × tasks, as one family.

    Sign flips of complete pairs are corrected by max-T, and a robust test's range bound by
    Bonferroni's method beside it. Any other test is corrected by Holm's method.
    """
    claim, pairs = Claim(direction="different", test=test), np.triu_indices(len(arms), 1)
    above, count = np.zeros((len(arms), len(arms)), bool), len(pairs[0])
    by_max_t = claim.method.flips_signs and not any(np.isnan(arm).any() for arm in arms)
    sizes = set(itertools.combinations(map(len, arms), 2))
    least = min((smallest_p(claim, n, m) for n, m in sizes), default=1.0)
    level = alpha * (1 + ROUNDING)
    if least * (1 if by_max_t else count) > level:
        return Pairs(above, could_separate=False)
    means = np.array([np.nanmean(arm, axis=0).mean() for arm in arms])
    if by_max_t:
        by_seed = np.column_stack([arm.mean(axis=1) for arm in arms])
        columns, neither = by_seed[:, pairs[0]] - by_seed[:, pairs[1]], np.zeros(count, bool)
        # Subtracting two equal scores can leave a rounding error, which is no difference.
        columns[np.abs(columns) <= ROUNDING * np.abs(by_seed).max()] = 0
        apart = step_down(columns, neither, neither, seed) <= level
        if claim.method.robust and apart.any():
            leads = columns[:, apart] * np.sign(columns[:, apart].mean(axis=0))
            apart[apart] = (
                2 * count * range_bound.chance_at_most(leads, leads.min(axis=0), 0) <= level
            )
    else:
        effects = (
            Effect(Sample(claim, arms[a], arms[b], seed), alpha)
            for a, b in np.transpose(pairs).tolist()
        )
        apart = _by_holm([_p_if_small(effect) for effect in effects], alpha)
    above[pairs] = apart
    return Pairs((above | above.T) & (means[:, None] > means), could_separate=True)


def pairs_over_items(arms: Sequence[Floats], claim: Claim, alpha: float) -> Pairs:
    """Test every pair of arms' seeds × clusters as one family, by Holm's method."""
    pairs, above = np.triu_indices(len(arms), 1), np.zeros((len(arms), len(arms)), bool)
    if arms[0].shape[1] < FEWEST_TASKS:
        return Pairs(above, could_separate=False)
    effects = (SimilarTasks(Sample(claim, arms[a], arms[b]), alpha) for a, b in np.transpose(pairs))
    above[pairs] = _by_holm([effect.tails(0.0).two_sided for effect in effects], alpha)
    means = np.array([np.nanmean(arm, axis=0).mean() for arm in arms])
    return Pairs((above | above.T) & (means[:, None] > means), could_separate=True)


def _by_holm(pvalues: Sequence[float], alpha: float) -> np.ndarray:
    tests = [PValues(p, "supported") for p in pvalues]
    verdicts = decide(tests, alpha=alpha, correction="holm", family_size=len(tests))
    return np.array([verdict == "supported" for _, verdict in verdicts], bool)


def _p_if_small(effect: Effect) -> float:
    """Return the two-sided p, or 1 without permuting if the range bound alone cannot reject."""
    if effect.guard and effect.guard.tails(0.0).two_sided > effect.alpha:
        return 1.0
    return effect.tails(0.0).two_sided
