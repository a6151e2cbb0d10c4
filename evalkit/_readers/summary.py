"""What was read, from where, and what was left aside."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from evalkit._readers.layouts import LOG, Layout
from evalkit._readers.names import only_count
from evalkit._readers.results import RUN, Choices
from evalkit._readers.roles import matching
from evalkit._readers.vocabulary import ITEM_ROLES, POSITION, ROLES, is_index
from evalkit._text import Message, message
from evalkit._text.printing import listed


def choices_made(layout: Layout) -> Choices:
    roles = layout.roles | (
        {} if "value" in layout.roles else {"value": next(iter(layout.measures))}
    )
    return Choices(
        sources=tuple(layout.sources),
        files=tuple(layout.table.files.categories),
        roles={role: roles[role] for role in ROLES if role in roles},
        reasons={role: layout.reasons[role] for role in roles},
        examples={role: layout.table.sample(column) for role, column in roles.items()},
        measure=next(iter(layout.measures)),
        reading=layout.wanted,
        unused=(*(c for c in layout.free if _is_worth_naming(layout, c)), *layout.other_measures),
    )


def _is_worth_naming(layout: Layout, column: str) -> bool:
    """Whether an unused column says more than the roles do, as a file named by its arm does not."""
    if column not in layout.name_parts:
        return not is_index(column) and column != LOG
    names = layout.table.coded(column).categories
    arms = layout.table.coded(layout.roles["arm"]).categories if "arm" in layout.roles else []
    return not (only_count(names) or len(matching(names, arms)) == len(names))


def what_was_read(
    rows: pd.DataFrame,
    starts: np.ndarray,
    layouts: Sequence[Layout],
    identity: str,
    unit: str | None,
) -> Message:
    """Return the sentence that opens every result. `starts` has the first row of each curve."""
    runs = rows.iloc[starts].drop_duplicates(RUN)
    sizes = runs["n"].fillna(1) if "n" in runs else pd.Series(1, runs.index)
    swept = {name: own for layout in layouts for name, own in layout.swept.items()}
    counts = {
        "arms": [len({arm for arm, _ in swept.values()}) or runs["arm"].nunique()],
        "settings": Counter(arm for arm, _ in swept.values()).values(),
        "runs" if identity == "position" else "seeds": sizes.groupby(
            [runs["arm"], runs["task"]], observed=True
        ).sum(),
        "tasks": [runs["task"].nunique()] if (runs["task"] != "").any() else [],
        "steps": np.diff(starts, append=len(rows)) if unit else [],
    }
    if "item" in layouts[0].roles:
        counts["steps"] = [rows["step"].nunique()] if unit else []
        counts["items"] = rows.groupby("task", observed=True)["item"].nunique()
        counts["repeats"] = [rows["repeat"].nunique()] if "repeat" in layouts[0].roles else []
    words = [_count(what, int(min(own)), int(max(own))) for what, own in counts.items() if len(own)]
    clauses = [reduce(lambda a, b: message("reading.times", first=a, second=b), words)]
    made = [*map(choices_made, layouts)]
    for role in ("arm", "seed", "task", "step", *ITEM_ROLES):
        origins = list(dict.fromkeys(one.roles[role] for one in made if role in one.roles))
        if origins not in ([], [role]) and (role, origins) != ("seed", [POSITION]):
            origin = listed([name.removeprefix(f"{role} in ") for name in origins])
            clauses.append(
                message("reading.from", role=message(f"reading.role_{role}"), origin=origin)
            )
    measures = [
        own.measure
        for own, x in zip(made, layouts, strict=True)
        if not x.is_wide or "measure" in x.roles
    ]
    if {*measures} - {"score"}:
        clauses.append(message("reading.scores", names=listed([*dict.fromkeys(measures)])))
    if unused := [*dict.fromkeys(name for one in made for name in one.unused)]:
        clauses.append(message("reading.unused", names=listed(unused)))
    what = reduce(lambda a, b: message("reading.then", first=a, second=b), clauses)
    return message("reading.read", what=what)


def _count(what: str, least: int, most: int) -> Message:
    count = f"{least:,}" if least == most else f"{least:,}–{most:,}"
    return message(f"reading.count_{what[:-1] if most == 1 else what}", count=count)
