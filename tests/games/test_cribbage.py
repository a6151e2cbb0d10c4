"""Cribbage against published counts, and against plain Python that shares nothing with it."""

from collections import Counter
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest

from evalkit import InputError, Run, cribbage_score, cribbage_throws, get_game
from evalkit._games.agents.cribbage.look_ahead import look_ahead_totals
from evalkit._games.agents.simple import random_actions
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.game import sorted_names
from evalkit._games.rules.cribbage.scoring import score_hands
from evalkit._games.rules.cribbage.throws import OUTCOMES, throw_totals, throw_values
from evalkit._games.rules.game import NOBODY
from evalkit._random import derive

FULL, THROW, PEG = GAMES = [get_game(f"cribbage{part}") for part in ("", "-throw", "-pegging")]
RANKS = "A23456789TJQK"
DECK = [rank + suit for suit in "SHDC" for rank in RANKS]

PUBLISHED = [
    *(1009008, 99792, 2813796, 505008, 2855676, 697508, 1800268, 751324, 1137236, 361224),
    *(388740, 51680, 317340, 19656, 90100, 9168, 58248, 11196, 2708, 0),
    *(8068, 2496, 444, 356, 3680, 0, 0, 0, 76, 4),
]


def score_distribution(is_crib=False):
    """How many of the 12,994,800 hands with a starter score 0, 1, … 29."""
    cards = [1 << card for card in range(52)]
    fours = np.fromiter(map(sum, combinations(cards, 4)), np.int64)
    scores = (score_hands(fours[fours & starter == 0], starter, is_crib) for starter in cards)
    return np.sum([np.bincount(points, minlength=30) for points in scores], axis=0)


def mask(cards):
    return sum(1 << DECK.index(card) for card in cards)


def cards_of(bits):
    return [card for number, card in enumerate(DECK) if int(bits) >> number & 1]


def rank(card):
    return RANKS.index(card[0]) + 1


def pips(cards):
    return sum(min(rank(card), 10) for card in cards)


def is_run(cards):
    ranks = sorted(map(rank, cards))
    return ranks == list(range(ranks[0], ranks[0] + len(ranks)))


def show(four, starter, crib=False):
    five = [*four, starter]
    points = sum(2 for n in range(2, 6) for some in combinations(five, n) if pips(some) == 15)
    points += sum(2 for a, b in combinations(five, 2) if a[0] == b[0])
    runs = (n * sum(map(is_run, combinations(five, n))) for n in (5, 4, 3))
    points += next(filter(None, runs), 0) + ("J" + starter[1] in four)
    if len({card[1] for card in four}) == 1:
        points += 5 if four[0][1] == starter[1] else 0 if crib else 4
    return points


def peg(pile):
    tails = [pile[-n:] for n in range(1, len(pile) + 1)]
    alike = max(len(tail) for tail in tails if len(set(map(rank, tail))) == 1)
    run = max((len(tail) for tail in tails[2:] if is_run(tail)), default=0)
    return 2 * (pips(pile) in (15, 31)) + {1: 0, 2: 2, 3: 6, 4: 12}[alike] + run


def fits(hand, pile):
    return [card for card in hand if pips([*pile, card]) <= 31]


def greedy(hand, pile):
    return max(fits(hand, pile), key=lambda card: (peg([*pile, card]), rank(card)), default=None)


def pegging(hands, turn, choose):
    """Yields (seat, points) as they are scored. Here a go is said aloud, in turn."""
    hands, pile, goes, last = [list(hand) for hand in hands], [], 0, None
    while any(hands):
        if fits(hands[turn], pile):
            pile.append(choose(turn, hands[turn], pile))
            hands[turn].remove(pile[-1])
            goes, last = 0, turn
            yield turn, peg(pile)
        else:
            goes += 1
        turn = 1 - turn
        if pips(pile) == 31 or goes == 2 or not any(hands):
            yield last, int(pips(pile) != 31)
            pile, goes, turn = [], 0, 1 - last


