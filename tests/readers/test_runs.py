import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit._errors import InputError
from evalkit._readers.runs import read_run


def curve(rows, measure):
    return rows[rows["measure"] == measure].set_index("step")["value"].to_dict()


def monitor(path, start, *lines):
    path.write_text(f'#{{"t_start": {start}, "env_id": "CartPole-v1"}}\nr,l,t\n' + "\n".join(lines))


@pytest.mark.parametrize("name", ["metrics.csv", "metrics.jsonl", "metrics.parquet"])
def test_a_blank_is_not_logged_and_nan_is_divergence(tmp_path, name):
    if name.endswith("parquet"):
        columns = {"step": [1, 2, 3], "loss": [None, np.nan, np.inf], "phase": ["a", "b", "c"]}
        pq.write_table(pa.table(columns), tmp_path / name)
    else:
        csv = "Step,loss,phase\n1,,a\n2,nan,b\n3,inf,c\n"
        jsonl = '{"step": 1}\n{"step": 2, "loss": NaN}\n{"step": 3, "loss": Infinity}\n'
        (tmp_path / name).write_text(csv if name.endswith("csv") else jsonl)
    rows = read_run(tmp_path, "table")
    assert set(rows["measure"]) == {"loss"} and rows["step"].dtype == np.int64
    np.testing.assert_equal(curve(rows, "loss"), {2: np.nan, 3: np.inf})


def test_sub_environments_are_one_run_merged_by_time(tmp_path):
    monitor(tmp_path / "0.monitor.csv", 100.0, "1,10,0.1", "3,10,0.9")
    monitor(tmp_path / "1.monitor.csv", 100.4, "2,15,0.1")
    monitor(tmp_path / "2.monitor.csv", 100.4)
    assert curve(read_run(tmp_path, "sb3-monitor"), "reward") == {10: 1, 25: 2, 35: 3}
    assert curve(read_run(tmp_path, "sb3-monitor", "1.*"), "reward") == {15: 2}


def test_damaged_monitor_logs_are_refused(tmp_path):
    log = tmp_path / "monitor.csv"
    monitor(log, 0, "1,10,0.1", "5,6,1.257,8,2.5")
    with pytest.raises(InputError, match=r"monitor\.csv:4: .*run together"):
        read_run(tmp_path, "sb3-monitor")
    monitor(log, 0, "1,10,5.0", "2,10,0.1")
    with pytest.raises(InputError, match=r"monitor\.csv:4: the time goes back"):
        read_run(tmp_path, "sb3-monitor")
    log.write_text("10,10,0.1\n20,20,0.2\n")
    with pytest.raises(InputError, match=r"monitor\.csv:1: .*header"):
        read_run(tmp_path, "sb3-monitor")


def test_evaluations_are_averaged_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "evaluations.npz", timesteps=[5, 10], results=[[1, 3], [4, 8]])
    assert curve(read_run(tmp_path, "sb3-evaluations"), "reward") == {5: 2, 10: 6}
    np.savez(tmp_path / "evaluations.npz", timesteps=[5], results=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickled"):
        read_run(tmp_path, "sb3-evaluations")


def test_rlcards_own_logger(tmp_path):
    from rlcard.utils import Logger

    with Logger(str(tmp_path / "logs")) as logger:
        logger.log_performance(0, -0.5)
        logger.log_performance(100, 0.75)
    assert curve(read_run(tmp_path, "rlcard"), "reward") == {0: -0.5, 100: 0.75}


def test_tensorboard_scalars(tmp_path):
    pytest.importorskip("tensorboard")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    def write(folder, *points):
        writer = EventFileWriter(str(tmp_path / folder))
        for step, value in points:
            values = [Summary.Value(tag="eval/return", simple_value=value)]
            writer.add_event(Event(step=step, summary=Summary(value=values)))
        writer.close()

    write("PPO_1", (10, 1.0), (10, 2.0), (20, 9.0))
    write("PPO_1", (20, 3.0), (30, 4.0))
    resumed = read_run(tmp_path, "tensorboard", may_repeat=True)
    assert curve(resumed, "eval/return") == {10: 1.5, 20: 3, 30: 4}
    with pytest.raises(InputError, match="step 20 comes again"):
        read_run(tmp_path, "tensorboard", measures=["eval/return"])
    write("PPO_2", (10, 7.0))
    with pytest.raises(InputError, match="different runs"):
        read_run(tmp_path, "tensorboard")
    assert curve(read_run(tmp_path, "tensorboard", "PPO_2"), "eval/return") == {10: 7}


@pytest.mark.parametrize(
    ("files", "path", "words"),
    [
        ({}, None, 'did not write "metrics.csv"'),
        ({}, "../metrics.csv", "leaves the run's folder"),
        (
            {"metrics.csv": "step,x\n1,1\n", "metrics.jsonl": '{"step": 1}'},
            None,
            "Keep or name one",
        ),
        ({"metrics.csv": "step,x\n1,1\n1,2\n"}, None, r'csv:3: "x" has another value at step 1'),
        ({"metrics.csv": "stpe,x\n1,1\n"}, None, 'no column for "step"; it has "stpe"'),
        ({"metrics.csv": "step,x\n1.5,1\n"}, None, "whole number"),
        ({"metrics.csv": "step,x\n1,1\n2,oops\n"}, None, r'csv:3: .*"oops"'),
    ],
)
def test_errors_are_named(tmp_path, files, path, words):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        read_run(tmp_path, "table", path)


def test_a_table_whose_counter_was_reset_is_not_read_as_one_curve(tmp_path):
    steps = [10, 20, 30, 40, 50, 60, 25, 45, 65]
    lines = (f"{step},{number}\n" for number, step in enumerate(steps))
    (tmp_path / "metrics.csv").write_text("step,x\n" + "".join(lines))
    with pytest.raises(InputError, match="go back from 60 to 25"):
        read_run(tmp_path, "table", measures=["x"])
    resumed = read_run(tmp_path, "table", may_repeat=True)
    assert curve(resumed, "x") == {10: 0, 20: 1, 25: 6, 45: 7, 65: 8}
