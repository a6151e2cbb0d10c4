"""Advice in a message must be safe to follow."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
#: The name "evalkit" on the public package index belongs to another project.
FETCHES_BY_NAME = re.compile(
    r"""(pipx?3? install|uv add)(\s+-[\w-]+)*[\s\\'"]+evalkit(?:[-_]trainers)?(?![\w/-]|\.\w)"""
)


@pytest.mark.parametrize(
    ("advice", "fetches"),
    [
        ("pip install evalkit.", True),
        ("pip install -U 'evalkit[mlflow]'", True),
        ('"pip install "\n    "evalkit[dask]"', True),
        ('pip install ".[dask]"', False),
        ("pip install evalkit/", False),
    ],
)
def test_the_pattern_tells_a_name_from_a_folder(advice, fetches):
    assert bool(FETCHES_BY_NAME.search(advice)) == fetches


def test_nothing_advises_installing_evalkit_by_name():
    files = [
        path
        for folder in ("evalkit", "trainers", "docs", "examples")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".toml", ".html", ".js", ".jinja", ".md", ".yml")
    ]
    assert len(files) > 100
    assert [p for p in files if FETCHES_BY_NAME.search(p.read_text(encoding="utf-8"))] == []
