import numpy as np
import pytest
from scipy import stats

from evalkit._errors import InputError
from evalkit._stats.curves import auc, simultaneous_band, summarise

STEPS, VALUES = [10, 20, 50, 60], [1.0, 3.0, 7.0, 5.0]


def test_auc_weighs_uneven_checkpoints_by_their_span_in_any_order():
    assert auc(STEPS, VALUES) == auc(STEPS[::-1], VALUES[::-1]) == (20 + 150 + 60) / 50
    assert auc([5], [2.5]) == 2.5


@pytest.mark.parametrize(
    ("summary", "settings", "expected"),
    [
        ("final", {}, 5),
        ("last", {"k": 2}, 6),
        ("at", {"step": 20}, 3),
        ("steps-to", {"threshold": 3, "better": "higher"}, 20),
        ("steps-to", {"threshold": 3, "better": "lower"}, 10),
        ("steps-to", {"threshold": 8, "better": "higher"}, 70),
        ("best", {"chosen_on": [0, 9, 1, 2], "better": "higher"}, 3),
        ("best", {"chosen_on": [0, 9, 1, 2], "better": "lower"}, 1),
    ],
)
def test_summaries(summary, settings, expected):
    assert summarise(STEPS, VALUES, summary, **settings) == expected


@pytest.mark.parametrize(
    ("summary", "settings", "words"),
    [
        ("best", {"better": "higher"}, "other games"),
        ("best", {"better": "higher", "chosen_on": VALUES}, "other games"),
        ("last", {"k": 5}, "only 4"),
        ("at", {"step": 49}, "nearest is 50"),
        ("steps-to", {"threshold": 1}, "better"),
        ("area", {}, "auc"),
    ],
)
def test_a_summary_says_what_it_lacks(summary, settings, words):
    with pytest.raises(InputError, match=words):
        summarise(STEPS, VALUES, summary, **settings)


def test_a_repeated_step_is_refused():
    with pytest.raises(InputError, match="twice"):
        auc([1, 1, 2], [0, 1, 2])


def test_parallel_curves_need_only_the_t_interval():
    levels = np.array([0.3, 1.1, -0.4, 2.0, 0.9, 0.0])
    band = simultaneous_band(levels[:, None] + np.arange(4))
    low, high = stats.ttest_1samp(levels, 0).confidence_interval()
    assert band.low == pytest.approx(low + np.arange(4))
    assert band.high == pytest.approx(high + np.arange(4))


@pytest.mark.parametrize("n", [5, 20])
def test_the_band_holds_the_whole_curve(n):
    studies = np.random.default_rng(n).normal(size=(1_000, n, 15)).cumsum(axis=2)
    held = [((band := simultaneous_band(s)).low < 0).all() & (band.high > 0).all() for s in studies]
    assert 0.935 < np.mean(held) < 0.985


def test_a_checkpoint_where_all_seeds_agree_is_no_trouble():
    curves = np.column_stack([np.full(5, 0.1), [1, 2, 3, 4, 5]])
    assert simultaneous_band(curves).high == pytest.approx([0.1, 3 + 2.776445 * np.sqrt(0.5)])
