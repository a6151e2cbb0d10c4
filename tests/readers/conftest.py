"""One small study, which each test saves in another shape."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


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