def random_games(game, count):
    """For each game its (row, action) pairs, and all the final rows."""
    keys = Run(0, None).deals("cribbage", count=count)
    state, moves = game.start(keys), [[] for _ in keys]
    while len(on := np.flatnonzero(game.to_move(state) != NOBODY)):
        actions = random_actions(game.legal(state[on]), derive(keys[on], 10**6 + len(moves[on[0]])))
        for number, row, action in zip(on, state[on], actions, strict=True):
            moves[number].append((row, action))
        state[on] = game.step(state[on], actions)
    return moves, state


@pytest.fixture(scope="module")
def played():
    return random_games(FULL, 150)


def positions(game, count=30):
    return np.array([row for moves in random_games(game, count)[0] for row, _ in moves])


@pytest.mark.slow
def test_all_hands_give_the_published_distribution():
    assert score_distribution().tolist() == PUBLISHED
    crib = score_distribution(is_crib=True)
    assert crib.sum() == 12_994_800
    assert crib @ np.arange(30) / crib.sum() == pytest.approx(4.73482, abs=5e-6)


def refereed(moves, final):
    """Yields (what for, seat, points) for as long as it is asked, checking each move on the way."""
    rows = [row for row, _ in moves] + [final]
    script = iter(enumerate(moves))

    def choose(seat, hand, pile):
        _, (row, action) = next(script)
        ranks = sorted(set(map(rank, fits(hand, pile))))
        assert FULL.to_move(row[None]) == seat
        assert np.flatnonzero(FULL.legal(row[None])).tolist() == [*range(15, 15 + len(ranks))]
        return next(card for card in hand if rank(card) == ranks[action - 15])

    dealer = 1
    while True:
        hands, crib = [None, None], []
        for seat in (1 - dealer, dealer):
            at, (row, action) = next(script)
            assert FULL.to_move(row[None]) == seat
            assert FULL.legal(row[None])[0].tolist() == [True] * 15 + [False] * 4
            six = sorted_names(int(row[rules.HAND + seat]))
            crib += list(combinations(six, 2))[action]
            hands[seat] = [card for card in six if card not in crib]
        (starter,) = cards_of(rows[at + 1][rules.STARTER])
        assert len({*hands[0], *hands[1], *crib, starter}) == 13
        yield "heels", dealer, 2 * (starter[0] == "J")
        for seat, points in pegging(hands, 1 - dealer, choose):
            yield "pegging", seat, points
        yield "hand", 1 - dealer, show(hands[1 - dealer], starter)
        yield "hand", dealer, show(hands[dealer], starter)
        yield "crib", dealer, show(crib, starter, crib=True)
        dealer = 1 - dealer


@pytest.mark.slow
def test_whole_games_follow_the_rules_and_end_the_moment_a_seat_has_121(played):
    endings = set()
    for moves, final in zip(*played, strict=True):
        scores, parts = [0, 0], Counter()
        for part, seat, points in refereed(moves, final):
            scores[seat] += points
            parts[part, seat] += points
            if scores[seat] >= 121:
                break
        endings.add(final[rules.PHASE])
        assert final[rules.SCORE :].tolist() == scores
        assert FULL.winner(final[None]) == seat
        assert FULL.payoffs(final[None])[0, [seat, 1 - seat]].tolist() == [1, -1]
        rows = np.array([row for row, _ in moves] + [final])
        terms = dict(zip(FULL.reward_terms, FULL.terms(rows[:-1], rows[1:]).sum(0).T, strict=True))
        for part in ("pegging", "hand", "crib", "heels"):
            own = np.array([parts[part, 0], parts[part, 1]])
            assert (terms[part] == own - own[::-1]).all()
            assert (terms.get(f"own_{part}", own) == own).all()
    assert endings >= {rules.PEGGING, rules.FIRST_SHOW, rules.DEALER_SHOW, rules.CRIB_SHOW}


