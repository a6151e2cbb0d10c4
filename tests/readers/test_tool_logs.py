"""Logs that the tools themselves wrote: see make_tool_logs.py."""

import json
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, load

HERE = Path(__file__).parent
MAKER = runpy.run_path(str(HERE / "make_tool_logs.py"))


def unpacked(tool):
    with zipfile.ZipFile(HERE / "tool_logs.zip") as archive:
        archive.extractall(members=[name for name in archive.namelist() if name.startswith(tool)])
    return tool


@pytest.fixture
def logged():
    rows = [
        (*run.values(), step, MAKER["score"](run, step))
        for run in MAKER["RUNS"]
        for step in MAKER["STEPS"]
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "value"])


@pytest.mark.parametrize(
    ("tool", "measure", "nan"),
    [
        ("hydra_core", None, None),
        ("lightning", None, None),
        ("sacred", "test_return_mean", None),
        ("wandb", "eval/return", 1),
        ("ray", None, 2),
        ("mlflow_skinny", None, 1),
    ],
)
def test_the_settings_give_arm_seed_and_task(logged, same, tool, measure, nan):
    expected = logged.assign(value=logged["value"].mask(logged.index == nan))
    same(load(unpacked(tool), measure=measure, save="a.toml"), expected)
    same(load(tool, measure=measure, arms=["old", "new"]), expected)
    same(load("a.toml"), expected)


def test_an_older_mlflow_store_is_left_as_it_was():
    store = Path(unpacked("mlflow_skinny"), "mlflow.db")
    before = store.read_bytes()
    assert len(load(store)) == 24 and store.read_bytes() == before


def test_fractional_steps(logged, same):
    same(load(unpacked("sacred"), measure="gain"), logged.assign(step=logged["step"] / 400))
    halves = load("sacred", measure="gain", every=0.5)
    np.testing.assert_allclose(halves["value"], logged.query("step == 200")["value"] - 0.5)


def test_wandbs_summary_and_a_damaged_log():
    loaded = load(unpacked("wandb"), measure="wins")
    assert loaded["value"].tolist() == loaded["seed"].tolist()
    file = next(Path("wandb").rglob("*.wandb"))
    file.write_bytes(file.read_bytes().replace(b"xxxx", b"xxyx", 1))
    with pytest.raises(InputError, match="damaged"):
        load("wandb", measure="wins")


def test_rl_zoos_counter_is_no_seed(readings):
    _, results = readings(f"load {unpacked('rl_zoo3')}")
    assert list(results) == ["--format sb3-monitor", "--format sb3-evaluations"]
    loaded = load("rl_zoo3", format="sb3-evaluations").query("arm == 'ppo' and seed == 50")
    written = np.load("rl_zoo3/ppo/CartPole-v1_2/evaluations.npz")["results"].mean(axis=1)
    assert loaded["value"].tolist() == written.tolist() and {*loaded["task"]} == {"CartPole-v1"}


@pytest.mark.slow
def test_add_hparams_gives_settings_and_no_point_at_step_0(logged, same):
    writers = pytest.importorskip("torch.utils.tensorboard")
    for number, run in enumerate(MAKER["RUNS"]):
        with writers.SummaryWriter(f"runs/job{number}") as writer:
            for step in MAKER["STEPS"]:
                writer.add_scalar("return", MAKER["score"](run, step), step)
            writer.add_hparams(run, {"return": MAKER["score"](run, 300), "hparam/best": number})
    same(load("runs", measure="return"), logged)
    assert load("runs", measure="hparam/best")["value"].tolist() == [*range(8)]


@pytest.mark.slow
def test_cleanrls_evaluation_episodes_are_averaged():
    writers = pytest.importorskip("torch.utils.tensorboard")
    with writers.SummaryWriter("runs/CartPole-v1__dqn__1__1700000000") as writer:
        writer.add_text("hyperparameters", "|param|value|")
        for episode, value in enumerate([1.0, 2.0, 9.0]):
            writer.add_scalar("eval/episodic_return", value, episode)
    assert load("runs").to_numpy().tolist() == [
        ["dqn", 1, "CartPole-v1", "eval/episodic_return", 4]
    ]


@pytest.mark.slow
def test_tensorboards_own_downloads(curves, save, same):
    writers = pytest.importorskip("torch.utils.tensorboard")
    from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
    from tensorboard.context import RequestContext
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin

    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        with writers.SummaryWriter(f"runs/{arm}_seed{seed}") as writer:
            for row in rows.itertuples():
                writer.add_scalar("return", row.value, row.step)
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory("runs").Reload()
    plugin = ScalarsPlugin(
        TBContext(data_provider=data_provider.MultiplexerDataProvider(runs, "runs"))
    )
    for kind in ("json", "csv"):
        for run in runs.Runs():
            body, _ = plugin.scalars_impl(RequestContext(), "return", run, "", kind)
            save(f"{kind}/{run}.{kind}", body if kind == "csv" else json.dumps(body))
        same(load(kind), curves)
