"""What cards are worth, in the show and in pegging. Sets of cards are masks.

OpenSpiel 2.0.2 scores alike, except that it gives the crib a flush of four.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest
from evalkit._games.rules.cards import POINTS

JACK = 10
#: Shift by 13 × suit, or by the rank, for the cards of that suit or rank.
SUIT, RANK = (1 << 13) - 1, 1 | 1 << 13 | 1 << 26 | 1 << 39
#: The count in pegging may not pass this.
LIMIT = 31


@compiled
def rank_points(rank_counts: int) -> int:
    """Score the fifteens, pairs and runs in five cards.

    `rank_counts` holds a four-bit count for each rank.
    """
    # `subsets` has four bits for each total from 0 to 15. They count the subsets of cards with that
    # total, which never number more than 10.
    subsets = 1
    points, length, runs = 0, 0, 1
    for rank in range(14):
        held = rank_counts >> 4 * rank & 15
        if held:
            points += held * (held - 1)
            length, runs = length + 1, runs * held
            for _ in range(held):
                subsets += subsets << 4 * POINTS[rank]
        else:
            points += length * runs * (length >= 3)
            length, runs = 0, 1
    return points + 2 * (subsets >> 60 & 15)


@compiled
def show_points(four: int, starter: int, is_crib: bool) -> int:
    """Score a hand or crib of four cards together with the starter. Both are masks."""
    rank_counts, cards = 0, four | starter
    while cards:
        rank_counts += 1 << 4 * (lowest(cards) % 13)
        cards &= cards - 1
    suit = lowest(starter) // 13
    points = rank_points(rank_counts) + (four >> 13 * suit + JACK & 1)
    if count(four >> 13 * suit & SUIT) == 4:
        return points + 5
    is_flush = count(four >> lowest(four) // 13 * 13 & SUIT) == 4
    return points + 4 * (is_flush and not is_crib)


@compiled
def push_card(pile: int, rank: int) -> int:
    """Return the pile with a card of `rank` added.

    A pile holds the cards played since the count was last reset. Each takes four bits, as rank + 1,
    with the latest card in the lowest bits.
    """
    return pile << 4 | rank + 1


@compiled
def peg_points(pile: int, total: int) -> int:
    """Score the latest card of a pile whose count is `total`, without the point for a go."""
    alike = 1
    while pile >> 4 * alike & 15 == pile & 15:
        alike += 1
    seen = run = 0
    while pile and not seen >> (pile & 15) & 1:
        seen |= 1 << (pile & 15)
        pile >>= 4
        if count(seen) >= 3 and not (seen + (seen & -seen)) & seen:
            run = count(seen)
    return 2 * (total == 15 or total == LIMIT) + alike * (alike - 1) + run


@compiled
def score_hands(fours: NDArray[np.int64], starter: int, is_crib: bool) -> NDArray[np.int64]:
    points = np.empty(len(fours), np.int64)
    for hand in range(len(fours)):
        points[hand] = show_points(fours[hand], starter, is_crib)
    return points
