"""Clusters and other systems: each difference from this machine is staged."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit import InputError
from evalkit._runner import launching
from evalkit._store import files, locks, scratch
from evalkit._store.sealed import read_limited

CHECKOUT = Path(__file__).parents[2]
fcntl = pytest.importorskip("fcntl")


def without_flock(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.4)


HOLDER = """
import fcntl, pathlib, socket, sys, time
def refuse(*_): raise OSError(38, "no flock")
fcntl.flock, socket.gethostname = refuse, lambda: "another-node"
from evalkit._store import locks
locks.LEASE_SECONDS = 3.0
with locks.exclusive(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(60)
"""


@pytest.mark.slow
def test_without_flock_a_live_holder_keeps_the_lock_and_a_dead_one_loses_it(tmp_path, monkeypatch):
    without_flock(monkeypatch, 524)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    command = [sys.executable, "-c", HOLDER, tmp_path / "lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            with pytest.raises(InputError, match="in use"):
                locks.exclusive(tmp_path / "lock", busy="in use").__enter__()
        finally:
            holder.kill()
    with locks.exclusive(tmp_path / "lock", busy="in use"):
        assert "another-node" not in (tmp_path / "lock.lease").read_text()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, 524])
def test_a_job_runs_on_a_file_system_without_flock(lab, monkeypatch, number):
    without_flock(monkeypatch, number)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 60.0)
    lab.register(lab.write())
    assert lab.run_job("toy", 0).ok and lab.ingest("toy").done == 1
    assert not list(lab.root.rglob("*.lease"))


def test_another_error_of_a_lock_names_its_path(tmp_path, monkeypatch):
    without_flock(monkeypatch, errno.EIO)
    with pytest.raises(InputError, match=r"Cannot lock .*mine\.lock"):
        locks.exclusive(tmp_path / "mine.lock").__enter__()


def test_arrays_stay_below_slurms_limit(lab):
    lab.register(lab.write())
    lab.run_job("toy", 6)
    lab.ingest("toy")
    listed = json.loads(lab.cli("jobs", "toy", "--max-array-size", 5, "--json").stdout)
    assert listed["array"] == "0-5,7-13"
    parts = [(part["offset"], part["array"]) for part in listed["arrays"]]
    assert parts == [(0, "0-4"), (5, "0,2-4"), (10, "0-3")]


#: Notes what it was given. Making a folder fails if another run has the same GPU.
NOTING = """
import os, pathlib, sys, time
gpu = os.environ["CUDA_VISIBLE_DEVICES"]
os.chdir(os.environ["NOTES"])
os.mkdir(f"busy-{gpu}")
pathlib.Path(f"seen-{gpu}").write_text(sys.executable)
time.sleep(0.05)
os.rmdir(f"busy-{gpu}")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "seen"), [(2, {"seen-3", "seen-5"}), (1, {"seen-3,5"})])
def test_each_run_has_a_gpu_of_its_own_and_the_environments_python(lab, monkeypatch, jobs, seen):
    (other := lab.root / "system/python").parent.mkdir()
    other.write_text("#!/bin/sh\nexit 3\n")
    other.chmod(0o755)
    monkeypatch.setenv("PATH", str(other.parent))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("NOTES", str(lab.root))
    for name in ("VIRTUAL_ENV", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(name, raising=False)
    lab.edit("train.py", "arm, seed, gain, out =", NOTING + "arm, seed, gain, out =")
    lab.register(lab.write())
    assert lab.run("toy", jobs=jobs).ok
    assert {entry.get("outcome") for entry in lab.ledger()} == {None, "finished"}
    assert {path.name: path.read_text() for path in lab.root.glob("seen-*")} == dict.fromkeys(
        seen, sys.executable
    )
    monkeypatch.setenv("VIRTUAL_ENV", str(other.parent))
    assert launching.find_program("python")[0] == str(other)


def test_cuda_is_asked_for_deterministic_algorithms(monkeypatch):
    torch = pytest.importorskip("torch")
    from evalkit_trainers.devices import check_device

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: None)  # As if there were a GPU.
    asked = []
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda on, **_: asked.append(on))
    check_device("cpu")
    assert (asked, os.environ) == ([], {})
    check_device("cuda:1")
    assert (asked, os.environ) == ([True], {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"})


def test_a_file_that_windows_holds_for_a_moment_is_still_replaced_and_read(tmp_path, monkeypatch):
    def refusing_twice(method):
        refusals = [PermissionError(errno.EACCES, "in use")] * 2

        def call(*arguments):
            if refusals:
                raise refusals.pop()
            return method(*arguments)

        return call

    monkeypatch.setattr(files, "_PAUSES", [0, 0])
    for name in ("replace", "read_bytes"):
        monkeypatch.setattr(Path, name, refusing_twice(getattr(Path, name)))
    files.write_atomically(tmp_path / "receipt.1.json", "new")
    assert read_limited(tmp_path / "receipt.1.json") == b"new"


@pytest.mark.slow
def test_redirected_output_keeps_its_signs_under_a_windows_code_page(tmp_path):
    (tmp_path / "r.csv").write_text("arm,seed,score\na,1,5\na,2,7\nb,1,1\nb,2,2\n")
    command = [sys.executable, "-m", "evalkit", "compare", "r.csv", "--control=a", "--treatment=b"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "−4.5" in subprocess.check_output(command, cwd=tmp_path, env=environment).decode()


@pytest.mark.slow
def test_a_scheduler_without_evalkit_is_named_and_leaves_the_ledger_alone(lab, tmp_path):
    pytest.importorskip("distributed")
    lab.register(lab.write())
    script = (
        "import sys, time; sys.modules['evalkit'] = None; from distributed import LocalCluster\n"
        "cluster = LocalCluster(n_workers=1, processes=False, protocol='tcp', host='127.0.0.1', "
        "dashboard_address=None, silence_logs=60)\n"
        "print(cluster.scheduler_address, flush=True); time.sleep(300)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as far:
        try:
            with pytest.raises(InputError, match=r"(?s)evalkit.*scheduler and every worker need"):
                lab.run("toy", scheduler=far.stdout.readline().strip())
        finally:
            far.kill()
    assert len(lab.ledger()) == 1


@pytest.mark.slow
def test_an_adaptive_cluster_gets_a_second_worker(lab):
    distributed = pytest.importorskip("distributed")
    # No run ends until two have been running at once.
    meet = "import os, time\npathlib.Path({0!r}, arm + str(seed)).touch()\n"
    meet += "while len(os.listdir({0!r})) < 2: time.sleep(0.1)\n"
    (room := lab.root / "room").mkdir()
    lab.edit("train.py", "orders =", meet.format(str(room)) + "orders =")
    test = 'control = "old"', 'control = "old"\ntest = "paired-t"'
    lab.register(lab.write("count = 7", "count = 2", "steps =", "timeout = 90\nsteps =", *test))
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(maximum=2, interval="200ms", target_duration="200ms")
        assert lab.run("toy", scheduler=cluster.scheduler_address).ok
    assert {entry.get("outcome") for entry in lab.ledger()} == {None, "finished"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    workflows = [*CHECKOUT.glob(".github/workflows/*.yml"), CHECKOUT / "examples/github/verify.yml"]
    assert len(workflows) == 2 and subprocess.run(["actionlint", *workflows]).returncode == 0


@pytest.mark.slow
def test_the_workflow_for_users_fails_when_a_study_does(finished):
    script = (CHECKOUT / "examples/github/verify.yml").read_text().partition("run: |")[2]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def status():
        return subprocess.run(
            ["bash", "-ec", script], cwd=finished.root, env=environment
        ).returncode

    assert status() == 0
    next(finished.root.glob("results/toy/runs/*.parquet")).unlink()
    assert status() == 1


def test_a_folder_that_could_not_be_locked_is_never_swept(monkeypatch):
    without_flock(monkeypatch, errno.ENOLCK)
    with scratch.scratch_folder("test") as folder:
        monkeypatch.undo()
        scratch.sweep("test")
        assert folder.is_dir()
