"""Every catalogue is complete, and every message that the source asks for is in one."""

import re
from pathlib import Path
from string import Formatter

import pytest

import evalkit
from evalkit._text import LANGUAGES, catalogue

PACKAGE = Path(evalkit.__file__).parent
AREAS = sorted(path.stem for path in (PACKAGE / "_text").glob("*.toml"))


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}


@pytest.mark.parametrize("area", AREAS)
def test_each_message_is_in_every_language_with_the_same_placeholders(area):
    for name, texts in catalogue(area).items():
        assert set(texts) == set(LANGUAGES), name
        assert placeholders(texts["en"]) == placeholders(texts["zh"]), name


@pytest.mark.parametrize("area", AREAS)
def test_no_sentence_was_left_in_english(area):
    for name, texts in catalogue(area).items():
        words = re.findall("[a-z]{2,}", re.sub(r"\{.*?\}", "", texts["en"]))
        assert len(words) < 3 or re.search("[\u4e00-\u9fff]", texts["zh"]), name


def test_every_code_in_the_source_exists():
    # A code that is put together, as f"report.mark_{status}" is, must at least start like one.
    call = re.compile(r"""\b[Mm]essage\(\s*f?["'](\w+)\.([\w-]*)(\{|["'] [~+])?""")
    sources = [path for kind in ("py", "html") for path in PACKAGE.rglob(f"*.{kind}")]
    used = [(path.name, *use) for path in sources for use in call.findall(path.read_text("utf-8"))]
    assert len(used) > 100
    missing = [
        f"{file}: {area}.{name}"
        for file, area, name, unfinished in used
        if area not in AREAS
        or not any(key.startswith(name) if unfinished else key == name for key in catalogue(area))
    ]
    assert not missing
