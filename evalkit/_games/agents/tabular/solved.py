"""The player "cfr": an approximate equilibrium, solved when it is first needed."""

from functools import cache

from pydantic import Field

from evalkit._errors import InputError
from evalkit._games.agents.policy import BuiltInPlayer
from evalkit._games.agents.tabular.cfr import solve
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.rules.game import Game
from evalkit._settings import Settings

_solve = cache(solve)


class SolvedSettings(Settings):
    iterations: int = Field(default=1000, ge=1, le=10**6)
    #: CFR+, or plain CFR.
    plus: bool = True


class Solved(TablePolicy, BuiltInPlayer):
    """The average policy of `solve`."""

    version = 1
    settings = SolvedSettings

    def __init__(self, game: Game, settings: SolvedSettings) -> None:
        solved = _solve(game, iterations=settings.iterations, plus=settings.plus)
        super().__init__(game, solved.table)

    @classmethod
    def validate(cls, game: Game, settings: SolvedSettings) -> str | None:
        try:
            game.as_tree()
        except InputError:
            return 'it needs the whole tree of a small game, like "leduc" or "openspiel:kuhn_poker"'
        return None
