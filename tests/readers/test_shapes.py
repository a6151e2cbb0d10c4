"""The same results, in every general shape."""

import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import evalkit
from evalkit import InputError, load
from evalkit._readers.files import open_table
from evalkit._readers.runs import read_run

ARMS = ["old", "new"]
RUN = ["arm", "seed", "task"]


def test_a_file_for_each_arm(study, save, same):
    for arm, rows in study.groupby("arm"):
        save(f"{arm}.csv", rows.rename(columns={"value": {"old": "reward", "new": "return"}[arm]}))
    same(load(["old.csv", "new.csv"]), study)
    command = evalkit.compare(["old.csv", "new.csv"], control="old", treatment="new").command
    assert command[:4] == ("evalkit", "compare", "old.csv", "new.csv")


def test_a_pattern_chooses_files_of_any_name(study, save, same):
    for (arm, task), rows in study.groupby(["arm", "task"]):
        save(f"r/{arm}/{task}.log", rows.drop(columns=["arm", "task"]))
    save("r/old/notes.csv", "not,results\n")
    same(load("r", pattern="{arm}/{task}.log"), study)
    same(load(["r/old", "r/new"], pattern="{arm}/{task}.log"), study)


def test_batches_of_runs_apart_or_joined(finals, save, same):
    wide = finals.pivot(index="seed", columns="arm", values="value").rename_axis(None)
    save("batch_1.csv", wide[:2], index=True)
    save("batch_2.csv", wide[2:][["old", "new"]], index=True)
    save("all.txt", Path("batch_1.csv").read_text() + "\ufeff" + Path("batch_2.csv").read_text())
    for arms in (ARMS, None):
        same(load(["batch_1.csv", "batch_2.csv"], arms=arms), finals)
        same(load("all.txt", arms=arms), finals)


def test_a_column_for_each_run(curves, save, same):
    for arm, rows in curves.groupby("arm"):
        wide = rows.pivot(index="step", columns="seed", values="value")
        wide = wide.rename(columns="rew:seed_{}_0112/test.csv".format).assign(rew=wide.mean(axis=1))
        save(f"bench/Toy/{arm}/test_3seeds.csv", wide.rename_axis("env_step"), index=True)
    same(load("bench", arms=ARMS), curves)
    wide = curves.pivot(index="step", columns=["arm", "seed"], values="value")
    same(load(wide.set_axis([f"{a}_s{s}" for a, s in wide], axis=1)), curves)
    same(load(wide.set_axis([f"{s}:{a}" for a, s in wide], axis=1), pattern="{seed}:{arm}"), curves)
    by_arm = curves.pivot(index=["arm", "step"], columns="seed", values="value")
    same(load(by_arm.rename(columns="Seed {}".format), arms=ARMS), curves)


def test_runs_as_numbered_columns(curves, save, same):
    for arm, rows in curves.groupby("arm"):
        save(f"r/{arm}.csv", rows.pivot(index="step", columns="seed", values="value"), index=True)
    same(load("r"), curves)
    same(load("r", arms=ARMS, ignore="number in header"), curves)


def test_several_titled_tables_are_named(save):
    with pytest.raises(InputError, match=r"a.txt:4: the file holds several tables"):
        load(save("a.txt", "hop\nstep,old\n1,2\nwalk\nstep,old\n1,3\n"))


def test_runs_told_apart_by_steps_that_start_again(curves, same):
    same(load(curves.drop(columns="seed")), curves)
    with pytest.raises(InputError, match="is a duplicate"):
        load(curves.sort_values("step").drop(columns="seed"))


