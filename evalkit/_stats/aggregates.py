"""One number from runs × tasks, as Agarwal et al. (2021) define them.

Every task has the same weight, however many runs it has. The `batch_` forms take any leading axes,
and NaN for a run that a task lacks.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._stats.checks import Floats, Scores, finite, score_matrix


def iqm(scores: Scores) -> float:
    """The interquartile mean: the mean of all runs on all tasks, less a quarter at each end.

    Of n scores, ``n // 4`` are cut from each end, as in rliable.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.

    Returns
    -------
    float
        The mean of the middle half.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> evalkit.iqm([0, 1, 2, 100])
    1.5
    """
    return float(batch_iqm(score_matrix(scores)))


def task_mean(scores: Scores) -> float:
    """The mean over tasks of each task's mean over runs.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.

    Returns
    -------
    float
        The mean, in the units of the scores.

    Examples
    --------
    >>> evalkit.task_mean({"pong": [1, 3], "go": [10]})
    6.0
    """
    return float(batch_mean(score_matrix(scores)))


def task_median(scores: Scores) -> float:
    """The median over tasks of each task's mean over runs.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.

    Returns
    -------
    float
        The median, in the units of the scores.

    Examples
    --------
    >>> evalkit.task_median([[1, 2, 30], [3, 4, 50]])
    3.0
    """
    return float(batch_median(score_matrix(scores)))


def optimality_gap(scores: Scores, *, gamma: float = 1.0) -> float:
    """The mean shortfall from the score `gamma`. A run above it falls short by nothing.

    Parameters
    ----------
    scores
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.
    gamma
        The score that counts as optimal.

    Returns
    -------
    float
        The gap. Lower is better.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> evalkit.optimality_gap([0.5, 1.5])
    0.25
    """
    return float(batch_gap(score_matrix(scores), gamma=float(finite(gamma, "gamma", (0,)))))


def probability_of_improvement(treatment: Scores, control: Scores) -> float:
    """The chance that a run of `treatment` scores above one of `control` on a random task.

    A tie counts as half.

    Parameters
    ----------
    treatment
        Runs × tasks, or one axis of runs. Where tasks have unequal runs, give ``{task: runs}`` or a
        masked array; every task keeps the same weight.
    control
        The same for the other arm, on the same tasks. The numbers of runs may differ.

    Returns
    -------
    float
        From 0 to 1. Equal arms give one half.

    References
    ----------
    Agarwal et al. (2021), Deep reinforcement learning at the edge of the statistical precipice.

    Examples
    --------
    >>> evalkit.probability_of_improvement([2, 3], [1, 2])
    0.875
    """
    return float(batch_improvement(*same_tasks(treatment, control)))


def same_tasks(treatment: Scores, control: Scores) -> tuple[Floats, Floats]:
    """Two arms' matrices, with their tasks matched by name where both have names."""
    if (ours := _named_tasks(treatment)) and (theirs := _named_tasks(control)):
        if odd := ours.keys() ^ theirs.keys():
            raise InputError(f'Only one of the two arms has the task "{min(map(str, odd))}".')
        treatment, control = ours, {task: theirs[task] for task in ours}
    first, second = score_matrix(treatment, "treatment"), score_matrix(control, "control")
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"treatment has {first.shape[1]} tasks and control has {second.shape[1]}. "
            "Give both as runs × tasks, with the same tasks in the same order."
        )
    return first, second


def _named_tasks(scores: Any) -> dict:
    """The runs by task of a mapping or a DataFrame; empty for an array."""
    return dict(scores) if isinstance(scores, Mapping) or hasattr(scores, "columns") else {}


def task_means(scores: Floats) -> Floats:
    if not np.isnan(means := scores.mean(axis=-2)).any():
        return means
    return np.nansum(scores, axis=-2) / (~np.isnan(scores)).sum(axis=-2)


def batch_mean(scores: Floats) -> Floats:
    return task_means(scores).mean(axis=-1)


def batch_median(scores: Floats) -> Floats:
    return np.median(task_means(scores), axis=-1)


def batch_gap(scores: Floats, gamma: float = 1.0) -> Floats:
    return batch_mean(np.maximum(gamma - scores, 0.0))


def batch_iqm(scores: Floats) -> Floats:
    flat = scores.reshape(*scores.shape[:-2], -1)
    ordered, size = np.sort(flat, axis=-1), flat.shape[-1]
    if not np.isnan(ordered[..., -1]).any():
        return ordered[..., size // 4 : size - size // 4].mean(axis=-1)
    present = ~np.isnan(scores)
    weights = (present / present.sum(axis=-2, keepdims=True) / scores.shape[-1]).reshape(flat.shape)
    weights = np.take_along_axis(weights, np.argsort(flat, axis=-1), axis=-1)
    runs = present.sum(axis=(-2, -1))[..., None]
    cut, above = (runs // 4) / runs, weights.cumsum(axis=-1)
    kept = np.clip(above, cut, 1 - cut) - np.clip(above - weights, cut, 1 - cut)
    return (kept * np.nan_to_num(ordered)).sum(axis=-1) / kept.sum(axis=-1)


def batch_improvement(treatment: Floats, control: Floats) -> Floats:
    runs, rivals = ((~np.isnan(arm)).sum(axis=-2) for arm in (treatment, control))
    if control.shape[-2] <= 64:
        # Comparing every pair is quicker than ranking while runs are few.
        lead = np.zeros(treatment.shape, dtype=np.int8)
        for run in range(control.shape[-2]):
            lead += treatment > control[..., run : run + 1, :]
            lead -= treatment < control[..., run : run + 1, :]
        return 0.5 + (lead.sum(axis=-2) / (2 * runs * rivals)).mean(axis=-1)
    from scipy.stats import rankdata

    pooled = np.nan_to_num(np.concatenate([treatment, control], axis=-2), nan=np.inf)
    ranks = rankdata(pooled, axis=-2)[..., : treatment.shape[-2], :]
    wins = np.where(np.isnan(treatment), 0, ranks).sum(axis=-2) - runs * (runs + 1) / 2
    return (wins / (runs * rivals)).mean(axis=-1)


#: The aggregates of one arm, by their names in a plan.
OF_ONE_ARM: dict[str, Callable[[Floats], Floats]] = {
    "mean": batch_mean,
    "iqm": batch_iqm,
    "median": batch_median,
    "optimality-gap": batch_gap,
}


def sides(aggregate: str, treatment: Floats, control: Floats) -> tuple[Floats, Floats]:
    """The two numbers whose difference is the estimate. A probability stands against one half."""
    if aggregate == "probability-of-improvement":
        return batch_improvement(treatment, control), np.asarray(0.5)
    return OF_ONE_ARM[aggregate](treatment), OF_ONE_ARM[aggregate](control)
