"""A study with the user's own trainer stands on the core alone."""

import json
import subprocess
import sys

PLAN = """
title = "A pilot"
kind = "pilot"
seeds.count = 2
train = { function = "train:train", files = ["train.py"], steps = 1 }
arms.only = {}
metrics.final.measure = "score"
"""

TRAINER = """
def train(seed):
    return [{"step": 1, "score": seed % 7}]
"""

#: Runs each command in turn, and notes the game modules that are loaded after it.
COMMANDS = """
import json, sys
from pathlib import Path
from evalkit._cli.main import main

def command(name, *flags):
    try:
        main([name, "own", *flags])
    except SystemExit as exit:
        assert not exit.code, name
    loaded[name] = [module for module in sys.modules if module.startswith("evalkit._games")]

loaded = {}
for name in ("check", "register", "run", "status", "recompute"):
    command(name)
command("verify", "--replay", "--sample", "1")
command("export", "--out", "own.zip")
with open("train.py", "a") as file:
    file.write("# A comment, so that the amendment replays the runs.")
command("amend", "--reason", "a comment")
Path("loaded.json").write_text(json.dumps(loaded))
"""


def test_the_commands_of_an_own_trainer_study_load_no_game_module(tmp_path):
    (tmp_path / "prereg").mkdir()
    (tmp_path / "prereg/own.toml").write_text(PLAN)
    (tmp_path / "train.py").write_text(TRAINER)
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    commands = ("check", "register", "run", "status", "recompute", "verify", "export", "amend")
    assert json.loads((tmp_path / "loaded.json").read_text()) == {name: [] for name in commands}
