"""A study's audited rows under one of its locks, and hypotheses tested on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._analysis import wording
from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.contrasts import LinearContrast
from evalkit._analysis.items import Items, completed, reduce_items
from evalkit._analysis.metric import Metric
from evalkit._analysis.notes import worst_flatters
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import ScoreTable, build_scores, normalise
from evalkit._guard.events import Exploration
from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._plan.factors import levels_in
from evalkit._plan.hypotheses import Hypothesis, MetricSpec
from evalkit._plan.schema import Plan
from evalkit._plan.sections import game_section
from evalkit._plan.stopping.rule import Look
from evalkit._stats.claims import Better
from evalkit._stats.range_bound import unseen_share
from evalkit._store.receipts import ITEMS, deals_name
from evalkit._store.rows import validated
from evalkit._study.corrections import as_meant, corrected_since, registered_versions
from evalkit._text import message, numerals
from evalkit._text.printing import listed


def described_metric(plan: Plan, name: str, table: MetricSpec | None = None) -> Metric:
    """Return a metric with what its built-in measure knows, such as whether it is a share."""
    metric = plan.metric(name, table)
    series = plan.series.get(metric.measure)
    return game_section().describe(series, metric) if series and series.built_in else metric


def quoted_figures(plan: Plan, finding: Finding) -> dict[str, Any]:
    """Return the `estimate` and the adjusted `p` of a finding that a note quotes."""
    return {
        "estimate": wording.quoted_estimate(finding, described_metric(plan, finding.metric)),
        "p": numerals.p_value(finding.p_adjusted, finding.alpha),
    }


class Results:
    def __init__(self, study: Study, lock: Lock, tables: Mapping[str, pa.Table]) -> None:
        self.study, self.lock, self.plan, self._tables = study, lock, lock.design, tables
        self.sample = study.sample(lock=lock)
        self.finished = [j for j in self.sample.jobs if study.outcome(j.key, lock) == "finished"]
        self._scores: dict[tuple[str, str], ScoreTable] = {}

    @cached_property
    def logged(self) -> pd.DataFrame:
        return validated([self._tables[job.key] for job in self.finished]).drop(columns="attempt")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The finished runs' rows, the plan's measures scaled by the tasks' reference scores."""
        rows = self.logged
        planned = rows["measure"].isin(list(self.plan.series))
        rows = pd.concat([normalise(rows[planned], self.plan.references), rows[~planned]])
        return rows.sort_values(["arm", "seed", "task", "measure", "step"], ignore_index=True)

    def scores(self, name: str, table: MetricSpec) -> ScoreTable:
        """Return the score of every run that counts, on the metric that `table` describes.

        A diverged run's is NaN if the metric has no `worst`.
        """
        if (key := (name, table.model_dump_json())) not in self._scores:
            series = self.plan.series.get(table.measure)
            fixed = {job.arm for job in self.finished if self.lock.run_config(job).player}
            curves, items = self._on_items(table) if table.repeats else (self.logged, None)
            self._scores[key] = build_scores(
                curves,
                self.plan.metric(name, table),
                same_steps="arm",
                fixed_arms=fixed,
                items=items,
                diverged=[(job.arm, job.seed, job.task) for job in self.sample.diverged],
                nan_is_missing=bool(series and series.built_in),
                # The first look's seeds, so that later ones do not change the earlier scores.
                minmax_seeds=self.sample.seeds[: self.lock.stopping.looks[0]],
            )
        return self._scores[key]

    @cached_property
    def logged_items(self) -> pd.DataFrame:
        """The finished runs' score on each item, in a study of evaluations."""
        return pd.concat(
            pd.read_parquet(self.study.paths.run_file(job.key, ITEMS)).assign(
                arm=job.arm, seed=job.seed, task=job.task
            )
            for job in self.finished
        )

    def _on_items(self, table: MetricSpec) -> tuple[pd.DataFrame, Items | None]:
        if not self.finished:
            return self.logged, None
        rows = self.logged_items[self.logged_items["measure"] == table.measure]
        return reduce_items(completed(rows, table.worst), str(table.repeats))

    def registered(self, *, verdicts_only: bool = False) -> list[Finding]:
        """Test the lock's hypotheses as planned. One whose runs were superseded counts as p = 1."""
        unfinished = {(job.arm, job.task) for job in self.sample.pending}
        testable = {
            name: h
            for name, h in self.plan.hypotheses.items()
            if not any(
                (a, t) in unfinished for a in h.arms for t in h.tasks or self.plan.task_names
            )
        }
        # An amendment after the first run does not change what was registered.
        versions = registered_versions(self.lock) | {"verdicts": 1}
        versions |= registered_versions(self.study.frozen)

        def test(look: Look) -> list[Finding]:
            return self.lock.stopping.test(replace(look, verdicts_only=verdicts_only))

        def on(seeds: Sequence[int]) -> list[Finding]:
            return self._test(testable, self.plan.metrics, seeds, test, versions)

        planned = (self.lock.seeds + self.lock.added)[: len(self.sample.seeds)]
        if self.sample.seeds == planned:
            return on(planned)
        # Replacing failures can flatter an arm, so the verdict must survive counting them as worst.
        as_worst = {found.id: found for found in on(planned)}
        return [
            self._surviving(found, as_worst[found.id], planned)
            for found in on(self.sample.seeds)
            if found.id in as_worst
        ]

    def explored(self, exploration: Exploration) -> list[Finding]:
        def test(look: Look) -> list[Finding]:
            size = len(exploration.hypotheses)
            return test_family(look.comparisons, **dict(exploration.rules), family_size=size)

        hypotheses, metrics = exploration.hypotheses, exploration.metrics
        return self._test(hypotheses, metrics, exploration.seeds, test, exploration.versions)

    def shown(self, name: str, table: MetricSpec, *, with_diverged: bool) -> ScoreTable:
        """Return the scores on the analysed seeds, as tables and figures have them."""
        scores = self.scores(name, table).on_seeds(self.sample.seeds)
        if with_diverged and scores.rows["value"].isna().any():
            scores = replace(
                scores.with_worst_seen(scores.metric.assumed_better), metric=scores.metric
            )
        return replace(scores, rows=scores.rows.dropna(subset="value"))

    def _test(
        self,
        hypotheses: Mapping[str, Hypothesis],
        metrics: Mapping[str, MetricSpec],
        seeds: Sequence[int],
        test: Callable[[Look], list[Finding]],
        versions: Mapping[str, int],
    ) -> list[Finding]:
        """Test the hypotheses on these seeds. `versions` are those of their registered methods.

        Unless the plan fixed what a diverged run counts as, a verdict stands only if it is the same
        with the run counted as the worst score, and without its seed.
        """
        analyse = partial(self._test_once, hypotheses, metrics, seeds, test, versions)
        findings = analyse("lowest")
        is_default = self.plan.failures.diverged == "worst-and-omit"
        unsettled = {
            f.id for f in findings if f.diverged and (is_default or metrics[f.metric].worst is None)
        }
        if not unsettled:
            return findings
        omitted = {found.id: found for found in analyse("omitted")}
        # Where nobody said which way is better, the worst score could be the highest.
        unknown = {
            f.id
            for f in findings
            if f.id in unsettled and f.better is None and metrics[f.metric].worst is None
        }
        highest = {found.id: found for found in analyse("highest")} if unknown else {}
        findings = [
            _agreed(f, omitted.get(f.id), highest[f.id] if f.id in unknown else None)
            if f.id in unsettled
            else f
            for f in findings
        ]
        of_all_runs = {
            f.id
            for f in findings
            if f.id in unsettled and f.holds_for == "all-runs" and f.verdict != "inconclusive"
        }
        at_limit = {found.id: found for found in analyse("limit")} if of_all_runs else {}
        return [_for_all_runs(f, at_limit[f.id]) if f.id in of_all_runs else f for f in findings]

    def _test_once(
        self,
        hypotheses: Mapping[str, Hypothesis],
        metrics: Mapping[str, MetricSpec],
        seeds: Sequence[int],
        test: Callable[[Look], list[Finding]],
        versions: Mapping[str, int],
        diverged: Literal["lowest", "highest", "limit", "omitted"],
    ) -> list[Finding]:
        """Test the family with diverged runs omitted, or else counted as the worst score.

        That is the lowest or the highest, as `diverged` says, for a metric with no direction.
        With "limit" it is the worst possible score. A seed on which an arm's value is missing is
        left out, and a hypothesis with fewer than two seeds left counts as p = 1.
        """
        comparisons, kept = [], {}
        for name, h in hypotheses.items():
            metric = metrics[h.metric]
            table = self.scores(h.metric, metric).on_seeds(seeds)
            absent = table.missing
            if diverged == "omitted":
                absent = pd.concat([absent, table.rows[table.rows["diverged"]]])
                absent = absent[absent["task"].isin(h.tasks)] if h.tasks else absent
            elif diverged == "limit":
                table = table.with_worst_possible()
            elif table.rows["value"].isna().any():
                assumed: Better = "higher" if diverged == "lowest" else "lower"
                table = table.with_worst_seen(table.metric.score_better or assumed)
            lacking = set(absent.loc[absent["arm"].isin(h.arms), "seed"])
            kept[name] = own = [seed for seed in seeds if seed not in lacking]
            if lacking and len(own) < 2:
                continue
            table = self._deals(table.metric, own) if h.unit == "deal" else table.on_seeds(own)
            claim = as_meant(self.plan.claim(h, metric), versions)
            contrast = self._contrast(h)
            ours, theirs = contrast.names if contrast else (str(h.treatment), h.control)
            comparisons.append(
                Comparison(
                    name, table, ours, theirs, h.value, claim, tuple(h.tasks), h.unit, contrast
                )
            )
        if not comparisons:
            return []
        # The verdict rule was corrected only in how it treats margins and diverged runs.
        has_margin = any(h.smallest_effect for h in hypotheses.values())
        rule = ["verdicts"] if has_margin or self.sample.diverged else []
        findings = []
        for found in test(Look(comparisons, seeds)):
            methods = [found.test, found.aggregate, metrics[found.metric].summary, *rule]
            found = replace(found, notes=(*corrected_since(methods, versions), *found.notes))
            findings.append(_on_seeds(found, kept[found.id], seeds))
        return findings

    def _contrast(self, hypothesis: Hypothesis) -> LinearContrast | None:
        if hypothesis.contrast is None:
            return None
        if hypothesis.effect is None or self.plan.crossing is None:
            return LinearContrast(hypothesis.contrast)
        levels = levels_in(self.plan.crossing, hypothesis)
        return LinearContrast(hypothesis.contrast, hypothesis.effect, levels)

    def _deals(self, metric: Metric, seeds: Sequence[int]) -> ScoreTable:
        """Return the fixed players' values on each deal, numbered alike in every arm."""
        order = {seed: place for place, seed in enumerate(sorted(seeds))}

        def deals(job: Job) -> pd.DataFrame:
            file = self.study.paths.run_file(job.key, deals_name(metric.measure))
            values = pq.read_table(file).to_pandas()
            numbers = values.index + order[job.seed] * len(values)
            return values.assign(arm=job.arm, seed=numbers, task=job.task)

        fixed = (job for job in self.finished if self.lock.run_config(job).player)
        rows = pd.concat(deals(job) for job in fixed if job.seed in order)
        unscaled = replace(metric, summary="final", references={}, scale=None, worst=None)
        return build_scores(rows.assign(step=0, measure=metric.measure), unscaled)

    def _surviving(self, with_spares: Finding, as_worst: Finding, seeds: Sequence[int]) -> Finding:
        """Keep the verdict that the spare seeds give only if the planned `seeds` agree with it."""
        survives = _agree(with_spares, as_worst)
        code = "study.spare_survives" if survives else "study.spare_overturned"
        notes = [message(code, **quoted_figures(self.plan, as_worst))]
        if as_worst.obstacle == "worst":
            table = self.scores(as_worst.metric, self.plan.metrics[as_worst.metric])
            notes += worst_flatters(table.on_seeds(seeds).select("arm", as_worst.arms))
        return replace(
            with_spares,
            verdict=with_spares.verdict if survives else "inconclusive",
            p_adjusted=max(with_spares.p_adjusted, as_worst.p_adjusted),
            uncorrected=_least_favourable([with_spares, as_worst]),
            obstacle=as_worst.obstacle if as_worst.obstacle == "worst" else with_spares.obstacle,
            as_worst=(as_worst.estimate, *as_worst.interval),
            notes=(*with_spares.notes, *notes),
        )


