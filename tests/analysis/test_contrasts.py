"""Factors, contrasts and max-T, against published values and brute force."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit._analysis.tuning import expected_best
from evalkit._plan.resolve import resolve
from evalkit._plan.source import parse_source
from evalkit._stats.max_t import step_down

CELLS = {
    "y00": [1, 2, 3, 2, 1, 2],
    "y01": [2, 2, 4, 4, 1, 3],
    "y10": [3, 5, 4, 3, 4, 4],
    "y11": [6, 6, 7, 4, 7, 8],
}
MAIN = {"y10": 0.5, "y11": 0.5, "y00": -0.5, "y01": -0.5}
INTERACTION = {"y11": 1, "y00": 1, "y10": -1, "y01": -1}

# It looks a cell's score up, by its levels and the seed's place.
PLAN = """\
title = "Do the two factors matter?"
seeds.list = [0, 1000, 2000, 3000, 4000, 5000]
analysis.correction = "none"

[train]
command = ["python", "-S", "cells.py", "y{params.a}{params.b}", "{seed}", "{out}"]
files = ["cells.py"]
steps = [1]

[factors]
a = { setting = "params.a", levels = [0, 1] }
b = { setting = "params.b", levels = { off = 0, on = 1 } }

[metrics.final]
measure = "score"

