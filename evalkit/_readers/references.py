"""Each task's reference scores, and scores that were already scaled by them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.files import open_table
from evalkit._readers.options import several
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.results import Runs
from evalkit._readers.roles import Roles
from evalkit._readers.saved import STUDY
from evalkit._readers.vocabulary import sounds_normalised

_REFERENCES = Roles(
    {
        "task": ("task", "env", "environment", "env_id", "env_name", "game"),
        "low": ("low", "random"),
        "high": ("high", "human", "expert"),
    },
    required=("task", "low", "high"),
    ranked=("task", "low", "high"),
)
#: Scores that are all nearer to 0 than this share of their references' size look scaled.
_TINY = 0.05
#: More files than this are one program's logs, and not results from different people.
_MOST_FILES = 50


def read_references(path: Path) -> dict[str, tuple[float, float]]:
    """Each task's reference scores, from a table with the columns task, low and high."""
    table = open_table(path, expect=["task", "low", "high"])
    columns = _REFERENCES.assign(table.columns, {}, table.source)
    tasks = table.labels(columns["task"])
    if (repeated := pd.Index(tasks).duplicated()).any():
        raise InputError(f"{table.where(repeated.argmax())}: this task comes twice. Keep one row.")
    lows, highs = table.numbers(columns["low"]), table.numbers(columns["high"])
    return dict(zip(tasks, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))


def unscaled(runs: Runs, references: Mapping[str, tuple[float, float]]) -> Runs:
    """Return the runs with every score raw, so that `references` scale each of them once.

    A file's scores are asked about if their name or their size suggests that they are scaled.
    """
    rows = runs.rows
    low, high = (
        rows["task"].map({t: ends[at] for t, ends in references.items()}).astype(float)
        for at in (0, 1)
    )
    is_tiny = rows["value"].abs() < _TINY * pd.concat([low.abs(), high.abs()], axis=1).max(axis=1)
    by_task = (
        (is_tiny | rows["value"].isna()).groupby([rows["file"], rows["task"]], observed=True).all()
    )
    tiny = by_task.groupby(level=0, observed=True).mean()
    scaled: list[str] = []
    like_scaled = _like_the_others_scaled(rows, (rows["value"] - low) / (high - low))
    for made in runs.choices:
        stated = {
            file: kind
            for kind in ("raw", "scaled")
            for name in several(getattr(made.reading, kind))
            for file in made.files
            if name == made.measure or Path(file).is_relative_to(name) or Path(file).name == name
        }
        scaled += [file for file in stated if stated[file] == "scaled"]
        is_defined = (
            made.measure == "raw_score"
            or made.roles.get("value") == "raw_score"
            or made.files[0].startswith(STUDY)
        )
        left = [] if is_defined else [file for file in made.files if file not in stated]
        if left and sounds_normalised(made.measure):
            raise _is_it_scaled(made.measure, rows[rows["file"].isin(left)])
        for source in made.sources or made.files:
            own = [file for file in left if Path(file).is_relative_to(source)]
            # Earlier releases wrote scaled scores to scores.csv, under the name "value".
            is_ours = Path(source).name == "scores.csv" and made.roles.get("measure") == "metric"
            if own and (is_ours or tiny.reindex(own).min() >= 0.8):
                raise _is_it_scaled(source, rows[rows["file"].isin(own)])
        for file in (file for file in left if file in like_scaled):
            raise _is_it_scaled(file, rows[rows["file"] == file])
    if not scaled:
        return runs
    is_scaled, spread = rows["file"].isin(scaled) & low.notna(), (high - low).abs()
    rows = rows.assign(value=rows["value"].mask(is_scaled, low + rows["value"] * (high - low)))
    if "sd" in rows:
        rows["sd"] = rows["sd"].mask(is_scaled, rows["sd"] * spread)
    return replace(runs, rows=rows)


def _like_the_others_scaled(rows: pd.DataFrame, scaled: pd.Series) -> list[str]:
    """Return the files whose scores, as they are, lie far nearer to the others' scaled ones."""
    if not 1 < rows["file"].nunique() <= _MOST_FILES:
        return []
    medians = (
        rows.assign(scaled=scaled)
        .groupby(["file", "task"], observed=True)[["value", "scaled"]]
        .median()
    )
    found = []
    for file, own in medians.groupby(level=0, observed=True):
        own, others = own.droplevel(0), medians.drop(index=file)["scaled"].groupby("task").median()
        if 3 * (own["value"] - others).abs().mean() < (own["scaled"] - others).abs().mean():
            found.append(str(file))
    return found


def _is_it_scaled(name: str, rows: pd.DataFrame) -> Question:
    return Question(
        f'"{name}" has scores such as {examples_of(rows["value"][-5:])}. They may be normalised '
        "already, and --references would then normalise them twice. Are they?",
        [
            Answer(f'"{name}" is already normalised by these references', {"scaled": name}),
            Answer(f'"{name}" has raw scores', {"raw": name}),
        ],
    )
