"""Rows that give a mean, a spread and a number of runs, as papers do."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._readers.layouts import Layout
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.roles import leaf
from evalkit._readers.tables import MEAN_AND_SPREAD

SPREAD = "spread"


def published_means(layout: Layout, columns: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Return the "sd" and "n" of each row, if the scores in `columns` are means over runs."""
    table, roles = layout.table, layout.roles
    if table.has_spreads(column := columns[0]):
        cells = [MEAN_AND_SPREAD.fullmatch(text) for text in table.texts(column)]
        if not all(cells):
            raise InputError(
                f"{table.where(cells.index(None))}: this score has no spread, and others have. "
                "Give published means and per-seed scores in separate files."
            )
        given = [role for role in ("sd", "se") if SPREAD in layout.wanted.given.get(role, ())]
        if not given:
            raise Question(
                f"{table.source}: the scores are summaries of runs, such as "
                f"{examples_of(table.sample(column), 2)}. What follows each mean? If it is a "
                "confidence interval, convert it to one of these, or give the per-seed scores.",
                [
                    Answer("the spread is a standard deviation", {"columns": {"sd": SPREAD}}),
                    Answer("the spread is a standard error", {"columns": {"se": SPREAD}}),
                ],
            )
        halves = {
            name: np.array([cell[at] for cell in cells if cell], object)
            for name, at in ((column, 1), (SPREAD, 2))
        }
        layout.table = table = table.adding(halves)
        roles[given[0]], layout.reasons[given[0]] = SPREAD, "given"
        layout.used.add(SPREAD)
    if not (spread := roles.get("sd") or roles.get("se")):
        return {}
    name = leaf(next(iter(layout.measures)))
    if re.search("median|iqm|best|max", name):
        raise InputError(
            f'{table.source}: "{name}" is not a mean, and only means can be compared from their '
            "spreads. Give the means, or the per-seed scores."
        )
    owner = re.sub(r"_?(std_?(err(or)?|dev)?|stdv|sem?|sd)_?", "", leaf(spread))
    if layout.reasons["sd" if "sd" in roles else "se"] == "name" and owner not in name:
        raise InputError(
            f'{table.source}: the rows look like published means, but "{spread}" is not the spread '
            f'of "{name}". Name the column that is, with --sd-column or --se-column.'
        )
    if "n" not in roles:
        raise InputError(
            f"{table.source}: each row has a mean and a spread, so it is a summary and not a run. "
            "Say how many runs are behind each, with --n-column or as in --constant n=5. "
            f"If each row is one run, give --ignore {spread}."
        )
    spreads, counts = table.numbers(spread), table.numbers(roles["n"])
    is_sound = (spreads >= 0) & np.isfinite(spreads) & (counts >= 2) & (counts % 1 == 0)
    # A row with neither is a run.
    if (wrong := ~is_sound & ~(np.isnan(spreads) & np.isnan(counts))).any():
        raise InputError(
            f"{table.where(wrong.argmax())}: a published mean needs a spread of 0 or more, and a "
            "whole number of runs, 2 or more. Correct the row."
        )
    return {"sd": spreads if "sd" in roles else spreads * np.sqrt(counts), "n": counts}
