"""A study's audited rows under one of its locks, and hypotheses tested on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._analysis import records
from evalkit._analysis.contrasts import LinearContrast
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import Comparison, answer, normalise, score_runs
from evalkit._analysis.scoring import minmax, settled
from evalkit._guard.events import Exploration
from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study
from evalkit._plan.factors import levels_in
from evalkit._plan.hypotheses import Hypothesis, Metric
from evalkit._plan.stopping.rule import Look
from evalkit._stats.claims import METHOD_VERSIONS, TESTS, versions_of
from evalkit._stats.scale import Scale
from evalkit._store.receipts import deals_name
from evalkit._store.rows import validated
from evalkit._text import message
from evalkit._text.printing import listed

SCORE_COLUMNS = ["arm", "seed", "task", "metric", "value"]
_NUMBERS = {"seed": "int64", "value": "float64"}
_RUN = SCORE_COLUMNS[:3]


def describe(name: str, metric: Metric, lock: Lock) -> records.Metric:
    series = lock.design.series.get(metric.measure)
    references = lock.design.references if series else {}
    is_scaled = bool(references or metric.references)
    return records.Metric(
        name=name,
        measure=metric.measure,
        summary=metric.summary,
        summary_settings=metric.summary_settings,
        units="" if is_scaled else metric.units,
        better=metric.scale(references).of_curve,
        label=metric.label,
        opponent=series.opponent if series else None,
        phase=series.settings.get("phase") if series else None,
        scale=metric.references or ("references" if references else None),
        references={} if metric.references else references,
    )


class Results:
    def __init__(self, study: Study, lock: Lock, tables: Mapping[str, pa.Table]) -> None:
        self.study, self.lock, self.plan, self._tables = study, lock, lock.design, tables
        self.sample = study.sample(lock=lock)
        self.finished = [j for j in self.sample.jobs if study.outcome(j.key, lock) == "finished"]
        #: Of the methods. An amendment after the first run does not change them.
        self.versions = _methods(lock) | {"verdicts": 1} | _methods(study.frozen)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The finished runs' rows, the plan's measures scaled by the tasks' reference scores."""
        rows = validated([self._tables[job.key] for job in self.finished]).drop(columns="attempt")
        planned = rows["measure"].isin(list(self.plan.series))
        rows = pd.concat([normalise(rows[planned], self.plan.references), rows[~planned]])
        return rows.sort_values(["arm", "seed", "task", "measure", "step"], ignore_index=True)

    def missing(
        self, metric: Metric, seeds: Sequence[int], versions: Mapping[str, int]
    ) -> pd.DataFrame:
        """Finished runs that never had an occasion for a built-in measure: arm, seed and task."""
        rows, series = self.curves, self.plan.series.get(metric.measure)
        rows = rows[rows["measure"].isin([metric.measure, metric.chosen_on]) & rows["value"].isna()]
        runs = rows.loc[rows["seed"].isin(seeds), _RUN].drop_duplicates()
        if not (series and series.built_in and len(runs)):
            return runs.iloc[:0]
        if versions.get("verdicts", 1) == 1:
            return runs
        scores = self._summarised("", metric, seeds)
        return scores.loc[scores["value"].isna(), _RUN]

    def _summarised(self, name: str, metric: Metric, seeds: Sequence[int]) -> pd.DataFrame:
        """One number for each finished run; NaN if the summary needs a value that it lacks."""
        shown = describe(name, metric, self.lock)
        rows = self.curves[self.curves["seed"].isin(seeds)]
        rows = rows[rows["measure"].isin([metric.measure, metric.chosen_on])]
        if metric.chosen_on == metric.measure:
            # An exact measure has no luck to be chosen for, so it may choose its own best.
            rows = pd.concat([rows, rows.assign(measure="")])
            shown = replace(shown, summary_settings={"chosen_on": ""})
        parts = []
        for arm, own in rows.groupby("arm"):
            is_fixed = any(recipe.player for recipe in self.plan.recipes[str(arm)].values())
            final = replace(shown, summary="final", summary_settings={})
            parts.append(score_runs(own, final if is_fixed else shown))
        return pd.concat(parts or [_no_scores([])], ignore_index=True)

    def scores(
        self,
        name: str,
        metric: Metric,
        seeds: Sequence[int],
        versions: Mapping[str, int] | None = None,
    ) -> pd.DataFrame:
        """One number a run. A diverged run counts as the metric's worst value, if it has one."""
        versions = self.versions if versions is None else versions
        scores = self._summarised(name, metric, seeds)
        if len(missing := self.missing(metric, seeds, versions)):
            scores = scores[~scores.set_index(_RUN).index.isin(missing.set_index(_RUN).index)]
        diverged = [
            (job.arm, job.seed, job.task, name, np.nan)
            for job in self.sample.diverged
            if job.seed in seeds and metric.worst is not None
        ]
        if diverged:
            scores = pd.concat([scores, _no_scores(diverged)], ignore_index=True)
        references = self.plan.references if metric.measure in self.plan.series else {}
        if metric.references:
            # From the first look's seeds, so that later ones do not change the earlier scores.
            early = self.sample.seeds[: self.lock.stopping.looks[0]]
            references = minmax(self._summarised(name, metric, early))
            scores = normalise(scores, references)
        scale = metric.scale(references)
        if versions.get("steps-to", 1) == 1 and metric.summary == "steps-to":
            scale = Scale()  # It takes `worst` as it is.
        curves = self.curves[self.curves["measure"] == metric.measure]
        return settled(scores, curves, scale, metric.worst)

    def registered(self) -> list[Finding]:
        """The lock's hypotheses as planned. One whose runs were superseded counts as p = 1."""
        return self._with_warnings(self.under, self.versions, self.plan.hypotheses)

    def explored(self, exploration: Exploration) -> list[Finding]:
        def test(look: Look) -> list[Finding]:
            family_size = len(exploration.hypotheses)
            return answer(
                look.questions, look.scores, **dict(exploration.rules), family_size=family_size
            )

        def under(versions: Mapping[str, int]) -> list[Finding]:
            hypotheses, metrics = exploration.hypotheses, exploration.metrics
            return self._test(hypotheses, metrics, exploration.seeds, test, versions)

        return self._with_warnings(under, exploration.versions or {}, exploration.hypotheses)

    def _with_warnings(
        self,
        under: Callable[[Mapping[str, int]], list[Finding]],
        versions: Mapping[str, int],
        hypotheses: Mapping[str, Hypothesis],
    ) -> list[Finding]:
        """The findings by the methods' `versions`, each saying so if today's disagree with it."""
        findings = under(versions)
        could_differ = (
            self.sample.diverged
            or any(h.smallest_effect or h.aggregate != "mean" for h in hypotheses.values())
            or any(note.code == "stats.never_reached" for f in findings for note in f.notes)
        )
        if versions.get("verdicts", 1) == versions_of([])["verdicts"] or not could_differ:
            return findings
        today = {f.id: f for f in under(versions_of([*METHOD_VERSIONS, *TESTS.names()]))}
        return [_with_warning(found, today.get(found.id, found)) for found in findings]

    def under(self, versions: Mapping[str, int]) -> list[Finding]:
        """`registered` by these versions of the methods, with no word on what today's give."""
        unfinished = {(job.arm, job.task) for job in self.sample.pending}
        testable = {
            name: h
            for name, h in self.plan.hypotheses.items()
            if not any(
                (a, t) in unfinished for a in h.arms for t in h.tasks or self.plan.task_names
            )
        }

        def on(seeds: Sequence[int]) -> list[Finding]:
            return self._test(testable, self.plan.metrics, seeds, self.lock.stopping.test, versions)

        planned = (self.lock.seeds + self.lock.added)[: len(self.sample.seeds)]
        if self.sample.seeds == planned:
            return on(planned)
        # Replacing failures can flatter an arm, so the verdict must survive counting them as worst.
        as_worst = {found.id: found for found in on(planned)}
        return [_surviving(f, as_worst[f.id]) for f in on(self.sample.seeds) if f.id in as_worst]

    def _test(
        self,
        hypotheses: Mapping[str, Hypothesis],
        metrics: Mapping[str, Metric],
        seeds: Sequence[int],
        test: Callable[[Look], list[Finding]],
        versions: Mapping[str, int],
    ) -> list[Finding]:
        """A seed on which an arm's value is missing is left out, and a hypothesis with fewer than
        two seeds left counts as p = 1."""
        questions, tables, kept = [], {}, {}
        for name, h in hypotheses.items():
            metric = metrics[h.metric]
            missing = self.missing(metric, seeds, versions)
            lacking = set(missing.loc[missing["arm"].isin(h.arms), "seed"])
            kept[name] = own = [seed for seed in seeds if seed not in lacking]
            if lacking and len(own) < 2:
                continue
            key = f"{h.unit} {h.metric} {sorted(lacking)}"
            if key not in tables:
                if h.unit == "deal":
                    table = settled(self._deals(metric, own), self.curves, metric.scale({}), None)
                else:
                    table = self.scores(h.metric, metric, own, versions)
                tables[key] = table.assign(metric=key)
            claim = replace(self.plan.claim(h, metric), versions=versions)
            if claim.turns_scores and claim.direction == "lower":
                claim = replace(claim, direction="higher")  # Version 1 meant lower scores by it.
            tasks, is_scaled = tuple(h.tasks), bool(self.plan.references or metric.references)
            contrast = self._contrast(h)
            ours, theirs = contrast.names if contrast else (str(h.treatment), h.control)
            questions.append(
                Comparison(
                    name, key, ours, theirs, h.value, claim, tasks, h.unit, is_scaled, contrast
                )
            )
        if not questions:
            return []
        answers = test(Look(questions, pd.concat(tables.values(), ignore_index=True), seeds))
        named = (replace(found, metric=hypotheses[found.id].metric) for found in answers)
        return [_on_seeds(found, kept[found.id], seeds) for found in named]

    def _contrast(self, hypothesis: Hypothesis) -> LinearContrast | None:
        if hypothesis.contrast is None:
            return None
        if hypothesis.effect is None or self.plan.crossing is None:
            return LinearContrast(hypothesis.contrast)
        levels = levels_in(self.plan.crossing, hypothesis)
        return LinearContrast(hypothesis.contrast, hypothesis.effect, levels)

    def _deals(self, metric: Metric, seeds: Sequence[int]) -> pd.DataFrame:
        """The fixed players' values on each deal, numbered alike in every arm."""
        order = {seed: place for place, seed in enumerate(sorted(seeds))}

        def deals(job: Job) -> pd.DataFrame:
            file = self.study.paths.run_file(job.key, deals_name(metric.measure))
            values = pq.read_table(file).to_pandas()
            numbers = values.index + order[job.seed] * len(values)
            return values.assign(arm=job.arm, seed=numbers, task=job.task)

        fixed = (job for job in self.finished if self.lock.run_config(job).player)
        return pd.concat(deals(job) for job in fixed if job.seed in order)


