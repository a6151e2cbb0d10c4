"""The version rises with the stored format, and a study outlives the release that registered it."""

import json
import re
import shutil
from pathlib import Path

import evalkit

CHECKOUT = Path(__file__).parents[1]


def test_the_minor_version_is_the_newest_format_that_a_study_stores(finished):
    records = [json.loads(path.read_bytes()) for path in finished.root.glob("*/**/*.json")]
    newest = max(record.get("format", 1) for record in [*records, *finished.ledger()])
    assert int(evalkit.__version__.split(".")[1]) == newest
    assert (CHECKOUT / f"tests/released/format-{newest}").is_dir()


def test_the_changelog_and_the_citation_name_this_version():
    for name, pattern in [("CHANGELOG.md", r"^## (\S+)"), ("CITATION.cff", r"^version: (\S+)")]:
        text = (CHECKOUT / name).read_text(encoding="utf-8")
        assert re.search(pattern, text, re.MULTILINE)[1] == evalkit.__version__


def test_a_study_of_an_earlier_release_runs_on_under_its_digest(lab):
    shutil.copytree(CHECKOUT / "tests/released/format-1", lab.root, dirs_exist_ok=True)
    path = lab.root / "prereg/stopped.lock.json"
    stored = path.read_bytes()
    assert json.loads(stored)["evalkit"] == "0.1.0" != evalkit.__version__
    assert lab.run("stopped", jobs=1).ok
    assert lab.verify("stopped").problems == ()
    assert lab.analyze("stopped").study.digest == json.loads(stored)["digest"]
    assert path.read_bytes() == stored