def _agree(first: Finding, second: Finding) -> bool:
    """Whether two analyses give the same verdict, and for a difference the same sign."""
    is_difference = (first.verdict, first.direction) == ("supported", "different")
    return first.verdict == second.verdict and not (
        is_difference and first.estimate * second.estimate <= 0
    )


def _least_favourable(analyses: Sequence[Finding]) -> tuple[float, ...]:
    """Return the largest of each uncorrected p, as a verdict must hold in all the analyses."""
    return tuple(map(max, zip(*(found.uncorrected for found in analyses), strict=True)))


def _agreed(as_worst: Finding, omitted: Finding | None, as_highest: Finding | None) -> Finding:
    """Keep the verdict with diverged runs counted as worst only if the other analyses agree."""
    others = [found for found in (omitted, as_highest) if found]
    agree = omitted is not None and all(_agree(as_worst, other) for other in others)
    weakest = max([as_worst, *others], key=lambda found: found.unseen_share or 0)
    obstacle = as_worst.obstacle or (omitted.obstacle if omitted else None)
    if obstacle in (None, "too-few-seeds") and not as_worst.obstacle:
        obstacle = "diverged"
    return replace(
        as_worst,
        verdict=as_worst.verdict if agree else "inconclusive",
        obstacle=as_worst.obstacle if agree else obstacle,
        p_adjusted=max(found.p_adjusted for found in (as_worst, *others)) if omitted else 1.0,
        uncorrected=_least_favourable([as_worst, *others]) if omitted else (1.0, 1.0, 1.0),
        holds_for=weakest.holds_for,
        unseen_share=as_worst.unseen_share or weakest.unseen_share,
        without_diverged=(omitted.estimate, *omitted.interval) if omitted else None,
        notes=(*as_worst.notes, message("stats.either_end")) if as_highest else as_worst.notes,
    )


def _for_all_runs(found: Finding, at_limit: Finding) -> Finding:
    """Keep a claim about all runs only if it survives diverged runs doing as badly as a run can.

    Otherwise a failure that was seen would cost less than one that was not.
    """
    if _agree(found, at_limit) and at_limit.holds_for == "all-runs":
        return found
    if found.verdict == "negligible" or found.direction in ("equivalent", "non-inferior"):
        p = max(found.p_adjusted, at_limit.p_adjusted)
        notes = (*found.notes, message("stats.not_at_limit"))
        found = replace(
            found, verdict="inconclusive", obstacle="diverged", p_adjusted=p, notes=notes
        )
    share = unseen_share(min(found.n, found.n_control or found.n), found.alpha)
    return replace(found, holds_for="observed-range", unseen_share=share, bounded_interval=None)


def _on_seeds(found: Finding, kept: Sequence[int], seeds: Sequence[int]) -> Finding:
    if len(kept) == len(seeds):
        return found
    note = message("moves.seeds_missing", seeds=listed([s for s in seeds if s not in kept]))
    return replace(found, seeds=tuple(kept), notes=(*found.notes, note))
