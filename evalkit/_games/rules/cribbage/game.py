"""Cribbage as batches of rows. The three games share one layout, so a player of the throw or of
the pegging can be handed a position of the full game."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from evalkit._games.rules.cards import CARD_NAMES, RANKS
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.observations import (
    PEGGING_SIZE,
    THROW_SIZE,
    mark_pegging,
    mark_throws,
)
from evalkit._games.rules.cribbage.rules import (
    CRIBBED,
    HEELS,
    PEGGED,
    PHASE,
    PLAY,
    SCORE,
    SEAT,
    SHOWN,
)
from evalkit._games.rules.cribbage.throws import card_at, pack_hand, points_in_hand, throw_values
from evalkit._games.rules.game import NOBODY, MoveValues, Redealable, Rewarding, State, Valued
from evalkit._random import Keys

_PLACES = ("1st", "2nd", "3rd", "4th", "5th", "6th")
_THROW_NAMES = tuple(f"throw {a}+{b}" for a, b in combinations(_PLACES, 2))
_PLAY_NAMES = tuple(f"play {place}" for place in _PLACES[:4])

#: A bound on a seat's pegging in a hand: four cards, each of at most 12 + 2 + 1 points.
_MOST_PEGGED = 60.0


def by_seat(state: State, column: int) -> NDArray[np.int64]:
    """Return the two columns that start at `column`, as an array of games × seats."""
    return state[:, column : column + 2]


def dealers(state: State) -> NDArray[np.int64]:
    return 1 - state[:, rules.DEAL] % 2


def values_of_throws(state: State) -> NDArray[np.float64]:
    """Return the expected points of the 15 throws for the seat to move in each game.

    The state may be concealed.
    """
    return throw_values(_own_hand(state), state[:, SEAT] == dealers(state))


def _own_hand(state: State) -> NDArray[np.int64]:
    return state[np.arange(len(state)), rules.HAND + state[:, SEAT]]


class CribbageRules(Redealable, Rewarding):
    """The base class of the three cribbage games.

    `conceal` keeps what the seat has seen of the current hand, and the points so far.
    """

    version = 1
    units = "points"
    #: The first four are the seat's points less the opponent's; the last two are its own alone.
    reward_terms = ("pegging", "hand", "crib", "heels", "own_pegging", "own_hand")
    #: The game ends after this phase of the first hand.
    last_phase: int

    def start(self, deals: Keys) -> State:
        state = np.zeros((len(deals), rules.WIDTH), np.int64)
        state[:, rules.KEY] = deals.astype(np.int64)
        rules.start(state)
        return state

    def to_move(self, state: State) -> NDArray[np.int8]:
        return state[:, SEAT].astype(np.int8)

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        state = state.copy()
        rules.advance(state, np.ascontiguousarray(actions, np.int64), self.last_phase)
        return state

    def conceal(self, state: State) -> State:
        known = state.copy()
        rules.conceal(known)
        return known

    def redeal(self, known: State, keys: Keys) -> State:
        state = self.conceal(known)
        state[:, rules.KEY] = keys.astype(np.int64)
        rules.redeal(state)
        return state

    def terms(self, before: State, after: State) -> NDArray[np.float64]:
        scored = (after[:, PEGGED:SCORE] - before[:, PEGGED:SCORE]).reshape(-1, 4, 2)
        both = np.concatenate([scored - scored[:, :, ::-1], scored[:, :2]], axis=1)
        return both.transpose(0, 2, 1).astype(np.float64)

    def phase(self, state: State) -> NDArray[np.int64]:
        return 2 * state[:, rules.DEAL] + (state[:, PHASE] != rules.THROWING)

    def describe(self, state: State) -> str:
        row = state[0].tolist()
        lines = [
            f"seat {seat}{' (deals)' if seat == dealers(state)[0] else ''}: "
            f"{row[SCORE + seat]} points; holds {_names(row[rules.HAND + seat])}; "
            f"threw {_names(row[rules.THROWN + seat])}; played {_names(row[rules.PLAYED + seat])}"
            for seat in range(2)
        ]
        if row[rules.STARTER]:
            pile = "".join(f" {RANKS[int(n, 16) - 1]}" for n in f"{row[rules.PILE]:x}".strip("0"))
            lines.append(f"starter {_names(row[rules.STARTER])}; count {row[rules.COUNT]}:{pile}")
        return "\n".join(line.rstrip(":") for line in lines)


class WithThrows(CribbageRules, Valued):
    """A cribbage game that includes the throw to the crib.

    Throws have exact values. Pegging moves have none, so move-level measures skip them.
    """

    trap_margin = 1.0
    value_units = "points"

    def move_values(self, known: State, depth: int) -> MoveValues:
        values = np.full((len(known), self.n_actions), np.nan)
        throws = known[:, PHASE] == rules.THROWING
        values[throws, :PLAY] = values_of_throws(known[throws])
        return MoveValues(values, np.zeros(len(known), np.int64))

    def greedy(self, known: State) -> NDArray[np.int64]:
        """Keeps the four cards that score most as they are, and pegs the most at once."""
        throws, actions = known[:, PHASE] == rules.THROWING, np.empty(len(known), np.int64)
        actions[throws] = points_in_hand(_own_hand(known[throws])).argmax(axis=1)
        actions[~throws] = PLAY + rules.best_play(rules.play_points(known[~throws]))
        return actions


def sorted_names(cards: int) -> list[str]:
    """Return the names of a mask's cards, in the order by which throw actions refer to them."""
    return [CARD_NAMES[card_at(pack_hand(cards), place)] for place in range(cards.bit_count())]


