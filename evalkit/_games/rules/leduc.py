"""Leduc Hold'em, by RLCard's rules and by the textbook's.

Six cards: J, Q and K in two suits. Each seat gets one, and one goes on the board after the first
of two rounds. A pair with the board wins, else the higher card. Suits never matter, so positions
hold ranks alone. Both games have RLCard's actions and observation: the same agents play either.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit._games.rules.cfr import average_policy
from evalkit._games.rules.game import NOBODY, MoveValues, State, Valued
from evalkit._games.rules.sequence_form import sequence_form
from evalkit._games.rules.tree import PubliclyObserved, RLCardTabular

ACTIONS = ("call", "raise", "fold", "check")
CALL, RAISE, FOLD, CHECK = range(4)
RANKS, SUITS = "JQK", "SH"
#: In chips, by round.
RAISE_SIZES = (2, 4)
RAISES_A_ROUND = 2
#: The actions as they are written in the name of an information set.
LETTERS = "crfk"


class Rules(NamedTuple):
    forced_bets: tuple[int, int]
    may_always_fold: bool
    #: If false, the second round is opened by the seat that did not close the first.
    seat_0_opens: bool
    chips_a_unit: int


class Hand(NamedTuple):
    """One game in progress."""

    rules: Rules
    #: The card ranks of seat 0, seat 1 and the board.
    ranks: tuple[int, ...]
    chips: tuple[int, ...]
    seat: int = 0
    #: The betting round, 0 or 1. It is 2 at the showdown.
    round: int = 0
    #: Each decision so far as (round, seat, action).
    history: tuple[tuple[int, int, int], ...] = ()

    def legal(self) -> list[int]:
        behind = self.chips[self.seat] < max(self.chips)
        allowed = {
            CALL: behind,
            RAISE: self._actions(self.round).count(RAISE) < RAISES_A_ROUND,
            FOLD: behind or self.rules.may_always_fold,
            CHECK: not behind,
        }
        return [action for action, is_legal in allowed.items() if is_legal]

    def after(self, action: int) -> "Hand":
        hand = self._replace(history=(*self.history, (self.round, self.seat, action)))
        if action == FOLD:
            return hand._replace(seat=NOBODY)
        chips = list(self.chips)
        chips[self.seat] = max(chips) + (RAISE_SIZES[self.round] if action == RAISE else 0)
        hand = hand._replace(chips=tuple(chips), seat=1 - self.seat)
        if action == RAISE or not self._actions(self.round):
            return hand
        if self.round == 1:
            return hand._replace(round=2, seat=NOBODY)
        return hand._replace(round=1, seat=0 if self.rules.seat_0_opens else hand.seat)

    def moves(self) -> dict[int, "Hand"]:
        return {action: self.after(action) for action in self.legal()}

    def showdown(self) -> int:
        """1 if seat 0 holds the better hand, -1 if seat 1 does, 0 if they split."""
        first, second = ((rank == self.ranks[2], rank) for rank in self.ranks[:2])
        return (first > second) - (first < second)

    def lead(self) -> int:
        """Return 1 if the seat to move holds the better hand, −1 if the worse, and 0 for a
        split."""
        return self.showdown() * (1 - 2 * self.seat)

    def payoffs(self) -> tuple[float, float]:
        _, seat, action = self.history[-1]
        sign = (1 if seat == 1 else -1) if action == FOLD else self.showdown()
        won = sign * self.chips[1 if sign > 0 else 0]
        return won / self.rules.chips_a_unit, -won / self.rules.chips_a_unit

    def known(self) -> str:
        """Name the information set of the seat to move.

        ``K:rc/Q:r`` is a king, a raise and a call, then a queen on the board and a raise.
        """
        cards = (self.ranks[self.seat], self.ranks[2])
        return "/".join(
            f"{RANKS[cards[round_]]}:{''.join(LETTERS[a] for a in self._actions(round_))}"
            for round_ in range(self.round + 1)
        )

    def observation(self) -> NDArray[np.float32]:
        """One-hot: own rank (3), the board's (3), own chips (15), the opponent's (15)."""
        observation = np.zeros(36, dtype=np.float32)
        observation[self.ranks[self.seat]] = 1
        observation[3 + self.ranks[2]] = self.round > 0
        observation[6 + self.chips[self.seat]] = 1
        observation[21 + self.chips[1 - self.seat]] = 1
        return observation

    def information_state(self) -> NDArray[np.float32]:
        """One-hot: the seat (2), own rank (3), the board's (3), and for each of a round's four
        moves whether it was a raise (2 × 4 × 2). These are OpenSpiel's numbers, less the suits."""
        state = np.zeros(24, dtype=np.float32)
        state[self.seat] = 1
        state[2:8] = self.observation()[:6]
        for round_ in (0, 1):
            for move, action in enumerate(self._actions(round_)):
                state[8 + 8 * round_ + 2 * move + (action == RAISE)] = 1
        return state

    def __str__(self) -> str:
        first, second, board = (RANKS[rank] for rank in self.ranks)
        return (
            f"seat 0 holds {first} and has bet {self.chips[0]}; "
            f"seat 1 holds {second} and has bet {self.chips[1]}; "
            f"the board is {board}{'' if self.round else ' (face down)'}"
        )

    def _actions(self, round_: int) -> list[int]:
        return [action for when, _, action in self.history if when == round_]


