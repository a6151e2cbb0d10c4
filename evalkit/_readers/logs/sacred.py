"""What Sacred's FileStorageObserver writes: a numbered folder for each run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.records import read_object


def _sacred(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """The scalars of `log_scalar`; and as "result", what the main function returned."""
    run, history = read_object(files[0]), LoggedValues()
    logged = files[0].with_name("metrics.json")
    for name, series in read_object(logged).items() if logged.is_file() else ():
        try:
            for step, value in zip(series["steps"], series["values"], strict=True):
                history.add(name, int(step), _number(value))
        except (KeyError, TypeError, ValueError, OverflowError):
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
    yield Log(history.latest(), settings=settings, restarts=history.restarts)


def _number(value: object) -> float:
    """jsonpickle writes a NumPy scalar as an object."""
    return float(value["value"] if isinstance(value, dict) else value)  # type: ignore[arg-type]


SACRED = LogFormat(
    patterns=("run.json",),
    recognises=lambda file: file.with_name("config.json").is_file(),
    read=_sacred,
    one_run=False,
)
