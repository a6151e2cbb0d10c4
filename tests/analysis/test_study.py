import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit


def table(lab, name="toy", measure="score"):
    rows = lab.rows(name)
    return rows[rows.measure == measure].pivot(
        index=["arm", "seed"], columns="step", values="value"
    )


def test_the_registered_analysis_is_what_scipy_gives(finished):
    found = json.loads(finished.cli("analyze", "toy", "--json").stdout)
    runs = table(finished)
    area = pd.Series(np.trapezoid(runs, runs.columns) / 20, runs.index)
    assert found["status"] == "confirmatory"
    for finding, scores in zip(found["findings"], (runs[30], area), strict=True):
        differences = (scores["new"] - scores["old"]).to_numpy()
        p = stats.permutation_test((differences,), np.mean, permutation_type="samples").pvalue
        assert finding["estimate"] == pytest.approx(differences.mean())
        assert (finding["p"], finding["p_adjusted"]) == pytest.approx((p, 2 * p))
        assert (finding["n"], finding["verdict"]) == (7, "supported")
    assert found["findings"][0]["decision"] == "Keep it."


def test_the_published_study_through_a_plan(lab, reference):
    shutil.copy(reference / "xin_final.csv", lab.root)
    (lab.root / "train.py").write_text(
        "import csv, sys\n"
        "row = next(r for r in csv.DictReader(open('xin_final.csv')) if r['seed'] == sys.argv[2])\n"
        "value = row[{'old': 'terminal', 'new': 'scaled'}[sys.argv[1]]]\n"
        "text = f'step,score\\n10,0\\n20,0\\n30,{value}\\n'\n"
        "open(sys.argv[4] + '/metrics.csv', 'w').write(text)\n"
    )
    seeds = pd.read_csv(reference / "xin_final.csv")["seed"].tolist()
    lab.register(
        lab.write("count = 7", f"list = {seeds}", "[train]", '[train]\ndata = ["xin_final.csv"]')
    )
    lab.run("toy", jobs=2)
    finding = lab.analyze("toy")["H1"]
    assert (finding.estimate, finding.p) == pytest.approx((0.1178, 0.001953125))
    # The sign-flip test alone starts at 0.0685, and the range bound adds a little.
    assert finding.interval == pytest.approx((0.0685, 0.1650), abs=5e-4)
    assert finding.bootstrap_interval == pytest.approx((0.078, 0.155), abs=0.002)


@pytest.mark.parametrize(
    "change",
    [
        {"metric": "area"},
        {"measure": "loss"},
        {"checkpoint": 20},
        {"test": "paired-t"},
        {"direction": "lower"},
        {"alpha": 0.1},
        {"seeds": 4},
        {"hypothesis": "H1"},
        {"correction": "none"},
    ],
)
def test_analyze_refuses_what_explore_does_and_logs(finished, change):
    ((key, value),) = change.items()
    value = finished.ledger()[0]["lock"]["seeds"][:value] if key == "seeds" else value
    flags = [f"--{key}", ",".join(map(str, value)) if key == "seeds" else value]
    with pytest.raises(evalkit.GuardError, match=f"evalkit explore toy --{key}"):
        finished.analyze("toy", **{key: value})
    assert finished.cli("analyze", "toy", *flags).exit_code == 1
    found = json.loads(finished.cli("explore", "toy", *flags, "--json").stdout)
    assert {found["status"], *(f["status"] for f in found["findings"])} == {"exploratory"}
    assert finished.ledger()[-1]["flags"] == list(map(str, flags))
    assert finished.analyze("toy", alpha=0.05).status == "confirmatory"


def test_an_exploration_is_computed_as_asked_and_joins_the_report(finished):
    seeds = finished.ledger()[0]["lock"]["seeds"][:5]
    asked = {"measure": "loss", "checkpoint": 20, "test": "paired-t", "seeds": seeds}
    (finding,) = finished.explore("toy", hypothesis="H2", reason="a hunch", **asked).findings
    loss = table(finished, measure="loss")[20]
    assert finding.p == pytest.approx(
        stats.ttest_rel(loss["new"][seeds], loss["old"][seeds]).pvalue
    )
    assert "a hunch" in finished.report("toy").page.read_text()
    reported = json.loads((finished.root / "reports/toy/findings.json").read_text())["findings"]
    assert [(f["id"], f["status"][0]) for f in reported] == [("H1", "c"), ("H2", "c"), ("E1", "e")]
    assert reported[2]["p"] == finding.p


