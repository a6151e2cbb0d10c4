"""The examples that the docs show, each really run for one job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "name", "steps", "lowest", "highest"),
    [
        ("stable-baselines3", "rate", [2_000, 4_000, 6_000], 8, 500),
        ("rlcard", "dqn", [200, 400, 600], -7, 7),
    ],
)
def test_a_stock_trainer_runs_as_a_slurm_array_job(lab, folder, name, steps, lowest, highest):
    shutil.copytree(EXAMPLES / folder, lab.root, dirs_exist_ok=True)
    assert lab.register(name).warnings == ()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"SLURM_ARRAY_TASK_ID": "1", "PATH": path}
    script = ["bash", EXAMPLES / "slurm/array.sh", name]
    subprocess.run(script, cwd=lab.root, env=environment, check=True)
    assert lab.ingest(name).done == 1
    rewards = lab.rows(name).query("measure == 'reward'")
    assert rewards["step"].tolist() == steps
    assert rewards["value"].between(lowest, highest).all()
