"""The package in examples/plugin adds a game, a trainer and a measure, as the manual shows."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PLUGIN = CHECKOUT / "examples/plugin"


def test_the_manual_shows_the_examples_own_code():
    sources = [
        file.read_text(encoding="utf-8")
        for file in PLUGIN.rglob("*.[pt][yo]*")
        if file.suffix != ".pyc"
    ]
    manual = (CHECKOUT / "docs/extending.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", manual, re.DOTALL)
    assert len(blocks) >= 4
    assert all(any(block in source for source in sources) for block in blocks)
    assert not any("evalkit._" in source for source in sources)


@pytest.mark.slow
def test_a_study_runs_on_the_installed_package(tmp_path):
    root, site = shutil.copytree(PLUGIN, tmp_path / "plugin"), tmp_path / "site"
    install = ["pip", "install", "--no-index", "--no-build-isolation", "--target", site, root]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    (workspace := tmp_path / "workspace").mkdir()
    shutil.copytree(root / "prereg", workspace / "prereg")
    plan = workspace / "prereg/nim.toml"
    plan.write_text(plan.read_text().replace("count = 8", f"list = {list(range(8))}"))

    def evalkit(*arguments):
        command = [sys.executable, "-m", "evalkit", *arguments, "--json"]
        environment = os.environ | {"PYTHONPATH": str(site)}
        return json.loads(subprocess.check_output(command, cwd=workspace, env=environment))

    evalkit("register", "prereg/nim.toml")
    evalkit("run", "nim", "--jobs", "1")
    evalkit("report", "nim")
    again = evalkit("recompute", "nim")
    assert again["ok"] and again["status"] == "confirmatory"
    assert again["findings"][0]["estimate"] < 0
    wins = {s["arm"]: s["mean"] for s in again["summaries"] if s["metric"] == "wins"}
    assert wins["long"] > 0.8
