"""The scalars of TensorBoard's event files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.curves import mean_by
from evalkit._readers.formats import Log, LogFormat


def _tensorboard(files: Sequence[Path]) -> Log:
    """Values that one file gives for one step are averaged. A restart's replace earlier ones."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("Reading TensorBoard logs needs it: pip install tensorboard") from None
    scalars = []
    for file in files:
        began = None
        for event in EventFileLoader(str(file)).Load():
            began = event.wall_time if began is None else began
            for entry in event.summary.value:
                if not entry.tensor.tensor_shape.dim and entry.HasField("tensor"):
                    value = make_ndarray(entry.tensor)
                    if value.dtype.kind in "biuf":
                        scalars.append(
                            (began, str(file.parent), event.step, entry.tag, float(value))
                        )
    keys = ["began", "folder", "step", "measure"]
    rows = mean_by(pd.DataFrame(scalars, columns=[*keys, "value"]).astype({"value": float}), keys)
    rows = rows.drop_duplicates(keys[1:], keep="last")
    if len(clash := rows[rows.duplicated(keys[2:], keep=False)]):
        raise InputError(
            f'{quoted(clash["folder"].unique())} each log "{clash["measure"].iloc[0]}" at the same '
            "steps, so they are different runs. Name the one folder that holds this run's."
        )
    return Log(rows[["step", "measure", "value"]])


TENSORBOARD = LogFormat(patterns=("*tfevents*",), read=_tensorboard, several_files=True)