def test_openspiel_scores_the_same_hands_alike(played):
    peer = pytest.importorskip("pyspiel").load_game("cribbage")

    def take(state, *cards):
        while not state.is_chance_node() and state.legal_actions() == [52 * 53]:
            state.apply_action(52 * 53)  # its go
        cards = sorted(cards, key=lambda card: (rank(card), card[1]))
        numbers = ["CDHS".index(card[1]) * 13 + rank(card) - 1 for card in cards]
        if numbers:
            action = numbers[0] if len(cards) == 1 else 52 + 52 * numbers[0] + numbers[1]
            assert action in state.legal_actions()
            state.apply_action(action)

    for moves in played[0]:
        rows, state = [row for row, _ in moves[:11]], peer.new_initial_state()
        # There seat 0 deals first, and is the first to be dealt cards and to throw.
        for card in cards_of(rows[0][rules.HAND + 1]) + cards_of(rows[0][rules.HAND]):
            take(state, card)
        for column in (rules.THROWN + 1, rules.THROWN, rules.STARTER):
            take(state, *cards_of(rows[2][column]))
        held = [row[0] | row[1] for row in rows[2:10]] + [0]
        for before, after in pairwise(held):
            take(state, *cards_of(before ^ after))
        take(state)
        # OpenSpiel 2.0.2 gives the crib 4 for a flush without the starter, against the rules.
        crib = cards_of(rows[2][rules.THROWN] | rows[2][rules.THROWN + 1])
        (starter,) = cards_of(rows[2][rules.STARTER])
        flush = show(crib, starter) - show(crib, starter, crib=True)
        assert (state.returns()[::-1] - rows[10][rules.SCORE :]).tolist() in ([0, 0], [0, flush])


def test_cards_are_read_as_people_write_them():
    assert cribbage_score("5h, 5d, 5c, j♠", "5S") == 29
    assert cribbage_score(["2H", "4H", "6H", "10H"], "QS") == 4
    assert cribbage_score("2H 4H 6H TH", "QS", crib=True) == 0
    best = cribbage_throws("5H 5D 6C 7S KH KD", dealer=True).iloc[0]
    unseen = [card for card in DECK if card not in "5H 5D 6C 7S KH KD"]
    assert best.hand == pytest.approx(np.mean([show(best.keep.split(), card) for card in unseen]))
    assert (best.value, best.loss) == (pytest.approx(best.hand + best.crib), 0)
    for hand, fault in {
        "5H 5D 5C": "has 3 cards",
        "5H 5H 5C 2D": "5H twice",
        "5H 5D 5C 1S": '"1S" is not a card',
        "5H 5D 5C 5S": "in the hand too",
    }.items():
        with pytest.raises(InputError, match=fault):
            cribbage_score(hand, "5S")


def test_his_heels_can_end_the_game():
    state = FULL.start(Run(0, None).deals(count=100))
    state[:, rules.SCORE + 1] = 119
    for _ in range(2):
        state = FULL.step(state, np.zeros(100, int))
    jacks = np.array([cards_of(card)[0][0] == "J" for card in state[:, rules.STARTER]])
    assert jacks.any()
    assert ((FULL.to_move(state) == NOBODY) == jacks).all()
    assert (FULL.winner(state[jacks]) == 1).all()


def pegged(first, second, order):
    """Each seat's points when the ranks are played in this order."""
    state = PEG.start(Run(0, None).deals(count=1))
    state[0, : rules.KEY] = 0
    state[0, :2] = mask(first.split()), mask(second.split())
    for name in order:
        held = sorted(set(map(rank, cards_of(state[0, rules.HAND + PEG.to_move(state)[0]]))))
        assert PEG.legal(state)[0, held.index(rank(name))]
        state = PEG.step(state, [held.index(rank(name))])
    assert PEG.to_move(state) == NOBODY
    return state[0, rules.PEGGED : rules.PEGGED + 2].tolist()


def test_rare_piles():
    # Four of a kind twice, on one count; a run of seven, and one that drops its first card.
    assert pegged("AS AH 2S 2H", "AD AC 2D 2C", "AAAA2222") == [12, 29]
    assert pegged("AS 3S 5S 7S", "2H 4H 6H AH", "A234567A") == [3 + 5 + 2 + 7, 4 + 6 + 7 + 1]
    # 31 earns no go, and the next count owes nothing to this one.
    assert pegged("KS QS AS AH", "KH AD 9H 9D", "KKQAA9A9") == [0, 2 + 2 + 1]


