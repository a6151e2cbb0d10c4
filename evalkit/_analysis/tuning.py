"""What a study's tuning tried and chose, and what its reader must know of it."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit._analysis import wording
from evalkit._analysis.records import EarlierSearch
from evalkit._analysis.result import Scored
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.printing import plain
from evalkit._text.table import Cell, Table

#: A best value in this outer share of a range is at its edge.
_EDGE = 0.1


@dataclass(frozen=True, kw_only=True)
class Dimension:
    """One tuned setting: a list of `values`, or a range between two."""

    values: Sequence[Any]
    is_range: bool
    log: bool
    words: Message

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """One arm's trials on the tasks that get one setting."""

    #: Empty where one setting serves all tasks.
    task: str
    settings: Sequence[Mapping[str, Any]]
    #: Each trial's mean. NaN if any of its runs was lost.
    scores: Sequence[float]
    #: Trials × tuning seeds, each a mean over the tasks.
    by_seed: Sequence[Sequence[float]]
    chosen: int


@dataclass(frozen=True, kw_only=True)
class ArmTuning:
    space: Mapping[str, Dimension]
    trials: int
    runs: int
    seconds: float
    #: The runs that diverged or kept crashing.
    lost: int
    #: The runs of searches that an amendment replaced.
    earlier_runs: int
    selections: Sequence[Selection]

    def to_dict(self) -> dict[str, Any]:
        def by_task(values: list[Any]) -> Any:
            tasks = [one.task for one in self.selections]
            return dict(zip(tasks, values, strict=True)) if any(tasks) else values[0]

        tried = [
            [{"settings": s, "score": x} for s, x in zip(one.settings, one.scores, strict=True)]
            for one in self.selections
        ]
        return {
            "chosen": by_task([one.settings[one.chosen] for one in self.selections]),
            **{k: getattr(self, k) for k in ("trials", "runs", "seconds", "lost", "earlier_runs")},
            "space": {name: dimension.words for name, dimension in self.space.items()},
            "tried": by_task(tried),
        }


@dataclass(frozen=True, kw_only=True)
class TuningRecord:
    seeds: Sequence[int]
    metric: str
    higher_is_better: bool
    #: Whether each task's scores were scaled from the arm's worst trial run to its best.
    is_minmax: bool
    arms: Mapping[str, ArmTuning]
    #: The arms that are trained, and were not tuned.
    untuned: Sequence[str]
    #: The arms whose settings an earlier study chose.
    inherited: Mapping[str, EarlierSearch]

    def to_dict(self) -> dict[str, Any]:
        arms = {name: arm.to_dict() for name, arm in self.arms.items()}
        keys = {"seeds": self.seeds, "metric": self.metric, "arms": arms, "untuned": self.untuned}
        keys |= {"inherited": self.inherited} if self.inherited else {}
        return plain(keys | {"notes": list(warnings(self))})


def expected_best(by_seed: Sequence[Sequence[float]], higher_is_better: bool) -> np.ndarray:
    """Return the held-out score of the best of k random trials, for k from 1 to all of them.

    `by_seed` is trials × seeds. Each seed in turn scores the trial that the other seeds choose. A
    lost run counts as the worst finished one.
    """
    sign = 1 if higher_is_better else -1
    values = sign * np.asarray(by_seed, dtype=float)
    values = np.nan_to_num(values, nan=np.nanmin(values))
    order = np.argsort(values.sum(axis=1, keepdims=True) - values, axis=0, kind="stable")
    held_out = np.take_along_axis(values, order, axis=0).mean(axis=1)
    n, ranks = len(values), np.arange(len(values) + 1)
    # The chance that k trials all lie among the i worst is C(i, k) / C(n, k).
    within, found = np.ones(n + 1), []
    for k in range(n):
        within = within * np.maximum(ranks - k, 0) / (n - k)
        found.append(np.diff(within) @ held_out)
    return sign * np.array(found)


def _edge(dimension: Dimension, tried: Sequence[Any], best: Any) -> str | None:
    """Return "low" or "high" if the best value is at that end of those tried.

    With only two values it always is, which says nothing.
    """
    if not dimension.is_numeric or len(set(tried)) < 3:
        return None
    scale = math.log if dimension.log else float
    low, high = scale(min(dimension.values)), scale(max(dimension.values))
    share, reach = (scale(best) - low) / (high - low), _EDGE if dimension.is_range else 0.0
    if best == min(tried) or share <= reach:
        return "low"
    return "high" if best == max(tried) or share >= 1 - reach else None


