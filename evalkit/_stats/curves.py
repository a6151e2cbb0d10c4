"""Learning curves: one number a run, and a band for their mean."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from evalkit._errors import InputError
from evalkit._stats.checks import Floats, finite, one_of, probability, warn_if_few, whole
from evalkit._stats.claims import Better, Summary
from evalkit._stats.inference import ROUNDING
from evalkit._stats.range_bound import mean_ends
from evalkit._stats.results import Band


def auc(steps: ArrayLike, values: ArrayLike) -> float:
    """The trapezoid area under a curve, divided by the span of its steps: its average height.

    The steps may be uneven. A curve of one checkpoint has that checkpoint's value.

    Parameters
    ----------
    steps
        The checkpoints, in any order.
    values
        One run's value at each.

    Returns
    -------
    float
        In the units of `values`.

    Examples
    --------
    >>> evalkit.auc([0, 10, 40], [0.0, 1.0, 1.0])
    0.875
    """
    return summarise(steps, values, "auc")


def summarise(
    steps: ArrayLike,
    values: ArrayLike,
    summary: Summary,
    *,
    k: int | None = None,
    step: int | None = None,
    threshold: float | None = None,
    better: Better | None = None,
    chosen_on: ArrayLike | None = None,
) -> float:
    """One number from a run's curve.

    - "final": the last checkpoint's value. "at": the value at `step`.
    - "auc": see `auc`. "last": the mean of the last `k` checkpoints.
    - "steps-to": the first checkpoint whose value is `threshold` or `better`. A run that never
      gets there counts as arriving one checkpoint after the last, the earliest that it could have.
    - "best": the value at the checkpoint where `chosen_on` is best. That curve must come from
      other games, as the best of noisy scores is biased in its own favour.

    Parameters
    ----------
    steps
        The checkpoints, in any order.
    values
        One run's value at each.
    summary
        One of the six above.
    k
        For ``"last"``: how many checkpoints to average.
    step
        For ``"at"``: the checkpoint.
    threshold
        For ``"steps-to"``: the value to reach.
    better
        For ``"steps-to"`` and ``"best"``: whether ``"higher"`` or ``"lower"`` values are good.
    chosen_on
        For ``"best"``: the second curve, at the same steps.

    Returns
    -------
    float
        A value of the curve, or a step for ``"steps-to"``.

    Examples
    --------
    >>> evalkit.summarise([10, 20, 30], [0.1, 0.6, 0.5], "steps-to", threshold=0.5, better="higher")
    20.0
    """
    x, y = finite(steps, "steps"), finite(values, "values")
    guide = None if chosen_on is None else finite(chosen_on, "chosen_on")
    for name, curve in (("values", y), ("chosen_on", guide)):
        if curve is not None and len(curve) != len(x):
            raise InputError(f"There are {len(x)} steps but {name} has {len(curve)} entries.")
    order = np.argsort(x)
    if (repeated := x[order][1:][np.diff(x[order]) == 0]).size:
        raise InputError(f"The step {repeated[0]:.15g} comes twice. Give one value for each step.")
    if guide is not None and np.array_equal(guide, y):
        raise InputError(OWN_CHOICE)
    result = summarise_runs(
        x[order],
        y[None, order],
        summary,
        k=k,
        step=step,
        threshold=threshold,
        better=better,
        chosen_on=None if guide is None else guide[None, order],
    )
    return float(result[0])


OWN_CHOICE = (
    'The summary "best" needs chosen_on: a second measure, from other games, that picks the '
    "checkpoint. The best of a curve's own noisy values is biased in its favour."
)


def summarise_runs(
    steps: Floats,
    values: Floats,
    summary: str,
    *,
    k: int | None = None,
    step: int | None = None,
    threshold: float | None = None,
    better: Better | None = None,
    chosen_on: Floats | None = None,
) -> Floats:
    """`summarise` for runs × steps, with the steps rising.

    A run's result is NaN if a value that the summary uses is. "steps-to" and "best" pass over NaN,
    unless the run ends with one: before it arrived, for the first of them.
    """
    one_of(summary, Summary, "summary")
    if summary == "final" or (summary == "auc" and len(steps) == 1):
        return values[:, -1]
    if summary == "auc":
        return np.trapezoid(values, steps, axis=1) / (steps[-1] - steps[0])
    if summary == "last":
        if (count := whole(k, 'For the summary "last", k')) > len(steps):
            raise InputError(f"k is {k}, but there are only {len(steps)} checkpoints.")
        return values[:, -count:].mean(axis=1)
    if summary == "at":
        if step is None:
            raise InputError('The summary "at" needs step: the checkpoint to take.')
        nearest = np.abs(steps - step).argmin()
        if steps[nearest] != step:
            raise InputError(
                f"No checkpoint is at step {step}. The nearest is {steps[nearest]:.15g}."
            )
        return values[:, nearest]
    if better not in ("higher", "lower"):
        raise InputError(f'The summary "{summary}" needs better: "higher" or "lower".')
    sign = 1 if better == "higher" else -1
    if summary == "best":
        if chosen_on is None:
            raise InputError(OWN_CHOICE)
        chosen = np.nan_to_num(sign * chosen_on, nan=-np.inf).argmax(axis=1)
        ended = np.isnan(values[:, -1] + chosen_on[:, -1])
        return np.where(ended, np.nan, values[np.arange(len(values)), chosen])
    if threshold is None or not math.isfinite(threshold):
        raise InputError('The summary "steps-to" needs threshold: the value to reach.')
    reached = sign * (values - threshold) >= -ROUNDING * abs(threshold)
    never = np.where(np.isnan(values[:, -1]), np.nan, never_reached(steps))
    return np.where(reached.any(axis=1), steps[reached.argmax(axis=1)], never)


def never_reached(steps: Floats) -> float:
    """The step that a run counts as arriving at if it never does: one checkpoint after the last."""
    return float(steps[-1] + (steps[-1] - steps[-2] if len(steps) > 1 else max(steps[-1], 1)))


def simultaneous_band(curves: ArrayLike, *, confidence_level: float = 0.95) -> Band:
    """The mean of seeds × steps, with a band that holds the whole true curve at once.

    It is a t interval at each step, widened until the chance of leaving it anywhere is small
    enough. That chance comes from how far the seeds' residuals turn from step to step: the tube
    formula for t processes (Worsley 1994; Telschow and Schwartzman 2022). At each step it is joined
    with the range bound at the same level, so it holds for the range of the runs seen there even if
    they are skewed. One seed gives no bound.

    Parameters
    ----------
    curves
        Seeds × steps.
    confidence_level
        The share of studies in which the band should hold the whole curve.

    Returns
    -------
    Band
        With the arrays `x`, `estimate`, `low` and `high`, and `to_frame()`. `x` counts the steps
        from 0.

    Examples
    --------
    >>> evalkit.simultaneous_band([[1, 2], [2, 4], [3, 3], [2, 2], [2, 4]]).estimate
    array([2., 3.])
    """
    values = finite(curves, "curves", (2,))
    alpha, n = 1 - probability(confidence_level, "confidence_level"), len(values)
    warn_if_few(n)
    mean, half = values.mean(axis=0), np.full(values.shape[1], np.inf)
    ends = np.stack([mean, mean])
    if n > 1:
        lengths = np.linalg.norm(values - mean, axis=0)
        varies = lengths > ROUNDING * np.abs(mean)
        directions = (values - mean)[:, varies] / lengths[varies]
        turns = np.arccos(np.clip((directions[:, 1:] * directions[:, :-1]).sum(axis=0), -1, 1))
        critical = _critical(turns, n - 1, alpha)
        half = critical * lengths / math.sqrt(n * (n - 1))
        ends = mean_ends(values, 2 * float(scipy.special.stdtr(n - 1, -critical)))
    return Band(
        x=np.arange(len(mean), dtype=np.float64),
        estimate=mean,
        low=np.minimum(mean - half, ends[0]),
        high=np.maximum(mean + half, ends[1]),
        confidence_level=confidence_level,
        method="simultaneous robust",
    )


def _critical(turns: Floats, df: int, alpha: float) -> float:
    """Return the t that a curve exceeds anywhere with chance `alpha`, by the tube formula."""
    from scipy.optimize import brentq

    def excess(t: float) -> float:
        outside = 2 * scipy.special.stdtr(df, -t)
        exits = turns / math.pi * (1 + t * t / df) ** ((1 - df) / 2)
        # Seen only at checkpoints, a step can leave the band once at most: erf levels it off.
        return (
            outside * (1 + scipy.special.erf(exits / outside * math.sqrt(math.pi) / 2).sum())
            - alpha
        )

    # The root lies between the pointwise critical value and Bonferroni's.
    low, high = -scipy.special.stdtrit(df, [alpha / 2, alpha / 2 / (len(turns) + 1)]) * [0.99, 1.01]
    return brentq(excess, low, high, rtol=1e-13)
