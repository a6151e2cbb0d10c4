"""The scalars of TensorBoard's event files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.curves import LoggedValues, mean_by
from evalkit._readers.formats import Log, LogFormat


def _tensorboard(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """Values that one file gives for one step are averaged. A restart drops the dead run's."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("Reading TensorBoard logs needs it: pip install tensorboard") from None

    def began(file: Path) -> float:
        first: Any = next(EventFileLoader(str(file)).Load(), None)
        return first.wall_time if first else 0.0

    histories: dict[str, LoggedValues] = defaultdict(LoggedValues)
    for file in sorted(files, key=began) if len(files) > 1 else files:
        history = histories[str(file.parent)]
        history.reopen()
        for event in EventFileLoader(str(file)).Load():
            # What a writer's purge_step leaves.
            if (
                event.HasField("session_log")
                and event.session_log.status == event.session_log.START
            ):
                history.purge(event.step)
            for entry in event.summary.value:
                if not entry.tensor.tensor_shape.dim and entry.HasField("tensor"):
                    value = make_ndarray(entry.tensor)
                    if value.dtype.kind in "biuf":
                        history.add(entry.tag, event.step, float(value))
    keys = ["step", "measure"]
    rows = pd.concat(mean_by(h.rows(), keys).assign(folder=f) for f, h in histories.items())
    if len(clash := rows[rows.duplicated(keys, keep=False)]):
        raise InputError(
            f'{quoted(clash["folder"].unique())} each log "{clash["measure"].iloc[0]}" at the same '
            "steps, so they are different runs. Name the one folder that holds this run's."
        )
    restarts = {tag: step for one in histories.values() for tag, step in one.restarts.items()}
    yield Log(rows, restarts=restarts)


TENSORBOARD = LogFormat(patterns=("*tfevents*",), read=_tensorboard, several_files=True)
