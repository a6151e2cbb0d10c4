"""Gin Rummy's compiled playouts: random but going out when they can, or by a rule of thumb.

A *loose* card is in no meld. Its *outs* are the cards, not yet seen, that would make a meld of it
and another loose card.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.search.playouts import Playouts
from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest, pick
from evalkit._games.rules.cards import DECK, POINTS
from evalkit._games.rules.game import State
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.melds import best_discard, deadwood
from evalkit._games.rules.gin_rummy.rules import (
    DISCARD,
    HAND,
    KNOCK,
    KNOCK_LIMIT,
    KNOWN,
    PICK_UP,
    SEAT,
    Row,
)
from evalkit._random import Keys

_ACES = 1 | 1 << 13 | 1 << 26 | 1 << 39
#: With this many loose cards or fewer, low points matter more than another meld.
_NEARLY_OUT = 4
#: The number of discards that are searched, and the prior bonus for each point by which the
#: heuristic prefers one.
_SHORTLIST, _PRIOR_PER_POINT = 4, 4.0
#: The prior bonus of the heuristic's choice between the stock and the discard pile.
_DRAW_PRIOR = 15.0


class GinPlayouts(Playouts):
    def forget(self, known: State) -> State:
        known = known.copy()
        known[np.arange(len(known)), KNOWN + 1 - known[:, SEAT]] = 0
        return known

    def priors(self, state: State) -> NDArray[np.float64]:
        if self.settings.playout == "random":
            return super().priors(state)
        return _priors(state)

    def finish(self, state: State, keys: Keys) -> State:
        return _finish(state, keys.astype(np.int64), self.settings.playout == "skilled")


@compiled
def _above(cards: int) -> int:
    return (cards & ~(_ACES << 12)) << 1


@compiled
def _below(cards: int) -> int:
    return (cards & ~_ACES) >> 1


@compiled
def loose_cards(hand: int) -> int:
    """The cards in no meld and, where melds overlap, those whose loss lowers the deadwood."""
    middles = hand & _above(hand) & _below(hand)
    runs = middles | _above(middles) | _below(middles)
    s, h, d, c = hand, hand >> 13, hand >> 26, hand >> 39
    sets = hand & _ACES * ((s & h & (d | c) | d & c & (s | h)) & (1 << 13) - 1)
    loose = hand & ~(runs | sets)
    if runs & sets:
        whole, rest = deadwood(hand), runs | sets
        while rest:
            card = rest & -rest
            rest ^= card
            if deadwood(hand ^ card) < whole:
                loose |= card
    return loose


@compiled
def outs(card: int, loose: int) -> int:
    """The mask of cards that would make a meld with card number `card` and one of `loose`."""
    own, rank = 1 << card, _ACES << card % 13
    up, down = _above(own), _below(own)
    up_two, down_two = _above(up), _below(down)
    return ~own & (
        rank * (loose & rank & ~own != 0)
        | (down | up_two) * (loose & up != 0)
        | (up | down_two) * (loose & down != 0)
        | up * (loose & up_two != 0)
        | down * (loose & down_two != 0)
    )


@compiled
def _keep_value(card: int, loose: int, live: int) -> float:
    """Return the value of keeping a loose card, in points.

    The weights were fitted in games against the expert.
    """
    points, spare = POINTS[card], count(loose)
    if spare <= _NEARLY_OUT:
        an_out = 0.2
    elif spare == _NEARLY_OUT + 1:
        an_out = 0.1 + points / 6
    else:
        an_out = 1.3 + points / 4
    # Of cards that are worth the same, the one nearest the king has the fewest runs.
    return count(outs(card, loose) & live) * an_out - points - card % 13 / 100


@compiled
def _heuristic_discard(hand: int, allowed: int, live: int) -> int:
    """Return the card of `allowed` that the heuristic discards."""
    loose = loose_cards(hand)
    rest = loose & allowed
    if not rest:
        return best_discard(hand, allowed)[0]
    choice, least = 0, np.inf
    while rest:
        card = lowest(rest)
        rest &= rest - 1
        worth = _keep_value(card, loose, live)
        if worth < least:
            choice, least = card, worth
    return choice


@compiled
def _should_pick_up(hand: int, top: int) -> bool:
    """Whether the top discard melds, allows a knock, or is an ace or a two late in the hand."""
    before, after = deadwood(hand), deadwood(hand | top)
    if after <= before:
        return True
    is_low = POINTS[lowest(top)] <= 2 and count(loose_cards(hand | top)) <= _NEARLY_OUT
    if not is_low and after > KNOCK_LIMIT + 10:
        return False
    return best_discard(hand | top, hand)[1] <= (before - 1 if is_low else KNOCK_LIMIT)


@compiled
def _live(row: Row, seat: int) -> int:
    """Return the mask of cards that `seat` has not seen, and so might still draw."""
    return DECK & ~(row[HAND + seat] | row[rules.PILE] | row[KNOWN + 1 - seat])


@compiled
def _action(row: Row, skilled: bool, key: int) -> int:
    """A playout's action. It reads nothing that the seat to move cannot see."""
    plain, knocks = rules.moves(row)
    if knocks:
        return KNOCK + lowest(knocks)
    if not skilled:
        return lowest(pick(plain, key, row[rules.MOVES]))
    hand = row[HAND + row[SEAT]]
    if plain >> DISCARD:
        return DISCARD + _heuristic_discard(hand, plain >> DISCARD, _live(row, row[SEAT]))
    if plain & 1 << PICK_UP and _should_pick_up(hand, row[rules.TOP]):
        return PICK_UP
    return lowest(plain & ~(1 << PICK_UP))


@compiled
def _finish(state: State, keys: NDArray[np.int64], skilled: bool) -> State:
    for game in range(len(state)):
        row = state[game]
        while row[rules.PHASE] != rules.OVER:
            rules.advance(row, _action(row, skilled, keys[game]))
    return state


@compiled
def _priors(state: State) -> NDArray[np.float64]:
    """Compute `GinPlayouts.priors`. A player that can go out always does.

    Otherwise only the heuristic's best few actions are searched, each penalised by how far it is
    behind the heuristic's first choice.
    """
    starts = np.full((len(state), rules.N_ACTIONS), -np.inf)
    for game in range(len(state)):
        row, start = state[game], starts[game]
        hand, live, plain = row[HAND + row[SEAT]], _live(row, row[SEAT]), rules.moves(row)[0]
        favourite = _action(row, True, 0)
        start[favourite] = 0.0
        if plain & 1 << PICK_UP:
            other = lowest(plain ^ 1 << favourite)
            start[other] = -_DRAW_PRIOR
        elif DISCARD <= favourite < KNOCK:
            loose = loose_cards(hand)
            rest = loose & plain >> DISCARD
            for _ in range(min(_SHORTLIST, count(rest))):
                card = _heuristic_discard(hand, rest, live)
                rest ^= 1 << card
                behind = _keep_value(card, loose, live) - _keep_value(
                    favourite - DISCARD, loose, live
                )
                start[DISCARD + card] = -_PRIOR_PER_POINT * behind
    return starts
