"""From results with a row for each item to runs, with no item left out unasked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalkit._analysis.items import Items, absent_tries, completed, numbered, reduce_items
from evalkit._analysis.metric import checked_bounds, checked_reduction
from evalkit._errors import InputError
from evalkit._readers.questions import Answer, Question
from evalkit._readers.results import Runs, describe_run, place_of
from evalkit._text import message


def by_run(runs: Runs, arguments: Mapping[str, Any]) -> tuple[Runs, Items | None]:
    """Return each run's mean over its items, and the items' own scores if there are any."""
    if "item" not in runs.rows:
        if arguments["repeats"]:
            raise InputError("--repeats is for a row for each item. Name them with --item-column.")
        return runs, None
    runs = _with_every_item(runs, arguments)
    values, bounds = runs.rows["value"], checked_bounds(arguments["bounds"])
    for _, row in runs.rows[~values.between(*bounds or (-np.inf, np.inf))].head(1).iterrows():
        raise InputError(
            f"{place_of(row)}: {row['value']:g} is outside the bounds, {bounds}. They must hold "
            "every possible score of one item."
        )
    curves, items = reduce_items(runs.rows, checked_reduction(arguments["repeats"] or "mean"))
    if (
        curves.groupby(["arm", "task"])["seed"].nunique().max() == 1
    ):  # Given models need no pairing.
        curves, items = curves.assign(seed=0), replace(items, rows=items.rows.assign(seed=0))
        runs = replace(runs, pairable=True, real_seeds=False)
    return replace(runs, rows=curves), items


def _with_every_item(runs: Runs, arguments: Mapping[str, Any]) -> Runs:
    """Settle the items that some run lacks or has no score for, as the user says."""
    rows, worst = runs.rows, arguments["worst"]
    absent, has_value = absent_tries(rows), np.isfinite(rows["value"].to_numpy())
    if absent.empty and has_value.all():
        return runs
    both = numbered(pd.concat([rows, absent]), ["task", "item"])
    item, size = both[: len(rows)], both.max() + 1
    is_partial = np.bincount(both[len(rows) :], minlength=size) > 0
    is_open = is_partial | (np.bincount(item, ~has_value) > 0)
    if len(np.unique(both[len(rows) :][absent["is_untried"].to_numpy()])) == size:
        raise InputError(
            f"{runs.source or 'The results'}: no item is in every run, so they cannot be paired. "
            "Evaluate all arms on the same items. If they are the same but for their wording, name "
            "a column that identifies them with --item-column."
        )
    count = f"{int(is_open.sum()):,}"
    if arguments["drop_unpaired"]:
        note = message("scopes.items_dropped", count=count, of=f"{size:,}")
        if is_open.all():
            raise InputError("Every item lacks a score in some run. Give --worst in its place.")
        return replace(runs, rows=rows[~is_open[item]], notes=(*runs.notes, note))
    if worst is not None:
        note = message("scopes.items_as_worst", count=count, worst=f"{worst:g}")
        return replace(runs, rows=completed(rows, worst), notes=(*runs.notes, note))
    first = (rows[~has_value] if not has_value.all() else absent).iloc[0]
    scored = rows["value"][has_value]
    least = float(scored.max() if arguments["better"] == "lower" else scored.min())
    raise Question(
        f'{first["file"]}: {describe_run(first)} lacks a score for the item "{first["item"]}". '
        f"In all, {count} of the {size:,} items errored or are missing in some run. An arm that "
        "fails on hard items would be flattered by leaving them out.",
        [
            Answer("they count as the worst score that any item has", {"worst": least}),
            Answer("leave those items out of every arm", {"drop_unpaired": True}),
        ],
    )
