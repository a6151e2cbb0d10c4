"""The engine against RLCard's, and deadwood against brute force.

GIN_RUMMY_GAMES=10000 holds that many games to RLCard; the default is a few hundred.
"""

import itertools
import os
from functools import cache

import numpy as np
import pytest
import rlcard
from rlcard.games.gin_rummy.dealer import GinRummyDealer
from rlcard.games.gin_rummy.utils import utils
from scipy.stats import chisquare

from evalkit import Run, get_game
from evalkit._games.agents.gin_expert import expert_action
from evalkit._games.rules.bits import pick
from evalkit._games.rules.cards import CARD_NAMES, DECK, POINTS, members
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.melds import deadwood

GAME = get_game("gin-rummy")
GAMES = int(os.environ.get("GIN_RUMMY_GAMES", 300))


def mask(cards):
    return sum(1 << int(card) for card in cards)


def named(text):
    return mask(CARD_NAMES.index(name) for name in text.split())


MELDS = [
    mask(13 * suit + rank for suit in suits)
    for rank in range(13)
    for size in (3, 4)
    for suits in itertools.combinations(range(4), size)
] + [
    mask(range(13 * suit + low, 13 * suit + high))
    for suit in range(4)
    for low in range(11)
    for high in range(low + 3, 14)
]


@cache
def brute_force(hand):
    options = [brute_force(hand ^ meld) for meld in MELDS if meld & hand == meld]
    return min([sum(POINTS[card] for card in members(hand)), *options])


def test_deadwood_is_that_of_brute_force():
    rng = np.random.default_rng(0)
    # Few ranks make melds overlap, which is where a greedy choice goes wrong.
    for ranks, size in itertools.product((3, 4, 5, 7, 13), (10, 11)):
        for _ in range(250):
            low = rng.integers(14 - ranks)
            cards = [13 * suit + low + rank for suit in range(4) for rank in range(ranks)]
            hand = mask(rng.choice(cards, size, replace=False))
            assert deadwood(hand) == brute_force(hand)
    assert deadwood(named("KS KH QD QC JS JH TD TC 9S 9H")) == -100 * GAME.payoff_range[0]
    assert deadwood(named("QS KS AS")) == 21


def expert_by_the_book(observation, legal):
    hand, top = (mask(np.flatnonzero(plane)) for plane in observation[:2])
    if len(legal) == 1:
        return legal[0]
    if rules.PICK_UP in legal:
        kept = min(brute_force(hand ^ top ^ 1 << card) for card in members(hand))
        return rules.PICK_UP if kept < brute_force(hand) or rules.DRAW not in legal else rules.DRAW
    if knocks := [action - rules.KNOCK for action in legal if action >= rules.KNOCK]:
        return rules.KNOCK + min(knocks, key=lambda card: (brute_force(hand ^ 1 << card), card))
    cards = [action - rules.DISCARD for action in legal]
    return rules.DISCARD + min(cards, key=lambda c: (brute_force(hand ^ 1 << c), -POINTS[c], c))


def rlcard_with_the_same_deal(row, monkeypatch):
    first, stock, draws = int(row[rules.SEAT]), int(row[rules.STOCK]), []
    while stock:
        card = pick(stock, row[rules.KEY], stock.bit_count())
        stock ^= card
        draws += members(card)
    order = [*members(row[rules.HAND + first]), *members(row[rules.HAND + 1 - first]), *draws]

    def stacked(self, np_random):
        self.discard_pile = []
        self.shuffled_deck = [utils.get_card(card) for card in reversed(order)]
        self.stock_pile = self.shuffled_deck.copy()

    monkeypatch.setattr(GinRummyDealer, "__init__", stacked)
    env = rlcard.make("gin-rummy")
    env.game.settings.dealer_for_round = 1 - first
    return env


