"""An approximate equilibrium of a small game, as a policy."""

from evalkit._agents.tabular.table import TablePolicy, tree_game
from evalkit._errors import InputError
from evalkit._games.cfr import average_policy
from evalkit._games.game import Game
from evalkit._games.sequence_form import sequence_form


def solve(game: str | Game, *, iterations: int = 1000, plus: bool = True) -> TablePolicy:
    """The average policy of CFR+, or of plain CFR, which approaches a Nash equilibrium.

    The default takes a fraction of a second, and is exploitable for under 0.001 in both Leducs.

    >>> evalkit.exploitability("leduc", evalkit.solve("leduc")) < 1e-3
    True
    """
    game = tree_game(game)
    if isinstance(iterations, bool) or not isinstance(iterations, int) or iterations < 1:
        raise InputError(f"iterations must be a whole number from 1 up, not {iterations!r}.")
    return TablePolicy(game, average_policy(sequence_form(game.tree), iterations, plus=plus))
