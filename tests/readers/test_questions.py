"""A choice that could change the answer is a question, and every command that it offers runs."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit import InputError, load

ARMS = ["old", "new"]
BOTH = "--control old --treatment new"


def refusal(source, **options):
    with pytest.raises(InputError) as raised:
        evalkit.compare(source, control="old", treatment="new", **options)
    return str(raised.value)


def estimates(results):
    return {flags: pytest.approx(one["findings"][0]["estimate"]) for flags, one in results.items()}


def lead(rows, column="value"):
    means = rows.groupby("arm")[column].mean()
    return means["new"] - means["old"]


def test_the_first_note_says_what_was_read(study):
    export = study.rename(columns={"seed": "params.seed"}).assign(host="a")
    export.insert(0, "run_id", export.groupby(["arm", "params.seed", "task"]).ngroup().map(hex))
    found = evalkit.compare(export, control="old", treatment="new", references="none")
    assert found["H1"].n == 3 and str(found.notes[0]) == (
        "Read 2 arms × 3 seeds × 2 tasks × 3 steps; seed from params.seed; scores from value; "
        "unused: run_id, host."
    )


def test_run_ids_on_several_tasks_are_not_more_seeds(study):
    ids = "id" + study.groupby(["arm", "seed", "task"]).ngroup().astype(str)
    table = study.assign(run_id=ids).drop(columns="seed")
    found = evalkit.compare(table, control="old", treatment="new", references="none")
    assert (found["H1"].n, found["H1"].paired) == (3, False)


@pytest.mark.parametrize("names", [("return", "test_return"), ("value", "won"), ("reward", "f1")])
def test_no_score_is_preferred_to_another(finals, save, readings, names):
    table = finals.drop(columns="value").assign(loss=0.5 * finals["seed"], hours=finals["value"])
    save("a.csv", table.assign(**{names[0]: finals["value"], names[1]: -finals["value"]}))
    _, results = readings(f"compare a.csv {BOTH}")
    assert estimates(results) == {
        f"--value-column {names[0]}": lead(finals),
        f"--value-column {names[1]}": -lead(finals),
    }


def test_a_blank_column_is_no_candidate(finals, save, same):
    same(load(save("a.csv", finals.assign(episode_reward=finals["value"], value=None))), finals)


def test_all_the_questions_are_asked_at_once(study, save, readings):
    table = study.assign(other=-study["value"], task=study["task"] + "_run")
    table.loc[table["arm"] == "old", "task"] = table["task"].str.replace("_", "-")
    save("a.csv", table.drop(index=[1, 2]))
    words, results = readings(f"compare a.csv {BOTH} --references none")
    for part in ("which is the score", '"hop-run" and "hop_run"', "ends at step 100", "no pair"):
        assert part in words
    flags = "--value-column other --spellings join --short-runs cut"
    cut = study[study["step"] == study["task"].map({"hop": 100, "walk": 300})]
    assert estimates(results)[flags] == -lead(cut)


def test_python_is_given_keywords_that_work(finals):
    table = finals.assign(other=-finals["value"])
    with pytest.raises(InputError, match=r"columns=\{'value': 'other'\}") as raised:
        load(table)
    loaded = [load(table, **one["options"]) for one in raised.value.details["readings"]]
    assert [one["value"].sum() for one in loaded] == [table["value"].sum(), table["other"].sum()]


def test_benchmark_asks_which_keys_are_the_arms(study, save, readings):
    document = {}
    for (task, arm), rows in study[study["step"] == 300].groupby(["task", "arm"]):
        document.setdefault(task, {})[arm] = {f"seed_{r.seed}": r.value for r in rows.itertuples()}
    save("a.json", json.dumps(document))
    words, results = readings("load a.json")
    assert "hop, walk" in words and "new, old" in words
    arms = results["--arm-column 'level 2' --task-column 'level 1'"]["arms"]
    assert [(one["arm"], one["tasks"]) for one in arms] == [("new", 2), ("old", 2)]
    with pytest.raises(InputError, match="which column has the arms"):
        evalkit.benchmark("a.json")


def test_one_arms_tasks_are_not_arms(study, save, readings):
    ours = study[study["arm"] == "new"]
    for task, rows in ours.groupby("task"):
        save(f"new/{task}.csv", rows.drop(columns=["arm", "task"]))
    arms = readings("load new")[1]["--constant arm=new --task-column 'file name'"]["arms"]
    assert arms == [{"arm": "new", "tasks": 2, "runs": 6, "values": 18}]
    loaded = load(save("new.json", json.dumps({"Alien": [1, 2], "Pong": [3, 4]})))
    assert ({*loaded["arm"]}, {*loaded["task"]}) == ({"new"}, {"Alien", "Pong"})


def test_normalised_and_raw_scores_are_not_joined_unasked(save):
    files = [save("old.csv", "seed,HNS\n1,0.5\n"), save("new.csv", "seed,score\n1,50\n")]
    assert "Are they one measure" in refusal(files)
    loaded = load(".", exclude="o*.csv", constant={"arm": "a"})
    assert loaded["value"].tolist() == [50] and "old.csv" in loaded.attrs["notes"][1]


def test_measures_are_not_arms(finals):
    table = finals[finals["arm"] == "old"].drop(columns=["arm", "value"]).assign(loss=[3, 1, 2])
    with pytest.raises(InputError, match="which column has the arms"):
        evalkit.benchmark(table.assign(f1=[0.1, 0.3, 0.2]))
    assert load(table.assign(accuracy=[0.1, 0.3, 0.2]))["arm"].nunique() == 1


def test_the_points_of_one_curve_are_not_runs():
    noise = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"agent": np.repeat(ARMS, 30), "rew": np.tile(np.arange(30), 2) + noise})
    steps = np.tile(np.arange(30) * 1000, 2)
    assert "checkpoints, not runs" in refusal(table.assign(env_step=steps))
    assert '"budget" has 0, 1000' in refusal(table.assign(budget=steps), measure="rew")
    assert "points of a curve" in refusal(table)
    assert len(load(table, ignore="position")) == 60


def test_an_arms_curves_are_not_rliables_tasks():
    curves = np.arange(30.0) + np.random.default_rng(0).normal(size=(4, 30))
    assert "'step': 'position 2'" in refusal({"old": curves, "new": curves + 1})


def test_data_sets_are_not_runs(save, readings):
    scores = {"old": [0.3, 0.5, 0.7, 0.9], "new": [0.31, 0.52, 0.73, 0.94]}
    wide = pd.DataFrame(scores).assign(data=[*"wxyz"])
    for table in (wide, wide.melt("data", var_name="model")):
        _, results = readings(f"compare {save('a.csv', table)} {BOTH} --references none")
        assert estimates(results)["--seed-column data"] == 0.025
        assert estimates(results)["--where data=w"] == 0.01


def test_a_setting_is_asked_about_though_every_run_has_its_own_seed(study):
    seeds = study.groupby(["arm", "seed", "task"]).ngroup()
    table = study.assign(seed=seeds).rename(columns={"task": "map_name"})
    assert "'task': 'map_name'" in refusal(table, references="none")


def test_other_arms_and_bookkeeping_raise_no_question():
    table = pd.DataFrame({"old": [3, 1, 2], "new": [5, 6, 4], "third": [7, 9, 12], "#": [1, 2, 3]})
    assert len(load(table, arms=ARMS)) == 6
    long = table.melt(value_vars=ARMS, var_name="arm").assign(seconds=range(6), steps_total=9)
    assert len(load(long, arms=ARMS)) == 6


@pytest.mark.parametrize("axis", ["episode", "epoch"])
@pytest.mark.parametrize("trend", [0, 1])
def test_repeats_are_asked_about_whatever_their_trend(save, readings, axis, trend):
    index = pd.MultiIndex.from_product([ARMS, range(4), range(20)], names=["arm", "seed", axis])
    table = pd.DataFrame({"value": np.random.default_rng(0).normal(size=160)}, index).reset_index()
    table["value"] += trend * table[axis]
    _, results = readings(f"compare {save('a.csv', table)} {BOTH}")
    assert estimates(results) == {
        f"--step-column {axis}": lead(table[table[axis] == 19]),
        f"--game-column {axis}": lead(table),
    }


def test_a_duplicate_names_the_column_that_differs(study):
    apart = study.assign(step=study["step"] + (study["task"] == "hop"))
    for table, every in ((study, None), (apart, 150)):
        words = refusal(table.rename(columns={"task": "level"}), every=every, references="none")
        assert "columns={'task': 'level'}" in words


def test_files_that_may_be_tasks_are_asked_about(study, save, same, readings):
    finals = study[study["step"] == 300]
    for (arm, task), rows in study.groupby(["arm", "task"]):
        save(f"seeded/{arm}/{task}.csv", rows.drop(columns=["arm", "task"]))
        save(f"bare/{task}_{arm}.csv", rows[rows["step"] == 300][["value"]])
    for folder in ("seeded", "bare"):
        _, results = readings(f"compare {folder} {BOTH} --references none")
        assert estimates(results)["--task-column 'file name'"] == lead(finals)
    same(load("seeded", arms=ARMS, columns={"task": "file name"}), study)


def test_a_runs_several_files_are_asked_about(curves, save, readings):
    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        save(f"r/{arm}/seed{seed}/metrics.csv", rows[["step", "value"]])
        save(f"r/{arm}/seed{seed}/eval.csv", rows[["step"]].assign(reward=-rows["value"]))
    _, results = readings(f"compare r {BOTH}")
    final = lead(curves[curves["step"] == 300])
    assert estimates(results) == {"--format table": final, "--pattern '*/eval.csv'": -final}


def test_folders_of_checkpoints_are_not_seeds(save):
    for arm in ARMS:
        for step in (100, 200):
            save(f"r/{arm}/checkpoint_{step}/scores.csv", f"return\n{step}\n")
            save(f"s/{arm}_{step}.csv", f"step,return\n1,0\n2,{step}\n")
    assert "checkpoint_100" in refusal("r")
    assert '"number in path" has 100, 200' in refusal("s")


def test_several_lists_for_an_arm_are_asked_about(readings):
    for name in ("old_a1", "old_a2", "new_a1", "new_a2"):
        np.save(name, [3.0, 1.0, 2.0])
    _, results = readings(f"compare . {BOTH}")
    sizes = {flags: one["findings"][0]["n"] for flags, one in results.items()}
    assert sizes == {
        "--seed-column position": 6,
        "--step-column position": 2,
        "--game-column position": 2,
    }


@pytest.mark.parametrize("axis", ["epoch", "step"])
def test_different_budgets_are_asked_about(save, readings, axis):
    for arm, length in {"old": 1000, "new": 4000}.items():
        for seed in range(3):
            steps = np.arange(1, 9) * length
            log = pd.DataFrame({axis: range(1, 9), "interactions": steps, "ret": steps + seed})
            save(f"runs/{arm}/seed{seed}/metrics.csv", log)
    _, results = readings(f"compare runs {BOTH}")
    assert estimates(results) == {
        "--step-column interactions --short-runs cut": 0,
        "--ignore interactions": 24000,
    }
    assert 'no column "clock"' in refusal("runs", columns={"step": "clock"})


def test_frames_and_steps_are_different_axes(curves, save, readings):
    ours, theirs = (curves[curves["arm"] == arm] for arm in ("new", "old"))
    save("r/new.csv", ours)
    save("r/old.csv", theirs.assign(frame=4 * theirs["step"]).drop(columns="step"))
    _, results = readings(f"compare r {BOTH}")
    assert estimates(results)["--step-scale step=4"] == lead(curves[curves["step"] == 300])


def test_one_short_run_never_cuts_the_rest_unasked(curves, save, readings):
    table = curves.reset_index(drop=True).drop(index=[1, 2])
    finals, lowest = table[table["step"] == 300], table["value"].min()
    for flags in ("", "--every 100 --rule exact"):
        words, results = readings(f"compare {save('a.csv', table)} {BOTH} {flags}")
        assert 'a.csv:2: seed 0 of "new" ends at step 100' in words
        assert estimates(results) == {
            "--short-runs drop --test robust-unpaired": lead(finals),
            "--short-runs drop --drop-unpaired": lead(finals[finals["seed"] > 0]),
            f"--short-runs fail --worst {lowest}": lead(
                pd.concat([finals, table[:1].assign(value=lowest)])
            ),
            "--short-runs cut": lead(table[table["step"] == 100]),
        }
        assert all(any("new/0" in note for note in one["notes"]) for one in results.values())


@pytest.mark.parametrize(
    ("lost", "options", "step"), [(2, {"summary": "at", "step": 200}, 200), (1, {}, 300)]
)
def test_a_summary_needs_only_the_steps_that_it_uses(curves, lost, options, step):
    table = curves.reset_index(drop=True).drop(index=lost)
    found = evalkit.compare(table, control="old", treatment="new", **options)
    assert found["H1"].estimate == pytest.approx(lead(curves[curves["step"] == step]))
    assert "step" in refusal(table, summary="auc")


def test_no_task_is_dropped_without_its_name(study, save, readings):
    table = study.assign(
        task=study["task"].mask((study["task"] == "hop") & (study["arm"] == "old"), "jump")
    )
    words, results = readings(f"compare {save('a.csv', table)} {BOTH}")
    assert '"hop" and "jump"' in words
    assert any("hop, jump" in note for note in results["--drop-unpaired"]["notes"])


def test_a_second_where_adds_to_the_first(study, save, command):
    save("a.csv", pd.concat([study, study[study["task"] == "hop"].assign(task="swim")]))
    found = command("load a.csv --where task=hop --where task=walk")
    assert (found["rows"], found["arms"][0]["tasks"]) == (len(study), 2)
    assert "no run has task=fly" in command("load a.csv --where task=hop --where task=fly")["error"]


@pytest.mark.parametrize(
    "line", ["benchmark a.csv", f"compare a.csv {BOTH}", f"power a.csv {BOTH}"]
)
def test_each_command_is_offered_only_its_own_flags(curves, save, readings, line):
    finals = curves[curves["step"] == 300]
    save("a.csv", finals.assign(value=finals["value"].mask(finals.index == 2)))
    _, results = readings(line)
    assert ("--drop-unpaired" in results) == ("benchmark" not in line)


@pytest.mark.parametrize(
    ("column", "name"), [("human_normalized", "human_normalized"), ("score", "a.csv")]
)
def test_scores_are_not_normalised_twice(study, save, readings, column, name):
    finals = study[study["step"] == 300].drop(columns="step")
    save("a.csv", finals.drop(columns="value").assign(**{column: finals["value"] / 20}))
    save("ends.csv", "task,low,high\nhop,0,500\nwalk,0,500\n")
    _, results = readings(f"compare a.csv {BOTH} --references ends.csv")
    expected = lead(finals) / 20
    assert estimates(results) == {f"--scaled {name}": expected, f"--raw {name}": expected / 500}


@pytest.mark.slow
def test_a_reports_scores_are_named_and_are_read_back_raw(study):
    ends = {"hop": (0, 20), "walk": (-10, 30)}
    found = evalkit.benchmark(study, references=ends, every=150, report="out", language="en")
    written = pd.read_csv("out/paper/scores.csv")
    raw = study[study["step"] > 150].groupby(["arm", "seed", "task"])["value"].mean()
    np.testing.assert_allclose(written["raw_score"], raw)
    np.testing.assert_allclose(written["scaled_score"], found.scores["value"])
    again = evalkit.benchmark("out/paper/scores.csv", references=ends)
    np.testing.assert_allclose(again.scores["value"], found.scores["value"])
    texts = [file.read_text(encoding="utf-8") for file in Path("out/paper/en").glob("*.md")]
    assert (
        sum("window of 150 steps, which is up to 50%" in text.replace("\\", "") for text in texts)
        >= 2
    )
    assert not any("as logged" in text for text in texts)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pattern": "{arm}_{seed}"}, "fits no path"),
        ({"pattern": "{algo}.csv"}, "It may have {arm}"),
        ({"where": {"lr": 1}}, 'no column "lr"'),
        ({"where": {"task": "run"}}, "no run has task=run"),
        ({"ignore": "lr"}, 'no column "lr"'),
        ({"exclude": "b.csv"}, "fits no file"),
        ({"sheet": "one"}, "is for a workbook"),
        ({"rename": {"swim": "hop"}}, 'nothing called "swim"'),
        ({"step_scale": {"frame": 4}}, 'no column "frame"'),
        ({"step_scale": {"step": 0}}, "above 0"),
        ({"short_runs": "keep"}, 'cannot be "keep"'),
        ({"columns": {"game": "position 2"}}, 'no column "position 2"'),
        ({"columns": {"game": "step", "step": "step"}}, "cannot be both"),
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
            save(f"named/{arm}/{['brisk', 'calm'][n]}{arm[0]}/metrics.csv", log)
            save(f"sweep/{arm}/lr=0.{n + 1}/seed=0/metrics.csv", log)
            save(f"sweep/{arm}/meta.yaml", "by: me")
    for folder in ("lightning", "named"):
        assert list(load(folder, arms=ARMS)) == ["arm", "run", "step", "measure", "value"]
    assert "has lr=0.1, lr=0.2" in refusal("sweep")
    with pytest.raises(InputError, match='no arm "neww"'):
        load("named", arms=["old", "neww"])


def test_the_rows_of_one_runs_file_may_be_episodes(save, readings):
    for arm, last in zip(ARMS, (6, 9), strict=True):
        save(f"r/{arm}_seed1.csv", f"return\n1\n2\n{last}\n")
    _, results = readings(f"compare r {BOTH}")
    assert estimates(results) == {"--step-column position": 3, "--game-column position": 1}


def test_a_file_with_no_header_is_asked_about(curves, save, readings):
    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        save(f"r/{arm}_seed{seed}.csv", rows[["step", "value"]], header=False)
    _, results = readings(f"compare r {BOTH}")
    assert estimates(results) == {"--header step,value": lead(curves[curves["step"] == 300])}


def test_where_compares_numbers_as_the_file_writes_them(study, save, same):
    both = pd.concat([study.assign(lr=0.001), study.assign(lr=0.01, value=0.5)])
    save("a.csv", both, sep=";", decimal=",")
    for rate in (0.001, "1e-3", "0,001"):
        same(load("a.csv", where={"lr": rate}), study)
    assert '"lr" has "0,001" and "0,01"' in refusal("a.csv", where={"lr": 0.1})


def test_no_grid_that_is_offered_invents_a_difference(save, readings):
    rows = [
        (arm, seed, step, step + seed)
        for arm, gap in (("old", 10), ("new", 30))
        for seed in range(3)
        for step in range(gap, 101, gap)
    ]
    table = pd.DataFrame(rows, columns=["arm", "seed", "step", "value"])
    _, results = readings(f"compare {save('a.csv', table)} {BOTH}")
    assert estimates(results) == {"--every 30 --rule exact": 0, "--every 30 --rule linear": 0}
    between = load(table, every=45, rule="linear")
    assert (between["value"] == between["step"] + between["seed"]).all() and len(between) == 12
    _, results = readings(f"compare a.csv {BOTH} --every 30")
    assert [*estimates(results).values()] == [0, 0]
    assert "10 steps further on" in refusal(table, every=30)
    means = load(table, every=30, rule="mean")
    assert any("10 steps further on" in note for note in means.attrs["notes"])


@pytest.mark.parametrize("measure", [None, "success_rate"])
def test_a_score_is_not_joined_with_another_measure(save, measure):
    files = [save("old.csv", "seed,success_rate\n1,0.5\n"), save("new.csv", "seed,score\n1,50\n")]
    assert "Are they one measure" in refusal(files, measure=measure)


def test_arms_on_different_environments_are_not_compared(save):
    for arm, env in zip(ARMS, ("Hopper-v4", "Ant-v4"), strict=True):
        save(f"m/{arm}/0/monitor.csv", f'#{{"t_start": 0, "env_id": "{env}"}}\nr,l,t\n1,5,1\n')
        save(f"s/{arm}/0/progress.txt", "step\treturn\n1\t1\n")
        save(f"s/{arm}/0/config.json", json.dumps({"env_name": env}))
    files = [save("old.csv", "seed,env,score\n1,Ant-v4,1\n"), save("new.csv", "seed,score\n1,5\n")]
    for source, constant in (("m", None), ("s", None), (files, {"task": "Hopper-v4"})):
        assert '"Ant-v4" and "Hopper-v4"' in refusal(source, constant=constant)


def test_averages_are_neither_tasks_nor_runs(study, save, same):
    totals = [study.query("task == 'hop'").assign(task=t) for t in ("Mean HNS", "gym-v2 total")]
    table = pd.concat([study, *totals])
    assert "averages='drop'" in refusal(table)
    same(load(table, averages="drop"), study)
    assert load(table, averages="keep")["task"].nunique() == 4
    pooled = study.assign(arm=study["arm"].map({"new": "max", "old": "mean"}))
    same(load(pooled, averages="keep"), pooled)
    same(load(pooled, arms=["max", "mean"]), pooled)
    assert "a.csv:7: the last rows" in refusal(
        save("a.csv", "old,new\n1,2\n3,1\n2,6\n2,3\n,\n2,3\n")
    )


def test_a_normalised_file_is_known_beside_a_raw_one(save):
    save("old.csv", "seed,game,score\n1,Boxing,80\n1,Pong,9\n")
    save("new.csv", "seed,game,score\n1,Boxing,6.7\n1,Pong,0.84\n")
    assert "scaled='new.csv'" in refusal(["old.csv", "new.csv"], references="atari")


def test_budgets_in_words_are_asked_about(finals):
    table = finals.assign(frames=finals["arm"].map({"old": "10M", "new": "200M"}))
    assert '"new" has 200M; "old" has 10M' in refusal(table)


@pytest.mark.parametrize("log", [None, "", "step,value\n", "step,loss\n100,1\n"])
def test_a_run_that_logged_no_score_does_not_vanish(curves, save, readings, log):
    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        save(f"r/{arm}/seed{seed}/progress.csv", rows[["step", "value"]])
    Path("r/new/seed0/progress.csv").unlink()
    if log is not None:
        save("r/new/seed0/progress.csv", log)
    words, results = readings(f"compare r {BOTH}")
    assert 'seed 0 of "new" is blank' in words
    assert estimates(results)["--drop-unpaired"] == lead(curves.query("step == 300 and seed > 0"))


def test_one_name_for_steps_in_two_units(curves, save, readings):
    save("old.csv", curves[curves["arm"] == "old"])
    save("new.csv", curves[curves["arm"] == "new"].assign(step=curves["step"] / 1000))
    _, results = readings(f"compare old.csv new.csv {BOTH}")
    assert estimates(results) == {"--step-scale new.csv=1000": lead(curves.query("step == 300"))}


def test_curves_of_different_lengths_in_nested_lists():
    arrays = {"old": [[1, 2, 3], [1, 2, 4]], "new": [[1, 2, 5], [1], [1, 2, 6]]}
    columns = {"seed": "position", "step": "position 2"}
    assert "ends at step 0" in refusal(arrays, columns=columns)
    found = evalkit.compare(
        arrays, control="old", treatment="new", columns=columns, short_runs="drop"
    )
    assert found["H1"].estimate == 2


@pytest.mark.parametrize("shift", [0, 3])
def test_a_tables_steps_that_start_again_are_asked_about(save, readings, shift):
    for (arm, gain), seed in product({"old": 0, "new": 1}.items(), range(3)):
        steps = [*range(10, 70, 10), *range(10 + shift, 40, 10)]
        scores = np.array([*[gain] * 6, *[-2 * gain] * 3]) + seed
        save(f"r/{arm}/seed{seed}/progress.csv", pd.DataFrame({"step": steps, "return": scores}))
    _, results = readings(f"compare r {BOTH}")
    answers = {"--restarts replace": -2, "--restarts continue": -2, "--restarts first": 1}
    assert estimates(results) == answers | ({"--restarts sort": 1} if shift else {})
    assert load("r", restarts="continue")["step"].max() == 90 + shift


def test_files_with_no_seeds_may_each_be_one_run_in_two_phases(save, readings):
    for arm, number in product(ARMS, range(3)):
        phases = pd.DataFrame({"step": [*range(4)] * 2, "return": np.arange(8) + number})
        save(f"r/{arm}/part{number}.csv", phases)
    runs = {
        flags: one["arms"][0]["runs"]
        for flags, one in readings("load r --arm-column 'folder name'")[1].items()
    }
    assert (runs["--restarts runs"], runs["--restarts continue"]) == (6, 3)
    assert load("r", arms=ARMS, restarts="continue")["step"].tolist() == [*range(8)] * 6


@pytest.mark.parametrize("path", ["r/{}/{}/metrics.csv", "r/{}_{}.csv"])
def test_a_bare_number_that_does_not_count_up_is_not_taken_for_a_seed(curves, save, readings, path):
    for (arm, number), rows in curves.groupby(["arm", "seed"]):
        save(path.format(arm, 2**number), rows[["step", "value"]])
    _, results = readings(f"compare r {BOTH}")
    [seeds], [jobs] = (
        results[f"{flag} 'number in path'"]["findings"] for flag in ("--seed-column", "--ignore")
    )
    assert (seeds["n"], seeds["paired"], jobs["n"], jobs["paired"]) == (3, True, 3, False)


@pytest.mark.parametrize("column", ["total_steps", "n_epochs", "episodes", "budget", "max_steps"])
def test_final_scores_with_different_budgets_are_asked_about(finals, save, readings, column):
    save("a.csv", finals.assign(**{column: finals["arm"].map({"old": 1000, "new": 1200})}))
    words, results = readings(f"compare a.csv {BOTH}")
    assert '"old" ends at 1,000 and "new" at 1,200' in words
    assert estimates(results) == {f"--ignore {column}": lead(finals)}
    same = evalkit.compare(finals.assign(**{column: 1000}), control="old", treatment="new")
    assert same["H1"].estimate == pytest.approx(lead(finals))


def test_budgets_under_two_names_and_a_short_run_are_asked_about(finals, save):
    old, new = (finals[finals["arm"] == arm] for arm in ARMS)
    save("r/a.csv", old.assign(total_steps=1000))
    save("r/b.csv", new.assign(num_timesteps=4000))
    assert '"old" ends at 1,000 and "new" at 4,000' in refusal("r")
    short = finals.assign(total_steps=np.where(finals["seed"] == 1, 100, 1000))
    assert 'seed 1 of "new" ends at 100' in refusal(short)


def test_final_scores_are_not_set_beside_curves_unasked(curves, save, readings):
    save("new.csv", curves[curves["arm"] == "new"])
    save("old.csv", curves.query("arm == 'old' and step == 100").drop(columns="step"))
    _, results = readings(f"compare old.csv new.csv {BOTH}")
    mixed = curves[curves["step"] == curves["arm"].map({"old": 100, "new": 300})]
    assert estimates(results) == {"--constant step=same": lead(mixed)}
    _, results = readings(f"compare old.csv new.csv {BOTH} --constant step=100")
    assert estimates(results)["--short-runs cut"] == lead(curves[curves["step"] == 100])


def test_a_blank_that_ends_a_column_may_be_a_run_that_diverged(save, readings):
    save("a.csv", "old,new\n1,2\n3,5\n2,8\n2,\n")
    _, results = readings(f"compare a.csv {BOTH}")
    assert estimates(results) == {"--worst 1.0": 2, "--drop-unpaired": 3}
    assert [*readings("benchmark a.csv")[1]] == ["--worst 1.0", "--short-runs drop"]


@pytest.mark.parametrize("column", ["total_steps", "steps"])
def test_budgets_are_asked_about_with_no_seeds_too(finals, save, readings, column):
    table = finals.assign(**{column: finals["arm"].map({"old": 1000, "new": 2000})})
    _, results = readings(f"compare {save('a.csv', table.drop(columns='seed'))} {BOTH}")
    assert estimates(results) == {f"--ignore {column}": lead(finals)}


def test_a_saved_folder_of_arms_is_compared_with_another_file(curves, save):
    for (arm, seed), rows in curves.groupby(["arm", "seed"]):
        save(f"r/{arm}/seed{seed}/metrics.csv", rows[["step", "value"]])
    load("r", save="r.toml")
    save("other.csv", curves[curves["arm"] == "old"].assign(arm="theirs"))
    found = evalkit.compare(["r.toml", "other.csv"], control="theirs", treatment="new")
    assert found["H1"].estimate == pytest.approx(lead(curves[curves["step"] == 300]))


def test_a_constant_setting_is_not_the_score(save):
    rows = [(arm, seed, 1, seed + len(arm)) for arm in ARMS for seed in range(3)]
    save("r.csv", pd.DataFrame(rows, columns=["arm", "seed", "reward_scale", "final_loss"]))
    assert 'the score is "final_loss"' in refusal("r.csv")


def test_a_task_with_another_measure_is_not_dropped_unasked(save):
    pairs = [("cls", "accuracy"), ("lm", "loss")]
    rows = [(arm, seed, *pair, seed / 4) for arm in ARMS for seed in range(3) for pair in pairs]
    save("r.csv", pd.DataFrame(rows, columns=["arm", "seed", "task", "metric", "value"]))
    assert '"lm" did not log "accuracy"' in refusal("r.csv")
