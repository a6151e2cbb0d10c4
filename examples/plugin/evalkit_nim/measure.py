import numpy as np

import evalkit


class Blunders(evalkit.MoveMeasure):
    """The share of moves that are substantially worse than the best."""

    version, better = 1, "lower"

    def units(self, game: evalkit.Game) -> str:
        return "share of moves"

    def by_move(self, decisions: evalkit.Decisions) -> np.ndarray:
        return (decisions.best - decisions.value >= decisions.margin).astype(float)
