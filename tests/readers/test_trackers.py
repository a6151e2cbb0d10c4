"""Trackers and trainers, with no flag. Their own libraries write the files where installed."""

import json
from importlib.metadata import EntryPoint
from pathlib import Path

import pandas as pd
import pytest

import evalkit
from evalkit import InputError, load
from evalkit._readers.formats import LOG_FORMATS
from evalkit._readers.runs import read_run

ARMS = ["old", "new"]


def runs_of(study):
    for (arm, seed, task), rows in study.groupby(["arm", "seed", "task"]):
        points = list(zip(rows["step"].tolist(), rows["value"].tolist(), strict=True))
        yield {"algo": arm, "seed": int(seed), "env": task}, points


@pytest.fixture
def events():
    pytest.importorskip("tensorboard")
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    def write(folder, points, tag="eval/return", time=1, purge_step=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        start = SessionLog(status=SessionLog.START)
        records = [Event(step=purge_step, session_log=start)] if purge_step else []
        for step, value in points:
            values = [Summary.Value(tag=name, simple_value=value) for name in (tag, "loss")]
            records.append(Event(step=step, summary=Summary(value=values)))
        with Path(folder, f"events.out.tfevents.{time}").open("wb") as file:
            for record in records:
                record.wall_time = time
                RecordWriter(file).write(record.SerializeToString())

    return write


def test_cleanrls_run_names(study, events, same):
    for run, points in runs_of(study):
        name = "runs/{env}__{algo}__{seed}__1700000000".format(**run)
        events(name, points, "charts/episodic_return")
    same(load("runs"), study)


@pytest.mark.slow
def test_stable_baselines_run_counter_is_no_seed(study, events, same):
    curves = study[study["task"] == "hop"].drop(columns="task")
    for run, points in runs_of(study[study["task"] == "hop"]):
        events(f"counted/{run['algo']}_{run['seed'] + 1}", points, "rollout/ep_rew_mean")
        events(f"seeded/{run['algo']}/seed{run['seed']}_1", points, "rollout/ep_rew_mean")
        events(f"nested/{run['algo']}/{run['seed']}/PPO_1", points, "rollout/ep_rew_mean")
        events(f"own/{run['algo']}_{run['seed'] + 1}", points)
    same(load("seeded", arms=ARMS), curves)
    same(load("nested", arms=ARMS), curves)
    counted = evalkit.compare("counted", control="old", treatment="new")
    assert (counted["H1"].n, counted["H1"].paired) == (3, False)
    for loaded in (load("own"), load("counted", pattern="{arm}_{seed}")):
        assert set(loaded["seed"]) == {1, 2, 3}


def test_steps_that_go_back_are_asked_about(events, readings):
    def read(folder, **options):
        return load(folder, **options)[["step", "value"]].to_numpy().tolist()

    dead = [(10, 1), (20, 2), (30, 9), (40, 9)]
    events("purged/a/s0", dead)
    events("purged/a/s0", [(35, 3)], time=2, purge_step=25)
    assert read("purged") == [[10, 1], [20, 2], [35, 3]]
    events("workers/a/s0", [(10, 1), (21, 3), (20, 2)])
    assert read("workers") == [[10, 1], [20, 2], [21, 3]]
    events("again/a/s0", dead)
    events("again/a/s0", [(30, 3)], time=2)
    assert "go back from 40 to 30" in readings("load again")[0]
    assert read("again", restarts="replace") == [[10, 1], [20, 2], [30, 3]]
    events("reset/a/s0", [*dead, (10, 5), (20, 6)])
    assert [*readings("load reset")[1]] == [
        f"--restarts {how}" for how in ("replace", "continue", "first")
    ]
    assert read("reset", restarts="replace") == [[10, 5], [20, 6]]
    assert read("reset", restarts="continue") == [*map(list, dead), [50, 5], [60, 6]]
    assert read("reset", restarts="first") == [*map(list, dead)]


@pytest.mark.slow
def test_mlflows_folder_and_its_export(study, same, monkeypatch):
    store = "mlruns"
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path(store).absolute().as_uri())
    client = mlflow.MlflowClient()
    experiment = client.create_experiment("study")
    for run, points in [*runs_of(study), next(runs_of(study))]:
        id = client.create_run(experiment).info.run_id
        for key, value in run.items():
            client.log_param(id, key, value)
        for step, value in points:
            client.log_metric(id, "return", value, step=step)
        client.log_metric(id, "loss", 1.0)
    with pytest.raises(InputError, match="duplicate"):
        load(store)
    client.delete_run(id)
    same(load(store), study)
    same(load(".", arms=ARMS, measure="return"), study)
    mlflow.search_runs([experiment]).to_csv("export.csv")
    same(load("export.csv", arms=ARMS), study[study["step"] == 300].drop(columns="step"))


def test_sacred(study, save, same):
    for number, (run, points) in enumerate(runs_of(study), start=1):
        steps, values = zip(*points, strict=True)
        save(f"s/{number}/config.json", json.dumps(run | {"net": {"width": 64}}))
        save(f"s/{number}/run.json", '{"status": "COMPLETED", "result": null}')
        save(f"s/{number}/metrics.json", json.dumps({"gain": {"steps": steps, "values": values}}))
    same(load("s"), study)
    same(load("s", arms=ARMS, where={"env": "hop"}), study[study["task"] == "hop"])
    assert read_run(Path("s/12"), "sacred")["value"].tolist() == list(values)
    save("s/12/metrics.json", "{}")
    assert load("s")["value"].isna().sum() == 1


