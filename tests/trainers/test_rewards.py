import numpy as np
import pytest

from evalkit import get_game, solve
from evalkit_trainers.rewards import Reward, reward_tables, validate_tree_game


@pytest.mark.parametrize("name", ["leduc", "leduc-textbook"])
@pytest.mark.parametrize("discount", [1.0, 0.9])
def test_shaping_telescopes_in_every_game(name, discount):
    """A shaped return is the payoff, discounted, less the potential of the first decision."""
    game = get_game(name)
    tree, potential = game.tree, 2 * game.potentials()["showdown"]
    reward = Reward(divide=7, shaping="showdown", shaping_weight=2)
    arrival, departure = reward_tables(game, reward, discount)

    def games(path):
        children = [child for child in tree.children[path[-1]] if child >= 0]
        return [g for child in children for g in games([*path, child])] or [path]

    for path in (path for root in set(tree.roots) for path in games([root])):
        for seat in (0, 1):
            stops = [node for node in path if tree.seat[node] == seat] + path[-1:]
            if len(stops) == 1:
                continue
            rewards = arrival[stops[1:], seat] - departure[tree.infoset[stops[:-1]]]
            weights = discount ** np.arange(len(rewards))
            expected = (
                weights[-1] * tree.payoffs[path[-1], seat] - potential[tree.infoset[stops[0]]]
            )
            assert abs(rewards @ weights - expected / 7) < 1e-12


def test_the_potential_is_zero_at_the_end_and_not_before():
    game = get_game("leduc")
    arrival, departure = reward_tables(game, Reward(shaping="showdown"), 0.99)
    over = game.tree.seat < 0
    np.testing.assert_array_equal(arrival[over], game.tree.payoffs[over])
    potential = dict(zip(game.tree.names, departure, strict=True))
    # A king meets a king 1 time in 5; else it loses only to a pair, 1 time in 4. It has bet 0.5.
    assert potential["K:"] == pytest.approx(0.8 * (0.75 - 0.25) * 0.5)
    # A pair always wins; 4 chips are 2 big blinds.
    assert potential["J:rc/J:"] == 2


@pytest.mark.parametrize("name", ["leduc", "leduc-textbook"])
def test_the_cfr_potential_is_what_a_seat_can_expect_under_cfr(name):
    game = get_game(name)
    tree, table = game.tree, solve(game).table
    reached, expected = np.zeros((2, tree.n_infosets))

    def walk(node, chance):
        if tree.seat[node] < 0:
            return tree.payoffs[node]
        infoset = tree.infoset[node]
        value = sum(
            table[infoset, action] * walk(child, chance * table[infoset, action])
            for action, child in enumerate(tree.children[node])
            if child >= 0
        )
        reached[infoset] += chance
        expected[infoset] += chance * value[tree.seat[node]]
        return value

    for root in tree.roots:
        walk(root, 1.0)
    assert game.potential("cfr") == pytest.approx(expected / reached, abs=1e-9)


def test_plain_rewards_are_the_payoffs_alone():
    game = get_game("leduc")
    arrival, departure = reward_tables(game, Reward(divide=7), 0.99)
    np.testing.assert_array_equal(arrival, game.tree.payoffs / 7)
    assert not departure.any()


def test_an_unknown_potential_gets_the_nearest_name():
    assert 'mean "showdown"' in validate_tree_game(get_game("leduc"), Reward(shaping="showdwn"))
