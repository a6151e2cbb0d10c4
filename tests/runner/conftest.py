import pytest


@pytest.fixture(autouse=True)
def about_processes(real_processes):
    """The runner's tests are about processes, so none of its trainers runs in the test's own."""
