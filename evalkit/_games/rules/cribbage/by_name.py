"""Scores and throw values for cards as people write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from evalkit._errors import InputError
from evalkit._games.rules.cards import CARD_NAMES
from evalkit._games.rules.cribbage.game import sorted_names
from evalkit._games.rules.cribbage.scoring import show_points
from evalkit._games.rules.cribbage.throws import KEEPS, OUTCOMES, THROWS, throw_totals, throw_values

Cards = str | Iterable[str]

_SYMBOLS = str.maketrans("♠♥♦♣", "SHDC", "\ufe0f")


def cribbage_score(hand: Cards, starter: str, *, crib: bool = False) -> int:
    """The points of four cards and the starter in the show.

    Parameters
    ----------
    hand
        Four cards, as one text such as ``"5H 5D 5C JS"`` or as a list. ``10`` and ``T`` are the
        same, and so are ``♠`` and ``S``.
    starter
        The card that was cut.
    crib
        Whether the four are the crib, where a flush needs all five cards.

    Returns
    -------
    int
        From 0 to 29.

    Examples
    --------
    >>> evalkit.cribbage_score("5H 5D 5C JS", "5S")
    29
    """
    four, cut = _mask(hand, 4, "hand"), _mask(starter, 1, "starter")
    if four & cut:
        raise InputError(f"The starter {sorted_names(cut)[0]} is in the hand too.")
    return show_points(four, cut, bool(crib))


def cribbage_throws(hand: Cards, *, dealer: bool) -> pd.DataFrame:
    """The 15 throws of six cards, best first, with their exact expected points.

    The starter and the opponent's throw are any three of the 46 unseen cards, all equally likely.

    Parameters
    ----------
    hand
        Six cards, written as for `cribbage_score`.
    dealer
        Whether the crib is the player's own.

    Returns
    -------
    pandas.DataFrame
        The index is the action's number. ``throw`` and ``keep`` are cards, and ``hand`` and
        ``crib`` their expected points. ``value`` is ``hand`` plus ``crib`` for the dealer, and
        ``hand`` minus ``crib`` for the other. ``loss`` is its distance from the best.

    Examples
    --------
    >>> evalkit.cribbage_throws("5H 5D 6C 7S KH KD", dealer=True).iloc[0]["throw"]
    '6C 7S'
    """
    six = np.array([_mask(hand, 6, "hand")])
    names, (kept, crib) = np.array(sorted_names(int(six[0]))), throw_totals(six)[:, 0] / OUTCOMES
    values = throw_values(six, np.array([bool(dealer)]))[0]
    table = pd.DataFrame(
        {
            "throw": [" ".join(cards) for cards in names[THROWS]],
            "keep": [" ".join(cards) for cards in names[KEEPS]],
            "hand": kept,
            "crib": crib,
            "value": values,
            "loss": values.max() - values,
        }
    )
    return table.rename_axis("action").sort_values("loss", kind="stable")


def _mask(cards: Cards, size: int, what: str) -> int:
    is_list = isinstance(cards, Iterable) and not isinstance(cards, str)
    text = " ".join(map(str, cards)) if is_list else str(cards)
    mask = 0
    for word in re.findall(r"[^\s,;]+", text):
        name = word.upper().translate(_SYMBOLS).replace("10", "T")
        if name not in CARD_NAMES:
            raise InputError(f'"{word}" is not a card. Write a rank and a suit, like AS, 7D or TH.')
        if mask >> CARD_NAMES.index(name) & 1:
            raise InputError(f"The {what} has {name} twice.")
        mask |= 1 << CARD_NAMES.index(name)
    if mask.bit_count() != size:
        raise InputError(f'The {what} "{text}" has {mask.bit_count()} cards, and needs {size}.')
    return mask
