"""Exact minimum deadwood, of cards as bit masks."""

from typing import Any

import numpy as np

from evalkit._games.compiled import compiled
from evalkit._games.rules.bits import count, lowest
from evalkit._games.rules.cards import POINTS

_SUIT = (1 << 13) - 1
_ACES = 1 | 1 << 13 | 1 << 26 | 1 << 39


def _outside_runs() -> Any:
    """For every holding in one suit, the points of the cards that are in no run."""
    held = np.arange(_SUIT + 1)
    starts = held & held >> 1 & held >> 2
    loose = held & ~(starts | starts << 1 | starts << 2)
    return ((loose[:, None] >> np.arange(13) & 1) @ POINTS[:13]).astype(np.int8)


_OUTSIDE_RUNS = _outside_runs()


@compiled
def _runs_only(hand: int) -> int:
    total = 0
    for suit in range(4):
        total += _OUTSIDE_RUNS[hand >> 13 * suit & _SUIT]
    return total


@compiled
def _ways(held: int) -> int:
    """Return how many choices `_as_set` has for the cards `held` of one rank."""
    return 1 if not held else 2 if count(held) == 3 else 6


@compiled
def _as_set(held: int, way: int) -> int:
    """Return the cards of one rank to meld as a set.

    `way` 0 melds none, 1 melds all, and from 2 on it melds all but the card in suit `way` − 2.
    """
    if way < 2:
        return held if way else 0
    return held & ~(_SUIT << 13 * (way - 2))


@compiled
def deadwood(hand: int) -> int:
    """The fewest points left outside disjoint melds, for up to 11 cards.

    Once the sets are chosen, taking every run is best. At most three ranks can make a set, so all
    choices of sets are tried.
    """
    s, h, d, c = hand & _SUIT, hand >> 13 & _SUIT, hand >> 26 & _SUIT, hand >> 39
    ranks = s & h & (d | c) | d & c & (s | h)
    if not ranks:
        return _runs_only(hand)
    first = hand & _ACES * (ranks & -ranks)
    ranks &= ranks - 1
    second = hand & _ACES * (ranks & -ranks)
    third = hand & _ACES * (ranks & ranks - 1)
    best = 1000
    for i in range(_ways(first)):
        for j in range(_ways(second)):
            for k in range(_ways(third)):
                sets = _as_set(first, i) | _as_set(second, j) | _as_set(third, k)
                best = min(best, _runs_only(hand ^ sets))
    return best


@compiled
def best_discard(hand: int, allowed: int) -> tuple[int, int]:
    """The card of `allowed` that leaves the least deadwood, and that deadwood.

    Ties go to the most points, then to the lowest card.
    """
    choice, least = 0, 1000
    while allowed:
        card = lowest(allowed)
        allowed &= allowed - 1
        left = deadwood(hand ^ 1 << card)
        if left < least or (left == least and POINTS[card] > POINTS[choice]):
            choice, least = card, left
    return choice, least
