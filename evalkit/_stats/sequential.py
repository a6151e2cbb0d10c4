"""Group-sequential designs: how much of alpha each look may use (Lan and DeMets 1983)."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

from evalkit._errors import InputError

Spending = Literal["obrien-fleming", "pocock"]

#: With an estimated spread, early looks agree less with later ones than the normal theory has it,
#: and its levels give up to 5.5% false positives. So n seeds count as n² / (n + this), a value
#: found by simulating the t test with 2 to 11 looks and 3 to 60 seeds.
_DISCOUNT = 40.0
_GRID = 601


def thresholds(
    looks: Sequence[int], alpha: float, spending: Spending, *, family_size: int = 1
) -> list[float]:
    """The level to test at, at each look, for false positives of at most `alpha` over all looks.

    `looks` are seed counts, and the last is the whole study. "obrien-fleming" keeps nearly all of
    alpha for the end; "pocock" spreads it evenly. With `family_size` hypotheses under Holm's
    correction, each is held to its own share, and the level is the one to give the correction.
    """
    import numpy as np
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    from evalkit._stats.checks import one_of, probability, whole

    one_of(spending, Spending, "spending")
    seeds = [whole(look, "A look", 2) for look in looks]
    if not seeds or any(a >= b for a, b in itertools.pairwise(seeds)):
        raise InputError(
            f"The looks are {seeds}. Give numbers of seeds that rise, such as [8, 12]."
        )
    share = probability(alpha, "alpha") / whole(family_size, "family_size")
    if len(seeds) == 1:
        return [alpha]
    whole(seeds[0], "The first look", 3)

    def spent(fraction: float) -> float:
        if spending == "pocock":
            return share * math.log1p((math.e - 1) * fraction)
        return float(4 * ndtr(ndtri(share / 4) / math.sqrt(fraction)))

    def excess(z: float, root: float, step: float, budget: float) -> float:
        return 2 * float(mass @ ndtr((sums - z * root) / step)) - budget

    # The paths that have not stopped, as masses on a grid of running sums (Armitage et al. 1969).
    sums, mass, known, used, levels = np.zeros(1), np.ones(1), 0.0, 0.0, []
    for n in seeds:
        information = n * n / (n + _DISCOUNT)
        root, step = math.sqrt(information), math.sqrt(information - known)
        budget = max(spent(n / seeds[-1]) - used, 1e-200)
        z = brentq(excess, 0.0, 40.0, args=(root, step, budget))
        levels.append(min(alpha, 2 * float(ndtr(-z)) * family_size))
        edges = np.linspace(-1, 1, _GRID + 1) * min(z, 8.0) * root
        mass = np.diff(ndtr((edges[:, None] - sums) / step), axis=0) @ mass
        sums, known, used = (edges[1:] + edges[:-1]) / 2, information, used + budget
    return levels
