"""evalkit as users get it: built into a wheel, and used from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]

# The packages must come from the wheel, and torch can be made to look absent.
LAUNCHER = """\
import os, runpy, sys
if os.environ.get("WITHOUT_TORCH"):
    from importlib.machinery import PathFinder
    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, *rest):
            return None if name == "torch" else super().find_spec(name, *rest)
    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import evalkit, evalkit_trainers
assert all(os.environ["PYTHONPATH"] in module.__file__ for module in (evalkit, evalkit_trainers))
runpy.run_module("evalkit", run_name="__main__")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    junk = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("evalkit", "trainers"):
        shutil.copytree(CHECKOUT / name, folder / "source" / name, ignore=junk)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, folder / "source")
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=folder / "source", check=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    # The README's command and the docstring's example both train the demo at its full length.
    plan = next(folder.glob("site/**/demo.toml"))
    text = plan.read_text(encoding="utf-8")
    assert "episodes = 8_000" in text
    plan.write_text(text.replace("episodes = 8_000", "episodes = 2_000"), encoding="utf-8")

    def evalkit(*arguments, **environment):
        environment = os.environ | environment | {"PYTHONPATH": str(folder / "site")}
        command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    return evalkit


@pytest.mark.slow
def test_the_demo_trains_to_a_confirmatory_report_that_is_read_without_torch(installed):
    done = installed("demo", "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["status"], found["findings"][0]["n"]) == ("confirmatory", 10)
    for command in ("verify", "report", "recompute"):
        done = installed(command, "demo", "--workspace", "evalkit-demo", WITHOUT_TORCH="1")
        assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_without_torch_a_plan_registers_and_training_says_what_to_install(installed):
    for command, status in (("init", 0), ("register", 0), ("run", 2), ("demo", 2)):
        done = installed(command, "mine", WITHOUT_TORCH="1")
        assert done.returncode == status, done.stderr
        assert status == 0 or 'pip install ".[train]"' in done.stderr
