"""The scalars of TensorBoard's event files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._errors import InputError, quoted
from evalkit._readers.curves import LoggedValues, mean_by
from evalkit._readers.formats import Log, LogFormat

_CLEANRL_EPISODES = "eval/episodic_return"


def _tensorboard(files: Sequence[Path], measures: Sequence[str]) -> Iterator[Log]:
    """Values that one file gives for one step are averaged. A purge drops the dead run's."""
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise InputError("Reading TensorBoard logs needs it: pip install tensorboard") from None

    def began(file: Path) -> float:
        first: Any = next(EventFileLoader(str(file)).Load(), None)
        return first.wall_time if first else 0.0

    histories: dict[str, LoggedValues] = defaultdict(LoggedValues)
    hparams, finals, has_cleanrls_table = dict[str, Any](), dict[str, float](), False
    for file in sorted(files, key=began) if len(files) > 1 else files:
        # A purge has no tag.
        points, has_hparams = list[tuple[str, int, float]](), False
        for event in EventFileLoader(str(file)).Load():
            # What a writer's purge_step leaves.
            if (
                event.HasField("session_log")
                and event.session_log.status == event.session_log.START
            ):
                points.append(("", event.step, 0.0))
            for entry in event.summary.value:
                has_cleanrls_table |= entry.tag == "hyperparameters/text_summary"
                if entry.tag == "_hparams_/session_start_info":
                    start = HParamsPluginData.FromString(entry.metadata.plugin_data.content)
                    values = start.session_start_info.hparams.items()
                    hparams |= {k: _setting(getattr(v, v.WhichOneof("kind"))) for k, v in values}
                    has_hparams = True
                elif (
                    not entry.tag.startswith("_hparams_/")
                    and not entry.tensor.tensor_shape.dim
                    and entry.HasField("tensor")
                ):
                    value = make_ndarray(entry.tensor)
                    if value.dtype.kind in "biuf":
                        points.append((entry.tag, event.step, float(value)))
        # `add_hparams` writes a run's final values to a file of their own, at step 0.
        if has_hparams and not any(step for _, step, _ in points):
            finals |= {tag: number for tag, _, number in points if tag}
            continue
        history = histories[str(file.parent)]
        history.reopen()
        for tag, step, number in points:
            if tag:
                history.add(tag, step, number)
            else:
                history.purge(step)
    logged = {tag for history in histories.values() for tag in history.rows()["measure"].unique()}
    summary = histories[""]
    for tag in finals.keys() - logged:
        summary.add(tag, 0, finals[tag])
    keys = ["step", "measure"]
    rows = pd.concat(
        mean_by(h.rows(), ["part", *keys]).assign(folder=f) for f, h in histories.items()
    )
    steps = rows.drop_duplicates([*keys, "folder"])
    if len(clash := steps[steps.duplicated(keys, keep=False)]):
        raise InputError(
            f'{quoted(clash["folder"].unique())} each log "{clash["measure"].iloc[0]}" at the same '
            "steps, so they are different runs. Name the one folder that holds this run's."
        )
    # CleanRL logs the evaluation episodes of its final policy as if they were steps.
    counts = steps.loc[steps["measure"] == _CLEANRL_EPISODES, "step"].tolist()
    episodes = (
        [_CLEANRL_EPISODES]
        if has_cleanrls_table and counts and counts == [*range(len(counts))]
        else []
    )
    yield Log(rows, settings={"hparams": hparams}, episodes=episodes)


def _setting(value: object) -> object:
    """The plugin stores every number as a float, a seed too."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


TENSORBOARD = LogFormat(patterns=("*tfevents*",), read=_tensorboard, several_files=True)