def test_a_hand_is_dealt_fairly_and_whatever_was_played_before(played):
    keys = Run(0, None).deals("cribbage", count=150)
    state = FULL.start(keys)
    for _ in range(10):
        state = FULL.step(state, FULL.legal(state).argmax(axis=1))
    assert (state[:, :2] == np.array([moves[10][0][:2] for moves in played[0]])).all()
    assert (state[:, :2] != FULL.start(keys)[:, :2]).all()
    hands = FULL.start(Run(1, None).deals(count=5200))[:, :2]
    counts = (hands[:, :, None] >> np.arange(52) & 1).sum(axis=0)
    assert np.abs(counts - 600).max() < 4 * np.sqrt(600)


def test_the_throwing_game_pays_pegging_and_hand_and_the_crib_either_way():
    for final in random_games(THROW, 150)[1]:
        hands = [cards_of(final[rules.PLAYED + seat]) for seat in range(2)]
        (starter,) = cards_of(final[rules.STARTER])
        crib = show(cards_of(final[rules.THROWN] | final[rules.THROWN + 1]), starter, crib=True)
        own = [show(hand, starter) for hand in hands]
        for seat, points in pegging(hands, 0, lambda _, hand, pile: greedy(hand, pile)):
            own[seat] += points
        assert THROW.payoffs(final[None]).tolist() == [[own[0] - crib, own[1] + crib]]
        lead = own[0] - own[1] - crib
        assert THROW.winner(final[None]) == (NOBODY if lead == 0 else lead < 0)


def test_the_pegging_game_pays_the_lead_that_its_terms_add_up_to():
    for moves, final in zip(*random_games(PEG, 50), strict=True):
        rows = np.array([row for row, _ in moves] + [final])
        assert len(moves) == 8
        assert len(set(PEG.phase(rows[:-1]))) == 1
        terms = PEG.terms(rows[:-1], rows[1:]).sum(axis=0)
        assert terms[:, 0].tolist() == PEG.payoffs(final[None])[0].tolist()
        assert not terms[:, 1:4].any()


@pytest.mark.parametrize(
    "six", ["5S 5H 5D 5C JS JH", "2H 7H 8H 9H JH KH", "AS 3D 4D JC QC KC", "AS 2H 6D 7D 8C TS"]
)
def test_throw_values_are_those_of_all_45540_outcomes(six):
    hand = mask(six.split())
    order, unseen = sorted_names(hand), [card for card in DECK if card not in six]
    pairs = np.array([mask(pair) for pair in combinations(unseen, 2)])
    kept, crib = np.zeros((2, 15), int)
    for throw, two in enumerate(combinations(order, 2)):
        for starter in unseen:
            theirs = pairs[pairs & mask([starter]) == 0]
            kept[throw] += len(theirs) * show([c for c in order if c not in two], starter)
            crib[throw] += score_hands(theirs | mask(two), mask([starter]), True).sum()
    assert throw_totals(np.array([hand]))[:, 0].tolist() == [kept.tolist(), crib.tolist()]
    values = throw_values(np.array([hand, hand]), np.array([True, False]))
    assert values * OUTCOMES == pytest.approx(np.array([kept + crib, kept - crib]))


def test_looking_ahead_sums_over_every_hand_of_the_opponent():
    rows = positions(PEG, 12)
    theirs = np.bitwise_count(rows[np.arange(len(rows)), rules.HAND + 1 - rows[:, rules.SEAT]])
    known = PEG.conceal(rows[theirs <= 2])
    assert known[:, rules.LACKS : rules.LACKS + 2].any()
    for row, totals in zip(known, look_ahead_totals(known), strict=True):
        seat = row[rules.SEAT]
        hand, seen = cards_of(row[rules.HAND + seat]), cards_of(sum(row[:6]) + row[rules.STARTER])
        pile = [RANKS[int(n, 16) - 1] for n in f"{row[rules.PILE]:x}".strip("0")]
        unseen = [c[0] for c in DECK if c not in seen and pips([c]) > row[rules.LACKS + 1 - seat]]
        held = 4 - len(cards_of(row[rules.PLAYED + 1 - seat]))
        hands = Counter(combinations(sorted(unseen), held))
        plays = sorted({rank(card): card for card in fits(hand, pile)}.values(), key=rank)
        for total, card in zip(totals, plays, strict=False):
            rest = [other for other in hand if other != card]
            assert total == sum(n * outcome(rest, [*pile, card], h) for h, n in hands.items())
        assert totals.argmax() < len(plays)


