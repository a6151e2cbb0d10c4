"""The best response to an agent, as a player, and where the agent gives most away."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.tabular.exact import exploitability_of
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._games.rules.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

#: The step sizes tried when moving an information set's probabilities toward its best action.
_SHARES = 2.0 ** np.arange(-8, 1)
#: A budget for `losses`: the information sets tried, times the size of a table, is about this.
_CELLS_TRIED = 500_000


class BestResponse(TablePolicy):
    """A `TablePolicy` that wins most from one agent. `best_response` makes it."""

    def __init__(self, target: TablePolicy) -> None:
        self._target, table = target.table, np.zeros(target.table.shape)
        _, best = _best_actions(target.game.tree, target.table)
        table[np.arange(len(table)), best] = 1
        super().__init__(target.game, table)

    def losses(self, most: int | None = 10) -> "pd.DataFrame":
        """Rank the agent's information sets by how far fixing each alone lowers exploitability."""
        game, improved = self.game, self._target.copy()
        regrets, best = self._regrets(self.table)
        tried = len(best) if most is None else max(3 * most, _CELLS_TRIED // improved.size)
        before, losses = exploitability_of(game, improved[None]), np.zeros(len(best))
        for row in np.argsort(-regrets, kind="stable")[: min(tried, (regrets > 0).sum())].tolist():
            # Exploitability is convex along the way to the best action, so a rise ends the search.
            for share in _SHARES:
                improved[row] = (1 - share) * self._target[row]
                improved[row, best[row]] += share
                if (saved := before - exploitability_of(game, improved[None])) <= losses[row]:
                    break
                losses[row] = saved
            improved[row] = self._target[row]
        return self._frame("loss", losses, best, most)

    def gains(self, most: int | None = 10) -> "pd.DataFrame":
        """The response's information sets where it gains most over playing as the agent does."""
        return self._frame("gain", *self._regrets(self._target), most)

    def _regrets(self, opponent: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """Return the agent's regret in each information set, and the best action there.

        The regret is the payoff lost per game against `opponent`, assuming best play afterwards.
        """
        tree, target = self.game.tree, self._target
        values, best = _best_actions(tree, opponent)
        regrets = ((values[np.arange(len(best)), best, None] - values) * target).sum(axis=1)
        return regrets * sequence_form(tree).reach(target)[tree.parent] / 2, best

    def _frame(
        self, name: str, amounts: Floats, best: NDArray[np.intp], most: int | None
    ) -> "pd.DataFrame":
        import pandas as pd

        tree, rows = self.game.tree, np.argsort(-amounts, kind="stable")[:most]
        columns = {
            "seat": tree.owner[rows],
            name: amounts[rows],
            "best_action": [self.game.action_names[action] for action in best[rows]],
            "agent_plays_it": self._target[rows, best[rows]],
        }
        index = pd.Index([tree.names[row] for row in rows], name="information_set")
        return pd.DataFrame(columns, index)


def _best_actions(tree: Tree, opponent: Floats) -> tuple[Floats, NDArray[np.intp]]:
    values = sequence_form(tree).best_values(opponent)
    return values, np.where(tree.legal, values, -np.inf).argmax(axis=1)
