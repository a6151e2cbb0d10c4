"""The value of a play in pegging, three cards deep."""

from math import comb

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest
from evalkit._games.rules.cards import POINTS
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.scoring import LIMIT, RANK, peg_points, push_card
from evalkit._games.rules.game import State

_CHOOSE = np.array([[comb(cards, held) for held in range(5)] for cards in range(53)])
_ILLEGAL = -(1 << 62)


@compiled
def _best_answer(hand: int, pile: int, total: int, go: int) -> int:
    """Return the most points that a card of `hand` can peg, or −1 if none can be played.

    `go` points are added for a card that leaves the count below 31.
    """
    best, ranks = -1, rules.ranks_of(hand) & rules.fitting(LIMIT - total)
    while ranks:
        rank = lowest(ranks)
        ranks &= ranks - 1
        reached = total + POINTS[rank]
        best = max(best, peg_points(push_card(pile, rank), reached) + go * (reached < LIMIT))
    return best


@compiled
def look_ahead_totals(known: State) -> NDArray[np.int64]:
    """Value each pegging play by looking three cards ahead, as an array of games × 4.

    The value is the play's points, less those of the opponent's greedy reply, plus those of the
    best answer to that reply. It is summed over every hand that the opponent's goes leave possible.
    A seat gets the point for a go once the other is known to be unable to play. The search stops
    when the count is reset. `known` is a concealed state.
    """
    totals = np.empty((len(known), 4), np.int64)
    left, order = np.empty(13, np.int64), np.empty(13, np.int64)
    for game in range(len(known)):
        row, seat = known[game], known[game, rules.SEAT]
        possible = rules.undealt(row) & ~(rules.fitting(row[rules.LACKS + 1 - seat]) * RANK)
        cards, held = count(possible), 4 - count(row[rules.PLAYED + 1 - seat])
        for rank in range(13):
            left[rank] = count(possible >> rank & RANK)
        ranks = rules.ranks_of(row[rules.HAND + seat]) & rules.fitting(LIMIT - row[rules.COUNT])
        for place in range(4):
            if not ranks:
                totals[game, place] = _ILLEGAL
                continue
            rank = lowest(ranks)
            ranks &= ranks - 1
            rest = row[rules.HAND + seat] ^ 1 << lowest(row[rules.HAND + seat] & RANK << rank)
            pile, total = push_card(row[rules.PILE], rank), row[rules.COUNT] + POINTS[rank]
            value = peg_points(pile, total) * _CHOOSE[cards, held]

            # The replies that fit, sorted as a greedy pegger likes them: by points, then by rank.
            replies = count(rules.fitting(LIMIT - total))
            for reply in range(replies):
                at, liking = (
                    reply,
                    peg_points(push_card(pile, reply), total + POINTS[reply]) << 4 | reply,
                )
                while at and order[at - 1] > liking:
                    order[at], at = order[at - 1], at - 1
                order[at] = liking
            worse = cards
            for at in range(replies - 1, -1, -1):
                points, reply = order[at] >> 4, order[at] & 15
                hands = _CHOOSE[worse, held] - _CHOOSE[worse - left[reply], held]
                worse -= left[reply]
                reached = total + POINTS[reply]
                if reached < LIMIT:
                    points -= _best_answer(rest, push_card(pile, reply), reached, 0)
                value -= hands * points
            if total < LIMIT:
                value += _CHOOSE[worse, held] * max(_best_answer(rest, pile, total, 1), 1)
            totals[game, place] = value
    return totals
