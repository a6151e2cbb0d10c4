"""The games by name."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from evalkit._games.rules.game import Game
from evalkit._registry import Registry

GAMES: Registry[Callable[..., Game]] = Registry(
    "game",
    "games",
    {
        "leduc": "evalkit._games.rules.leduc:Leduc",
        "leduc-textbook": "evalkit._games.rules.leduc:TextbookLeduc",
        "gin-rummy": "evalkit._games.rules.gin_rummy.game:GinRummy",
        "cribbage": "evalkit._games.rules.cribbage.game:Cribbage",
        "cribbage-throw": "evalkit._games.rules.cribbage.game:Throwing",
        "cribbage-pegging": "evalkit._games.rules.cribbage.game:Pegging",
        "four-in-a-row": "evalkit._games.rules.boards.four_in_a_row:FourInARow",
        "othello6": "evalkit._games.rules.boards.othello:Othello",
        "circle-cat": "evalkit._games.rules.boards.circle_cat:CircleCat",
        # A name that ends in a colon is a family: the rest of the name is its argument.
        "rlcard:": "evalkit._games.rules.adapters.rlcard:RLCardGame",
        "pettingzoo:": "evalkit._games.rules.adapters.pettingzoo:PettingZooGame",
        "openspiel:": "evalkit._games.rules.adapters.openspiel:OpenSpielGame",
    },
)


@cache
def get_game(name: str) -> Game:
    """The game of a name: built in, from a plug-in, or from another library.

    Parameters
    ----------
    name
        Such as ``"leduc"`` or ``"openspiel:tic_tac_toe"``.

    Returns
    -------
    Game
        The same object at each call. It holds rules, and no game in progress.

    Examples
    --------
    >>> evalkit.get_game("leduc").action_names
    ('call', 'raise', 'fold', 'check')
    """
    family, colon, member = name.partition(":")
    if colon and family + colon in GAMES:
        return GAMES[family + colon](member)
    return GAMES[name]()


def as_game(game: Any) -> Game:
    """Return `game` itself, or the game that a name or a ``pyspiel.Game`` stands for."""
    if isinstance(game, Game):
        return game
    pyspiel = sys.modules.get("pyspiel")
    if pyspiel and isinstance(game, pyspiel.Game):
        return get_game(f"openspiel:{str(game).removesuffix('()')}")
    return get_game(str(game))
