"""The same results whatever the jobs, the grouping, the workers or the interruptions."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import evalkit

NFSP = """\
title = "Short NFSP"
game = "leduc"
kind = "pilot"
seeds.list = [11, 22]
train = { algorithm = "nfsp", episodes = 6_000, checkpoint_every = 500 }
arms.terminal = {}
metrics.final = { measure = "exploitability" }
metrics.wins = { measure = "win_rate", opponent = "random", games = 50 }
hypotheses.H1 = { metric = "final", treatment = "terminal", value = 1, test = "paired-t" }
"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory, finished_original):
    lab = type(finished_original)(tmp_path_factory.mktemp("nfsp"))
    lab.register(lab.write(plan=NFSP))
    assert lab.run("toy", jobs=1).ok
    return lab.rows().drop(columns="attempt")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def states(lab):
    return set(lab.root.glob("results/toy/work/*/state/*.safetensors"))


def resumed(lab):
    return [e["resumed_from"] for e in lab.ledger() if e["event"] == "started" and e["attempt"] > 1]


@pytest.mark.slow
def test_after_ctrl_c_and_sigkill_a_run_resumes_to_the_same_results(lab, expected):
    lab.register(lab.write(plan=NFSP))
    for stop in (lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, 9)):
        before, process = states(lab), lab.start("run", "toy", "--jobs", 2, start_new_session=True)
        seen = set()
        wait_for(lambda: seen.update(states(lab) - before) or len(seen) > 2)  # noqa: B023
        workers = psutil.Process(process.pid).children()
        stop(process.pid)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode in (130, -9)
        wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))  # noqa: B023
        assert lab.verify("toy").ok
    assert lab.run("toy", jobs=2).ok
    assert max(resumed(lab)) > 0
    assert lab.rows().drop(columns="attempt").equals(expected)
    assert lab.recompute("toy").ok
    assert not (lab.root / "results/toy/work").exists()


@pytest.mark.slow
def test_an_altered_checkpoint_is_never_loaded(lab, expected):
    lab.register(lab.write(plan=NFSP))
    process = lab.start("run", "toy", "--jobs", 1, start_new_session=True)
    wait_for(lambda: any(path.name != "500.safetensors" for path in states(lab)))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    for path in states(lab):
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert lab.run("toy", jobs=2).ok
    assert resumed(lab) == [0]
    assert lab.rows().drop(columns="attempt").equals(expected)


@pytest.mark.slow
def test_runs_stepped_together_give_what_each_gives_alone(lab):
    edits = "6_000, checkpoint_every = 500", '200, checkpoint_every = 100, backend = "torch"'
    for name, jobs in (("together", 1), ("alone", 2)):
        lab.register(lab.write(*edits, plan=NFSP, name=name))
        assert lab.run(name, jobs=jobs).ok
    assert [entry["event"] for entry in lab.ledger("together")[1:3]] == ["started"] * 2
    assert lab.rows("together").equals(lab.rows("alone"))


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_kill_or_a_full_disk_at_any_write_loses_nothing(lab, tmp_path, monkeypatch, failure):
    edits = (
        "count = 7",
        "list = [10000, 20000]",
        'control = "old"',
        'control = "old"\ntest = "paired-t"',
    )
    lab.write(*edits)
    replace, left = Path.replace, [10**9]

    def failing(source, target):
        left[0] -= 1
        if left[0] < 0:
            raise failure
        return replace(source, target)

    def study(copy):
        copy.register("toy")
        return copy.run("toy", progress=False)

    monkeypatch.setattr(Path, "replace", failing)
    study(whole := lab.copy(tmp_path / "whole"))
    # Registration and the first run: the other runs make the same writes again.
    for writes in range((10**9 - left[0]) // 2):
        copy, left[0] = lab.copy(tmp_path / str(writes)), writes
        with pytest.raises(type(failure)):
            study(copy)
        left[0] = 10**9
        assert copy.codes() <= {"not-registered", "lock-edited"}
        assert study(copy).ok
        assert copy.verify("toy").ok
        assert copy.rows().drop(columns="attempt").equals(whole.rows().drop(columns="attempt"))


@pytest.mark.slow
def test_two_processes_on_one_study_run_nothing_twice(lab):
    lab.register(lab.write())
    processes = [lab.start("run", "toy") for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert len(lab.ledger()) == 1 + 2 * 14
    assert lab.verify("toy").ok


def test_another_version_of_the_trainer_does_not_run_the_study(lab, monkeypatch):
    lab.register(lab.write(plan=NFSP))
    monkeypatch.setattr("evalkit_trainers.nfsp.nfsp.NFSP.version", 99)
    with pytest.raises(evalkit.GuardError, match="trainer nfsp, and this is version 99"):
        lab.run("toy")


@contextmanager
def cluster(folder):
    """A real scheduler and two workers, each in a folder of its own."""
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        workers = []
        for name in ("one", "two"):
            (folder / name).mkdir()
            command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
            command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            environment = os.environ | {"TMPDIR": str(folder / name)}
            workers.append(subprocess.Popen(command, cwd=folder / name, env=environment))
        try:
            with Client(local) as client:
                client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_dask_workers_give_the_local_results_and_one_can_be_killed(
    lab, expected, finished, tmp_path
):
    from concurrent.futures import ThreadPoolExecutor

    pytest.importorskip("distributed")
    lab.register(lab.write(plan=NFSP))
    seeds = f"list = {finished.ledger()[0]['lock']['seeds'][:2]}"
    test = 'control = "old"', 'control = "old"\ntest = "paired-t"'
    lab.register(lab.write("count = 7", seeds, *test, name="own"))
    with cluster(tmp_path) as (address, workers), ThreadPoolExecutor(1) as thread:
        running = thread.submit(lab.run, "toy", scheduler=address)
        wait_for(lambda: running.done() or any(tmp_path.glob("one/*/files/runs/*/state/*")))
        workers[0].kill()
        assert running.result().ok
        assert lab.run("own", scheduler=address).ok
        games = {"games": 600, "seed": 1}
        players = ["random", "cfr", "toy/terminal/11"]
        lab.arena("leduc", players, out=tmp_path / "far.parquet", scheduler=address, **games)
    lab.arena("leduc", players, out=tmp_path / "near.parquet", jobs=1, **games)
    assert (tmp_path / "far.parquet").read_bytes() == (tmp_path / "near.parquet").read_bytes()
    assert lab.rows().drop(columns="attempt").equals(expected)
    ends = sorted(entry["outcome"] for entry in lab.ledger() if entry["event"] == "ended")
    assert ends == ["finished", "finished", "interrupted"]
    assert len(lab.rows("own").merge(finished.rows())) == len(lab.rows("own")) == 24
