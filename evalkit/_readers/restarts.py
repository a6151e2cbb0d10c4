"""Curves whose steps go back. A curve has a new *part* from each place where they do."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._readers.options import Restarts
from evalkit._readers.questions import Answer, Question

_MEANINGS: dict[Restarts, str] = {
    "runs": "each is a run of its own",
    "replace": "training went back to a checkpoint, so the later values replace the earlier",
    "continue": "training went on with its counter reset, so the later steps are added on",
    "first": "the later values are not this run's, so they are left out",
    "sort": "the rows are only out of order",
}


def parts_of(steps: Sequence[float], reopened: Collection[int] = ()) -> NDArray[np.int64]:
    """Number the parts of one curve. `reopened` has the positions where a new process took over."""
    parts, start, seen = np.zeros(len(steps), np.int64), 0, set[float]()
    for at, step in enumerate(steps):
        if at and step < steps[at - 1]:
            # Parallel workers log a little out of order, which starts no part.
            is_far = at - start >= 5 and step < steps[(start + at) // 2]
            parts[at] = is_far or step in seen or at in reopened
        elif at in reopened:
            parts[at] = at and step == steps[at - 1]
        if parts[at]:
            start, seen = at, set()
        seen.add(step)
    return parts.cumsum()


def overlaps(curve: pd.DataFrame) -> bool:
    """Whether some parts cover the same steps. If none do, they are only out of order."""
    spans = curve.groupby("part")["step"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"].to_numpy()[1:] <= spans["max"].to_numpy()[:-1]).any())


def one_part(curve: pd.DataFrame, how: Restarts) -> pd.DataFrame:
    """Return a curve's rows as one part. They have a `step` and a `part`, in the order logged."""
    parts = [own for _, own in curve.groupby("part")]
    whole = parts[0]
    for later in () if how == "first" else parts[1:]:
        steps = later["step"]
        if how == "continue":
            # A count of epochs from 0 has done one more than it says.
            is_count = steps.iloc[:2].tolist() == [0, 1]
            steps = steps + whole["step"].max() + is_count
        earlier = whole if how == "sort" else whole[whole["step"] < steps.min()]
        whole = pd.concat([earlier, later.assign(step=steps)])
    return whole


def describe_restart(curve: pd.DataFrame) -> str:
    """Say where a curve's second part begins."""
    at = int(np.argmax(curve["part"] > 0))
    last, step = curve["step"].iloc[at - 1 : at + 1]
    return (
        f"the steps go back from {last:,} to {step:,}"
        if step < last
        else f"step {step:,} comes again"
    )


def what_happened(place: str, curve: pd.DataFrame, *, has_seed: bool = True) -> Question:
    """Return the question of why a curve has several parts."""
    is_open = {"runs": not has_seed, "sort": not curve["step"].duplicated().any()}
    return Question(
        f"{place}: {describe_restart(curve)}. What happened there? If several runs were logged "
        "under one seed, give each a seed or a folder of its own.",
        [
            Answer(meaning, {"restarts": how})
            for how, meaning in _MEANINGS.items()
            if is_open.get(how, True)
        ],
    )
