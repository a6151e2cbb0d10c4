"""The score table: one number for each run. `build_scores` is the only way to make one."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._analysis.items import Items
from evalkit._analysis.metric import Metric, References
from evalkit._errors import InputError, choices
from evalkit._stats.checks import LARGEST_VALUE, Floats
from evalkit._stats.claims import Better
from evalkit._stats.curves import never_reached, summarise_runs

RUN = ["arm", "seed", "task"]
CURVE = [*RUN, "step", "measure", "value"]
SCORE_COLUMNS = [*RUN, "metric", "value"]
_TYPES = {"arm": str, "seed": "int64", "task": str, "value": float, "censored": bool}

#: The runs that must have the same checkpoints: all of a task, an arm's on a task, or each alone.
SameSteps = Literal["task", "arm", "run"]
_GROUPS = {"task": ["task"], "arm": ["task", "arm"], "run": RUN}


class DifferentGrids(InputError):
    """Runs that were measured at different steps."""


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """One metric's score for each run, with its direction, scale, bounds and pairing."""

    metric: Metric
    #: The columns arm, seed, task and value, and three flags: the run `diverged`, is `censored`
    #: (it never reached the threshold), or lies `outside` the metric's bounds.
    rows: pd.DataFrame
    #: The runs that finished, but had no occasion to be measured: arm, seed and task.
    missing: pd.DataFrame
    #: Whether a seed's number means the same in every arm. False for runs that are only numbered.
    named_seeds: bool = True
    #: The arms in which two seeds' curves differ somewhere, even if their scores are equal.
    varied: frozenset[str] = frozenset()
    #: For an evaluation on items: the runs' scores on each cluster, at the step that is scored.
    items: Items | None = None

    def select(self, column: str, names: Iterable[str]) -> "ScoreTable":
        """Return the runs of these arms or tasks, each of which must have some."""
        names, present = list(names), self.rows[column].unique()
        for name in names:
            if name not in present:
                raise no_results(column, name, present)
        if len(set(names)) == len(present):
            return self
        return replace(self, rows=self.rows[self.rows[column].isin(names)])

    def on_seeds(self, seeds: Collection[int]) -> "ScoreTable":
        if set(self.rows["seed"].tolist() + self.missing["seed"].tolist()) <= set(seeds):
            return self
        rows, missing = (part[part["seed"].isin(seeds)] for part in (self.rows, self.missing))
        return replace(self, rows=rows, missing=missing)

    def matrix(self, arm: str) -> pd.DataFrame:
        """Return one arm's seeds × tasks, both sorted, with NaN for a run that is absent."""
        arms, seeds, tasks, values = self._columns
        own = np.flatnonzero(arms == arm)
        for at in own[~(np.abs(values[own]) <= LARGEST_VALUE)][:1]:
            raise InputError(
                f"The value of {describe_run(self.rows.iloc[at])} is {values[at]}. If the run "
                "diverged, give it a worst score: leaving it out would flatter its arm."
            )
        (index, row), (columns, column) = (
            np.unique(keys[own], return_inverse=True) for keys in (seeds, tasks)
        )
        table = np.full((len(index), len(columns)), np.nan)
        table[row, column] = values[own]
        return pd.DataFrame(table, pd.Index(index, name="seed"), pd.Index(columns, name="task"))

    def by_cluster(self, arm: str, column: str = "value") -> pd.DataFrame:
        """Return one arm's seeds × clusters, scaled so that their mean weighs the tasks equally.

        A diverged run has the score that it counts as on every cluster.
        """
        assert self.items is not None
        runs, clusters, rows = self.matrix(arm), self._clusters, self.items.rows
        rows = rows[rows["arm"] == arm]
        row, at = runs.index.get_indexer(rows["seed"]), clusters.index.get_indexer(rows["cluster"])
        kept, table = (row >= 0) & (at >= 0), np.full((len(runs), len(clusters)), np.nan)
        table[row[kept], at[kept]] = rows[column].to_numpy()[kept]
        whole = runs.reindex(columns=clusters["task"]).to_numpy()
        for _, run in self.rows[self.rows["diverged"] & (self.rows["arm"] == arm)].iterrows():
            own = (clusters["task"] == run["task"]).to_numpy()
            table[runs.index.get_loc(run["seed"]), own] = run["value"] if column == "value" else 0
        table[np.isnan(whole)] = np.nan
        weights = clusters["weight"].to_numpy() ** (2 if column == "noise" else 1)
        return pd.DataFrame(table * weights, runs.index, clusters.index)

    @cached_property
    def _clusters(self) -> pd.DataFrame:
        """The task and the weight of each cluster that this table's tasks have."""
        assert self.items is not None
        tasks = self.items.rows.drop_duplicates("cluster").set_index("cluster")["task"].sort_index()
        tasks = tasks[tasks.isin(self.rows["task"].unique())]
        sizes = tasks.map(tasks.value_counts()).astype(float)
        return pd.DataFrame({"task": tasks, "weight": len(tasks) / tasks.nunique() / sizes})

    @property
    def cluster_limits(self) -> tuple[float, float] | None:
        """The lowest and the highest value that `by_cluster` could hold, if they are known."""
        if self.metric.bounds is None or self.metric.scale == "minmax":
            return None
        weights = self._clusters.drop_duplicates().itertuples(index=False)
        ends = [weight * end for task, weight in weights for end in self.metric.limits(task)]
        return min(ends), max(ends)

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        return [self.rows[key].to_numpy() for key in (*RUN, "value")]

    def to_frame(self) -> pd.DataFrame:
        return self.rows.assign(metric=self.metric.name)[SCORE_COLUMNS]

    def with_worst_seen(self, better: Better) -> "ScoreTable":
        """Count each run that has no score as the worst that any arm had on its task."""
        by_task = self.rows.groupby("task")["value"]
        worst = by_task.transform("min" if better == "higher" else "max")
        rows = self.rows.assign(value=self.rows["value"].fillna(worst))
        return replace(self, rows=rows, metric=replace(self.metric, better=better))

    def with_worst_possible(self) -> "ScoreTable":
        """Count each diverged run as the worst of the bounds, or else as far beyond every score."""
        rows, metric = self.rows, self.metric
        end, sign = (1, 1) if metric.score_better == "lower" else (0, -1)
        if metric.bounds and metric.scale != "minmax":
            worst = rows["task"].map(lambda task: metric.limits(task)[end])
        else:
            worst = sign * 1e6 * (1 + rows["value"].abs().max())
        return replace(self, rows=rows.assign(value=rows["value"].mask(rows["diverged"], worst)))

    def is_unexplained_constant(self) -> bool:
        """Whether every arm has the same score on every seed, as if the seed had been ignored.

        Curves that differ explain that, and so do scores that are at the metric's bounds.
        """
        rows = self.rows
        if self.varied.intersection(rows["arm"].unique()) or rows["diverged"].any():
            return False
        by_cell = rows.groupby(["arm", "task"])["value"].agg(["min", "max", "size"])
        if (by_cell["min"] < by_cell["max"]).any() or by_cell["size"].max() < 2:
            return False
        return self.metric.bounds is None or not all(
            np.isclose(value, self.metric.limits(task)).any()
            for (_, task), value in by_cell["min"].items()
        )

    def worst_exceeds_finished(self) -> tuple[float, int] | None:
        """If a diverged run counts as better than finished ones: its score, and how many.

        Higher counts as better, unless the metric says otherwise.
        """
        rows, sign = self.rows, -1 if self.metric.score_better == "lower" else 1
        if not rows["diverged"].any():
            return None
        for task, counted in rows[rows["diverged"]].groupby("task")["value"]:
            finished = rows.loc[~rows["diverged"] & (rows["task"] == task), "value"]
            if beaten := int((sign * finished < sign * counted.iloc[0]).sum()):
                return counted.iloc[0], beaten
        return None


