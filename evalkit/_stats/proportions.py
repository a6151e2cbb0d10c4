"""Intervals for a share."""

import numpy as np

from evalkit._stats.checks import Floats


def wilson(share: Floats | float, pull: Floats | float) -> Floats:
    """Wilson's (1927) lower and upper ends. `pull` is z² over the number of independent trials."""
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return np.stack([np.clip(low, 0, share), np.clip(high, share, 1)])
