import shutil
from pathlib import Path

import pytest

import evalkit

PLANS = sorted(Path(__file__).parents[2].glob("examples/gin-rummy/*.toml"))


def test_there_are_plans():
    assert PLANS


@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan.stem)
def test_an_ablation_is_ready_to_register(plan, tmp_path):
    (tmp_path / "prereg").mkdir()
    (tmp_path / "start.safetensors").touch()
    assert evalkit.check(shutil.copy(plan, tmp_path / "prereg"), workspace=tmp_path).runs >= 16
