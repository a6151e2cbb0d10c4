"""A user's results as one long table: the reading half of `compare`, `benchmark` and `power`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.grids import on_one_grid
from evalkit._readers.options import Reading, several
from evalkit._readers.questions import examples_of, settle
from evalkit._readers.results import CURVE, NO_STEP, Runs
from evalkit._readers.saved import may_replace, saved_text
from evalkit._readers.sources import Source, StudyRuns, read_results
from evalkit._readers.vocabulary import ITEM_ROLES
from evalkit._text.printing import Block, Paragraph, Printed, listed
from evalkit._text.table import Table

_Path = str | os.PathLike[str]
_REASONS = {
    "given": "you named it",
    "format": "the format defines it",
    "arms": "it holds the arms that you named",
    "name": "its name says so",
    "only": "nothing else could be",
}


def load(
    source: Source,
    *,
    arms: str | Sequence[str] | None = None,
    save: _Path | None = None,
    out: _Path | None = None,
    workspace: _Path = ".",
    **reading: Any,
) -> pd.DataFrame:
    """Read results as `compare` does, and return them as a long table.

    Parameters
    ----------
    source
        A file, a folder, a saved reading, ``"study:NAME"``, a DataFrame, rliable's dict of runs ×
        tasks arrays, or a list of any of them.
    arms
        The arms to read. By default, all of them.
    save
        A TOML file to write every choice to. It is itself a source.
    out
        A Parquet file to write the table to.
    workspace
        The folder in which ``"study:NAME"`` is looked for.
    **reading
        The options below, which `compare`, `benchmark` and `power` take too.
    measure : str
        Which measure to read. By default, the only one that could be a score.
    columns : dict
        The column that has a role, as in ``{"seed": "rng"}``. The roles are arm, seed, task, step,
        game, measure and value, and for published means sd, se and n. Give a list where files
        differ.
    pattern : str or list of str
        Which files to read, and what their paths say, as in ``"{arm}/{task}_{seed}.csv"``. A
        pattern that fits no path is for the names of columns or of runs.
    exclude : str or list of str
        Files to leave out, by name or by a glob such as ``"*_old.csv"``.
    where : dict
        Keep only the rows or runs with these settings, as in ``{"lr": 0.001}``. A list keeps
        each of its values.
    ignore : str or list of str
        Columns that say nothing about what a run is.
    setting : str or list of str
        The columns of a sweep's settings. `compare` and `benchmark` then choose each arm's on half
        of the seeds, and report on the other half.
    header : str or list of str
        The columns of a file that has no header, as in ``"step,value"``.
    constant : dict
        Columns to add, each with one value, as in ``{"arm": "ours"}`` or ``{"n": 5}``.
        ``{"step": "same"}`` sets scores that have no steps beside the other results' curves.
    rename : dict
        New names for arms, tasks and measures, as in ``{"PPO": "ppo"}``.
    step_scale : dict
        What to multiply a column of steps by, as in ``{"step": 4}``.
    scaled, raw : str or list of str
        The sources or measures that the references have already normalised, and that they have not.
    spellings : str
        Whether to ``"join"`` tasks such as dog_run and dog-run, or ``"keep"`` them apart.
    averages : str
        Whether to ``"drop"`` or ``"keep"`` arms and tasks with names such as Gamer Median.
    short_runs : str
        For runs that stop early: ``"drop"`` them, count them as ``"fail"``, or ``"cut"`` the rest.
    restarts : str
        Where a run's steps go back: the later values ``"replace"`` the earlier or ``"continue"``
        them, or only the ``"first"`` count. ``"runs"`` starts a new run there, in a table with no
        seeds, and ``"sort"`` says that the rows are only out of order.
    every : int
        Put the runs on one grid, with a checkpoint every so many steps.
    rule : str
        The value of a window of that grid: its ``"mean"``, its ``"last"``, the one at the
        ``"exact"`` step, or a ``"linear"`` interpolation to that step. The default is the mean,
        or a question if the arms log at such different steps that means would favour one.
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
        ``attrs["roles"]`` has the column that each role came from.

    Raises
    ------
    InputError
        If the results can be read in more than one way. It lists the arguments for each reading.

    Examples
    --------
    >>> evalkit.load({"a": [1.0, 2.0], "b": [3.0]})
      arm  run measure  value
    0   a    0   score    1.0
    1   a    1   score    2.0
    2   b    0   score    3.0
    """
    return inspect(source, arms=arms, save=save, out=out, workspace=workspace, **reading).table


@dataclass(frozen=True, repr=False)
class Loaded(Printed):
    """What the command `load` shows."""

    runs: Runs
    table: pd.DataFrame
    written: tuple[str, ...]

    def _counts(self) -> pd.DataFrame:
        rows = self.runs.rows
        runs = rows.drop_duplicates(["arm", "task", "seed"], keep="last")
        runs = runs.assign(runs=runs["n"].fillna(1) if "n" in runs else 1)
        counts = runs.groupby("arm").agg(tasks=("task", "nunique"), runs=("runs", "sum"))
        return counts.assign(values=rows.groupby("arm").size()).astype(int).reset_index()

    def _text(self) -> Iterator[Block]:
        yield Paragraph(self.runs.notes[0])
        shown = {(*one.roles.items(), one.measure): one for one in reversed(self.runs.choices)}
        for key, made in reversed(shown.items()):
            files = [
                f
                for one in self.runs.choices
                if (*one.roles.items(), one.measure) == key
                for f in one.files
            ]
            rows = [
                [role, column, _REASONS[made.reasons[role]], examples_of(made.examples[role])]
                for role, column in made.roles.items()
            ]
            yield Table(["role", "from", "because", "such as"], rows, caption=listed(files, 2))
        counts = self._counts()
        yield Table([*counts], counts.astype(str).to_numpy().tolist(), "lrrr")
        first = self.table.head(5).map(lambda cell: examples_of([cell]))
        yield Table(
            [*first], first.to_numpy().tolist(), caption=f"The first of {len(self.table):,} rows:"
        )
        yield from map(Paragraph, self.runs.notes[1:])
        yield from (f"Wrote {file}." for file in self.written)

    def to_dict(self) -> dict[str, Any]:
        return {
            "roles": self.table.attrs["roles"],
            "arms": self._counts().to_dict("records"),
            "rows": len(self.table),
            "first_rows": self.table.head(5).to_dict("records"),
            "notes": self.table.attrs["notes"],
            "written": self.written,
        }


def inspect(
    source: Source,
    *,
    arms: str | Sequence[str] | None = None,
    save: _Path | None = None,
    out: _Path | None = None,
    workspace: _Path = ".",
    **reading: Any,
) -> Loaded:
    """Do what `load` does, and return the table with an account of how it was read."""
    for path, suffix in ((save, ".toml"), (out, ".parquet")):
        if path is not None and Path(path).suffix != suffix:
            raise InputError(f"{path}: this file will be {suffix[1:]}. End its name with {suffix}.")
    read = Reader(source, workspace)

    def attempt(options: dict[str, Any]) -> Runs:
        runs = read(Reading(**options), arms=several(arms))
        is_gridded = runs.reading.every is not None or runs.reading.short_runs is not None
        return on_one_grid(runs) if is_gridded else runs

    runs = settle(attempt, reading)
    table = _long_table(runs)
    if save is not None or out is not None:
        _write(runs, table, Path(save) if save else None, Path(out) if out else None)
    return Loaded(runs, table, tuple(os.fspath(path) for path in (save, out) if path is not None))


class Reader:
    """Reads one source in any number of ways, and parses each of its files once."""

    def __init__(self, source: Source, workspace: _Path) -> None:
        self._source, self._workspace, self._parsed = source, workspace, dict[Any, Any]()

    def __call__(self, reading: Reading, **needs: Any) -> Runs:
        return read_results(self._source, reading, study=self._study, parsed=self._parsed, **needs)

    def _study(self, name: str) -> StudyRuns:
        from evalkit._study.source import study_runs

        return study_runs(name, self._workspace)


def _long_table(runs: Runs) -> pd.DataFrame:
    rows = runs.rows
    absent = {
        "task": not rows["task"].iloc[0] and rows["task"].eq("").all(),
        "step": runs.step_unit is None,
    }
    if "item" in rows:
        absent["repeat"], absent["cluster"] = (
            rows["repeat"].eq("").all(),
            rows["cluster"].equals(rows["item"]),
        )
    names = (*CURVE[:-2], *ITEM_ROLES, *CURVE[-2:], "sd", "n")
    table = rows[[name for name in names if name in rows and not absent.get(name)]]
    if runs.settings:
        swept = pd.DataFrame(
            {name: {**own, "arm": arm} for name, (arm, own) in runs.settings.items()}
        ).T
        table = table.assign(**{str(key): table["arm"].map(cells) for key, cells in swept.items()})
    if runs.step_unit and table["step"].min() == NO_STEP:
        table = table.assign(step=table["step"].mask(table["step"] == NO_STEP))
    table = table if runs.pairable else table.rename(columns={"seed": "run"})
    table.attrs["notes"] = [str(note) for note in runs.notes]
    table.attrs["roles"] = [
        {"files": [*made.files], "columns": dict(made.roles), "because": dict(made.reasons)}
        for made in runs.choices
    ]
    return table


def _write(runs: Runs, table: pd.DataFrame, save: Path | None, out: Path | None) -> None:
    from evalkit._store.files import replacing, write_atomically

    if out and any(out.resolve() == Path(f).resolve() for made in runs.choices for f in made.files):
        raise InputError(f"{out} is one of the files that were read. Write to another.")
    if save and not all(made.sources for made in runs.choices):
        raise InputError(
            "A saved reading names files. Write the results that are in memory to one."
        )
    if save and not may_replace(save, runs):
        raise InputError(
            f"{save} exists, and is not a saved reading of these sources. Write to another."
        )
    if save:
        write_atomically(save, saved_text(runs, save.parent))
    if out:
        with replacing(out) as temporary:
            table.to_parquet(temporary, index=False)
