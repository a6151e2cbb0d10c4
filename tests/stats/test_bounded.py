import numpy as np
import pytest
from scipy import stats

from evalkit._stats import bounded
from evalkit._stats.bounded import Gaffke, Melded, rough_interval
from evalkit._stats.claims import Claim, smallest_p
from evalkit._stats.verdicts import p_values


@pytest.mark.parametrize(
    ("values", "bounds", "expected"),
    [
        ([0.9, 0.95, 0.1, 0.85, 1], (0, 1), (0.296097, 0.952034)),
        ([0] * 10, (-1, 1), (-0.308497, 0.308497)),
    ],
)
def test_known_intervals(values, bounds, expected):
    test = Gaffke(np.array(values, float), bounds)
    low, high = test.interval(0.05)
    assert (low, high) == pytest.approx(expected, abs=1e-6)
    assert (test.tails(low).greater, test.tails(high).less) == pytest.approx((0.025, 0.025))


@pytest.mark.parametrize(("wins", "n"), [(7, 10), (0, 6), (6, 6), (995, 1_000), (400, 2_000)])
def test_successes_give_clopper_and_pearsons_interval(wins, n):
    expected = pytest.approx(tuple(stats.binomtest(wins, n).proportion_ci()), abs=1e-5)
    assert Gaffke(1.0 * (np.arange(n) < wins), (0, 1)).interval(0.05) == expected
    assert rough_interval(wins / n, wins * (1 - wins / n), n, 0, 1, 0.05) == expected


def test_the_recursion_equals_drawn_weights_and_the_saddlepoint(monkeypatch):
    rng = np.random.default_rng(0)
    values = np.append(rng.uniform(-0.1, 0.3, 30), -1)
    exact = bounded.chance_not_above_zero(values)
    drawn = np.mean(rng.dirichlet(np.ones(31), 100_000) @ values <= 0)
    assert exact == pytest.approx(drawn, abs=0.002)
    monkeypatch.setattr(bounded, "_EXACT_VALUES", 0)
    assert bounded.chance_not_above_zero(values) == pytest.approx(exact, rel=0.05)


def test_two_samples_of_successes_give_fishers_exact_test():
    first, second = 1.0 * (np.arange(9) < 7), 1.0 * (np.arange(12) < 4)
    fisher = stats.fisher_exact([[7, 2], [4, 8]], alternative="greater").pvalue
    test = Melded.of(first, second, (0, 1), 0)
    assert test.tails(0.0).greater == pytest.approx(fisher, abs=0.003)
    assert test.tails(test.interval(0.05).high).less == pytest.approx(0.025, abs=1e-4)


def test_collapses_that_no_seed_showed_do_not_prove_equivalence():
    rng = np.random.default_rng(0)
    claim = Claim(direction="equivalent", smallest_effect=25, test="bounded", bounds=(0, 500))
    for _ in range(100):
        differences = np.where(rng.random(10) < 0.1, -470, rng.normal(0, 10, 10))
        assert p_values(claim, Gaffke(differences, (-500, 500)).tails).p > 0.05


@pytest.mark.parametrize(
    ("claim", "best", "value"),
    [
        ({"direction": "equivalent", "smallest_effect": 0.2}, 0.0, None),
        ({"direction": "higher"}, 1.0, None),
        ({"direction": "non-inferior", "smallest_effect": 0.2, "better": "lower"}, -1.0, None),
        ({"direction": "higher"}, 0.7, 0.3),
    ],
)
def test_the_smallest_p_is_what_the_best_data_give(claim, best, value):
    claim = Claim(**claim, test="bounded", bounds=(0, 1))
    found = p_values(claim, Gaffke(np.full(8, best), claim.difference_bounds(value)).tails)
    assert smallest_p(claim, 8, value=value) == pytest.approx(found.p)
