import subprocess
import sys

import pytest

from evalkit import arena

PLAYERS = ["cfr", "random", "always-raise"]


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """A small round robin on Leduc: its log and its standings."""
    path = tmp_path_factory.mktemp("arena") / "games.parquet"
    return path, arena("leduc", PLAYERS, games=2000, seed=7, out=path)


@pytest.fixture
def command(tmp_path):
    """Starts ``evalkit ARGUMENTS`` in a process of its own, in the test's folder."""

    def start(*arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "evalkit", *arguments],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start
