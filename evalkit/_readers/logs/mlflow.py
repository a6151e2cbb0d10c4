"""MLflow's local stores, a folder or an SQLite file, through its own client."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.roles import folded, leaf
from evalkit._readers.vocabulary import likely_scores

#: Reading sends nothing anywhere, and MLflow 3 opens a folder only when told that it may.
_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}


@contextmanager
def _environment() -> Iterator[None]:
    unset = [name for name in _ENVIRONMENT if name not in os.environ]
    os.environ.update({name: _ENVIRONMENT[name] for name in unset})
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _is_store(file: Path) -> bool:
    """Runs and models have a meta.yaml too, as many other programs do."""
    runs = file.parent.glob("*/params")
    return file.name != "meta.yaml" or any(run.with_name("meta.yaml").is_file() for run in runs)


def _mlflow(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """The runs of an SQLite store, or of the experiment that a meta.yaml describes."""
    file = files[0].absolute()
    if file.name != "meta.yaml":
        uri, ids = f"sqlite:///file:{quote(file.as_posix())}?mode=ro&uri=true", None
    else:
        uri, ids = file.parents[1].as_uri(), [file.parent.name]
    with _environment():
        try:
            from mlflow import MlflowClient
            from mlflow.exceptions import MlflowException
            from sqlalchemy.exc import SQLAlchemyError
        except ImportError:
            raise InputError(
                "Reading MLflow's store needs MLflow: pip install mlflow-skinny alembic sqlalchemy"
            ) from None
        try:
            logs = list(_runs(MlflowClient(uri), ids, measures))
        except (MlflowException, SQLAlchemyError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{files[0]}: MLflow cannot read this store. {reason}") from None
    yield from logs


def _runs(client: Any, ids: list[str] | None, measures: Sequence[str]) -> Iterator[Log]:
    experiments = map(client.get_experiment, ids) if ids else _pages(client.search_experiments)
    names = {one.experiment_id: one.name for one in experiments}
    runs = sorted(_pages(client.search_runs, list(names)), key=lambda run: run.info.start_time or 0)
    parents = {run.data.tags.get("mlflow.parentRunId") for run in runs}
    asked = {folded(name) for name in measures}
    scores = likely_scores({key for run in runs for key in run.data.metrics})
    for run in (run for run in runs if run.info.run_id not in parents):
        history = LoggedValues()
        for key, last in run.data.metrics.items():
            # A history takes a query, so the other measures are only named.
            if not (asked & {folded(key), leaf(key)} if asked else key in scores):
                history.add(key, 0, last)
                continue
            points = client.get_metric_history(run.info.run_id, key)
            for point in sorted(points, key=lambda point: (point.timestamp, point.step)):
                history.add(key, point.step, point.value)
        settings = {
            "params": run.data.params,
            "tags": {k: v for k, v in run.data.tags.items() if not k.startswith("mlflow.")},
            "run_name": run.info.run_name,
            "experiment": names[run.info.experiment_id],
            "status": run.info.status,
        }
        yield Log(
            history.latest(), settings=settings, name=run.info.run_id, restarts=history.restarts
        )


def _pages(search: Any, *arguments: Any) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(*arguments, page_token=token))
        if not (token := page.token):
            return


MLFLOW = LogFormat(
    patterns=("mlflow.db", "mlruns.db", "meta.yaml"),
    recognises=_is_store,
    read=_mlflow,
    one_run=False,
)