def warnings(tuning: TuningRecord) -> Iterator[Message]:
    for name, arm in tuning.arms.items():
        for one in arm.selections:
            for setting, dimension in arm.space.items():
                tried = [settings[setting] for settings in one.settings]
                if edge := _edge(dimension, tried, best := tried[one.chosen]):
                    what = on_task(setting, one.task)
                    yield message(f"design.edge_{edge}", arm=name, setting=what, value=shown(best))
        if arm.lost:
            yield message("design.lost", arm=name, lost=arm.lost, runs=arm.runs)


def on_task(words: Message | str, task: str) -> Message | str:
    return message("report.aside", text=words, aside=task) if task else words


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _heads(*names: str) -> list[Cell]:
    return [message("report.head_arm"), *(message(f"design.head_{name}") for name in names)]


def budgets_table(findings: Scored, tuning: TuningRecord) -> Table:
    rows: list[list[Cell]] = [
        [
            wording.arm(findings, name),
            *(f"{n:,}" for n in (arm.trials, arm.runs + arm.earlier_runs, arm.lost)),
            numerals.duration(arm.seconds),
        ]
        for name, arm in tuning.arms.items()
    ]
    rows += [
        [
            on_task(wording.arm(findings, name), one.study),
            f"{one.trials:,}",
            f"{one.runs:,}",
            "–",
            "–",
        ]
        for name, one in tuning.inherited.items()
    ]
    rows += [[wording.arm(findings, name), "0", "0", "–", "–"] for name in tuning.untuned]
    head = _heads("trials", "runs", "lost", "time")
    return Table(head, rows, "lrrrr", caption=message("design.table_budgets"))


def choices_table(findings: Scored, tuning: TuningRecord) -> Table:
    rows: list[list[Cell]] = [
        [
            on_task(wording.arm(findings, name), one.task),
            setting,
            dimension.words,
            shown(one.settings[one.chosen][setting]),
        ]
        for name, arm in tuning.arms.items()
        for one in arm.selections
        for setting, dimension in arm.space.items()
    ]
    head = _heads("setting", "space", "chosen")
    return Table(head, rows, "lllr", caption=message("design.table_choices"))


def choices(findings: Scored, tuning: TuningRecord) -> Iterator[Message]:
    """Yield a line for each arm, with its chosen settings and its budget."""
    for name, arm in tuning.arms.items():
        for one in arm.selections:
            chosen = one.settings[one.chosen]
            yield message(
                "design.choice",
                who=on_task(wording.quoted_arm(findings, name), one.task),
                settings=", ".join(f"{key} = {shown(chosen[key])}" for key in arm.space),
                trials=arm.trials,
            )
    for name, search in tuning.inherited.items():
        who = wording.quoted_arm(findings, name)
        yield message("design.earlier_choice", who=who, study=search.study, trials=search.trials)


def method(findings: Scored, tuning: TuningRecord) -> Message:
    """How the settings were chosen, fit for a paper."""
    per_task = any(one.task for arm in tuning.arms.values() for one in arm.selections)
    by_trials: dict[int, list[Message]] = {}
    for name, arm in tuning.arms.items():
        by_trials.setdefault(arm.trials, []).append(wording.quoted_arm(findings, name))
    untuned = phrases.listed(wording.quoted_arm(findings, name) for name in tuning.untuned)
    return phrases.sentences(
        message(
            "design.method",
            trials=phrases.listed(
                message("design.trials_of", n=n, arms=phrases.listed(arms))
                for n, arms in by_trials.items()
            ),
            seeds=phrases.count(len(tuning.seeds), "seed"),
            metric=wording.metric(findings, tuning.metric),
        ),
        message("design.method_per_task") if per_task else None,
        *(
            message("design.method_replaced", arm=wording.quoted_arm(findings, name), n=n)
            for name, arm in tuning.arms.items()
            if (n := arm.earlier_runs)
        ),
        *inherited(findings, tuning.inherited),
        message("design.method_untuned", arms=untuned) if tuning.untuned else None,
    )


def inherited(findings: Scored, searches: Mapping[str, EarlierSearch]) -> Iterator[Message]:
    """Say, fit for a paper, which arms have the settings that an earlier study chose."""
    alike: dict[EarlierSearch, list[Message]] = {}
    for name, search in searches.items():
        alike.setdefault(search, []).append(wording.quoted_arm(findings, name))
    for search, arms in alike.items():
        counts = {"trials": search.trials, "runs": search.runs}
        yield message(
            "design.method_earlier", arms=phrases.listed(arms), study=search.study, **counts
        )
