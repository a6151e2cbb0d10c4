"""The rules on one game, compiled, so that rollouts can call them too.

A game is a row of `WIDTH` whole numbers. The stock is a set, and the row's key says which of its
cards comes next, so the order of the draws is fixed by the deal whatever the players do.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest, pick
from evalkit._games.rules.cards import DECK
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.gin_rummy.melds import best_discard, deadwood

Row = NDArray[np.int64]

# Actions, numbered as in RLCard. Add the card to the last two.
SCORE_NORTH, SCORE_SOUTH, DRAW, PICK_UP, DEAD_HAND, GIN, DISCARD, KNOCK = 0, 1, 2, 3, 4, 5, 6, 58
N_ACTIONS = 110

# Columns with a mask for each seat (add the seat to the index): its cards, those of them that it
# picked up, all that it ever discarded, and the discards that it passed over.
HAND, KNOWN, THROWN, PASSED = 0, 2, 4, 6
# Masks: the discard pile with its top, the stock, and the card just picked up.
PILE, STOCK, PICKED = 8, 9, 10
# The top discard and the one under it, each as a mask of one card or none. No card below these two
# can come to the top again.
TOP, UNDER = 11, 12
# `ENDING` is `KNOCK`, `GIN`, `DEAD_HAND` or 0 so far, and `WINNER` a seat or `NOBODY`.
KEY, PHASE, SEAT, MOVES, ENDING, WINNER = 13, 14, 15, 16, 17, 18
WIDTH = 19

DRAWING, DISCARDING, SCORING, OVER = 0, 1, 2, 3

KNOCK_LIMIT = 10
#: The last cards of the stock, which cannot be drawn.
DEAD_STOCK = 2
#: RLCard's limit of 200 counts the deal as a move.
MOST_MOVES = 199


@compiled
def _from_stock(row: Row, seat: int) -> None:
    card = pick(row[STOCK], row[KEY], count(row[STOCK]))
    row[STOCK] ^= card
    row[HAND + seat] |= card


@compiled
def deal(row: Row, key: int) -> None:
    """Start a game. A coin picks the dealer; the other seat gets 11 cards and discards first."""
    row[:] = 0
    first = lowest(pick(0b11, key, 0))
    row[KEY], row[STOCK], row[WINNER] = key, DECK, NOBODY
    row[PHASE], row[SEAT] = DISCARDING, first
    for card in range(21):
        _from_stock(row, first if card < 11 else 1 - first)


@compiled
def conceal(row: Row) -> None:
    """Forget the key, and put the opponent's unknown cards into the stock."""
    other = 1 - row[SEAT]
    row[STOCK] |= row[HAND + other] ^ row[KNOWN + other]
    row[HAND + other], row[KEY] = row[KNOWN + other], 0


@compiled
def redeal(row: Row, key: int) -> None:
    """Deal again all that the seat to move cannot see. The row may be concealed or whole."""
    conceal(row)
    row[KEY] = key
    other = 1 - row[SEAT]
    while count(row[HAND + other]) < 10:
        _from_stock(row, other)


@compiled
def can_draw(row: Row) -> bool:
    """Whether the stock has a card to draw.

    The row may be concealed, in which case its stock also holds the opponent's unknown cards.
    """
    hidden = 10 - count(row[HAND + 1 - row[SEAT]])
    return count(row[STOCK]) - hidden > DEAD_STOCK


@compiled
def going_out(hand: int) -> tuple[int, int]:
    """Return the mask of cards that a hand of 11 can knock with, and the least deadwood left.

    If no knock is possible, the deadwood is given as `KNOCK_LIMIT` + 1.
    """
    # Parting with a card takes away at most its own 10 points.
    if deadwood(hand) > KNOCK_LIMIT + 10:
        return 0, KNOCK_LIMIT + 1
    knocks, least, rest = 0, KNOCK_LIMIT + 1, hand
    while rest:
        card = rest & -rest
        rest ^= card
        left = deadwood(hand ^ card)
        least = min(least, left)
        if left <= KNOCK_LIMIT:
            knocks |= card
    return knocks, least


@compiled
def moves(row: Row) -> tuple[int, int]:
    """The legal actions as two masks: of the actions below `KNOCK`, and of cards to knock with."""
    if row[PHASE] == DISCARDING:
        hand = row[HAND + row[SEAT]]
        knocks, least = going_out(hand)
        return (1 << GIN, 0) if least == 0 else ((hand ^ row[PICKED]) << DISCARD, knocks)
    if row[PHASE] == SCORING:
        return 1 << SCORE_NORTH + row[SEAT], 0
    if row[MOVES] >= MOST_MOVES:
        return 1 << DEAD_HAND, 0
    return 1 << PICK_UP | 1 << (DRAW if can_draw(row) else DEAD_HAND), 0


@compiled
def advance(row: Row, action: int) -> None:
    """Take a legal action, in place."""
    seat = row[SEAT]
    row[MOVES] += 1
    if action == DRAW:
        _from_stock(row, seat)
        row[PASSED + seat] |= row[TOP]
        row[PHASE] = DISCARDING
    elif action == PICK_UP:
        card = row[TOP]
        row[HAND + seat] |= card
        row[KNOWN + seat] |= card
        row[PILE] ^= card
        row[PICKED], row[TOP], row[UNDER], row[PHASE] = card, row[UNDER], 0, DISCARDING
    elif DISCARD <= action < KNOCK:
        card = 1 << action - DISCARD
        _remove_from_hand(row, seat, card)
        row[PILE] |= card
        row[THROWN + seat] |= card
        row[UNDER], row[TOP], row[PHASE], row[SEAT] = row[TOP], card, DRAWING, 1 - seat
    elif action == SCORE_NORTH:
        row[SEAT] = 1
    elif action == SCORE_SOUTH:
        row[PHASE], row[SEAT] = OVER, NOBODY
    else:
        if action != DEAD_HAND:
            hand = row[HAND + seat]
            card = best_discard(hand, hand)[0] if action == GIN else action - KNOCK
            _remove_from_hand(row, seat, 1 << card)
            row[WINNER] = seat
        row[ENDING], row[PHASE], row[SEAT] = min(action, KNOCK), SCORING, 0


@compiled
def _remove_from_hand(row: Row, seat: int, card: int) -> None:
    row[HAND + seat] ^= card
    row[KNOWN + seat] &= ~card
    row[PICKED] = 0


@compiled
def payoff(row: Row, seat: int) -> float:
    """Return RLCard's payoff: 1 for gin, 0.2 for a knock, and otherwise −deadwood / 100.

    It does not change once the row's `ENDING` is set.
    """
    if row[WINNER] == seat:
        return 1.0 if row[ENDING] == GIN else 0.2
    return -deadwood(row[HAND + seat]) / 100
