"""One small study, which each test saves in another shape."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from evalkit._cli.main import main


@pytest.fixture
def study():
    """2 arms × 3 seeds × 2 tasks × 3 steps, sorted as `load` gives them."""
    index = pd.MultiIndex.from_product(
        [["new", "old"], [0, 1, 2], ["hop", "walk"], [100, 200, 300]],
        names=["arm", "seed", "task", "step"],
    )
    values = np.random.default_rng(0).normal(10, 3, len(index)).round(2)
    return pd.DataFrame({"value": values}, index).reset_index()


@pytest.fixture
def curves(study):
    return study[study["task"] == "hop"].drop(columns="task")


@pytest.fixture
def finals(curves):
    return curves[curves["step"] == 300].drop(columns="step")


@pytest.fixture
def save():
    """Write a table as CSV, or text, making its folder."""

    def write(path, content, **options):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        text = content if is_text else content.to_csv(**{"index": False} | options)
        Path(path).write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def same():
    """Assert that what was loaded is these rows, in those columns that they have."""

    def check(loaded, expected):
        loaded = loaded.rename(columns={"run": "seed"})
        assert set(loaded) - {"measure"} == set(expected)
        np.testing.assert_allclose(loaded["value"], expected["value"], rtol=1e-6)
        keys = [key for key in expected if key != "value"]
        assert loaded[keys].to_numpy().tolist() == expected[keys].to_numpy().tolist()

    return check


@pytest.fixture
def command():
    """Run a command line with --json, and return the document that it prints."""

    def run(line):
        done = CliRunner().invoke(main, [*shlex.split(line), "--json"], catch_exceptions=False)
        return json.loads(done.stdout)

    return run


@pytest.fixture
def readings(command):
    """Run a command that asks, and then every command that it prints, none of which may ask again.

    Return the words of the question, and each result by the flags that were added for it.
    """

    def run(line):
        asked, results = command(line), {}
        for reading in asked["readings"]:
            assert reading["command"] in asked["error"]
            typed, _, added = reading["command"].removeprefix("evalkit ").partition(" --json ")
            assert shlex.split(typed) == shlex.split(line)
            results[added] = command(f"{typed} {added}")
            assert "error" not in results[added]
        return asked["error"], results

    return run
