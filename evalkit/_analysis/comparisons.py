"""The inference engine: comparisons on score tables, tested as one family, become findings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._analysis import notes
from evalkit._analysis.contrasts import LinearContrast, same_runs, weighted
from evalkit._analysis.records import Finding, Obstacle
from evalkit._analysis.scores import RUN, ScoreTable, describe_run
from evalkit._errors import InputError
from evalkit._stats import scopes
from evalkit._stats.checks import one_of, probability
from evalkit._stats.claims import (
    FEWEST_TASKS,
    Claim,
    Correction,
    HoldsFor,
    resolve_test,
    seeds_to_reach,
    smallest_p,
    validate_claim,
    validate_max_t,
)
from evalkit._stats.effects import Effect, Sample, Tests
from evalkit._stats.inference import UNBOUNDED, AtShare, Tails, hull
from evalkit._stats.max_t import decide_jointly
from evalkit._stats.range_bound import unseen_share
from evalkit._stats.results import Bounds
from evalkit._stats.verdicts import WITHHELD, PValues, Verdict, decide, p_values
from evalkit._stats.weights import side_total, validate_weights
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


def as_tested(finding: Finding, table: ScoreTable) -> Comparison:
    """Return the comparison that gave a finding, on the runs of `table` that it rests on."""
    names = ("direction", "smallest_effect", "aggregate", "one_sided", "bounds", "over")
    claim = Claim(
        **{name: getattr(finding, name) for name in names},
        test=resolve_test(finding.test, shared_seeds=finding.paired),
        better=table.metric.score_better,
        agents_per_seed=max(1, (finding.agents or 0) // finding.n),
    )
    table = table.select("arm", finding.arms)
    table = table.select("task", finding.tasks) if finding.tasks else table
    table = table.on_seeds(finding.seeds) if finding.seeds else table
    sides = finding.treatment, finding.control, finding.value
    return Comparison(finding.id, table, *sides, claim, contrast=finding.contrast)


@dataclass(frozen=True)
class StagedTest:
    """A stopping rule's test, which depends on the order in which the seeds were run."""

    #: What a finding calls its interval.
    name: str
    seeds: Sequence[int]
    #: Takes the analysis of all seeds at once, and the position in `seeds` of each of its rows.
    run: Callable[[Effect, np.ndarray], Tests]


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
    size = max(family_size or 0, len(comparisons))
    rules = _Rules(alpha, 1 if correction == "none" else size, seed, staged, verdicts_only)
    members = [_Member(comparison, rules) for comparison in comparisons]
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
        guards=[one.guard_p_values() for one in members],
        absent=size - len(members),
        seed=seed,
    )
    return [
        one.finding(found.p_adjusted, found.verdict, one.smallest_p, found.interval)
        for one, found in zip(members, joint, strict=True)
    ]


@dataclass(frozen=True)
class _Rules:
    """What the members of a family have in common."""

    alpha: float
    #: How many of them share alpha.
    sharing: int
    seed: int
    staged: StagedTest | None
    verdicts_only: bool


