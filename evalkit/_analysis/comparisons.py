"""The inference engine: comparisons on score tables, tested as one family, become findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from evalkit._analysis import notes
from evalkit._analysis.contrasts import LinearContrast, same_runs, weighted
from evalkit._analysis.records import Finding, Obstacle
from evalkit._analysis.scores import RUN, ScoreTable, describe_run
from evalkit._errors import InputError
from evalkit._stats.checks import one_of, probability
from evalkit._stats.claims import (
    Claim,
    Correction,
    seeds_to_reach,
    smallest_p,
    validate_claim,
    validate_max_t,
)
from evalkit._stats.effects import Effect, Sample
from evalkit._stats.inference import UNBOUNDED, Tails, TestResult
from evalkit._stats.max_t import decide_jointly
from evalkit._stats.results import Bounds
from evalkit._stats.verdicts import WITHHELD, PValues, Verdict, decide, p_values
from evalkit._stats.weights import validate_weights
from evalkit._text import Message, message


@dataclass(frozen=True)
class Comparison:
    """A claim about one score table: `treatment` against the arm `control`, or against `value`."""

    id: str
    table: ScoreTable
    treatment: str
    control: str | None
    value: float | None
    claim: Claim
    #: The tasks that it is limited to, if any.
    tasks: tuple[str, ...] = ()
    unit: Literal["seed", "deal", "player"] = "seed"
    #: If there is one, `treatment` and `control` are the names of its sides.
    contrast: LinearContrast | None = None

    @property
    def sides(self) -> list[dict[str, float]]:
        """The treatment's arms with their weights, and the control's."""
        if self.contrast:
            return self.contrast.sides
        return [{self.treatment: 1.0}, {} if self.control is None else {self.control: 1.0}]


@dataclass(frozen=True)
class StagedTest:
    """A stopping rule's test, which depends on the order in which the seeds were run."""

    #: What a finding calls its interval.
    name: str
    seeds: Sequence[int]
    #: Takes a sample, and the position in `seeds` of each of its rows.
    run: Callable[[Sample, np.ndarray], TestResult]


def test_family(
    comparisons: Sequence[Comparison],
    *,
    alpha: float,
    correction: Correction,
    family_size: int | None = None,
    seed: int = 0,
    staged: StagedTest | None = None,
    verdicts_only: bool = False,
) -> list[Finding]:
    """Test the comparisons as one family. Members that are not given count as p = 1.

    Intervals take most of the time. With `verdicts_only` they are left unbounded, with no notes.
    """
    probability(alpha, "alpha")
    one_of(correction, Correction, "correction")
    members = [
        _Member(comparison, alpha, seed, staged, verdicts_only) for comparison in comparisons
    ]
    size = max(family_size or 0, len(members))
    if correction == "max-t":
        return _by_max_t(members, alpha, size, seed)

    def decided(tests: list[PValues]) -> list[tuple[float, Verdict]]:
        return decide(tests, alpha=alpha, correction=correction, family_size=size)

    verdicts = decided([one.counted for one in members])
    best_cases = decided([PValues(one.smallest_p, "supported") for one in members])
    return [
        one.finding(p_adjusted, verdict, floor)
        for one, (p_adjusted, verdict), (floor, _) in zip(
            members, verdicts, best_cases, strict=True
        )
    ]


def _by_max_t(members: Sequence["_Member"], alpha: float, size: int, seed: int) -> list[Finding]:
    for one in members:
        if problem := validate_max_t(one.comparison.claim):
            raise InputError(f"{one.comparison.id}: {problem}")
        if len(one.sample.by_seed[0]) != len(one.seeds):
            raise InputError(f'{one.comparison.id}: "max-t" needs two seeds or more on every task.')
    if not members:
        return []
    columns = pd.concat([pd.Series(one.sample.by_seed[0], one.seeds) for one in members], axis=1)
    joint = decide_jointly(
        [one.comparison.claim for one in members],
        [one.counted for one in members],
        columns.sort_index().to_numpy(np.float64),
        alpha=alpha,
        absent=size - len(members),
        seed=seed,
    )
    return [
        one.finding(found.p_adjusted, found.verdict, one.smallest_p, found.interval)
        for one, found in zip(members, joint, strict=True)
    ]


