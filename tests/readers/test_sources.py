"""The command `load`, saved readings, studies as sources, and published means."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import evalkit
from evalkit import InputError, load
from evalkit._cli.main import main

OURS = np.array([5.0, 7.0, 6.5, 9.0, 8.0, 7.5])


def test_load_shows_roles_counts_and_rows(study, save):
    save("a.csv", study.rename(columns={"seed": "rng", "value": "reward"}))
    shown = CliRunner().invoke(main, ["load", "a.csv", "--seed-column", "rng"]).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    for line in ("seed rng you named it 0, 1, 2", "new 2 6 18", "new 0 hop 100 reward 10.38"):
        assert line in lines


@pytest.mark.parametrize("arms", [None, ["old", "new"]])
def test_a_saved_reading_gives_the_same_table_from_anywhere(study, save, same, monkeypatch, arms):
    for (arm, task), rows in study.groupby(["arm", "task"]):
        save(
            f"r/{arm}/{task}.csv",
            rows.drop(columns=["arm", "task"]).assign(other=1.5 * rows["value"]),
        )
    columns = {"arm": "folder name", "task": "file name", "value": "value"}
    load("r", arms=arms, columns=columns, save="paper/reading.toml", out="all.parquet")
    monkeypatch.chdir("paper")
    assert 'seed = "seed"' in Path("reading.toml").read_text()
    for source in ("reading.toml", "../all.parquet"):
        same(load(source), study)
    same(load("reading.toml", measure="other"), study.assign(value=1.5 * study["value"]))


@pytest.mark.parametrize("shape", ["wide", "long", "runs", "arrays", "names"])
def test_every_shape_is_saved_and_read_again(curves, finals, save, shape):
    if shape == "wide":
        save("r/a.csv", finals.pivot(index="seed", columns="arm", values="value"), index=True)
    elif shape == "long":
        save("r/a.csv", pd.concat([curves.assign(metric=name) for name in ("return", "loss")]))
    elif shape == "runs":
        wide = curves.pivot(index="step", columns=["arm", "seed"], values="value")
        save("r/a.csv", wide.set_axis([f"{a}_s{s}" for a, s in wide], axis=1), index=True)
    elif shape == "arrays":
        save("r/a.json", json.dumps({"old": [[1, 5], [3, 2]], "new": [[4, 4], [7, 6]]}))
    else:
        for (arm, seed), rows in curves.groupby(["arm", "seed"]):
            save(f"r/final_{arm}_v2_seed{seed}.csv", rows[["step", "value"]])
    for arms in (None, ["old", "new"]):
        first = load("r", arms=arms, save="a.toml")
        pd.testing.assert_frame_equal(load("a.toml", save="b.toml"), first)
        pd.testing.assert_frame_equal(load("b.toml"), first)


def test_each_input_has_its_own_options(study, save, same):
    ours, theirs = (study[study["arm"] == arm] for arm in ("new", "old"))
    save("ours.csv", ours.drop(columns="arm").assign(step=ours["step"] / 1000), header=False)
    save("theirs.csv", theirs.replace({"old": "SAC", "hop": "Hopper"}))
    save(
        "both.toml",
        """
        [[input]]
        path = "ours.csv"
        header = "seed,task,step,value"
        constant = { arm = "new" }
        step_scale = { step = 1000 }

        [[input]]
        path = "theirs.csv"
        rename = { SAC = "old", Hopper = "hop" }
        """,
    )
    for arms in (None, ["old", "new"]):
        same(load("both.toml", arms=arms), study)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[input]\n", "not TOML"),
        ('title = "A plan"', "study:a"),
        ('[[input]]\npath = "a.csv"\ncolums = {}', 'Did you mean "columns"'),
        ('[[input]]\npath = "a.csv"\nevery = 5', "for all inputs"),
        ('[[input]]\npath = "a.csv"\nrename = "x"', "input 1: rename must"),
        ('[[input]]\npath = "a.csv"\ncolumns = { seed = "rng" }', 'no column "rng"'),
        ('[[input]]\npath = "b.csv"', "b.csv: there is no such file"),
    ],
)
def test_a_faulty_reading_is_named(study, save, text, words):
    save("a.csv", study)
    with pytest.raises(InputError, match=words):
        load(save("a.toml", text))


def test_load_overwrites_neither_a_plan_nor_its_source(study, save):
    study.to_parquet("a.parquet")
    files = [save("plan.toml", 'title = "A plan"'), save("own.toml", '[[input]]\npath = "b.csv"')]
    for options in (*({"save": file} for file in files), {"out": "a.parquet"}):
        with pytest.raises(InputError, match="Write to another"):
            load("a.parquet", **options)


def test_a_study_is_a_source(finished, save):
    root, name = (
        finished.root,
        next((finished.root / "prereg").glob("*.lock.json")).name.split(".")[0],
    )
    analysed = evalkit.analyze(name, workspace=root)
    registered = analysed["H1"]
    arms = {"control": registered.control, "treatment": registered.treatment}
    for source in (f"study:{name}", root / "results" / name / "runs"):
        found = evalkit.compare(
            source, measure=analysed.metrics[registered.metric].measure, workspace=root, **arms
        )
        assert (found["H1"].estimate, found["H1"].p) == (
            pytest.approx(registered.estimate),
            registered.p,
        )
        assert found.status == "exploratory"
    save("paper.csv", "method,mean,sd,n\ntheirs,0.5,0.25,10\n")
    found = evalkit.compare(
        [f"study:{name}", "paper.csv"],
        control="theirs",
        treatment=registered.treatment,
        constant={"step": "same"},
        workspace=root,
    )
    ours = analysed.scores.query("metric == @registered.metric and arm == @registered.treatment")[
        "value"
    ]
    peer = stats.ttest_ind_from_stats(
        ours.mean(), ours.std(), len(ours), 0.5, 0.25, 10, equal_var=False
    )
    assert found["H1"].p == pytest.approx(peer.pvalue)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("method,mean,std,n_seeds\ntheirs,4.5,2,16\n", {}),
        ("method,return_mean,return_se,runs\ntheirs,4.5,0.5,16\n", {}),
        ("theirs,other\n4.5 ± 2,1 ± 1\n", {"columns": {"sd": "spread"}, "constant": {"n": 16}}),
        ("method,mean,sem,seeds\ntheirs,4.5,0.5,16\n", {}),
        ("method,score,n\ntheirs,4.5 (0.5),16\n", {"columns": {"se": "spread"}}),
    ],
)
def test_published_means_are_compared_by_welchs_method(save, text, options):
    sources = [
        save("paper.csv", text),
        save("ours.csv", pd.DataFrame({"seed": range(6), "score": OURS})),
    ]
    found = evalkit.compare(sources, control="theirs", treatment="ours", **options)
    notes, found = found.notes, found["H1"]
    theirs = 4.5 + 2 * stats.zscore(np.arange(16), ddof=1)
    peer = stats.ttest_ind(OURS, theirs, equal_var=False)
    assert (found.test, found.n, found.n_control, found.p) == (
        "welch-t",
        6,
        16,
        pytest.approx(peer.pvalue),
    )
    assert found.interval == pytest.approx(tuple(peer.confidence_interval()))
    assert "close to normal" in str(notes[-1])
    load(sources, arms=["theirs", "ours"], out="both.parquet", **options)
    assert evalkit.compare("both.parquet", control="theirs", treatment="ours")["H1"].p == found.p


@pytest.mark.slow
def test_published_tasks_are_scaled_and_reported(save):
    save("paper.csv", "method,task,mean,sd,n\ntheirs,a,4,2,4\ntheirs,b,50,30,9\n")
    ours = pd.DataFrame(
        {"seed": [*range(6)] * 2, "task": [*"aaaaaabbbbbb"], "score": [*OURS, *OURS * 10]}
    )
    save("ends.csv", "task,low,high\na,0,10\nb,0,100\n")
    line = "compare paper.csv ours.csv --control theirs --treatment ours --references ends.csv"
    save("ours.csv", ours)
    done = CliRunner().invoke(
        main, [*line.split(), "--json", "--report", "out"], catch_exceptions=False
    )
    [found] = json.loads(done.stdout)["findings"]
    variances = np.array([OURS.var(ddof=1) / 600, 0.1**2 / 4, 0.15**2 / 9])
    df = variances.sum() ** 2 / (variances**2 / [5, 3, 8]).sum()
    gap = OURS.mean() / 10 - 0.45
    assert found["p"] == pytest.approx(2 * stats.t.sf(gap / variances.sum() ** 0.5, df))
    assert set(pd.read_csv("out/paper/scores.csv")["arm"]) == {"ours"}
    assert "close to normal" in Path("out/paper/en/methods.md").read_text(encoding="utf-8")


def test_a_published_mean_is_never_one_run(save, readings):
    save("a.csv", "old,new\n10.0 ± 1.0,12.0 ± 1.5\n")
    arms = {"control": "old", "treatment": "new"}
    with pytest.raises(InputError, match="how many runs"):
        evalkit.compare("a.csv", **arms)
    _, results = readings("compare a.csv --control old --treatment new --constant n=4")
    for flags, factor in {"--sd-column spread": 1, "--se-column spread": 2}.items():
        peer = stats.ttest_ind_from_stats(12, 1.5 * factor, 4, 10, factor, 4, equal_var=False)
        assert results[flags]["findings"][0]["p"] == pytest.approx(peer.pvalue)
    options = {"columns": {"sd": "spread"}, "constant": {"n": 4}}
    with pytest.raises(InputError, match="needs each run's score"):
        evalkit.compare("a.csv", aggregate="iqm", **arms, **options)
    with pytest.raises(InputError, match="per-seed scores"):
        evalkit.benchmark("a.csv", **options)


@pytest.mark.parametrize(
    ("header", "words"), [("median,std", "is not a mean"), ("reward,length_std", "not the spread")]
)
def test_a_spread_must_be_that_of_a_mean(save, header, words):
    with pytest.raises(InputError, match=words):
        load(save("a.csv", f"method,{header},n\ntheirs,100,3,5\n"))


def test_runs_with_a_spread_over_episodes_are_runs(finals, same):
    same(load(finals.drop(columns="seed").assign(std=finals["value"] / 7)), finals)
