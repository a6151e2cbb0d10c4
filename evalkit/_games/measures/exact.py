"""Measures of a checkpoint's whole table: exact, and always by the game's true payoffs."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit._errors import InputError
from evalkit._games.agents.tabular.exact import constant_sum, exploitability_of, nash_conv_of
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.measures.measure import Measure, Occasion
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.tree import TreeGame


class TableMeasure(Measure):
    """A measure that is computed exactly from the policy's table.

    Its raw rows are each agent's probability of each legal action in each information set, in the
    order of a table.
    """

    exact = True
    source = "best_response"

    @abstractmethod
    def of(self, game: TreeGame, tables: Floats) -> float:
        """Return the measure's value for one agent or a pair, given as `TablePolicy.tables`."""

    def objection(self, game: Game, settings: Any) -> str | None:
        try:
            game.as_tree()
        except InputError as error:
            return f'{error} Or measure "win_rate" or "payoff" against a fixed opponent.'
        return None

    def collect(self, occasion: Occasion, settings: Any) -> pa.Table:
        policy = tabulate(occasion.game, occasion.policy)
        return pa.table({"probability": policy.tables[:, policy.game.tree.legal].ravel()})

    def reduce(self, rows: pa.Table, game: Game, settings: Any) -> float:
        legal = game.as_tree().tree.legal
        played = rows["probability"].to_numpy().reshape(-1, legal.sum())
        tables = np.zeros((len(played), *legal.shape))
        tables[:, legal] = played
        return self.of(game.as_tree(), tables)


class Exploitability(TableMeasure):
    """The mean of the two seats' best-response values."""

    version = 1
    better = "lower"

    def units(self, game: Game) -> str:
        return f"{game.units} a game"

    def bounds(self, game: Game, settings: Any) -> tuple[float, float]:
        return 0.0, (game.payoff_range[1] - game.payoff_range[0]) / 2

    def objection(self, game: Game, settings: Any) -> str | None:
        try:
            constant_sum(game.as_tree())
        except InputError as error:
            return f'{error} Or measure "win_rate" or "payoff" against a fixed opponent.'
        return None

    def of(self, game: TreeGame, tables: Floats) -> float:
        return exploitability_of(game, tables)


class NashConv(Exploitability):
    """What the two seats together gain by best responding."""

    def bounds(self, game: Game, settings: Any) -> tuple[float, float]:
        seats = 2 if game.as_tree().tree.constant_sum is None else 1
        return 0.0, seats * (game.payoff_range[1] - game.payoff_range[0])

    def objection(self, game: Game, settings: Any) -> str | None:
        return TableMeasure.objection(self, game, settings)

    def of(self, game: TreeGame, tables: Floats) -> float:
        return nash_conv_of(game, tables)


class PolicyEntropy(TableMeasure):
    """The mean entropy of the action over the information sets that offer a choice. Each set counts
    the same, however rarely it arises, so the value does not depend on an opponent."""

    version = 1

    def units(self, game: Game) -> str:
        return "nats"

    def bounds(self, game: Game, settings: Any) -> tuple[float, float]:
        return 0.0, float(np.log(game.n_actions))

    def of(self, game: TreeGame, tables: Floats) -> float:
        choices = tables[:, game.tree.legal.sum(axis=1) > 1]
        surprise = -np.log(np.where(choices > 0, choices, 1))
        return float((choices * surprise).sum(axis=2).mean())