def build_scores(
    curves: pd.DataFrame,
    metric: Metric,
    *,
    same_steps: SameSteps = "task",
    fixed_arms: Collection[str] = (),
    diverged: Sequence[tuple[str, int, str]] = (),
    nan_is_missing: bool = False,
    minmax_seeds: Collection[int] | None = None,
    named_seeds: bool = True,
    items: Items | None = None,
) -> ScoreTable:
    """Turn curves as they were logged, in the columns `CURVE`, into one number for each run.

    A run has diverged if it is listed in `diverged`, or if its summary uses a value that is not
    finite, unless `nan_is_missing`. It counts as the metric's `worst`, and is NaN if there is none.
    Arms in `fixed_arms` do not learn, so their score is their one checkpoint whatever the summary.
    The scale "minmax" is taken from `minmax_seeds`, by default all, and the table's metric has it.
    `items` are those that the curves were reduced from, if any.
    """
    rows = curves[curves["measure"] == metric.measure]
    # Under "steps-to" the threshold is on the scale of the curves.
    if metric.scale == "minmax" and metric.counts_steps and not metric.references:
        metric = replace(metric, references=_minmax(rows[np.isfinite(rows["value"])]))
    guide = None
    if metric.summary == "best":
        guide = curves[curves["measure"] == metric.summary_settings.get("chosen_on")]
        if metric.chosen_better is None:
            guide = normalise(guide, metric.references)
        elif metric.chosen_better != metric.better:
            guide = guide.assign(value=-guide["value"])
    scores, varied = _summarise(
        normalise(rows, metric.references), guide, metric, same_steps, fixed_arms
    )
    if metric.scale == "minmax" and not metric.references:
        basis = scores if minmax_seeds is None else scores[scores["seed"].isin(minmax_seeds)]
        metric = replace(metric, references=_minmax(basis))
        scores = normalise(scores, metric.references)
    is_missing = scores["value"].isna() & nan_is_missing
    table = scores[~is_missing]
    if diverged:
        lost = pd.DataFrame(diverged, columns=RUN).assign(value=np.nan, censored=False)
        table = pd.concat([table, lost.astype(_TYPES)])
    table = table.sort_values(RUN, ignore_index=True)
    table = _flag_outside(_impute_diverged(table, rows, metric), metric)
    items = items and _scored_items(items, metric)
    return ScoreTable(metric, table, scores.loc[is_missing, RUN], named_seeds, varied, items)


