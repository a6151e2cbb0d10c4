"""Playing cards. A set of them is a bit mask, and card 13 × suit + rank is that bit."""

from collections.abc import Iterator

import numpy as np

RANKS, SUITS = "A23456789TJQK", "SHDC"
CARD_NAMES = [rank + suit for suit in SUITS for rank in RANKS]
DECK = (1 << 52) - 1
POINTS = np.minimum(np.arange(52) % 13 + 1, 10)


def members(cards: int) -> Iterator[int]:
    """The cards of a mask, lowest first."""
    return (card for card in range(52) if cards >> card & 1)


def names(cards: int) -> str:
    return " ".join(CARD_NAMES[card] for card in members(cards)) or "none"
