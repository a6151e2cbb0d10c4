import pytest


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    """In a workspace, which the checkout is, `compare` would record the tests' seeds as seen."""
    monkeypatch.chdir(tmp_path)
