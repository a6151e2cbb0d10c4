"""CFR and CFR+ as trainers. They draw nothing, so every seed gives the same run."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from evalkit import CFRSolver, Checkpoint, Game, Run, Settings, Trainer
from evalkit_trainers.rewards import validate_tree_game
from evalkit_trainers.settings import Count


class CFRSettings(Settings):
    iterations: Count = 1_000
    checkpoint_every: Count = 100


class CFR(Trainer):
    """Counterfactual regret minimisation. A checkpoint's policy is the average policy."""

    version = 1
    settings = CFRSettings
    step_unit = "iterations"
    plus: ClassVar[bool] = False

    def objection(self, game: Game, settings: CFRSettings) -> str | None:
        return validate_tree_game(game)

    def seconds(self, game: Game, settings: CFRSettings) -> float:
        return settings.iterations * max(game.as_tree().tree.legal.size / 1152, 1) / 5_000

    def train(self, game: Game, runs: Sequence[Run], device: str) -> Iterator[Checkpoint]:
        for index, run in enumerate(runs):
            solver = CFRSolver(game, plus=self.plus)
            if run.state:
                solver.regrets, solver.weights = run.state["sums"].copy()
                solver.iterations = run.step
            for done, step in self.stretches(run):
                solver.iterate(step - done)
                sums = np.stack([solver.regrets, solver.weights])
                yield Checkpoint(index, step, solver.average_policy().stored(), {"sums": sums})


class CFRPlus(CFR):
    plus = True