def test_records_that_hold_lists(study, same):
    records = [
        {"method": arm, "seed": seed, "task": task, "layers": [64, 64]}
        | {"xs": rows["step"].tolist(), "ys": rows["value"].tolist()}
        for (arm, seed, task), rows in study.groupby(RUN)
    ]
    Path("a.json.gz").write_bytes(gzip.compress(json.dumps(records, default=int).encode()))
    pd.DataFrame(records).to_csv("b.csv.gz", index=False)
    pd.DataFrame(records).to_parquet("c.parquet")
    for source in ("a.json.gz", "b.csv.gz", "c.parquet"):
        same(load(source, arms=ARMS), study)
    records[3]["xs"].pop()
    with pytest.raises(InputError, match=r'DataFrame:4: the lists "xs" and "ys" differ'):
        load(pd.DataFrame(records))


@pytest.mark.parametrize("order", [RUN, ["task", "arm", "seed"]])
@pytest.mark.parametrize("orient", ["list", "records"])
def test_nested_json(study, save, same, order, orient):
    document = {"note": "not results"}
    for keys, rows in study.assign(seed="seed_" + study["seed"].astype(str)).groupby(order):
        inner = document.setdefault(keys[0], {}).setdefault(keys[1], {})
        inner[keys[2]] = rows[["step", "value"]].to_dict(orient)
    save("a.json", json.dumps(document, indent=1))
    same(load("a.json", arms=ARMS, columns={"task": f"level {order.index('task') + 1}"}), study)


@pytest.mark.parametrize("orient", ["columns", "split", "table", "records"])
def test_json_as_pandas_writes_it(study, same, orient):
    study.to_json("a.json", orient=orient)
    same(load("a.json", arms=ARMS), study)


def test_a_json_file_for_each_arm(study, save, same):
    finals = study[study["step"] == 300].drop(columns="step")
    for arm, rows in finals.groupby("arm"):
        save(f"d/{arm}.json", json.dumps(rows.groupby("task")["value"].agg(list).to_dict()))
    same(load("d", arms=ARMS, columns={"task": "level 1"}), finals)
    same(load("d", columns={"task": "level 1"}), finals)


def test_one_value_a_line(finals, save, same):
    for arm, rows in finals.groupby("arm"):
        np.savetxt(f"{arm}.txt", rows["value"])
    same(load(".", arms=ARMS), finals)
    save("old.txt", '1.5\n""\n2.5\n')
    np.testing.assert_equal(load(".", arms="old")["value"].tolist(), [1.5, np.nan, 2.5])


