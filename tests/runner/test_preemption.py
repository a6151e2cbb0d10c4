"""Runs that are stopped midway, and that go on from their own checkpoints."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no SIGTERM to pass on")
EXAMPLE = Path(__file__).parents[2] / "examples" / "slurm"

# It must be stopped twice. Each time it saves slowly, in two places, and exits as if all were well.
TRAINER = """\
import os, pathlib, signal, sys, time

out, own = pathlib.Path(sys.argv[1]), pathlib.Path("state.txt")
saved = [path.read_text() if path.exists() else "" for path in (out / "saved.txt", own)]

def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.3)
    (out / "saved.txt").write_text(saved[0] + "x")
    pathlib.Path("new.txt").write_text(saved[1] + "x")
    os.replace("new.txt", own)
    sys.exit(0)

(out / "metrics.csv").write_text(f"step,score\\n1,{len(saved[0] + saved[1])}\\n")
if len(saved[0]) < 2:
    signal.signal(signal.SIGTERM, save)
    pathlib.Path(ORDERS, f"waiting-{len(saved[0])}").touch()
    time.sleep(600)
"""
PLAN = f"""\
title = "Long"
kind = "pilot"
seeds.count = 1
arms.only = {{}}
metrics.final = {{ measure = "score" }}
[train]
command = [
    "sh", "-c", '"$0" -S train.py "$1" {{seed}}; true', {json.dumps(sys.executable)}, "{{out}}"
]
files = ["train.py"]
steps = [1]
resume = true
"""


def prepare(lab, *edits, add=""):
    (lab.root / "train.py").write_text(TRAINER.replace("ORDERS", repr(str(lab.orders))))
    lab.register(lab.write(*edits, plan=PLAN, add=add))


def until(is_so, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def outcomes(lab):
    return [entry["outcome"] for entry in lab.ledger() if entry["event"] == "ended"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [(), ("--index", 0)])
def test_sigterm_is_passed_on_and_the_run_gets_its_files_back(lab, how):
    prepare(lab)
    for turn in range(2):
        process = lab.start("run", "toy", *how)
        until((lab.orders / f"waiting-{turn}").exists)
        process.terminate()
        process.communicate()
        assert process.returncode == 128 + signal.SIGTERM
    if how:
        assert lab.run_job("toy", 0).ok
    assert lab.run("toy").ok and lab.rows()["value"].tolist() == [4]
    assert outcomes(lab) == ["interrupted", "interrupted", "finished"]


@pytest.mark.slow
@pytest.mark.parametrize(("resume", "last"), [("true", "finished"), ("false", "timeout")])
def test_only_a_trainer_that_can_resume_gets_its_output_back(lab, resume, last):
    prepare(lab, "resume = true", f"resume = {resume}", add="timeout = 1.5")
    lab.run("toy")
    assert outcomes(lab) == ["timeout", "timeout", last]


@pytest.mark.slow
def test_a_trainer_is_killed_after_its_grace(lab):
    (lab.root / "train.py").write_text(
        "import signal, time\nsignal.signal(15, signal.SIG_IGN)\ntime.sleep(900)"
    )
    lab.register(lab.write(plan=PLAN, add="timeout = 1\ngrace = 0.5\n[failures]\nretries = 0"))
    lab.run("toy")
    assert outcomes(lab) == ["timeout"] and 1.5 <= lab.ledger()[-1]["seconds"] < 30


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """A SLURM of one node, with its own configuration and ports."""
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs SLURM's daemons, and root to run them")
    (folder := tmp_path / "slurm").mkdir()
    host = socket.gethostname().partition(".")[0]
    key = folder / "munge.key"
    key.write_bytes(os.urandom(64))
    key.chmod(0o600)
    (folder / "slurm.conf").write_text(f"""\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES
""")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    munge = ["munged", "--foreground", "--force", f"--key-file={key}", f"--socket={folder}/socket"]
    munge += [f"--pid-file={folder}/munge.pid", f"--seed-file={folder}/seed"]
    with ExitStack() as stack:
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            until((folder / "socket").exists)
        stack.callback(subprocess.run, ["scancel", "--partition=all"])
        until(lambda: "idle" in ask("sinfo", "-h", "-o", "%t").split())
        yield


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_a_job_outlasts_preemption_and_the_time_limit_under_slurm(lab, slurm):
    prepare(lab)
    (lab.root / "train.py").write_text("raise SystemExit('not the registered code')")
    subprocess.run([sys.executable, EXAMPLE / "submit.py", "toy"], cwd=lab.root, check=True)
    preempt, warn = ["scontrol", "requeue", "1_0"], ["scancel", "--batch", "--signal=USR1", "1_0"]
    for turn, command in enumerate([preempt, warn]):
        until((lab.orders / f"waiting-{turn}").exists)
        subprocess.run(command, check=True)
        until(lambda: "PENDING" in ask("squeue", "-h", "-o", "%T"))
        # A requeued job would otherwise wait two minutes. If it started again at once, SLURM could
        # take the end of its earlier script for the end of the new one.
        time.sleep(3)
        subprocess.run(["scontrol", "update", "JobId=1_0", "StartTime=now"], check=True)
    until(lambda: not ask("squeue", "-h"))
    assert lab.ingest("toy").state == "finished" and lab.rows()["value"].tolist() == [4]
    assert outcomes(lab) == ["interrupted", "interrupted", "finished"]
