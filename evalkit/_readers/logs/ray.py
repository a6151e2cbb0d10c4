"""Ray Tune's trial folders, RLlib's among them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalkit._errors import InputError
from evalkit._readers.curves import LoggedValues
from evalkit._readers.delimited import read_text
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.nested import flat
from evalkit._readers.records import json_records, read_object

_AXES = ("num_env_steps_sampled_lifetime", "timesteps_total", "training_iteration")
#: Tune adds these to every result. They are measures only when asked for.
_BOOKKEEPING = (
    *_AXES,
    *("done", "should_checkpoint", "timestamp", "pid", "episodes_total", "time_total_s"),
    *(
        "time_this_iter_s",
        "time_since_restore",
        "iterations_since_restore",
        "timesteps_since_restore",
    ),
)


def _ray(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """result.json, as progress.csv lacks whatever the first result did not have."""
    history, results = LoggedValues(), json_records(read_text(files[0]), files[0])
    axis = next(
        (key for key in _AXES if results and all(r.get(key) for _, r in results)), _AXES[-1]
    )
    for line, result in results:
        if not isinstance(step := result.get(axis), int | float):
            raise InputError(f'{files[0]}:{line}: the result has no "{axis}", which Tune writes.')
        for name, value in flat(result | {"config": {}}, "/").items():
            value = math.nan if value == "null" else value  # How Tune writes a NumPy NaN.
            if isinstance(value, int | float) and (name not in _BOOKKEEPING or name in measures):
                history.add(name, int(step), value)
    settings = {"config": read_object(files[0].with_name("params.json"))}
    yield Log(history.latest(), settings=settings)


RAY = LogFormat(
    patterns=("result.json",),
    recognises=lambda file: file.with_name("params.json").is_file(),
    read=_ray,
    one_run=False,
)