def test_an_npy_curve_for_each_run(study, same):
    for (arm, seed, task), rows in study.groupby(RUN):
        np.save(f"{arm}_{task}_{seed}.npy", rows["value"].to_numpy())
    loaded = load(".", pattern="{arm}_{task}_{seed}.npy", columns={"step": "position"})
    same(loaded, study.assign(step=study["step"] // 100 - 1))
    np.save("old_hop_0.npy", np.array([{}], dtype=object))
    with pytest.raises(InputError, match="pickled"):
        load(".", pattern="{arm}_{task}_{seed}.npy")


def test_true_and_false(finals, save, same):
    won = finals.assign(value=finals["value"] > 10)
    same(load(save("a.csv", won.rename(columns={"value": "solved"})), arms=ARMS), won)


def test_a_sparse_history_has_no_divergence(curves, save, same):
    losses = curves.assign(step=curves["step"] - 50, loss=0.5).drop(columns="value")
    history = pd.concat([curves, losses, losses.assign(step=losses["step"] + 50)])
    for source in (history, save("a.csv", history)):
        same(load(source), curves)


def test_a_missing_score_is_nan_and_has_its_line(curves, finals, save):
    for table in (finals, curves):
        table = table.reset_index(drop=True)
        table.loc[len(table) - 1, "value"] = np.nan
        assert load(save("a.csv", table))["value"].isna().tolist() == table["value"].isna().tolist()
        with pytest.raises(InputError, match=rf'a.csv:{len(table) + 1}: seed 2 of "old"'):
            evalkit.compare("a.csv", control="old", treatment="new")
    assert len(load(save("a.csv", "old,new\n1,2\n,3\n4,5\n,6\n"), short_runs="drop")) == 6


def test_the_last_window_is_kept_if_it_is_nearly_full():
    rows = [
        (arm, seed, task, step - seed, step)
        for arm in ARMS
        for seed in (1, 2)
        for task, end in (("a", 400), ("b", 350))
        for step in range(50, end + 1, 50)
    ]
    loaded = load(pd.DataFrame(rows, columns=[*RUN, "step", "value"]), every=100)
    last = loaded.groupby("task")[["step", "value"]].last().to_numpy().tolist()
    assert last == [[400, 375], [300, 275]]
    assert sum("one grid" in note for note in loaded.attrs["notes"]) == 1


def test_a_run_that_diverged_does_not_shorten_the_grid(curves):
    curves = curves.reset_index(drop=True).drop(index=[1, 2])
    curves.loc[0, "value"] = np.nan
    loaded = load(curves, every=100)
    assert len(loaded) == len(curves) and loaded["value"].isna().sum() == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"step": [1, 2], "gain": [0.5, 0.75]}'),
        ("a.json", '{"lr": 3, "history": [{"step": 1, "gain": 0.5}, {"step": 2, "gain": 0.75}]}'),
        ("a.jsonl", '{"step": 1, "eval": {"gain": 0.5}}\n{"step": 2, "eval": {"gain": 0.75}}'),
        ("a.csv", "step,metric,value\n1,gain,0.5\n1,loss,9\n2,gain,0.75\n"),
        ("a.csv", "env_step,gain\n1,0.5\nenv_step,gain\n2,0.75\n"),
        ("a.txt", "0.25\n0.5\n0.75\n"),
    ],
)
def test_a_plans_output_reads_the_same_shapes(save, name, content):
    rows = read_run(Path(), "table", save(name, content), measures=["gain"])
    assert rows.query("step > 0 and measure == 'gain'").to_numpy().tolist() == [
        [1, "gain", 0.5],
        [2, "gain", 0.75],
    ]


def test_a_stray_cell_does_not_widen_a_workbook(finals, same):
    finals.to_excel("a.xlsx", index=False)
    book = openpyxl.load_workbook("a.xlsx")
    book.active["XFD3"] = "x"
    book.save("a.xlsx")
    assert list(open_table(Path("a.xlsx")).columns) == list(finals)
    same(load("a.xlsx"), finals)


def test_a_plan_names_its_outputs_columns(save):
    from evalkit._plan.schema import Output

    assert "columns" not in Output().model_dump()  # Released locks keep their digests.
    output = Output(columns={"step": "clock", "game": "episode"})
    save("metrics.csv", "epoch,clock,episode,gain\n1,50,0,1\n1,50,1,2\n")
    rows = read_run(Path(), "table", measures=["gain"], columns=output.columns)
    assert rows.to_numpy().tolist() == [[50, "gain", 1.5]]


def test_the_loaded_table_is_the_callers_own(study):
    study.to_parquet("a.parquet")
    for source in (study, "a.parquet"):
        loaded = load(source)
        loaded.loc[0, ["seed", "step", "value"]] = -1
        assert loaded["value"][0] == -1 != study["value"][0]


def test_a_wide_tables_scores_show_the_decimal_mark_of_its_steps(save):
    loaded = load(save("a.csv", "step;a_seed0;a_seed1\n1.000;0,5;1,25\n"))
    assert loaded[["step", "value"]].to_numpy().tolist() == [[1000, 0.5], [1000, 1.25]]


def test_a_file_with_no_header_as_people_save_it(save):
    assert load(save("a.csv", "1,0.5,\n2,0.75,\n"), header="step,value")["value"].sum() == 1.25
    with pytest.raises(InputError, match=r'a.csv:1: the column "value" has "n/a"'):
        load(save("a.csv", "1,n/a\n2,0.75\n3,1\n"), header="step,value")
