"""Scores that collapse, hit ceilings or never arrive, in `compare` and in plans."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import evalkit
from evalkit._cli.main import main
from evalkit._errors import GuardError, InputError
from evalkit._stats.claims import Claim

NOISE = stats.norm.ppf((np.arange(8) + 0.5) / 8)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long(**arms):
    """From each arm's seeds × tasks × steps; the last two axes may be left out."""
    rows = [
        (arm, seed, f"t{task}", 100 * (step + 1), value)
        for arm, values in arms.items()
        for (seed, task, step), value in np.ndenumerate(
            np.reshape(values, (*np.shape(values), 1, 1)[:3])
        )
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "value"])


def found(source, **options):
    return evalkit.compare(source, control="old", treatment="new", **options)["H1"]


def said(finding):
    return " ".join(note.text(language) for note in finding.notes for language in ("en", "zh"))


def arriving(at):
    return 1.0 * (np.arange(10) >= np.reshape(at, (-1, 1, 1)))


STEPS_TO = {"summary": "steps-to", "threshold": 1, "better": "higher", "smallest_effect": 150}


@pytest.mark.parametrize("direction", ["non-inferior", "equivalent"])
@pytest.mark.parametrize(
    ("old", "new", "verdict", "obstacle"),
    [
        ([1, 2] * 4, [8, 7] * 4, "contradicted", None),
        ([1, 2] * 4, [2, 1] * 4, "inconclusive", "rare-runs"),
        ([1, 2] * 4, [99] * 8, "contradicted", None),
        ([99] * 8, [99] * 8, "inconclusive", "censored"),
        ([9] * 8, [9] * 7 + [99], "inconclusive", "censored"),
    ],
)
def test_steps_to_a_threshold(old, new, verdict, obstacle, direction):
    finding = found(long(old=arriving(old), new=arriving(new)), direction=direction, **STEPS_TO)
    assert (finding.verdict, finding.obstacle) == (verdict, obstacle)


def test_references_with_low_above_high_turn_the_direction():
    costs, turned = long(old=20 + NOISE, new=60 - NOISE), {"t0": (100, 0)}
    claim = {"direction": "non-inferior", "smallest_effect": 0.1, "references": turned}
    finding = found(costs, better="lower", **claim)
    assert (finding.estimate, finding.verdict) == (pytest.approx(-0.4), "contradicted")
    with pytest.raises(InputError, match="say the opposite"):
        found(costs, better="higher", **claim)


def test_an_arm_that_always_costs_less_always_improves():
    options = {"better": "lower", "aggregate": "probability-of-improvement"}
    costs = long(old=20 + NOISE, new=10 - NOISE)
    findings = evalkit.compare(costs, control="old", treatment="new", **options)
    assert findings["H1"].treatment_estimate == 1 and "(worse)" not in str(findings)
    assert (
        found(costs, direction="non-inferior", smallest_effect=0.1, **options).verdict
        == "supported"
    )


@pytest.mark.parametrize("better", [None, "higher"])
def test_a_worst_that_beats_finished_runs_withholds_the_verdict(better):
    scores = long(old=-250 + NOISE, new=[-250] + [np.nan] * 7)
    findings = evalkit.compare(scores, control="old", treatment="new", worst=0, better=better)
    assert (findings["H1"].verdict, findings["H1"].obstacle) == ("inconclusive", "worst")
    assert "withheld" in str(findings)
    assert found(scores, worst=-999, better=better).verdict == "supported"
    assert found(scores, worst=0, better="lower").verdict == "supported"


def test_a_run_with_no_score_counts_alike_in_memory_and_in_a_file():
    scores = long(old=NOISE, new=[*(10 + NOISE[:6]), np.nan, np.nan]).drop(columns=["task", "step"])
    scores.to_csv("scores.csv", index=False)
    expected = (60 + NOISE[:6].sum() - 200) / 8
    for source in (scores, "scores.csv"):
        assert found(source, worst=-100).estimate == pytest.approx(expected)
        with pytest.raises(InputError, match="--worst"):
            found(source, test="permutation")


def test_only_the_steps_that_the_summary_uses_count():
    new = np.tile([np.nan, 1.0, 2.0], (8, 1, 1)) + NOISE[:, None, None]
    curves = long(old=np.zeros((8, 1, 3)), new=new)
    assert found(curves).estimate == pytest.approx(2)
    assert found(curves, summary="last", k=2).estimate == pytest.approx(1.5)
    with pytest.raises(InputError, match='step 100, which the summary "auc" uses'):
        found(curves, summary="auc")
    # A run that stops where it diverges counts as worst as a whole.
    stopped = curves.query("not (arm == 'new' and seed == 0 and step > 100)")
    expected = (1.5 * 7 + NOISE[1:].sum() - 9) / 8
    assert found(stopped, summary="last", k=2, worst=-9).estimate == pytest.approx(expected)