def _methods(lock: Lock) -> dict[str, int]:
    parts = {name.partition(" ")[::2]: version for name, version in lock.versions.items()}
    return {name: version for (kind, name), version in parts.items() if kind == "method"}


def _no_scores(rows: list[tuple]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=SCORE_COLUMNS).astype(_NUMBERS)


def _with_warning(found: Finding, today: Finding) -> Finding:
    if today.verdict == found.verdict and np.isclose(today.estimate, found.estimate, atol=0):
        return found
    note = message(
        "stats.outdated",
        verdict=message(f"study.verdict_{today.verdict}"),
        estimate=f"{today.estimate:.3g}",
        p=f"{today.p_adjusted:.3g}",
    )
    return replace(found, notes=(note, *found.notes))


def _on_seeds(found: Finding, kept: Sequence[int], seeds: Sequence[int]) -> Finding:
    if len(kept) == len(seeds):
        return found
    note = message("moves.seeds_missing", seeds=listed([s for s in seeds if s not in kept]))
    return replace(found, seeds=tuple(kept), notes=(*found.notes, note))


def _surviving(with_spares: Finding, as_worst: Finding) -> Finding:
    survives = with_spares.verdict == as_worst.verdict and (
        with_spares.verdict != "supported"
        or with_spares.direction != "different"
        or with_spares.estimate * as_worst.estimate > 0
    )
    code = "study.spare_survives" if survives else "study.spare_overturned"
    note = message(code, estimate=f"{as_worst.estimate:.3g}", p=f"{as_worst.p_adjusted:.3g}")
    flattery = [said for said in as_worst.notes if said.code.startswith("stats.worst_flatters")]
    return replace(
        with_spares,
        verdict=with_spares.verdict if survives else "inconclusive",
        p_adjusted=max(with_spares.p_adjusted, as_worst.p_adjusted),
        obstacle=as_worst.obstacle if as_worst.obstacle == "worst" else with_spares.obstacle,
        as_worst=(as_worst.estimate, *as_worst.interval),
        notes=(*with_spares.notes, note, *flattery),
    )
