"""How Gin Rummy games against a fixed opponent ended. Each logged game is played again to see."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._games.arena.log.match import replay_rows
from evalkit._games.measures.matches import MatchMeasure
from evalkit._games.rules.game import Game
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.game import GinRummy


class GinRummyMeasure(MatchMeasure):
    def objection(self, game: Game, settings: Any) -> str | None:
        if isinstance(game, GinRummy):
            return None
        return f'This is a measure of "gin-rummy". In "{game.name}", use "win_rate" or "payoff".'


class GinRate(GinRummyMeasure):
    """The share of all games that the player won by gin."""

    is_share = True
    ending: ClassVar[int] = rules.GIN
    limits = (0.0, 1.0)

    def units(self, game: Game) -> str:
        return "share of games"

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        final = replay_rows(game, rows).final
        went_out = final[:, rules.WINNER] == rows["seat_a"].to_numpy()
        return (went_out & (final[:, rules.ENDING] == self.ending)).astype(np.float64)


class KnockRate(GinRate):
    """The share of all games that the player won by a knock."""

    ending = rules.KNOCK


class Deadwood(GinRummyMeasure):
    """The mean deadwood that the player holds when a game ends, won or not."""

    better = "lower"
    #: A forfeit can leave eleven cards in the hand, of ten points at most.
    limits = (0.0, 110.0)

    def units(self, game: Game) -> str:
        return "points of deadwood"

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        points = GinRummy().deadwood(replay_rows(game, rows).final)
        return points[np.arange(len(rows)), rows["seat_a"].to_numpy()].astype(np.float64)
