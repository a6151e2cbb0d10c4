"""CFR and CFR+ as trainers. They draw nothing, so every seed gives the same run."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from evalkit._agents.tabular.table import TablePolicy, tree_game
from evalkit._agents.trainer import Checkpoint, Run, Trainer
from evalkit._games.cfr import iterate
from evalkit._games.game import Game
from evalkit._games.sequence_form import sequence_form
from evalkit._settings import Settings
from evalkit_trainers.rewards import tree_objection
from evalkit_trainers.settings import Count


class CFRSettings(Settings):
    iterations: Count = 1_000
    checkpoint_every: Count = 100


class CFR(Trainer):
    """A checkpoint's policy is the average policy."""

    version = 1
    settings = CFRSettings
    step_unit = "iterations"
    plus: ClassVar[bool] = False

    def objection(self, game: Game, settings: CFRSettings) -> str | None:
        return tree_objection(game)

    def seconds(self, game: Game, settings: CFRSettings) -> float:
        return settings.iterations / 5_000

    def train(self, game: Game, runs: Sequence[Run], device: str) -> Iterator[Checkpoint]:
        game = tree_game(game)
        form = sequence_form(game.tree)
        for index, run in enumerate(runs):
            # The regrets, and the weights of the average policy.
            sums = (
                np.array(run.state["sums"]) if run.state else np.zeros((2, *game.tree.legal.shape))
            )
            for done, step in self.stretches(run):
                iterate(form, sums[0], sums[1], range(done + 1, step + 1), plus=self.plus)
                policy = TablePolicy(game, form.proportional(sums[1]))
                yield Checkpoint(index, step, policy.stored(), {"sums": sums})


class CFRPlus(CFR):
    plus = True
