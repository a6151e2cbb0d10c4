"""Tests of a bounded mean that stay valid however often one looks (Waudby-Smith and Ramdas 2024).

A gambler stakes a share of her capital on each value, choosing it from the earlier values alone. If
the bet is fair, her capital ever reaches 1 / alpha with a chance of at most alpha (Ville 1939).
"""

import numpy as np

from evalkit._stats.checks import Floats
from evalkit._stats.inference import invert
from evalkit._stats.results import Bounds


def stakes(squares: Floats, seen: Floats, bound: float, lead: float) -> Floats:
    """The stake after `seen` values within ±`bound` whose squares sum to `squares`.

    It is about the best one against a mean of `lead`, and never risks over half the capital there.
    """
    variance = (bound**2 / 4 + squares) / (seen + 1)
    return np.minimum(lead / (variance + lead**2), 0.5 / (bound + lead))


def gains(values: Floats, stake: Floats | float, null: float, side: int) -> Floats:
    """The log of what each bet multiplies the capital by. `side` is 1 for "above `null`"."""
    return np.log1p(side * stake * (values - null))


def interval(values: Floats, stake: Floats, bound: float, alpha: float) -> Bounds:
    """The means within ±`bound` against which neither bet has reached 2 / alpha."""
    centre = float(np.average(values, weights=stake))

    def rejects(null: float) -> bool:
        side = 1 if null < centre else -1
        return abs(null) > bound or gains(values, stake, null, side).sum() >= np.log(2 / alpha)

    low, high = invert(rejects, centre, bound)
    return Bounds(max(low, -bound), min(high, bound))