def outcome(rest, pile, theirs):
    if pips(pile) == 31:
        return peg(pile)
    if (reply := greedy(theirs, pile)) is None:
        further = (peg([*pile, card]) + (pips([*pile, card]) < 31) for card in fits(rest, pile))
        return peg(pile) + max(further, default=1)
    after = [*pile, reply]
    answers = (peg([*after, card]) for card in fits(rest, after))
    return peg(pile) - peg(after) + max(answers, default=-(pips(after) < 31))


def with_suits(rows, order):
    renamed = rows.copy()
    for column in (*range(rules.LACKS), rules.STARTER):
        suits = (rows[:, column] >> 13 * suit & 8191 for suit in range(4))
        renamed[:, column] = sum(held << 13 * to for held, to in zip(suits, order, strict=True))
    return renamed


def test_renaming_the_suits_changes_neither_an_observation_nor_what_a_throw_means():
    rows = positions(FULL, 5)
    hands = rows[rows[:, rules.PHASE] == rules.THROWING]
    hands = hands[hands[:, rules.THROWN] == 0]
    for order in permutations(range(4)):
        assert (FULL.observe(with_suits(rows, order)) == FULL.observe(rows)).all()
        assert (throw_totals(with_suits(hands, order)[:, 0]) == throw_totals(hands[:, 0])).all()


def test_observations_hold_what_the_manual_says():
    state = THROW.start(Run(0, None).deals(count=1))
    state[0, rules.HAND] = mask(["5C", "5H", "AH", "9H", "KD", "2C"])
    cards = THROW.observe(state)[0, :-1].reshape(6, 17)
    assert cards[:, :13].argmax(1).tolist() == [0, 1, 4, 4, 8, 12]
    assert cards[:, 13:].argmax(1).tolist() == [0, 1, 0, 1, 0, 2]

    state = PEG.start(Run(0, None).deals(count=1))
    state[0, :6] = *map(mask, (["2S", "7S", "7H", "KS"], ["3H", "4H", "5H", "6H"], [], [])), 0, 0
    state[0, rules.STARTER] = mask(["QD"])
    seen = PEG.observe(PEG.step(PEG.step(state, [0]), [1]))[0]
    held, count, pile, theirs, gone, rest = np.split(seen, [52, 83, 161, 174, 187])
    assert {at: held[at] for at in np.flatnonzero(held)} == {6: 2, 13 + 12: 1}
    marked = [np.flatnonzero(part).tolist() for part in (count, pile, theirs, gone)]
    assert marked == [[6], [3, 13 + 1], [3], [1, 11]]
    assert rest.tolist() == [0, 0.75, 0]


@pytest.mark.parametrize("game", GAMES, ids=lambda game: game.name)
def test_nothing_that_a_player_is_shown_depends_on_a_hidden_card(game):
    rows = positions(game)
    known = game.conceal(rows)
    other = game.redeal(known, Run(7, None).deals(count=len(rows)))
    assert (other[:, :6] != rows[:, :6]).any(axis=1).mean() > 0.9
    assert (np.bitwise_count(other[:, :6]) == np.bitwise_count(rows[:, :6])).all()
    assert (np.bitwise_or.reduce(other[:, :6], axis=1) == other[:, :6].sum(axis=1)).all()
    for show_it in (game.conceal, game.observe, game.legal):
        assert (show_it(other) == show_it(rows)).all()
        assert (show_it(known) == show_it(rows)).all()
    for row in (*rows[::7], *other[::7]):
        for seat in range(2):
            assert all(
                pips([c]) > row[rules.LACKS + seat] for c in cards_of(row[rules.HAND + seat])
            )