[hypotheses]
main = { metric = "final", effect = "a" }
both = { metric = "final", effect = ["a", "b"] }
simple = { metric = "final", effect = "a", where = { b = 1 } }
"""


def frame(arms):
    rows = ((arm, seed, x) for arm, scores in arms.items() for seed, x in enumerate(scores))
    return pd.DataFrame(rows, columns=["arm", "seed", "score"])


def reduced(weights):
    return sum(weight * np.array(CELLS[arm], float) for arm, weight in weights.items())


@pytest.fixture(scope="module")
def crossed(finished_original, tmp_path_factory):
    lab = type(finished_original)(tmp_path_factory.mktemp("crossed"))
    (lab.root / "cells.py").write_text(
        f"import sys\nscore = {CELLS}[sys.argv[1]][int(sys.argv[2]) // 1000]\n"
        "open(sys.argv[3] + '/metrics.csv', 'w').write(f'step,score\\n1,{score}\\n')\n"
    )
    lab.register(lab.write(plan=PLAN))
    assert lab.run("toy", jobs=2, progress=False).ok
    return lab


def test_a_plan_s_effects_are_those_worked_by_hand(crossed):
    found = crossed.analyze("toy")
    assert (found["main"].estimate, found["main"].p) == pytest.approx((17 / 6, 2 / 64))
    assert (found["both"].estimate, found["both"].p) == pytest.approx((5 / 3, 6 / 64))
    assert found["simple"].estimate == pytest.approx(reduced({"y11": 1, "y01": -1}).mean())
    assert {one.status for one in found.findings} == {"confirmatory"}
    words = " ".join(str(found).split())
    assert "“a=1” had a higher score than “a=0”" in words
    assert "interaction of a and b in score was not shown" in words
    assert "No arm of this comparison was tuned" in words


def test_explore_takes_effects_and_contrasts(crossed, tmp_path):
    lab = crossed.copy(tmp_path)

    def explored(*flags):
        return json.loads(lab.cli("explore", "toy", *flags, "--json").output)["findings"]

    (one,) = explored("--effect", "b", "--where", "a=0")
    assert one["estimate"] == pytest.approx(reduced({"y01": 1, "y00": -1}).mean())
    (one,) = explored("--contrast", "a=1 b=on=1,a=0 b=on=-0.5,a=0 b=off=-0.5")
    assert one["estimate"] == pytest.approx(reduced({"y11": 1, "y01": -0.5, "y00": -0.5}).mean())
    (one,) = explored("--treatment", "a=1 b=on", "--control", "a=0 b=on")
    assert one["contrast"] is None and one["status"] == "exploratory" and not lab.codes()
    with pytest.raises(evalkit.GuardError, match="--effect b"):
        lab.analyze("toy", effect="b")


def test_swapping_a_factor_s_levels_after_the_runs_costs_the_standing(crossed, tmp_path):
    lab = crossed.copy(tmp_path)
    lab.edit("prereg/toy.toml", "[0, 1] }", "[1, 0] }")
    assert lab.amend("toy", dry_run=True).exploratory == ("main", "both", "simple")


def test_power_sizes_a_contrast_by_its_own_spread(crossed):
    (sized,) = crossed.power("toy", hypothesis="both", effect=2, seeds=10).hypotheses
    assert sized.sd_difference >= reduced(INTERACTION).std(ddof=1) - 1e-9
    stated = evalkit.power(sd=1.0, contrast=INTERACTION, effect=2, test="paired-t")
    assert stated.hypotheses[0].sd_difference == 2 and stated.seeds_needed == 10


def test_a_trend_is_the_least_squares_slope_over_the_levels():
    text = PLAN.replace("levels = [0, 1]", "levels = [1, 10, 100, 1000]")
    weights = resolve(parse_source(text, "plan")).hypotheses["simple"].contrast
    scores = dict(zip(weights, [3.0, 1.0, 4.0, 9.0], strict=True))
    slope = stats.linregress(range(4), list(scores.values())).slope
    assert sum(weights[arm] * scores[arm] for arm in weights) == pytest.approx(slope)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"test": "paired-t", "direction": "higher", "one_sided": True},
        {"direction": "equivalent", "smallest_effect": 4},
        {"direction": "non-inferior", "smallest_effect": 1, "better": "higher"},
        {"interval": "t"},
    ],
)
def test_a_contrast_is_tested_as_the_difference_that_it_reduces_to(options):
    ours = evalkit.compare(frame(CELLS), contrast=INTERACTION, **options)["H1"]
    two = frame({"d": reduced(INTERACTION), "zero": np.zeros(6)})
    theirs = evalkit.compare(two, treatment="d", control="zero", **options)["H1"]
    assert [ours.estimate, ours.p, *ours.interval] == pytest.approx(
        [theirs.estimate, theirs.p, *theirs.interval]
    )
    assert ours.verdict == theirs.verdict


def test_a_bounded_interaction_has_twice_the_range():
    zeros = frame({arm: [0.5] * 10 for arm in CELLS})
    found = evalkit.compare(zeros, contrast=INTERACTION, test="bounded", bounds=(0, 1))["H1"]
    assert found.interval == pytest.approx((-2 * 0.308497, 2 * 0.308497), abs=1e-5)


def test_arms_with_no_seed_in_common_are_contrasted_unpaired():
    runs = frame(CELLS).assign(seed=range(24))
    found = evalkit.compare(runs, contrast=MAIN, test="welch-t")["H1"]
    sides = reduced({"y10": 0.5, "y11": 0.5}), reduced({"y00": 0.5, "y01": 0.5})
    assert found.p == pytest.approx(stats.ttest_ind(*sides, equal_var=False).pvalue)
    with pytest.raises(evalkit.InputError, match="equally many"):
        evalkit.compare(runs.iloc[1:], contrast=MAIN)


def test_the_published_screen(reference):
    runs = pd.read_csv(reference / "xin_screen.csv")
    runs["arm"] = "y" + (runs["divide"] == 7).astype(int).astype(str)
    runs["arm"] += (runs["shaping"] > 0).astype(int).astype(str)
    shaping = {"y01": 0.5, "y11": 0.5, "y00": -0.5, "y10": -0.5}
    found = evalkit.compare(
        runs[["arm", "seed", "auc"]], contrast=[MAIN, shaping, INTERACTION], test="sign-flip"
    )
    table = found.to_frame()
    assert table["estimate"].tolist() == pytest.approx([0.160701, -0.002658, 0.035378], abs=1e-6)
    assert (table["p"] * 256).tolist() == [2, 236, 34]
    assert table["p_adjusted"].tolist() == [0.0234375, 0.921875, 0.265625]


def test_max_t_gives_the_worked_values():
    arms = {
        "a": [3, 1, 4, -1, 5, 9, 2, 6],
        "b": [2, 1, 5, -2, 4, 7, 1, 6],
        "c": [1, -2, 3, 1, -1, 2, 0, 1],
        "zero": [0] * 8,
    }
    asked = {"control": "zero", "treatment": list("abc"), "correction": "max-t"}
    plain = evalkit.compare(frame(arms), test="sign-flip", **asked).to_frame()["p_adjusted"]
    assert (256 * plain).tolist() == [12, 16, 104]
    assert (evalkit.compare(frame(arms), **asked).to_frame()["p_adjusted"] >= plain).all()


def test_max_t_is_the_closed_test_of_largest_statistics():
    columns = np.random.default_rng(1).normal([0, 0.5, 1, 1.5], 1, (7, 4))
    one_sided = np.array([False, True, False, False])
    signs = np.array(list(itertools.product([1, -1], repeat=7)))
    t = signs @ columns / np.linalg.norm(columns, axis=0)
    t = np.where(one_sided, t, abs(t))
    sets = [list(s) for k in range(1, 5) for s in itertools.combinations(range(4), k)]
    p = [np.mean(t[:, s].max(axis=1) >= t[0, s].max() - 1e-12) for s in sets]
    closed = [max(one for one, s in zip(p, sets, strict=True) if j in s) for j in range(4)]
    assert step_down(columns, one_sided, np.zeros(4, bool)).tolist() == closed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("test", "margin"), [("robust", None), ("sign-flip", 2.5)])
def test_simultaneous_intervals_agree_with_max_t_s_verdicts(seed, test, margin):
    scores = np.random.default_rng(seed).normal(np.linspace(0, 4, 7)[:, None], 1, (7, 8 + 4 * seed))
    arms = dict(zip("zabcdef", scores, strict=True))
    options = {"correction": "max-t", "smallest_effect": margin, "test": test}
    for one in evalkit.compare(
        frame(arms), control="z", treatment=list("abcdef"), **options
    ).findings:
        low, high = one.interval
        assert (one.p_adjusted <= 0.05) == (low > 0 or high < 0) and one.p_adjusted >= one.p
        assert (one.verdict == "negligible") == bool(margin and -margin < low and high < margin)


def test_twelve_ablations_on_eight_seeds_need_max_t(lab):
    arms = "".join(
        f"[arms.a{n}]\nparams.gain = {n + 3}\n[hypotheses.A{n}]\nmetric = 'final'\n"
        f"treatment = 'a{n}'\ncontrol = 'old'\n"
        for n in range(10)
    )
    with pytest.raises(evalkit.GuardError, match='correction = "max-t"'):
        lab.check(lab.write("count = 7", "count = 8", add=arms))
    arms += '[analysis]\ncorrection = "max-t"\n'
    assert all(lab.check(lab.write("count = 7", "count = 8", add=arms)).detectable.values())
    with pytest.raises(evalkit.InputError, match=r"Remove \[extension\]"):
        lab.check(lab.write(add=arms + "[extension]"))


def test_the_expected_best_is_the_mean_over_all_subsets():
    scores = np.random.default_rng(0).normal(size=(5, 3))
    scores[2, 1] = np.nan
    for pick, worst in ((np.argmax, np.nanmin(scores)), (np.argmin, np.nanmax(scores))):
        filled = np.nan_to_num(scores, nan=worst)

        def held_out(tried, pick=pick):
            return [tried[pick(np.delete(tried, s, axis=1).mean(axis=1)), s] for s in range(3)]

        subsets = [list(map(np.array, itertools.combinations(filled, k))) for k in range(1, 6)]
        means = [np.mean([held_out(tried) for tried in each]) for each in subsets]
        assert expected_best(scores, pick is np.argmax) == pytest.approx(means)


def test_trying_identical_settings_is_expected_to_gain_nothing():
    searches = np.random.default_rng(0).normal(size=(2_000, 20, 3))
    gains = [curve[-1] - curve[0] for curve in (expected_best(s, True) for s in searches)]
    assert abs(np.mean(gains)) < 0.05
