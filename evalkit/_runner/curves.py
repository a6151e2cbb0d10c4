"""Putting one run's logged curves on the plan's checkpoints."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._plan.schema import Output
from evalkit._readers.formats import GridRule

#: Trainers round their budget up to whole rollouts, but a frame skip at least doubles it.
_MOST_OVERSHOOT = 0.25
#: The share of a run that may pass after its last episode, however short earlier episodes were.
_LAST_EPISODE = 0.02
#: However rarely a trainer logs, its log may lack no more than this share of the run.
_MOST_SHORTFALL = 0.25


@dataclass(frozen=True)
class Curve:
    """One measure's values, in the order of their steps."""

    steps: NDArray[np.int64]
    values: NDArray[np.float64]

    @property
    def end(self) -> int:
        return int(self.steps[-1])

    def interval(self, length: int) -> float:
        """Return the most steps that may pass between two values, in a run of `length` steps.

        Values that come at uneven steps are episodes, and the next may be the longest yet.
        """
        gaps = np.diff(self.steps) if len(self.steps) > 1 else self.steps
        if gaps.max() <= 1.1 * gaps.min() + 1 or len(gaps) < 5:
            return float(gaps.max())
        return max(2.0 * gaps.max(), _LAST_EPISODE * length)

    def may_lack(self, length: int, streams: int) -> float:
        """Return how many steps may follow the last value, with `streams` parallel environments."""
        return min(streams * self.interval(length), _MOST_SHORTFALL * length)

    def until(self, step: int) -> "Curve":
        kept = self.steps <= step
        return Curve(self.steps[kept], self.values[kept])


def training_end(curves: Mapping[str, Curve], length: int, streams: int) -> int:
    """Return the step at which the trainer stopped, if it stopped for having spent its budget.

    That is so if its next value would have come after `length`. Otherwise return `length`. Each of
    `streams` parallel environments may be in the middle of an episode.
    """
    near = [one for one in curves.values() if one.end <= length * (1 + _MOST_OVERSHOOT)]
    end = max((one.end for one in near), default=length)
    intervals = (one.may_lack(length, streams) for one in near if one.end == end)
    return end if 0 < length - end < max(intervals, default=0) else length


def require_whole(
    name: str, curve: Curve, length: int, end: int, streams: int, output: Output
) -> None:
    """Raise `InputError` unless the curve ends near `end`, the last step of its training."""
    skip = (
        f" (its own steps divided by frame_skip = {output.frame_skip})" if output.frame_skip else ""
    )
    said = f'"{name}" ends at step {curve.end}{skip}'
    if abs(curve.end - length) <= (output.tolerance or 0):
        return
    if end - curve.end >= max(curve.may_lack(length, streams), 1):
        raise InputError(
            f"{said}, and the plan says {length}. That is short by a logging interval, or by a "
            "quarter of the run. If the run is whole, correct the plan, or set output.tolerance = "
            f"{length - curve.end}."
        )
    if curve.end - length >= max(curve.interval(length), _MOST_OVERSHOOT * length, 1):
        times = curve.end / max(length, 1)
        raise InputError(
            f"{said}, {times:.3g} times the plan's {length}, so only the start of training would "
            f"be scored. If the log counts frames, set output.frame_skip to the number of frames "
            'in a step, or give "steps" in frames. To score only the start, set output.tolerance '
            f"= {curve.end - length}."
        )


def notable_end(curves: Iterable[Curve], length: int) -> int | None:
    """Return the step at which a log ends, if it is far enough from `length` to be reported."""
    ends = [curve.end for curve in curves]
    if ends and min(ends) < (1 - _LAST_EPISODE) * length:
        return min(ends)
    return max(ends) if ends and max(ends) > (1 + _MOST_OVERSHOOT) * length else None


def on_checkpoints(name: str, curve: Curve, grid: Sequence[int], rule: GridRule, end: int) -> Curve:
    """Return the curve at each step of `grid`, for a training that stopped at `end`.

    A checkpoint's window runs from just after the checkpoint before it. "exact" takes the value
    logged at the checkpoint, "last" the window's latest and "mean" its mean. An empty window is
    refused, unless training stopped before its middle: the last value then stands.
    """
    checkpoints = np.asarray(grid, np.int64)
    stops = np.searchsorted(curve.steps, checkpoints, side="right")
    starts = np.r_[0, stops[:-1]]
    if rule == "exact":
        is_empty = curve.steps[stops - 1] != checkpoints
    else:
        is_past = np.r_[False, 2 * end < checkpoints[:-1] + checkpoints[1:]]
        is_empty = (starts == stops) & ~is_past
    if is_empty.any():
        step = checkpoints[is_empty][0]
        raise InputError(
            f'"{name}" was not logged at step {step}. Log it at every checkpoint, or set '
            'output.grid = "last" or "mean".'
            if rule == "exact"
            else f'"{name}" was not logged in the window that ends at step {step}. '
            "Log it more often, or space the checkpoints more widely."
        )
    if rule != "mean":
        return Curve(checkpoints, curve.values[stops - 1])
    means: list[float] = []
    for start, stop in zip(starts, stops, strict=True):
        with np.errstate(invalid="ignore"):  # Opposite infinities give NaN, which is meant.
            means.append(curve.values[start:stop].mean() if stop > start else means[-1])
    return Curve(checkpoints, np.array(means))


def ending_at(curve: Curve, length: int, grid: Collection[int]) -> Curve:
    """Return a whole curve with its last value at `length`, if it was logged just before."""
    if curve.end >= length or curve.end in grid:
        return curve
    return Curve(np.r_[curve.steps[:-1], length], curve.values)
