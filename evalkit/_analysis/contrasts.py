"""A contrast of arms as a difference: its positive side minus its negative side, seed by seed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._stats.weights import validate_weights


@dataclass(frozen=True)
class LinearContrast:
    """Weights on arms that sum to zero."""

    weights: Mapping[str, float]
    #: If it is an effect: its factors, and for every factor the levels that it is taken over.
    effect: Sequence[str] = ()
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def kind(self) -> Literal["difference", "interaction", "trend"]:
        if len(self.effect) > 1:
            return "interaction"
        return "trend" if self.effect and len(self.levels[self.effect[0]]) > 2 else "difference"

    @property
    def sides(self) -> list[dict[str, float]]:
        """The treatment's weights and the control's, all positive."""
        return [{a: s * w for a, w in self.weights.items() if s * w > 0} for s in (1, -1)]

    @property
    def held(self) -> str:
        """The factors that are kept at one level: ``rate=0.001``."""
        return " ".join(f"{name}={at[0]}" for name, at in self.levels.items() if len(at) == 1)

    @property
    def names(self) -> list[str]:
        """The names of the two sides."""
        if self.effect and self.kind == "difference" and len(self.weights) > 2:
            (factor,) = self.effect
            return [f"{factor}={at} {self.held}".strip() for at in self.levels[factor][::-1]]
        return [_formula(side) for side in self.sides]


def checked_contrasts(given: Any, aggregate: str = "mean") -> list[LinearContrast]:
    """Validate a caller's weights, or list of them."""
    several = given if isinstance(given, list | tuple) else [given]
    for weights in several:
        if not isinstance(weights, Mapping):
            raise InputError(
                'A contrast gives each arm its weight: {"a": 1, "b": -0.5, "c": -0.5}.'
            )
        if problem := validate_weights(weights, aggregate):
            raise InputError(problem[0].upper() + problem[1:])
    return [LinearContrast({str(a): float(w) for a, w in one.items()}) for one in several]


def _formula(side: Mapping[str, float]) -> str:
    weights = list(side.values())
    if all(math.isclose(weight * len(side), 1, rel_tol=1e-5) for weight in weights):
        return f"({' + '.join(side)})/{len(side)}" if len(side) > 1 else next(iter(side))
    return " + ".join(arm if w == 1 else f"{w:.4g} × {arm}" for arm, w in side.items())


def same_runs(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether two arms' seeds × tasks have the same seeds on every task."""
    gaps = np.isnan(first.to_numpy()), np.isnan(second.to_numpy())
    return first.index.equals(second.index) and np.array_equal(*gaps)


def weighted(side: Mapping[str, float], tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One side's seeds × tasks, from each arm's.

    Arms that share no seed are independent, so their runs are matched in order.
    """
    (first, like), *others = ((arm, tables[arm]) for arm in side)
    total = side[first] * like.to_numpy()
    for arm, table in others:
        is_matched = table.index.equals(like.index) or table.index.intersection(like.index).empty
        if not (is_matched and table.isna().to_numpy().tolist() == like.isna().to_numpy().tolist()):
            raise InputError(
                f'A contrast adds the runs of "{first}" and "{arm}", so they need the same seeds, '
                "or else equally many. Add the missing runs, or use --drop-unpaired."
            )
        total = total + side[arm] * table.to_numpy()
    return pd.DataFrame(total, like.index, like.columns)
