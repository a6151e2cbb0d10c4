"""The sentence that opens every result: what was read, from where, and what was left aside."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from evalkit._readers.column_roles import IN
from evalkit._readers.layouts import Part
from evalkit._readers.names import without_numbers
from evalkit._readers.results import RUN
from evalkit._readers.vocabulary import POSITION
from evalkit._text import Message, message
from evalkit._text.printing import listed


def what_was_read(
    rows: pd.DataFrame, starts: np.ndarray, parts: Sequence[Part], identity: str, unit: str | None
) -> Message:
    """`starts` has the first row of each curve."""
    runs = rows.iloc[starts].drop_duplicates(RUN)
    counts = {
        "arms": [runs["arm"].nunique()],
        "runs" if identity == "position" else "seeds": runs.groupby(
            ["arm", "task"], observed=True
        ).size(),
        "tasks": [runs["task"].nunique()] if (runs["task"] != "").any() else [],
        "steps": np.diff(starts, append=len(rows)) if unit else [],
    }
    sizes = [_count(what, min(found), max(found)) for what, found in counts.items() if len(found)]
    clauses = [reduce(lambda a, b: message("reading.times", first=a, second=b), sizes)]
    for role in ("arm", "seed", "task", "step")[: 4 if unit else 3]:
        origin = next(filter(None, (_origin(part, role) for part in parts)), role)
        if origin != role:
            clauses.append(
                message("reading.from", role=message(f"reading.role_{role}"), origin=origin)
            )
    values = [p.roles["value"] for p in parts if "value" in p.roles and "measure" not in p.roles]
    measures = [name for name in values if IN not in name] or rows["measure"].cat.categories
    if {*measures} != {"score"}:
        clauses.append(message("reading.scores", names=listed([*dict.fromkeys(measures)])))
    rests = dict.fromkeys(part.name.rest for part in parts)
    unused = [name for part in parts for name in (*part.unused, *part.other_measures)]
    if unused := [
        *dict.fromkeys(
            [*unused, *filter(None, rests if len({*map(without_numbers, rests)}) > 1 else ())]
        )
    ]:
        clauses.append(message("reading.unused", names=listed(unused)))
    return message(
        "reading.read",
        what=reduce(lambda a, b: message("reading.then", first=a, second=b), clauses),
    )


def _count(what: str, least: int, most: int) -> Message:
    count = f"{least:,}" if least == most else f"{least:,}–{most:,}"
    return message(f"reading.count_{what[:-1] if most == 1 else what}", count=count)


def _origin(part: Part, role: str) -> Message | str | None:
    column = part.roles.get(role)
    if column == POSITION and role == "seed":
        return None
    if column is not None:
        return (
            message("reading.position") if column.startswith(POSITION) else column.split(IN, 1)[-1]
        )
    if role == "arm" and part.is_wide:
        return message("reading.headers")
    if getattr(part.name, role, None) is not None:
        return message("reading.path")
    if role == "seed" and part.has_restarts:
        return message("reading.restarts")
    return None