def test_steps_within_known_bounds_can_be_shown_equivalent():
    rows = long(old=arriving([1, 2] * 20), new=arriving([2, 1] * 20))
    assert found(rows, direction="equivalent", bounds=(0, 1000), **STEPS_TO).verdict == "supported"


def test_raw_scores_are_not_pooled_where_one_large_task_would_decide():
    old = NOISE[:, None] * [1, 1, 1e4]
    new = old + np.array([5, 5, -1e3])
    with pytest.raises(InputError, match=r'(?s)"t2" runs from .*references=.none'):
        found(long(old=old, new=new))
    assert found(long(old=old, new=new), references="none").estimate == pytest.approx(-330)
    levelled = found(long(old=old, new=new), references="minmax")
    assert levelled.estimate == pytest.approx(
        np.mean((new - old) / np.ptp([old, new], axis=(0, 1)))
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (long(old=NOISE[:5], new=9_000 - NOISE[:5]), ["0.0625", "6 seeds", "paired-t"]),
        ({"old": [1, 2, 3], "new": [11, 12, 13, 15]}, ["4 + 3", "0.0571", "welch-t"]),
    ],
)
def test_a_test_that_cannot_decide_says_so_and_what_can(source, words):
    findings = evalkit.compare(source, control="old", treatment="new")
    text = " ".join(str(findings).split())
    assert "cannot decide" in text and "no evidence" not in text
    assert all(word in text for word in words)


def test_an_iqm_at_a_ceiling_allows_for_more_failures_than_were_seen():
    scores = long(old=[500.0] * 20, new=[500.0] * 18 + [9.0] * 2)
    findings = evalkit.compare(scores, control="old", treatment="new", aggregate="iqm")
    assert findings["H1"].interval[0] < 0 and findings["H1"].verdict == "inconclusive"


def test_the_bounded_test_allows_for_failures_that_no_seed_showed():
    long(old=[500.0] * 10, new=[500.0] * 10).to_csv("scores.csv", index=False)
    claim = {"direction": "equivalent", "smallest_effect": 25}
    assert found("scores.csv", **claim).verdict == "inconclusive"
    claim |= {"test": "bounded", "bounds": (0, 500)}
    findings = evalkit.compare("scores.csv", control="old", treatment="new", **claim)
    assert findings["H1"].verdict == "inconclusive"
    assert findings["H1"].interval == pytest.approx((-154.2485, 154.2485), abs=1e-3)
    again = CliRunner().invoke(main, [*findings.command[1:], "--json"])
    assert json.loads(again.stdout) == findings.to_dict()
    assert found({"old": [1, 2], "new": [4, 5, 6]}, **claim).test == "bounded-unpaired"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test": "bounded"}, "--bounds"),
        ({"bounds": (5, 0)}, "in that order"),
        ({"bounds": (0, np.inf)}, "finite"),
        ({"bounds": (0, 1)}, "outside"),
        ({"bounds": (-9, 9), "test": "bounded", "aggregate": "iqm"}, "compares means"),
    ],
)
def test_bounds_that_cannot_be_meant(options, words):
    with pytest.raises(InputError, match=words):
        found(long(old=NOISE, new=NOISE), **options)


def study(lab, *edits, fates=(), add=""):
    """The toy study, in which the runs of `fates`, by arm and place, misbehave."""
    registered = lab.register(lab.write(*edits, add=add))
    seeds = [*registered.seeds, *registered.spares]
    lab.sabotage({f"{arm} {seeds[place]}": "nan" for arm, place in fates})
    assert lab.run("toy", jobs=2).ok
    return lab.analyze("toy")


WORST = '[failures]\ndiverged = "worst"\n'


def test_a_plan_and_compare_count_a_diverged_run_alike(lab):
    """A plan gives `worst` on the normalised scale, and `compare` as it would be logged."""
    scaled = "[tasks.only]\nreference = { low = 0, high = 10 }\n"
    planned = study(lab, fates=[("new", 0)], add=WORST + scaled)["H1"]
    rows = lab.rows().query("measure == 'score'").drop(columns="attempt")
    lost = rows.query("arm == 'old' and seed not in @rows[@rows.arm == 'new'].seed.tolist()")
    rows = pd.concat([rows, lost.assign(arm="new", value=np.nan)])
    compared = found(rows, worst=-50, references={"only": (0, 10)})
    assert (planned.estimate, planned.p) == pytest.approx((compared.estimate, compared.p))
    assert planned.estimate == pytest.approx((6 * 0.2 - 5) / 7 - 0.1, abs=0.03)


