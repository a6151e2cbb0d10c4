import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from evalkit._api.compare import compare
from evalkit._cli.main import main
from evalkit._errors import InputError

WIDE = pd.DataFrame(
    {
        "seed": [11, 22, 33, 44, 55, 66],
        "old": [1.125, 2.5, 0.75, 3.25, 1.5, 2.0],
        "new": [2.125, 3.0, 2.75, 3.5, 3.0, 2.75],
    }
)
LONG = WIDE.melt("seed", var_name="arm").sample(frac=1, random_state=0)
CSV = WIDE.to_csv(index=False)
#: The mean difference, and the p of six differences with one sign.
EXPECTED = (1.0, 2 / 64)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="results.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def run(source, **options):
    return compare(source, control="old", treatment="new", **options)


def result(source, **options):
    finding = run(source, **options)["H1"]
    return pytest.approx(finding.estimate), finding.p


def notes(findings):
    return " ".join(note.text(language) for note in findings.notes for language in ("en", "zh"))


@pytest.mark.slow
@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
def test_every_format_gives_the_same_result(table):
    table.to_csv("a.csv")
    table.to_csv("a.tsv", sep="\t", index=False)
    table.to_csv("de.csv", sep=";", decimal=",", index=False)
    table.to_json("a.jsonl", orient="records", lines=True)
    table.to_parquet("a.parquet")
    table.to_excel("a.xlsx", index=False)
    for source in (*sorted(Path().iterdir()), table, table.set_index("seed")):
        assert result(source) == EXPECTED


def test_columns_are_recognised_or_named():
    assert result(LONG.set_axis(["Run", "Optimiser", "Final Elo"], axis=1)) == EXPECTED
    odd = LONG.set_axis(["rng", "arm", "x"], axis=1).assign(seconds=5.0)
    with pytest.raises(InputError, match="'value': 'x'"):
        run(odd)
    assert result(odd, columns={"seed": "rng", "value": "x"}) == EXPECTED
    assert result(LONG.assign(seed="seed" + LONG["seed"].astype(str))) == EXPECTED


def test_summary_rows_are_left_out_and_named():
    found = run(save(CSV + "\nMean,1.854,2.854\nStd dev,0.9,0.4\n"))
    assert (found["H1"].n, found["H1"].p) == (6, EXPECTED[1])
    assert '"Mean" and "Std dev"' in notes(found)


def test_a_task_or_a_setting_named_max_is_not_a_summary():
    tasks = pd.concat([LONG.assign(task=task) for task in ("max", "sum", "Average")])
    tasks.insert(0, "pooling", "mean")
    assert run(tasks)["H1"].tasks == ("max", "sum")


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("77,1.0,", r'csv:8: seed 77 of "new" is blank(?s:.*)drop_unpaired=True'),
        ("11,1.0,2.0", r"csv:8: seed 11 .* duplicate.*csv:2"),
        ("77,1.0,NaN", r'csv:8: seed 77 of "new" is NaN'),
        ("77,inf,1", r'csv:8: seed 77 of "old" is infinite'),
        (",1.854,2.854", r'csv:8: the column "seed" is blank'),
        ("best,3,3", r'csv:8: the column "seed" has "best"'),
    ],
)
def test_faulty_rows_are_named(extra, words):
    with pytest.raises(InputError, match=words):
        run(save(CSV + extra))


def test_faulty_rows_are_handled_when_asked():
    dropped = run(save(CSV + "77,1.0,"), drop_unpaired=True)
    assert dropped["H1"].n == 6 and "77" in notes(dropped)
    longer = pd.concat([LONG, pd.DataFrame({"seed": [77], "arm": "old", "value": 1.0})])
    with pytest.raises(InputError, match='seed 77 of "old" has no pair in "new"'):
        run(longer)
    unpaired = run(longer, test="welch-t")["H1"]
    peer = stats.ttest_ind(WIDE["new"], [*WIDE["old"], 1.0], equal_var=False)
    assert (unpaired.n, unpaired.n_control, unpaired.p) == (6, 7, pytest.approx(peer.pvalue))
    assert run(save(CSV + "77,1.0,NaN"), worst=-5)["H1"].estimate == pytest.approx(0)


def test_rows_are_never_paired_by_their_order():
    apart = LONG.assign(seed=LONG["seed"] + (LONG["arm"] == "new"))
    arrays = {arm: WIDE[arm].to_numpy() for arm in ("old", "new")}
    for source in (apart, WIDE.drop(columns="seed"), arrays):
        found = run(source)
        assert not found["H1"].paired and "unpaired" in notes(found)
    assert result(arrays, test="sign-flip") == EXPECTED


def test_games_are_not_seeds():
    games = pd.concat([LONG.assign(game=g, value=LONG["value"] + g - 2) for g in range(5)])
    assert result(games) == EXPECTED
    with pytest.raises(InputError, match="'game': 'position'"):
        run(games.drop(columns="game"))


