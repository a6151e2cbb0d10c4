"""Validation of what callers pass, kept apart from the mathematics."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError, choices
from evalkit._text import message

Floats = NDArray[np.float64]
#: Runs × tasks, one axis of runs, or for unequal runs a masked array or ``{task: runs}``.
Scores = ArrayLike | Mapping[Any, ArrayLike]

#: Below this, no interval has been shown to hold its level.
ENOUGH_SEEDS = 5
#: Beyond this, sums of squares overflow.
LARGEST_VALUE = 1e150


def finite(values: ArrayLike, name: str, axes: tuple[int, ...] = (1,)) -> Floats:
    """`values` as finite floats, with one of the given numbers of axes."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Leave them out.")
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.ndim not in axes:
        wanted = " or ".join(map(str, axes))
        raise InputError(f"{name} has the shape {array.shape}. Its axes must number {wanted}.")
    if array.size == 0:
        raise InputError(f"{name} is empty.")
    if not (usable := np.abs(array) <= LARGEST_VALUE).all():
        place = np.argwhere(~usable)[0]
        raise InputError(
            f"{name}{place.tolist() or ''} is {array[tuple(place)]}, which cannot be averaged. "
            "If the run diverged, give it a worst score: leaving it out would flatter its arm."
        )
    return array


def score_matrix(scores: Scores, name: str = "scores") -> Floats:
    """Runs × tasks, with NaN where a task has fewer runs than another."""
    if isinstance(scores, Mapping):
        columns = [finite(runs, f"{name}[{task!r}]") for task, runs in scores.items()]
        if not columns:
            raise InputError(f"{name} is empty.")
        matrix = np.full((max(map(len, columns)), len(columns)), np.nan)
        for task, runs in enumerate(columns):
            matrix[: len(runs), task] = runs
        return matrix
    if isinstance(scores, np.ma.MaskedArray):
        matrix = np.where(
            np.ma.getmaskarray(scores), np.nan, finite(scores.filled(0), name, (1, 2))
        )
        if np.isnan(matrix).all(axis=0).any():
            raise InputError(f"{name} has a task with every run masked. Leave that task out.")
    else:
        matrix = finite(scores, name, (1, 2))
    return matrix.reshape(len(matrix), -1)


def probability(value: float, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < value < 1:
        raise InputError(f"{name} is {value!r}. It must be above 0 and below 1.")
    return float(value)


def whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return int(value)


def one_of(value: Any, literal: Any, name: str) -> None:
    if value not in get_args(literal):
        valid = choices(value, get_args(literal), f"values of {name}")
        raise InputError(f'{name} cannot be "{value}". {valid}')


def warn_if_few(n: int) -> None:
    """Warn the caller of a public function whose interval rests on too few seeds."""
    if n < ENOUGH_SEEDS:
        warnings.warn(str(message("stats.few_seeds", n=n, enough=ENOUGH_SEEDS)), stacklevel=3)
