"""A user's results as one long table: the reading half of `compare`, `benchmark` and `power`."""

from typing import Any

import pandas as pd

from evalkit._readers.grids import on_one_grid
from evalkit._readers.options import Reading
from evalkit._readers.results import CURVE
from evalkit._readers.sources import Source, read_results


def load(source: Source, *, arms: str | list[str] | None = None, **reading: Any) -> pd.DataFrame:
    """Read results as `compare` does, and return them as a long table.

    Parameters
    ----------
    source
        A file, a folder or a list of them; a DataFrame; or rliable's dict of runs × tasks arrays.
    arms
        The arms to read. By default, all of them.
    **reading
        The options below, which `compare`, `benchmark` and `power` take too.
    measure : str
        Which measure to read. By default, the only one, or the one that is named like a return.
    columns : dict
        The column that has a role, as in ``{"seed": "rng"}``. The roles are arm, seed, task, step,
        game, measure and value.
    pattern : str or list of str
        Which files to read, and what their paths say, as in ``"{arm}/{task}_{seed}.csv"``. A
        pattern that fits no path is for the names of columns or of runs.
    where : dict
        Keep only the rows or runs with these settings, as in ``{"lr": 0.001}``.
    ignore : str or list of str
        Columns that say nothing about what a run is.
    every : int
        Put the runs on one grid, with a checkpoint every so many steps.
    rule : str
        The value of a window of that grid: its ``"mean"``, its ``"last"``, or the one at the
        ``"exact"`` step.
    format : str
        Which logs to read in a folder.
    sheet : str
        Which sheet of a workbook to read.
    decimal : str
        ``"point"`` or ``"comma"``, where the numbers do not show it.

    Returns
    -------
    pandas.DataFrame
        The columns arm, seed, task, step, measure and value. A score that is missing is NaN. Runs
        with no seeds of their own are numbered, and the column is then "run" in place of "seed".
        Results with no tasks or no steps lack that column. ``attrs["notes"]`` says what was read.

    Examples
    --------
    >>> evalkit.load({"a": [1.0, 2.0], "b": [3.0]})
      arm  run measure  value
    0   a    0   score    1.0
    1   a    1   score    2.0
    2   b    0   score    3.0
    """
    options = Reading(**reading)
    runs = read_results(source, options, arms=[arms] if isinstance(arms, str) else arms or ())
    if options.every is not None:
        runs = on_one_grid(runs, options)
    tasks = runs.rows["task"]
    absent = {"task": not tasks.iloc[0] and tasks.eq("").all(), "step": runs.step_unit is None}
    table = runs.rows[[name for name in CURVE if not absent.get(name)]]
    table = table if runs.pairable else table.rename(columns={"seed": "run"})
    table.attrs["notes"] = [str(note) for note in runs.notes]
    return table
