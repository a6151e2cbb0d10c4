"""A trainer ends with its `run`, and the bookkeeping grows in step with the work."""

import os
import signal
import time

import psutil
import pytest

from evalkit._store import ledger

LEDGER = "prereg/toy.ledger.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_the_trainer_and_its_children_end_with_run(lab, name):
    start = (
        "import os, subprocess, time\n"
        "child = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        f"os.chdir({str(lab.root)!r})\n"
        "pathlib.Path('pids.tmp').write_text(f'{os.getpid()} {child.pid}')\n"
        "os.rename('pids.tmp', 'pids')\n"
        "time.sleep(600)\n"
    )
    lab.edit("train.py", "orders = ", start + "orders = ")
    lab.register(lab.write())
    # Under nohup, the command would inherit an ignored SIGHUP and never end.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    process, deadline = lab.start("run", "toy"), time.monotonic() + 120
    signal.signal(signal.SIGHUP, inherited)
    while not (lab.root / "pids").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    family = [psutil.Process(int(pid)) for pid in (lab.root / "pids").read_text().split()]
    os.kill(process.pid, getattr(signal, name))
    process.communicate(timeout=60)
    try:
        while any(one.is_running() and one.status() != "zombie" for one in family):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        time.sleep(0.5)
        assert not any(one.is_running() and one.status() != "zombie" for one in family)
    assert lab.verify("toy").ok


@pytest.mark.slow
def test_the_ledger_is_read_once_and_only_added_to(lab, monkeypatch):
    lab.register(lab.write())
    inode, parsed, parse = (lab.root / LEDGER).stat().st_ino, [], ledger._parse
    monkeypatch.setattr(ledger, "_parse", lambda *given: parsed.append(given[1]) or parse(*given))
    monkeypatch.setattr(ledger, "write_atomically", None)
    lab.run("toy", jobs=2)
    assert (parsed, (lab.root / LEDGER).stat().st_ino) == ([LEDGER], inode)
    for name in "ab":
        monkeypatch.undo()
        lab.register(lab.write(name=name))
    monkeypatch.setattr(ledger, "_parse", lambda *given: parsed.append(given[1]) or parse(*given))
    parsed.clear()
    lab.status()
    assert len(parsed) == 3


def test_a_line_that_a_kill_tore_is_ignored_and_then_replaced(finished):
    whole = (finished.root / LEDGER).read_bytes()
    for torn in (whole + whole.splitlines()[-1][:70], whole.rstrip()):
        (finished.root / LEDGER).write_bytes(torn)
        for path in finished.root.glob("results/toy/asides/*"):
            path.unlink()
        assert finished.verify("toy").ok
        finished.explore("toy", hypothesis="H1")
        assert [entry["event"] for entry in finished.ledger()[-2:]] == ["ended", "look"]
    (finished.root / LEDGER).write_bytes(whole[:-20])
    assert "ledger-cut" in finished.codes()