@pytest.mark.slow
def test_every_move_is_as_in_rlcard(monkeypatch):
    rng, endings, longest = np.random.default_rng(0), set(), 0
    # "patient" never knocks, which reaches gin; "hoarder" always picks up, and reaches the limit.
    styles = [("random", "random"), ("expert", "random"), *[("expert", "expert")] * 5]
    styles += [("patient", "patient"), ("patient", "expert"), ("hoarder", "hoarder")]
    for number, key in enumerate(Run(0, None).deals("rlcard", count=GAMES)):
        state = GAME.start(np.array([key]))
        env = rlcard_with_the_same_deal(state[0], monkeypatch)
        theirs, seat = env.reset()
        while not env.is_over():
            legal, observation = np.flatnonzero(GAME.legal(state)).tolist(), GAME.observe(state)[0]
            assert (GAME.to_move(state)[0], legal) == (seat, sorted(theirs["legal_actions"]))
            # When several cards would do for gin, RLCard lays down any, and may break a meld.
            if state[0, rules.ENDING] != rules.GIN:
                assert (observation == theirs["obs"][:4]).all()
            style = styles[number % len(styles)][seat]
            action = expert_action(GAME.conceal(state)[0])
            if style == "expert" and number % 3 == 0:
                assert action == expert_by_the_book(observation, legal)
            elif style == "patient":
                action = expert_by_the_book(observation, [a for a in legal if a < rules.KNOCK])
            elif style == "hoarder" and rules.PICK_UP in legal:
                action = rules.PICK_UP
            elif style != "expert":
                action = rng.choice(legal)
            state = GAME.step(state, np.array([action]))
            theirs, seat = env.step(action)
        went_out = env.game.round.going_out_player_id if max(env.get_payoffs()) > 0 else NOBODY
        assert (GAME.to_move(state)[0], GAME.winner(state)[0]) == (NOBODY, went_out)
        assert GAME.payoffs(state)[0].tolist() == env.get_payoffs().tolist()
        endings.add(state[0, rules.ENDING])
        longest = max(longest, state[0, rules.MOVES])
    assert endings == {rules.KNOCK, rules.GIN, rules.DEAD_HAND}
    assert longest == 202


def positions(count, moves):
    """Games after some random moves, and the states on the way."""
    rng, states = np.random.default_rng(1), [GAME.start(Run(1, None).deals(count=count))]
    for _ in range(moves):
        state = states[-1][GAME.to_move(states[-1]) != NOBODY]
        legal = GAME.legal(state)
        states.append(GAME.step(state, (legal * rng.random(legal.shape)).argmax(axis=1)))
    states = np.concatenate(states)
    return states[GAME.to_move(states) != NOBODY]


def test_deals_are_even():
    state = GAME.start(Run(2, None).deals(count=20_000))
    assert chisquare(GAME.observe(state)[:, 0].sum(axis=0, dtype=int)).pvalue > 0.01
    assert chisquare(np.bincount(GAME.to_move(state))).pvalue > 0.01


def test_a_redeal_keeps_all_that_the_mover_knows_and_nothing_else():
    state = positions(100, 140)
    known, keys = GAME.conceal(state), Run(3, None).deals(count=len(state))
    again = GAME.redeal(known, keys)
    assert (GAME.conceal(again) == known).all()
    assert (GAME.redeal(state, keys) == again).all()
    for look in (GAME.observe, GAME.legal):
        assert (look(again) == look(state)).all()
        assert (look(known) == look(state)).all()
    places = [rules.HAND, rules.HAND + 1, rules.PILE, rules.STOCK]
    assert (np.bitwise_count(again[:, places]) == np.bitwise_count(state[:, places])).all()
    going = state[:, rules.ENDING] == 0
    assert (again[going][:, places].sum(axis=1) == DECK).all()


def test_a_redeal_gives_the_opponent_every_unseen_card_equally_often():
    state = positions(1, 21)[-1:]
    other = 1 - state[0, rules.SEAT]
    known = GAME.conceal(state)
    hands = GAME.redeal(known.repeat(20_000, axis=0), Run(4, None).deals(count=20_000))[:, other]
    assert state[0, rules.KNOWN + other]
    assert (state[0, rules.KNOWN + other] & ~hands == 0).all()
    counts = [(hands >> card & 1).sum() for card in members(known[0, rules.STOCK])]
    assert chisquare(counts).pvalue > 0.01


def test_reward_terms_add_up_to_the_payoff_and_to_the_fall_in_deadwood():
    for key in Run(5, None).deals(count=300):
        state = start = GAME.start(np.array([key]))
        total = 0
        while GAME.to_move(state)[0] != NOBODY:
            before, state = state, GAME.step(state, np.array([expert_action(state[0])]))
            total += GAME.terms(before, state)[0]
        knock, gin, bonus, left, drop = total.T
        points = GAME.deadwood(state)[0]
        assert 0.2 * knock + gin - left / 100 == pytest.approx(GAME.payoffs(state)[0])
        assert (drop == GAME.deadwood(start)[0] - points).all()
        assert (bonus == (knock + gin) * (10 - points)).all()


def test_a_position_in_words():
    state = GAME.start(Run(0, None).deals(count=1))
    state[0, :2] = named("AS 2S 3S 4H 4D 4C 7D 8D 9D 5C KC"), named("5S 6S KH QH JH 2H 2D AC 3C TC")
    state[0, rules.SEAT] = 0
    knock = GAME.action_names.index("knock with KC")
    lines = GAME.describe(GAME.step(state, np.array([knock]))).splitlines()
    assert lines[0] == "seat 0: AS 2S 3S 4H 4D 7D 8D 9D 4C 5C (deadwood 5; picked up: none)"
    assert lines[-1] == "seat 0 knocked"
