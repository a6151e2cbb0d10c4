"""Fixtures of the tests, and of the examples in docstrings."""

import atexit
import functools
import gc
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import evalkit

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure():
    # pytest's workers fill the cores, so more threads in each would only wait for one another.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # With torch and numba loaded, collecting garbage as often as usual takes a tenth of the time.
    gc.set_threshold(50_000)
    # RLCard unzips data when this is first imported. Workers that did so at once would collide.
    import rlcard.games.doudizhu  # noqa: F401


#: Public names whose examples take long.
SLOW_EXAMPLES = {"paper", "export", "demo", "probe"}
#: Fixtures that need chromium or openssl.
NEED_PROGRAMS = {"browser", "authority"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = item.name.rpartition(".")[2] in SLOW_EXAMPLES
        if is_slow or NEED_PROGRAMS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


#: Stands in for the system's entropy, so that a test draws the same "fresh" seeds on every run.
LUCK = random.Random()


@pytest.fixture(autouse=True, scope="session")
def repeatable_draws():
    real = secrets.token_bytes

    def token_bytes(size=None):
        # Seeds come from 32 bytes. Shorter tokens name files and attempts, and stay random.
        return LUCK.randbytes(size) if size == 32 else real(size)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "token_bytes", token_bytes)
        patch.setattr(secrets, "SystemRandom", lambda: LUCK)
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    """What a shared fixture draws must not depend on which test asks for it first."""
    LUCK.seed(fixturedef.argname)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    LUCK.seed(item.name)


@pytest.fixture(autouse=True, scope="session")
def outside_the_checkout(tmp_path_factory):
    """The checkout is a workspace, in which `compare` would record the tests' seeds as seen."""
    with chdir(tmp_path_factory.mktemp("elsewhere")):
        yield


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """A test's relative paths are its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference():
    """The folder of published figures beside the checkout. Tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[1] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("../shared/reference is absent")
    return folder


# A trainer that takes no time: its score is its arm's `gain`, plus noise from the seed.
# Orders in this folder, which is outside every workspace, make chosen runs misbehave.
ORDERS = Path(tempfile.mkdtemp(prefix="orders-"))
atexit.register(shutil.rmtree, ORDERS, ignore_errors=True)
TRAINER = """\
import json, pathlib, random, sys

arm, seed, gain, out = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), pathlib.Path(sys.argv[4])
orders = pathlib.Path(ORDERS, "sabotage.json")
fate = json.loads(orders.read_text()).get(f"{arm} {seed}", "") if orders.exists() else ""
if fate.startswith(("kill", "hang")):
    import os, signal, time  # This needs a real process, so it comes before anything is written.
if fate.endswith(" once"):
    marker = orders.with_name(f"{arm}-{seed}.tried")
    fate = "" if marker.exists() else fate.removesuffix(" once")
    marker.touch()
print("training", arm, seed)
if fate == "crash":
    sys.exit("no such environment")
if fate == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
if fate == "hang":
    time.sleep(600)
noise = random.Random(None if fate == "unseeded" else f"{arm} {seed}")
steps = {"short": [10, 20], "long": [10, 20, 30, 40]}.get(fate, [10, 20, 30])
lines = [f"{step},{gain * step / 30 + noise.gauss(0, 0.1)},{noise.random()}" for step in steps]
if fate == "nan":
    lines[1:] = ["20,nan,1"]
(out / "metrics.csv").write_text("\\n".join(["step,score,loss", *lines]) + "\\n")
""".replace("ORDERS", repr(str(ORDERS)))

PLAN = """\
title = "Does the new set-up score higher?"

[seeds]
count = 7

[train]
command = ["python", "-S", "train.py", "{arm}", "{seed}", "{params.gain}", "{out}"]
files = ["train.py"]
steps = [10, 20, 30]

[arms.old]
params = { gain = 1 }

[arms.new]
params = { gain = 2 }

[metrics.final]
measure = "score"
better = "higher"
worst = -5

[metrics.area]
measure = "score"
summary = "auc"
worst = -5

[hypotheses.H1]
metric = "final"
treatment = "new"
control = "old"
direction = "higher"
decisions = { supported = "Keep it.", inconclusive = "Wait." }

[hypotheses.H2]
metric = "area"
treatment = "new"
control = "old"
"""


class Lab:
    """A workspace with the toy trainer in it."""

    orders = ORDERS

    def __init__(self, root):
        self.root = root
        (root / "prereg").mkdir(parents=True, exist_ok=True)
        (root / "train.py").write_text(TRAINER)

    def __getattr__(self, name):
        return functools.partial(getattr(evalkit, name), workspace=self.root)

    def write(self, *edits, name="toy", plan=PLAN, add=""):
        (self.root / "prereg" / f"{name}.toml").write_text(plan + add, encoding="utf-8")
        self.edit(f"prereg/{name}.toml", *edits)
        return name

    def edit(self, path, *edits):
        text = (self.root / path).read_text(encoding="utf-8")
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (self.root / path).write_text(text, encoding="utf-8")

    def sabotage(self, fates):
        (ORDERS / "sabotage.json").write_text(json.dumps(fates))

    def ledger(self, name="toy"):
        lines = (self.root / "prereg" / f"{name}.ledger.jsonl").read_text(encoding="utf-8")
        return [json.loads(line) for line in lines.splitlines()]

    def rows(self, name="toy"):
        import pandas as pd

        rows = pd.read_parquet(self.root / "results" / name / "runs")
        return rows.sort_values(["arm", "seed", "task", "step", "measure"], ignore_index=True)

    def codes(self, name="toy", **options):
        return {problem.code for problem in self.verify(name, **options).problems}

    def cli(self, *arguments):
        from evalkit.__main__ import main

        arguments = [*map(str, arguments), "--workspace", str(self.root)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def start(self, *arguments, **options):
        """The command line in a process of its own."""
        command = [sys.executable, "-m", "evalkit", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.root, **pipes, **options)

    def copy(self, target):
        shutil.copytree(self.root, target, dirs_exist_ok=True)
        return Lab(target)


@pytest.fixture(autouse=True)
def without_earlier_orders():
    for path in ORDERS.iterdir():
        path.unlink()


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "lab")


@pytest.fixture(scope="session")
def finished_original(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished"))
    lab.register(lab.write())
    assert lab.run("toy", jobs=2).ok
    return lab


@pytest.fixture
def finished(finished_original, tmp_path):
    """A copy of the toy study, run to its end."""
    return finished_original.copy(tmp_path / "finished")


@pytest.fixture(scope="session")
def example_original(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("example"))
    lab.register(lab.write(name="example"))
    assert lab.run("example", jobs=1).ok
    lab.write("gain = 2", "gain = 3", name="draft")
    return lab


@pytest.fixture(autouse=True)
def docstring_example(request, doctest_namespace):
    """An example runs in a workspace with the finished study "example" and the plan "draft"."""
    if isinstance(request.node, pytest.DoctestItem):
        lab = request.getfixturevalue("example_original").copy(request.getfixturevalue("tmp_path"))
        request.getfixturevalue("monkeypatch").chdir(lab.root)
        doctest_namespace["evalkit"] = evalkit


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