@pytest.mark.parametrize(
    "change",
    [{"measure": "los"}, {"checkpoint": 25}, {"seeds": [1]}, {"treatment": "x"}, {"alfa": 1}],
)
def test_an_exploration_that_shows_nothing_is_not_logged(finished, change):
    with pytest.raises(evalkit.InputError):
        finished.explore("toy", **change)
    assert finished.ledger()[-1]["event"] == "ended"


def test_a_study_that_no_longer_verifies_can_be_explored_while_its_data_are_whole(finished):
    finished.edit("prereg/toy.toml", "gain = 2", "gain = 3")
    assert "plan-edited" in str(finished.explore("toy")["E1"].reasons[-1])
    next(finished.root.glob("results/toy/runs/*")).unlink()
    with pytest.raises(evalkit.GuardError, match="evalkit compare"):
        finished.explore("toy")


def test_the_best_checkpoint_is_chosen_on_another_column(lab):
    best = 'summary = "best"\nchosen_on = "loss"\nchosen_better = "lower"\nbetter = "higher"'
    lab.register(lab.write('summary = "auc"', best))
    lab.run("toy", jobs=2)
    runs, chosen = table(lab), table(lab, measure="loss").idxmin(axis=1)
    best = pd.Series({run: runs.loc[run, step] for run, step in chosen.items()})
    assert lab.analyze("toy")["H2"].estimate == pytest.approx(
        best["new"].mean() - best["old"].mean()
    )


def test_recompute_lists_a_figure_that_the_report_has_wrong(finished):
    finished.report("toy")
    finished.explore("toy")
    assert finished.recompute("toy").ok
    finished.edit("reports/toy/findings.json", '"p": 0.015625', '"p": 0.0156')
    result = finished.cli("recompute", "toy")
    assert result.exit_code == 1
    assert "H1 p: reported 0.0156, recomputed 0.015625" in result.stdout


PLAYERS = """\
title = "Fixed players"
game = "leduc"
seeds.count = 1
agents.mine.player = "always-raise"
arms.mine.player = "mine"
arms.solver.player = "cfr"
metrics.payoff = { measure = "payoff", opponent = "random", games = 4000 }
metrics.exploitable = { measure = "exploitability" }
hypotheses.H1 = { metric = "payoff", treatment = "mine", value = 0, unit = "deal" }
hypotheses.H2 = { metric = "payoff", treatment = "mine", control = "solver", unit = "deal" }
arena.games = 1000
"""


def test_a_frozen_agent_is_tested_on_deals_and_a_round_robin_is_registered(lab):
    lab.register(lab.write(plan=PLAYERS))
    assert lab.run("toy", jobs=1).ok
    findings = lab.analyze("toy")
    games = pd.concat(map(pd.read_parquet, lab.root.glob("results/toy/raw/*/0-*")))
    deals = games.groupby(["a", "deal"])["payoff_a"].mean()
    expected = stats.ttest_rel(deals["mine"], deals["solver"])
    assert (findings["H1"].n, findings["H1"].estimate) == (
        2000,
        pytest.approx(deals["mine"].mean()),
    )
    (low, high), by_t = findings["H2"].interval, expected.confidence_interval()
    assert low <= by_t.low and by_t.high <= high and high - low < 1.1 * (by_t.high - by_t.low)
    assert {"arena.random_caution", "study.exploitability"} <= {
        n.code for n in findings["H1"].notes
    }
    assert findings.to_dict()["arena"]["pairings"][0]["games"] == 1000
    lab.report("toy")
    assert lab.recompute("toy").ok
    for pattern in ("arena/*.parquet", "raw/*/0-*"):
        next(lab.root.glob(f"results/toy/{pattern}")).unlink()
    assert [problem.code for problem in lab.verify("toy").problems] == ["results-edited"] * 2


