"""Both trees against their sources, on every deal and every sequence of actions."""

from collections import Counter
from itertools import permutations

import numpy as np
import pyspiel
import pytest
import rlcard
from rlcard.games.base import Card
from scipy import stats

from evalkit import Run, get_game

#: What `Game.to_move` gives once a game is over.
NOBODY = -1

CARDS = [suit + rank for rank in "JQK" for suit in "SH"]


@pytest.mark.parametrize("small_blind", [0, 1])
@pytest.mark.slow
def test_leduc_is_rlcards(small_blind):
    game, env = get_game("leduc"), rlcard.make("leduc-holdem", config={"seed": 0})
    players = [small_blind, 1 - small_blind]

    def replay(cards, actions):
        while env.reset()[1] != small_blind:
            pass
        for player, card in zip(players, cards, strict=False):
            env.game.players[player].hand = Card(*card)
        env.game.dealer.deck = [Card(*cards[2])]
        for action in actions:
            env.step(action)

    def walk(cards, state, actions):
        """The environment is at `actions` on entry."""
        (seat,) = game.to_move(state)
        assert env.is_over() == (seat == NOBODY)
        if seat == NOBODY:
            assert game.payoffs(state)[0].tolist() == env.get_payoffs()[players].tolist()
            return 1
        assert env.get_player_id() == players[seat]
        theirs = env.get_state(players[seat])
        assert game.observe(state)[0].tolist() == theirs["obs"].tolist()
        legal = np.flatnonzero(game.legal(state)[0]).tolist()
        assert legal == list(theirs["legal_actions"])
        guises = game.rlcard_variants(game.conceal(state)[0], players[seat])
        assert theirs | {"obs": None} in [guise | {"obs": None} for guise in guises]
        ends = 0
        for action in legal:
            replay(cards, [*actions, action])
            ends += walk(cards, game.step(state, np.array([action])), [*actions, action])
        return ends

    for cards, root in zip(permutations(CARDS, 3), game.tree.roots, strict=True):
        replay(cards, [])
        assert walk(cards, np.array([root]), []) == 61


def test_textbook_leduc_is_openspiels():
    game, theirs = get_game("leduc-textbook"), pyspiel.load_game("leduc_poker")
    numbers = {"fold": 0, "call": 1, "check": 1, "raise": 2}
    known = {}

    def walk(node, state, board):
        if state.is_chance_node():
            state = state.child(board)
        assert state.is_terminal() == (game.tree.seat[node] == NOBODY)
        if state.is_terminal():
            assert game.tree.payoffs[node].tolist() == state.returns()
            return
        assert game.tree.seat[node] == state.current_player()
        infoset = game.tree.infoset[node]
        assert known.setdefault(state.information_state_string(), infoset) == infoset
        moves = zip(game.action_names, game.tree.children[node], strict=True)
        moves = [(numbers[name], child) for name, child in moves if child >= 0]
        assert sorted(action for action, _ in moves) == state.legal_actions()
        for action, child in moves:
            walk(child, state.child(action), board)

    for (first, second, board), root in zip(
        permutations(range(6), 3), game.tree.roots, strict=True
    ):
        walk(root, theirs.new_initial_state().child(first).child(second), board)
    assert (len(known), len(set(known.values()))) == (936, 288)


def test_observations_hold_less_than_information_sets():
    tree = get_game("leduc").tree
    masks = {}
    for observation, legal in zip(tree.observations, tree.legal, strict=True):
        masks.setdefault(observation.tobytes(), set()).add(legal.tobytes())
    assert (tree.n_infosets, len(masks)) == (288, 84)
    assert sum(len(found) > 1 for found in masks.values()) == 9


def test_deals_are_those_of_a_shuffled_deck():
    game = get_game("leduc")
    dealt = Counter(game.start(np.arange(60_000, dtype=np.uint64)).tolist())
    expected = Counter(permutations([0, 0, 1, 1, 2, 2], 3))
    shares = [500 * expected[game.tree.positions[node].ranks] for node in dealt]
    assert stats.chisquare(list(dealt.values()), shares).pvalue > 0.001


def test_a_redeal_keeps_what_is_known_and_draws_the_rest_fairly():
    game = get_game("leduc")
    every = np.arange(288).repeat(10)
    np.testing.assert_array_equal(
        game.conceal(game.redeal(every, Run(0, None).deals(count=2880))), every
    )

    known = np.full(4000, game.tree.names.index("K:rc/Q:"))
    hands = [
        game.tree.positions[node] for node in game.redeal(known, Run(1, None).deals(count=4000))
    ]
    opponents = np.bincount([hand.ranks[1 - hand.seat] for hand in hands])
    assert stats.chisquare(opponents, [2000, 1000, 1000]).pvalue > 0.001