def _names(cards: int) -> str:
    return " ".join(sorted_names(cards)) or "none"


class Cribbage(WithThrows):
    """The full game, played to 121 points. A win pays 1 and a loss −1.

    The observation is that of `Throwing`, that of `Pegging` (one of the two is all zeros), and the
    seat's and the opponent's scores as shares of 121.
    """

    name = "cribbage"
    units = "net wins"
    action_names = _THROW_NAMES + _PLAY_NAMES
    observation_shape = (THROW_SIZE + PEGGING_SIZE + 2,)
    payoff_range = (-1.0, 1.0)
    last_phase = rules.NEVER

    def legal(self, state: State) -> NDArray[np.bool_]:
        legal = np.empty((len(state), rules.N_ACTIONS), np.bool_)
        legal[:, :PLAY] = state[:, PHASE, None] == rules.THROWING
        legal[:, PLAY:] = rules.play_points(state) >= 0
        return legal

    def observe(self, state: State) -> NDArray[np.float32]:
        seen = np.zeros((len(state), *self.observation_shape), np.float32)
        mark_throws(state, seen, 0)
        mark_pegging(state, seen, THROW_SIZE)
        scores = by_seat(state, SCORE) / rules.GOAL
        seen[:, -2:] = np.where(state[:, SEAT, None] == 0, scores, scores[:, ::-1])
        return seen

    def payoffs(self, state: State) -> NDArray[np.float64]:
        return np.where(by_seat(state, SCORE) >= rules.GOAL, 1.0, -1.0)


class Throwing(WithThrows):
    """One hand, in which each seat only throws, and both then peg greedily.

    A seat is paid its pegging and its hand, plus the crib if it deals and less the crib if not.
    Whoever scores more, his heels apart, wins. A forfeit pays the ends of `payoff_range`, which no
    real hand exceeds.
    """

    name = "cribbage-throw"
    action_names = _THROW_NAMES
    observation_shape = (THROW_SIZE,)
    payoff_range = (-29.0, _MOST_PEGGED + 2 * 29)
    zero_sum = False
    last_phase = rules.CRIB_SHOW

    def legal(self, state: State) -> NDArray[np.bool_]:
        return np.ones((len(state), PLAY), np.bool_)

    def observe(self, state: State) -> NDArray[np.float32]:
        seen = np.zeros((len(state), THROW_SIZE), np.float32)
        mark_throws(state, seen, 0)
        return seen

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        state = super().step(state, actions)
        pegging = state[is_cut := state[:, PHASE] == rules.PEGGING]
        for _ in range(8):
            plays = PLAY + rules.best_play(rules.play_points(pegging))
            rules.advance(pegging, plays, self.last_phase)
        state[is_cut] = pegging
        return state

    def payoffs(self, state: State) -> NDArray[np.float64]:
        crib = by_seat(state, CRIBBED)
        own = by_seat(state, PEGGED) + by_seat(state, SHOWN)
        return (own + crib - crib[:, ::-1]).astype(np.float64)

    def winner(self, state: State) -> NDArray[np.int8]:
        first, second = (by_seat(state, SCORE) - by_seat(state, HEELS)).T
        return np.where(first == second, NOBODY, first < second).astype(np.int8)


class Pegging(CribbageRules):
    """The pegging of one hand, after the best throws. A seat is paid its lead in points pegged."""

    name = "cribbage-pegging"
    action_names = _PLAY_NAMES
    observation_shape = (PEGGING_SIZE,)
    payoff_range = (-_MOST_PEGGED, _MOST_PEGGED)
    last_phase = rules.PEGGING

    def start(self, deals: Keys) -> State:
        state = super().start(deals)
        for _ in range(2):
            state = super().step(state, values_of_throws(state).argmax(axis=1))
        return state

    def legal(self, state: State) -> NDArray[np.bool_]:
        return rules.play_points(state) >= 0

    def observe(self, state: State) -> NDArray[np.float32]:
        seen = np.zeros((len(state), PEGGING_SIZE), np.float32)
        mark_pegging(state, seen, 0)
        return seen

    def step(self, state: State, actions: NDArray[np.integer]) -> State:
        return super().step(state, PLAY + np.asarray(actions))

    def payoffs(self, state: State) -> NDArray[np.float64]:
        pegged = by_seat(state, PEGGED)
        return (pegged - pegged[:, ::-1]).astype(np.float64)
