"""Exact values of tables in a game with a tree, in the game's units a game.

The best responder knows its own cards, the public ones, the whole history and the opponent's
policy, and nothing else.
"""

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._games.rules.tree import TreeGame


def constant_sum(game: TreeGame) -> float:
    if (total := game.tree.constant_sum) is None:
        raise InputError(
            f'"{game.name}" is not zero-sum, nor do its payoffs have any constant sum, so it has '
            "no exploitability. It has a NashConv: use nash_conv."
        )
    return total


def exploitability_of(game: TreeGame, tables: Floats) -> float:
    """Return the exploitability of one agent or a pair, given as `TablePolicy.tables`."""
    return mean_gain(game, best_responses(game, tables))


def nash_conv_of(game: TreeGame, tables: Floats) -> float:
    """Return what the two seats together gain by best responding, in any two-player game."""
    if game.tree.constant_sum is not None:
        return 2 * exploitability_of(game, tables)
    policy = TablePolicy(game, tables)
    return float(best_responses(game, tables).mean(axis=0).sum() - payoffs_of(policy, policy).sum())


def payoffs_of(policy: TablePolicy, opponent: TablePolicy) -> Floats:
    """Return the expected payoff of `policy` against `opponent`, in each seat."""
    return sequence_form(policy.game.tree).values(policy.table, opponent.table)[-2:]


def mean_gain(game: TreeGame, values: Floats) -> float:
    return float(values.sum()) / values.size - constant_sum(game) / 2


def best_responses(game: TreeGame, tables: Floats) -> Floats:
    """Return the best response's payoff against each table in each seat, as agents × seats."""
    return np.array([sequence_form(game.tree).best_response(table) for table in tables])
