"""How much a method gains from a setting of its own on each task (Adkins et al. 2024).

Scores are seeds × settings × tasks, and higher is better. A setting that a task lacks is NaN.
"""

import math

import numpy as np

from evalkit._stats.checks import Floats
from evalkit._stats.results import Bounds
from evalkit._stats.student import Student, WhereDefined, student


def tuned_scores(means: Floats) -> tuple[float, float]:
    """Return the mean score with each task's best setting, and with the best single setting."""
    return float(np.nanmax(means, axis=0).mean()), float(np.nanmax(means.mean(axis=1)))


def sensitivity(means: Floats) -> float:
    return float(np.subtract(*tuned_scores(means)))


def held_out_sensitivity(scores: Floats, alpha: float) -> tuple[float, Bounds]:
    """Return the held-out gain of choosing for each task, and an interval for the sensitivity.

    The first half of the seeds chooses. The plain estimate runs high, as it picks each task's
    luckiest setting, so it gives the upper end and the held-out seeds give the lower.
    """
    n, _, tasks = scores.shape
    choosing, held_out = scores[: n // 2].mean(axis=0), scores[n // 2 :]
    per_task = held_out[:, np.nanargmax(choosing, axis=0), np.arange(tasks)].mean(axis=1)
    gains = per_task[:, None] - held_out.mean(axis=2)
    lows = [
        WhereDefined(student(own)).interval(alpha).low for own in gains.T if np.isfinite(own).all()
    ]
    left_out = [sensitivity(np.delete(scores, seed, axis=0).mean(axis=0)) for seed in range(n)]
    jackknife = Student(
        sensitivity(scores.mean(axis=0)), math.sqrt((n - 1) * np.var(left_out)), n - 1
    )
    ends = Bounds(max(min(lows), 0.0), WhereDefined(jackknife).interval(alpha).high)
    return float(gains[:, np.nanargmax(choosing.mean(axis=1))].mean()), ends
