"""The rules, compiled. A game is a row of `WIDTH` whole numbers.

The key and the number of the hand decide its cards, whatever the players have done. Seat 1 deals
first. A go is never a choice, so it is never an action.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest, pick
from evalkit._games.rules.cards import DECK, POINTS
from evalkit._games.rules.cribbage.scoring import (
    JACK,
    LIMIT,
    RANK,
    SUIT,
    peg_points,
    push_card,
    show_points,
)
from evalkit._games.rules.cribbage.throws import THROWS, card_at, pack_hand
from evalkit._games.rules.game import NOBODY, State

Row = NDArray[np.int64]

GOAL = 121

# Actions: one of the 15 `THROWS`, or `PLAY` plus a rank's place among those held, lowest first.
PLAY, N_ACTIONS = 15, 19

# Columns for the current hand, one for each seat (add the seat to the index). The first three are
# masks of the cards held, played and thrown. `LACKS` is the pip value up to which a go has shown
# that the seat holds no card.
HAND, PLAYED, THROWN, LACKS = 0, 2, 4, 6
# Columns for the current hand: the starter as a mask, which is empty until the cut; the pile,
# encoded as in `push_card`; and the running count.
STARTER, PILE, COUNT = 8, 9, 10
# `DEAL` counts the hands before this one.
KEY, DEAL, PHASE, SEAT = 11, 12, 13, 14
# Points in the whole game, by seat: from pegging, hands, cribs and his heels; and their sum.
PEGGED, SHOWN, CRIBBED, HEELS, SCORE = 15, 17, 19, 21, 23
WIDTH = 25

# A finished game stays in the phase that ended it. Players move in the first and the third.
THROWING, CUTTING, PEGGING, FIRST_SHOW, DEALER_SHOW, CRIB_SHOW, NEVER = range(7)


@compiled
def dealer(row: Row) -> int:
    return 1 - (row[DEAL] & 1)


@compiled
def ranks_of(cards: int) -> int:
    """Return the ranks that occur among `cards`, as a mask of 13 bits."""
    return (cards | cards >> 13 | cards >> 26 | cards >> 39) & SUIT


@compiled
def fitting(room: int) -> int:
    """Return the mask of ranks that are worth at most `room` pips."""
    return SUIT if room >= 10 else (1 << room) - 1


@compiled
def undealt(row: Row) -> int:
    """Return the mask of cards that the row places nowhere.

    In a concealed row, these are all the cards that the seat to move has not seen.
    """
    cards = DECK ^ row[STARTER]
    for column in range(HAND, LACKS):
        cards ^= row[column]
    return cards


@compiled
def _draw(row: Row, column: int, size: int, among: int) -> None:
    """Fill one of the row's masks up to `size` cards."""
    stock = undealt(row)
    while count(row[column]) < size:
        card = pick(stock & among, row[KEY], 64 * row[DEAL] + count(stock))
        stock ^= card
        row[column] |= card


@compiled
def _deal(row: Row) -> None:
    for column in range(KEY):
        row[column] = 0
    row[PHASE], row[SEAT] = THROWING, 1 - dealer(row)
    for seat in range(2):
        _draw(row, HAND + seat, 6, DECK)


@compiled
def _wins(row: Row, column: int, seat: int, points: int) -> bool:
    """Score points, and say whether they end the game."""
    row[column + seat] += points
    row[SCORE + seat] += points
    if row[SCORE + seat] >= GOAL:
        row[SEAT] = NOBODY
    return row[SEAT] == NOBODY


@compiled
def _throw(row: Row, throw: int) -> None:
    seat = row[SEAT]
    cards = pack_hand(row[HAND + seat])
    row[THROWN + seat] = 1 << card_at(cards, THROWS[throw, 0])
    row[THROWN + seat] |= 1 << card_at(cards, THROWS[throw, 1])
    row[HAND + seat] ^= row[THROWN + seat]
    row[SEAT] = 1 - seat
    if seat == dealer(row):
        row[PHASE] = CUTTING
        _draw(row, STARTER, 1, DECK)
        if not _wins(row, HEELS, seat, 2 * (ranks_of(row[STARTER]) >> JACK & 1)):
            row[PHASE] = PEGGING


