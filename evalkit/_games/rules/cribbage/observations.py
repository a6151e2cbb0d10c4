"""What a learner is shown. Each encoding reads only what the seat to move can see.

A hand is sorted by rank, aces first, and then by suit. The longest suit comes first, and of equally
long suits the one with higher cards. So hands that differ only in their suits' names look the same.

The throw has 103 numbers, in this order:

- 6 × 17: for each card of the hand, its rank (13) and its suit's place in that order (4), one-hot.
- 1: whether the seat deals.

Pegging sees ranks alone, and has 190 numbers:

- 4 × 13: for each play, from the lowest rank held, that rank, marked with how many of it are held.
- 31: the count, one-hot.
- 6 × 13: the ranks on the pile, latest first, one-hot.
- 13: by rank, how many cards the opponent has played, in quarters.
- 13: the same for the seat's own plays, its throw and the starter.
- 1: whether the seat deals.
- 1: the opponent's cards left, divided by 4.
- 1: the highest card value that the opponent's goes rule out, divided by 10.

The full game has the throw's numbers and then pegging's, one of them all zeros. The seat's score
and the opponent's follow, each divided by 121.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.scoring import LIMIT, RANK
from evalkit._games.rules.cribbage.throws import card_at, pack_hand, suit_place
from evalkit._games.rules.game import State

# For each card of the lineup, its rank (13) and its suit's place (4); then whether the seat deals.
_CARD = 13 + 4
THROW_SIZE = 6 * _CARD + 1

# The offset of each part of the pegging observation. The pile needs only six cards, because no
# choice is left once more than six have been played.
_COUNT = 4 * 13
_PILE = _COUNT + LIMIT
_THEIRS = _PILE + 6 * 13
_GONE = _THEIRS + 13
_REST = _GONE + 13
PEGGING_SIZE = _REST + 3


@compiled
def mark_throws(state: State, seen: NDArray[np.float32], first: int) -> None:
    """Write the games that are at the throw into `seen`, from its column `first`."""
    for game in range(len(state)):
        row = state[game]
        if row[rules.PHASE] != rules.THROWING:
            continue
        hand = row[rules.HAND + row[rules.SEAT]]
        cards = pack_hand(hand)
        for place in range(6):
            suit, rank = divmod(card_at(cards, place), 13)
            seen[game, first + _CARD * place + rank] = 1
            seen[game, first + _CARD * place + 13 + suit_place(hand, suit)] = 1
        seen[game, first + THROW_SIZE - 1] = row[rules.SEAT] == rules.dealer(row)


@compiled
def mark_pegging(state: State, seen: NDArray[np.float32], first: int) -> None:
    """Write the games that are at pegging into `seen`, from its column `first`.

    Suits are left out.
    """
    for game in range(len(state)):
        row, seat = state[game], state[game, rules.SEAT]
        if row[rules.PHASE] != rules.PEGGING:
            continue
        theirs, place = row[rules.PLAYED + 1 - seat], 0
        gone = row[rules.PLAYED + seat] | row[rules.THROWN + seat] | row[rules.STARTER]
        for rank in range(13):
            held = count(row[rules.HAND + seat] >> rank & RANK)
            if held:
                seen[game, first + 13 * place + rank] = held
                place += 1
            seen[game, first + _THEIRS + rank] = count(theirs >> rank & RANK) / 4
            seen[game, first + _GONE + rank] = count(gone >> rank & RANK) / 4
        seen[game, first + _COUNT + row[rules.COUNT]] = 1
        for depth in range(6):
            card = row[rules.PILE] >> 4 * depth & 15
            if card:
                seen[game, first + _PILE + 13 * depth + card - 1] = 1
        seen[game, first + _REST] = seat == rules.dealer(row)
        seen[game, first + _REST + 1] = 1 - count(theirs) / 4
        seen[game, first + _REST + 2] = row[rules.LACKS + 1 - seat] / 10
