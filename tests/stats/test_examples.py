import doctest
import importlib

import pytest

STATS = ("aggregates", "bootstrap", "curves", "permutation", "sign_flip", "student")


@pytest.mark.parametrize(
    "name", [*(f"_stats.{s}" for s in STATS), "_analysis.compare", "_analysis.power"]
)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(f"evalkit.{name}"))
    assert attempted and not failed
