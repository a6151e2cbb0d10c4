"""The 15 throws of six cards, and the exact expected points of each."""

from functools import cache
from itertools import combinations, combinations_with_replacement
from math import comb

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count
from evalkit._games.rules.cards import DECK
from evalkit._games.rules.cribbage.scoring import JACK, RANK, SUIT, rank_points

#: For each throw, the places in the `pack_hand` of the two cards thrown, and of the four kept.
THROWS = np.array(list(combinations(range(6), 2)))
KEEPS = np.array([[place for place in range(6) if place not in throw] for throw in THROWS])

#: The number of ways to choose a starter from the 46 unseen cards, and the opponent's throw from
#: the other 45.
OUTCOMES = 46 * comb(45, 2)

_TRIPLES = np.array(list(combinations_with_replacement(range(13), 3)))


@compiled
def suit_place(hand: int, suit: int) -> int:
    """Return a suit's rank within a hand, from 0 to 3.

    Longer suits come first, and then those with higher cards.
    """
    own, place = hand >> 13 * suit & SUIT, 0
    for other in range(4):
        rival = hand >> 13 * other & SUIT
        place += (count(rival) << 15 | rival << 2 | other) > (count(own) << 15 | own << 2 | suit)
    return place


@compiled
def pack_hand(hand: int) -> int:
    """Sort a hand by rank and then by `suit_place`, and pack its cards into six bits each.

    Permuting the suits does not change this order, so hands that differ only by such a permutation
    are one position.
    """
    suits = cards = 0
    for suit in range(4):
        suits |= suit << 2 * suit_place(hand, suit)
    for rank in range(12, -1, -1):
        if hand >> rank & RANK:
            for place in range(3, -1, -1):
                card = 13 * (suits >> 2 * place & 3) + rank
                if hand >> card & 1:
                    cards = cards << 6 | card
    return cards


@compiled
def card_at(cards: int, place: int) -> int:
    """Return the card at index `place` of a hand that `pack_hand` has packed."""
    return cards >> 6 * place & 63


def throw_values(hands: NDArray[np.int64], deals: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the expected points of each throw, as an array of hands × 15.

    The value is that of the four cards kept, plus the crib's where the thrower `deals` and minus it
    otherwise. Throws of equal value are equal to the last bit.

    The starter and the opponent's throw are taken to be any three of the 46 unseen cards, all
    equally likely. Pegging and the score are left out.
    """
    kept, crib = throw_totals(hands)
    return (kept + np.where(deals, 1, -1)[:, None] * crib) / OUTCOMES


@compiled
def points_in_hand(hands: NDArray[np.int64]) -> NDArray[np.int64]:
    """Hands × 15: the fifteens, pairs, runs and flush of the four kept, before any starter."""
    points = np.zeros((len(hands), 15), np.int64)
    for hand in range(len(hands)):
        cards = pack_hand(hands[hand])
        for throw in range(15):
            rank_counts = suits = 0
            for place in KEEPS[throw]:
                suit, rank = divmod(card_at(cards, place), 13)
                rank_counts, suits = rank_counts + (1 << 4 * rank), suits | 1 << suit
            points[hand, throw] = rank_points(rank_counts) + 4 * (count(suits) == 1)
    return points


def throw_totals(hands: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each throw's points summed over all `OUTCOMES`, as (hand, crib) × hands × 15."""
    return _totals(np.ascontiguousarray(hands, np.int64), *_tables())


@cache
def _tables() -> tuple[NDArray[np.int8], NDArray[np.int16]]:
    """Return `rank_points` as two lookup tables: by five ranks, and by two ranks and a triple."""
    by_ranks = _all_rank_points().reshape((13,) * 5)
    return by_ranks, np.ascontiguousarray(by_ranks[:, :, *_TRIPLES.T], np.int16)


@compiled
def _all_rank_points() -> NDArray[np.int8]:
    points = np.empty(13**5, np.int8)
    for number in range(13**5):
        rank_counts, rest = 0, number
        for _ in range(5):
            rank_counts, rest = rank_counts + (1 << 4 * (rest % 13)), rest // 13
        points[number] = rank_points(rank_counts)
    return points


@compiled
def _totals(
    hands: NDArray[np.int64], by_ranks: NDArray[np.int8], by_triple: NDArray[np.int16]
) -> NDArray[np.int64]:
    """Compute `throw_totals`.

    Ranks and suits score independently, so it is enough to enumerate the 455 triples of ranks.
    """
    totals = np.empty((2, len(hands), 15), np.int64)
    left, ranks, suits = np.empty(13, np.int64), np.empty(6, np.int64), np.empty(6, np.int64)
    followers, ways = np.empty(6, np.int64), np.empty(len(_TRIPLES), np.int16)
    for hand in range(len(hands)):
        cards, unseen = pack_hand(hands[hand]), DECK ^ hands[hand]
        for rank in range(13):
            left[rank] = count(unseen >> rank & RANK)
        for place in range(6):
            suits[place], ranks[place] = divmod(card_at(cards, place), 13)
            followers[place] = count(unseen >> 13 * suits[place] & SUIT)
        for triple in range(len(_TRIPLES)):
            a, b, c = _TRIPLES[triple, 0], _TRIPLES[triple, 1], _TRIPLES[triple, 2]
            ordered = left[a] * (left[b] - (a == b)) * (left[c] - (a == c) - (b == c))
            # Any of a triple's three cards may be the starter.
            ways[triple] = 3 * ordered // (6 if a == c else 2 if a == b or b == c else 1)
        their_nobs = 0
        for suit in range(4):
            if unseen >> 13 * suit + JACK & 1:
                their_nobs += 44 * (count(unseen >> 13 * suit & SUIT) - 1)

        for throw in range(15):
            a, b, c, d = KEEPS[throw, 0], KEEPS[throw, 1], KEEPS[throw, 2], KEEPS[throw, 3]
            kept = 0
            for rank in range(13):
                kept += left[rank] * by_ranks[ranks[a], ranks[b], ranks[c], ranks[d], rank]
            for place in (a, b, c, d):
                kept += followers[place] * (ranks[place] == JACK)
            if suits[a] == suits[b] == suits[c] == suits[d]:
                kept += 4 * 46 + followers[a]

            a, b = THROWS[throw, 0], THROWS[throw, 1]
            crib, points = their_nobs, by_triple[ranks[a], ranks[b]]
            for triple in range(len(ways)):
                crib += ways[triple] * points[triple]
            for place in (a, b):
                crib += OUTCOMES // 46 * followers[place] * (ranks[place] == JACK)
            if suits[a] == suits[b]:
                crib += 5 * followers[a] * (followers[a] - 1) * (followers[a] - 2) // 2
            totals[0, hand, throw], totals[1, hand, throw] = OUTCOMES // 46 * kept, crib
    return totals
