"""What could change what a run is gets used or asked about, and the advice works."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import evalkit
from evalkit import InputError, load
from evalkit._cli.main import main

ARMS = ["old", "new"]


def refusal(source, **options):
    with pytest.raises(InputError) as raised:
        evalkit.compare(source, control="old", treatment="new", **options)
    return str(raised.value)


def test_the_first_note_says_what_was_read(study):
    export = study.rename(columns={"seed": "params.seed"}).assign(host="a")
    export.insert(0, "run_id", export.groupby(["arm", "params.seed", "task"]).ngroup().map(hex))
    found = evalkit.compare(export, control="old", treatment="new")
    assert found["H1"].n == 3 and str(found.notes[0]) == (
        "Read 2 arms × 3 seeds × 2 tasks × 3 steps; seed from params.seed; scores from value; "
        "unused: run_id, host."
    )


def test_run_ids_on_several_tasks_are_not_more_seeds(study):
    ids = "id" + study.groupby(["arm", "seed", "task"]).ngroup().astype(str)
    found = evalkit.compare(
        study.assign(run_id=ids).drop(columns="seed"), control="old", treatment="new"
    )
    assert (found["H1"].n, found["H1"].paired) == (3, False)


def test_the_points_of_one_curve_are_not_runs():
    noise = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"agent": np.repeat(ARMS, 30), "rew": np.tile(np.arange(30), 2) + noise})
    steps = np.tile(np.arange(30) * 1000, 2)
    assert "checkpoints, not runs" in refusal(table.assign(env_step=steps))
    assert 'what is "budget"' in refusal(table.assign(budget=steps))
    assert "--ignore position" in refusal(table)
    assert len(load(table, ignore="position")) == 60


@pytest.mark.slow
def test_data_sets_are_not_runs(save):
    scores = {"old": [0.3, 0.5, 0.7, 0.9], "new": [0.31, 0.52, 0.73, 0.94]}
    wide = pd.DataFrame(scores).assign(data=[*"wxyz"])
    for table in (wide, wide.melt("data", var_name="model")):
        flags = re.findall(r"--(?:seed-column|where|ignore) [\w=]+", refusal(save("a.csv", table)))
        assert len(flags) == 3
        for flag in flags:
            line = f"compare a.csv --control old --treatment new {flag}"
            assert CliRunner().invoke(main, shlex.split(line)).exit_code == 0


def test_other_measures_and_arms_raise_no_doubt():
    table = pd.DataFrame({"old": [3, 1, 2], "new": [5, 6, 4], "third": [7, 9, 12], "#": [1, 2, 3]})
    assert len(load(table, arms=ARMS)) == 6
    long = table.melt(value_vars=ARMS, var_name="arm").assign(won=[0, 1, 1, 1, 0, 1], steps_total=9)
    assert len(load(long, arms=ARMS)) == 6


def test_summaries_are_not_scores(save):
    assert "per-seed scores" in refusal(save("a.csv", ",old,new\nhop,10.0 ± 1.0,12.0 ± 1.5\n"))


def test_evaluation_episodes_are_averaged_and_training_episodes_are_not():
    index = pd.MultiIndex.from_product(
        [ARMS, range(4), range(20)], names=["arm", "seed", "episode"]
    )
    table = pd.DataFrame({"value": np.random.default_rng(0).normal(size=160)}, index).reset_index()
    loaded = load(table)
    np.testing.assert_allclose(loaded["value"], table.groupby(["arm", "seed"])["value"].mean())
    assert "step" in load(table, columns={"step": "episode"})
    rising = load(table.assign(value=table["value"] + table["episode"]))
    assert "step" in rising and "--game-column episode" in rising.attrs["notes"][1]


def test_a_duplicate_names_the_column_that_differs(study):
    assert "--task-column level" in refusal(study.rename(columns={"task": "level"}))
    apart = study.assign(step=study["step"] + (study["task"] == "hop"))
    assert "--task-column level" in refusal(apart.rename(columns={"task": "level"}), every=150)


def test_files_that_may_be_tasks_are_asked_about(study, save, same):
    for (arm, task), rows in study.groupby(["arm", "task"]):
        save(f"seeded/{arm}/{task}.csv", rows.drop(columns=["arm", "task"]))
        save(f"bare/{task}_{arm}.csv", rows[rows["step"] == 300][["value"]])
    same(load("seeded", pattern=re.search('--pattern "(.*?)"', refusal("seeded"))[1]), study)
    assert '--pattern "{task}_{arm}.csv"' in refusal("bare")


def test_folders_of_checkpoints_are_not_seeds(save):
    for arm in ARMS:
        for step in (100, 200):
            save(f"r/{arm}/checkpoint_{step}/scores.csv", f"return\n{step}\n")
    assert "checkpoint_100" in refusal("r")


def test_several_lists_for_an_arm_are_asked_about():
    for name in ("old_a1", "old_a2", "new_a1", "new_a2"):
        np.save(name, [3.0, 1.0, 2.0])
    assert "--step-column position" in refusal(".")
    assert load(".", arms=ARMS, columns={"step": "position"})["run"].max() == 1
    assert load(".", arms=ARMS, columns={"seed": "position"})["run"].max() == 5


def test_the_step_column_is_obeyed_in_folders(save):
    for arm, length in {"old": 1000, "new": 4000}.items():
        for seed in range(3):
            steps = np.arange(1, 9) * length
            log = pd.DataFrame({"epoch": range(1, 9), "interactions": steps, "ret": steps + seed})
            save(f"runs/{arm}/{seed}/metrics.csv", log)
    assert "--step-column interactions" in refusal("runs")
    assert 'no column "clock"' in refusal("runs", columns={"step": "clock"})
    axis = {"columns": {"step": "interactions"}}
    assert "--every 4000 --rule exact" in refusal("runs", **axis)
    found = evalkit.compare(
        "runs", control="old", treatment="new", every=4000, rule="exact", **axis
    )
    assert found["H1"].estimate == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pattern": "{arm}_{seed}"}, "fits no path"),
        ({"pattern": "{algo}.csv"}, "It may have {arm}"),
        ({"where": {"lr": 1}}, 'no column "lr"'),
        ({"where": {"task": "run"}}, "no run of these arms has task=run"),
        ({"ignore": "lr"}, 'no column "lr"'),
        ({"sheet": "one"}, "is for a workbook"),
        ({"columns": {"game": "position 2"}}, 'no column "position 2"'),
        ({"pattern": "{task}.csv", "columns": {"task": "task"}}, "Keep one"),
    ],
)
def test_a_flag_that_cannot_be_obeyed_is_refused(study, save, options, words):
    assert words in refusal(save("a.csv", study), **options)


def test_settings_and_counters_in_a_path_are_neither_tasks_nor_seeds(save):
    for arm in ARMS:
        for n in range(2):
            log = f"step,return\n1,0\n2,{n}\n"
            save(f"lightning/{arm}/version_{n}/metrics.csv", log)
            save(f"named/{arm}/{['brisk', 'calm'][n]}-{arm[0]}/metrics.csv", log)
            save(f"sweep/{arm}/lr=0.{n + 1}/seed=0/metrics.csv", log)
            save(f"sweep/{arm}/meta.yaml", "by: me")
    for folder in ("lightning", "named"):
        assert list(load(folder, arms=ARMS)) == ["arm", "run", "step", "measure", "value"]
    assert '"lr=0.1" and "lr=0.2"' in refusal("sweep")
    with pytest.raises(InputError, match='no file holds the arm "neww"'):
        load("named", arms=["old", "neww"])


def test_the_rows_of_one_runs_file_may_be_episodes(save):
    for arm in ARMS:
        save(f"r/{arm}_seed1.csv", "return\n1\n2\n6\n")
    assert "--game-column position" in refusal("r")
    assert load("r", columns={"game": "position"})["value"].tolist() == [3, 3]


def test_where_compares_numbers_as_the_file_writes_them(study, save, same):
    both = pd.concat([study.assign(lr=0.001), study.assign(lr=0.01, value=0.5)])
    save("a.csv", both, sep=";", decimal=",")
    for rate in (0.001, "1e-3", "0,001"):
        same(load("a.csv", where={"lr": rate}), study)
    assert '"lr" has "0,001" and "0,01"' in refusal("a.csv", where={"lr": 0.1})
