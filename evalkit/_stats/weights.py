"""A contrast's weights. Plans import this, so it stays light."""

import math
from collections.abc import Mapping
from numbers import Real


def side_total(weights: Mapping[str, float] | None) -> float:
    """The sum of the positive weights: 1 for a difference of means, 2 for an interaction."""
    return math.fsum(w for w in weights.values() if w > 0) if weights else 1.0


def validate_weights(weights: Mapping[str, float], aggregate: str) -> str | None:
    """Why these weights are no contrast, with the fix; None if they are one."""
    values = list(weights.values())
    if len(values) < 2 or not all(isinstance(w, Real) and 0 < abs(w) < 1e12 for w in values):
        return "a contrast needs two arms or more, each with a weight that is not zero."
    if abs(total := math.fsum(values)) > 1e-6 * side_total(weights):
        return (
            f"a contrast's weights must sum to zero, and these sum to {total:.6g}. For thirds, "
            "write 0.3333333, or whole numbers such as 3, -1, -1, -1."
        )
    if aggregate == "optimality-gap" and not math.isclose(side_total(weights), 1, rel_tol=1e-6):
        return "an optimality gap needs a contrast whose positive weights sum to 1."
    return None