def test_ray_tune(study, save, same):
    for number, (run, points) in enumerate(runs_of(study)):
        folder = f"ray/PPO/PPO_ab12c_{number:05}_{number}_2026-01-02_03-04-05"
        results = [
            {"env_runners": {"episode_return_mean": value}, "num_env_steps_sampled_lifetime": step}
            | {"training_iteration": step // 100, "done": False, "pid": 7, "config": run}
            for step, value in points
        ]
        save(f"{folder}/params.json", json.dumps(run))
        save(f"{folder}/result.json", "\n".join(map(json.dumps, results)))
    same(load("ray", arms=ARMS), study)
    by_iteration = load("ray", columns={"step": "training_iteration"})
    same(by_iteration, study.assign(step=study["step"] // 100))


def test_progress_files(study, save, same):
    curves = study[study["task"] == "hop"].drop(columns="task")
    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        log = pd.DataFrame({"Epoch": rows["step"], "AverageEpRet": rows["value"], "MaxEpRet": 99})
        save(f"spinup/{arm}/{arm}_s{seed}/progress.txt", log, sep="\t")
        log = log.set_axis(["time/total_timesteps", "eval/mean_reward", "time/fps"], axis=1)
        training = log.drop(columns="eval/mean_reward").assign(**{"rollout/ep_rew_mean": 0})
        save(f"sb3/{arm}_{seed}/progress.csv", pd.concat([log, training]))
    same(load("spinup"), curves)
    same(load("sb3", measure="eval/mean_reward"), curves)


def test_a_monitors_true_and_false(save):
    save("a/0/monitor.csv", '#{"t_start": 0}\nr,l,t,is_success\n1,5,1,False\n1,5,2,True\n')
    assert load(".", measure="is_success")["value"].tolist() == [0, 1]


def test_marl_eval(study, save, same):
    merged = {}
    for number, (run, points) in enumerate(runs_of(study)):
        steps = {
            f"step_{at}": {"step_count": step, "return": [value - 1, value + 1], "win_rate": [0.5]}
            for at, (step, value) in enumerate(points)
        }
        own = {f"seed_{run['seed']}": steps | {"absolute_metrics": {"return": [0]}}}
        merged.setdefault(run["env"], {}).setdefault(run["algo"], {}).update(own)
        document = {"suite": {run["env"]: {run["algo"]: own}}}
        save(f"runs/{run['algo']}/202404191002{number:02}/metrics.json", json.dumps(document))
    same(load(save("merged.json", json.dumps({"suite": merged})), measure="return"), study)
    same(load("runs", arms=ARMS, measure="return"), study)


def test_tables_from_the_wandb_api(study, save, same):
    runs = list(runs_of(study))
    table = pd.DataFrame(
        {"summary": {"gain": points[-1][1], "_step": 2, "grad": {"max": None}}, "config": run}
        | {"name": f"brisk-sun-{number}"}
        for number, (run, points) in enumerate(runs)
    )
    finals = study[study["step"] == 300].drop(columns="step")
    same(load(table, arms=ARMS), finals)
    same(load(save("project.csv", table, index=True)), finals)
    curves = study[study["task"] == "hop"].drop(columns="task")
    names = curves["arm"] + "-seed" + curves["seed"].astype(str)
    history = pd.DataFrame({"_step": curves["step"], "return": curves["value"], "name": names})
    same(load(history.assign(_runtime=1.5), arms=ARMS), curves)


def test_a_bucketed_wandb_chart_is_read_and_a_grouped_one_is_not(study, save, same):
    def export(title):
        columns = {"Step": [100.2, 199.9, 300]}
        for run, points in runs_of(study):
            for suffix, shift in {"": 0, "__MIN": -1, "__MAX": 1}.items():
                columns[f"{title.format(**run)} - return{suffix}"] = [v + shift for _, v in points]
        return save("chart.csv", pd.DataFrame(columns), quoting=1)

    same(load(export("{env}__{algo}__{seed}__1700000000")), study)
    with pytest.raises(InputError, match="not per-seed data"):
        load(export("group: {algo}_{seed}"))


def test_a_package_adds_a_format(save, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text(encoding="utf-8")
    save("my_format.py", page.partition("### A format of your own")[2].split("```")[1][6:])
    monkeypatch.syspath_prepend(Path.cwd())
    point = EntryPoint("scores", "my_format:SCORES", "evalkit.log_formats")
    monkeypatch.setattr(
        "evalkit._registry.entry_points", lambda group: [point] * (group == point.group)
    )
    monkeypatch.setattr(LOG_FORMATS, "_paths", type(LOG_FORMATS)._paths.func(LOG_FORMATS))
    save("runs/ours/seed7/a.scores", "10=0.5\n")
    assert load("runs").to_numpy().tolist() == [["ours", 7, 10, "return", 0.5]]
    assert read_run(Path("runs"), "scores")["value"].tolist() == [0.5]
