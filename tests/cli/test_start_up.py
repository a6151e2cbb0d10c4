"""What keeps `verify`, `analyze` and `report` quick. benchmarks/start_up.py measures how quick."""

import subprocess
import sys

import pytest

HEAVY = {"pandera", "statsmodels", "numba", "torch", "scipy.stats"}
SCRIPT = """
import sys
from evalkit._cli.main import main
assert not main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("verify", HEAVY | {"scipy.optimize", "matplotlib", "jinja2"}),
        ("analyze", HEAVY | {"matplotlib", "jinja2"}),
        pytest.param("report", HEAVY, marks=pytest.mark.slow),
    ],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_need(finished, command, unwanted):
    line = [sys.executable, "-c", SCRIPT, command, "toy"]
    done = subprocess.run(line, cwd=finished.root, capture_output=True, text=True, check=True)
    imported = set(done.stdout.splitlines()[-1].split())
    assert "pandas" in imported and not imported & unwanted