def _scored_items(items: Items, metric: Metric) -> Items:
    """Keep the metric's measure at the step that it scores, on the scale of its scores."""
    if metric.summary not in ("final", "at"):
        raise InputError(f'{metric.name}: items are scored at one step. Use "final" or "at".')
    rows = items.rows[items.rows["measure"] == metric.measure]
    step = metric.summary_settings.get("step")
    last = rows.groupby(RUN, observed=True)["step"].transform("max") if step is None else step
    return replace(items, rows=normalise(rows[rows["step"] == last], metric.references))


def normalise(rows: pd.DataFrame, references: References) -> pd.DataFrame:
    """Return the rows with each task's low reference mapped to 0 and its high one to 1."""
    if not references:
        return rows
    for task in rows["task"].unique():
        if task not in references:
            raise InputError(
                f'The task "{task}" has no reference scores, so its scale would not match the '
                "others'. Give every task a low and a high score."
            )
        low, high = references[task]
        if not (math.isfinite(high - low) and high != low):
            raise InputError(
                f'The reference scores of the task "{task}" are {low} and {high}. '
                "Give two different, finite numbers."
            )
    lows, highs = (
        rows["task"].map({task: pair[end] for task, pair in references.items()}).astype(float)
        for end in (0, 1)
    )
    return rows.assign(value=(rows["value"] - lows) / (highs - lows))


def describe_run(run: Mapping[str, Any] | pd.Series) -> str:
    """Name a run for a message."""
    task = f' on the task "{run["task"]}"' if run["task"] else ""
    return f'seed {run["seed"]} of "{run["arm"]}"{task}'


def no_results(column: str, name: str, present: Iterable[str]) -> InputError:
    valid = choices(name, sorted(present), f"{column}s")
    return InputError(f'There are no results for the {column} "{name}". {valid}')


def _minmax(rows: pd.DataFrame) -> References:
    """Return each task's lowest and highest value, over all arms. One with no spread scores 0."""
    ends = rows.groupby("task", observed=True)["value"].agg(["min", "max"]).fillna(0.0)
    return {task: (low, high if high > low else low + 1) for task, low, high in ends.itertuples()}


