"""The examples that the docs show, each really run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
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


@pytest.mark.slow
def test_stable_baselines3_is_tuned_and_then_confirmed(lab):
    shutil.copytree(EXAMPLES / "stable-baselines3", lab.root, dirs_exist_ok=True)
    assert lab.check("tuned").warnings == ()
    smaller = "count = 6", "count = 2", "trials = 4", "trials = 2", "4_000", "400", "1_000", "200"
    # The script trains for 500 steps more, which is a large share of this shorter run.
    smaller += 'grid = "mean"', 'grid = "mean", tolerance = 800'
    lab.edit("prereg/tuned.toml", *smaller, "direction =", 'test = "paired-t"\ndirection =')
    lab.register("tuned")
    assert lab.run("tuned", jobs=2).done == 8
    found = lab.analyze("tuned").to_dict()
    assert found["status"] == "confirmatory"
    for arm in found["tuning"]["arms"].values():
        assert arm["chosen"] == max(arm["tried"], key=lambda trial: trial["score"])["settings"]


@pytest.mark.slow
def test_the_tutorial_runs_as_it_is_written(lab, monkeypatch):
    (lab.root / "train.py").unlink()
    monkeypatch.chdir(lab.root)
    page = (EXAMPLES.parent / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            for line in block.splitlines():
                assert (done := lab.cli(*shlex.split(line)[1:])).exit_code == 0, done.output
        elif language == "latex":
            Path("main.tex").write_text(block)
            if shutil.which("pdflatex"):
                subprocess.run(["pdflatex", "-halt-on-error", "main"], check=True, input=b"")
                assert "Overfull" not in Path("main.log").read_text(errors="replace")
        elif named := re.match(r"# (In )?(prereg/\S+)", block):
            start = Path(named[2]).read_text().partition("[hypotheses.H1]")[0] if named[1] else ""
            Path(named[2]).write_text(start + block)
        else:
            written = tomllib.loads(Path("prereg/main.toml").read_text())
            shown = tomllib.loads(block)
            assert shown["tuning"] == written["tuning"]
            assert shown["train"]["tune"] == written["train"]["tune"]
    main, ablation, sweep = map(lab.analyze, ("main", "ablation", "sweep"))
    for found in (main["H1"], ablation["traces"], sweep["depends"]):
        assert (found.status, found.attempts) == ("confirmatory", 1)
    assert (main["H1"].n, main["H1"].verdict) == (12, "supported")
    rate = main.to_dict()["tuning"]["arms"]["ours"]["chosen"]["params.rate"]
    params = ablation.study.resolved["recipes"]["no_decay"][""]["own"]["params"]
    assert params == {"rate": rate, "traces": 0.8, "decay": 0}
    assert "chosen in “main”" in " ".join(map(str, ablation["decay"].notes))
    assert 'data-chart="tuning-expected-best"' in Path("reports/main/index.html").read_text()


@pytest.mark.slow
def test_a_hydra_and_jax_trainer_runs_its_seeds_together(lab):
    shutil.copytree(EXAMPLES / "hydra-jax", lab.root, dirs_exist_ok=True)
    lab.edit("prereg/baseline.toml", "count = 16", "count = 8", "steps = 100", "steps = 40")
    assert lab.register("baseline").warnings == ()
    assert lab.run("baseline").done == 16
    returns = lab.rows("baseline").groupby("step")["value"]
    assert returns.mean().is_monotonic_increasing and returns.nunique().min() > 12
    assert list(lab.verify("baseline", replay=1).replays.values()) == ["identical"]


@pytest.mark.slow
def test_rl_zoo_runs_unedited(lab):
    if not (python := os.getenv("RL_ZOO_PYTHON")):
        pytest.skip("RL_ZOO_PYTHON does not name a Python with rl_zoo3")
    (lab.root / "train.py").unlink()
    shutil.copytree(EXAMPLES / "rl-zoo", lab.root, dirs_exist_ok=True)
    smaller = "10_000", "1_000", "2_500", "250", '"2500"', '"250"'
    lab.edit("prereg/algorithms.toml", '"python"', f"'{python}'", *smaller)
    assert lab.register("algorithms").warnings == ()
    assert lab.run_job("algorithms", 0).ok and lab.ingest("algorithms").done == 1
    rewards = lab.rows("algorithms").query("measure == 'reward'")
    assert (
        rewards["step"].tolist() == [250, 500, 750, 1000] and rewards["value"].between(8, 500).all()
    )


@pytest.mark.slow
def test_cleanrl_runs_unedited(lab):
    if not (script := os.getenv("CLEANRL_PPO")):
        pytest.skip("CLEANRL_PPO does not name a copy of CleanRL's ppo.py")
    shutil.copytree(EXAMPLES / "cleanrl", lab.root, dirs_exist_ok=True)
    shutil.copy(script, lab.root)
    lab.edit("prereg/rate.toml", "50_000", "2_000", "10_000", "500")
    lab.register("rate")
    assert lab.run_job("rate", 0).ok and lab.ingest("rate").done == 1
    returns = lab.rows("rate").query("measure == 'charts/episodic_return'")
    assert (
        returns["step"].tolist() == [500, 1000, 1500, 2000]
        and returns["value"].between(8, 500).all()
    )
