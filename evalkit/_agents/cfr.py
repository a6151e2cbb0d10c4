"""Counterfactual regret minimisation over a whole tree, with alternating updates.

CFR is that of Zinkevich et al. (2007). CFR+ (Tammelin 2014) keeps regrets from going negative,
and weights iteration t by t in the average.
"""

import numpy as np

from evalkit._agents.table import TablePolicy, tree_game
from evalkit._errors import InputError
from evalkit._games.game import Game
from evalkit._games.sequence_form import Floats, SequenceForm, sequence_form


def iterate(
    form: SequenceForm, regrets: Floats, weights: Floats, iterations: range, *, plus: bool
) -> None:
    """Run `iterations`, counted from 1, in place. The average policy is in proportion to
    `weights`; both arrays have the shape of a table, and start at zero."""
    tree = form.tree
    seats = [tree.legal & (tree.owner == seat)[:, None] for seat in (0, 1)]
    for iteration in iterations:
        for own in seats:
            table = form.proportional(np.maximum(regrets, 0))
            values = form.by_action(form.values(table, table))
            regrets += own * (values - np.einsum("ia,ia->i", values, table)[:, None])
            if plus:
                np.maximum(regrets, 0, out=regrets)
            weights += own * form.by_action(form.reach(table)) * (iteration if plus else 1)


def solve(game: str | Game, *, iterations: int = 1000, plus: bool = True) -> TablePolicy:
    """The average policy of CFR+, or of plain CFR, which approaches a Nash equilibrium.

    The default takes a fraction of a second, and is exploitable for under 0.001 in both Leducs.

    >>> evalkit.exploitability("leduc", evalkit.solve("leduc")) < 1e-3
    True
    """
    game = tree_game(game)
    if isinstance(iterations, bool) or not isinstance(iterations, int) or iterations < 1:
        raise InputError(f"iterations must be a whole number from 1 up, not {iterations!r}.")
    form = sequence_form(game.tree)
    regrets, weights = np.zeros((2, *game.tree.legal.shape))
    iterate(form, regrets, weights, range(1, iterations + 1), plus=plus)
    return TablePolicy(game, form.proportional(weights))
