"""One player's finished games in the order played, whichever log they came from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._games.arena.log.format import decode_actions
from evalkit._games.rules.game import Game, State


@dataclass(frozen=True, eq=False)
class Games:
    """One player's finished games, in the order played."""

    start: State
    #: Games × moves of both seats, all legal, padded with `NO_MOVE`.
    actions: NDArray[np.int32]
    #: The player's seat in each game.
    seat: NDArray[np.int8]
    #: 1 where the player won, 0 for a draw, −1 for a loss.
    outcome: NDArray[np.int8]
    #: The number by which the log refers to each game.
    numbers: NDArray[np.int64]

    @classmethod
    def of_rows(cls, game: Game, rows: pa.Table, is_b: bool = False) -> "Games":
        """Build the games from a game log's rows, from the side of player a, or of b if `is_b`."""
        return cls(
            start=game.start(rows["deal_key"].to_numpy()),
            actions=decode_actions(game, rows["actions"]),
            seat=rows["seat_a"].to_numpy() ^ is_b,
            outcome=rows["outcome"].to_numpy() * (-1 if is_b else 1),
            numbers=np.arange(1, len(rows) + 1),
        )

    def __len__(self) -> int:
        return len(self.seat)


@dataclass(frozen=True, eq=False)
class History:
    """One player's games against one opponent.

    The histories of one group against one opponent form a sample, whose unit is the player.
    """

    group: str
    opponent: str
    player: str
    games: Games
