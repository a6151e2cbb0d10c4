"""Rows of step, measure and value, whichever file they came from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd
from numpy.typing import ArrayLike

from evalkit._readers.restarts import parts_of


def mean_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean value of each group. Unlike pandas' own, it keeps a NaN, which marks divergence."""
    marked = rows.assign(nan=rows["value"].isna()).groupby(keys, observed=True)
    return marked["value"].mean().mask(marked["nan"].any()).reset_index()


def long_rows(steps: ArrayLike, measures: Mapping[str, ArrayLike]) -> pd.DataFrame:
    parts = [pd.DataFrame({"step": steps, "measure": k, "value": v}) for k, v in measures.items()]
    return pd.concat(parts, ignore_index=True)


class LoggedValues:
    """One run's values in the order that they were logged."""

    def __init__(self) -> None:
        self._points: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
        self._process = 0

    def reopen(self) -> None:
        """A new process takes over the log."""
        self._process += 1

    def purge(self, step: float, measures: Iterable[str] = ()) -> None:
        """Drop the values from `step` on."""
        for measure in measures or self._points:
            self._points[measure] = [point for point in self._points[measure] if point[0] < step]

    def add(self, measure: str, step: float, value: float) -> None:
        self._points[measure].append((step, value, self._process))

    def rows(self) -> pd.DataFrame:
        """The rows of a `Log`."""
        rows = []
        for name, points in self._points.items():
            reopened = {at for at in range(1, len(points)) if points[at][2] != points[at - 1][2]}
            parts = parts_of([step for step, _, _ in points], reopened).tolist()
            rows += [(s, name, v, part) for (s, v, _), part in zip(points, parts, strict=True)]
        columns = ["step", "measure", "value", "part"]
        return pd.DataFrame(rows, columns=columns).astype({"value": float})

    def latest(self) -> pd.DataFrame:
        """The rows, with the last value where a step has several in one part."""
        return self.rows().drop_duplicates(["step", "measure", "part"], keep="last")
