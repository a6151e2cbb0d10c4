"""The power of a claim about similar tasks or items, for any numbers of seeds, tasks and repeats.

Each simulated study draws its mean squares directly, so 100,000 items cost no more than ten.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from evalkit._random import generator
from evalkit._stats.bounded import rough_p
from evalkit._stats.checks import Floats
from evalkit._stats.claims import FEWEST_TASKS, Claim
from evalkit._stats.scopes import Crossed
from evalkit._stats.verdicts import simulated_verdicts

_STUDIES = 4_000


class Layout(NamedTuple):
    """How much of each a study has. For an evaluation, `tasks` counts clusters of items."""

    seeds: int
    tasks: int
    repeats: int


#: The largest design that is searched.
LARGEST = Layout(seeds=1_000, tasks=1_000_000, repeats=1_000)


@dataclass(frozen=True, eq=False)
class CrossedSimulation:
    claim: Claim
    alpha: float
    #: The pilot's differences, its size, and the variance that its repeats add to one of them.
    pilot: Crossed
    layout: Layout
    noise: float
    #: Those of one task's difference, if they are known.
    limits: tuple[float, float] | None

    def power(self, layout: Layout, effect: float) -> float:
        """Return the chance of the verdict "supported"."""
        (n, tasks, repeats), rng = layout, generator(0, "crossed-power")
        if tasks < FEWEST_TASKS:
            return 0.0

        def estimated(variance: Floats | float, df: int) -> Floats:
            return variance * scipy.special.chdtri(max(df, 1), rng.random(_STUDIES)) / max(df, 1)

        of_task, of_seed, rest = self._variances(repeats, rng)
        error = np.sqrt(of_task / tasks + of_seed / n + rest / (n * tasks))
        mean = effect + error * rng.standard_normal(_STUDIES)
        by_task = estimated(of_task + rest / n, tasks - 1)
        by_seed = estimated(of_seed + rest / tasks, n - 1) if n > 1 else np.zeros(_STUDIES)
        between, within = by_task / tasks + 1e-300, by_seed / n
        variance = between + np.maximum(within - rest / (n * tasks), 0)
        df = variance**2 / (between**2 / (tasks - 1) + within**2 / max(n - 1, 1) + 1e-300)
        reach = scipy.special.ndtri(1 - 0.6 / (tasks + 0.2)) * np.sqrt(by_task) + 1e-12

        def p_above(sign: int, null: float, *, of_all_runs: bool) -> Floats:
            centre, null = sign * mean, sign * null
            parts = [scipy.special.stdtr(np.maximum(df, 1), (null - centre) / np.sqrt(variance))]
            if n > 1:
                parts.append(scipy.special.stdtr(n - 1, (null - centre) / np.sqrt(within + 1e-300)))
            ends = centre - reach, centre + reach  # About where the extreme tasks lie.
            if self.limits and (of_all_runs or self.claim.over == "similar-items"):
                ends = sorted(sign * end for end in self.limits)  # type: ignore[assignment]
            parts.append(rough_p(centre, by_task * (tasks - 1), tasks, *ends, null))  # type: ignore[arg-type]
            if of_all_runs and n > 1:
                parts.append(rough_p(centre, by_seed * (n - 1), n, *ends, null))  # type: ignore[arg-type]
            return np.max(parts, axis=0)

        def rejections(null: float, sides: int, *, of_all_runs: bool = False) -> list[np.ndarray]:
            ps = (p_above(sign, null, of_all_runs=of_all_runs) for sign in (-1, 1))
            return [p <= self.alpha / sides for p in ps]

        def for_all_runs(null: float, sides: int) -> list[np.ndarray]:
            return rejections(null, sides, of_all_runs=True)

        verdicts = simulated_verdicts(self.claim, rejections, for_all_runs if self.limits else None)
        return float(np.mean(verdicts == "supported"))

    def needed(self, what: str, layout: Layout, effect: float, power: float) -> int | None:
        """Return the fewest "seeds", "tasks" or "repeats" that give this power, if any number does.

        The other two stay as in `layout`.
        """
        low, high = (1 if what == "seeds" and layout.seeds > 1 else 0), getattr(LARGEST, what)
        if self.power(layout._replace(**{what: high}), effect) < power:
            return None
        while high - low > max(1, high // 100):
            middle = max(low + 1, round((max(low, 1) * high) ** 0.5))
            is_enough = self.power(layout._replace(**{what: middle}), effect) >= power
            low, high = (low, middle) if is_enough else (middle, high)
        return high

    def _variances(self, repeats: int, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
        """Draw for each study a variance of tasks and one of seeds that fit the pilot.

        The third is that of one seed on one task, with this many repeats.
        """
        n, tasks, had = self.layout
        errors = self.pilot.seed_errors
        rest = sum(size * (total - shared) * tasks for size, total, shared in errors) or self.noise

        def true(estimate: float, df: int) -> Floats:
            return estimate * df / rng.chisquare(df, _STUDIES)

        of_task = np.maximum(true(self.pilot.effects.var(ddof=1), tasks - 1) - rest / n, 0)
        of_seed = np.zeros(_STUDIES)
        if errors:
            of_mean = sum(true(size * total, size - 1) for size, total, _ in errors)
            of_seed = np.maximum(of_mean - rest / tasks, 0)
        noise = min(self.noise, rest)
        return of_task, of_seed, rest - noise + noise * had / repeats
