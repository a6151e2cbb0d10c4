"""Gin Rummy as a batch of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest
from evalkit._games.rules.cards import CARD_NAMES, names
from evalkit._games.rules.game import NOBODY, Grid, Gridded, Redealable, Rewarding, State
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.melds import best_discard, deadwood
from evalkit._games.rules.gin_rummy.rules import (
    ENDING,
    GIN,
    HAND,
    KNOCK,
    KNOWN,
    PHASE,
    PILE,
    SEAT,
    STOCK,
    TOP,
    WINNER,
)
from evalkit._random import Keys


class GinRummy(Redealable, Rewarding, Gridded):
    """One hand of Gin Rummy, with no lay-offs and no undercut: whoever knocks or gins wins.

    The observation's planes are the hand, the top discard, the other discards, and the cards that
    the opponent picked up and still holds. `conceal` also keeps which cards each seat discarded
    and passed over, though not in what order.

    The one known difference from RLCard is that, after gin, RLCard may lay down another card.
    """

    name = "gin-rummy"
    version = 1
    units = "RLCard points"
    action_names = (
        "score north",
        "score south",
        "draw from the stock",
        "pick up the discard",
        "declare a dead hand",
        "gin",
        *(f"discard {card}" for card in CARD_NAMES),
        *(f"knock with {card}" for card in CARD_NAMES),
    )
    observation_shape = (4, 52)
    #: Two each of the kings, queens, jacks and tens, and two nines, are 98 points with no meld.
    payoff_range = (-0.98, 1.0)
    zero_sum = False
    grid = Grid(rows=4, columns=13, focus=(0, 1), most=12, cell_actions=(rules.DISCARD, KNOCK))
    #: The first four are paid when the hand ends. `knock` and `gin` are 1 for the seat that went
    #: out that way, `deadwood_bonus` is how far it was under the limit for knocking, and
    #: `deadwood_left` is the deadwood of a seat that did not go out. `deadwood_drop` is paid at
    #: every step: it is how far the mover's deadwood fell, counting 11 cards by their best 10.
    reward_terms = ("knock", "gin", "deadwood_bonus", "deadwood_left", "deadwood_drop")
    rules_in_words = (
        "You hold 10 cards. A card is its rank (A, 2 to 9, T, J, Q, K) and its suit (S, H, D, C). "
        "A meld is three or more cards of one rank, or in a row in one suit, with aces low. Your "
        "deadwood is the points of your cards outside melds: 1 for an ace, 10 for a face card. In "
        "each turn, draw from the stock or pick up the top discard, and then discard. If that "
        "leaves at most 10 deadwood you may knock with the card instead. Whoever knocks first wins."
    )

    def start(self, deals: Keys) -> State:
        return _start(deals.astype(np.int64))

    def to_move(self, state: State) -> NDArray[np.int8]:
        return state[:, SEAT].astype(np.int8)

    def legal(self, state: State) -> NDArray[np.bool_]:
        return _legal(state)

    def observe(self, state: State) -> NDArray[np.float32]:
        return _observe(state)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        return _step(state.copy(), np.asarray(actions, np.int64))

    def payoffs(self, state: State) -> NDArray[np.float64]:
        return _payoffs(state)

    def winner(self, state: State) -> NDArray[np.int8]:
        return state[:, WINNER].astype(np.int8)

    def conceal(self, state: State) -> State:
        return _conceal(state.copy())

    def redeal(self, known: State, keys: Keys) -> State:
        return _redeal(known.copy(), keys.astype(np.int64))

    def terms(self, before: State, after: State) -> NDArray[np.float64]:
        return _terms(before, after)

    def deadwood(self, state: State) -> NDArray[np.int64]:
        """Games × seats: the least deadwood of each hand, counting 11 cards by their best 10."""
        return _deadwoods(state)

    def describe(self, state: State) -> str:
        row = state[0].tolist()
        lines = [
            f"seat {seat}: {names(row[HAND + seat])} (deadwood {points}; "
            f"picked up: {names(row[KNOWN + seat])})"
            for seat, points in enumerate(self.deadwood(state)[0])
        ]
        lines.append(
            f"top discard: {names(row[TOP])}; other discards: {names(row[PILE] ^ row[TOP])}; "
            f"{row[STOCK].bit_count()} cards in the stock"
        )
        if row[ENDING]:
            how = "went gin" if row[ENDING] == GIN else "knocked"
            lines.append("dead hand" if row[WINNER] == NOBODY else f"seat {row[WINNER]} {how}")
        return "\n".join(lines)

    def in_words(self, state: State) -> str:
        row = state[0].tolist()
        seat = row[SEAT]
        return (
            f"Your hand: {names(row[HAND + seat])} (deadwood {deadwood(row[HAND + seat])}).\n"
            f"Top discard: {names(row[TOP])}. Other discards: {names(row[PILE] ^ row[TOP])}.\n"
            f"The opponent picked up and still holds: {names(row[KNOWN + 1 - seat])}.\n"
            f"Cards in the stock: {row[STOCK].bit_count()}."
        )


@compiled
def _start(keys: NDArray[np.int64]) -> State:
    state = np.empty((len(keys), rules.WIDTH), np.int64)
    for game in range(len(keys)):
        rules.deal(state[game], keys[game])
    return state


@compiled
def _mark(flags: NDArray[Any], game: int, first: int, mask: int) -> None:
    while mask:
        flags[game, first + lowest(mask)] = 1
        mask &= mask - 1


@compiled
def _legal(state: State) -> NDArray[np.bool_]:
    legal = np.zeros((len(state), rules.N_ACTIONS), np.bool_)
    for game in range(len(state)):
        plain, knocks = rules.moves(state[game])
        _mark(legal, game, 0, plain)
        _mark(legal, game, KNOCK, knocks)
    return legal


@compiled
def _observe(state: State) -> NDArray[np.float32]:
    planes = np.zeros((len(state), 4 * 52), np.float32)
    for game in range(len(state)):
        row = state[game]
        _mark(planes, game, 0, row[HAND + row[SEAT]])
        _mark(planes, game, 52, row[TOP])
        _mark(planes, game, 104, row[PILE] ^ row[TOP])
        _mark(planes, game, 156, row[KNOWN + 1 - row[SEAT]])
    return planes.reshape(len(state), 4, 52)


@compiled
def _step(state: State, actions: NDArray[np.int64]) -> State:
    for game in range(len(state)):
        rules.advance(state[game], actions[game])
    return state


@compiled
def _payoffs(state: State) -> NDArray[np.float64]:
    payoffs = np.empty((len(state), 2))
    for game, seat in np.ndindex(payoffs.shape):
        payoffs[game, seat] = rules.payoff(state[game], seat)
    return payoffs


@compiled
def _conceal(state: State) -> State:
    for game in range(len(state)):
        rules.conceal(state[game])
    return state


@compiled
def _redeal(state: State, keys: NDArray[np.int64]) -> State:
    for game in range(len(state)):
        rules.redeal(state[game], keys[game])
    return state


@compiled
def _best_ten(hand: int) -> int:
    return best_discard(hand, hand)[1] if count(hand) > 10 else deadwood(hand)


@compiled
def _deadwoods(state: State) -> NDArray[np.int64]:
    points = np.empty((len(state), 2), np.int64)
    for game, seat in np.ndindex(points.shape):
        points[game, seat] = _best_ten(state[game, HAND + seat])
    return points


@compiled
def _terms(before: State, after: State) -> NDArray[np.float64]:
    terms = np.zeros((len(before), 2, 5))
    for game in range(len(before)):
        old, new, mover = before[game], after[game], before[game, SEAT]
        terms[game, mover, 4] = _best_ten(old[HAND + mover]) - _best_ten(new[HAND + mover])
        if new[PHASE] != rules.OVER:
            continue
        for seat in range(2):
            points = deadwood(new[HAND + seat])
            if new[WINNER] == seat:
                terms[game, seat, int(new[ENDING] == GIN)] = 1
                terms[game, seat, 2] = rules.KNOCK_LIMIT - points
            else:
                terms[game, seat, 3] = points
    return terms
