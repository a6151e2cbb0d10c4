"""Whether the arms were trained for equally long, by any column that says so."""

import re
from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from evalkit._readers.layouts import Layout
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.results import describe_run
from evalkit._readers.roles import leaf
from evalkit._readers.vocabulary import BUDGET, EXPERIENCE, counted_by, named_for

#: Arms whose budgets differ by more than this factor are asked about.
_UNEQUAL = 1.05
#: A run with no steps stopped early if it spent less than this share of what is usual.
_SHORT = 0.5


def is_budget(column: str, layout: Layout) -> bool:
    """Beside steps, a count of episodes or updates may rightly differ. Alone, it is the budget."""
    if "step" not in layout.roles or not layout.table.has_numbers(column):
        is_named = named_for("step", [column]) or re.fullmatch(BUDGET, leaf(column))
        return bool(is_named) and "item" not in layout.roles
    return layout.reasons["step"] != "given" and bool(re.fullmatch(EXPERIENCE, leaf(column)))


def about_budgets(ends: pd.DataFrame, cells: Mapping[str, pd.Series]) -> None:
    """Ask if budgets differ. `ends` has each run's last row, and `cells` its budget by column."""
    alike = defaultdict(list)
    for column in cells:
        alike[counted_by(column)].append(column)
    # One file may call total_steps what another calls timesteps.
    for columns in [*([column] for column in cells), *(c for c in alike.values() if c[1:])]:
        texts = pd.DataFrame({column: cells[column].astype(str) for column in columns})
        if (stated := texts != "").sum(axis=1).max() == 1:
            own = ends.assign(text=texts.sum(axis=1))[stated.any(axis=1)]
            for _, runs in own.groupby("task", observed=True):
                if difference := _difference(runs):
                    raise _question(runs["file"].iloc[0], columns, difference)


def _difference(runs: pd.DataFrame) -> str:
    """Say how the budgets of one task's runs differ, if they do."""
    spent = pd.to_numeric(runs["text"], errors="coerce")
    if spent.isna().all():
        held = runs.groupby("arm", observed=True)["text"].agg(frozenset).drop_duplicates()
        each = (f'"{arm}" has {examples_of(sorted(own))}' for arm, own in held.items())
        return "; ".join(each) if len(held) > 1 else ""
    means = spent.groupby(runs["arm"], observed=True).mean()
    if means.max() > _UNEQUAL * means.min() > 0:
        least, most = means.idxmin(), means.idxmax()
        return f'"{least}" ends at {_amount(means[least])} and "{most}" at {_amount(means[most])}'
    if runs["step"].max() <= 0 and spent.min() < _SHORT * spent.median():
        run = describe_run(runs.loc[spent.idxmin()])
        return f"{run} ends at {_amount(spent.min())} and most runs at {_amount(spent.median())}"
    return ""


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _question(source: str, columns: list[str], difference: str) -> Question:
    names = " and ".join(f'"{column}"' for column in columns)
    return Question(
        f"{source}: the runs had different budgets. By {names}, {difference}. A fair comparison "
        "needs the same for all.",
        [
            Answer(f"{names} has the steps", {"columns": {"step": columns}}),
            Answer("they are compared at different budgets", {"ignore": columns}),
        ],
    )