def _impute_diverged(scores: pd.DataFrame, curves: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Count each NaN as the metric's `worst`.

    Under "steps-to" a diverged run has not arrived, so it counts as no earlier than the runs that
    never did.
    """
    diverged, worst = scores["value"].isna(), metric.worst
    scores = scores.assign(diverged=diverged)
    if metric.counts_steps and worst is None and metric.worst_is_scaled:
        worst = 0.0  # A plan needs none: such a run has simply not arrived.
    if worst is None or not diverged.any():
        return scores
    counted = {
        task: worst if metric.worst_is_scaled else metric.scaled(worst, task)
        for task in scores["task"].unique()
    }
    if metric.counts_steps:
        for task, steps in curves.groupby("task", observed=True)["step"]:
            counted[task] = max(worst, never_reached(np.unique(steps)))
        scores["censored"] |= diverged
    return scores.assign(value=scores["value"].mask(diverged, scores["task"].map(counted)))


def _flag_outside(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    if metric.bounds is None or scores.empty:
        return scores.assign(outside=False)
    limits = {task: metric.limits(task) for task in scores["task"].unique()}
    low, high = np.array([limits[task] for task in scores["task"]]).T
    slack = 1e-6 * (high - low)  # Scores are often logged in single precision.
    return scores.assign(outside=(scores["value"] < low - slack) | (scores["value"] > high + slack))


def _summarise(
    rows: pd.DataFrame,
    guide: pd.DataFrame | None,
    metric: Metric,
    same_steps: SameSteps,
    fixed_arms: Collection[str],
) -> tuple[pd.DataFrame, frozenset[str]]:
    """Return each run's summary, and the arms whose curves differ from seed to seed.

    A summary is NaN if it uses a value that is not finite.
    """
    both = rows if guide is None else pd.concat([rows, guide])
    run = both.groupby(RUN, observed=True).ngroup().to_numpy()
    runs = both[RUN].iloc[np.unique(run, return_index=True)[1]].reset_index(drop=True)
    step, value = both["step"].to_numpy(np.float64), both["value"].to_numpy(np.float64)
    value = np.where(np.abs(value) <= LARGEST_VALUE, value, np.nan)
    arms, scores = runs["arm"].to_numpy(), np.full(len(runs), np.nan)
    censored, varied = np.zeros(len(runs), bool), set[str]()
    settings = {key: metric.summary_settings.get(key) for key in ("k", "step", "threshold")}
    for group in both.groupby(_GROUPS[same_steps], observed=True).indices.values():
        if not len(own := group[group < len(rows)]):
            continue
        members, steps, values = _on_one_grid(run[own], step[own], value[own], runs)
        # The runs are in order of their arms, so each is compared with the one before it.
        curves, names = np.nan_to_num(values), arms[members]
        varied.update(
            names[1:][(names[1:] == names[:-1]) & (curves[1:] != curves[:-1]).any(axis=1)]
        )
        summary, chosen_on = "final" if arms[members[0]] in fixed_arms else metric.summary, None
        if summary == "best":
            other = group[group >= len(rows)]
            guided, at, guides = _on_one_grid(run[other], step[other], value[other], runs)
            if not (np.isin(members, guided).all() and np.isin(steps, at).all()):
                raise InputError(
                    f'{metric.name}: "{metric.summary_settings.get("chosen_on")}" chooses the '
                    "checkpoint, so it must be measured at every checkpoint where "
                    f'"{metric.measure}" is.'
                )
            chosen_on = guides[np.isin(guided, members)][:, np.isin(at, steps)]
        if summary == "auc":  # No run has a score before its first episode ends.
            first = (~np.isnan(values)).any(axis=0).argmax()
            steps, values = steps[first:], values[:, first:]
        try:
            scores[members] = summarise_runs(
                steps, values, summary, better=metric.better, chosen_on=chosen_on, **settings
            )
        except InputError as error:
            raise InputError(f"{metric.name}: {error}") from None
        if summary == "steps-to":
            censored[members] = scores[members] > steps[-1]
    scored = runs.assign(value=scores, censored=censored).iloc[np.unique(run[: len(rows)])]
    return scored.astype(_TYPES), frozenset(varied)


def _on_one_grid(
    run: np.ndarray, step: Floats, value: Floats, names: pd.DataFrame
) -> tuple[np.ndarray, Floats, Floats]:
    """Return the runs, their checkpoints, and the values as runs × checkpoints.

    Runs that were measured at different steps are refused. A run that ends with NaN has diverged,
    and may have stopped there, so it is exempt. `names` has each run's arm, seed and task.
    """
    order = np.lexsort((step, run))
    run, step, value = run[order], step[order], value[order]
    if (twice := np.flatnonzero((run[1:] == run[:-1]) & (step[1:] == step[:-1]))).size:
        where = f"{describe_run(names.iloc[run[twice[0]]])} at step {step[twice[0]]:.15g}"
        raise InputError(f"There are two values for {where}. Keep one.")
    members, row, lengths = np.unique(run, return_inverse=True, return_counts=True)
    finished = ~np.isnan(value[lengths.cumsum() - 1])
    steps, counts = np.unique(step[finished[row]] if finished.any() else step, return_counts=True)
    if len(partial := steps[counts < finished.sum()]):
        having = run[(step == partial[-1]) & finished[row]]
        lacking = np.setdiff1d(members[finished], having)
        raise DifferentGrids(
            f"The runs have different checkpoints: {describe_run(names.iloc[having[0]])} has step "
            f"{partial[-1]:.15g} and {describe_run(names.iloc[lacking[0]])} does not. Put them on "
            "one grid of steps."
        )
    values, kept = np.full((len(members), len(steps)), np.nan), np.isin(step, steps)
    values[row[kept], np.searchsorted(steps, step[kept])] = value[kept]
    return members, steps, values
