"""A study in two stages, the second sized after the first was seen (Lehmacher and Wassmer 1999).

Each stage has its own one-sided p, and z = Φ⁻¹(1 − p). The study rejects if the first stage does at
its share of alpha, or if (z₁ + z₂) / √2 passes the value that uses up the rest. As the weights are
fixed, the number of seeds added may depend on what the first stage showed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from evalkit._stats.inference import ROUNDING, Tails, invert
from evalkit._stats.results import Bounds

_NODES, _WEIGHTS = scipy.special.roots_legendre(96)


def combined_z(first: float, second: float) -> float:
    """Combine two one-sided p-values into one z, with equal weights."""
    if max(first, second) >= 1:
        return -math.inf
    return float(-(scipy.special.ndtri(first) + scipy.special.ndtri(second)) / math.sqrt(2))


def critical_z(alpha: float, share: float) -> float:
    """Return the critical combined z, for a two-sided `alpha` of which stage one had `share`."""
    return _root(lambda z: _unspent(alpha, share, z), 0.0, 40.0)


def _unspent(alpha: float, share: float, z: float) -> float:
    """What is left of `alpha` if studies that pass stage one undecided reject from `z` up."""
    edge = -scipy.special.ndtri(alpha * share / 2)
    first = edge * _NODES
    density = np.exp(-(first**2) / 2) / math.sqrt(2 * math.pi)
    return alpha * (1 - share) - 2 * edge * float(
        _WEIGHTS @ (density * scipy.special.ndtr(first - 2**0.5 * z))
    )


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Return where a rising function crosses zero, or the end of the range that is nearer to it."""
    from scipy.optimize import brentq

    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else brentq(rising, low, high, xtol=1e-13)


@dataclass(frozen=True)
class CombinationTest:
    """The two-stage test. Its p is the least alpha at which the two stages reject.

    Stage one has `share` of alpha. A side counts only if the estimate from all seeds is on it.
    """

    #: Each stage's own test, at any null.
    first: Callable[[float], Tails]
    second: Callable[[float], Tails]
    share: float
    estimate: float
    #: The size of the scores' spread, to start the search for the interval's ends.
    spread: float

    def tails(self, null: float) -> Tails:
        first, second = self._stages(null)
        p = min(1.0, first / self.share)
        if (z := combined_z(first, second)) > 0:
            level = _root(lambda log: _unspent(math.exp(log), self.share, z), -600.0, 0.0)
            p = min(p, math.exp(level) / 2)
        return Tails(1.0, p) if self.estimate > null else Tails(p, 1.0)

    def interval(self, alpha: float) -> Bounds:
        critical = critical_z(alpha, self.share)

        def rejects(null: float) -> bool:
            first, second = self._stages(null)
            level = alpha * self.share / 2 * (1 + ROUNDING)
            return first <= level or combined_z(first, second) >= critical

        return invert(rejects, self.estimate, self.spread)

    def _stages(self, null: float) -> tuple[float, float]:
        if self.estimate == null:
            return 1.0, 1.0
        side = int(self.estimate > null)
        return self.first(null)[side], self.second(null)[side]
