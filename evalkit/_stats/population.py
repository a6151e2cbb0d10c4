"""Scores for simulated studies: shaped like a pilot's, with a chosen true effect.

Scores that often tie, such as successes, are reweighted to give the effect. Others are smoothed and
shifted. Without a pilot, the scores are normal.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from evalkit._random import generator
from evalkit._stats.checks import Floats
from evalkit._stats.power import Spread, chi

#: Scores are discrete if at least this share of them repeat another.
_REPEATS = 0.3
_MOST_VALUES = 300
#: How many runs' weight each arm gives the lowest and the highest score that either arm had.
_UNSEEN = 0.1


@dataclass(frozen=True, eq=False)
class Population:
    spread: Spread
    #: The pilot's treatment and control, one score a seed. Without them, scores are normal.
    arms: tuple[Floats, ...] = ()
    #: What the treatment is compared with, if there is no control.
    value: float | None = None
    #: Whether the arms are drawn seed by seed, as they were paired.
    together: bool = False
    #: Whether `spread` assumes a correlation, which the pilot's own scores cannot be given.
    rescaled: bool = False
    bounds: tuple[float, float] | None = None

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the scores often tie, as successes and ceilings do. Ties cost a test power."""
        values = np.concatenate(self.arms or [[]])
        counts = np.unique(values, return_counts=True)[1]
        repeats = max(counts.max(initial=0), len(values) - len(counts))
        is_tied = repeats >= max(3, _REPEATS * len(values))
        return is_tied and len(counts) <= _MOST_VALUES and not self.rescaled

    @property
    def largest_effect(self) -> float:
        if self.is_discrete:
            return float(np.abs(np.subtract(*self._pairs[0])).max())
        return self.bounds[1] - self.bounds[0] if self.bounds else math.inf

    def draw(self, effect: float, studies: int, n: int) -> tuple[Floats, Floats]:
        """The treatment's and the control's scores, as studies × seeds.

        The same random numbers serve every effect, so that power rises smoothly with it.
        """
        if self.is_discrete and (weights := self._tilted(effect)) is not None:
            uniform = generator(0, "power", "pairs").random((n, studies)).T
            picks = np.searchsorted(weights.cumsum()[:-1], uniform)
            return self._pairs[0][0][picks], self._pairs[0][1][picks]
        ours, theirs = self._noise(studies, n)
        if self.value is not None:
            ours, theirs = ours + self.value + effect, theirs + self.value
        else:
            centre = np.mean([arm.mean() for arm in self.arms] or self.bounds or 0.0)
            ours, theirs = ours + centre + effect / 2, theirs + centre - effect / 2
        if self.bounds:
            return np.clip(ours, *self.bounds), np.clip(theirs, *self.bounds)
        return ours, theirs

    def _noise(self, studies: int, n: int) -> Floats:
        """Each arm's deviations from its mean: the smoothed bootstrap, scaled to `spread`."""
        noise, variance = np.zeros((2, studies, n)), 0.0
        for at, arm in enumerate(self.arms or [np.zeros(1)] * 2):
            smooth = generator(0, "power", "smooth", at).standard_normal((n, studies)).T
            uniform = generator(0, "power", "arm", at).random((n, studies)).T
            quartiles = float(np.ptp(np.quantile(arm, [0.25, 0.75])))
            # Silverman's bandwidth, which keeps a few collapsed runs apart from the rest.
            width = 0.9 * min(arm.std(), quartiles / 1.34) * len(arm) ** -0.2 if self.arms else 1.0
            noise[at] = (arm - arm.mean())[(uniform * len(arm)).astype(np.intp)] + width * smooth
            variance += arm.var() + width**2
        scale = np.full(studies, self.spread.sd / math.sqrt(variance))
        if math.isfinite(self.spread.df):
            scale /= chi(self.spread.df, (np.arange(studies) + 0.5) / studies)
        return noise * scale[:, None]

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """Every pair of scores that a seed can have, by rising difference, and its weight."""
        values = np.unique(np.concatenate(self.arms))
        counts = [(arm[:, None] == values).astype(np.float64) for arm in self.arms]
        ends = _UNSEEN * np.isin(values, values[[0, -1]])
        if self.value is not None:
            others, weights = np.array([self.value]), counts[0].sum(axis=0)[:, None]
        elif self.together:
            others, weights = values, counts[0].T @ counts[1] + np.outer(ends, ends)
        else:
            others, weights = values, np.outer(*(each.sum(axis=0) + ends for each in counts))
        ours, theirs = np.nonzero(weights)
        order = np.argsort(values[ours] - others[theirs], kind="stable")
        return np.array([values[ours], others[theirs]])[:, order], weights[ours, theirs][order]

    def _tilted(self, effect: float) -> Floats | None:
        """The nearest weights that give this mean difference, if any do.

        Shifting the scores instead would break their ties, and make success rates of 1.2.
        """
        from scipy.optimize import brentq

        differences, logs = np.subtract(*self._pairs[0]), np.log(self._pairs[1])
        reach = 200 / float(np.ptp(differences))

        def excess(tilt: float) -> float:
            return float(scipy.special.softmax(logs + tilt * differences) @ differences) - effect

        if not excess(-reach) < 0 < excess(reach):
            return None
        return scipy.special.softmax(logs + brentq(excess, -reach, reach) * differences)
