"""An approximate equilibrium of a small game, as a policy."""

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.tabular.table import TablePolicy, tree_game
from evalkit._games.rules.cfr import iterate
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import sequence_form


class CFRSolver:
    """Counterfactual regret minimisation, a few iterations at a time.

    The seats are updated in turn over the whole tree, as in OpenSpiel. To resume, set the three
    attributes to what they were.

    Parameters
    ----------
    game
        A `TreeGame`, or its name.
    plus
        CFR+ (Tammelin 2014), or plain CFR (Zinkevich et al. 2007).

    Attributes
    ----------
    regrets, weights : ndarray
        Information sets × actions: the cumulative regrets, and the weights of the average policy.
    iterations : int
        How many have been run.

    Examples
    --------
    >>> solver = evalkit.CFRSolver("leduc")
    >>> solver.iterate(100)
    >>> evalkit.exploitability("leduc", solver.average_policy()) < 0.05
    True
    """

    def __init__(self, game: str | Game, *, plus: bool = True) -> None:
        self._game, self._plus = tree_game(game), plus
        self._form = sequence_form(self._game.tree)
        self.regrets, self.weights = np.zeros((2, *self._game.tree.legal.shape))
        self.iterations = 0

    def iterate(self, iterations: int = 1) -> None:
        """Run further iterations.

        Parameters
        ----------
        iterations
            How many.

        Examples
        --------
        >>> solver = evalkit.CFRSolver("leduc")
        >>> solver.iterate(3)
        >>> solver.iterations
        3
        """
        if isinstance(iterations, bool) or not isinstance(iterations, int) or iterations < 1:
            raise InputError(f"iterations must be a whole number from 1 up, not {iterations!r}.")
        numbers = range(self.iterations + 1, self.iterations + iterations + 1)
        iterate(self._form, self.regrets, self.weights, numbers, plus=self._plus)
        self.iterations += iterations

    def average_policy(self) -> TablePolicy:
        """The average policy so far, which approaches a Nash equilibrium.

        Returns
        -------
        TablePolicy
            Uniform before the first iteration.

        Examples
        --------
        >>> round(evalkit.exploitability("leduc", evalkit.CFRSolver("leduc").average_policy()), 6)
        1.471605
        """
        return TablePolicy(self._game, self._form.proportional(self.weights))


def solve(game: str | Game, *, iterations: int = 1000, plus: bool = True) -> TablePolicy:
    """The average policy of CFR+, or of plain CFR, which approaches a Nash equilibrium.

    The default takes a fraction of a second, and is exploitable for under 0.001 in both Leducs.

    Parameters
    ----------
    game
        A `TreeGame`, or its name.
    iterations
        How many to run.
    plus
        CFR+, or plain CFR.

    Returns
    -------
    TablePolicy
        The average policy.

    Examples
    --------
    >>> evalkit.exploitability("leduc", evalkit.solve("leduc")) < 1e-3
    True
    """
    solver = CFRSolver(game, plus=plus)
    solver.iterate(iterations)
    return solver.average_policy()