class _LazyPotentials(Mapping[str, NDArray[np.float64]]):
    """Potentials by name. Each is computed on lookup, because one of them solves the game."""

    def __init__(self, **functions: Callable[[], NDArray[np.float64]]) -> None:
        self._functions = functions

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self._functions[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


class Leduc(PubliclyObserved, RLCardTabular, Valued):
    """RLCard's ``leduc-holdem``. Seat 0 is the small blind, which RLCard gives out by a coin."""

    name = "leduc"
    version = 1
    units = "big blinds"
    action_names = ACTIONS
    observation_shape = (36,)
    payoff_range = (-7.0, 7.0)
    seats_drawn = True
    trap_margin = 0.25
    rules = Rules(forced_bets=(1, 2), may_always_fold=True, seat_0_opens=False, chips_a_unit=2)
    rules_in_words = (
        "This is poker with six cards: two each of J, Q and K. Each player holds one. There are "
        "two rounds of betting, and one board card is shown before the second. A raise is 2 chips "
        "in the first round and 4 in the second, with at most two raises a round. A pair with the "
        "board wins the pot, otherwise the higher card. Win as many chips as you can."
    )

    def deals(self) -> list[Any]:
        deck = [rank for rank in range(len(RANKS)) for _ in SUITS]
        return [Hand(self.rules, ranks, self.rules.forced_bets) for ranks in permutations(deck, 3)]

    def information_states(self) -> NDArray[np.float32]:
        return self._information_states

    def potentials(self) -> Mapping[str, NDArray[np.float64]]:
        """Return the potentials ``showdown`` and ``cfr``, each computed when it is looked up.

        ``showdown`` is what the seat to move would win on average if the cards were shown now, for
        the chips that it has bet, against any card that it has not seen. ``cfr`` is what it can
        expect if both seats play by 1,000 iterations of CFR+.
        """
        return _LazyPotentials(showdown=self._showdown_potential, cfr=self._cfr_potential)

    def _showdown_potential(self) -> NDArray[np.float64]:
        won = self._by_infoset(lambda hand: hand.lead() * hand.chips[hand.seat])
        return won / self.rules.chips_a_unit

    def _cfr_potential(self) -> NDArray[np.float64]:
        return sequence_form(self.tree).state_values(self._solved)

    @cached_property
    def _information_states(self) -> NDArray[np.float32]:
        table = np.stack([self.tree.positions[at].information_state() for at in self.tree.example])
        table.flags.writeable = False  # Every network of this game shares it.
        return table

    def move_values(self, known: State, depth: int) -> MoveValues:
        """Expected payoffs against 1,000 iterations of CFR+, with best play afterwards."""
        return MoveValues(self._action_values[known], np.zeros(len(known), np.int64))

    def greedy(self, known: State) -> NDArray[np.intp]:
        """Return the action that pays most against any unseen card, if the opponent only calls."""
        return self._greedy[known]

    @cached_property
    def _solved(self) -> NDArray[np.float64]:
        return average_policy(sequence_form(self.tree), 1000, plus=True)

    @cached_property
    def _action_values(self) -> NDArray[np.float64]:
        return sequence_form(self.tree).action_values(self._solved)

    @cached_property
    def _greedy(self) -> NDArray[np.intp]:
        def payoff(action: int, hand: Hand) -> int:
            if action == FOLD:
                return -hand.chips[hand.seat]
            return hand.lead() * (max(hand.chips) + RAISE_SIZES[hand.round] * (action == RAISE))

        order = np.array([CHECK, CALL, RAISE, FOLD])  # Ties go to the first.
        payoffs = np.column_stack([self._by_infoset(partial(payoff, action)) for action in order])
        return order[np.where(self.tree.legal[:, order], payoffs, -np.inf).argmax(axis=1)]

    def _by_infoset(self, number: Callable[[Hand], int]) -> NDArray[np.float64]:
        """Average `number(hand)` over the deals that each information set leaves possible."""
        tree = self.tree
        nodes = np.flatnonzero(tree.infoset >= 0)
        numbers = np.array([number(tree.positions[node]) for node in nodes.tolist()])
        infosets, deals = tree.infoset[nodes], tree.deals[nodes]
        return np.bincount(infosets, deals * numbers) / np.bincount(infosets, deals)

    def in_words(self, state: State) -> str:
        hand: Hand = self.tree.positions[state[0]]
        moves = [
            f"{'you' if seat == hand.seat else 'opponent'} {ACTIONS[action]} (round {round_ + 1})"
            for round_, seat, action in hand.history
        ]
        return (
            f"Round {hand.round + 1}. Your card: {RANKS[hand.ranks[hand.seat]]}. "
            f"Board card: {RANKS[hand.ranks[2]] if hand.round else 'not yet shown'}.\n"
            f"Chips bet: you {hand.chips[hand.seat]}, opponent {hand.chips[1 - hand.seat]}.\n"
            f"Moves so far: {', '.join(moves) or 'none'}."
        )

    def public_state(self, position: Hand, shown: tuple[int, ...]) -> Hashable:
        board = position.ranks[2] if position.round else None
        return position.history, board, *(position.ranks[seat] for seat in shown)

    def rlcard_variants(self, infoset: int, player: int) -> list[dict[str, Any]]:
        """Return RLCard's state for this information set, once for each choice of suits."""
        hand: Hand = self.tree.positions[self.tree.example[infoset]]
        own, board = ([suit + RANKS[hand.ranks[at]] for suit in SUITS] for at in (hand.seat, 2))
        boards: list[str | None] = [*board] if hand.round else [None]
        # RLCard's number for each seat; read the other way, the seat of each number.
        ids = (0, 1) if player == hand.seat else (1, 0)
        return [
            {
                "legal_actions": OrderedDict.fromkeys(hand.legal()),
                "obs": hand.observation().astype(np.float64),
                "raw_obs": {
                    "hand": card,
                    "public_card": public,
                    "all_chips": [hand.chips[seat] for seat in ids],
                    "my_chips": hand.chips[hand.seat],
                    "legal_actions": [ACTIONS[action] for action in hand.legal()],
                    "current_player": player,
                },
                "raw_legal_actions": [ACTIONS[action] for action in hand.legal()],
                "action_record": [(ids[seat], ACTIONS[action]) for _, seat, action in hand.history],
            }
            for card in own
            for public in boards
            if public != card
        ]


class TextbookLeduc(Leduc):
    """The game of Southey et al. (2005), and OpenSpiel's ``leduc_poker``."""

    name = "leduc-textbook"
    units = "chips"
    payoff_range = (-13.0, 13.0)
    seats_drawn = False
    trap_margin = 0.5
    rules = Rules(forced_bets=(1, 1), may_always_fold=False, seat_0_opens=True, chips_a_unit=1)