TRAINED = """\
title = "CFR against CFR+"
game = "leduc-textbook"
kind = "pilot"
seeds.count = 2
train = { algorithm = "cfr", iterations = 20, checkpoint_every = 10 }
arms = { plain = {}, plus = { algorithm = "cfr+" } }
metrics.exact = { measure = "exploitability", summary = "best" }
metrics.played = { measure = "payoff", opponent = "always-call", games = 100, summary = "best" }
hypotheses.H1 = { metric = "played", treatment = "plus", control = "plain", test = "paired-t" }
arena.games = 200
"""


def test_deals_differ_by_seed_and_purpose_are_shared_by_arms_and_weights_are_optional(lab):
    seeds = lab.register(lab.write(plan=TRAINED)).seeds
    assert lab.run("toy", jobs=1).ok
    games = pd.concat(map(pd.read_parquet, lab.root.glob("results/toy/raw/*/*")))
    keys = {arm: set(rows["deal_key"]) for arm, rows in games.groupby("a")}
    assert keys["plain"] == keys["plus"]
    assert len(keys["plain"]) == 2 * 2 * 50
    findings = lab.analyze("toy")
    exact = findings.scores.query("metric == 'exact' and arm == 'plus'")["value"]
    assert set(exact) == set(table(lab, measure="exploitability").loc["plus"].min(axis=1))
    played = lab.arena("leduc-textbook", [f"toy/plus/{seeds[0]}@10", "random"], games=10)
    assert played.to_dict()["pairings"][0]["games"] == 10
    weights = next(lab.root.glob("results/toy/weights/*/10.*"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    assert lab.codes() == {"weights-edited"}
    shutil.rmtree(lab.root / "results/toy/weights")
    assert lab.analyze("toy").to_dict() == findings.to_dict()


def test_games_that_were_forfeited_count_and_the_finding_says_so(lab):
    (lab.root / "cheat.py").write_text("def act(observation, legal):\n    return 99\n")
    edits = '"always-raise"', '"cheat:act"\nagents.mine.files = ["cheat.py"]', "4000", "10"
    edits += "arena.games = 1000", "", 'metrics.exploitable = { measure = "exploitability" }', ""
    lab.register(lab.write(*edits, plan=PLAYERS))
    assert lab.run("toy", jobs=1).ok
    games = pd.read_parquet(next(lab.root.glob("results/toy/raw/mine-*/0-*")))
    finding = lab.analyze("toy")["H1"]
    assert finding.estimate == pytest.approx(games["payoff_a"].mean())
    forfeits = (games["payoff_a"] == -7).sum()
    assert f"In {forfeits} of the games that measured “mine”" in " ".join(map(str, finding.notes))


@pytest.fixture
def two_scales(lab):
    """A study on two tasks, whose first metric is raw and whose second is under minmax."""
    (lab.root / "train.py").write_text((lab.root / "train.py").read_text().replace("loss", "gap"))
    raw, scaled = (f'references = "{name}"\n' for name in ("none", "minmax"))
    edits = ['better = "higher"\nworst = -5\n', f'better = "higher"\n{raw}']
    edits += ['"auc"\nworst = -5\n', f'"auc"\n{scaled}']
    lab.register(lab.write(*edits, add="[tasks.a]\n[tasks.b]\n"))
    lab.sabotage({f"new {lab.ledger()[0]['lock']['seeds'][0]}": "nan"})
    assert lab.run("toy").ok
    return lab


def test_each_explored_hypothesis_keeps_its_own_scale(two_scales):
    alone = two_scales.explore("toy", hypothesis="H1", checkpoint=10)
    first, second = two_scales.explore("toy", checkpoint=10).findings
    assert first.estimate == alone.findings[0].estimate != second.estimate


def test_arms_are_not_ranked_on_a_measure_with_no_known_direction(two_scales):
    unknown = two_scales.explore("toy", hypothesis="H2", measure="gap")
    with pytest.raises(evalkit.InputError, match="which way is better"):
        evalkit.plot_ranks(unknown, metric=unknown.findings[0].metric)
    known = two_scales.explore("toy", hypothesis="H2", measure="gap", better="lower")
    assert known.suite(known.findings[0].metric).can_rank


def test_a_diverged_run_has_collapsed(two_scales):
    reliability = two_scales.analyze("toy").suite("final").reliability.set_index("arm")
    assert reliability["collapsed_runs"].to_dict() == {"old": 0, "new": 2}
