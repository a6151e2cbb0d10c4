import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.weightstats import ttost_paired

import evalkit
from evalkit._analysis import comparisons
from evalkit._analysis.comparisons import Comparison
from evalkit._analysis.metric import Metric
from evalkit._analysis.scores import build_scores, normalise
from evalkit._errors import InputError
from evalkit._stats.aggregates import iqm, task_mean
from evalkit._stats.claims import Claim, validate_claim

NOISE = stats.norm.ppf((np.arange(12) + 0.5) / 12)


def frame(**arms):
    """Scores from each arm's seeds (× tasks). NaN is a run that is missing."""
    rows = [
        (arm, seed, f"t{task}" if np.ndim(values) > 1 else "", "m", value)
        for arm, values in arms.items()
        for (seed, task), value in np.ndenumerate(np.reshape(values, (len(values), -1)))
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "metric", "value"]).dropna()


def table_of(scores):
    if isinstance(scores, pd.DataFrame):
        return build_scores(scores.assign(step=0, measure="m"), Metric(name="m", measure="m"))
    return scores


def ask(scores, *, value=None, family_size=None, direction="different", **claim):
    control = "a" if value is None else None
    question = Comparison(
        "H1", table_of(scores), "b", control, value, Claim(direction=direction, **claim)
    )
    return comparisons.test_family(
        [question], alpha=0.05, correction="holm", family_size=family_size
    )[0]


def codes(finding):
    return {note.code.removeprefix("stats.") for note in finding.notes}


def test_the_published_study(reference):
    table = pd.read_csv(reference / "xin_final.csv")
    scores = frame(a=table["terminal"], b=table["scaled"])
    found = ask(scores, test="sign-flip")
    assert (found.estimate, found.p) == (pytest.approx(0.1178), 0.001953125)
    assert found.interval == pytest.approx((0.0685, 0.1650))
    assert found.bootstrap_interval == pytest.approx((0.078, 0.155), abs=0.002)
    assert ask(scores, test="sign-flip", interval="t").interval == pytest.approx(
        (0.07029, 0.16531), abs=1e-5
    )
    assert ask(scores, test="sign-flip", interval="percentile").interval == found.bootstrap_interval


@pytest.mark.parametrize("test", ["sign-flip", "paired-t"])
@pytest.mark.parametrize(
    ("claim", "effect", "verdict"),
    [
        ({"direction": "different"}, -2, "supported"),
        ({"direction": "different"}, 0, "inconclusive"),
        ({"direction": "different", "smallest_effect": 1}, 0, "negligible"),
        ({"direction": "different", "smallest_effect": 3}, 1, "negligible"),
        ({"direction": "different", "smallest_effect": 0.2}, 0, "inconclusive"),
        ({"direction": "higher"}, 2, "supported"),
        ({"direction": "higher"}, -2, "contradicted"),
        ({"direction": "higher"}, 0.58, "inconclusive"),
        ({"direction": "higher", "one_sided": True}, 0.58, "supported"),
        ({"direction": "higher", "one_sided": True}, -2, "inconclusive"),
        ({"direction": "lower"}, -2, "supported"),
        ({"direction": "lower"}, 2, "contradicted"),
        ({"direction": "equivalent", "smallest_effect": 0.58}, 0, "supported"),
        ({"direction": "equivalent", "smallest_effect": 1}, 1, "inconclusive"),
        ({"direction": "equivalent", "smallest_effect": 1}, -2, "contradicted"),
        ({"direction": "non-inferior", "smallest_effect": 1, "better": "higher"}, 0, "supported"),
        (
            {"direction": "non-inferior", "smallest_effect": 1, "better": "higher"},
            -2,
            "contradicted",
        ),
        ({"direction": "non-inferior", "smallest_effect": 1, "better": "lower"}, -2, "supported"),
        ({"direction": "non-inferior", "smallest_effect": 1, "better": "lower"}, 1, "inconclusive"),
    ],
)
def test_the_table_of_verdicts(claim, effect, verdict, test):
    assert ask(frame(a=np.zeros(12), b=NOISE + effect), test=test, **claim).verdict == verdict