@compiled
def _play(row: Row, place: int) -> None:
    seat = row[SEAT]
    ranks = ranks_of(row[HAND + seat])
    for _ in range(place):
        ranks &= ranks - 1
    rank = lowest(ranks)
    card = 1 << lowest(row[HAND + seat] & RANK << rank)
    row[HAND + seat] ^= card
    row[PLAYED + seat] |= card
    row[PILE], row[COUNT] = push_card(row[PILE], rank), row[COUNT] + POINTS[rank]
    if _wins(row, PEGGED, seat, peg_points(row[PILE], row[COUNT])):
        return
    room = LIMIT - row[COUNT]
    for follower in (1 - seat, seat):
        if ranks_of(row[HAND + follower]) & fitting(room):
            row[SEAT] = follower
            return
        row[LACKS + follower] = max(row[LACKS + follower], min(room, 10))
    if not _wins(row, PEGGED, seat, min(room, 1)):
        row[PILE], row[COUNT] = 0, 0
        row[SEAT] = 1 - seat if row[HAND + 1 - seat] else seat


@compiled
def _show(row: Row, last_phase: int) -> None:
    for phase in range(FIRST_SHOW, min(last_phase, CRIB_SHOW) + 1):
        row[PHASE] = phase
        is_crib, seat = phase == CRIB_SHOW, dealer(row) ^ (phase == FIRST_SHOW)
        four = row[THROWN] | row[THROWN + 1] if is_crib else row[PLAYED + seat]
        if _wins(
            row, CRIBBED if is_crib else SHOWN, seat, show_points(four, row[STARTER], is_crib)
        ):
            return
    if last_phase == NEVER:
        row[DEAL] += 1
        _deal(row)
    else:
        row[SEAT] = NOBODY


@compiled
def start(state: State) -> None:
    """Deal the first hand to rows that hold only their keys."""
    for game in range(len(state)):
        _deal(state[game])


@compiled
def advance(state: State, actions: NDArray[np.int64], last_phase: int) -> None:
    """Take legal actions in place. A game ends at 121, or after `last_phase` of its first hand."""
    for game in range(len(state)):
        row = state[game]
        if row[PHASE] == THROWING:
            _throw(row, actions[game])
        else:
            _play(row, actions[game] - PLAY)
            if row[SEAT] != NOBODY and not row[HAND] | row[HAND + 1]:
                _show(row, last_phase)


@compiled
def play_points(state: State) -> NDArray[np.int64]:
    """Return the points that each play pegs at once, without the go, as games × 4.

    An illegal play gets −1.
    """
    points = np.empty((len(state), 4), np.int64)
    for game in range(len(state)):
        row = state[game]
        ranks = ranks_of(row[HAND + row[SEAT]]) & fitting(LIMIT - row[COUNT])
        for place in range(4):
            points[game, place] = -1
            if ranks and row[PHASE] == PEGGING:
                rank = lowest(ranks)
                points[game, place] = peg_points(
                    push_card(row[PILE], rank), row[COUNT] + POINTS[rank]
                )
                ranks &= ranks - 1
    return points


def best_play(values: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the index of each row's most valuable play. Ties go to the highest card."""
    return 3 - values[:, ::-1].argmax(axis=1)


@compiled
def conceal(state: State) -> None:
    """Forget the key, and the cards that the opponent holds or threw."""
    for game in range(len(state)):
        other = 1 - state[game, SEAT]
        state[game, KEY] = state[game, HAND + other] = state[game, THROWN + other] = 0


@compiled
def redeal(state: State) -> None:
    """Deal the opponent new hidden cards, consistent with the goes that it has said.

    The rows must be concealed, and hold new keys.
    """
    for game in range(len(state)):
        row, other = state[game], 1 - state[game, SEAT]
        thrown = 0 if row[PHASE] == THROWING and other == dealer(row) else 2
        possible = DECK ^ fitting(row[LACKS + other]) * RANK
        _draw(row, HAND + other, 6 - thrown - count(row[PLAYED + other]), possible)
        _draw(row, THROWN + other, thrown, DECK)
