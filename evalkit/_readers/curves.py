"""Rows of step, measure and value, whichever file they came from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd
from numpy.typing import ArrayLike


def mean_by(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean value of each group. Unlike pandas' own, it keeps a NaN, which marks divergence."""
    marked = rows.assign(nan=rows["value"].isna()).groupby(keys, observed=True)
    return marked["value"].mean().mask(marked["nan"].any()).reset_index()


def long_rows(steps: ArrayLike, measures: Mapping[str, ArrayLike]) -> pd.DataFrame:
    parts = [pd.DataFrame({"step": steps, "measure": k, "value": v}) for k, v in measures.items()]
    return pd.concat(parts, ignore_index=True)


class LoggedValues:
    """One run's values in the order that they were logged, without those that a restart undid."""

    def __init__(self) -> None:
        self._points: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self._seen: dict[str, set[float]] = defaultdict(set)
        self._reopened: set[str] = set()
        #: Where each measure's steps went back to, when nothing said that they would.
        self.restarts: dict[str, float] = {}

    def reopen(self) -> None:
        """A new process takes over the log."""
        self._reopened = set(self._points)

    def purge(self, step: float, measures: Iterable[str] = ()) -> None:
        """Drop the values from `step` on."""
        for measure in measures or self._points:
            self._points[measure] = [point for point in self._points[measure] if point[0] < step]
            self._seen[measure] = {earlier for earlier, _ in self._points[measure]}

    def add(self, measure: str, step: float, value: float) -> None:
        points, is_first = self._points[measure], measure in self._reopened
        self._reopened.discard(measure)
        # Parallel workers log a little out of order, which is no restart.
        if points and (step < points[-1][0] or (is_first and step == points[-1][0])):
            is_far = len(points) >= 5 and step < points[len(points) // 2][0]
            if is_first or is_far or step in self._seen[measure]:
                self.restarts.setdefault(measure, step)
                self.purge(step, [measure])
        self._points[measure].append((step, value))
        self._seen[measure].add(step)

    def rows(self) -> pd.DataFrame:
        points = [(s, name, v) for name, points in self._points.items() for s, v in points]
        return pd.DataFrame(points, columns=["step", "measure", "value"]).astype({"value": float})

    def latest(self) -> pd.DataFrame:
        """The rows, with the last value where a step has several."""
        return self.rows().drop_duplicates(["step", "measure"], keep="last")
