"""Counterfactual regret minimisation over a whole tree, with alternating updates.

CFR is that of Zinkevich et al. (2007). CFR+ (Tammelin 2014) keeps regrets from going negative,
and weights iteration t by t in the average.
"""

import numpy as np

from evalkit._games.rules.sequence_form import Floats, SequenceForm


def iterate(
    form: SequenceForm, regrets: Floats, weights: Floats, iterations: range, *, plus: bool
) -> None:
    """Run the CFR iterations with the given numbers, which count from 1.

    `regrets` and `weights` are information sets × actions, start at zero, and are updated in place.
    The average policy is proportional to `weights`.
    """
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


def average_policy(form: SequenceForm, iterations: int, *, plus: bool) -> Floats:
    """Run CFR and return its average policy, which approaches a Nash equilibrium."""
    regrets, weights = np.zeros((2, *form.tree.legal.shape))
    iterate(form, regrets, weights, range(1, iterations + 1), plus=plus)
    return form.proportional(weights)
