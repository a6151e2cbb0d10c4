"""Sweeps that were already run, and the plan that would confirm a result."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit._stats.sensitivity import held_out_sensitivity

ADKINS = Path(__file__).parents[3] / "shared/real/adkins"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long(**arms):
    """Each arm is settings × seeds."""
    rows = [
        (arm, (setting + 1) / 1000, seed, value)
        for arm, own in arms.items()
        for (setting, seed), value in np.ndenumerate(own)
    ]
    return pd.DataFrame(rows, columns=["arm", "lr", "seed", "score"])


def test_held_out_seeds_remove_the_bias_of_choosing_among_equal_settings():
    scores = np.random.default_rng(0).normal(size=(40, 20, 5))
    rows = long(**{f"a{n}": own for n, own in enumerate(scores)})
    arms = evalkit.benchmark(rows, setting="lr").sweep.arms
    assert arms["a0"].naive_score == pytest.approx(scores[0].mean(axis=1).max())
    assert np.mean([one.naive_score for one in arms.values()]) == pytest.approx(0.84, abs=0.12)
    assert np.mean([one.score for one in arms.values()]) == pytest.approx(0, abs=0.25)


def test_the_finding_rests_on_the_chosen_settings_held_out_seeds():
    rng = np.random.default_rng(0)
    old, new = rng.normal([[0], [3]], 0.1, (2, 12)), rng.normal([[1], [5], [2]], 0.1, (3, 12))
    rows = long(old=old, new=new)
    rows.loc[rows.eval("arm == 'new' and lr == 0.003 and seed < 9"), "score"] = np.nan
    findings = evalkit.compare(rows[::-1], control="old", treatment="new", setting="lr")
    seeds = findings.scores["seed"].unique()
    assert findings["H1"].estimate == pytest.approx((new[1] - old[1])[seeds].mean())
    assert len(seeds) == 6 and findings.to_dict()["sweep"]["new"]["chosen"] == {"lr": 0.002}
    assert "unequal budgets" in str(findings)
    lowest = evalkit.compare(rows, control="old", treatment="new", setting="lr", better="lower")
    assert lowest.sweep.arms["old"].chosen == {"lr": 0.001}


def test_what_a_sweep_is_asked_or_refused():
    rows = long(old=np.eye(3), new=np.eye(3))
    for table in (rows, rows.drop(columns="seed")):
        with pytest.raises(evalkit.InputError, match=r"setting=\['lr'\]"):
            evalkit.benchmark(table)
    with pytest.raises(evalkit.InputError, match="needs 4 seeds"):
        evalkit.compare(rows, control="old", treatment="new", setting="lr")
    with pytest.raises(evalkit.InputError, match="Which way is better"):
        evalkit.benchmark(rows.rename(columns={"score": "regret"}), setting="lr")


def test_sensitivity_gives_the_worked_values():
    tasks = [[(5, 7, 4, 6), (3, 3, 2, 4)], [(1, 1, 2, 2), (4, 2, 5, 3)]]
    gain, interval = held_out_sensitivity(np.transpose(tasks).astype(float), 0.05)
    assert (gain, *interval) == pytest.approx((1, 0, 1.761740), abs=1e-6)


@pytest.mark.skipif(not ADKINS.is_dir(), reason="needs the published files")
def test_published_means_get_the_published_sensitivity_and_no_interval():
    asked = {"measure": "percentile_normalized_return", "references": "none"}
    with pytest.raises(evalkit.InputError, match="settings of a sweep"):
        evalkit.benchmark(ADKINS, **asked)
    settings = ["gae_lambda", "ent_coef", "actor_lr", "critic_lr"]
    one = evalkit.benchmark(ADKINS, setting=settings, **asked).sweep.arms["lambda_ac"]
    scores = one.sensitivity.per_task_score, one.sensitivity.single_score
    assert scores == pytest.approx((1.2651, 1.1626), abs=1e-4)
    assert one.interval is one.sensitivity.interval is None


TRAINER = """\
import pathlib, random, sys

