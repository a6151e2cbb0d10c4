import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import evalkit
from evalkit._games import compiled as _compiled

SOURCES = {
    "limits": "import numpy as np\nSCALE = 2\nTABLE = np.array([10, 20])\nUNUSED = 0\n",
    "shapes": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    a: int\n    b: int\n",
    "leaf": (
        "from evalkit import compiled\nfrom .limits import SCALE\n"
        "@compiled\ndef scaled(x):\n    return SCALE * x + 0\n"
    ),
    "top": (
        "import evalkit\nfrom . import limits\nfrom .leaf import scaled\nfrom .shapes import Pair\n"
        "@evalkit.compiled\ndef total(pair):\n    return scaled(pair.a) + limits.TABLE[pair.b]\n"
    ),
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "evalkit" / "jit"


@pytest.fixture
def install(tmp_path_factory, monkeypatch, cache):
    """Installs a package of kernels in a new place, and gives its result and whether it was
    loaded from the cache."""

    def install(old="", new=""):
        package = tmp_path_factory.mktemp("site") / "kernels"
        package.mkdir()
        assert any(old in source for source in SOURCES.values())
        for name, source in SOURCES.items():
            (package / f"{name}.py").write_text(source.replace(old, new))
        monkeypatch.syspath_prepend(package.parent)
        try:
            top = importlib.import_module("kernels.top")
            result = top.total(top.Pair(1, 0))
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
                del sys.modules[name]
        assert not list(package.rglob("*.nb*"))
        return result, bool(top.total.stats.cache_hits)

    return install


def test_the_same_source_in_another_place_is_not_compiled_again(install):
    assert install() == (12, False)
    assert install() == (12, True)
    assert install("UNUSED = 0", "# A comment.\nUNUSED = 1") == (12, True)


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("x + 0", "x + 1", 13),
        ("SCALE = 2", "SCALE = 3", 13),
        ("[10, 20]", "[11, 20]", 13),
        ("a: int\n    b: int", "b: int\n    a: int", 20),
        ("@compiled\n", "@compiled(error_model='numpy')\n", 12),
    ],
)
def test_an_edit_in_another_file_renews_a_kernel(install, old, new, result):
    install()
    assert install(old, new) == (result, False)


def test_an_upgrade_renews_a_kernel(install, monkeypatch):
    install()
    monkeypatch.setattr(_compiled, "VERSION", "99")
    assert install() == (12, False)
    monkeypatch.setitem(_compiled._LIBRARIES, "numba", "99")
    assert install() == (12, False)


def test_a_cache_that_cannot_be_written_is_done_without(install, cache):
    cache.parent.parent.write_text("a file, where the folder should be")
    assert install() == install() == (12, False)


def test_a_damaged_entry_is_replaced(install, cache):
    install()
    for file in cache.glob("*/*"):
        file.write_bytes(file.read_bytes()[:20])
    assert [install(), install()] == [(12, False), (12, True)]


def test_the_entries_used_longest_ago_make_room(install, cache, monkeypatch):
    monkeypatch.setattr(_compiled, "MOST_ENTRIES", 3)
    install()
    for age, name in enumerate(["oldest", "old", "recent"]):
        (cache / name).mkdir()
        os.utime(cache / name, (age + 1, age + 1))
    os.utime(next(cache.glob("total-*")), (0, 0))
    assert install() == (12, True)
    evalkit.compiled(lambda: 1)()
    assert sorted(path.name.partition("-")[0] for path in cache.iterdir()) == [
        "lambda",
        "scaled",
        "total",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
@pytest.mark.slow
def test_an_install_gains_no_file_and_the_users_own_cache_stays_where_it_was(tmp_path):
    site = tmp_path / "site"
    junk = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(evalkit.__file__).parent, site / "evalkit", ignore=junk)
    installed = set(site.rglob("*"))
    (tmp_path / "own.py").write_text(
        "import numba\nfrom evalkit._games.rules.bits import lowest\n"
        "@numba.njit(cache=True)\ndef one():\n    return 1\n"
        "print(one(), lowest(8), len(lowest.stats.cache_hits))\n"
    )
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "user")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", tmp_path / "own.py"]
    said = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert said == ["1 3 0\n", "1 3 1\n"]
    assert set(site.rglob("*")) == installed
    assert list((tmp_path / "user" / "evalkit" / "jit").glob("lowest-*"))
    assert list((tmp_path / "__pycache__").glob("own.one-*.nbi"))


def test_every_kernel_has_the_one_decorator():
    root = Path(__file__).parents[2]
    sources = [*root.glob("evalkit/**/*.py"), *root.glob("trainers/evalkit_trainers/**/*.py")]
    assert [path.name for path in sources if "njit" in path.read_text("utf-8")] == ["compiled.py"]
