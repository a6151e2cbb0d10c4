import numpy as np
import pytest
from scipy import stats

from evalkit import Occasion, get_game, load_player, tabulate
from evalkit._games.measures.measure import MEASURES


@pytest.mark.parametrize(("name", "times"), [("exploitability", 1), ("nash_conv", 2)])
def test_measures_of_uniform_play(name, times):
    game, measure = get_game("leduc"), MEASURES[name]()
    assert measured(name, game, "uniform") == pytest.approx(times * 1.471604938272, abs=1e-9)
    assert measure.units(game) == "big blinds a game"
    assert measure.objection(game, None) is None
    assert "win_rate" in measure.objection(get_game("rlcard:uno"), None)


def measured(name, game, policy):
    measure = MEASURES[name]()
    occasion = Occasion(game, tabulate(game, policy), 0, "score", 0, "arm", "study", None)
    return measure.reduce(measure.collect(occasion, measure.settings()), game, None)


def test_policy_entropy_is_the_mean_over_information_sets_and_agents():
    game = get_game("leduc")
    weights = np.random.default_rng(0).random((2, *game.tree.legal.shape)) * game.tree.legal
    pair = weights / weights.sum(axis=2, keepdims=True)
    expected = np.mean([stats.entropy(row) for table in pair for row in table])
    assert measured("policy_entropy", game, list(pair)) == pytest.approx(expected)
    assert measured("policy_entropy", game, load_player(game, "always-raise")) == 0


def test_policy_entropy_leaves_out_forced_moves():
    pytest.importorskip("pyspiel")
    game = get_game("openspiel:liars_dice(dice_sides=2)")
    options = game.as_tree().tree.legal.sum(axis=1)
    assert options.min() == 1
    expected = np.log(options[options > 1]).mean()
    assert measured("policy_entropy", game, "uniform") == pytest.approx(expected)


def test_policy_entropy_needs_a_tree():
    assert "gin-rummy" in MEASURES["policy_entropy"]().objection(get_game("gin-rummy"), None)