def test_equivalence_equals_statsmodels():
    a, b = np.random.default_rng(0).normal(size=(2, 15))
    found = ask(frame(a=a, b=b), direction="equivalent", smallest_effect=0.9, test="paired-t")
    assert found.p == pytest.approx(ttost_paired(b, a, -0.9, 0.9)[0])


def test_the_verdict_follows_the_adjusted_p_and_absent_members_count():
    found = ask(frame(a=np.zeros(12), b=NOISE + 0.7), family_size=3)
    assert found.p < 0.05 < found.p_adjusted == pytest.approx(3 * found.p)
    assert found.interval[0] > 0 and found.verdict == "inconclusive"
    assert "lost_to_correction" in codes(found)


@pytest.mark.parametrize("correction", ["holm", "benjamini-hochberg"])
def test_corrections_whatever_the_order_of_rows_and_questions(correction):
    scores = frame(a=np.zeros(12), b=NOISE + 1.2, c=NOISE + 0.8, d=NOISE + 0.3)

    def family(rows, arms):
        asked = [
            Comparison(x, table_of(rows), x, "a", None, Claim(direction="higher")) for x in arms
        ]
        return comparisons.test_family(asked, alpha=0.05, correction=correction)

    found = family(scores, "bcd")
    factors = [3, 2, 1] if correction == "holm" else [3, 1.5, 1]
    assert [f.p_adjusted for f in found] == pytest.approx(
        np.multiply([f.p for f in found], factors)
    )
    shuffled = scores.sample(frac=1, random_state=0).astype({"arm": "category"})
    assert family(shuffled, "dcb") == found[::-1]


def test_few_seeds_fall_back_to_t_and_say_so():
    found = ask(frame(a=[0, 0, 0, 0], b=[1, 2, 3, 5]), test="sign-flip")
    assert found.interval_method == "t"
    assert found.interval == pytest.approx(stats.ttest_1samp([1, 2, 3, 5], 0).confidence_interval())
    assert {"few_seeds", "cannot_reject", "t_interval"} <= codes(found)
    alone = ask(frame(a=[0], b=[1]))
    assert (alone.p, alone.interval) == (1, (-np.inf, np.inf))


def test_tasks_are_not_extra_seeds():
    column = NOISE[:, None] + 0.4
    one, five = (ask(frame(a=np.zeros((12, k)), b=np.tile(column, k))) for k in (1, 5))
    assert (five.n, five.p) == (12, one.p)
    assert five.bootstrap_interval == pytest.approx(one.bootstrap_interval)


@pytest.mark.parametrize("test", ["sign-flip", "permutation"])
@pytest.mark.parametrize(
    ("aggregate", "direction"),
    [
        ("mean", "higher"),
        ("iqm", "higher"),
        ("median", "higher"),
        ("optimality-gap", "lower"),
        ("probability-of-improvement", "higher"),
    ],
)
def test_every_aggregate_is_tested_with_unequal_runs(aggregate, direction, test):
    a, b = np.random.default_rng(1).normal([0.1, 0.3, 0.5], 0.1, (2, 9, 3))
    a[6:, 0] = b[6:, 0] = np.nan
    claim = {"aggregate": aggregate, "direction": direction, "test": test}
    found = ask(frame(a=a, b=b + 0.3), smallest_effect=0.05, **claim)
    assert found.verdict == "supported" and "unequal_runs" in codes(found)
    assert found.interval[0] < found.estimate <= found.interval[1]
    assert not found.interval[0] <= 0 <= found.interval[1]
    if statistic := {"mean": task_mean, "iqm": iqm}.get(aggregate):
        assert found.control_estimate == pytest.approx(statistic(np.ma.masked_invalid(a)))
    assert ask(frame(a=a, b=b), smallest_effect=0.4, **claim).verdict == "negligible"


def test_tasks_with_seeds_of_their_own_are_strata():
    x, y = np.random.default_rng(2).normal([[0], [100]], size=(2, 30))
    b = np.full((60, 2), np.nan)
    b[:30, 0], b[30:, 1] = x, y
    low, high = ask(frame(b=b), value=0.0, test="paired-t").interval
    error = np.hypot(stats.sem(x), stats.sem(y)) / 2
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 59) * error)