rate, seed, out = sys.argv[1:]
score = random.Random(rate + seed).gauss(1000 * float(rate), 0.1)
(pathlib.Path(out) / "metrics.csv").write_text(f"step,score\\n1,{score}\\n")
"""


def test_the_written_plan_needs_only_its_command():
    rng = np.random.default_rng(0)
    rows = long(
        **{
            "old one": rng.normal([[9], [0]], 1, (2, 12)),
            "new": rng.normal([[0], [11]], 1, (2, 12)),
        }
    )
    asked = {"control": "old one", "treatment": "new", "setting": "lr"}
    assert str(evalkit.compare(rows, **asked)).endswith("--plan NAME, which writes the study.")
    findings, file = evalkit.compare(rows, plan="again", **asked), Path("prereg/again.toml")
    plan = tomllib.loads(text := file.read_text())
    assert [arm["params"] for arm in plan["arms"].values()] == [{"lr": 0.001}, {"lr": 0.002}]
    assert plan["hypotheses"]["H1"]["direction"] == "higher"
    at_face_value = evalkit.power(findings, effect=findings["H1"].estimate).seeds_needed
    assert plan["seeds"]["count"] == evalkit.power(findings).seeds_needed >= at_face_value
    with pytest.raises(evalkit.InputError, match="already"):
        evalkit.compare(rows, plan="again", **asked)

    Path("train.py").write_text(TRAINER)
    command = (
        f'command = [{sys.executable!r}, "-S", "train.py", "{{params.lr}}", "{{seed}}", "{{out}}"]'
    )
    text = text.replace("[train]", f"[train]\n{command}")
    file.write_text(text.replace(f"count = {plan['seeds']['count']}", f"list = {[*range(12)]}"))
    with pytest.raises(evalkit.GuardError, match="seen"):
        evalkit.register(file)
    file.write_text(text)
    evalkit.register(file)
    assert evalkit.run("again").ok
    found = evalkit.analyze("again")["H1"]
    assert (found.status, found.verdict) == ("confirmatory", "supported")


def test_a_cost_is_never_ranked_as_if_more_were_better():
    rows = long(small=np.eye(7), large=np.eye(7) + 1).query("lr == lr.min()").drop(columns="lr")
    rows = rows.rename(columns={"score": "val_loss"})
    arms = {"control": "large", "treatment": "small"}
    with pytest.raises(evalkit.InputError, match="Which way is better"):
        evalkit.benchmark(rows)
    with pytest.raises(evalkit.InputError, match="Which way is better"):
        evalkit.compare(rows, **arms, aggregate="probability-of-improvement")
    assert evalkit.benchmark(rows, better="lower").ranks.loc["small", "rank"] == 1
    found = evalkit.compare(rows, **arms)
    assert found["H1"].estimate == -1
    assert found.suite("val_loss").ranks.loc["small", "rank"] == 1


def test_a_checkpoint_is_chosen_in_its_own_measures_direction(lab):
    rows = pd.DataFrame(
        [
            (arm, seed, step, top - abs(step - 2) + seed / 100, abs(step - 2))
            for arm, top in (("old", 5), ("new", 7))
            for seed in range(7)
            for step in (1, 2, 3)
        ],
        columns=["arm", "seed", "step", "test_acc", "val_loss"],
    )
    asked = {"measure": "test_acc", "summary": "best", "chosen_on": "val_loss", "better": "higher"}
    with pytest.raises(evalkit.InputError, match="chosen_better='lower'"):
        evalkit.compare(rows, control="old", treatment="new", **asked)
    found = evalkit.compare(rows, control="old", treatment="new", **asked, chosen_better="lower")
    assert found["H1"].treatment_estimate == pytest.approx(7.03)

    best = ['summary = "auc"', 'summary = "best"\nchosen_on = "loss"\nbetter = "higher"']
    with pytest.raises(evalkit.EvalkitError, match="chosen_better"):
        lab.register(lab.write(*best))


def test_a_measure_of_unknown_direction_is_asked_about_before_a_worst_score_is_offered():
    rows = long(old=np.eye(7)[:1] + 1, new=np.eye(7)[:1] + 2).drop(columns="lr")
    rows = rows.rename(columns={"score": "makespan"})
    with pytest.raises(evalkit.InputError, match="Which way is better"):
        evalkit.benchmark(rows)
    rows.loc[1, "makespan"] = np.nan
    with pytest.raises(evalkit.InputError, match=r"better='lower', worst=3\.0"):
        evalkit.compare(rows, control="old", treatment="new")
