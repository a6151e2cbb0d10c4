"""MLflow's local stores, a folder or an SQLite file, read without MLflow.

Its own client would migrate a store of an older release in place.
"""

import math
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.delimited import read_text
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.settings import read_yaml

_STATUSES = {"1": "RUNNING", "2": "SCHEDULED", "3": "FINISHED", "4": "FAILED", "5": "KILLED"}


class _Run(NamedTuple):
    id: str
    experiment: str
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    #: The time, the step, the name and the value of each metric that was logged.
    points: list[tuple[int, int, str, float]]


def _mlflow(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """The runs of an SQLite store, or of the experiment that a meta.yaml describes."""
    try:
        runs = [*(_in_folder if files[0].name == "meta.yaml" else _in_database)(files[0])]
    except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{files[0]}: this is not a whole MLflow store ({error}).") from None
    parents = {run.tags.get("mlflow.parentRunId") for run in runs}
    for run in (run for run in runs if run.id not in parents):
        history = LoggedValues()
        for _, step, name, value in sorted(run.points, key=lambda point: point[:2]):
            history.add(name, step, value)
        settings = {
            "params": run.params,
            "tags": {key: text for key, text in run.tags.items() if not key.startswith("mlflow.")},
            "run_name": run.tags.get("mlflow.runName"),
            "experiment": run.experiment,
            "status": run.status,
        }
        yield Log(history.latest(), settings=settings, name=run.id)


def _in_database(file: Path) -> Iterator[_Run]:
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as store:
        points = defaultdict(list)
        query = "SELECT run_uuid, timestamp, step, key, value, is_nan FROM metrics"
        for id, time, step, name, value, is_nan in store.execute(query):
            # The store keeps an infinity as the largest float.
            value = value * math.inf if abs(value) >= sys.float_info.max else value
            points[id].append((time, step, name, math.nan if is_nan else value))
        params, tags = (defaultdict[str, dict[str, str]](dict) for _ in range(2))
        for table, found in (("params", params), ("tags", tags)):
            for id, key, value in store.execute(f"SELECT run_uuid, key, value FROM {table}"):
                found[id][key] = value
        for id, experiment, status in store.execute(
            "SELECT r.run_uuid, e.name, r.status FROM runs r"
            " JOIN experiments e USING (experiment_id)"
            " WHERE r.lifecycle_stage = 'active' AND e.lifecycle_stage = 'active'"
            " ORDER BY r.start_time"
        ):
            yield _Run(id, experiment, status, params[id], tags[id], points[id])


def _in_folder(file: Path) -> Iterator[_Run]:
    experiment = read_yaml(file)
    for folder in sorted(params.parent for params in file.parent.glob("*/params")):
        meta = read_yaml(folder / "meta.yaml")
        if "deleted" in (meta["lifecycle_stage"], experiment["lifecycle_stage"]):
            continue
        points = [
            (int(time), int(step), name, float(value))
            for name, text in _texts(folder / "metrics").items()
            for time, value, step, *_ in map(str.split, text.splitlines())
        ]
        status = _STATUSES.get(meta["status"], meta["status"])
        params, tags = _texts(folder / "params"), _texts(folder / "tags")
        yield _Run(folder.name, experiment["name"], status, params, tags, points)


def _texts(folder: Path) -> dict[str, str]:
    """Return each file's text by its path in the folder, which is a key such as "eval/return"."""
    files = (file for file in sorted(folder.rglob("[!.]*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): read_text(file) for file in files}


def _is_store(file: Path) -> bool:
    """Runs and models have a meta.yaml too, as many other programs do."""
    runs = file.parent.glob("*/params")
    return file.name != "meta.yaml" or any(run.with_name("meta.yaml").is_file() for run in runs)


MLFLOW = LogFormat(
    patterns=("mlflow.db", "mlruns.db", "meta.yaml"),
    recognises=_is_store,
    read=_mlflow,
    one_run=False,
)
