"""Playing cards. A set of them is a bit mask, and card 13 × suit + rank is that bit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

RANKS, SUITS = "A23456789TJQK", "SHDC"
CARD_NAMES = [rank + suit for suit in SUITS for rank in RANKS]
DECK = (1 << 52) - 1
POINTS = np.minimum(np.arange(52) % 13 + 1, 10)


def members(cards: int) -> Iterator[int]:
    """The cards of a mask, lowest first."""
    return (card for card in range(52) if cards >> card & 1)


def names(cards: int) -> str:
    return " ".join(CARD_NAMES[card] for card in members(cards)) or "none"


def _population(context: Any, cards: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


#: How many cards a mask holds. For compiled code only.
count: Callable[[int], int] = intrinsic(_population)


@njit(cache=True, nogil=True)
def lowest(cards: int) -> int:
    """The lowest card of a mask that is not empty."""
    return count((cards & -cards) - 1)


@njit(cache=True, nogil=True)
def pick(cards: int, key: int, counter: int) -> int:
    """One card of `cards` as a mask, all equally likely. It follows `evalkit._random.derive`."""
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    for _ in range(np.int64((z ^ z >> np.uint64(31)) >> np.uint64(20)) * count(cards) >> 44):
        cards &= cards - 1
    return cards & -cards
