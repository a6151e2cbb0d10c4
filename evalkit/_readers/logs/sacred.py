"""What Sacred's FileStorageObserver writes: a numbered folder for each run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.records import read_object


def _sacred(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """The scalars of `log_scalar` and of PyMARL; and as "result", what the run returned."""
    run, history, series = read_object(files[0]), LoggedValues(), dict[str, Any]()
    if (file := files[0].with_name("info.json")).is_file():
        info = read_object(file)  # PyMARL keeps the steps of KEY in KEY_T.
        series |= {
            k: (file, {"steps": info[f"{k}_T"], "values": info[k]})
            for k in info
            if f"{k}_T" in info
        }
    if (file := files[0].with_name("metrics.json")).is_file():
        series |= {name: (file, points) for name, points in read_object(file).items()}
    for name, (logged, points) in series.items():
        try:
            for step, value in zip(points["steps"], points["values"], strict=True):
                history.add(name, _number(step), _number(value))
        except (KeyError, TypeError, ValueError, OverflowError):
            if logged.name == "info.json":  # It may hold anything, such as pickled tensors.
                history.purge(-math.inf, [name])
                continue
            raise InputError(
                f'{logged}: "{name}" must have as many "values" as "steps", all of them numbers.'
            ) from None
    if run.get("result") is not None and ("result" in measures or history.rows().empty):
        with suppress(KeyError, TypeError, ValueError):  # It may be anything.
            history.add("result", 0, _number(run["result"]))
    experiment = run.get("experiment")
    settings = {
        "config": read_object(files[0].with_name("config.json")),
        "experiment": experiment.get("name") if isinstance(experiment, dict) else None,
        "status": run.get("status"),
    }
    yield Log(history.latest(), settings=settings)


def _number(value: object) -> float:
    """jsonpickle writes a NumPy scalar as an object."""
    return float(value["value"] if isinstance(value, dict) else value)  # type: ignore[arg-type]


SACRED = LogFormat(
    patterns=("run.json",),
    recognises=lambda file: file.with_name("config.json").is_file(),
    read=_sacred,
    one_run=False,
)
