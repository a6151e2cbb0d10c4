"""Write tool_logs.zip: one toy study, logged by each tool's own code.

The tools are too heavy to install for the tests. To log it again, install hydra-core, lightning,
sacred, wandb, ray, rl_zoo3 and a 2.x release of mlflow in an environment of their own, and run this
file. Nothing here uses the network.
"""

import contextlib
import itertools
import os
import re
import runpy
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RUNS = [
    {"algo": algo, "seed": seed, "env": env}
    for algo, seed, env in itertools.product(["new", "old"], [3, 5], ["hop", "walk"])
]
STEPS = [100, 200, 300]


def score(run, step):
    return step / 100 + run["seed"] / 4 + 10 * (run["algo"] == "new") + 100 * (run["env"] == "walk")


def hydra_core():
    import hydra

    @hydra.main(version_base=None)
    def train(config):
        folder = Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir)
        lines = [f"{step},{score(config, step)}\n" for step in STEPS]
        (folder / "metrics.csv").write_text("".join(["step,return\n", *lines]))

    sys.argv = ["train.py", "-m", "+algo=new,old", "+seed=3,5", "+env=hop,walk"]
    train()
    for file in [*Path().rglob("hydra.yaml"), *Path().rglob("multirun.yaml")]:
        file.unlink()  # They record where the program ran.


def lightning():
    from lightning.pytorch.loggers import CSVLogger

    for run in RUNS:
        logger = CSVLogger(".")
        logger.log_hyperparams(run)
        for step in STEPS:
            logger.log_metrics({"train_loss": 1 / step}, step=step - 1)
            logger.log_metrics({"val_return": score(run, step)}, step=step)
        logger.save()


def sacred():
    import sacred

    for run in RUNS:
        experiment = sacred.Experiment("study", save_git_info=False, interactive=True)
        experiment.observers.append(sacred.observers.FileStorageObserver(".", copy_sources=False))
        experiment.add_config(run)

        @experiment.main
        def main(_run, run=run):
            _run.observers[0].run_entry["host"] = {}
            _run.experiment_info.update(base_dir="", sources=[], dependencies=[])
            _run.observers[0].run_entry["experiment"] = _run.experiment_info
            for step in STEPS:
                _run.log_scalar("gain", score(run, step), step / 400)
                # As PyMARL's logger does.
                _run.info.setdefault("test_return_mean", []).append(np.float64(score(run, step)))
                _run.info.setdefault("test_return_mean_T", []).append(step)

        experiment.run(options={"--capture": "no", "--loglevel": "ERROR"})


def wandb():
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    quiet = {"x_disable_meta": True, "x_disable_stats": True, "console": "off", "silent": True}
    for run in RUNS:
        settings = wandb.Settings(mode="offline", host="host", disable_git=True, **quiet)
        with wandb.init(config=run, settings=settings, project="study") as logged:
            logged.log({"note": "x" * 70_000})  # A record that spans three blocks.
            for step in STEPS:
                value = np.nan if (run, step) == (RUNS[0], 200) else score(run, step)
                logged.log({"eval": {"return": value}, "global_step": step, "loss": 0.5})
            logged.summary["wins"] = run["seed"]
    for file in [*Path().rglob("*")]:
        if file.is_symlink() or (file.is_file() and file.suffix != ".wandb"):
            file.unlink()


def ray():
    from ray.tune.logger import JsonLoggerCallback

    class Trial(SimpleNamespace):
        __hash__ = object.__hash__

    logger = JsonLoggerCallback()
    logger._restore_from_remote = lambda *_: None
    for number, run in enumerate(RUNS):
        Path(folder := f"train_ab12c_{number:05}").mkdir()
        trial = Trial(config=run, local_path=folder, init_local_path=lambda: None)
        for at, step in enumerate(STEPS, start=1):
            value = np.float32(np.nan if (run, step) == (RUNS[0], 300) else score(run, step))
            result = {"score": value, "training_iteration": at, "timesteps_total": step}
            logger.log_trial_result(at, trial, result)
        logger.log_trial_end(trial)
    for file in [*Path().rglob("*.pkl")]:
        file.unlink()


def mlflow_skinny():
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    client = mlflow.MlflowClient("sqlite:///mlflow.db")
    experiment = client.create_experiment("study", artifact_location="s3://study")
    for run in [*RUNS, RUNS[0]]:
        id = client.create_run(experiment).info.run_id
        for key, value in run.items():
            client.log_param(id, key, value)
        for step in STEPS:
            value = np.nan if (run, step) == (RUNS[0], 200) else score(run, step)
            client.log_metric(id, "return", value, step=step)
    client.delete_run(id)


def rl_zoo3():
    for algo, seed in itertools.product(["a2c", "ppo"], [30, 50]):
        flags = f"--algo {algo} --env CartPole-v1 --seed {seed} -n 64 -f . --eval-freq 32"
        options = "--eval-episodes 2 --verbose 0 -params n_envs:1 n_steps:32"
        sys.argv = ["train.py", *flags.split(), *options.split()]
        runpy.run_module("rl_zoo3.train", run_name="__main__")
    for file in [*Path().rglob("*.zip"), *Path().rglob("command.txt")]:
        file.unlink()


if __name__ == "__main__":
    tools = [hydra_core, lightning, sacred, wandb, ray, mlflow_skinny, rl_zoo3]
    with zipfile.ZipFile(
        Path(__file__).with_name("tool_logs.zip"), "w", zipfile.ZIP_LZMA
    ) as archive:
        archive.writestr(
            "versions.txt", "".join(f"{t.__name__} {version(t.__name__)}\n" for t in tools)
        )
        for tool in tools:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                tool()
                for file in sorted(file for file in Path().rglob("*") if file.is_file()):
                    # The same length, as some of the files are binary.
                    content = re.sub(
                        re.escape(folder).encode(), b"_" * len(folder), file.read_bytes()
                    )
                    archive.writestr(f"{tool.__name__}/{file.as_posix()}", content)