def as_released(lab, monkeypatch):
    """Have the next study lock version 1 of each method, as the first release did."""
    from evalkit._guard import locking

    today = locking.method_versions
    monkeypatch.setattr(
        locking,
        "method_versions",
        lambda plan: {name: 1 for name in today(plan) if name != "method verdicts"},
    )


@pytest.mark.parametrize("is_old", [False, True])
def test_diverging_is_not_rewarded_and_an_older_study_says_that_this_was_corrected(
    lab, monkeypatch, is_old
):
    if is_old:
        as_released(lab, monkeypatch)
    finding = study(lab, "worst = -5", "worst = 9", fates=[("new", 0)], add=WORST)["H1"]
    assert (finding.status, finding.verdict) == ("confirmatory", "inconclusive")
    assert ("corrected after the study" in said(finding)) == is_old


def test_spares_headline_both_estimates(lab):
    findings = study(lab, fates=[("new", 1)], add='[failures]\ndiverged = "spare"\nspares = 1\n')
    assert findings["H1"].as_worst[0] < 0.3 < findings["H1"].estimate
    assert "counted as the worst value, it is" in " ".join(str(findings).split())


def test_a_plan_must_say_how_its_tasks_are_scaled(lab):
    tasks = "[tasks.a]\n[tasks.b]\n"
    with pytest.raises(GuardError, match=r'toy.toml:\d+: final pools raw .* references = "none"'):
        lab.check(lab.write(add=tasks))
    for scale in ("minmax", "none"):
        assert (
            lab.check(lab.write("worst = -5", f'references = "{scale}"', add=tasks)).warnings == ()
        )


def test_check_says_that_a_margin_needs_bounds(lab):
    [warning] = lab.check(lab.write('direction = "higher"', "smallest_effect = 0.5")).warnings
    assert 'never come out "negligible"' in warning and "bounds" in warning
    with pytest.raises(GuardError, match=r'can never be shown "equivalent".*bounds'):
        lab.check(
            lab.write('direction = "higher"', 'direction = "equivalent"\nsmallest_effect = 0.5')
        )


FIXED = """\
title = "Fixed players"
game = "leduc"
seeds.count = 1
arms.mine.player = "always-raise"
metrics.won = { measure = "win_rate", opponent = "random", games = 200 }
hypotheses.H1 = { metric = "won", treatment = "mine", value = 0.5, unit = "deal", test = "bounded" }
"""


def test_a_built_in_measure_knows_its_bounds(lab):
    lab.register(lab.write(plan=FIXED))
    lab.run("toy", jobs=1)
    finding = lab.analyze("toy")["H1"]
    assert (finding.bounds, finding.interval_method, finding.verdict) == (
        (0, 1),
        "bounded",
        "supported",
    )


def test_a_margin_that_the_bounded_test_cannot_reach_is_refused(lab):
    claim = 'direction = "equivalent"\nsmallest_effect = 0.5\ntest = "bounded"'
    with pytest.raises(InputError, match="needs bounds"):
        lab.check(lab.write('direction = "higher"', claim))
    with pytest.raises(GuardError, match="at least 72 seeds"):
        lab.check(lab.write('direction = "higher"', claim, "worst = -5", "bounds = [-5, 5]"))


@pytest.mark.parametrize(("summary", "state"), [('"last"\nk = 2', "finished"), ('"auc"', "failed")])
def test_a_nan_before_the_first_episode_fails_only_a_study_that_uses_it(lab, summary, state):
    lab.edit("train.py", 'if fate == "nan":', 'lines[0] = "10,nan,1"\nif fate == "nan":')
    lab.register(lab.write('"auc"', summary))
    assert lab.run("toy", jobs=2).state == state
    if state == "finished":
        assert lab.analyze("toy")["H2"].verdict == "supported"
        assert lab.report("toy").page.exists()


def test_three_runs_that_beat_ten_do_not_show_an_improvement():
    finding = found({"old": range(10), "new": [20, 21, 22]}, aggregate="probability-of-improvement")
    assert finding.verdict == "inconclusive" and finding.holds_for == "all-runs"
    assert finding.interval[0] + 0.5 == pytest.approx(0.025 ** (1 / 3), abs=0.01)


def test_an_older_claim_of_lower_scores_still_claims_that(lab, monkeypatch):
    as_released(lab, monkeypatch)
    claim = 'direction = "lower"\naggregate = "probability-of-improvement"'
    with monkeypatch.context() as released:
        released.setattr(Claim, "negates_scores", False)
        edits = 'better = "higher"', 'better = "lower"', 'direction = "higher"', claim
        lab.register(lab.write(*edits, "gain = 2", "gain = 0"))
    assert lab.run("toy", jobs=2).ok
    finding = lab.analyze("toy")["H1"]
    assert (finding.estimate, finding.verdict) == (0.5, "supported")
    assert "corrected after the study" in said(finding)