class _Member:
    """One comparison of a family, tested but not yet corrected for the others."""

    def __init__(self, comparison: Comparison, rules: _Rules) -> None:
        self.comparison, self.rules, self.alpha = comparison, rules, rules.alpha
        self.table = _runs_compared(comparison)
        claim, rows = comparison.claim, self.table.rows
        has_outliers = bool(rows["outside"].any())
        if claim.method.robust and has_outliers:  # The bounds are false, so nothing rests on them.
            claim = replace(claim, bounds=None)
        self.sample, self.seeds = sample_of(
            replace(comparison, claim=claim), self.table, rules.seed
        )
        ours, theirs = self.sample.treatment, self.sample.control
        self.sizes = len(ours), len(theirs) if isinstance(theirs, np.ndarray) else 0
        self.smallest_p = smallest_p(self.sample.claim, *self.sizes, comparison.value)
        self.effect = effect = scopes.effect_of(self.sample, rules.alpha, rules.sharing)
        #: The arm of each run that never reached the threshold.
        self.censored = rows["arm"].to_numpy()[rows["censored"].to_numpy()]
        self.staged: Tests | None = None
        all_runs = effect.all_runs_tails if effect.bounded or effect.resists_rare_runs else None
        if rules.staged:
            places = pd.Index(rules.staged.seeds).get_indexer(self.seeds)
            self.staged = rules.staged.run(effect, places)
            all_runs = self.staged.all_runs.tails if self.staged.all_runs else None
        self.tails = self._censoring(self.staged.main.tails if self.staged else effect.tails)
        self.all_runs = all_runs and self._censoring(all_runs)
        self.p_values = p_values(claim, self.tails, self.all_runs)
        self.withheld: Obstacle | None = None
        if self.table.worst_exceeds_finished():
            self.withheld = "worst"
        elif claim.method.needs_bounds and has_outliers:
            self.withheld = "bounds"
        elif (
            claim.method.robust
            and comparison.unit == "seed"
            and not len(self.censored)
            and self.table.is_unexplained_constant()
        ):
            self.withheld = "no-variation"
        elif claim.over != "these-tasks" and ours.shape[1] < FEWEST_TASKS:
            self.withheld = "too-few-tasks"
        #: What the family's correction sees.
        self.counted = WITHHELD if self.withheld else self.p_values

    def _censoring(self, test: Callable[[float], Tails]) -> Callable[[float], Tails]:
        """Make a test allow for runs that never reached the threshold.

        We do not know how slow those runs are. Their arm can still be shown to be slower than
        another, but not to be within a margin of it.
        """
        comparison, late = self.comparison, set(self.censored)
        sides = comparison.sides[:: -1 if comparison.claim.negates_scores else 1]

        def tails(null: float) -> Tails:
            if null == 0 and comparison.control:
                return test(null)
            return Tails(
                *(1.0 if late & set(s) else p for s, p in zip(sides, test(null), strict=True))
            )

        return cache(tails)

    def guard_p_values(self) -> PValues | None:
        """Under max-T, return the p-values of the range bound at its Bonferroni share of alpha."""
        effect, share = self.effect, 1 / self.rules.sharing
        if effect.guard is None:
            return None
        bounded = AtShare(effect.bounded, share).tails if effect.bounded else None
        return p_values(self.sample.claim, AtShare(effect.guard, share).tails, bounded)

    def _holds_for(self, verdict: Verdict) -> HoldsFor:
        claim = self.sample.claim
        if self.effect.resists_rare_runs:
            return "all-runs"
        if self.all_runs is None or verdict == "inconclusive":
            return "observed-range"
        if verdict == ("supported" if claim.needs_margin else "negligible"):
            return "all-runs"
        strict = p_values(claim, self.all_runs, self.all_runs)
        p = strict.margin_p if claim.direction == "equivalent" else strict.p
        return "all-runs" if p <= self.alpha / self.rules.sharing else "observed-range"

    def _intervals(
        self, p_adjusted: float, simultaneous: Bounds | None
    ) -> tuple[Bounds, str, Bounds | None]:
        """Return the interval, the name of its method, and any bounded interval."""
        effect, level, bounded = self.effect, self.alpha, self.effect.bounded
        if simultaneous:
            level /= self.rules.sharing
            ends = (
                hull(simultaneous, effect.guard.interval(level)) if effect.guard else simultaneous
            )
            method = "max-t"
        elif self.rules.staged and self.staged:
            # At the level that the correction tested it at, so that it agrees with the verdict.
            level *= 1.0 if self.withheld else self.p_values.p / p_adjusted
            ends, method = self.staged.main.interval(level), self.rules.staged.name
            bounded = bounded and self.staged.all_runs
        else:
            ends, method = effect.interval
        return ends, method, bounded.interval(level) if bounded else None

    def finding(
        self, p_adjusted: float, verdict: Verdict, floor: float, simultaneous: Bounds | None = None
    ) -> Finding:
        """Return the finding. `floor` is the least adjusted p that these seeds could give."""
        comparison, effect, claim = self.comparison, self.effect, self.comparison.claim
        obstacle = self._obstacle(floor) if verdict == "inconclusive" else None
        tasks, (ours, theirs) = sorted(self.table.rows["task"].unique()), effect.sides
        holds_for, fewest = self._holds_for(verdict), min(filter(None, self.sizes))
        is_fixed = claim.over == "similar-items" and max(self.sizes) == 1
        if claim.over == "similar-tasks" or is_fixed:
            fewest = self.sample.treatment.shape[1]
        elif claim.over == "similar-items":
            fewest = min(n for n in self.sizes if n > 1)
        counts_agents = claim.aggregate in ("iqm", "probability-of-improvement")
        finding = Finding(
            id=comparison.id,
            status="exploratory",
            metric=self.table.metric.name,
            treatment=comparison.treatment,
            control=comparison.control,
            n=self.sizes[0],
            estimate=ours - theirs,
            interval=UNBOUNDED,
            p=float(self.p_values.p),
            p_adjusted=p_adjusted,
            uncorrected=self.counted.levels(),
            verdict=verdict,
            holds_for=holds_for,
            unseen_share=None if holds_for == "all-runs" else unseen_share(fewest, self.alpha),
            agents=self.sample.agents if counts_agents else None,
            direction=claim.direction,
            test=claim.method.shown_as or claim.test,
            alpha=self.alpha,
            interval_method="",
            interval_is_adjusted=bool(simultaneous or self.staged),
            bootstrap_interval=UNBOUNDED,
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
            diverged=int(self.table.rows["diverged"].sum()),
            contrast=comparison.contrast,
            over=claim.over,
        )
        if self.rules.verdicts_only:
            return finding
        (low, high), method, bounded = self._intervals(p_adjusted, simultaneous)
        if bounded and holds_for == "all-runs":  # The interval is about what the verdict is.
            low, high = hull((low, high), bounded)
            method = "bounded" if method == "robust" else method
        finding = replace(
            finding,
            interval=(low, high),
            interval_method=method,
            bootstrap_interval=(effect.percentile.low, effect.percentile.high),
            bounded_interval=bounded and (bounded.low, bounded.high),
            sign_flip_p=self._sign_flip_p(),
            **self._scopes(Bounds(low, high)),
        )
        said = self._too_few(floor) if obstacle == "too-few-seeds" else []
        if obstacle == "too-few-tasks":
            said.append(message("scopes.too_few_tasks", fewest=FEWEST_TASKS))
        said += self._margin_advice() if claim.needs_margin or obstacle == "rare-runs" else []
        said += notes.on_finding(claim, finding, self.table)
        return replace(finding, notes=tuple(said))

    def _scopes(self, tested: Bounds) -> dict[str, Any]:
        """Return the fields of a finding that say which tasks or items it covers."""
        sample, effect, items = self.sample, self.effect, self.table.items
        found: dict[str, Any] = {}
        if isinstance(effect, scopes.SimilarTasks):
            found["standard_error"] = effect.crossed.student.error
        if sample.claim.over == "similar-items" and items:
            clusters = sample.treatment.shape[1]
            count = sum(items.counts[task] for task in self.table.rows["task"].unique())
            return found | {"items": count, "clusters": clusters}
        if sample.treatment.shape[1] < 2:
            return found
        if sample.claim.over == "these-tasks":
            these, similar = tested, scopes.on_similar_tasks(sample, self.alpha, tested)
        else:
            claim = replace(sample.claim, over="similar-items" if items else "these-tasks")
            narrow, _ = sample_of(replace(self.comparison, claim=claim), self.table, sample.seed)
            these, similar = scopes.effect_of(narrow, self.alpha).interval[0], tested
        new, chance = scopes.on_a_new_task(scopes.task_effects(sample), self.alpha)
        ends = {"these-tasks": these, "similar-tasks": similar, "new-task": new}
        return found | {"scopes": {k: (*v,) for k, v in ends.items()}, "new_task_chance": chance}

    def _sign_flip_p(self) -> float | None:
        claim = self.comparison.claim
        if claim.over != "these-tasks":
            return None
        if not (claim.method.robust and claim.paired) or claim.needs_margin or self.staged:
            return None
        return float(p_values(claim, self.effect.plain_tails).p)

    def _obstacle(self, floor: float) -> Obstacle | None:
        if self.withheld:
            return self.withheld
        claim = self.sample.claim
        needs_margin = claim.needs_margin or not self.comparison.control
        none_arrived = len(self.censored) == len(self.table.rows)
        observed = p_values(claim, self.tails, self.tails)
        if len(self.censored) and (none_arrived or (needs_margin and observed.p == 1)):
            return "censored"
        if claim.method.robust and claim.smallest_effect and not self.effect.resists_rare_runs:
            strict = self.p_values.p if claim.needs_margin else self.p_values.margin_p
            if (observed.p if claim.needs_margin else observed.margin_p) <= self.alpha < strict:
                return "rare-runs"
        return "too-few-seeds" if floor > self.alpha else None

    def _margin_advice(self) -> list[Message]:
        """Say what a robust test lacks, if it could not have shown a margin for all runs."""
        claim = self.sample.claim
        if not claim.method.robust:
            return []
        if not claim.can_show_margin:
            if claim.over != "these-tasks":
                return [message("scopes.margin_needs_bounds")]
            lack = "fixed_scale" if self.table.metric.scale == "minmax" else "bounds"
            return [message(f"stats.margin_needs_{'iqm' if claim.aggregate == 'median' else lack}")]
        if claim.over != "these-tasks" and max(self.sizes) == 1:
            return []
        if not claim.needs_margin:
            claim = replace(claim, direction="equivalent", one_sided=False)
        seeds = seeds_to_reach(claim, self.alpha / self.rules.sharing, self.comparison.value)
        is_short = seeds and seeds > self.sizes[0] and self._obstacle(0.0) == "rare-runs"
        return [message("stats.margin_needs_seeds", seeds=seeds)] if is_short else []

    def _too_few(self, floor: float) -> list[Message]:
        claim, (n, m) = self.sample.claim, self.sizes
        code = "stats.cannot_reject" + ("_corrected" if floor > self.smallest_p else "")
        size = f"{n} + {m}" if m and not claim.paired else n
        said = [message(code, n=size, p=f"{floor:.3g}", alpha=f"{self.alpha:.3g}")]
        if self.comparison.unit == "player":  # The advice is about seeds.
            return said
        seeds = seeds_to_reach(claim, self.alpha * self.smallest_p / floor, self.comparison.value)
        is_plain_mean = self.comparison.claim.aggregate == "mean" and not claim.needs_margin
        if claim.method.randomised and is_plain_mean and min(n, m or n) > 1:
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


def sample_of(comparison: Comparison, table: ScoreTable, seed: int = 0) -> tuple[Sample, pd.Index]:
    """Return what a comparison tests in the runs of `table`, and the treatment's seeds."""
    claim, contrast = comparison.claim, comparison.contrast
    matrices = {arm: table.matrix(arm) for side in comparison.sides for arm in side}
    if comparison.value is None:
        _check_partners(comparison, table, matrices)
    if claim.over == "similar-items":
        matrices = {arm: table.by_cluster(arm) for arm in matrices}
        limits, total = (
            claim.bounds and table.cluster_limits,
            side_total(contrast.weights if contrast else None),
        )
        claim = replace(claim, bounds=limits and (total * limits[0], total * limits[1]))
    ours = weighted(comparison.sides[0], matrices)
    theirs: np.ndarray | float | None = comparison.value
    if theirs is None:
        theirs = weighted(comparison.sides[1], matrices).to_numpy(np.float64)
    return Sample(claim, ours.to_numpy(np.float64), theirs, seed).reduced(), ours.index


def _check_partners(
    comparison: Comparison, table: ScoreTable, matrices: Mapping[str, pd.DataFrame]
) -> None:
    rows, name = table.rows, comparison.id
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