def test_many_deals_against_a_value():
    payoffs = np.random.default_rng(3).choice([-2.0, -1.0, 1.0, 2.5], 40_000)
    scores = pd.DataFrame(
        {"arm": "b", "seed": range(40_000), "task": "", "metric": "m", "value": payoffs}
    )
    found = ask(scores, value=0.1)
    expected = np.array(stats.ttest_1samp(payoffs - 0.1, 0).confidence_interval())
    assert found.interval == pytest.approx(expected, abs=0.002)
    assert found.bootstrap_interval == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        (frame(a=[1, 2, 3], b=[1, 2]), 'seed 2 of "a" has no partner'),
        (frame(a=[1, 2], b=[1, np.inf]), 'seed 1 of "b" is nan'),
        (pd.concat([frame(a=[1], b=[1])] * 2), "two values"),
        (frame(a=[1], c=[1]), 'arm "b"'),
    ],
)
def test_no_run_is_dropped_or_doubled(scores, words):
    with pytest.raises(InputError, match=words):
        ask(scores)


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        (Claim(direction="equivalent"), "smallest_effect"),
        (Claim(direction="non-inferior", smallest_effect=1), "better"),
        (Claim(direction="different", one_sided=True), "two sides"),
        (Claim(direction="higher", aggregate="median"), "several tasks"),
        (Claim(direction="higher", aggregate="iqm", test="welch-t"), "compares means"),
        (Claim(direction="higher", smallest_effect=-1), "above zero"),
        (Claim(direction="hihger"), 'Did you mean "higher"'),
    ],
)
def test_objections(claim, words):
    assert words in validate_claim(claim, against_value=False, tasks=1)


def curves(**arms):
    rows = [
        (arm, 0, "", step, measure, value)
        for arm, measures in arms.items()
        for measure, points in measures.items()
        for step, value in points.items()
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "step", "measure", "value"])


def test_runs_on_different_grids_are_refused():
    rows = curves(a={"x": {1: 1.0, 2: 2.0}}, b={"x": {1: 1.0, 3: 2.0}})
    with pytest.raises(InputError, match='seed 0 of "b" has step 3 and seed 0 of "a" does not'):
        build_scores(rows, Metric(name="m", measure="x"))


def test_the_best_checkpoint_is_chosen_on_another_measure():
    rows = curves(a={"x": {1: 5.0, 2: 9.0}, "y": {1: 1.0, 2: 0.0}})
    best = {"name": "m", "measure": "x", "summary": "best", "better": "higher"}
    table = build_scores(rows, Metric(**best, summary_settings={"chosen_on": "y"}))
    assert table.rows["value"][0] == 5
    with pytest.raises(InputError, match="other games"):
        evalkit.benchmark(
            rows.assign(task="t"), measure="x", summary="best", better="higher", chosen_on="x"
        )


def test_a_run_that_never_gets_there_is_flagged():
    rows = curves(a={"x": {10: 0.0, 20: 0.0}}, b={"x": {10: 0.0, 20: 1.0}})
    metric = Metric(
        name="m",
        measure="x",
        summary="steps-to",
        summary_settings={"threshold": 1},
        better="higher",
    )
    found = ask(build_scores(rows, metric))
    assert found.estimate == -10 and "never_reached" in codes(found)


def test_normalising_and_summarising():
    scores = normalise(frame(a=[[10, 0], [20, -1], [30, -4]]), {"t0": (10, 30), "t1": (0, -4)})
    assert scores["value"].tolist() == [0, 0, 0.5, 0.25, 1, 1]
    (summary,) = evalkit.benchmark(scores.drop(columns="metric")).statistics.summaries
    assert (summary.n, summary.mean, summary.iqm) == (3, pytest.approx(2.75 / 6), 1.75 / 4)
    with pytest.raises(InputError, match='"t1" has no reference'):
        normalise(scores, {"t0": (0, 1)})
