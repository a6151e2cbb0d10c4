"""What keeps `verify`, `analyze` and `report` quick. benchmarks/start_up.py measures how quick."""

import os
import subprocess
import sys
import time

import pytest

from evalkit._workers import aside

HEAVY = {"pandera", "statsmodels", "numba", "torch", "scipy.stats", "scipy.optimize"}
SCRIPT = """
import sys
from evalkit._cli.main import main
assert not main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("verify", HEAVY | {"matplotlib", "jinja2"}),
        ("analyze", HEAVY | {"matplotlib", "jinja2"}),
        pytest.param("report", HEAVY, marks=pytest.mark.slow),
    ],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_need(finished, command, unwanted):
    line = [sys.executable, "-c", SCRIPT, command, "toy"]
    done = subprocess.run(line, cwd=finished.root, capture_output=True, text=True, check=True)
    imported = set(done.stdout.splitlines()[-1].split())
    assert "pandas" in imported and not imported & unwanted


@pytest.mark.skipif(sys.platform != "linux", reason="forks on Linux only")
class TestAside:
    @pytest.fixture(autouse=True)
    def one_thread(self, monkeypatch):
        monkeypatch.setattr("threading.active_count", lambda: 1)

    def test_the_task_runs_in_another_process(self):
        with aside(lambda: (os.getpid(), "x" * 10**6)) as result:
            pid, text = result()
        assert pid != os.getpid() and len(text) == 10**6

    def test_with_other_threads_it_runs_here(self, monkeypatch):
        monkeypatch.setattr("threading.active_count", lambda: 2)
        with aside(os.getpid) as result:
            assert result() == os.getpid()

    def test_its_error_reaches_the_caller(self):
        with aside(lambda: 1 / 0) as result, pytest.raises(ZeroDivisionError):
            result()

    def test_a_task_that_is_not_waited_for_is_ended(self, tmp_path):
        with aside(lambda: time.sleep(20) or (tmp_path / "done").touch()):
            pass
        assert not (tmp_path / "done").exists()