class _Member:
    """One comparison of a family, tested but not yet corrected for the others."""

    def __init__(
        self,
        comparison: Comparison,
        alpha: float,
        seed: int,
        staged: StagedTest | None,
        verdicts_only: bool,
    ) -> None:
        self.verdicts_only = verdicts_only
        self.comparison, self.alpha, self.staged = comparison, alpha, staged
        self.table, claim = _runs_compared(comparison), comparison.claim
        ours, theirs = _sides(comparison, self.table)
        self.sample = Sample(claim, ours.to_numpy(np.float64), theirs, seed)
        self.seeds = ours.index
        self.sizes = len(ours), len(theirs) if isinstance(theirs, np.ndarray) else 0
        self.smallest_p = smallest_p(claim, *self.sizes, comparison.value)
        self.effect = Effect(self.sample, alpha)
        self.staged_result = staged and staged.run(
            self.sample, pd.Index(staged.seeds).get_indexer(ours.index)
        )
        #: The arm of each run that never reached the threshold.
        self.censored = self.table.rows["arm"].to_numpy()[self.table.rows["censored"].to_numpy()]
        self.p_values = p_values(claim, self._tails)
        self.withheld: Obstacle | None = None
        if self.table.worst_exceeds_finished():
            self.withheld = "worst"
        elif claim.method.needs_bounds and self.table.rows["outside"].any():
            self.withheld = "bounds"
        #: What the family's correction sees.
        self.counted = WITHHELD if self.withheld else self.p_values

    def _tails(self, null: float) -> Tails:
        """Return the test's p-values, allowing for runs that never reached the threshold.

        We do not know how slow those runs are. Their arm can still be shown to be slower than
        another, but not to be within a margin of it.
        """
        comparison, tails = self.comparison, (self.staged_result or self.effect).tails(null)
        if null == 0 and comparison.control:
            return tails
        sides = comparison.sides[:: -1 if comparison.claim.negates_scores else 1]
        late = set(self.censored)
        return Tails(*(1.0 if late & set(s) else p for s, p in zip(sides, tails, strict=True)))

    def finding(
        self, p_adjusted: float, verdict: Verdict, floor: float, simultaneous: Bounds | None = None
    ) -> Finding:
        """Return the finding. `floor` is the least adjusted p that these seeds could give."""
        comparison, effect, claim = self.comparison, self.effect, self.comparison.claim
        percentile = UNBOUNDED if self.verdicts_only else effect.percentile
        if self.verdicts_only:
            interval, method = UNBOUNDED, ""
        elif simultaneous:
            interval, method = simultaneous, "max-t"
        elif self.staged and self.staged_result:
            # At the level that the correction tested it at, so that it agrees with the verdict.
            share = 1.0 if self.withheld else self.p_values.p / p_adjusted
            interval, method = self.staged_result.interval(self.alpha * share), self.staged.name
        else:
            interval, method = effect.interval
        obstacle = self._obstacle(floor) if verdict == "inconclusive" else None
        tasks, (ours, theirs) = sorted(self.table.rows["task"].unique()), effect.sides
        finding = Finding(
            id=comparison.id,
            status="exploratory",
            metric=self.table.metric.name,
            treatment=comparison.treatment,
            control=comparison.control,
            n=self.sizes[0],
            estimate=ours - theirs,
            interval=(interval.low, interval.high),
            p=float(self.p_values.p),
            p_adjusted=p_adjusted,
            verdict=verdict,
            direction=claim.direction,
            test=claim.test,
            alpha=self.alpha,
            interval_method=method,
            interval_is_adjusted=bool(simultaneous or self.staged),
            bootstrap_interval=(percentile.low, percentile.high),
            treatment_estimate=ours,
            control_estimate=theirs,
            n_control=self.sizes[1],
            paired=claim.paired,
            one_sided=claim.one_sided,
            unit=comparison.unit,
            value=comparison.value,
            smallest_effect=claim.smallest_effect,
            effect_size=effect.effect_size,
            aggregate=claim.aggregate,
            tasks=() if tasks == [""] else tuple(tasks),
            better=claim.good,
            bounds=claim.bounds,
            obstacle=obstacle,
            contrast=comparison.contrast,
        )
        if self.verdicts_only:
            return finding
        said = self._too_few(floor) if obstacle == "too-few-seeds" else []
        said += notes.on_finding(claim, finding, self.table)
        return replace(finding, notes=tuple(said))

    def _obstacle(self, floor: float) -> Obstacle | None:
        if self.withheld:
            return self.withheld
        needs_margin = self.comparison.claim.needs_margin or not self.comparison.control
        none_arrived = len(self.censored) == len(self.table.rows)
        if len(self.censored) and (none_arrived or (needs_margin and self.p_values.p == 1)):
            return "censored"
        return "too-few-seeds" if floor > self.alpha else None

    def _too_few(self, floor: float) -> list[Message]:
        claim, (n, m) = self.comparison.claim, self.sizes
        code = "stats.cannot_reject" + ("_corrected" if floor > self.smallest_p else "")
        size = f"{n} + {m}" if m and not claim.paired else n
        said = [message(code, n=size, p=f"{floor:.3g}", alpha=f"{self.alpha:.3g}")]
        if self.comparison.unit == "player":  # The advice is about seeds.
            return said
        seeds = seeds_to_reach(claim, self.alpha * self.smallest_p / floor, self.comparison.value)
        if claim.method.randomised and claim.aggregate == "mean" and min(n, m or n) > 1:
            test = "paired-t" if claim.paired else "welch-t"
            return [*said, message("stats.can_decide_or_t", seeds=seeds, test=test)]
        return [*said, message("stats.can_decide", seeds=seeds)] if seeds else said


