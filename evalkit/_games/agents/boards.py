"""Players of the board games: a search of adjustable strength, and a simulated learner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._games.agents.policy import BuiltInPlayer, Experience, View
from evalkit._games.agents.simple import random_actions
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.game import Game
from evalkit._random import derive, uniform
from evalkit._settings import Settings

NEEDS_A_BOARD = 'it needs a board game: "four-in-a-row", "othello6" or "circle-cat"'


class AlphaBetaSettings(Settings):
    #: The search depth in plies, which counts both seats' moves.
    depth: int = Field(default=4, ge=1)
    #: The share of moves that are made at random.
    mistakes: float = Field(default=0.0, ge=0, le=1)


class AlphaBeta(BuiltInPlayer):
    """Alpha-beta to a fixed depth. Moves that score alike are equally likely."""

    version = 1
    settings = AlphaBetaSettings

    def __init__(self, game: Any, settings: Any) -> None:
        self._board: Board = game
        self._settings, self._mistakes = settings, settings.mistakes

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        if not isinstance(game, Board):
            return NEEDS_A_BOARD
        deepest = game.depths[-1]
        return None if settings.depth <= deepest else f"its depth can be {deepest} at most"

    def act(self, view: View) -> NDArray[np.intp]:
        wanted = view.legal.copy()
        careful = uniform(derive(view.keys, 0)) >= self._mistakes
        scores = self._board.scores(view.known[careful], self._settings.depth)
        wanted[careful] = scores == scores.max(axis=1, keepdims=True)
        return random_actions(wanted, view.keys)


class SimulatedSettings(AlphaBetaSettings):
    depth: int = Field(default=2, ge=1)
    #: The share of random moves in its first game.
    mistakes: float = Field(default=0.9, ge=0, le=1)
    #: What the share of mistakes tends to.
    final_mistakes: float = Field(default=0.4, ge=0, le=1)
    #: The number of games in which the distance to `final_mistakes` halves.
    half_life: float = Field(default=10.0, gt=0)


class SimulatedLearner(AlphaBeta):
    """A search whose mistakes change by a schedule. It models no person, and learns nothing from
    what happens in a game: its use is to try measures on an improvement whose size is known."""

    settings = SimulatedSettings
    learns = True

    def learn(self, experience: Experience) -> None:
        final = self._settings.final_mistakes
        self._mistakes = final + (self._mistakes - final) * 0.5 ** (1 / self._settings.half_life)
