"""Measures from games against a fixed opponent. Their raw rows are game-log rows."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._games.arena.log.format import Match, count_actions, split_actions
from evalkit._games.arena.log.match import MatchLength, play_match
from evalkit._games.arena.play.twins import apart_from
from evalkit._games.measures.measure import Measure, Occasion
from evalkit._games.rules.game import Game
from evalkit._games.rules.single import has_chance


class MatchSettings(MatchLength):
    #: A built-in player, or one that the plan defines.
    opponent: str


class PlayedMeasure(Measure):
    """A measure whose raw rows are those of a game log."""

    def faults(self, rows: pa.Table) -> int:
        return len(rows) - rows["faults"].null_count


class MatchMeasure(PlayedMeasure):
    """The mean of one number a game, over deals played from both seats against an opponent.

    A subclass defines `units` and `by_game`. The policy being measured is player a in the rows.

    Attributes
    ----------
    settings : type
        Has ``opponent``, ``games``, ``on_fault`` and ``move_seconds``.

    Examples
    --------
    >>> from functools import partial
    >>> class Wins(evalkit.MatchMeasure):
    ...     def units(self, game):
    ...         return "share of games"
    ...     def by_game(self, rows, game):
    ...         return (rows["outcome"].to_numpy() == 1).astype(float)
    >>> game, measure = evalkit.get_game("leduc"), Wins()
    >>> player = partial(evalkit.load_player, game)
    >>> occasion = evalkit.Occasion(game, player("always-raise"), 7, "score", 0, "a", "", player)
    >>> settings = Wins.settings(opponent="random", games=100)
    >>> measure.reduce(measure.collect(occasion, settings), game, settings)
    0.77
    """

    version = 1
    settings = MatchSettings
    source = "games"

    @abstractmethod
    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.floating]:
        """The number for each game.

        Parameters
        ----------
        rows
            Rows of a game log, with the columns of `game_log_schema`.
        game
            The game.

        Returns
        -------
        ndarray of float
            One value for each row.
        """

    def collect(self, occasion: Occasion, settings: MatchSettings) -> pa.Table:
        game, deals = occasion.game, settings.games // 2
        opponent = occasion.player(settings.opponent)
        opponent = apart_from(occasion.policy, opponent, game, settings.opponent, settings)
        players = occasion.policy, opponent
        step = max(game.batch_size // 2, 1)
        matches = (
            Match(
                study=occasion.study,
                game=game.name,
                seed=occasion.seed,
                purpose=occasion.purpose,
                a=occasion.arm,
                b=settings.opponent,
                first=first,
                deals=min(step, deals - first),
            )
            for first in range(0, deals, step)
        )
        tables = [play_match(match, game, players, settings)[0] for match in matches]
        rows = pa.concat_tables(tables).combine_chunks()
        # Games that only repeat the first deal's are no further evidence, and so are not kept.
        return rows.slice(0, 2) if _repeats_first_deal(rows) and not has_chance(game) else rows

    def reduce(self, rows: pa.Table, game: Game, settings: Any) -> float:
        return float(self.by_game(rows, game).mean()) if len(rows) else float("nan")

    def by_deal(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        _, deal = np.unique(rows["deal"].to_numpy(), return_inverse=True)
        return np.bincount(deal, self.by_game(rows, game)) / np.bincount(deal)


def _repeats_first_deal(rows: pa.Table) -> bool:
    games = split_actions(rows["actions"])[1], rows["payoff_a"].to_numpy()
    return all((column.reshape(-1, 2) == column[:2]).all() for column in games)


class WinRate(MatchMeasure):
    """The share of games won. A draw is not a win."""

    is_share = True
    better = "higher"
    limits = (0.0, 1.0)

    def units(self, game: Game) -> str:
        return "share of games"

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        return (rows["outcome"].to_numpy() == 1).astype(np.float64)


class Payoff(MatchMeasure):
    """The mean payoff of a game."""

    better = "higher"

    def units(self, game: Game) -> str:
        return f"{game.units} a game"

    def bounds(self, game: Game, settings: Any) -> tuple[float, float] | None:
        return game.payoff_range if np.isfinite(game.payoff_range).all() else None

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        return rows["payoff_a"].to_numpy()


class GameLength(MatchMeasure):
    """The mean number of moves in a game, both players' together."""

    def units(self, game: Game) -> str:
        return "moves a game"

    def by_game(self, rows: pa.Table, game: Game) -> NDArray[np.float64]:
        lists, which = split_actions(rows["actions"])
        return count_actions(lists)[which].astype(np.float64)