def _runs_compared(comparison: Comparison) -> ScoreTable:
    """Validate the comparison, and return the part of its table that it rests on."""
    name, claim = comparison.id, comparison.claim
    if (comparison.control is None) == (comparison.value is None):
        raise InputError(f"{name} needs a control arm or a value, and not both.")
    if comparison.control == comparison.treatment:
        raise InputError(f'{name} compares "{comparison.control}" with itself.')
    contrast = comparison.contrast
    if contrast and (problem := validate_weights(contrast.weights, claim.aggregate)):
        raise InputError(f"{name}: {problem}")
    table = comparison.table.select("arm", (arm for side in comparison.sides for arm in side))
    if comparison.tasks:
        table = table.select("task", comparison.tasks)
    tasks = table.rows["task"].nunique()
    against_value = comparison.control is None
    if problem := validate_claim(claim, against_value=against_value, tasks=tasks, is_new=False):
        raise InputError(f"{name}: {problem}")
    return table


def _sides(comparison: Comparison, table: ScoreTable) -> tuple[pd.DataFrame, np.ndarray | float]:
    """Return the treatment's seeds × tasks, and the control's or the value."""
    rows, name = table.rows, comparison.id
    matrices = {arm: table.matrix(arm) for side in comparison.sides for arm in side}
    if comparison.value is not None:
        return matrices[comparison.treatment], comparison.value
    tasks = {task for matrix in matrices.values() for task in matrix.columns}
    for matrix in matrices.values():
        if odd := sorted(tasks - set(matrix.columns)):
            some = "one of the two arms was" if len(matrices) == 2 else "some of the arms were"
            raise InputError(f'{name}: only {some} run on the task "{odd[0]}".')
    first, *others = matrices.values()
    if comparison.claim.paired and not all(same_runs(first, other) for other in others):
        alone = rows[rows.groupby(["seed", "task"])["arm"].transform("size") < len(matrices)]
        raise InputError(
            f"{name}: {describe_run(alone.sort_values(RUN).iloc[0])} has no partner in the other "
            f'arm. Add that run, or use the test "{comparison.claim.method.unpaired_form}".'
        )
    ours, theirs = (weighted(side, matrices) for side in comparison.sides)
    return ours, theirs.to_numpy(np.float64)
