"""A sweep's choices and sensitivities, as tables and sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalkit._analysis import wording
from evalkit._analysis.result import Scored
from evalkit._analysis.sweep import FEWEST_SEEDS, Sweep
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.table import Cell, Table


def tables(scored: Scored) -> dict[str, Table]:
    """Return the sweep's tables by name. There are none without a sweep."""
    if scored.sweep is None:
        return {}
    found = {"sweep": _choices(scored, scored.sweep)}
    if any(one.sensitivity for one in scored.sweep.arms.values()):
        found["sensitivity"] = _sensitivities(scored, scored.sweep)
    return found


def notes(sweep: Sweep, better: str | None) -> Iterator[Message]:
    way = phrases.term("way", better or "higher")
    if sweep.is_held_out:
        yield message("sweep.held_out", way=way)
    else:
        yield message("sweep.estimates_only", way=way, fewest=FEWEST_SEEDS)
    if len({one.settings for one in sweep.arms.values()}) > 1:
        budgets = (f"{arm}: {one.settings:,}" for arm, one in sweep.arms.items())
        yield message("sweep.unequal", budgets=phrases.listed(budgets))
    if count := sum(one.incomplete for one in sweep.arms.values()):
        yield message("sweep.incomplete", count=f"{count:,}")


def _written(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def _choices(scored: Scored, sweep: Sweep) -> Table:
    [metric], arms = scored.metrics, sweep.arms.values()
    write = wording.score_format(scored, metric, [one.naive_score for one in arms])
    columns: dict[str, list[Cell]] = {
        "arm": [wording.arm(scored, arm) for arm in sweep.arms],
        "settings": [f"{one.settings:,}" for one in arms],
        "chosen": [_written(one.chosen) if sweep.is_held_out else "" for one in arms],
        "held_out": [
            message("report.aside", text=write(one.score or 0), aside=numerals.span(ends, write))
            if (ends := one.interval) and sweep.is_held_out
            else ""
            for one in arms
        ],
        "naive": [write(one.naive_score) for one in arms],
        "naive_setting": [_written(one.naive_best) for one in arms],
    }
    caption = message(
        "sweep.choices" if sweep.is_held_out else "sweep.naive_only",
        metric=wording.metric(scored, metric),
        level=numerals.level(scored.resampling.alpha),
    )
    heads = ((message(f"sweep.head_{name}"), cells) for name, cells in columns.items())
    return Table.of_columns(heads, caption=caption, keys=1)


def _sensitivities(scored: Scored, sweep: Sweep) -> Table:
    found = {arm: one.sensitivity for arm, one in sweep.arms.items() if one.sensitivity}
    [metric], each = scored.metrics, found.values()
    write = wording.score_format(
        scored, metric, [x for s in each for x in (s.estimate, s.single_score)]
    )
    columns: dict[str, list[Cell]] = {
        "arm": [wording.arm(scored, arm) for arm in found],
        "per_task": [write(one.per_task_score) for one in each],
        "single": [write(one.single_score) for one in each],
        "sensitivity": [write(one.estimate) for one in each],
        "interval": [numerals.span(one.interval, write) if one.interval else "" for one in each],
        "gain": ["" if one.held_out_gain is None else write(one.held_out_gain) for one in each],
    }
    level = numerals.level(scored.resampling.alpha)
    caption = phrases.sentences(
        message("sweep.sensitivity"),
        message("sweep.sensitivity_interval", level=level) if any(columns["gain"]) else None,
    )
    heads = ((message(f"sweep.head_{name}"), cells) for name, cells in columns.items())
    return Table.of_columns(heads, caption=caption, keys=1)