@pytest.mark.slow
def test_rliables_arrays_with_reference_scores():
    old, new = np.random.default_rng(0).normal(5, 1, (2, 5, 3))
    np.savez("scores.npz", old=old, new=new)
    by_task = {"old": dict(enumerate(old.T.tolist())), "new": dict(enumerate(new.T.tolist()))}
    save(json.dumps(by_task), "scores.json")
    save("Task,random,human\n0,0,10\n1,0,10\n2,0,10\n", "references.csv")
    expected = (stats.trim_mean(new, 0.25, axis=None) - stats.trim_mean(old, 0.25, axis=None)) / 10
    for source in ({"old": old, "new": new}, "scores.npz", "scores.json"):
        found = run(source, aggregate="iqm", references="references.csv")["H1"]
        assert (found.n, found.estimate) == (5, pytest.approx(expected))


def test_different_checkpoints_are_never_compared_silently():
    steps = {"old": [10, 20, 30, 40], "new": [5, 20, 35, 45]}
    rows = [(arm, seed, step, step) for arm in steps for seed in (1, 2) for step in steps[arm]]
    table = pd.DataFrame(rows, columns=["arm", "seed", "step", "value"])
    with pytest.raises(InputError, match=r"different checkpoints(?s:.*)every=15"):
        run(table)
    found = run(table, every=20, rule="last")
    assert found["H1"].estimate == -5 and "every 20 steps" in notes(found)


def test_a_setting_of_another_summary_is_not_ignored():
    with pytest.raises(InputError, match="--summary at"):
        run(WIDE.assign(step=5), step=5)


def chart(**runs):
    columns = {"Step": [1, 2]}
    for name, (values, least, most) in runs.items():
        for key, series in (("_step", [[1, 2]] * 3), ("return", [values, least, most])):
            names = [f"{name} - {key}{suffix}" for suffix in ("", "__MIN", "__MAX")]
            columns |= dict(zip(names, series, strict=True))
    return save(pd.DataFrame(columns).to_csv(index=False, quoting=1))


def test_a_wandb_runs_three_columns_are_one_run():
    found = run(chart(old_s1=[[None, 3]] * 3, new_s1=[[None, 5]] * 3))["H1"]
    assert (found.n, found.estimate, found.metric) == (1, 2, "return")
    named = chart(x_1_old=[[1, 3]] * 3, x_1_new=[[1, 5]] * 3)
    with pytest.raises(InputError, match="--pattern"):
        run(named)
    assert run(named, pattern="*_{seed}_{arm}", summary="auc")["H1"].estimate == 1


def test_a_grouped_wandb_export_is_refused():
    with pytest.raises(InputError, match="not per-seed data"):
        run(chart(old=[[5, 5], [2, 2], [9, 9]], new=[[5, 5], [2, 2], [9, 9]]))


def test_a_folder_of_rlcard_logs():
    for seed, arm, value in LONG.itertuples(index=False):
        save(f"episode,reward\r\n0,0\r\n100,{value}\r\n", f"logs/{arm}/seed{seed}/performance.csv")
    assert result("logs") == EXPECTED and run("logs").step_unit == "episodes"
    save("timestep,reward\n0,0\n100,1\n", "logs/new/seed11/performance.csv")
    with pytest.raises(InputError, match="different axes"):
        run("logs")


def test_monitor_logs_are_aligned_by_step_and_not_by_row():
    head = '#{"t_start": 0}\nr,l,t\n'
    save(head + "1,10,1\n2,10,2\n4,10,3\n", "logs/old_7/0.monitor.csv")
    save(head + "10,15,1\n20,15,2\n", "logs/new_7/0.monitor.csv")
    with pytest.raises(InputError, match="5 steps further on"):
        run("logs")
    found = run("logs", rule="mean")
    points = found.curves[["arm", "step", "value"]].to_numpy().tolist()
    assert points == [["new", 15, 10], ["new", 30, 20], ["old", 15, 1], ["old", 30, 3]]
    assert "every 15 steps" in notes(found)


def test_several_treatments_share_alpha():
    found = compare(WIDE.assign(other=WIDE["new"]), control="old", treatment=["new", "other"])
    assert [(f.p_adjusted, f.verdict) for f in found.findings] == [(4 / 64, "inconclusive")] * 2


@pytest.mark.slow
def test_the_command_prints_json_reports_and_can_be_repeated():
    flags = ["--control", "old", "--treatment", "new", "--direction", "higher", "--one-sided"]
    done = CliRunner().invoke(main, ["compare", save(CSV), *flags, "--json", "--report", "out"])
    document = json.loads(done.stdout)
    assert (document["status"], document["findings"][0]["p"]) == ("exploratory", 1 / 64)
    assert "xploratory" in Path("out/index.html").read_text(encoding="utf-8")
    command = run("results.csv", direction="higher", one_sided=True).command
    assert json.loads(CliRunner().invoke(main, [*command[1:], "--json"]).stdout) == document


def test_a_misspelt_arm_exits_with_two():
    done = CliRunner().invoke(
        main, ["compare", save(CSV), "--control", "old", "--treatment", "neww"]
    )
    assert done.exit_code == 2 and 'Did you mean "new"' in done.stderr


def test_a_workspace_records_the_seeds_as_seen():
    from evalkit._guard.seeds import read_declarations

    Path("prereg").mkdir()
    run({"old": [1, 2], "new": [3, 4]})
    run(WIDE)
    assert [r.seeds for r in read_declarations(Path()).values()] == [WIDE["seed"].tolist()]
