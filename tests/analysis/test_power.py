import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from evalkit._api.compare import compare
from evalkit._api.power import power
from evalkit._cli.main import main
from evalkit._errors import InputError
from evalkit._stats.bounded import Gaffke, Melded
from evalkit._stats.claims import Claim
from evalkit._stats.verdicts import p_values

NOISE = stats.norm.ppf((np.arange(8) + 0.5) / 8)
ARMS = {"control": "a", "treatment": "b"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pilot(b):
    return pd.DataFrame({"seed": range(8), "a": NOISE, "b": b})


def test_a_stated_spread_gives_the_textbook_sizes():
    def needed(**options):
        return power(effect=0.5, test="paired-t", **options).seeds_needed

    assert needed(sd_difference=1) == needed(sd=1, correlation=0.5) == 34
    assert needed(sd=1) == 65
    assert needed(sd_difference=1, family_size=5) == needed(sd_difference=1, alpha=0.01) == 51


def test_the_effect_that_some_seeds_detect():
    (size,) = power(sd_difference=2, seeds=10, test="paired-t").hypotheses[0].sizes
    assert (size.seeds, size.detectable_effect) == (10, pytest.approx(2 * 0.996, abs=0.01))


def test_pairing_is_not_assumed_to_help_but_is_seen_to_hurt():
    sd = NOISE.std(ddof=1)
    for b, expected in ((2 * NOISE, np.sqrt(5) * sd), (-NOISE, 2 * sd)):
        sizing = power(pilot(b), **ARMS, seeds=10).hypotheses[0]
        assert sizing.sd_difference == pytest.approx(expected)


@pytest.mark.slow
def test_a_pilots_uncertainty_costs_seeds():
    found = power(pilot(2 - NOISE), **ARMS, effect=1.0, power=0.9)
    known = power(sd_difference=found.hypotheses[0].sd_difference, effect=1.0, power=0.9)
    assert found.seeds_needed > 1.2 * known.seeds_needed


@pytest.mark.slow
def test_a_pilots_own_effect_is_discounted_or_not_used():
    error = 2 * NOISE.std(ddof=1) / np.sqrt(8)
    sizing = power(pilot(-2 - NOISE), **ARMS, seeds=10).hypotheses[0]
    assert sizing.effect == pytest.approx(-2 + stats.t.ppf(0.8, 7) * error)
    unclear = power(pilot(0.1 - NOISE), **ARMS, seeds=10)
    assert unclear.seeds_needed is None and "too uncertain" in str(unclear)


@pytest.mark.slow
def test_findings_bring_their_hypotheses():
    table = pilot(1 - NOISE).assign(c=NOISE[::-1] * 2)
    found = compare(table, control="a", treatment=["b", "c"], test="paired-t", smallest_effect=1)
    sized = power(found)
    assert (sized.family_size, [h.test for h in sized.hypotheses]) == (2, ["paired-t"] * 2)
    assert sized.seeds_needed == sized.hypotheses[1].seeds_needed > sized.hypotheses[0].seeds_needed
    assert [h.id for h in power(found, hypothesis="H2").hypotheses] == ["H2"]


@pytest.mark.slow
def test_the_command():
    def run(*words):
        return json.loads(CliRunner().invoke(main, ["power", *words, "--json"]).stdout)

    pilot(2 - NOISE).rename(columns={"seed": "rng"}).to_csv("pilot.csv", index=False)
    sized = run("pilot.csv", "--control", "a", "--treatment", "b", "--seed-column", "rng")
    assert sized["seeds_needed"] == power(pilot(2 - NOISE), **ARMS).seeds_needed
    assert (
        run("--sd", "1", "--seeds", "5")["hypotheses"][0]["sizes"][0]["detectable_effect"] is None
    )
    assert run("--win-rate", "0.7")["games_needed"] == 54


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give one of"),
        ({"sd": -1}, "above zero"),
        ({"sd": 1, "power": 80}, "below 1"),
        ({"sd": 1, "direction": "equivalent"}, "smallest_effect"),
        ({"win_rate": 0.5}, "apart"),
        ({"pilot": pilot(NOISE)}, "--control"),
        ({"pilot": pilot(NOISE), **ARMS}, "no spread"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(InputError, match=words):
        power(**options)


def test_success_rates_are_sized_as_the_ties_that_they_are():
    table = pd.DataFrame({"seed": range(10), "a": [1] * 3 + [0] * 7, "b": [1] * 9 + [0]})
    wins, losses = np.indices((11, 11))
    chance = stats.multinomial.pmf(
        np.dstack([wins, losses, 10 - wins - losses]), 10, [0.63, 0.03, 0.34]
    )
    exact = np.nansum(chance[stats.binom.cdf(losses, wins + losses, 0.5) <= 0.025])
    (size,) = power(table, **ARMS, effect=0.6, seeds=10).hypotheses[0].sizes
    assert size.power == pytest.approx(exact, abs=0.03)


@pytest.mark.slow
def test_an_effect_that_would_be_found_negligible_is_not_promised():
    claim = {"sd_difference": 1, "smallest_effect": 1, "test": "paired-t"}
    studies = np.random.default_rng(0).normal(0.5, 1, (20_000, 34))
    within = stats.ttest_1samp(studies, 1, axis=1, alternative="less").pvalue <= 0.05
    supported = (stats.ttest_1samp(studies, 0, axis=1).pvalue <= 0.05) & ~within
    sized = power(effect=0.5, seeds=34, **claim)
    assert sized.hypotheses[0].sizes[0].power == pytest.approx(supported.mean(), abs=0.01)
    assert sized.seeds_needed is None and "negligible" in str(sized)


@pytest.mark.slow
def test_a_sequential_pilot_brings_its_plans_alpha(lab):
    add = '[sequential]\nlooks = [9]\nspending = "pocock"\n'
    lab.register(lab.write("count = 7", "count = 12", add=add))
    lab.run("toy", jobs=2)
    assert lab.analyze("toy")["H1"].alpha < 0.05
    assert lab.power("toy", seeds=10).alpha == 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "seeds", "expected", "used"),
    [  # From a separate simulation of each design, with an effect of half a standard deviation.
        ({"looks": "every"}, 20, 0.48, 17.4),
        ({"looks": [10, 15]}, 20, 0.53, 18.6),
        ({"first_alpha": 0.04, "extend_by": 10}, 10, 0.41, 17.7),
    ],
)
def test_other_designs(design, seeds, expected, used):
    (size,) = (
        power(sd_difference=1, effect=0.5, seeds=seeds, test="sign-flip", **design)
        .hypotheses[0]
        .sizes
    )
    assert (size.power, size.seeds_used) == (
        pytest.approx(expected, abs=0.04),
        pytest.approx(used, abs=0.4),
    )


@pytest.mark.slow
@pytest.mark.parametrize("test", ["bounded", "bounded-unpaired"])
def test_the_bounded_test_is_sized_as_it_decides(test):
    claim = Claim(direction="equivalent", smallest_effect=0.2, test=test, bounds=(0, 1))
    options = {"direction": "equivalent", "smallest_effect": 0.2, "test": test, "bounds": (0, 1)}
    n, supported = power(sd=0.15, **options).seeds_needed, []
    for x, y in np.random.default_rng(0).normal(0.5, 0.15, (300, 2, n)):
        evidence = Gaffke(x - y, (-1, 1)) if claim.paired else Melded.of(x, y, (0, 1), 0, 999)
        supported.append(p_values(claim, evidence.tails).p <= 0.05)
    assert 0.75 < np.mean(supported) < 0.9
